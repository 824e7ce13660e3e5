"""Quasi-random points for several independent numbers, for functions with kinks that a grid would miss."""

from collections.abc import Sequence

import numpy as np
import scipy

from mprules.numerics.tables import Cloud, Table, select

SCATTERED = (4, 5)
"""The dimensions in which these points replace a grid."""
_LOG2_POINTS = (10, 13, 15, 17, 18)


def scattered(clouds: Sequence[Cloud], effort: int, rng: np.random.Generator) -> Cloud:
    """Stands for the product of fine clouds. Tails get more than their share of points, and less weight."""
    uniform = scipy.stats.qmc.Sobol(len(clouds), seed=rng).random_base2(_LOG2_POINTS[effort])
    table: Table = {}
    weights = np.ones(len(uniform))
    for cloud, column in zip(clouds, uniform.T, strict=True):
        shares = cloud.weights**0.6
        rows = np.searchsorted(shares.cumsum(), column * shares.sum()).clip(max=len(shares) - 1)
        table |= select(cloud.table, rows)
        weights *= (cloud.weights / shares)[rows]
    return Cloud(table, weights / weights.sum())
