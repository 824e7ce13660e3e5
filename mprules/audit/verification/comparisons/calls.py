"""What a comparison needs in order to call a rule again, and how it reports a broken promise."""

from typing import NamedTuple, Protocol

from mprules.audit.verification.cases.case import Case
from mprules.audit.verification.checks.invoke import Outcome
from mprules.distributions.draws import Draw
from mprules.rules.definition.evaluate import Definition
from mprules.rules.definition.integrand import Integrand


class Call(NamedTuple):
    """A case, what the rule returned for it, and the integral that defines the right answer."""

    case: Case
    outcome: Outcome
    integrand: Integrand


class Caller(Protocol):
    definition: Definition
    draw: Draw

    def call(self, case: Case, seed: int = 0) -> Call:
        """Run the rule. Raises `Fault` if it fails on a valid input."""

    def charge_calls(self, count: int) -> None:
        """Account for this many single calls of the definition."""


class Miss(Exception):
    """The rule breaks its claim on this call. `how` continues the sentence "It returns ... for these inputs"."""

    def __init__(self, call: Call, how: str) -> None:
        self.call, self.how = call, how
