"""f(y, θ, x, gamma) = √(gamma / 2π) exp(-gamma (y - θᵀx)² / 2), for two vectors θ and x or two numbers.

The density is symmetric in θ and x, so each rule serves both. Scalars are worked as vectors of length 1.
"""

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
    MvNormalMeanCovariance,
    MvNormalWeightedMeanPrecision,
    NormalMeanPrecision,
    NormalWeightedMeanPrecision,
    PointMass,
    UnivariateNormal,
    Value,
    VectorPointMass,
    as_multivariate,
    linalg,
    prod,
    projection,
    rank_one_normal,
    require_same_shape,
)
from mprules.distributions.elementwise import log

from ._families import NUMBER_OR_VECTOR, Normal, Operand, Positive, Scalar, Vector
from ._residuals import mean_norm, mean_square, normal_energy, scale_logscale
from .dot_product import dot


@define_factor_node(
    type=Stochastic,
    interfaces=["y", "theta", "x", "gamma"],
    domains={"theta": NUMBER_OR_VECTOR, "x": NUMBER_OR_VECTOR, "gamma": domains.positive},
    aliases={"y": ["out"]},
)
def SoftDot(theta: Value, x: Value, gamma: Value) -> NormalMeanPrecision:
    """A dot product with normal noise of precision gamma."""
    return NormalMeanPrecision(dot(theta, x), gamma)


def _vectors(first: Operand, second: Operand) -> tuple[Vector, Vector]:
    require_same_shape(first, second)
    return as_multivariate(first), as_multivariate(second)


def _shaped_like(other: Operand, weighted_mean: Value, precision: Value) -> Normal:
    if other.event_shape:
        return MvNormalWeightedMeanPrecision(weighted_mean, precision)
    return NormalWeightedMeanPrecision(weighted_mean[..., 0], precision[..., 0, 0])


def _split(joint: MultivariateNormal) -> tuple[MultivariateNormal, Value]:
    """From the joint of y and one factor: that factor's marginal, and E[y factor]."""
    factor = MvNormalMeanCovariance.unvalidated(joint.mean[..., 1:], joint.covariance[..., 1:, 1:])
    return factor, joint.second_moment[..., 1:, 0]


def _mean_square(y: Scalar, theta: Operand, x: Operand, averaged: bool) -> Value:
    """E[(y - θᵀx)²] for independent y, θ and x. If `averaged`, it may be the average over a batch."""
    theta, x = _vectors(theta, x)
    for known, other in (theta, x), (x, theta):
        if isinstance(known, VectorPointMass) and isinstance(other, MultivariateNormal):
            return mean_square(y, projection(other, known), averaged)
    spread = linalg.quadratic_form(x.covariance, theta.mean) + mean_norm(x, theta.covariance)
    return (y.mean - linalg.dot(theta.mean, x.mean)) ** 2 + y.variance + spread


def _joint_mean_square(joint: MultivariateNormal, other: Operand) -> Value:
    """The same, under the joint of y and one factor."""
    other = as_multivariate(other)
    residual = joint.projected(linalg.concatenate([np.ones(1), -other.mean]))
    return residual.second_moment + mean_norm(_split(joint)[0], other.covariance)


@define_message_update_rule(SoftDot, "y", q=["theta", "x", "gamma"], logscale=0, batched=True)
def towards_y(theta: Operand, x: Operand, gamma: Positive) -> NormalMeanPrecision:
    theta, x = _vectors(theta, x)
    return NormalMeanPrecision(linalg.dot(theta.mean, x.mean), gamma.mean)


@define_message_update_rule(SoftDot, "y", m=["x"], q=["theta", "gamma"], logscale=0, batched=True)
@define_message_update_rule(SoftDot, "y", m=["theta"], q=["x", "gamma"], logscale=0, batched=True)
def towards_y_from_message(factor: Normal, other: Operand, gamma: Positive) -> UnivariateNormal:
    """The other factor's uncertainty draws this one towards zero."""
    message, marginal = _vectors(factor, other)
    if not isinstance(other, PointMass):
        pull = linalg.scale(gamma.mean, marginal.covariance, rank=2)
        message = prod(message, MvNormalWeightedMeanPrecision(np.zeros(marginal.dimension), pull))
    prediction: UnivariateNormal = as_multivariate(message).projected(marginal.mean).widened(1 / gamma.mean)
    return prediction


def _towards_factor(y: UnivariateNormal, other: Operand, gamma: Positive) -> Normal:
    """The normal `y` at θᵀx, times the pull of the other factor's uncertainty."""
    if isinstance(other, VectorPointMass):
        return rank_one_normal(y, other)
    vector = as_multivariate(other)
    message = rank_one_normal(y, vector.mean)
    pull = linalg.scale(gamma.mean, vector.covariance, rank=2)
    return _shaped_like(other, message.weighted_mean, linalg.add(message.precision, pull))


def factor_logscale(_y: Scalar, other: Operand, _gamma: Positive, **_extras: object) -> Value:
    """Towards a vector, the message is improper."""
    return None if other.event_shape else -log(abs(other.mean))


@define_message_update_rule(SoftDot, "theta", q=["y", "x", "gamma"], logscale=factor_logscale, batched=True)
@define_message_update_rule(SoftDot, "x", q=["y", "theta", "gamma"], logscale=factor_logscale, batched=True)
def towards_factor(y: Scalar, other: Operand, gamma: Positive, *, only_total: bool = False) -> Normal:
    """As with `dot`, it asks for `only_total` to get all rows."""
    return _towards_factor(NormalMeanPrecision(y.mean, gamma.mean), other, gamma)


@define_message_update_rule(SoftDot, "theta", m=["y"], q=["x", "gamma"], logscale=factor_logscale, batched=True)
@define_message_update_rule(SoftDot, "x", m=["y"], q=["theta", "gamma"], logscale=factor_logscale, batched=True)
def towards_factor_from_message(y: UnivariateNormal, other: Operand, gamma: Positive) -> Normal:
    return _towards_factor(y.widened(1 / gamma.mean), other, gamma)


@define_message_update_rule(SoftDot, "theta", q=[("y", "x"), "gamma"], batched=True)
@define_message_update_rule(SoftDot, "x", q=[("y", "theta"), "gamma"], batched=True)
def towards_factor_from_joint(joint: MultivariateNormal, gamma: Positive) -> Normal:
    """A joint of two numbers is taken for that of y and a scalar."""
    other, cross = _split(joint)
    weighted_mean, precision = linalg.scale(gamma.mean, cross, 1), linalg.scale(gamma.mean, other.second_moment, 2)
    if other.dimension == 1:
        return NormalWeightedMeanPrecision(weighted_mean[..., 0], precision[..., 0, 0])
    return MvNormalWeightedMeanPrecision(weighted_mean, precision)


def gamma_logscale(y: Scalar, theta: Operand, x: Operand, **_extras: object) -> Value:
    return scale_logscale(towards_gamma(y, theta, x), d=1)


@define_message_update_rule(SoftDot, "gamma", q=["y", "theta", "x"], logscale=gamma_logscale, batched=True)
def towards_gamma(y: Scalar, theta: Operand, x: Operand, *, only_total: bool = False) -> GammaShapeRate:
    return GammaShapeRate(1.5, _mean_square(y, theta, x, averaged=only_total) / 2)


@define_message_update_rule(SoftDot, "gamma", q=[("y", "x"), "theta"], batched=True)
@define_message_update_rule(SoftDot, "gamma", q=[("y", "theta"), "x"], batched=True)
def towards_gamma_from_joint(joint: MultivariateNormal, other: Operand) -> GammaShapeRate:
    return GammaShapeRate(1.5, _joint_mean_square(joint, other) / 2)


@define_marginal_update_rule(SoftDot, ("y", "x"), m=["y", "x"], q=["theta", "gamma"], batched=True)
@define_marginal_update_rule(SoftDot, ("y", "theta"), m=["y", "theta"], q=["x", "gamma"], batched=True)
def joint_of_y_and_factor(
    y: UnivariateNormal, factor: Normal, other: Operand, gamma: Positive
) -> MvNormalWeightedMeanPrecision:
    require_same_shape(factor, other)
    first, second, vector = as_multivariate(y), as_multivariate(factor), as_multivariate(other)
    coupling = linalg.scale(-gamma.mean, vector.mean[..., None], rank=2)
    top = first.precision + linalg.per_matrix(gamma.mean)
    bottom = second.precision + linalg.scale(gamma.mean, vector.second_moment, rank=2)
    return MvNormalWeightedMeanPrecision(
        linalg.concatenate([first.weighted_mean, second.weighted_mean]),
        linalg.block([[top, coupling.mT], [coupling, bottom]]),
    )


@define_average_energy(SoftDot, q=["y", "theta", "x", "gamma"], batched=True)
def energy(y: Scalar, theta: Operand, x: Operand, gamma: Positive, *, only_total: bool = False) -> Value:
    square = _mean_square(y, theta, x, averaged=only_total and gamma.batch_size is None)
    return normal_energy(square * gamma.mean, gamma.mean_log)


@define_average_energy(SoftDot, q=[("y", "x"), "theta", "gamma"], batched=True)
@define_average_energy(SoftDot, q=[("y", "theta"), "x", "gamma"], batched=True)
def energy_from_joint(joint: MultivariateNormal, other: Operand, gamma: Positive) -> Value:
    return normal_energy(_joint_mean_square(joint, other) * gamma.mean, gamma.mean_log)
