"""Known values."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Self

import numpy as np

from . import domains, linalg
from .base import Distribution, cached
from .domains import as_numbers
from .elementwise import Seed, Value, describe, has_faint, log, log_gamma, sum_last
from .entry_laws import Law, NormalLaw
from .support import require_whole_values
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

    mean = mode = harmonic_mean = geometric_weights = value

    if TYPE_CHECKING:
        # Each of these exists for some ranks. A rule annotates `PointMass`, and its interface's domain fixes the rank.
        covariance = second_moment = probabilities = complement = value
        mean_inverse = inverse_of_mean = mean_logdet = logabsdet = value
        mean_log_complement = mean_log_gamma = mean_log_factorial = value

    @property
    def variance(self) -> Value:
        return np.zeros(self.event_shape)

    @cached
    def mean_log(self) -> Value:
        self._require(self.value >= 0, "mean_log", "it is negative")
        return log(self.value)

    @property
    def log_probabilities(self) -> Value:
        return log(self.probabilities)

    @cached
    def is_faint(self) -> bool:
        """Whether an entry is a probability so small that products must be formed in logarithms."""
        return has_faint(self.value)

    def shifted(self, offset: Value) -> Self:
        return self.unvalidated(self.value + offset)

    def scaled(self, factor: Value) -> Self:
        return self.unvalidated(linalg.scale(factor, self.value, self.support.rank))

    @property
    def bounds(self) -> tuple[Value, Value]:
        return self.value, self.value

    def logpdf(self, x: Value) -> Value:
        """The log-probability: 0 at the value, and -inf elsewhere."""
        require_whole_values(self, x)
        return np.where(sum_last(np.not_equal(x, self.value), self.support.rank), -np.inf, 0.0)[()]

    def _parameter_unit(self, index: int, changed: Value, floor: float) -> Value:
        return floor

    def entropy(self) -> Value:
        """Zero. The infinite differential entropies of known values cancel in a free energy, and are left out."""
        return 0.0

    def quadrature(self, effort: int) -> tuple[Value, Value]:
        return np.asarray(self.value)[None], np.ones(1)

    def entrywise(self) -> Law:
        return NormalLaw(self.value, 0.0)

    def sample(self, rng: Seed, n: int | None = None) -> Value:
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

    covariance = variance

    @property
    def mean_inverse(self) -> Value:
        self._require(self.value != 0, "mean_inverse", "it is zero")
        return 1 / self.value

    @cached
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

    @cached
    def gram(self) -> Value:
        """Σ x xᵀ over the batch."""
        rows = np.atleast_2d(self.value)
        return rows.T @ rows

    @cached
    def gram_rows(self) -> Value:
        """d rows with that Gram matrix."""
        return linalg.square_root(self.gram).T

    probabilities = PointMass.value


class MatrixPointMass(PointMass):
    __slots__ = ()
    parameters = {"value": domains.real_matrix("d", "k")}
    support = domains.real_matrix("d", "k")

    @cached
    def mean_inverse(self) -> Value:
        """The inverse of a positive definite value."""
        return linalg.inverse(self.value)

    inverse_of_mean = mean_inverse

    @cached
    def mean_logdet(self) -> Value:
        return linalg.logdet(self.value)

    @cached
    def logabsdet(self) -> Value:
        return linalg.logabsdet(self.value)


_BY_RANK: tuple[Any, ...] = (ScalarPointMass, VectorPointMass, MatrixPointMass)
