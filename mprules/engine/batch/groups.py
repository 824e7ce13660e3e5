"""Products of a plate's messages, group by group."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy
from numpy.typing import NDArray

from mprules.distributions import Distribution, ExponentialFamily, ImproperError, Value, prod
from mprules.distributions.repeats import with_repeats
from mprules.engine.batch.plate_values import (
    FLAT,
    Entry,
    Message,
    MixedBatch,
    PlateValue,
    alike,
    assemble,
    elementwise,
    select,
)

_LONG_RUN = 16
_Products = tuple[int | NDArray[np.intp], Any]
"""Some groups, and their products."""


class _Round(NamedTuple):
    """Elements of one group are paired off. The next round has the pairs' products, and then the `single` ones."""

    left: NDArray[np.intp]
    right: NDArray[np.intp]
    single: NDArray[np.intp]


class Groups:
    """Element i belongs to group `labels[i]`, one of `count`. A group may be empty."""

    def __init__(self, labels: NDArray[np.intp], count: int) -> None:
        self.labels, self.count = labels, count
        self.sizes = np.bincount(labels, minlength=count)

    @cached_property
    def _used(self) -> NDArray[np.intp]:
        return np.flatnonzero(self.sizes)

    @cached_property
    def among_used(self) -> NDArray[np.intp]:
        """Each element's group, numbered without the empty ones."""
        return self.labels if len(self._used) == self.count else np.cumsum(self.sizes > 0)[self.labels] - 1

    @cached_property
    def _starts(self) -> NDArray[np.intp] | None:
        """Where each group begins, if they are long runs in order. Those add up several times sooner."""
        is_long = len(self.labels) >= _LONG_RUN * self.count and len(self._used) == self.count
        return self.sizes.cumsum() - self.sizes if is_long and (self.labels[1:] >= self.labels[:-1]).all() else None

    @cached_property
    def _are_single(self) -> bool:
        return len(self.labels) == self.count and np.array_equal(self.labels, np.arange(self.count))

    def of_used(self, value: PlateValue) -> Any:
        """A value over the groups, without the empty ones."""
        return value if len(self._used) == self.count else select(value, self._used)

    def spread(self, value: PlateValue, is_marginal: bool = False) -> Any:
        """For each element, its group's value."""
        value = self.of_used(value)
        if isinstance(value, Distribution) and len(self._used) < len(self.labels):
            return with_repeats(value, self.among_used, is_marginal)
        return select(value, self.among_used)

    def totals(self, x: Value, rank: int) -> Value:
        """Each group's sum of a value of this rank, which the elements may share."""
        if np.ndim(x) == rank:
            return np.multiply.outer(x.T if rank else x, self.sizes).T
        if self._are_single:
            return x
        if self._starts is not None:
            return np.add.reduceat(x.T, self._starts, -1).T
        columns = x.reshape(len(x), -1, order="F")
        if not columns.flags.f_contiguous:
            return np.asfortranarray((self._indicator @ columns).reshape(self.count, *x.shape[1:], order="F"))
        sums = [np.bincount(self.labels, column, self.count) for column in columns.T]
        return np.array(sums).T.reshape(self.count, *x.shape[1:], order="F")

    def totals_of_used(self, x: Value, rank: int) -> Value:
        """The same, without the empty groups."""
        return self._without_empty(self.totals(x, rank))

    def _without_empty(self, totals: Value) -> Value:
        return totals if len(self._used) == self.count else totals.T.take(self._used, -1).T

    def placed(self, value: Message) -> Any:
        """A value for every group, from one for each that is not empty. The others are flat."""
        if len(self._used) == self.count:
            return value
        return assemble([(slice(self.count), FLAT), (self._used, value)], self.count)

    @cached_property
    def _indicator(self) -> Any:
        size = len(self.labels)
        return scipy.sparse.csc_array((np.ones(size), self.labels, np.arange(size + 1)), (self.count, size))

    def products(self, value: Message) -> Any:
        """Each group's product; flat for an empty one."""
        return disjoint_products([self], [value])

    def _entries(self, value: Message) -> list[_Products]:
        """The products of the groups that are not empty."""
        if type(value) is MixedBatch:
            found: Message = FLAT
            for index, _ in alike([value], len(self.labels)):
                part = Groups(self.labels[index], self.count).products(select(value, index))
                found = _times(found, part, self.count)
            return [(self._used, self.of_used(found))]
        if value is FLAT:
            return []
        if len(self.labels) == 1:  # With no batch axis, it takes no room for the other groups.
            return [(int(self.labels[0]), select(value, 0))]
        if isinstance(value, ExponentialFamily) and hasattr(value, "group_totals"):
            return self._from_natural(value, value.group_totals(self.labels, self.count))
        if isinstance(value, ExponentialFamily):
            with suppress(ImproperError), np.errstate(invalid="ignore"):
                natural = [*map(self.totals, value.natural, map(np.ndim, select(value, 0).natural))]
                if all(np.isfinite(each).all() for each in natural):  # Else `prod` must judge what is ruled out.
                    return self._from_natural(value, natural)
        return [(groups, select(level, elements)) for level, groups, elements in self._finished(value)]

    def _from_natural(self, like: ExponentialFamily, natural: list[Value]) -> list[_Products]:
        return [(self._used, like.from_natural(*map(self._without_empty, natural)))]

    def others(self, value: Message) -> Message:
        """For each element, the product of the others in its group. It never divides, which would lose digits."""
        levels = [*self._levels(value)]
        outside: Message = FLAT
        for level, size, (left, right, single) in reversed(levels):
            pairs = len(left)
            of_pair = select(outside, slice(pairs))
            entries: list[Entry] = [
                (slice(size), FLAT),
                (left, _times(of_pair, select(level, right), pairs)),
                (right, _times(of_pair, select(level, left), pairs)),
            ]
            if len(single):
                entries.append((single, select(outside, slice(pairs, pairs + len(single)))))
            outside = assemble(entries, size)
        return outside

    def _levels(self, value: Message) -> Iterator[tuple[Message, int, _Round]]:
        """Each round's messages, with their number and their pairing."""
        for labels, pairing in self._rounds[:-1]:
            yield value, len(labels), pairing
            value = _paired(value, pairing)

    def _finished(self, value: Message) -> Iterator[tuple[Message, NDArray[np.intp], NDArray[np.intp]]]:
        """Each round's messages, with the groups that are down to one element there, and those elements."""
        for labels, pairing in self._rounds:
            is_whole = np.ones(len(labels), bool)
            is_whole[np.concatenate(pairing)] = False
            if is_whole.any():
                yield value, labels[is_whole], np.flatnonzero(is_whole)
            if len(pairing.left):
                value = _paired(value, pairing)

    @cached_property
    def _rounds(self) -> list[tuple[NDArray[np.intp], _Round]]:
        """Each round halves every group, and leaves out those of one element. The last has no pair."""
        rounds, labels = [], self.labels
        while True:
            order = np.argsort(labels, kind="stable")
            sizes = np.bincount(labels)
            size, rank = sizes[labels[order]], np.arange(len(order)) - (sizes.cumsum() - sizes)[labels[order]]
            seconds = np.flatnonzero(rank % 2)
            pairing = _Round(
                order[seconds - 1], order[seconds], order[(rank == size - 1) & (size % 2 == 1) & (size > 1)]
            )
            rounds.append((labels, pairing))
            if not len(seconds):
                return rounds
            labels = labels[np.concatenate([pairing.left, pairing.single])]


def are_disjoint(groupings: Sequence[Groups]) -> bool:
    """Whether no group has elements in two of them."""
    return bool(np.bincount(np.concatenate([each._used for each in groupings])).max(initial=0) <= 1)


def disjoint_products(groupings: Sequence[Groups], values: Sequence[Message]) -> Any:
    """Each group's product, from the one of these plates that has elements in it; flat if none has."""
    count = groupings[0].count
    entries = [entry for each, value in zip(groupings, values, strict=True) for entry in each._entries(value)]
    if sum(np.size(index) for index, _ in entries) < count:
        return assemble([(slice(count), FLAT), *entries], count)
    (index, first), *rest = entries
    return first if not rest and index is groupings[0]._used else assemble(entries, count)


def _times(a: Message, b: Message, size: int) -> Any:
    return elementwise(lambda values, _: prod(*values), [a, b], size)


def _paired(value: Message, pairing: _Round) -> Any:
    left, right, single = pairing
    pairs, size = _times(select(value, left), select(value, right), len(left)), len(left) + len(single)
    if not len(single):
        return pairs
    return assemble([(slice(len(left)), pairs), (slice(len(left), size), select(value, single))], size)
