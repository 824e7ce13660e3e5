"""A forecast along seeded random paths, for functions that need more of an earlier prediction than its moments."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from mprules._text import listing
from mprules.distributions import Distribution, PointMass
from mprules.engine.batch.plate_values import select
from mprules.engine.predict.averaged import LAST_TOLERANCE, Averaged, Element, Steps
from mprules.engine.predict.cubature import Cubature
from mprules.engine.predict.outcomes import PartlyKnown
from mprules.engine.topology.vertices_and_nodes import Vertex
from mprules.numerics.adapters import NORMALS

PATHS = 1 << 16, 1 << 20
GROUPS = 16
GROUP_WEIGHTS = (1 + np.vstack([np.zeros(GROUPS), GROUPS * np.eye(GROUPS) - 1]) / np.sqrt(GROUPS - 1)) / GROUPS
"""For groups of paths: the whole, and then each group, drawn in so that it shows the standard error of the whole."""
_MOST_WORK = 1 << 27
"""Steps times paths, beyond which no more paths are tried."""


class Simulated(Averaged):
    """Each step is drawn, given the draws of its inputs."""

    _tolerance = LAST_TOLERANCE
    _rng: np.random.Generator

    @property
    def _matched(self) -> list[Vertex]:
        """A function's output serves its readers in the family that they need, however it was integrated."""
        return [each for each in self._continuous if not self._forecast.body[each].wiring.integrates_output]

    @cached_property
    def _untied(self) -> Steps:
        """The steps that read only given elements, and earlier such steps that need no draws."""
        found: Steps = {}
        for step, reads in self._steps.items():
            is_direct = (each not in self._steps or (each in found and self._needs_no_draws(each[0])) for each in reads)
            if (step in self._wanted or self._needs_no_draws(step[0])) and all(is_direct):
                found[step] = reads
        return found

    def _needs_no_draws(self, vertex: Vertex) -> bool:
        return self._forecast.body[vertex].is_copy

    def _cubatures(self, posteriors: list[Any]) -> Iterator[Cubature]:
        self._rng = np.random.default_rng(0)
        for paths in PATHS:
            if paths == PATHS[0] or paths * len(self._steps) <= _MOST_WORK:
                yield Cubature([], GROUP_WEIGHTS.repeat(paths // GROUPS, 1) * (GROUPS / paths))

    def _passed_on(self, element: Element, value: Any, size: int | None) -> Any:
        if size is None or isinstance(value, PointMass):
            return value
        if isinstance(value, PartlyKnown):
            return PartlyKnown(value.reason)
        try:
            if isinstance(value, Distribution):
                draws = value.sample(self._rng, None if value.batch_size else size)
                return PointMass.of_rank(len(value.event_shape), np.asarray(draws, float))
        except (ValueError, NotImplementedError) as error:
            return PartlyKnown(self._reason(f"one of whose steps cannot be drawn: {error}"))
        return PartlyKnown(self._reason("one of whose steps has no proper distribution"))

    def _reason(self, cause: str) -> str:
        names = listing(each.variable.label for each in self._forecast.outputs)
        return (
            f"There is no prediction of {names} here. It is an average over random paths, {cause}. "
            "result.sample() gives the paths, and in a plate the earlier elements can be read by index."
        )


class SimulatedNoise(Simulated):
    """For functions of linear parts, whose paths start from normals that depend on each other.

    The paths start from those normals' means, and so carry only the later noise. What a linear part then lacks of its
    true variance comes from the start, and is added as a normal.
    """

    _marginals: dict[Vertex, Any]

    def compute(self, values: list[Any]) -> dict[Vertex, Any]:
        parts = self._forecast.linear_parts
        self._marginals = dict(zip(parts, values[-len(parts) :], strict=True))
        return super().compute(values[: -len(parts)])

    def _needs_no_draws(self, vertex: Vertex) -> bool:
        return self._forecast.body[vertex].factor.spec.is_deterministic

    def _passed_on(self, element: Element, value: Any, size: int | None) -> Any:
        if size and element not in self._steps and isinstance(value, NORMALS):
            return PointMass(value.mean)
        return super()._passed_on(element, value, size)

    def _read_by(self, reader: Vertex, element: Element, value: Any, size: int | None) -> Any:
        vertex, at = element
        if vertex not in self._marginals or reader not in self._forecast.outputs:
            return value
        whole = select(self._marginals[vertex], at) if vertex.size else self._marginals[vertex]
        if size is None or isinstance(whole, PartlyKnown):
            return whole
        if isinstance(value, PartlyKnown):
            return value
        rest = np.sqrt(max(whole.variance - np.var(value.value), 0.0)) * self._rng.standard_normal(size)
        return PointMass.of_rank(0, whole.mean + value.value - np.mean(value.value) + rest)
