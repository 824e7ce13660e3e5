"""X w for known rows X and one normal vector w, as in a regression.

The rows' variances take N d² operations and their average takes d², so they are worked out only if they are read.
"""

from typing import Any

import numpy as np

from . import linalg
from .base import Distribution, cached, read_only
from .elementwise import Value
from .multivariate_normal import MultivariateNormal
from .normal import NormalMeanVariance
from .point_mass import VectorPointMass

_FEW_ROWS = 256


class RowProjections(NormalMeanVariance):
    """A batch of normals like any other. Whatever is made from it, a copy or a pickle too, is a plain one."""

    __slots__ = ("normal", "rows")
    normal: MultivariateNormal
    rows: VectorPointMass

    def __new__(cls, *params: Value, **named: Value) -> Any:
        return NormalMeanVariance(*params, **named)

    @classmethod
    def unvalidated(cls, *params: Value) -> Any:
        return NormalMeanVariance.unvalidated(*params)

    @classmethod
    def parametrisations(cls) -> list[Any]:
        return []

    @cached
    def mean(self) -> Value:
        return linalg.dot(self.rows.value, self.normal.mean)

    @cached
    def _params(self) -> tuple[Value, ...]:  # type: ignore[override]
        return self.mean, read_only(self.normal.variance_along(self.rows.value))

    @property
    def batch_size(self) -> int | None:
        return self.rows.batch_size

    @property
    def structure(self) -> object:
        return NormalMeanVariance

    def in_few_rows(self) -> NormalMeanVariance:
        """The same along d rows that have the Gram matrix of all."""
        return self.normal.projected(self.rows.gram_rows)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return NormalMeanVariance, self.params

    def __repr__(self) -> str:
        return repr(self.with_params(*self.params))


def projection(normal: MultivariateNormal, rows: VectorPointMass) -> NormalMeanVariance:
    """The distribution of aᵀ x, for a known a."""
    if (rows.batch_size or 0) <= _FEW_ROWS or normal.batch_size is not None:
        return normal.projected(rows.value)
    normal.covariance  # noqa: B018  (An improper one is refused here, and not where its variance is first read.)
    lazy = object.__new__(RowProjections)
    lazy.normal, lazy.rows, lazy._cache = normal, rows, None
    return lazy


def average_variance(d: Distribution) -> Value:
    """The average over a batch of numbers' variances."""
    if type(d) is RowProjections:
        return abs(linalg.trace_of_product(d.normal.covariance, d.rows.gram)) / len(d.rows.value)
    variance = d.variance
    return variance.mean() if np.ndim(variance) else variance
