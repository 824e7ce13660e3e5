"""Predictions: the distributions of the variables that no observation depends on."""

from functools import partial

from mprules.engine.batch.plate_values import MixedBatch, elementwise
from mprules.engine.cells.callbacks import Callbacks
from mprules.engine.cells.cell import Cell, Computed, Finder
from mprules.engine.cells.routing_cells import Choice
from mprules.engine.cells.rule_cells import RuleContext
from mprules.engine.messages.message_graph import by_interface, copied, gate, made_once
from mprules.engine.messages.switch_graph import SwitchGraph
from mprules.engine.model.observations import is_whole
from mprules.engine.predict.monotone import link_of, through_link
from mprules.engine.predict.predictor import Findings, Predictor
from mprules.engine.topology.factor_graph import FactorGraph
from mprules.engine.topology.normalisation import require_conditionals
from mprules.engine.topology.vertices_and_nodes import Node, Vertex
from mprules.rules.spec.services import Services


class PredictiveGraph(SwitchGraph):
    """A message graph that also reaches the nodes that dropped out."""

    def __init__(self, topology: FactorGraph, variational: bool, services: Services, callbacks: Callbacks) -> None:
        require_conditionals(topology)
        super().__init__(topology, variational, services, callbacks)
        self.findings = Findings()

    def reported(self, vertex: Vertex) -> Cell:
        """The posterior as a result gives it. Nodes read one with the same moments, in a family that rules take."""
        link = link_of(vertex.node) if vertex.node and vertex.needed is False and not vertex.known else None
        return self._linked((vertex, link)) if link else self.posterior(vertex)

    @made_once
    def _linked(self, place: tuple[Vertex, str]) -> Cell:
        vertex, link = place
        assert vertex.node
        inputs = [self.posterior(vertex), self.posterior(vertex.node.vertices[1])]
        wrap = partial(through_link, link)
        return Computed(lambda *values: elementwise(wrap, [*values], vertex.size), inputs, vertex.size)

    def posterior(self, vertex: Vertex) -> Cell:
        is_inferred = not vertex.has_gaps if vertex.known else vertex.needed is True
        if is_inferred or (vertex.needed is not False and not self.predicts_apart):
            return self._inferred(vertex)
        return self.prediction(vertex) if vertex.needed is False else self._partly_predicted(vertex)

    def _inferred(self, vertex: Vertex) -> Cell:
        return (self.falls_back and self.tilted(vertex)) or self.marginal(vertex)

    @made_once
    def _partly_predicted(self, vertex: Vertex) -> Cell:
        return Choice([self._inferred(vertex), self.prediction(vertex), gate(vertex.needed, vertex.size)], vertex.size)

    def imputation(self, vertex: Vertex) -> Cell:
        """An observed variable's prediction or, where it is missing and later data bears on it, its posterior."""
        if vertex.known:
            return self.prediction(vertex)
        if type(vertex.value) is not MixedBatch:
            return self.posterior(vertex)
        inputs = [self.prediction(vertex), self.posterior(vertex), gate(is_whole(vertex.value), vertex.size)]
        return Choice(inputs, vertex.size)

    @made_once
    def prediction(self, vertex: Vertex) -> Cell:
        """What a variable's own node says of it, given the posteriors of its inputs."""
        node = vertex.node
        if node is None:
            return self.known(vertex)
        if node.is_copy:
            return copied(node, self.posterior)
        cell = self.predictor(node, self.context, lambda: by_interface(node, self.posterior))
        if self.variational and not isinstance(node.active, bool):
            cell.gate = self.gate(node)
        return cell

    def predictor(self, node: Node, context: RuleContext, find: Finder) -> Predictor:
        """A new cell for the distribution of a node's output, from independent ones of its inputs, by interface."""
        return Predictor(context, node, find, self.findings)
