"""Coverage cards as GitHub-flavoured Markdown, and the region of a README that holds them."""

import re

from mprules.audit.errors import AuditError
from mprules.render.console import printable
from mprules.render.document import Block, Card, Line, Lines, Span, Table, spans

REGION_START = "<!-- mprules coverage: start -->"
REGION_END = "<!-- mprules coverage: end -->"

_MARKUP = re.compile(r"[\\`*_\[\]<>|&~#$]")
_LIST_OR_RULE = re.compile(r"^(\d*)([-+=.)])")


def card_markdown(card: Card) -> str:
    parts = [f"### {_line([card.title])}"] if card.title else []
    if card.subtitle:
        parts.append(f"*{_line([card.subtitle])}*")
    for block in card.blocks:
        parts += [f"**{_line([block.heading])}**"] * bool(block.heading) + [_block(block)]
    return "\n\n".join(parts) + "\n"


def _block(block: Block) -> str:
    match block:
        case Lines():
            return "\n\n".join(_LIST_OR_RULE.sub(r"\1\\\2", _line(line)) for line in block.lines)
        case Table():
            rows = [[_line([title]) for title in block.columns], ["---"] * len(block.columns)]
            rows += [["<br>".join(_line(line, in_table=True) for line in cell) for cell in row] for row in block.rows]
            return "\n".join(f"| {' | '.join(row)} |" for row in rows)
    raise TypeError(f"{type(block).__name__} has no Markdown form.")


def _line(line: Line, *, in_table: bool = False) -> str:
    return "".join(_span(span, in_table) for span in spans(line)).strip()


def _span(span: Span, in_table: bool) -> str:
    text = printable(re.sub(r"\s+", " ", span.text))
    if span.style not in ("code", "quoted") or not text.strip():
        return _MARKUP.sub(r"\\\g<0>", text)
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    padding = " " if "`" in text else ""
    return fence + padding + (text.replace("|", r"\|") if in_table else text) + padding + fence


def with_region(document: str, markdown: str, name: str = "The file") -> str:
    """The document with its marked region replaced. All else stays as it is, line endings too."""
    starts, ends = (
        list(re.finditer(rf"(?m)^{marker}(?=[ \t]*\r?$)", document)) for marker in (REGION_START, REGION_END)
    )
    if len(starts) != 1 or len(ends) != 1 or ends[0].start() < starts[0].start():
        raise AuditError(
            f"{name} needs these two lines, once each and in this order, where the tables should go:\n"
            f"{REGION_START}\n{REGION_END}"
        )
    newline = "\r\n" if "\r\n" in document else "\n"
    region = f"{REGION_START}\n\n{markdown.strip()}\n\n{REGION_END}".replace("\n", newline)
    return document[: starts[0].start()] + region + document[ends[0].end() :]
