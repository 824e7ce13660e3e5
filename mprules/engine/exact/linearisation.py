"""Reading out = A inputs + b + noise off a node, by running its forward rule on chosen inputs."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from math import prod
from typing import Any, NamedTuple

import numpy as np

from mprules.distributions import (
    Distribution,
    LogPdf,
    MatrixVariateNormal,
    MultivariateNormal,
    MvNormalMeanCovariance,
    NormalMeanVariance,
    PointMass,
    UnivariateNormal,
)
from mprules.elimination.triangular import Floats
from mprules.engine.batch.plate_values import (
    FLAT,
    Index,
    Message,
    alike,
    assemble,
    is_batched,
    looped,
    select,
    where_present,
)
from mprules.engine.cells.cell import Cell, Elementwise
from mprules.engine.cells.rule_cells import RuleCell, RuleContext
from mprules.engine.errors import UnsolvableError
from mprules.engine.topology.couplings import Coupling
from mprules.rules.call.dispatcher import Dispatcher
from mprules.rules.explain.not_found import RuleNotFoundError
from mprules.rules.spec.group import Group

Shape = tuple[int, ...]
Normal = UnivariateNormal | MultivariateNormal | MatrixVariateNormal

_FAR = 2.0**100
"""A slope is read this far out, where even a huge offset takes none of its digits."""
_NARROW = 2.0**-400
"""The variance of a normal that stands in for a point."""
_NO_NOISE = 2.0**-330
"""An output's variance below this comes from such stand-ins alone."""
_AGREEMENT = 1e-9
_PROVED_ELEMENTS = 256


class Conditional(NamedTuple):
    """out = Σ slopes[k] @ input[k] + offset + noise. Each array has a first axis of the plate's length, or of 1."""

    slopes: list[Floats]
    offset: Floats
    covariance: Floats
    pull: Message = FLAT
    """What a variational factor says of its one input, whatever the output is."""


class Linearisation(Cell):
    """The `Conditional` of a coupling. Its inputs are the node's input variables that are parameters, in order."""

    __slots__ = ("_context", "_coupling", "_forward", "_pulls", "_shapes", "node")

    def __init__(
        self,
        coupling: Coupling,
        shapes: Sequence[Shape],
        context: RuleContext,
        forward: Elementwise,
        parameters: list[Cell],
    ) -> None:
        super().__init__(parameters)
        self.node = coupling.node
        self._coupling, self._shapes, self._context, self._forward = coupling, shapes, context, forward
        self._pulls: dict[tuple[type, ...], bool] = {}
        """For each kind of parameters under which the node has proved linear: whether it pulls at its input."""

    def compute(self, values: list[Message]) -> Conditional:
        size, mask = self._coupling.node.size, self._coupling.mask
        if size is None or (mask is True and next(alike(values, size))[1] == size):
            return self._of_alike(values, size)
        gate = where_present(np.broadcast_to(mask, size), PointMass(1.0))
        parts = [
            (index, self._of_alike([select(value, index) for value in values], count))
            for index, count in alike([*values, gate], size)
            if select(gate, index) is not FLAT
        ]
        arrays = [
            [(index, array) for index, part in parts for array in [(*part.slopes, *part[1:3])[j]]]
            for j in range(len(parts[0][1].slopes) + 2)
        ]
        *slopes, offset, covariance = (_assembled(entries, size) for entries in arrays)
        return Conditional(
            slopes, offset, covariance, assemble([(slice(size), FLAT), *((i, part.pull) for i, part in parts)], size)
        )

    def _of_alike(self, parameters: list[Message], size: int | None) -> Conditional:
        probe, kinds = (
            _Probe(self._coupling, self._shapes, self._context, self._forward, parameters, size),
            tuple(map(type, parameters)),
        )
        try:
            with np.errstate(all="ignore"):
                if kinds not in self._pulls:
                    self._pulls[kinds] = probe.sample().prove()
                conditional, _ = probe.conditional()
                return conditional._replace(pull=probe.pull()) if self._pulls[kinds] else conditional
        except (ValueError, TypeError, ArithmeticError, AttributeError, LookupError) as error:
            reason = f"{self._coupling.node.factor} is not linear-Gaussian: {type(error).__name__}"
            raise UnsolvableError(reason, self._coupling.kind) from error


def _assembled(entries: list[tuple[Index, Floats]], size: int) -> Floats:
    """One array over the plate. Elements that no entry covers do not count, so any value serves there."""
    if len(entries) == 1 == len(entries[0][1]):
        return entries[0][1]
    whole = np.zeros((size, *entries[0][1].shape[1:]))
    for index, array in entries:
        whole[index] = array
    return whole


_OutputAt = Callable[[list[Floats]], Any]


@dataclass
class _Probe:
    """A node with its parameters fixed. Its methods raise `ValueError` if it is not linear-Gaussian."""

    coupling: Coupling
    shapes: Sequence[Shape]
    context: RuleContext
    forward: Elementwise
    parameters: list[Message]
    size: int | None

    def conditional(self) -> tuple[Conditional, _OutputAt]:
        """With the function that it was read from: the rule at points, else at narrow normals, else the definition."""
        zeros = [np.zeros(self.shapes[at]) for at in self._joined]
        output = None
        for output_at in (self._at_points, self._at_narrow_normals, self._by_definition):
            with suppress(RuleNotFoundError):
                if not isinstance(output := output_at(zeros), LogPdf):  # Quadrature is too rough to read a slope from.
                    break
        offset, covariance = self._moments(output)
        offset = offset if offset.any() else np.zeros_like(offset[:1])
        slopes = []
        for k, zero in enumerate(zeros):
            steps = _FAR * np.eye(zero.size).reshape(-1, *zero.shape)
            means = [self._moments(output_at([*zeros[:k], step, *zeros[k + 1 :]]))[0] for step in steps]
            slope = np.empty((len(means), *np.broadcast_shapes(offset.shape, *(mean.shape for mean in means))))
            for column, mean in zip(slope, means, strict=True):
                np.subtract(mean, offset, out=column)
            slope /= _FAR
            slopes.append(np.moveaxis(slope, 0, 2))
        if output_at == self._at_narrow_normals:
            covariance = np.where(abs(covariance) < _NO_NOISE, 0.0, covariance)
        return Conditional(slopes, offset, covariance), output_at

    def sample(self) -> "_Probe":
        """The same at some of the elements, which all run one rule."""
        if self.size is None or self.size <= _PROVED_ELEMENTS:
            return self
        chosen = np.linspace(0, self.size - 1, _PROVED_ELEMENTS).astype(np.intp)
        return replace(self, parameters=[select(each, chosen) for each in self.parameters], size=_PROVED_ELEMENTS)

    def prove(self) -> bool:
        """Check it at another point, and against a rule that keeps normals normal. Says whether there is a pull."""
        conditional, output_at = self.conditional()
        points = [
            3 * np.cos(1 + k + 2 * np.arange(prod(self.shapes[at]))).reshape(self.shapes[at])
            for k, at in enumerate(self._joined)
        ]
        if not self._agrees(output_at(points), conditional, points, 0.0):
            raise ValueError("its output is not affine in its inputs, or its noise depends on them")
        node, normals = self.coupling.node, [_normal(point, 1.0) for point in points]
        if self.coupling.is_predictive and not node.factor.spec.is_deterministic:
            return False  # Only the first two moments are promised.
        try:
            output = self._exactly(node.wiring.conditional(self.coupling.positions), 0, normals)
        except RuleNotFoundError:
            if self.coupling.is_variational:
                raise
            self._exactly(
                node.wiring.message(self._joined[0]),
                self._joined[0],
                normals,
                PointMass.of_rank(len(self.shapes[0]), np.ones(self.shapes[0])),
            )
            return False
        if self._agrees(output, conditional, points, 1.0):
            return False
        if not (self.coupling.is_variational and len(self._joined) == 1 and self.coupling.positions[0] == 0):
            raise ValueError("its rule for normals is not that of an affine map")
        return True

    def pull(self) -> Distribution:
        """The message to the input when the output's says nothing."""
        (position,), standard = self._joined, _normal(np.zeros(self.shapes[0]), 1.0)
        silent = standard.from_natural(*(0 * natural for natural in standard.natural))
        return self._exactly(self.coupling.node.wiring.message(position), position, [FLAT], silent)

    @property
    def _joined(self) -> list[int]:
        return [position for position in self.coupling.positions if position]

    def _arguments(self, inputs: Sequence[object]) -> dict[str, Any]:
        """By interface, with `inputs` at the joined positions and the parameters at the others."""
        node, given = self.coupling.node, dict(zip(self._joined, inputs, strict=True))
        parameters, spec = iter(self.parameters), node.factor.spec
        values = [None, *(given[at] if at in given else next(parameters) for at in range(1, len(node.vertices)))]
        members = {name: [values[at] for at in node.wiring.positions[name]] for name in spec.inputs}
        return {name: Group(each) if name in spec.groups else each[0] for name, each in members.items()}

    def _at_points(self, points: list[Floats]) -> Any:
        return self.forward.apply(
            [*self._arguments([PointMass.of_rank(x.ndim, x) for x in points]).values()], self.size
        )

    def _at_narrow_normals(self, points: list[Floats]) -> Any:
        return self.forward.apply([*self._arguments([_normal(x, _NARROW) for x in points]).values()], self.size)

    def _by_definition(self, points: list[Floats]) -> Any:
        function: Any = self.coupling.node.factor.spec.function

        def evaluate(values: list[Any], _size: int | None) -> Any:
            output = function(
                *([m.value for m in each.selected] if type(each) is Group else each.value for each in values)
            )
            return output if isinstance(output, Distribution) else PointMass(output)

        values = [*self._arguments([PointMass.of_rank(x.ndim, x) for x in points]).values()]
        return (
            looped(evaluate, values, self.size)
            if self.size and any(map(is_batched, values))
            else evaluate(values, None)
        )

    def _exactly(self, call: Dispatcher, position: int, inputs: Sequence[object], output: object = None) -> Normal:
        """The normal message that an exact rule sends."""
        node = self.coupling.node
        cell, arguments = RuleCell(self.context, node, call, position, False), self._arguments(inputs)
        name, k = node.factor.slots[position]
        if k is not None:
            arguments[name] = arguments[name].without(k)
        values = [arguments.get(str(key), output) for _, key in call.inputs]
        rule = call.bind(values, k).rule
        if rule is None or rule.approximates:
            raise ValueError("its rule for normals is approximate")
        message = cell.apply(values, self.size)
        if not isinstance(message, Normal):
            raise ValueError("its rule for normals leaves the family")
        return message

    def _moments(self, output: Any) -> tuple[Floats, Floats]:
        if (
            not (isinstance(output, Normal | PointMass) or self.coupling.is_predictive)
            or output.event_shape != self.shapes[0]
        ):
            raise ValueError("its output is not normal")
        return moments(output)

    def _agrees(self, output: Any, conditional: Conditional, points: list[Floats], variance: float) -> bool:
        terms = [conditional.offset, *(slope @ x.ravel() for slope, x in zip(conditional.slopes, points, strict=True))]
        expected = conditional.covariance
        if variance:
            expected = expected + variance * sum(
                np.einsum("nik,njk->nij", slope, slope) for slope in conditional.slopes
            )
        mean, covariance = self._moments(output)
        deviation = np.sqrt(expected.diagonal(0, 1, 2))
        is_centred = abs(mean - sum(terms)) <= _AGREEMENT * (sum(map(abs, terms)) + deviation)
        is_spread = abs(covariance - expected) <= _AGREEMENT * deviation[:, None] * deviation[..., None] + _NO_NOISE
        return bool(is_centred.all() and is_spread.all())


def moments(distribution: Any) -> tuple[Floats, Floats]:
    """The mean and the covariance as a batch of vectors and one of matrices, each of length 1 if it is shared."""
    size = prod(distribution.event_shape)
    if isinstance(distribution, PointMass):
        return np.reshape(distribution.value, (-1, size)), np.zeros((1, size, size))
    spread = distribution.covariance if distribution.event_shape else distribution.variance
    return np.reshape(distribution.mean, (-1, size)), np.reshape(spread, (-1, size, size))


def _normal(mean: Floats, variance: float) -> Any:
    if mean.ndim == 2:
        return MatrixVariateNormal.of_entries(_normal(mean.ravel(), variance), mean.shape)
    if mean.ndim:
        return MvNormalMeanCovariance.unvalidated(mean, variance * np.eye(len(mean)))
    return NormalMeanVariance.unvalidated(mean, variance)
