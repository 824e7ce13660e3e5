"""Regions: the parts of a graph that are solved whole, by elimination, where messages would go wrong.

A region is a connected set of nodes that may all be linear-Gaussian, or all discrete. Whether they are shows only when
their rules run. If one is not, the run starts again with that kind of node ruled out.
"""

from collections.abc import Collection, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from mprules.engine.topology.couplings import (
    Algebra,
    Coupling,
    algebra_at,
    is_latent_vector,
    is_normal_vector,
    live_coupling,
    predictive_coupling,
)
from mprules.engine.topology.dependence import Dependence
from mprules.engine.topology.disjoint_sets import DisjointSets
from mprules.engine.topology.element_ties import joins_tied_elements
from mprules.engine.topology.factor_graph import FactorGraph
from mprules.engine.topology.loops import End, closing, is_plainly_a_forest
from mprules.engine.topology.vertices_and_nodes import Node, Vertex


@dataclass(frozen=True)
class Strategy:
    """What earlier attempts at a run have shown."""

    solves_trees: bool = False
    """Whether Gaussian trees of vectors are eliminated too, because their messages lost digits."""
    ruled_out: frozenset[Hashable] = frozenset()
    """The `kind` of a coupling, the `sender_kind` of a message, or the `name` of a region.

    Or a family with a `sender_kind`, whose messages need projecting onto it.
    """
    missing_rules: frozenset[Hashable] = frozenset()
    """The `fallback_kind` of each message that has no rule, and so falls back on its node's definition."""
    propagates_classes: bool = False
    """Whether some discrete loops are past the limits, so that classes are predicted by messages, approximately."""
    joins_products: bool = False
    """Whether the factors of a product share a block under mean field, because no rules take them apart."""


def sender_kind(node: Node, position: int) -> Hashable:
    return node.factor.spec, node.wiring.algorithm, node.wiring.labels, position


@dataclass(eq=False)
class Region:
    """Its `couplings` join its `vertices`. A predictive one includes dropped nodes, and feeds no message."""

    algebra: Algebra
    is_predictive: bool
    vertices: list[Vertex] = field(default_factory=list)
    couplings: list[Coupling] = field(default_factory=list)

    @property
    def name(self) -> Hashable:
        return self.vertices[0].variable, self.is_predictive

    @cached_property
    def absorbed(self) -> set[tuple[Node, int]]:
        """The live edges that its couplings stand for. Messages arrive on its vertices' other edges."""
        live = [each for each in self.couplings if not each.is_predictive or each.node.factor.spec.is_deterministic]
        return {(coupling.node, position) for coupling in live for position in coupling.positions}

    @cached_property
    def predicted(self) -> set[Node]:
        """The nodes whose outputs it predicts."""
        return {coupling.node for coupling in self.couplings if coupling.is_predictive}

    @cached_property
    def inferred(self) -> set[Vertex]:
        """The vertices that its couplings pass data to or from."""
        return {node.vertices[position] for node, position in self.absorbed if position in node.edges}

    def has_loop(self, topology: FactorGraph) -> bool:
        ends: dict[Vertex, dict[End, None]] = {vertex: {} for vertex in self.vertices}
        for coupling in self.couplings:
            for position, vertex in zip(coupling.positions, coupling.vertices, strict=True):
                ends[vertex][coupling.node, coupling.node.maps[position]] = None
        return any(closing(topology, self.vertices, lambda vertex: [*ends[vertex]], as_if_long=True))


class RegionFinder:
    """Says which regions a run eliminates. Unless it `solves_loops`, those are trees that messages cannot serve."""

    def __init__(
        self,
        topology: FactorGraph,
        strategy: Strategy,
        solves_loops: bool,
        points: Collection[Vertex],
    ) -> None:
        self._points = points
        """The variables that are held to point masses. Predictions take them as given."""
        self._topology, self._strategy, self.solves_loops = topology, strategy, solves_loops
        self.is_forest = is_plainly_a_forest(topology)
        self.dependence = Dependence(topology, points)
        self._inferring: list[Region] = []

    def approximates(self, node: Node) -> bool:
        """Whether the node's output, where no region predicts it, is predicted as if its inputs were independent."""
        is_past_limits = self._strategy.propagates_classes and algebra_at(node, 0) is Algebra.DISCRETE
        return is_past_limits or not self.solves_loops

    def regions(self) -> list[Region]:
        """Those for inference, and then those for predictions."""
        insisted = {*self._constrained(), *self._vectors}
        if not (insisted or self._dropped_vectors) and (self.is_forest or not self.solves_loops):
            return []
        inferring = [each for each in connected(self._live, self._vectors, False) if self._is_needed(each, insisted)]
        self._inferring = inferring
        solved = {vertex for region in inferring for vertex in region.vertices} | self._dropped_vectors
        return inferring + [each for each in self._predicting([]) if self._is_needed(each, solved)]

    def normal_regions(self) -> list[Region]:
        """Those whose joint elimination could give, even if they are trees and messages give their marginals."""
        regions = connected(self._live, [], False)
        return [each for each in regions if each.algebra is Algebra.GAUSSIAN and self._is_allowed(each)]

    def replicas(self, nodes: Iterable[Node]) -> dict[Node, tuple[Region, Vertex]]:
        """For observed nodes: a second, unobserved output on the same inputs, with a region that can predict it."""
        twins = {twin: node for node in nodes if (twin := predictive_coupling(_unobserved(node)))}
        return {
            twins[coupling]: (region, coupling.vertices[0])
            for region in self._predicting([*twins])
            if not twins.keys().isdisjoint(region.couplings) and self._is_allowed(region)
            for coupling in region.couplings
            if coupling in twins
        }

    def _constrained(self) -> list[Vertex]:
        """The variables that a noise-free observation bears on: of a function of them, or of some of their entries."""
        found = [
            edge.vertex
            for node in self._topology.nodes
            if (output := node.vertices[0]).may_be_pinned
            for edge in node.edges.values()
            if (node.factor.spec.is_deterministic if edge.position else output.variable.shape)
        ]
        # Messages on a tree of numbers carry their Jacobians.
        has_copies = self._topology.copies or self._topology.indexings
        return found if has_copies or any(vertex.variable.shape for vertex in found) else []

    @cached_property
    def _vectors(self) -> list[Vertex]:
        return [*filter(is_latent_vector, self._topology.vertices.values())] if self._strategy.solves_trees else []

    @cached_property
    def _dropped_vectors(self) -> set[Vertex]:
        """Those that are predicted by square roots too, since a filter feeds them back across a gap."""
        vertices = self._topology.vertices.values() if self._strategy.solves_trees else ()
        return {each for each in vertices if not (each.edges or each.known) and is_normal_vector(each)}

    @cached_property
    def _live(self) -> list[Coupling]:
        return self._remaining(live_coupling(node, self._strategy.solves_trees) for node in self._topology.nodes)

    def _remaining(self, couplings: Iterable[Coupling | None]) -> list[Coupling]:
        ruled_out = self._strategy.ruled_out
        return [each for each in couplings if each and not (ruled_out and each.kind in ruled_out)]

    def _predicting(self, extra: list[Coupling]) -> list[Region]:
        dropped = self._remaining(map(predictive_coupling, self._topology.nodes)) + extra
        if not extra:  # Elimination would take an unknown table anew at each use, so that is left to a forecast.
            dropped = [c for c in dropped if self.approximates(c.node) or not self.dependence.rereads_table(c.node)]
        if not dropped:
            return []
        replaced = {each.node for each in dropped if each.node.factor.spec.is_deterministic}
        order = {node: number for number, node in enumerate(self._topology.nodes)}
        couplings = [*(each for each in self._live if each.node not in replaced), *dropped]
        if self._points:
            couplings = [each for each in couplings if each.vertices[0] not in self._points]
        couplings.sort(key=lambda each: order.get(each.node, len(order)))
        regions = [region for region in connected(couplings, [], True) if region.predicted]
        parts = (connected(_upstream(each), [], True) if self._is_tied_outside(each) else [each] for each in regions)
        return [region for part in parts for region in part if region.predicted]

    def _is_needed(self, region: Region, insisted: set[Vertex]) -> bool:
        if region.has_loop(self._topology):
            return self.solves_loops and self._is_allowed(region)
        if region.is_predictive:
            is_doubtful = self.solves_loops and any(map(self.dependence.at_dropped_elements, region.predicted))
            return (is_doubtful or not insisted.isdisjoint(region.vertices)) and self._is_allowed(region)
        is_awkward = any(each.variable.shape or (each.node and each.node.is_copy) for each in region.vertices)
        is_insisted = region.algebra is Algebra.GAUSSIAN and is_awkward and not insisted.isdisjoint(region.vertices)
        return is_insisted and self._is_allowed(region)

    def _is_allowed(self, region: Region) -> bool:
        ruled_out = self._strategy.ruled_out
        if ruled_out and not ruled_out.isdisjoint([region.name, *_senders(region)]):
            return False
        return not region.is_predictive or not (self._is_tied_outside(region) or self._cuts_a_loop(region))

    def _cuts_a_loop(self, region: Region) -> bool:
        """Whether a predictive region would read messages from inside an eliminated loop, where none are sent."""
        edges = {(edge.node, edge.position) for vertex in region.vertices for edge in vertex.edges} - region.absorbed
        return any(not edges.isdisjoint(each.absorbed) and each.has_loop(self._topology) for each in self._inferring)

    def _is_tied_outside(self, region: Region) -> bool:
        """Whether things that enter a predictive region as independent are joined by nodes outside it."""
        joined: DisjointSets[Vertex] = DisjointSets()
        for coupling in region.couplings:
            live = [edge.vertex for at, edge in coupling.node.edges.items() if (coupling.node, at) in region.absorbed]
            for vertex in live[1:]:
                joined.join(live[0], vertex)
        inferred = {joined.find(vertex) for vertex in region.vertices if vertex.edges}
        roots = [each for each in region.vertices if each.needed is not True and each.node not in region.predicted]
        has_copies = any(each.node.is_copy for each in region.couplings)
        if self.dependence.ties(inferred, roots, has_copies):
            return True
        outside = (
            e.node for each in region.vertices for e in each.edges if (e.node, e.position) not in region.absorbed
        )
        may_be_tied = has_copies and any(len(cluster) > 1 for node in outside for cluster in node.wiring.clusters)
        return may_be_tied and joins_tied_elements(self._topology, region.vertices, region.couplings)


def _upstream(region: Region) -> list[Coupling]:
    """Its couplings, less those that descend from a dropped node that is outside it and has uncertain inputs."""
    outside = [each.node for each in region.vertices if each.needed is not True and each.node not in region.predicted]
    lost = {node.vertices[0] for node in outside if node and not all(each.known for each in node.vertices[1:])}
    kept, count = region.couplings, None
    while count != len(kept):
        count, kept = len(kept), []
        for coupling in region.couplings:
            if coupling.is_predictive and not lost.isdisjoint(coupling.vertices[1:]):
                lost.add(coupling.vertices[0])
            else:
                kept.append(coupling)
    return kept


def _unobserved(node: Node) -> Node:
    output = Vertex(node.vertices[0].variable, None, node.size)
    twin = output.node = Node(node.factor, [output, *node.vertices[1:]])
    twin.wiring, twin.active = node.wiring, False
    return twin


def _senders(region: Region) -> Iterator[Hashable]:
    for vertex in region.vertices:
        for edge in vertex.edges:
            if (edge.node, edge.position) not in region.absorbed:
                yield sender_kind(edge.node, edge.position)


def connected(couplings: list[Coupling], alone: Iterable[Vertex], is_predictive: bool) -> Iterable[Region]:
    """The couplings in connected sets. A vertex in `alone` has a region even if it is on none of them."""
    joined: DisjointSets[tuple[Algebra | None, Vertex]] = DisjointSets()
    keys = [[(algebra_at(each.node, each.positions[0]), vertex) for vertex in each.vertices] for each in couplings]
    for members in keys:
        for key in members[1:]:
            joined.join(members[0], key)
    regions: dict[tuple[Algebra | None, Vertex], Region] = {}
    for algebra, vertex in dict.fromkeys(
        [*(key for members in keys for key in members), *((Algebra.GAUSSIAN, each) for each in alone)]
    ):
        if algebra is not None:
            root = joined.find((algebra, vertex))
            (regions.get(root) or regions.setdefault(root, Region(algebra, is_predictive))).vertices.append(vertex)
    for coupling, members in zip(couplings, keys, strict=True):
        if region := regions.get(joined.find(members[0])):
            region.couplings.append(coupling)
    return regions.values()
