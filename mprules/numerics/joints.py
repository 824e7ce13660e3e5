"""Reading a distribution as one over given variables, be it a joint, a table or a `FactorizedCluster`."""

import math
from typing import Any

import numpy as np

from mprules.distributions import FactorizedCluster, Flat, LogPdf, MixtureDistribution, PointMass
from mprules.numerics import point_sets
from mprules.numerics.adapters import NORMALS, event_shape_of, is_proper, log_density, samples_of
from mprules.numerics.point_sets import Span
from mprules.numerics.tables import (
    Array,
    Block,
    Cloud,
    OutOfReach,
    Table,
    choices,
    class_index,
    comes_from_far_tail,
    flatten,
    independent,
    length,
    mixed,
    split,
)

_LEAST_PRECISION = 1e-9


class Misshapen(Exception):
    """A distribution cannot be one over the variables; the message says why."""


def blocks_of(distribution: Any, variables: Block) -> list[tuple[Block, Any]]:
    """The independent parts of a distribution, each with its variables."""
    if not isinstance(distribution, FactorizedCluster):
        return [(variables, distribution)]
    blocks = [
        (tuple(v for member in members for v in variables if member in (v.label, v.name)), part)
        for members, part in distribution.blocks.items()
    ]
    named = sorted(v.label for block, _ in blocks for v in block)
    if named != sorted(v.label for v in variables) or not all(dict(blocks)):
        raise Misshapen(f"its blocks must name each of {', '.join(v.label for v in variables)} once")
    return blocks


def event_shape(distribution: Any, block: Block) -> tuple[int, ...]:
    shape = block[0].shape if isinstance(distribution, Flat) else event_shape_of(distribution)
    return point_sets.as_one(distribution, block).shape if shape is None else shape


def _is_table(distribution: Any, block: Block) -> bool:
    """Whether it gives a probability to each class, in which a binary variable has two."""
    has_table = hasattr(distribution, "probabilities") and not isinstance(distribution, PointMass)
    return has_table and all(variable.is_choice for variable in block)


def table_shape(block: Block) -> tuple[int, ...]:
    """A joint table has a row for each class of the first variable, and a column for each configuration of the rest."""
    first, *rest = (max(2, variable.size) for variable in block)
    return (first, math.prod(rest)) if rest else (first,)


def require_shape(distribution: Any, variables: Block) -> None:
    for block, part in blocks_of(distribution, variables):
        if _is_table(part, block):
            found, needed = np.shape(part.probabilities), table_shape(block)
        else:
            found, needed = event_shape(part, block), point_sets.as_one(part, block).shape
        if found != needed and {found, needed} != {(), (1,)}:
            labels = ", ".join(variable.label for variable in block)
            raise Misshapen(f"its values have the shape {found}, but those of {labels} have {needed}")


def log_density_of(distribution: Any, variables: Block, table: Table) -> Array:
    total = np.zeros(length(table))
    for block, part in blocks_of(distribution, variables):
        if _is_table(part, block) and (len(block) > 1 or event_shape(part, block) != block[0].shape):
            logs = np.log(part.probabilities).reshape([max(2, variable.size) for variable in block])
            total += logs[tuple(class_index(table[variable]) for variable in block)]
        else:
            values = flatten(table, block).reshape(-1, *event_shape(part, block))
            total += log_density(part, values, point_sets.as_one(part, block).domain.discrete)
    return total


def has_density(distribution: Any, variables: Block) -> bool:
    """False for a distribution that puts mass on a point or a plane of continuous variables."""
    if isinstance(distribution, MixtureDistribution):
        return all(has_density(part, variables) for part in distribution.components)
    if isinstance(distribution, FactorizedCluster):
        labels = {label for variable in variables for label in (variable.label, variable.name)}
        return all(has_density(part, variables) for members, part in distribution.blocks.items() if labels & {*members})
    if isinstance(distribution, PointMass):
        return all(variable.domain.discrete for variable in variables)
    if isinstance(distribution, NORMALS):
        try:
            distribution.precision  # noqa: B018
        except ValueError:
            return False
    return True


def lies_on_points(distribution: Any) -> bool:
    is_mixture = isinstance(distribution, MixtureDistribution)
    return all(map(lies_on_points, distribution.components)) if is_mixture else isinstance(distribution, PointMass)


def has_fourth_moments(distribution: Any, variables: Block) -> bool:
    """False if they are infinite, or come from so far out in a tail that no quadrature can be trusted with them."""
    if isinstance(distribution, (*NORMALS, PointMass)) or variables[0].is_choice:
        return True
    try:
        table, weights = cloud_of(distribution, variables, 1, np.random.default_rng(0))
    except OutOfReach:
        return True  # Nothing is known against them, and whoever asks for them will meet this obstacle.
    centred = (values := flatten(table, variables)) - weights @ values
    standard = np.nan_to_num(centred / np.sqrt(weights @ centred**2))
    is_cut_off = point_sets.rests_on_the_ends(standard**4, weights).any() and not variables[0].domain.discrete
    return not (is_cut_off or comes_from_far_tail(standard.T**4, weights).any())


def is_normalised(distribution: Any) -> bool:
    """Whether it can carry a log scale. A normal whose precision is all but singular counts as improper."""
    if isinstance(distribution, LogPdf):
        return True
    if not is_proper(distribution):
        return False
    if isinstance(distribution, NORMALS) and has_density(distribution, ()):
        precisions = np.linalg.eigvalsh(np.atleast_2d(distribution.precision))
        return bool(precisions[0] > _LEAST_PRECISION * max(1, precisions[-1]))
    return True


def draws_of(distribution: Any, variables: Block, rng: np.random.Generator, count: int) -> Table:
    """Samples of those variables that the distribution can give them for."""
    table: Table = {}
    for block, part in blocks_of(distribution, variables):
        if not any(variable.is_choice for variable in block) and is_normalised(part):
            samples = samples_of(part, event_shape(part, block), rng, count)
            table |= {} if samples is None else split(samples, block)
    return table


def cloud_of(distribution: Any, variables: Block, effort: int, rng: np.random.Generator) -> Cloud:
    """Points that give the distribution's moments up to the fourth."""
    clouds = []
    for block, part in blocks_of(distribution, variables):
        if isinstance(part, MixtureDistribution):
            parts = zip(part.weights, part.components, strict=True)
            clouds.append(mixed([(share, cloud_of(each, block, effort, rng)) for share, each in parts if share]))
        elif _is_table(part, block) and len(block) == 1:
            clouds.append(Cloud({block[0]: choices(block[0].shape)}, np.asarray(part.probabilities)))
        else:
            exact = point_sets.compact(part, block, Span.POWERS, effort, rng) if isinstance(part, NORMALS) else None
            clouds.append(exact or point_sets.dense(part, block, max(1, effort)))
    return independent(clouds)
