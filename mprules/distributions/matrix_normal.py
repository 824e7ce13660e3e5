"""Normal densities on matrices. Where the entries stand in a line, as in `covariance`, they go row by row."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np
import scipy

from . import domains, linalg
from .base import Distribution, cached
from .composite import Composite
from .draws import NARROW, Draw, rounded_as
from .elementwise import LOG_2PI, Seed, Value
from .entry_laws import Law, NormalLaw
from .exponential_family import ExponentialFamily, total_over_batch
from .multivariate_normal import MultivariateNormal, MvNormalMeanCovariance, MvNormalWeightedMeanPrecision
from .point_mass import MatrixPointMass, VectorPointMass
from .support import require_whole_values

_MATRIX = domains.real_matrix("r", "c")


def _in_line(matrix: Value) -> Value:
    return matrix.reshape(*matrix.shape[:-2], -1)


def _folded(entries: Value, shape: tuple[int, ...]) -> Value:
    return entries.reshape(*entries.shape[:-1], *shape)


def _kronecker(a: Value, b: Value) -> Value:
    product = a[..., :, None, :, None] * b[..., None, :, None, :]
    return product.reshape(*product.shape[:-4], *(a.shape[-1] * b.shape[-1],) * 2)


def _entries_of(q: Any) -> Any:
    return q.entries if isinstance(q, MatrixVariateNormal) else VectorPointMass.unvalidated(_in_line(q.value))


class MatrixVariateNormal(ExponentialFamily):
    """A matrix X whose entries are jointly normal. A `MatrixNormal` is one, and so is its product with a likelihood."""

    __slots__ = ()
    support = _MATRIX
    _ranks: ClassVar[tuple[int, ...]] = (2, 2)

    @cached
    def entries(self) -> MultivariateNormal:
        """The distribution of the entries, as one vector."""
        return MvNormalWeightedMeanPrecision.unvalidated(_in_line(self.weighted_mean), self.precision)

    @staticmethod
    def of_entries(entries: MultivariateNormal, shape: tuple[int, ...]) -> MatrixVariateNormal:
        if isinstance(entries, MvNormalMeanCovariance):
            return MatrixNormalMeanCovariance.unvalidated(_folded(entries.mean, shape), entries.covariance)
        return MatrixNormalWeightedMeanPrecision.unvalidated(_folded(entries.weighted_mean, shape), entries.precision)

    @property
    def mean(self) -> Value:
        return _folded(self.entries.mean, self.event_shape)

    @property
    def mode(self) -> Value:
        return self.mean

    @property
    def variance(self) -> Value:
        return _folded(self.entries.variance, self.event_shape)

    @property
    def covariance(self) -> Value:
        return self.entries.covariance

    @property
    def precision(self) -> Value:
        raise NotImplementedError

    @cached
    def weighted_mean(self) -> Value:
        return _folded(linalg.matvec(self.precision, _in_line(self.mean)), self.event_shape)

    @property
    def row_covariance(self) -> Value:
        raise self._lacks(
            "row or column covariance",
            "its entries are correlated in another way, which a MatrixNormalWeightedMeanPrecision can hold",
        )

    column_covariance = row_covariance

    @cached
    def _by_pairs(self) -> Value:
        """The covariance, with a row for each pair of rows of X, and a column for each pair of columns."""
        (r, c), batch = self.event_shape, self.covariance.shape[:-2]
        return self.covariance.reshape(*batch, r, c, r, c).swapaxes(-3, -2).reshape(*batch, r * r, c * c)

    def row_spread(self, weights: Value) -> Value:
        """E[(X - mean) weights (X - mean)ᵀ], for symmetric weights."""
        return linalg.symmetrise(_folded(linalg.matvec(self._by_pairs, _in_line(weights)), self.event_shape[:1] * 2))

    def column_spread(self, weights: Value) -> Value:
        """E[(X - mean)ᵀ weights (X - mean)], for symmetric weights."""
        return linalg.symmetrise(_folded(linalg.matvec(self._by_pairs.mT, _in_line(weights)), self.event_shape[1:] * 2))

    @property
    def is_proper(self) -> bool:
        return self.entries.is_proper

    @property
    def natural(self) -> tuple[Value, ...]:
        return self.weighted_mean, self.precision

    @classmethod
    def from_natural(cls, *natural: Value) -> MatrixNormalWeightedMeanPrecision:
        return MatrixNormalWeightedMeanPrecision.unvalidated(*natural)

    @staticmethod
    def statistics(q: Any) -> tuple[Value, ...]:
        return q.mean, _entries_of(q).second_moment / -2

    def entropy(self) -> Value:
        return self.entries.entropy()

    def log_partition(self) -> Value:
        return self.entries.log_partition()

    def cross_entropy(self, q: Distribution) -> Value:
        return self.entries.cross_entropy(_entries_of(q))

    def logpdf(self, x: Value) -> Value:
        require_whole_values(self, x)
        return self.entries.logpdf(_in_line(np.asarray(x, dtype=float)))

    @classmethod
    def example(cls, rng: np.random.Generator, shape: tuple[int, ...]) -> Distribution:
        draw = Draw.of(rng)
        in_line = draw.within(domains.real_vector, None if draw.centre is None else _in_line(draw.centre))
        entries: Any = MvNormalMeanCovariance.example(in_line, (shape[0] * shape[1],))
        return rounded_as(cls, cls.of_entries(entries, shape))

    def entrywise(self) -> Law:
        return NormalLaw(self.mean, np.sqrt(abs(self.variance)))

    def sample(self, rng: Seed, n: int | None = None) -> Value:
        return _folded(self.entries.sample(rng, n), self.event_shape)

    def prod_over_batch(self, n: int) -> Distribution:
        return self.from_natural(*(total_over_batch(natural, 2, n) for natural in self.natural))

    def shifted(self, offset: Value) -> MatrixVariateNormal:
        """The distribution of X + offset."""
        return self.of_entries(self.entries.shifted(_in_line(offset)), self.event_shape)

    def scaled(self, factor: Value) -> MatrixVariateNormal:
        """The distribution of factor * X, for a scalar factor other than zero."""
        return self.of_entries(self.entries.scaled(factor), self.event_shape)


class MatrixNormalWeightedMeanPrecision(MatrixVariateNormal):
    __slots__ = ()
    parameters = {"weighted_mean": _MATRIX, "precision": domains.positive_definite("r*c")}
    representable = {"precision": domains.symmetric("r*c")}

    def _parameter_unit(self, index: int, changed: Value, floor: float) -> Value:
        return _folded(np.sqrt(abs(linalg.diagonal(self.precision))), self.event_shape)


class MatrixNormalMeanCovariance(MatrixVariateNormal):
    __slots__ = ()
    parameters = {"mean": _MATRIX, "covariance": domains.positive_definite("r*c")}
    representable = {"covariance": domains.positive_semidefinite("r*c")}

    @cached
    def entries(self) -> MultivariateNormal:
        return MvNormalMeanCovariance.unvalidated(_in_line(self.mean), self.covariance)

    @property
    def precision(self) -> Value:
        return self.entries.precision

    def _parameter_unit(self, index: int, changed: Value, floor: float) -> Value:
        return np.sqrt(abs(self.variance))


class MatrixNormal(MatrixVariateNormal):
    """The covariance of X[i, j] and X[k, l] is row_covariance[i, k] * column_covariance[j, l]."""

    __slots__ = ()
    parameters = {
        "mean": _MATRIX,
        "row_covariance": domains.positive_definite("r"),
        "column_covariance": domains.positive_definite("c"),
    }

    @cached
    def entries(self) -> MultivariateNormal:
        covariance = _kronecker(self.row_covariance, self.column_covariance)
        return MvNormalMeanCovariance.unvalidated(_in_line(self.mean), covariance)

    @cached
    def _precisions(self) -> tuple[Value, Value]:
        return linalg.inverse(self.row_covariance), linalg.inverse(self.column_covariance)

    @cached
    def precision(self) -> Value:
        return _kronecker(*self._precisions)

    @cached
    def weighted_mean(self) -> Value:
        rows, columns = self._precisions
        return linalg.matmul(linalg.matmul(rows, self.mean), columns)

    @property
    def variance(self) -> Value:
        return linalg.outer(linalg.diagonal(self.row_covariance), linalg.diagonal(self.column_covariance))

    def logpdf(self, x: Value) -> Value:
        require_whole_values(self, x)
        (rows, columns), (r, c), error = self._precisions, self.event_shape, np.asarray(x) - self.mean
        log_volume = c * linalg.logdet(self.row_covariance) + r * linalg.logdet(self.column_covariance)
        square = (linalg.matmul(linalg.matmul(rows, error), columns) * error).sum((-2, -1))
        return (square + log_volume + r * c * LOG_2PI) / -2

    @property
    def is_proper(self) -> bool:
        return True

    def prod_over_batch(self, n: int) -> Distribution:
        parts = map(MatrixPointMass.unvalidated, (self.weighted_mean, *self._precisions))
        return _KroneckerNormal(*parts).prod_over_batch(n)

    @classmethod
    def example(cls, rng: np.random.Generator, shape: tuple[int, ...]) -> Distribution:
        draw = Draw.of(rng)
        mean = draw.value(_MATRIX, shape) if draw.centre is None else draw.centre
        scale = draw.scale(12, 0.01) if draw.centre is None else NARROW**2
        return rounded_as(cls, MatrixNormal(mean, draw.definite(shape[0], scale), draw.definite(shape[1])))

    def to_scipy(self) -> Any:
        self.require_unbatched("to_scipy")
        return scipy.stats.matrix_normal(self.mean, self.row_covariance, self.column_covariance)


class _KroneckerNormal(Composite, MatrixVariateNormal):
    """Its parts are the weighted mean and the two factors of the precision, which is built only if it is read."""

    __slots__ = ()

    @property
    def event_shape(self) -> tuple[int, ...]:
        return self.parts[0].event_shape

    @property
    def weighted_mean(self) -> Value:
        return self._parts[0].value

    @cached
    def precision(self) -> Value:
        return _kronecker(self._parts[1].value, self._parts[2].value)

    def prod_over_batch(self, n: int) -> Distribution:
        weighted_mean, rows, columns = (part.value for part in self._parts)
        if rows.ndim == 2:
            precision = _kronecker(rows, total_over_batch(columns, 2, n))
        else:
            pairs = np.tensordot(rows, np.broadcast_to(columns, (n, *columns.shape[-2:])), (0, 0))
            precision = pairs.swapaxes(1, 2).reshape(rows.shape[-1] * columns.shape[-1], -1)
        return self.from_natural(total_over_batch(weighted_mean, 2, n), precision)


def kronecker_normal(weighted_mean: Value, row_precision: Value, column_precision: Value) -> MatrixVariateNormal:
    """The message exp(tr(weighted_meanᵀ X) - tr(row_precision X column_precision Xᵀ) / 2), which may be improper."""
    lazy = _KroneckerNormal(*map(MatrixPointMass.unvalidated, (weighted_mean, row_precision, column_precision)))
    return lazy.from_natural(*lazy.natural) if lazy.batch_size is None else lazy
