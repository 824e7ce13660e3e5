"""What the methods of integration share."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
LogIntegrand = Callable[[Array, Array], Array]
"""From the integral that each point belongs to, and the points, to the logarithm of the integrand."""
MOST_POINTS = 400_000


class OutOfReach(Exception):
    """No method computes the right answer for this input; the message says why."""


class OverLimit(OutOfReach):
    """A method would, but at too high a cost."""


class Divergent(OutOfReach):
    """The right answer may not exist."""


class Integrals(NamedTuple):
    """The logarithm of each integral; and points, each with its share of the integral `rows` that it belongs to."""

    logs: Array
    rows: Array
    points: Array
    shares: Array


def require_within_limit(points: float) -> None:
    if points > MOST_POINTS:
        raise OverLimit(f"its integral needs {points:.2g} points, and the limit is {MOST_POINTS:,}")


def evaluate(h: LogIntegrand, points: Array, rows: Array | None = None) -> Array:
    """`h` on points of shape (integrals, points of each, dimension)."""
    count, each, dimension = points.shape
    require_within_limit(count * each)
    rows = np.arange(count) if rows is None else rows
    return h(rows.repeat(each), points.reshape(-1, dimension)).reshape(count, each)


def stretched(t: Array, knee: float) -> tuple[Array, Array]:
    """Even steps near zero that grow exponentially beyond `knee`, and the logarithm of their length."""
    return knee * np.sinh(t / knee), np.log(np.cosh(t / knee))


def collected(rows: Array, points: Array, logs: Array, count: int) -> Integrals:
    total = log_sum_by(rows, logs, count)
    return Integrals(total, rows, points, np.fmax(np.exp(logs - total[rows]), 0.0))


def log_sum_by(rows: Array, logs: Array, count: int) -> Array:
    """For each of `count` rows, the logarithm of the sum of the exponentials of its `logs`."""
    peak = np.full(count, -np.inf)
    np.maximum.at(peak, rows, logs)
    shift = np.where(np.isfinite(peak), peak, 0.0)
    total: Array = shift + np.log(np.bincount(rows, np.exp(logs - shift[rows]), count))
    return total
