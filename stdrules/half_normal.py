"""f(out, variance) = 2 exp(-out² / (2 variance)) / √(2π variance), for out ≥ 0."""

import math

from mprules import Stochastic, define_average_energy, define_factor_node, define_message_update_rule
from mprules.distributions import HalfNormal, InverseGamma, Value

from ._families import Positive
from ._residuals import normal_energy

define_factor_node(type=Stochastic, interfaces=["out", "variance"], aliases={"variance": ["v", "var"]})(HalfNormal)


@define_message_update_rule(HalfNormal, "out", q=["variance"], logscale=0, batched=True)
def towards_out(variance: Positive) -> HalfNormal:
    return HalfNormal(variance.harmonic_mean)


@define_message_update_rule(HalfNormal, "variance", q=["out"], batched=True)
def towards_variance(out: HalfNormal | Positive) -> InverseGamma:
    return InverseGamma(-0.5, (out.mean**2 + out.variance) / 2)


@define_average_energy(HalfNormal, q=["out", "variance"], batched=True)
def energy(out: HalfNormal | Positive, variance: Positive) -> Value:
    return normal_energy((out.mean**2 + out.variance) * variance.mean_inverse, -variance.mean_log) - math.log(2)
