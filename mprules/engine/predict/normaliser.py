"""The integral of a node's definition times the messages into it, for every element of a plate at once."""

from collections.abc import Sequence
from itertools import product
from math import prod
from typing import Any

import numpy as np

from mprules.distributions import PointMass, take
from mprules.engine.predict.points import principal_axes
from mprules.engine.topology.vertices_and_nodes import Node
from mprules.integration.methods import EFFORTS, integrate
from mprules.numerics.adapters import log_density
from mprules.numerics.tables import Array, OutOfReach, Quantity, Table, choices
from mprules.rules.definition.evaluate import Definition

_TOLERANCE = 1e-6
"""How closely, in nats, two efforts must agree for the greater to be trusted."""
_ELEMENTS_AT_ONCE = 128


def log_normalisers(node: Node, messages: Sequence[Any], marginals: Sequence[Any], size: int) -> Array:
    """One message and one marginal for each variable. The marginals say where to look for the mass."""
    integrand = _Integrand(node, messages, marginals)
    step = _ELEMENTS_AT_ONCE if integrand.dimension < 2 else 1
    with np.errstate(all="ignore"):
        tiles = [np.arange(start, min(start + step, size)) for start in range(0, size, step)]
        return np.concatenate([integrand.settled(elements) for elements in tiles])


class _Integrand:
    def __init__(self, node: Node, messages: Sequence[Any], marginals: Sequence[Any]) -> None:
        spec = node.factor.spec
        if not spec.has_definition:
            raise OutOfReach("it has no definition")
        self._definition = Definition(spec)
        quantities = [
            Quantity(name, k, _domain(node, name, marginal), marginal.event_shape)
            for (name, k), marginal in zip(node.factor.slots, marginals, strict=True)
        ]
        self._messages = dict(zip(quantities, messages, strict=True))
        self._output = quantities[0] if spec.is_deterministic else None
        if self._output and isinstance(messages[0], PointMass) and not self._output.domain.discrete:
            raise OutOfReach("its output is a continuous function of its inputs, and is observed")
        free = {each: q for each, q in zip(quantities, marginals, strict=True) if each != self._output}
        self._known = {each: q for each, q in free.items() if isinstance(q, PointMass)}
        self._choices = [each for each in free if each not in self._known and each.is_choice]
        self._frames = {
            each: _Frame(each, q) for each, q in free.items() if not (each in self._known or each.is_choice)
        }
        self.dimension = sum(each.size for each in self._frames)

    def settled(self, elements: Array) -> Array:
        coarse = None
        for effort in EFFORTS[1:]:
            fine = integrate(lambda rows, z: self._logs(elements[rows], z), len(elements), self.dimension, effort).logs
            if coarse is not None and (abs(fine - coarse) < _TOLERANCE).all():
                return fine
            coarse = fine
        raise OutOfReach("the integral of its definition does not settle")

    def _logs(self, elements: Array, z: Array) -> Array:
        table: Table = {
            each: np.broadcast_to(take(point, elements).value, (len(elements), *each.shape))
            for each, point in self._known.items()
        }
        log_jacobian, first = np.zeros(len(elements)), 0
        for each, frame in self._frames.items():
            table[each], logs = frame.values(elements, z[:, first : first + each.size])
            log_jacobian, first = log_jacobian + logs, first + each.size
        terms = []
        for values in product(*(choices(each.shape) for each in self._choices)):
            for each, value in zip(self._choices, values, strict=True):
                table[each] = np.broadcast_to(value, (len(elements), *each.shape))
            terms.append(self._at(table, elements))
        return np.asarray(np.logaddexp.reduce(terms) + log_jacobian)

    def _at(self, table: Table, elements: Array) -> Array:
        if self._output:
            table = table | {self._output: self._definition.outputs(table, self._output.shape)}
        logs = np.zeros(len(elements)) if self._output else self._definition.log_density(table)
        for each, message in self._messages.items():
            if each not in self._known:
                logs = logs + log_density(take(message, elements), table[each], each.domain.discrete)
        return np.where(np.isnan(logs), -np.inf, logs)


def _domain(node: Node, interface: str, marginal: Any) -> Any:
    declared = node.factor.spec.domains.get(interface)
    options = declared.alternatives if declared and isinstance(marginal, PointMass) else ()
    return next((each for each in options if each.rank == len(marginal.event_shape)), marginal.support)


class _Frame:
    """Coordinates in which each element's marginal has about zero mean and unit covariance."""

    def __init__(self, quantity: Quantity, marginal: Any) -> None:
        domain, shape = quantity.domain, quantity.shape
        if domain.discrete or (shape and domain.test) or len(shape) > 1:
            raise OutOfReach(f"its {quantity.label} is neither a continuous number nor a real vector")
        self._chart = domain.chart(shape, domain.bounds)
        mean, steps = principal_axes(marginal)
        self._centre = self._chart.coordinates(mean)
        stretch = np.exp(-self._chart.values(self._centre)[1] / prod(shape))
        self._steps = (steps * stretch[:, None]).transpose(1, 0, 2)
        self._log_volume = np.linalg.slogdet(self._steps)[1]

    def values(self, elements: Array, z: Array) -> tuple[Array, Array]:
        """The values at these coordinates, and the logarithm of the Jacobian."""
        own = elements % len(self._steps)
        moved = self._centre[elements % len(self._centre)] + np.einsum("ni,nij->nj", z, self._steps[own])
        values, logs = self._chart.values(moved)
        return values, logs + self._log_volume[own]
