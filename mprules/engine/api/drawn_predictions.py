"""Predictions from joint draws, where a node's inputs depend on each other in a way that no forecast follows."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from mprules.distributions import PointMass
from mprules.engine.batch.plate_values import select
from mprules.engine.cells.cell import Cell, Source
from mprules.engine.draws.plan import Plan
from mprules.engine.draws.sampler import Sampler
from mprules.engine.predict.averaged import LAST_TOLERANCE, dropped_elements, estimated, placed
from mprules.engine.predict.outcomes import PartlyKnown
from mprules.engine.predict.simulated import GROUP_WEIGHTS, GROUPS, PATHS
from mprules.engine.run.run import Run
from mprules.engine.topology.vertices_and_nodes import Vertex

_MOST_NUMBERS = 10_000
"""In one draw of all the unknown variables."""


def with_draws(run: Run, cell_of: Callable[[Vertex], Cell], vertex: Vertex) -> Cell:
    """The vertex's cell, with the moments of joint draws at the dropped elements that it refuses."""
    cell, node = cell_of(vertex), vertex.node
    if node is None or vertex not in run.graph.left_to_draws or len(vertex.variable.shape or ()) > 1:
        return cell
    unknown = (each for each in run.topology.vertices.values() if each.has_gaps or not each.known)
    if sum((each.size or 1) * math.prod(each.variable.shape or ()) for each in unknown) > _MOST_NUMBERS:
        return cell
    value, dropped = run.read(cell), dropped_elements(vertex)
    refused = [at for at in dropped if type(each := select(value, at)) is PartlyKnown and not each.parts]
    if not (refused and (groups := _moments_by_group(run, vertex, refused))):
        return cell
    with np.errstate(all="ignore"):
        estimates = {at: estimated(node, each, GROUP_WEIGHTS) for at, each in zip(refused, groups, strict=True)}
    unsettled = (
        f"There is no prediction of {vertex.variable.label!r} here. It is an average over random paths, whose variance "
        "does not settle. result.sample() gives the paths, and in a plate the earlier elements can be read by index."
    )
    elements = {
        at: each if isinstance(each, str) or each.error <= LAST_TOLERANCE else unsettled
        for at, each in estimates.items()
    }
    return Source(placed(vertex, value, elements), vertex.size)


def _moments_by_group(run: Run, vertex: Vertex, elements: list[int]) -> list[PartlyKnown]:
    """For each element, a batch with the moments of each group of draws. None, if it has no joint draw."""
    plan, rng, moments = Plan(run), np.random.default_rng(0), list[tuple[Any, ...]]()
    for _ in range(GROUPS):
        sampler = Sampler(run, plan, PATHS[0] // GROUPS, rng)
        sampler.draw([vertex])
        if vertex in sampler.refusals:
            return []
        draws = sampler.values[vertex][:, elements]
        deviations = draws - draws.mean(0)
        covariance = [np.einsum("nei,nej->eij", deviations, deviations) / len(draws)] if draws.ndim > 2 else []
        moments.append((draws.mean(0), draws.var(0), *covariance))
    by_element = zip(*(np.stack(each, 1) for each in zip(*moments, strict=True)), strict=True)
    return [PartlyKnown("", *(PointMass.of_rank(each.ndim - 1, each) for each in own)) for own in by_element]
