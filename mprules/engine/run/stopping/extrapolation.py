"""Speeding up a variational run that crawls, as a factor model does while its two factors trade scale.

Three snapshots at equal intervals show where the marginals are heading, by the squared extrapolation of Varadhan and
Roland (SQUAREM). A leap there is kept only if it does not raise the free energy.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from mprules.distributions import Distribution
from mprules.engine.batch.distance import movement
from mprules.engine.cells.cell import Held
from mprules.engine.run.schedule import Schedule

_SETTLING = 2
"""The iterations after a leap that make the marginals consistent again, before it is judged."""
_SHORTENING = 4.0
_SHORTEST, _LONGEST = 1.5, 4096.0
"""A leap's length, in intervals between snapshots."""
_ENERGY_ROUNDING = 1e-13


class Extrapolation:
    def __init__(self, schedule: Schedule, free_energy: Callable[[], float | None]) -> None:
        self._schedule, self._free_energy = schedule, free_energy
        self._snapshots: list[dict[Held, Any]] = []

    def review(self) -> None:
        """Take a snapshot, and leap after every third."""
        self._snapshots.append(self._schedule.values())
        if len(self._snapshots) < 3:
            return
        snapshots, self._snapshots = self._snapshots, []
        paths = {held: [each[held] for each in snapshots] for held in snapshots[0] if held.dependents}
        paths = {held: path for held, path in paths.items() if not held.is_joint and _can_extrapolate(path)}
        with suppress(ValueError, ArithmeticError), np.errstate(all="ignore"):
            pace = max(movement(second, first, held.size) for held, (first, second, _) in paths.items())
            bend = max(movement(path[2], _leap(path, 1.0, 0.0), held.size) for held, path in paths.items())
            length, energy = min(pace / bend if bend else math.inf, _LONGEST), self._free_energy()
            while energy is not None and length > _SHORTEST:
                if self._energy_after(paths, length) <= energy + _ENERGY_ROUNDING * abs(energy):
                    return
                self._schedule.assign(snapshots[-1])
                length /= _SHORTENING

    def _energy_after(self, paths: dict[Held, list[Distribution]], length: float) -> float:
        """Infinite if the leap leaves the parameters' domains."""
        with suppress(ValueError, ArithmeticError):
            self._schedule.assign({held: _leap(path, length, length**2) for held, path in paths.items()})
            for _ in range(_SETTLING):
                self._schedule.iterate()
            if (energy := self._free_energy()) is not None:
                return energy
        return math.inf


def _can_extrapolate(path: list[Any]) -> bool:
    """Class probabilities would leave their domain. They follow the other marginals within an iteration."""
    is_continuous = all(isinstance(each, Distribution) and each.params and not each.support.discrete for each in path)
    return is_continuous and len({each.structure for each in path}) == 1


def _leap(path: list[Distribution], length: float, bend: float) -> Distribution:
    """From the first of three values: twice `length` first differences, and `bend` second differences."""
    columns = zip(*(each.params for each in path), strict=True)
    return path[0].with_params(*(a + 2 * length * (b - a) + bend * (c - b - (b - a)) for a, b, c in columns))
