"""How n trials fall into classes: with known probabilities, or with ones that follow a Dirichlet."""

from typing import Any

import numpy as np
import scipy
from scipy.special import gammaln, xlogy

from . import domains
from .base import Distribution
from .binomial import log_rising
from .dirichlet import Dirichlet
from .elementwise import Seed, Value, weighted
from .entry_laws import Law
from .support import require_whole_values


class _Counts(Distribution):
    __slots__ = ()
    support = domains.count_vector("k")
    n: Value

    @property
    def _trials(self) -> Value:
        """n, for each class."""
        return np.expand_dims(self.n, -1)

    def logpdf(self, x: Value) -> Value:
        require_whole_values(self, x)
        inside = self.support.holds(x) & (np.sum(x, -1) == self.n)
        counts = np.where(inside[..., None], x, 0.0)
        return np.where(inside, self._log_terms(counts).sum(-1), -np.inf)[()]

    def _log_terms(self, counts: Value) -> Value:
        """The log-probability, as a term for each class that depends on its count alone."""
        return self._log_sequence(counts) - gammaln(counts + 1) + gammaln(self._trials + 1) / self.dimension

    def _log_sequence(self, counts: Value) -> Value:
        """The same, for these outcomes in one order."""
        raise NotImplementedError

    def entropy(self) -> Value:
        law: Any = self.entrywise()
        counts = range(int(np.max(self.n)) + 1)
        return -np.sum(sum(weighted(law.pmf(count), self._log_terms(float(count))) for count in counts), -1)

    @property
    def _shares(self) -> Value:
        """Each class's probability in one trial."""
        raise NotImplementedError

    @property
    def _dispersion(self) -> Value:
        """The covariance, over that of one trial."""
        return self._trials

    @property
    def mean(self) -> Value:
        return self._trials * self._shares

    @property
    def variance(self) -> Value:
        return self._dispersion * self._shares * (1 - self._shares)

    @property
    def covariance(self) -> Value:
        p = self._shares[..., None]
        return self._dispersion[..., None] * p * (np.eye(self.dimension) - p.mT)


class Multinomial(_Counts):
    """P(x) = n! Π p[i]^x[i] / x[i]!, for counts that sum to n."""

    __slots__ = ()
    parameters = {"n": domains.count, "p": domains.simplex("k")}
    p: Value

    @property
    def _shares(self) -> Value:
        return self.p / self.p.sum(-1, keepdims=True)

    def _log_sequence(self, counts: Value) -> Value:
        return xlogy(counts, self.p)

    def entrywise(self) -> Law:
        law: Law = scipy.stats.binom(self._trials, self.p)
        return law

    def sample(self, rng: Seed, n: int | None = None) -> Value:
        return rng.multinomial(np.int64(self.n), self._shares, self.sample_shape(n)) * 1.0

    def to_scipy(self) -> Any:
        return scipy.stats.multinomial(self.n, self.p)


class DirichletMultinomial(_Counts):
    """A multinomial whose probabilities are a `Dirichlet(a)`."""

    __slots__ = ()
    parameters = {"n": domains.count, "a": domains.positive_vector("k")}
    a: Value

    @property
    def _total(self) -> Value:
        return self.a.sum(-1, keepdims=True)

    @property
    def _shares(self) -> Value:
        return self.a / self._total

    @property
    def _dispersion(self) -> Value:
        return self._trials * (self._total + self._trials) / (self._total + 1)

    def _log_sequence(self, counts: Value) -> Value:
        return log_rising(self.a, counts) - log_rising(self._total, self._trials) / self.dimension

    def entrywise(self) -> Law:
        law: Law = scipy.stats.betabinom(self._trials, self.a, np.maximum(self._total - self.a, np.finfo(float).tiny))
        return law

    def sample(self, rng: Seed, n: int | None = None) -> Value:
        p = Dirichlet.unvalidated(np.broadcast_to(self.a, self.sample_shape(None) + self.event_shape)).sample(rng, n)
        return rng.multinomial(np.int64(self.n), p) * 1.0

    def to_scipy(self) -> Any:
        return scipy.stats.dirichlet_multinomial(self.a, self.n)
