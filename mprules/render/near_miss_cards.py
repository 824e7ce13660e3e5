"""The card of a failed lookup."""

from dataclasses import replace

from mprules._text import name_of, plural
from mprules.render.document import NO, YES, Block, Card, Diagram, Line, Lines, Source, Span, code, dim, prose
from mprules.render.rule_cards import edge, place, target_edge, target_label
from mprules.rules.explain.mismatch import NearMiss
from mprules.rules.explain.near_miss import NearMissReport
from mprules.rules.explain.not_found import RuleNotFoundError
from mprules.rules.resolve.request import Request
from mprules.rules.spec.rule import role_of
from mprules.rules.spec.type_relations import union


def report_card(report: NearMissReport) -> Card:
    from mprules.derive.hints import command_serving  # Other cards do not pay for this import.

    request = report.request
    given: Line = [dim("given "), code(request.given), dim(" under "), code(request.algorithm.__name__)]
    blocks: list[Block] = [Lines([given, [Span(f"{report.diagnosis.capitalize()}: ", "bad"), report.summary]])]
    if report.near_misses:
        lines = [line for miss in report.near_misses for line in comparison_lines(miss, request)]
        more: list[Line] = [[dim(f"and {plural(report.omitted, 'rule')} further off")]] if report.omitted else []
        blocks.append(Lines([*lines, *more], "Nearest rules"))
    suggestions = [each.text for each in report.suggestions]
    if report.stub and (command := command_serving(request)):
        suggestions.append(f"Run `{command}`: it writes this rule from the node's definition.")
    if suggestions:
        blocks.append(Lines([["- ", *prose(text)] for text in suggestions], "What to try"))
    if report.stub:
        blocks.append(Source(report.stub, f"{'Or write' if suggestions else 'Write'} the missing rule"))
    title = f"No rule for the {role_of(request.kind, target_label(request))} of {name_of(request.node)}"
    return Card(title, blocks=blocks, diagram=_diagram(report))


def error_card(error: RuleNotFoundError) -> Card:
    """The report, with where in a model the request arose and what to change there."""
    card = report_card(error.report)
    context = [Lines([prose(error.context)])] if error.context else []
    advice = [Lines([prose(line) for line in error.advice.splitlines()], "In this model")] if error.advice else []
    explanation = [block for block in card.blocks if not isinstance(block, Source)]
    return replace(card, blocks=[*context, *explanation, *advice, *card.blocks[len(explanation) :]])


def comparison_lines(miss: NearMiss, request: Request) -> list[Line]:
    """A rule's name and place, then a line for each input."""
    rule = miss.rule
    rows = [
        (check.ok, f"{check.read}: {union(check.accepts)}" if check.accepts else str(check.read), check.remark)
        for check in miss.inputs
    ]
    if not miss.algorithm_ok:
        rows.append((False, f"algorithm: {rule.algorithm.__name__}", f"got {request.algorithm.__name__}"))
    width = max((len(wanted) for _, wanted, _ in rows), default=0)
    caveat = "  unsupported" if rule.unsupported else ""
    title: Line = [Span(rule.name, "strong"), f"  {place(rule.origin)}", dim(caveat)]
    lines: list[Line] = [["  ", YES if ok else NO, " ", code(f"{want:{width}}  "), dim(got)] for ok, want, got in rows]
    return [title, *lines]


def _diagram(report: NearMissReport) -> Diagram:
    request = report.request
    faulty = {check.source for miss in report.near_misses[:1] for check in miss.inputs if not check.ok}
    edges = [edge(read, union(given), is_faulty=read in faulty) for read, given in request.inputs.items() if given]
    return Diagram(name_of(request.node), edges, target_edge(request.kind, target_label(request), "?"))
