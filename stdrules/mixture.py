"""out = inputs[switch], by belief propagation: a choice between models.

The model behind an input exists only when the switch picks it, so its evidence, the log scale of the message on
that input, weighs that choice alone. A message's total log scale is the rule's own plus all incoming ones, and so
each rule here takes the inputs' back out of its own.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from mprules import (
    Deterministic,
    Group,
    Scaled,
    define_dependencies,
    define_factor_node,
    define_message_update_rule,
)
from mprules.distributions import Categorical, Distribution, Flat, MixtureDistribution, Value, overlap
from mprules.distributions.elementwise import everywhere, log

from ._families import NUMBER_OR_VECTOR, Switch
from ._switch import SWITCH, by_class, pick, weights_of


@define_factor_node(
    type=Deterministic,
    interfaces=["out", "switch", "inputs..."],
    domains={"out": NUMBER_OR_VECTOR, "switch": SWITCH, "inputs": NUMBER_OR_VECTOR},
    min_group_length=2,
)
def Mixture(switch: Value, inputs: Sequence[Value]) -> Value:
    """The input that the switch picks."""
    if len(set(map(np.shape, inputs))) > 1:
        raise ValueError("the inputs must all have one shape")
    return pick(switch, inputs)


def _evidence(logscales: Mapping[str, Value]) -> list[Value]:
    found = list(logscales["inputs"])
    for j, scale in enumerate(found):
        if scale is None or not everywhere(abs(scale) < math.inf):
            raise ValueError(
                f"Mixture weighs inputs[{j}] by its log scale, but that is {scale}; use exact rules before it"
            )
    return found


def _log_weights(switch: Switch, evidence: Sequence[Value]) -> Value:
    return log(weights_of(switch, len(evidence)).T) + by_class(evidence)


@define_message_update_rule(Mixture, "out", m=["switch", "inputs..."], batched=True)
def towards_out(
    switch: Switch, inputs: Group[Distribution], *, logscales: Mapping[str, Value]
) -> Scaled[MixtureDistribution]:
    evidence = _evidence(logscales)
    weights, log_total = Categorical.normalise_logs(_log_weights(switch, evidence))
    return Scaled(MixtureDistribution(weights, inputs.selected), log_total - sum(evidence))


@define_message_update_rule(Mixture, "switch", m=["out", "inputs..."], batched=True)
def towards_switch(
    out: Distribution, inputs: Group[Distribution], *, logscales: Mapping[str, Value]
) -> Scaled[Categorical]:
    evidence = _evidence(logscales)
    fits = [overlap(out, each) for each in inputs.selected]
    message, log_total = Categorical.normalise_logs(by_class(evidence) + by_class(fits))
    return Scaled(message, log_total - sum(evidence))


define_dependencies(Mixture, "inputs[k]", m=["out", "switch", "inputs..."])


@define_message_update_rule(Mixture, "inputs[k]", m=["out", "switch", "inputs..."], batched=True)
def towards_input(
    out: Distribution, switch: Switch, inputs: Group[Distribution], *, k: int, logscales: Mapping[str, Value]
) -> MixtureDistribution:
    """If the switch picks this input, it is out; if it picks another, nothing is learnt about it.

    Of the message on its own edge it needs only the log scale.
    """
    fits = [0.0 if j == k else overlap(out, each) for j, each in enumerate(inputs.selected)]
    log_weights = _log_weights(switch, _evidence(logscales)) + by_class(fits)
    elsewhere = np.logaddexp.reduce(np.delete(log_weights, k, axis=-1), axis=-1)
    return MixtureDistribution(Categorical.from_natural(by_class([log_weights[..., k], elsewhere])), [out, Flat()])
