"""The sequence in which a rule receives a group's members."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import accumulate
from operator import add
from types import NoneType, UnionType
from typing import Any, Generic, TypeAlias, TypeVar, overload

import numpy as np

T_co = TypeVar("T_co", covariant=True)
_Result = TypeVar("_Result")
LeftOut: TypeAlias = Any
"""None, which only `in[k]` and `in[!k]` leave in a group. As with typeshed's `MaybeNone`, a type checker then allows
a test for None without demanding one of the rules that read `in...`."""

_Partials: TypeAlias = tuple[list[Any], list[Any]]

_MOST_MAPPED = 8
"""How many results of `mapped` a group keeps."""


class Group(Sequence[T_co | LeftOut], Generic[T_co]):
    """All members of a group in order, with `None` where the selector leaves one out.

    >>> from mprules.distributions import PointMass
    >>> Group([PointMass(1.0), None, PointMass(4.0)]).sum("mean")
    5.0
    """

    __slots__ = ("_left_out", "_members", "_shared")

    def __init__(self, members: Iterable[T_co | None]) -> None:
        self._members = tuple(members)
        self._left_out: int | None = None
        # Type counts and partial sums, shared by every `without` view so that all n views cost O(n) together.
        self._shared: dict[object, Any] = {}

    def without(self, index: int) -> "Group[T_co]":
        """This group with member `index` left out."""
        view: Group[T_co] = Group(self._members if self._left_out is None else self)
        view._left_out = range(len(self._members))[index]
        if self._left_out is None:
            view._shared = self._shared
        return view

    def mapped(self, function: Callable[[Any], Any], key: Hashable) -> "Group[Any]":
        """The group of each member's `function`. `without` views share the work for the last few keys."""
        if self._left_out is None:
            return Group(map(function, self._members))
        recent: dict[Hashable, Group[Any]] = self._shared.setdefault(map, {})
        if key not in recent:
            if len(recent) == _MOST_MAPPED:
                recent.clear()
            recent[key] = Group(map(function, self._members))
        return recent[key].without(self._left_out)

    def once(self, function: Callable[..., _Result], *others: object) -> _Result:
        """`function(self, *others)`. The last result is kept, read-only, for a rule that gets the same objects."""
        key = function, self._left_out, *map(id, others)
        last = self._shared.get(Group.once)
        if last is None or last[0] != key:
            last = self._shared[Group.once] = key, function(self, *others), others  # Their ids hold while they live.
        result: _Result = _read_only(last[1])
        return result

    @property
    def selected(self) -> list[T_co]:
        """The members that are not left out."""
        return [member for member in self if member is not None]

    @property
    def types(self) -> frozenset[type]:
        """The classes of the selected members."""
        if (counts := self._shared.get(type)) is None:
            counts = self._shared[type] = Counter(map(type, self._members))
        left_out = NoneType if self._left_out is None else type(self._members[self._left_out])
        return frozenset(cls for cls, count in counts.items() if cls is not NoneType and count > (cls is left_out))

    def all(self, cls: type | UnionType) -> bool:
        """Whether every selected member is a `cls`."""
        return all(issubclass(found, cls) for found in self.types)

    def any(self, cls: type | UnionType) -> bool:
        """Whether some selected member is a `cls`."""
        return any(issubclass(found, cls) for found in self.types)

    def sum(self, attribute: str) -> Any:
        """Add an attribute over the selected members."""
        return self.reduce(attribute, add, 0.0)

    def reduce(self, attribute: str, combine: Callable[[Any, Any], Any], identity: Any) -> Any:
        """Combine an attribute over the selected members, by an associative and commutative function."""
        if self._left_out is not None and (results := self._partial_results(attribute, combine, identity)):
            before, after = results
            return combine(before[self._left_out], after[len(self._members) - 1 - self._left_out])
        total = identity
        for member in self:
            if member is not None:
                total = combine(total, getattr(member, attribute))
        return total

    def _partial_results(self, attribute: str, combine: Callable[[Any, Any], Any], identity: Any) -> _Partials | None:
        # Over prefixes and suffixes, because the total minus the own term loses the small terms.
        if (key := (attribute, combine)) not in self._shared:
            try:
                terms = [identity if member is None else getattr(member, attribute) for member in self._members]
            except (AttributeError, ValueError, ArithmeticError):
                self._shared[key] = None  # The member that lacks it may be the one left out.
            else:
                before, after = (accumulate(each, combine, initial=identity) for each in (terms, reversed(terms)))
                self._shared[key] = list(before), list(after)
        results: _Partials | None = self._shared[key]
        return results

    @overload
    def __getitem__(self, index: int) -> T_co | LeftOut: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[T_co | LeftOut]: ...
    def __getitem__(self, index: int | slice) -> T_co | Sequence[T_co | LeftOut] | LeftOut:
        if isinstance(index, slice):
            return tuple(self)[index]
        member = self._members[index]
        return None if index % len(self._members) == self._left_out else member

    def __iter__(self) -> Iterator[T_co | LeftOut]:
        if self._left_out is None:
            return iter(self._members)
        return (None if index == self._left_out else member for index, member in enumerate(self._members))

    def __len__(self) -> int:
        return len(self._members)

    def __repr__(self) -> str:
        return f"Group({list(self)!r})"


def _read_only(value: Any) -> Any:
    """With views of its arrays that cannot be written to, and copies of the lists and dicts that hold them."""
    if isinstance(value, np.ndarray):
        return np.broadcast_to(value, value.shape, subok=True)
    if type(value) is dict:
        return {key: _read_only(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return getattr(value, "_make", type(value))(map(_read_only, value))
    return value
