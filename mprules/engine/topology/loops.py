"""Loops in a factor graph."""

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator

from mprules.engine.topology.disjoint_sets import DisjointSets
from mprules.engine.topology.elements import Link, Node, Use, Vertex
from mprules.engine.topology.factor_graph import Structure


def has_loops(structure: Structure, among_live_nodes: bool = False) -> bool:
    """A node that dropped out can close a loop too: its prediction then takes dependent inputs for independent."""
    unknown = [vertex for vertex in structure.vertices.values() if not vertex.known]
    uses = _live if among_live_nodes else structure.uses
    return any(_closing(structure, unknown, uses, by_cluster=False))


def loop_breakers(structure: Structure, already: Collection[Vertex]) -> list[Vertex]:
    """Variables that, with those `already` cut, leave no loop for messages to go round. Named, busy ones come first."""

    def appeal(vertex: Vertex) -> tuple[bool, bool, int]:
        return vertex.variable.name is not None, any(edge.fans_out for edge in vertex.edges), len(vertex.edges)

    candidates = sorted((each for each in structure.vertices.values() if each not in already), key=appeal)
    return list(_closing(structure, candidates, _live, by_cluster=True))


def _live(vertex: Vertex) -> list[Use]:
    return [(edge.node, edge.position) for edge in vertex.edges]


def _closing(
    structure: Structure, vertices: Iterable[Vertex], uses: Callable[[Vertex], list[Use]], by_cluster: bool
) -> Iterator[Vertex]:
    """Join the vertices to their nodes in turn, and yield each that would close a loop."""
    # Each link lets a loop reach one element further, so a plate has a loop exactly when this many elements do.
    unrolled = 2 + max(Counter(link.vertices[0].variable.plate for link in structure.links).values(), default=0)
    joined: DisjointSets[object] = DisjointSets()
    for vertex in vertices:
        for element in range(min(vertex.size or 1, unrolled)):
            ends = [
                joined.find(end) for use in uses(vertex) for end in _ends(vertex, element, *use, by_cluster, unrolled)
            ]
            if len(set(ends)) < len(ends):
                yield vertex
                break
            for end in ends[1:]:
                joined.join(ends[0], end)


def _ends(
    vertex: Vertex, element: int, node: Node | Link, position: int, by_cluster: bool, unrolled: int
) -> list[object]:
    """The unrolled nodes that an element of the variable meets."""
    if isinstance(node, Link):
        as_previous, as_current, as_start = element, element + 1, 0
        return [(node, (as_previous, as_current, as_start)[position])]
    cluster = node.wiring.labels[position] if by_cluster else None
    elements = [element] if vertex.size else range(min(node.size or 1, unrolled))
    return [(node, cluster, i) for i in elements]
