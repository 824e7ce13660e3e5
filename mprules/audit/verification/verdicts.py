"""What verification concludes about a rule."""

from dataclasses import dataclass
from typing import Literal

from mprules.claims import Claim
from mprules.rules.spec.rule import Rule

Status = Literal["verified", "wrong", "unverified"]
Unit = Literal["standard deviations", "total variation", "nats"]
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
    "fragile-rule",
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
class MeasuredError:
    """The largest error of an approximate rule over the ordinary, spread-out inputs on which it was measured."""

    value: float
    """Infinite where a site leaves the product with its cavity improper."""
    unit: Unit

    def __str__(self) -> str:
        return f"{self.value:.2g} {'in ' * (self.unit == 'total variation')}{self.unit}"


@dataclass(frozen=True, slots=True)
class Verdict:
    """A `wrong` rule has findings. An `unverified` one has a `reason`, and a finding if its node is at fault."""

    rule: Rule
    status: Status
    reason: str = ""
    findings: tuple[Finding, ...] = ()
    error: MeasuredError | None = None
    """Of an approximate rule, where it could be measured."""
    suggested: Claim | None = None
    """The strongest claim that a rule meets, if it gives only a reason in words."""

    @property
    def claim(self) -> Claim | None:
        return self.rule.claim
