"""Which classes an annotation admits."""

import inspect

from mprules.distributions import Distribution, PointMass
from mprules.rules.spec.type_relations import descendants

Union = tuple[type, ...]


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
