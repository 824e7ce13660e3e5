"""Rules that must agree with each other, because a point mass may go to either as a message or as a marginal."""

from dataclasses import replace

from mprules.audit.verification.cases.case import Case, Port
from mprules.audit.verification.checks.invoke import Outcome, Raised, fault, run, same_outcome
from mprules.audit.verification.process.meter import Meter
from mprules.audit.verification.report.reproduction import literal
from mprules.distributions import PointMass
from mprules.rules.resolve.registry import registry
from mprules.rules.spec.rule import Rule


def require_agreement(case: Case, outcome: Outcome, meter: Meter) -> None:
    """For a case that the definition cannot decide. Where it can, it says which of two rules is the wrong one."""
    rule = case.rule
    for other in registry.rules_for(rule.node, rule.kind, rule.target):
        if (theirs := _for_peer(case, other)) is None:
            continue
        try:
            answer = run(theirs, meter)
        except Raised:
            continue
        if not same_outcome(case, outcome, answer):
            after = f", but {other.name} ({other.location}) returns {literal(answer.value, 6)} for the same inputs"
            hint = "A point mass means the same as a message and as a marginal, so one of the two rules is wrong."
            raise fault("inconsistent-rules", case, f"Returns {literal(outcome.value, 6)}", after, hint)


def _for_peer(case: Case, other: Rule) -> Case | None:
    """The case as `other` would take it, if that differs just in the channels of point masses."""
    rule = case.rule
    parameters = {parameter.selector: parameter for parameter in other.parameters}
    if other.algorithm is not rule.algorithm or other.unsupported or other.approximates or rule.approximates:
        return None
    if other.accepts.keys() == rule.accepts.keys() or parameters.keys() != {p.selector for p in rule.parameters}:
        return None
    ports = [Port(parameters[parameter.selector], block) for parameter, block in case.ports]
    for theirs, (ours, given) in zip(ports, case.given(), strict=True):
        is_swapped = theirs.parameter.channel != ours.parameter.channel
        if not isinstance(given, theirs.parameter.types) or (is_swapped and not isinstance(given, PointMass)):
            return None
    return replace(case, rule=other, ports=ports)
