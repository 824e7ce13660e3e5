"""Student's t, for numbers and for vectors: a normal whose precision is unknown."""

import math
from typing import Any

import numpy as np
import scipy
from scipy.special import poch

from . import domains, linalg
from .base import Distribution
from .elementwise import Seed, Value, digamma, log
from .entry_laws import Law
from .support import require_whole_values


class _Student(Distribution):
    __slots__ = ()
    df: Value
    location: Value
    scale: Value

    @property
    def mean(self) -> Value:
        self._require(self.df > 1, "mean", "that needs df above 1")
        return self.location

    def _inflation(self) -> Value:
        self._require(self.df > 2, "variance", "that needs df above 2")
        return self.df / (self.df - 2)

    @property
    def _log_volume(self) -> Value:
        raise NotImplementedError

    def _log_density(self, squared_distance: Value) -> Value:
        df, half = self.df, self.dimension / 2
        peak = np.log(poch(df / 2, half)) - half * log(df * math.pi) - self._log_volume
        return peak - (df / 2 + half) * np.log1p(squared_distance / df)

    def entropy(self) -> Value:
        total = (self.df + self.dimension) / 2
        return total * (digamma(total) - digamma(self.df / 2)) - self._log_density(0.0)


class StudentT(_Student):
    """location + scale * t, where t has df degrees of freedom."""

    __slots__ = ()
    parameters = {"df": domains.positive, "location": domains.real, "scale": domains.positive}

    @property
    def variance(self) -> Value:
        return self._inflation() * self.scale**2

    @property
    def _log_volume(self) -> Value:
        return log(self.scale)

    def logpdf(self, x: Value) -> Value:
        return self._log_density(((np.asarray(x) - self.location) / self.scale) ** 2)

    def sample(self, rng: Seed, n: int | None = None) -> Value:
        return self.location + self.scale * rng.standard_t(self.df, self.sample_shape(n) or None)

    def to_scipy(self) -> Any:
        return scipy.stats.t(self.df, self.location, self.scale)


class MvStudentT(_Student):
    """location + x √(df / s), for a normal x with the covariance `scale`, and s ~ χ²(df)."""

    __slots__ = ()
    parameters = {"df": domains.positive, "location": domains.real_vector("d"), "scale": domains.positive_definite("d")}
    support = domains.real_vector("d")

    @property
    def covariance(self) -> Value:
        return linalg.scale(self._inflation(), self.scale, rank=2)

    @property
    def variance(self) -> Value:
        return linalg.diagonal(self.covariance)

    @property
    def _log_volume(self) -> Value:
        return linalg.logdet(self.scale) / 2

    def logpdf(self, x: Value) -> Value:
        require_whole_values(self, x)
        return self._log_density(linalg.quadratic_form(linalg.inverse(self.scale), np.asarray(x) - self.location))

    def entrywise(self) -> Law:
        law: Law = scipy.stats.t(linalg.per_vector(self.df), self.location, np.sqrt(linalg.diagonal(self.scale)))
        return law

    def sample(self, rng: Seed, n: int | None = None) -> Value:
        shape = self.sample_shape(n)
        normal = linalg.matvec(linalg.cholesky(self.scale), rng.standard_normal(shape + self.event_shape))
        return self.location + normal * np.sqrt(self.df / rng.chisquare(self.df, shape))[..., None]

    def to_scipy(self) -> Any:
        self.require_unbatched("to_scipy")
        return scipy.stats.multivariate_t(self.location, self.scale, self.df)
