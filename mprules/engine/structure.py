"""A model's graph for one run: which variables are known, and which nodes the observations depend on."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

from mprules.engine.activity import find_active, find_known, find_pinned
from mprules.engine.errors import ModelError
from mprules.engine.flattening import with_unnamed
from mprules.engine.model import Model
from mprules.engine.pieces import Pieces, select
from mprules.engine.variables import Factor, Variable

if TYPE_CHECKING:
    from mprules.engine.cells import Cell
    from mprules.engine.wiring import Wiring

Mask = Any
"""Which elements something holds for: True (all), False (none), or a boolean array over a plate."""


class Vertex:
    """A variable in a run. `edges` lead to the live nodes; a `known` vertex takes no messages and has none."""

    __slots__ = (
        "cells",
        "edges",
        "has_gaps",
        "known",
        "may_be_pinned",
        "needed",
        "node",
        "size",
        "unit",
        "value",
        "variable",
    )

    def __init__(self, variable: Variable, value: Any, size: int | None) -> None:
        self.variable = variable
        self.value = value
        self.size = size
        self.known = False
        self.has_gaps = False
        """Whether it is known only where it is needed."""
        self.may_be_pinned = False
        self.node: Node | Link | None = None
        """What defines it."""
        self.needed: Mask = False
        """Where it is observed, or an observation depends on it."""
        self.edges: list[Edge] = []
        self.unit = 0
        self.cells: dict[object, Any] = {}


class Node:
    """A factor in a run. Where it is not `active`, nothing observes its output and it drops out."""

    __slots__ = ("active", "cells", "edges", "factor", "size", "vertices", "wiring")
    wiring: Wiring

    def __init__(self, factor: Factor, vertices: list[Vertex]) -> None:
        self.factor = factor
        self.vertices = vertices
        self.size = _size(factor, vertices)
        self.active: Mask = True
        self.edges: dict[int, Edge] = {}
        self.cells: dict[object, Any] = {}


class Link:
    """A chain's identity: its `vertices` are the previous variable, the variable it follows, and the start."""

    __slots__ = ("active", "edges", "size", "vertices")

    def __init__(self, vertices: list[Vertex]) -> None:
        self.vertices = vertices
        self.size = vertices[0].size
        self.active: Mask = True
        self.edges: dict[int, Edge] = {}


class Edge:
    """Joins a node's `position` to an unknown vertex, whose `index`-th edge it is."""

    __slots__ = ("arriving", "index", "leaving", "node", "position", "vertex")

    def __init__(self, node: Node | Link, position: int, vertex: Vertex) -> None:
        self.node = node
        self.position = position
        self.vertex = vertex
        self.index = len(vertex.edges)
        self.arriving: Cell | None = None
        self.leaving: Cell | None = None

    @property
    def fans_out(self) -> bool:
        """Whether it stands for an edge from one shared variable to each element of a plate."""
        return self.vertex.size is None and self.node.size is not None and type(self.node) is Node


def _size(factor: Factor, vertices: list[Vertex]) -> int | None:
    if factor.plate is None:
        return None
    return next((vertex.size for vertex in vertices if vertex.size), factor.plate.size)


class Structure:
    """`values` override the variables' own, and `factors` the model's; `limit` cuts every plate to that length."""

    def __init__(
        self,
        model: Model,
        values: Mapping[Variable, Any],
        factors: list[Factor] | None = None,
        limit: int | None = None,
    ) -> None:
        self.model = model
        self.vertices: dict[Variable, Vertex] = {}
        self.nodes: list[Node] = []
        """Each after the nodes that define its inputs."""
        self.links: list[Link] = []
        self._values = values
        self._limit = limit
        for factor in with_unnamed(model.factors if factors is None else factors):
            node = Node(factor, [self.vertices.get(each) or self._vertex(each) for each in factor.variables])
            self.nodes.append(node)
            if factor.defines:
                node.vertices[0].node = node
        for variable in [each for each in self.vertices if each.plate and each.start]:
            assert variable.plate is not None and variable.start is not None
            ends = variable, variable.plate.followed_by(variable), variable.start
            link = Link([self.vertices.get(each) or self._vertex(each) for each in ends])
            link.vertices[0].node = link
            self.links.append(link)
        find_active(self)
        find_known(self)
        self._connect()
        find_pinned(self)

    def _vertex(self, variable: Variable) -> Vertex:
        value = self._values.get(variable, variable.value)
        size = variable.size
        if size and self._limit and size > self._limit:
            # The first elements stand for all, so they count as observed if any element is.
            value = value.parts[-1] if type(value) is Pieces else value
            value, size = select(value, slice(self._limit)), self._limit
        vertex = self.vertices[variable] = Vertex(variable, value, size)
        return vertex

    def reads_gaps(self) -> bool:
        """Whether a node takes as an input a variable that is known at only some elements."""
        return any(vertex.has_gaps for node in self.junctions() if node.size for vertex in node.vertices[1:])

    def junctions(self) -> Iterator[Node | Link]:
        yield from self.links
        yield from self.nodes

    def _connect(self) -> None:
        for node in self.junctions():
            if node.active is not False:
                for position, vertex in enumerate(node.vertices):
                    if not vertex.known and vertex.needed is not False:
                        edge = node.edges[position] = Edge(node, position, vertex)
                        vertex.edges.append(edge)

    def uses(self, vertex: Vertex) -> list[tuple[Node | Link, int]]:
        """Each node that a vertex is on, live or not, with its position there."""
        return self._uses[vertex]

    @cached_property
    def _uses(self) -> dict[Vertex, list[tuple[Node | Link, int]]]:
        uses: dict[Vertex, list[tuple[Node | Link, int]]] = {}
        for node in self.junctions():
            for position, vertex in enumerate(node.vertices):
                uses.setdefault(vertex, []).append((node, position))
        return uses

    def named(self, name: str | Variable) -> Vertex:
        variable = self.model[name]
        if variable not in self.vertices:
            raise ModelError(f"{variable.label!r} is not joined to any node, or was merged into a larger sum.")
        return self.vertices[variable]
