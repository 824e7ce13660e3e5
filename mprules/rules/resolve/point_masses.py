"""A joint whose point masses split off, leaving nothing, one member, or a smaller joint."""

from collections.abc import Mapping
from typing import Any

from mprules.distributions import PointMass
from mprules.rules.resolve.request import GivenTypes, Request, canonical_key
from mprules.rules.resolve.resolution import best_matches
from mprules.rules.spec.node import NodeSpec
from mprules.rules.spec.rule import Kind
from mprules.rules.spec.selectors import member_label

Member = tuple[str, int | None]


class Split:
    """`free` lists the members of the joint that are not point masses."""

    def __init__(self, spec: NodeSpec, names: tuple[str, ...], m: GivenTypes) -> None:
        self.spec, self._names = spec, names
        self.free = [member for member, cls in self.members(m).items() if not issubclass(cls, PointMass)]
        self._free_names = tuple(dict.fromkeys(name for name, _ in self.free))

    @classmethod
    def of(cls, request: Request, m: GivenTypes) -> "Split | None":
        """How a request for a joint splits, if it does: a rule that takes it whole comes first."""
        spec, target = request.spec, request.target
        if spec is None or target is None or request.kind is not Kind.MARGINAL or best_matches(request):
            return None
        with_messages = {read.selector.name for read in request.inputs if read.channel == "m"}
        named = {name for read in request.inputs for name in read.selector.names}
        if named != set(spec.interfaces) or not with_messages.issuperset(target.names):
            return None
        if target.names != (spec.inputs if spec.is_deterministic else spec.cluster(set(target.names)).names):
            return None
        split = cls(spec, target.names, m)
        points = split.members(m).keys() - split.free
        splits_a_group = any(name in split._free_names for name, _ in points)
        is_smaller = bool(points) and not spec.is_deterministic and not splits_a_group
        return split if len(split.free) <= 1 or is_smaller else None

    def members(self, m: Mapping[Any, Any]) -> dict[Member, Any]:
        """The joint's members, each with its entry in `m`."""
        given = self._canonical(m)
        found: dict[Member, Any] = {}
        for name in self._names:
            entries = enumerate(given[name]) if name in self.spec.groups else [(None, given[name])]
            found |= {(name, index): entry for index, entry in entries}
        return found

    def remainder(self, m: Mapping[Any, Any]) -> tuple[Kind, object, dict[Any, Any]]:
        """The kind, target and messages of the call that is left to make, when some member is free."""
        given = self._canonical(m)
        if len(self.free) > 1:
            return Kind.MARGINAL, self._free_names, given
        name, k = self.free[0]
        own = given.pop(name)
        if k is not None:
            given[name] = [None if index == k else entry for index, entry in enumerate(own)]
        return Kind.MESSAGE, member_label(name, k), given

    def _canonical(self, m: Mapping[Any, Any]) -> dict[Any, Any]:
        return {canonical_key(self.spec, key): value for key, value in m.items()}
