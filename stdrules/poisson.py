"""f(out, rate) = rate^out exp(-rate) / out!."""

from mprules import Stochastic, define_average_energy, define_factor_node, define_message_update_rule
from mprules.distributions import Gamma, GammaShapeRate, NegativeBinomial, PointMass, Poisson, ScalarPointMass, Value
from mprules.distributions.elementwise import exp

from ._families import Positive

define_factor_node(type=Stochastic, interfaces=["out", "rate"])(Poisson)


@define_message_update_rule(Poisson, "out", q=["rate"], logscale=0, batched=True)
def towards_out(rate: Positive) -> Poisson:
    return Poisson(rate.value if isinstance(rate, PointMass) else exp(rate.mean_log))


@define_message_update_rule(Poisson, "out", m=["rate"], logscale=0, batched=True)
def predictive(rate: Gamma) -> NegativeBinomial:
    rate.require_proper("predictive distribution")
    return NegativeBinomial(rate.shape, rate.rate)


@define_message_update_rule(Poisson, "rate", q=["out"], logscale=0, batched=True)
def towards_rate(out: Poisson | ScalarPointMass) -> GammaShapeRate:
    return GammaShapeRate(out.mean + 1, 1.0)


@define_average_energy(Poisson, q=["out", "rate"], batched=True)
def energy(out: Poisson | ScalarPointMass, rate: Positive) -> Value:
    return rate.mean - out.mean * rate.mean_log + out.mean_log_factorial
