"""A factor graph's vertices, nodes and edges in one run. A node picks its index maps here."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, TypeAlias

from mprules.engine.batch.index_maps import First, IndexMap, Previous, Shared
from mprules.engine.model.variables import Factor, PlateAxis, Variable
from mprules.engine.topology.wiring import Wiring
from mprules.rules.spec.node import Deterministic, NodeSpec
from mprules.rules.spec.origin import call_site

Mask: TypeAlias = Any
"""Which elements something holds for: True (all), False (none), or a boolean array over a plate."""


@dataclass(eq=False, repr=False, slots=True)
class Vertex:
    """A variable in a run. `edges` lead to the live nodes; a `known` vertex takes no messages and has none."""

    variable: Variable
    value: Any
    size: int | None
    known: bool = False
    has_gaps: bool = False
    """Whether it is known only where it is needed."""
    may_be_pinned: bool = False
    """Whether an observation may fix it to a point or a plane."""
    node: Node | None = None
    """What defines it."""
    needed: Mask = False
    """Where it is observed, or an observation depends on it."""
    edges: list[Edge] = field(default_factory=list)
    component: int = 0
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


@dataclass(eq=False, repr=False, slots=True)
class Edge:
    """Joins a node's `position` to an unknown vertex, whose `index`-th edge it is."""

    node: Node
    position: int
    map: IndexMap
    vertex: Vertex
    index: int


Use = tuple[Node, int]
"""A node that a variable is on, and its position there."""


def previous(variable: Variable, start: Variable, plate: PlateAxis) -> Factor:
    """The factor that defines a chain's `previous` variable from the variable that it follows and from the start."""
    slots = tuple((name, None) for name in _PREVIOUS.interfaces)
    variables = [variable, variable.followed(), start]
    return Factor(_PREVIOUS, slots, variables, plate, plate.site, _PREVIOUS.algorithm, None, defines=True)


_PREVIOUS = NodeSpec(previous, Deterministic, ("out", "previous", "start"), frozenset(), call_site()[0])
