"""Union-find, for items that are in a set of their own until they are joined."""

from collections.abc import Hashable
from typing import Generic, TypeVar

T = TypeVar("T", bound=Hashable)


class DisjointSets(Generic[T]):
    def __init__(self) -> None:
        self._parents: dict[T, T] = {}

    def find(self, item: T) -> T:
        """The item that stands for this one's set."""
        parents = self._parents
        while (parent := parents.get(item)) is not None:
            grandparent = parents[item] = parents.get(parent, parent)
            item = grandparent
        return item

    def join(self, first: T, second: T) -> bool:
        """Merge the sets of two items, and say whether they were apart."""
        first, second = self.find(first), self.find(second)
        if first != second:
            self._parents[second] = first
        return first != second
