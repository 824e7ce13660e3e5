"""The messages and marginals of a model, as cells that are made when something first asks for them."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping
from functools import wraps
from typing import Any, TypeVar

import numpy as np

from mprules.distributions import Distribution, PointMass
from mprules.engine.batch.index_maps import Indexed, Previous
from mprules.engine.batch.plate_values import FLAT, MixedBatch, where_present
from mprules.engine.cells.callbacks import Callbacks
from mprules.engine.cells.cell import Cell, Held, Source
from mprules.engine.cells.chain_cells import FirstElement, Shift
from mprules.engine.cells.constant_cells import Constraint, Evaluated
from mprules.engine.cells.index_cells import GroupProducts, OthersInGroup, Picked, PickedMarginal, with_disjoint_joined
from mprules.engine.cells.logscale_cells import logscale
from mprules.engine.cells.product_cells import OtherElements, PlateProduct, all_but_one, numbers_per_element, product
from mprules.engine.cells.pushforward_cells import Projected, projects, shortcut_input
from mprules.engine.cells.routing_cells import Choice, Gather, Passed, Relay, Without
from mprules.engine.cells.rule_cells import Energy, PushedForward, RuleCell, RuleContext
from mprules.engine.fallback.dispatch import FallbackDispatcher, Purpose
from mprules.engine.fallback.lines import FitsLine
from mprules.engine.model.arguments import domain_of
from mprules.engine.model.functions import is_function
from mprules.engine.model.observations import is_whole
from mprules.engine.model.variables import PENDING
from mprules.engine.topology.factor_graph import FactorGraph
from mprules.engine.topology.projections import has_written_site
from mprules.engine.topology.vertices_and_nodes import Edge, Mask, Node, Vertex, readers
from mprules.rules.spec.selectors import Channel, Form, Key, Selector
from mprules.rules.spec.services import Services

_FEW_EDGES = 4
_FEW_MEMBERS = 8
"""Up to these sizes, all-but-one is spelt out for each target; above them, partial results are shared."""

_Key = TypeVar("_Key", bound=Hashable)
_Graph = TypeVar("_Graph", bound="MessageGraph")
_Made = TypeVar("_Made")


def made_once(make: Callable[[_Graph, _Key], _Made]) -> Callable[[_Graph, _Key], _Made]:
    """Keep what a method makes for a vertex, a node or an edge, so that all its readers share it."""

    @wraps(make)
    def find(graph: _Graph, key: _Key) -> _Made:
        made = graph.made[make]
        cell: _Made | None = made.get(key)
        if cell is None:
            cell = made[key] = make(graph, key)
        return cell

    return find


class MessageGraph:
    """In a `variational` graph, nodes read the marginals of other blocks, which are held between commits."""

    def __init__(self, topology: FactorGraph, variational: bool, services: Services, callbacks: Callbacks) -> None:
        self.topology = topology
        self.variational = variational
        self.context = RuleContext(services, callbacks, self._rule_inputs, self.gate, logscale)
        self.holds_marginals = variational
        """False once the iterations have run: a marginal that is asked for later must not make them run again."""
        integrating = [node.wiring for node in topology.nodes if node.wiring.falls_back]
        self.falls_back = bool(integrating)
        self._sweeps_sites = not all(wiring.is_link for wiring in integrating)
        self.predicts_apart = variational or self.falls_back or topology.reads_gaps()
        """Whether a plate's dropped elements need predictions of their own. Else their marginals are those."""
        self.flat: Cell = Source(FLAT)
        self.initial_marginals: dict[Vertex, Cell] = {}
        self.initial_messages: dict[Vertex, Cell] = {}
        self.made: defaultdict[object, dict[Any, Any]] = defaultdict(dict)

    def initialise(self, marginals: Mapping[Vertex, Distribution], messages: Mapping[Vertex, Distribution]) -> None:
        """Take initial values. The marginals carry on through deterministic nodes and along chains."""
        self.initial_messages = {vertex: Source(value, vertex.size) for vertex, value in messages.items()}
        initial = self.initial_marginals = {vertex: Source(value, vertex.size) for vertex, value in marginals.items()}
        for node in self.topology.nodes if initial else ():
            output, *inputs = node.vertices
            follows = node.factor.spec.is_deterministic and output.node is node and not output.known
            if node.is_copy and not node.is_indexing:
                if inputs[0] in initial:
                    initial[output] = initial[inputs[0]]
            elif follows and output not in initial and all(each.known or each in initial for each in inputs):
                initial[output] = self._pushed_forward(node, lambda each: initial.get(each) or self.known(each))

    @made_once
    def known(self, vertex: Vertex) -> Cell:
        """The value of a constant or an observation, or of a function of such."""
        node = vertex.node
        if node is None or vertex.value is not None:
            return Source(None if vertex.value is PENDING else vertex.value, vertex.size, vertex.variable.name)
        if node.is_copy:
            return copied(node, self.known)
        return Evaluated(self.context, node, lambda: by_interface(node, self.known), self.topology.uses(vertex))

    def constraint(self, node: Node) -> Cell:
        """Fails if an observation contradicts the known inputs of its node."""
        return Constraint(self.context, node, lambda: [*by_interface(node, self.known), self.known(node.vertices[0])])

    @made_once
    def arriving(self, edge: Edge) -> Cell:
        """The messages from a node's elements to a variable, taken back through the edge's index map."""
        return self._new_arriving(edge)

    def _new_arriving(self, edge: Edge) -> Cell:
        node = edge.node
        if node.is_copy and not node.is_indexing:
            return self._through_copy(edge)
        if isinstance(edge.map, Indexed):
            return GroupProducts(self.sent(edge), edge.map.groups, edge.vertex)
        if node.size and edge.map.is_many_to_one:
            return PlateProduct(self.sent(edge), node.size, numbers_per_element(node, edge.vertex))
        if node.size and edge.position == 0 and (source := shortcut_input(node)) and self._can_divide(source):
            return self._projected(source)
        return self.sent(edge)

    def _through_copy(self, edge: Edge) -> Cell:
        node = edge.node
        if edge.position == 0:
            return Shift(node, True, lambda: [self.received(node, 1), self.received(node, 2)])
        if isinstance(edge.map, Previous):
            return Shift(node, False, lambda: [self.received(node, 0), self.flat])
        return FirstElement(node, lambda: [self.received(node, 0)])

    def _can_divide(self, edge: Edge) -> bool:
        spec = edge.node.factor.spec
        return projects(edge) and not (edge.vertex in self.initial_messages or spec.initial_messages or spec.groups)

    def _projected(self, edge: Edge) -> Cell:
        node = edge.node

        def find() -> list[Cell]:
            arguments = by_interface(node, lambda vertex: self.known(vertex) if vertex.known else self.flat)
            return [self.pushforward(node), self.received(node, 0), self.sent(edge), self._others(edge), *arguments]

        return Projected(PushedForward(self.context, node, node.wiring.prediction(), list), edge, find)

    @made_once
    def sent(self, edge: Edge) -> Cell:
        """The message that each element of a node sends."""
        if (node := edge.node).is_indexing:
            return Passed(size=node.size, find=lambda: [self.received(node, 1 - edge.position)])
        return self.rule(edge.node, edge.position, edge.position > 0 or self.predicts_apart)

    def rule(self, node: Node, position: int, is_gated: bool = True) -> Cell:
        """A new cell for the message towards `position`. A gated one is flat where the node is inactive."""
        is_gated = is_gated and node.active is not True
        return RuleCell(self.context, node, node.wiring.message(position), position, is_gated)

    def received(self, node: Node, position: int) -> Cell:
        """The message from a variable to a node."""
        if edge := node.edges.get(position):
            return self._leaving(edge)
        vertex = node.vertices[position]
        if vertex.known:
            return self.known(vertex)
        is_unread = position == 0 or (node.is_copy and (self.predicts_apart or node.size == 1))
        return self.flat if is_unread else self.posterior(vertex)

    @made_once
    def _leaving(self, edge: Edge) -> Cell:
        node, vertex, message = edge.node, edge.vertex, self._cavity(edge)
        initial = self.initial_messages.get(vertex)
        if initial is None and (defaults := node.factor.spec.initial_messages):
            interface = node.factor.slots[edge.position][0]
            if interface in defaults:
                initial = Source(node.factor.spec.initial_message(interface, vertex.variable.shape or ()))
        if initial is None and has_written_site(edge):
            return Relay(message, None, edge, is_cavity=True)
        return message if initial is None else Relay(message, initial, edge)

    def _cavity(self, edge: Edge) -> Cell:
        """For each element of a node, the product of all the other messages on the variable that it reads."""
        size, others = edge.node.size, self._others(edge)
        if isinstance(edge.map, Indexed):
            is_repeated = edge.map.groups.sizes.max() > 1
            in_group = [OthersInGroup(self.sent(edge), edge.map, edge.vertex)] if is_repeated else []
            return product([Picked(edge.node, lambda: [others]), *in_group], edge.vertex, size)
        if size and size > 1 and edge.map.is_many_to_one:
            return product([others, OtherElements(self.sent(edge), edge.vertex, size)], edge.vertex, size)
        return others

    def _others(self, edge: Edge) -> Cell:
        """The product of the messages on a variable's other edges."""
        vertex = edge.vertex
        if self._sweeps_sites and edge.position and (later := _from_next_element(vertex)) not in (None, edge) and later:
            # Holding this message keeps a chain's sites inside its forward sweep, where each starts from a good guess.
            return product([self._from_earlier(edge), self._from_later(later)], vertex, vertex.size)
        if len(vertex.edges) <= _FEW_EDGES:
            return product(self._all_arriving(vertex, but=edge), vertex, vertex.size)
        return self._all_but_one(vertex)[edge.index]

    @made_once
    def _from_earlier(self, edge: Edge) -> Cell:
        """The cavity, less what the later elements of a chain say."""
        vertex = edge.vertex
        later = self.arriving(other) if (other := _from_next_element(vertex)) else None
        return product(
            [each for each in self._all_arriving(vertex, but=edge) if each is not later], vertex, vertex.size
        )

    @made_once
    def _from_later(self, edge: Edge) -> Cell:
        relay, vertex = Relay(self.arriving(edge), self.flat, edge), edge.vertex
        relay.yardstick = next((self.arriving(each) for each in vertex.edges if each.node is vertex.node), None)
        return relay

    @made_once
    def site_cavity(self, edge: Edge) -> Cell:
        """What a message that falls back reads on its own edge. A line is fitted where a filter would fit it."""
        is_filtered = isinstance(edge.node.factor.algorithm, FitsLine) and _from_next_element(edge.vertex)
        cavity = self._from_earlier(edge) if is_filtered else self.received(edge.node, edge.position)
        return cavity if isinstance(cavity, Relay) else Relay(cavity, None, edge, is_cavity=True)

    @made_once
    def _all_but_one(self, vertex: Vertex) -> list[Cell]:
        return all_but_one(self._all_arriving(vertex), vertex)

    def _all_arriving(self, vertex: Vertex, but: Edge | None = None) -> list[Cell]:
        return self._with_observed(vertex, [self.arriving(edge) for edge in vertex.edges if edge is not but])

    def _factors(self, edges: list[Edge]) -> list[Cell]:
        """Cells whose product is that of all that arrives on these edges."""
        return with_disjoint_joined([*map(self.arriving, edges)])

    def _with_observed(self, vertex: Vertex, cells: list[Cell]) -> list[Cell]:
        return cells if vertex.value is None or vertex.value is FLAT else [*cells, self.known(vertex)]

    @made_once
    def belief(self, vertex: Vertex) -> Cell:
        """The product of all the messages on a variable."""
        if (node := vertex.node) and node.is_indexing and node.edges:
            return copied(node, self.belief)
        edges, in_gaps = vertex.edges, []
        if self.variational and type(vertex.value) is MixedBatch and not domain_of(vertex.variable).discrete:
            # Other blocks' marginals are only guesses, so they cannot rule out a parameter's observed elements.
            edges, guesses = ([each for each in edges if _reads_marginals(each) is kind] for kind in (False, True))
            said = product(self._factors(guesses), vertex, vertex.size) if guesses else self.flat
            in_gaps = [Choice([self.flat, said, gate(is_whole(vertex.value), vertex.size)], vertex.size)]
        return product(self._with_observed(vertex, self._factors(edges) + in_gaps), vertex, vertex.size)

    @made_once
    def marginal(self, vertex: Vertex) -> Cell:
        """A variable's marginal, as last committed."""
        if vertex.known:
            return self.known(vertex)
        if (node := vertex.node) and node.is_indexing and node.edges:
            return PickedMarginal(node, lambda: [self.marginal(node.vertices[1])])
        if node and vertex.is_derived:
            return self._pushed_forward(node, self.marginal)
        live = self._live_marginal(vertex)
        return Held(live, self.initial_marginals.get(vertex), vertex) if self.holds_marginals else live

    def _live_marginal(self, vertex: Vertex) -> Cell:
        if self.variational and (tilted := self._output_marginal(vertex, Purpose.STATISTICS)):
            return tilted
        return self.pushforward(node) if (node := vertex.node) and shortcut_input(node) else self.belief(vertex)

    @made_once
    def tilted(self, vertex: Vertex) -> Cell | None:
        """The marginal of a function's output, which matches moments after the message from its readers, not before."""
        if (node := vertex.node) and node.is_indexing and (tilted := self.tilted(node.vertices[1])):
            return Picked(node, lambda: [tilted])
        return self._output_marginal(vertex, Purpose.MOMENTS)

    def _output_marginal(self, vertex: Vertex, purpose: Purpose) -> Cell | None:
        node = vertex.node
        if not (node and node.wiring.integrates_output and 0 in node.edges) or vertex.may_be_pinned:
            return None
        if isinstance(node.factor.algorithm, FitsLine) or not is_function(node.factor.spec):
            return None
        return RuleCell(self.context, node, node.wiring.output_marginal(purpose), 0, node.active is not True)

    def posterior(self, vertex: Vertex) -> Cell:
        """The marginal where the observations bear on a variable, and its prediction where they do not."""
        raise NotImplementedError

    @made_once
    def pushforward(self, node: Node) -> Cell:
        """The marginal of a deterministic node's output, from that of its one unknown input."""
        return self._pushed_forward(node, lambda each: self.known(each) if each.known else self.belief(each))

    def _pushed_forward(self, node: Node, cell_of: Callable[[Vertex], Cell]) -> Cell:
        if node.is_copy:
            return copied(node, cell_of)
        is_gated, inputs = self.predicts_apart and not isinstance(node.active, bool), by_interface(node, cell_of)
        return PushedForward(self.context, node, node.wiring.prediction(), lambda: inputs, is_gated)

    @made_once
    def joint(self, place: tuple[Node, Selector]) -> Cell:
        """The marginal over a node's cluster, as last committed."""
        node, cluster = place
        live = self._live_joint(node, cluster)
        member = next(edge for at, edge in node.edges.items() if node.factor.slots[at][0] in cluster.names)
        return Held(live, None, member.vertex, is_joint=True) if self.holds_marginals else live

    def _live_joint(self, node: Node, cluster: Selector) -> Cell:
        return RuleCell(self.context, node, node.wiring.joint(cluster), None, node.active is not True)

    def energy(self, node: Node) -> Cell:
        """A stochastic node's average energy."""
        return Energy(self.context, node, node.wiring.energy(), None, node.active is not True)

    @made_once
    def gate(self, node: Node) -> Cell:
        """Open where the node is active."""
        return gate(node.active, node.size)

    def _rule_inputs(self, cell: RuleCell) -> list[Cell]:
        node, call = cell.node, cell.call
        inputs = [self._read(node, channel, key, form, cell.k) for (channel, key), form in call.forms.items()]
        if type(call) is not FallbackDispatcher:
            return inputs
        if call.purpose is Purpose.FORWARD and node.wiring.is_link and is_function(node.factor.spec):
            # The held cavities are restrained, while the live ones may overshoot until the function overflows.
            edges = node.edges
            inputs = [self.site_cavity(edges[at]) if at in edges else each for at, each in enumerate(inputs, 1)]
        if call.reads_cavity:
            edge = node.edges.get(cell.position or 0)
            if edge and call.purpose is Purpose.FORWARD:  # It may be improper, so it must not be held.
                return [*inputs, self.received(node, 0)]
            inputs.append(self.site_cavity(edge) if edge else self.flat)
        return inputs

    def _read(self, node: Node, channel: Channel, key: Key, form: Form, k: int | None) -> Cell:
        if not isinstance(key, str):
            return self.joint((node, Selector(key, Form.JOINT)))
        positions = node.wiring.positions[key]
        if form is Form.ONE:
            return self._input(node, channel, positions[0])
        if form is Form.OWN or (form is Form.OTHERS and len(positions) <= _FEW_MEMBERS):
            wanted = form is Form.OWN
            members = [self._input(node, channel, at) if (j == k) is wanted else None for j, at in enumerate(positions)]
            return Gather(members, node.size)
        group = self._group((node, channel, key))
        return group if form is Form.ALL or k is None else Without(group, k)

    @made_once
    def _group(self, place: tuple[Node, Channel, str]) -> Cell:
        node, channel, name = place
        return Gather([self._input(node, channel, at) for at in node.wiring.positions[name]], node.size)

    def _input(self, node: Node, channel: Channel, position: int) -> Cell:
        return self.received(node, position) if channel == "m" else self.marginal(node.vertices[position])


def _reads_marginals(edge: Edge) -> bool:
    """Whether the message from a reader, or from those of an `x[index]`, depends on an unknown's marginal."""
    return any(not each.node.is_copy and each.node.wiring.reads_marginals for each in readers([edge]))


def _from_next_element(vertex: Vertex) -> Edge | None:
    """The edge to a chain's copy node, on which the later elements' evidence arrives."""
    return next((edge for edge in vertex.edges if isinstance(edge.map, Previous)), None) if vertex.size else None


def by_interface(node: Node, cell_of: Callable[[Vertex], Cell]) -> list[Cell]:
    """A cell for each of the node's inputs, with a group gathered into one."""
    spec, cells = node.factor.spec, []
    for name in spec.inputs:
        members = [cell_of(node.vertices[at]) for at in node.wiring.positions[name]]
        cells.append(Gather(members, node.size) if name in spec.groups else members[0])
    return cells


def copied(copy: Node, cell_of: Callable[[Vertex], Cell]) -> Cell:
    """A copy node's output, from a cell for each of its inputs."""
    if copy.is_indexing:
        return Picked(copy, lambda: [cell_of(copy.vertices[1])])
    return Shift(copy, True, lambda: [*map(cell_of, copy.vertices[1:])])


def gate(mask: Mask, size: int | None) -> Cell:
    """A point mass where the mask holds, and flat elsewhere."""
    return Source(where_present(np.asarray(mask), PointMass(1.0)), size)
