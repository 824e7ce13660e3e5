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
_SOBOL_POINTS, _SOBOL_TOLERANCE, _MOST_SOBOL_ELEMENTS = 1 << 15, 2e-3, 32
_NEARBY = 0.1
"""A grid reaches far into the tails. If it comes this close to Sobol points, then little lies beyond those."""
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
        coarse = None
        for effort in EFFORTS[1:]:
            fine = _finite(self._integrated(inputs, size, 0, effort))
            if coarse is not None and _agree(coarse, fine, _TOLERANCE):
                return fine
            coarse = fine
        general = {index: inputs[index] for index in self.general}
        is_scalar = not any(each.event_shape for each in general.values())
        if is_scalar and size <= _MOST_SOBOL_ELEMENTS:
            designs = (quasi_random(general, _SOBOL_POINTS, seed) for seed in range(2))
            first, second = (_finite(self._in_tiles(each, inputs, size, len(general), 0)) for each in designs)
            if _agree(second, first, _SOBOL_TOLERANCE) and _agree(fine, first, _NEARBY):
                return Moments((first.mean + second.mean) / 2, (first.covariance + second.covariance) / 2)
        raise NoPredictionError("the integrals for its mean and variance do not settle: it jumps, or they are infinite")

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
