"""Batches of normals that are linear in a few unknowns, as a regression's rows are.

The rows' variances take N d² operations and their average takes d², so they are worked out only if they are read.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np

from . import linalg
from .base import Distribution, cached, read_only
from .elementwise import Value
from .multivariate_normal import MultivariateNormal
from .normal import NormalMeanVariance
from .point_mass import VectorPointMass

FEW_ROWS = 256


class DeferredVariances(NormalMeanVariance):
    """A batch of normals like any other. Whatever is made from it, a copy or a pickle too, is a plain one."""

    __slots__ = ("_average", "_means", "_size", "_variances")
    _size: int
    _means: Callable[[], Value]
    _variances: Callable[[], Value]
    _average: Callable[[], float]

    def __new__(cls, *params: Value, **named: Value) -> Any:
        return NormalMeanVariance(*params, **named)

    @classmethod
    def of(
        cls, size: int, means: Callable[[], Value], variances: Callable[[], Value], average: Callable[[], float]
    ) -> Self:
        """From functions for the elements' means, for their variances, and for the average of those."""
        self = object.__new__(cls)
        self._size, self._means, self._variances, self._average, self._cache = size, means, variances, average, None
        return self

    @classmethod
    def unvalidated(cls, *params: Value) -> Any:
        return NormalMeanVariance.unvalidated(*params)

    @classmethod
    def parametrisations(cls) -> list[Any]:
        return []

    @cached
    def mean(self) -> Value:
        return self._means()

    @cached
    def _params(self) -> tuple[Value, ...]:  # type: ignore[override]
        return self.mean, read_only(self._variances())

    @property
    def batch_size(self) -> int | None:
        return self._size

    @property
    def structure(self) -> object:
        return NormalMeanVariance

    def __reduce_ex__(self, protocol: Any) -> Any:
        return NormalMeanVariance, self.params

    def __repr__(self) -> str:
        return repr(self.with_params(*self.params))


class RowProjections(DeferredVariances):
    """X w for known rows X and one normal vector w."""

    __slots__ = ("normal", "rows")
    normal: MultivariateNormal
    rows: VectorPointMass

    def in_few_rows(self) -> NormalMeanVariance:
        """The same along d rows that have the Gram matrix of all."""
        return self.normal.projected(self.rows.gram_rows)


def projection(normal: MultivariateNormal, rows: VectorPointMass) -> NormalMeanVariance:
    """The distribution of aᵀ x, for a known a."""
    size = rows.batch_size or 0
    if size <= FEW_ROWS or normal.batch_size is not None:
        return normal.projected(rows.value)
    covariance = normal.covariance  # An improper one is refused here, and not where a variance is first read.
    lazy = RowProjections.of(
        size,
        partial(linalg.dot, rows.value, normal.mean),
        partial(normal.variance_along, rows.value),
        lambda: abs(linalg.trace_of_product(covariance, rows.gram)) / size,
    )
    lazy.normal, lazy.rows = normal, rows
    return lazy


def average_variance(d: Distribution) -> Value:
    """The average over a batch of numbers' variances."""
    if isinstance(d, DeferredVariances):
        return d._average()
    variance = d.variance
    return variance.mean() if np.ndim(variance) else variance
