"""Many integrals of one dimension at once, each of a function known by its logarithm.

The caller's coordinates put the mass near the unit ball. Each step of `effort` uses other points, more of them and over
a wider range, so the change between two steps estimates the error, and an integral that diverges never settles.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, lru_cache
from itertools import combinations, product

import numpy as np

from mprules.integration.adaptive import by_bisection, nested
from mprules.integration.integrals import (
    Array,
    Integrals,
    LogIntegrand,
    OutOfReach,
    collected,
    evaluate,
    require_within_limit,
    stretched,
)

EFFORTS = range(5)
MOST_DIMENSIONS = 4
"""Of an integrand that is neither Gaussian nor, under a marginal, a sum of its usual statistics."""
_most_dimensions = ContextVar("most_dimensions", default=MOST_DIMENSIONS)

_POINTS_PER_AXIS = (
    (33, 65, 257, 1025, 4097),
    (19, 29, 49, 97, 193),
    (11, 15, 21, 29, 39),
    (7, 10, 13, 17, 22),
)
_PANELS = (4, 5, 9, 17, 40)
_TOLERANCES = (1e-4, 1e-6, 1e-8, 1e-9, 1e-10)
_NEWTON_STEPS = 12
_COLLAPSED = 0.1
_QUADRATIC_TOLERANCE = 1e-9
_LEAST_CURVATURE = 1e-8
_OUTPOSTS = {1: np.array([[-4.6], [4.4]]), 2: np.array([[6.1, 1.3], [-1.2, 6.2], [-6.3, -1.1], [1.4, -6.0]])}
"""Points around the mass, by dimension. Any kink or edge that cuts off a notable share has one of them beyond it."""


def integrate(h: LogIntegrand, count: int, dimension: int, effort: int, landmarks: Array | None = None) -> Integrals:
    """`count` integrals of exp(h), each NaN if its mass reaches the end of the range. It may jump at `landmarks`."""
    if dimension == 0:
        rows, points = np.arange(count), np.zeros((count, 0))
        return Integrals(h(rows, points), rows, points, np.ones(count))
    # A function can be quadratic in pieces, so the shortcut is not trusted further where a grid is affordable.
    if (effort < 2 or dimension > 2) and (exact := if_gaussian(h, count, dimension, effort)):
        return exact
    if dimension == 1:
        return by_bisection(h, count, effort, _PANELS[effort], _TOLERANCES[effort], landmarks)
    if dimension == 2 and _has_edge(h, count):
        return nested(h, count, effort)
    return on_grid(h, count, dimension, points_per_axis(dimension, effort), effort)


@contextmanager
def grids_up_to(dimensions: int) -> Iterator[None]:
    """Inside, an integral that needs a grid in more dimensions is out of reach."""
    token = _most_dimensions.set(dimensions)
    try:
        yield
    finally:
        _most_dimensions.reset(token)


def points_per_axis(dimension: int, effort: int) -> int:
    if dimension > (limit := _most_dimensions.get()):
        raise OutOfReach(f"it needs a numerical integral in {dimension} dimensions, and the limit is {limit}")
    return _POINTS_PER_AXIS[dimension - 1][effort]


@cache
def normal_rule(dimension: int) -> tuple[Array, Array]:
    """Points and weights that give a standard normal's expectation of every polynomial up to degree 5."""
    axes = math.sqrt(3) * np.eye(dimension)
    pairs = [a * x + b * y for x, y in combinations(axes, 2) for a, b in product((1, -1), repeat=2)]
    points = np.vstack([np.zeros(dimension), axes, -axes, *pairs])
    weights = [1 + (dimension - 7) * dimension / 18] + [(4 - dimension) / 18] * (2 * dimension) + [1 / 36] * len(pairs)
    return points, np.array(weights)


def rotation(dimension: int, rng: np.random.Generator) -> Array:
    return np.linalg.qr(rng.standard_normal((dimension, dimension)))[0]


@cache
def _stencil(dimension: int) -> Array:
    axes = np.eye(dimension)
    return np.vstack([np.zeros(dimension), axes, -axes, *(x + y for x, y in combinations(axes, 2))])


@cache
def _trial_points(dimension: int, effort: int) -> Array:
    scattered = np.random.default_rng(effort).standard_normal((2 + 12 * effort, dimension)) * (1.5 + effort / 2)
    return np.vstack([_OUTPOSTS[dimension], scattered[2:]]) if dimension in _OUTPOSTS else scattered


@cache
def _pairs(dimension: int) -> tuple[Array, ...]:
    return np.triu_indices(dimension, 1)


def _quadratic(logs: Array, dimension: int) -> tuple[Array, Array]:
    """The gradient and the negated Hessian of the quadratic through values on the stencil."""
    centre, up, down, corners = np.split(logs, [1, 1 + dimension, 1 + 2 * dimension], axis=1)
    curvature = np.zeros((len(logs), dimension, dimension))
    i, j = _pairs(dimension)
    curvature[:, i, j] = curvature[:, j, i] = up[:, i] + up[:, j] - centre - corners
    curvature[:, range(dimension), range(dimension)] = 2 * centre - up - down
    return (up - down) / 2, curvature


def if_gaussian(h: LogIntegrand, count: int, dimension: int, effort: int) -> Integrals | None:
    """The integrals in closed form, if `h` proves quadratic at points that did not go into the fit."""
    stencil = _stencil(dimension)
    trials = _trial_points(dimension, effort)
    logs = evaluate(h, np.tile(np.vstack([stencil, trials]), (count, 1, 1)))
    vanishes = np.isneginf(logs).all(1) & (effort == 0)
    logs[vanishes] = -(np.vstack([stencil, trials]) ** 2).sum(1)
    if vanishes.all() or not np.isfinite(logs).all():
        return None
    gradient, curvature = _quadratic(logs[:, : len(stencil)], dimension)
    predicted = logs[:, :1] + gradient @ trials.T - np.einsum("ti,rij,tj->rt", trials, curvature, trials) / 2
    if (abs(predicted - logs[:, len(stencil) :]) > _QUADRATIC_TOLERANCE * (10 + abs(logs).max(1, keepdims=True))).any():
        return None
    precisions, directions = np.linalg.eigh(curvature)
    if precisions.min() < _LEAST_CURVATURE:
        return None
    root = directions / np.sqrt(precisions)[:, None, :]
    whitened = np.einsum("rij,ri->rj", root, gradient)
    total = logs[:, 0] + ((whitened**2).sum(1) + np.log(2 * np.pi / precisions).sum(1)) / 2
    points, weights = normal_rule(dimension)
    points = (whitened[:, None, :] + points) @ root.mT
    rows = np.arange(count).repeat(len(weights))
    return Integrals(np.where(vanishes, -np.inf, total), rows, points.reshape(-1, dimension), np.tile(weights, count))


def _locate(h: LogIntegrand, count: int, dimension: int) -> tuple[Array, Array]:
    """Roughly each integrand's mode and a square root of its covariance there, by damped Newton steps."""
    centre, root = np.zeros((count, dimension)), np.tile(np.eye(dimension), (count, 1, 1))
    moving, step = np.arange(count), 0.5
    for _ in range(_NEWTON_STEPS):
        logs = evaluate(h, centre[moving, None] + step * _stencil(dimension) @ root[moving].mT, moving)
        smooth = np.isfinite(logs).all(1)
        moving = moving[smooth]
        gradient, curvature = _quadratic(logs[smooth], dimension)
        precisions, directions = np.linalg.eigh(curvature / step**2)
        change = directions / np.sqrt(abs(precisions).clip(0.25, 1e4))[:, None, :]
        move = np.einsum("rij,ri->rj", change, gradient / step)
        root[moving] = root[moving] @ change
        shift = np.einsum("rij,rj->ri", root[moving], move)
        centre[moving] += shift / (abs(shift).max(1, keepdims=True) / 3).clip(1)
        moving = moving[(abs(move).max(1) > 0.3) | (abs(np.log(abs(precisions))).max(1) > 0.7)]
        if not len(moving):
            break
    # At a jump the frame shrinks without settling, and grids on it would agree in missing most of the mass.
    has_collapsed = np.linalg.svd(root[moving], compute_uv=False).min(1) < _COLLAPSED
    root[moving[has_collapsed]] = np.eye(dimension)
    return centre, root


@lru_cache(maxsize=16)
def _grid(dimension: int, per_axis: int, effort: int) -> tuple[Array, Array]:
    """Points in a ball, and the logarithm of each one's volume."""
    reach = min(1.7 * per_axis**0.45, (9 if dimension == 1 else 6.5) + 0.7 * effort)
    t = np.stack(np.meshgrid(*[np.linspace(-reach, reach, per_axis)] * dimension), axis=-1).reshape(-1, dimension)
    z, log_steps = stretched(t[np.linalg.norm(t, axis=1) <= 1.1 * reach], 3.0)
    return z, log_steps.sum(1) + dimension * math.log(2 * reach / (per_axis - 1))


def on_grid(h: LogIntegrand, count: int, dimension: int, per_axis: int, effort: int) -> Integrals:
    """The trapezoidal rule, whose error falls exponentially for a smooth integrand."""
    require_within_limit(count * per_axis**dimension / max(1, dimension - 1))
    z, log_steps = _grid(dimension, per_axis, effort)
    points = z[None].repeat(count, 0)
    if dimension > 1:
        # Turning the grid keeps its lines off any edge of the integrand, so that errors there average out.
        centre, root = _locate(h, count, dimension)
        points = centre[:, None] + z @ (root @ rotation(dimension, np.random.default_rng(effort))).mT
        log_steps = log_steps + np.linalg.slogdet(root)[1][:, None]
    logs = evaluate(h, points) + log_steps
    return collected(np.arange(count).repeat(len(z)), points.reshape(-1, dimension), logs.ravel(), count)


def _has_edge(h: LogIntegrand, count: int) -> bool:
    """Whether the integrand is zero somewhere near the centre."""
    return bool(np.isneginf(evaluate(h, np.tile(2 * normal_rule(2)[0], (count, 1, 1)))).any())
