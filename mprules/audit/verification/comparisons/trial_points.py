"""The values at which two densities are compared."""

import numpy as np

from mprules.audit.verification.checks.invoke import Outcome
from mprules.distributions.draws import Draw
from mprules.numerics.joints import draws_of
from mprules.numerics.tables import Array, Quantity, Table, choices, concatenate, cross, length, select
from mprules.rules.definition.integrand import Integrand

_MOST_CHOICES = 64


def trial_points(integrand: Integrand, outcome: Outcome | None, draw: Draw, count: int) -> Table:
    """Binary and one-hot variables take every value. The other free variables take `count` values from all
    over their domain, that of the valid point, and some from where the result has its mass."""
    others = [variable for variable in integrand.free if not variable.is_choice]
    classes = cross(*({v: choices(v.shape)} for v in integrand.free if v.is_choice))
    if length(classes) > _MOST_CHOICES:
        classes = select(classes, draw.rng.permutation(length(classes))[:_MOST_CHOICES])
    if not others:
        return classes
    tables = [
        {v: np.array([draw.value(v.domain, v.shape) for _ in range(count)]) for v in others},
        {variable: integrand.valid_point[variable] for variable in others},
    ]
    is_cheap = all(variable.domain.discrete for variable in integrand.hidden)
    is_interval = is_cheap and [variable.shape for variable in others] == [()]
    samples = draws_of(outcome.value, outcome.variables, draw.rng, 500 if is_interval else 2) if outcome else {}
    if samples.keys() >= set(others):
        tables.append({variable: samples[variable][:3] for variable in others})
        if is_interval:
            # Either side of the ends of the result's mass, where a wrong bound shows.
            low, high = samples[others[0]].min(), samples[others[0]].max()
            step = 1 if others[0].domain.discrete else (high - low) / 100
            tables.append({others[0]: np.array([low - step, low, high, high + step])})
    elif integrand.is_forward:
        tables.append({others[0]: integrand.typical_outputs(4)})
    points = concatenate(tables)
    return cross(classes, select(points, np.all([_is_inside(v, points[v]) for v in others], axis=0)))


def _is_inside(variable: Quantity, column: Array) -> Array:
    """Within the domain and, for a density, off its very edge, where a sample can land by rounding."""
    entries, (low, high) = column.reshape(len(column), -1), variable.domain.bounds
    on_edge = ((entries == low) | (entries == high)).any(1) & (not variable.domain.discrete)
    return np.asarray(variable.domain.holds(column) & ~on_edge)
