"""Shortcuts for z = f(x), where f is exact and x has many edges: z's marginal is the image of x's.

That spares an all-but-one product on each of x's edges, which for a vector is a matrix to invert for each.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from mprules.distributions import Flat, ImproperError, NormalWeightedMeanPrecision, UnivariateNormal
from mprules.engine.batch.plate_values import elementwise
from mprules.engine.cells.cell import Cell
from mprules.engine.cells.product_cells import multiply, other_elements
from mprules.engine.cells.rule_cells import RuleCell
from mprules.engine.topology.elements import Edge, Node

if TYPE_CHECKING:
    from mprules.engine.messages.message_graph import Graph

_LEAST_REMAINDER = 1e-3
"""Division loses as many digits as the divisor takes of the precision. Below this remainder it is not used."""


def busy_input(node: Node) -> Edge | None:
    """The edge to x, if this node is such an f."""
    if not node.factor.spec.is_deterministic or len(node.edges) != 2:
        return None
    edge, output = node.edges[max(node.edges)], node.vertices[0]
    is_busy = edge.fans_out or len(edge.vertex.edges) > 2
    defines_free_output = output.node is node and not output.may_be_pinned
    return edge if is_busy and defines_free_output and node.wiring.is_exact_forward else None


def projects(edge: Edge) -> bool:
    """Whether f takes a vector that a plate shares to a number for each element."""
    x, z = edge.vertex.variable, edge.node.vertices[0].variable
    return edge.fans_out and edge.node.size != 1 and bool(x.shape) and z.shape == ()


class Projected(Cell):
    """The message to z, as z's marginal divided by the message from z; or the long way, where that loses digits."""

    __slots__ = ("_edge", "_forward", "node")
    node: Node
    size: int

    def __init__(self, forward: RuleCell, edge: Edge, size: int) -> None:
        super().__init__(size=size)
        self._forward = forward
        self._edge = edge
        self.node = forward.node

    def expand(self, graph: Graph) -> Sequence[Cell]:
        node, edge = self.node, self._edge
        return [
            graph.image(node),
            graph.received(node, 0),
            graph.sent(node, edge.position),
            graph.from_other_nodes(edge),
            *graph.by_interface(node, lambda vertex: graph.known(vertex) if vertex.known else graph.flat),
        ]

    def compute(self, values: list[Any]) -> Any:
        marginal, from_output, to_input, from_other_nodes, *arguments = values
        with suppress(ImproperError):
            return elementwise(_divided, [marginal, from_output], self.size)
        others = elementwise(multiply, [from_other_nodes, other_elements(to_input, self.size)], self.size)
        arguments[self._edge.position - 1] = others
        return self._forward.compute(arguments)

    def describe(self) -> str:
        return self._forward.describe()


def _divided(values: list[Any], size: int | None) -> Any:
    marginal, message = values
    if Flat in (type(marginal), type(message)):
        return marginal
    if isinstance(marginal, UnivariateNormal) and isinstance(message, UnivariateNormal):
        with np.errstate(all="ignore"):
            weighted_mean, precision = (a - b for a, b in zip(marginal.natural, message.natural, strict=True))
        if np.all(precision > _LEAST_REMAINDER * marginal.precision):
            return NormalWeightedMeanPrecision(weighted_mean, precision)
    raise ImproperError("the quotient would be inexact")
