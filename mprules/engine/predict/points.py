"""Weighted points that stand for the inputs of a node, for every element of a plate at once."""

from functools import lru_cache
from math import prod
from typing import Any, NamedTuple

import numpy as np
import scipy
from scipy.special import ndtr, ndtri, softmax

from mprules.distributions import MatrixVariateNormal, MvNormalMeanCovariance, NormalMeanVariance, take
from mprules.engine.errors import NoPredictionError
from mprules.engine.predict.outcomes import moments_of
from mprules.numerics import point_sets
from mprules.numerics.adapters import NORMALS
from mprules.numerics.tables import Array, Quantity

ALL_NORMALS = (*NORMALS, MatrixVariateNormal)
_WIDENING = 1.8


class Points(NamedTuple):
    """The axes are the points, the elements (or 1 if they share them) and, in `values`, a flattened value's entries."""

    values: dict[int, Array]
    """By the index of the input."""
    weights: Array


def principal_axes(distribution: Any) -> tuple[Array, Array]:
    """The mean, and steps whose outer products add up to the covariance. Entries of any scales keep their digits."""
    mean, covariance = moments_of(distribution, None)
    scale = np.sqrt(covariance.diagonal(0, 1, 2))
    unit = np.where(scale > 0, scale, 1.0)
    variances, directions = np.linalg.eigh(covariance / unit[:, :, None] / unit[:, None, :])
    return mean, (directions * np.sqrt(variances.clip(0))[:, None, :] * scale[:, :, None]).transpose(2, 0, 1)


def sigma_points(inputs: dict[int, Any]) -> Points:
    """Points with the means and covariances of independent inputs: the centre, then a step each way along each axis."""
    if any(len(each.event_shape) > 1 and not isinstance(each, MatrixVariateNormal) for each in inputs.values()):
        raise NoPredictionError("it depends on the covariances of a matrix's entries, which are not known")
    count = 1 + 2 * sum(prod(each.event_shape) for each in inputs.values())
    values: dict[int, Array] = {}
    weights: list[Array] = []
    for index, distribution in inputs.items():
        mean, steps = principal_axes(distribution)
        low, high = distribution.support.bounds
        room = np.minimum(mean - low, high - mean) / 2
        # A shorter step, which stays inside the support, takes a greater weight.
        shares = np.where(steps == 0, 1.0, room / abs(steps)).min(-1).clip(max=1.0)
        steps = steps * shares[..., None]
        first = 1 + len(weights)
        values[index] = mean + np.zeros((count, *steps.shape[1:]))
        values[index][first : first + 2 * len(steps)] += np.concatenate([steps, -steps])
        weights += [*(0.5 / shares**2)] * 2
    return Points(values, np.stack(np.broadcast_arrays(1 - sum(weights), *weights)))


def quadrature(index: int, distribution: Any, effort: int, dimensions: int) -> Points:
    """Points for any function. `dimensions` counts those of all the inputs that are integrated so."""
    if isinstance(distribution, ALL_NORMALS):
        mean, steps = principal_axes(distribution)
        standard, weights = _standard_normal(len(steps), effort, dimensions)
        return Points({index: mean + np.tensordot(standard, steps, 1)}, weights[:, None])
    clouds = [_dense(take(distribution, i), effort, dimensions) for i in range(distribution.batch_size or 1)]
    count = max(len(weights) for _, weights in clouds)
    values = [np.pad(points, [(0, count - len(points)), (0, 0)], "edge") for points, _ in clouds]
    return Points({index: np.stack(values, 1)}, np.stack([np.pad(w, (0, count - len(w))) for _, w in clouds], 1))


def quasi_random(inputs: dict[int, Any], count: int, reach: float) -> Points:
    """Sobol points for independent numbers, out to the quantiles at `reach` standard deviations of a normal.

    They suit a function with a kink or a step. To cover the tails, they are spread wider and weighted.
    """
    uniform = scipy.stats.qmc.Sobol(len(inputs), bits=52, seed=int(reach)).random(count).T[..., None]
    edge = ndtr(-reach / _WIDENING)
    scores = _WIDENING * ndtri(edge + (1 - 2 * edge) * uniform)
    weights = softmax((scores**2).sum(0) * (_WIDENING**-2 - 1) / 2)
    pairs = zip(inputs.items(), ndtr(scores), strict=True)
    return Points({index: each.quantile(levels)[..., None] for (index, each), levels in pairs}, weights)


@lru_cache(maxsize=64)
def _standard_normal(size: int, effort: int, dimensions: int) -> tuple[Array, Array]:
    normal = NormalMeanVariance(0.0, 1.0) if size == 1 else MvNormalMeanCovariance(np.zeros(size), np.eye(size))
    return _dense(normal, effort, dimensions)


def _dense(distribution: Any, effort: int, dimensions: int) -> tuple[Array, Array]:
    quantity = Quantity("", None, distribution.support, distribution.event_shape)
    table, weights = point_sets.dense(distribution, (quantity,), effort, dimensions)
    return table[quantity].reshape(len(weights), -1), weights
