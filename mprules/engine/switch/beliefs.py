"""What a switched node forms from its components: mixtures, class distributions and joints."""

from collections.abc import Sequence
from functools import reduce
from typing import Any, Self

import numpy as np

from mprules.distributions import (
    Bernoulli,
    Categorical,
    Composite,
    Contingency,
    Distribution,
    MatrixPointMass,
    MixtureDistribution,
    Value,
    VectorPointMass,
    prod,
)
from mprules.distributions.elementwise import weighted
from mprules.engine.batch.plate_values import FLAT, as_value
from mprules.tracing import lifted


class SwitchJoint(Composite):
    """The joint of the switches and the output: the components' probabilities, and the output given each."""

    __slots__ = ()

    def entropy(self) -> Value:
        switch, *outputs = self._parts
        return switch.entropy() + sum(map(weighted, switch.p.T, (each.entropy() for each in outputs)))


class ComponentOutputs(Composite):
    """Each component's message to the output, with its log scale. Those of classes are also the columns of a table."""

    __slots__ = ()

    @classmethod
    def of(cls, outputs: Sequence[tuple[Distribution, Value]]) -> Self:
        table = class_table(outputs)
        whole = Composite(MatrixPointMass.unvalidated(table[0]), as_value(table[1])) if table else FLAT
        scales = VectorPointMass.unvalidated(np.array([scale for _, scale in outputs], float))
        return cls(whole, scales, *(message for message, _ in outputs))

    @property
    def table(self) -> tuple[Value, Value] | None:
        whole = self._parts[0]
        return None if whole is FLAT else (whole.parts[0].value, whole.parts[1].value)

    def of_component(self, component: int) -> tuple[Distribution, Value]:
        return self._parts[2 + component], self._parts[1].value[component]


def class_table(outputs: Sequence[tuple[Distribution, Value]]) -> tuple[Value, Value] | None:
    """Messages with log scales as columns with a common one, if they are classes that a batch shares."""
    columns: Any
    columns, scales = zip(*outputs, strict=True)
    if not all(isinstance(each, Categorical) and each.batch_size is None for each in columns):
        return None
    if any(map(np.ndim, scales)):
        return None
    logs = side_by_side(scales)
    return side_by_side([each.p for each in columns]) * np.exp(logs - (peak := logs.max())), peak


def side_by_side(values: Sequence[Value]) -> Value:
    """One number for each class or component, as a vector."""
    return lifted(np.array(np.broadcast_arrays(*values))).T


def class_distribution(logs: Value, is_binary: bool) -> tuple[Distribution, Value]:
    """The distribution proportional to exp(logs), and the logarithm of their sum."""
    message, log_total = Categorical.normalise_logs(logs)
    return Bernoulli.from_natural(logs.T[1] - logs.T[0]) if is_binary else message, log_total


def mixture(log_weights: Sequence[Value], components: Sequence[Any]) -> tuple[Distribution, Value]:
    """Normalised, with the logarithm of the weights' sum. A mixture of class distributions is one itself."""
    if _are_classes(components):
        logs = reduce(np.logaddexp, _weighted_logs(log_weights, components))
        return class_distribution(logs, is_binary=not components[0].event_shape)
    switch, log_total = Categorical.normalise_logs(side_by_side(log_weights))
    return MixtureDistribution(switch, components), log_total


def class_joint(log_weights: Sequence[Value], components: Sequence[Any], message: Any) -> Contingency:
    """A row for each class of the output, on which `message` arrives, and a column for each component."""
    columns = np.broadcast_arrays(*_weighted_logs(log_weights, components))
    logs = np.array([(each + message.log_probabilities).T for each in columns]).T
    return Contingency.from_natural(logs)


def product(messages: Sequence[Distribution]) -> Distribution:
    return reduce(prod, messages)


def _are_classes(components: Sequence[Any]) -> bool:
    return all(isinstance(each, Bernoulli | Categorical) for each in components)


def _weighted_logs(log_weights: Sequence[Value], components: Sequence[Any]) -> list[Value]:
    def added(log_weight: Value, logs: Value) -> Value:
        """With a batch's axis contiguous, or numpy would loop over a few classes at a time."""
        return (np.atleast_2d(logs).T + log_weight).T if np.ndim(log_weight) else logs + log_weight

    return [added(weight, each.log_probabilities) for weight, each in zip(log_weights, components, strict=True)]
