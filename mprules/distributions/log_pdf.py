"""Univariate messages known only by their log-density."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from operator import add, attrgetter
from typing import Any

import numpy as np

from . import domains
from .base import Distribution, cached
from .batching import take
from .composite import Composite
from .domains import Domain
from .elementwise import Seed, Value, log_gamma
from .entry_laws import Law
from .errors import ContradictionError
from .exponential_family import total_over_batch
from .integrated_laws import integrated_law
from .nonconjugate import Nonconjugate
from .operations import prod
from .point_mass import ScalarPointMass
from .quadrature import Grid, discretise

_MOST_PARTS = 16
_MOST_AT_ENDS = 1e-8
"""An expectation diverges if an outermost point carries more than this share of it."""
_MOST_VALUES_AT_ONCE = 1 << 16


class LogPdf(Composite, Nonconjugate):
    """The message exp(function(x, *params)) on a scalar `support`; it need not be normalised, nor proper.

    The function must broadcast. Scalar `params` may carry a batch axis. Moments are those of the normalised density,
    and come by quadrature. `linear=True` promises that the function is linear in `params`: such messages multiply by
    adding them, so the product of a million costs no more to integrate than one.
    """

    __slots__ = ("_bounds", "_function", "_linear")
    precedence = 2

    def __init__(
        self, function: Callable[..., Value], *params: Value, support: Domain = domains.real, linear: bool = False
    ) -> None:
        if not callable(function):
            raise ValueError(f"LogPdf takes the log-density as a function of x first, not {function!r:.80}")
        if support.rank or support.discrete:
            raise ValueError(
                f"LogPdf needs a continuous scalar support, not {support!r}; "
                "for a message on that support, subclass Distribution and define logpdf"
            )
        self._function, self._bounds, self._linear = function, support.bounds, linear
        super().__init__(*(ScalarPointMass(param, batched=np.ndim(param) > 0) for param in params))

    @staticmethod
    def of(*densities: Distribution) -> LogPdf:
        """The normalised product of univariate densities of any families."""
        factors: list[Distribution] = []
        for density in densities:
            if density.support.rank or density.support.discrete:
                raise prod.missing(densities[0], densities[-1])
            for factor in density.parts if isinstance(density, _Product) else [density]:
                _include(factor, factors)
        while len(factors) > _MOST_PARTS:
            # Nesting the smallest keeps a long running product cheap to extend, and shallow.
            factors.sort(key=_count, reverse=True)
            factors[_MOST_PARTS // 2 :] = [_Product(*factors[_MOST_PARTS // 2 :])]
        return _Product(*factors)

    @property
    def bounds(self) -> tuple[Value, Value]:
        return self._bounds

    @property
    def structure(self) -> object:
        return super().structure, self._function, self._bounds

    def unnormalised(self, x: Value) -> Value:
        x = np.asarray(x, dtype=float)
        low, high = self._bounds
        with np.errstate(all="ignore"):
            return np.where((x >= low) & (x <= high), self._function(x, *self.params), -np.inf)[()]

    def logpdf(self, x: Value) -> Value:
        return self.unnormalised(x)

    @cached
    def _grids(self) -> list[Grid | None]:
        """Equal elements, as a plate's predictions often are, share one."""
        firsts = places = np.zeros(1, np.intp)
        if size := self.batch_size:
            ranked = zip(self.params, self.param_ranks, strict=True)
            rows = np.hstack([each.reshape(size, -1) for each, rank in ranked if np.ndim(each) > rank])
            _, firsts, places = np.unique(rows, axis=0, return_index=True, return_inverse=True)
        elements = [take(self, index) for index in firsts.tolist()]
        grids = [discretise(element.unnormalised, *element.bounds) for element in elements]
        if any(grid is not None and grid.log_integral == -np.inf for grid in grids):
            raise ContradictionError(f"the evidence is contradictory: {self!r} is zero everywhere")
        return [grids[place] for place in places.ravel().tolist()]

    @property
    def is_proper(self) -> bool:
        return all(grid is not None for grid in self._grids)

    def _each(self, what: str, compute: Callable[[Grid], Value]) -> Value:
        self.require_proper(what)
        values = [compute(grid) for grid in self._grids if grid is not None]
        return values[0] if self.batch_size is None else np.stack(values, axis=-1)

    def _average(self, grid: Grid, values: Value, what: str) -> float:
        terms = grid.weights * values
        if max(abs(terms[0]), abs(terms[-1])) > _MOST_AT_ENDS * abs(terms).sum():
            raise self._lacks(what, "the integral does not converge")
        return float(terms.sum())

    def expectation(self, function: Callable[[Value], Value], what: str = "such expectation") -> Value:
        """E[function(x)]."""
        return self._each(what, lambda grid: self._average(grid, function(grid.points), what))

    @cached
    def log_integral(self) -> Value:
        """The logarithm of the integral of exp(unnormalised(x))."""
        return self._each("integral", attrgetter("log_integral"))

    @cached
    def mean(self) -> Value:
        return self.expectation(np.asarray, "mean")

    @cached
    def variance(self) -> Value:
        return self._each("variance", lambda g: self._average(g, (g.points - g.weights @ g.points) ** 2, "variance"))

    def _of_positive(self, function: Callable[[Value], Value], what: str) -> Value:
        self._require(self.bounds[0] >= 0, what, "it can be negative")
        return self.expectation(function, what)

    @cached
    def mean_log(self) -> Value:
        return self._of_positive(np.log, "mean_log")

    @cached
    def mean_log_complement(self) -> Value:
        self._require(self.bounds[1] <= 1, "mean_log_complement", "it can be above 1")
        return self.expectation(lambda x: np.log1p(-x), "mean_log_complement")

    @cached
    def mean_inverse(self) -> Value:
        return self._of_positive(np.reciprocal, "mean_inverse")

    @cached
    def mean_log_gamma(self) -> Value:
        return self._of_positive(log_gamma, "mean_log_gamma")

    def entropy(self) -> Value:
        return self._each("entropy", lambda grid: float(grid.weights @ (grid.log_integral - grid.log_values)))

    def entrywise(self) -> Law:
        return integrated_law(self, "unnormalised", is_normalised=False)

    def sample(self, rng: Seed, n: int | None = None) -> Value:
        """By inverting the distribution function, interpolated between the quadrature's points."""
        return self._each("samples", lambda g: np.interp(rng.random(n), g.weights.cumsum() - g.weights / 2, g.points))

    def times(self, other: Distribution) -> Distribution:
        return LogPdf.of(self, other)

    def logscale_with(self, other: Distribution) -> Value:
        if not isinstance(other, LogPdf):
            other.require_proper("log scale in a product")
        return LogPdf.of(self, other).log_integral - _log_normaliser(self) - _log_normaliser(other)

    def prod_over_batch(self, n: int) -> Distribution:
        if self._linear:
            return _Product(self.with_params(*(total_over_batch(param, 0, n) for param in self.params)))
        whole = LogPdf(partial(_sum_over_batch, self, n))
        whole._bounds = float(np.max(self.bounds[0])), float(np.min(self.bounds[1]))
        return _Product(whole)

    def __repr__(self) -> str:
        name = getattr(getattr(self._function, "func", self._function), "__name__", "function")
        return f"LogPdf({', '.join([name, *(repr(part).removeprefix('PointMass')[1:-1] for part in self._parts)])})"


class _Product(LogPdf):
    """The normalised product of its parts."""

    __slots__ = ("count",)

    def __init__(self, *factors: Distribution) -> None:
        self.count: int = sum(map(_count, factors))
        self._linear = False
        Composite.__init__(self, *factors)

    @cached
    def bounds(self) -> tuple[Value, Value]:
        lows, highs = zip(*(part.bounds for part in self._parts), strict=True)
        return np.max(np.broadcast_arrays(*lows), 0), np.min(np.broadcast_arrays(*highs), 0)

    @property
    def structure(self) -> object:
        return super(LogPdf, self).structure

    def unnormalised(self, x: Value) -> Value:
        return sum(part.unnormalised(x) if isinstance(part, LogPdf) else part.logpdf(x) for part in self._parts)

    def logpdf(self, x: Value) -> Value:
        return self.unnormalised(x) - _log_normaliser(self)

    __repr__ = Composite.__repr__

    def _shown(self, parts: str) -> str:
        return f"LogPdf.of({parts})"


def _include(factor: Distribution, factors: list[Distribution]) -> None:
    if isinstance(factor, LogPdf) and factor._linear:
        for index, other in enumerate(factors):
            if other.structure == factor.structure:
                factors[index] = factor.with_params(*map(add, factor.params, other.params))
                return
    factors.append(factor)


def _count(factor: Distribution) -> int:
    return factor.count if isinstance(factor, _Product) else 1


def _log_normaliser(d: Any) -> Value:
    """What `logpdf` subtracts from the unnormalised log-density."""
    return d.log_integral if isinstance(d, _Product) and d.is_proper else 0.0


def _sum_over_batch(batch: LogPdf, n: int, x: Value) -> Value:
    if batch.batch_size is None:
        return n * batch.unnormalised(x)
    pieces = np.array_split(x.reshape(-1, 1), min(x.size, 1 + x.size * n // _MOST_VALUES_AT_ONCE))
    return np.concatenate([batch.unnormalised(piece).sum(1) for piece in pieces]).reshape(x.shape)
