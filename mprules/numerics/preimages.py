"""Solving a nonlinear function of several dimensions for its inputs, as a change of variables needs."""

from collections.abc import Callable

import numpy as np

from mprules.integration.integrals import require_within_limit
from mprules.numerics.spaces import Lifted, Space
from mprules.numerics.tables import Array, Quantity, Table, length, select

_STARTS = 4
_SPREADS_OF_STARTS = (1.0, 4.0, 1.0, 10.0)
_MOST_STEPS, _LONGEST_STEP = 40, 2.0
_DIFFERENCE = 1e-5
_CONVERGED, _SAME_ROOT = 1e-9, 1e-5


class Preimage(Space):
    """The values at which `function` equals the variable `output`, which has as many dimensions as they have.

    Newton's method runs from several starts, in unconstrained coordinates on both sides. Each effort has more starts,
    so a root that is missed shows as a change between efforts.
    """

    finds_every_point = False

    def __init__(self, space: Space, function: Callable[[Table], Array], output: Quantity, effort: int) -> None:
        self.frames, self.dimension = space.frames, 0
        self._function, self._output = function, output
        self._chart = output.domain.chart(output.shape, output.domain.bounds)
        half = np.random.default_rng(effort).standard_normal((_STARTS << effort >> 1, space.dimension))
        half *= np.resize(_SPREADS_OF_STARTS, len(half))[:, None]
        self._starts = np.vstack([half, -half])

    def lift(self, known: Table, z: Array) -> Lifted:
        count, size = len(self._starts), self._chart.size
        require_within_limit(len(z) * count * 2 * size)
        known, goal = select(known, np.arange(len(z)).repeat(count)), self._coordinates(known[self._output])
        goal = goal.repeat(count, 0)
        roots = self._solve(known, np.tile(self._starts, (len(z), 1)), goal)
        each = roots.reshape(len(z), count, size)
        is_same = abs(each[:, :, None] - each[:, None]).max(-1) < _SAME_ROOT
        kept = np.flatnonzero(np.isfinite(roots).all(1) & ~np.tril(is_same, -1).any(-1).ravel())
        if not len(kept):
            return Lifted(kept, {}, np.zeros(0))
        known, roots = select(known, kept), roots[kept]
        ahead, behind = (self._beside(known, roots, sign * _DIFFERENCE * np.eye(size)) for sign in (1, -1))
        log_volume = np.linalg.slogdet((ahead - behind) / (2 * _DIFFERENCE))[1] + self._chart.values(goal[kept])[1]
        _, table, log_jacobian = super().lift(known, roots)
        return Lifted(kept // count, table, log_jacobian - log_volume)

    def _solve(self, known: Table, z: Array, goal: Array) -> Array:
        """The root that each row leads to, or NaN."""
        size, roots, moving = z.shape[1], np.full(z.shape, np.nan), np.arange(len(z))
        stencil = np.vstack([np.zeros(size), _DIFFERENCE * np.eye(size)])
        for _ in range(_MOST_STEPS):
            values = self._beside(select(known, moving), z[moving], stencil)
            jacobian = (values[:, 1:] - values[:, :1]).mT / _DIFFERENCE
            regular = np.isfinite(np.linalg.slogdet(jacobian)[1])
            moving = moving[regular]
            step = np.linalg.solve(jacobian[regular], (goal[moving] - values[regular, 0])[..., None])[..., 0]
            longest, reach = abs(step).max(1), _LONGEST_STEP + abs(z[moving]).max(1) / 2
            z[moving] += step / (longest / reach).clip(1)[:, None]
            found = moving[longest < _CONVERGED * reach]
            roots[found] = z[found]
            if not len(moving := moving[longest >= _CONVERGED * reach]):
                break
        return roots

    def _beside(self, known: Table, z: Array, offsets: Array) -> Array:
        """The output's coordinates at each offset from each row."""
        points = (z[:, None] + offsets).reshape(-1, z.shape[1])
        table = super().lift(select(known, np.arange(length(known)).repeat(len(offsets))), points).table
        return self._coordinates(self._function(table)).reshape(len(z), len(offsets), -1)

    def _coordinates(self, outputs: Array) -> Array:
        coordinates = np.full((len(outputs), self._chart.size), np.nan)
        if (inside := self._output.domain.holds(outputs)).any():
            coordinates[inside] = self._chart.coordinates(outputs[inside])
        return coordinates
