"""The entries of `prod` and the other tables of operations on two distributions."""

import inspect
from collections.abc import Callable, Container
from dataclasses import dataclass
from typing import Any

from mprules.distributions import convolve, prod, prod_logscale

OPERATIONS = (prod, prod_logscale, convolve)


@dataclass(frozen=True)
class Entry:
    """One pair of classes in a table, and the function that was registered for it."""

    operation: Any
    types: tuple[type, ...]
    function: Callable[..., Any]


def entries_of(modules: Container[str]) -> list[Entry]:
    """The entries whose functions these modules define."""
    entries = (Entry(table, types, inspect.unwrap(f)) for table in OPERATIONS for types, f in table.funcs.items())
    return [entry for entry in entries if getattr(entry.function, "__module__", None) in modules]
