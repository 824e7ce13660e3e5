"""What opens every report: the counts, the table of all nodes, its key, and the checks of families and definitions."""

from collections import Counter
from collections.abc import Iterable, Sequence

from mprules._text import plural
from mprules.audit.coverage.overview import COLUMNS, Column, Offer, applies, has_gap, node_status, offers
from mprules.audit.coverage.stored import published_flaws
from mprules.audit.coverage.table import Checked, Coverage, CoverageReport
from mprules.render.coverage.marks import FACTORISATION_KEY, MARKS, RULE_KEY, judgement, marked
from mprules.render.document import Block, Card, Cell, Line, Lines, Span, Table, code, dim, joined
from mprules.rules.resolve.delivery import factorisation_name, formula

HOW_TO_READ = (
    "The first three columns are about messages. Free energy needs messages and energy under one factorisation. "
    "A node has a gap if no factorisation is complete for both, or if anything in it is wrong or unverified."
)


def overview_card(report: CoverageReport) -> Card:
    shown = statuses_shown(report.nodes)
    key: list[Line] = [
        [*marked(status, name), dim(f": {meaning}")]
        for status, (name, meaning) in FACTORISATION_KEY.items()
        if status in shown
    ]
    blocks: list[Block] = [Lines(tallies(report)), overview_table(report.nodes), Lines([[dim(HOW_TO_READ)], *key])]
    return Card("", blocks=[*blocks, *checks_table(report.checks)])


def overview_table(nodes: Sequence[Coverage], links: Sequence[str] = ()) -> Table:
    shared = namesakes(nodes)
    rows: list[list[Cell]] = []
    for index, coverage in enumerate(nodes):
        spec = coverage.spec
        title = Span(spec.name, link=links[index] if links else "")
        status = node_status(coverage)
        gap = dim(f" (gap: {status})" if status in ("wrong", "unverified") else " (gap)")
        name: list[Line] = [[MARKS[status], " ", title, *[gap] * has_gap(coverage)]]
        name += [["  ", dim(spec.origin.module)]] * (spec.name in shared)
        rows.append([name, *(_cell(coverage, column) for column in COLUMNS)])
    return Table(["node", *COLUMNS], rows)


def namesakes(nodes: Sequence[Coverage]) -> set[str]:
    return {name for name, count in Counter(each.spec.name for each in nodes).items() if count > 1}


def statuses_shown(nodes: Sequence[Coverage]) -> set[str]:
    """Those that the key has to explain; what `complete` promises, always."""
    judged = (each for node in nodes for found in node.factorisations for each in (found.messages, found.both))
    lacks_a_column = any(not applies(node, column) for node in nodes for column in COLUMNS)
    shown = {each.status for each in judged} | set(map(node_status, nodes))
    return {"complete", *shown, *["inapplicable"] * lacks_a_column}


def _cell(coverage: Coverage, column: Column) -> Cell:
    if not applies(coverage, column):
        return [[MARKS["inapplicable"], *[dim(" deterministic")] * coverage.spec.is_deterministic]]
    lines: list[Line] = []
    for offer in offers(coverage, column):
        if offer.completeness.status != "incomplete":
            where = _where(coverage, column, offer)
            lines += [judgement(offer.completeness), *[["  ", *where]] * bool(where)]
    return lines or [marked("incomplete")]


def _where(coverage: Coverage, column: Column, offer: Offer) -> Line:
    """The factorisations and the algorithm that an offer holds for, as far as its column does not say."""
    judged, algorithm = offer.completeness, offer.factorisation.algorithm
    parts: list[Line] = [[code(formula(offer.factorisation.clusters))]] if column == "structured" else []
    if column == "free energy" and not coverage.spec.is_deterministic:
        found = [each for each in coverage.factorisations if each.algorithm is algorithm]
        alike = [each for each in found if (each.both.status, each.both.if_known) == (judged.status, judged.if_known)]
        names = sorted({factorisation_name(coverage.spec, each.clusters) for each in alike})
        is_any = coverage.is_exhaustive and 1 < len(alike) == len(found)
        parts.append([dim("any factorisation" if is_any else ", ".join(names))])
    if algorithm is not coverage.algorithms[0]:
        parts.append([dim(f"under {algorithm.__name__}")])
    return joined(parts, " ")


def tallies(report: CoverageReport) -> list[Line]:
    """How many nodes have gaps, and how many rules and other checks have each status."""
    counts = Counter(map(node_status, report.nodes))
    gaps = sum(map(has_gap, report.nodes))
    parts = [
        marked("complete", f"{counts['complete']} complete") * bool(counts["complete"]),
        marked("unchecked", f"{counts['unchecked']} complete but unchecked") * bool(counts["unchecked"]),
        [Span(f"{gaps} with {'a gap' if gaps == 1 else 'gaps'}", "warn") if gaps else dim("no gaps")],
    ]
    lines = [_listed(plural(len(report.nodes), "node"), parts), rule_tally(report.nodes)]
    if report.checks:
        lines.append(_tally("other check", [each.status for each in report.checks]))
    return lines


def rule_tally(nodes: Sequence[Coverage]) -> Line:
    line = _tally("rule", [node.status(rule) for node in nodes for rule in node.rules])
    fragile = sum(node.is_fragile(rule) for node in nodes for rule in node.rules)
    return [*line, *[Span(f" ({fragile} fragile)", "warn")] * bool(fragile)]


def _tally(noun: str, statuses: list[str]) -> Line:
    counts = Counter(statuses)
    parts = (marked(status, f"{counts[status]} {status}") for status in RULE_KEY if counts[status])
    return _listed(plural(len(statuses), noun), parts)


def _listed(total: str, parts: Iterable[list[Span]]) -> Line:
    listed = joined(filter(None, parts), ", ")
    return [Span(total, "strong"), *([": ", *listed] if listed else [])]


def checks_table(checks: Sequence[Checked], heading: str = "Families and definitions") -> list[Table]:
    """A row for each check that did not pass, then one for the others of each kind. No table, with no checks."""
    rows: list[list[Cell]] = []
    others: dict[tuple[str, str], list[str]] = {}
    for each in checks:
        kind, name = each.subject.kind, each.subject.name
        if reason := published_flaws(each):
            rows.append([[[kind]], [marked(each.status)], [[name], [dim(reason.partition("\n")[0])]]])
        else:
            others.setdefault((kind, each.status), []).append(name)
    rows += [[[[kind]], [marked(status)], [[", ".join(sorted(names))]]] for (kind, status), names in others.items()]
    return [Table(["kind", "status", "name"], rows, heading)] if rows else []
