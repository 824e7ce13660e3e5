"""The parts of a model's graph in one run: vertices, nodes, the links of chains, and the edges between them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from mprules.engine.model.variables import Factor, Variable

if TYPE_CHECKING:
    from mprules.engine.cells.cell import Cell
    from mprules.engine.topology.rule_inputs import Wiring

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
        """Whether an observation may fix it to a point or a plane."""
        self.node: Node | Link | None = None
        """What defines it."""
        self.needed: Mask = False
        """Where it is observed, or an observation depends on it."""
        self.edges: list[Edge] = []
        self.unit = 0
        """The number of the set of variables that messages connect it to."""
        self.cells: dict[object, Cell] = {}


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
        self.cells: dict[object, Cell] = {}


class Link:
    """A chain's identity: its `vertices` are the previous variable, the variable it follows, and the start."""

    __slots__ = ("active", "edges", "size", "vertices")

    def __init__(self, vertices: list[Vertex]) -> None:
        self.vertices = vertices
        self.size = vertices[0].size or 1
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


Use = tuple[Node | Link, int]
"""A node that a variable is on, and its position there."""


def _size(factor: Factor, vertices: list[Vertex]) -> int | None:
    if factor.plate is None:
        return None
    return next((vertex.size for vertex in vertices if vertex.size), factor.plate.size)
