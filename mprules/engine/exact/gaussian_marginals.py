"""A solved region's marginals as normals, and the cavities that are left when a message is divided out of one."""

import math
from contextlib import suppress
from typing import Any

import numpy as np

from mprules.distributions import (
    Distribution,
    ImproperError,
    MatrixVariateNormal,
    MultivariateNormal,
    MvNormalMeanCovariance,
    NormalMeanVariance,
    divide,
    linalg,
)
from mprules.elimination.triangular import Floats
from mprules.engine.batch.plate_values import alike, select
from mprules.engine.cells.cell import Computed
from mprules.engine.exact.linearisation import Shape, moments

_LEAST_SHARE = 1e-9
"""The part of a marginal's precision that must be left when a message is divided out."""
_MOST_DEVIATIONS = 1e12
"""A marginal's mean may be this many standard deviations from zero, times the square root of that part."""


class Quotient(Computed):
    """A marginal over one of its messages. Where that message is nearly all of it, what is left is rounding error."""

    __slots__ = ()

    def has_digits(self) -> bool:
        values = [each.value for each in self.inputs]
        parts = [[select(each, at) for each in values] for at, _ in alike(values, self.size)] if self.size else [values]
        return all(_leaves_digits(*part) for part in parts)


def normal_of(mean: Floats, covariance: Floats, shape: Shape) -> Distribution:
    if len(shape) == 2:
        entries: Any = normal_of(mean, covariance, (math.prod(shape),))
        return MatrixVariateNormal.of_entries(entries, shape)
    params = [array.reshape(-1, *shape * rank) for array, rank in ((mean, 1), (covariance, 2))]
    family = MvNormalMeanCovariance if shape else NormalMeanVariance
    return family.unvalidated(*(each[0] if len(each) == 1 else np.asfortranarray(each) for each in params))


def divided_out(values: list[Any], size: int | None) -> Any:
    marginal, sent = values
    with suppress(ImproperError):
        return divide(marginal, sent)
    with suppress(ImproperError, AttributeError, np.linalg.LinAlgError):
        # Some element has a direction without variance, and so no precision.
        (mean, covariance), (pull, precision) = moments(marginal), sent.natural
        length = mean.shape[1]
        growth = np.linalg.inv(np.eye(length) - covariance @ np.reshape(precision, (-1, length, length)))
        shifted_mean = mean[..., None] - covariance @ np.reshape(pull, (-1, length, 1))
        covariance = growth @ covariance
        return normal_of(growth @ shifted_mean, (covariance + covariance.mT) / 2, marginal.event_shape)
    return marginal  # The message is a constraint itself.


def _leaves_digits(marginal: Any, sent: Any) -> bool:
    try:
        (mean, covariance), (_, precision) = moments(marginal), sent.natural
    except (ImproperError, AttributeError, np.linalg.LinAlgError):
        return True  # The message is flat or a constraint, so no precision is subtracted.
    shares = np.linalg.eigvals(covariance @ np.reshape(precision, (-1, *covariance.shape[1:]))).real
    left, variance = 1 - shares.max(1, keepdims=True), covariance.diagonal(0, 1, 2)
    is_far = (variance > 0) & (mean**2 > _MOST_DEVIATIONS**2 * left * variance)
    return not np.any(is_far | (left < _LEAST_SHARE))


def without_site(values: list[Any], size: int | None) -> Any:
    marginal, site = values
    if not isinstance(site, MultivariateNormal):
        return divided_out(values, size)
    offset = marginal.mean - linalg.matvec(marginal.covariance, site.weighted_mean)
    covariance, mean = linalg.parallel_sum(marginal.covariance, -site.precision, offset)
    return MvNormalMeanCovariance.unvalidated(mean, covariance)
