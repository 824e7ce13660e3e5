"""Mixtures on a short plate, whose components run side by side in one batch.

There a rule takes longer to call than to compute. So it is called once, on every pair of a component and an element,
in place of once for each component. The pairs run through the elements of the first component, then of the second.
"""

from functools import cached_property
from math import prod
from typing import NamedTuple

import numpy as np

from mprules.distributions import Categorical
from mprules.engine.batch.groups import Groups
from mprules.engine.batch.index_maps import Elements
from mprules.engine.switch.components import BaseRules, Layout
from mprules.engine.switch.node import layout_of
from mprules.engine.topology.switch_wiring import SwitchWiring
from mprules.engine.topology.vertices_and_nodes import Edge, Node, Vertex, origin

MOST_NUMBERS = 1 << 14
"""How many numbers one component's work may take. With more, repeating its parameters costs more than a call."""
MOST_IN_ALL = 1 << 24
"""A bound on the numbers in one input or result, at all the pairs."""
SWITCH = 1
"""The position of the class variable."""


class Reach(NamedTuple):
    """The variable that some positions are copies of, with the element of it that each pair reads."""

    vertex: Vertex
    groups: Groups
    edges: list[Edge]
    """Its edges on which their messages arrive, if no others do. Else none."""


class Stack:
    """A switched node with one class variable, apart from all else. `rows` are the elements at which it is active."""

    def __init__(self, node: Node, layout: Layout, rules: BaseRules, rows: Elements) -> None:
        self.node, self.layout, self.rules, self.rows = node, layout, rules, rows
        self.size = len(rows) * len(layout.components)
        self.positions = list(zip(*layout.components, strict=True))
        """For each slot of the base node, the position in each component."""
        self.has_labels = node.vertices[0].known and layout.base is not None and layout.base.node is Categorical
        """Whether it is an observed `Categorical`, whose rules take a class by its number."""

    @property
    def is_short(self) -> bool:
        """A vector's distribution holds a matrix. But a label picks one entry of a probability vector, at no cost."""
        shapes = {at: self.node.vertices[at].variable.shape or () for at in self.layout.components[0]}
        if self.has_labels:
            return self.size * prod(shapes[0]) <= MOST_IN_ALL
        numbers = max(prod(shape * 2 if len(shape) == 1 else shape) for shape in shapes.values())
        return len(self.rows) * numbers <= MOST_NUMBERS and self.size * numbers <= MOST_IN_ALL

    @property
    def reads_copies(self) -> bool:
        """Whether each slot has constants or copies of one variable, and not a function for each component."""
        unlike = (positions for reach, positions in zip(self.reaches, self.positions, strict=True) if not reach)
        return all(self.node.vertices[at].known for positions in unlike for at in positions)

    @cached_property
    def reaches(self) -> list[Reach | None]:
        """For each slot; None where the components read different variables."""
        return [self._reach(positions, slot) for slot, positions in enumerate(self.positions)]

    @cached_property
    def switch(self) -> Reach:
        """Over the rows, and not the pairs."""
        vertex, elements, edge = _read_at(self.node, SWITCH, self.rows)
        return Reach(vertex, Groups(elements, vertex.size or 1), [edge] if edge else [])

    def _reach(self, positions: tuple[int, ...], slot: int) -> Reach | None:
        origins = {at: _read_at(self.node, at, self.rows) for at in dict.fromkeys(positions)}
        vertices, _, edges = zip(*origins.values(), strict=True)
        if len(set(vertices)) > 1:
            return None
        groups = Groups(np.concatenate([origins[at][1] for at in positions]), vertices[0].size or 1)
        is_own = all(edges) and all(used == slot for at in origins for _, used in self.layout.uses[at])
        return Reach(vertices[0], groups, list(edges) if is_own else [])


def stack_of(node: Node) -> Stack | None:
    layout, wiring = layout_of(node.factor.spec), node.wiring
    if not (layout and node.size and isinstance(wiring, SwitchWiring) and wiring.rules and wiring.is_mean_field):
        return None
    if len(layout.switches) > 1 or SWITCH not in node.edges or max(node.edges) == SWITCH:
        return None
    rows = np.arange(node.size) if node.active is True else np.flatnonzero(node.active)
    stack = Stack(node, layout, wiring.rules, rows)
    return stack if len(rows) > 1 and stack.is_short and stack.reads_copies else None


def _read_at(node: Node, position: int, rows: Elements) -> tuple[Vertex, Elements, Edge | None]:
    """The variable behind any `x[index]`, the element that each row reads, and the edge that carries their messages."""
    vertex, edge = node.vertices[position], node.edges.get(position)
    source, elements = origin(vertex)
    while edge and edge.vertex is not source:
        copy = edge.vertex
        edge = copy.node.edges[1] if copy.node and len(copy.edges) == 2 and copy.value is None else None
    return source, elements[rows] if vertex.size else elements.repeat(len(rows)), edge
