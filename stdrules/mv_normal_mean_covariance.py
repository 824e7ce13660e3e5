"""f(out, mean, Σ) = exp(-rᵀ Σ⁻¹ r / 2) / √det(2π Σ), with r = out - mean."""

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
    InverseWishart,
    MultivariateNormal,
    MvNormalMeanCovariance,
    MvNormalMeanPrecision,
    NormalPair,
    Value,
    scatter_inverse_wishart,
)

from ._families import Definite, Vector
from ._residuals import joint_residual, mean_norm, noise, normal_energy, residual

define_factor_node(
    type=Stochastic,
    interfaces=["out", "mean", "covariance"],
    domains={"covariance": domains.positive_semidefinite("d")},
    aliases={"mean": ["mu"], "covariance": ["cov"]},
)(MvNormalMeanCovariance)


@define_message_update_rule(MvNormalMeanCovariance, "out", m=["mean"], q=["covariance"], logscale=0, batched=True)
@define_message_update_rule(MvNormalMeanCovariance, "mean", m=["out"], q=["covariance"], logscale=0, batched=True)
def through_noise(other: MultivariateNormal | Flat, covariance: Definite) -> MultivariateNormal | Flat:
    return other.widened(covariance.harmonic_mean)


@define_message_update_rule(MvNormalMeanCovariance, "out", q=["mean", "covariance"], logscale=0, batched=True)
def towards_out(mean: Vector, covariance: Definite) -> MvNormalMeanCovariance:
    return MvNormalMeanCovariance(mean.mean, covariance.harmonic_mean)


@define_message_update_rule(MvNormalMeanCovariance, "mean", q=["out", "covariance"], logscale=0, batched=True)
def towards_mean(out: Vector, covariance: Definite) -> MvNormalMeanPrecision:
    return MvNormalMeanPrecision(out.mean, covariance.mean_inverse)


@define_message_update_rule(MvNormalMeanCovariance, "covariance", q=["out", "mean"], batched=True)
def towards_covariance(out: Vector, mean: Vector) -> InverseWishart:
    return _likelihood(residual(out, mean))


@define_message_update_rule(MvNormalMeanCovariance, "covariance", q=[("out", "mean")], batched=True)
def towards_covariance_from_joint(joint: MultivariateNormal) -> InverseWishart:
    return _likelihood(joint_residual(joint))


def _likelihood(r: MultivariateNormal) -> InverseWishart:
    return scatter_inverse_wishart(df=-r.dimension, residual=r)


@define_marginal_update_rule(MvNormalMeanCovariance, ("out", "mean"), m=["out", "mean"], q=["covariance"], batched=True)
def joint_of_out_and_mean(out: MultivariateNormal, mean: MultivariateNormal | Flat, covariance: Definite) -> NormalPair:
    return NormalPair(out, mean, noise(covariance.harmonic_mean))


@define_average_energy(MvNormalMeanCovariance, q=["out", "mean", "covariance"], batched=True)
def energy(out: Vector, mean: Vector, covariance: Definite) -> Value:
    return _energy(residual(out, mean), covariance)


@define_average_energy(MvNormalMeanCovariance, q=[("out", "mean"), "covariance"], batched=True)
def energy_from_joint(joint: MultivariateNormal, covariance: Definite) -> Value:
    return _energy(joint_residual(joint), covariance)


def _energy(r: MultivariateNormal, covariance: Definite) -> Value:
    return normal_energy(mean_norm(r, covariance.mean_inverse), -covariance.mean_logdet, r.dimension)
