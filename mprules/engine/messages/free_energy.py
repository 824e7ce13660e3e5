"""The Bethe free energy: each node's average energy less its clusters' entropies, and the variables' entropies.

A variable's entropy enters once for each joint that it is in, and minus once for itself. Those multiples are added up
before anything is computed, so entropies that cancel, those of point masses among them, are never formed.
"""

import math
from collections import Counter
from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np

from mprules.engine.batch.plate_values import FLAT, as_value, where_present
from mprules.engine.cells.cell import Cell, Elementwise, Source
from mprules.engine.cells.logscale_cells import summed
from mprules.engine.cells.product_cells import Reduction, numbers_per_element
from mprules.engine.errors import ModelError
from mprules.engine.messages.message_graph import Graph
from mprules.engine.topology.elements import Link, Mask, Node, Vertex
from mprules.engine.topology.factor_graph import Structure
from mprules.rules.spec.selectors import Form, Selector


class Entropy(Elementwise):
    """A multiple, the second input, of the first's entropy."""

    __slots__ = ("node",)
    node: Node

    def __init__(self, marginal: Cell, multiple: Cell, node: Node) -> None:
        super().__init__([marginal, multiple], marginal.size)
        self.node = node

    def apply(self, values: list[Any], size: int | None) -> Any:
        marginal, multiple = values
        return FLAT if marginal is FLAT or multiple is FLAT else as_value(multiple.value * marginal.entropy())

    def describe(self) -> str:
        return f"an entropy at {self.node.factor}"


class PlateSum(Reduction):
    """The sum of a term over a plate."""

    __slots__ = ()

    def compute(self, values: list[Any]) -> Any:
        return as_value(sum(summed(part.value, count) for part, count in self.parts(values) if part is not FLAT))


class FreeEnergy(Cell):
    """Its inputs are the terms, and `owners` the nodes that they are charged to."""

    __slots__ = ("owners",)

    def __init__(self, graph: Graph) -> None:
        terms = list(_terms(graph))
        super().__init__([cell for _, cell in terms])
        self.owners = [node for node, _ in terms]

    def compute(self, values: list[Any]) -> Any:
        for node, term in zip(self.owners, values, strict=True):
            if not math.isfinite(term.value):
                raise ModelError(f"The free energy of {node.factor} is {term.value}: {_likely_cause(node, term.value)}")
        return math.fsum([term.value for term in values])

    def shares(self) -> dict[str, float]:
        """By the label of each node's output; an unnamed or repeated label gets a number."""
        by_node: dict[Node, float] = {}
        for node, term in zip(self.owners, self.inputs, strict=True):
            by_node[node] = by_node.get(node, 0.0) + term.value.value
        shares: dict[str, float] = {}
        repeats: Counter[str] = Counter()
        for node, share in by_node.items():
            output = node.vertices[0]
            label = output.variable.label
            if output.node is not node:
                label = f"{node.factor.spec.name}({label})"
            repeats[label] += 1
            shares[label if repeats[label] == 1 else f"{label} #{repeats[label]}"] = share
        return shares


def _likely_cause(node: Node, term: float) -> str:
    if math.isnan(term) and node.factor.spec.is_deterministic:
        return "its output is observed, so its rule towards the input must declare the Jacobian as its logscale."
    return "the observations are impossible under it, or a marginal lies outside its support."


def _terms(graph: Graph) -> Iterator[tuple[Node, Cell]]:
    whole_number = cache(lambda number: Source(as_value(float(number))))
    for node in graph.structure.nodes:
        if node.active is not False:
            if not node.factor.spec.is_deterministic:
                yield node, _summed(graph.energy(node), node)
            for cluster in _joints(node):
                yield node, _summed(Entropy(graph.joint(node, cluster), whole_number(-1), node), node)
    for vertex, multiple in _multiples(graph.structure).items():
        owner = vertex.node
        if not isinstance(owner, Node) or vertex.known:
            continue
        if type(multiple) is int:
            times = whole_number(multiple) if multiple else None
        else:
            times = Source(where_present(multiple != 0, as_value(1.0 * multiple))) if multiple.any() else None
        if times is not None:
            yield owner, _summed(Entropy(graph.marginal(vertex), times, owner), owner)


def _joints(node: Node) -> list[Selector]:
    """The clusters whose entropy is not just a variable's. With an observed output, one input's has a Jacobian."""
    spec = node.factor.spec
    if not spec.is_deterministic:
        return [cluster for cluster in node.wiring.marginals if cluster.form is Form.JOINT]
    unknown_inputs = len(node.edges) - (0 in node.edges)
    fewest = 1 if node.vertices[0].may_be_pinned else 2
    return [Selector(spec.inputs, Form.JOINT)] if unknown_inputs >= fewest else []


def _multiples(structure: Structure) -> dict[Vertex, Any]:
    """How often each variable's entropy counts: a whole number, or an array of them over a plate."""
    multiples = {vertex: -1 * vertex.needed for vertex in structure.vertices.values() if vertex.edges}
    for node in structure.nodes:
        in_joints = {name for cluster in _joints(node) for name in cluster.names}
        for position, edge in node.edges.items():
            if node.factor.slots[position][0] in in_joints or (position == 0 and node.factor.spec.is_deterministic):
                _count(multiples, edge.vertex, node.active, node.size)
    for link in structure.links:
        _fold(link, multiples)
    return multiples


def _count(multiples: dict[Vertex, Any], vertex: Vertex, active: Mask, size: int | None) -> None:
    is_shared = size is not None and vertex.size is None
    count = int(np.broadcast_to(active, size or 1).sum()) if is_shared else 1 * active
    multiples[vertex] = multiples.get(vertex, 0) + count


def _fold(link: Link, multiples: dict[Vertex, Any]) -> None:
    """A previous variable is the element before, or the start: their multiples take in its joints."""
    previous, current, start = link.vertices
    if previous in multiples:
        joints = np.broadcast_to(multiples.pop(previous) + 1 * previous.needed, link.size)
        multiples[current] = multiples.get(current, 0) + np.append(joints[1:], 0)
        multiples[start] = multiples.get(start, 0) + int(joints[0])


def _summed(cell: Cell, node: Node) -> Cell:
    return cell if cell.size is None else PlateSum(cell, cell.size, numbers_per_element(*node.vertices))
