"""The messages and marginals of a model, as cells that are made when something first asks for them."""

from collections.abc import Callable, Mapping
from functools import wraps
from typing import TypeVar

import numpy as np

from mprules.distributions import Distribution, PointMass
from mprules.engine.batch.plate_values import FLAT, where_present
from mprules.engine.cells.callbacks import Callbacks
from mprules.engine.cells.cell import Cell, Held, Source
from mprules.engine.cells.chain_cells import FirstElement, Shift
from mprules.engine.cells.constant_cells import Evaluated
from mprules.engine.cells.logscale_cells import logscale_of
from mprules.engine.cells.product_cells import (
    OtherElements,
    PlateProduct,
    all_but_one,
    numbers_per_element,
    product,
)
from mprules.engine.cells.pushforward_cells import Projected, busy_input, projects
from mprules.engine.cells.routing_cells import Choice, Gather, Relay, Without
from mprules.engine.cells.rule_cells import Energy, Prediction, PushedForward, RuleCell
from mprules.engine.model.variables import PENDING
from mprules.engine.topology.elements import Edge, Link, Mask, Node, Vertex
from mprules.engine.topology.factor_graph import Structure
from mprules.rules.spec.selectors import Channel, Form, Key, Selector
from mprules.rules.spec.services import Services

_FEW_EDGES = 4
_FEW_MEMBERS = 8
"""Up to these sizes, all-but-one is spelt out for each target; above them, partial results are shared."""

_Owner = TypeVar("_Owner", Vertex, Node)


def _made_once(make: Callable[["Graph", _Owner], Cell]) -> Callable[["Graph", _Owner], Cell]:
    """Keep the cell that a method makes for a vertex or a node, so that all its readers share it."""

    @wraps(make)
    def find(graph: "Graph", owner: _Owner) -> Cell:
        cell = owner.cells.get(make)
        if cell is None:
            cell = owner.cells[make] = make(graph, owner)
        return cell

    return find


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
        self._all_but_one: dict[Vertex, list[Cell]] = {}
        self._logscales: dict[Cell, Cell] = {}

    def initialise(self, marginals: Mapping[Vertex, Distribution], messages: Mapping[Vertex, Distribution]) -> None:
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

    @_made_once
    def known(self, vertex: Vertex) -> Cell:
        """The value of a constant or an observation, or of a function of such."""
        node = vertex.node
        if node is None or vertex.value is not None:
            return Source(None if vertex.value is PENDING else vertex.value, vertex.size, vertex.variable.name)
        if isinstance(node, Link):
            return Shift(node, True, lambda: [*map(self.known, node.vertices[1:])])
        return Evaluated(self, node)

    def arriving(self, edge: Edge) -> Cell:
        """The message from a node to a variable; to one that a plate shares, the product of all its elements'."""
        if edge.arriving is None:
            node = edge.node
            if isinstance(node, Link):
                edge.arriving = self._across(node, edge.position)
            elif edge.fans_out and node.size:
                sent = self.sent(node, edge.position)
                edge.arriving = PlateProduct(sent, node.size, numbers_per_element(edge.vertex))
            elif node.size and edge.position == 0 and (source := busy_input(node)) and self._can_divide(node, source):
                edge.arriving = Projected(PushedForward(self, node, [], is_gated=False), source, node.size)
            else:
                edge.arriving = self.sent(node, edge.position)
        return edge.arriving

    def _can_divide(self, node: Node, edge: Edge) -> bool:
        has_initial = edge.vertex in self.initial_messages or node.factor.spec.initial_messages
        return projects(edge) and not has_initial and not node.factor.spec.groups

    def sent(self, node: Node, position: int) -> Cell:
        """The message that each element of a node sends."""
        cell = node.cells.get(position)
        if cell is None:
            is_gated = node.active is not True and (position > 0 or self.predicts_apart)
            cell = node.cells[position] = self.rule(node, position, is_gated)
        return cell

    def rule(self, node: Node, position: int, is_gated: bool) -> Cell:
        """A new cell for the message towards `position`. A gated one is flat where the node is inactive."""
        return RuleCell(self, node, node.wiring.message(position), position, is_gated)

    def received(self, node: Node | Link, position: int) -> Cell:
        """The message from a variable to a node."""
        edge = node.edges.get(position)
        if edge is None:
            vertex = node.vertices[position]
            if vertex.known:
                return self.known(vertex)
            return self.flat if position == 0 else self.posterior(vertex)
        if edge.leaving is None:
            edge.leaving = self.from_other_nodes(edge)
            initial = self.initial_messages.get(edge.vertex)
            if isinstance(node, Node):
                if node.size and node.size > 1 and edge.fans_out:
                    others = OtherElements(self.sent(node, position), edge.vertex, node.size)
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
        if vertex not in self._all_but_one:
            self._all_but_one[vertex] = all_but_one(self._all_arriving(vertex), vertex)
        return self._all_but_one[vertex][edge.index]

    def _all_arriving(self, vertex: Vertex, but: Edge | None = None) -> list[Cell]:
        cells = [edge.arriving or self.arriving(edge) for edge in vertex.edges if edge is not but]
        return cells if vertex.value is None or vertex.value is FLAT else [*cells, self.known(vertex)]

    def _across(self, link: Link, position: int) -> Cell:
        if position == 0:
            return Shift(link, True, lambda: [self.received(link, 1), self.received(link, 2)])
        if position == 1:
            return Shift(link, False, lambda: [self.received(link, 0), self.flat])
        return FirstElement(lambda: [self.received(link, 0)])

    @_made_once
    def belief(self, vertex: Vertex) -> Cell:
        """The product of all the messages on a variable."""
        return product(self._all_arriving(vertex), vertex, vertex.size)

    @_made_once
    def marginal(self, vertex: Vertex) -> Cell:
        """A variable's marginal, as last committed."""
        if vertex.known:
            return self.known(vertex)
        node = vertex.node
        live = self.image(node) if isinstance(node, Node) and busy_input(node) else self.belief(vertex)
        return Held(live, self.initial_marginals.get(vertex), vertex) if self.holds_marginals else live

    @_made_once
    def image(self, node: Node) -> Cell:
        """The marginal of a deterministic node's output, from that of its one unknown input."""
        return self._pushed_forward(node, lambda each: self.known(each) if each.known else self.belief(each))

    def _pushed_forward(self, node: Node, cell_of: Callable[[Vertex], Cell]) -> Cell:
        is_gated = self.predicts_apart and not isinstance(node.active, bool)
        return PushedForward(self, node, self.by_interface(node, cell_of), is_gated)

    def joint(self, node: Node, cluster: Selector) -> Cell:
        """The marginal over a cluster, as last committed."""
        if cluster not in node.cells:
            live = RuleCell(self, node, node.wiring.joint(cluster), None, node.active is not True)
            member = next(edge for at, edge in node.edges.items() if node.factor.slots[at][0] in cluster.names)
            node.cells[cluster] = Held(live, None, member.vertex, is_joint=True) if self.holds_marginals else live
        return node.cells[cluster]

    def energy(self, node: Node) -> Cell:
        """A stochastic node's average energy."""
        return Energy(self, node, node.wiring.energy(), None, node.active is not True)

    def posterior(self, vertex: Vertex) -> Cell:
        """The marginal where the observations bear on a variable, and its prediction where they do not."""
        is_whole = not vertex.has_gaps if vertex.known else vertex.needed is True
        if is_whole or (vertex.needed is not False and not self.predicts_apart):
            return self.marginal(vertex)
        if vertex.needed is False:
            return self.prediction(vertex)
        return self._partly_predicted(vertex)

    @_made_once
    def _partly_predicted(self, vertex: Vertex) -> Cell:
        return Choice([self.marginal(vertex), self.prediction(vertex), _gate(vertex.needed, vertex.size)], vertex.size)

    def imputation(self, vertex: Vertex) -> Cell:
        """An observed variable's prediction or, where it is missing and later data bears on it, its posterior."""
        if vertex.known:
            return self.prediction(vertex)
        if vertex.value is FLAT:
            return self.posterior(vertex)
        inputs = [self.prediction(vertex), self.posterior(vertex), _gate(vertex.value.labels > 0, vertex.size)]
        return Choice(inputs, vertex.size)

    @_made_once
    def prediction(self, vertex: Vertex) -> Cell:
        """What a variable's own node says of it, given the posteriors of its inputs."""
        node = vertex.node
        if node is None:
            return self.known(vertex)
        if isinstance(node, Link):
            return Shift(node, True, lambda: [*map(self.posterior, node.vertices[1:])])
        call = node.wiring.prediction(any_channel=self.variational or len(node.wiring.clusters) > 1)
        return Prediction(self, node, call, 0, is_gated=False)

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
        group = node.cells[channel, key]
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

    @_made_once
    def gate(self, node: Node) -> Cell:
        """A point mass where the node is active, and flat elsewhere."""
        return _gate(node.active, node.size)

    def logscale(self, message: Cell) -> Cell:
        """The logarithm of what a message integrates to."""
        if message not in self._logscales:
            self._logscales[message] = logscale_of(self, message)
        return self._logscales[message]


def _gate(mask: Mask, size: int | None) -> Cell:
    return Source(where_present(np.asarray(mask), PointMass(1.0)), size)
