"""Ladders of ever finer quadrature grids for a density near the standard normal. Each grid checks itself."""

from functools import lru_cache, reduce
from typing import NamedTuple

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

from mprules.numerics.tables import Array

MOST_DIMENSIONS = 5
_REACH, _KNEE = 5.5, 4.0
"""The trapezoid rule's points are `_KNEE * sinh(u / _KNEE)`, for u up to `_REACH` and more with each widening."""
_RIM, _BEYOND_RIM = 0.5, 10.0
"""The width in u of the outer band, and how many times its share a power tail may hold beyond it."""
_RUNGS: dict[int, list[int | tuple[int, int]]] = {
    1: [1 + (32 << rung) for rung in range(12)],
    2: [25, 49, 97, 193, 385, 769],
    3: [(7, 9), 25, 49, 97],
    4: [(5, 7), (9, 11), (15, 17), (23, 25)],
    5: [(5, 6), (8, 9), (11, 12)],
}
"""By dimension, the points on each axis: of a trapezoid rule, or of a pair of Gauss-Hermite rules."""


class Grid(NamedTuple):
    points: Array
    """The axes are the dimensions and the points."""
    weights: Array
    """Three rows: the rule, a coarser one to compare it with, and an estimate of what lies beyond its rim."""
    is_outermost: Array
    spacing: float


def rungs(dimension: int) -> int:
    return len(_RUNGS[dimension])


@lru_cache(maxsize=32)
def grid_at(dimension: int, rung: int, widenings: int) -> Grid:
    size, reach = _RUNGS[dimension][rung], _REACH + widenings + widenings**2 / 3
    return hermite_pair(dimension, *size) if isinstance(size, tuple) else _trapezoid(dimension, size, reach)


def _product(nodes: Array, weights: Array, dimension: int) -> tuple[Array, Array]:
    points = np.array(np.meshgrid(*[nodes] * dimension, indexing="ij")).reshape(dimension, -1)
    return points, reduce(np.multiply.outer, [weights] * dimension).ravel()


def _trapezoid(dimension: int, count: int, reach: float) -> Grid:
    line, step = np.linspace(-reach, reach, count, retstep=True)
    weights = step * np.cosh(line / _KNEE)
    u, fine = _product(line, weights, dimension)
    _, coarse = _product(line, 2 * weights * (np.arange(count) % 2 == 0), dimension)
    radius = np.linalg.norm(u, axis=0)
    inside, is_outermost = radius < reach + step / 2, radius > reach - step / 2
    rim = _BEYOND_RIM * fine * (radius > reach - _RIM)
    points = _KNEE * np.sinh(u[:, inside] / _KNEE)
    return Grid(points, np.array([fine, coarse, rim])[:, inside], is_outermost[inside], float(step))


@lru_cache(maxsize=16)
def hermite_pair(dimension: int, coarse: int, fine: int) -> Grid:
    rules = [_product(x, w * np.exp(x * x / 2), dimension) for x, w in map(hermegauss, (fine, coarse))]
    points, places = np.unique(np.hstack([each for each, _ in rules]).round(15) + 0.0, axis=1, return_inverse=True)
    weights = np.zeros((3, points.shape[1]))
    for row, place in enumerate(np.split(places.ravel(), [fine**dimension])):
        weights[row, place] = rules[row][1]
    return Grid(points, weights, abs(points).max(0) == points.max(), float(np.pi / np.sqrt(fine)))
