"""f(out, switch, shape, rate) = Π Gamma(out | shape[k], rate[k])^switch[k].

Under mean-field, component k is a gamma node whose messages are raised to the power P(switch = k).
"""

from collections.abc import Sequence

from mprules import (
    Group,
    Scaled,
    Stochastic,
    define_average_energy,
    define_factor_node,
    define_message_update_rule,
    domains,
)
from mprules.distributions import Categorical, GammaShapeRate, LogPdf, Value

from . import gamma
from ._families import Positive, Switch
from ._switch import SWITCH, average, from_energies, pick


@define_factor_node(
    type=Stochastic,
    interfaces=["out", "switch", "shape...", "rate..."],
    domains={"out": domains.positive, "switch": SWITCH, "shape": domains.positive, "rate": domains.positive},
    aliases={"shape": ["a"], "rate": ["b"]},
    matched_groups=[("shape", "rate")],
    min_group_length=2,
    factorisation="mean-field",
)
def GammaMixture(switch: Value, shape: Sequence[Value], rate: Sequence[Value]) -> GammaShapeRate:
    """The gamma that the switch picks."""
    return GammaShapeRate(pick(switch, shape), pick(switch, rate))


@define_message_update_rule(GammaMixture, "out", q=["switch", "shape...", "rate..."], logscale=0, batched=True)
def towards_out(switch: Switch, shape: Group[Positive], rate: Group[Positive]) -> GammaShapeRate:
    shapes, rates = [a.mean for a in shape.selected], [b.mean for b in rate.selected]
    return GammaShapeRate(average(switch, shapes), average(switch, rates))


@define_message_update_rule(GammaMixture, "shape[k]", q=["out", "switch", "rate[k]"], batched=True)
def towards_shape(out: Positive, switch: Switch, rate: Positive, *, k: int) -> LogPdf:
    weight = switch.probabilities.T[k]
    return gamma.shape_likelihood(weight * (out.mean_log + rate.mean_log), count=weight)


@define_message_update_rule(GammaMixture, "rate[k]", q=["out", "switch", "shape[k]"], batched=True)
def towards_rate(out: Positive, switch: Switch, shape: Positive, *, k: int) -> GammaShapeRate:
    weight = switch.probabilities.T[k]
    return GammaShapeRate(1 + weight * shape.mean, weight * out.mean)


def _energies(out: Positive, shape: Group[Positive], rate: Group[Positive]) -> list[Value]:
    return [gamma.energy(out, a, b) for a, b in zip(shape.selected, rate.selected, strict=True)]


@define_message_update_rule(GammaMixture, "switch", q=["out", "shape...", "rate..."], batched=True)
def towards_switch(out: Positive, shape: Group[Positive], rate: Group[Positive]) -> Scaled[Categorical]:
    return from_energies(_energies(out, shape, rate))


@define_average_energy(GammaMixture, q=["out", "switch", "shape...", "rate..."], batched=True)
def energy(out: Positive, switch: Switch, shape: Group[Positive], rate: Group[Positive]) -> Value:
    return average(switch, _energies(out, shape, rate))
