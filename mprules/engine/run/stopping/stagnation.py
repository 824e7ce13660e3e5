"""Telling a run that has settled from one whose steps are too small for its floats, as with data far from zero."""

import math
from contextlib import suppress
from typing import Any

import numpy as np

from mprules.distributions import MultivariateNormal, UnivariateNormal
from mprules.engine.batch.distance import ROUNDING
from mprules.engine.run.schedule import Schedule

_FINE = 1e-7
"""Means that rounding resolves to so many standard deviations hide nothing."""
_NUDGE = 1e-9


def hidden_distance(schedule: Schedule) -> float:
    """How many standard deviations may be left to go in steps that rounding hides.

    The means are nudged a little. If an iteration keeps the share r of that, a hidden step s leaves s r / (1 - r).
    """
    settled = schedule.values()
    normals = {
        held: value
        for held, value in settled.items()
        if held.dependents and not held.is_joint and isinstance(value, UnivariateNormal | MultivariateNormal)
    }
    resolutions = {held: _resolution(value) for held, value in normals.items()}
    coarse = {held: normals[held] for held, resolution in resolutions.items() if resolution > _FINE}
    if not coarse:
        return 0.0
    kept = 0.0
    with suppress(ValueError, ArithmeticError):
        schedule.assign({held: value.shifted(_NUDGE * value.mean) for held, value in coarse.items()})
        schedule.iterate()
        kept = max(
            float(np.max(abs(held.value.mean - value.mean)) / np.max(_NUDGE * abs(value.mean)))
            for held, value in coarse.items()
        )
    schedule.assign(settled)
    return max(resolutions.values()) * kept / abs(1 - kept) if kept != 1 else math.inf


def _resolution(normal: Any) -> float:
    """The largest shift of the mean, in standard deviations, that counts as rounding."""
    with suppress(ValueError):
        mean, spread = abs(normal.mean), normal.variance**0.5
        if type(mean) is float and type(spread) is float:
            return ROUNDING * mean / (spread or math.inf)
        return float(np.max(ROUNDING * mean / np.where(spread, spread, np.inf)))
    return 0.0
