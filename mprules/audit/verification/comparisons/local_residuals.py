"""Comparing the slope and curvature of log-densities at one point, which is what a local approximation promises."""

from abc import abstractmethod

import numpy as np

from mprules.audit.verification.checks.invoke import Outcome
from mprules.audit.verification.comparisons.residuals import Comparison
from mprules.audit.verification.report.reproduction import numbers
from mprules.numerics.joints import log_density_of
from mprules.numerics.tables import Array, cross, split
from mprules.rules.definition.integrand import Integrand


class _Tangent(Comparison):
    """Derivatives at `centre` along each row of `axes`, by differences over `step` times that row."""

    def __init__(self, integrand: Integrand, centre: Array, axes: Array, step: float) -> None:
        super().__init__(integrand)
        self._centre, self._step = centre, step
        self._points = split(centre + step * np.vstack([np.zeros(len(axes)), axes, -axes]), integrand.free)

    def _derivatives(self, logs: Array) -> Array:
        up, down = np.split(logs[1:] - logs[0], 2)
        return np.array([(up - down) / (2 * self._step), (up + down) / self._step**2])

    def _both(self, outcome: Outcome, effort: int) -> tuple[Array, Array]:
        claimed = log_density_of(outcome.value, outcome.variables, cross(self.integrand.known, self._points))
        return self._derivatives(claimed), self._derivatives(self.integrand.log_values(self._points, effort))

    @abstractmethod
    def _gaps(self, claimed: Array, truth: Array) -> Array: ...

    def residuals(self, outcome: Outcome, effort: int) -> Array:
        return np.append(self._gaps(*self._both(outcome, effort)), np.nan)

    def expected(self, outcome: Outcome, effort: int) -> str:
        claimed, truth = (" and ".join(numbers(r.squeeze(), 3) for r in rows) for rows in self._both(outcome, effort))
        centre = numbers(self._centre.squeeze())
        return f"a log-density whose slope and curvature at {centre} are {truth}, not {claimed}"


class AtTheMode(_Tangent):
    """A normal result must be the Laplace approximation. Derivatives are in units of its standard deviation."""

    def __init__(self, integrand: Integrand, outcome: Outcome) -> None:
        root = np.linalg.cholesky(np.atleast_2d(outcome.value.covariance))
        super().__init__(integrand, np.atleast_1d(outcome.value.mean), root.T, 0.1)

    def _gaps(self, claimed: Array, truth: Array) -> Array:
        return np.ravel(claimed - truth)


class AtTheCavity(_Tangent):
    """A site must have the exact message's slope at the cavity's mean. Comparing their products with the cavity
    would show too little, since no site moves a narrow cavity far.

    The curvature must match too if the rule is `curved`. That of a bound or a linearisation may differ, and is
    measured against the cavity's precision.
    """

    _SLOPE_WEIGHT, _UNIT_CURVATURE, _LEAST_VARIANCE = 4, 0.1, 1e-4

    def __init__(self, integrand: Integrand, curved: bool) -> None:
        cavity, centre = integrand.cavity, np.ravel(integrand.cavity.mean)
        low, high = integrand.free[0].domain.bounds
        room = float(min(1, (centre - low).min(), (high - centre).min()))
        super().__init__(integrand, centre, np.eye(len(centre)), 5e-3 * room)
        self._unit = self._UNIT_CURVATURE if curved else 1 / np.ravel(cavity.variance).clip(self._LEAST_VARIANCE)

    def _gaps(self, claimed: Array, truth: Array) -> Array:
        slopes = (claimed[0] - truth[0]) / np.maximum(abs(claimed[0]), np.sqrt(abs(claimed[1]))).clip(1)
        curvatures = (claimed[1] - truth[1]) / (abs(claimed[1]) + self._unit)
        return np.concatenate([self._SLOPE_WEIGHT * slopes, curvatures])
