"""The marks and words of coverage, and the key to them."""

import math
from collections.abc import Sequence

from mprules.audit.coverage.completeness import Completeness
from mprules.audit.coverage.stored import NEGLIGIBLE_ERROR, published_error
from mprules.audit.coverage.table import Coverage
from mprules.render.document import NO, YES, Line, Span, code, dim, joined
from mprules.rules.spec.rule import Rule

MARKS = {
    "complete": YES,
    "verified": YES,
    "conditional": Span("◐", "warn", "~"),
    "incomplete": Span("○", "bad", "o"),
    "wrong": NO,
    "unverified": Span("?", "warn"),
    "unsupported": Span("⊘", "dim", "/"),
    "unchecked": Span("•", "dim", "*"),
    "inapplicable": Span("\N{EN DASH}", "dim", "-"),
}
_MOST_ALTERNATIVES = 3
_MOST_NAMES = 4

FACTORISATION_KEY = {
    "complete": (
        "complete",
        "Every target has a rule for the inputs that it gets, and each of those rules is verified. That holds for "
        "the families that the rules list, so a model that brings others may still lack one.",
    ),
    "conditional": ("only if known", "Complete once the named interfaces are constants or observations."),
    "incomplete": ("incomplete", "A rule is missing or unsupported, whatever is known."),
    "wrong": ("wrong", "The rules are there, but one that it rests on is wrong."),
    "unverified": ("unverified", "The rules are there, but one that it rests on could not be verified."),
    "unchecked": ("complete, unchecked", "The rules are there, and verification was skipped."),
    "inapplicable": (
        "does not apply",
        "The node has no such factorisation. A deterministic node uses its belief propagation rules in every model.",
    ),
}
"""Each status's name and meaning."""
RULE_KEY = {
    "verified": "It agrees numerically with its node's definition or, if approximate, keeps its claim.",
    "wrong": "It disagrees with the definition, breaks its claim, or raises.",
    "unverified": "It could not be checked, and may be right or wrong.",
    "unsupported": "Its inputs are refused on purpose.",
    "unchecked": "Verification was skipped.",
}


def marked(status: str, words: str = "") -> list[Span]:
    mark = MARKS[status]
    return [mark, Span(f" {words or status}", mark.style)]


def judgement(found: Completeness) -> Line:
    """Such as `complete`, `only if out is known` or `wrong`."""
    words = {"conditional": "only if ", "unchecked": "complete, unchecked"}
    line: list[Span | str] = [*marked(found.status, words.get(found.status, ""))]
    if found.if_known:
        line += ["; runs only if "] * (found.status != "conditional") + [*condition(found.if_known)]
    return [*line, *[dim(" (approximate)")] * any(rule.approximates for rule in found.rules)]


def condition(if_known: Sequence[tuple[str, ...]]) -> Line:
    """Such as `out or p is known`, `2 of out, a, b are known`, or `a and b are known, or out`."""
    names, size = list(dict.fromkeys(name for each in if_known for name in each)), len(if_known[0])
    if all(len(each) == 1 for each in if_known):
        return [*_names(names[:_MOST_NAMES], " or "), " is known"]
    if 1 < len(if_known) == math.comb(len(names), size) and len(if_known[-1]) == size and len(names) <= _MOST_NAMES:
        return [f"{size} of ", *_names(names, ", "), " are known"]
    first, *others = (_names(each, " and ") for each in if_known[:_MOST_ALTERNATIVES])
    return joined([[*first, " is known" if size == 1 else " are known"], *others], ", or ")


def _names(names: Sequence[str], separator: str) -> Line:
    if len(names) > _MOST_NAMES:
        return [code(names[0]), f" and {len(names) - 1} more"]
    return joined([[code(name)] for name in names], separator)


def caveats(coverage: Coverage, rule: Rule) -> list[Line]:
    """Why a rule is refused; what an approximate one claims, and its measured error; whether it is fragile."""
    if rule.unsupported:
        return [[dim(f"unsupported: {rule.unsupported}")]]
    lines: list[Line] = []
    if rule.approximates:
        lines.append([dim(f"approximate, {'claims' if rule.claim else 'with no claim:'} {rule.approximates}")])
    if error := published_error(coverage, rule):
        size = f"{'under ' * (error.value <= NEGLIGIBLE_ERROR)}{error}" if math.isfinite(error.value) else "unbounded"
        lines.append([dim(f"measured error: {size}")])
    if coverage.is_fragile(rule):
        lines.append([Span("fragile: fails numerically on some ordinary data", "warn")])
    return lines
