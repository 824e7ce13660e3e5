"""Trying a function that was registered in a table of operations, on enough pairs to reach a verdict."""

import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice, product
from typing import Any

import numpy as np

from mprules.audit.issues import Place
from mprules.audit.mathematics.families.members import (
    domains_of,
    improper_members,
    member_of,
    variable_of,
    variables_over,
)
from mprules.audit.mathematics.families.operations import Disagrees, NeedsAnother, Operands
from mprules.audit.mathematics.subjects import Assessment, Flaw, has_density, is_constant
from mprules.audit.static.operation_ties import Entry
from mprules.audit.verification.cases.admitted_families import ON_ANY_SCALAR, families_of
from mprules.audit.verification.checks.refusals import Declined
from mprules.distributions import Domain, Flat, Nonconjugate, PointMass, domains, prod, prod_logscale
from mprules.distributions.draws import Draw
from mprules.numerics.adapters import lists_parameters
from mprules.numerics.tables import OutOfReach, Quantity
from mprules.rules.spec.type_relations import descendants

_MOST_PAIRS_OF_CLASSES, _FEWEST_TRIALS = 12, 6
_HINTS = {
    "prod": "A product adds the two log-densities.",
    "prod_logscale": "It is log ∫ a(x) b(x) dx, with both normalised.",
    "divide": "A quotient subtracts the second log-density from the first.",
    "convolve": "Where the sum has no closed form, raise NoClosedFormError.",
}


def assess_operation(entries: Sequence[Entry], place: Place, seed: int, heartbeat: Callable[[], None]) -> Assessment:
    table = entries[0].operation
    if not all(has_density(cls) or cls.__subclasses__() for entry in entries for cls in entry.types):
        return Assessment("unverified", "a class that it takes has no logpdf to compare it with")
    try:
        pairs = pairs_of_classes(entries, np.random.default_rng(seed))
    except OutOfReach as obstacle:
        return Assessment("unverified", str(obstacle))
    if table is prod_logscale and all(issubclass(cls, PointMass) for entry in entries for cls in entry.types):
        return Assessment("inapplicable", "two point masses have no log scale")
    if not pairs:
        return Assessment("inapplicable", "other entries take every pair that fits it")
    passed: set[tuple[type, ...]] = set()
    has_faulty_family = False
    obstacles: list[tuple[tuple[type, type], OutOfReach]] = []
    for turn, classes in enumerate(pairs * -(-_FEWEST_TRIALS // len(pairs))):
        heartbeat()
        try:
            for operands in operands_for(classes, seed, turn, with_improper=table is prod):
                try:
                    operands.compare(table)
                    passed.add(classes)
                except OutOfReach as obstacle:
                    obstacles.append((classes, obstacle))
                except Disagrees as wrong:
                    if operands.are_normalised:
                        flaw = Flaw("wrong-operation", place, str(wrong), _HINTS[table.name])
                        return Assessment("wrong", flaws=(flaw,))
                    has_faulty_family = True
        except OutOfReach as obstacle:
            obstacles.append((classes, obstacle))
    if has_faulty_family:
        return Assessment("inapplicable", "a family that it takes does not integrate to 1")
    # Each pair that it was registered for by name must have been compared, or be refused on purpose.
    stated = {entry.types for entry in entries} - passed
    untried = [
        each for classes, each in obstacles if not isinstance(each, Declined) and (classes in stated or not passed)
    ]
    if passed and not untried:
        return Assessment("verified")
    if all(isinstance(obstacle, NeedsAnother) for _, obstacle in obstacles):
        return Assessment("inapplicable", "it rests on an operation that has no entry for the pairs that it takes")
    return Assessment("unverified", str(untried[0] if untried else obstacles[0][1]))


def pairs_of_classes(entries: Sequence[Entry], rng: np.random.Generator) -> list[tuple[Any, Any]]:
    """Classes that can be made, lie on one variable, and for which the table calls this function."""
    table, function = entries[0].operation, entries[0].function
    package = entries[0].module.partition(".")[0]
    pairs = []
    for entry in entries:
        options = [_classes_for(each, package) for each in entry.types]
        for first, second in product(*options):
            if inspect.unwrap(table.dispatch(first, second)) is function:
                pairs.append((first, second))
    pairs = list(dict.fromkeys(pairs))
    pairs = [pairs[index] for index in rng.permutation(len(pairs))]
    pairs.sort(key=lambda pair: pair[0] is not pair[1] or len(pairs) <= _MOST_PAIRS_OF_CLASSES)
    is_stated = any(pair == entry.types for pair in pairs for entry in entries)
    return list(islice((pair for pair in pairs if _are_alike(*pair) or is_stated), _MOST_PAIRS_OF_CLASSES)) or pairs[:4]


def _classes_for(written: type, package: str) -> list[type]:
    if is_constant(written):
        return [written]
    named = [written]
    if written is Nonconjugate:
        named = [cls for cls in descendants(written) if cls.__module__.startswith("mprules.") and lists_parameters(cls)]
    return [cls for family in families_of(named, package) for cls in family.classes]


def _are_alike(first: Any, second: Any) -> bool:
    if Flat in (first, second):
        return True
    a, b = domains_of(first)[0], domains_of(second)[0]
    if issubclass(first, PointMass) or issubclass(second, PointMass):
        return a.rank == b.rank
    return (a.rank, a.discrete) == (b.rank, b.discrete) and (not a.rank or a.name == b.name)


def operands_for(classes: tuple[Any, Any], seed: int, turn: int, with_improper: bool) -> Iterator[Operands]:
    """A pair of members, then pairs that share parameters, as a closed form may need, and improper pairs."""
    is_free = [cls is Flat or cls in ON_ANY_SCALAR or issubclass(cls, PointMass) for cls in classes]
    leader = int(is_free[0] and (not is_free[1] or classes[0] is Flat))
    first, variable = _member(classes[leader], domains_of(classes[leader]), seed, turn)
    if is_free[1 - leader]:
        second = _beside(classes[1 - leader], variable, seed + 1, turn)
    else:
        domain = domains_of(classes[1 - leader])
        if domain[0].rank == variable.domain.rank:
            second, _ = _member(classes[1 - leader], domain, seed + 1, turn, variable.shape)
        else:  # A number and a vector of one entry, or a bit and two classes.
            shape = (2 if variable.domain.is_choice else 1,)
            first, own = _member(classes[leader], [variable.domain], seed, turn, shape[: variable.domain.rank])
            second, other = _member(classes[1 - leader], domain, seed + 1, turn, shape[: domain[0].rank])
            variable = min(own, other, key=lambda each: len(each.shape))
    seconds = [second, *_sharing(first, second)] if turn < _FEWEST_TRIALS // 2 else [second]
    seconds += improper_members(second, seed) if with_improper else ()
    for each in seconds:
        yield Operands(*((each, first) if leader else (first, each)), variable)


def _member(
    cls: Any, options: list[Domain], seed: int, turn: int, shape: tuple[int, ...] | None = None
) -> tuple[Any, Quantity]:
    for domain in options:
        variable = variables_over(domain)[turn % 6]
        variable = variable if shape is None or len(shape) != domain.rank else replace(variable, shape=shape)
        with suppress(OutOfReach):
            member = Flat() if cls is Flat else member_of(cls, variable, seed, turn)
            return member, variable_of(member, variable)
    raise OutOfReach(f"no {cls.__name__} could be made; list its `parameters` and `support`, or give it an `example`")


def _beside(cls: Any, variable: Quantity, seed: int, turn: int) -> Any:
    """A message that takes its domain from the other operand."""
    if issubclass(cls, PointMass):
        return PointMass(Draw(np.random.default_rng([seed, turn])).value(variable.domain, variable.shape))
    domain = variable.domain if not variable.domain.discrete else domains.real
    return _member(cls, [domain], seed, turn, variable.shape)[0]


def _sharing(first: Any, second: Any) -> Iterator[Any]:
    """The second with one parameter of the first, for each parameter, and with all of them."""
    if type(first) is not type(second):
        return
    for index in range(len(first.params) if lists_parameters(type(first)) and len(first.params) > 1 else 0):
        with suppress(ValueError):
            yield type(first)(*second.params[:index], first.params[index], *second.params[index + 1 :])
    yield first
