"""The right parameters, where the right answer is in the family that a wrong rule returned."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from mprules.audit.verification.checks.invoke import Outcome
from mprules.audit.verification.report.reproduction import literal
from mprules.distributions import Categorical, Contingency, ExponentialFamily, PointMass, convert
from mprules.numerics.joints import blocks_of
from mprules.numerics.tables import Array, OutOfReach, Table, flatten
from mprules.rules.definition.integrand import Integrand

_EXACT_FIT = 1e-6


def sufficient_statistics(family: ExponentialFamily, values: Array) -> Array:
    """A row of statistics for each value."""
    statistics = family.statistics(PointMass.of_rank(family.support.rank, values.reshape(-1, *family.event_shape)))
    return np.hstack([np.reshape(each, (len(values), -1)) for each in statistics])


def best_member(integrand: Integrand, outcome: Outcome, points: Callable[[int], Table], effort: int) -> str | None:
    """A log-density is linear in the natural parameters, so regression finds them, if it fits."""
    result = dict(blocks_of(outcome.value, outcome.variables)).get(integrand.free)
    if not isinstance(result, ExponentialFamily):
        return None
    where = "" if result is outcome.value else f" for {', '.join(variable.label for variable in integrand.free)}"
    with suppress(OutOfReach, ValueError, TypeError, IndexError, NotImplementedError):
        shapes = [np.shape(natural) for natural in result.natural]
        table = points(sum(int(np.prod(shape)) for shape in shapes) + 4)
        truth = integrand.log_values(table, effort)
        if isinstance(result, Categorical | Contingency):
            return literal(result.from_natural(truth.reshape(result.event_shape)), digits=6) + where
        values = flatten(table, integrand.free).reshape(-1, *result.event_shape)
        known = np.isfinite(truth) & result.support.holds(values)
        design = np.hstack([sufficient_statistics(result, values[known]), np.ones((known.sum(), 1))])
        fit, _, rank, _ = np.linalg.lstsq(design, truth[known])
        is_determined = known.sum() > rank or (integrand.free[0].is_choice and known.all())
        if is_determined and abs(design @ fit - truth[known]).max() < _EXACT_FIT:
            parts = np.split(fit.round(9), np.cumsum([int(np.prod(shape)) for shape in shapes]))
            right = result.from_natural(*(part.reshape(shape) for part, shape in zip(parts, shapes, strict=False)))
            with suppress(TypeError):
                right = convert(right, type(result))
            return literal(right, digits=6) + where
    return None
