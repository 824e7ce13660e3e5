"""Calling a rule, or asking which one a call would use."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, Final

from mprules.distributions import FactorizedCluster
from mprules.rules.call.checked_call import CheckedCall, Inputs
from mprules.rules.call.inputs import SEQUENCES
from mprules.rules.call.rule_result import RuleResult
from mprules.rules.resolve.registry import registry
from mprules.rules.spec.rule import Kind, Rule

_NOTHING: Inputs = MappingProxyType({})
_NESTED = SEQUENCES | {FactorizedCluster}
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
    return _look_up(_MESSAGE, node, target, m, q, algorithm).run(m, q, algorithm, ctx, logscales)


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
    return _look_up(Kind.MARGINAL, node, target, m, q, algorithm).run(m, q, algorithm, ctx, None)


def call_average_energy(
    node: object, q: Inputs = _NOTHING, *, algorithm: object = None, ctx: Mapping[str, object] | None = None
) -> RuleResult:
    """-E[log f] under the marginals `q`; a joint's key is the tuple of its members."""
    return _look_up(Kind.ENERGY, node, None, _NOTHING, q, algorithm).run(_NOTHING, q, algorithm, ctx, None)


def which_message_update_rule(
    node: object, target: str, m: Inputs = _NOTHING, q: Inputs = _NOTHING, *, algorithm: object = None
) -> Rule:
    """The rule that `call_message_update_rule` would run."""
    return _rule_of(_look_up(_MESSAGE, node, target, m, q, algorithm))


def which_marginal_update_rule(
    node: object, target: tuple[str, ...], m: Inputs = _NOTHING, q: Inputs = _NOTHING, *, algorithm: object = None
) -> Rule | None:
    """The rule that `call_marginal_update_rule` would run; None when every member is a point mass."""
    return _look_up(Kind.MARGINAL, node, target, m, q, algorithm).binding.rule


def which_average_energy(node: object, q: Inputs = _NOTHING, *, algorithm: object = None) -> Rule:
    """The rule that `call_average_energy` would run."""
    return _rule_of(_look_up(Kind.ENERGY, node, None, _NOTHING, q, algorithm))


def _rule_of(call: CheckedCall) -> Rule:
    assert call.binding.rule is not None  # Only a joint can do without one.
    return call.binding.rule


def _look_up(kind: Kind, node: object, target: object, m: Inputs, q: Inputs, algorithm: object) -> CheckedCall:
    """The cached call for these names and types."""
    signature = [kind, node, target, algorithm if algorithm is None or type(algorithm) is type else type(algorithm)]
    try:
        for given in (m, q):
            signature.append(None)
            for key, value in given.items():
                cls = type(value)
                if cls in _NESTED:
                    signature += key, value.structure if cls is FactorizedCluster else tuple(map(type, value))
                else:
                    signature += key, cls
        key = tuple(signature)
        call: CheckedCall | None = _CACHE.get(key)
    except (AttributeError, TypeError):
        return CheckedCall(kind, node, target, m or {}, q or {}, algorithm)  # Says which argument is wrong.
    if call is None or call.origin.is_stale:
        call = CheckedCall(kind, node, target, m, q, algorithm)
        if len(_CACHE) > _CACHE_LIMIT:
            _CACHE.clear()
        _CACHE[key] = call
    return call
