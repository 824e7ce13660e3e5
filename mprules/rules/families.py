"""How the classes that rules dispatch on are related."""

from collections.abc import Iterable

from mprules.distributions import Composite, Distribution, ExponentialFamily, PointMass

_TOO_BROAD = (Distribution, ExponentialFamily, Composite)


def family(cls: type) -> type:
    """The base class that a parametrisation shares with its siblings, such as `UnivariateNormal`; else the class."""
    if issubclass(cls, PointMass) or not issubclass(cls, Distribution):
        return cls
    bases = (base for base in cls.__mro__ if issubclass(base, Distribution) and not base.parameters)
    nearest = next(bases)
    return cls if nearest in _TOO_BROAD or nearest.__name__.startswith("_") else nearest


def union(classes: Iterable[type]) -> str:
    """The classes as an annotation spells them, point masses last."""
    ordered = sorted(set(classes), key=lambda cls: (issubclass(cls, PointMass), cls.__name__))
    return " | ".join(cls.__name__ for cls in ordered)


def overlap(first: Iterable[type], second: Iterable[type]) -> bool:
    """Whether some class is accepted by both unions."""
    return any(issubclass(a, b) or issubclass(b, a) for b in second for a in first)


def descendants(cls: type) -> list[type]:
    """A class and all that derive from it."""
    return list(dict.fromkeys([cls, *(found for child in type.__subclasses__(cls) for found in descendants(child))]))
