"""Calling a rule, or asking which one a call would use."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

from mprules.distributions import FactorizedCluster, prod
from mprules.rules.groups import Group
from mprules.rules.plans import SEQUENCES, Inputs, Plan, types_of
from mprules.rules.registry import registry
from mprules.rules.requests import canonical_key
from mprules.rules.resolution import Request, RuleNotFoundError
from mprules.rules.results import RuleResult
from mprules.rules.rule import Kind, Rule
from mprules.rules.selectors import member_label
from mprules.rules.splits import Member, Split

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
    if q:
        q = _unpack_clusters(q)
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
    q = _unpack_clusters(q)
    try:
        plan = _plan(Kind.MARGINAL, node, target, m, q, algorithm)
    except RuleNotFoundError as error:
        request = error.request
        if (split := Split.of(request, types_of("m", m))) is None:
            raise
    else:
        return plan.run(m, q, algorithm, ctx, None)
    return _call_split(split, request, m, q, algorithm, ctx)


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
    return _plan(_MESSAGE, node, target, m, _unpack_clusters(q), algorithm).rule


def which_marginal_update_rule(
    node: object, target: tuple[str, ...], m: Inputs = _NOTHING, q: Inputs = _NOTHING, *, algorithm: object = None
) -> Rule | None:
    """The rule that `call_marginal_update_rule` would run; None when every member is a point mass."""
    q = _unpack_clusters(q)
    try:
        return _plan(Kind.MARGINAL, node, target, m, q, algorithm).rule
    except RuleNotFoundError as error:
        if (split := Split.of(error.request, types_of("m", m))) is None:
            raise
    if not split.free:
        return None
    kind, remaining, rest = split.remainder(m)
    return _plan(kind, node, remaining, rest, q, algorithm).rule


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
    if not (type(q) is dict or isinstance(q, Mapping)) or FactorizedCluster not in map(type, q.values()):
        return q
    unpacked: dict[Any, Any] = {}
    for key, value in q.items():
        if isinstance(value, FactorizedCluster) and not any("[" in name for names in value.blocks for name in names):
            unpacked |= {names if len(names) > 1 else names[0]: block for names, block in value.blocks.items()}
        else:
            unpacked[key] = value
    return unpacked


def _call_split(
    split: Split, request: Request, m: Inputs, q: Inputs, algorithm: object, ctx: Mapping[str, object] | None
) -> RuleResult:
    """A `FactorizedCluster` of the point masses and of what the rule for the other members gives."""
    messages = split.members(m)
    free = set(split.free)
    blocks: dict[Member, tuple[tuple[str, ...], Any]] = {
        member: ((member_label(*member),), message) for member, message in messages.items() if member not in free
    }
    rule = None
    if split.free:
        kind, target, rest = split.remainder(m)
        result = _plan(kind, request.node, target, rest, q, algorithm).run(rest, q, algorithm, ctx, None)
        rule, first = result.rule, split.free[0]
        joint = prod(messages[first], result.value) if kind is _MESSAGE else result.value
        blocks[first] = tuple(member_label(*member) for member in split.free), joint
    cluster = FactorizedCluster(dict(blocks[member] for member in messages if member in blocks))
    given = {
        (channel, canonical_key(split.spec, key)): each[key] for channel, each in (("m", m), ("q", q)) for key in each
    }
    reads = list(request.inputs)
    arguments = [given[read.channel, read.selector.key] for read in reads]
    arguments = [Group(each) if type(each) in SEQUENCES else each for each in arguments]
    return RuleResult(cluster, rule, request, None, reads, arguments, {})
