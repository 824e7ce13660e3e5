"""Ways to measure a result against the right answer.

Each gives residuals: 0 for agreement, 1 for a gross difference, NaN where the right answer is not known. The last one
is that of the log scale, or of whatever constant goes with the result.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from mprules.audit.verification.checks.invoke import Outcome
from mprules.audit.verification.comparisons.fit_parameters import best_member
from mprules.audit.verification.report.reproduction import numbers, values_of
from mprules.distributions import MvNormalMeanCovariance, NormalMeanVariance
from mprules.numerics.joints import has_density, log_density_of
from mprules.numerics.point_sets import NORMALS
from mprules.numerics.tables import Array, Cloud, Table, cross, flatten, length, select
from mprules.rules.definition.integrand import Integrand, NoAnswer

_ITSELF = "a distribution"
_FAR = 20.0
"""Nats below the highest point, beyond which a definition's own rounding and underflow are not held against a rule."""


class Comparison(ABC):
    def __init__(self, integrand: Integrand) -> None:
        self.integrand = integrand

    @abstractmethod
    def residuals(self, outcome: Outcome, effort: int) -> Array: ...

    @abstractmethod
    def expected(self, outcome: Outcome, effort: int) -> str:
        """What the definition gives, in words."""

    def expected_constant(self, outcome: Outcome, effort: int) -> float:
        """The right value of what the last residual measures."""
        return math.nan


def relative(claimed: Any, expected: Any) -> Array:
    """In units of the claim, which is fixed: in those of the computed answer, its wildest errors would look alike."""
    difference = (claimed - expected) / np.where(np.isfinite(claimed), np.maximum(1, np.abs(claimed)), 1)
    return np.where(claimed == expected, 0.0, difference)


class Energies(Comparison):
    def __init__(self, integrand: Integrand) -> None:
        super().__init__(integrand)
        self.energies: dict[int, float] = {}

    def residuals(self, outcome: Outcome, effort: int) -> Array:
        if effort not in self.energies:
            self.energies[effort] = self.integrand.energy(effort)
        if not math.isfinite(self.energies[effort]) or (outcome.value == math.inf and self.integrand.leaves_support()):
            raise NoAnswer
        return np.append(relative(outcome.value, self.energies[effort]), math.nan)

    def expected(self, outcome: Outcome, effort: int) -> str:
        return numbers(self.energies[effort])


class LogDensities(Comparison):
    """The result's log-density at some points against the integral there, both taken relative to one of them."""

    def __init__(self, integrand: Integrand, points: Table, more_points: Callable[[int], Table]) -> None:
        super().__init__(integrand)
        self._points, self._more_points = points, more_points
        self._truths: dict[int, Array] = {}
        self._anchor: int | None = None
        self._is_integral = any(not variable.domain.discrete for variable in integrand.hidden)

    def truth(self, effort: int) -> Array:
        if effort not in self._truths:
            self._truths[effort] = self.integrand.log_values(self._points, effort)
        if not np.isfinite(self._truths[effort]).any():
            raise NoAnswer
        return self._truths[effort]

    def claimed(self, outcome: Outcome, points: Table) -> Array:
        if isinstance(outcome.value, NORMALS) and not has_density(outcome.value, outcome.variables):
            return np.full(length(points), -np.inf)
        return log_density_of(outcome.value, outcome.variables, cross(self.integrand.known, points))

    def residuals(self, outcome: Outcome, effort: int) -> Array:
        truth, claimed = self.truth(effort), self.claimed(outcome, self._points)
        truth = np.where(truth < np.inf, truth, np.nan)
        both = np.isfinite(truth) & np.isfinite(claimed)
        if self._anchor is None or not both[self._anchor]:
            self._anchor = int(np.argmax(np.where(both if both.any() else np.isfinite(truth), truth, -np.inf)))
        anchor = self._anchor
        depth = truth - np.nanmax(truth)
        height = claimed - np.where(np.isnan(truth) | ~np.isfinite(claimed), -np.inf, claimed).max()
        residuals = relative(claimed - claimed[anchor], truth - truth[anchor])
        residuals[np.isfinite(truth) & ~np.isfinite(claimed)] = np.inf
        residuals[np.isneginf(truth)] = np.where(np.isneginf(claimed), 0.0, np.inf)[np.isneginf(truth)]
        # An integral can miss a sliver of mass, and at extreme scales a definition can underflow anywhere.
        trusted = np.inf if self.integrand.case.style.is_extreme else -3 if self._is_integral else -_FAR
        doubtful = np.where(np.isneginf(truth), ~(height > trusted), ~(depth > -_FAR) & ~(height > -_FAR))
        residuals[np.isnan(truth) | (doubtful & ~(abs(residuals) < 1e-6))] = np.nan
        informative = ~np.isnan(residuals) & (both | (residuals != 0) | all(v.domain.discrete for v in self._points))
        if informative.sum() < min(2, length(self._points)):
            raise NoAnswer
        scale = math.nan if outcome.logscale is None else relative(outcome.logscale, truth[anchor] - claimed[anchor])
        return np.append(residuals, scale)

    def expected_constant(self, outcome: Outcome, effort: int) -> float:
        return float((self.truth(effort) - self.claimed(outcome, self._points))[self._anchor])

    def expected(self, outcome: Outcome, effort: int) -> str:
        if member := best_member(self.integrand, outcome, self._more_points, effort):
            return member
        worst, anchor = int(np.nanargmax(abs(self.residuals(outcome, effort)[:-1]))), self._anchor
        truth, claimed = self.truth(effort), self.claimed(outcome, self._points)
        at, beside = (values_of(select(self._points, row)) for row in (worst, anchor))
        if not np.isfinite(truth[worst] - claimed[worst]):
            words = [
                "zero" if each[worst] == -np.inf else "NaN" if np.isnan(each[worst]) else "positive"
                for each in (truth, claimed)
            ]
            return f"a density that is {words[0]} at {at}, where the result's is {words[1]}"
        return (
            f"a log-density that changes by {numbers(truth[worst] - truth[anchor])} from {beside} to {at}, "
            f"where the result's changes by {numbers(claimed[worst] - claimed[anchor])}"
        )


Weighed = tuple[Cloud, float]
"""A normalised distribution, and a constant that goes with it, NaN if there is none."""


class Moments(Comparison):
    """The expectations of standardised powers, along each axis and some other directions; or of given `statistics`."""

    def __init__(
        self,
        integrand: Integrand,
        truth: Callable[[int], Weighed],
        claim: Callable[[Outcome, int], Weighed],
        order: int,
        subject: str | None = None,
        statistics: Callable[[Array], Array] | None = None,
    ) -> None:
        super().__init__(integrand)
        self._truth, self._claim, self._order, self._subject = truth, claim, order, subject or _ITSELF
        self._statistics = statistics or self._projections
        self._truths: dict[int, Weighed] = {}
        self._standard: tuple[Array, Array] | None = None

    def truth(self, effort: int) -> Weighed:
        if effort not in self._truths:
            self._truths[effort] = self._truth(effort)
        return self._truths[effort]

    @staticmethod
    def _projections(values: Array) -> Array:
        size = values.shape[1]
        return np.hstack([values, values @ np.random.default_rng(0).normal(size=(size, 3 * (size > 1)))])

    def _values(self, cloud: Cloud) -> Array:
        return flatten(cloud.table, self.integrand.case.targets)

    def _moments(self, cloud: Cloud) -> Array:
        features, weights = self._statistics(self._values(cloud)), cloud.weights
        if self._standard is None:
            centre = weights @ features
            spread = np.sqrt(abs(weights @ (features - centre) ** 2))
            if all(variable.domain.discrete for variable in self.integrand.free):
                spread = spread.clip(0.5)
            size = 1 + abs(centre)
            self._standard = centre, np.where(spread > 1e-6 * size, spread, 1e-2 * size)
        standard = (features - self._standard[0]) / self._standard[1]
        return np.concatenate([weights @ standard**power for power in range(1, self._order + 1)])

    def residuals(self, outcome: Outcome, effort: int) -> Array:
        (claimed, constant), (truth, right_constant) = self._claim(outcome, effort), self.truth(effort)
        return np.append(relative(self._moments(claimed), self._moments(truth)), relative(constant, right_constant))

    def expected_constant(self, outcome: Outcome, effort: int) -> float:
        offset = self.truth(effort)[1] - self._claim(outcome, effort)[1]
        return self.truth(effort)[1] if outcome.logscale is None else outcome.logscale + offset

    def expected(self, outcome: Outcome, effort: int) -> str:
        right, claimed = (self._summary(cloud) for cloud, _ in (self.truth(effort), self._claim(outcome, effort)))
        if right.startswith("PointMass"):
            return right
        if right == claimed:
            return f"{self._subject} with {right}, as the result has, but of another shape"
        is_shown = self._subject == _ITSELF and isinstance(outcome.value, NormalMeanVariance | MvNormalMeanCovariance)
        return f"{self._subject} with {right}" + ("" if is_shown else f", not {claimed}")

    def _summary(self, cloud: Cloud) -> str:
        values, weights = self._values(cloud), cloud.weights
        mean = weights @ values
        covariance = ((values - mean).T * weights) @ (values - mean)
        covariance[abs(covariance) < 1e-12 * (1 + mean @ mean)] = 0
        if not covariance.any() and len(targets := self.integrand.case.targets) == 1:
            return f"PointMass({numbers(mean.reshape(targets[0].shape))})"
        if len(mean) == 1:
            return f"mean {numbers(mean[0])} and variance {numbers(covariance[0, 0])}"
        return f"mean {numbers(mean)} and covariance {numbers(covariance)}"
