"""Index maps: which element of a variable each element of a node reads."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, TypeAlias

import numpy as np
from numpy.typing import NDArray

from mprules.engine.batch.groups import Groups

Counts: TypeAlias = int | NDArray[Any]
"""A whole number or a truth value for each element of a plate, or one for them all."""

Elements: TypeAlias = NDArray[np.intp]


@dataclass(frozen=True, slots=True)
class IndexMap:
    """Each of the node's `size` elements reads the variable's element of the same number. Subclasses read others."""

    size: int | None
    is_many_to_one: ClassVar[bool] = False

    def source(self, element: int) -> int | None:
        """The variable's element that this element of the node reads, if it reads one."""
        return element

    def pairs(self) -> tuple[Elements, Elements]:
        """Each element of the node that reads one of the variable's, and that one."""
        return (np.arange(self.size or 1),) * 2

    def readers(self, element: int, among: int) -> range:
        """In a sketch of the plate with `among` elements, which has the same cycles of messages: who reads this one."""
        return range(element, element + 1)

    def totals(self, counts: Counts) -> Counts:
        """For each element of the variable, the sum of its readers' counts."""
        return 1 * counts


class Shared(IndexMap):
    """Every element reads one variable from outside the plate."""

    is_many_to_one = True

    def source(self, element: int) -> int | None:
        return 0

    def pairs(self) -> tuple[Elements, Elements]:
        return np.arange(self.size or 1), np.zeros(self.size or 1, np.intp)

    def readers(self, element: int, among: int) -> range:
        return range(among)

    def totals(self, counts: Counts) -> Counts:
        return int(counts.sum() if isinstance(counts, np.ndarray) else counts * (self.size or 1))


class Indexed(IndexMap):
    """Element i reads element `sources[i]` of a variable that has `count` elements."""

    is_many_to_one = True
    sources: Elements
    count: int
    __eq__, __hash__ = object.__eq__, object.__hash__

    def __init__(self, size: int | None, sources: Elements, count: int) -> None:
        super().__init__(size)
        vars(self).update(sources=sources, count=count)

    @cached_property
    def groups(self) -> Groups:
        """The node's elements, by the element that they read."""
        return Groups(self.sources, self.count)

    def source(self, element: int) -> int | None:
        return int(self.sources[element])

    def pairs(self) -> tuple[Elements, Elements]:
        return np.arange(len(self.sources)), self.sources

    def readers(self, element: int, among: int) -> range:
        return range(0 if element else among)

    def totals(self, counts: Counts) -> Counts:
        if counts is True:
            return np.bincount(self.sources, minlength=self.count)
        return np.bincount(self.sources, np.broadcast_to(counts, len(self.sources)), self.count).astype(np.intp)


@dataclass(frozen=True, slots=True)
class _AlongChain(IndexMap):
    """The plate holds one or more sequences of `length` elements, end to end."""

    size: int
    length: int


class Previous(_AlongChain):
    """Each element reads the one before it, and the first of a sequence reads nothing."""

    def source(self, element: int) -> int | None:
        return element - 1 if element % self.length else None

    def pairs(self) -> tuple[Elements, Elements]:
        readers = np.arange(self.size).reshape(-1, self.length)[:, 1:].reshape(-1)
        return readers, readers - 1

    def readers(self, element: int, among: int) -> range:
        return range(element + 1, element + 2)

    def totals(self, counts: Counts) -> Counts:
        totals = np.append(np.broadcast_to(counts, self.size)[1:], 0)
        totals[self.length - 1 :: self.length] = 0
        return totals


class First(_AlongChain):
    """The first element of each sequence alone reads its start, from outside the plate."""

    def source(self, element: int) -> int | None:
        return None if element % self.length else element // self.length

    def pairs(self) -> tuple[Elements, Elements]:
        return np.arange(0, self.size, self.length), np.arange(self.size // self.length)

    def readers(self, element: int, among: int) -> range:
        return range(0 if element else 1)

    def totals(self, counts: Counts) -> Counts:
        firsts = 1 * np.broadcast_to(counts, self.size)[:: self.length]
        return firsts if len(firsts) > 1 else int(firsts[0])


class Whole(IndexMap):
    """One reader outside any plate takes in every element of the variable."""

    def readers(self, element: int, among: int) -> range:
        return range(1)
