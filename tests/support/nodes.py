"""Fresh nodes for tests of declaring and calling, each with rules of its own."""

import math

import pytest

from mprules import (
    Deterministic,
    Group,
    RuleNotFoundError,
    Stochastic,
    call_message_update_rule,
    define_average_energy,
    define_factor_node,
    define_marginal_update_rule,
    define_message_update_rule,
    domains,
)
from mprules.distributions import (
    Distribution,
    Gamma,
    GammaShapeRate,
    MultivariateNormal,
    MvNormalWeightedMeanPrecision,
    NormalMeanPrecision,
    NormalMeanVariance,
    PointMass,
    UnivariateNormal,
)

X = NormalMeanVariance(1.0, 2.0)
TAU = GammaShapeRate(3.0, 2.0)
TWO = PointMass(2.0)


def bare(*interfaces, type=Stochastic, **keywords):
    """A node with no rule and no definition."""

    @define_factor_node(type=type, interfaces=interfaces, **keywords)
    class Node: ...

    return Node


def declare(node, target, m=None, q=None, *, name="rule", **options):
    """A rule that returns its own name. `m` and `q` map selectors to annotations; a tuple is a joint's target."""
    m, q = m or {}, q or {}
    namespace = {}
    exec(f"def {name}({', '.join(f'_{j}' for j in range(len(m) + len(q)))}): return {name!r}", namespace)
    function = namespace[name]
    function.__annotations__ = {f"_{j}": cls for j, cls in enumerate([*m.values(), *q.values()])}
    if target is None:
        return define_average_energy(node, q=list(q), **options)(function)
    define = define_marginal_update_rule if isinstance(target, tuple) else define_message_update_rule
    return define(node, target, m=list(m), q=list(q), **options)(function)


def failure(node, target, call=call_message_update_rule, **inputs):
    with pytest.raises(RuleNotFoundError) as caught:
        call(node, target, **inputs)
    return caught.value


def make_sum():
    @define_factor_node(type=Deterministic, interfaces=["out", "in..."], min_group_length=2, function=sum)
    class Sum:
        """out = in[0] + in[1] + ..."""

    @define_message_update_rule(Sum, target="out", m=["in..."], logscale=0)
    def towards_out(terms: Group[NormalMeanVariance | PointMass]) -> NormalMeanVariance:
        return NormalMeanVariance(terms.sum("mean"), terms.sum("variance"))

    @define_message_update_rule(Sum, target="in[k]", m=["out", "in[!k]"], logscale=0)
    def towards_term(out: NormalMeanVariance, others: Group[NormalMeanVariance | PointMass]) -> NormalMeanVariance:
        return NormalMeanVariance(out.mean - others.sum("mean"), out.variance + others.sum("variance"))

    return Sum


def make_noisy():
    """A normal with rules for q(out, mean) q(precision), and for mean field but for its energy."""

    @define_factor_node(
        type=Stochastic, interfaces=["out", "mean", "precision"], domains={"precision": domains.positive}
    )
    def noisy(mean, precision):
        return NormalMeanPrecision(mean, precision)

    @define_message_update_rule(noisy, "out", m=["mean"], q=["precision"], logscale=0)
    @define_message_update_rule(noisy, "mean", m=["out"], q=["precision"], logscale=0)
    def widened(other: UnivariateNormal, precision: Gamma | PointMass) -> NormalMeanVariance:
        return NormalMeanVariance(other.mean, other.variance + 1 / precision.mean)

    @define_message_update_rule(noisy, "out", q=["mean", "precision"], logscale=0)
    @define_message_update_rule(noisy, "mean", q=["out", "precision"], logscale=0)
    def centred(other: UnivariateNormal | PointMass, precision: Gamma | PointMass) -> NormalMeanPrecision:
        return NormalMeanPrecision(other.mean, precision.mean)

    @define_message_update_rule(noisy, "precision", q=["out", "mean"])
    def from_marginals(out: UnivariateNormal | PointMass, mean: UnivariateNormal | PointMass) -> GammaShapeRate:
        return GammaShapeRate(1.5, ((out.mean - mean.mean) ** 2 + out.variance + mean.variance) / 2)

    @define_message_update_rule(noisy, "precision", q=[("out", "mean")])
    def from_joint(joint: MultivariateNormal) -> GammaShapeRate:
        return GammaShapeRate(1.5, _mean_square_difference(joint) / 2)

    @define_marginal_update_rule(noisy, ("out", "mean"), m=["out", "mean"], q=["precision"])
    def pair(out: UnivariateNormal, mean: UnivariateNormal, precision: Gamma | PointMass) -> Distribution:
        tau = precision.mean
        matrix = [[out.precision + tau, -tau], [-tau, mean.precision + tau]]
        return MvNormalWeightedMeanPrecision([out.weighted_mean, mean.weighted_mean], matrix)

    @define_average_energy(noisy, q=[("out", "mean"), "precision"])
    def energy(joint: MultivariateNormal, precision: Gamma | PointMass) -> float:
        return (math.log(2 * math.pi) - precision.mean_log + precision.mean * _mean_square_difference(joint)) / 2

    return noisy


def _mean_square_difference(joint):
    return (joint.mean @ [1, -1]) ** 2 + [1, -1] @ joint.covariance @ [1, -1]
