"""f(out, a, b) = 1 / (b - a) for out between a and b."""

from mprules import Stochastic, define_average_energy, define_factor_node, define_message_update_rule
from mprules.distributions import Beta, LogPdf, ScalarPointMass, Uniform, Value

define_factor_node(type=Stochastic, interfaces=["out", "a", "b"])(Uniform)


@define_message_update_rule(Uniform, "out", q=["a", "b"], logscale=0, batched=True)
def towards_out(a: ScalarPointMass, b: ScalarPointMass) -> Uniform:
    Uniform.check_together(a.value, b.value)
    return Uniform.unvalidated(a.value, b.value)


@define_average_energy(Uniform, q=["out", "a", "b"], batched=True)
def energy(out: Uniform | Beta | LogPdf | ScalarPointMass, a: ScalarPointMass, b: ScalarPointMass) -> Value:
    return towards_out(a, b).cross_entropy(out)
