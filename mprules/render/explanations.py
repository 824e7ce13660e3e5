"""The catalogue of checks on a terminal."""

from collections.abc import Iterable, Iterator

from rich.console import RenderableType
from rich.syntax import Syntax
from rich.table import Table
from rich.text import Text

from mprules.audit.catalogue import Check


def overview(checks: Iterable[Check]) -> Table:
    table = Table("code", "name", "severity", "finds", box=None, pad_edge=False)
    for column in table.columns[:3]:
        column.no_wrap = True
    for check in checks:
        table.add_row(*map(Text, (check.code, check.name, check.severity, check.what)))
    return table


def prose(check: Check) -> Text:
    title = f"{check.code} {check.name} ({check.severity})"
    return Text.assemble((title, "bold"), f"\n\n{check.what}\n\n{check.why}")


def examples(check: Check) -> Iterator[RenderableType]:
    """Headings and code, to be printed without wrapping so that the code can be copied."""
    for heading, code in (("Given", check.setup), ("Bad", check.bad), ("Good", check.good)):
        yield Text(f"\n# {heading}", "bold")
        yield Syntax("", "python", theme="ansi_dark").highlight(code)[: len(code.rstrip())]
