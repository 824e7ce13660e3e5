"""Affine functions of a region's unknowns, and Gaussian messages as equations on them."""

import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from math import prod
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from mprules.distributions import (
    ConstrainedNormal,
    LinearConstraint,
    MatrixVariateNormal,
    PointMass,
    UnivariateNormal,
    linalg,
)
from mprules.distributions.low_rank import _RankOneNormal as RankOneNormal
from mprules.distributions.multivariate_normal import MultivariateNormal, PrecisionForm
from mprules.elimination.triangular import CANCELLED, Floats, independent_noises, independent_parts
from mprules.engine.batch.plate_values import FLAT, Index, Message, alike, select
from mprules.engine.exact.linearisation import moments
from mprules.engine.topology.vertices_and_nodes import Node, Vertex

_FAINT = 1e-100
"""The precision that stands for none beside a weighted mean of 1: a message that only tilts."""


class Elements(NamedTuple):
    """The elements of a `term` that the node of an `x[index]` picks."""

    term: "Term"
    copy: Node

    @property
    def size(self) -> int | None:
        return self.copy.size


Term: TypeAlias = Vertex | Elements


@dataclass(eq=False)
class Affine:
    """Σ matrix @ x + offset, over the unknowns x of `terms`. Each array's first axis is a plate's, or has length 1."""

    terms: dict[Term, Floats]
    offset: Floats

    @cached_property
    def matrix(self) -> Floats:
        """Those of all its terms, side by side."""
        return np.ascontiguousarray(side_by_side([*self.terms.values()]))

    def is_same(self, other: "Affine") -> bool:
        """Whether it has the other's very matrices, and an equal offset."""
        if [*self.terms] != [*other.terms] or not all(map(operator.is_, self.terms.values(), other.terms.values())):
            return False
        return np.array_equal(self.offset, other.offset)

    def picked(self, copy: Node) -> "Affine":
        """The same function at the elements that the node of an `x[index]` picks."""
        sources = copy.maps[1].pairs()[1]
        terms = {Elements(term, copy) if term.size else term: own for term, own in self.terms.items()}
        offset, *matrices = (each if len(each) == 1 else each[sources] for each in (self.offset, *terms.values()))
        return Affine(dict(zip(terms, matrices, strict=True)), offset)

    def times(self, matrix: Floats) -> "Affine":
        if _is_identity(matrix):
            return self
        terms = {vertex: _product(matrix, own) for vertex, own in self.terms.items()}
        return Affine(terms, _product(matrix, self.offset[..., None])[..., 0])


def side_by_side(arrays: Sequence[np.ndarray]) -> np.ndarray:
    if len(arrays) == 1:
        return arrays[0]
    ends = [*accumulate(each.shape[-1] for each in arrays)]
    whole = np.empty((max(map(len, arrays)), *arrays[0].shape[1:-1], ends[-1]), arrays[0].dtype)
    for each, end in zip(arrays, ends, strict=True):
        whole[..., end - each.shape[-1] : end] = each
    return whole


def constant(value: Floats) -> Affine:
    return Affine({}, value)


def total(parts: Iterable[Affine]) -> Affine:
    first, *rest = parts
    terms, offset = dict(first.terms), first.offset
    for part in rest:
        offset = offset if _is_zero(part.offset) else part.offset if _is_zero(offset) else offset + part.offset
        for vertex, matrix in part.terms.items():
            terms[vertex] = terms[vertex] + matrix if vertex in terms else matrix
    return Affine(terms, offset)


def _is_zero(array: Floats) -> bool:
    return len(array) == 1 and not array.any()


def _is_identity(array: Floats) -> bool:
    count, height, width = array.shape
    return bool(count == 1 and height == width and array.tobytes() == linalg.identity(width).tobytes())


def _product(a: Floats, b: Floats) -> Floats:
    if len(a) > 1 and _is_zero(b):
        return np.zeros((1, a.shape[1], b.shape[2]))
    if _is_identity(b):
        return a
    if a.shape[2] == 1:
        return a * b
    product: Floats = linalg.matmul(a[0] if len(a) == 1 else a, b[0] if len(b) == 1 else b)
    return product if product.ndim == 3 else product[None]


class Measurements(NamedTuple):
    """A Gaussian factor on x as `matrix @ x = values`, up to independent noises of these `precisions`."""

    matrix: Floats
    values: Floats
    precisions: Floats


def from_moments(mean: Floats, covariance: Floats, is_given: bool = False) -> Measurements:
    """A direction without variance becomes a constraint. A covariance `is_given` if no message has rounded it."""
    if mean.shape[1] == 1:
        matrix, values, variances = np.ones((1, 1, 1)), mean, covariance[:, 0]
    else:
        lower, variances = independent_noises(covariance) if is_given else independent_parts(covariance)
        matrix = np.tril(np.linalg.inv(lower.mT).mT)
        values = _product(matrix, mean[..., None])[..., 0]
    with np.errstate(divide="ignore"):
        return Measurements(matrix, values, 1 / np.maximum(variances, 0.0))


def _from_precision(weighted_mean: Floats, precision: Floats) -> Measurements:
    if weighted_mean.shape[1] == 1:
        matrix, pulls, precisions = np.ones((1, 1, 1)), weighted_mean, precision[:, 0]
    else:
        lower, precisions = independent_parts(precision)
        matrix, inverse = lower.mT, np.linalg.inv(lower.mT).mT
        pulls, terms = (_product(f(inverse), f(weighted_mean[..., None]))[..., 0] for f in (np.asarray, np.abs))
        pulls = np.where((precisions == 0) & (abs(pulls) < CANCELLED * terms), 0.0, pulls)
    return from_diagonal(matrix, pulls, precisions)


def from_diagonal(matrix: Floats, pulls: Floats, precisions: Floats) -> Measurements:
    """From the weighted means and the precisions of the entries of `matrix @ x`."""
    least = _FAINT * pulls * pulls
    if (is_faint := abs(precisions) < least).any():
        precisions = np.where(is_faint, least, precisions)
    return Measurements(matrix, pulls / np.where(precisions, precisions, 1.0), precisions)


def _of_one_kind(message: Any, by_moments: bool) -> list[Measurements]:
    size = prod(message.event_shape)
    if isinstance(message, ConstrainedNormal):
        return [each for part in message.parts for each in _of_one_kind(part, by_moments)]
    if isinstance(message, MatrixVariateNormal):
        return _of_one_kind(message.entries, by_moments)
    if isinstance(message, LinearConstraint):
        count = message.matrix.shape[-2]
        return [
            Measurements(
                message.matrix.reshape(-1, count, size), message.value.reshape(-1, count), np.full((1, count), np.inf)
            )
        ]
    if isinstance(message, RankOneNormal) and not message.ridge.any():
        (along,) = _of_one_kind(message.along_direction, by_moments)
        return [along._replace(matrix=message.direction.reshape(-1, 1, size))]
    if isinstance(message, PrecisionForm | UnivariateNormal) and "variance" not in message.parameters:
        precision = np.reshape(message.precision, (-1, size, size))
        if "mean" not in message.parameters:
            return [_from_precision(np.reshape(message.weighted_mean, (-1, size)), precision)]
        lower, precisions = (np.ones((1, 1, 1)), precision[:, 0]) if size == 1 else independent_parts(precision)
        return [Measurements(lower.mT, _product(lower.mT, np.reshape(message.mean, (-1, size, 1)))[..., 0], precisions)]
    if by_moments or isinstance(message, UnivariateNormal | MultivariateNormal | PointMass):
        return [from_moments(*moments(message))]
    raise TypeError(f"a {type(message).__name__} is not normal")


def measurements(message: Message, size: int | None, by_moments: bool) -> list[Measurements]:
    """A message as equations. One that is not normal raises `TypeError`, unless its moments may stand for it."""
    found = []
    for index, count in alike([message], size or 1):
        part = message if count == (size or 1) else select(message, index)
        for each in () if part is FLAT else _of_one_kind(part, by_moments):
            found.append(
                each
                if part is message
                else Measurements(*(_spread(array, index, size or 1, array is each.precisions) for array in each))
            )
    return found


def means(value: Message, size: int | None, length: int) -> Floats:
    """A batch of vectors, with zeros where the value is missing."""
    parts = [(index, select(value, index)) for index, _ in alike([value], size or 1)]
    arrays = [(index, np.reshape(part.mean, (-1, length))) for index, part in parts if part is not FLAT]
    return sum(
        (array if len(parts) == 1 else _spread(array, index, size or 1, True) for index, array in arrays),
        np.zeros((1, length)),
    )


def _spread(array: Floats, index: Index, size: int, needs_zeros: bool) -> Floats:
    """An array over the whole plate, from its values at some elements."""
    if len(array) == 1 and not needs_zeros:
        return array
    whole = np.zeros((size, *array.shape[1:]))
    whole[index] = array
    return whole
