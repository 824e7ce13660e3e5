"""f(out, p) = p^out (1 - p)^(1 - out)."""

import math
from typing import TypeAlias

import numpy as np

from mprules import Stochastic, define_average_energy, define_factor_node, define_message_update_rule, domains
from mprules.distributions import (
    Bernoulli,
    Beta,
    Categorical,
    LogPdf,
    NoClosedFormError,
    ScalarPointMass,
    Uniform,
    Value,
)
from mprules.distributions.elementwise import everywhere, weighted

from ._families import Binary

Probability: TypeAlias = Beta | LogPdf | ScalarPointMass

define_factor_node(type=Stochastic, interfaces=["out", "p"], aliases={"p": ["theta"]})(Bernoulli)


@define_message_update_rule(Bernoulli, "out", m=["p"], logscale=0, batched=True)
def towards_out(p: Probability | Uniform) -> Bernoulli:
    if isinstance(p, Uniform) and not everywhere((p.a >= 0) & (p.b <= 1)):
        raise NoClosedFormError(f"a Bernoulli's p lies between 0 and 1, but its message is {p!r}")
    return Bernoulli.of_mean(p)


@define_message_update_rule(Bernoulli, "out", q=["p"], batched=True)
def towards_out_from_marginal(p: Beta | LogPdf) -> Bernoulli:
    return Bernoulli.from_natural(p.mean_log - p.mean_log_complement)


@define_message_update_rule(Bernoulli, "p", q=["out"], logscale=-math.log(2), batched=True)
def towards_p(out: Binary | Categorical) -> Beta:
    if out.event_shape not in ((), (2,)):
        raise NoClosedFormError(f"a Bernoulli's output has two classes, but its marginal is {out!r}")
    ones = out.p[..., 1] if isinstance(out, Categorical) else out.mean
    return Beta(1 + ones, 2 - ones)


def _log_agreement(p: Value, one: Value, zero: Value) -> Value:
    return np.log(one * p + zero * (1 - p))


@define_message_update_rule(Bernoulli, "p", m=["out"], logscale=0, batched=True)
def towards_p_from_message(out: Bernoulli) -> LogPdf:
    return LogPdf(_log_agreement, out.p, out.complement, support=domains.unit_interval)


@define_average_energy(Bernoulli, q=["out", "p"], batched=True)
def energy(out: Binary, p: Probability) -> Value:
    return -weighted(out.mean, p.mean_log) - weighted(out.complement, p.mean_log_complement)
