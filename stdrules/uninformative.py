"""f(out) = 1."""

import math

from mprules import Stochastic, define_average_energy, define_factor_node, define_message_update_rule, domains
from mprules.distributions import Distribution, Flat, Value


@define_factor_node(
    type=Stochastic, interfaces=["out"], domains={"out": domains.real | domains.real_vector | domains.real_matrix}
)
def Uninformative() -> Flat:
    """An improper prior that says nothing."""
    return Flat()


@define_message_update_rule(Uninformative, "out", logscale=math.inf, batched=True)
def towards_out() -> Flat:
    return Flat()


@define_average_energy(Uninformative, q=["out"], batched=True)
def energy(_out: Distribution) -> Value:
    return 0.0
