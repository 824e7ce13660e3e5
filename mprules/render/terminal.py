"""Cards in a terminal."""

from collections.abc import Iterator
from dataclasses import dataclass

from rich import box, table
from rich.console import Console, ConsoleOptions, RenderableType, RenderResult
from rich.text import Text

from mprules.render.console import printable
from mprules.render.document import Block, Card, Facts, Line, Lines, Source, Table, spans

_STYLES = {"strong": "bold", "dim": "dim", "code": "cyan", "good": "green", "bad": "red", "warn": "yellow"}
_TEXT_WIDTH = 120


@dataclass(frozen=True)
class TerminalCard:
    """A card for rich to print. With `soft_wrap=True` only its tables wrap, so paths and code can be copied."""

    card: Card

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        card = self.card
        subtitle = f"  {printable(card.subtitle)}" if card.subtitle else ""
        if card.title:
            yield Text.assemble((printable(card.title), "bold"), (subtitle, "dim"))
        for block in card.blocks:
            if block.heading:
                yield Text(f"\n{printable(block.heading)}", "bold")
            yield from _block(block, options.ascii_only)


def plain_text(renderable: RenderableType) -> str:
    """Without colour, and in characters that standard output can show."""
    console = Console(color_system=None, force_jupyter=False, width=_TEXT_WIDTH, markup=False, highlight=False)
    with console.capture() as captured:
        console.print(renderable, soft_wrap=True)
    return "\n".join(line.rstrip() for line in captured.get().splitlines())


def styled(line: Line, ascii_only: bool) -> Text:
    text = Text()
    for span in spans(line):
        shown = printable(span.ascii if ascii_only and span.ascii else span.text)
        text.append(f"`{shown}`" if span.style == "quoted" else shown, _STYLES.get(span.style))
    return text


def _block(block: Block, ascii_only: bool) -> Iterator[RenderableType]:
    match block:
        case Lines():
            for line in block.lines:
                yield styled(["  ", *line], ascii_only)
        case Facts():
            width = max(len(label) for label, _ in block.rows)
            for label, line in block.rows:
                yield Text.assemble((printable(f"  {label:{width}}  "), "dim"), styled(line, ascii_only))
        case Source():
            yield Text(printable(block.text.rstrip()))
        case Table():
            yield _table(block, ascii_only)


def _table(block: Table, ascii_only: bool) -> table.Table:
    columns = [table.Column(Text(printable(title)), overflow="fold") for title in block.columns]
    is_tall = any(len(cell) > 1 for row in block.rows for cell in row)
    drawn = table.Table(*columns, box=box.ROUNDED, border_style="dim", show_lines=is_tall)
    for row in block.rows:
        drawn.add_row(*(Text("\n").join(styled(line, ascii_only) for line in cell) for cell in row))
    return drawn
