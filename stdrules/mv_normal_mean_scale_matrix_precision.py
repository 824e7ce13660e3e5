"""f(out, mean, s, M) = √det(s M / 2π) exp(-s rᵀ M r / 2), with r = out - mean."""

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
    Wishart,
    linalg,
    scatter_wishart,
    weighted_normal,
)

from ._families import Definite, Positive, Vector
from ._residuals import joint_residual, mean_norm, noise, normal_energy, residual, scale_logscale

_VECTOR = domains.real_vector("d")


@define_factor_node(
    type=Stochastic,
    interfaces=["out", "mean", "scale", "matrix"],
    domains={"out": _VECTOR, "mean": _VECTOR, "scale": domains.positive, "matrix": domains.positive_definite("d")},
    aliases={"mean": ["mu"]},
)
def MvNormalMeanScaleMatrixPrecision(mean: Value, scale: Value, matrix: Value) -> MvNormalMeanPrecision:
    """A multivariate normal whose precision is a scalar times a matrix."""
    return MvNormalMeanPrecision(mean, linalg.scale(scale, np.asarray(matrix), rank=2))


_NODE = MvNormalMeanScaleMatrixPrecision


def _covariance(scale: Positive, matrix: Definite) -> Value:
    return linalg.scale(1 / scale.mean, matrix.inverse_of_mean, rank=2)


@define_message_update_rule(_NODE, "out", m=["mean"], q=["scale", "matrix"], logscale=0, batched=True)
@define_message_update_rule(_NODE, "mean", m=["out"], q=["scale", "matrix"], logscale=0, batched=True)
def through_noise(other: MultivariateNormal, scale: Positive, matrix: Definite) -> MultivariateNormal:
    return other.widened(_covariance(scale, matrix))


@define_message_update_rule(_NODE, "out", q=["mean", "scale", "matrix"], logscale=0, batched=True)
@define_message_update_rule(_NODE, "mean", q=["out", "scale", "matrix"], logscale=0, batched=True)
def around_other(other: Vector, scale: Positive, matrix: Definite) -> MultivariateNormal:
    return weighted_normal(other.mean, matrix.mean, weight=scale.mean)


def towards_scale_logscale(out: Vector, mean: Vector, matrix: Definite) -> Value:
    return scale_logscale(towards_scale(out, mean, matrix), out.dimension, matrix.mean_logdet)


@define_message_update_rule(_NODE, "scale", q=["out", "mean", "matrix"], logscale=towards_scale_logscale, batched=True)
def towards_scale(out: Vector, mean: Vector, matrix: Definite) -> GammaShapeRate:
    return _scale_likelihood(residual(out, mean), matrix)


@define_message_update_rule(_NODE, "scale", q=[("out", "mean"), "matrix"], batched=True)
def towards_scale_from_joint(joint: MultivariateNormal, matrix: Definite) -> GammaShapeRate:
    return _scale_likelihood(joint_residual(joint), matrix)


def _scale_likelihood(r: MultivariateNormal, matrix: Definite) -> GammaShapeRate:
    return GammaShapeRate(r.dimension / 2 + 1, mean_norm(r, matrix.mean) / 2)


@define_message_update_rule(_NODE, "matrix", q=["out", "mean", "scale"], batched=True)
def towards_matrix(out: Vector, mean: Vector, scale: Positive) -> Wishart:
    return _matrix_likelihood(residual(out, mean), scale)


@define_message_update_rule(_NODE, "matrix", q=[("out", "mean"), "scale"], batched=True)
def towards_matrix_from_joint(joint: MultivariateNormal, scale: Positive) -> Wishart:
    return _matrix_likelihood(joint_residual(joint), scale)


def _matrix_likelihood(r: MultivariateNormal, scale: Positive) -> Wishart:
    return scatter_wishart(df=r.dimension + 2, residual=r, weight=scale.mean)


@define_marginal_update_rule(_NODE, ("out", "mean"), m=["out", "mean"], q=["scale", "matrix"], batched=True)
def joint_of_out_and_mean(
    out: MultivariateNormal, mean: MultivariateNormal, scale: Positive, matrix: Definite
) -> NormalPair:
    return NormalPair(out, mean, noise(_covariance(scale, matrix)))


@define_average_energy(_NODE, q=["out", "mean", "scale", "matrix"], batched=True)
def energy(out: Vector, mean: Vector, scale: Positive, matrix: Definite) -> Value:
    return _energy(residual(out, mean), scale, matrix)


@define_average_energy(_NODE, q=[("out", "mean"), "scale", "matrix"], batched=True)
def energy_from_joint(joint: MultivariateNormal, scale: Positive, matrix: Definite) -> Value:
    return _energy(joint_residual(joint), scale, matrix)


def _energy(r: MultivariateNormal, scale: Positive, matrix: Definite) -> Value:
    logdet = r.dimension * scale.mean_log + matrix.mean_logdet
    return normal_energy(mean_norm(r, matrix.mean) * scale.mean, logdet, r.dimension)
