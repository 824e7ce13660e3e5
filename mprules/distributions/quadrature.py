"""A univariate density as weighted points, wherever its mass is. A pickled `LogPdf` names `Grid` in this module."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from mprules.integration.adaptive import bisect
from mprules.integration.charts import Box
from mprules.integration.integrals import stretched

from .elementwise import Value

# The density is negligible where its logarithm is this far below the peak.
_DEPTH = 60.0
# With more mass than this at the last numbers before a bound, the integral is out of reach or infinite.
_EDGE_DEPTH = 15.0
_SEARCH_POINTS = 513
_PANELS, _MOST_PANELS = 48, 2048
_TOLERANCE = 1e-11


class Grid(NamedTuple):
    """A density as weighted points, in increasing order."""

    points: Value
    weights: Value
    """Probabilities: they sum to 1."""
    log_values: Value
    """The unnormalised log-density at the points."""
    log_integral: float


_EMPTY = Grid(np.empty(0), np.empty(0), np.empty(0), -np.inf)


@np.errstate(all="ignore")
def discretise(log_density: Callable[[Value], Value], low: float, high: float) -> Grid | None:
    """Find where an unnormalised density has its mass and integrate it there.

    None if the integral diverges; a `log_integral` of -inf if the density is zero everywhere.
    """
    if not low < high:
        return _EMPTY
    is_bounded = np.isfinite(low) or np.isfinite(high)
    from_line = Box((), low, high).entries if is_bounded else partial(stretched, knee=1.0)

    def log_integrand(u: Value) -> Value:
        x, log_derivative = from_line(u)
        values = log_density(x.ravel()).reshape(x.shape) + log_derivative
        # A point that rounds onto a bound or a pole has measure zero.
        return np.where((values < np.inf) & (x > low) & (x < high), values, -np.inf)

    u = np.sinh(np.linspace(-6.4, 6.4, _SEARCH_POINTS) + 1e-3)
    values = log_integrand(u)
    if values.max() == -np.inf:
        return _EMPTY
    x, _ = from_line(u)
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
    half = (stop - start) / (2 * _PANELS)
    # Rounding in a large log-density sets a floor under the error.
    tolerance = max(_TOLERANCE, 1e-15 * abs(values.max()))
    middles = start + half * np.arange(1, 2 * _PANELS, 2)
    _, u, values, log_widths = bisect(lambda _, u: log_integrand(u), middles, half, 1, tolerance, _MOST_PANELS)
    peak, order = values.max(), np.argsort(u, axis=None, kind="stable")
    weights = np.exp(values - peak + log_widths).ravel()
    held, total = order[weights[order] > 0], weights.sum()
    x, log_derivative = from_line(u.ravel()[held])
    return Grid(x, weights[held] / total, values.ravel()[held] - log_derivative, float(peak + np.log(total)))
