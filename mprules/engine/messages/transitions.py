"""The table of `z = Categorical(moves[previous])`, computed once for all the steps and messages that read it."""

from collections.abc import Callable
from typing import Any

from mprules.engine.cells.cell import Cell
from mprules.engine.cells.rule_cells import RuleCell, RuleContext
from mprules.engine.switch.beliefs import ComponentOutputs
from mprules.engine.switch.messages import SwitchCall
from mprules.engine.topology.switch_wiring import SwitchWiring
from mprules.engine.topology.vertices_and_nodes import Node, Vertex
from mprules.rules.call.binding import Context

_FIRST_INPUT = 2


class _Transition(RuleCell):
    __slots__ = ()

    def apply(self, values: list[Any], size: int | None) -> ComponentOutputs:
        switch, algorithm = self.node.factor.spec.node, self.node.factor.algorithm
        context = Context(algorithm, self.context.services, {}, self._invoke)
        inputs = dict(enumerate(values, _FIRST_INPUT))
        call = SwitchCall(switch.layout, switch.rules(type(algorithm)), inputs, set(), ((), None), context)
        return ComponentOutputs.of(call.outputs())


def transition_of(node: Node, context: RuleContext, marginal: Callable[[Vertex], Cell]) -> Cell | None:
    """A cell that stands in for the components' inputs, if all of a plate's elements share those."""
    if not (isinstance(node.wiring, SwitchWiring) and node.wiring.is_transition):
        return None
    inputs = node.vertices[_FIRST_INPUT:]
    if any(each.size for each in inputs):
        return None
    cell = _Transition(context, node, node.wiring.message(0), 0, is_gated=False)
    cell.size, cell.find = None, lambda: [*map(marginal, inputs)]
    return cell
