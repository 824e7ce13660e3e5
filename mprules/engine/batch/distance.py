"""How far apart the values of two plates are: relative to their size, or to their spread."""

import math
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mprules.distributions import Distribution, MultivariateNormal, PointMass, UnivariateNormal, Value
from mprules.distributions.base import moment_distance
from mprules.distributions.elementwise import everywhere
from mprules.distributions.row_projections import RowProjections
from mprules.engine.batch.plate_values import PlateValue, alike, select

_TILE = 1 << 14
"""Elements compared at once, so that comparing two plates takes no memory to speak of."""
ROUNDING = 2 * math.ulp(1.0)
"""A mean that changes by this share of itself has not moved."""


def distances(a: PlateValue, b: PlateValue, size: int) -> NDArray[np.float64]:
    """For each element of two plate values, the largest relative difference."""
    found = np.empty(size)
    for index, _ in alike((a, b), size):
        found[index] = _distance(select(a, index), select(b, index))
    return found


def distance(a: PlateValue, b: PlateValue, size: int | None) -> float:
    if size is None:
        return float(np.max(_distance(a, b)))
    tiles = (slice(start, min(start + _TILE, size)) for start in range(0, size, _TILE))
    return float(np.max([distances(select(a, at), select(b, at), at.stop - at.start).max() for at in tiles]))


def _distance(a: object, b: object) -> Value:
    if a is b:
        return 0.0
    if isinstance(a, Distribution) and isinstance(b, Distribution):
        return a.distance_to(b)
    return moment_distance(a, b)


def movement(new: PlateValue, old: PlateValue, size: int | None) -> float:
    """The largest shift of a mean in standard deviations, or relative change of spread. It ignores a common offset."""
    if size is None:
        return _movement(new, old)
    if type(new) is RowProjections and type(old) is RowProjections and new.rows is old.rows:
        return _movement(new.in_few_rows(), old.in_few_rows())
    largest = 0.0
    for start in range(0, size, _TILE):
        tile = [select(each, slice(start, start + _TILE)) if size > _TILE else each for each in (new, old)]
        for index, count in alike(tile, min(_TILE, size - start)):
            largest = max(largest, _movement(*(each if count == size else select(each, index) for each in tile)))
    return largest


def _movement(new: Any, old: Any) -> float:
    if new is old:
        return 0.0
    if not (isinstance(new, Distribution) and isinstance(old, Distribution)):
        return _largest(moment_distance(new, old))
    moved = None
    if not (new.support.discrete or isinstance(new, PointMass)):
        with suppress(AttributeError, NotImplementedError, ValueError, ArithmeticError):
            moved = _in_spreads(new, old)
    # Two moments say all about a normal. Its parameters, like those of any location, would grow with an offset.
    if moved is not None and (isinstance(new, UnivariateNormal | MultivariateNormal) or new.support.test is None):
        return moved
    return max(moved or 0.0, _largest(new.distance_to(old, floor=1.0)))


def _in_spreads(new: Distribution, old: Distribution) -> float:
    mean, variance = new.mean, new.variance
    shift, rounding, widening = abs(mean - old.mean), ROUNDING * abs(mean), abs(variance - old.variance)
    if type(shift) is float and type(widening) is float and 0 < variance < math.inf:
        return float(max((shift - rounding) / math.sqrt(variance), widening / variance))
    if not everywhere(np.isfinite(variance)):
        raise ValueError("it has no spread to measure by")
    # An entry that a constraint fixes has no spread, and is measured by its neighbours'.
    unit = variance if everywhere(variance > 0) else np.where(variance > 0, variance, np.max(variance) or 1.0)
    spread = np.sqrt(unit)
    moved = max(_largest((shift - rounding) / spread), _largest(widening / unit))
    if isinstance(new, MultivariateNormal) and isinstance(old, MultivariateNormal):
        products = spread[..., None] * spread[..., None, :]
        moved = max(moved, _largest(abs(new.covariance - old.covariance) / products))
    return moved


def _largest(values: Value) -> float:
    """NaN is within no tolerance."""
    largest = float(np.maximum.reduce(values, None))
    return math.inf if math.isnan(largest) else largest
