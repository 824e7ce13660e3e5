"""Regions: the parts of a graph that are solved whole, by elimination, where messages would go wrong.

A region is a connected set of nodes that may all be linear-Gaussian, or all discrete. Whether they are shows only when
their rules run. If one is not, the run starts again with that kind of node ruled out.
"""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property, lru_cache

from mprules.distributions import domains
from mprules.engine.topology.disjoint_sets import DisjointSets
from mprules.engine.topology.factor_graph import FactorGraph
from mprules.engine.topology.loops import End, closing, is_plainly_a_forest
from mprules.engine.topology.vertices_and_nodes import Mask, Node, Vertex
from mprules.rules.resolve.registry import registry
from mprules.rules.spec.node import NodeSpec


class Algebra(Enum):
    GAUSSIAN = "linear-Gaussian"
    DISCRETE = "discrete"


@dataclass(frozen=True)
class Strategy:
    """What earlier attempts at a run have shown."""

    solves_trees: bool = False
    """Whether Gaussian trees of vectors are eliminated too, because their messages lost digits."""
    ruled_out: frozenset[Hashable] = frozenset()
    """The `kind` of a coupling, the `sender_kind` of a message, or the `name` of a region."""


@dataclass(frozen=True, eq=False)
class Coupling:
    """A node as a factor over the variables at `positions`. Its other variables are parameters of that factor.

    A `predictive` one stands for the node where it has dropped out, or everywhere if it is deterministic.
    """

    node: Node
    positions: tuple[int, ...]
    is_predictive: bool

    @property
    def kind(self) -> Hashable:
        wiring = self.node.wiring
        return wiring.spec, wiring.algorithm, wiring.labels, self.positions, self.is_predictive

    @property
    def vertices(self) -> list[Vertex]:
        return [self.node.vertices[position] for position in self.positions]

    @property
    def mask(self) -> Mask:
        """The elements at which it holds."""
        if not self.is_predictive:
            return self.node.active
        return self.node.factor.spec.is_deterministic or self.node.active is False or ~self.node.active

    @property
    def is_variational(self) -> bool:
        """Whether some parameter is unknown, so that the factor is an average over its marginal."""
        return len(self.node.wiring.clusters) > 1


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
        return any(closing(topology, self.vertices, lambda vertex: [*ends[vertex]]))


def find_regions(topology: FactorGraph, strategy: Strategy, solves_loops: bool) -> list[Region]:
    """The regions that need elimination: those for inference, and then those for predictions."""
    pinned = {vertex for vertex in topology.vertices.values() if _is_pinned_awkwardly(vertex)}
    if not (pinned or strategy.solves_trees) and (not solves_loops or is_plainly_a_forest(topology)):
        return []

    def is_needed(region: Region, solved: set[Vertex]) -> bool:
        if strategy.ruled_out and not strategy.ruled_out.isdisjoint([region.name, *_senders(region)]):
            return False
        if region.has_loop(topology):
            return solves_loops
        return not solved.isdisjoint(region.vertices) and (region.is_predictive or region.algebra is Algebra.GAUSSIAN)

    live = [
        each
        for node in topology.nodes
        if (each := _live_coupling(node, strategy.solves_trees)) and each.kind not in strategy.ruled_out
    ]
    vectors = [each for each in topology.vertices.values() if strategy.solves_trees and _is_latent_vector(each)]
    insisted = pinned.union(vectors)
    regions = [each for each in _connected(live, vectors, False) if is_needed(each, insisted)]
    dropped = [each for node in topology.nodes if (each := _predictive_coupling(node))]
    dropped = [each for each in dropped if each.kind not in strategy.ruled_out]
    replaced = {each.node for each in dropped if each.node.factor.spec.is_deterministic}
    couplings = [*(each for each in live if each.node not in replaced), *dropped]
    solved = {vertex for region in regions for vertex in region.vertices}
    predicting = (
        [each for each in _connected(couplings, [], True) if any(c.is_predictive for c in each.couplings)]
        if dropped
        else []
    )
    return regions + [each for each in predicting if is_needed(each, solved)]


def _is_latent_vector(vertex: Vertex) -> bool:
    node = vertex.node
    if node is None or not vertex.edges or len(vertex.variable.shape or ()) != 1:
        return False
    return _algebra_at(node, 0) is Algebra.GAUSSIAN


def _is_pinned_awkwardly(vertex: Vertex) -> bool:
    """Whether noise-free observations bear on it in a way that leaves messages without a density to carry."""
    if not (vertex.may_be_pinned and vertex.edges):
        return False
    if vertex.variable.shape:
        return True
    return any(edge.node.factor.spec.is_deterministic and edge.node.size for edge in vertex.edges)


def _senders(region: Region) -> Iterator[Hashable]:
    for vertex in region.vertices:
        for edge in vertex.edges:
            if (edge.node, edge.position) not in region.absorbed:
                yield sender_kind(edge.node, edge.position)


@lru_cache(maxsize=1024)
def _algebra(spec: NodeSpec, interface: str) -> Algebra | None:
    names = {domain.name for domain in spec.domain(interface).alternatives}
    if names & {domains.real.name, domains.real_vector.name}:
        return Algebra.GAUSSIAN
    return Algebra.DISCRETE if names <= {domains.binary.name, domains.one_hot.name} else None


def _algebra_at(node: Node, position: int) -> Algebra | None:
    seen = set()
    while node.is_copy and node not in seen and (followed := node.vertices[1].node):
        seen.add(node)
        node, position = followed, 0
    return _algebra(node.factor.spec, node.factor.slots[position][0])


def _live_coupling(node: Node, takes_vectors: bool) -> Coupling | None:
    if not node.edges:
        return None
    if node.is_copy:
        return Coupling(node, tuple(node.edges), False)
    spec = node.factor.spec
    # An observed function of one variable is a constraint on it. Any other node on one variable just sends a message.
    joints = [cluster for cluster in node.wiring.clusters if len(cluster) > 1 or (spec.is_deterministic and cluster[0])]
    if takes_vectors and len(node.edges) == 1 and all(_is_latent_vector(edge.vertex) for edge in node.edges.values()):
        joints = node.wiring.clusters  # Its noise may be singular.
    if len(joints) != 1 or registry.dependencies(spec.node):
        return None
    algebras = {_algebra_at(node, position) for position in joints[0]}
    is_conditional = algebras == {Algebra.DISCRETE} or algebras == {Algebra.GAUSSIAN} == {_algebra_at(node, 0)}
    return Coupling(node, tuple(joints[0]), False) if is_conditional else None


def _predictive_coupling(node: Node) -> Coupling | None:
    output = node.vertices[0]
    is_whole = node.active is True and not (output.has_gaps and node.factor.spec.is_deterministic)
    if is_whole or (output.known and not output.has_gaps) or (algebra := _algebra_at(node, 0)) is None:
        return None
    uncertain = [at for at, vertex in enumerate(node.vertices) if vertex.has_gaps or not vertex.known]
    positions = [at for at in uncertain if _algebra_at(node, at) is algebra]
    if len(positions) < 2 or (node.factor.spec.is_deterministic and positions != uncertain):
        return None
    return Coupling(node, tuple(positions), True)


def _connected(couplings: list[Coupling], alone: Iterable[Vertex], is_predictive: bool) -> Iterable[Region]:
    """The couplings in connected sets. A vertex in `alone` has a region even if it is on none of them."""
    joined: DisjointSets[tuple[Algebra | None, Vertex]] = DisjointSets()
    keys = [[(_algebra_at(each.node, each.positions[0]), vertex) for vertex in each.vertices] for each in couplings]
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
