"""Changing the parametrisation of a distribution, and comparing across parametrisations."""

from collections.abc import Sequence
from contextlib import suppress
from typing import TypeVar, cast

import numpy as np

from .base import Distribution
from .bernoulli import Bernoulli, as_bernoulli, as_categorical
from .categorical import Categorical
from .composite import Composite, FactorizedCluster
from .elementwise import Value, everywhere
from .errors import ImproperError
from .exponential_family import ExponentialFamily

_D = TypeVar("_D", bound=Distribution)


def convert(d: Distribution, cls: type[_D]) -> _D:
    """`d` in another parametrisation of its family, or a two-class one in the other form. Else `TypeError`."""
    if isinstance(d, cls) and (type(d) is cls or not cls.parameters):
        return d
    if cls is Categorical and isinstance(d, Bernoulli):
        return cast(_D, as_categorical(d))
    if cls is Bernoulli and isinstance(d, Categorical) and d.dimension == 2:
        return cast(_D, as_bernoulli(d))
    failure = f"cannot convert {type(d).__name__} to {cls.__name__}"
    if not (isinstance(d, ExponentialFamily) and issubclass(cls, d.family) and cls.parameters):
        raise TypeError(f"{failure}: they are not parametrisations of one family")
    try:
        return cls.unvalidated(*[getattr(d, name) for name in cls.parameters])
    except ImproperError as error:
        raise TypeError(f"{failure}: {error}") from None


def in_one_parametrisation(members: Sequence[Distribution]) -> list[Distribution] | None:
    """The members in the first ordinary parametrisation that holds them all, trying their own first; or None."""
    first = members[0]
    if isinstance(first, ExponentialFamily):
        classes: list[type[Distribution]] = [*map(type, members), *first.family.parametrisations()]
        for cls in dict.fromkeys(classes):
            if cls.parameters and not issubclass(cls, Composite):
                with suppress(TypeError, ValueError):
                    return [convert(member, cls) for member in members]
    return None


def isclose(a: Distribution, b: Distribution, rtol: float = 1e-8, atol: float = 1e-12) -> bool:
    """Whether two distributions are the same, whatever their parametrisations.

    Proper ones are compared in their family's first parametrisation (for normals, the moments) and improper ones in
    natural parameters. A shared parameter equals a batch of copies of it.
    """

    def close(first: Sequence[Value], second: Sequence[Value]) -> bool:
        # The strict test is false for any infinity, and spares most calls of the slow one.
        with np.errstate(invalid="ignore"):
            return all(
                everywhere(abs(x - y) - rtol * abs(y) < atol) or np.allclose(x, y, rtol=rtol, atol=atol)
                for x, y in zip(first, second, strict=True)
            )

    if isinstance(a, FactorizedCluster) and isinstance(b, FactorizedCluster):
        ours, theirs = a.blocks, b.blocks
        return (
            ours.keys() == theirs.keys()
            and all(isclose(block, theirs[members], rtol, atol) for members, block in ours.items())
            and close([a.log_jacobian], [b.log_jacobian])
        )
    if len({a.batch_size, b.batch_size} - {None}) > 1 or a.event_shape != b.event_shape:
        return False
    if isinstance(a, ExponentialFamily) and isinstance(b, ExponentialFamily) and a.family is b.family:
        with suppress(TypeError, ImproperError):
            if a.is_proper and b.is_proper:
                standard = a.family.parametrisations()[0]
                return close(convert(a, standard).params, convert(b, standard).params)
            return close(a.natural, b.natural)
    return a.structure == b.structure and close(a.params, b.params)
