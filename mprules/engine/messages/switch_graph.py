"""The message graph with the work of a mixture's components done together, where that is quicker."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from mprules.engine.cells.callbacks import Callbacks
from mprules.engine.cells.cell import Cell
from mprules.engine.cells.rule_cells import RuleCell
from mprules.engine.messages.message_graph import MessageGraph, made_once
from mprules.engine.messages.stacked_messages import StackedMessages
from mprules.engine.switch.beliefs import ComponentOutputs
from mprules.engine.switch.messages import SwitchCall
from mprules.engine.topology.factor_graph import FactorGraph
from mprules.engine.topology.stacks import SWITCH, stack_of
from mprules.engine.topology.switch_wiring import SwitchWiring
from mprules.engine.topology.vertices_and_nodes import Edge, Node
from mprules.rules.call.binding import Context
from mprules.rules.spec.services import Services


class _Bundle(NamedTuple):
    """Some edges of a variable, and a way to make one cell for the product of the messages that arrive on them."""

    edges: list[Edge]
    product: Callable[[], Cell]


class SwitchGraph(MessageGraph):
    may_stack = True

    def __init__(self, topology: FactorGraph, variational: bool, services: Services, callbacks: Callbacks) -> None:
        super().__init__(topology, variational, services, callbacks)
        self._bundles: dict[Edge, _Bundle] = {}
        self._stacked: dict[Node, StackedMessages] = {}
        for stack in filter(None, map(stack_of, topology.nodes if variational and self.may_stack else ())):
            cells, (switch, groups, edges) = StackedMessages(stack, self.context, self.marginal), stack.switch
            bundles = [
                _Bundle(reach.edges, partial(cells.towards, slot, reach))
                for slot, reach in enumerate(stack.reaches)
                if reach
            ]
            if switch is not stack.node.vertices[SWITCH]:
                bundles.append(_Bundle(edges, partial(cells.towards_switch, groups, switch.size)))
            self._stacked[stack.node] = cells
            self._bundles |= {edge: bundle for bundle in bundles for edge in bundle.edges}

    def _new_arriving(self, edge: Edge) -> Cell:
        bundle = self._bundles.get(edge)
        return bundle.product() if bundle and len(bundle.edges) == 1 else super()._new_arriving(edge)

    def _factors(self, edges: list[Edge]) -> list[Cell]:
        bundles = {edge: bundle for edge in edges if (bundle := self._bundles.get(edge)) and len(bundle.edges) > 1}
        together = [bundle.product() for edge, bundle in bundles.items() if edge is bundle.edges[0]]
        return super()._factors([edge for edge in edges if edge not in bundles]) + together

    def rule(self, node: Node, position: int, is_gated: bool = True) -> Cell:
        if position == SWITCH and node in self._stacked:
            return self._stacked[node].towards_copy_of_switch()
        return super().rule(node, position, is_gated)

    def energy(self, node: Node) -> Cell:
        return self._stacked[node].energy() if node in self._stacked else super().energy(node)

    def _rule_inputs(self, cell: RuleCell) -> list[Cell]:
        node, call = cell.node, cell.call
        if node.size and call.message_indices and (outputs := self._transition(node)):
            return [
                self._read(node, *key, form, None) if key[0] == "m" else outputs for key, form in call.forms.items()
            ]
        return super()._rule_inputs(cell)

    @made_once
    def _transition(self, node: Node) -> Cell | None:
        """For `Categorical(moves[z])`: a cell that stands in for the components' inputs, if the plate shares those."""
        wiring, inputs = node.wiring, node.vertices[SWITCH + 1 :]
        if not (isinstance(wiring, SwitchWiring) and wiring.is_transition) or any(each.size for each in inputs):
            return None
        cell = _Transition(self.context, node, wiring.message(0), 0, is_gated=False)
        cell.size, cell.find = None, lambda: [*map(self.marginal, inputs)]
        return cell


class _Transition(RuleCell):
    """The components' messages to the output, once for all the steps of a chain and for both its directions."""

    __slots__ = ()

    def apply(self, values: list[Any], size: int | None) -> ComponentOutputs:
        switch, algorithm = self.node.factor.spec.node, self.node.factor.algorithm
        context = Context(algorithm, self.context.services, {}, self._invoke)
        inputs = dict(enumerate(values, SWITCH + 1))
        call = SwitchCall(switch.layout, switch.rules(type(algorithm)), inputs, set(), ((), None), context)
        return ComponentOutputs.of(call.outputs())
