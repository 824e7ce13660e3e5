"""Whether two messages agree, in a measure that does not depend on the units of the variable."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mprules.distributions import Composite, Distribution
from mprules.engine.pieces import alike, select


def agreement(a: Any, b: Any, size: int, tolerance: float, floor: float = 0.0) -> NDArray[np.bool_]:
    """Whether two plate values agree, element by element. A probability is measured against itself + `floor`."""
    agree = np.empty(size, bool)
    for index, _ in alike((a, b), size):
        agree[index] = _agree(select(a, index), select(b, index), tolerance, floor)
    return agree


def close(a: Any, b: Any, size: int | None, tolerance: float, floor: float = 0.0) -> bool:
    return bool(np.all(_agree(a, b, tolerance, floor) if size is None else agreement(a, b, size, tolerance, floor)))


def agreeing_params(a: Distribution, b: Distribution, tolerance: float, floor: float = 0.0) -> list[Any]:
    """For each parameter of two distributions of one structure, whether it agrees: one truth value or a batch."""
    names = list(a.parameters) or [""] * len(a.params)
    found = []
    for name, x, y, rank in zip(names, a.params, b.params, a.param_ranks, strict=True):
        with np.errstate(invalid="ignore"):
            same = (x == y) | (abs(x - y) < tolerance * (abs(x) + _unit(a, name, x, floor)))
        found.append(same.all(tuple(range(-rank, 0))) if rank else same)
    return found


def _agree(a: Any, b: Any, tolerance: float, floor: float) -> Any:
    if a is b:
        return True
    if not isinstance(a, Distribution) or not isinstance(b, Distribution) or a.structure != b.structure:
        return type(a) is type(b) and _agree_in_moments(a, b, tolerance)
    if isinstance(a, Composite) and isinstance(b, Composite):
        verdicts = [_agree(x, y, tolerance, floor) for x, y in zip(a.parts, b.parts, strict=True)]
    elif a.params:
        verdicts = agreeing_params(a, b, tolerance, floor)
    else:
        return _agree_in_moments(a, b, tolerance)
    agree = True
    for verdict in verdicts:
        agree = agree & verdict
    return agree


def _agree_in_moments(a: Any, b: Any, tolerance: float) -> Any:
    """A message without parameters, such as a log-density, is known by its mean and variance."""
    try:
        moved = abs(a.mean - b.mean) <= tolerance * (abs(a.mean) + np.sqrt(a.variance))
        return np.all(moved & (abs(a.variance - b.variance) <= tolerance * a.variance))
    except (AttributeError, ValueError):
        return a == b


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
