"""Calling a rule, or asking which one a call would use."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, Final, Literal, overload

from mprules.distributions import FactorizedCluster
from mprules.rules.call.bound import SEQUENCES, Inputs, Plan, types_of
from mprules.rules.call.rule_result import RuleResult
from mprules.rules.call.split_plans import SplitPlan
from mprules.rules.resolve.registry import registry
from mprules.rules.resolve.resolution import RuleNotFoundError, split_of
from mprules.rules.spec.rule import Kind, Rule

_NOTHING: Inputs = MappingProxyType({})
_CACHE = registry.new_cache()
_CACHE_LIMIT = 10_000
_MESSAGE: Final = Kind.MESSAGE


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
    return _plan(Kind.MARGINAL, node, target, m, q, algorithm).run(m, q, algorithm, ctx, None)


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
    return _plan(Kind.MARGINAL, node, target, m, _unpack_clusters(q), algorithm).rule


def which_average_energy(node: object, q: Inputs = _NOTHING, *, algorithm: object = None) -> Rule:
    """The rule that `call_average_energy` would run."""
    return _plan(Kind.ENERGY, node, None, _NOTHING, _unpack_clusters(q), algorithm).rule


@overload
def _plan(
    kind: Literal[Kind.MESSAGE, Kind.ENERGY], node: object, target: object, m: Inputs, q: Inputs, algorithm: object
) -> Plan: ...
@overload
def _plan(kind: Kind, node: object, target: object, m: Inputs, q: Inputs, algorithm: object) -> Plan | SplitPlan: ...
def _plan(kind: Kind, node: object, target: object, m: Inputs, q: Inputs, algorithm: object) -> Plan | SplitPlan:
    """The cached plan for these names and types."""
    signature = [kind, node, target, algorithm if algorithm is None or type(algorithm) is type else type(algorithm)]
    try:
        for given in (m, q):
            signature.append(None)
            for key, value in given.items():
                cls = type(value)
                signature += key, tuple(map(type, value)) if cls in SEQUENCES else cls
        key = tuple(signature)
        plan: Plan | SplitPlan | None = _CACHE.get(key)
    except (AttributeError, TypeError):
        return _new_plan(kind, node, target, m or {}, q or {}, algorithm)  # Says which argument is wrong.
    if plan is None or plan.origin.is_stale:
        plan = _new_plan(kind, node, target, m, q, algorithm)
        if len(_CACHE) > _CACHE_LIMIT:
            _CACHE.clear()
        _CACHE[key] = plan
    return plan


def _new_plan(kind: Kind, node: object, target: object, m: Inputs, q: Inputs, algorithm: object) -> Plan | SplitPlan:
    try:
        return Plan(kind, node, target, m, q, algorithm)
    except RuleNotFoundError as error:
        request = error.request
        if (split := split_of(request, types_of("m", m))) is None:
            raise
    return SplitPlan(split, request, m, q, algorithm)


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
