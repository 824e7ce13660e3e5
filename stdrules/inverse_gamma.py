"""f(out, shape, scale) = scale^shape out^(-shape - 1) exp(-scale / out) / Γ(shape)."""

from mprules import Stochastic, define_average_energy, define_factor_node, define_message_update_rule
from mprules.distributions import Beta, GammaShapeRate, InverseGamma, LogPdf, Value

from ._families import Positive
from .gamma import gamma_energy, shape_likelihood

define_factor_node(
    type=Stochastic, interfaces=["out", "shape", "scale"], aliases={"shape": ["a", "alpha"], "scale": ["theta"]}
)(InverseGamma)


@define_message_update_rule(InverseGamma, "out", q=["shape", "scale"], logscale=0, batched=True)
def towards_out(shape: Positive | Beta, scale: Positive | Beta) -> InverseGamma:
    return InverseGamma(shape.mean, scale.mean)


@define_message_update_rule(InverseGamma, "shape", q=["out", "scale"], logscale=0, batched=True)
def towards_shape(out: Positive, scale: Positive) -> LogPdf:
    return shape_likelihood(scale.mean_log - out.mean_log, offset=-out.mean_log - scale.mean * out.mean_inverse)


def scale_logscale(_out: Positive, shape: Positive) -> Value:
    return shape.mean_log


@define_message_update_rule(InverseGamma, "scale", q=["out", "shape"], logscale=scale_logscale, batched=True)
def towards_scale(out: Positive, shape: Positive) -> GammaShapeRate:
    return GammaShapeRate(shape.mean + 1, out.mean_inverse)


@define_average_energy(InverseGamma, q=["out", "shape", "scale"], batched=True)
def energy(out: Positive, shape: Positive, scale: Positive) -> Value:
    return gamma_energy(shape, scale.mean_log - out.mean_log, scale.mean * out.mean_inverse, out.mean_log)
