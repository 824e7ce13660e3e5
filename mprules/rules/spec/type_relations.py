"""How the classes that rules dispatch on are related."""

from collections.abc import Collection, Iterable

from mprules.distributions import Distribution, ExponentialFamily, PointMass


def family(cls: type) -> type:
    """The base class that a parametrisation shares with its siblings, such as `UnivariateNormal`; else the class."""
    if issubclass(cls, ExponentialFamily):
        return getattr(cls, "family", cls)
    foreign = (base for base in cls.__mro__ if not base.__module__.startswith("mprules."))
    return next((base for base in foreign if issubclass(base, Distribution) and not base.parameters), cls)


def union(classes: Iterable[type]) -> str:
    """The classes as an annotation spells them, point masses last."""
    ordered = sorted(set(classes), key=lambda cls: (issubclass(cls, PointMass), cls.__name__))
    return " | ".join(cls.__name__ for cls in ordered)


def overlap(first: Collection[type], second: Collection[type]) -> bool:
    """Whether some class is accepted by both unions."""
    return any(issubclass(a, b) or issubclass(b, a) for b in second for a in first)


def descendants(cls: type) -> list[type]:
    """A class and all that derive from it."""
    children: list[type] = type.__subclasses__(cls)
    return list(dict.fromkeys([cls, *(found for child in children for found in descendants(child))]))
