"""Looking at the messages on a variable's edges."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NoReturn

from mprules.engine.api.posteriors import presented
from mprules.engine.batch.plate_values import MixedBatch
from mprules.engine.cells import logscale_cells
from mprules.engine.cells.cell import Cell, Computed, Held, beneath
from mprules.engine.cells.rule_cells import RuleCell
from mprules.engine.errors import LostDigitsError, ModelError
from mprules.engine.exact.gaussian_marginals import Quotient
from mprules.engine.run.run import Run
from mprules.engine.topology.vertices_and_nodes import Node, Vertex
from mprules.rules.spec.rule import Undefined


class MessageView:
    """A message: its `value`, and attributes of that such as `.mean`. Each is computed when it is first read."""

    def __init__(self, run: Run, cell: Cell, size: int | None, name: str) -> None:
        self._run, self._cell, self._size, self._name = run, cell, size, name

    @property
    def value(self) -> Any:
        value = self._run.read(self._cell)
        read = beneath([self._cell], down_to=Quotient) if self._run.graph.solvers else ()
        if not all(cell.has_digits() for cell in read if type(cell) is Quotient and not cell.is_stale):
            raise LostDigitsError(
                f"Rounding error would decide this message on {self._name!r}. It comes from a posterior that was "
                "found by elimination, divided by a message that holds nearly all its precision."
            )
        return presented(value, self._size, self._name)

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
        """Why there is no log scale, or None if there is one."""
        return logscale.reason if isinstance(logscale := self._logscale(), Undefined) else None

    @property
    def annotations(self) -> dict[str, Any]:
        """What callbacks noted when its rule ran."""
        self._run.read(self._cell)
        return dict(self._cell.annotations or {}) if isinstance(self._cell, RuleCell) else {}

    def _logscale(self) -> Any:
        logscale = self._run.read(logscale_cells.logscale(self._cell))
        parts = logscale.parts if type(logscale) is MixedBatch else []
        undefined = [part for part in parts if isinstance(part, Undefined)]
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
    to_variable: MessageView = field(repr=False)
    to_node: MessageView = field(repr=False)


def messages_on(run: Run, vertex: Vertex) -> list[EdgeMessages]:
    """One entry for each node that the variable is on."""
    return [
        _on_edge(run, vertex, node, position)
        for node, position in run.topology.uses(vertex)
        if not node.is_copy or position in node.edges
    ]


def _on_edge(run: Run, vertex: Vertex, node: Node, position: int) -> EdgeMessages:
    graph, is_chain = run.graph, node.is_copy and not node.is_indexing
    edge = node.edges.get(position)
    sent: Cell
    received: Cell
    if edge and graph.is_absorbed(edge):
        sent = received = Computed(_no_message if graph.region_of[vertex].has_loop(run.topology) else _no_digits)
    elif node.active is not False:
        sent = graph.rule(node, position) if edge is None else graph.arriving(edge) if is_chain else graph.sent(edge)
        received = graph.received(node, position)
    elif position == 0:
        sent, received = graph.prediction(vertex), graph.flat
    else:
        sent, received = graph.flat, graph.posterior(vertex)
    size, interface = (vertex.size, "previous") if is_chain else (node.size, node.factor.interface(position))
    name, output = vertex.variable.label, node.vertices[0].variable.label
    return EdgeMessages(output, interface, MessageView(run, sent, size, name), MessageView(run, received, size, name))


def _no_digits() -> NoReturn:
    raise LostDigitsError(
        "No message passes here: this part was solved by elimination, since messages would be singular or lose "
        "their digits. Read the posteriors instead."
    )


def _no_message() -> NoReturn:
    raise ModelError(
        "No message passes here: these loops were solved by elimination. To send some, pass loops='propagate'."
    )
