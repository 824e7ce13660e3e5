"""Ways to measure a result against the right answer.

Each gives residuals: 0 for agreement, 1 for a gross difference, NaN where the right answer is not known. The last one
is that of the log scale, or of whatever constant goes with the result.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cache, partial

import numpy as np

from mprules.audit.verification.checks.invoke import Outcome
from mprules.audit.verification.comparisons.fit_parameters import best_member
from mprules.audit.verification.comparisons.trial_points import trial_points
from mprules.audit.verification.report.reproduction import literal, numbers, values_of
from mprules.distributions import MvNormalMeanCovariance, NormalMeanVariance
from mprules.distributions.draws import Draw
from mprules.numerics.adapters import NORMALS
from mprules.numerics.joints import has_density, log_density_of
from mprules.numerics.tables import Array, Cloud, Table, cross, embedded, flatten, length, select
from mprules.rules.definition.integrand import Integrand, NoAnswer

_FAR_TAIL = 20.0
"""Nats below the peak, beyond which a definition's own rounding and underflow are not held against a rule."""
BULK = 3.0
"""Nats below the peak within which no integral, and no sampler, can miss the mass."""
_EQUAL = 1e-6
"""A residual this small is agreement, even at a point where a larger one would prove nothing."""
_NO_SPREAD, _UNIT_WITHOUT_SPREAD, _LEAST_DISCRETE_UNIT = 1e-6, 1e-2, 0.5
"""A moment's unit is its feature's standard deviation. The first two are relative to the feature's size."""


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


def relative(claimed: Array | float, expected: Array | float) -> Array:
    """The difference over the size of the claim. Over that of the computed answer, each wild integral would give -1."""
    difference = (claimed - expected) / np.where(np.isfinite(claimed), np.maximum(1, np.abs(claimed)), 1)
    return np.where(claimed == expected, 0.0, difference)


def log_kernel(outcome: Outcome, table: Table, about: Array) -> Array:
    """The result's log-density up to a constant, with all its digits near the values `about`. A normal's own loses
    them far from its mean, and that of an all but flat site is very far."""
    result = outcome.value
    if not isinstance(result, NORMALS) or not has_density(result, outcome.variables):
        return log_density_of(result, outcome.variables, table)
    steps, precision = flatten(table, outcome.variables) - about, np.atleast_2d(result.precision)
    return np.asarray(
        steps @ (np.ravel(result.weighted_mean) - precision @ about) - (steps @ precision * steps).sum(1) / 2
    )


class Energies(Comparison):
    def __init__(self, integrand: Integrand) -> None:
        super().__init__(integrand)
        self.truth = cache(integrand.energy)

    def residuals(self, outcome: Outcome, effort: int) -> Array:
        if not math.isfinite(self.truth(effort)) or (outcome.value == math.inf and self.integrand.leaves_support()):
            raise NoAnswer
        return np.append(relative(outcome.value, self.truth(effort)), math.nan)

    def expected(self, outcome: Outcome, effort: int) -> str:
        return numbers(self.truth(effort))


class LogDensities(Comparison):
    """The result's log-density at some points against the integral there, both taken relative to one of them."""

    def __init__(self, integrand: Integrand, outcome: Outcome, draw: Draw) -> None:
        super().__init__(integrand)
        self._more_points = partial(trial_points, integrand, outcome, draw)
        self._points = self._more_points(3 if integrand.hidden else 5)
        self._log_values = cache(partial(integrand.log_values, self._points))
        self._anchor: int | None = None
        # Where the definition gives zero and the result does not, that counts only this many nats from the result's
        # peak: an integral can miss a sliver of mass, and at extreme scales a definition can underflow anywhere.
        is_integral = any(not variable.domain.discrete for variable in integrand.hidden)
        self._zeros_count_within = -np.inf if draw.style.is_extreme else BULK if is_integral else _FAR_TAIL

    def truth(self, effort: int) -> Array:
        if not np.isfinite(logs := self._log_values(effort)).any():
            raise NoAnswer
        return logs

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
        residuals = relative(claimed - claimed[anchor], truth - truth[anchor])
        residuals[np.isfinite(truth) & ~np.isfinite(claimed)] = np.inf
        residuals[np.isneginf(truth)] = np.where(np.isneginf(claimed), 0.0, np.inf)[np.isneginf(truth)]
        true_depth = np.nanmax(truth) - truth
        claimed_depth = np.where(~np.isnan(truth) & np.isfinite(claimed), claimed, -np.inf).max() - claimed
        near_a_peak = (true_depth < _FAR_TAIL) | (claimed_depth < _FAR_TAIL)
        trusted = np.where(np.isneginf(truth), claimed_depth < self._zeros_count_within, near_a_peak)
        counts = ~np.isnan(truth) & (trusted | (abs(residuals) < _EQUAL))
        residuals[~counts] = np.nan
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
            logs = truth[worst], claimed[worst]
            words = ["zero" if log == -np.inf else "NaN" if np.isnan(log) else "positive" for log in logs]
            return f"a density that is {words[0]} at {at}, where the result's is {words[1]}"
        return (
            f"a log-density that changes by {numbers(truth[worst] - truth[anchor])} from {beside} to {at}, "
            f"where the result's changes by {numbers(claimed[worst] - claimed[anchor])}"
        )


ScaledCloud = tuple[Cloud, float]
"""A distribution as weighted points, and its log scale or entropy; NaN where neither is compared."""


class Moments(Comparison):
    """Standardised moments of the result, or of its product with `reference`: along each axis and some other
    directions, or else of the given `statistics`."""

    def __init__(
        self,
        integrand: Integrand,
        truth: Callable[[int], ScaledCloud],
        claim: Callable[[Outcome, int], ScaledCloud],
        order: int,
        reference: object = None,
        statistics: Callable[[Array], Array] | None = None,
    ) -> None:
        super().__init__(integrand)
        self.truth, self.claim, self._order, self._reference = cache(truth), claim, order, reference
        self._statistics = statistics or self._projections
        self._centre_and_unit: tuple[Array, Array] | None = None

    @staticmethod
    def _projections(values: Array) -> Array:
        size = values.shape[1]
        return np.hstack([values, values @ np.random.default_rng(0).normal(size=(size, 3 * (size > 1)))])

    def _values(self, cloud: Cloud) -> Array:
        return embedded(cloud.table, self.integrand.targets)

    def _standardised(self, cloud: Cloud) -> Array:
        features, weights = self._statistics(self._values(cloud)), cloud.weights
        if self._centre_and_unit is None:
            centre = weights @ features
            spread = np.sqrt(abs(weights @ (features - centre) ** 2))
            if all(variable.domain.discrete for variable in self.integrand.free):
                spread = spread.clip(_LEAST_DISCRETE_UNIT)
            size = 1 + abs(centre)
            self._centre_and_unit = centre, np.where(spread > _NO_SPREAD * size, spread, _UNIT_WITHOUT_SPREAD * size)
        return np.asarray((features - self._centre_and_unit[0]) / self._centre_and_unit[1])

    def _moments(self, cloud: Cloud) -> Array:
        standard = self._standardised(cloud)
        return np.concatenate([cloud.weights @ standard**power for power in range(1, self._order + 1)])

    def residuals(self, outcome: Outcome, effort: int) -> Array:
        (claimed, constant), (truth, right_constant) = self.claim(outcome, effort), self.truth(effort)
        return np.append(relative(self._moments(claimed), self._moments(truth)), relative(constant, right_constant))

    def least_scatter(self, scatter: Array) -> Array:
        """What a sampler's residuals must scatter by, given the scatter of its means. A heavy tail makes a variance
        rest on draws so rare that a few runs never see them."""
        if self._order != 2:
            return scatter
        cloud, count = self.truth(1)[0], len(scatter) // 2
        kurtosis = cloud.weights @ self._standardised(cloud) ** 4
        return np.fmax(scatter, np.r_[scatter[:count], scatter[:count] * np.sqrt((kurtosis - 1).clip(0)), np.nan])

    def expected_constant(self, outcome: Outcome, effort: int) -> float:
        offset = self.truth(effort)[1] - self.claim(outcome, effort)[1]
        return self.truth(effort)[1] if outcome.logscale is None else outcome.logscale + offset

    def expected(self, outcome: Outcome, effort: int) -> str:
        right, claimed = (self._summary(cloud) for cloud, _ in (self.truth(effort), self.claim(outcome, effort)))
        if right.startswith("PointMass"):
            return right
        subject = "a distribution" if self._reference is None else f"a product with {literal(self._reference, 6)}"
        if right == claimed:
            return f"{subject} with {right}, as the result has, but of another shape"
        is_shown = self._reference is None and isinstance(outcome.value, NormalMeanVariance | MvNormalMeanCovariance)
        return f"{subject} with {right}" + ("" if is_shown else f", not {claimed}")

    def _summary(self, cloud: Cloud) -> str:
        values, weights = self._values(cloud), cloud.weights
        mean = weights @ values
        covariance = ((values - mean).T * weights) @ (values - mean)
        covariance[abs(covariance) < 1e-12 * (1 + mean @ mean)] = 0
        if not covariance.any() and len(targets := self.integrand.targets) == 1:
            return f"PointMass({numbers(cloud.table[targets[0]][weights.argmax()])})"
        return in_words(mean, covariance)


def in_words(mean: Array, covariance: Array, digits: int = 6) -> str:
    if len(mean) == 1:
        return f"mean {numbers(mean[0], digits)} and variance {numbers(covariance[0, 0], digits)}"
    return f"mean {numbers(mean, digits)} and covariance {numbers(covariance, digits)}"
