"""The values of continuous variables that give an observed output."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import combinations, islice
from typing import Any

import numpy as np

from mprules.integration.charts import Box
from mprules.integration.integrals import require_within_limit
from mprules.numerics.preimages import Preimage
from mprules.numerics.spaces import Lifted, Space
from mprules.numerics.tables import (
    Array,
    OutOfReach,
    Quantity,
    Table,
    length,
    select,
    split,
)

_TRIALS = (4, 24, 96)
_AFFINE_TOLERANCE = 1e-8
_LEAST_DETERMINANT = 1e-9


class NoDensity(OutOfReach):
    """The variables that are integrated out cannot move the output in every direction."""


class _Nonlinear(Exception):
    """The function cannot be solved one entry at a time, nor as a linear system."""


def level_set(
    guides: Mapping[Quantity, Any], function: Callable[[Table], Array], output: Quantity, known: Table, effort: int
) -> Space:
    """The values at which `function` equals the variable `output`."""
    space = Space(guides)
    is_curved = output.domain.has_simplex_columns or (output.domain.square and output.size > 1)
    size = output.domain.chart(output.shape, output.domain.bounds).size if is_curved else output.size
    if not space.dimension:
        raise NoDensity("an observed output makes the exact message a Dirac delta, with no density to compare")
    if space.dimension < size:
        raise NoDensity("the observed output has more dimensions than the inputs that are not known")
    if not is_curved and all(isinstance(frame.chart, Box) for frame in space.frames.values()):
        with suppress(_Nonlinear):
            return _Pivoted(space, function, output, known, effort)
    if space.dimension > size:
        raise OutOfReach(
            f"its density needs a nonlinear function of {space.dimension} unknown numbers solved for {size} of them"
        )
    return Preimage(space, function, output, effort)


class _Pivoted(Space):
    """A level set on which as many entries as the output has, the pivots, are solved for, and the others stay free.

    The delta function leaves 1 / |det ∂function/∂pivots| at each solution.
    """

    def __init__(
        self, space: Space, function: Callable[[Table], Array], output: Quantity, known: Table, effort: int
    ) -> None:
        self.frames, self.dimension = space.frames, space.dimension
        self._function, self._output, self._effort = function, output, effort
        self._axes: list[tuple[Any, float, float]] = []
        self._has_one_root: list[bool] = []
        """For each entry, whether an affine function of it has just one. Angles wrap round, and may have more."""
        for variable, frame in self.frames.items():
            self._axes += [(frame.chart, *each) for each in zip(frame.centre, frame.spread, strict=True)]
            self._has_one_root += [not (variable.domain.is_periodic or output.domain.is_periodic)] * variable.size
        self._pivots, self._is_affine = self._choose_pivots(known)
        self._free = [axis for axis in range(self.dimension) if axis not in self._pivots]
        self.dimension = len(self._free)

    def _entry(self, axis: int, z: Any) -> tuple[Array, Array]:
        box, centre, spread = self._axes[axis]
        entry, log_derivative = box.entries(centre + spread * np.asarray(z))
        return entry, log_derivative + np.log(spread)

    def _outputs(self, known: Table, x: Array, axis: int = 0, entry: Any = None) -> Array:
        """The function at the entries `x`, with one of them replaced if `entry` is given."""
        if entry is not None:
            x = x.copy()
            x[:, axis] = entry
        return self._function(known | split(x, tuple(self.frames))).reshape(len(x), -1)

    def _choose_pivots(self, known: Table) -> tuple[list[int], bool]:
        """Entries that move the output everywhere; for choice, ones in which the function is affine and unbounded."""
        rng, axes = np.random.default_rng(0), range(self.dimension)
        count = _TRIALS[min(self._effort, 2)]
        known = select(known, rng.integers(length(known), size=count))
        z = rng.normal(0, 1.5, (count, self.dimension))
        z[2::2] = 4.5 * np.sign(z[2::2]) + z[2::2] / 10  # The corners, where a minimum or a clip lets go of an input.
        x = np.column_stack([self._entry(axis, z[:, axis])[0] for axis in axes])
        base = self._outputs(known, x)
        valid = np.isfinite(base).all(1)
        slopes, affine = [], []
        for axis in axes:
            moved = np.stack([self._entry(axis, to)[0] for to in (z[:, axis] + 1e-4, 0 * z[:, 0] - 9, 0 * z[:, 0] + 9)])
            outputs = self._outputs(select(known, np.tile(range(count), 3)), np.tile(x, (3, 1)), axis, moved.ravel())
            near, low, high = ((outputs.reshape(3, count, -1) - base) / (moved - x[:, axis])[..., None])[:, valid]
            slopes.append(near)
            affine.append(
                bool((abs(low - high) + 1e-3 * abs(near - high) <= _AFFINE_TOLERANCE * (1 + abs(high))).all())
            )
        jacobian = np.nan_to_num(np.stack(slopes, axis=-1))
        candidates = []
        for pivots in map(list, islice(combinations(axes, self._output.size), 200)):
            volume = abs(np.linalg.det(jacobian[..., pivots])).min() if valid.any() else 0.0
            is_affine = all(affine[axis] and self._has_one_root[axis] for axis in pivots)
            unbounded = all(np.isinf(self._axes[axis][0].low) for axis in pivots)
            if volume > (_LEAST_DETERMINANT if len(pivots) > 1 else 0):
                candidates.append((is_affine, unbounded, volume, pivots))
        if not candidates:
            raise NoDensity("no input moves the observed output everywhere")
        is_affine, _, _, pivots = max(candidates)
        if not is_affine and len(pivots) > 1:
            raise _Nonlinear
        return pivots, is_affine

    def lift(self, known: Table, z: Array) -> Lifted:
        x, log_jacobian = np.zeros((len(z), len(self._axes))), np.zeros(len(z))
        for axis, column in zip(self._free, z.T, strict=True):
            x[:, axis], log_part = self._entry(axis, column)
            log_jacobian += log_part
        observed = known[self._output].reshape(len(z), -1)
        sources, x, log_volume = (self._solve_affine if self._is_affine else self._find_roots)(known, x, observed)
        table = select(known, sources) | split(x, tuple(self.frames)) if len(sources) else {}
        return Lifted(sources, table, log_jacobian[sources] - log_volume)

    def _solve_affine(self, known: Table, x: Array, observed: Array) -> tuple[Array, Array, Array]:
        start, ahead = (np.array([self._entry(axis, z)[0] for axis in self._pivots]) for z in (0.0, 1.0))
        x[:, self._pivots] = start
        base = self._outputs(known, x)
        moved = [self._outputs(known, x, *each) - base for each in zip(self._pivots, ahead, strict=True)]
        jacobian = np.stack(moved, axis=-1) / (ahead - start)
        log_volume = np.linalg.slogdet(jacobian)[1]
        solved = np.flatnonzero(np.isfinite(log_volume))
        x = x[solved]
        x[:, self._pivots] += np.linalg.solve(jacobian[solved], (observed - base)[solved, :, None])[..., 0]
        return solved, x, log_volume[solved]

    def _find_roots(self, known: Table, x: Array, observed: Array) -> tuple[Array, Array, Array]:
        """Every sign change along the one pivot, narrowed by bisection."""
        (axis,) = self._pivots

        def excess(rows: Array, z: Array) -> Array:
            outputs = self._outputs(select(known, rows), x[rows], axis, self._entry(axis, z)[0])
            return self._output.domain.reduced((outputs - observed[rows])[:, 0])

        steps = (40 if self._free else 400) * (1 + self._effort)
        require_within_limit(len(x) * steps)
        grid = np.sinh(np.linspace(-4.5, 4.51, steps))
        scanned = excess(np.arange(len(x)).repeat(steps), np.tile(grid, len(x))).reshape(len(x), steps)
        crossing = ((scanned[:, :-1] > 0) != (scanned[:, 1:] > 0)) & ~np.isnan(scanned[:, :-1] + scanned[:, 1:])
        rows, cells = np.nonzero(crossing)
        if not len(rows):
            return rows, x[rows], np.zeros(0)
        low, high, starts_above = grid[cells], grid[cells + 1], scanned[rows, cells] > 0
        for _ in range(40):
            middle = (low + high) / 2
            is_before = (excess(rows, middle) > 0) == starts_above
            low, high = np.where(is_before, middle, low), np.where(is_before, high, middle)
        step = 1e-6
        rise = excess(rows, low + step) - excess(rows, low - step)
        is_root = abs(excess(rows, high) - excess(rows, low)) < 1e-3 * abs(rise)  # Not a jump or a pole.
        roots = x[rows]
        roots[:, axis], log_derivative = self._entry(axis, low)
        return rows[is_root], roots[is_root], (np.log(abs(rise) / (2 * step)) - log_derivative)[is_root]
