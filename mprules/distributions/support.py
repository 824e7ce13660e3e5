"""Keeping a log-density to the family's values, so that its formula need hold only there."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np

from mprules.tracing import Traced

from .elementwise import Value, everywhere, sum_last


def zero_outside_support(logpdf: Callable[..., Value]) -> Callable[..., Value]:
    @wraps(logpdf)
    def restricted(self: Any, *arguments: Any, **named: Any) -> Value:
        x = (*arguments, *named.values())[0]
        x = x if isinstance(x, float | Traced) else np.asarray(x)
        if _allows_all(self, x):
            return logpdf(self, *arguments, **named)
        with np.errstate(all="ignore"):
            return np.where(_ruled_out(self, x), -np.inf, logpdf(self, *arguments, **named))[()]

    return restricted


def require_whole_values(member: Any, x: Value) -> None:
    """Refuse what numpy would stretch to a value's shape. A lone number may stand for all the entries of a real one."""
    support = member.support
    if not support.rank or not ((shape := np.shape(x)) or support.test):
        return
    own = shape[-support.rank :]
    if (len(own) < support.rank or 1 in own) and own != (wanted := member.event_shape):
        hint = " A class is a one-hot vector, as in np.eye(k)[labels]." if support.is_choice else ""
        raise ValueError(f"logpdf takes values of shape {wanted} along its last axes, but got the shape {shape}.{hint}")


def _interval(member: Any) -> tuple[Value, Value]:
    """For each entry. A domain of arrays has its test for its own bounds, which may allow for rounding."""
    support, bounds = member.support, member.bounds
    return (-np.inf, np.inf) if support.rank and support.test and bounds is support.bounds else bounds


def _allows_all(member: Any, x: Value) -> bool:
    support = member.support
    if support.is_periodic or (support.rank and np.ndim(x) < support.rank):
        return True
    low, high = _interval(member)
    if not (everywhere(x >= low) and everywhere(x <= high)):
        return False
    return support.test is None or everywhere(support.holds(x) if support.rank else support.test(x))


def _ruled_out(member: Any, x: Value) -> Value:
    """NaN and the ends of a number's interval are left to the formula."""
    support = member.support
    low, high = _interval(member)
    is_spared = sum_last(np.isnan(x), support.rank) > 0 if support.rank else np.isnan(x) | np.isin(x, support.bounds)
    return (~support.holds(x) & ~is_spared) | (sum_last((x < low) | (x > high), support.rank) > 0)
