"""Densities whose products leave their family."""

from typing import ClassVar

from .base import Distribution
from .elementwise import Value
from .limits import Flat
from .operations import logscale_at_mean, prod, prod_logscale
from .point_mass import PointMass


class Nonconjugate(Distribution):
    """A density that multiplies with every family by one method of its own."""

    __slots__ = ()
    precedence: ClassVar[int] = 0
    """Of two such densities, the one with the higher precedence works out their product."""

    def times(self, other: Distribution) -> Distribution:
        """The normalised product with a message that is neither flat nor a point mass."""
        raise NotImplementedError

    def logscale_with(self, other: Distribution) -> Value:
        return logscale_at_mean(self, other)


def _in_precedence(a: Nonconjugate, b: Distribution) -> tuple[Nonconjugate, Distribution]:
    return (b, a) if isinstance(b, Nonconjugate) and b.precedence > a.precedence else (a, b)


@prod.register(Nonconjugate, Nonconjugate)
@prod.commutative(Nonconjugate, Distribution)
def _nonconjugate_product(a: Nonconjugate, b: Distribution) -> Distribution:
    a, b = _in_precedence(a, b)
    return a.times(b)


@prod_logscale.register(Nonconjugate, Nonconjugate)
@prod_logscale.commutative(Nonconjugate, Distribution)
def _nonconjugate_logscale(a: Nonconjugate, b: Distribution) -> Value:
    a, b = _in_precedence(a, b)
    return a.logscale_with(b)


for _table in (prod, prod_logscale):
    for _limit in (PointMass, Flat):
        _table.commutative(Nonconjugate, _limit)(_table.dispatch(Distribution, _limit))
