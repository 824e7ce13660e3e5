"""A prediction that no rule gives. Choices and mixtures are summed over, and the other inputs integrated out."""

from collections.abc import Hashable
from dataclasses import dataclass
from math import prod
from typing import Any, NamedTuple

import numpy as np

from mprules.distributions import (
    Distribution,
    Domain,
    ImproperError,
    LogPdf,
    MixtureDistribution,
    PointMass,
    Value,
    take,
)
from mprules.engine.batch.plate_values import FLAT, MixedBatch, is_batched
from mprules.engine.errors import NoPredictionError
from mprules.engine.predict.conditional import Conditional, Inputs
from mprules.engine.predict.input_effects import Dependence, dependence_on_each, dependences
from mprules.engine.predict.outcomes import (
    Moments,
    PartlyKnown,
    Shape,
    as_point,
    combined,
    flattened,
    matched,
    moments_of,
)
from mprules.engine.predict.total_moments import TotalMoments
from mprules.engine.topology.simulations import matches_moments
from mprules.engine.topology.vertices_and_nodes import Node
from mprules.numerics.adapters import NORMALS, bounds_of
from mprules.numerics.tables import choices

_MOST_COMPONENTS = 64
"""A mixture that would grow beyond this many components gives way to its moments."""
_MOST_CASES = 4096
_MOST_NESTED = 3
"""Each set of sigma points or grid multiplies the work."""


class Survey(NamedTuple):
    """What holds of a node for any inputs of these kinds."""

    support: Domain
    shape: Shape
    is_normal: bool
    """Whether the output is normal, or a point, at known inputs."""
    dependence: dict[int, Dependence]
    is_additive: bool
    """Whether the inputs that are each `QUADRATIC` are so together."""


@dataclass
class Integrated:
    """One prediction. Of the `rough` inputs, only the mean and the covariance are true."""

    conditional: Conditional
    rough: set[int]
    size: int | None
    surveys: dict[Hashable, Survey]
    is_matched: bool = False
    """Whether the same is so of the result."""

    def of(self, inputs: Inputs) -> Any:
        for index, each in enumerate(inputs):
            self._require_usable(index, each)
        cases = {index: found for index, each in enumerate(inputs) if (found := self._cases(index, each))}
        if prod(len(weights) for weights, _ in cases.values()) > _MOST_COMPONENTS and len(cases) > 1:
            cases = {index: found for index, found in cases.items() if self._is_switch(index, inputs[index])}
        if prod(len(weights) for weights, _ in cases.values()) > _MOST_CASES:
            raise NoPredictionError(f"its inputs have more than {_MOST_CASES} combinations of classes")
        return self._summed(inputs, [*cases.items()])

    @property
    def _label(self) -> str:
        return self.conditional.node.vertices[0].variable.label

    def _input_label(self, index: int) -> str:
        return repr(self.conditional.node.vertices[1 + index].variable.label)

    def _declared(self, index: int, given: Distribution) -> Domain | None:
        return self.conditional.declared(self.conditional.slots[index][0], given.event_shape)

    def _is_switch(self, index: int, given: Distribution) -> bool:
        return (domain := self._declared(index, given)) is not None and domain.is_choice

    def _require_usable(self, index: int, given: Any) -> None:
        if given is FLAT or not isinstance(given, Distribution):
            raise NoPredictionError(f"its input {self._input_label(index)} has no proper distribution")
        if (domain := self._declared(index, given)) and not isinstance(given, PointMass | PartlyKnown):
            low, high = bounds_of(given)
            if low < domain.bounds[0] or high > domain.bounds[1]:
                raise NoPredictionError(f"its input {self._input_label(index)} need not be {domain.requirement}")

    def _cases(self, index: int, given: Any) -> tuple[list[Value], list[Any]] | None:
        """The weights and the alternatives of an input that is a mixture or a choice."""
        if isinstance(given, MixtureDistribution):
            return flattened([1.0], [given])
        if given.support.is_choice or self._is_switch(index, given):
            values = [PointMass(value) for value in choices(given.event_shape)]
            return flattened([*given.probabilities.T], values)
        return None

    def _summed(self, inputs: Inputs, cases: list[tuple[int, tuple[list[Value], list[Any]]]]) -> Any:
        if not cases:
            return self._by_rule(inputs) or self._integrated(inputs)
        (index, (weights, options)), *rest = cases
        outputs = [self._summed([*inputs[:index], option, *inputs[index + 1 :]], rest) for option in options]
        return self._mixed(*flattened(weights, outputs))

    def _mixed(self, weights: list[Value], components: list[Any]) -> Any:
        if len(components) == 1:
            return components[0]
        shares = np.array(np.broadcast_arrays(*weights))
        parts = [part for each in components for part in (each.parts if type(each) is MixedBatch else [each])]
        support, shape = self._support(parts[0]), parts[0].event_shape
        is_whole = not any(isinstance(each, MixedBatch | PartlyKnown) for each in components)
        if is_whole and not support.is_choice and len(components) <= _MOST_COMPONENTS:
            return MixtureDistribution(shares.T, components)
        self.is_matched |= not support.is_choice
        lacking = [each for each in parts if isinstance(each, PartlyKnown) and not each.has_variance]
        columns = zip(*(moments_of(each, self.size, with_covariance=not lacking) for each in components), strict=True)
        found = Moments(*(np.array(np.broadcast_arrays(*column)) for column in columns))
        total = combined(shares.reshape(len(shares), -1), found)
        if lacking:
            return PartlyKnown(lacking[0].reason, as_point(total.mean, shape))
        return matched(total, support, shape, self._label)

    def _support(self, output: Distribution) -> Domain:
        declared = self.conditional.declared(self.conditional.spec.output, output.event_shape)
        return declared or output.support

    def _by_rule(self, inputs: Inputs) -> Any:
        output = self.conditional.by_rule(inputs, self.size)
        is_rough = any(not isinstance(inputs[index], PointMass) for index in self.rough)
        return output if not is_rough or keeps_normal(self.conditional.node, inputs, output) else None

    def _integrated(self, inputs: Inputs) -> Any:
        if all(isinstance(each, PointMass) for each in inputs):
            return self.conditional.at(inputs, self.size)
        survey, inputs, infinite = self._survey(inputs), list(inputs), None
        remaining: dict[Dependence, list[int]] = {Dependence.QUADRATIC: [], Dependence.GENERAL: []}
        for index, dependence in survey.dependence.items():
            given = inputs[index]
            if index in self.rough and dependence in (Dependence.INVERSE_NOISE, Dependence.GENERAL):
                raise NoPredictionError(
                    f"it depends on more than the mean and the variance of {self._input_label(index)}, "
                    "which are all that is known of that prediction"
                )
            if dependence is Dependence.QUADRATIC and isinstance(given, PartlyKnown) and not given.has_variance:
                inputs[index], infinite = _typical(given), given.reason
            elif dependence in remaining:
                remaining[dependence].append(index)
            elif dependence is Dependence.NONE:
                inputs[index] = _typical(given)
            else:
                self.is_matched = True
                try:
                    stand_in = given.mean if dependence is Dependence.NOISE else _harmonic_mean(given)
                    inputs[index] = PointMass.of_rank(len(given.event_shape), stand_in)
                except ImproperError as error:
                    inputs[index] = _typical(given)
                    infinite = f"The prediction of {self._label!r} has a centre but no finite variance, since {error}."
        output = self._by_rule(inputs) or self._by_moments(inputs, survey, *remaining.values())
        if infinite is None:
            return output
        return PartlyKnown(infinite, PointMass.of_rank(len(survey.shape), output.mean))

    def _by_moments(self, inputs: Inputs, survey: Survey, quadratic: list[int], general: list[int]) -> Any:
        if not (quadratic or general):
            return self.conditional.at(inputs, self.size)
        sets = [quadratic] if survey.is_additive else [[index] for index in quadratic]
        if len(sets) + len(general) > _MOST_NESTED:
            raise NoPredictionError(f"it needs an integral over more than {_MOST_NESTED} inputs")
        total = TotalMoments(self.conditional, survey.shape, sets, general)
        moments = total.of(inputs, self.size if self.size and any(map(is_batched, inputs)) else 1)
        is_linear = survey.is_normal and total.has_constant_noise and not general
        is_normal = is_linear and all(isinstance(inputs[index], NORMALS) for index in quadratic)
        self.is_matched |= bool(general) or not (is_normal or survey.support.is_choice)
        return matched(moments, survey.support, survey.shape, self._label)

    def _survey(self, inputs: Inputs) -> Survey:
        factor = self.conditional.node.factor
        switches = {i: each for i, each in enumerate(inputs) if self._is_switch(i, each)}
        kinds = [(isinstance(each, PointMass), each.support, each.event_shape) for each in inputs]
        key = factor.spec, id(factor.algorithm), *kinds, *switches.values()
        if key not in self.surveys:
            self.surveys[key] = self._surveyed(inputs, bool(switches))
        return self.surveys[key]

    def _surveyed(self, inputs: Inputs, has_switch: bool) -> Survey:
        conditional = self.conditional
        example = conditional.at([_typical(take(each, 0)) for each in inputs], None)
        uncertain = [index for index, each in enumerate(inputs) if not isinstance(each, PointMass)]

        shape = example.event_shape
        found = dependence_on_each(conditional, inputs, uncertain, shape, has_switch)
        quadratic = [index for index in uncertain if found[index] is Dependence.QUADRATIC]
        is_additive = len(quadratic) > 1 and dependences(conditional, inputs, [quadratic], shape) == [
            Dependence.QUADRATIC
        ]
        return Survey(self._support(example), shape, isinstance(example, (*NORMALS, PointMass)), found, is_additive)


def keeps_normal(node: Node, inputs: Inputs, output: object) -> bool:
    """Whether a rule took normals to a normal. Then it is linear, and so right for any inputs with their moments."""
    is_normal = isinstance(output, NORMALS) and all(isinstance(each, (*NORMALS, PointMass)) for each in inputs)
    return is_normal and not matches_moments(node)


def _harmonic_mean(given: Any) -> Value:
    if given.event_shape:
        return np.linalg.inv(given.mean_inverse)
    return 1 / (given if hasattr(given, "mean_inverse") else LogPdf.of(given)).mean_inverse


def _typical(given: Any) -> PointMass:
    """Some value that it may take."""
    if isinstance(given, PointMass):
        return given
    try:
        value = np.round(given.mean) if given.support.discrete else given.mean
    except ImproperError:
        value = given.sample(np.random.default_rng(0))
    return PointMass.of_rank(len(given.event_shape), value)
