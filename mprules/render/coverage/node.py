"""One node's coverage as a card: its factorisations, then its rules."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace

from mprules._text import plural
from mprules.audit.coverage.completeness import MOST_FACTORISATIONS, Completeness, FactorisationCoverage
from mprules.audit.coverage.needs import Need
from mprules.audit.coverage.overview import has_gap, is_written_for
from mprules.audit.coverage.table import Coverage, Row
from mprules.render.cards import card_of
from mprules.render.coverage.marks import MARKS, caveats, condition, judgement
from mprules.render.coverage.overview import checks_table, overview_table, rule_tally
from mprules.render.document import Block, Card, Cell, Line, Lines, Span, Table, code, dim, joined
from mprules.render.rule_cards import node_diagram
from mprules.rules.resolve.delivery import factorisation_name, formula
from mprules.rules.spec.rule import Kind, Rule
from mprules.rules.spec.selectors import Selector
from mprules.rules.spec.type_relations import union

_MOST_GAPS = 6
_ALWAYS_LISTED = 5


def coverage_card(coverage: Coverage) -> Card:
    spec = coverage.spec
    columns = ["target", *(algorithm_label(coverage, each) for each in coverage.algorithms)]
    rows = [
        [[[label(row.kind, row.target)]], *(_cell(coverage, row, each) for each in coverage.algorithms)]
        for row in coverage.rows
    ]
    blocks: list[Block] = [Lines([[spec.summary]])] if spec.summary else []
    blocks += factorisation_tables(coverage, {})
    blocks.append(Table(columns, rows, "Rules"))
    interfaces = ", ".join(str(spec.whole(name)) for name in spec.interfaces)
    return Card(spec.name, f"{spec.type.value.lower()} node: {interfaces}", blocks, node_diagram(spec))


def card_with_advice(coverage: Coverage) -> Card:
    """For the node's author: where it has a gap and nothing is in doubt, the card also offers to derive rules."""
    from mprules.derive.hints import command_filling  # Published reports do not pay for this import.

    card = coverage_card(coverage)
    statuses = {*map(coverage.status, coverage.rules), *(each.status for each in coverage.checks)}
    if statuses <= {"verified", "unsupported"} and has_gap(coverage) and (command := command_filling(coverage.spec)):
        return replace(card, blocks=[*card.blocks, Lines([["Run ", code(command), " to write missing rules."]])])
    return card


@card_of.register
def _on_its_own(coverage: Coverage) -> Card:
    card = card_with_advice(coverage)
    blocks: list[Block] = [overview_table([coverage]), *card.blocks, *own_checks(coverage)]
    return replace(card, blocks=[*blocks, Lines([rule_tally([coverage])])])


def own_checks(coverage: Coverage) -> list[Table]:
    return checks_table(coverage.checks, "The declaration")


def typed_inputs(rule: Rule) -> list[str]:
    return [f"{parameter.read}: {union(parameter.types)}" for parameter in rule.parameters]


def label(kind: Kind, target: Selector | None) -> str:
    return {Kind.MESSAGE: f"to {target}", Kind.MARGINAL: f"joint {target}", Kind.ENERGY: "energy"}[kind]


def algorithm_label(coverage: Coverage, algorithm: type) -> str:
    return f"{algorithm.__name__} (the node's default)" if algorithm is coverage.algorithms[0] else algorithm.__name__


def _cell(coverage: Coverage, row: Row, algorithm: type) -> Cell:
    lines: list[Line] = []
    for rule in row.declared(algorithm):
        lines.append([MARKS[coverage.status(rule)], " ", Span(rule.name, "strong")])
        lines += [["  ", code(each)] for each in typed_inputs(rule)]
        lines += [["  ", *each] for each in caveats(coverage, rule)]
    for parent, count in Counter(rule.algorithm for rule in row.inherited(algorithm)).items():
        lines.append([dim(f"inherits {count} from {parent.__name__}")])
    return lines or [[dim("none")]]


def factorisation_tables(coverage: Coverage, links: Mapping[Rule, str]) -> Iterator[Block]:
    """A table for each algorithm, in which the name of a faulty rule has its link."""
    spec = coverage.spec
    for algorithm in coverage.algorithms:
        found = [each for each in coverage.factorisations if each.algorithm is algorithm]
        rows: list[list[Cell]] = [
            [
                [[code(formula(each.clusters))], [dim(name)]],
                [judgement(each.messages)],
                [judgement(each.free_energy)],
                [*_faults(coverage, each, links), *_gaps(each)],
            ]
            for each in found
            if (name := factorisation_name(spec, each.clusters)) != "structured"
            or len(found) <= _ALWAYS_LISTED
            or is_written_for(coverage, each)
        ]
        heading = f"Factorisations under {algorithm_label(coverage, algorithm)}"
        yield Table(["factorisation", "messages", "free energy", "what is missing"], rows, heading)
        if not coverage.is_exhaustive:
            note = f"Of over {MOST_FACTORISATIONS} factorisations, those with no rule of their own are left out."
            yield Lines([[dim(note)]])
        elif len(rows) < len(found):
            yield Lines([[dim(f"No rule is written for {plural(len(found) - len(rows), 'other factorisation')}.")]])


def _faults(coverage: Coverage, found: FactorisationCoverage, links: Mapping[Rule, str]) -> list[Line]:
    rules = [*found.messages.rules, *found.free_energy.rules, *(rule for need in found.needs for rule in need.rules)]
    faulty = {(rule.name, coverage.status(rule)): rule for rule in reversed(rules)}
    return [
        [MARKS[status], " ", Span(name, link=links.get(faulty[name, status], "")), f" is {status}"]
        for name, status in sorted(faulty)
        if status in ("wrong", "unverified")
    ]


def _gaps(found: FactorisationCoverage) -> list[Line]:
    lines = [_gap(need, found.messages if need.kind is Kind.MESSAGE else found.free_energy) for need in found.gaps]
    if len(lines) > _MOST_GAPS:
        lines[_MOST_GAPS - 1 :] = [[dim(f"and {len(lines) - _MOST_GAPS + 1} more")]]
    return [joined(lines, "; ")] if lines else []


def _gap(need: Need, overall: Completeness) -> Line:
    notes: list[Line] = [["unsupported"]] if need.status == "unsupported" else []
    if need.if_known and not overall.if_known:
        notes.append(["unless ", *condition(need.if_known)])
    return [label(need.kind, need.target), *([" (", *joined(notes, " "), ")"] if notes else [])]
