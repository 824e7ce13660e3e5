"""A density between the points of its lattice, for what a sum over those points would give only in steps."""

from itertools import product

import numpy as np
import scipy

from mprules.integration.integrals import Array
from mprules.integration.lattice import Lattice

_REACHES = 0, 1, 2
"""In steps. A cell takes the polynomial through the widest box of points round it that the lattice has whole."""
_FEWEST_IN_A_CELL = 4


def filled_cells(lattice: Lattice, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """At least `count` quasi-random points, as many in each cell, with their weights. Neighbours come together."""
    cells, axes = lattice.points.shape
    in_a_cell = max(1 << (count // cells).bit_length(), _FEWEST_IN_A_CELL)
    sobol = scipy.stats.qmc.Sobol(axes, seed=rng).random_base2((cells * in_a_cell - 1).bit_length())
    offsets = sobol[: cells * in_a_cell].reshape(cells, in_a_cell, axes) - 0.5
    offsets = np.take_along_axis(offsets, offsets[..., :1].argsort(1), 1)
    weights = scipy.special.softmax(_interpolated_logs(lattice, offsets))
    order = np.lexsort(lattice.indices.T)
    return (lattice.points[:, None] + offsets * lattice.steps)[order].reshape(-1, axes), weights[order].ravel()


def stratified(lattice: Lattice, count: int, rng: np.random.Generator) -> Array:
    """`count` equally probable points, one from each stretch of the filled cells that has that probability."""
    points, weights = filled_cells(lattice, max(16 * count, 1 << 14), rng)
    total = weights.cumsum()
    return np.asarray(points[total.searchsorted(total[-1] * (np.arange(count) + rng.random(count)) / count)])


def _interpolated_logs(lattice: Lattice, offsets: Array) -> Array:
    """The axes of `offsets` are the cells, the points in each, and the coordinates, in steps from its centre."""
    with np.errstate(divide="ignore"):
        logs = np.append(np.log(lattice.weights), -np.inf)
    found, axes = np.full(offsets.shape[:2], -np.inf), offsets.shape[2]
    for reach in _REACHES:
        nodes = np.arange(-reach, reach + 1)
        boxes = logs[lattice.moved_by(np.array([*product(nodes, repeat=axes)]))]
        is_whole = np.isfinite(boxes).all(1)
        lagrange = offsets[is_whole, ..., None] ** np.arange(len(nodes)) @ np.linalg.inv(np.vander(nodes, None, True))
        values = boxes[is_whole, None]
        for axis in range(axes):
            by_node = values.reshape(*values.shape[:2], len(nodes), len(nodes) ** (axes - axis - 1))
            values = lagrange[:, :, axis, None] @ by_node
        found[is_whole] = values.reshape(values.shape[:2])
    return found
