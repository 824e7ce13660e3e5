"""Where a density is highest."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from mprules.distributions import (
    Beta,
    Dirichlet,
    DirichletCollection,
    Distribution,
    Gamma,
    ImproperError,
    InverseGamma,
    InverseWishart,
    LogPdf,
    NormalMeanVariance,
    PointMass,
    Value,
    Wishart,
    linalg,
    stack,
    take,
)
from mprules.distributions.quadrature import discretise
from mprules.numerics.projection import factors_of, interval_of, moments_under, require_density
from mprules.numerics.tables import Array, OutOfReach

_SCAN = np.linspace(-8, 8, 257)[:, None]
"""In standard deviations."""
_DIFFERENCE = 1e-4
"""The step that tells which way a density rises, as a share of its peak's width."""
_HALVINGS = 44
_ROUNDING = 1e-13


def _share(excess: Value, axis: int) -> Value:
    return np.where(excess >= 0, excess, np.nan) / excess.sum(axis, keepdims=True)


_FORMULAS: dict[type, Callable[[Any], Value]] = {
    Gamma: lambda d: (d.shape - 1) / d.rate,
    InverseGamma: lambda d: d.scale / (d.shape + 1),
    Beta: lambda d: _share(np.array(np.broadcast_arrays(*d.natural)), 0)[0],
    Dirichlet: lambda d: _share(d.a - 1, -1),
    DirichletCollection: lambda d: _share(d.a - 1, -2),
    Wishart: lambda d: linalg.scale(d.df - d.dimension - 1, d.scale, 2),
    InverseWishart: lambda d: linalg.scale(1 / (d.df + d.dimension + 1), d.scale, 2),
}


def _formula(d: Distribution) -> Callable[[Any], Value] | None:
    return (lambda d: d.mode) if hasattr(type(d), "mode") else _FORMULAS.get(getattr(d, "family", type(d)))


def mode_of(d: Distribution) -> PointMass:
    """The highest point of a proper distribution, or `ImproperError`."""
    d = with_plain_mode(d)
    d.require_proper("mode")
    if (formula := _formula(d)) is None:
        raise ImproperError(f"the mode of a {type(d).__name__} is unknown: give the class a property `mode`")
    with np.errstate(all="ignore"):
        mode = formula(d)
    if not np.all(d.support.holds(mode)):
        raise _no_mode(d)
    return PointMass.of_rank(d.support.rank, mode)


def _no_mode(d: Distribution) -> ImproperError:
    return ImproperError(
        f"{d!r} has no mode: it is level, or rises to the edge of its support. Use a prior that falls off there"
    )


def with_plain_mode(d: Distribution) -> Distribution:
    """`d` itself or, if its mode takes a search, a normal that has its mode and about its width."""
    if d.support.rank or d.support.discrete or _formula(d):
        return d
    require_density(d)
    density = d if isinstance(d, LogPdf) else LogPdf.of(d)
    if size := density.batch_size:
        with suppress(OutOfReach):
            return _climbed(density, _scan(density))
        return stack([with_plain_mode(take(density, index)) for index in range(size)])
    grid = discretise(density.unnormalised, *density.bounds)
    if grid is None or not len(grid.points):
        raise ImproperError(f"{d!r} has no mode: it is improper")
    with suppress(OutOfReach):
        return take(_climbed(density, grid.points[:, None]), 0)
    ends = density.unnormalised(np.array(density.bounds))
    is_highest = _reaches(ends, grid.log_values.max()) & np.isfinite(ends)
    if is_highest.sum() != 1:
        raise _no_mode(d)
    return NormalMeanVariance.unvalidated(density.bounds[is_highest.argmax()], _coarse(np.ptp(grid.points)) ** 2)


def _scan(density: LogPdf) -> Array:
    """Points in increasing order, with a column for each element."""
    box = interval_of(density)
    _, mean, covariance = moments_under(factors_of(density), box, lambda x: box.coordinates(x).T)
    return box.entries(mean[0] + np.sqrt(covariance[0, 0]) * _SCAN)[0]


def _reaches(logs: Array, peak: Value) -> Value:
    return logs >= peak - _ROUNDING * (1 + abs(peak))


def _climbed(density: LogPdf, points: Array) -> NormalMeanVariance:
    """From the best of the points, by bisection on the slope."""
    logs, elements = np.nan_to_num(density.unnormalised(points), nan=-np.inf), np.arange(points.shape[1])
    best, peak = logs.argmax(0), logs.max(0)
    if _reaches(logs[[0, -1]], peak).any():
        raise OutOfReach("it is highest at an end")
    low, high = points[best - 1, elements], points[best + 1, elements]
    is_below = logs < peak - 1
    distances = np.where(is_below, abs(points - points[best, elements]), np.inf)
    width = _coarse(np.minimum(distances.min(0), np.minimum(high - points[0], points[-1] - low)))
    steps = np.array([-_DIFFERENCE * width, _DIFFERENCE * width])
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        is_rising = np.less(*density.unnormalised(middle + steps))
        low, high = np.where(is_rising, middle, low), np.where(is_rising, high, middle)
    return NormalMeanVariance.unvalidated((low + high) / 2, width**2)


def _coarse(width: Value) -> Value:
    """A power of two, which stays the same while a run converges."""
    return 2 ** np.floor(np.log2(width))
