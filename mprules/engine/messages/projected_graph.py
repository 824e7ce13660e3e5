"""The message graph of a run with `project=`.

A message outside its variable's family is replaced by a site, as in expectation propagation: the projection of the
message times its cavity, divided by the cavity. Which messages those are shows only when their rules run, so the first
one of each kind starts the run again.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from functools import cache, cached_property, partial
from typing import Any

from mprules.distributions import Distribution, MultivariateNormal, PointMass, UnivariateNormal
from mprules.engine.cells.cell import Cell, Held
from mprules.engine.cells.product_cells import PlateProduct, numbers_per_element, product
from mprules.engine.cells.projection_cells import (
    InFamily,
    Marginal,
    Mode,
    Multipliable,
    Objective,
    Site,
    TiltedProjection,
)
from mprules.engine.cells.routing_cells import Relay
from mprules.engine.errors import ModelError
from mprules.engine.messages.exact_graph import ExactGraph
from mprules.engine.messages.message_graph import made_once
from mprules.engine.messages.predictions import PredictiveGraph
from mprules.engine.topology.projections import Projections, is_alone, require_modes
from mprules.engine.topology.regions import sender_kind
from mprules.engine.topology.vertices_and_nodes import Edge, Node, Vertex


class ProjectedGraph(ExactGraph):
    """`foreign` holds the kinds of sender that earlier attempts found to be outside their variables' families."""

    may_stack = False  # Each message is held to its family by itself.

    def __init__(self, held: Projections, foreign: frozenset[Hashable], *arguments: Any) -> None:
        require_modes(held)
        self._families, self._estimated, self._foreign = held.families, held.estimated, foreign
        self.points = held.points
        super().__init__(*arguments)

    def reported(self, vertex: Vertex) -> Cell:
        return self.posterior(vertex) if vertex in self._families else super().reported(vertex)

    def _kind(self, edge: Edge) -> Hashable:
        family: type = self._families[edge.vertex].family
        return family, sender_kind(edge.node, edge.position)

    def has_site(self, edge: Edge) -> bool:
        return edge.vertex in self._families and self._kind(edge) in self._foreign and not self.is_absorbed(edge)

    @made_once
    def pooled(self, vertex: Vertex) -> dict[Edge, None]:
        """The edges that share one site, so that their exact product is projected. No node reads their cavities."""
        is_number = vertex in self._families and not self._families[vertex].support.rank
        return {edge: None for edge in vertex.edges if is_number and self.has_site(edge) and is_alone(edge)}

    @made_once
    def sent(self, edge: Edge) -> Cell:
        message = super().sent(edge)
        return message if edge in self.pooled(edge.vertex) else self._in_family(edge, message)

    def _through_copy(self, edge: Edge) -> Cell:
        return self._in_family(edge, super()._through_copy(edge))

    def _in_family(self, edge: Edge, message: Cell) -> Cell:
        if edge.vertex not in self._families:
            return message
        if self.has_site(edge):
            return self._site([edge], [message], partial(self.received, edge.node, edge.position), message.size)
        return InFamily(message, self._families[edge.vertex].family, self._kind(edge))

    def arriving(self, edge: Edge) -> Cell:
        if edge not in (pooled := self.pooled(edge.vertex)):
            return super().arriving(edge)
        return self._pooled_site(edge.vertex) if edge is next(iter(pooled)) else self.flat

    @made_once
    def _pooled_site(self, vertex: Vertex) -> Cell:
        def whole(edge: Edge) -> Cell:
            size = edge.node.size
            if size and edge.map.is_many_to_one:
                return PlateProduct(Multipliable([self.sent(edge)], size), size, numbers_per_element(edge.node, vertex))
            return self.sent(edge)

        edges = [*self.pooled(vertex)]
        return self._site(edges, [*map(whole, edges)], partial(self._pooled_cavity, vertex), vertex.size)

    @made_once
    def _pooled_cavity(self, vertex: Vertex) -> Cell:
        if vertex in self.region_of:
            return self._solver_of(vertex).cavity(vertex, self._pooled_site(vertex), vertex.size)
        others = [self.arriving(edge) for edge in vertex.edges if edge not in self.pooled(vertex)]
        return product(others or [self.flat], vertex, vertex.size)

    def _cavity(self, edge: Edge) -> Cell:
        return self._pooled_cavity(edge.vertex) if edge in self.pooled(edge.vertex) else super()._cavity(edge)

    def _site(
        self, edges: Sequence[Edge], messages: Sequence[Cell], find_cavity: Callable[[], Cell], size: int | None
    ) -> Cell:
        """On a cycle, the projection and the cavity are held, not their quotient, which may be too flat to measure."""
        vertex = edges[0].vertex
        family = self._families[vertex]

        @cache
        def find() -> list[Cell]:
            cavity = find_cavity()
            has_prior = any(edge.node is vertex.node for edge in edges)
            projected = TiltedProjection(vertex, family, size, [cavity, *messages])
            relays = Relay(projected, None if has_prior else self.flat, edges[0]), Relay(cavity, self.flat, edges[0])
            for relay in relays:
                relay.size = size
            return [*relays]

        return Site(vertex, family, size, find=find)

    def _can_divide(self, edge: Edge) -> bool:
        return self._families.keys().isdisjoint(edge.node.vertices) and super()._can_divide(edge)

    def _live_marginal(self, vertex: Vertex) -> Cell:
        if vertex in self.points:
            return self._point(vertex)
        if vertex in self._families:
            tilted = self.tilted(vertex) if self.variational else None
            return tilted or Marginal(vertex, self._families[vertex], vertex.size, [self.belief(vertex)])
        return super()._live_marginal(vertex)

    @made_once
    def tilted(self, vertex: Vertex) -> Cell | None:
        cell = None if vertex in self.points else super().tilted(vertex)
        return (
            Marginal(vertex, self._families[vertex], vertex.size, [cell]) if cell and vertex in self._families else cell
        )

    @made_once
    def _point(self, vertex: Vertex) -> Cell:
        if vertex.node and vertex not in self._estimated:
            return self._pushed_forward(vertex.node, lambda each: self.known(each) if each.known else self._point(each))
        messages = [self.belief(vertex)] if vertex in self.region_of else self._all_arriving(vertex)
        objective = Objective(vertex, messages, partial(_require_objective, *self._ties[self.points[vertex]]))
        # A point has no spread by which to judge its steps, so the run also waits for the objective to settle.
        watched = [Held(objective, self.flat, vertex)] if self.holds_marginals else []
        return Mode(vertex, PointMass, vertex.size, [objective, *watched])

    @cached_property
    def _ties(self) -> dict[int, tuple[list[Node], bool]]:
        """For each block of point masses: its functions, and whether it has several estimates."""
        counts = Counter(self.points[vertex] for vertex in self._estimated)
        found: dict[int, tuple[list[Node], bool]] = {block: ([], count > 1) for block, count in counts.items()}
        for vertex, block in self.points.items():
            if vertex.node and vertex not in self._estimated:
                found[block][0].append(vertex.node)
        return found

    def prediction(self, vertex: Vertex) -> Cell:
        if vertex in self.points and vertex not in self._estimated:
            return PredictiveGraph.prediction(self, vertex)
        if vertex in self._estimated or vertex in self._families:
            return self._projected_prediction(vertex)
        return super().prediction(vertex)

    @made_once
    def _projected_prediction(self, vertex: Vertex) -> Cell:
        predicted = [super().prediction(vertex)]
        if vertex in self._estimated:
            return Mode(vertex, PointMass, vertex.size, predicted)
        return Marginal(vertex, self._families[vertex], vertex.size, predicted)


def _require_objective(functions: list[Node], is_joint: bool, product: Distribution) -> None:
    """Messages integrate over the other estimates of a block, which keeps the mode only if all is normal."""
    if is_joint and not isinstance(product, UnivariateNormal | MultivariateNormal):
        raise ModelError(f"{functions[-1].factor} ties it to other point masses, and their joint is not normal.")
    for node in functions:
        for call in (node.wiring.message(position) for position in node.edges if position):
            if any(bound.rule and bound.rule.approximates for bound in call.bindings.values()):
                raise ModelError(f"the messages through {node.factor} are approximate, and do not keep the mode.")
