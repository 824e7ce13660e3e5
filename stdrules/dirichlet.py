"""f(out, a) = Γ(Σ a[i]) Π out[i]^(a[i] - 1) / Γ(a[i]); for a `DirichletCollection`, the product over columns."""

from mprules import Stochastic, define_average_energy, define_factor_node, define_message_update_rule
from mprules.distributions import Dirichlet, DirichletCollection, MatrixPointMass, Value, VectorPointMass

define_factor_node(type=Stochastic, interfaces=["out", "a"], aliases={"a": ["alpha"]})(Dirichlet)
define_factor_node(type=Stochastic, interfaces=["out", "a"], aliases={"a": ["alpha"]})(DirichletCollection)


@define_message_update_rule(Dirichlet, "out", q=["a"], logscale=0, batched=True)
def towards_out(a: VectorPointMass) -> Dirichlet:
    return Dirichlet(a.value)


@define_average_energy(Dirichlet, q=["out", "a"], batched=True)
def energy(out: Dirichlet | VectorPointMass, a: VectorPointMass) -> Value:
    return Dirichlet(a.value).cross_entropy(out)


@define_message_update_rule(DirichletCollection, "out", q=["a"], logscale=0, batched=True)
def towards_columns(a: MatrixPointMass) -> DirichletCollection:
    return DirichletCollection(a.value)


@define_average_energy(DirichletCollection, q=["out", "a"], batched=True)
def energy_of_columns(out: DirichletCollection | MatrixPointMass, a: MatrixPointMass) -> Value:
    return DirichletCollection(a.value).cross_entropy(out)
