"""A model's graph for one run: which variables are known, and which nodes the observations depend on."""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from mprules.engine.arguments import slots_of
from mprules.engine.errors import ModelError
from mprules.engine.model import Model, require_distinct
from mprules.engine.pieces import FLAT, Pieces, select
from mprules.engine.variables import Factor, Variable

if TYPE_CHECKING:
    from mprules.engine.cells import Cell
    from mprules.engine.wiring import Wiring

Mask = Any
"""Which elements something holds for: True (all), False (none), or a boolean array over a plate."""


class Vertex:
    """A variable in a run. `edges` lead to the live nodes; a `known` vertex takes no messages and has none."""

    __slots__ = ("cells", "edges", "known", "needed", "node", "size", "unit", "value", "variable")

    def __init__(self, variable: Variable, value: Any, size: int | None) -> None:
        self.variable = variable
        self.value = value
        self.size = size
        self.known = False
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
    """`values` override the variables' own; `replaced` swaps factors; `limit` cuts every plate to that length."""

    def __init__(
        self,
        model: Model,
        values: Mapping[Variable, Any],
        replaced: Mapping[Factor, Factor] | None = None,
        limit: int | None = None,
    ) -> None:
        self.model = model
        self.vertices: dict[Variable, Vertex] = {}
        self.nodes: list[Node] = []
        """Each after the nodes that define its inputs."""
        self.links: list[Link] = []
        self._values = values
        self._limit = limit
        factors = [replaced.get(factor, factor) for factor in model.factors] if replaced else model.factors
        for factor in with_unnamed(factors):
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
        self._find_known()
        self._find_active()
        self._connect()

    def _vertex(self, variable: Variable) -> Vertex:
        value = self._values.get(variable, variable.value)
        size = variable.size
        if size and self._limit and size > self._limit:
            value, size = select(value, slice(self._limit)), self._limit
        vertex = self.vertices[variable] = Vertex(variable, value, size)
        return vertex

    def _find_known(self) -> None:
        """A variable with missing elements is known, as far as it matters, unless another node reads it."""
        partial = [vertex for vertex in self.vertices.values() if type(vertex.value) is Pieces]
        read = {each for node in self.junctions() for each in node.vertices if each.node is not node} if partial else ()
        for vertex in self.vertices.values():
            if type(vertex.value) is Pieces:
                vertex.known, vertex.needed = vertex not in read, vertex.value.labels > 0
            elif vertex.value is not None and vertex.value is not FLAT:
                vertex.known = vertex.needed = True
        for link in self.links:
            link.vertices[0].known = link.vertices[1].known and link.vertices[2].known
        for node in self.nodes:
            output = node.vertices[0]
            if output.value is None and output.node is node and node.factor.spec.is_deterministic:
                output.known = all(each.known for each in node.vertices[1:])

    def _find_active(self) -> None:
        for node in self.nodes:
            if node.vertices[0].node is not node:
                node.vertices[0].needed = True
        changed = True
        while changed:
            for node in reversed(self.nodes):
                if node.vertices[0].node is node:
                    node.active = node.vertices[0].needed
                if node.active is not False:
                    for vertex in node.vertices[1:]:
                        if vertex.needed is not True:
                            _need(vertex, node.active)
            changed = any([_follow(link) for link in self.links])  # noqa: C419 (every link must be followed)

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


def _need(vertex: Vertex, mask: Mask) -> bool:
    """Mark more of a vertex as needed, and say whether that changed anything."""
    before = vertex.needed
    after = np.logical_or(before, np.any(mask) if vertex.size is None else mask) if mask is not True else np.True_
    vertex.needed = True if after.all() else after if after.any() else False
    return not np.array_equal(before, vertex.needed)


def _follow(link: Link) -> bool:
    """Pass need from a previous variable to the element before it, and to the start."""
    previous, current, start = link.vertices
    link.active = previous.needed
    if previous.needed is False:
        return False
    needed = np.broadcast_to(previous.needed, link.size or 1)
    earlier = np.append(needed[1:], False)
    if current.needed is not True and _depends_on(current, previous):
        earlier = np.logical_or.accumulate(earlier[::-1])[::-1]
    return _need(current, earlier) | _need(start, needed[0])


def _depends_on(vertex: Vertex, ancestor: Vertex) -> bool:
    seen, waiting = {vertex}, [vertex]
    while waiting:
        node = waiting.pop().node
        new = [each for each in (node.vertices[1:] if node else ()) if each.size and each not in seen]
        seen.update(new)
        waiting += new
    return ancestor in seen


def with_unnamed(factors: list[Factor]) -> list[Factor]:
    """The factors with those of the unnamed variables they use, each after its inputs', and sums flattened."""
    defined: set[Variable] = set()
    ordered: list[Factor] = []
    waiting = [(factor, False) for factor in reversed(factors)]
    while waiting:
        factor, inputs_done = waiting.pop()
        if inputs_done:
            ordered.append(factor)
        elif not (factor.defines and factor.variables[0] in defined):
            if factor.defines:
                defined.add(factor.variables[0])
            waiting.append((factor, True))
            for variable in factor.variables:
                if (source := variable.start or variable).factor and source not in defined:
                    waiting.append((source.factor, False))
    return _flattened(ordered)


def _flattened(factors: list[Factor]) -> list[Factor]:
    sums = [factor for factor in factors if factor.defines and factor.spec.node is operator.add]
    if len(sums) < 2:
        return factors
    used = (each.start or each for factor in factors for each in factor.variables[factor.defines :])
    uses = Counter(each for each in used if each.name is None)
    inner = {
        term: term.factor
        for factor in sums
        for term in factor.variables[1:]
        if uses.get(term) == 1 and term.factor and term.factor.spec is factor.spec and term.plate is factor.plate
    }
    if not inner:
        return factors
    flat: dict[Factor, Factor | None] = dict.fromkeys(inner.values())
    for factor in (factor for factor in sums if factor not in flat):
        terms, waiting = [factor.variables[0]], factor.variables[:0:-1]
        while waiting:
            term = waiting.pop()
            if term in inner:
                waiting += inner[term].variables[:0:-1]
            else:
                terms.append(term)
        try:
            require_distinct(terms)
        except ModelError as error:
            raise ModelError(f"In the sum at {factor.site}: {error}") from None
        flat[factor] = factor.with_variables(terms, slots_of(factor.spec, (len(terms) - 1,)))
    return [kept for factor in factors if (kept := flat.get(factor, factor))]
