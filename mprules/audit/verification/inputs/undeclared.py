"""Examples of a class that lists no `parameters`: what the node's definition returns, or a guess at its constructor."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from mprules.audit.verification.inputs.draws import Draw
from mprules.audit.verification.numerics.densities import event_shape_of, has_light_tails, is_proper, log_density
from mprules.audit.verification.numerics.posteriors import Marginalised
from mprules.audit.verification.numerics.variables import Array, OutOfReach, Table, Variable
from mprules.distributions import Distribution, domains

_FROM_DEFINITION, _FROM_SIGNATURE = 6, 24
_MASS_TOLERANCE = 1e-3


def how_to_declare(cls: type) -> str:
    return (
        f"give {cls.__name__} a class method `example(cls, rng, shape)` that returns a proper instance "
        "whose values have that shape"
    )


def constructor_parameters(cls: type) -> list[inspect.Parameter]:
    """A `Distribution` fixes its signature before `dataclass` gives it a constructor, so ask that itself."""
    if issubclass(cls, Distribution):
        return list(inspect.signature(cls.__init__).parameters.values())[1:]
    return list(inspect.signature(cls).parameters.values())


def undeclared_example(cls: type, variable: Variable, draw: Draw, from_definition: Callable[[], Any] | None) -> Any:
    """Nothing says which instances are valid, so one counts only if its density integrates to 1 over the domain."""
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


def _from_signature(cls: type, variable: Variable, draw: Draw, is_varied: bool) -> Any:
    """Positive arguments, since a negative scale can pass for valid. Of an array's, all but one must say `float`."""
    wanted = [p for p in constructor_parameters(cls) if p.default is p.empty or type(p.default) is float]
    arrays = [p for p in wanted if variable.shape and p.annotation not in (float, "float", int, "int")]
    if variable.shape and len(arrays) != 1:
        raise TypeError("the shapes of its arguments are not known")
    arguments: dict[str, Any] = {}
    for parameter in wanted:
        is_free = is_varied and parameter.annotation not in (float, "float")
        if parameter in arrays:
            arguments[parameter.name] = draw.value(variable.domain, variable.shape)
        elif parameter.annotation in (int, "int") or (is_free and draw.pick(3) == 0):
            arguments[parameter.name] = 2 + draw.pick(6)
        elif is_varied and draw.pick(2):
            arguments[parameter.name] = float(draw.value(domains.unit_interval, ()))
        else:
            arguments[parameter.name] = draw.positive()
    return cls(**arguments)


def _is_density(made: Any, variable: Variable) -> bool:
    if not (is_proper(made) and event_shape_of(made) in (None, variable.shape) and has_light_tails(made, variable)):
        return False

    def potential(table: Table) -> Array:
        return log_density(made, table[variable], variable.domain.discrete)

    return bool(np.abs(Marginalised(potential, {}, {variable: made}, 1).logs[0]) < _MASS_TOLERANCE)
