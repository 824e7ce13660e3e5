"""When a point mass may swap channels or split off a joint. Lookups, near misses, audits and the engine all ask here.

Swapping: a point mass is the same as a message and as a marginal, so a rule may read it on either channel.
Splitting: a point mass is independent of everything, so it leaves its joint, and a rule is needed for the rest alone.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any

from mprules._text import member_label
from mprules.distributions import PointMass
from mprules.rules.resolve.delivery import in_order
from mprules.rules.resolve.request import GivenTypes, Request, canonical_key
from mprules.rules.spec.node import Factorisation, NodeSpec
from mprules.rules.spec.rule import Kind, Rule
from mprules.rules.spec.selectors import Form, Key, Read, Selector
from mprules.rules.spec.type_relations import all_accepted, overlap

Member = tuple[str, int | None]
"""An interface, with an index where one member of a group is meant."""


def only_point_masses(classes: Iterable[type]) -> bool:
    return all_accepted(classes, (PointMass,))


def admits_point_mass(accepted: Collection[type]) -> bool:
    return overlap(accepted, (PointMass,))


def can_swap(request: Request, read: Read) -> bool:
    """Whether this input of the request may serve on the other channel."""
    return _has_free_channel(request, read, request.inputs) and only_point_masses(request.inputs[read])


def _has_free_channel(towards: Request | Rule, read: Read, given: Collection[Read]) -> bool:
    is_own_edge = towards.kind is Kind.MESSAGE and read.selector == towards.target
    return not (is_own_edge or read.selector.form is Form.JOINT or read.swapped() in given)


def source_of(rule: Rule, read: Read, given: Collection[Read]) -> Read:
    """Where to look for one of the rule's reads: on its own channel, or failing that on the other."""
    return read if read in given or read.swapped() in rule.accepts else read.swapped()


def sources(rule: Rule, given: Collection[Read], is_point_mass: Callable[[Read], bool]) -> dict[Read, Read] | None:
    """The given input that feeds each of the rule's reads, swapped where need be; None if a read gets none."""
    found = {}
    for read in rule.accepts:
        found[read] = source = source_of(rule, read, given)
        if source not in given:
            return None
        if source != read and not (_has_free_channel(rule, source, given) and is_point_mass(source)):
            return None
    if rule.target and rule.target.form is Form.OWN:  # A whole group is one argument, so its parts swap together.
        channels = ({found[part].channel for part in p.read.parts(rule.target)} for p in rule.parameters)
        return found if all(len(each) == 1 for each in channels) else None
    return found


def split_factorisation(spec: NodeSpec, factorisation: Factorisation, known: Collection[str]) -> Factorisation:
    """The clusters once the `known` interfaces have left theirs. A deterministic node's inputs stay together."""
    if spec.is_deterministic or not known:
        return factorisation
    clusters = list(map(spec.whole, known))
    for cluster in factorisation:
        if free := [name for name in cluster.names if name not in known]:
            clusters.append(cluster if len(free) == len(cluster.names) else spec.cluster(free))
    return in_order(spec, clusters)


def remainder(spec: NodeSpec, free: Sequence[Member]) -> tuple[Kind, Selector] | None:
    """What gives the marginal of a joint's uncertain members: the message towards the only one, or their own joint."""
    name, index = free[0]
    if len(free) == 1 and (index is not None or name not in spec.groups):
        return Kind.MESSAGE, Selector((name,), Form.ONE if index is None else Form.OWN)
    return None if spec.is_deterministic else (Kind.MARGINAL, spec.cluster({name for name, _ in free}))


class Split:
    """A joint whose point masses split off. `free` lists its other members."""

    def __init__(self, spec: NodeSpec, names: tuple[str, ...], m: GivenTypes) -> None:
        self.spec, self._names = spec, names
        self.free = [member for member, cls in self.members(m).items() if not issubclass(cls, PointMass)]
        self._remainder = remainder(spec, self.free) if self.free else None

    @classmethod
    def of(cls, request: Request, m: GivenTypes) -> "Split | None":
        """How a request splits, if it is for a whole cluster of its node and holds every input."""
        spec, target = request.spec, request.target
        if spec is None or target is None or request.kind is not Kind.MARGINAL:
            return None
        with_messages = {read.selector.name for read in request.inputs if read.channel == "m"}
        named = {name for read in request.inputs for name in read.selector.names}
        if named != set(spec.interfaces) or not with_messages.issuperset(target.names):
            return None
        if target.names != (spec.inputs if spec.is_deterministic else spec.cluster(set(target.names)).names):
            return None
        split = cls(spec, target.names, m)
        known = {name for name, _ in split.members(m).keys() - split.free}
        is_smaller = known and split._remainder and known.isdisjoint(name for name, _ in split.free)
        return split if len(split.free) <= 1 or is_smaller else None

    def members(self, m: Mapping[Key, Any]) -> dict[Member, Any]:
        """The joint's members, each with its entry in `m`, which holds messages or their classes."""
        given = self._canonical(m)
        found: dict[Member, Any] = {}
        for name in self._names:
            entries = enumerate(given[name]) if name in self.spec.groups else [(None, given[name])]
            found |= {(name, index): entry for index, entry in entries}
        return found

    def remaining_call(self, m: Mapping[Key, Any]) -> tuple[Kind, Key, dict[Key, Any]]:
        """The kind, target and messages of the call that is left to make, when some member is free."""
        assert self._remainder is not None
        (kind, target), given = self._remainder, self._canonical(m)
        if kind is Kind.MARGINAL:
            return kind, target.names, given
        name, k = self.free[0]
        own = given.pop(name)
        if k is not None:
            given[name] = [None if index == k else entry for index, entry in enumerate(own)]
        return kind, member_label(name, k), given

    def _canonical(self, m: Mapping[Key, Any]) -> dict[Key, Any]:
        return {canonical_key(self.spec, key): value for key, value in m.items()}
