"""Cards as HTML. Every value passes through Jinja's autoescaping."""

import re
from dataclasses import dataclass

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

from mprules.render.document import Diagram, Edge, spans

MOST_EDGES = 12
_CHARACTER = 7.3
_ROW = 38


@dataclass(frozen=True)
class DiagramGeometry:
    """A diagram's measures in pixels: inputs from 0 to `left`, the node up to `right`, the arrow up to `width`."""

    inputs: list[tuple[Edge, float]]
    left: int
    right: int
    width: int
    height: int


def _geometry(diagram: Diagram) -> DiagramGeometry:
    edges = list(diagram.inputs)
    if len(edges) > MOST_EDGES:
        edges[MOST_EDGES - 1 :] = [Edge(f"and {len(edges) - MOST_EDGES + 1} more", style=edges[-1].style)]

    def room(*texts: str) -> int:
        return round(_CHARACTER * max(map(len, texts), default=0)) + 28

    left = room(*(text for edge in edges for text in (edge.label, edge.detail))) if edges else 1
    right = left + room(diagram.node)
    placed = [(edge, _ROW * (row + 0.5) + 2) for row, edge in enumerate(edges)]
    width = right + room(diagram.output.label, diagram.output.detail) + 12
    return DiagramGeometry(placed, left, right, width, _ROW * max(len(edges), 1) + 4)


def _highlighted(source: str) -> Markup:
    return Markup(highlight(source, PythonLexer(), HtmlFormatter(nowrap=True, classprefix="mp-")))  # Pygments escapes.


def _breakable(name: str) -> Markup:
    """A name that may wrap between its words."""
    return Markup("<wbr>").join(re.split(r"(?<=[a-z_])(?=[A-Z])|(?<=_)(?=[a-z])", name))  # Markup.join escapes.


_ENVIRONMENT = Environment(
    loader=PackageLoader("mprules.render"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_ENVIRONMENT.filters.update(spans=spans, geometry=_geometry, highlighted=_highlighted, breakable=_breakable)
_ENVIRONMENT.filters["kind"] = lambda block: type(block).__name__


def render(template: str, **values: object) -> str:
    return _ENVIRONMENT.get_template(template).render(values)
