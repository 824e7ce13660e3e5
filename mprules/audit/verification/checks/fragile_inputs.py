"""Harder forms of a case, such as ordinary data brings: zeros, large counts, outliers and far-off means."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from mprules.audit.verification.cases.case import Case
from mprules.distributions import Domain, ExponentialFamily, PointMass, convert, domains
from mprules.numerics.adapters import NORMALS, lists_parameters
from mprules.numerics.tables import Array, Block, Quantity, select
from mprules.rules.definition.evaluate import Definition

LARGE_COUNT, FAR_MEAN = 200, 1e8
_RESIDUALS = (-45.0, 45.0, -150.0, 150.0)
"""The larger are 45 standard deviations of the widest inputs."""
_SHARPENING = 100
"""Natural parameters grow by this factor over a few hundred observations."""
_TRIAL_SHIFT = 64.0
_GAINS = (1e-3, 1e3)
"""A shift of the inputs counts as one of location if it moves the output by between these multiples of itself."""

Shift = Mapping[Quantity, Array]
_Change = Callable[[Any, Block], Any]


class Hard(NamedTuple):
    case: Case
    name: str
    """What is hard about it, as in "It fails on a zero probability"."""
    shift: Shift | None = None


def hard_forms(case: Case) -> Iterator[Hard]:
    """Cases with a zero, a large count or an outlier. The right answer for them may well be infinite."""
    for last in (True, False):
        for each in _changed(case, partial(_with_zero, last=last)):
            yield Hard(each, "a zero probability")
    yield from (Hard(each, f"a count or shape of about {LARGE_COUNT}") for each in _changed(case, _enlarged))
    yield from (Hard(each, "a count of zero") for each in _changed(case, _with_no_count))
    for variable in {variable.name: variable for variable in _movable(case)}.values():
        for residual in _RESIDUALS:
            shift = {variable: np.eye(1, variable.size).reshape(variable.shape) * residual}
            yield Hard(shifted(case, shift), f"a residual of {abs(residual):g}", shift)


def _changed(case: Case, change: _Change) -> Iterator[Case]:
    """The case with every input changed that can be, and with each alone; of a group, the first and the last."""
    changed = {}
    for index, (port, given) in enumerate(case.given()):
        with suppress(ValueError, TypeError):
            if (new := change(given, port.block)) is not None:
                changed[index] = new
    names = {index: case.ports[index].parameter.name for index in changed}
    alone = {name: index for index, name in names.items()}.values() if len(changed) > 1 else ()
    for chosen in [changed, *([index] for index in alone)] if changed else ():
        yield _with_inputs(case, [changed[i] if i in chosen else given for i, given in enumerate(case.inputs)])


def _with_inputs(case: Case, inputs: list[Any]) -> Case:
    given = zip(case.ports, inputs, strict=True)
    known = {port.block[0]: np.asarray(each.value)[None] for port, each in given if isinstance(each, PointMass)}
    return replace(case, inputs=inputs, valid_point=case.valid_point | known)


def _is_probability(domain: Domain) -> bool:
    return domain.bounds == domains.unit_interval.bounds and not domain.discrete


def _zeroed(p: Array, domain: Domain, last: bool) -> Array:
    """Probabilities that rule out the first or the last class."""
    if not domain.rank:
        return np.array(float(not last))
    p = np.array(p)
    p[-last] = 0
    return np.asarray(p / p.sum(0 if domain.has_simplex_columns else None))


def _with_zero(given: Any, block: Block, last: bool) -> Any:
    if isinstance(given, PointMass):
        domain = block[0].domain
        zeroed = _zeroed(given.value, domain, last) if _is_probability(domain) else None
        return PointMass(zeroed) if zeroed is not None and domain.holds(zeroed) else None
    if not (lists_parameters(type(given)) and given.support.is_choice and len(given.params) == 1):
        return None
    (domain,) = given.parameters.values()
    return type(given)(_zeroed(given.params[0], domain, last)) if _is_probability(domain) else None


def _is_count(domain: Domain) -> bool:
    return domain.discrete and not domain.is_choice


def _enlarged(given: Any, block: Block) -> Any:
    domain = block[0].domain
    if isinstance(given, PointMass):
        is_size = _is_count(domain) or (domain.bounds == domains.positive.bounds and domain.rank < 2)
        return PointMass(given.value + LARGE_COUNT) if is_size and domain.holds(given.value + LARGE_COUNT) else None
    if not lists_parameters(type(given)) or isinstance(given, NORMALS) or given.support.is_choice:
        return None
    if _is_count(given.support):
        return type(given)(given.params[0] + LARGE_COUNT, *given.params[1:])
    if isinstance(given, ExponentialFamily):
        sharper = convert(given.from_natural(*(_SHARPENING * each for each in given.natural)), type(given))
        return sharper if sharper.is_proper else None
    return None


def _with_no_count(given: Any, block: Block) -> Any:
    if not (isinstance(given, PointMass) and _is_count(domain := block[0].domain)):
        return None
    value = np.array(given.value)
    value.flat[0] = 0
    return PointMass(value) if domain.holds(value) else None


def _is_location(variable: Quantity) -> bool:
    return variable.domain.name in (domains.real.name, domains.real_vector.name)


def _movable(case: Case) -> list[Quantity]:
    """The real variables on which every input is a point mass or a normal, and there is one."""
    read = [(variable, given) for port, given in case.given() for variable in port.block]
    fixed = {v for v, given in read if not isinstance(given, (PointMass, *NORMALS))}
    return list(dict.fromkeys(v for v, _ in read if v not in fixed and _is_location(v)))


def shifted(case: Case, shift: Shift, times: float = 1.0) -> Case:
    def moved(given: Any, block: Block) -> Any:
        if not shift.keys() & block:
            return given
        offsets = [np.ravel(shift.get(variable, np.zeros(variable.shape))) for variable in block]
        offset = times * np.concatenate(offsets).reshape(given.event_shape)[()]
        if isinstance(given, PointMass):
            return PointMass(given.value + offset)
        return convert(given.shifted(offset), type(given))

    point = {v: column + times * shift[v] if v in shift else column for v, column in case.valid_point.items()}
    return replace(case, inputs=[moved(given, port.block) for port, given in case.given()], valid_point=point)


def symmetries(case: Case, definition: Definition) -> Iterator[Shift]:
    """Shifts of the variables that leave the node as it is: a change of origin, such as from Celsius to kelvin."""
    read, movable = {variable for port in case.ports for variable in port.block}, _movable(case)
    free = [v for v in case.layout[1:] if v in movable or (v not in read and _is_location(v))]
    can_follow = _is_location(case.output) and (case.output in movable or case.output not in read)
    groups = [[v for v in free if v.name == name] for name in dict.fromkeys(v.name for v in free)]
    for moved in [*groups, free] if len(groups) > 1 else groups:
        shift: dict[Quantity, Array] = {variable: np.ones(variable.shape) for variable in moved}
        options = [shift] if len(moved) > 1 else []
        for gain in _gains(case, definition, shift) if can_follow else ():
            if _GAINS[0] < abs(gain).max() < _GAINS[1]:
                options.append(shift | {case.output: gain})
        for option in options:
            if read & option.keys() and _is_invariant(case, definition, option):
                yield option
                break


def _at(case: Case, shift: Shift, times: Array) -> dict[Quantity, Array]:
    table = select(case.valid_point, [0] * len(times))
    return table | {v: table[v] + np.multiply.outer(times, offset) for v, offset in shift.items()}


def _gains(case: Case, definition: Definition, shift: Shift) -> Iterator[Array]:
    """Guesses at how far the output moves with the shift."""
    output, table = case.output, _at(case, shift, np.array([0, _TRIAL_SHIFT]))
    if definition.spec.is_deterministic:
        before, after = definition.outputs(table, output.shape)
        yield (after - before) / _TRIAL_SHIFT
        return
    yield np.ones(output.shape)
    with suppress(AttributeError, TypeError, ValueError, NotImplementedError):
        if definition.spec.logpdf is None:
            before, after = (definition.call(select(table, [row])).mean for row in range(2))
            yield np.reshape((after - before) / _TRIAL_SHIFT, output.shape)
        elif not output.shape:  # The peak of a parabola through three values.
            table = select(table, [0, 0, 0, 1, 1, 1])
            table[output] = table[output] + _TRIAL_SHIFT * np.array([-1, 0, 1] * 2)
            down, middle, up = definition.log_density(table).reshape(2, 3).T
            yield np.asarray(np.diff((up - down) / (2 * (2 * middle - up - down)))[0])


def _is_invariant(case: Case, definition: Definition, shift: Shift) -> bool:
    table = _at(case, shift, np.array([0, -_TRIAL_SHIFT, 3.0, FAR_MEAN / 100]))
    if definition.spec.is_deterministic:
        outputs = definition.outputs(table, case.output.shape)
        values = outputs - table[case.output]
    else:
        values = definition.log_density(table)
    return bool(np.isfinite(values).all() and np.allclose(values, values[0], rtol=1e-5, atol=1e-5))
