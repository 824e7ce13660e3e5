"""Measures of how far a matrix magnifies rounding errors, and the limits that runs and filters hold them to."""

import numpy as np

from mprules.distributions import (
    Composite,
    MultivariateNormal,
    Value,
    linalg,
)
from mprules.elimination.triangular import Floats
from mprules.engine.errors import LostDigitsError
from mprules.engine.topology.vertices_and_nodes import Vertex

MOST_MAGNIFICATION = 1e11
"""How far rounding errors may be magnified, in standard deviations, before elimination takes over."""
MARGIN = 1e-2
_LEAST_CORRELATION = 0.1
"""One on a plate, or not zero before the data, counts as at least this: however faint, it can become a pivot."""
HARMLESS_SHRINKAGE = 1e4
"""What all entries share of it is discounted up to here. Beyond, rounding alone may have shrunk one of them."""
HARMLESS_DEVIATIONS = 1e3
"""A mean that lies further from zero magnifies the error of such an imbalance."""
NOTABLE_RISE = 10.0


def lost_digits(vertex: Vertex) -> LostDigitsError:
    return LostDigitsError(
        f"The entries of {vertex.variable.label!r} are so nearly collinear that rounding error would "
        "decide the result. Centre and scale the inputs, or give it a narrower prior."
    )


def imbalances(shrinkage: Floats, after: Floats, before: Floats, is_on_plate: Value = False) -> Value:
    """How much further data shrink one variance than another, times that entry's greatest correlation.

    A product of messages magnifies rounding errors by about this much, even if nothing is collinear.
    """
    scale = np.where(linalg.diagonal(after) > 0, linalg.diagonal(after), np.inf) ** -0.5
    correlations = abs(after * linalg.outer(scale, scale)) * (1 - linalg.identity(after.shape[-1]))
    greatest = np.maximum(correlations.max(-1), _LEAST_CORRELATION * (((before != 0).sum(-1) > 1) | is_on_plate))
    return (shrinkage * greatest).max(-1) / np.minimum(shrinkage.min(-1), HARMLESS_SHRINKAGE)


def stored_matrix(value: object) -> Floats | None:
    """The covariance or the precision that a normal vector is stored by."""
    return value.params[-1] if isinstance(value, MultivariateNormal) and not isinstance(value, Composite) else None


def condition_numbers(covariance: Floats) -> Floats:
    """Of each correlation matrix; infinite if it is not positive definite. Entries without variance are left out."""
    deviation = np.sqrt(abs(covariance.diagonal(0, 1, 2)))
    scale = np.where(deviation, deviation, np.inf)
    correlation = (
        covariance / scale[:, None] / scale[..., None] + np.eye(deviation.shape[1]) * (deviation == 0)[:, None]
    )
    return 1 / np.maximum(np.linalg.eigvalsh(np.where(np.isfinite(correlation), correlation, 0.0))[:, 0], 0.0)
