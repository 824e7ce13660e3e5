"""The trapezoid rule for a smooth density of a few real numbers, where each value is costly.

The lattice spreads out from the modes for as long as it finds mass, so it follows skew and correlation. On such a
density the rule's error falls exponentially: halving the step squares it.
"""

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from typing import NamedTuple

import numpy as np
import scipy
from numpy.typing import NDArray

from mprules.integration.integrals import Array, OutOfReach

Point = tuple[float, ...]
LogDensity = Callable[[Point], float]
_Index = tuple[int, ...]

_STEP = 0.75
"""In standard deviations along each axis, with the other coordinates at the mode."""
_MOST_STEP_SEARCHES = 20
_DEPTH = 12.0
"""The lattice ends where the log-density is this far below its peaks."""
DEPTHS = _DEPTH, 2 * _DEPTH, 3 * _DEPTH
"""A moment may need more of the tails than the total does."""
_LOWEST_MODE = 24.0
"""In nats below the highest. A low mode matters if it is far away."""
_FIRST_PROBE, _PROBE_GROWTH = 4, 1.5
"""Other modes are looked for at this many steps from the first, and then at distances that grow by this factor."""
_COARSE_ERROR = 0.02
"""What leaving out every second point of an axis may change: the total's share, or the mean in standard deviations."""
_NEAR_MODE = 0.05
"""In nats. The mode only places the lattice, so a rough one will do."""
MOST_POINTS = 5000


class Axis(NamedTuple):
    start: float
    longest_step: float
    reach: float
    """How far from the start there may be modes."""


class Lattice(NamedTuple):
    """A row of `points` for each weight. The weights sum to 1."""

    points: Array
    weights: Array
    log_integral: float
    steps: Array
    is_on_rim: NDArray[np.bool_]
    indices: Array
    """The points, as whole numbers of steps from one of them."""

    def along(self, axis: int) -> tuple[Array, Array]:
        """The distinct coordinates on an axis, and their weights."""
        coordinates, numbers = np.unique(self.points[:, axis], return_inverse=True)
        return coordinates, np.bincount(numbers, self.weights)

    def moved_by(self, shifts: Array) -> NDArray[np.intp]:
        """For each point and each row of steps, the number of the point that lies there, or -1."""
        number = {index: at for at, index in enumerate(map(tuple, self.indices.tolist()))}
        targets = (self.indices[:, None] + shifts).tolist()
        return np.array([[number.get(tuple(each), -1) for each in row] for row in targets])


class Lattices:
    """Those of one density, which need not be normalised. Only the search for modes may pass over where it raises.

    `roughly` gives the log-density too, at the far points where other modes are looked for.
    """

    def __init__(self, log_density: LogDensity, axes: Sequence[Axis], roughly: LogDensity | None = None) -> None:
        self._log_density, self._axes, self._roughly = cache(log_density), axes, roughly
        start = np.array([axis.start for axis in axes])
        if not (first := self._log_density(tuple(start))) < math.inf:
            raise OutOfReach(f"its log-density is {first}")
        mode = self._climbed(start, 1.0)
        self._settle_on([mode, *self._other_modes(mode)])
        while True:
            indices, logs = self._filled(_DEPTH, self._steps)
            if not np.isfinite(logs.max()):
                raise OutOfReach(f"its log-density reaches {logs.max()}")
            if logs.max() > logs[0] + _DEPTH / 2:  # The search stopped on a plateau.
                self._settle_on([self._modes[0] + self._steps * indices[logs.argmax()], *self._modes[1:]])
                continue
            weights = scipy.special.softmax(logs)
            is_coarse = np.array([_coarse_error(each, weights) > _COARSE_ERROR for each in indices.T])
            if not is_coarse.any():
                return
            self._steps: Array = self._steps / (1 + is_coarse)

    def to_depth(self, depth: float, halvings: Array | int = 0) -> Lattice:
        """With the step along each axis halved so often."""
        steps = self._steps / 2.0**halvings
        indices, logs = self._filled(depth, steps)
        total = scipy.special.logsumexp(logs)
        points, log_integral = self._modes[0] + steps * indices, float(total + np.log(steps).sum())
        is_on_rim = logs <= logs.max() - self._spread - depth
        return Lattice(points, np.exp(logs - total), log_integral, steps, is_on_rim, indices)

    def _height(self, point: Array, log_density: LogDensity | None = None) -> float:
        with suppress(ValueError, ArithmeticError), warnings.catch_warnings(action="ignore"):
            return (log_density or self._log_density)(tuple(point))
        return -math.inf

    def _climbed(self, start: Array, stride: float) -> Array:
        simplex = [start, *(start + stride * np.eye(len(start)))]
        options = {"initial_simplex": simplex, "fatol": _NEAR_MODE, "xatol": math.inf}
        found = scipy.optimize.minimize(lambda at: -self._height(at), start, method="Nelder-Mead", options=options)
        return np.asarray(found.x)

    def _other_modes(self, mode: Array) -> Iterator[Array]:
        """Looks both ways along each axis, and climbs from wherever the density has risen again."""
        for number, (axis, direction) in enumerate(zip(self._axes, np.eye(len(mode)), strict=True)):
            for sign in (-1, 1):
                distance = _FIRST_PROBE * _step(self._height, mode, number, axis.longest_step)
                end = _PROBE_GROWTH * (axis.reach + sign * (axis.start - mode[number]))
                last, was_rising = self._height(mode), False
                while distance < end and last > -math.inf:
                    height = self._height(probe := mode + sign * distance * direction, self._roughly)
                    if height > last and not was_rising:
                        yield self._climbed(probe, sign * distance / _FIRST_PROBE)
                    last, was_rising, distance = height, height > last, distance * _PROBE_GROWTH

    def _settle_on(self, modes: list[Array]) -> None:
        """Keeps those that matter, highest first, and takes steps that suit the narrowest."""
        peak = max(map(self._height, modes))
        kept = (each for each in modes if self._height(each) >= peak - _LOWEST_MODE)
        self._modes = sorted(kept, key=self._height, reverse=True)
        self._spread = peak - self._height(self._modes[-1])
        longest = [*enumerate(axis.longest_step for axis in self._axes)]
        self._steps = np.min([[_step(self._height, mode, *each) for each in longest] for mode in self._modes], 0)

    def _filled(self, depth: float, steps: Array) -> tuple[Array, Array]:
        """The points, as numbers of steps from the highest mode, and their log-densities."""
        origin = self._modes[0]
        logs: dict[_Index, float] = {}
        waiting, peak = [tuple(map(round, (mode - origin) / steps)) for mode in self._modes], -math.inf
        for index in waiting:
            if index not in logs:
                if len(logs) == MOST_POINTS:
                    raise OutOfReach(f"{MOST_POINTS} points do not cover it, so it may be improper or have an edge")
                logs[index] = self._log_density(tuple(origin + steps * index))
                peak = max(peak, logs[index])
                waiting += _neighbours(index) if logs[index] > peak - self._spread - depth else ()
        return np.array([*logs]), np.array([*logs.values()])


def _step(height: Callable[[Array], float], mode: Array, axis: int, longest: float) -> float:
    step, direction = min(1.0, longest), np.eye(len(mode))[axis]
    for _ in range(_MOST_STEP_SEARCHES):
        curvature = 2 * height(mode) - height(mode + step * direction) - height(mode - step * direction)
        factor = np.clip(_STEP / math.sqrt(curvature), 0.1, 10) if curvature > 0 else 10
        step = min(step * factor, longest)
        if step == longest or 0.7 < factor < 1.4:
            break
    return float(step)


def _neighbours(index: _Index) -> Iterator[_Index]:
    for axis, at in enumerate(index):
        for other in (at - 1, at + 1):
            yield *index[:axis], other, *index[axis + 1 :]


def _coarse_error(indices: Array, weights: Array) -> float:
    centred, signed = indices - weights @ indices, np.where(indices % 2, weights, -weights)
    return float(max(abs(signed.sum()), abs(signed @ centred) / math.sqrt(weights @ centred**2 or 1)))
