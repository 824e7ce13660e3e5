"""The family that a variable is held to, and its member with given moments."""

from typing import Any

import numpy as np

from mprules.distributions import (
    Bernoulli,
    Beta,
    Categorical,
    Domain,
    ExponentialFamily,
    Gamma,
    GammaShapeRate,
    InverseGamma,
    MultivariateNormal,
    MvNormalMeanCovariance,
    NormalMeanVariance,
    UnivariateNormal,
    domains,
)
from mprules.distributions.moment_matching import statistics_at
from mprules.numerics.tables import Array, OutOfReach
from mprules.numerics.tilted import Tilted

Family = type[ExponentialFamily]
_BY_BOUNDS: dict[tuple[float, float], Family] = {
    domains.real.bounds: UnivariateNormal,
    domains.positive.bounds: Gamma,
    Beta.support.bounds: Beta,
}
BY_MOMENTS = (Gamma, InverseGamma, Beta)
"""Those, besides the normals, whose member is found from a mean and a variance."""
_LEAST_DEVIATION = 1e-12
"""As a share of the mean."""
LEAST_PROBABILITY = 1e-140
"""The least variance that goes with it is still a float."""


def usual_family(domain: Domain, shape: tuple[int, ...]) -> Family:
    if len(shape) == 1 and not domain.test:
        return MultivariateNormal
    if shape or domain.discrete or domain.bounds not in _BY_BOUNDS:
        raise OutOfReach(f"there is no family to hold a {domain.name} value to")
    return _BY_BOUNDS[domain.bounds]


def is_normal(family: Family) -> bool:
    return family in (UnivariateNormal, MultivariateNormal)


def statistics(family: Family, column: Array) -> list[Array]:
    if family.support.rank:
        raise OutOfReach(f"it cannot be projected onto the family {family.__name__}, which is not of numbers")
    return [*statistics_at(family, column)]


def normal(mean: Array, covariance: Array, shape: tuple[int, ...]) -> Any:
    """From rows of vectors and of matrices."""
    if shape:
        return MvNormalMeanCovariance.unvalidated(mean, covariance)
    return NormalMeanVariance.unvalidated(mean[:, 0], covariance[:, 0, 0])


def natural_normal(weighted_mean: Array, precision: Array, shape: tuple[int, ...]) -> Any:
    if shape:
        return MultivariateNormal.from_natural(weighted_mean, (precision + precision.swapaxes(1, 2)) / 2)
    return UnivariateNormal.from_natural(weighted_mean[:, 0], precision[:, 0, 0])


def by_rows(moments: Tilted) -> tuple[Array, Array]:
    return moments.mean.T, moments.covariance.transpose(2, 0, 1)


def _floored(variance: Array, mean: Array) -> Array:
    """A constant, such as exp(0 * x), still needs a member of its family."""
    return np.maximum(variance, (_LEAST_DEVIATION * mean) ** 2)


def with_mean_and_variance(family: Family, moments: Tilted, shape: tuple[int, ...]) -> Any:
    """Or None, for a family in which those are not known to fix a member."""
    if is_normal(family):
        return normal(*by_rows(moments), shape)
    mean = moments.mean[0]
    variance = _floored(moments.covariance[0, 0], mean)
    if family is Gamma:
        return GammaShapeRate.unvalidated(mean**2 / variance, mean / variance)
    if family is InverseGamma:
        return InverseGamma.unvalidated(mean**2 / variance + 2, mean * (mean**2 / variance + 1))
    return (
        beta(mean, np.maximum(1 - mean, np.finfo(float).epsneg), moments.covariance[0, 0]) if family is Beta else None
    )


def beta(mean: Array, complement: Array, variance: Array) -> Beta:
    """`complement` is 1 - mean, with digits of its own."""
    mean, complement = np.maximum(mean, LEAST_PROBABILITY), np.maximum(complement, LEAST_PROBABILITY)
    total = np.maximum(mean * complement / _floored(variance, np.minimum(mean, complement)) - 1, _LEAST_DEVIATION)
    return Beta.unvalidated(mean * total, complement * total)


def with_probabilities(weights: Array, shape: tuple[int, ...]) -> Any:
    """From a row for each class."""
    if shape:
        return Categorical.from_weights(weights.T)
    with np.errstate(divide="ignore"):
        return Bernoulli.from_natural(np.log(weights[1]) - np.log(weights[0]))
