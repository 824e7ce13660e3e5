"""The order of an energy, and of a result's mean and covariance."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np

from mprules.audit.verification.comparisons import choose
from mprules.audit.verification.comparisons.calls import Call, Miss
from mprules.audit.verification.comparisons.distance import (
    difference,
    joint_entries,
    leaves_improper,
    mean_and_covariance,
)
from mprules.audit.verification.comparisons.moments import in_words
from mprules.audit.verification.comparisons.order.ladder import SPREADS, Gaps, Ladder
from mprules.audit.verification.comparisons.residuals import Energies
from mprules.audit.verification.report.reproduction import numbers
from mprules.distributions import PointMass, prod
from mprules.numerics.adapters import NORMALS
from mprules.numerics.tables import Array

Moments = tuple[Array, Array]
_ROUNDING = 2 * np.finfo(float).eps
_NARROWS = 0.5
"""A variance that falls below this share of itself from one rung to the next vanishes with the inputs'."""
_TOKEN_VARIANCE = 1e-4
"""Of the cavity's, on the first rung."""
_LEAST_SHARE_OF_CAVITY = 1e-2
"""An observation can leave no spread at all, so errors are measured against no less of the cavity's."""


def require_energy(ladder: Ladder, order: int) -> None:
    energies = cache(lambda index: Energies(ladder.rung(index).integrand))

    def gaps(rungs: range, effort: int) -> Gaps:
        for index in rungs:
            energies(index).residuals(ladder.rung(index).outcome, effort)
        truth = np.array([[energies(index).truth(effort)] for index in rungs])
        claimed = np.array([[ladder.rung(index).outcome.value] for index in rungs])
        # The unit is a nat, or the energy's own change with the inputs' variance if that is more.
        unit = max(1.0, abs(truth[0, 0] - truth[1, 0]) / SPREADS[rungs[0]] ** 2)
        return Gaps((claimed - truth) / unit, order, _ROUNDING * abs(truth) / unit)

    ladder.require(gaps, lambda index, effort: numbers(energies(index).truth(effort), 9))


def require_moments(
    ladder: Ladder, order: int, reference: Any, has_slope: bool, instead: Callable[[Call], Moments] | None = None
) -> None:
    """The mean must be right to the order, and so must a covariance that vanishes with the inputs' to its own.

    One that does not vanish must have the right term in their variance if `has_slope`. The moments are those of the
    product with the cavity or `reference`, and are compared with the exact ones or with what `instead` gives.
    """

    def weight(call: Call) -> Any:
        cavity = call.integrand.cavity
        return reference if cavity is None or isinstance(cavity, PointMass) else cavity

    @cache
    def both(index: int, effort: int) -> tuple[Moments, Moments]:
        call = ladder.rung(index)
        result, by = call.outcome.value, weight(call)
        if leaves_improper(result, by):
            raise Miss(call, ": its product with the message on its own edge is improper" if by else ": it is improper")
        exact = choose.by_moments(call.integrand, call.outcome, ladder.caller.draw, 2, by)
        if _stands_for_a_point(ladder.rung(0)):
            result = PointMass(result.mean)
        claimed = _closed_form(result, by) or mean_and_covariance(
            exact.claim(call.outcome, effort)[0], call.case.targets
        )
        return claimed, instead(call) if instead else mean_and_covariance(exact.truth(effort)[0], call.case.targets)

    def gaps(rungs: range, effort: int) -> Gaps:
        call = ladder.rung(rungs[-1])
        claimed, truth = zip(*(both(index, effort) for index in rungs), strict=True)
        means, covariances = (np.array(each) for each in zip(*truth, strict=True))
        variances = abs(covariances.diagonal(axis1=1, axis2=2))
        wide, narrow = SPREADS[rungs[-2:]] ** 2
        unit = np.sqrt(variances[-1] + abs(variances[-2] - variances[-1]) / (wide - narrow))
        if isinstance(cavity := call.integrand.cavity, NORMALS):
            unit = np.maximum(unit, _LEAST_SHARE_OF_CAVITY * np.sqrt(np.ravel(cavity.variance) / narrow))
        unit = np.where(unit * SPREADS[rungs[-1]] > 4 * _ROUNDING * abs(means[-1]), unit, 1.0)
        vanishes = variances[-1] <= _NARROWS * variances[-2]
        # A stochastic node moves a narrow input's mean by its variance times the slope of the likelihood.
        is_pulled = (
            vanishes & (not call.integrand.is_deterministic) & (weight(call) is not None or len(call.case.targets) > 1)
        )
        covariance_powers = np.where(vanishes[:, None] | vanishes | has_slope, 2, 1)
        covariance_powers[~joint_entries(call.outcome, call.integrand)] = -1
        mean_errors = difference(np.array([mean for mean, _ in claimed]), means, call.case.targets) / unit
        covariance_errors = (np.array([each for _, each in claimed]) - covariances) / np.outer(unit, unit)
        rounding = _ROUNDING * abs(means) / unit
        products = rounding[:, :, None] * (np.sqrt(variances) / unit)[:, None, :]
        return Gaps(
            np.hstack([mean_errors, covariance_errors.reshape(len(rungs), -1)]),
            np.append(np.where(is_pulled, 2, order), covariance_powers),
            np.hstack([rounding, (products + products.mT).reshape(len(rungs), -1)]),
        )

    def describe(index: int, effort: int) -> str:
        claimed, truth = (in_words(*each, digits=8) for each in both(index, effort))
        subject = "a distribution" if weight(ladder.rung(index)) is None else "a product with the cavity"
        return f"{subject} with {truth}, not {claimed}"

    ladder.require(gaps, describe)


def _stands_for_a_point(call: Call) -> bool:
    """Whether the message from an observed output is a normal with a token variance, which finer rungs would feel."""
    result, cavity = call.outcome.value, call.integrand.cavity
    if not (call.integrand.is_constrained and isinstance(result, NORMALS) and isinstance(cavity, NORMALS)):
        return False
    return result.is_proper and bool(np.all(result.variance < _TOKEN_VARIANCE * cavity.variance))


def _closed_form(result: Any, reference: Any) -> Moments | None:
    with suppress(NotImplementedError, ValueError, TypeError):
        product = result if reference is None or isinstance(result, PointMass) else prod(reference, result)
        if isinstance(product, (*NORMALS, PointMass)):
            mean = np.ravel(product.mean)
            return mean, np.zeros(2 * mean.shape) if isinstance(product, PointMass) else np.atleast_2d(
                product.covariance
            )
    return None
