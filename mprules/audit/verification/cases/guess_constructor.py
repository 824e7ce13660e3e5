"""Examples of a class that lists no `parameters`: what the node's definition returns, or a guess at its constructor."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from itertools import product
from typing import Any

import numpy as np

from mprules.distributions import Distribution, Domain, domains
from mprules.distributions.draws import Draw
from mprules.numerics.adapters import event_shape_of, has_light_tails, is_proper, log_density
from mprules.numerics.marginalise import Marginalised
from mprules.numerics.tables import Array, OutOfReach, Quantity, Table
from mprules.rules.declare.annotations import signature_of

_FROM_DEFINITION, _FROM_SIGNATURE = 6, 24
"""Attempts by each route."""
_MOST_GUESSED = 2
"""Array arguments, besides the first, whose shapes are searched for."""
_FAR_COUNT, _NEGLIGIBLE_LOG_MASS = 1000, -30
_MASS_TOLERANCE = 1e-3

_Form = tuple[Domain, tuple[int, ...]]
"""An argument's domain, and for each of its axes, which axis of the distribution's values gives its length."""


def how_to_declare(cls: type) -> str:
    return (
        f"give {cls.__name__} a class method `example(cls, rng, shape)` that returns a proper instance "
        "whose values have that shape"
    )


def constructor_parameters(cls: type) -> list[inspect.Parameter]:
    """Read from `__init__` for a `Distribution`, whose `__signature__` is set before `dataclass` adds one."""
    if issubclass(cls, Distribution):
        return list(signature_of(cls.__init__).parameters.values())[1:]
    return list(signature_of(cls).parameters.values())


def guessed_example(cls: type, variable: Quantity, draw: Draw, from_definition: Callable[[], Any] | None) -> Any:
    """Stands in for `cls.example`. Nothing says which instances are valid, so one must integrate to 1 to count."""
    plain = Draw(draw.rng)
    for attempt in range(0 if from_definition else _FROM_DEFINITION, _FROM_DEFINITION + _FROM_SIGNATURE):
        with suppress(Exception):
            if from_definition and attempt < _FROM_DEFINITION:
                made = from_definition()
            else:
                made = _from_signature(cls, variable, plain, is_varied=attempt > _FROM_DEFINITION + 3)
            if type(made) is cls and _is_density(made, variable):
                return made
    raise OutOfReach(
        f"no {cls.__name__} could be made whose logpdf integrates to 1 over the domain {variable.domain.name} of "
        f"{variable.label}: declare the interface's domain if that is not it, or {how_to_declare(cls)}"
    )


def _wanted(cls: type) -> list[inspect.Parameter]:
    return [each for each in constructor_parameters(cls) if each.default is each.empty or type(each.default) is float]


def _says(parameter: inspect.Parameter, *classes: type) -> bool:
    return any(parameter.annotation in (cls, cls.__name__) for cls in classes)


def _from_signature(cls: type, variable: Quantity, draw: Draw, is_varied: bool) -> Any:
    forms = _forms_of(cls, variable.domain) if variable.shape else {}
    if forms is None:
        raise TypeError("the shapes of its arguments are not known")
    return _construct(cls, forms, variable, draw, is_varied)


def _construct(cls: type, forms: dict[str, _Form], variable: Quantity, draw: Draw, is_varied: bool) -> Any:
    """Numbers are positive, since a negative scale can pass for valid."""
    arguments: dict[str, Any] = {}
    for parameter in _wanted(cls):
        if parameter.name in forms:
            domain, axes = forms[parameter.name]
            arguments[parameter.name] = draw.value(domain, tuple(variable.shape[axis] for axis in axes))[()]
        elif _says(parameter, int) or (is_varied and not _says(parameter, float) and draw.pick(3) == 0):
            arguments[parameter.name] = 2 + draw.pick(6)
        elif is_varied and draw.pick(2):
            arguments[parameter.name] = float(draw.value(domains.unit_interval, ()))
        else:
            arguments[parameter.name] = draw.positive()
    return cls(**arguments)


@cache
def _forms_of(cls: type, domain: Domain) -> dict[str, _Form] | None:
    """The form of each array argument, if just one choice gives a density. The first is shaped like a value."""
    first, *others = (parameter for parameter in _wanted(cls) if not _says(parameter, float, int))
    if len(others) > _MOST_GUESSED:
        return None
    axes = tuple(range(domain.rank))
    arrays: list[_Form] = [(domains.positive, (axis,)) for axis in axes]
    arrays += [(domains.positive_definite, (axis, axis)) for axis in axes]
    number: _Form = (domains.positive, ())
    options = [arrays if each.annotation is not each.empty else [number, *arrays] for each in others]
    probe = Quantity("", None, domain, (2, 2 if domain.square else 3)[: domain.rank])
    found = []
    for chosen in product(*options):
        forms = {first.name: (domain, axes)} | {each.name: form for each, form in zip(others, chosen, strict=True)}
        with suppress(Exception):
            if not others or _is_density(_construct(cls, forms, probe, Draw(np.random.default_rng(0)), False), probe):
                found.append(forms)
    return found[0] if len(found) == 1 else None


def _is_density(made: Any, variable: Quantity) -> bool:
    if not (is_proper(made) and event_shape_of(made) in (None, variable.shape) and has_light_tails(made, variable)):
        return False
    if variable.domain.discrete and not variable.is_choice and not variable.shape:
        # Summing an invalid one would go on to the limit.
        *near, far = log_density(made, np.append(np.arange(30.0), _FAR_COUNT), discrete=True)
        if not np.isfinite(near).any() or far > _NEGLIGIBLE_LOG_MASS:
            return False

    def potential(table: Table) -> Array:
        return log_density(made, table[variable], variable.domain.discrete)

    return bool(np.abs(Marginalised(potential, {}, {variable: made}, 1).logs[0]) < _MASS_TOLERANCE)
