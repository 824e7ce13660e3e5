"""The messages and marginals of a model, as cells that are made when something first asks for them."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from mprules.distributions import PointMass
from mprules.engine.cells import Cell, Held, Source
from mprules.engine.chains import FirstElement, Shift
from mprules.engine.events import Callbacks
from mprules.engine.images import Projected, busy_input, projects
from mprules.engine.knowns import Evaluated
from mprules.engine.logscales import logscale_of
from mprules.engine.pieces import FLAT, where_present
from mprules.engine.products import (
    Choice,
    OtherElements,
    PlateProduct,
    Relay,
    all_but_one,
    numbers_per_element,
    product,
)
from mprules.engine.rule_cells import Energy, Gather, Prediction, PushedForward, RuleCell, Without
from mprules.engine.structure import Edge, Link, Node, Structure, Vertex
from mprules.engine.variables import PENDING
from mprules.rules.selectors import Channel, Form, Key, Selector
from mprules.rules.services import Services

_FEW_EDGES = 4
_FEW_MEMBERS = 8
"""Up to these sizes, all-but-one is spelt out for each target; above them, partial results are shared."""


class Graph:
    """In a `variational` graph, nodes read the marginals of other blocks, which are held between commits."""

    def __init__(self, structure: Structure, variational: bool, services: Services, callbacks: Callbacks) -> None:
        self.structure = structure
        self.variational = variational
        self.services = services
        self.callbacks = callbacks
        self.holds_marginals = variational
        """False once the iterations have run: a marginal that is asked for later must not make them run again."""
        self.predicts_apart = variational or structure.reads_gaps()
        """Whether a plate's dropped elements need predictions of their own. Else their marginals are those."""
        self.flat = Source(FLAT)
        self.initial_marginals: dict[Vertex, Cell] = {}
        self.initial_messages: dict[Vertex, Cell] = {}
        self._logscales: dict[Cell, Cell] = {}

    def initialise(self, marginals: Mapping[Vertex, Any], messages: Mapping[Vertex, Any]) -> None:
        """Take initial values. The marginals carry on through deterministic nodes and along chains."""
        self.initial_messages = {vertex: Source(value, vertex.size) for vertex, value in messages.items()}
        initial = self.initial_marginals = {vertex: Source(value, vertex.size) for vertex, value in marginals.items()}
        if not initial:
            return
        for link in self.structure.links:
            if link.vertices[1] in initial:
                initial[link.vertices[0]] = initial[link.vertices[1]]
        for node in self.structure.nodes:
            output, *inputs = node.vertices
            follows = node.factor.spec.is_deterministic and output.node is node and not output.known
            if follows and output not in initial and all(each.known or each in initial for each in inputs):
                initial[output] = self._pushed_forward(node, lambda each: initial.get(each) or self.known(each))

    def known(self, vertex: Vertex) -> Cell:
        """The value of a constant or an observation, or of a function of such."""
        cell: Cell | None = vertex.cells.get("value")
        if cell is None:
            if vertex.value is not None:
                cell = Source(None if vertex.value is PENDING else vertex.value, vertex.size, vertex.variable.name)
            elif isinstance(link := vertex.node, Link):
                cell = Shift(link, True, lambda: [*map(self.known, link.vertices[1:])])
            else:
                assert isinstance(vertex.node, Node)
                cell = Evaluated(self, vertex.node)
            vertex.cells["value"] = cell
        return cell

    def arriving(self, edge: Edge) -> Cell:
        """The message from a node to a variable; to one that a plate shares, the product of all its elements'."""
        if edge.arriving is None:
            node = edge.node
            if isinstance(node, Link):
                edge.arriving = self._across(node, edge.position)
            elif edge.fans_out and node.size:
                sent = self.sent(node, edge.position)
                edge.arriving = PlateProduct(sent, node.size, numbers_per_element(edge.vertex))
            elif edge.position == 0 and (source := busy_input(node)) and self._can_divide(node, source):
                edge.arriving = Projected(PushedForward(self, node, node.wiring.prediction(), 0, False), source)
            else:
                edge.arriving = self.sent(node, edge.position)
        return edge.arriving

    def _can_divide(self, node: Node, edge: Edge) -> bool:
        has_initial = edge.vertex in self.initial_messages or node.factor.spec.initial_messages
        return projects(edge) and not has_initial and not node.factor.spec.groups

    def sent(self, node: Node, position: int) -> Cell:
        """The message that each element of a node sends."""
        cell: Cell | None = node.cells.get(position)
        if cell is None:
            is_gated = node.active is not True and (position > 0 or self.predicts_apart)
            cell = node.cells[position] = self.rule(node, position, is_gated)
        return cell

    def rule(self, node: Node, position: int, is_gated: bool) -> Cell:
        return RuleCell(self, node, node.wiring.message(position), position, is_gated)

    def received(self, node: Node | Link, position: int) -> Cell:
        """The message from a variable to a node."""
        edge = node.edges.get(position)
        if edge is None:
            vertex = node.vertices[position]
            return self.known(vertex) if vertex.known else self.posterior(vertex) if position else self.flat
        if edge.leaving is None:
            edge.leaving = self.from_other_nodes(edge)
            initial = self.initial_messages.get(edge.vertex)
            if isinstance(node, Node):
                if edge.fans_out and node.size != 1:
                    others = OtherElements(self.sent(node, position), edge.vertex)
                    edge.leaving = product([edge.leaving, others], edge.vertex, node.size)
                if initial is None and (defaults := node.factor.spec.initial_messages):
                    interface = node.factor.slots[position][0]
                    initial = Source(defaults[interface]) if interface in defaults else None
            if initial is not None:
                edge.leaving = Relay(edge.leaving, initial, edge)
        return edge.leaving

    def from_other_nodes(self, edge: Edge) -> Cell:
        """The product of the messages on a variable's other edges."""
        vertex = edge.vertex
        if len(vertex.edges) <= _FEW_EDGES:
            return product(self._all_arriving(vertex, but=edge), vertex, vertex.size)
        if "all but one" not in vertex.cells:
            vertex.cells["all but one"] = all_but_one(self._all_arriving(vertex), vertex)
        cell: Cell = vertex.cells["all but one"][edge.index]
        return cell

    def _all_arriving(self, vertex: Vertex, but: Edge | None = None) -> list[Cell]:
        cells = [edge.arriving or self.arriving(edge) for edge in vertex.edges if edge is not but]
        return cells if vertex.value is None or vertex.value is FLAT else [*cells, self.known(vertex)]

    def _across(self, link: Link, position: int) -> Cell:
        if position == 0:
            return Shift(link, True, lambda: [self.received(link, 1), self.received(link, 2)])
        if position == 1:
            return Shift(link, False, lambda: [self.received(link, 0), self.flat])
        return FirstElement(lambda: [self.received(link, 0)])

    def belief(self, vertex: Vertex) -> Cell:
        """The product of all the messages on a variable."""
        if "belief" not in vertex.cells:
            vertex.cells["belief"] = product(self._all_arriving(vertex), vertex, vertex.size)
        cell: Cell = vertex.cells["belief"]
        return cell

    def marginal(self, vertex: Vertex) -> Cell:
        """A variable's marginal, as last committed."""
        if vertex.known:
            return self.known(vertex)
        cell: Cell | None = vertex.cells.get("marginal")
        if cell is None:
            node = vertex.node
            live = (
                self.image(node, edge) if isinstance(node, Node) and (edge := busy_input(node)) else self.belief(vertex)
            )
            cell = vertex.cells["marginal"] = self._committed(live, vertex, vertex, self.initial_marginals.get(vertex))
        return cell

    def image(self, node: Node, edge: Edge) -> Cell:
        """The marginal of a deterministic node's output, from that of its one unknown input, on `edge`."""
        if "image" not in node.cells:
            belief = self.belief(edge.vertex)
            node.cells["image"] = self._pushed_forward(node, lambda each: self.known(each) if each.known else belief)
        cell: Cell = node.cells["image"]
        return cell

    def _pushed_forward(self, node: Node, cell_of: Callable[[Vertex], Cell]) -> Cell:
        is_gated = self.predicts_apart and not isinstance(node.active, bool)
        cell = PushedForward(self, node, node.wiring.prediction(), 0, is_gated)
        cell.given = self.by_interface(node, cell_of)
        return cell

    def joint(self, node: Node, cluster: Selector) -> Cell:
        """The marginal over a cluster, as last committed."""
        if cluster not in node.cells:
            live = RuleCell(self, node, node.wiring.joint(cluster), None, node.active is not True)
            member = next(edge for at, edge in node.edges.items() if node.factor.slots[at][0] in cluster.names)
            node.cells[cluster] = self._committed(live, member.vertex, node, None)
        cell: Cell = node.cells[cluster]
        return cell

    def _committed(self, cell: Cell, vertex: Vertex, subject: object, initial: Cell | None) -> Cell:
        return Held(cell, initial, vertex.unit, subject) if self.holds_marginals else cell

    def energy(self, node: Node) -> Cell:
        return Energy(self, node, node.wiring.energy(), None, node.active is not True)

    def posterior(self, vertex: Vertex) -> Cell:
        """The marginal where the observations bear on a variable, and its prediction where they do not."""
        is_whole = not vertex.has_gaps if vertex.known else vertex.needed is True
        if is_whole or (vertex.needed is not False and not self.predicts_apart):
            return self.marginal(vertex)
        if vertex.needed is False:
            return self.prediction(vertex)
        if "posterior" not in vertex.cells:
            inputs = [self.marginal(vertex), self.prediction(vertex), _gate(vertex.needed, vertex.size)]
            vertex.cells["posterior"] = Choice(inputs, vertex.size)
        cell: Cell = vertex.cells["posterior"]
        return cell

    def imputation(self, vertex: Vertex) -> Cell:
        """An observed variable's prediction or, where it is missing and later data bears on it, its posterior."""
        if vertex.known:
            return self.prediction(vertex)
        if vertex.value is FLAT:
            return self.posterior(vertex)
        inputs = [self.prediction(vertex), self.posterior(vertex), _gate(vertex.value.labels > 0, vertex.size)]
        return Choice(inputs, vertex.size)

    def prediction(self, vertex: Vertex) -> Cell:
        cell: Cell | None = vertex.cells.get("prediction")
        if cell is None:
            if isinstance(node := vertex.node, Link):
                cell = Shift(node, True, lambda: [*map(self.posterior, node.vertices[1:])])
            else:
                assert node is not None
                call = node.wiring.prediction(any_channel=self.variational or len(node.wiring.clusters) > 1)
                cell = Prediction(self, node, call, 0, is_gated=False)
            vertex.cells["prediction"] = cell
        return cell

    def read(self, node: Node, channel: Channel, key: Key, form: Form, k: int | None) -> Cell:
        """One input of a rule."""
        if not isinstance(key, str):
            return self.joint(node, Selector(key, Form.JOINT))
        positions = node.wiring.positions[key]
        if form is Form.ONE:
            return self._input(node, channel, positions[0])
        if form is Form.OWN or (form is Form.OTHERS and len(positions) <= _FEW_MEMBERS):
            wanted = form is Form.OWN
            members = [self._input(node, channel, at) if (j == k) is wanted else None for j, at in enumerate(positions)]
            return Gather(members, node.size)
        if (channel, key) not in node.cells:
            node.cells[channel, key] = Gather([self._input(node, channel, at) for at in positions], node.size)
        group: Cell = node.cells[channel, key]
        return group if form is Form.ALL or k is None else Without(group, k)

    def _input(self, node: Node, channel: Channel, position: int) -> Cell:
        return self.received(node, position) if channel == "m" else self.marginal(node.vertices[position])

    def by_interface(self, node: Node, cell_of: Callable[[Vertex], Cell]) -> list[Cell]:
        """A cell for each of the node's inputs, with a group gathered into one."""
        spec, cells = node.factor.spec, []
        for name in spec.inputs:
            members = [cell_of(node.vertices[at]) for at in node.wiring.positions[name]]
            cells.append(Gather(members, node.size) if name in spec.groups else members[0])
        return cells

    def gate(self, node: Node) -> Cell:
        if "gate" not in node.cells:
            node.cells["gate"] = _gate(node.active, node.size)
        cell: Cell = node.cells["gate"]
        return cell

    def logscale(self, message: Cell) -> Cell:
        if message not in self._logscales:
            self._logscales[message] = logscale_of(self, message)
        return self._logscales[message]


def _gate(mask: Any, size: int | None) -> Cell:
    return Source(where_present(np.asarray(mask), PointMass(1.0)), size)
