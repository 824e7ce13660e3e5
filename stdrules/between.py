"""out = 1 if low <= in < high, and otherwise 0. Towards `in` it runs expectation propagation."""

import math
from numbers import Real
from typing import Any

import numpy as np

from mprules import (
    Condition,
    Deterministic,
    define_factor_node,
    define_marginal_update_rule,
    define_message_update_rule,
    define_overload,
    domains,
)
from mprules.distributions import (
    Bernoulli,
    Distribution,
    NormalWeightedMeanPrecision,
    PointMass,
    Value,
)

from ._families import Binary, Scalar, Skewed
from ._tilted_joint import mean_log_of_bit, tilted_joint
from ._tilts import EP, Tilt, mixed, stacked
from ._truncation import above, below, within
from .both_above import BothAbove

_ORDERED = Condition("Between's low must be below its high", lambda low, high: low < high)
_ALL = ["out", "in", "low", "high"]
_KNOWN_BOUNDS = "where a bound is all that is unknown, write GreaterThan for that bound"


@define_factor_node(
    type=Deterministic,
    interfaces=_ALL,
    domains={"out": domains.binary, "in": domains.real, "low": domains.real, "high": domains.real},
    conditions=[_ORDERED],
    dependencies={"in": {"m": _ALL}},
)
def Between(x: Value, low: Value, high: Value) -> Value:
    """Whether x lies from low up to, but not including, high."""
    return np.where(low < high, (low <= x) & (x < high), np.nan)[()]


@define_overload(Between)
def by_both_margins(*inputs: Any, **named: Any) -> tuple[object, list[object]] | None:
    """With an unknown bound, one site on the distances to both bounds. A site on each would count x twice."""
    given = dict(zip(_ALL[1:], inputs, strict=False)) | {name.removesuffix("_"): each for name, each in named.items()}
    if len(inputs) + len(named) != 3 or given.keys() != {*_ALL[1:]}:
        return None
    x, low, high = (given[name] for name in _ALL[1:])
    terms = [(x, np.array([1.0, -1.0])), (low, np.array([-1.0, 0.0])), (high, np.array([0.0, 1.0]))]
    unknown = {each: axis for each, axis in terms if getattr(each, "is_unknown", False)}
    if len(unknown) < 2 or not all(map(_is_number, (x, low, high))) or x is low or x is high or low is high:
        return None
    # What is known stays in the threshold, where a huge bound takes no digits from x.
    known = [-axis * each for each, axis in terms if not getattr(each, "is_unknown", False)]
    return BothAbove, [sum(axis * each for each, axis in unknown.items()), known[0] if known else np.zeros(2)]


def _is_number(given: Any) -> bool:
    return math.isfinite(given) if isinstance(given, Real) else getattr(given, "shape", None) == ()


def _pieces(x: Scalar, low: PointMass, high: PointMass) -> tuple[Tilt, Tilt, Tilt]:
    """What it does to x to lie under the interval, inside it, and over it."""
    _ORDERED.check(low, high)
    mean, variance = x.mean, x.variance
    under, over = above(low.value - mean, variance, 0.0), below(high.value - mean, variance, 0.0)
    return under.mirrored(), within(mean, variance, low.value, high.value), over.mirrored()


def _on_x(out: Binary, x: Scalar, low: PointMass, high: PointMass) -> Tilt:
    (under, inside, over), (zero, one) = _pieces(x, low, high), out.log_probabilities.T
    return mixed(stacked(under.weighted(zero), inside.weighted(one), over.weighted(zero)), x.variance)


@define_message_update_rule(Between, "out", m=["in", "low", "high"], logscale=0, batched=True)
def towards_out(x: Scalar, low: PointMass, high: PointMass) -> Bernoulli | PointMass:
    under, inside, over = _pieces(x, low, high)
    if isinstance(x, PointMass):
        return PointMass.of_rank(0, Between(x.value, low.value, high.value))
    return Bernoulli.from_natural(inside.log_mass - np.logaddexp(under.log_mass, over.log_mass))


@define_message_update_rule(Between, "out", m=["in", "low", "high"], logscale=0, batched=True)
def by_cdf(x: Skewed, low: PointMass, high: PointMass) -> Bernoulli:
    _ORDERED.check(low, high)
    return Bernoulli(x.cdf(high.value) - x.cdf(low.value))


@define_message_update_rule(Between, "in", m=_ALL, approximates=EP, batched=True)
def towards_in(out: Binary, x: Scalar, low: PointMass, high: PointMass) -> NormalWeightedMeanPrecision:
    return _on_x(out, x, low, high).site(x.mean)


@define_message_update_rule(Between, "in", m=_ALL, unsupported=_KNOWN_BOUNDS)
def between_unknowns(_out: Distribution, _x: Distribution, _low: Distribution, _high: Distribution) -> None:
    """Unknown bounds are refused."""


@define_message_update_rule(Between, "low", m=["out", "in", "high"], unsupported=_KNOWN_BOUNDS)
@define_message_update_rule(Between, "high", m=["out", "in", "low"], unsupported=_KNOWN_BOUNDS)
def towards_bound(_out: Distribution, _x: Distribution, _other: Distribution) -> None:
    """So is a message to one."""


@define_marginal_update_rule(Between, ("in", "low", "high"), m=_ALL, batched=True)
def joint_of_inputs(out: Binary, x: Scalar, low: PointMass, high: PointMass) -> Distribution:
    on_x = _on_x(out, x, low, high)
    mean_log = on_x.mean_log(x) + mean_log_of_bit(out, towards_out(x, low, high))
    return tilted_joint(Between, out, {"in": x, "low": low, "high": high}, on_x.log_mass, mean_log)
