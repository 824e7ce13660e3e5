# %% [markdown]
# # A deterministic node with a group
#
# Five bits cross a noisy line, and the sender promises that an even number of them are ones. A parity node uses that
# promise to correct an error. It takes any number of bits, so its input is a group.
#
# ## Declare the node
#
# A deterministic node is a function from its inputs' values to its output. Three dots make `bits` a group, which the
# function gets as one sequence.

# %%
import itertools
import math

import numpy as np

from mprules import (
    Deterministic,
    Group,
    Model,
    call_message_update_rule,
    define_factor_node,
    define_message_update_rule,
    domains,
    infer,
)
from mprules.distributions import PointMass
from stdrules import Bernoulli


@define_factor_node(
    type=Deterministic,
    interfaces=["out", "bits..."],
    domains={"out": domains.binary, "bits": domains.binary},
    min_group_length=2,
)
def parity(bits):
    """1 if an odd number of the bits are ones."""
    return sum(bits) % 2


# %% [markdown]
# ## Write its rules
#
# Call `1 - 2 p` the bias of a bit that is 1 with the probability p. The biases of independent bits multiply to give the
# bias of their parity. Each bit is in turn the parity of `out` and the other bits, so one formula serves both ways.
#
# `"bits..."` selects the whole group. The target `"bits[k]"` stands for any one member, and `"bits[!k]"` selects the
# rest. A `Group` has `None` in the place of a member that is left out, and `.selected` lists the others.

# %%
Bit = Bernoulli | PointMass


def parity_of(bits: list[Bit]) -> Bernoulli:
    bias = math.prod(1 - 2 * bit.mean for bit in bits)
    return Bernoulli((1 - bias) / 2)


@define_message_update_rule(parity, target="out", m=["bits..."], logscale=0)
def towards_out(bits: Group[Bit]) -> Bernoulli:
    return parity_of(bits.selected)


@define_message_update_rule(parity, target="bits[k]", m=["out", "bits[!k]"], logscale=0)
def towards_bit(out: Bit, others: Group[Bit]) -> Bernoulli:
    return parity_of([out, *others.selected])


# %% [markdown]
# ## Call one
#
# A call names the member by its index, and gives the group as a list.

# %%
if __name__ == "__main__":
    messages = {"out": PointMass(0), "bits": [Bernoulli(0.75), None, PointMass(1)]}
    print(call_message_update_rule(parity, "bits[1]", m=messages))

# %% [markdown]
# ```text
# parity  message towards bits[1]
#   m[out]      PointMass(0.0)
#   m[bits[0]]  Bernoulli(p=0.75)
#   m[bits[2]]  PointMass(1.0)
#   result      Bernoulli(p=0.25)
#   log scale   0
#   algorithm   DefaultAlgorithm
#   rule        towards_bit  tutorials/parity.py:66
# ```
#
# ## Check them
#
# The check tries groups of several lengths, every `k`, and mixtures of known and uncertain bits.
#
# ```console
# $ mprules check tutorials/parity.py
# Checked 2 rules: 2 verified. Found no issues.
# ```
#
# ## Correct an error
#
# The receiver has a probability for each bit. Rounded, they read 1 0 1 1 0, which is odd. Observing a parity of 0 flips
# the bit that was least certain.

# %%
if __name__ == "__main__":
    received = np.array([0.95, 0.10, 0.60, 0.90, 0.05])

    g = Model()
    bits = [g.add(f"bit{i}", Bernoulli, p=p) for i, p in enumerate(received)]
    g.add("parity", parity, bits=bits, observed=0)

    result = infer(g)
    decoded = np.array([result.posteriors[f"bit{i}"].p for i in range(len(bits))])
    print(decoded.round(2))

# %% [markdown]
# ```text
# [0.94 0.13 0.32 0.87 0.06]
# ```
#
# Belief propagation is exact on this tree, as a sum over the 16 even words confirms. The evidence comes from the rules'
# log scales.

# %%
if __name__ == "__main__":
    words = np.array([word for word in itertools.product([0, 1], repeat=len(bits)) if parity(word) == 0])
    weights = np.where(words, received, 1 - received).prod(axis=1)

    assert np.allclose(decoded, weights @ words / weights.sum())
    assert np.isclose(result.log_evidence, np.log(weights.sum()))
