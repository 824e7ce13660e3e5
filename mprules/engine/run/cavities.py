"""How the cavities of messages that fall back start, and how they are updated."""

from typing import Any

import numpy as np

from mprules.distributions import ExponentialFamily, PointMass
from mprules.engine.batch.plate_values import MixedBatch, elementwise
from mprules.engine.cells.cell import Held
from mprules.engine.fallback.matching import towards

_FIRST_SITES = 1000
"""A vague cavity takes a hundred times the work of a narrow one, so only about this many start from the prior."""


def first_value(held: Held, prior: Any) -> Any:
    """The prior. In a large plate most cavities start as points instead, which no message can move: theirs is flat."""
    if not held.is_cavity or not held.size or held.size < 2 * _FIRST_SITES or type(prior) is MixedBatch:
        return prior
    is_first = np.arange(held.size) % (held.size // _FIRST_SITES) == 0
    return MixedBatch(is_first.astype(np.intp), (PointMass(np.zeros(held.vertex.variable.shape or ())), prior))


def kept_proper(new: Any, held: Held) -> Any:
    """Sites with negative precisions can add up to an improper cavity. It then goes only part of the way there."""

    def step(values: list[Any], size: int | None) -> Any:
        new, old = values
        is_spoilt = isinstance(new, ExponentialFamily) and not new.is_proper
        return towards(new, old, 0.5) if is_spoilt and isinstance(old, new.family) and old.is_proper else new

    return elementwise(step, [new, held.value], held.size)
