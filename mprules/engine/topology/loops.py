"""Loops in a factor graph."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator

from mprules.engine.topology.disjoint_sets import DisjointSets
from mprules.engine.topology.factor_graph import FactorGraph
from mprules.engine.topology.vertices_and_nodes import Use, Vertex


def has_loops(topology: FactorGraph, among_live_nodes: bool = False) -> bool:
    """A node that dropped out can close a loop too: its prediction then takes dependent inputs for independent."""
    unknown = [vertex for vertex in topology.vertices.values() if not vertex.known]
    uses = _live if among_live_nodes else topology.uses
    return any(_closing(topology, unknown, uses, by_cluster=False))


def loop_breakers(topology: FactorGraph, already: Collection[Vertex]) -> list[Vertex]:
    """Variables that, with those `already` cut, leave no loop for messages to go round. Named, busy ones come first."""

    def appeal(vertex: Vertex) -> tuple[bool, bool, int]:
        return (
            vertex.variable.name is not None,
            any(edge.map.is_many_to_one for edge in vertex.edges),
            len(vertex.edges),
        )

    candidates = sorted((each for each in topology.vertices.values() if each not in already), key=appeal)
    return list(_closing(topology, candidates, _live, by_cluster=True))


def _live(vertex: Vertex) -> list[Use]:
    return [(edge.node, edge.position) for edge in vertex.edges]


def _closing(
    topology: FactorGraph, vertices: Iterable[Vertex], uses: Callable[[Vertex], list[Use]], by_cluster: bool
) -> Iterator[Vertex]:
    """Join the vertices to their nodes in turn, and yield each that would close a loop."""
    # Each chain lets a loop reach one element further, so a plate has a loop exactly when this many elements do.
    unrolled = 2 + max(Counter(copy.factor.plate for copy in topology.copies).values(), default=0)
    joined: DisjointSets[object] = DisjointSets()
    for vertex in vertices:
        for element in range(min(vertex.size or 1, unrolled)):
            ends = [
                joined.find((node, node.wiring.labels[position] if by_cluster else None, reader))
                for node, position in uses(vertex)
                for reader in node.maps[position].readers(element, unrolled)
            ]
            if len(set(ends)) < len(ends):
                yield vertex
                break
            for end in ends[1:]:
                joined.join(ends[0], end)
