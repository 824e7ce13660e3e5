"""How far apart two messages are, in a measure that does not depend on the units of the variable."""

from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mprules.distributions import Composite, Distribution
from mprules.engine.batch.plate_values import alike, select

_TILE = 1 << 14
"""Elements compared at once, so that comparing two plates takes no memory to speak of."""


def distances(a: Any, b: Any, size: int, floor: float = 0.0) -> NDArray[np.float64]:
    """For each element of two plate values, the largest relative difference. `floor` is added to a probability."""
    found = np.empty(size)
    for index, _ in alike((a, b), size):
        found[index] = _distance(select(a, index), select(b, index), floor)
    return found


def distance(a: Any, b: Any, size: int | None, floor: float = 0.0) -> float:
    if size is None:
        return float(np.max(_distance(a, b, floor)))
    tiles = (slice(start, min(start + _TILE, size)) for start in range(0, size, _TILE))
    return float(np.max([distances(select(a, at), select(b, at), at.stop - at.start, floor).max() for at in tiles]))


def parameter_distances(a: Distribution, b: Distribution, floor: float = 0.0) -> list[Any]:
    """For each parameter of two distributions of one structure, a distance or a batch of them."""
    names = list(a.parameters) or [""] * len(a.params)
    found = []
    for name, x, y, rank in zip(names, a.params, b.params, a.param_ranks, strict=True):
        with np.errstate(invalid="ignore", divide="ignore"):
            relative = np.where(x == y, 0.0, np.abs(x - y) / (np.abs(x) + _unit(a, name, x, floor)))
        found.append(relative.max(tuple(range(-rank, 0))))
    return found


def _distance(a: Any, b: Any, floor: float) -> Any:
    """NaN, like infinity, is within no tolerance."""
    if a is b:
        return 0.0
    if not isinstance(a, Distribution) or not isinstance(b, Distribution) or a.structure != b.structure:
        return _distance_in_moments(a, b) if type(a) is type(b) else np.inf
    if isinstance(a, Composite) and isinstance(b, Composite):
        return reduce(np.maximum, [_distance(x, y, floor) for x, y in zip(a.parts, b.parts, strict=True)], 0.0)
    return reduce(np.maximum, parameter_distances(a, b, floor)) if a.params else _distance_in_moments(a, b)


def _distance_in_moments(a: Any, b: Any) -> Any:
    """A message without parameters, such as a log-density, is known by its mean and variance."""
    try:
        moved = np.abs(a.mean - b.mean) / (np.abs(a.mean) + np.sqrt(a.variance))
        return np.max(np.maximum(moved, np.abs(a.variance - b.variance) / a.variance))
    except (AttributeError, ValueError):
        return 0.0 if a == b else np.inf


def _unit(d: Any, name: str, param: Any, floor: float) -> Any:
    """The size below which a parameter counts as zero."""
    domain = d.parameters.get(name)
    if domain is None or domain.bounds[0] == 0:
        return floor if domain is None or domain.bounds[1] == 1 else 0.0
    if domain.square:
        scale = np.sqrt(abs(param.diagonal(0, -2, -1)))
        return scale[..., :, None] * scale[..., None, :]
    for spread_name, spread in zip(d.parameters, d.params, strict=True):
        if name in ("mean", "weighted_mean") and spread_name in ("variance", "covariance", "precision"):
            scale = np.sqrt(abs(spread.diagonal(0, -2, -1) if domain.rank else spread))
            inverted = name == "mean" and spread_name == "precision"
            return 1 / np.where(scale > 0, scale, np.inf) if inverted else scale
    return floor
