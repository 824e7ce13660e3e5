"""`Distribution.distance_to` between the messages of two plates."""

import numpy as np
from numpy.typing import NDArray

from mprules.distributions import Distribution, Value
from mprules.distributions.base import moment_distance
from mprules.engine.batch.plate_values import PlateValue, alike, select

_TILE = 1 << 14
"""Elements compared at once, so that comparing two plates takes no memory to speak of."""


def distances(a: PlateValue, b: PlateValue, size: int, floor: float = 0.0) -> NDArray[np.float64]:
    """For each element of two plate values, the largest relative difference. See `distance_to` for `floor`."""
    found = np.empty(size)
    for index, _ in alike((a, b), size):
        found[index] = _distance(select(a, index), select(b, index), floor)
    return found


def distance(a: PlateValue, b: PlateValue, size: int | None, floor: float = 0.0) -> float:
    if size is None:
        return float(np.max(_distance(a, b, floor)))
    tiles = (slice(start, min(start + _TILE, size)) for start in range(0, size, _TILE))
    return float(np.max([distances(select(a, at), select(b, at), at.stop - at.start, floor).max() for at in tiles]))


def _distance(a: object, b: object, floor: float) -> Value:
    if a is b:
        return 0.0
    if isinstance(a, Distribution) and isinstance(b, Distribution):
        return a.distance_to(b, floor)
    return moment_distance(a, b)
