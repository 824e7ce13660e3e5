"""f(out, shape, rate) = rate^shape out^(shape - 1) exp(-rate out) / Γ(shape).

`GammaShapeScale` is the same density with rate = 1 / scale.
"""

import numpy as np
from scipy.special import betaln

from mprules import Stochastic, define_average_energy, define_factor_node, define_message_update_rule, domains
from mprules.distributions import Gamma, GammaShapeRate, GammaShapeScale, InverseGamma, LogPdf, ScalarPointMass, Value
from mprules.distributions.elementwise import everywhere, log, log_gamma

from ._families import Positive

define_factor_node(
    type=Stochastic, interfaces=["out", "shape", "rate"], aliases={"shape": ["a", "alpha"], "rate": ["b", "beta"]}
)(GammaShapeRate)
define_factor_node(
    type=Stochastic, interfaces=["out", "shape", "scale"], aliases={"shape": ["a", "alpha"], "scale": ["theta"]}
)(GammaShapeScale)


def _log_likelihood_of_shape(shape: Value, slope: Value, count: Value, offset: Value) -> Value:
    return slope * shape - count * log_gamma(shape) + offset


def shape_likelihood(slope: Value, count: Value = 1.0, offset: Value = 0.0) -> LogPdf:
    """exp(slope * shape + offset) / Γ(shape)^count."""
    return LogPdf(_log_likelihood_of_shape, slope, count, offset, support=domains.positive, linear=True)


def gamma_energy(shape: Positive, log_product: Value, product: Value, log_out: Value) -> Value:
    """-E[log f], from the expectations of log(rate out), rate out and log out."""
    return shape.mean_log_gamma - shape.mean * log_product + product + log_out


@define_message_update_rule(GammaShapeRate, "out", q=["shape", "rate"], logscale=0, batched=True)
def towards_out(shape: Positive, rate: Positive) -> GammaShapeRate:
    return GammaShapeRate(shape.mean, rate.mean)


def _beta_prime(x: Value, shape: Value, rate_shape: Value, rate_rate: Value) -> Value:
    ratio = x / rate_rate
    return shape * np.log(ratio) - (shape + rate_shape) * np.log1p(ratio) - np.log(x) - betaln(shape, rate_shape)


@define_message_update_rule(GammaShapeRate, "out", m=["shape", "rate"], logscale=0, batched=True)
def predictive(shape: ScalarPointMass, rate: Gamma) -> LogPdf:
    rate.require_proper("predictive distribution")
    return LogPdf(_beta_prime, shape.value, rate.shape, rate.rate, support=domains.positive)


@define_message_update_rule(GammaShapeRate, "shape", q=["out", "rate"], logscale=0, batched=True)
def towards_shape(out: Positive, rate: Positive) -> LogPdf:
    return shape_likelihood(out.mean_log + rate.mean_log, offset=-out.mean_log - out.mean * rate.mean)


def rate_logscale(out: Positive, shape: Positive) -> Value:
    return shape.mean_log - 2 * out.mean_log


@define_message_update_rule(GammaShapeRate, "rate", q=["out", "shape"], logscale=rate_logscale, batched=True)
def towards_rate(out: Positive, shape: Positive) -> GammaShapeRate:
    return GammaShapeRate(shape.mean + 1, out.mean)


@define_average_energy(GammaShapeRate, q=["out", "shape", "rate"], batched=True)
def energy(out: Positive, shape: Positive, rate: Positive) -> Value:
    return gamma_energy(shape, out.mean_log + rate.mean_log, out.mean * rate.mean, out.mean_log)


@define_message_update_rule(GammaShapeScale, "out", q=["shape", "scale"], logscale=0, batched=True)
def towards_out_by_scale(shape: Positive, scale: Positive) -> GammaShapeScale:
    return GammaShapeScale(shape.mean, scale.harmonic_mean)


@define_message_update_rule(GammaShapeScale, "shape", q=["out", "scale"], logscale=0, batched=True)
def towards_shape_by_scale(out: Positive, scale: Positive) -> LogPdf:
    return shape_likelihood(out.mean_log - scale.mean_log, offset=-out.mean_log - out.mean * scale.mean_inverse)


def scale_logscale(_out: Positive, shape: Positive) -> Value:
    """For a shape of 1 or less, the message is improper."""
    return -log(shape.mean - 1) if everywhere(shape.mean > 1) else None


@define_message_update_rule(GammaShapeScale, "scale", q=["out", "shape"], logscale=scale_logscale, batched=True)
def towards_scale(out: Positive, shape: Positive) -> InverseGamma:
    return InverseGamma(shape.mean - 1, out.mean)


@define_average_energy(GammaShapeScale, q=["out", "shape", "scale"], batched=True)
def energy_by_scale(out: Positive, shape: Positive, scale: Positive) -> Value:
    return gamma_energy(shape, out.mean_log - scale.mean_log, out.mean * scale.mean_inverse, out.mean_log)
