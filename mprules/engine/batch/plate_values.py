"""Values over a plate.

A plate's value is usually one distribution, batched or shared by all elements. Where elements differ in kind (a missing
observation, the ends of a chain, the results of a looped rule) it is `MixedBatch`.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mprules.distributions import Distribution, Flat, ScalarPointMass, take
from mprules.distributions.kept_logs import KeepsLogs
from mprules.rules.spec.group import Group
from mprules.rules.spec.rule import Undefined

Index = int | slice | NDArray[np.intp]
FLAT = Flat()


class MixedBatch:
    """Element i is element i of `parts[labels[i]]`. A batched part has the plate's full length."""

    __slots__ = ("labels", "parts")

    def __init__(self, labels: NDArray[np.intp], parts: Sequence[Any]) -> None:
        self.labels = labels
        self.parts = parts


Message: TypeAlias = Distribution | MixedBatch
"""A message or a marginal, at one element or over a plate."""
PlateValue: TypeAlias = Message | Group[Any] | Undefined
"""Anything that a plate's cell may hold. Numbers, such as energies and log scales, travel as point masses."""
Entry = tuple[Index, PlateValue]
Apply = Callable[[list[Any], int | None], PlateValue]
"""A function of alike elements' values and of how many elements they stand for (None for one, unbatched)."""


_HOLDERS = frozenset({MixedBatch, Group})


def as_value(number: object) -> Any:
    """A number, or a batch of numbers, as a point mass; anything else as it is."""
    is_number = isinstance(number, float | int) or hasattr(number, "ndim")
    return ScalarPointMass.unvalidated(number) if is_number else number


def where_present(present: NDArray[np.bool_], value: Distribution) -> Message:
    """`value` at the elements that are present, and flat at the others."""
    if present.all():
        return value
    return MixedBatch(present.astype(np.intp), (FLAT, value)) if present.any() else FLAT


def is_batched(value: object) -> bool:
    """Whether the elements may differ."""
    if type(value) is Group:
        return any(map(is_batched, value))
    return type(value) is MixedBatch or getattr(value, "batch_size", None) is not None


def select(value: PlateValue | None, index: Index) -> Any:
    """One element, or the value over several."""
    if isinstance(value, Distribution):
        return take(value, index)
    if type(value) is Group:
        key = index.tobytes() if isinstance(index, np.ndarray) else repr(index)
        return value.mapped(lambda member: select(member, index), key)
    if type(value) is not MixedBatch:
        return value
    labels: Any = value.labels[index]
    if isinstance(index, int):
        return select(value.parts[labels], index)
    if labels.size and (first := labels.min()) == labels.max():
        return select(value.parts[first], index)
    used = np.flatnonzero(np.bincount(labels))
    parts = [select(value.parts[label], index) for label in used.tolist()]
    return parts[0] if len(parts) == 1 else MixedBatch(used.searchsorted(labels), parts)


def alike(values: Iterable[object], size: int) -> Iterator[tuple[Index, int]]:
    """The sets of elements within which each of `values` is one distribution, with their sizes."""
    split = list(_mixed_in(values))
    if not split:
        yield slice(0, size), size
        return
    labels = split[0].labels
    for mixed in split[1:]:
        labels = labels * len(mixed.parts) + mixed.labels
        if labels.max() > size:
            labels = np.unique(labels, return_inverse=True)[1]
    if np.count_nonzero(changes := labels[1:] != labels[:-1]) == 1:  # As at the end of a chain.
        middle = int(changes.argmax()) + 1
        runs = [(slice(0, middle), middle), (slice(middle, size), size - middle)]
        yield from runs if labels[0] < labels[-1] else reversed(runs)
        return
    counts = np.bincount(labels)
    order = np.argsort(labels.astype(np.min_scalar_type(len(counts))), kind="stable")
    start = 0
    for count in counts[counts > 0].tolist():
        index = order[start : start + count]
        first, last = int(index[0]), int(index[-1])
        is_contiguous = last - first < count
        yield (slice(first, last + 1) if is_contiguous else index), count
        start += count


def _mixed_in(values: Iterable[object]) -> Iterator[MixedBatch]:
    for value in values:
        if type(value) is MixedBatch:
            yield value
        elif type(value) is Group and MixedBatch in value.types:
            yield from _mixed_in(value)


def has_mixed(values: Sequence[object]) -> bool:
    return not _HOLDERS.isdisjoint(map(type, values)) and next(_mixed_in(values), None) is not None


def elementwise(apply: Apply, values: list[Any], size: int | None) -> Any:
    """Apply a batched function to plate values: once, or once for each set of alike elements."""
    if size is None or not has_mixed(values):
        return apply(values, size)
    entries: list[Entry] = []
    for index, count in alike(values, size):
        if count == 1 and isinstance(index, slice):
            entries.append((index.start, apply([select(value, index.start) for value in values], None)))
        else:
            entries.append((index, apply([select(value, index) for value in values], count)))
    return assemble(entries, size)


def looped(apply: Apply, values: list[Any], size: int) -> Any:
    """Apply a function that does not broadcast to each element in turn."""
    return assemble([(i, apply([select(value, i) for value in values], None)) for i in range(size)], size)


def shifted(first: PlateValue, value: PlateValue, size: int, length: int | None = None) -> Any:
    """`first`, then every element of `value` but its last; or that in each sequence of `length` elements."""
    if length == 1 or size == 1:
        return first
    if length in (None, size):
        return assemble([(0, select(first, 0)), (slice(1, size), select(value, slice(size - 1)))], size)
    later = np.flatnonzero(np.arange(size) % length)
    return assemble([(slice(0, size, length), first), (later, select(value, later - 1))], size)


def reverse(value: PlateValue) -> Any:
    """The elements from last to first."""
    return select(value, slice(None, None, -1))


def assemble(entries: Iterable[Entry], size: int) -> Any:
    """One plate value from the values at some of its elements; a later entry overrides an earlier one."""
    kinds: dict[Hashable, list[Entry]] = {}
    placed = []
    for index, value in _unpacked(entries, size):
        kind = value.structure if isinstance(value, Distribution) and value.params else id(value)
        kinds.setdefault(kind, []).append((index, value))
        placed.append((index, kind))
    parts = [_merged(of_kind, size) for of_kind in kinds.values()]
    if len(parts) == 1:
        return parts[0]
    label_of = {kind: label for label, kind in enumerate(kinds)}
    labels = np.empty(size, np.intp)
    for index, kind in placed:
        labels[index] = label_of[kind]
    return select(MixedBatch(labels, parts), slice(None))


def _unpacked(entries: Iterable[Entry], size: int) -> Iterator[Entry]:
    for index, value in entries:
        if type(value) is not MixedBatch:
            yield index, value
            continue
        positions: Any = np.arange(*index.indices(size)) if isinstance(index, slice) else index
        for inner, _ in alike([value], len(positions)):
            yield positions[inner], select(value, inner)


def _merged(entries: list[tuple[Index, Any]], size: int) -> Any:
    """One batch from distributions of one structure. A parameter on which they all agree stays shared."""
    first = entries[0][1]
    if not isinstance(first, Distribution) or not first.params:
        return first
    if isinstance(first, KeepsLogs) and any(value.kept_logs is not None for _, value in entries):
        return _merged_with_logs(entries, size)
    params = []
    for column, rank in zip(zip(*(value.params for _, value in entries), strict=True), first.param_ranks, strict=True):
        head = column[0]
        if np.ndim(head) == rank and all(other is head or np.array_equal(other, head) for other in column):
            params.append(head)
            continue
        full = np.empty((size, *np.shape(head)[np.ndim(head) - rank :]), order="F")
        for (index, _), param in zip(entries, column, strict=True):
            full[index] = param
        params.append(full)
    return first.with_params(*params)


def _merged_with_logs(entries: list[tuple[Index, Any]], size: int) -> Any:
    first = entries[0][1]
    if first.batch_size is None and all(value is first for _, value in entries):
        return first
    p, logs = (np.zeros((size, *first.event_shape), order="F") for _ in range(2))
    for index, value in entries:
        p[index], logs[index] = value.p, value.natural[0]
    return first.with_logs(p, logs)
