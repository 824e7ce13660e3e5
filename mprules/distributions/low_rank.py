"""Messages from a batch of observations, kept as the vectors they are made of.

Each element's matrix is built only if something reads it. Their product over the batch is one matrix product, so a
plate of N observations in d dimensions needs N d numbers and not N d².
"""

from typing import Any

import numpy as np

from . import linalg
from .base import Distribution, cached
from .categorical import Contingency
from .composite import Composite
from .dirichlet import DirichletCollection
from .elementwise import Value, none_faint
from .exponential_family import total_over_batch
from .multivariate_normal import MultivariateNormal, MvNormalMeanPrecision, PrecisionForm
from .normal import UnivariateNormal
from .point_mass import MatrixPointMass, ScalarPointMass, VectorPointMass
from .wishart import InverseWishart, Wishart, WishartInverseScale

_BLOCK = 1 << 16
"""How many numbers are weighted at once; this many fit in a cache."""


def _weighted_total(weight: Value, x: Value, rank: int, n: int) -> Value:
    """Σ weight[i] x[i] over a batch of n."""
    if x.ndim == rank:
        return total_over_batch(weight, 0, n) * x
    return weight * x.sum(0) if type(weight) is float else (x.T @ weight).T


def _weighted_gram(weight: Value, x: Value, n: int) -> Value:
    """Σ weight[i] x[i] x[i]ᵀ over a batch of n."""
    if x.ndim == 1:
        return total_over_batch(weight, 0, n) * linalg.outer(x, x)
    if type(weight) is float:
        return weight * (x.T @ x)
    rows = max(_BLOCK // x.shape[1], x.shape[1])
    blocks = (slice(start, start + rows) for start in range(0, n, rows))
    return linalg.symmetrise(sum((x[at].T * weight[at]) @ x[at] for at in blocks))


class _RankOneNormal(Composite, PrecisionForm):
    """A univariate normal at directionᵀ x, as a message on x, with `ridge` added to its precision's diagonal."""

    __slots__ = ()

    @property
    def along_direction(self) -> Any:
        return self._parts[0]

    @property
    def direction(self) -> Value:
        return self._parts[1].value

    @property
    def ridge(self) -> Value:
        return self._parts[2].value

    @property
    def event_shape(self) -> tuple[int, ...]:
        return self.parts[1].event_shape

    @cached
    def weighted_mean(self) -> Value:
        message, direction, _ = self._parts
        return linalg.scale(message.weighted_mean, direction.value, 1)

    @cached
    def precision(self) -> Value:
        message, direction, ridge = self._parts
        precision = linalg.scale(message.precision, linalg.outer(direction.value, direction.value), 2)
        if not ridge.value.any():
            return precision
        return linalg.add(precision, ridge.value[..., None] * linalg.identity(*self.event_shape))

    def prod_over_batch(self, n: int) -> Distribution:
        message, direction, ridge = self._parts
        if type(message.precision) is float and direction.batch_size:
            precision = message.precision * direction.gram
        else:
            precision = _weighted_gram(message.precision, direction.value, n)
        precision = precision + np.diag(total_over_batch(ridge.value, 1, n))
        return self.from_natural(_weighted_total(message.weighted_mean, direction.value, 1, n), precision)


def rank_one_normal(message: UnivariateNormal, direction: Value, ridge: Value = None) -> MultivariateNormal:
    """The density `message` at directionᵀ x, as a message on x. `ridge` is added to its precision's diagonal.

    If `direction` is given as a point mass, that keeps its Gram matrix for the next such message.
    """
    known = direction if isinstance(direction, VectorPointMass) else VectorPointMass.unvalidated(direction)
    ridge = np.zeros(known.event_shape) if ridge is None else ridge
    lazy = _RankOneNormal(message.from_natural(*message.natural), known, VectorPointMass.unvalidated(ridge))
    return lazy if known.value.ndim == 2 else lazy.from_natural(*lazy.natural)


class _WeightedNormal(Composite, PrecisionForm):
    __slots__ = ()

    @property
    def event_shape(self) -> tuple[int, ...]:
        return self.parts[0].event_shape

    @cached
    def weighted_mean(self) -> Value:
        normal, weight = self._parts
        return linalg.scale(weight.value, normal.weighted_mean, 1)

    @cached
    def precision(self) -> Value:
        normal, weight = self._parts
        return linalg.scale(weight.value, normal.precision, 2)

    def prod_over_batch(self, n: int) -> Distribution:
        normal, weight = self._parts
        if normal.precision.ndim == 3:
            return super().prod_over_batch(n)
        weighted_mean = normal.precision.dot(_weighted_total(weight.value, normal.mean, 1, n))
        return self.from_natural(weighted_mean, _weighted_total(weight.value, normal.precision, 2, n))


def weighted_normal(mean: Value, precision: Value, weight: Value) -> MultivariateNormal:
    """The multivariate normal with this mean and the precision `weight * precision`."""
    if np.ndim(weight):
        return _WeightedNormal(MvNormalMeanPrecision.unvalidated(mean, precision), ScalarPointMass.unvalidated(weight))
    return MvNormalMeanPrecision.unvalidated(mean, weight * precision)


class _Scatter(Composite):
    """Degrees of freedom, and the matrix weight * E[r rᵀ] for a residual r."""

    __slots__ = ()
    parameters = {}

    def __init__(self, df: Value, residual: MultivariateNormal, weight: Value) -> None:
        super().__init__(ScalarPointMass.unvalidated(df), residual, ScalarPointMass.unvalidated(weight))

    @property
    def event_shape(self) -> tuple[int, ...]:
        return self.parts[1].event_shape * 2

    @property
    def df(self) -> Any:
        return self._parts[0].value

    @cached
    def scatter(self) -> Value:
        _, residual, weight = self._parts
        return linalg.scale(weight.value, residual.second_moment, 2)

    def _totals(self, n: int, df_offset: int) -> tuple[Value, Value]:
        _, residual, weight = self._parts
        spread = _weighted_total(weight.value, residual.covariance, 2, n)
        return total_over_batch(self.df, 0, n) + n * df_offset, _weighted_gram(weight.value, residual.mean, n) + spread


class _ScatterWishart(_Scatter, WishartInverseScale):
    __slots__ = ()
    inverse_scale = _Scatter.scatter

    def prod_over_batch(self, n: int) -> Distribution:
        return self.from_natural(*self._totals(n, -self.dimension - 1))


class _ScatterInverseWishart(_Scatter, InverseWishart):
    __slots__ = ()
    scale = _Scatter.scatter

    def prod_over_batch(self, n: int) -> Distribution:
        return self.from_natural(*self._totals(n, self.dimension + 1))


def scatter_wishart(df: Value, residual: MultivariateNormal, weight: Value = 1.0) -> Wishart:
    """The Wishart whose inverse scale is weight * E[r rᵀ], for r distributed as `residual`."""
    lazy = _ScatterWishart(df, residual, weight)
    return WishartInverseScale.unvalidated(df, lazy.scatter) if lazy.batch_size is None else lazy


def scatter_inverse_wishart(df: Value, residual: MultivariateNormal, weight: Value = 1.0) -> InverseWishart:
    """The inverse Wishart whose scale is weight * E[r rᵀ], for r distributed as `residual`."""
    lazy = _ScatterInverseWishart(df, residual, weight)
    return InverseWishart.unvalidated(df, lazy.scatter) if lazy.batch_size is None else lazy


class _WeightedPair(Composite, Contingency):
    __slots__ = ()
    parameters = {}

    @classmethod
    def unvalidated(cls, *params: Value) -> Any:
        return Contingency.unvalidated(*params)

    @property
    def event_shape(self) -> tuple[int, ...]:
        return self.parts[2].event_shape

    @cached
    def p(self) -> Value:
        first, second, weights = (part.value for part in self._parts)
        return Contingency.from_weights(linalg.multiply(linalg.outer(first, second), weights)).p

    def prod_over_batch(self, n: int) -> Distribution:
        return Contingency.unvalidated(self.p).prod_over_batch(n)


def weighted_pair(first: Value, second: Value, weights: Value) -> Contingency:
    """The joint of two class variables that is proportional to first[i] * second[j] * weights[i, j]."""
    lazy = _WeightedPair(*map(VectorPointMass.unvalidated, (first, second)), MatrixPointMass.unvalidated(weights))
    return Contingency.unvalidated(lazy.p) if lazy.batch_size is None else lazy


class _OuterCounts(Composite, DirichletCollection):
    __slots__ = ()
    parameters = {}

    @classmethod
    def unvalidated(cls, *params: Value) -> Any:
        return DirichletCollection.unvalidated(*params)

    @property
    def event_shape(self) -> tuple[int, ...]:
        return self.parts[2].event_shape

    @cached
    def a(self) -> Value:
        first, second, weights = (part.value for part in self._parts)
        return 1 + linalg.multiply(linalg.outer(first, second), weights)

    def prod_over_batch(self, n: int) -> Distribution:
        first, second, weights = (part.value for part in self._parts)
        if not first.ndim == second.ndim == weights.ndim == 2:
            return DirichletCollection.unvalidated(self.a).prod_over_batch(n)
        return DirichletCollection.unvalidated(1 + first.T.dot(second) * weights)


def outer_counts(first: Value, second: Value, weights: Value = None) -> DirichletCollection:
    """The Dirichlets whose concentrations are 1 + first[i] * second[j] * weights[i, j]. The weights default to 1."""
    weights = np.ones((first.shape[-1], second.shape[-1])) if weights is None else weights
    lazy = _OuterCounts(*map(VectorPointMass.unvalidated, (first, second)), MatrixPointMass.unvalidated(weights))
    return DirichletCollection.unvalidated(lazy.a) if lazy.batch_size is None else lazy


def joint_counts(joint: Contingency) -> DirichletCollection:
    """The Dirichlets whose concentrations are 1 + joint.p."""
    if isinstance(joint, _WeightedPair):
        first, second, weights = (part.value for part in joint._parts)
        if none_faint(total := linalg.dot(first, linalg.matvec(weights, second))):
            return outer_counts(linalg.scale(1 / total, first, 1), second, weights)
    return DirichletCollection.unvalidated(1 + joint.p)
