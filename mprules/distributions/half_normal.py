"""The half-normal family."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from . import domains
from .base import Distribution
from .elementwise import Value, log
from .log_pdf import LogPdf
from .nonconjugate import Nonconjugate


class HalfNormal(Nonconjugate):
    """The absolute value of a normal with mean zero and standard deviation `scale`."""

    __slots__ = ()
    parameters = {"scale": domains.positive}
    support = domains.nonnegative
    scale: Value

    @property
    def mean(self) -> Value:
        return self.scale * math.sqrt(2 / math.pi)

    @property
    def variance(self) -> Value:
        return self.scale**2 * (1 - 2 / math.pi)

    @property
    def std(self) -> Value:
        return self.variance**0.5

    @property
    def mean_log(self) -> Value:
        return log(self.scale) - (np.euler_gamma + math.log(2)) / 2

    def _log_normaliser(self) -> Value:
        return log(self.scale) + math.log(math.pi / 2) / 2

    def cross_entropy(self, q: Distribution) -> Value:
        """-E_q[log self], for a q on the positive numbers."""
        return (q.mean**2 + q.variance) / (2 * self.scale**2) + self._log_normaliser()

    def entropy(self) -> Value:
        return self._log_normaliser() + 0.5

    def logpdf(self, x: Value) -> Value:
        x = np.asarray(x)
        return np.where(x >= 0, (x / self.scale) ** 2 / -2 - self._log_normaliser(), -np.inf)[()]

    def sample(self, rng: np.random.Generator, n: int | None = None) -> Value:
        return abs(rng.normal(0.0, self.scale, self.sample_shape(n) or None))

    def to_scipy(self) -> Any:
        from scipy import stats

        return stats.halfnorm(scale=self.scale)

    def times(self, other: Distribution) -> Distribution:
        if isinstance(other, HalfNormal):
            return HalfNormal.unvalidated(self.scale * other.scale / np.hypot(self.scale, other.scale))
        return LogPdf.of(self, other)
