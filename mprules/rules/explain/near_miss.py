"""Why a lookup failed, which rules came close, and what to try."""

from dataclasses import dataclass
from enum import StrEnum

from mprules._text import name_of
from mprules.rules.declare.signatures import parse_reads, parse_target
from mprules.rules.display import Displayable
from mprules.rules.errors import Faults
from mprules.rules.explain import advice
from mprules.rules.explain.advice import Suggestion
from mprules.rules.explain.mismatch import NearMiss, compare
from mprules.rules.explain.stubs import source_of, stub_for
from mprules.rules.resolve.delivery import factorisation_delivering
from mprules.rules.resolve.point_masses import can_swap
from mprules.rules.resolve.registry import registry
from mprules.rules.resolve.request import Request
from mprules.rules.resolve.resolution import best_matches
from mprules.rules.spec.node import NodeSpec
from mprules.rules.spec.rule import Kind

NEAREST = 3
"""How many rules a report lists."""


class Diagnosis(StrEnum):
    UNDECLARED_NODE = "undeclared node"
    BAD_NAME = "bad name"
    NO_RULE_FOR_TARGET = "no rule for the target"
    TYPE_MISMATCH = "type mismatch"
    OTHER_INPUTS = "other inputs"
    OTHER_ALGORITHM = "other algorithm"
    UNSUPPORTED = "unsupported on purpose"


@dataclass(frozen=True, repr=False)
class NearMissReport(Displayable):
    """The explanation of a failed lookup."""

    request: Request
    diagnosis: Diagnosis
    summary: str
    near_misses: tuple[NearMiss, ...] = ()
    """The nearest rules, nearest first."""
    omitted: int = 0
    """How many more rules the target has."""
    suggestions: tuple[Suggestion, ...] = ()
    stub: str | None = None
    """Source code that declares the missing rule."""


def explain(request: Request) -> NearMissReport:
    spec = request.spec
    if spec is None:
        summary = f"{name_of(request.node)} is not a declared node."
        suggestions = tuple(advice.about_the_node(request.node))
        return NearMissReport(request, Diagnosis.UNDECLARED_NODE, summary, suggestions=suggestions)
    refusal = next((found.rule for found in best_matches(request) if found.rule.unsupported), None)
    rules = registry.rules_for(spec.node, request.kind, request.target)
    misses = [compare(rule, request) for rule in rules if rule is refusal or not rule.unsupported]
    misses.sort(key=lambda miss: (miss.rule is not refusal, miss.distance, miss.rule.file, miss.rule.line))
    nearest, omitted = tuple(misses[:NEAREST]), len(misses[NEAREST:])
    if faults := _misnamed(spec, request):
        summary = " ".join(fault.message for fault in faults)
        suggestions = tuple(Suggestion("name", fault.hint) for fault in faults)
        return NearMissReport(request, Diagnosis.BAD_NAME, summary, nearest, omitted, suggestions)
    found = [
        *advice.about_packages(spec.node),
        *advice.about_algorithms(request, misses),
        *advice.about_delivery(spec, request),
        *_about_rules(spec, request, [miss for miss in misses if miss.rule is not refusal]),
    ]
    suggestions = tuple(dict.fromkeys(found))
    if refusal is not None:
        return NearMissReport(request, Diagnosis.UNSUPPORTED, str(refusal.unsupported), nearest, omitted, suggestions)
    is_needless = spec.is_deterministic and request.kind is Kind.ENERGY
    stub = None if is_needless else _stub(spec, request)
    return NearMissReport(request, *_diagnose(spec, request, misses), nearest, omitted, suggestions, stub)


def _stub(spec: NodeSpec, request: Request) -> str:
    source = source_of([stub_for(spec, request)])
    is_delivered = factorisation_delivering(spec, request.kind, request.target, request.inputs, request.algorithm)
    if is_delivered or registry.dependencies(spec.node) or any(can_swap(request, read) for read in request.inputs):
        return source
    return f"# No factorisation delivers these inputs, so this rule would serve direct calls alone.\n{source}"


def _misnamed(spec: NodeSpec, request: Request) -> Faults:
    """The faults that a rule would have if it were declared with the request's names."""
    faults = Faults()
    if request.target is not None:
        with faults:
            parse_target(spec, request.kind, request.target.written)
    if not faults:
        m, q = ([read.selector.written for read in request.inputs if read.channel == each] for each in "mq")
        parse_reads(spec, request.target, m, q, faults)
    return faults


def _about_rules(spec: NodeSpec, request: Request, misses: list[NearMiss]) -> list[Suggestion]:
    """For each kind of suggestion, those of the nearest rule that has any."""
    found: list[Suggestion] = []
    for miss in misses:
        if miss.algorithm_ok or miss.faults != {"type"}:
            given = {suggestion.kind for suggestion in found}
            found += [each for each in advice.about_a_rule(spec, request, miss) if each.kind not in given]
    return found


def _diagnose(spec: NodeSpec, request: Request, misses: list[NearMiss]) -> tuple[Diagnosis, str]:
    if not misses:
        others = dict.fromkeys(rule.role for rule in registry.rules(spec.node) if not rule.unsupported)
        has = f"It has rules for: {'; '.join(others)}." if others else "It has no rules at all."
        return Diagnosis.NO_RULE_FOR_TARGET, f"{spec.name} has no rule for the {request.role}. {has}"
    usable = [miss for miss in misses if miss.algorithm_ok]
    elsewhere = [miss for miss in misses if not miss.algorithm_ok and not (usable and miss.faults)]
    if elsewhere:
        algorithms = " or ".join(dict.fromkeys(miss.rule.algorithm.__name__ for miss in elsewhere))
        what = "A rule takes these inputs" if not all(miss.faults for miss in elsewhere) else "This target has rules"
        return Diagnosis.OTHER_ALGORITHM, f"{what}, but only under {algorithms}."
    if (nearest := usable[0]).faults == {"type"}:
        wrong = " and ".join(str(check.read) for check in nearest.inputs if not check.ok)
        return Diagnosis.TYPE_MISMATCH, f"{nearest.rule.name} reads these inputs, but takes other types on {wrong}."
    return Diagnosis.OTHER_INPUTS, f"{nearest.rule.name}, the nearest rule, reads other messages or marginals."
