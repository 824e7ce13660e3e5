"""The number of successes in n trials: with a known probability, or with one that follows a beta."""

from typing import Any

import numpy as np
import scipy
from scipy.special import betaln, gammaln, xlog1py, xlogy

from . import domains
from .base import Distribution
from .elementwise import Seed, Value, log_choose
from .poisson import entropy_of_counts

_REACH = 40
"""So many standard deviations and as many counts from its mean, a binomial has no mass left."""


def log_rising(a: Value, k: Value) -> Value:
    """log Γ(a + k) - log Γ(a), which keeps its digits for a huge a."""
    some = np.maximum(k, 1)
    return np.where(k > 0, gammaln(some) - betaln(a, some), 0.0)


class _Successes(Distribution):
    __slots__ = ()
    support = domains.count
    n: Value

    @property
    def bounds(self) -> tuple[Value, Value]:
        return 0.0, self.n

    def logpdf(self, x: Value) -> Value:
        inside = self.support.holds(x) & (x <= self.n)
        k = np.where(inside, x, 0.0)
        return np.where(inside, log_choose(self.n, k) + self._log_sequence(k, self.n - k), -np.inf)[()]

    def _log_sequence(self, successes: Value, failures: Value) -> Value:
        """The log-probability of these outcomes in one order."""
        raise NotImplementedError

    def entropy(self) -> Value:
        reach = _REACH * (self.std + 1)
        return entropy_of_counts(
            self, max(0, np.min(self.mean - reach) // 1), np.max(np.minimum(self.n, self.mean + reach))
        )


class Binomial(_Successes):
    """P(k) = C(n, k) p^k (1 - p)^(n - k)."""

    __slots__ = ()
    parameters = {"n": domains.count, "p": domains.unit_interval}
    p: Value

    @property
    def mean(self) -> Value:
        return self.n * self.p

    @property
    def variance(self) -> Value:
        return self.mean * (1 - self.p)

    def _log_sequence(self, successes: Value, failures: Value) -> Value:
        return xlogy(successes, self.p) + xlog1py(failures, -self.p)

    def sample(self, rng: Seed, n: int | None = None) -> Value:
        return rng.binomial(np.int64(self.n), self.p, self.sample_shape(n) or None) * 1.0

    def to_scipy(self) -> Any:
        return scipy.stats.binom(self.n, self.p)


class BetaBinomial(_Successes):
    """A binomial whose probability is a `Beta(a, b)`."""

    __slots__ = ()
    parameters = {"n": domains.count, "a": domains.positive, "b": domains.positive}
    a: Value
    b: Value

    @property
    def mean(self) -> Value:
        return self.n * self.a / (self.a + self.b)

    @property
    def variance(self) -> Value:
        total = self.a + self.b
        return self.mean * self.b / total * (total + self.n) / (total + 1)

    def _log_sequence(self, successes: Value, failures: Value) -> Value:
        return log_rising(self.a, successes) + log_rising(self.b, failures) - log_rising(self.a + self.b, self.n)

    def sample(self, rng: Seed, n: int | None = None) -> Value:
        return rng.binomial(np.int64(self.n), rng.beta(self.a, self.b, self.sample_shape(n) or None)) * 1.0

    def to_scipy(self) -> Any:
        return scipy.stats.betabinom(self.n, self.a, self.b)
