"""f(out, mean, precision) = √(precision / 2π) exp(-precision (out - mean)² / 2)."""

from mprules import (
    Stochastic,
    define_average_energy,
    define_factor_node,
    define_marginal_update_rule,
    define_message_update_rule,
    domains,
)
from mprules.distributions import (
    Flat,
    Gamma,
    GammaShapeRate,
    LogPdf,
    MultivariateNormal,
    NormalMeanPrecision,
    NormalMeanVariance,
    NormalPair,
    PointMass,
    ScalarPointMass,
    UnivariateNormal,
    Value,
)

from ._families import Moments, Positive, Scalar
from ._residuals import mean_square, normal_energy, scale_logscale, student_t
from .normal_mean_variance import likelihood_of_variance

define_factor_node(
    type=Stochastic, interfaces=["out", "mean", "precision"], aliases={"mean": ["mu"], "precision": ["tau"]}
)(NormalMeanPrecision)


@define_message_update_rule(NormalMeanPrecision, "out", m=["mean"], q=["precision"], logscale=0, batched=True)
@define_message_update_rule(NormalMeanPrecision, "mean", m=["out"], q=["precision"], logscale=0, batched=True)
def through_noise(other: UnivariateNormal | Flat, precision: Positive) -> UnivariateNormal | Flat:
    return other.widened(1 / precision.mean)


@define_message_update_rule(NormalMeanPrecision, "out", q=["mean", "precision"], logscale=0, batched=True)
@define_message_update_rule(NormalMeanPrecision, "mean", q=["out", "precision"], logscale=0, batched=True)
def around_other(other: Moments, precision: Positive) -> NormalMeanPrecision:
    return NormalMeanPrecision(other.mean, precision.mean)


@define_message_update_rule(NormalMeanPrecision, "out", m=["mean", "precision"], logscale=0, batched=True)
def predictive(mean: ScalarPointMass, precision: Gamma) -> LogPdf:
    precision.require_proper("predictive distribution")
    return LogPdf(student_t, mean.value, precision.shape, precision.rate)


def precision_logscale(out: Moments, mean: Moments, **_extras: object) -> Value:
    if isinstance(out, PointMass) and isinstance(mean, PointMass):
        return scale_logscale(towards_precision(out, mean), d=1)
    return None


@define_message_update_rule(
    NormalMeanPrecision, "precision", q=["out", "mean"], logscale=precision_logscale, batched=True
)
def towards_precision(out: Moments, mean: Moments, *, only_total: bool = False) -> GammaShapeRate:
    return GammaShapeRate(1.5, mean_square(out, mean, averaged=only_total) * 0.5)


@define_message_update_rule(NormalMeanPrecision, "precision", q=[("out", "mean")], batched=True)
def towards_precision_from_joint(joint: MultivariateNormal) -> GammaShapeRate:
    return GammaShapeRate(1.5, joint.difference().second_moment / 2)


def likelihood_of_precision(precision: Value, distance: Value, spread: Value) -> Value:
    return likelihood_of_variance(1 / precision, distance, spread)


@define_message_update_rule(
    NormalMeanPrecision, "precision", m=["out", "mean"], logscale=precision_logscale, batched=True
)
def towards_precision_from_messages(out: Scalar, mean: Scalar) -> GammaShapeRate | LogPdf:
    if isinstance(out, PointMass) and isinstance(mean, PointMass):
        return towards_precision(out, mean)
    return LogPdf(likelihood_of_precision, out.mean - mean.mean, out.variance + mean.variance, support=domains.positive)


@define_marginal_update_rule(NormalMeanPrecision, ("out", "mean"), m=["out", "mean"], q=["precision"], batched=True)
def joint_of_out_and_mean(out: UnivariateNormal, mean: UnivariateNormal | Flat, precision: Positive) -> NormalPair:
    return NormalPair(out, mean, noise=NormalMeanVariance(0.0, 1 / precision.mean))


@define_average_energy(NormalMeanPrecision, q=["out", "mean", "precision"], batched=True)
def energy(out: Moments, mean: Moments, precision: Positive, *, only_total: bool = False) -> Value:
    square = mean_square(out, mean, averaged=only_total and precision.batch_size is None)
    return normal_energy(square * precision.mean, precision.mean_log)


@define_average_energy(NormalMeanPrecision, q=[("out", "mean"), "precision"], batched=True)
def energy_from_joint(joint: MultivariateNormal, precision: Positive) -> Value:
    return normal_energy(joint.difference().second_moment * precision.mean, precision.mean_log)
