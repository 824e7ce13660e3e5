"""The mass of many densities at once, with the means and covariances of some features under each.

Each density is looked for near the standard normal. An element whose grid fails its own check moves its frame to where
its mass is, or climbs to a finer grid; the others are left alone.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from mprules.numerics.ladders import MOST_DIMENSIONS, Grid, grid_at, hermite_pair, rungs
from mprules.numerics.tables import Array, OutOfReach, OverLimit

Integrand = Callable[[Any, Array], tuple[Array, Array]]
"""From an index of elements and coordinates (dimension, point, element) to the log-density (point, element) and the
features (feature, point, element). It may return all the points several times over, for the terms of a sum."""

_TOLERANCES = {1: 1e-6, 2: 1e-5, 3: 1e-4, 4: 1e-3, 5: 1e-3}
"""By dimension, how closely a grid must agree with its coarser twin: in standard deviations, and in nats."""
_QUICK_TOLERANCE = 1e-4
_LAST_TOLERANCE = 2e-3
"""On the finest grid, which a density with a step needs."""
_ROUNDING = 1e-13
_CAREFUL_RUNG = {1: 3, 2: 1}
"""Where to start so that a narrow peak is not missed."""
_MOST_CAREFUL, _AUDITED = 256, 32
"""More elements than this start on small grids, and a sample of them is integrated again with care."""
_VALUES_AT_ONCE = 1 << 15
_MOST_MOVES = 80
_TEMPERED_DEPTH = 4.0
_SHRUNK, _GROWN = 0.5, 2.0


class Tilted(NamedTuple):
    """The last axis is the elements."""

    log_mass: Array
    mean: Array
    covariance: Array


class Unsettled(OutOfReach):
    """No grid agreed with its twin."""


@np.errstate(all="ignore")
def tilted_moments(integrand: Integrand, size: int, dimension: int, is_normal: bool) -> Tilted:
    """With `is_normal`, each density is exactly the standard normal times some factor."""
    if dimension > MOST_DIMENSIONS:
        raise OverLimit(f"it is an integral over {dimension} numbers, and the limit is {MOST_DIMENSIONS}")
    elements = np.arange(size)
    if not dimension:
        found = _on_fixed_grid(integrand, size, Grid(np.empty((0, 1)), np.array([[1.0], [1], [0]]), np.ones(1), 1))[0]
        if not np.isfinite(found.log_mass).all():
            raise Unsettled
        return found
    careful = _CAREFUL_RUNG.get(dimension, 0)
    if size > _MOST_CAREFUL and careful:
        sample = np.linspace(0, size - 1, _AUDITED).astype(int)
        audit = _adaptively(integrand, sample, dimension, careful)
        with suppress(Unsettled):
            found = (
                _quickly(integrand, size, dimension) if is_normal else _adaptively(integrand, elements, dimension, 0)
            )
            if _distance(audit, Tilted(*(each[..., sample] for each in found))).max() < _QUICK_TOLERANCE:
                return found
    return _adaptively(integrand, elements, dimension, careful)


def _quickly(integrand: Integrand, size: int, dimension: int) -> Tilted:
    """A few Gauss-Hermite points do wherever the factor is smooth on the scale of the normal."""
    found, error = _on_fixed_grid(integrand, size, hermite_pair(dimension, 3, 5))
    if len(rest := np.flatnonzero(~(error < _QUICK_TOLERANCE))):
        _store(found, rest, _adaptively(integrand, rest, dimension, 0))
    return found


def _store(whole: Tilted, index: Any, part: Tilted) -> None:
    for column, values in zip(whole, part, strict=True):
        column[..., index] = values


def _tiles(size: int, grid: Grid) -> list[slice]:
    step = max(1, _VALUES_AT_ONCE // grid.points.shape[1])
    return [slice(start, min(start + step, size)) for start in range(0, size, step)]


def _on_fixed_grid(integrand: Integrand, size: int, grid: Grid) -> tuple[Tilted, Array]:
    parts = []
    for tile in _tiles(size, grid):
        points = np.broadcast_to(grid.points[..., None], (*grid.points.shape, tile.stop - tile.start))
        found, error, _ = _estimate(*integrand(tile, points), grid)
        parts.append((*found, error))
    *columns, error = (np.concatenate(column, -1) for column in zip(*parts, strict=True))
    return Tilted(*columns), error


def _estimate(logs: Array, features: Array, grid: Grid) -> tuple[Tilted, Array, Array]:
    """The grid's answer; how far off its spacing may put it, or NaN with no mass; and how far its reach may."""
    weights = np.tile(grid.weights, len(logs) // grid.weights.shape[1])
    peak = logs.max(0)
    density = np.exp(logs - peak)
    if not np.isfinite(features.sum()):
        features = np.where(density > 0, features, 0.0)
    mass, coarse_mass, rim_mass = weights @ density
    sums = weights[:2] @ (density * features)
    mean, coarse_mean = sums[:, 0] / mass, sums[:, 1] / coarse_mass
    centred = features - mean[:, None]
    squares = weights @ ((density * centred)[:, None] * centred)
    found = Tilted(peak + np.log(mass), mean, squares[:, :, 0] / mass)
    coarse = Tilted(peak + np.log(coarse_mass), coarse_mean, squares[:, :, 1] / coarse_mass)
    beyond = rim_mass / mass
    if grid.weights[2].any():
        shares = squares[:, :, 2].diagonal() / (squares[:, :, 0].diagonal() + np.finfo(float).tiny)
        beyond = np.maximum(beyond, shares.max(1, initial=0.0))
    return found, _distance(found, coarse), beyond


def _distance(a: Tilted, b: Tilted) -> Array:
    rounding = _ROUNDING / min(_TOLERANCES.values())
    unit = np.sqrt(a.covariance.diagonal().T) + rounding * abs(a.mean) + np.finfo(float).tiny ** 0.5
    of_mean = (abs(a.mean - b.mean) / unit).max(0, initial=0.0)
    of_covariance = (abs(a.covariance - b.covariance) / unit / unit[:, None]).max((0, 1), initial=0.0)
    return np.asarray(np.maximum(np.maximum(of_mean, of_covariance), abs(a.log_mass - b.log_mass)))


def _adaptively(integrand: Integrand, elements: Array, dimension: int, first_rung: int) -> Tilted:
    size, last_rung = len(elements), rungs(dimension) - 1
    centre, axes = np.zeros((size, dimension)), np.tile(np.eye(dimension), (size, 1, 1))
    log_volume, rung, waiting = np.zeros(size), np.full(size, first_rung), np.arange(size)
    result = None
    moves, widenings = np.zeros(size, int), rung // 2
    while rung[waiting].max() <= last_rung:
        level = rung[waiting].min()
        width = widenings[waiting[rung[waiting] == level]].min()
        is_chosen = (rung[waiting] == level) & (widenings[waiting] == width)
        grid, chosen, left = grid_at(dimension, int(level), int(width)), waiting[is_chosen], [waiting[~is_chosen]]
        tolerance = _LAST_TOLERANCE if level == last_rung else _TOLERANCES[dimension]
        if level > first_rung + 1 and len(chosen) > _MOST_CAREFUL:
            _adaptively(integrand, elements[chosen[:1]], dimension, int(level))  # If it is hopeless, fail early.
        for own in (chosen[tile] for tile in _tiles(len(chosen), grid)):
            points = np.einsum("nij,jp->ipn", axes[own], grid.points, order="C") + centre[own].T[:, None]
            logs, features = integrand(elements[own], points)
            found, error, beyond = _estimate(logs + log_volume[own], features, grid)
            result = result or Tilted(*(np.empty((*each.shape[:-1], size)) for each in found))
            _store(result, own, found)
            if (failed := ~(np.maximum(error, beyond) < tolerance)).any():
                own = own[failed]
                shift, stretch, has_moved = _next_frame(logs[:, failed], grid)
                centre[own] += np.einsum("nij,nj->ni", axes[own], shift)
                axes[own] = axes[own] @ stretch
                log_volume[own] += np.log(stretch.diagonal(0, 1, 2)).sum(1)
                moves[own] += has_moved
                widenings[own] += ~has_moved & (beyond[failed] >= tolerance)
                rung[own] += ~has_moved | (moves[own] > _MOST_MOVES)
                left.append(own)
        if result and not len(waiting := np.concatenate(left)):
            return result
    raise Unsettled


def _next_frame(logs: Array, grid: Grid) -> tuple[Array, Array, Array]:
    """For each element: a new centre and a Cholesky factor, in the present frame; and whether they differ much."""
    dimension, count = grid.points.shape
    logs = np.logaddexp.reduce(logs.reshape(-1, count, logs.shape[1])) if len(logs) > count else logs
    best, peak = logs.argmax(0), logs.max(0)
    # Flatten a peak that falls between the points until several carry weight, so that no other peak is lost.
    several = 3**dimension + 2
    drop = peak - np.partition(logs, -several, axis=0)[-several]
    power = np.clip(_TEMPERED_DEPTH / drop, np.finfo(float).tiny, 1.0)
    weights = np.exp(power * (logs - peak)) * grid.weights[0][:, None]
    weights /= weights.sum(0)
    shift = (grid.points @ weights).T
    products = (grid.points[:, None] * grid.points).reshape(-1, count)
    covariance = (products @ weights).T.reshape(-1, dimension, dimension) - shift[:, None] * shift[..., None]
    covariance += np.eye(dimension) * (grid.spacing / 4) ** 2
    is_empty = ~np.isfinite(shift).all(1)
    is_outside = is_empty | grid.is_outermost[best]
    shift[is_outside] = grid.points.T[best[is_outside]] * ~is_empty[is_outside, None]
    covariance[is_outside] = np.eye(dimension) * _GROWN**2
    stretch = np.sqrt(covariance) if dimension == 1 else np.linalg.cholesky(covariance)
    scales = stretch.diagonal(0, 1, 2)
    has_moved = is_outside | ((scales < _SHRUNK) | (scales > _GROWN) | (abs(shift) > 1)).any(1)
    return shift, stretch, has_moved
