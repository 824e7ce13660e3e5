"""Comparing a message with the natural gradient, which is the regression of the exact message's logarithm on the
sufficient statistics, under the target's own distribution."""

from functools import cache

import numpy as np

from mprules.audit.verification.checks.invoke import Outcome
from mprules.audit.verification.comparisons.calls import Call
from mprules.audit.verification.comparisons.residuals import Comparison, log_kernel
from mprules.audit.verification.comparisons.statistics import statistics_of
from mprules.audit.verification.report.reproduction import numbers
from mprules.numerics import point_sets
from mprules.numerics.tables import Array, OutOfReach, Table, cross, flatten, select
from mprules.rules.definition.integrand import NoAnswer

_REDUNDANT = 1e-10
"""A combination of statistics with this little variance is a constant."""
_NEGLIGIBLE_MASS = 1e-9


class NaturalGradient(Comparison):
    """Both log-densities' covariances with the statistics, once those are made uncorrelated and of unit variance."""

    def __init__(self, call: Call) -> None:
        super().__init__(call.integrand)
        # Marginals follow messages, so this is the marginal if the rule reads both.
        *_, self._own = (given for port, given in call.case.given() if port.block == call.case.targets)
        if (statistics := statistics_of(self._own)) is None:
            raise OutOfReach(f"a {type(self._own).__name__} has no mean parameters to take a gradient by")
        self._statistics = statistics
        self._grid = cache(self._grid_at)
        _, weights, centred, _ = self._grid(0)
        covariance = (centred.T * weights) @ centred
        spreads = np.sqrt(covariance.diagonal()).clip(_REDUNDANT)
        variances, axes = np.linalg.eigh(covariance / np.outer(spreads, spreads))
        self._whiten = axes[:, variances > _REDUNDANT] / np.sqrt(variances[variances > _REDUNDANT]) / spreads[:, None]

    def _grid_at(self, effort: int) -> tuple[Table, Array, Array, Array]:
        """Points, their weights, the centred statistics and the exact message's logarithm."""
        table, weights = point_sets.dense(self._own, self.integrand.free, effort)
        truth = self.integrand.log_values(table, effort)
        if weights[~(known := np.isfinite(truth))].sum() > _NEGLIGIBLE_MASS:
            raise NoAnswer
        table, weights = select(table, known), weights[known] / weights[known].sum()
        statistics = self._statistics(flatten(table, self.integrand.free))
        return table, weights, statistics - weights @ statistics, truth[known]

    def _both(self, outcome: Outcome, effort: int) -> Array:
        table, weights, centred, truth = self._grid(effort)
        centre = weights @ flatten(table, self.integrand.free)
        logs = np.array([log_kernel(outcome, cross(self.integrand.known, table), centre), truth])
        return np.asarray(((logs - (logs @ weights)[:, None]) * weights) @ centred @ self._whiten)

    def residuals(self, outcome: Outcome, effort: int) -> Array:
        claimed, truth = self._both(outcome, effort)
        gaps = (claimed - truth) / max(1.0, float(np.linalg.norm(truth)))
        return np.append(np.where(np.isfinite(claimed), gaps, np.inf), np.nan)

    def expected(self, outcome: Outcome, effort: int) -> str:
        claimed, truth = (numbers((self._whiten @ each).round(9), 4) for each in self._both(outcome, effort))
        return f"a gradient of {truth} by the mean parameters of its own edge, where the result's is {claimed}"
