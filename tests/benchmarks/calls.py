"""A warm `call_message_update_rule`, in multipledispatch calls of a function with the same body. The goal is 10."""

from timeit import repeat

from multipledispatch import Dispatcher

from mprules import Deterministic, Group, Stochastic, call_message_update_rule, define_factor_node, domains
from mprules import define_message_update_rule as message
from mprules.distributions import Gamma, GammaShapeRate, NormalMeanVariance, PointMass, UnivariateNormal

GOAL = 10
X, TAU, POINT = NormalMeanVariance(1.0, 2.0), GammaShapeRate(2.0, 3.0), PointMass(2.0)


@define_factor_node(type=Stochastic, interfaces=["out", "mean", "precision"], domains={"precision": domains.positive})
class Noisy: ...


@define_factor_node(type=Deterministic, interfaces=["out", "in..."], function=sum)
class Sum: ...


# The bodies do nothing, so the figures are those of dispatch alone.
@message(Noisy, "out", m=["mean"], q=["precision"])
def towards_out(mean: UnivariateNormal, precision: Gamma | PointMass) -> UnivariateNormal:
    return mean


@message(Sum, "in[k]", m=["out", "in[!k]"])
def towards_term(out: UnivariateNormal, others: Group[UnivariateNormal]) -> UnivariateNormal:
    return out


@message(Noisy, "mean", m=["out"], q=["precision"])
def with_a_service(out: UnivariateNormal, precision: Gamma, *, matrix_correction) -> UnivariateNormal:
    return out


dispatched = Dispatcher("towards_out")
dispatched.add((UnivariateNormal, Gamma), towards_out)

CALLS = {
    "a message and a marginal": lambda: call_message_update_rule(Noisy, "out", m={"mean": X}, q={"precision": TAU}),
    "a point mass, swapped": lambda: call_message_update_rule(Noisy, "out", m={"mean": X, "precision": POINT}),
    "a group of three": lambda: call_message_update_rule(Sum, "in[1]", m={"out": X, "in": [X, None, X]}),
    "a service": lambda: call_message_update_rule(Noisy, "mean", m={"out": X}, q={"precision": TAU}),
}


def microseconds(call):
    return min(repeat(call, number=2000, repeat=50)) / 2000 * 1e6


if __name__ == "__main__":
    for name, call in CALLS.items():
        unit, ours = microseconds(lambda: dispatched(X, TAU)), microseconds(call)
        print(f"{name:26} {ours:5.2f} us = {ours / unit:4.1f} multipledispatch calls (goal {GOAL})")
