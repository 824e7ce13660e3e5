"""f(out, mean, τ) = (τ / 2π)^(d/2) exp(-τ rᵀ r / 2), with r = out - mean."""

import numpy as np

from mprules import (
    Stochastic,
    define_average_energy,
    define_factor_node,
    define_marginal_update_rule,
    define_message_update_rule,
    domains,
)
from mprules.distributions import (
    GammaShapeRate,
    MultivariateNormal,
    MvNormalMeanPrecision,
    NormalPair,
    Value,
    linalg,
    weighted_normal,
)

from ._families import Positive, Vector
from ._residuals import joint_residual, mean_norm, noise, normal_energy, residual, scale_logscale

_VECTOR = domains.real_vector("d")


@define_factor_node(
    type=Stochastic,
    interfaces=["out", "mean", "precision"],
    domains={"out": _VECTOR, "mean": _VECTOR, "precision": domains.positive},
    aliases={"mean": ["mu"]},
)
def MvNormalMeanScalePrecision(mean: Value, precision: Value) -> MvNormalMeanPrecision:
    """A multivariate normal whose precision is a multiple of the identity."""
    return MvNormalMeanPrecision(mean, _isotropic(precision, np.shape(mean)[-1]))


_NODE = MvNormalMeanScalePrecision


def _isotropic(scale: Value, d: int) -> Value:
    return linalg.scale(scale, linalg.identity(d), rank=2)


@define_message_update_rule(_NODE, "out", m=["mean"], q=["precision"], logscale=0, batched=True)
@define_message_update_rule(_NODE, "mean", m=["out"], q=["precision"], logscale=0, batched=True)
def through_noise(other: MultivariateNormal, precision: Positive) -> MultivariateNormal:
    return other.widened(_isotropic(1 / precision.mean, other.dimension))


@define_message_update_rule(_NODE, "out", q=["mean", "precision"], logscale=0, batched=True)
@define_message_update_rule(_NODE, "mean", q=["out", "precision"], logscale=0, batched=True)
def around_other(other: Vector, precision: Positive) -> MultivariateNormal:
    return weighted_normal(other.mean, linalg.identity(other.dimension), weight=precision.mean)


def precision_logscale(out: Vector, mean: Vector) -> Value:
    return scale_logscale(towards_precision(out, mean), out.dimension)


@define_message_update_rule(_NODE, "precision", q=["out", "mean"], logscale=precision_logscale, batched=True)
def towards_precision(out: Vector, mean: Vector) -> GammaShapeRate:
    return _likelihood(residual(out, mean))


@define_message_update_rule(_NODE, "precision", q=[("out", "mean")], batched=True)
def towards_precision_from_joint(joint: MultivariateNormal) -> GammaShapeRate:
    return _likelihood(joint_residual(joint))


def _likelihood(r: MultivariateNormal) -> GammaShapeRate:
    return GammaShapeRate(r.dimension / 2 + 1, mean_norm(r) / 2)


@define_marginal_update_rule(_NODE, ("out", "mean"), m=["out", "mean"], q=["precision"], batched=True)
def joint_of_out_and_mean(out: MultivariateNormal, mean: MultivariateNormal, precision: Positive) -> NormalPair:
    return NormalPair(out, mean, noise(_isotropic(1 / precision.mean, out.dimension)))


@define_average_energy(_NODE, q=["out", "mean", "precision"], batched=True)
def energy(out: Vector, mean: Vector, precision: Positive) -> Value:
    return _energy(residual(out, mean), precision)


@define_average_energy(_NODE, q=[("out", "mean"), "precision"], batched=True)
def energy_from_joint(joint: MultivariateNormal, precision: Positive) -> Value:
    return _energy(joint_residual(joint), precision)


def _energy(r: MultivariateNormal, precision: Positive) -> Value:
    return normal_energy(mean_norm(r) * precision.mean, r.dimension * precision.mean_log, r.dimension)
