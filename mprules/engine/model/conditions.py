"""Holding a factor's constants and observations to its node's conditions."""

from typing import Any

import numpy as np

from mprules.distributions import PointMass, take
from mprules.engine.batch.plate_values import MixedBatch
from mprules.engine.model.variables import Factor, Variable


def check_conditions(factor: Factor) -> None:
    """Raise a `ValueError` for the first condition that fails. One on a value that is not known yet is passed over."""
    spec = factor.spec
    for condition in spec.conditions:
        variables = [factor.variables[factor.slots.index((spec.canonical(name), None))] for name in condition.names]
        if known := _where_all_present(variables):
            condition.check(*known)


def _where_all_present(variables: list[Variable]) -> list[PointMass]:
    """Their values, or nothing. A copy of a whole element fills each gap, which keeps the elements' numbers."""
    values = [each.value for each in variables]
    present: Any = True
    for at, value in enumerate(values):
        if type(value) is MixedBatch:
            values[at], present = value.parts[-1], present & (value.labels == len(value.parts) - 1)
    if not all(isinstance(value, PointMass) for value in values):
        return []
    if present is True or not present.any():
        return values if present is True else []
    rows = np.where(present, np.arange(present.size), present.argmax())
    return [take(value, rows) for value in values]
