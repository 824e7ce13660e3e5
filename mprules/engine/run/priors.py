"""The priors from which a run starts where the user has given no initial value."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np

from mprules.distributions import (
    Beta,
    Dirichlet,
    DirichletCollection,
    Distribution,
    ExponentialFamily,
    PointMass,
    domains,
)
from mprules.engine.batch.plate_values import FLAT, MixedBatch, as_value, assemble, select
from mprules.engine.cells.cell import Cell, Held
from mprules.engine.cells.index_cells import picked
from mprules.engine.cells.rule_cells import PushedForward
from mprules.engine.messages.exact_graph import ExactGraph
from mprules.engine.model.arguments import domain_of
from mprules.engine.model.observations import is_whole
from mprules.engine.switch.node import declared_at
from mprules.engine.topology.projections import is_alone
from mprules.engine.topology.vertices_and_nodes import Node, Vertex, readers
from mprules.engine.topology.wiring import Wiring
from mprules.rules.call.dispatcher import Dispatcher
from mprules.rules.resolve.registry import registry
from mprules.rules.spec.group import Group
from mprules.rules.spec.node import NodeSpec
from mprules.rules.spec.rule import Kind
from mprules.rules.spec.selectors import Channel, Read, Selector

_LEAST_CONCENTRATION = 1e-200
_NARROWED = 0.01
"""A narrowed start's spread, as a share of its prior's."""


class Priors:
    """What each variable's own node says of it, from the priors or the given initial marginals of its inputs.

    It is flat where no rule tells. Every element of a chain takes the chain's start for the element before.
    """

    def __init__(self, graph: ExactGraph, read: Callable[[Cell], Any]) -> None:
        self._graph, self._read = graph, read
        self._values: dict[Vertex, Any] = {}
        self._calls = cache(_calls)

    def __getitem__(self, wanted: Vertex) -> Any:
        waiting, values, graph = [wanted], self._values, self._graph
        while waiting:
            vertex = waiting.pop()
            if vertex in values:
                continue
            node = vertex.node
            if vertex.known or vertex in graph.initial_marginals:
                values[vertex] = self._read(graph.initial_marginals.get(vertex) or graph.known(vertex))
            elif node is None:
                values[vertex] = FLAT
            elif unknown := [each for each in node.vertices[-1 if node.is_copy else 1 :] if each not in values]:
                waiting += [vertex, *unknown]
            else:
                values[vertex] = _copied(node, values[node.vertices[-1]]) if node.is_copy else self._output(node)
                if graph.variational and _needs_a_point(vertex, values[vertex]):
                    values[vertex] = as_value(values[vertex].quantile(0.5))
                elif graph.variational:
                    values[vertex] = _not_sparse(values[vertex])
        return values[wanted]

    def with_observed(self, held: Held, start: Any) -> Any:
        """A marginal's start, with any probabilities that are observed. A zero among them rules out classes."""
        vertex = held.vertex
        if type(vertex.value) is not MixedBatch or held is not self._graph.marginal(vertex):
            return start
        if (domain := domain_of(vertex.variable)).discrete or domain.bounds != (0, 1):
            return start
        seen = np.flatnonzero(is_whole(vertex.value))
        return assemble([(slice(held.size), start), (seen, select(vertex.value, seen))], len(vertex.value.labels))

    def _output(self, node: Node) -> Any:
        spec, inputs = node.factor.spec, []
        for name in spec.inputs:
            members = [self._values[node.vertices[at]] for at in node.wiring.positions[name]]
            inputs.append(Group(members) if name in spec.groups else members[0])
        for call in self._calls(node.wiring):
            with suppress(LookupError, ValueError, ArithmeticError):
                return PushedForward(self._graph.quiet, node, call, list).compute(inputs)
        return FLAT


def _needs_a_point(vertex: Vertex, prior: Any) -> bool:
    """Whether it is a scale that starts at its prior's median, as a prior that is not conjugate may lack the moments.

    A half-normal standard deviation has no E[1/x²], for one.
    """
    if not isinstance(prior, Distribution) or prior is FLAT or prior.support.rank or isinstance(prior, PointMass):
        return False
    edges = [*readers(vertex.edges)]
    if not all(is_alone(edge) and not edge.node.factor.spec.is_deterministic for edge in edges):
        return False
    scales = {declared_at(edge.node.factor.spec, edge.node.factor.slots[edge.position][0]) for edge in edges}
    return (
        any(spec.domain(name) == domains.positive and not _takes_family(spec, name, prior) for spec, name in scales)
        and prior.is_proper
    )


def _not_sparse(prior: Any) -> Any:
    """Concentrations with the same mean and none below 1. Below that, exp E[log p] would rule out the rarer classes."""
    if type(prior) is Beta:
        least = np.clip(np.minimum(prior.a, prior.b), _LEAST_CONCENTRATION, 1.0)
    elif type(prior) in (Dirichlet, DirichletCollection):
        least = prior.a.min(-prior.support.rank, keepdims=True).clip(_LEAST_CONCENTRATION, 1.0)
    else:
        return prior
    return prior.with_params(*(each / least for each in prior.params)) if np.min(least) < 1 else prior


def _takes_family(spec: NodeSpec, interface: str, prior: Distribution) -> bool:
    parameters = (each for rule in registry.rules(spec.node) for each in rule.parameters)
    return isinstance(prior, ExponentialFamily) and any(
        isinstance(prior, tuple(each.types)) for each in parameters if each.selector.names == (interface,)
    )


def _copied(copy: Node, prior: Any) -> Any:
    return picked(copy, prior) if copy.is_indexing else select(prior, np.arange(copy.size or 1) // copy.length)


def _calls(wiring: Wiring) -> list[Dispatcher]:
    """The variational message comes first: unlike the predictive distribution, it stays in the node's family."""
    spec = wiring.spec
    if wiring.integrates_output or wiring.is_separated:
        return [wiring.prediction()]

    def reading(channel: Channel) -> Dispatcher:
        reads = [Read(channel, spec.whole(name)) for name in spec.inputs]
        return Dispatcher(spec, Kind.MESSAGE, Selector((spec.output,)), reads, wiring.algorithm, channel == "m")

    return [reading("m")] if spec.is_deterministic else [reading("q"), reading("m")]


def can_narrow(prior: Any) -> bool:
    return hasattr(prior, "shifted") and bool(prior.params)


def narrowed(prior: Any, centre: Any) -> Any:
    """A start near `centre`, in the prior's family."""
    return prior.shifted(-prior.mean).scaled(_NARROWED).shifted(centre)
