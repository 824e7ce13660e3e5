"""A variable of two classes as 0 or 1, and as a one-hot vector. A model puts these nodes in where it needs them."""

from mprules import Deterministic, define_conversion, define_factor_node, define_message_update_rule, domains
from mprules.distributions import Bernoulli, Categorical, ScalarPointMass, Value, VectorPointMass, convert


@define_conversion
@define_factor_node(
    type=Deterministic, interfaces=["out", "in"], domains={"out": domains.binary, "in": domains.one_hot(2)}
)
def AsBinary(x: Value) -> Value:
    """1 for the second class."""
    return x[1]


@define_conversion
@define_factor_node(
    type=Deterministic, interfaces=["out", "in"], domains={"out": domains.one_hot(2), "in": domains.binary}
)
def AsOneHot(x: Value) -> Value:
    """The second class for 1."""
    return [1 - x, x]


@define_message_update_rule(AsBinary, "out", m=["in"], logscale=0, batched=True)
@define_message_update_rule(AsOneHot, "in", m=["out"], logscale=0, batched=True)
def to_binary(other: Categorical | Bernoulli | VectorPointMass) -> Bernoulli | ScalarPointMass:
    return (
        ScalarPointMass.unvalidated(other.value.T[1])
        if isinstance(other, VectorPointMass)
        else convert(other, Bernoulli)
    )


@define_message_update_rule(AsOneHot, "out", m=["in"], logscale=0, batched=True)
@define_message_update_rule(AsBinary, "in", m=["out"], logscale=0, batched=True)
def to_one_hot(other: Categorical | Bernoulli | ScalarPointMass) -> Categorical | VectorPointMass:
    if isinstance(other, ScalarPointMass):
        return VectorPointMass.unvalidated(other.probabilities)
    return convert(other, Categorical)
