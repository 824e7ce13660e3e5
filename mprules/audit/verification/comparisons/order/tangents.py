"""The order of a message's slope and curvature: a site's about its cavity, and Laplace's method's at its mode.

No site moves a narrow cavity far, so comparing their products would show too little.
"""

from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from mprules.audit.verification.comparisons.calls import Call, Miss
from mprules.audit.verification.comparisons.order.ladder import SPREADS, Gaps, Ladder
from mprules.audit.verification.comparisons.residuals import log_kernel
from mprules.audit.verification.report.reproduction import numbers
from mprules.integration.methods import normal_rule
from mprules.numerics.tables import Array, OutOfReach, cross, split
from mprules.rules.definition.integrand import NoAnswer

_FLAT_DIRECTION = 1e-10
_LEAST_UNIT = 0.05
"""Nats over one ordinary standard deviation. A weaker site is measured against this."""
_STEP_AT_MODE = 0.01
_ROUNDING = 4 * np.finfo(float).eps


class Tangent(NamedTuple):
    """A log-density's gradient and negated Hessian, averaged over a small region."""

    slope: Array
    curvature: Array

    def __str__(self) -> str:
        return f"slope {numbers(self.slope.squeeze())} and curvature {numbers(-self.curvature.squeeze())}"


class Region:
    """The points of a normal about `centre`. The columns of `axes` are a square root of its covariance."""

    def __init__(self, centre: Any, covariance: Any) -> None:
        variances, directions = np.linalg.eigh(np.atleast_2d(covariance))
        kept = variances > _FLAT_DIRECTION * variances[-1]
        self.centre, self.axes = np.ravel(centre), directions[:, kept] * np.sqrt(variances[kept])

    def logs(self, call: Call, standard: Array, effort: int) -> Iterator[Array]:
        """The result's log-density at these points, and then the exact message's."""
        points = split(self.centre + standard @ self.axes.T, call.integrand.free)
        yield log_kernel(call.outcome, cross(call.integrand.known, points), self.centre)
        yield call.integrand.log_values(points, effort)

    def tangent(self, logs: Array) -> Tangent:
        """By Stein's lemma, from a log-density at the points of `normal_rule`."""
        z, weights = normal_rule(self.axes.shape[1])
        weighted, back = weights * (logs - logs[0]), np.linalg.pinv(self.axes)
        hessian = (z.T * weighted) @ z - weighted.sum() * np.eye(z.shape[1])
        return Tangent(weighted @ z @ back, -back.T @ hessian @ back)

    def tangents(self, call: Call, effort: int) -> tuple[Tangent, Tangent, float]:
        """The result's and the exact one, and the rounding error of the logarithms behind them."""
        claimed, truth = self.logs(call, normal_rule(self.axes.shape[1])[0], effort)
        if not np.isfinite(truth).all():
            raise NoAnswer
        if not np.isfinite(claimed).all():
            raise Miss(call, f": its density is zero near {numbers(self.centre.squeeze())}, but the exact one is not")
        return self.tangent(claimed), self.tangent(truth), _ROUNDING * float(abs(truth).max())


def cavity_region(call: Call) -> Region:
    return Region(call.integrand.cavity.mean, call.integrand.cavity.covariance)


def require_site(ladder: Ladder, order: int, instead: Callable[[Call], tuple[Array, Array]] | None = None) -> None:
    """Order 1 is the exact slope and a finite curvature. Order 2 adds the exact curvature, and the slope's change with
    the inputs' variance. `instead` gives another slope and curvature to compare with."""

    @cache
    def both(index: int, effort: int) -> tuple[Tangent, Tangent, float]:
        claimed, truth, rounding = cavity_region(call := ladder.rung(index)).tangents(call, effort)
        return claimed, Tangent(*instead(call)) if instead else truth, rounding

    def gaps(rungs: range, effort: int) -> Gaps:
        axes, last = cavity_region(ladder.rung(0)).axes / SPREADS[0], both(rungs[-1], effort)[1]
        unit = max(_LEAST_UNIT, abs(last.slope @ axes).max(), abs(axes.T @ last.curvature @ axes).max())
        rows, roundings = [], []
        for index in rungs:
            (claimed, truth, rounding), spread = both(index, effort), SPREADS[index]
            curvatures = np.ravel(axes.T @ (claimed.curvature - truth.curvature) @ axes) * spread**2
            rows.append(np.append((claimed.slope - truth.slope) @ axes, curvatures))
            roundings.append(np.repeat([rounding / spread, rounding], [axes.shape[1], len(curvatures)]))
        powers = np.repeat([0, 1] if order == 1 else [2, 2], [axes.shape[1], axes.shape[1] ** 2])
        return Gaps(np.array(rows) / unit, powers, np.array(roundings) / unit)

    def describe(index: int, effort: int) -> str:
        claimed, truth, _ = both(index, effort)
        return f"a log-density with {truth} about the mean on its own edge, not {claimed}"

    ladder.require(gaps, describe)


def require_laplace(ladder: Ladder) -> None:
    """The result must have the exact slope and curvature at its own mode, in units of its standard deviation."""

    def region(index: int) -> Region:
        result = ladder.rung(index).outcome.value
        try:
            return Region(result.mode, result.covariance * _STEP_AT_MODE**2)
        except (AttributeError, ValueError, NotImplementedError):
            raise OutOfReach("its result has no mode to compare the slope at") from None

    both = cache(lambda index, effort: region(index).tangents(ladder.rung(index), effort))

    def gaps(rungs: range, effort: int) -> Gaps:
        rows = []
        for index in rungs:
            (claimed, truth, _), axes = both(index, effort), region(index).axes / _STEP_AT_MODE
            rows.append(
                np.append((claimed.slope - truth.slope) @ axes, axes.T @ (claimed.curvature - truth.curvature) @ axes)
            )
        return Gaps(np.array(rows), 0)

    def describe(index: int, effort: int) -> str:
        claimed, truth, _ = both(index, effort)
        return f"a log-density with {truth} at the result's mode, not {claimed}"

    ladder.require(gaps, describe)
