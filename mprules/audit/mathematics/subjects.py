"""What is checked besides rules, and what is concluded about it."""

import inspect
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from mprules.audit.issues import Place
from mprules.audit.loading.targets import Scope
from mprules.audit.mathematics.places import place_of_class
from mprules.distributions import Composite, Distribution, ExponentialFamily, FactorizedCluster, Flat, PointMass
from mprules.rules.spec.node import NodeSpec

Kind = Literal["family", "operation", "definition", "initial message"]
Status = Literal["verified", "wrong", "unverified", "inapplicable"]
UNNORMALISED_NODE = "its node's definition does not integrate to 1"
"""Why the rules of such a node are unverified. The error is on the definition."""
Check = Literal[
    "unnormalised-family", "wrong-family-method", "wrong-operation", "unnormalised-definition", "misfit-initial-message"
]


@dataclass(frozen=True, eq=False)
class Subject:
    """One thing to check, declared at `file` and `line`."""

    kind: Kind
    name: str
    file: str
    line: int
    module: str
    item: Any
    """A family's class, the entries of one registered function, or a node's `NodeSpec`."""

    @property
    def place(self) -> Place:
        return Place(self.name, self.file, self.line)


class Flaw(NamedTuple):
    """One fault. Its `place` is that of the method at fault, or else of the subject."""

    check: Check
    place: Place
    message: str
    hint: str = ""
    reproduction: str = ""


class Assessment(NamedTuple):
    """A `wrong` subject has flaws. An `unverified` one has a `reason`, as has one that claims nothing to check."""

    status: Status
    reason: str = ""
    flaws: tuple[Flaw, ...] = ()


def subjects_of(scope: Scope) -> list[Subject]:
    """What the targets declare besides rules, in an order that depends on their code alone."""
    return [*_families(scope), *_operations(scope), *subjects_of_nodes(scope.subjects)]


def _families(scope: Scope) -> Iterator[Subject]:
    """The targets' classes with a density. One that is no `Distribution` counts if a rule takes or gives it."""
    modules = {module.__name__ for module in scope.modules} | {rule.origin.module for rule in scope.rules}
    annotated = [cls for rule in scope.rules for each in rule.parameters for cls in each.types]
    annotated += [cls for rule in scope.rules for cls in rule.returns]
    annotated += [cls for entry in scope.entries for cls in entry.types]
    for cls in dict.fromkeys([*scope.families, *annotated]):
        if cls.__module__ in modules and _is_family(cls):
            place = place_of_class(cls)
            yield Subject("family", place.name, place.file, place.line, cls.__module__, cls)


def _is_family(cls: Any) -> bool:
    """Base classes, and messages that are put together from others, are checked through their members and parts."""
    if not has_density(cls) or inspect.isabstract(cls) or issubclass(cls, PointMass | Flat):
        return False
    if not issubclass(cls, Distribution):
        return True
    if issubclass(cls, Composite):
        return "logpdf" in vars(cls) and not issubclass(cls, FactorizedCluster) and not cls.__name__.startswith("_")
    if vars(cls).get("parameters") == {}:
        return False
    has_constructor = cls.__init__ is not Distribution.__init__ or "example" in vars(cls)
    return bool(cls.parameters) or is_constant(cls) or (has_constructor and not cls.parametrisations())


def is_constant(cls: Any) -> bool:
    """Whether it is one fixed density, with no parameters to give."""
    is_bare = cls.__init__ is Distribution.__init__ and not cls.parameters and not hasattr(cls, "example")
    return is_bare and has_density(cls) and not cls.__subclasses__() and cls is not Flat


def has_density(cls: Any) -> bool:
    method = getattr(cls, "logpdf", Distribution.logpdf)
    if method is ExponentialFamily.logpdf:
        return cls.statistics is not ExponentialFamily.statistics
    return method is not Distribution.logpdf


def _operations(scope: Scope) -> Iterator[Subject]:
    by_function = defaultdict(list)
    for entry in scope.entries:
        # An entry that a family inherits is checked with that family, wherever it is.
        if entry.module != ExponentialFamily.__module__ or entry.types[0].__module__.startswith("mprules."):
            by_function[entry.operation.name, entry.function].append(entry)
    for (table, _), entries in by_function.items():
        place = entries[0].place
        name = place.name if table in place.name else f"{place.name} ({table})"
        yield Subject("operation", name, place.file, place.line, entries[0].module, tuple(entries))


def subjects_of_nodes(specs: Iterable[NodeSpec]) -> Iterator[Subject]:
    for spec in specs:
        where = spec.name, spec.origin.file, spec.origin.line, spec.origin.module
        if spec.has_definition and not spec.is_deterministic:
            yield Subject("definition", *where, spec)
        if spec.initial_messages:
            yield Subject("initial message", *where, spec)
