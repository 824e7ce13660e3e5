"""Ties in `prod` and the other tables of operations on two distributions."""

import inspect
from collections.abc import Callable, Container, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from mprules._text import name_of
from mprules.audit.issues import Place, RuleIssue, issue, mention
from mprules.audit.static.ties import Table
from mprules.distributions import ExponentialFamily, convolve, divide, prod, prod_logscale
from mprules.distributions.operations import Operation
from mprules.rules.spec.type_relations import meet, union

OPERATIONS = (prod, prod_logscale, divide, convolve)


@dataclass(frozen=True)
class Entry:
    """One pair of classes in a table, and the function that was registered for it."""

    operation: Operation
    types: tuple[type, ...]
    function: Callable[..., Any]

    @property
    def module(self) -> str:
        return str(getattr(self.function, "__module__", ""))

    @property
    def place(self) -> Place:
        code = getattr(self.function, "__code__", None)
        file, line = (code.co_filename, code.co_firstlineno) if code else (self.module, 1)
        return Place(name_of(self.function), file, line)


def _entries(operation: Operation) -> list[Entry]:
    """A table's entries, with those that were overwritten by accident."""
    entries = (Entry(operation, types, inspect.unwrap(function)) for types, function in operation.registrations)
    # A second run of an entry's own source replaces it, and a family's automatic entry is there to be replaced.
    latest = {(entry.types, entry.module, entry.place): entry for entry in entries}.values()
    return [
        entry
        for entry in latest
        if entry.module != ExponentialFamily.__module__ or operation.funcs[entry.types] is entry.function
    ]


def entries_of(modules: Container[str]) -> list[Entry]:
    """The entries whose functions these modules define."""
    return [entry for operation in OPERATIONS for entry in _entries(operation) if entry.module in modules]


def check_operations(covered: Sequence[Entry]) -> Iterator[RuleIssue]:
    """The ties in which one of the `covered` entries takes part, once for each pair of functions."""
    own = set(covered)
    for operation in dict.fromkeys(entry.operation for entry in covered):
        entries = _entries(operation)
        seen = set()
        for earlier, later, inputs in Table([tuple((cls,) for cls in entry.types) for entry in entries]).ties():
            other, entry = sorted((entries[earlier], entries[later]), key=own.__contains__)
            pair = frozenset({entry.function, other.function})
            if entry not in own or len(pair) == 1 or pair in seen:
                continue
            seen.add(pair)
            rival = mention(other.place, entry.place)
            if inputs is None:
                call = f"{operation.name}({', '.join(map(name_of, entry.types))})"
                message = f"{call} is also registered by {rival}, and the one imported last wins."
                yield issue("duplicate-operation", entry.place, message, "Remove one, or register narrower classes.")
            else:
                call = f"{operation.name}({', '.join(map(union, inputs))})"
                shared = [meet((ours,), (theirs,)) for ours, theirs in zip(entry.types, other.types, strict=True)]
                settling = f"@{operation.name}.register({', '.join(map(_as_argument, shared))})"
                message = f"It ties with {rival} on {call}: neither is more specific. {settling} would settle it."
                yield issue("ambiguous-operation", entry.place, message, "Add that entry, or narrow one of the two.")


def _as_argument(classes: tuple[type, ...]) -> str:
    names = ", ".join(map(name_of, classes))
    return names if len(classes) == 1 else f"({names})"
