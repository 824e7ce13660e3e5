"""f(out, df, V) = det(out)^((df - d - 1) / 2) exp(-tr(V⁻¹ out) / 2) / (det(2 V)^(df / 2) Γ_d(df / 2))."""

from mprules import Stochastic, define_average_energy, define_factor_node, define_message_update_rule
from mprules.distributions import InverseWishart, NoClosedFormError, ScalarPointMass, Value, Wishart, linalg
from mprules.distributions.elementwise import everywhere

from ._families import Definite

define_factor_node(type=Stochastic, interfaces=["out", "df", "scale"], aliases={"df": ["nu"]})(Wishart)


def degrees_of_freedom(df: ScalarPointMass, d: int) -> Value:
    if not everywhere(df.value > d - 1):
        raise NoClosedFormError(f"df must be above {d - 1} for {d}x{d} matrices, but is {df!r}")
    return df.value


@define_message_update_rule(Wishart, "out", q=["df", "scale"], logscale=0, batched=True)
def towards_out(df: ScalarPointMass, scale: Definite) -> Wishart:
    return Wishart(degrees_of_freedom(df, scale.dimension), scale.harmonic_mean)


def scale_logscale(out: Definite, df: ScalarPointMass) -> Value:
    """The ratio of f to the message, here at V = out."""
    message = towards_scale(out, df)
    return -energy(out, df, out) + message.cross_entropy(out) if message.is_proper else None


@define_message_update_rule(Wishart, "scale", q=["out", "df"], logscale=scale_logscale, batched=True)
def towards_scale(out: Definite, df: ScalarPointMass) -> InverseWishart:
    return InverseWishart(degrees_of_freedom(df, out.dimension) - out.dimension - 1, out.mean)


@define_average_energy(Wishart, q=["out", "df", "scale"], batched=True)
def energy(out: Definite, df: ScalarPointMass, scale: Definite) -> Value:
    """The energy at V = E[V⁻¹]⁻¹, with log det V put right."""
    logdet_gap = scale.mean_logdet - linalg.logdet(scale.harmonic_mean)
    return towards_out(df, scale).cross_entropy(out) + df.value / 2 * logdet_gap
