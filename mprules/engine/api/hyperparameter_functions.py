"""The posterior of a number that the hyperparameters alone determine, such as a ratio of variances.

A run gives it one value, so it is computed at many values of the hyperparameters in one batch instead.
"""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from mprules.distributions import Bernoulli, Composite, Distribution, PointMass, Value
from mprules.distributions.elementwise import Seed
from mprules.distributions.entry_laws import Law
from mprules.engine.api.lattice_mixtures import UNSETTLED, MixtureWithoutMean, MixtureWithoutVariance
from mprules.engine.batch.plate_values import assemble, is_batched, select
from mprules.engine.cells.constant_cells import Evaluated
from mprules.engine.model.arguments import domain_of
from mprules.engine.predict.conditional import by_interface
from mprules.engine.run.run import Run
from mprules.engine.topology.vertices_and_nodes import Vertex

_SCORES = np.linspace(-5, 5, 1001)
"""A table holds the quantiles at which a standard normal has these values."""


def function_of(run: Run, vertex: Vertex, given: Mapping[Vertex, PointMass], weights: Value, mixture: Any) -> Any:
    """`given` holds a batch for each hyperparameter. The `mixture` over the lattice tells which moments exist."""
    is_binary, graph = domain_of(vertex.variable).is_choice, run.graph

    def of_element(wanted: int) -> Distribution:
        @cache
        def value(each: Vertex, element: int) -> Any:
            if each in given:
                return given[each]
            if (node := each.node) is None or each.value is not None:
                return select(run.read(graph.known(each)), element)
            sources = zip(node.vertices[1:], node.maps[1:], strict=True)
            inputs = [value(source, at) for source, own in sources if (at := own.source(element)) is not None]
            if node.is_copy:
                return inputs[0]
            size = len(weights) if any(map(is_batched, inputs)) else None
            return Evaluated(graph.quiet, node, list, []).output(by_interface(node, inputs), size)

        values = np.broadcast_to(value(vertex, wanted).mean, weights.shape)
        if is_binary:
            return Bernoulli(min(weights @ values, 1.0))
        if not np.ptp(values):
            return PointMass(values[0])
        return QuantileTable.of(values, weights, type(select(mixture, wanted)))

    if vertex.size is None:
        return of_element(0)
    return assemble([(at, of_element(at)) for at in range(vertex.size)], vertex.size)


class QuantileTable(Composite):
    """A number's distribution by its quantiles, its mean and its variance. A moment that it lacks is infinite here."""

    __slots__ = ()

    @classmethod
    def of(cls, values: Value, weights: Value, mixture: type) -> "QuantileTable":
        order, mean = values.argsort(), values[0] + weights @ (values - values[0])
        quantiles = np.interp(ndtr(_SCORES), weights[order].cumsum() - weights[order] / 2, values[order])
        variance = np.inf if issubclass(mixture, MixtureWithoutVariance) else weights @ (values - mean) ** 2
        moments = np.inf if issubclass(mixture, MixtureWithoutMean) else mean, variance
        return cls(PointMass.of_rank(1, quantiles), *(PointMass.of_rank(0, each) for each in moments))

    def _moment(self, part: int, name: str) -> Value:
        self._require(np.isfinite(moment := self._parts[part].value), name, UNSETTLED)
        return moment

    @property
    def mean(self) -> Value:
        return self._moment(1, "mean")

    @property
    def variance(self) -> Value:
        return self._moment(2, "variance")

    covariance = variance

    def entrywise(self) -> Law:
        return _TableLaw(self._parts[0].value)

    def logpdf(self, x: Value) -> Value:
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.log(_by_row(_density, x, self._parts[0].value))[()]

    def sample(self, rng: Seed, n: int | None = None) -> Value:
        return self.quantile(rng.random(self.sample_shape(n)))

    def __repr__(self) -> str:
        return f"QuantileTable(median={self.quantile(0.5)}, interval={self.interval(0.95)})"


class _TableLaw(NamedTuple):
    quantiles: Value

    def cdf(self, x: Value) -> Value:
        return ndtr(_by_row(_score, x, self.quantiles))

    def sf(self, x: Value) -> Value:
        return ndtr(-_by_row(_score, x, self.quantiles))

    def ppf(self, p: Value) -> Value:
        return _by_row(lambda levels, row: np.interp(ndtri(levels), _SCORES, row), p, self.quantiles)


def _by_row(function: Callable[[Value, Value], Value], x: Value, quantiles: Value) -> Value:
    """The last axis of `x` goes with the rows of a batch."""
    if quantiles.ndim == 1:
        return function(x, quantiles)
    columns = np.moveaxis(np.broadcast_arrays(x, quantiles[:, 0])[0], -1, 0)
    return np.stack([*map(function, columns, quantiles)], -1)


def _score(x: Value, quantiles: Value) -> Value:
    return np.where(x >= quantiles[-1], np.inf, np.interp(x, quantiles, _SCORES, -np.inf))


def _density(x: Value, quantiles: Value) -> Value:
    slopes = np.gradient(ndtr(_SCORES)) / np.gradient(quantiles)
    return np.interp(x, quantiles, slopes, 0.0, 0.0)
