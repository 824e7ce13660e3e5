"""What the normal nodes share: each is a density of the residual r = out - mean."""

import numpy as np
from scipy.special import betaln

from mprules.distributions import (
    Gamma,
    MultivariateNormal,
    MvNormalMeanCovariance,
    Value,
    as_multivariate,
    average_variance,
    linalg,
    prod,
)
from mprules.distributions.elementwise import LOG_2PI

from ._families import Moments, Vector


def mean_square(out: Moments, mean: Moments, averaged: bool = False) -> Value:
    """E[r²], for independent scalars, or its average over a batch."""
    distance = out.mean - mean.mean
    if averaged and np.ndim(distance):
        return distance @ distance / len(distance) + (average_variance(out) + average_variance(mean))
    return distance**2 + (out.variance + mean.variance)


def residual(out: Vector, mean: Vector) -> MultivariateNormal:
    """The distribution of r, for independent vectors."""
    return MvNormalMeanCovariance.unvalidated(out.mean - mean.mean, linalg.add(out.covariance, mean.covariance))


def joint_residual(joint: MultivariateNormal) -> MultivariateNormal:
    """The distribution of r under the joint of two vectors."""
    difference: MultivariateNormal = as_multivariate(joint.difference())
    return difference


def noise(covariance: Value) -> MultivariateNormal:
    return MvNormalMeanCovariance.unvalidated(np.zeros(covariance.shape[-1]), covariance)


def drawn_to_zero(x: MultivariateNormal, precision: Value) -> MultivariateNormal:
    """The message x times exp(-xᵀ precision x / 2), which is what an uncertain coefficient of x adds."""
    product: MultivariateNormal = prod(x, x.from_natural(np.zeros(x.dimension), precision))
    return product


def mean_norm(r: Vector, matrix: Value = None) -> Value:
    """E[rᵀ M r], or E[rᵀ r] without a matrix."""
    if matrix is None:
        return linalg.dot(r.mean, r.mean) + linalg.trace(r.covariance)
    return linalg.quadratic_form(matrix, r.mean) + linalg.trace_of_product(matrix, r.covariance)


def normal_energy(weighted_square: Value, logdet_precision: Value, d: int = 1) -> Value:
    """-E[log N(r | 0, Λ⁻¹)], from E[rᵀ Λ r] and E[log det Λ]."""
    energy = weighted_square + (d * LOG_2PI - logdet_precision)
    energy *= 0.5
    return energy


def scale_logscale(message: Gamma, d: int, logdet_matrix: Value = 0.0) -> Value:
    """The log scale of N(r | 0, (s M)⁻¹) as a `message` on s. At r = 0 it is improper, and has none."""
    return message.log_partition() - normal_energy(0.0, logdet_matrix, d) if message.is_proper else None


def student_t(x: Value, mean: Value, shape: Value, rate: Value) -> Value:
    """log ∫ N(x | mean, 1/τ) Gamma(τ | shape, rate) dτ."""
    return -(shape + 0.5) * np.log1p((x - mean) ** 2 / (2 * rate)) - np.log(2 * rate) / 2 - betaln(shape, 0.5)
