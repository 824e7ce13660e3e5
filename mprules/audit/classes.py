"""Which classes an annotation admits."""

import inspect
from collections.abc import Iterable

from mprules.distributions import Distribution, PointMass

Union = tuple[type, ...]


def descendants(cls: type) -> list[type]:
    """A class and every known class that counts as its subclass."""
    found = {cls: None}
    for subclass in type.__subclasses__(cls):
        found |= dict.fromkeys(descendants(subclass))
    if type(cls) is not type and not issubclass(cls, Distribution):  # A protocol or an ABC has virtual subclasses.
        found |= dict.fromkeys(each for each in descendants(Distribution) if issubclass(each, cls))
    return list(found)


def has_instances(cls: type) -> bool:
    """Whether an input can be of exactly this class; a family's base class only gathers others."""
    if cls is PointMass or inspect.isabstract(cls) or getattr(cls, "_is_protocol", False):
        return False
    if not issubclass(cls, Distribution) or cls.parameters or cls.__init__ is not Distribution.__init__:
        return True
    return not cls.parametrisations()


def admitted(union: Union) -> list[type]:
    """The classes of the inputs that an annotation accepts."""
    return list(dict.fromkeys(each for cls in union for each in descendants(cls) if has_instances(each)))


def meet(first: Union, second: Union) -> Union:
    """The shortest annotation that accepts what both do."""
    both = [each for cls in (*first, *second) for each in descendants(cls)]
    both = [cls for cls in dict.fromkeys(both) if issubclass(cls, first) and issubclass(cls, second)]
    return tuple(cls for cls in both if not any(other is not cls and issubclass(cls, other) for other in both))


def spelt(classes: Iterable[type]) -> str:
    return " | ".join(cls.__name__ for cls in classes)
