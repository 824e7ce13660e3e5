"""What the methods of integration share."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mprules.numerics.tables import Array, log_sum_by, require_within_limit

LogIntegrand = Callable[[Array, Array], Array]
"""From the integral that each point belongs to, and the points, to the logarithm of the integrand."""


class Integrals(NamedTuple):
    """The logarithm of each integral; and points, each with its share of the integral `rows` that it belongs to."""

    logs: Array
    rows: Array
    points: Array
    shares: Array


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
    return Integrals(total, rows, points, np.nan_to_num(np.exp(logs - total[rows])))
