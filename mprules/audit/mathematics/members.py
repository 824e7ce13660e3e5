"""Members of a family to try its methods on."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from mprules.audit.mathematics.subjects import is_constant
from mprules.audit.verification.cases.examples import example
from mprules.distributions import Domain, domains
from mprules.distributions.draws import Draw
from mprules.numerics.adapters import event_shape_of, gives_examples, is_proper, lists_parameters, support_of
from mprules.numerics.tables import OutOfReach, Quantity
from mprules.rules.resolve.registry import registry

_USUAL_DOMAINS = (domains.real, domains.positive, domains.unit_interval, domains.count)
_SHAPES: dict[int, list[tuple[int, ...]]] = {
    0: [()] * 6,
    1: [(2,), (2,), (2,), (1,), (1,), (3,)],
    2: [(2, 1), (1, 2), (2, 2), (1, 1), (1, 1), (2, 3)],
}
_SQUARE_SHAPES: list[tuple[int, ...]] = [(2, 2), (2, 2), (2, 2), (1, 1), (1, 1), (3, 3)]
_ATTEMPTS = 20
_LIGHT_TAILED = (7.0, 12.0)
"""Shapes and degrees of freedom in this range leave most families with all their usual moments."""


def variables_over(domain: Domain) -> list[Quantity]:
    """A variable for each member that is to be tried: sizes 1, 2 and 3, unless the domain fixes them."""
    domain = domain.alternatives[0]
    shapes = _SQUARE_SHAPES if domain.square else _SHAPES[domain.rank]
    if domain.rank and domain.bounds == (0, 1):  # There are at least two classes.
        shapes = [(shape[0] + 1, *(max(2, n) if domain.discrete else n for n in shape[1:])) for shape in shapes]
    fixed = {axis: size for axis, size in enumerate(domain.sizes) if isinstance(size, int)}
    return [Quantity("x", None, domain, tuple(fixed.get(*each) for each in enumerate(shape))) for shape in shapes]


def domains_of(cls: type) -> list[Domain]:
    """The class's support. If it states none: those of the interfaces where rules take or give it, then usual ones."""
    if support := cls.support if is_constant(cls) else support_of(cls):
        return [support]
    rules = [rule for module in registry.modules().values() for rule in module.rules]
    uses = [(rule, each.selector) for rule in rules for each in rule.parameters if cls in each.types]
    uses += [(rule, rule.target) for rule in rules if cls in rule.returns and rule.target]
    found = [rule.spec.domain(selector.names[0]) for rule, selector in uses if len(selector.names) == 1]
    alternatives = [replace(each, sizes=()) for domain in found for each in domain.alternatives]
    return list(dict.fromkeys([*alternatives, *_USUAL_DOMAINS, domains.real_vector]))


def member_of(cls: Any, variable: Quantity, seed: int, turn: int) -> Any:
    """Turns go round: an ordinary member, one with large values where that had small, and one with light tails."""
    draw = Draw(np.random.default_rng([seed, turn - (turn % 3 == 1)]), mirrored=turn % 3 == 1)
    if is_constant(cls):
        return cls()
    if gives_examples(cls) or not lists_parameters(cls):
        return example(cls, (variable,), draw)
    sizes = dict(zip(cls.support.sizes, variable.shape, strict=False))
    for attempts_left in reversed(range(_ATTEMPTS)):
        with suppress(ValueError):
            member = cls(*(_parameter(each, variable.shape, sizes, draw, turn) for each in cls.parameters.values()))
            if is_proper(member) or not attempts_left:
                return member
    raise OutOfReach(f"{cls.__name__} accepts no parameters that were drawn from their domains; give it an `example`")


def _parameter(domain: Domain, shape: tuple[int, ...], sizes: dict[str | int, int], draw: Draw, turn: int) -> Any:
    domain = domain.alternatives[0]
    if not domain.rank and domain.bounds == domains.positive.bounds:
        if domain.discrete:
            return 2 + draw.pick(8)
        if turn % 3 == 2:
            return draw.between(*_LIGHT_TAILED)
    usual = shape[0] if shape else 3
    named = tuple(size if isinstance(size, int) else sizes.get(size, usual) for size in domain.sizes)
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
