"""f(out, n, p) = C(n, out) p^out (1 - p)^(n - out), for a known n."""

import numpy as np

from mprules import Condition, Scaled, Stochastic, define_average_energy, define_factor_node, define_message_update_rule
from mprules.distributions import Beta, BetaBinomial, Binomial, PointMass, Value
from mprules.distributions.elementwise import log_choose, weighted

from .bernoulli import Probability

_WITHIN_TRIALS = Condition("a Binomial's count cannot exceed its trials", lambda out, n: out <= n)

define_factor_node(type=Stochastic, interfaces=["out", "n", "p"], conditions=[_WITHIN_TRIALS])(Binomial)


@define_message_update_rule(Binomial, "out", m=["n", "p"], logscale=0, batched=True)
def towards_out(n: PointMass, p: PointMass) -> Binomial:
    return Binomial(n.value, p.value)


@define_message_update_rule(Binomial, "out", m=["n", "p"], logscale=0, batched=True)
def predictive(n: PointMass, p: Beta) -> BetaBinomial:
    p.require_proper("predictive distribution")
    return BetaBinomial(n.value, p.a, p.b)


@define_message_update_rule(Binomial, "p", q=["out", "n"], batched=True)
def towards_p(out: PointMass, n: PointMass) -> Scaled[Beta]:
    _WITHIN_TRIALS.check(out, n)
    return Scaled(Beta(1 + out.value, 1 + n.value - out.value), -np.log1p(n.value))


@define_average_energy(Binomial, q=["out", "n", "p"], batched=True)
def energy(out: PointMass, n: PointMass, p: Probability) -> Value:
    _WITHIN_TRIALS.check(out, n)
    successes, failures, log_ways = out.value, n.value - out.value, log_choose(n.value, out.value)
    return -log_ways - weighted(successes, p.mean_log) - weighted(failures, p.mean_log_complement)
