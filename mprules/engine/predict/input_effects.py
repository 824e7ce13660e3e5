"""How the mean and the covariance of a node's output depend on each input, found by moving it along lines.

The lines lie all over the inputs' domains, at many scales, so what is found holds for any distributions of them. A
function bends where an input passes another, so all take the node's own domains, and some keep the known values.
"""

from collections.abc import Sequence
from enum import Enum, auto
from math import prod

import numpy as np

from mprules.distributions import Domain, PointMass, domains
from mprules.engine.predict.conditional import Conditional, Inputs
from mprules.engine.predict.outcomes import Moments, Shape
from mprules.integration.charts import Box
from mprules.numerics.tables import Array, OutOfReach
from mprules.rules.definition.evaluate import REFUSALS

_LINES, _FEWEST_LINES = 32, 4
_FEW_INPUTS = 8
_MOST_VALUES = 1 << 18
_STOPS = np.linspace(0, 1, 4)
"""Four points on a line tell a quadratic from anything else."""
_ROUNDING = 1e-9
_GUESSED_DOMAINS = (domains.positive, domains.simplex, domains.positive_definite, domains.column_stochastic)


class Dependence(Enum):
    NONE = auto()
    NOISE = auto()
    """The mean is constant and the covariance affine, so the input's mean stands for it."""
    INVERSE_NOISE = auto()
    """The same in the input's inverse, so its harmonic mean stands for it."""
    QUADRATIC = auto()
    """The mean is affine and the covariance at most quadratic, so only the input's first two moments matter."""
    GENERAL = auto()


def dependence_on_each(
    conditional: Conditional, inputs: Inputs, indices: list[int], shape: Shape, has_switch: bool
) -> dict[int, Dependence]:
    """Of many inputs, most are turned off by the switch or else are terms of a sum, and those are tried together."""
    is_many, alone = len(indices) > _FEW_INPUTS, [[index] for index in indices]
    if is_many and has_switch:
        glance = dependences(conditional, inputs, alone, shape, lines=1)
        off = {index for index, each in zip(indices, glance, strict=True) if each is Dependence.NONE}
        on = [index for index in indices if index not in off]
        together, *found = dependences(conditional, inputs, [[*off], *([index] for index in on)], shape)
        if together is Dependence.NONE:
            return dict.fromkeys(off, together) | dict(zip(on, found, strict=True))
    elif is_many and dependences(conditional, inputs, [indices], shape) == [Dependence.QUADRATIC]:
        return dict.fromkeys(indices, Dependence.QUADRATIC)
    found = dependences(conditional, inputs, alone, shape)
    if not has_switch:  # With no switch to turn an input off, the lines have missed where it matters.
        found = [Dependence.GENERAL if each is Dependence.NONE else each for each in found]
    return dict(zip(indices, found, strict=True))


def dependences(
    conditional: Conditional, inputs: Inputs, moved: Sequence[Sequence[int]], shape: Shape, lines: int = 0
) -> list[Dependence]:
    """One for each set of inputs in `moved`, whose members move together."""
    numbers = 2 * len(_STOPS) * len(moved) * sum(prod(each.event_shape) for each in inputs)
    layout = (len(moved), 2, len(_STOPS), lines or min(max(_MOST_VALUES // numbers, _FEWEST_LINES), _LINES))
    try:
        points = [_probes(conditional, inputs, index, moved, layout) for index in range(len(inputs))]
        found = conditional.moments(points, size := prod(layout), shape)
    except (*REFUSALS, OutOfReach):
        return [Dependence.GENERAL] * len(moved)
    means, covariances = (np.broadcast_to(x, (size, *x.shape[1:])).reshape(*layout, *x.shape[1:]) for x in found)
    return [*map(_classified, map(Moments, means, covariances))]


def _probes(
    conditional: Conditional, inputs: Inputs, index: int, moved: Sequence[Sequence[int]], layout: Shape
) -> PointMass:
    """An input's values: where it moves, along straight lines and then along lines that are straight in its inverse."""
    given = inputs[index]
    shape, rng = given.event_shape, np.random.default_rng(index)
    domain = _domain(conditional, given, index)
    if domain.is_choice and isinstance(given, PointMass):
        return given
    start, end = _scattered(domain, shape, layout[-1], rng), _scattered(domain, shape, layout[-1], rng)
    if domain.discrete and isinstance(given, PointMass):
        start = rng.integers(1, 9, start.shape) * 1.0
    if isinstance(given, PointMass):
        known = np.reshape(given.value, (-1, *shape))
        start[3::4] = known[np.linspace(0, len(known) - 1, len(start) // 4).astype(np.intp)]
    values = np.tile(start, (*layout[:-1], *(1,) * start.ndim))
    if rows := [row for row, members in enumerate(moved) if index in members]:
        stops = _STOPS.reshape(-1, *(1,) * start.ndim)
        values[rows] = (1 - stops) * start + stops * end
        if domain.square or (domain.bounds == domains.positive.bounds and not shape):
            inverse = np.linalg.inv if shape else np.reciprocal
            values[rows, 1] = inverse((1 - stops) * inverse(start) + stops * inverse(end))
    return PointMass.of_rank(len(shape), values.reshape(-1, *shape))


def _domain(conditional: Conditional, given: PointMass, index: int) -> Domain:
    declared = conditional.declared(conditional.slots[index][0], given.event_shape)
    if not isinstance(given, PointMass):
        return declared or given.support
    is_batch = given.batch_size is not None
    return declared or next((each for each in _GUESSED_DOMAINS if each.contains(given.value, is_batch)), given.support)


def _scattered(domain: Domain, shape: Shape, count: int, rng: np.random.Generator) -> Array:
    """Values of the domain: most of ordinary size, and some from 0.01 to 1e12."""
    chart = domain.chart(shape, domain.bounds)
    z, reach = rng.standard_normal((count, chart.size)), rng.random((count, 1)) ** 3
    if not isinstance(chart, Box):
        return chart.values(z / (1 + shape[0]) ** 0.5)[0]
    return chart.values(z * (1 + 8 * reach if np.isfinite(domain.bounds).any() else 10 ** (14 * reach - 1)))[0]


def _classified(found: Moments) -> Dependence:
    (mean, _), (covariance, by_inverse) = found
    if _is_polynomial(mean, 0):
        if _is_polynomial(covariance, 0):
            return Dependence.NONE
        if _is_polynomial(covariance, 1):
            return Dependence.NOISE
        if _is_polynomial(by_inverse, 1):
            return Dependence.INVERSE_NOISE
    return Dependence.QUADRATIC if _is_polynomial(mean, 1) and _is_polynomial(covariance, 2) else Dependence.GENERAL


def _is_polynomial(values: Array, degree: int) -> bool:
    """Whether it is one of this degree along the first axis, on each line of the second."""
    sizes = abs(values).max((0, *range(2, values.ndim)), keepdims=True)
    return bool(np.isfinite(sizes).all() and (abs(np.diff(values, degree + 1, axis=0)) <= _ROUNDING * sizes).all())
