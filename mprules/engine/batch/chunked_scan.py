"""Solving a recurrence along a chain, many elements at a time.

Most chains forget where they started. So the chain is cut into chunks that are swept together from a guess, and each
chunk's last message becomes the next one's first until all of these agree to rounding error. What is returned is then
the sequential sweep's result. A chain that remembers too long is found out by a short probe, and swept in order.
"""

from collections.abc import Callable
from contextlib import suppress
from math import ceil, sqrt
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mprules.distributions import Composite, Distribution
from mprules.distributions.kept_logs import KeepsLogs
from mprules.engine.batch.distance import distance, distances
from mprules.engine.batch.plate_values import (
    FLAT,
    Entry,
    Index,
    MixedBatch,
    PlateValue,
    assemble,
    is_batched,
    select,
    shifted,
)

Carry = list[Any]
"""The messages that pass from one element to the next."""
Step = Callable[[list[PlateValue], int | None], Carry]

ROUNDING = 1e-13
_SHORTEST = 96
"""A chain with fewer elements is swept in order."""
_WARM_UP = 4
_PROBE_SHARE = 1 / 12
_CHUNK_SHARE = 0.35
"""The probe's and the chunks' budgets, as shares of a sequential sweep: in the worst case they are wasted."""
_EARLIEST_JOIN = 0.8
"""The chunks are not compared before this share of the chain's memory has been swept."""
_STEP_COST, _STEP_COST_IF_MIXED = 3, 8
"""A batched step's overhead, in sequential steps."""
_NUMBERS_PER_OVERHEAD = 5000
"""How many numbers a batched step works through in the time of its overhead."""


class Sweep:
    """Finds the carry into each of `size` elements. `step` takes a carry followed by the elements' `given` values."""

    def __init__(self, step: Step, can_batch: Callable[[], bool], given: list[PlateValue], size: int) -> None:
        self._step = step
        self._can_batch = can_batch
        self._given = given
        self._varying = [i for i, value in enumerate(given) if is_batched(value)]
        self._size = size
        self._found: list[tuple[Index, Carry]] = []

    def run(self, carry: Carry) -> Carry:
        """From the carry into the first element, that into every element, as plate values."""
        self._found.append((0, carry))
        position, last = 0, self._size - 1
        if self._size >= _SHORTEST:
            position, carry, memory = self._probe(carry)
            if memory:
                position, carry = self._in_chunks(position, carry, memory)
        self._in_order(position, last, carry)
        columns: list[list[Entry]] = [[(index, found[i]) for index, found in self._found] for i in range(len(carry))]
        return [assemble(entries, self._size) for entries in columns]

    def _advance(self, carry: Carry, index: Index, size: int | None) -> Carry:
        given = list(self._given)
        for i in self._varying:
            given[i] = select(given[i], index)
        return self._step(carry + given, size)

    def _in_order(self, first: int, last: int, carry: Carry) -> Carry:
        for position in range(first, last):
            carry = self._advance(carry, position, None)
            self._found.append((position + 1, carry))
        return carry

    def _probe(self, carry: Carry) -> tuple[int, Carry, int | None]:
        """Sweep on beside a twin with a wrong start. How soon they agree is the chain's memory; None if too late."""
        position = 0
        while position < self._size - _SHORTEST and (position < 2 or FLAT in carry):
            carry = self._in_order(position, position + 1, carry)
            position += 1
        twin, carry = carry, self._in_order(position, position + _WARM_UP, carry)
        first = position = position + _WARM_UP
        while self._can_batch() and position - first < _PROBE_SHARE * (self._size - first):
            carry = self._in_order(position, position + _WARM_UP, carry)
            position += _WARM_UP
            try:
                for earlier in range(position - _WARM_UP, position):
                    twin = self._advance(twin, earlier, None)
            except (ValueError, ArithmeticError):  # The wrong start contradicts the data.
                break
            if _same(twin, carry):
                return position, carry, position - first
        return position, carry, None

    def _in_chunks(self, first: int, carry: Carry, memory: int) -> tuple[int, Carry]:
        """Sweep as many whole chunks as fit after `first`. Gives the position reached and the carry there."""
        steps = self._size - 1 - first
        numbers = sum(np.size(param) for message in carry for param in getattr(message, "params", ())) or 1
        memory += memory // 4
        ideal = max(8, round(sqrt(memory * steps * numbers / _NUMBERS_PER_OVERHEAD)))
        length = min(range(ideal, ideal + ideal // 2), key=lambda length: steps % length)
        count = steps // length
        overhead = _STEP_COST_IF_MIXED if MixedBatch in map(type, self._given) else _STEP_COST
        pass_cost = length * overhead * (1 + count * numbers / _NUMBERS_PER_OVERHEAD)
        passes = int(_CHUNK_SHARE * steps / pass_cost)
        if count < 2 or passes < 1 + ceil(memory / length):
            return first, carry
        with suppress(ValueError, ArithmeticError):  # A guess may contradict the data; a true fault recurs in order.
            ends, _ = self._pass(first, length, count, carry, skip=max(0, length - memory))
            for number in range(1, passes):
                starts = [_prepended(message, rest, count) for message, rest in zip(carry, ends, strict=True)]
                ends, found = self._pass(first, length, count, starts)
                if not self._can_batch():
                    break
                if (number + 1) * length < _EARLIEST_JOIN * memory:
                    continue
                joined = _joined(starts, ends, count)
                if (count - 1 - joined.sum()) * length <= pass_cost or number == passes - 1:
                    self._found += found
                    return first + count * length, self._mended(first, length, starts, ends, joined)
        return first, carry

    def _pass(
        self, first: int, length: int, count: int, carry: Carry, skip: int = 0
    ) -> tuple[Carry, list[tuple[Index, Carry]]]:
        """Sweep `count` chunks together. Gives the carry out of each, and the carries on the way."""
        found: list[tuple[Index, Carry]] = []
        stop = first + count * length
        for position in range(first + skip, first + length):
            carry = self._advance(carry, slice(position, stop, length), count)
            found.append((slice(position + 1, stop + 1, length), carry))
            if not self._can_batch():
                break
        return carry, found

    def _mended(self, first: int, length: int, starts: Carry, ends: Carry, joined: NDArray[np.bool_]) -> Carry:
        """Sweep again, in order, each chunk that began with the wrong carry. Gives the carry after the last."""
        corrected = None
        for chunk in range(1, len(joined) + 1):
            if corrected is None and joined[chunk - 1]:
                continue
            carry = corrected or _chunk(ends, chunk - 1)
            position = first + chunk * length
            is_right = corrected is not None and _same(carry, _chunk(starts, chunk))
            corrected = None if is_right else self._in_order(position, position + length, carry)
        return corrected or _chunk(ends, len(joined))


def _chunk(carry: Carry, index: int) -> Carry:
    return [select(message, index) for message in carry]


def _same(a: Carry, b: Carry) -> bool:
    return all(distance(x, y, None) < ROUNDING for x, y in zip(a, b, strict=True))


def _joined(starts: Carry, ends: Carry, count: int) -> Any:
    """For each chunk but the first, whether it began with the carry that the chunk before ended with."""
    pairs = zip(starts, ends, strict=True)
    later, earlier = slice(1, count), slice(count - 1)
    return np.all([distances(select(a, later), select(b, earlier), count - 1) < ROUNDING for a, b in pairs], axis=0)


def _prepended(first: Any, rest: Any, count: int) -> Any:
    """`first` and then `rest`, keeping shared the parameters that have settled, such as a filter's covariance."""
    is_simple = isinstance(rest, Distribution) and not isinstance(rest, Composite | KeepsLogs)
    if is_simple and first.structure == rest.structure and first.params:
        columns = zip(first.params, rest.params, first.parameter_distances(rest), strict=True)
        first = first.with_params(
            *(theirs if np.ndim(gap) == 0 and gap < ROUNDING else own for own, theirs, gap in columns)
        )
    return shifted(first, rest, count)
