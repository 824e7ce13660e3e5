"""Checks for lost digits that are cheap enough for each of a filter's steps."""

import math
from collections.abc import Iterable

import numpy as np

from mprules.distributions import (
    MultivariateNormal,
    MvNormalMeanCovariance,
    Value,
    linalg,
)
from mprules.engine.run.magnification import (
    HARMLESS_DEVIATIONS,
    MARGIN,
    MOST_MAGNIFICATION,
    NOTABLE_RISE,
    condition_numbers,
    imbalances,
    lost_digits,
    stored_matrix,
)
from mprules.engine.topology.vertices_and_nodes import Vertex

_HARMLESS_COLLINEARITY = 100.0
_RIDGE = 1e-13


def require_digits_of_prediction(vertex: Vertex, prediction: object) -> None:
    """Of one that a filter feeds back across a gap. Its rounding errors show only when data shrinks it."""
    if isinstance(prediction, MultivariateNormal) and prediction.is_proper:
        with np.errstate(all="ignore"):
            if condition_numbers(prediction.covariance[None])[0] > MOST_MAGNIFICATION:
                raise lost_digits(vertex)


def has_digits_to_spare(posterior: object, prior: object, messages: Iterable[object]) -> bool:
    """Whether a quick bound on all that the other checks measure is harmless, as at most of a filter's steps."""
    if not (type(posterior) is type(prior) is MvNormalMeanCovariance and posterior.covariance.ndim == 2):
        return False
    wide = [each.covariance for each in (prior, *messages) if type(each) is MvNormalMeanCovariance]
    if any(each.ndim > 2 for each in wide):
        return False
    variances, means = posterior.covariance.diagonal().tolist(), posterior.mean.tolist()
    try:
        # The smallest eigenvalue of a correlation matrix is above its determinant over e.
        condition = math.exp(1 + sum(map(math.log, variances)) - linalg.logdet(posterior.covariance))
    except (ValueError, OverflowError):
        return False
    shrinkage = max(max(each.diagonal().tolist()) for each in (posterior.covariance, *wide)) / min(variances)
    square = 1 + sum(mean * mean / variance for mean, variance in zip(means, variances, strict=True))
    return bool(condition * shrinkage * (condition * square) ** 0.5 < MOST_MAGNIFICATION * MARGIN)


def is_shrunk_too_far(posterior: object, messages: Iterable[object]) -> bool:
    """Whether one of the messages in a filter's step is so much wider than its posterior that rounding errors show.

    The posterior itself may look harmless, as when the step both adds a shock and observes it. This can be traced.
    """
    wide = [each for each in messages if type(each) is MvNormalMeanCovariance and each.covariance.ndim == 2]
    if not wide or (matrix := stored_matrix(posterior)) is None:
        return False
    precisions, limit = np.where(matrix.diagonal() > 0, matrix.diagonal(), np.inf), MOST_MAGNIFICATION
    if type(posterior) is MvNormalMeanCovariance:
        precisions = 1 / precisions
        limit /= (1 + linalg.dot(posterior.mean, posterior.mean * precisions)) ** 0.5
    if np.concatenate([each.covariance.diagonal() for each in wide]).max() * precisions.max() <= limit:
        return False
    most_imbalance = np.minimum(MOST_MAGNIFICATION, HARMLESS_DEVIATIONS * limit)
    for message in wide:
        own = message.covariance.diagonal()
        is_alike = len(own) == len(precisions)
        shrinkage = np.maximum(own * (precisions if is_alike else precisions.max()), 1.0)
        if shrinkage.max() > limit and (
            collinearity([message]) > limit + len(own)
            or (is_alike and imbalances(shrinkage, matrix, message.covariance) > most_imbalance)
        ):
            return True
    return False


def is_well_conditioned(posterior: object) -> bool:
    """Whether messages would keep their digits, with room to spare, if this were the prior."""
    if not isinstance(posterior, MultivariateNormal):
        return True
    with np.errstate(all="ignore"):
        deviations = np.max(abs(posterior.mean) / posterior.std, initial=1.0)
        return bool(condition_numbers(posterior.covariance[None])[0] ** 2 * deviations < MOST_MAGNIFICATION * MARGIN)


def collinearity(posteriors: Iterable[object]) -> Value:
    """The sum of the vectors' variance inflation factors: a condition number cheap enough for a filter's step."""
    total = 0.0
    for each in posteriors:
        if (matrix := stored_matrix(each)) is not None:
            diagonal = matrix.diagonal(0, -2, -1)
            ridge = np.where(diagonal > 0, _RIDGE * diagonal, 1.0)[..., None] * linalg.identity(matrix.shape[-1])
            factors = np.linalg.inv(matrix + ridge).diagonal(0, -2, -1) * abs(diagonal)
            # Each is at least 1, unless rounding has left the matrix indefinite.
            total += np.where((diagonal < 0) | (factors < 0.5 * (diagonal > 0)), 1 / _RIDGE, factors).sum()
    return total


def notably_above(level: float) -> float:
    """The `collinearity` from which a filter that has kept its digits at this level must be checked again."""
    return NOTABLE_RISE * max(_HARMLESS_COLLINEARITY, level)
