"""The multivariate normal, in three parametrisations."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import numpy as np
import scipy

from . import domains, linalg
from .base import Distribution, cached
from .draws import NARROW, Draw, rounded_as
from .elementwise import LOG_2PI, Seed, Value, everywhere
from .entry_laws import Law, NormalLaw
from .errors import ImproperError
from .exponential_family import ExponentialFamily, total_over_batch
from .normal import NormalMeanVariance, NormalWeightedMeanPrecision
from .support import require_whole_values

_VECTOR = domains.real_vector("d")

_OFF_SUBSPACE = 1e-20
"""A whitened variance below this is along a direction that a singular normal lacks."""


class MultivariateNormal(ExponentialFamily):
    """A normal density on vectors. A singular precision is an improper message; a singular covariance has no density.

    Products, sums and linear maps work in whichever form a message has, so neither kind is ever inverted.
    """

    __slots__ = ()
    support = _VECTOR

    @property
    def covariance(self) -> Value:
        raise NotImplementedError

    @cached
    def precision(self) -> Value:
        return self._invert(self.covariance, "precision", "covariance")

    @cached
    def weighted_mean(self) -> Value:
        return linalg.matvec(self.precision, self.mean)

    def _invert(self, matrix: Value, what: str, name: str) -> Value:
        try:
            return linalg.inverse(matrix)
        except np.linalg.LinAlgError:
            raise self._lacks(what, f"its {name} is not positive definite") from None

    @property
    def variance(self) -> Value:
        return linalg.diagonal(self.covariance)

    @property
    def second_moment(self) -> Value:
        """E[x xᵀ]."""
        return linalg.add(linalg.outer(self.mean, self.mean), self.covariance)

    @property
    def mode(self) -> Value:
        return self.mean

    @property
    def is_proper(self) -> bool:
        return True

    @property
    def natural(self) -> tuple[Value, ...]:
        return self.weighted_mean, self.precision

    @classmethod
    def from_natural(cls, *natural: Value) -> MvNormalWeightedMeanPrecision:
        return MvNormalWeightedMeanPrecision.unvalidated(*natural)

    @staticmethod
    def statistics(q: Any) -> tuple[Value, ...]:
        return q.mean, (linalg.outer(q.mean, q.mean) + q.covariance) / -2

    def _log_normaliser(self) -> Value:
        return (self.event_shape[0] * LOG_2PI - linalg.logdet(self.precision)) / 2

    def log_partition(self) -> Value:
        return linalg.dot(self.mean, self.weighted_mean) / 2 + self._log_normaliser()

    def cross_entropy(self, q: Any) -> Value:
        self.require_proper("normalised density")
        distance = linalg.quadratic_form(self.precision, q.mean - self.mean)
        return (distance + linalg.trace_of_product(self.precision, q.covariance)) / 2 + self._log_normaliser()

    def logpdf(self, x: Value) -> Value:
        require_whole_values(self, x)
        x = np.asarray(x, dtype=float)
        if not self.is_proper:
            return linalg.dot(x, self.weighted_mean) - linalg.quadratic_form(self.precision, x) / 2
        return linalg.quadratic_form(self.precision, x - self.mean) / -2 - self._log_normaliser()

    def entropy(self) -> Value:
        """For a singular covariance, the entropy on the subspace that holds the mass."""
        log_volume, rank = linalg.pseudo_logdet(self.covariance)
        return (log_volume + rank * (LOG_2PI + 1)) / 2

    @classmethod
    def example(cls, rng: np.random.Generator, shape: tuple[int, ...]) -> Distribution:
        draw = Draw.of(rng)
        mean = draw.value(_VECTOR, shape) if draw.centre is None else draw.centre
        scale = draw.scale(12, 0.01) if draw.centre is None else NARROW**2
        return rounded_as(cls, MvNormalMeanCovariance(mean, draw.definite(shape[0], scale)))

    def entrywise(self) -> Law:
        # Rounding can leave a fixed entry's variance just below zero.
        return NormalLaw(self.mean, np.sqrt(abs(self.variance)))

    def sample(self, rng: Seed, n: int | None = None) -> Value:
        noise = rng.standard_normal(self.sample_shape(n) + self.event_shape)
        return self.mean + linalg.matvec(linalg.square_root(self.covariance), noise)

    def to_scipy(self) -> Any:
        self.require_unbatched("to_scipy")
        return scipy.stats.multivariate_normal(self.mean, self.covariance, allow_singular=True)

    def prod_over_batch(self, n: int) -> Distribution:
        return self.from_natural(total_over_batch(self.weighted_mean, 1, n), total_over_batch(self.precision, 2, n))

    def shifted(self, offset: Value) -> MultivariateNormal:
        """The distribution of x + offset."""
        return MvNormalMeanCovariance.unvalidated(self.mean + offset, self.covariance)

    def scaled(self, factor: Value) -> MultivariateNormal:
        """The distribution of factor * x, for a scalar factor."""
        mean, covariance = linalg.scale(factor, self.mean, 1), linalg.scale(factor * factor, self.covariance, 2)
        return MvNormalMeanCovariance.unvalidated(mean, covariance)

    def widened(self, covariance: Value) -> MultivariateNormal:
        """The distribution of x plus independent zero-mean normal noise."""
        return MvNormalMeanCovariance.unvalidated(self.mean, linalg.add(self.covariance, covariance))

    def transformed(self, matrix: Value) -> MvNormalMeanCovariance:
        """The distribution of A x."""
        mean, covariance = linalg.matvec(matrix, self.mean), linalg.sandwich(matrix, self.covariance)
        return MvNormalMeanCovariance.unvalidated(mean, covariance)

    def pulled_back(self, matrix: Value) -> MultivariateNormal:
        """This density at A x, as a message on x."""
        transposed = matrix.mT
        weighted_mean = linalg.matvec(transposed, self.weighted_mean)
        return MvNormalWeightedMeanPrecision.unvalidated(weighted_mean, linalg.sandwich(transposed, self.precision))

    def projected(self, vector: Value) -> NormalMeanVariance:
        """The distribution of aᵀ x."""
        return NormalMeanVariance.unvalidated(linalg.dot(vector, self.mean), self.variance_along(vector))

    def variance_along(self, vector: Value) -> Value:
        """That of aᵀ x."""
        # Rounding can leave a null direction of the covariance just below zero.
        return abs(linalg.quadratic_form(self.covariance, vector))

    def along(self, vector: Value) -> NormalWeightedMeanPrecision:
        """This density at a t, as a message on the scalar t."""
        weighted_mean = linalg.dot(vector, self.weighted_mean)
        return NormalWeightedMeanPrecision.unvalidated(weighted_mean, linalg.quadratic_form(self.precision, vector))

    def difference(self) -> Any:
        """The distribution of the first half of x less the second: a univariate normal, if each is one number."""
        half, odd = divmod(self.event_shape[0], 2)
        if odd:
            raise ValueError(f"{self!r} is not a joint of two variables of one size")
        if half == 1:
            return self.projected(np.array((1.0, -1.0)))
        return self.transformed(np.hstack((linalg.identity(half), -linalg.identity(half))))


class MvNormalMeanCovariance(MultivariateNormal):
    __slots__ = ()
    parameters = {"mean": _VECTOR, "covariance": domains.positive_definite("d")}
    representable = {"covariance": domains.positive_semidefinite("d")}

    def _parameter_unit(self, index: int, changed: Value, floor: float) -> Value:
        return np.sqrt(abs(self.variance))

    def divergence_of(self, q: Any) -> Value:
        """If this is singular, q must lie on its subspace."""
        with suppress(ImproperError):
            return super().divergence_of(q)
        whitening = np.linalg.pinv(linalg.square_root(self.covariance))
        offset, covariance = linalg.matvec(whitening, q.mean - self.mean), linalg.sandwich(whitening, q.covariance)
        covariance = covariance + np.eye(self.dimension) * (linalg.diagonal(covariance) < _OFF_SUBSPACE)[..., None]
        return (linalg.trace(covariance) - self.dimension - linalg.logdet(covariance) + linalg.dot(offset, offset)) / 2


class PrecisionForm(MultivariateNormal):
    """A multivariate normal given by its precision, which need not be invertible."""

    __slots__ = ()

    @cached
    def covariance(self) -> Value:
        return self._invert(self.precision, "mean or covariance", "precision")

    @cached
    def mean(self) -> Value:
        return linalg.matvec(self.covariance, self.weighted_mean)

    @cached
    def _log_precision(self) -> Value:
        try:
            return linalg.logdet(self.precision)
        except np.linalg.LinAlgError:
            return None

    @property
    def is_proper(self) -> bool:
        return self._log_precision is not None

    def entropy(self) -> Value:
        self.require_proper("entropy")
        return (self.event_shape[0] * (LOG_2PI + 1) - self._log_precision) / 2

    def shifted(self, offset: Value) -> MultivariateNormal:
        return self.from_natural(self.weighted_mean + linalg.matvec(self.precision, offset), self.precision)

    def scaled(self, factor: Value) -> MultivariateNormal:
        if not everywhere(factor != 0):
            return super().scaled(factor)
        weighted_mean = linalg.scale(1 / factor, self.weighted_mean, 1)
        return self.from_natural(weighted_mean, linalg.scale(1 / (factor * factor), self.precision, 2))

    def widened(self, covariance: Value) -> MultivariateNormal:
        precision, weighted_mean = linalg.parallel_sum(self.precision, covariance, self.weighted_mean)
        return MvNormalWeightedMeanPrecision.unvalidated(weighted_mean, precision)


class MvNormalMeanPrecision(PrecisionForm):
    __slots__ = ()
    parameters = {"mean": _VECTOR, "precision": domains.positive_definite("d")}
    representable = {"precision": domains.symmetric("d")}

    def _parameter_unit(self, index: int, changed: Value, floor: float) -> Value:
        diagonal = abs(linalg.diagonal(self.precision))
        return np.where(diagonal > 0, 1 / np.sqrt(diagonal), 0.0)

    def shifted(self, offset: Value) -> MvNormalMeanPrecision:
        return self.unvalidated(self.mean + offset, self.precision)

    def prod_over_batch(self, n: int) -> Distribution:
        mean, precision = self._params
        if precision.ndim == 3:
            return super().prod_over_batch(n)
        return self.from_natural(precision.dot(total_over_batch(mean, 1, n)), n * precision)


class MvNormalWeightedMeanPrecision(PrecisionForm):
    __slots__ = ()
    parameters = {"weighted_mean": _VECTOR, "precision": domains.positive_definite("d")}
    representable = {"precision": domains.symmetric("d")}

    def _parameter_unit(self, index: int, changed: Value, floor: float) -> Value:
        return np.sqrt(abs(linalg.diagonal(self.precision)))


def as_multivariate(d: Any) -> Any:
    """A univariate normal or a scalar point mass as one of dimension 1; anything of vectors as it is."""
    if d.support.rank:
        return d
    if isinstance(d, ExponentialFamily) and not isinstance(d, NormalMeanVariance):
        weighted_mean, precision = map(np.asarray, d.natural)
        return MvNormalWeightedMeanPrecision.unvalidated(weighted_mean[..., None], precision[..., None, None])
    return MvNormalMeanCovariance.unvalidated(np.asarray(d.mean)[..., None], np.asarray(d.variance)[..., None, None])
