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
        claimed, truth = (
            " and ".join(numbers(row.squeeze(), 3) for row in each) for each in self._both(outcome, effort)
        )
        return (
            f"a log-density whose slope and curvature at {numbers(self._centre.squeeze())} are {truth}, not {claimed}"
        )


class AtTheMode(_Tangent):
    """Laplace's sense, for a normal result, in units of its standard deviation."""

    def __init__(self, integrand: Integrand, outcome: Outcome) -> None:
        root = np.linalg.cholesky(np.atleast_2d(outcome.value.covariance))
        super().__init__(integrand, np.atleast_1d(outcome.value.mean), root.T, 0.1)

    def _gaps(self, claimed: Array, truth: Array) -> Array:
        return np.ravel(claimed - truth)


class AtTheCavity(_Tangent):
    """A site must touch the exact message where its own edge's input lies. Their product would show too little,
    since a concentrated input is hardly moved by any site.

    A bound or a linearisation has a curvature of its own, which counts only by its effect unless it is `curved`.
    """

    _SLOPE_WEIGHT = 4

    def __init__(self, integrand: Integrand, curved: bool) -> None:
        own, centre = integrand.case.cavity, np.ravel(integrand.case.cavity.mean)
        low, high = integrand.free[0].domain.bounds
        room = float(min(1, (centre - low).min(), (high - centre).min()))
        super().__init__(integrand, centre, np.eye(len(centre)), 5e-3 * room)
        self._unit_curvature = 0.1 if curved else 1 / np.ravel(own.variance).clip(1e-4)

    def _gaps(self, claimed: Array, truth: Array) -> Array:
        slopes = (claimed[0] - truth[0]) / np.maximum(abs(claimed[0]), np.sqrt(abs(claimed[1]))).clip(1)
        curvatures = (claimed[1] - truth[1]) / (abs(claimed[1]) + self._unit_curvature)
        return np.concatenate([self._SLOPE_WEIGHT * slopes, curvatures])
