"""Mixtures, told by the graph alone: a latent class is the input of a node that also reads unknown parameters."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any

import numpy as np

from mprules.distributions import LinearConstraint, PointMass
from mprules.distributions.class_labels import class_numbers
from mprules.engine.batch.groups import Groups
from mprules.engine.batch.plate_values import FLAT, alike, elementwise, select
from mprules.engine.cells.cell import Cell, Elementwise
from mprules.engine.messages.exact_graph import ExactGraph
from mprules.engine.run.symmetry.class_counts import profiles
from mprules.engine.run.symmetry.partitions import Labels, Points
from mprules.engine.run.turn_order import Role, role_of
from mprules.engine.topology.factor_graph import FactorGraph
from mprules.engine.topology.vertices_and_nodes import Edge, Node, Vertex, origin

Reader = Callable[[Cell], Any]

_ELEMENTS = 256
"""So many of a plate's elements are looked at to tell its classes apart."""
_ALIKE = 0.05
"""Two classes are alike if no observation's log-likelihood differs between them by this much."""
_CLEAR = 0.6
_FEWEST_OBSERVATIONS = 8
"""Fewer might all lie midway between two classes by chance."""


@dataclass(eq=False)
class Mixture:
    """Switches that choose among the same parameters, each with the edges on which data bear on it or on its copies."""

    switches: dict[Vertex, list[Edge]] = field(default_factory=dict)

    @property
    def parameters(self) -> set[Vertex]:
        return {each for edges in self.switches.values() for edge in edges for each in _parameters(edge)}

    @property
    def is_sequence(self) -> bool:
        """Whether the switches are linked to each other, as a hidden Markov model's are."""
        first = next(iter(self.switches))
        nodes = [edge.node for edge in first.edges if not edge.node.is_indexing]
        return any(node.is_copy for node in nodes) or any(
            role_of(each) is Role.CLASS for node in nodes for each in _unknown(node) if each is not first
        )

    @property
    def _data(self) -> list[tuple[Edge, Vertex]]:
        return [
            (edge, each) for edges in self.switches.values() for edge in edges for each in observed_after(edge.node)
        ]

    @property
    def pools_classes(self) -> bool:
        """Whether each switch has many observations that are all classes, such as an item's votes."""
        return all(origin(edge.vertex)[0] is not edge.vertex and _holds_classes(each) for edge, each in self._data)

    @property
    def documents(self) -> Labels | None:
        """Where each switch has one observed class, which says little: the groups that share their classes' prior."""
        (edge, observed), *others = self._data
        node = edge.vertex.node
        if others or node is None or node.is_copy or not _holds_classes(observed):
            return None
        groups = [origin(each) for each in _unknown(node) if each is not edge.vertex]
        return next((elements for source, elements in groups if 1 < (source.size or 1) < len(elements)), None)

    def points(self, graph: ExactGraph, read: Reader, classes: int) -> Points:
        """A row of data for each element of each switch, or each document. A gap takes its column's mean."""
        documents = self.documents

        def rows(edge: Edge, observed: Vertex) -> Points:
            switch, groups = origin(edge.vertex)
            groups, count = (groups, switch.size or 1) if documents is None else (documents, documents.max() + 1)
            is_pooled = switch is not edge.vertex or documents is not None
            if _holds_classes(observed) and (is_pooled or observed.variable.shape):
                labels = _rows(read(graph.known(observed)), observed.size or 1, _labels)[:, 0]
                return profiles(labels, (observed.variable.shape or (2,))[0], groups, count, classes)
            data = data_of(observed, graph, read)
            return _means(data, groups, count) if is_pooled else data

        blocks = [
            np.hstack([rows(edge, each) for edge in edges for each in observed_after(edge.node)])
            for edges in self.switches.values()
        ]
        width = max(block.shape[1] for block in blocks)
        padded = [np.pad(block, ((0, 0), (0, width - block.shape[1])), constant_values=np.nan) for block in blocks]
        points = np.ma.masked_invalid(np.vstack(padded))
        return np.where(points.mask, np.ma.filled(points.mean(0), 0.0), points.data)

    def alike_classes(self, graph: ExactGraph, read: Reader) -> list[tuple[int, int]]:
        """The pairs of classes that the data do not tell apart."""
        by_vertex: dict[Vertex, Any] = {}
        for edge in (edge for edges in [*self.switches.values()][:_ELEMENTS] for edge in edges):
            by_vertex[edge.vertex] = by_vertex.get(edge.vertex, 0.0) + _log_likelihoods(edge, graph, read)
        width = max(each.shape[1] for each in by_vertex.values())
        logs = np.vstack([np.broadcast_to(each, (len(each), width)) for each in by_vertex.values()])
        with np.errstate(invalid="ignore"):
            return [
                (j, k)
                for j, k in combinations(range(logs.shape[1]), 2)
                if (abs(logs[:, j] - logs[:, k]) < _ALIKE).all()
            ]

    def unlike_classes(self, alike: Collection[tuple[int, int]], weights: Points) -> list[tuple[int, int]]:
        """The pairs that cannot exchange their data at no cost. `weights` are the first element's prior probabilities.

        Their parameters have other priors or some known values, or a chain's moves are known or favour one of them.
        """
        has_values = any(origin(each)[0].value is not None for each in self.parameters)
        if self.is_sequence:
            unknown = (each for switch in self.switches if switch.node for each in _unknown(switch.node))
            moves = [origin(each)[0] for each in unknown if role_of(each) is not Role.CLASS]
            has_values |= not moves or any(each.value is not None for each in moves)
        is_favoured = ~np.isclose(weights[:, None], weights) & self.is_sequence
        pairs = combinations(range(len(weights)), 2)
        return [pair for pair in pairs if has_values or pair not in alike or is_favoured[pair]]

    def probabilities(self, graph: ExactGraph, read: Reader) -> Points:
        """Those of each class, with the rows of `points`."""
        return np.vstack([_probabilities(read(graph.marginal(each)), each.size or 1) for each in self.switches])

    def collapse(self, graph: ExactGraph, read: Reader) -> str | None:
        """A warning, if two classes that both hold data have ended identical."""
        if sum(each.size or 1 for each in self.switches) < _FEWEST_OBSERVATIONS:
            return None
        first, *others = self.switches
        shares_prior = not others and first.node and not any(each.size for each in first.node.vertices[1:])
        probabilities = self.probabilities(graph, read)
        if shares_prior and len(first.edges) == 1 + len(self.switches[first]) and probabilities.max(0).min() > _CLEAR:
            return None  # Only the components can have given each class an element of its own.
        for pair in self.alike_classes(graph, read):
            if probabilities[:, pair].sum(0).min() >= 1:
                switch = first.variable.label
                return (
                    f"The components {pair[0]} and {pair[1]} of the mixture over {switch!r} ended identical. If init= "
                    "starts them alike, leave it out; otherwise the data may hold fewer components."
                )
        return None


def find_mixtures(topology: FactorGraph) -> list[Mixture]:
    edges_of: dict[Vertex, list[Edge]] = {}
    for node in topology.nodes:
        for edge in node.edges.values() if len(node.wiring.clusters) > 1 else ():
            is_own = edge.position and edge.vertex.size == node.size
            if is_own and _is_choice(edge) and _parameters(edge) and observed_after(node):
                edges_of.setdefault(origin(edge.vertex)[0], []).append(edge)
    mixtures: dict[object, Mixture] = {}
    for switch, edges in edges_of.items():
        components = frozenset(each.component for edge in edges for each in _parameters(edge))
        mixtures.setdefault((components, switch.variable.shape), Mixture()).switches[switch] = edges
    return list(mixtures.values())


def _holds_classes(vertex: Vertex) -> bool:
    domain = vertex.node and vertex.node.factor.spec.domain(vertex.node.factor.spec.output)
    return bool(domain and domain.is_choice and len(vertex.variable.shape or ()) < 2)


def _labels(part: Any) -> Any:
    return class_numbers(part)[:, None] if isinstance(part, PointMass) else np.nan


def _means(data: Points, groups: Labels, count: int) -> Points:
    """Each group's, of the entries that are not missing."""
    pooled, is_seen = Groups(groups, count), ~np.isnan(data)
    with np.errstate(invalid="ignore"):
        return np.asarray(pooled.totals(np.where(is_seen, data, 0.0), 1) / pooled.totals(1.0 * is_seen, 1))


def _is_choice(edge: Edge) -> bool:
    domain = edge.node.factor.spec.domain(edge.node.factor.slots[edge.position][0])
    return all(each.is_choice for each in domain.alternatives)


def _unknown(node: Node) -> list[Vertex]:
    return [edge.vertex for edge in node.edges.values()]


def _parameters(switch: Edge) -> list[Vertex]:
    edges = switch.node.edges.values()
    return [edge.vertex for edge in edges if edge.position and edge is not switch and not _is_choice(edge)]


def observed_after(node: Node) -> list[Vertex]:
    """The node's output if that is observed, or else the nearest observations that depend on it in its plate."""
    level = [node.vertices[0]]
    while level and not (found := [each for each in level if each.known or each.value not in (None, FLAT)]):
        edges = (edge for each in level if role_of(each) is not Role.CLASS for edge in each.edges if edge.position)
        outputs = (edge.node.vertices[0] for edge in edges if edge.node.factor.defines and not edge.node.is_copy)
        level = [each for each in dict.fromkeys(outputs) if each.size == node.size]
    return found if level else []


def data_of(vertex: Vertex, graph: ExactGraph, read: Reader) -> Points:
    """An observation as a row for each element, with NaN where it is missing."""

    def entries(part: Any) -> Any:
        if isinstance(part, LinearConstraint):
            placed = np.einsum("...ki,...k->...i", part.matrix, part.value)
            return np.where(part.matrix.any(-2), placed, np.nan)
        return np.reshape(part.value, (part.batch_size or 1, -1)) if isinstance(part, PointMass) else np.nan

    return _rows(read(graph.known(vertex)), vertex.size or 1, entries)


def _probabilities(value: Any, size: int) -> Points:
    return _rows(value, size, lambda part: getattr(part, "probabilities", 0.0))


def _log_likelihoods(edge: Edge, graph: ExactGraph, read: Reader) -> Points:
    """The message towards a switch, at some of its elements. Elimination sends none, so there it is the marginal."""
    cell, size = graph.marginal(edge.vertex) if graph.is_absorbed(edge) else graph.sent(edge), edge.node.size or 1
    chosen = np.linspace(0, size - 1, min(size, _ELEMENTS)).astype(np.intp)
    if cell.is_stale and cell.inputs and size > _ELEMENTS and isinstance(cell, Elementwise):
        message = elementwise(cell.apply, [select(read(each), chosen) for each in cell.inputs], len(chosen))
    else:
        message = select(read(cell), chosen)
    with np.errstate(divide="ignore"):
        return np.log(_rows(message, len(chosen), lambda part: getattr(part, "probabilities", 1.0)))


def _rows(value: Any, size: int, numbers: Callable[[Any], Any]) -> Points:
    parts = [(index, numbers(select(value, index))) for index, _ in alike([value], size)]
    found = np.empty((size, max(np.atleast_1d(part).shape[-1] for _, part in parts)))
    for index, part in parts:
        found[index] = part
    return found
