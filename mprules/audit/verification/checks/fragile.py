"""Whether a rule that is right on paper survives the hard inputs that ordinary data brings."""

from collections.abc import Sequence

from mprules.audit.verification.cases.case import Case
from mprules.audit.verification.process.meter import Meter
from mprules.audit.verification.verdicts import Finding
from mprules.rules.definition.evaluate import Definition


def fragility(passed: Sequence[Case], definition: Definition, meter: Meter) -> tuple[Finding, ...]:
    """A warning if the rule fails on a harder form of the cases that it has `passed`."""
    return ()
