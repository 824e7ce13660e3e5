"""Finding the inputs on which two signatures of one table tie.

A signature is a union of classes for each slot. Sets of signatures are bit masks, so that a table costs time in
proportion to its overlaps and not to its pairs.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cache, reduce
from operator import and_, or_
from typing import NamedTuple

from mprules.rules.spec.type_relations import Union, admitted, all_accepted

Signature = tuple[Union, ...]


class Tie(NamedTuple):
    """Signatures `earlier` and `later` both win on `inputs`, which is None when they are duplicates."""

    earlier: int
    later: int
    inputs: Signature | None


def _members(mask: int) -> Iterator[int]:
    while mask:
        yield (mask & -mask).bit_length() - 1
        mask &= mask - 1


class Table:
    """Signatures that compete. A slot in `groups` takes members of several classes at once."""

    def __init__(self, signatures: Sequence[Signature], groups: Collection[int] = ()) -> None:
        self._signatures = signatures
        self._groups = groups
        self._admitted = cache(admitted)
        self._slots = range(len(signatures[0]))
        self._accepting: list[dict[type, int]] = [defaultdict(int) for _ in self._slots]
        for index, signature in enumerate(signatures):
            for accepting, union in zip(self._accepting, signature, strict=True):
                for cls in self._admitted(union):
                    accepting[cls] |= 1 << index

    def ties(self, empty: Collection[int] = ()) -> Iterator[Tie]:
        """Every pair that ties when the slots in `empty` have no members. A duplicate is paired with its first only."""
        slots = [slot for slot in self._slots if slot not in empty]
        rivals = [self._overlapping(index, slots) for index in range(len(self._signatures))]
        narrower = [
            sum(1 << other for other in _members(mask) if self._covers(index, other) and not self._covers(other, index))
            for index, mask in enumerate(rivals)
        ]
        copies = 0
        for later, mask in enumerate(rivals):
            before = list(_members(mask & ~copies & ((1 << later) - 1)))
            twins = [other for other in before if self._covers(other, later) and self._covers(later, other)]
            if twins:
                copies |= 1 << later
                yield Tie(twins[0], later, None)
                continue
            for earlier in before:
                settling = narrower[earlier] | narrower[later]
                if not settling & (1 << earlier | 1 << later):
                    inputs = self._unsettled(earlier, later, slots, settling)
                    if inputs is not None:
                        yield Tie(earlier, later, tuple(inputs.get(slot, ()) for slot in self._slots))

    def _covers(self, general: int, specific: int) -> bool:
        return all(map(all_accepted, self._signatures[specific], self._signatures[general]))

    def _overlapping(self, index: int, slots: Sequence[int]) -> int:
        mask = (1 << len(self._signatures)) - 1
        for slot in slots:
            classes = self._admitted(self._signatures[index][slot])
            mask &= reduce(or_, (self._accepting[slot][cls] for cls in classes), 0)
        return mask

    def _unsettled(self, first: int, second: int, slots: Sequence[int], settling: int) -> dict[int, Union] | None:
        """Inputs that both signatures accept, and none of `settling` does."""
        # For each set of settling signatures that still accept the slots so far, the simplest inputs that leave it.
        reached: dict[int, dict[int, Union]] = {settling: {}}
        for slot in slots:
            choices = self._choices(first, second, slot, settling)
            earlier, reached = reached, {}
            for left, inputs in earlier.items():
                for accepting, classes in choices.items():
                    reached.setdefault(left & accepting, {**inputs, slot: classes})
        return reached.get(0)

    def _choices(self, first: int, second: int, slot: int, settling: int) -> dict[int, Union]:
        """What can arrive in a slot of both signatures, by the settling signatures that accept it too."""
        choices: dict[int, Union] = {}
        for cls in self._admitted(self._signatures[first][slot]):
            if (accepting := self._accepting[slot][cls]) >> second & 1:
                choices.setdefault(accepting & settling, (cls,))
        if slot in self._groups:
            choices.setdefault(reduce(and_, choices), tuple(cls for (cls,) in choices.values()))
        return choices
