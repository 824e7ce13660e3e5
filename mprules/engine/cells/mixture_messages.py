"""An exact rule is linear in each message that it reads, so one that takes a mixture's components takes the mixture."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from mprules.distributions import Categorical, MixtureDistribution
from mprules.rules.spec.group import Group
from mprules.rules.spec.rule import Scaled

_MOST_COMPONENTS = 256
"""Along a chain their number may double at every step."""


class NotLinear(Exception):
    """A rule cannot be applied component by component."""


def over_components(
    scaled: Callable[[list[Any]], Scaled[Any]], values: list[Any], messages: Sequence[int]
) -> Scaled[Any]:
    """The mixture of the messages that `scaled` gives for each component of the mixtures among the `messages`."""
    cases = []
    for case in _cases(values, messages, 0.0):
        cases.append(case)
        if len(cases) > _MOST_COMPONENTS:
            raise NotLinear
    if cases[0][1] is values:
        raise NotLinear
    results = [scaled(each) for _, each in cases]
    logs = [log_weight + result.logscale for (log_weight, _), result in zip(cases, results, strict=True)]
    weights, log_total = Categorical.normalise_logs(np.stack(np.broadcast_arrays(*logs), -1))
    return Scaled(MixtureDistribution(weights, [result.value for result in results]), log_total)


def _cases(values: list[Any], messages: Sequence[int], log_weight: Any) -> Iterator[tuple[Any, list[Any]]]:
    """Each way to put a component in every mixture's place, with its log weight."""
    for i in messages:
        members = list(values[i]) if type(values[i]) is Group else [values[i]]
        for j, member in enumerate(members):
            if isinstance(member, MixtureDistribution):
                for weight, component in zip(member.log_weights.T, member.components, strict=True):
                    value = (
                        Group([*members[:j], component, *members[j + 1 :]]) if type(values[i]) is Group else component
                    )
                    yield from _cases([*values[:i], value, *values[i + 1 :]], messages, log_weight + weight)
                return
    yield log_weight, values
