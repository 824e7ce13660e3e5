"""f(out, df, Ψ) = det(Ψ / 2)^(df / 2) det(out)^(-(df + d + 1) / 2) exp(-tr(Ψ out⁻¹) / 2) / Γ_d(df / 2)."""

from mprules import Stochastic, define_average_energy, define_factor_node, define_message_update_rule
from mprules.distributions import InverseWishart, ScalarPointMass, Value, Wishart, WishartInverseScale, linalg

from ._families import Definite
from .wishart import degrees_of_freedom

define_factor_node(type=Stochastic, interfaces=["out", "df", "scale"], aliases={"df": ["nu"]})(InverseWishart)


@define_message_update_rule(InverseWishart, "out", q=["df", "scale"], logscale=0, batched=True)
def towards_out(df: ScalarPointMass, scale: Definite) -> InverseWishart:
    return InverseWishart(degrees_of_freedom(df, scale.dimension), scale.mean)


def scale_logscale(out: Definite, df: ScalarPointMass) -> Value:
    """The ratio of f to the message, here at Ψ = out."""
    return -energy(out, df, out) + towards_scale(out, df).cross_entropy(out)


@define_message_update_rule(InverseWishart, "scale", q=["out", "df"], logscale=scale_logscale, batched=True)
def towards_scale(out: Definite, df: ScalarPointMass) -> Wishart:
    return WishartInverseScale(degrees_of_freedom(df, out.dimension) + out.dimension + 1, out.mean_inverse)


@define_average_energy(InverseWishart, q=["out", "df", "scale"], batched=True)
def energy(out: Definite, df: ScalarPointMass, scale: Definite) -> Value:
    """The energy at Ψ = E[Ψ], with log det Ψ put right."""
    logdet_gap = linalg.logdet(scale.mean) - scale.mean_logdet
    return towards_out(df, scale).cross_entropy(out) + df.value / 2 * logdet_gap
