"""What a card holds, whichever way it is drawn: in a terminal, as Markdown or as HTML. All text is plain."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

Style = Literal["plain", "strong", "dim", "code", "quoted", "good", "bad", "warn"]


class Span(NamedTuple):
    text: str
    style: Style = "plain"
    ascii: str = ""
    """What stands for `text` on a terminal without Unicode."""
    link: str = ""
    """The id of an element of the same web page."""


Line = Sequence[Span | str]
Cell = Sequence[Line]

YES = Span("✓", "good", "+")
NO = Span("✗", "bad", "x")


def spans(line: Line) -> list[Span]:
    return [Span(part) if isinstance(part, str) else part for part in line]


def joined(lines: Iterable[Line], separator: str) -> Line:
    return [part for line in lines for part in (separator, *line)][1:]


def code(text: object) -> Span:
    return Span(str(text), "code")


def dim(text: object) -> Span:
    return Span(str(text), "dim")


def prose(text: str) -> Line:
    """A sentence in which backticks mark code."""
    parts = text.split("`")
    is_balanced = len(parts) % 2 == 1
    return [Span(part, "quoted") if index % 2 else part for index, part in enumerate(parts)] if is_balanced else [text]


@dataclass(frozen=True)
class Lines:
    """Lines of text, each of which keeps its leading spaces."""

    lines: Sequence[Line]
    heading: str = ""


@dataclass(frozen=True)
class Facts:
    """Values beside their labels."""

    rows: Sequence[tuple[str, Line]]
    heading: str = ""


@dataclass(frozen=True)
class Table:
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    heading: str = ""


@dataclass(frozen=True)
class Source:
    """Python source code."""

    text: str
    heading: str = ""


Block = Lines | Facts | Table | Source


class Edge(NamedTuple):
    """An edge of a diagram: messages are solid, marginals dashed."""

    label: str
    detail: str = ""
    style: Literal["message", "marginal"] = "message"
    is_faulty: bool = False


@dataclass(frozen=True)
class Diagram:
    """A node with the edges that come in, and the one that goes out."""

    node: str
    inputs: Sequence[Edge]
    output: Edge


@dataclass(frozen=True)
class Card:
    title: str
    subtitle: str = ""
    blocks: Sequence[Block] = ()
    diagram: Diagram | None = None
