"""f(out, mean, variance) = exp(-(out - mean)² / (2 variance)) / √(2π variance)."""

import operator
from numbers import Real

import numpy as np

from mprules import (
    Stochastic,
    define_average_energy,
    define_factor_node,
    define_marginal_update_rule,
    define_message_update_rule,
    define_overload,
    domains,
)
from mprules.distributions import (
    Flat,
    InverseGamma,
    LogPdf,
    MultivariateNormal,
    NormalMeanVariance,
    NormalPair,
    PointMass,
    ScalarPointMass,
    UnivariateNormal,
    Value,
)

from ._families import Moments, Positive, Scalar
from ._residuals import mean_square, normal_energy, student_t

define_factor_node(
    type=Stochastic, interfaces=["out", "mean", "variance"], aliases={"mean": ["mu"], "variance": ["v", "var"]}
)(NormalMeanVariance)


@define_overload(NormalMeanVariance)
def without_noise(*inputs: object, **named: object) -> tuple[object, list[object]] | None:
    """With a variance of zero, out is its mean."""
    means = [*inputs[:1], *(named[name] for name in named.keys() & {"mean", "mu"})]
    variances = [*inputs[1:], *(named[name] for name in named.keys() & {"variance", "v", "var"})]
    is_complete = len(inputs) + len(named) == 2 and len(means) == len(variances) == 1
    return (
        (operator.mul, [1.0, *means]) if is_complete and isinstance(variances[0], Real) and not variances[0] else None
    )


@define_message_update_rule(NormalMeanVariance, "out", m=["mean"], q=["variance"], logscale=0, batched=True)
@define_message_update_rule(NormalMeanVariance, "mean", m=["out"], q=["variance"], logscale=0, batched=True)
def through_noise(other: UnivariateNormal | Flat, variance: Positive) -> UnivariateNormal | Flat:
    return other.widened(variance.harmonic_mean)


@define_message_update_rule(NormalMeanVariance, "out", q=["mean", "variance"], logscale=0, batched=True)
@define_message_update_rule(NormalMeanVariance, "mean", q=["out", "variance"], logscale=0, batched=True)
def around_other(other: Moments, variance: Positive) -> NormalMeanVariance:
    return NormalMeanVariance(other.mean, variance.harmonic_mean)


@define_message_update_rule(NormalMeanVariance, "out", m=["mean", "variance"], logscale=0, batched=True)
def predictive(mean: ScalarPointMass, variance: InverseGamma) -> LogPdf:
    variance.require_proper("predictive distribution")
    return LogPdf(student_t, mean.value, variance.shape, variance.scale)


@define_message_update_rule(NormalMeanVariance, "variance", q=["out", "mean"], batched=True)
def towards_variance(out: Moments, mean: Moments, *, only_total: bool = False) -> InverseGamma:
    return InverseGamma(-0.5, mean_square(out, mean, averaged=only_total) / 2)


@define_message_update_rule(NormalMeanVariance, "variance", q=[("out", "mean")], batched=True)
def towards_variance_from_joint(joint: MultivariateNormal) -> InverseGamma:
    return InverseGamma(-0.5, joint.difference().second_moment / 2)


def likelihood_of_variance(variance: Value, distance: Value, spread: Value) -> Value:
    return -normal_energy(distance**2 / (variance + spread), -np.log(variance + spread))


@define_message_update_rule(NormalMeanVariance, "variance", m=["out", "mean"], batched=True)
def towards_variance_from_messages(out: Scalar, mean: Scalar) -> InverseGamma | LogPdf:
    if isinstance(out, PointMass) and isinstance(mean, PointMass):
        return towards_variance(out, mean)
    return LogPdf(likelihood_of_variance, out.mean - mean.mean, out.variance + mean.variance, support=domains.positive)


@define_marginal_update_rule(NormalMeanVariance, ("out", "mean"), m=["out", "mean"], q=["variance"], batched=True)
def joint_of_out_and_mean(out: UnivariateNormal, mean: UnivariateNormal | Flat, variance: Positive) -> NormalPair:
    return NormalPair(out, mean, noise=NormalMeanVariance(0.0, variance.harmonic_mean))


@define_average_energy(NormalMeanVariance, q=["out", "mean", "variance"], batched=True)
def energy(out: Moments, mean: Moments, variance: Positive, *, only_total: bool = False) -> Value:
    square = mean_square(out, mean, averaged=only_total and variance.batch_size is None)
    return normal_energy(square * variance.mean_inverse, -variance.mean_log)


@define_average_energy(NormalMeanVariance, q=[("out", "mean"), "variance"], batched=True)
def energy_from_joint(joint: MultivariateNormal, variance: Positive) -> Value:
    return normal_energy(joint.difference().second_moment * variance.mean_inverse, -variance.mean_log)
