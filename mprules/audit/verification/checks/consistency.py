"""Rules that must agree with each other, because a point mass may go to either as a message or as a marginal."""

from dataclasses import replace

from mprules.audit.verification.cases.case import Case, Port
from mprules.audit.verification.checks.invoke import Outcome, Raised, fault, run, same_outcome
from mprules.audit.verification.process.meter import Meter
from mprules.audit.verification.report.reproduction import literal
from mprules.distributions import PointMass
from mprules.rules.resolve.delivery import parts_of
from mprules.rules.resolve.point_masses import sources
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
    if other.algorithm is not rule.algorithm or other.unsupported or other.approximates or rule.approximates:
        return None
    if other.accepts.keys() == rule.accepts.keys() or len(other.accepts) != len(rule.accepts):
        return None
    uncertain = [port.parameter.read for port, given in case.given() if not isinstance(given, PointMass)]
    if sources(other, rule.accepts, lambda read: read not in parts_of(uncertain, rule.target)) is None:
        return None
    theirs = {parameter.read: parameter for parameter in other.parameters}
    ports = []
    for (ours, block), given in case.given():
        parameter = theirs.get(ours.read) or theirs.get(ours.read.swapped())
        if parameter is None or not isinstance(given, parameter.types):
            return None
        ports.append(Port(parameter, block))
    return replace(case, rule=other, ports=ports)
