"""Unconstrained coordinates for the values of continuous domains."""

import math
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from scipy.special import expit, log_expit, log_softmax, logit

from mprules.distributions import Domain, UnivariateNormal, domains
from mprules.numerics.adapters import bounds_of, log_density, samples_of, support_of
from mprules.numerics.tables import Array, OutOfReach, Quantity

SIMPLICES = (domains.simplex.name, domains.column_stochastic.name)
DEFINITE = (domains.positive_definite.name, domains.positive_semidefinite.name)


class Chart(Protocol):
    @property
    def size(self) -> int: ...

    def values(self, coordinates: Array) -> tuple[Array, Array]:
        """The value at each row of coordinates, and the logarithm of the map's Jacobian there."""

    def coordinates(self, values: Array) -> Array: ...


@dataclass(frozen=True)
class Box:
    """Entries that each lie between `low` and `high`."""

    shape: tuple[int, ...]
    low: float
    high: float

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def entries(self, u: Array) -> tuple[Array, Array]:
        """Each coordinate's entry, and the logarithm of its derivative."""
        if math.isfinite(width := self.high - self.low):
            return self.low + width * expit(u), math.log(width) + log_expit(u) + log_expit(-u)
        if math.isfinite(self.low):
            return self.low + np.exp(u), u
        return (self.high - np.exp(u), u) if math.isfinite(self.high) else (u, np.zeros_like(u))

    def values(self, coordinates: Array) -> tuple[Array, Array]:
        entries, log_derivatives = self.entries(coordinates)
        return entries.reshape(-1, *self.shape), log_derivatives.sum(1)

    def coordinates(self, values: Array) -> Array:
        x = values.reshape(len(values), -1)
        if math.isfinite(width := self.high - self.low):
            return np.asarray(logit((x - self.low) / width))
        if math.isfinite(self.low):
            return np.asarray(np.log(x - self.low))
        return np.log(self.high - x) if math.isfinite(self.high) else x


@dataclass(frozen=True)
class Simplex:
    """A vector of probabilities, or a matrix whose columns are such, by log-odds against the last."""

    shape: tuple[int, ...]

    @property
    def size(self) -> int:
        return (self.shape[0] - 1) * math.prod(self.shape[1:])

    def values(self, coordinates: Array) -> tuple[Array, Array]:
        odds = np.zeros((len(coordinates), *self.shape))
        odds[:, :-1] = coordinates.reshape(odds[:, :-1].shape)
        logs = log_softmax(odds, axis=1)
        return np.exp(logs), logs.reshape(len(logs), -1).sum(1)

    def coordinates(self, values: Array) -> Array:
        return np.asarray(np.log(values[:, :-1] / values[:, -1:])).reshape(len(values), -1)


@dataclass(frozen=True)
class Definite:
    """A positive definite matrix, by its Cholesky factor with the logarithm on the diagonal."""

    d: int

    @property
    def size(self) -> int:
        return self.d * (self.d + 1) // 2

    def values(self, coordinates: Array) -> tuple[Array, Array]:
        index = np.arange(self.d)
        root = np.zeros((len(coordinates), self.d, self.d))
        root[:, *np.tril_indices(self.d)] = coordinates
        logs = root[:, index, index]
        root[:, index, index] = np.exp(logs)
        return root @ root.mT, self.d * math.log(2) + logs @ (self.d + 1 - index)

    def coordinates(self, values: Array) -> Array:
        index = np.arange(self.d)
        root = np.linalg.cholesky(values)
        root[:, index, index] = np.log(root[:, index, index])
        return np.asarray(root[:, *np.tril_indices(self.d)])


def chart_of(domain: Domain, shape: tuple[int, ...], bounds: tuple[float, float]) -> Chart:
    if domain.name in SIMPLICES:
        return Simplex(shape)
    if domain.name in DEFINITE:
        return Definite(shape[0])
    if domain.square or domain.name == domains.probability_table.name:
        raise OutOfReach(f"there is no quadrature over the domain {domain.name}")
    return Box(shape, max(bounds[0], domain.bounds[0]), min(bounds[1], domain.bounds[1]))


@dataclass(frozen=True)
class Frame:
    """A chart, shifted and stretched so that a distribution's mass lies about the unit ball."""

    chart: Chart
    centre: Array
    spread: Array

    def values(self, z: Array) -> tuple[Array, Array]:
        values, log_jacobian = self.chart.values(self.centre + self.spread * z)
        return values, log_jacobian + np.log(self.spread).sum()


def frame_of(variable: Quantity, guide: Any) -> Frame:
    """Coordinates for a continuous variable, fitted to where the distribution `guide` has its mass."""
    support = support_of(guide) or variable.domain
    own = support.rank == variable.domain.rank and variable.domain.test is None
    chart = chart_of(support if own else variable.domain, variable.shape, bounds_of(guide))
    centre, spread = np.zeros(chart.size), np.ones(chart.size)
    if isinstance(guide, UnivariateNormal) and guide.is_proper and variable.domain.bounds == domains.real.bounds:
        return Frame(chart, centre + guide.mean, spread * guide.std)
    if (samples := samples_of(guide, variable.shape, np.random.default_rng(0), 65)) is not None:
        low, middle, high = np.sort(chart.coordinates(samples), axis=0)[[10, 32, 54]]
    elif chart.size == 1:
        low, middle, high = _quantiles_by_scanning(chart, guide)
    else:
        return Frame(chart, centre, spread)
    found = np.isfinite(high - low) & (high > low)
    return Frame(chart, np.where(found, middle, centre), np.where(found, (high - low) / 2, spread))


def _quantiles_by_scanning(chart: Chart, guide: Any) -> Array:
    u = np.sinh(np.linspace(-5, 5, 401))
    values, log_jacobian = chart.values(u[:, None])
    logs = np.nan_to_num(log_density(guide, values) + log_jacobian + np.log(np.gradient(u)), nan=-np.inf)
    cumulative = np.exp(logs - logs.max()).cumsum()
    if logs[[0, -1]].max() > logs.max() - 3:
        return np.array([[-1.0], [0.0], [1.0]])  # An improper message has no place of its own.
    return np.interp([0.16, 0.5, 0.84], cumulative / cumulative[-1], u)[:, None]
