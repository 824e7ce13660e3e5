"""A forecast's cell: many values of its parameters go through its steps in one batch, and are then averaged."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from math import inf, prod
from typing import Any, NamedTuple

import numpy as np

from mprules._text import listing
from mprules.distributions import Domain, ImproperError, PointMass
from mprules.engine.batch.plate_values import FLAT, MixedBatch, assemble, elementwise, is_batched, select
from mprules.engine.cells.cell import Cell
from mprules.engine.cells.rule_cells import RuleContext
from mprules.engine.errors import ModelError, NoPredictionError
from mprules.engine.predict.conditional import by_interface, declared
from mprules.engine.predict.cubature import Cubature, cubatures
from mprules.engine.predict.outcomes import Moments, PartlyKnown, Shape, matched, moments_of
from mprules.engine.predict.predictor import Findings, Predictor
from mprules.engine.topology.couplings import Algebra, algebra_at
from mprules.engine.topology.forecasts import Forecast, Parameters
from mprules.engine.topology.vertices_and_nodes import Node, Vertex
from mprules.numerics.tables import Array

_TOLERANCE, LAST_TOLERANCE = 5e-4, 1e-2
"""In standard deviations: the error at which refining stops, and the most that is accepted when it cannot go on."""
_LEAST_CLASS_SPREAD = 0.1
_ROUNDING = 1e-12
_MOST_WORK = 1 << 31
"""Steps times the numbers in the parameters' values, beyond which no finer cubature is tried."""

Element = tuple[Vertex, int]
Steps = dict[Element, list[Element]]
"""Dropped elements with the elements that they read, each after those."""


class Estimate(NamedTuple):
    moments: Moments
    error: float
    support: Domain
    shape: Shape


class Averaged(Cell):
    """Its value holds the prediction of each of the forecast's outputs, which is flat where that is not dropped."""

    _tolerance = _TOLERANCE

    def __init__(
        self,
        forecast: Forecast,
        context: RuleContext,
        findings: Findings,
        joint_of: Callable[[Parameters], Cell],
        given_of: Callable[[Vertex], Cell],
    ) -> None:
        self._forecast, self._context, self._findings = forecast, context, findings
        self._continuous = [v for v in forecast.outputs if algebra_at(forecast.body[v], 0) is not Algebra.DISCRETE]
        inputs = (each for node in forecast.body.values() for each in node.vertices[1:])
        self._given = [*dict.fromkeys(each for each in inputs if each not in forecast.body or each.needed is not False)]
        averaged_over = [*forecast.parameters, *((each,) for each in forecast.linear_parts)]
        super().__init__(find=lambda: [*map(given_of, self._given), *map(joint_of, averaged_over)])

    def compute(self, values: list[Any]) -> dict[Vertex, Any]:
        given = dict(zip(self._given, values, strict=False))
        with np.errstate(all="ignore"):
            found = dict(self._walk(self._untied, given, None))
            estimates = self._estimates(given, values[len(given) :])
        for vertex in self._matched:
            self._findings.note_matched(vertex)
        return {vertex: self._prediction(vertex, found, estimates) for vertex in self._forecast.outputs}

    @property
    def _matched(self) -> list[Vertex]:
        return self._continuous

    @cached_property
    def _wanted(self) -> dict[Element, None]:
        elements = [(vertex, at) for vertex in self._forecast.outputs for at in dropped_elements(vertex)]
        return dict.fromkeys(sorted(elements, key=lambda each: each[1]))

    @cached_property
    def _steps(self) -> Steps:
        body, steps, waiting = self._forecast.body, {}, [*self._wanted][::-1]
        while waiting:
            vertex, element = step = waiting[-1]
            sources = zip(body[vertex].vertices[1:], body[vertex].maps[1:], strict=True)
            reads = [(each, at) for each, index_map in sources if (at := index_map.source(element)) is not None]
            if earlier := [each for each in reads if each[0] in body and each not in steps and _is_dropped(*each)]:
                waiting += earlier
            else:
                steps[step] = reads
                waiting.pop()
        return steps

    @cached_property
    def _untied(self) -> Steps:
        """The first steps, which draw on no parameter twice and so need no averaging."""
        drawn_on = {(each, 0): {alike} for alike in self._forecast.parameters for each in alike}
        for step, reads in self._steps.items():
            if all(each in drawn_on or each not in self._steps for each in reads):
                parameters = [alike for each in reads for alike in drawn_on.get(each, ())]
                if len(parameters) == len({*parameters}):
                    drawn_on[step] = {*parameters}
        return {step: reads for step, reads in self._steps.items() if step in drawn_on}

    def _passed_on(self, element: Element, value: Any, size: int | None) -> Any:
        """What the readers of a step, or of a given element, take for it."""
        return value

    def _read_by(self, reader: Vertex, element: Element, value: Any, size: int | None) -> Any:
        """What one of them takes."""
        return value

    def _cubatures(self, posteriors: list[Any]) -> Iterator[Cubature]:
        for count, cubature in enumerate(cubatures(posteriors, is_bounded=not self._continuous)):
            if count and len(self._steps) * sum(each.size for each in cubature.values) > _MOST_WORK:
                return
            yield cubature

    def _walk(self, steps: Steps, given: Mapping[Vertex, Any], size: int | None) -> Iterator[tuple[Element, Any]]:
        """The distribution of each wanted step. Each is kept only until its last reader has run."""
        findings = Findings()
        findings.matched = self._findings.matched - self._forecast.body.keys()
        predictors = {
            vertex: Predictor(self._context, node, list, findings)
            for vertex, node in self._forecast.body.items()
            if not node.is_copy
        }
        readers = Counter(each for reads in steps.values() for each in reads)
        found: dict[Element, Any] = {}

        def read(element: Element) -> Any:
            vertex, at = element
            if element not in found:
                value = select(given[vertex], at) if vertex.size else given[vertex]
                found[element] = self._passed_on(element, value, size)
            readers[element] -= 1
            return found[element] if readers[element] else found.pop(element)

        for step, reads in steps.items():
            inputs = [self._read_by(step[0], each, read(each), size) for each in reads]
            output = _predicted(predictors[step[0]], inputs, size) if step[0] in predictors else inputs[0]
            if readers[step]:
                found[step] = self._passed_on(step, output, size)
            if step in self._wanted:
                yield step, output

    def _estimates(self, given: dict[Vertex, Any], posteriors: list[Any]) -> dict[Element, Estimate | str]:
        """For each wanted step that is tied, its moments or the reason why it has none."""
        body, found = self._forecast.body, dict[Element, Estimate | str]()
        waiting = self._wanted.keys() - self._untied.keys()
        if any(each is FLAT or isinstance(each, PartlyKnown) or not each.is_proper for each in posteriors):
            return dict.fromkeys(waiting, self._reason("which has no proper distribution"))
        for cubature in self._cubatures(posteriors):
            left = len(waiting)
            for step, output in self._walk(self._steps, given | self._placed(cubature), cubature.weights.shape[1]):
                if step in waiting:
                    estimate = found[step] = estimated(body[step[0]], output, cubature.weights)
                    if isinstance(estimate, str) or estimate.error <= self._tolerance:
                        waiting.remove(step)
                    if not (left := left - 1):
                        break
            if not waiting:
                break
        unsettled = self._reason("and the integral does not settle. Its variance may be huge, if some values explode")
        for step in waiting:
            if not isinstance(estimate := found[step], str) and estimate.error > LAST_TOLERANCE:
                found[step] = unsettled
        return found

    def _placed(self, cubature: Cubature) -> dict[Vertex, PointMass]:
        points = {}
        for alike, values in zip(self._forecast.parameters, cubature.values, strict=True):
            shapes = [each.variable.shape or () for each in alike] if len(alike) > 1 else [values.shape[1:]]
            columns = np.split(values.reshape(len(values), -1), np.cumsum([*map(prod, shapes)])[:-1], 1)
            for vertex, shape, column in zip(alike, shapes, columns, strict=True):
                points[vertex] = PointMass.of_rank(len(shape), np.asfortranarray(column.reshape(-1, *shape)))
        return points

    def _reason(self, cause: str) -> str:
        names = listing(each.variable.label for alike in self._forecast.parameters for each in alike)
        return (
            f"There is no prediction this far ahead. It is an average over {names}, {cause}. "
            "In a plate, the earlier elements can be read by index."
        )

    def _prediction(
        self, vertex: Vertex, untied: Mapping[Element, Any], estimates: Mapping[Element, Estimate | str]
    ) -> Any:
        dropped = dropped_elements(vertex)
        return placed(vertex, FLAT, {at: estimates.get((vertex, at)) or untied[vertex, at] for at in dropped})


def placed(vertex: Vertex, rest: Any, elements: Mapping[int, Any]) -> Any:
    """A variable's value from some `elements`: distributions, estimates, or the reasons why there are none."""
    settled = {at: each for at, each in elements.items() if isinstance(each, Estimate)}
    entries: list[tuple[Any, Any]] = [
        (at, PartlyKnown(each) if isinstance(each, str) else each) for at, each in elements.items() if at not in settled
    ]
    if settled:
        moments, _, supports, shapes = zip(*settled.values(), strict=True)
        rows = Moments(*map(np.array, zip(*moments, strict=True)))
        entries.append((np.array([*settled]), matched(rows, supports[0], shapes[0], vertex.variable.label)))
    return assemble([(slice(vertex.size), rest), *entries], vertex.size) if vertex.size else entries[0][1]


def _is_dropped(vertex: Vertex, element: int) -> bool:
    return not (vertex.needed if isinstance(vertex.needed, bool) else vertex.needed[element])


def dropped_elements(vertex: Vertex) -> list[int]:
    return [*np.flatnonzero(~np.broadcast_to(vertex.needed, vertex.size or 1)).tolist()]


def _predicted(predictor: Predictor, inputs: list[Any], size: int | None) -> Any:
    try:
        size = size if any(map(is_batched, inputs)) else None
        return elementwise(predictor.apply, by_interface(predictor.node, inputs), size)
    except ModelError as error:
        return PartlyKnown(f"There is no prediction from {predictor.node.factor}: {error}")


def estimated(node: Node, output: Any, weights: Array) -> Estimate | str:
    """By total expectation and total variance. The error is the checks' root mean square distance from the answer."""
    example, count = output.parts[0] if type(output) is MixedBatch else output, weights.shape[1]
    support = declared(node.factor.spec, node.factor.spec.output, example.event_shape) or example.support
    if node.wiring.integrates_output:
        support = node.wiring.evaluation.output.domain
    try:
        mean, covariance = moments_of(output, count, with_covariance=not support.is_choice)
    except (NoPredictionError, ImproperError) as refusal:
        return str(refusal)
    mean = np.broadcast_to(mean, (count, mean.shape[1]))
    centre = weights[0] @ mean
    deviations = mean - centre
    shifts = weights @ deviations
    if support.is_choice:
        total, errors = covariance[0], [shifts[1:] / np.sqrt(centre * (1 - centre)).clip(_LEAST_CLASS_SPREAD)]
    else:
        within = np.tensordot(weights, np.broadcast_to(covariance, (count, *covariance.shape[1:])), 1)
        total, *checks = within + (weights[:, None] * deviations.T) @ deviations
        spread = np.sqrt(total.diagonal()) + _ROUNDING * abs(centre) + np.finfo(float).tiny
        errors = [shifts[1:] / spread, (np.array(checks) - total) / spread / spread[:, None] / 2]
    error = np.max([np.sqrt((each**2).mean(0)).max() for each in errors])
    moments = Moments(centre + shifts[0], (total + total.T) / 2)
    return Estimate(moments, float(error) if error < inf else inf, support, example.event_shape)
