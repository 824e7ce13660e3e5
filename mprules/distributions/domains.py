"""Where the values of a parameter or an interface lie.

Call a domain to tie sizes by name, `real_matrix("d", "k")`, or by arithmetic on names, `real_vector("d*k")`. Join
domains with `|` where several ranks are allowed.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from mprules.integration.charts import Box, Chart, Definite, Simplex
from mprules.integration.integrals import Array, OutOfReach

from .elementwise import Value, describe, everywhere, sum_last
from .sizes import Size, checked

# How far a sum may be from 1, or a matrix from its transpose: single-precision rounding passes.
_ROUNDING = 1e-6
# Of a definite matrix with a unit diagonal: the least eigenvalue allowed, and one that rounding cannot bring below it.
_LEAST_EIGENVALUE, _AMPLE = 1e-14, 1e-10
_FEW_ENTRIES = 32
RANK_NAMES = ("a number", "a vector", "a matrix")


@dataclass(frozen=True, repr=False)
class Domain:
    """A set of finite numbers, vectors or matrices.

    `test` maps finite values, with any leading axes, to one truth value each; `requirement` says the same in words.
    `bounds` hold for every entry. `sizes` gives each axis a fixed length, a name (equal names, equal lengths) or
    arithmetic on names.
    """

    name: str
    rank: int
    requirement: str = field(compare=False)
    test: Callable[[Value], Value] | None = field(default=None, compare=False)
    bounds: tuple[float, float] = (-math.inf, math.inf)
    discrete: bool = False
    square: bool = False
    sizes: tuple[Size, ...] = ()

    def __call__(self, *sizes: Size) -> Domain:
        if self.square and len(sizes) == 1:
            sizes *= 2
        if len(sizes) != self.rank:
            raise ValueError(f"{self.name} has {self.rank} axes, but got the sizes {sizes}; give one size per axis")
        return replace(self, sizes=tuple(map(checked, sizes)))

    def __or__(self, other: Domain) -> Domain:
        members = tuple(dict.fromkeys(self.alternatives + other.alternatives))
        return DomainUnion(
            name=" | ".join(member.name for member in members),
            rank=self.rank,
            requirement=", or ".join(member.requirement for member in members),
            discrete=all(member.discrete for member in members),
            members=members,
        )

    def __repr__(self) -> str:
        return f"{self.name}({', '.join(map(repr, self.sizes))})" if self.sizes else self.name

    @property
    def alternatives(self) -> tuple[Domain, ...]:
        """The members of a union; a plain domain is its own only alternative."""
        return (self,)

    @property
    def is_choice(self) -> bool:
        """Whether it has just a few values: binary, or one-hot."""
        return self.discrete and self.bounds == _UNIT

    @property
    def is_periodic(self) -> bool:
        """Whether values a whole turn apart are the same. `bounds` then give one turn."""
        return self.name == angle.name

    @property
    def has_simplex_columns(self) -> bool:
        return self.name in (simplex.name, column_stochastic.name)

    def chart(self, shape: tuple[int, ...], within: tuple[float, float]) -> Chart:
        """Unconstrained coordinates for the continuous values of this shape whose entries lie `within` an interval."""
        if self.has_simplex_columns:
            return Simplex(shape)
        if self.name in (positive_definite.name, positive_semidefinite.name):
            return Definite(shape[0])
        if self.square or self.name == probability_table.name:
            raise OutOfReach(f"there is no quadrature over the domain {self.name}")
        return Box(shape, max(within[0], self.bounds[0]), min(within[1], self.bounds[1]))

    def reduced(self, values: Value) -> Array:
        """The values, with angles brought within `bounds`."""
        low, high = self.bounds
        return np.asarray(values - (high - low) * np.round(values / (high - low)) if self.is_periodic else values)

    def holds(self, values: Value) -> Value:
        """One truth value for each value in an array with any leading axes."""
        values = np.asarray(values, dtype=float)
        finite = np.isfinite(values)
        if everywhere(finite):
            inside = np.ones(values.shape[: values.ndim - self.rank], dtype=bool)
        else:
            inside, values = sum_last(~finite, self.rank) == 0, np.where(finite, values, 0.0)
        return inside if self.test is None else inside & self.test(values)

    def contains(self, value: object, batched: bool = False) -> bool:
        try:
            self.check(value, "value", batched)
        except ValueError:
            return False
        return True

    def check(self, value: object, label: str, batched: bool = False) -> None:
        """Raise a `ValueError` that names `label`, the value and the cause, unless the value lies in the domain."""
        is_number = type(value) is float and not (self.rank or batched) and math.isfinite(value)
        if is_number and (self.test is None or self.test(value)):
            return
        values = as_numbers(value, label)
        if not self._fits(values.shape, batched):
            raise self._wrong_shape(values, label, batched)
        if everywhere(np.isfinite(values)) and (self.test is None or everywhere(self.test(values))):
            return
        if batched:
            index = int(np.argmin(self.holds(values)))
            values, label = values[index, ...], f"{label} (element {index})"
        cause = self.requirement if np.isfinite(values).all() else "finite (no NaN, no infinity)"
        raise ValueError(f"{label} must be {cause}, but is {describe(values)}")

    def _fits(self, shape: tuple[int, ...], batched: bool) -> bool:
        event = shape[batched:]
        if len(shape) != self.rank + batched or 0 in event or (self.square and event[0] != event[1]):
            return False
        return int not in map(type, self.sizes) or all(
            isinstance(size, str) or size == length for size, length in zip(self.sizes, event, strict=True)
        )

    def _wrong_shape(self, values: Value, label: str, batched: bool) -> ValueError:
        expected = " or ".join(dict.fromkeys(member._shape_in_words() for member in self.alternatives))
        each = " for each element of the batch" if batched else ""
        return ValueError(f"{label} must be {expected}{each}, but has shape {values.shape}: {describe(values)}")

    def _shape_in_words(self) -> str:
        words = "a square matrix" if self.square else RANK_NAMES[self.rank]
        return f"{words} of shape {self.sizes}" if any(isinstance(size, int) for size in self.sizes) else words


@dataclass(frozen=True, repr=False)
class DomainUnion(Domain):
    """Any one of several domains. Read ranks, sizes and bounds from its `alternatives`."""

    members: tuple[Domain, ...] = ()

    def __call__(self, *sizes: Size) -> Domain:
        raise ValueError(f"tie the sizes of each alternative of {self!r} before joining them with |")

    def __repr__(self) -> str:
        return " | ".join(map(repr, self.members))

    @property
    def alternatives(self) -> tuple[Domain, ...]:
        return self.members

    def holds(self, values: Value) -> Value:
        if any(member.rank != self.rank for member in self.members):
            raise ValueError(f"the alternatives of {self!r} differ in rank; ask one of them")
        return np.logical_or.reduce([member.holds(values) for member in self.members])

    def check(self, value: object, label: str, batched: bool = False) -> None:
        shape = () if type(value) is float else as_numbers(value, label).shape
        fitting = [member for member in self.members if member._fits(shape, batched)]
        if not fitting:
            raise self._wrong_shape(as_numbers(value, label), label, batched)
        if not any(member.contains(value, batched) for member in fitting[1:]):
            fitting[0].check(value, label, batched)


def as_numbers(value: object, label: str) -> Value:
    """`value` as a float array, not copied if it is one. Text, complex numbers and ragged lists are refused."""
    try:
        array = np.asarray(value)
        if value is not None and array.dtype.kind in "fiubO":
            return array.astype(float, copy=False)
    except (TypeError, ValueError):
        pass
    raise ValueError(f"{label} must be a real number or a rectangular array of them, but is {value!r:.200}")


def _is_positive(x: Value) -> Value:
    return x > 0


def _is_nonnegative(x: Value) -> Value:
    return x >= 0


def _is_nonzero(x: Value) -> Value:
    return x != 0


def _is_probability(x: Value) -> Value:
    return (x >= 0) & (x <= 1)


def _is_binary(x: Value) -> Value:
    return (x == 0) | (x == 1)


def _is_count(x: Value) -> Value:
    return (x >= 0) & (x == np.floor(x))


def _is_count_vector(x: Value) -> Value:
    return _is_count(x).all(-1)


def _is_positive_vector(x: Value) -> Value:
    return (x > 0).all(-1)


def _is_positive_matrix(x: Value) -> Value:
    return (x > 0).all((-2, -1))


def _is_simplex(x: Value) -> Value:
    return (x >= 0).all(-1) & (abs(x.sum(-1) - 1) <= _ROUNDING)


def _is_one_hot(x: Value) -> Value:
    return _is_binary(x).all(-1) & (x.sum(-1) == 1)


def _is_column_stochastic(x: Value) -> Value:
    return _is_simplex(x.mT).all(-1)


def _is_table(x: Value) -> Value:
    return _is_simplex(x.reshape(*x.shape[:-2], -1))


def _is_one_hot_table(x: Value) -> Value:
    return _is_one_hot(x.reshape(*x.shape[:-2], -1))


def _equilibrated(x: Value) -> Value:
    """The matrix scaled to a unit diagonal, so that a test does not depend on the units of each coordinate."""
    diagonal = abs(x.diagonal(axis1=-2, axis2=-1))
    scale = np.sqrt(np.where(diagonal > 0, diagonal, 1.0))
    return x / scale[..., :, None] / scale[..., None, :]


def _is_symmetric(x: Value) -> Value:
    if everywhere(x == x.mT):
        return np.True_ if x.ndim == 2 else np.ones(x.shape[:-2], dtype=bool)
    unit = _equilibrated(x)
    return (abs(unit - unit.mT) <= _ROUNDING * np.maximum(1, abs(unit))).all((-2, -1))


def _is_positive_definite(x: Value) -> Value:
    unit = _equilibrated(x)
    if x.size > _FEW_ENTRIES:
        with suppress(np.linalg.LinAlgError):  # Several times quicker than eigenvalues, and it settles most batches.
            return _is_symmetric(x) & (np.linalg.cholesky(unit - _AMPLE * np.eye(x.shape[-1]))[..., -1, -1] > 0)
    return _is_symmetric(x) & (np.linalg.eigvalsh(unit)[..., 0] > _LEAST_EIGENVALUE)


def _is_positive_semidefinite(x: Value) -> Value:
    # Rounding leaves a singular matrix with eigenvalues of either sign, small beside the largest.
    eigenvalues = np.linalg.eigvalsh(x)
    return _is_symmetric(x) & (eigenvalues[..., 0] >= -1e-10 * eigenvalues[..., -1])


_HALF_LINE = (0.0, math.inf)
_UNIT = (0.0, 1.0)

real = Domain("real", 0, "a real number")
nonzero = Domain("nonzero", 0, "nonzero", _is_nonzero)
positive = Domain("positive", 0, "positive", _is_positive, _HALF_LINE)
nonnegative = Domain("nonnegative", 0, "zero or positive", _is_nonnegative, _HALF_LINE)
unit_interval = Domain("unit_interval", 0, "between 0 and 1", _is_probability, _UNIT)
angle = Domain("angle", 0, "an angle in radians", bounds=(-math.pi, math.pi))
binary = Domain("binary", 0, "0 or 1", _is_binary, _UNIT, discrete=True)
count = Domain("count", 0, "a count (0, 1, 2, ...)", _is_count, _HALF_LINE, discrete=True)

real_vector = Domain("real_vector", 1, "a real vector")
positive_vector = Domain("positive_vector", 1, "a vector of positive numbers", _is_positive_vector, _HALF_LINE)
count_vector = Domain("count_vector", 1, "a vector of counts", _is_count_vector, _HALF_LINE, discrete=True)
simplex = Domain("simplex", 1, "a vector of probabilities that sum to 1", _is_simplex, _UNIT)
one_hot = Domain("one_hot", 1, "a one-hot vector (a single 1 among 0s)", _is_one_hot, _UNIT, discrete=True)

real_matrix = Domain("real_matrix", 2, "a real matrix")
positive_matrix = Domain("positive_matrix", 2, "a matrix of positive numbers", _is_positive_matrix, _HALF_LINE)
symmetric = Domain("symmetric", 2, "symmetric", _is_symmetric, square=True)
positive_definite = Domain(
    "positive_definite", 2, "symmetric and positive definite", _is_positive_definite, square=True
)
positive_semidefinite = Domain(
    "positive_semidefinite", 2, "symmetric and positive semidefinite", _is_positive_semidefinite, square=True
)
column_stochastic = Domain(
    "column_stochastic", 2, "a matrix of probabilities whose columns each sum to 1", _is_column_stochastic, _UNIT
)
probability_table = Domain("probability_table", 2, "a matrix of probabilities that sum to 1", _is_table, _UNIT)
one_hot_table = Domain("one_hot_table", 2, "a matrix with a single 1 among 0s", _is_one_hot_table, _UNIT, discrete=True)
