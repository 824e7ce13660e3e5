"""Coverage as one self-contained web page."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple
from zlib import crc32

from mprules.audit.coverage.overview import node_status
from mprules.audit.coverage.stored import published_path, published_reason
from mprules.audit.coverage.table import Coverage, CoverageReport
from mprules.render.coverage import marks, node, overview
from mprules.render.document import Card
from mprules.render.rule_cards import source_code
from mprules.render.web import render
from mprules.rules.spec.rule import Rule

_MOST_IN_TITLE = 2
_HELPERS = {helper.__name__: helper for helper in (node_status, published_path, published_reason, source_code)}


class _NodeEntry(NamedTuple):
    anchor: str
    card: Card
    coverage: Coverage
    links: Mapping[Rule, str]


def coverage_page(report: CoverageReport) -> str:
    nodes = report.nodes
    modules = [each.spec.origin.module for each in nodes] + [r.origin.module for c in nodes for r in c.rules]
    modules = modules or [each.subject.module for each in report.checks]
    packages = sorted({module.partition(".")[0] for module in modules})
    title = ", ".join(packages) if len(packages) <= _MOST_IN_TITLE else f"{packages[0]} and {len(packages) - 1} more"
    anchors = _anchors([(["node", each.spec.name], each.spec.origin.module) for each in nodes])
    entries = [
        _NodeEntry(anchor, node.coverage_card(each), each, _rule_anchors(anchor, each.rules))
        for anchor, each in zip(anchors, nodes, strict=True)
    ]
    modules_used = {"marks": marks, "nodes": node, "overview": overview}
    page = render("coverage.html", title=title, report=report, entries=entries, **modules_used, **_HELPERS)
    return page + "\n"


def _rule_anchors(prefix: str, rules: Sequence[Rule]) -> dict[Rule, str]:
    named = [
        (
            [rule.name, "_".join(rule.target.names) if rule.target else "energy"],
            f"{rule.role} {rule.algorithm.__name__} {node.typed_inputs(rule)}",
        )
        for rule in rules
    ]
    return {rule: f"{prefix}-{anchor}" for rule, anchor in zip(rules, _anchors(named), strict=True)}


def _anchors(named: Sequence[tuple[list[str], str]]) -> list[str]:
    """Ids made of names and never of positions, so that links last. Namesakes add a digest of what tells them apart."""
    plain = ["-".join(re.sub(r"\W", lambda odd: f".{ord(odd[0]):x}", name) for name in names) for names, _ in named]
    namesakes, seen = Counter(plain), Counter[str]()
    anchors = []
    for anchor, (_, detail) in zip(plain, named, strict=True):
        if namesakes[anchor] > 1:
            anchor += f"-{crc32(detail.encode(errors='replace')):08x}"
        seen[anchor] += 1
        anchors.append(anchor if seen[anchor] == 1 else f"{anchor}-{seen[anchor]}")
    return anchors
