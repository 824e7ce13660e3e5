"""Looking at the messages on a variable's edges."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from mprules.engine.cells import Cell, Held, beneath
from mprules.engine.outputs import presented
from mprules.engine.pieces import Pieces
from mprules.engine.runs import Run
from mprules.engine.structure import Link, Vertex
from mprules.rules.rule import Undefined


class Message:
    """A message: its `value`, and attributes of that such as `.mean`. Each is computed when it is first read."""

    def __init__(self, run: Run, cell: Cell, size: int | None, name: str) -> None:
        self._run, self._cell, self._size, self._name = run, cell, size, name

    @property
    def value(self) -> Any:
        return presented(self._run.read(self._cell), self._size, self._name)

    @property
    def is_clamped(self) -> bool:
        """Whether it is computed from constants and observations alone."""
        return not self._held_beneath

    @property
    def is_initial(self) -> bool:
        """Whether it still rests on initial values, and on nothing that an iteration has committed."""
        return bool(self._held_beneath) and all(held.is_initial for held in self._held_beneath)

    @property
    def logscale(self) -> Any:
        """The logarithm of what the exact message integrates to, or None; see `logscale_reason`."""
        return None if isinstance(logscale := self._logscale(), Undefined) else logscale.value

    @property
    def logscale_reason(self) -> str | None:
        return logscale.reason if isinstance(logscale := self._logscale(), Undefined) else None

    @property
    def annotations(self) -> dict[str, Any]:
        """What callbacks noted when its rule ran."""
        self._run.read(self._cell)
        return dict(getattr(self._cell, "annotations", None) or {})

    def _logscale(self) -> Any:
        logscale = self._run.read(self._run.graph.logscale(self._cell))
        undefined = [part for part in logscale.parts if isinstance(part, Undefined)] if type(logscale) is Pieces else []
        return undefined[0] if undefined else presented(logscale, self._size, self._name)

    @cached_property
    def _held_beneath(self) -> list[Held]:
        self._run.read(self._cell)
        return [cell for cell in beneath([self._cell]) if isinstance(cell, Held)]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.value, name)

    def __repr__(self) -> str:
        return f"Message({self.value!r})"


@dataclass(frozen=True)
class EdgeMessages:
    """The two messages on the edge between a variable and an `interface` of the node that defines `node`."""

    node: str
    interface: str
    to_variable: Message = field(repr=False)
    to_node: Message = field(repr=False)


def messages_on(run: Run, vertex: Vertex) -> list[EdgeMessages]:
    """One entry for each node that the variable is on."""
    graph, name, found = run.graph, vertex.variable.label, []
    for node, position in run.structure.uses(vertex):
        if isinstance(node, Link):
            if position not in node.edges:
                continue
            sent, size, label, interface = (
                graph.arriving(node.edges[position]),
                vertex.size,
                node.vertices[0].variable.label,
                "previous",
            )
        else:
            sent, size = graph.sent(node, position) if node.active is not False else graph.flat, node.size
            label, interface = node.factor.variables[0].label, node.factor.interface(position)
        received = graph.received(node, position)
        if node.active is False:
            sent, received = (
                (graph.prediction(vertex), graph.flat) if position == 0 else (sent, graph.posterior(vertex))
            )
        found.append(EdgeMessages(label, interface, Message(run, sent, size, name), Message(run, received, size, name)))
    return found
