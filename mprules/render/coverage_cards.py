"""Coverage as cards. They hold no path and no line number, so a published one changes only with the rules."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from mprules._text import plural
from mprules.audit.coverage.completeness import MOST_FACTORISATIONS, Completeness, FactorisationCoverage
from mprules.audit.coverage.needs import Need
from mprules.audit.coverage.table import Coverage, Row
from mprules.render.cards import card_of
from mprules.render.document import NO, YES, Block, Card, Cell, Line, Lines, Span, Table, code, dim
from mprules.render.markdown import card_markdown
from mprules.render.rule_cards import node_diagram
from mprules.rules.resolve.delivery import factorisation_name, formula
from mprules.rules.resolve.registry import registry
from mprules.rules.spec.rule import Kind, Rule
from mprules.rules.spec.selectors import Selector
from mprules.rules.spec.type_relations import union

MARKS = {
    "verified": YES,
    "wrong": NO,
    "unverified": Span("?", "warn"),
    "unsupported": Span("⊘", "dim", "/"),
    "unchecked": Span("•", "dim", "*"),
}
_MOST_ALTERNATIVES = 3
_MOST_NAMES = 4
_MOST_GAPS = 6
_ALWAYS_LISTED = 5


def coverage_card(coverage: Coverage, *, anchor: str = "") -> Card:
    """One node's tables. With an `anchor`, the name of rule i links to `anchor-i`."""
    spec = coverage.spec
    links = {rule: f"{anchor}-{index}" for index, rule in enumerate(coverage.rules) if anchor}
    columns = ["target", *(algorithm.__name__ for algorithm in coverage.algorithms)]
    rows = [
        [[[_label(row.kind, row.target)]], *(_cell(coverage, row, each, links) for each in coverage.algorithms)]
        for row in coverage.rows
    ]
    blocks: list[Block] = [Lines([[spec.summary]])] if spec.summary else []
    blocks.append(Table(columns, rows))
    for algorithm in coverage.algorithms:
        blocks += _factorisation_view(coverage, algorithm)
    interfaces = ", ".join(str(spec.whole(name)) for name in spec.interfaces)
    return Card(spec.name, f"{spec.type.value.lower()} node: {interfaces}", blocks, node_diagram(spec))


@card_of.register
def _with_tally(coverage: Coverage) -> Card:
    card = coverage_card(coverage)
    return replace(card, blocks=[*card.blocks, Lines([tally([coverage])])])


def coverage_markdown(coverages: Sequence[Coverage]) -> str:
    cards = [Card("", blocks=[Lines([tally(coverages)])]), *map(coverage_card, coverages)]
    return "\n".join(map(card_markdown, cards))


def tally(coverages: Sequence[Coverage]) -> Line:
    """How many rules have each status, which is also the key to the marks."""
    counts = Counter(coverage.status(rule) for coverage in coverages for rule in coverage.rules)
    line: list[Span | str] = [f"{plural(len(coverages), 'node')}, {plural(counts.total(), 'rule')}"]
    for status, mark in MARKS.items():
        if counts[status]:
            line += [": " if len(line) == 1 else ", ", mark, f" {counts[status]} {status}"]
    return line


def typed_inputs(rule: Rule) -> list[str]:
    return [f"{parameter.read}: {union(parameter.types)}" for parameter in rule.parameters]


def _label(kind: Kind, target: Selector | None) -> str:
    return {Kind.MESSAGE: f"to {target}", Kind.MARGINAL: f"joint {target}", Kind.ENERGY: "energy"}[kind]


def _cell(coverage: Coverage, row: Row, algorithm: type, links: dict[Rule, str]) -> Cell:
    lines: list[Line] = []
    for rule in row.declared(algorithm):
        name = Span(rule.name, "strong", link=links.get(rule, ""))
        lines.append([MARKS[coverage.status(rule)], " ", name, dim(_caveat(rule))])
        lines += [["  ", code(each)] for each in typed_inputs(rule)]
    for parent, count in Counter(rule.algorithm for rule in row.inherited(algorithm)).items():
        lines.append([dim(f"inherits {count} from {parent.__name__}")])
    return lines or [[dim("none")]]


def _caveat(rule: Rule) -> str:
    if rule.unsupported:
        return f" unsupported: {rule.unsupported}"
    return " approximate" if rule.approximates else ""


def _factorisation_view(coverage: Coverage, algorithm: type) -> Iterator[Block]:
    found = [each for each in coverage.factorisations if each.algorithm is algorithm]
    name = partial(factorisation_name, coverage.spec)
    is_short = len(found) <= _ALWAYS_LISTED
    listed = [each for each in found if is_short or name(each.clusters) != "structured" or _has_rule(coverage, each)]
    rows: list[list[Cell]] = [
        [
            [[code(formula(each.clusters))], [dim(name(each.clusters))]],
            _completeness(each.messages),
            _completeness(each.free_energy),
            _gaps(coverage, each),
        ]
        for each in listed
    ]
    heading = f"Factorisations under {algorithm.__name__}" if len(coverage.algorithms) > 1 else "Factorisations"
    yield Table(["factorisation", "messages", "free energy", "what is missing"], rows, heading)
    if not coverage.is_exhaustive:
        note = f"The node has over {MOST_FACTORISATIONS} factorisations; those with no rule of their own are left out."
        yield Lines([[dim(note)]])
    elif len(listed) < len(found):
        yield Lines([[dim(f"No rule is written for {plural(len(found) - len(listed), 'other factorisation')}.")]])


def _has_rule(coverage: Coverage, found: FactorisationCoverage) -> bool:
    """Whether a rule is written for this factorisation. Declared dependencies hold under all, and do not count."""
    node = coverage.spec.node
    return any(need.rules and not registry.dependencies_for(node, need.target, found.algorithm) for need in found.needs)


def _condition(if_known: Sequence[tuple[str, ...]]) -> str:
    """Such as `out or p is known`, or `a and b are known, or out and a`."""
    if all(len(names) == 1 for names in if_known):
        return f"{' or '.join(name for (name,) in if_known[:_MOST_NAMES])} is known"
    first, *others = (
        " and ".join(names) if len(names) <= _MOST_NAMES else f"{names[0]} and {len(names) - 1} more"
        for names in if_known[:_MOST_ALTERNATIVES]
    )
    return ", or ".join([f"{first} {'is' if len(if_known[0]) == 1 else 'are'} known", *others])


def _completeness(found: Completeness) -> Cell:
    if found.complete:
        return [[Span("complete", "good")]]
    if not found.if_known:
        return [[Span("incomplete", "bad")]]
    return [[Span(f"only if {_condition(found.if_known)}", "warn")]]


def _gaps(coverage: Coverage, found: FactorisationCoverage) -> Cell:
    lines = [_gap(need, found.messages if need.kind is Kind.MESSAGE else found.free_energy) for need in found.gaps]
    if len(lines) > _MOST_GAPS:
        lines[_MOST_GAPS - 1 :] = [[dim(f"and {len(lines) - _MOST_GAPS + 1} more")]]
    wrong = dict.fromkeys(rule.name for need in found.needs for rule in need.rules if coverage.status(rule) == "wrong")
    faults: list[Line] = [[NO, f" {name} is wrong"] for name in sorted(wrong)]
    return lines + faults


def _gap(need: Need, overall: Completeness) -> Line:
    notes = ["unsupported"] if need.status == "unsupported" else []
    if need.if_known and not overall.if_known:
        notes.append(f"unless {_condition(need.if_known)}")
    return [_label(need.kind, need.target), dim(f" ({' '.join(notes)})" if notes else "")]
