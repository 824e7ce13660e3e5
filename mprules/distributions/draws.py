"""Random values that are easy to read and hard to pass by luck: no 0, no 1, no two alike, no symmetry."""

import math
from enum import Enum, auto

import numpy as np

from mprules.integration.integrals import Array, OutOfReach

from . import domains
from .domains import Domain


class Style(Enum):
    ORDINARY = auto()
    LARGE = auto()
    SMALL = auto()
    NARROW = auto()
    """Every distribution is concentrated, so that a local approximation is accurate."""
    ALIKE = auto()
    """Distributions of one family share their last parameter, as gammas must to have a sum."""
    VAGUE = auto()
    """Gammas have a shape below 1, as vague priors do. Many an integral does not exist for them."""

    @property
    def is_extreme(self) -> bool:
        return self in (Style.LARGE, Style.SMALL, Style.VAGUE)


class Draw:
    """A source of values. The `mirrored` one of a seed has the opposite signs, and small where that has large."""

    def __init__(self, rng: np.random.Generator, style: Style = Style.ORDINARY, mirrored: bool = False) -> None:
        self.rng, self.style, self._mirrored = rng, style, mirrored
        self._used = {1.0}

    def fraction(self) -> float:
        return 1 - self.rng.random() if self._mirrored else self.rng.random()

    def pick(self, count: int) -> int:
        return min(int(self.fraction() * count), count - 1)

    def scale(self, large: float, small: float) -> float:
        return {Style.LARGE: large, Style.SMALL: small}.get(self.style, 1.0)

    def between(self, low: float, high: float) -> float:
        """A positive number of three digits, uniform in its logarithm."""
        for _ in range(10):
            number = float(f"{low * (high / low) ** self.fraction():.3g}")
            if number not in self._used and abs(number - 1) > 0.06:
                break
        self._used.add(number)
        return number

    def positive(self) -> float:
        scale = self.scale(40, 0.02)
        return self.between(0.3 * scale, 7.5 * scale)

    def real(self) -> float:
        scale = self.scale(8, 0.1)
        return (1 if self.fraction() < 0.5 else -1) * self.between(0.3 * scale, 2.8 * scale)

    def probabilities(self, count: int) -> Array:
        weights = np.array([self.between(1.1, 6) for _ in range(count)])
        rounded: Array = (weights / weights.sum()).round(3)
        rounded[-1] = round(1 - rounded[:-1].sum(), 3)
        return rounded

    def definite(self, d: int, scale: float = 1.0) -> Array:
        """A matrix with unequal variances and strong correlations."""
        rotation = np.linalg.qr(self.rng.standard_normal((d, d)))[0]
        eigenvalues = [self.between(0.35, 0.9) * 2.2**index for index in range(d)] if d > 1 else [self.between(0.3, 3)]
        matrix = (rotation * eigenvalues) @ rotation.T
        return np.asarray((scale * ((matrix + matrix.T) / 2).round(2)).round(10))

    def value(self, domain: Domain, shape: tuple[int, ...]) -> Array:
        for _ in range(100):
            value = np.asarray(self._candidate(domain, shape), dtype=float)
            if domain.test is None or domain.test(value):
                return value
        raise OutOfReach(f"no value of the domain {domain.name} was found")

    def _candidate(self, domain: Domain, shape: tuple[int, ...]) -> Array | float:
        if domain.is_choice:
            return np.eye(size := math.prod(shape))[self.pick(size)].reshape(shape) if shape else self.pick(2)
        if domain.has_simplex_columns:
            columns = [self.probabilities(shape[0]) for _ in range(math.prod(shape[1:]))]
            return np.column_stack(columns).reshape(shape)
        if domain.name == domains.probability_table.name:
            return self.probabilities(math.prod(shape)).reshape(shape)
        if domain.square:
            return self.definite(shape[0], self.scale(60, 0.02))
        if not shape:
            return self._entry(domain)
        for _ in range(20):
            entries = np.reshape([self._entry(domain) for _ in range(math.prod(shape))], shape)
            if len(shape) < 2 or np.linalg.cond(entries) < 12:
                break
        return entries

    def _entry(self, domain: Domain) -> float:
        low, high = domain.bounds
        if domain.discrete:
            start = max(low, -3) + (60 if self.style is Style.LARGE else 0)
            return min(high, start + self.pick(8))
        if math.isfinite(high - low):
            share = self.between(0.08, 0.49) * self.scale(1, 0.05)
            return round(low + (high - low) * (share if self.fraction() < 0.5 else 1 - share), 6)
        if math.isfinite(low):
            return low + self.positive()
        return high - self.positive() if math.isfinite(high) else self.real()
