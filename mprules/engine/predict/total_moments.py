"""The mean and the covariance of a node's output, by total expectation and total variance over its inputs."""

from dataclasses import dataclass
from math import prod

import numpy as np

from mprules.distributions import PointMass, take
from mprules.engine.errors import NoPredictionError
from mprules.engine.predict.conditional import Conditional, Inputs
from mprules.engine.predict.outcomes import Moments, Shape, combined, moments_of
from mprules.engine.predict.points import Points, quadrature, quasi_random, sigma_points
from mprules.integration.methods import EFFORTS

_TOLERANCE = 1e-4
"""How closely two grids must agree, in standard deviations, for the finer to be trusted."""
_AUDIT_POINTS, _AUDIT_TOLERANCE, _AUDITED = 1 << 12, 5e-3, 8
_SOBOL_POINTS, _SOBOL_TOLERANCE, _MOST_SOBOL_ELEMENTS = 1 << 16, 2e-3, 32
_REACHES = 7.5, 6.0
"""In standard deviations. Two sets of Sobol points that end at these agree only if the tails hold little."""
_NEARBY = 0.1
"""Where they disagree, as under a heavy tail, a grid that comes this close stands."""
_ROUNDING = 1e-9
_TILE = 1 << 20
"""How many numbers are worked on at once."""


@dataclass
class TotalMoments:
    """The output has this `shape`. The inputs in each of `quadratic` share sigma points; the `general` take grids."""

    conditional: Conditional
    shape: Shape
    quadratic: list[list[int]]
    general: list[int]
    has_constant_noise: bool = True
    """Whether the output's covariance was the same at all sigma points."""

    def of(self, inputs: Inputs, size: int) -> Moments:
        if not self.general:
            return _finite(self._integrated(inputs, size, 0, 0))
        grid = self._on_grids(inputs, size)
        if not any(inputs[index].event_shape for index in self.general):
            if size <= _MOST_SOBOL_ELEMENTS:
                grid = self._checked(grid, inputs, size)
            elif grid is not None:
                chosen = np.linspace(0, size - 1, _AUDITED).astype(np.intp)
                sample = Moments(*(each[chosen] for each in grid))
                is_sound = self._checked(sample, [take(each, chosen) for each in inputs], _AUDITED) is sample
                grid = grid if is_sound else None
        if grid is None:
            raise NoPredictionError("the integrals for its mean and variance do not settle: it jumps, or they diverge")
        return grid

    def _on_grids(self, inputs: Inputs, size: int) -> Moments | None:
        coarse = None
        for effort in EFFORTS[1:]:
            fine = _finite(self._integrated(inputs, size, 0, effort))
            if coarse is not None and _agree(coarse, fine, _TOLERANCE):
                return fine
            coarse = fine
        return None

    def _checked(self, grid: Moments | None, inputs: Inputs, size: int) -> Moments | None:
        """Grids fail at a kink or a step, or agree in missing a narrow one. Then Sobol points answer, if they agree."""

        def by_sobol(count: int, reach: float) -> Moments:
            points = quasi_random({index: inputs[index] for index in self.general}, count, reach)
            return self._in_tiles(points, inputs, size, len(self.general), 0)

        if grid is not None and _agree(by_sobol(_AUDIT_POINTS, _REACHES[0]), grid, _AUDIT_TOLERANCE):
            return grid
        far, near = (by_sobol(_SOBOL_POINTS, reach) for reach in _REACHES)
        is_settled = _agree(near, far, _SOBOL_TOLERANCE)
        if grid is not None and _agree(far, grid, _AUDIT_TOLERANCE if is_settled else _NEARBY):
            return grid
        return _finite(far) if is_settled else None

    def _integrated(self, inputs: Inputs, size: int, done: int, effort: int) -> Moments:
        """The first `done` of the grids and sets of sigma points have been put in. A rule may finish the rest."""
        if done == len(self.general) + len(self.quadratic):
            return self.conditional.moments(inputs, size, self.shape)
        if done and done >= len(self.general) and (output := self.conditional.by_rule(inputs, size)) is not None:
            return moments_of(output, size)
        if done < len(self.general):
            index, dimensions = self.general[done], sum(prod(inputs[i].event_shape) for i in self.general)
            points = quadrature(index, inputs[index], effort, dimensions)
        else:
            points = sigma_points({index: inputs[index] for index in self.quadratic[done - len(self.general)]})
        return self._in_tiles(points, inputs, size, done + 1, effort)

    def _in_tiles(self, points: Points, inputs: Inputs, size: int, done: int, effort: int) -> Moments:
        numbers = prod(self.shape) ** 2 + sum(prod(each.event_shape) for each in inputs)
        step = max(1, _TILE // (len(points.weights) * numbers))
        tiles = [np.arange(start, min(start + step, size)) for start in range(0, size, step)]
        parts = [self._over(points, inputs, elements, done, effort) for elements in tiles]
        return Moments(*map(np.concatenate, zip(*parts, strict=True)))

    def _over(self, points: Points, inputs: Inputs, elements: np.ndarray, done: int, effort: int) -> Moments:
        """One batch holds every point of every element."""
        layout = len(points.weights), len(elements)
        repeated = np.tile(elements, layout[0])
        placed = [None if index in points.values else take(each, repeated) for index, each in enumerate(inputs)]
        for index, values in points.values.items():
            shape = inputs[index].event_shape
            placed[index] = PointMass.of_rank(len(shape), values[:, elements % values.shape[1]].reshape(-1, *shape))
        inner = self._integrated(placed, prod(layout), done, effort)
        found = Moments(
            *(np.broadcast_to(x, (prod(layout), *x.shape[1:])).reshape(*layout, *x.shape[1:]) for x in inner)
        )
        if self.has_constant_noise:
            self.has_constant_noise = np.allclose(found.covariance, found.covariance[0], rtol=_ROUNDING, atol=0)
        return combined(points.weights[:, elements % points.weights.shape[1]], found)


def _finite(moments: Moments) -> Moments:
    if not all(np.isfinite(each).all() for each in moments):
        raise NoPredictionError("the node is undefined or infinite at values that its inputs may take")
    return moments


def _agree(coarse: Moments, fine: Moments, tolerance: float) -> bool:
    spread = np.sqrt(abs(fine.covariance.diagonal(0, 1, 2)))
    is_centred = abs(coarse.mean - fine.mean) <= tolerance * spread
    is_spread = abs(coarse.covariance - fine.covariance) <= tolerance * spread[:, None] * spread[..., None]
    return bool(is_centred.all() and is_spread.all())
