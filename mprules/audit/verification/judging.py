"""Deciding between agreement and disagreement, when the right answer is itself only computed."""

from collections.abc import Callable
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from mprules.audit.verification.numerics.integration import EFFORTS
from mprules.audit.verification.numerics.variables import Array, OutOfReach

_SETTLED = 3e-4
"""An integration error within which agreement counts, although it is above the tolerance."""
_ROUGH = 1e-2
"""An integration error above which nothing is held against a rule."""
_MARGIN = 20
"""How many times the integration error a difference must be to count."""


class Ruling(Enum):
    AGREES = auto()
    DIFFERS = auto()
    CONSTANT_DIFFERS = auto()


class Judgement(NamedTuple):
    ruling: Ruling
    effort: int


def judge(residuals: Callable[[int], Array], tolerance: Array | float, efforts: int = len(EFFORTS)) -> Judgement:
    """Raise the effort until the result agrees, or the computed answers agree far better with each other than with it.

    A right rule mostly passes at the first, cheapest step: an inexact integral does not hit its result by chance.
    """
    history: list[Array] = []
    error = np.zeros(0)
    for effort in EFFORTS[:efforts]:
        try:
            history.append(residuals(effort))
        except OutOfReach:
            if effort < 3:
                raise
            break
        size = abs(history[-1])
        known = ~np.isnan(size)
        if not known[:-1].any():
            continue
        if (size <= tolerance)[known].all():
            return Judgement(Ruling.AGREES, effort)
        if effort == 0:
            continue
        error = _change(*history[-2:])
        if (size <= tolerance + np.minimum(error, _SETTLED))[known].all():
            return Judgement(Ruling.AGREES, effort)
        if effort == 1:
            continue
        # One component, or one step, can change little by luck.
        error = np.maximum(error, np.maximum(np.median(error[known]), _change(*history[-3:-1]).clip(max=1) / 100))
        differs = known & (error < _ROUGH) & (size > tolerance + _MARGIN * error)
        if differs[:-1].any():
            return Judgement(Ruling.DIFFERS, effort)
        if differs[-1] and (size <= tolerance + _SETTLED)[:-1][known[:-1]].all():
            return Judgement(Ruling.CONSTANT_DIFFERS, effort)
    known = ~np.isnan(history[-1])
    if (
        len(error)
        and known[:-1].any()
        and (abs(history[-1]) <= tolerance + np.minimum(3 * error, 5 * _SETTLED))[known].all()
    ):
        return Judgement(Ruling.AGREES, len(history) - 1)
    raise OutOfReach("the integral that defines its result does not converge well enough to compare")


def _change(before: Array, after: Array) -> Array:
    return np.where(before == after, 0.0, np.nan_to_num(abs(after - before), nan=np.inf, posinf=np.inf))
