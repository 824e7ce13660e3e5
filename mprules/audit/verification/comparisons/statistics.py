"""The statistics whose expectations fix a distribution within its family."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from mprules.audit.verification.comparisons.fit_parameters import sufficient_statistics
from mprules.distributions import ExponentialFamily
from mprules.numerics.adapters import is_proper, lists_parameters, log_density
from mprules.numerics.tables import Array

_STEP = 1e-5


def statistics_of(member: Any) -> Callable[[Array], Array] | None:
    """A function from rows of values to rows of statistics, if the class tells what its parameters are."""
    if isinstance(member, ExponentialFamily):
        return partial(sufficient_statistics, member)
    is_plain = lists_parameters(type(member)) and not any(np.ndim(param) for param in member.params)
    return partial(_scores, member) if is_plain and is_proper(member) else None


def _scores(member: Any, values: Array) -> Array:
    """The log-density's derivative by each parameter. These span the sufficient statistics, where there are any."""

    def logs(index: int, sign: int) -> Array:
        params = [p + sign * _STEP * (abs(p) or 1) * (i == index) for i, p in enumerate(member.params)]
        return log_density(member.with_params(*params), values.reshape(-1, *member.event_shape))

    return np.column_stack([(logs(index, 1) - logs(index, -1)) / _STEP for index in range(len(member.params))])
