"""Judging a rule that draws random numbers, by the average and the scatter of several runs."""

from collections.abc import Callable

import numpy as np

from mprules.audit.verification.checks.invoke import Outcome
from mprules.audit.verification.comparisons.judgement import FEWER_EFFORTS, Judgement, Ruling, judge
from mprules.audit.verification.comparisons.moments import Moments
from mprules.audit.verification.comparisons.residuals import BULK, Comparison, LogDensities
from mprules.numerics.tables import Array, OutOfReach
from mprules.rules.definition.integrand import NoAnswer

_RUNS = ((4, 1.0), (16, 1.0), (64, 1.5))
"""How many times a sampler is run, and by how many standard deviations of one run their average may be off."""
_MOST_SCATTER, _MOST_SCATTER_OF_DENSITY = 0.6, 0.15
_TOO_NOISY = "its sampling error is too large to compare anything"


def within_scatter(comparison: Comparison, rerun: Callable[[int], Outcome], tolerance: float) -> Judgement:
    """The average of a few runs must lie within the scatter of one. A failure is confirmed on many more."""
    outcomes: list[Outcome] = []
    for runs, scatters in _RUNS:
        outcomes += [rerun(seed) for seed in range(len(outcomes), runs)]
        try:
            judgement = _judge_runs(comparison, outcomes, scatters, tolerance)
        except OutOfReach:
            if runs == _RUNS[-1][0]:
                raise
        else:
            if judgement.ruling is Ruling.AGREES:
                break
    return judgement


def _judge_runs(comparison: Comparison, outcomes: list[Outcome], scatters: float, tolerance: float) -> Judgement:
    def each(effort: int) -> Array:
        return np.array([comparison.residuals(outcome, effort) for outcome in outcomes])

    first = each(0)
    scatter = np.where((first == first[0]).all(0), 0.0, first.std(0, ddof=1))
    if isinstance(comparison, Moments):
        scatter = comparison.least_scatter(scatter)
    # Far in a tail an estimate rests on a few lucky samples, and its scatter says little of its error.
    is_steady = scatter < (_MOST_SCATTER_OF_DENSITY if isinstance(comparison, LogDensities) else _MOST_SCATTER)
    if isinstance(comparison, LogDensities):
        is_steady[:-1] &= comparison.truth(0) > np.nanmax(comparison.truth(0)) - BULK
        if is_steady.sum() < 2:
            raise NoAnswer(_TOO_NOISY)  # The points missed the bulk of the density, and another draw may not.
    if not is_steady.any():
        raise OutOfReach(_TOO_NOISY)

    def average(effort: int) -> Array:
        return np.where(is_steady, (each(effort) if effort else first).mean(0), np.nan)

    return judge(average, np.where(is_steady, scatters * scatter + tolerance, 0.0), FEWER_EFFORTS)
