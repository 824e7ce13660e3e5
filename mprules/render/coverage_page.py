"""Coverage as one self-contained web page."""

from collections.abc import Sequence
from typing import NamedTuple

from mprules.audit.coverage.stored import published_path, published_reason
from mprules.audit.coverage.table import Coverage
from mprules.render.coverage_cards import MARKS, coverage_card, tally, typed_inputs
from mprules.render.document import Card, Span
from mprules.render.rule_cards import source_code
from mprules.render.web import render

_HELPERS = {helper.__name__: helper for helper in (published_path, published_reason, source_code, typed_inputs)}


class _NodeEntry(NamedTuple):
    anchor: str
    card: Card
    coverage: Coverage
    mark: Span | None


def coverage_page(coverages: Sequence[Coverage]) -> str:
    modules = [each.spec.origin.module for each in coverages] + [r.origin.module for c in coverages for r in c.rules]
    title = ", ".join(sorted({module.partition(".")[0] for module in modules}))
    nodes: list[_NodeEntry] = []
    for number, coverage in enumerate(coverages):
        name = coverage.spec.name
        is_taken = any(node.anchor == f"node-{name}" for node in nodes)
        anchor = f"node-{name if name.isidentifier() and not is_taken else number}"
        statuses = set(map(coverage.status, coverage.rules))
        worst = next((MARKS[status] for status in ("wrong", "unverified", "verified") if status in statuses), None)
        nodes.append(_NodeEntry(anchor, coverage_card(coverage, anchor=anchor), coverage, worst))
    return render("coverage.html", title=title, tally=tally(coverages), nodes=nodes, marks=MARKS, **_HELPERS) + "\n"
