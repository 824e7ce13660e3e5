"""The beta family."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy

from . import domains
from .base import Distribution, cached
from .draws import Draw, rounded_as
from .elementwise import Seed, Value, digamma, everywhere
from .exponential_family import ExponentialFamily


class Beta(ExponentialFamily):
    """p(x) = x^(a - 1) (1 - x)^(b - 1) / B(a, b)."""

    __slots__ = ()
    parameters = {"a": domains.positive, "b": domains.positive}
    representable = {"a": domains.real, "b": domains.real}
    support = domains.unit_interval
    a: Value
    b: Value

    @property
    def is_proper(self) -> bool:
        return everywhere(self.a > 0) and everywhere(self.b > 0)

    @property
    def _total(self) -> Value:
        self.require_proper("moments")
        return self.a + self.b

    @property
    def mean(self) -> Value:
        return self.a / self._total

    @property
    def variance(self) -> Value:
        total = self._total
        return self.a * self.b / (total * total * (total + 1))

    @cached
    def _digamma_of_total(self) -> Value:
        return digamma(self._total)

    @cached
    def mean_log(self) -> Value:
        return digamma(self.a) - self._digamma_of_total

    @cached
    def mean_log_complement(self) -> Value:
        """E[log(1 - x)]."""
        return digamma(self.b) - self._digamma_of_total

    @property
    def mean_inverse(self) -> Value:
        self._require(self.a > 1, "mean_inverse", "E[1/x] needs a above 1")
        return (self._total - 1) / (self.a - 1)

    @property
    def natural(self) -> tuple[Value, ...]:
        return self.a - 1, self.b - 1

    @classmethod
    def from_natural(cls, *natural: Value) -> Beta:
        return Beta.unvalidated(natural[0] + 1, natural[1] + 1)

    @staticmethod
    def statistics(q: Any) -> tuple[Value, ...]:
        return q.mean_log, q.mean_log_complement

    def log_partition(self) -> Value:
        return scipy.special.betaln(self.a, self.b)

    @classmethod
    def example(cls, rng: np.random.Generator, shape: tuple[int, ...]) -> Distribution:
        draw = Draw.of(rng)
        centre = draw.centre if draw.centre is None or 0 < draw.centre < 1 else draw.value(cls.support, ())
        return rounded_as(
            cls, Beta(*draw.concentrations((2,), None if centre is None else np.array([centre, 1 - centre])))
        )

    def sample(self, rng: Seed, n: int | None = None) -> Value:
        self.require_proper("samples")
        return rng.beta(self.a, self.b, self.sample_shape(n) or None)

    def to_scipy(self) -> Any:
        self.require_proper("counterpart in scipy.stats")
        return scipy.stats.beta(self.a, self.b)
