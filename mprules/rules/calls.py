"""Calling a rule, or asking which one a call would use."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

from mprules.distributions import FactorizedCluster, PointMass, prod
from mprules.rules.groups import Group
from mprules.rules.plans import SEQUENCES, Inputs, Plan
from mprules.rules.registry import registry
from mprules.rules.requests import canonical_key
from mprules.rules.resolution import Request, RuleNotFoundError, best_matches
from mprules.rules.results import RuleResult
from mprules.rules.rule import Kind, Rule
from mprules.rules.selectors import Read, member_label

_NOTHING: Inputs = MappingProxyType({})
_CACHE_LIMIT = 10_000
_MESSAGE = Kind.MESSAGE


def call_message_update_rule(
    node: object,
    target: str,
    m: Inputs = _NOTHING,
    q: Inputs = _NOTHING,
    *,
    algorithm: object = None,
    ctx: Mapping[str, object] | None = None,
    logscales: Mapping[str, Any] | None = None,
) -> RuleResult:
    """The message towards `target`, such as `"out"` or `"in[1]"`.

    `m` and `q` map names to messages and marginals; a group is a list with None for a member left out. `ctx` supplies
    services, and `logscales` the incoming messages' log scales, which are otherwise 0.
    """
    return _plan(_MESSAGE, node, target, m, q, algorithm).run(m, q, algorithm, ctx, logscales)


def call_marginal_update_rule(
    node: object,
    target: tuple[str, ...],
    m: Inputs = _NOTHING,
    q: Inputs = _NOTHING,
    *,
    algorithm: object = None,
    ctx: Mapping[str, object] | None = None,
) -> RuleResult:
    """The joint marginal over the cluster `target`. Where no rule takes its point masses, they split off."""
    try:
        plan = _plan(Kind.MARGINAL, node, target, m, q, algorithm)
    except RuleNotFoundError as error:
        if (split := _Split.of(error.request, m, q)) is None:
            raise
    else:
        return plan.run(m, q, algorithm, ctx, None)
    return split.run(algorithm, ctx)


def call_average_energy(
    node: object, q: Inputs = _NOTHING, *, algorithm: object = None, ctx: Mapping[str, object] | None = None
) -> RuleResult:
    """-E[log f] under the marginals `q`; a joint's key is the tuple of its members."""
    q = _unpack_clusters(q)
    return _plan(Kind.ENERGY, node, None, _NOTHING, q, algorithm).run(_NOTHING, q, algorithm, ctx, None)


def which_message_update_rule(
    node: object, target: str, m: Inputs = _NOTHING, q: Inputs = _NOTHING, *, algorithm: object = None
) -> Rule:
    """The rule that `call_message_update_rule` would run."""
    return _plan(_MESSAGE, node, target, m, q, algorithm).rule


def which_marginal_update_rule(
    node: object, target: tuple[str, ...], m: Inputs = _NOTHING, q: Inputs = _NOTHING, *, algorithm: object = None
) -> Rule | None:
    """The rule that `call_marginal_update_rule` would run; None when every member is a point mass."""
    try:
        return _plan(Kind.MARGINAL, node, target, m, q, algorithm).rule
    except RuleNotFoundError as error:
        if (split := _Split.of(error.request, m, q)) is None:
            raise
    plan = split.plan(algorithm)
    return plan.rule if plan else None


def which_average_energy(node: object, q: Inputs = _NOTHING, *, algorithm: object = None) -> Rule:
    """The rule that `call_average_energy` would run."""
    return _plan(Kind.ENERGY, node, None, _NOTHING, _unpack_clusters(q), algorithm).rule


def _plan(kind: Kind, node: object, target: object, m: Inputs, q: Inputs, algorithm: object) -> Plan:
    signature = [kind, node, target, algorithm if algorithm is None or type(algorithm) is type else type(algorithm)]
    try:
        for given in (m, q):
            signature.append(None)
            for key, value in given.items():
                cls = type(value)
                signature += key, tuple(map(type, value)) if cls in SEQUENCES else cls
        key = tuple(signature)
        plan: Plan | None = registry.cache.get(key)
    except (AttributeError, TypeError):
        return Plan(kind, node, target, m or {}, q or {}, algorithm)  # Says which argument is wrong.
    if plan is None or plan.rule.origin.is_stale:
        plan = Plan(kind, node, target, m, q, algorithm)
        if len(registry.cache) > _CACHE_LIMIT:
            registry.cache.clear()
        registry.cache[key] = plan
    return plan


def _unpack_clusters(q: Inputs) -> Inputs:
    """A `FactorizedCluster` of whole interfaces stands for its blocks."""
    if not isinstance(q, Mapping) or FactorizedCluster not in map(type, q.values()):
        return q
    unpacked = {}
    for key, value in q.items():
        if isinstance(value, FactorizedCluster) and not any("[" in name for names in value.blocks for name in names):
            unpacked |= {names if len(names) > 1 else names[0]: block for names, block in value.blocks.items()}
        else:
            unpacked[key] = value
    return unpacked


class _Split:
    """A joint whose point masses split off, leaving nothing, one member, or a smaller joint."""

    def __init__(self, request: Request, m: Inputs, q: Inputs) -> None:
        assert request.spec is not None and request.target is not None
        self.request, self.spec, self.q = request, request.spec, q
        self.m = {canonical_key(self.spec, key): value for key, value in m.items()}
        self.members: dict[tuple[str, int | None], Any] = {}
        for name in request.target.names:
            given = self.m[name]
            self.members |= (
                {(name, j): each for j, each in enumerate(given)} if name in self.spec.groups else {(name, None): given}
            )
        self.free = [member for member, message in self.members.items() if not isinstance(message, PointMass)]
        self.free_names = tuple(dict.fromkeys(name for name, _ in self.free))

    @classmethod
    def of(cls, request: Request, m: Inputs, q: Inputs) -> "_Split | None":
        spec = request.spec
        if spec is None or request.target is None or best_matches(request):
            return None
        with_messages = {read.selector.name for read in request.inputs if read.channel == "m"}
        named = {name for read in request.inputs for name in read.selector.names}
        if named != set(spec.interfaces) or not with_messages.issuperset(request.target.names):
            return None
        split = cls(request, m, q)
        splits_a_group = any(name in split.free_names for name, j in split.members.keys() - split.free)
        is_smaller = len(split.free) < len(split.members) and not spec.is_deterministic and not splits_a_group
        return split if len(split.free) <= 1 or is_smaller else None

    def _remainder(self) -> tuple[Kind, object, Inputs]:
        if len(self.free) > 1:
            return Kind.MARGINAL, self.free_names, self.m
        name, k = self.free[0]
        m = {key: value for key, value in self.m.items() if key != name}
        if k is not None:
            m[name] = Group(self.m[name]).without(k)
        return Kind.MESSAGE, member_label(name, k), m

    def plan(self, algorithm: object) -> Plan | None:
        if not self.free:
            return None
        kind, target, m = self._remainder()
        return _plan(kind, self.spec.node, target, m, self.q, algorithm)

    def run(self, algorithm: object, ctx: Mapping[str, object] | None) -> RuleResult:
        blocks: dict[tuple[str, ...], Any] = {}
        plan = self.plan(algorithm)
        for member, message in self.members.items():
            if member not in self.free:
                blocks[member_label(*member),] = message
            elif plan is not None and member == self.free[0]:
                value = plan.run(self._remainder()[2], self.q, algorithm, ctx, None).value
                labels = tuple(member_label(*each) for each in self.free)
                blocks[labels] = prod(message, value) if len(labels) == 1 else value
        given = {"m": self.m, "q": {canonical_key(self.spec, key): value for key, value in self.q.items()}}
        reads: list[Read] = list(self.request.inputs)
        arguments = [given[read.channel][read.selector.key] for read in reads]
        arguments = [Group(each) if type(each) in SEQUENCES else each for each in arguments]
        return RuleResult(FactorizedCluster(blocks), plan and plan.rule, self.request, None, reads, arguments, {})
