"""Deciding between agreement and disagreement, when the right answer is itself only computed."""

from collections.abc import Callable
from enum import Enum, auto
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mprules.integration.methods import EFFORTS
from mprules.numerics.tables import Array, OutOfReach, OverLimit

_SETTLED = 3e-4
"""An integration error within which agreement counts, although it is above the tolerance."""
_ROUGH = 1e-2
"""An integration error above which nothing is held against a rule."""
_CONVERGED = 1e-6
_FEWEST_TO_BLAME = 3
_MARGIN = 20
"""How many times the integration error a difference must be to count."""


class Ruling(Enum):
    AGREES = auto()
    DIFFERS = auto()
    CONSTANT_DIFFERS = auto()


class Judgement(NamedTuple):
    ruling: Ruling
    effort: int


class Doubt(OutOfReach):
    """The result seems to differ, but the integral is too rough, or too costly, to be sure."""


def judge(residuals: Callable[[int], Array], tolerance: Array | float, efforts: int = len(EFFORTS)) -> Judgement:
    """Raise the effort until the result agrees, or the computed answers agree far better with each other than with it.

    A right rule mostly passes at the first, cheapest step: an inexact integral does not hit its result by chance.
    """
    history: list[Array] = []
    for effort in EFFORTS[:efforts]:
        try:
            history.append(residuals(effort))
        except OutOfReach as obstacle:
            if effort >= _FEWEST_TO_BLAME:
                break
            if isinstance(obstacle, OverLimit) and effort > 1 and _beyond(history, tolerance, _MARGIN).any():
                raise Doubt(f"its result seems to differ from the definition's, but to be sure {obstacle}") from None
            raise
        slack = np.minimum(_change(*history[-2:]), _SETTLED) if effort else 0.0
        if _within(history[-1], tolerance + slack):
            return Judgement(Ruling.AGREES, effort)
        if len(history) >= _FEWEST_TO_BLAME:
            differs = _beyond(history, tolerance, _MARGIN)
            if differs[:-1].any():
                return Judgement(Ruling.DIFFERS, effort)
            if differs[-1] and _within(np.append(history[-1][:-1], np.nan), tolerance + _SETTLED):
                return Judgement(Ruling.CONSTANT_DIFFERS, effort)
    if _within(history[-1], tolerance + np.minimum(3 * _error(history), 5 * _SETTLED)):
        return Judgement(Ruling.AGREES, len(history) - 1)
    if _beyond(history, tolerance, _MARGIN / 4).any():
        raise Doubt("its result seems to differ from the definition's, but that integral is too rough to be sure")
    raise OutOfReach("the integral that defines its result does not converge well enough to compare")


def _within(residuals: Array, tolerance: Array | float) -> bool:
    return not np.isnan(residuals[:-1]).all() and not (abs(residuals) > tolerance).any()


def _beyond(history: list[Array], tolerance: Array | float, margin: float) -> Array:
    error, size = _error(history), abs(history[-1])
    return np.asarray((error < _ROUGH * size.clip(1, 1e12)) & (size > tolerance + margin * error))


def _error(history: list[Array]) -> Array:
    """An estimate for the latest residuals. One of them, or one step, can change little by luck."""
    last, *earlier = [_change(*pair) for pair in pairwise(history)][::-1]
    known = ~np.isnan(history[-1])
    error: Array = np.maximum(last, np.median(last[known]) if known.any() else np.inf)
    decay = np.where(error < _CONVERGED, 1e-3, 0.25)
    for steps, change in enumerate(earlier[:2], start=1):
        error = np.maximum(error, change.clip(max=abs(history[-1]).clip(1, 1e12)) * decay**steps)
    return error


def _change(before: Array, after: Array) -> Array:
    return np.where(before == after, 0.0, np.nan_to_num(abs(after - before), nan=np.inf, posinf=np.inf))
