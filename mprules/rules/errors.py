"""Malformed declarations: raised at once, or collected so that one audit reports them all."""

from dataclasses import dataclass
from typing import Literal

Check = Literal[
    "invalid-node",
    "undeclared-node",
    "unknown-interface",
    "selector-form",
    "bad-cluster",
    "parameter-count",
    "swapped-parameters",
    "missing-annotation",
    "unusable-annotation",
    "unknown-service",
    "invalid-option",
]


class Malformed(Exception):
    """One fault in a declaration, before it is tied to a place in the source."""

    def __init__(self, check: Check, message: str, hint: str = "") -> None:
        super().__init__(f"{message} {hint}".strip())
        self.check: Check = check
        self.message = message
        self.hint = hint


@dataclass(frozen=True)
class Problem:
    """A fault in the declaration called `name`."""

    check: Check
    message: str
    hint: str
    name: str
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.name}: {self.message} {self.hint}".strip()


class DeclarationError(TypeError, ValueError):
    """A node, rule or dependency is declared wrongly; `problems` lists every fault in it."""

    def __init__(self, problems: tuple[Problem, ...]) -> None:
        super().__init__(problems)
        self.problems = problems

    def __str__(self) -> str:
        return "\n".join(map(str, self.problems))


class Faults(list[Malformed]):
    """Gathers the `Malformed` raised in each `with` block, so that one fault does not hide the next."""

    def __enter__(self) -> None:
        return None

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> bool:
        if isinstance(error, Malformed):
            self.append(error)
        return isinstance(error, Malformed)
