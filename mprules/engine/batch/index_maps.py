"""Index maps: which element of a variable each element of a node reads."""

from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias

import numpy as np
from numpy.typing import NDArray

Counts: TypeAlias = int | NDArray[Any]
"""A whole number or a truth value for each element of a plate, or one for them all."""


@dataclass(frozen=True, slots=True)
class IndexMap:
    """Each of the node's `size` elements reads the variable's element of the same number. Subclasses read others."""

    size: int | None
    is_many_to_one: ClassVar[bool] = False

    def source(self, element: int) -> int | None:
        """The variable's element that this element of the node reads, if it reads one."""
        return element

    def readers(self, element: int, among: int) -> range:
        """Those of the node's first `among` elements that read this element of the variable."""
        return range(element, element + 1)

    def totals(self, counts: Counts) -> Counts:
        """For each element of the variable, the sum of its readers' counts."""
        return 1 * counts


class Shared(IndexMap):
    """Every element reads one variable from outside the plate."""

    is_many_to_one = True

    def source(self, element: int) -> int | None:
        return 0

    def readers(self, element: int, among: int) -> range:
        return range(among)

    def totals(self, counts: Counts) -> Counts:
        return int(np.broadcast_to(counts, self.size or 1).sum())


class Previous(IndexMap):
    """Each element reads the one before it, and the first reads nothing."""

    def source(self, element: int) -> int | None:
        return element - 1 if element else None

    def readers(self, element: int, among: int) -> range:
        return range(element + 1, element + 2)

    def totals(self, counts: Counts) -> Counts:
        return np.append(np.broadcast_to(counts, self.size or 1)[1:], 0)


class First(IndexMap):
    """The first element alone reads a variable from outside the plate."""

    def source(self, element: int) -> int | None:
        return None if element else 0

    def readers(self, element: int, among: int) -> range:
        return range(1)

    def totals(self, counts: Counts) -> Counts:
        return int(np.ravel(counts)[0])
