"""What an audit reports."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from mprules.audit.catalogue import Severity, checks


class Declaration(Protocol):
    """Anything with a name and a place in the source."""

    @property
    def name(self) -> str: ...
    @property
    def file(self) -> str: ...
    @property
    def line(self) -> int: ...


@dataclass(frozen=True)
class Place:
    name: str
    file: str
    line: int


@dataclass(frozen=True)
class RuleIssue:
    """One finding of `check_rules`. `rule` names the function, node or model at `file` and `line`."""

    code: str
    check: str
    """The name that goes with `code`."""
    severity: Severity
    message: str
    rule: str
    file: str
    line: int
    hint: str = ""
    reproduction: str = ""
    """A line of Python that makes the failing call."""

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.code} {self.rule}: {self.message} {self.hint}".strip()


def issue(check: str, at: Declaration, message: str, hint: str = "", reproduction: str = "") -> RuleIssue:
    entry = checks()[check]
    return RuleIssue(entry.code, check, entry.severity, message, at.name, at.file, at.line, hint, reproduction)


def mention(other: Declaration, beside: Declaration) -> str:
    """How an issue at `beside` refers to another declaration."""
    where = f"line {other.line}" if other.file == beside.file else f"{other.file}:{other.line}"
    return f"{other.name} ({where})"


@dataclass(frozen=True)
class Approximation(Place):
    """A verified rule that is not exact: what it claims, and its error at ordinary spread if that was measured."""

    claim: str
    error: str


@dataclass(frozen=True)
class Report:
    """The issues in order of file and line, and how many of the `rules` were found right or wrong."""

    issues: list[RuleIssue]
    rules: int
    verified: int = 0
    wrong: int = 0
    suppressed: int = 0
    static: bool = False
    mathematics: Sequence[tuple[str, str]] = ()
    """The kind and status of each family, operation, definition and node's initial messages."""
    approximations: Sequence[Approximation] = ()

    @classmethod
    def joined(cls, reports: "Sequence[Report]") -> "Report":
        """One report of several projects."""
        issues = dict.fromkeys(each for report in reports for each in report.issues)
        return cls(
            sorted(issues, key=lambda each: (each.file, each.line, each.code)),
            sum(report.rules for report in reports),
            sum(report.verified for report in reports),
            sum(report.wrong for report in reports),
            sum(report.suppressed for report in reports),
            static=all(report.static for report in reports),
            mathematics=[each for report in reports for each in report.mathematics],
            approximations=[each for report in reports for each in report.approximations],
        )

    @property
    def unverified(self) -> int:
        return self.rules - self.verified - self.wrong

    def count(self, severity: Severity) -> int:
        return sum(each.severity == severity for each in self.issues)

    def fails(self, strict: bool) -> bool:
        return bool(self.issues if strict else self.count("error"))
