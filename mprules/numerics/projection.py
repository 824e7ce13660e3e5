"""The projection of a product of messages onto an exponential family: the member with its expected statistics."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial, reduce
from typing import Any

import numpy as np

from mprules.distributions import (
    Bernoulli,
    Categorical,
    Distribution,
    ExponentialFamily,
    ImproperError,
    LogPdf,
    MissingOperationError,
    MixtureDistribution,
    MultivariateNormal,
    MvNormalMeanCovariance,
    NormalMeanVariance,
    PointMass,
    UnivariateNormal,
    Value,
    convert,
    domains,
    from_statistics,
    linalg,
    prod,
    stack,
    take,
)
from mprules.distributions.moment_matching import statistics_at
from mprules.integration.charts import Box, Chart
from mprules.numerics.tables import Array, OutOfReach
from mprules.numerics.tilted import Tilted, tilted_moments

Family = type[ExponentialFamily]
_WIDEST_FIRST_STEP = 3.0
"""In logarithms or log odds."""


def multiplied(messages: Sequence[Distribution]) -> Distribution:
    """Their product. Univariate densities that have none in closed form give a `LogPdf`."""

    def times(a: Distribution, b: Distribution) -> Any:
        try:
            return prod(a, b)
        except MissingOperationError:
            return LogPdf.of(a, b)

    return reduce(times, messages)


def projection(messages: Sequence[Distribution], family: Family) -> Distribution:
    """That of their product, or `ImproperError`. A member of the family, or a point mass, stays as it is."""
    try:
        product = multiplied(messages)
    except MissingOperationError:
        if family.support.discrete:
            raise
        shape = next(each.event_shape for each in messages if each.params)
        return _by_quadrature(messages, family.support.chart(shape, family.support.bounds), shape, family)
    if isinstance(product, family | PointMass):
        return product
    if isinstance(product, Bernoulli | Categorical) and family in (Bernoulli, Categorical):
        return convert(product, family)
    _require_support(product, family)
    if isinstance(product, LogPdf):
        require_density(product)
        if size := product.batch_size:
            with suppress(OutOfReach):
                return _by_quadrature(factors_of(product), interval_of(product), (), family)
            return stack([projection([take(product, index)], family) for index in range(size)])
    if family is UnivariateNormal or family is MultivariateNormal:
        with suppress(AttributeError):
            spread = product.covariance if family.support.rank else product.variance  # type: ignore[attr-defined]
            return _normal(product.mean, spread, family)
        if family.support.rank:
            return _by_quadrature([product], Box(product.event_shape, -math.inf, math.inf), product.event_shape, family)
        return projection([LogPdf.of(product)], family)
    return from_statistics(family, *_expected(product, family))


def _require_support(d: Distribution, family: Family) -> None:
    (low, high), support = d.bounds, family.support
    if d.support.rank != support.rank or np.any(low < support.bounds[0]) or np.any(high > support.bounds[1]):
        raise ImproperError(f"a value of {family.__name__} is {support.requirement}, but one of {d!r} need not be")


def require_density(d: Distribution) -> None:
    """A quadrature would pass over a point mass in a mixture."""
    is_mixture = isinstance(d, MixtureDistribution)
    for part in d.components if isinstance(d, MixtureDistribution) else factors_of(d):
        if is_mixture and isinstance(part, PointMass):
            raise ImproperError(f"{d!r} has no density to integrate: it has a point mass")
        if part is not d:
            require_density(part)


def factors_of(d: Distribution) -> Sequence[Distribution]:
    """Those of a product that has no closed form, or else the distribution itself."""
    is_product = isinstance(d, LogPdf) and not all(isinstance(part, PointMass) for part in d.parts)
    return d.parts if isinstance(d, LogPdf) and is_product else [d]


def interval_of(d: Distribution) -> Box:
    low, high = d.bounds
    if np.any(low != np.min(low)) or np.any(high != np.max(high)):
        raise OutOfReach("the elements' supports differ")
    return Box((), float(np.min(low)), float(np.max(high)))


def _normal(mean: Value, spread: Value, family: Family) -> Distribution:
    is_vector = family.support.rank
    if not np.all((domains.positive_definite if is_vector else domains.positive).holds(spread)):
        raise ImproperError("its variance is zero or infinite")
    return (MvNormalMeanCovariance if is_vector else NormalMeanVariance).unvalidated(mean, spread)


def _expected(d: Distribution, family: Family) -> Sequence[Value]:
    """The family's statistics under `d`."""
    if isinstance(d, MixtureDistribution):
        d.require_proper("moments")
        ranks = [domain.rank for domain in family.parametrisations()[0].parameters.values()]
        columns = zip(*(_expected(component, family) for component in d.components), strict=True)
        scaled = (map(partial(linalg.scale, rank=r), d.weights.T, c) for r, c in zip(ranks, columns, strict=True))
        return [*map(sum, scaled)]
    if not isinstance(d, LogPdf):
        with suppress(AttributeError):
            return family.statistics(d)
    density = d if isinstance(d, LogPdf) else LogPdf.of(d)
    shapes = _shapes(family, ())

    def mean_of(entry: int) -> Value:
        return density.expectation(lambda x: _flat_statistics(family, x)[entry], "expected statistics")

    return _split(np.array([*map(mean_of, range(sum(map(math.prod, shapes))))]), shapes)


def _shapes(family: Family, shape: tuple[int, ...]) -> list[tuple[int, ...]]:
    """Those of the statistics of one value."""
    value = np.eye(shape[0]) if family.support.square else np.full(shape, 0.5)
    with np.errstate(all="ignore"):
        return [each.shape[1:] for each in statistics_at(family, value[None])]


def _flat_statistics(family: Family, x: Array) -> Array:
    """A row for each entry of each statistic, at values with one leading axis."""
    return np.hstack([each.reshape(len(x), -1) for each in statistics_at(family, x)]).T


def _split(rows: Array, shapes: list[tuple[int, ...]]) -> list[Value]:
    parts = np.split(rows, np.cumsum([*map(math.prod, shapes)])[:-1])
    return [part.T.reshape(rows.shape[1:] + shape) for part, shape in zip(parts, shapes, strict=True)]


def _by_quadrature(
    factors: Sequence[Distribution], chart: Chart, shape: tuple[int, ...], family: Family
) -> Distribution:
    is_batched = any(each.batch_size for each in factors)
    if family is UnivariateNormal or family is MultivariateNormal:
        _, mean, covariance = moments_under(factors, chart, lambda x: x.reshape(len(x), -1).T)
        found = _normal(mean.T.reshape(-1, *shape), covariance.T.reshape(-1, *shape, *shape), family)
    else:
        mean = moments_under(factors, chart, partial(_flat_statistics, family)).mean
        found = from_statistics(family, *_split(mean, _shapes(family, shape)))
    return found if is_batched else take(found, 0)


def moments_under(factors: Sequence[Distribution], chart: Chart, features: Callable[[Array], Array]) -> Tilted:
    """The moments of `features`, rows that are functions of a column of values, under the normalised product."""
    size = max(each.batch_size or 1 for each in factors)
    centre, step = (np.broadcast_to(each, (size, chart.size)) for each in _frame(factors, chart))

    def integrand(elements: Any, u: Array) -> tuple[Array, Array]:
        leading = u.shape[1:]
        column, slopes = chart.values((centre[elements] + step[elements] * u.transpose(1, 2, 0)).reshape(-1, len(u)))
        x, own = column.reshape(leading + column.shape[1:]), [take(each, elements) for each in factors]
        logs = slopes.reshape(leading) + sum(f.unnormalised(x) if isinstance(f, LogPdf) else f.logpdf(x) for f in own)
        if np.isnan(logs[np.isfinite(x).reshape(*leading, -1).all(-1) & (abs(u) < 1).all(0)]).any():
            raise OutOfReach("a log-density is NaN")
        found = features(column).reshape(-1, *leading)
        # A point that rounds onto a bound or a pole has measure zero.
        return np.where((logs < np.inf) & np.isfinite(found).all(0), logs, -np.inf), found

    return tilted_moments(integrand, size, chart.size, is_normal=False)


def _frame(factors: Sequence[Distribution], chart: Chart) -> tuple[Value, Value]:
    """Where to start looking, and in what steps: by the first factor that has a mean and a variance at no cost."""
    for factor in factors:
        if isinstance(factor, ExponentialFamily) and isinstance(chart, Box):
            with suppress(ValueError, AttributeError), np.errstate(all="ignore"):
                mean, spread = (np.reshape(each, (-1, chart.size)) for each in (factor.mean, factor.std))
                centre = chart.coordinates(mean)
                step = spread * np.exp(-chart.entries(centre)[1])
                if np.isfinite(centre).all():
                    is_bounded = math.isfinite(chart.low) or math.isfinite(chart.high)
                    return centre, step.clip(max=_WIDEST_FIRST_STEP) if is_bounded else step
    return 0.0, 1.0
