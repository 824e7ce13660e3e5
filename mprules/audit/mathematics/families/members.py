"""Members of a family to try its methods on."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import cycle
from typing import Any

import numpy as np

from mprules.audit.mathematics.densities.density import ACCURATE, Density
from mprules.audit.mathematics.subjects import is_constant
from mprules.audit.verification.cases.examples import example
from mprules.audit.verification.cases.guess_constructor import constructor_parameters
from mprules.distributions import Domain, domains
from mprules.distributions.draws import Draw, Style
from mprules.distributions.sizes import Axis, length_of, names_in, solve
from mprules.numerics.adapters import event_shape_of, gives_examples, is_proper, lists_parameters, support_of
from mprules.numerics.tables import OutOfReach, Quantity
from mprules.rules.resolve.registry import registry

_USUAL_DOMAINS = (domains.real, domains.positive, domains.unit_interval, domains.count)
_SHAPES: dict[int, list[tuple[int, ...]]] = {
    0: [()] * 12,
    1: [(2,), (2,), (2,), (1,), (1,), (3,)],
    2: [(2, 1), (1, 2), (2, 2), (1, 1), (1, 1), (2, 3)],
}
_SQUARE_SHAPES: list[tuple[int, ...]] = [(2, 2), (2, 2), (2, 2), (1, 1), (1, 1), (3, 3)]
_LARGE_TURNS = (8, 11)
"""On these, a family with examples of its own is asked for a large one."""
_ATTEMPTS, _HEAVY_ATTEMPTS = 20, 4
_LIGHT_TAILED = (7.0, 12.0)
"""Shapes and degrees of freedom in this range leave most families with all their usual moments."""


def variables_over(domain: Domain) -> list[Quantity]:
    """A variable for each member that is to be tried: sizes 1, 2 and 3, unless the domain fixes them."""
    domain = domain.alternatives[0]
    shapes = _SQUARE_SHAPES if domain.square else _SHAPES[domain.rank]
    if domain.rank and domain.bounds == (0, 1):  # There are at least two classes.
        shapes = [(shape[0] + 1, *(max(2, n) if domain.discrete else n for n in shape[1:])) for shape in shapes]
    if any(isinstance(size, int) or not size.isidentifier() for size in domain.sizes):
        shapes = [_with_sizes(domain, shape) for shape in shapes]
    return [Quantity("x", None, domain, shape) for shape in shapes]


def _with_sizes(domain: Domain, shape: tuple[int, ...]) -> tuple[int, ...]:
    """The shape that fixed sizes and expressions give, if their names have about these lengths."""
    names = dict.fromkeys(name for size in domain.sizes for name in names_in(size))
    named = dict(zip(names, cycle([shape[0], max(shape[-1], 2) if len(shape) > 1 else 2]), strict=False))
    return tuple(length_of(size, named) or 2 for size in domain.sizes)


def domains_of(cls: Any) -> list[Domain]:
    """The class's support. If it states none: those of the interfaces where rules take or give it, then usual ones."""
    if support := cls.support if is_constant(cls) else support_of(cls):
        return [support]
    rules = [rule for module in registry.modules().values() for rule in module.rules]
    uses = [(rule, each.selector) for rule in rules for each in rule.parameters if cls in each.types]
    uses += [(rule, rule.target) for rule in rules if cls in rule.returns and rule.target]
    found = [rule.spec.domain(selector.names[0]) for rule, selector in uses if len(selector.names) == 1]
    alternatives = [replace(each, sizes=()) for domain in found for each in domain.alternatives]
    return list(dict.fromkeys([*alternatives, *_USUAL_DOMAINS, domains.real_vector]))


def is_light_tailed(turn: int) -> bool:
    return turn % 3 == 2


def member_of(cls: Any, variable: Quantity, seed: int, turn: int) -> Any:
    """Turns go round: an ordinary member, one with large values where that had small, and one with light tails."""
    style = Style.LARGE if turn in _LARGE_TURNS and gives_examples(cls) else Style.ORDINARY
    draw = Draw(np.random.default_rng([seed, turn - (turn % 3 == 1)]), style, mirrored=turn % 3 == 1)
    if is_constant(cls):
        return cls()
    if gives_examples(cls) or not lists_parameters(cls):
        try:
            return example(cls, (variable,), draw)
        except OutOfReach:
            if gives_examples(cls) or variable.shape or (member := _with_heavy_tails(cls, variable, draw)) is None:
                raise
            return member
    shape = variable.shape
    sizes = solve(Axis(*axis, cls.__name__, shape) for axis in zip(cls.support.sizes, shape, strict=False))
    for attempts_left in reversed(range(_ATTEMPTS)):
        with suppress(ValueError):
            member = cls(*(_parameter(each, shape, sizes, draw, turn) for each in cls.parameters.values()))
            if is_proper(member) or not attempts_left:
                return member
    raise OutOfReach(f"{cls.__name__} accepts no parameters that were drawn from their domains; give it an `example`")


def _with_heavy_tails(cls: type, variable: Quantity, draw: Draw) -> Any:
    """A guess that would not do as a rule's input. Its arguments may be invalid, so it must integrate to 1."""
    for _ in range(_HEAVY_ATTEMPTS):
        with suppress(Exception):
            member = cls(**{each.name: draw.positive() for each in constructor_parameters(cls)})
            total = Density.of(member, variable).mass.log_total
            if abs(total.value) + total.error < ACCURATE:
                return member
    return None


def _parameter(domain: Domain, shape: tuple[int, ...], sizes: dict[str, int], draw: Draw, turn: int) -> Any:
    domain = domain.alternatives[0]
    if not domain.rank and domain.bounds == domains.positive.bounds:
        if domain.discrete:
            return 2 + draw.pick(8)
        if is_light_tailed(turn):
            return draw.between(*_LIGHT_TAILED)
    usual = shape[0] if shape else 3
    named = tuple(length_of(size, dict.fromkeys(names_in(size), usual) | sizes) or usual for size in domain.sizes)
    return draw.value(domain, named or (shape if len(shape) == domain.rank else (usual,) * domain.rank))


def improper_members(member: Any, seed: int) -> Iterator[Any]:
    """The member with each parameter in turn moved to where only a message may have it."""
    cls, draw = type(member), Draw(np.random.default_rng(seed))
    for index, name in enumerate(cls.parameters if lists_parameters(cls) else ()):
        for factor in (-draw.between(0.1, 0.3), 0.0) if name in cls.representable else ():
            with suppress(ValueError):
                changed = cls(*member.params[:index], factor * member.params[index], *member.params[index + 1 :])
                if not changed.is_proper:
                    yield changed
                    break


def variable_of(member: Any, variable: Quantity) -> Quantity:
    """`variable` with the shape that the member's values turn out to have."""
    with suppress(ValueError, AttributeError):
        shape = event_shape_of(member)
        if shape is not None and len(shape) == variable.domain.rank:
            return replace(variable, shape=shape)
    return variable
