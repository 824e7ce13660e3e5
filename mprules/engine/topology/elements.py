"""The elements of a factor graph in one run: vertices, nodes, and the edges between them."""

from __future__ import annotations

from functools import lru_cache
from typing import Any, TypeAlias

from mprules.engine.batch.index_maps import First, IndexMap, Previous, Shared
from mprules.engine.model.variables import Factor, PlateAxis, Variable
from mprules.engine.topology.wiring import Wiring
from mprules.rules.spec.node import Deterministic, NodeSpec
from mprules.rules.spec.origin import call_site

Mask: TypeAlias = Any
"""Which elements something holds for: True (all), False (none), or a boolean array over a plate."""


class Vertex:
    """A variable in a run. `edges` lead to the live nodes; a `known` vertex takes no messages and has none."""

    __slots__ = (
        "component",
        "edges",
        "has_gaps",
        "known",
        "may_be_pinned",
        "needed",
        "node",
        "size",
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
        self.node: Node | None = None
        """What defines it."""
        self.needed: Mask = False
        """Where it is observed, or an observation depends on it."""
        self.edges: list[Edge] = []
        self.component = 0
        """The number of the set of variables that messages connect it to."""


class Node:
    """A factor in a run, with an index map to each vertex. Where it is not `active`, it drops out."""

    __slots__ = ("active", "edges", "factor", "is_copy", "maps", "size", "vertices", "wiring")
    wiring: Wiring

    def __init__(self, factor: Factor, vertices: list[Vertex]) -> None:
        self.factor = factor
        self.vertices = vertices
        self.size = next((each.size for each in vertices if each.size), factor.plate.size) if factor.plate else None
        self.is_copy = factor.spec is _PREVIOUS
        """Whether it has no rules, and only copies to each element of its output what the index maps pick."""
        if self.size is None:
            self.maps = _outside_plates(len(vertices))
        elif self.is_copy:
            self.maps = IndexMap(self.size), Previous(self.size), First(self.size)
        else:
            self.maps = tuple((IndexMap if vertex.size else Shared)(self.size) for vertex in vertices)
        self.active: Mask = True
        self.edges: dict[int, Edge] = {}


@lru_cache(maxsize=16)
def _outside_plates(count: int) -> tuple[IndexMap, ...]:
    return (IndexMap(None),) * count


class Edge:
    """Joins a node's `position` to an unknown vertex, whose `index`-th edge it is."""

    __slots__ = ("index", "map", "node", "position", "vertex")

    def __init__(self, node: Node, position: int, vertex: Vertex) -> None:
        self.node = node
        self.position = position
        self.vertex = vertex
        self.map = node.maps[position]
        self.index = len(vertex.edges)


Use = tuple[Node, int]
"""A node that a variable is on, and its position there."""


def previous(variable: Variable, start: Variable, plate: PlateAxis) -> Factor:
    """The factor that defines a chain's `previous` variable from the variable that it follows and from the start."""
    slots = tuple((name, None) for name in _PREVIOUS.interfaces)
    variables = [variable, variable.followed(), start]
    return Factor(_PREVIOUS, slots, variables, plate, plate.site, _PREVIOUS.algorithm, None, defines=True)


_PREVIOUS = NodeSpec(previous, Deterministic, ("out", "previous", "start"), frozenset(), call_site()[0])
