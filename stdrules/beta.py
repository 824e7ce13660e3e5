"""f(out, a, b) = out^(a - 1) (1 - out)^(b - 1) / B(a, b)."""

from scipy.special import betaln

from mprules import Stochastic, define_average_energy, define_factor_node, define_message_update_rule, domains
from mprules.distributions import Beta, LogPdf, ScalarPointMass, Value

from ._families import Positive

define_factor_node(type=Stochastic, interfaces=["out", "a", "b"], aliases={"a": ["alpha"], "b": ["beta"]})(Beta)


@define_message_update_rule(Beta, "out", q=["a", "b"], logscale=0, batched=True)
def towards_out(a: Positive, b: Positive) -> Beta:
    return Beta(a.mean, b.mean)


def _log_density(own: Value, other: Value, own_log: Value, other_log: Value) -> Value:
    return (own - 1) * own_log + (other - 1) * other_log - betaln(own, other)


@define_message_update_rule(Beta, "a", q=["out", "b"], logscale=0, batched=True)
def towards_a(out: Beta | LogPdf | ScalarPointMass, b: ScalarPointMass) -> LogPdf:
    return LogPdf(_log_density, b.value, out.mean_log, out.mean_log_complement, support=domains.positive)


@define_message_update_rule(Beta, "b", q=["out", "a"], logscale=0, batched=True)
def towards_b(out: Beta | LogPdf | ScalarPointMass, a: ScalarPointMass) -> LogPdf:
    return LogPdf(_log_density, a.value, out.mean_log_complement, out.mean_log, support=domains.positive)


@define_average_energy(Beta, q=["out", "a", "b"], batched=True)
def energy(out: Beta | LogPdf | ScalarPointMass, a: ScalarPointMass, b: ScalarPointMass) -> Value:
    return Beta(a.value, b.value).cross_entropy(out)
