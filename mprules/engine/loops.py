"""Loops in a factor graph."""

from collections.abc import Collection, Iterable, Iterator

from mprules.engine.partition import DisjointSets
from mprules.engine.structure import Edge, Link, Structure, Vertex

_UNROLLED = 3
"""A plate has a loop exactly when this many of its elements have one."""


def has_loops(structure: Structure) -> bool:
    return next(_closing(structure.vertices.values(), by_cluster=False), None) is not None


def loop_breakers(structure: Structure, already: Collection[Vertex]) -> list[Vertex]:
    """Variables that, with those `already` cut, leave no loop for messages to go round. Named, busy ones come first."""

    def appeal(vertex: Vertex) -> tuple[bool, bool, int]:
        return vertex.variable.name is not None, any(edge.fans_out for edge in vertex.edges), len(vertex.edges)

    candidates = sorted((each for each in structure.vertices.values() if each not in already), key=appeal)
    return list(_closing(candidates, by_cluster=True))


def _closing(vertices: Iterable[Vertex], by_cluster: bool) -> Iterator[Vertex]:
    """Join the vertices to their nodes in turn, and yield each that would close a loop."""
    joined: DisjointSets[object] = DisjointSets()
    for vertex in vertices:
        for element in range(min(vertex.size or 1, _UNROLLED)):
            ends = [joined.find(end) for edge in vertex.edges for end in _ends(edge, element, by_cluster)]
            if len(set(ends)) < len(ends):
                yield vertex
                break
            for end in ends[1:]:
                joined.join(ends[0], end)


def _ends(edge: Edge, element: int, by_cluster: bool) -> list[object]:
    """The unrolled nodes that an element of the edge's variable meets."""
    node = edge.node
    if isinstance(node, Link):
        return [(node, (element, element + 1, 0)[edge.position])]
    cluster = node.wiring.labels[edge.position] if by_cluster else None
    return [(node, cluster, i) for i in (range(min(node.size or 1, _UNROLLED)) if edge.fans_out else [element])]
