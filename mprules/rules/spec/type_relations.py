"""How the classes that rules dispatch on are related."""

import inspect
from collections.abc import Collection, Iterable

from mprules.distributions import Distribution, ExponentialFamily, PointMass
from mprules.distributions.row_projections import DeferredVariances

Union = tuple[type, ...]
"""The classes that an annotation lists."""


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
    """A class and all that derive from it. `DeferredVariances` is only another way to hold its parent."""
    children: list[type] = type.__subclasses__(cls)
    found = (each for child in children if child is not DeferredVariances for each in descendants(child))
    return list(dict.fromkeys([cls, *found]))


def all_accepted(given: Iterable[type], accepted: Union) -> bool:
    return all(issubclass(cls, accepted) for cls in given)


def _subclasses(cls: type) -> list[type]:
    """A class and every known class that counts as its subclass."""
    found = descendants(cls)
    if type(cls) is not type and not issubclass(cls, Distribution):  # A protocol or an ABC has virtual subclasses.
        found += [each for each in descendants(Distribution) if issubclass(each, cls)]
    return found


def has_instances(cls: type) -> bool:
    """Whether an input can be of exactly this class; a family's base class only gathers others."""
    if cls is PointMass or inspect.isabstract(cls) or getattr(cls, "_is_protocol", False):
        return False
    if not issubclass(cls, Distribution) or cls.parameters or cls.__init__ is not Distribution.__init__:
        return True
    return not cls.parametrisations()


def admitted(union: Union) -> list[type]:
    """The classes of the inputs that an annotation accepts."""
    return list(dict.fromkeys(each for cls in union for each in _subclasses(cls) if has_instances(each)))


def meet(first: Union, second: Union) -> Union:
    """The shortest annotation that accepts what both do."""
    both = [each for cls in (*first, *second) for each in _subclasses(cls)]
    both = [cls for cls in dict.fromkeys(both) if issubclass(cls, first) and issubclass(cls, second)]
    return tuple(cls for cls in both if not any(other is not cls and issubclass(cls, other) for other in both))
