"""A normal vector of two entries, weighted by whether both are positive.

Once standardised, their sum and their difference are independent, and the quadrant is the wedge sum > |difference|.
Given the narrower of those two, the other is a truncated normal whose bounds move slowly, so quadrature does the rest.
"""

from typing import NamedTuple

import numpy as np
from numpy.polynomial.legendre import leggauss

from mprules.distributions import Value
from mprules.distributions.elementwise import LOG_2PI

from ._tilts import shares
from ._truncation import above, within

_POINTS, _WEIGHTS = (each[:, None] for each in leggauss(64))
_REACH = 8.5
"""In standard deviations."""
_NEVER_BINDING = 1e3
"""An entry this far above zero, even when the other is pulled up to it, stands for any further one."""
_LEAST_VARIANCE = 1e-14
"""Of the standardised sum and difference. It is what rounding leaves where the entries are perfectly correlated."""


class Quadrant(NamedTuple):
    """Rows of log Z, and of the moments of `whitening @ (x - mean)`, which is standard normal before the weighting."""

    log_mass: Value
    mean: Value
    covariance: Value
    whitening: Value


def quadrant(mean: Value, covariance: Value, log_weights: Value) -> Quadrant:
    """For rows of means and covariances. The columns of `log_weights` are for outside the quadrant and inside it."""
    variance = covariance.diagonal(0, 1, 2)
    scale = np.sqrt(np.where(variance > 0, variance, _LEAST_VARIANCE**2 * variance.max(1, keepdims=True)))
    scores = mean / scale
    scores = np.minimum(scores, _NEVER_BINDING + np.maximum(-scores[:, ::-1], 0.0))
    correlation = covariance[:, 0, 1] / scale.prod(1)
    sum_is_narrow = correlation < 0
    sign = np.where(sum_is_narrow, 1.0, -1.0)
    axes = np.array([[sign**2, sign], [sign**2, -sign]]).transpose(2, 0, 1)
    narrow, wide = np.einsum("nij,nj->in", axes, scores)
    variances = np.maximum(2 + 2 * np.array([-abs(correlation), abs(correlation)]), _LEAST_VARIANCE)
    outside, inside = log_weights.T
    pieces = []
    for side in (-1, 1):
        for piece in (-1, 0, 1):
            log_weight = np.where(np.where(sum_is_narrow, side == 1 and piece == 0, piece == 1), inside, outside)
            if (log_weight > -np.inf).any():
                logs, first, second, shrinkage = _piece(side * narrow, wide, variances[0], variances[1], piece)
                pieces.append((logs + log_weight, side * first, second, shrinkage))
    logs, first, second, shrinkage = map(np.concatenate, zip(*pieces, strict=True))
    (weights, log_mass), points = shares(logs), np.array([first, second])
    centre = (weights * points).sum(1)
    deviations = points - centre[:, None]
    spread = np.einsum("pn,ipn,jpn->nij", weights, deviations, deviations)
    spread[:, 1, 1] += (weights * shrinkage).sum(0)
    return Quadrant(log_mass, centre.T, spread, axes / scale[:, None] / np.sqrt(variances.T)[..., None])


def _piece(narrow: Value, wide: Value, variance: Value, wide_variance: Value, piece: int) -> tuple[Value, ...]:
    """Where the narrow variable t is positive, and the wide one lies below -t, between -t and t, or above t.

    For each point and row: the log mass, t and the wide one's mean in standard units, and its variance's share.
    """
    beyond = piece * wide if piece else abs(wide)
    is_free = beyond > narrow if piece else beyond < narrow
    peak = np.where(is_free, narrow, (narrow * wide_variance + beyond * variance) / (variance + wide_variance))
    reach = _REACH * variance**0.5
    start = np.maximum(peak - reach, 0.0)
    length = np.where(peak > 0, peak + reach - start, reach**2 / (np.hypot(peak, reach) + abs(peak)))
    offsets = length * (_POINTS + 1) / 2
    t, score = start + offsets, (start - narrow + offsets) / variance**0.5
    tilt = above(beyond - t, wide_variance, 0.0).mirrored(piece) if piece else within(wide, wide_variance, -t, t)
    logs = np.log(_WEIGHTS * length / 2 / variance**0.5) - (score**2 + LOG_2PI) / 2 + tilt.log_mass
    return logs, score, tilt.slope * wide_variance**0.5, tilt.shrinkage
