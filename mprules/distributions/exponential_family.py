"""Families that are closed under products, with what follows from their natural parameters."""

from __future__ import annotations

from operator import add, sub
from typing import Any, ClassVar

import numpy as np

from .base import Distribution, require_same_shape
from .elementwise import Value, everywhere, sum_last, weighted
from .errors import ImproperError
from .limits import Flat
from .operations import divide, prod, prod_logscale
from .point_mass import PointMass
from .support import require_whole_values


class ExponentialFamily(Distribution):
    """log p(x) = sum(natural[i] * statistics(x)[i]) - log_partition().

    Each direct subclass is a family, and its own subclasses are parametrisations. A family defines `natural`,
    `from_natural`, `statistics` and `log_partition`, and gets its log-density, entropy, products, quotients, damping
    and projections from here. The natural parameters have the ranks of `params`.
    """

    __slots__ = ()
    family: ClassVar[type[ExponentialFamily]]

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if ExponentialFamily in cls.__bases__:
            cls.family = cls
            prod.add((cls, cls), add_natural)
            divide.add((cls, cls), _subtract_natural)
            prod_logscale.add((cls, cls), _partition_ratio)

    @property
    def natural(self) -> tuple[Value, ...]:
        """The parameters that add when two messages multiply."""
        raise NotImplementedError

    @classmethod
    def from_natural(cls, *natural: Value) -> ExponentialFamily:
        raise NotImplementedError

    @staticmethod
    def statistics(q: Any) -> tuple[Value, ...]:
        """The expectations, under any distribution `q` that has them, of the sufficient statistics."""
        raise NotImplementedError

    def log_partition(self) -> Value:
        """The logarithm of the normalising constant of a proper member."""
        raise NotImplementedError

    def _kernel(self, q: Distribution) -> Value:
        terms = zip(self.natural, self.statistics(q), self._ranks, strict=True)
        return sum(sum_last(weighted(natural, statistic), rank) for natural, statistic, rank in terms)

    def cross_entropy(self, q: Distribution) -> Value:
        """-E_q[log self]."""
        self.require_proper("normalised density")
        return self.log_partition() - self._kernel(q)

    def divergence_of(self, q: Any) -> Value:
        """KL(q ‖ self)."""
        return self.cross_entropy(q) - q.entropy()

    def entropy(self) -> Value:
        self.require_proper("entropy")
        return self.cross_entropy(self)

    def logpdf(self, x: Value) -> Value:
        require_whole_values(self, x)
        rank = self.support.rank
        x = np.asarray(x, dtype=float)
        inside = self.support.holds(x)
        if not everywhere(inside):
            harmless = np.eye(*x.shape[-2:]) if self.support.square else 0.5
            x = np.where(inside.reshape(inside.shape + (1,) * rank), x, harmless)
        log_density = self._kernel(PointMass.of_rank(rank, x.view()))
        if self.is_proper:
            log_density = log_density - self.log_partition()
        return np.where(inside, log_density, -np.inf)[()]

    def prod_over_batch(self, n: int) -> Distribution:
        """The product of the `n` elements of this batch."""
        return self.from_natural(*(total_over_batch(*pair, n) for pair in zip(self.natural, self._ranks, strict=True)))


def total_over_batch(x: Value, rank: int, n: int) -> Value:
    """The sum over a batch of `n` of a value of this rank, which may be shared."""
    return np.add.reduce(x, 0) if type(x) is np.ndarray and x.ndim > rank else n * x


def add_natural(a: ExponentialFamily, b: ExponentialFamily) -> ExponentialFamily:
    if a.support.rank:
        require_same_shape(a, b)
    return a.from_natural(*map(add, a.natural, b.natural))


def _subtract_natural(a: ExponentialFamily, b: ExponentialFamily) -> ExponentialFamily:
    require_same_shape(a, b)
    return a.from_natural(*map(_log_ratio if a.support.discrete else sub, a.natural, b.natural))


def _log_ratio(a: Value, b: Value) -> Value:
    """A value that `a` rules out stays ruled out."""
    if np.any(np.isinf(b) & (a != b)):
        raise ImproperError("there is no quotient: the divisor rules out a value that the dividend allows")
    return a - np.where(np.isinf(b), 0.0, b)


def _partition_ratio(a: ExponentialFamily, b: ExponentialFamily) -> Value:
    product = prod(a, b)
    for message in (a, b, product):
        message.require_proper("log scale in a product")
    return product.log_partition() - a.log_partition() - b.log_partition()


def damp(new: Distribution, old: Distribution, weight: float) -> Distribution:
    """`new` moved towards `old`, in natural parameters, by `weight` between 0 and 1.

    Damping changes the path to a fixed point and not the point, so messages with no natural parameters in common
    (point masses, log-densities, two families) give `new` as it is.
    """
    if not 0 <= weight <= 1:
        raise ValueError(f"the damping weight must be between 0 and 1, but is {weight}")
    if weight == 0 or not isinstance(new, ExponentialFamily) or not isinstance(old, new.family | Flat):
        return new
    try:
        target = new.natural
        start = old.natural if isinstance(old, ExponentialFamily) else (0.0,) * len(target)
    except ImproperError:  # A singular covariance has no inverse, so the parameters themselves move.
        if new.structure != old.structure:
            return new
        return new.with_params(*(_between(*pair, weight) for pair in zip(new.params, old.params, strict=True)))
    return new.from_natural(*(_between(*pair, weight) for pair in zip(target, start, strict=True)))


def _between(new: Value, old: Value, weight: float) -> Value:
    with np.errstate(invalid="ignore"):
        mixed = (1 - weight) * new + weight * old
    # A zero probability in the old message must not rule a value out for ever.
    return mixed if everywhere(abs(mixed) < np.inf) else np.where(np.isfinite(mixed), mixed, new)
