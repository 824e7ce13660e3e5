"""What is checked besides rules, and what is concluded about it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from mprules.audit.issues import Place
from mprules.audit.loading.targets import Scope

Kind = Literal["family", "operation", "definition", "initial message"]
Status = Literal["verified", "wrong", "unverified", "inapplicable"]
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
    return list(_of_nodes(scope))


def _of_nodes(scope: Scope) -> Iterator[Subject]:
    for spec in scope.nodes:
        where = spec.name, spec.origin.file, spec.origin.line, spec.origin.module
        if spec.has_definition and not spec.is_deterministic:
            yield Subject("definition", *where, spec)
        if spec.initial_messages:
            yield Subject("initial message", *where, spec)
