"""The two limits of a message: a known value, and no information at all."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Self

import numpy as np

from . import domains, linalg
from .base import Distribution, cached
from .domains import as_numbers
from .elementwise import Value, describe, everywhere, log, log_gamma, sum_last
from .errors import ContradictionError, ImproperError
from .operations import convolve, prod, prod_logscale
from .validation import is_checking, owned


class PointMass(Distribution):
    """A known value: a `ScalarPointMass`, `VectorPointMass` or `MatrixPointMass` by the value's rank.

    With `batched=True` the value's first axis is a batch axis. That is never guessed from the shape.
    """

    __slots__ = ()

    def __new__(cls, value: Value = 0.0, batched: bool = False) -> Self:
        if cls is not PointMass:
            return object.__new__(cls)
        rank = (0 if type(value) is float else as_numbers(value, "PointMass's value").ndim) - batched
        if not 0 <= rank <= 2:
            fix = "with batched=True it needs a batch axis first" if batched else "for a batch, pass batched=True"
            raise ValueError(
                f"PointMass's value must be a number, a vector or a matrix, but has shape {np.shape(value)}; {fix}"
            )
        point: Self = object.__new__(_BY_RANK[rank])
        return point

    def __init__(self, value: Value, batched: bool = False) -> None:
        if is_checking():
            value = owned(value, self.support, "PointMass's value", batched)
        self._params = (value,) if type(value) is float else self.unvalidated(value)._params
        self._cache = None

    @staticmethod
    def of_rank(rank: int, value: Value) -> PointMass:
        """An unvalidated point mass whose values have `rank` axes; any axis before those is a batch axis."""
        point: PointMass = _BY_RANK[rank].unvalidated(value)
        return point

    @property
    def value(self) -> Value:
        return self._params[0]

    @property
    def mean(self) -> Value:
        return self._params[0]

    @property
    def mode(self) -> Value:
        return self._params[0]

    @property
    def variance(self) -> Value:
        return np.zeros(self.event_shape)

    @property
    def std(self) -> Value:
        return self.variance

    @property
    def geometric_weights(self) -> Value:
        return self._params[0]

    @property
    def harmonic_mean(self) -> Value:
        return self._params[0]

    @property
    def inverse_of_mean(self) -> Value:
        return self.mean_inverse

    @cached
    def mean_log(self) -> Value:
        self._require(self.value >= 0, "mean_log", "it is negative")
        return log(self.value)

    if TYPE_CHECKING:

        @property
        def covariance(self) -> Value: ...

        @property
        def mean_inverse(self) -> Value: ...

    def _require(self, condition: Value, what: str, because: str) -> None:
        if not everywhere(condition):
            raise self._lacks(what, because)

    def shifted(self, offset: Value) -> Self:
        return self.unvalidated(self.value + offset)

    def scaled(self, factor: Value) -> Self:
        return self.unvalidated(linalg.scale(factor, self.value, self.support.rank))

    @property
    def bounds(self) -> tuple[Value, Value]:
        return self.value, self.value

    @property
    def is_proper(self) -> bool:
        return True

    def logpdf(self, x: Value) -> Value:
        """The log-probability: 0 at the value, and -inf elsewhere."""
        return np.where(sum_last(np.not_equal(x, self.value), self.support.rank), -np.inf, 0.0)[()]

    def entropy(self) -> Value:
        """Zero. The infinite differential entropies of known values cancel in a free energy, and are left out."""
        return 0.0

    def sample(self, rng: np.random.Generator, n: int | None = None) -> Value:
        return np.broadcast_to(self.value, self.sample_shape(n) + self.event_shape).copy()[()]

    def __repr__(self) -> str:
        return f"PointMass({describe(self.value)}{'' if self.batch_size is None else ', batched=True'})"


class ScalarPointMass(PointMass):
    __slots__ = ()
    parameters = {"value": domains.real}
    support = domains.real

    @property
    def variance(self) -> Value:
        return 0.0

    @property
    def covariance(self) -> Value:
        return 0.0

    @property
    def mean_inverse(self) -> Value:
        self._require(self.value != 0, "mean_inverse", "it is zero")
        return 1 / self.value

    @property
    def mean_logdet(self) -> Value:
        return self.mean_log

    @property
    def mean_log_complement(self) -> Value:
        self._require(self.value <= 1, "mean_log_complement", "it is above 1")
        with np.errstate(divide="ignore"):
            return np.log1p(-self.value)

    @cached
    def mean_log_gamma(self) -> Value:
        return log_gamma(self.value)

    @cached
    def mean_log_factorial(self) -> Value:
        return log_gamma(self.value + 1)

    @property
    def complement(self) -> Value:
        return 1 - self.value

    @cached
    def probabilities(self) -> Value:
        """A 0 or a 1 as a one-hot vector of two classes."""
        return np.array((1 - self.value, self.value)).T


class VectorPointMass(PointMass):
    __slots__ = ()
    parameters = {"value": domains.real_vector("d")}
    support = domains.real_vector("d")

    @cached
    def covariance(self) -> Value:
        return np.zeros(self.event_shape * 2)

    @property
    def second_moment(self) -> Value:
        return linalg.outer(self.value, self.value)

    @property
    def probabilities(self) -> Value:
        return self._params[0]


class MatrixPointMass(PointMass):
    __slots__ = ()
    parameters = {"value": domains.real_matrix("d", "k")}
    support = domains.real_matrix("d", "k")

    @cached
    def mean_inverse(self) -> Value:
        """The inverse of a positive definite value."""
        return linalg.inverse(self.value)

    @cached
    def mean_logdet(self) -> Value:
        return linalg.logdet(self.value)

    @cached
    def logabsdet(self) -> Value:
        return linalg.logabsdet(self.value)


_BY_RANK: tuple[Any, ...] = (ScalarPointMass, VectorPointMass, MatrixPointMass)


class Flat(Distribution):
    """The message that is 1 everywhere, on any domain: the identity of `prod`."""

    __slots__ = ()

    @property
    def is_proper(self) -> bool:
        return False

    @property
    def mean(self) -> Value:
        raise self._lacks("mean")

    @property
    def variance(self) -> Value:
        raise self._lacks("variance")

    def scaled(self, factor: Value) -> Flat:
        return self

    def widened(self, covariance: Value) -> Flat:
        return self

    def logpdf(self, x: Value) -> Value:
        return 0.0

    def entropy(self) -> Value:
        raise self._lacks("entropy")

    def sample(self, rng: np.random.Generator, n: int | None = None) -> Value:
        raise self._lacks("samples")


def require_same_shape(a: Distribution, b: Distribution) -> None:
    if a.event_shape != b.event_shape:
        raise ValueError(f"the values of {a!r} have shape {a.event_shape}, but those of {b!r} have {b.event_shape}")


@prod.register(Flat, Flat)
@prod.commutative(PointMass, Flat)
@prod.commutative(Distribution, Flat)
def _times_flat(message: Distribution, _flat: Flat) -> Distribution:
    return message


@prod_logscale.commutative(PointMass, Flat)
@prod_logscale.commutative(Distribution, Flat)
@prod_logscale.register(Flat, Flat)
def _flat_logscale(message: Distribution, _flat: Flat) -> Value:
    message.require_proper("log scale in a product")
    return 0.0


def _log_density_at(point: PointMass, message: Distribution) -> Value:
    require_same_shape(point, message)
    log_density = message.logpdf(point.value)
    if not everywhere(log_density > -np.inf):
        raise ContradictionError(f"the evidence is contradictory: {message!r} rules out the value of {point!r}")
    return log_density


@prod.commutative(PointMass, Distribution)
def _point_times_density(point: PointMass, message: Distribution) -> PointMass:
    if message.support.test is None and type(message).bounds is Distribution.bounds:
        require_same_shape(point, message)
    else:
        _log_density_at(point, message)
    return point


@prod_logscale.commutative(PointMass, Distribution)
def _point_logscale(point: PointMass, message: Distribution) -> Value:
    message.require_proper("log scale in a product")
    return _log_density_at(point, message)


@prod.register(PointMass, PointMass)
def _point_times_point(a: PointMass, b: PointMass) -> PointMass:
    require_same_shape(a, b)
    # Values that reach a variable along different paths agree only to rounding error.
    if not np.allclose(a.value, b.value, rtol=1e-9, atol=1e-14):
        raise ContradictionError(f"the evidence is contradictory: one variable cannot be both {a!r} and {b!r}")
    return b if a.batch_size is None else a


@prod_logscale.register(PointMass, PointMass)
def _two_points_logscale(a: PointMass, b: PointMass) -> Value:
    raise ImproperError(f"the product of {a!r} and {b!r} has no log scale: neither has a density")


@convolve.register(Flat, Flat)
@convolve.commutative(Distribution, Flat)
def _plus_flat(_message: Distribution, flat: Flat) -> Flat:
    return flat


@convolve.register(PointMass, PointMass)
def _point_plus_point(a: PointMass, b: PointMass) -> PointMass:
    require_same_shape(a, b)
    return a.shifted(b.value)
