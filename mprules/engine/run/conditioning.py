"""Noticing that messages on vectors have lost their digits.

A covariance or a precision keeps about 16 digits, less those of its condition number. That is large with a regressor
such as a timestamp, and on the way from a vague start to a precise posterior. Elimination works with square roots,
which lose half as many, so such a run is repeated with it.
"""

from collections.abc import Iterable
from itertools import accumulate, compress

import numpy as np
from numpy.typing import NDArray

from mprules.distributions import (
    ImproperError,
    MatrixVariateNormal,
    MultivariateNormal,
    MvNormalMeanCovariance,
    PointMass,
    Value,
    unchecked,
)
from mprules.elimination.triangular import Floats
from mprules.engine.batch.plate_values import Index, MixedBatch, PlateValue, alike, is_batched, select
from mprules.engine.cells.cell import Cell
from mprules.engine.cells.chain_cells import Shift
from mprules.engine.cells.shortcuts import passing
from mprules.engine.messages.exact_graph import ExactGraph
from mprules.engine.run.magnification import (
    HARMLESS_DEVIATIONS,
    HARMLESS_SHRINKAGE,
    MARGIN,
    MOST_MAGNIFICATION,
    NOTABLE_RISE,
    condition_numbers,
    imbalances,
    lost_digits,
    stored_matrix,
)
from mprules.engine.topology.vertices_and_nodes import Vertex

_HOPELESS = 1e12
"""The condition number from which a result is refused, if rules must still read that matrix."""
_PINNED = 1e3
"""Above this condition number, data have pinned a combination of entries."""
_ELEMENTS = 48
"""So many of a plate's first elements are looked at, as many from along the rest, and as many jumps."""
_JUMP = 1e3
_AROUND_A_JUMP = np.arange(-1, 3)


def require_digits(graph: ExactGraph, vertices: Iterable[Vertex], is_last_resort: bool) -> None:
    """Look at the marginals and the messages that have been computed. Nothing more is."""
    by_size: dict[int, list[tuple[Vertex, Floats, Floats, Floats]]] = {}
    for vertex in vertices:
        if vertex.node and vertex.node.wiring.integrates_output:
            continue  # A function's output may well be singular, and elimination cannot take its node.
        if vertex.edges and vertex.variable.shape and _is_read_by_rules(graph, vertex):
            for entry in _samples(vertex, graph.marginal(vertex), prior_message(graph, vertex)):
                by_size.setdefault(entry[1].shape[1], []).append(entry)
    for entries in by_size.values():
        owners, means, *covariances = zip(*entries, strict=True)
        mean, both = np.concatenate(means), np.concatenate([*covariances[0], *covariances[1]])
        counts = [*map(len, means)]
        starts, is_on_plate = [0, *accumulate(counts[:-1])], np.repeat([bool(each.size) for each in owners], counts)
        least_variance = np.repeat(np.minimum.reduceat(both[len(mean) :].diagonal(0, 1, 2), starts), counts, 0)
        alone = least_variance[~is_on_plate]  # Several of these may be a chain that is written out.
        least_variance[~is_on_plate] = alone.min(0) if len(alone) > 2 else 0.0
        with np.errstate(all="ignore"):
            measures = np.maximum(_magnifications(mean, both, least_variance, is_on_plate), 1)
        after, before, deviations, others = np.maximum.reduceat(measures, starts, 1)
        is_doubtful = ((after * before - 1) * deviations > MOST_MAGNIFICATION) | (others > MOST_MAGNIFICATION)
        for vertex in compress(owners, after > _HOPELESS if is_last_resort else is_doubtful):
            if not (is_last_resort and _may_be_singular(vertex)):
                raise lost_digits(vertex)


def prior_message(graph: ExactGraph, vertex: Vertex) -> Cell | None:
    """The one from the vertex's own node."""
    return next((graph.arriving(edge) for edge in vertex.edges if edge.node is vertex.node), None)


def _magnifications(mean: Floats, both: Floats, least_variance: Floats, is_on_plate: Value) -> list[Floats]:
    """By element: the condition numbers after and before the data, the mean's deviations, and the worst other cause.

    `both` has the covariances after the data, and then those before. `least_variance` is a chain's least before.
    """
    variance, earlier_variance = both.diagonal(0, 1, 2).reshape(2, *mean.shape)
    spread = np.where(variance > 0, variance, np.inf)
    after, before = condition_numbers(both).reshape(2, -1)
    shrinkage = np.maximum(earlier_variance / spread, 1)
    ranked = np.sort(np.c_[np.ones(len(mean)), shrinkage])
    deviations = _deviations(mean, both[: len(mean)], spread, after)
    imbalance = imbalances(shrinkage, both[: len(mean)], both[len(mean) :], is_on_plate[:, None])
    # Data that pin a combination of entries have a precision of about the condition number times the shrinkage.
    pinning = (after > _PINNED) * after * ranked[:, -1] / HARMLESS_SHRINKAGE
    # Where they are more precise than a chain's noise, that noise hides from the next element what was collinear.
    is_hidden = (least_variance > NOTABLE_RISE * spread).any(1)
    hidden = is_hidden * ranked[:, -2] * after * deviations / NOTABLE_RISE
    others = np.fmax.reduce([imbalance * np.maximum(deviations / HARMLESS_DEVIATIONS, 1), pinning, hidden])
    # A singular message is harmless, unless the data then shrink it by as much.
    return [after, np.minimum(before, ranked[:, -1]), deviations, others]


def _is_read_by_rules(graph: ExactGraph, vertex: Vertex) -> bool:
    if vertex not in graph.region_of:
        return True
    return any(edge.position and len(edge.node.wiring.clusters) > 1 for edge in vertex.edges)


def _may_be_singular(vertex: Vertex) -> bool:
    return vertex.may_be_pinned or vertex.node is None or vertex.node.factor.spec.is_deterministic


def _samples(vertex: Vertex, marginal: Cell, message: Cell | None) -> Iterable[tuple[Vertex, Floats, Floats, Floats]]:
    """Batches of posterior means and covariances, with the covariances before the data."""
    if not isinstance(marginal.value, MultivariateNormal | MatrixVariateNormal | MixedBatch):
        return
    values, size = [marginal.value, message.value if message else None], vertex.size
    chosen: Index = slice(None)
    shortcut = passing(message, marginal) if message else None
    if size and size > 2 * _ELEMENTS:
        chosen = np.append(np.arange(_ELEMENTS), np.linspace(_ELEMENTS, size - 1, _ELEMENTS).astype(np.intp))
        if type(whole := marginal.value) is MvNormalMeanCovariance and whole.covariance.ndim == 3:
            # Any one element may have a very precise observation, or a variance that is negative.
            chosen = np.append(chosen, whole.covariance.diagonal(0, 1, 2).argmin(0))
        carried = [each.value for each in shortcut.inputs if _may_jump(each)] if shortcut else values[1:]
        chosen = np.concatenate([chosen, *(_near_jumps(each, size) for each in carried if each is not None)])
        values, size = [select(value, chosen) for value in values], len(chosen)
    if message and shortcut:
        with unchecked():
            values[1] = shortcut.value_at(message, chosen, size)
    for after, before in (
        ([select(each, index) for each in values] for index, _ in alike(values, size)) if size else [values]
    ):
        if isinstance(after, MatrixVariateNormal):
            after, before = after.entries, getattr(before, "entries", None)
            if before is not None and before.is_proper and not after.is_proper:
                raise lost_digits(vertex)
        if isinstance(after, MultivariateNormal):
            mean, covariance = after.mean, after.covariance
            try:
                earlier = before.covariance if isinstance(before, MultivariateNormal) else covariance
            except ImproperError:
                earlier = covariance
            if size:
                mean, covariance, earlier = np.broadcast_arrays(mean[..., None], covariance, earlier)
                mean = mean[..., 0]
            shape = -1, *covariance.shape[-2:]
            yield vertex, mean.reshape(shape[:2]), covariance.reshape(shape), earlier.reshape(shape)


def _may_jump(cell: Cell) -> bool:
    """Whether it is a message along a chain, or a step's own parameter or noise."""
    if isinstance(cell.value, MvNormalMeanCovariance) and cell.value.covariance.ndim == 3:
        return True
    return isinstance(cell, Shift) or isinstance(cell.value, PointMass)


def _near_jumps(messages: PlateValue, size: int) -> NDArray[np.intp]:
    """The elements where a variance or a parameter falls most: data may resolve a vague start or a shock anywhere."""
    variances = None
    for index, _ in alike([messages], size) if is_batched(messages) else ():
        if isinstance(part := select(messages, index), PointMass) and isinstance(messages, PointMass):
            variances = np.square(part.value).reshape(size, -1).sum(1)[None]
        elif (matrix := stored_matrix(part)) is not None:
            variances = np.full((matrix.shape[-1], size), np.nan) if variances is None else variances
            with np.errstate(all="ignore"):
                diagonal = matrix.diagonal(0, -2, -1)
                variances.T[index] = diagonal if isinstance(part, MvNormalMeanCovariance) else 1 / diagonal
    if variances is None:
        return np.empty(0, np.intp)
    with np.errstate(all="ignore"):
        falls = np.fmax.reduce(abs(variances[:, :-1] / variances[:, 1:]))  # Rounding may leave one negative.
    at = np.flatnonzero(falls > _JUMP)
    at = at[np.argsort(falls[at])[-_ELEMENTS:]]
    return np.ravel(at[:, None] + _AROUND_A_JUMP).clip(0, size - 1)


def _deviations(mean: Floats, covariance: Floats, spread: Floats, condition: Floats) -> Floats:
    """How far each mean is from zero, in standard deviations of an entry or of the combination that is known best."""
    scale = spread**-0.5
    standard = mean * scale
    found: Floats = abs(standard).max(1)
    # A combination is at most sqrt(condition) times as far, which seldom matters.
    at = np.flatnonzero((condition**1.5 * found > MOST_MAGNIFICATION * MARGIN) & (condition < _HOPELESS))
    if at.size:
        correlation = covariance[at] * scale[at, None] * scale[at, :, None]
        squares = np.einsum("ni,nij,nj->n", standard[at], np.linalg.pinv(correlation, hermitian=True), standard[at])
        found[at] = np.maximum(found[at], squares**0.5)
    return found
