"""Numerical integration of univariate densities."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import special

from .elementwise import Value

# The density is negligible where its logarithm is this far below the peak.
_DEPTH = 60.0
# With more mass than this at the last numbers before a bound, the integral is out of reach or infinite.
_EDGE_DEPTH = 15.0
_SEARCH_POINTS = 513
_MOST_PANELS = 2048
_TOLERANCE = 1e-12


@cache
def legendre(order: int) -> tuple[Value, Value]:
    """Gauss-Legendre points and weights on (0, 1)."""
    points, weights = np.polynomial.legendre.leggauss(order)
    return (points + 1) / 2, weights / 2


class Grid(NamedTuple):
    """A density as weighted points, in increasing order."""

    points: Value
    weights: Value
    """Probabilities: they sum to 1."""
    log_values: Value
    """The unnormalised log-density at the points."""
    log_integral: float


def _from_line(u: Value, low: float, high: float) -> tuple[Value, Value]:
    """Map the real line onto (low, high), covering many orders of magnitude; also the log of the derivative."""
    if np.isfinite(low) and np.isfinite(high):
        x = np.where(u < 0, low + (high - low) * special.expit(u), high - (high - low) * special.expit(-u))
        return x, np.log(high - low) + special.log_expit(u) + special.log_expit(-u)
    if np.isfinite(low):
        return low + np.exp(u), u
    if np.isfinite(high):
        return high - np.exp(-u), -u
    return np.sinh(u), np.log(np.cosh(u))


def discretise(log_density: Callable[[Value], Value], low: float, high: float) -> Grid | None:
    """Find where an unnormalised density has its mass and integrate it there.

    None if the integral diverges; a `log_integral` of -inf if the density is zero everywhere.
    """

    def log_integrand(u: Value) -> Value:
        x, log_derivative = _from_line(u, low, high)
        with np.errstate(all="ignore"):
            values = log_density(x.ravel()).reshape(x.shape) + log_derivative
        # A point that rounds onto a bound or a pole has measure zero.
        return np.where((values < np.inf) & (x > low) & (x < high), values, -np.inf)

    u = np.sinh(np.linspace(-6.4, 6.4, _SEARCH_POINTS) + 1e-3)
    values = log_integrand(u)
    if values.max() == -np.inf:
        return Grid(np.empty(0), np.empty(0), np.empty(0), -np.inf)
    x, _ = _from_line(u, low, high)
    outermost = values[(x > low) & (x < high)][[0, -1]]
    if outermost.max() > values.max() - _EDGE_DEPTH:
        return None
    while True:
        (held,) = np.nonzero(values >= values.max() - _DEPTH)
        start, stop = u[max(held[0] - 1, 0)], u[min(held[-1] + 1, len(u) - 1)]
        if stop - start >= (u[-1] - u[0]) / 4:
            break
        u = np.linspace(start, stop, _SEARCH_POINTS)
        values = log_integrand(u)
    u, widths, values = _refine(log_integrand, np.linspace(start, stop, 33), values.max())
    peak = values.max()
    weights = widths * np.exp(values - peak)
    x, log_derivative = _from_line(u, low, high)
    held = weights > 0
    total = weights.sum()
    return Grid(x[held], weights[held] / total, (values - log_derivative)[held], float(peak + np.log(total)))


def _refine(log_integrand: Callable[[Value], Value], edges: Value, peak: float) -> tuple[Value, Value, Value]:
    """Points, weights and values of Gauss-Legendre panels, each halved until that no longer changes its integral."""
    nodes, weights = legendre(10)
    starts, width = edges[:-1], edges[1] - edges[0]
    coarse = np.exp(log_integrand(starts[:, None] + width * nodes) - peak) @ weights * width
    # Rounding in a large log-density sets a floor under the error.
    tolerance = coarse.sum() * max(_TOLERANCE, 1e-15 * abs(peak))
    panels = []
    for remaining in reversed(range(40)):
        width /= 2
        starts = np.stack((starts, starts + width), axis=1)
        points = starts[..., None] + width * nodes
        values = log_integrand(points)
        fine = np.exp(values - peak) @ weights * width
        rough = abs(fine.sum(1) - coarse) > tolerance
        if not remaining or rough.sum() > _MOST_PANELS:
            rough[:] = False
        panels.append(np.stack((points, np.broadcast_to(width * weights, points.shape), values))[:, ~rough])
        starts, coarse = starts[rough].ravel(), fine[rough].ravel()
        if not len(starts):
            break
    table = np.concatenate(panels, axis=1).reshape(3, -1)
    points, widths, values = table[:, np.argsort(table[0])]
    return points, widths, values
