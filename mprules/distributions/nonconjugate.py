"""Densities whose products leave their family."""

from __future__ import annotations

from .base import Distribution
from .elementwise import Value
from .operations import logscale_at_mean, prod, prod_logscale
from .point_mass import Flat, PointMass


class Nonconjugate(Distribution):
    """A density that multiplies with every family by one method of its own."""

    __slots__ = ()

    def times(self, other: Distribution) -> Distribution:
        """The normalised product with a message that is neither flat nor a point mass."""
        raise NotImplementedError

    def logscale_with(self, other: Distribution) -> Value:
        return logscale_at_mean(self, other)


@prod.register(Nonconjugate, Nonconjugate)
@prod.commutative(Nonconjugate, Distribution)
def _nonconjugate_product(a: Nonconjugate, b: Distribution) -> Distribution:
    return a.times(b)


@prod_logscale.register(Nonconjugate, Nonconjugate)
@prod_logscale.commutative(Nonconjugate, Distribution)
def _nonconjugate_logscale(a: Nonconjugate, b: Distribution) -> Value:
    return a.logscale_with(b)


for _table in (prod, prod_logscale):
    for _limit in (PointMass, Flat):
        _table.commutative(Nonconjugate, _limit)(_table.dispatch(Distribution, _limit))
