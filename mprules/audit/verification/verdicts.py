"""What verification concludes about a rule."""

from dataclasses import dataclass
from typing import Literal

from mprules.rules.spec.rule import Rule

Status = Literal["verified", "wrong", "unverified"]
Check = Literal[
    "wrong-result",
    "wrong-logscale",
    "rule-raises",
    "invalid-result",
    "mutated-input",
    "nondeterministic",
    "batch-mismatch",
    "inconsistent-rules",
    "poor-approximation",
    "timeout",
    "broken-definition",
]


@dataclass(frozen=True, slots=True)
class Finding:
    """One fault of a rule, shown on the simplest input found."""

    check: Check
    message: str
    hint: str = ""
    reproduction: str = ""
    """A line of Python that makes the failing call."""


@dataclass(frozen=True, slots=True)
class Verdict:
    """A `wrong` rule has findings. An `unverified` one has a `reason`, and a finding if its node is at fault."""

    rule: Rule
    status: Status
    reason: str = ""
    findings: tuple[Finding, ...] = ()
