"""Predictions: the distributions of the variables that no observation depends on."""

from mprules.engine.batch.plate_values import FLAT
from mprules.engine.cells.cell import Cell, Elementwise, Finder
from mprules.engine.cells.routing_cells import Choice
from mprules.engine.cells.rule_cells import PushedForward, RuleContext
from mprules.engine.messages.message_graph import MessageGraph, by_interface, copied, gate, made_once
from mprules.engine.topology.vertices_and_nodes import Node, Vertex


class PredictiveGraph(MessageGraph):
    """A message graph that also reaches the nodes that dropped out."""

    def posterior(self, vertex: Vertex) -> Cell:
        is_whole = not vertex.has_gaps if vertex.known else vertex.needed is True
        if is_whole or (vertex.needed is not False and not self.predicts_apart):
            return self.marginal(vertex)
        return self.prediction(vertex) if vertex.needed is False else self._partly_predicted(vertex)

    @made_once
    def _partly_predicted(self, vertex: Vertex) -> Cell:
        return Choice([self.marginal(vertex), self.prediction(vertex), gate(vertex.needed, vertex.size)], vertex.size)

    def imputation(self, vertex: Vertex) -> Cell:
        """An observed variable's prediction or, where it is missing and later data bears on it, its posterior."""
        if vertex.known:
            return self.prediction(vertex)
        if vertex.value is FLAT:
            return self.posterior(vertex)
        inputs = [self.prediction(vertex), self.posterior(vertex), gate(vertex.value.labels > 0, vertex.size)]
        return Choice(inputs, vertex.size)

    @made_once
    def prediction(self, vertex: Vertex) -> Cell:
        """What a variable's own node says of it, given the posteriors of its inputs."""
        node = vertex.node
        if node is None:
            return self.known(vertex)
        if node.is_copy:
            return copied(node, self.posterior)
        return self.predictor(node, self.context, lambda: by_interface(node, self.posterior))

    def predictor(self, node: Node, context: RuleContext, find: Finder) -> Elementwise:
        """A new cell for the distribution of a node's output, from independent ones of its inputs, by interface."""
        call = node.wiring.prediction(any_channel=self.variational or len(node.wiring.clusters) > 1)
        return PushedForward(context, node, call, find)
