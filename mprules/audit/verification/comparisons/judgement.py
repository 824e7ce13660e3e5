"""Deciding between agreement and disagreement, when the right answer is itself only computed."""

from collections.abc import Callable
from enum import Enum, auto
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mprules.integration.methods import EFFORTS
from mprules.numerics.tables import Array, OutOfReach, OverLimit

_SLACK, _FINAL_SLACK = 3e-4, 1.5e-3
"""The most integration error that is added to the tolerance: at each effort, and once no greater effort is left."""
_FINAL_ERRORS = 3
"""The final slack is this many times the estimated error."""
_TOO_ROUGH = 1e-2
"""An integration error, relative to the residual if that is above 1, from which nothing is held against a rule."""
FEWEST_EFFORTS_TO_BLAME = 3
FEWER_EFFORTS = 4
"""Extreme inputs and samplers have wide tolerances, which the finest integral would not repay."""
_MARGIN_TO_BLAME, _MARGIN_TO_DOUBT = 20, 5
"""How many times the integration error a difference must be for the rule to be wrong, or not to be verified."""
_CONVERGED, _FAST_DECAY, _SLOW_DECAY = 1e-6, 1e-3, 0.25
"""The factor by which each effort is taken to shrink an error: fast once it is below `_CONVERGED`, else slow."""


class Ruling(Enum):
    AGREES = auto()
    DIFFERS = auto()
    CONSTANT_DIFFERS = auto()


class Judgement(NamedTuple):
    ruling: Ruling
    effort: int


class Doubt(OutOfReach):
    """The result seems to differ, but the integral is too rough, or too costly, to be sure."""


def judge(
    residuals: Callable[[int], Array], tolerance: Array | float, efforts: int = len(EFFORTS), fewest: int = 1
) -> Judgement:
    """Raise the effort until the residuals are within tolerance, or far larger than the error of the integral.

    A right rule mostly passes at the first, cheapest step: an inexact integral does not hit its result by chance.
    It may well fall on one side of it, so an inequality raises `fewest`, the efforts needed to pass.
    """
    history: list[Array] = []
    for effort in EFFORTS[:efforts]:
        try:
            history.append(residuals(effort))
        except OutOfReach as obstacle:
            if effort >= FEWEST_EFFORTS_TO_BLAME:
                break
            if isinstance(obstacle, OverLimit) and effort > 1 and _beyond(history, tolerance, _MARGIN_TO_BLAME).any():
                raise Doubt(f"its result seems to differ from the definition's, but to be sure {obstacle}") from None
            raise
        slack = np.minimum(_change(*history[-2:]), _SLACK) if effort else 0.0
        if len(history) >= fewest and _within(history[-1], tolerance + slack):
            return Judgement(Ruling.AGREES, effort)
        if len(history) >= FEWEST_EFFORTS_TO_BLAME:
            differs = _beyond(history, tolerance, _MARGIN_TO_BLAME)
            if differs[:-1].any():
                return Judgement(Ruling.DIFFERS, effort)
            if differs[-1] and _within(np.append(history[-1][:-1], np.nan), tolerance + _SLACK):
                return Judgement(Ruling.CONSTANT_DIFFERS, effort)
    if _within(history[-1], tolerance + np.minimum(_FINAL_ERRORS * _error(history), _FINAL_SLACK)):
        return Judgement(Ruling.AGREES, len(history) - 1)
    if _beyond(history, tolerance, _MARGIN_TO_DOUBT).any():
        raise Doubt("its result seems to differ from the definition's, but that integral is too rough to be sure")
    raise OutOfReach("the integral that defines its result does not converge well enough to compare")


def _within(residuals: Array, tolerance: Array | float) -> bool:
    """Whether the result was compared somewhere, and every known residual is small enough."""
    return not np.isnan(residuals[:-1]).all() and not (abs(residuals) > tolerance).any()


def _beyond(history: list[Array], tolerance: Array | float, margin: float) -> Array:
    error, size = _error(history), abs(history[-1])
    return np.asarray((error < _TOO_ROUGH * size.clip(1, 1e12)) & (size > tolerance + margin * error))


def _error(history: list[Array]) -> Array:
    """The integration error of each latest residual, from its change since the effort before. A change can be small
    by luck, so the median change and the two earlier changes, decayed, are lower bounds."""
    last, *earlier = [_change(*pair) for pair in pairwise(history)][::-1]
    known = ~np.isnan(history[-1])
    error: Array = np.maximum(last, np.median(last[known]) if known.any() else np.inf)
    decay = np.where(error < _CONVERGED, _FAST_DECAY, _SLOW_DECAY)
    for steps, change in enumerate(earlier[:2], start=1):
        error = np.maximum(error, change.clip(max=abs(history[-1]).clip(1, 1e12)) * decay**steps)
    return error


def _change(before: Array, after: Array) -> Array:
    return np.where(before == after, 0.0, np.nan_to_num(abs(after - before), nan=np.inf, posinf=np.inf))
