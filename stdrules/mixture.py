"""out = inputs[switch], by belief propagation.

By default, and under `Selection`, that is all. Under `ModelComparison` the model behind an input exists only when the
switch picks it, so its evidence, the log scale of the message on that input, weighs that choice alone. A message's
total log scale is the rule's own plus all incoming ones, and so those rules take the inputs' back out of their own.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np

from mprules import (
    DefaultAlgorithm,
    Deterministic,
    Group,
    Scaled,
    define_dependencies,
    define_factor_node,
    define_message_update_rule,
)
from mprules.distributions import (
    Categorical,
    Distribution,
    Flat,
    MixtureDistribution,
    PointMass,
    ScalarPointMass,
    Value,
    VectorPointMass,
    overlap,
)
from mprules.distributions.elementwise import everywhere, log

from ._families import NUMBER_OR_VECTOR, Switch
from ._switch import SWITCH, average, by_class, pick, weights_of

Logscales = Mapping[str, Value]

_ROUNDING = 1e-12
"""A message with a log scale below this carries no data."""


@dataclass(frozen=True)
class Selection(DefaultAlgorithm):
    """Data behind an input is observed whichever way the switch falls.

    As the node's default, which the user has not chosen, it refuses data behind several inputs.
    """

    is_chosen: bool = True
    switches_evidence_off: ClassVar[bool] = False


@dataclass(frozen=True)
class ModelComparison(DefaultAlgorithm):
    """Each input is a rival model, and the data behind it counts only if the switch picks it."""


@define_factor_node(
    type=Deterministic,
    interfaces=["out", "switch", "inputs..."],
    domains={"out": NUMBER_OR_VECTOR, "switch": SWITCH, "inputs": NUMBER_OR_VECTOR},
    min_group_length=2,
    algorithm=Selection(is_chosen=False),
)
def Mixture(switch: Value, inputs: Sequence[Value]) -> Value:
    """The input that the switch picks."""
    if len(set(map(np.shape, inputs))) > 1:
        raise ValueError("the inputs must all have one shape")
    return pick(switch, inputs)


_selecting = partial(define_message_update_rule, Mixture, batched=True)
_comparing = partial(define_message_update_rule, Mixture, algorithm=ModelComparison, batched=True)


def _require_unambiguous(algorithm: DefaultAlgorithm, logscales: Logscales) -> None:
    with_data = sum(abs(scale) > _ROUNDING for scale in logscales["inputs"] if scale is not None)
    if not ((isinstance(algorithm, Selection) and algorithm.is_chosen) or everywhere(with_data < 2)):
        raise ValueError(
            "data lies behind several inputs of a Mixture, which can mean two things. Pass "
            "algorithm=stdrules.Selection() if all of it is observed whichever way the switch falls, or "
            "algorithm=stdrules.ModelComparison() if each input's data weighs that choice alone"
        )


def _log_weights(switch: Switch, inputs: Group[Distribution]) -> Value:
    return log(weights_of(switch, len(inputs)).T)


def _log_fits(out: Distribution, inputs: Group[Distribution], but: int | None = None) -> Value:
    return by_class([0.0 if j == but or each is None else overlap(out, each) for j, each in enumerate(inputs)])


def _out_or_nothing(out: Distribution, log_weights: Value, k: int) -> Scaled[MixtureDistribution]:
    """If the switch picks input k, it is out; if it picks another, nothing is learnt about it."""
    elsewhere = np.logaddexp.reduce(np.delete(log_weights, k, axis=-1), axis=-1)
    weights, log_total = Categorical.normalise_logs(by_class([log_weights[..., k], elsewhere]))
    return Scaled(MixtureDistribution(weights, [out, Flat()]), log_total)


@_selecting("out", m=["switch", "inputs..."], logscale=0)
def towards_out(
    switch: Switch, inputs: Group[Distribution], *, algorithm: DefaultAlgorithm, logscales: Logscales
) -> MixtureDistribution:
    _require_unambiguous(algorithm, logscales)
    return MixtureDistribution(Categorical.from_natural(_log_weights(switch, inputs)), inputs.selected)


@_selecting("out", m=["switch", "inputs..."], logscale=0)
@_comparing("out", m=["switch", "inputs..."], logscale=0)
def known_choice(switch: ScalarPointMass | VectorPointMass, inputs: Group[PointMass]) -> PointMass:
    rank = inputs.selected[0].support.rank
    return PointMass.of_rank(rank, average(switch, [each.value for each in inputs.selected], rank))


@_selecting("switch", m=["out", "inputs..."])
def towards_switch(
    out: Distribution, inputs: Group[Distribution], *, algorithm: DefaultAlgorithm, logscales: Logscales
) -> Scaled[Categorical]:
    _require_unambiguous(algorithm, logscales)
    return Scaled(*Categorical.normalise_logs(_log_fits(out, inputs)))


# Other algorithms get the log scale of input k too, which `ModelComparison` needs.
define_dependencies(Mixture, "inputs[k]", m=["out", "switch", "inputs..."], algorithm=DefaultAlgorithm)
define_dependencies(Mixture, "inputs[k]", m=["out", "switch", "inputs[!k]"], algorithm=Selection)


@_selecting("inputs[k]", m=["out", "switch", "inputs..."])
@_selecting("inputs[k]", m=["out", "switch", "inputs[!k]"], algorithm=Selection)
def towards_input(
    out: Distribution,
    switch: Switch,
    inputs: Group[Distribution],
    *,
    k: int,
    algorithm: DefaultAlgorithm,
    logscales: Logscales,
) -> Scaled[MixtureDistribution]:
    _require_unambiguous(algorithm, logscales)
    return _out_or_nothing(out, _log_weights(switch, inputs) + _log_fits(out, inputs, but=k), k)


def _evidence(logscales: Logscales) -> Value:
    for j, scale in enumerate(logscales["inputs"]):
        if scale is None or not everywhere(abs(scale) < math.inf):
            raise ValueError(
                f"Mixture weighs inputs[{j}] by its log scale, but that is {scale}; use exact rules before it"
            )
    return by_class(list(logscales["inputs"]))


@_comparing("out", m=["switch", "inputs..."])
def average_of_models(
    switch: Switch, inputs: Group[Distribution], *, logscales: Logscales
) -> Scaled[MixtureDistribution]:
    evidence = _evidence(logscales)
    weights, log_total = Categorical.normalise_logs(_log_weights(switch, inputs) + evidence)
    return Scaled(MixtureDistribution(weights, inputs.selected), log_total - evidence.sum(-1))


@_comparing("switch", m=["out", "inputs..."])
def odds_of_models(out: Distribution, inputs: Group[Distribution], *, logscales: Logscales) -> Scaled[Categorical]:
    evidence = _evidence(logscales)
    message, log_total = Categorical.normalise_logs(evidence + _log_fits(out, inputs))
    return Scaled(message, log_total - evidence.sum(-1))


@_comparing("inputs[k]", m=["out", "switch", "inputs..."])
def towards_model(
    out: Distribution, switch: Switch, inputs: Group[Distribution], *, k: int, logscales: Logscales
) -> MixtureDistribution:
    """Of the message on its own edge it needs only the log scale."""
    log_weights = _log_weights(switch, inputs) + _evidence(logscales) + _log_fits(out, inputs, but=k)
    return _out_or_nothing(out, log_weights, k).value
