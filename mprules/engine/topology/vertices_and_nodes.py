"""A factor graph's vertices, nodes and edges in one run. A node picks its index maps here."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np

from mprules.engine.batch.index_maps import Elements, First, Indexed, IndexMap, Previous, Shared
from mprules.engine.model.copies import PREVIOUS
from mprules.engine.model.variables import Factor, Variable
from mprules.engine.topology.wiring import Wiring

Mask: TypeAlias = Any
"""Which elements something holds for: True (all), False (none), or a boolean array over a plate."""
DRY_RUN_LENGTH = 3
"""A dry run takes this many elements along each axis of a plate."""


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

    @property
    def is_derived(self) -> bool:
        """Whether it is a function of variables in different blocks, so that it has moments and no block."""
        return self.node is not None and self.node.wiring.is_separated


class Node:
    """A factor in a run, with an index map to each vertex. Where it is not `active`, it drops out."""

    __slots__ = ("active", "edges", "factor", "is_copy", "is_indexing", "maps", "size", "vertices", "wiring")
    wiring: Wiring
    maps: tuple[IndexMap, ...]

    def __init__(self, factor: Factor, vertices: list[Vertex]) -> None:
        self.factor = factor
        self.vertices = vertices
        self.size = next((each.size for each in vertices if each.size), factor.plate.size) if factor.plate else None
        self.is_indexing = factor.sources is not None
        """Whether it defines an `x[index]`."""
        self.is_copy = self.is_indexing or factor.spec is PREVIOUS
        """Whether it has no rules, and only copies to each element of its output what the index maps pick."""
        if factor.sources is not None and (count := vertices[1].size):
            # A dry run cuts both plates short, and any of the elements that are left will do.
            is_cut = self.size != factor.variables[0].size or count != factor.variables[1].size
            sources = factor.sources[: self.size] % count if is_cut else factor.sources
            self.maps = IndexMap(self.size), Indexed(self.size, sources, count)
        elif self.size is None:
            self.maps = _outside_plates(len(vertices))
        elif factor.spec is PREVIOUS:
            self.maps = IndexMap(self.size), Previous(self.size, self.length), First(self.size, self.length)
        else:
            self.maps = tuple((IndexMap if vertex.size else Shared)(self.size) for vertex in vertices)
        self.active: Mask = True
        self.edges: dict[int, Edge] = {}

    @property
    def length(self) -> int:
        """The number of elements along its innermost plate: in each sequence, if that holds a chain."""
        plate, size = self.factor.plate, self.size or 1
        return 1 if plate is None else plate.length if size == plate.size else min(plate.length, DRY_RUN_LENGTH)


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


def origin(vertex: Vertex) -> tuple[Vertex, Elements]:
    """For `x[index]`: x, and the element of it that each element is."""
    elements = np.arange(vertex.size or 1)
    while (node := vertex.node) and isinstance(index_map := node.maps[-1], Indexed):
        vertex, elements = node.vertices[1], index_map.sources[elements]
    return vertex, elements


def readers(edges: Iterable[Edge]) -> Iterator[Edge]:
    """Those on which a node takes an input. In place of an `x[index]` come its own readers."""
    for edge in (edge for edge in edges if edge.position):
        yield from readers(edge.node.vertices[0].edges) if edge.node.is_indexing else [edge]
