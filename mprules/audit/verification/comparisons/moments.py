"""Measuring a result by its moments, in units of the right answer's own spread."""

from collections.abc import Callable
from functools import cache

import numpy as np

from mprules.audit.verification.checks.invoke import Outcome
from mprules.audit.verification.comparisons.residuals import (
    MOST_ROUNDING,
    ROUNDING,
    Comparison,
    beyond_rounding,
    relative,
)
from mprules.audit.verification.report.reproduction import literal, numbers
from mprules.distributions import MvNormalMeanCovariance, NormalMeanVariance
from mprules.numerics.tables import (
    Array,
    Cloud,
    OutOfReach,
    embedded,
    select,
)
from mprules.rules.definition.integrand import Integrand

_NO_SPREAD, _UNIT_WITHOUT_SPREAD, _LEAST_DISCRETE_UNIT = 1e-6, 1e-2, 0.5
"""A moment's unit is its feature's standard deviation. The first two are relative to the feature's scale."""
_LARGEST_USUAL_SIZE = 100.0
_DIGITS = 6
_NUDGE, _NUDGES = 1e-3, 3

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
        self._frame: tuple[Array, Array] | None = None

    @staticmethod
    def _projections(values: Array) -> Array:
        size = values.shape[1]
        return np.hstack([values, values @ np.random.default_rng(0).normal(size=(size, 3 * (size > 1)))])

    def _values(self, cloud: Cloud) -> Array:
        return embedded(cloud.table, self.integrand.targets)

    def _standardised(self, cloud: Cloud) -> Array:
        centre, unit = self._centre_and_unit(cloud)
        return np.asarray((self._statistics(self._values(cloud)) - centre) / unit)

    def _centre_and_unit(self, cloud: Cloud) -> tuple[Array, Array]:
        """Those of the first cloud that is asked about."""
        if self._frame is None:
            features, weights = self._statistics(self._values(cloud)), cloud.weights
            centre = features[0] + weights @ (features - features[0])
            spread = np.sqrt(abs(weights @ (features - centre) ** 2))
            if all(variable.domain.discrete for variable in self.integrand.free):
                spread = spread.clip(_LEAST_DISCRETE_UNIT)
            scale = (1 + abs(centre)).clip(max=_LARGEST_USUAL_SIZE)
            if (spread <= _NO_SPREAD * (1 + abs(centre))).any() and self.integrand.is_forward:
                scale = np.where((gain := self._gain()) > ROUNDING * abs(centre), gain, scale)
            has_spread = spread > np.maximum(_NO_SPREAD * scale, ROUNDING * abs(centre))
            self._frame = centre, np.where(has_spread, spread, _UNIT_WITHOUT_SPREAD * scale)
        return self._frame

    def _gain(self) -> Array:
        """How far each feature of a deterministic output moves when its inputs change by their own size."""
        rng, table = np.random.default_rng(0), select(self.integrand.valid_point, [0] * (1 + _NUDGES))
        for variable in (variable for variable in table if not variable.domain.discrete):
            nudged = table[variable][1:] * (1 + _NUDGE * rng.normal(size=(_NUDGES, *variable.shape)))
            if variable.domain.holds(nudged).all():
                table[variable][1:] = nudged
        features = self._statistics(
            embedded({self.integrand.output: self.integrand.outputs(table)}, self.integrand.targets)
        )
        return np.asarray(np.nan_to_num(abs(features[1:] - features[0])).max(0) / _NUDGE)

    def _moments(self, cloud: Cloud) -> Array:
        standard = self._standardised(cloud)
        return np.concatenate([cloud.weights @ standard**power for power in range(1, self._order + 1)])

    def residuals(self, outcome: Outcome, effort: int) -> Array:
        (claimed, constant), (truth, right_constant) = self.claim(outcome, effort), self.truth(effort)
        centre, unit = self._centre_and_unit(truth)
        rounding = np.outer(np.arange(1, self._order + 1), ROUNDING * abs(centre) / unit).ravel()
        if rounding.max() > MOST_ROUNDING:
            raise OutOfReach("its result is so far from zero that rounding hides its spread")
        gaps = beyond_rounding(relative(self._moments(claimed), self._moments(truth)), rounding)
        return np.append(gaps, relative(constant, right_constant))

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
        mean = values[0] + weights @ (values - values[0])
        covariance = ((values - mean).T * weights) @ (values - mean)
        spreads = np.sqrt(abs(covariance.diagonal()))
        noise = np.maximum(ROUNDING * abs(mean), _NO_SPREAD * spreads)
        covariance[abs(covariance) <= np.outer(noise, noise)] = 0
        if not covariance.any() and len(targets := self.integrand.targets) == 1:
            return f"PointMass({numbers(cloud.table[targets[0]][weights.argmax()])})"
        digits = np.log10((abs(mean) / np.where(spreads > noise, spreads, np.inf)).clip(1).max())
        return in_words(mean, covariance, _DIGITS + int(digits) * (digits > _DIGITS / 2))


def in_words(mean: Array, covariance: Array, digits: int) -> str:
    """The mean gets that many digits."""
    if len(mean) == 1:
        return f"mean {numbers(mean[0], digits)} and variance {numbers(covariance[0, 0])}"
    return f"mean {numbers(mean, digits)} and covariance {numbers(covariance)}"
