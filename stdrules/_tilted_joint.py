"""The exact joint of a deterministic node's inputs, where no family holds it."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from mprules.distributions import Composite, Distribution, FactorizedCluster, PointMass, Value, prod

from ._families import Binary


class _TiltedJoint(Composite):
    """The messages on the inputs, times that on the output at their function, over the integral of all these."""

    __slots__ = ("_function",)

    def __init__(self, function: Callable[..., Value], *parts: Distribution) -> None:
        self._function = function
        super().__init__(*parts)

    @property
    def structure(self) -> object:
        return super().structure, self._function

    @property
    def event_shape(self) -> tuple[int, ...]:
        return (len(self._unknown),) if self._unknown[1:] else self._unknown[0].event_shape

    @property
    def _unknown(self) -> list[Distribution]:
        return [each for each in self._parts[3:] if not isinstance(each, PointMass)]

    def logpdf(self, x: Value) -> Value:
        log_mass, _, out, *inputs = self._parts
        columns = iter(np.moveaxis(x, -1, 0) if self._unknown[1:] else [x])
        values = [each.value if isinstance(each, PointMass) else next(columns) for each in inputs]
        logs = sum(each.logpdf(value) for each, value in zip(inputs, values, strict=True))
        return logs + out.logpdf(self._function(*values)) - log_mass.value

    def entropy(self) -> Value:
        return self._parts[1].value


def tilted_joint(
    function: Callable[..., Value], out: Any, inputs: Mapping[str, Distribution], log_mass: Value, mean_log: Value
) -> Distribution:
    """`log_mass` is log ∫ of the messages' product, and `mean_log` the mean of that product's log under the joint."""
    numbers = (PointMass.of_rank(0, each) for each in (log_mass, log_mass - mean_log))
    joint = _TiltedJoint(function, *numbers, out, *inputs.values())
    known: dict[Any, Distribution] = {(name,): each for name, each in inputs.items() if isinstance(each, PointMass)}
    unknown = tuple(name for name in inputs if (name,) not in known)
    return FactorizedCluster(known | {unknown: joint} if unknown else known) if known else joint


def mean_log_of_bit(message: Binary, other: Distribution) -> Value:
    """The mean of log `message`, under the product of the two messages on a binary variable."""
    return 0.0 if isinstance(message, PointMass) else -message.cross_entropy(prod(message, other))
