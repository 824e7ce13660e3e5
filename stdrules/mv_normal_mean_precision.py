"""f(out, mean, Λ) = √det(Λ / 2π) exp(-rᵀ Λ r / 2), with r = out - mean."""

from mprules import (
    Stochastic,
    define_average_energy,
    define_factor_node,
    define_marginal_update_rule,
    define_message_update_rule,
)
from mprules.distributions import (
    Flat,
    MultivariateNormal,
    MvNormalMeanPrecision,
    NormalPair,
    Value,
    Wishart,
    scatter_wishart,
)

from ._families import Definite, Vector
from ._residuals import joint_residual, mean_norm, noise, normal_energy, residual

define_factor_node(type=Stochastic, interfaces=["out", "mean", "precision"], aliases={"mean": ["mu"]})(
    MvNormalMeanPrecision
)


@define_message_update_rule(MvNormalMeanPrecision, "out", m=["mean"], q=["precision"], logscale=0, batched=True)
@define_message_update_rule(MvNormalMeanPrecision, "mean", m=["out"], q=["precision"], logscale=0, batched=True)
def through_noise(other: MultivariateNormal | Flat, precision: Definite) -> MultivariateNormal | Flat:
    return other.widened(precision.inverse_of_mean)


@define_message_update_rule(MvNormalMeanPrecision, "out", q=["mean", "precision"], logscale=0, batched=True)
@define_message_update_rule(MvNormalMeanPrecision, "mean", q=["out", "precision"], logscale=0, batched=True)
def around_other(other: Vector, precision: Definite) -> MvNormalMeanPrecision:
    return MvNormalMeanPrecision(other.mean, precision.mean)


@define_message_update_rule(MvNormalMeanPrecision, "precision", q=["out", "mean"], batched=True)
def towards_precision(out: Vector, mean: Vector) -> Wishart:
    return _likelihood(residual(out, mean))


@define_message_update_rule(MvNormalMeanPrecision, "precision", q=[("out", "mean")], batched=True)
def towards_precision_from_joint(joint: MultivariateNormal) -> Wishart:
    return _likelihood(joint_residual(joint))


def _likelihood(r: MultivariateNormal) -> Wishart:
    return scatter_wishart(df=r.dimension + 2, residual=r)


@define_marginal_update_rule(MvNormalMeanPrecision, ("out", "mean"), m=["out", "mean"], q=["precision"], batched=True)
def joint_of_out_and_mean(out: MultivariateNormal, mean: MultivariateNormal | Flat, precision: Definite) -> NormalPair:
    return NormalPair(out, mean, noise(precision.inverse_of_mean))


@define_average_energy(MvNormalMeanPrecision, q=["out", "mean", "precision"], batched=True)
def energy(out: Vector, mean: Vector, precision: Definite) -> Value:
    return _energy(residual(out, mean), precision)


@define_average_energy(MvNormalMeanPrecision, q=[("out", "mean"), "precision"], batched=True)
def energy_from_joint(joint: MultivariateNormal, precision: Definite) -> Value:
    return _energy(joint_residual(joint), precision)


def _energy(r: MultivariateNormal, precision: Definite) -> Value:
    return normal_energy(mean_norm(r, precision.mean), precision.mean_logdet, r.dimension)
