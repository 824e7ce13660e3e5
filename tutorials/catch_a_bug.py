# %% [markdown]
# # Catching a real bug
#
# This file holds a wrong rule on purpose. The mistake comes from the history of a real message-passing library.
# It looks right, passes the obvious test and gives plausible posteriors.
#
# ## The rule
#
# A sensor reads a value with normal noise of an uncertain variance. Under mean field, the message towards the value is
# a normal around the reading, and the natural guess for its variance is the expected variance.

# %%
import numpy as np

from mprules import (
    Model,
    Stochastic,
    call_message_update_rule,
    define_factor_node,
    define_message_update_rule,
    domains,
    infer,
)
from mprules.distributions import PointMass, UnivariateNormal
from stdrules import InverseGamma, NormalMeanVariance


@define_factor_node(type=Stochastic, interfaces=["out", "value", "variance"], domains={"variance": domains.positive})
def sensor(value, variance):
    return NormalMeanVariance(value, variance)


@define_message_update_rule(sensor, target="value", q=["out", "variance"])
def towards_value(out: PointMass, variance: InverseGamma | PointMass) -> NormalMeanVariance:
    return NormalMeanVariance(out.mean, variance.mean)


@define_message_update_rule(sensor, target="variance", q=["out", "value"])
def towards_variance(out: PointMass, value: UnivariateNormal) -> InverseGamma:
    return InverseGamma(-0.5, ((out.mean - value.mean) ** 2 + value.variance) / 2)


# %% [markdown]
# ## A test that passes
#
# With a known variance the answer is plain, so that is the test one writes.

# %%
known = {"out": PointMass(1.0), "variance": PointMass(2.0)}
assert call_message_update_rule(sensor, "value", q=known).value == NormalMeanVariance(1.0, 2.0)

# %% [markdown]
# Inference runs and converges too. Only a comparison with a right node shows that the posterior is too wide.


# %%
def posterior_under(node):
    g = Model(factorisation="mean-field", init={"variance": InverseGamma(2.0, 1.0)})
    value = g.add("value", NormalMeanVariance, 0.0, 100.0)
    variance = g.add("variance", InverseGamma, 2.0, 1.0)
    with g.plate(3):
        g.add("reading", node, value, variance, observed=np.array([2.9, 4.4, 1.7]))
    return infer(g).posteriors["value"]


if __name__ == "__main__":
    ours, right = posterior_under(sensor), posterior_under(NormalMeanVariance)
    print(f"ours:  mean {ours.mean:.2f}, variance {ours.variance:.2f}")
    print(f"right: mean {right.mean:.2f}, variance {right.variance:.2f}")

# %% [markdown]
# ```text
# ours:  mean 2.99, variance 0.47
# right: mean 2.99, variance 0.31
# ```
#
# ## The check fails
#
# `mprules check` needs no right node to compare with. It tries every type in the annotations, so it also meets an
# uncertain variance.
#
# ```console
# $ mprules check tutorials/catch_a_bug.py
# tutorials/catch_a_bug.py:33: MP301 towards_value: Returns NormalMeanVariance(-0.709, 4.38596)
# for q={'out': PointMass(-0.709), 'variance': InverseGamma(5.56, 20.0)},
# but the definition gives NormalMeanVariance(-0.709, 3.59712).
#   33 | @define_message_update_rule(sensor, target="value", q=["out", "variance"])
#   34 | def towards_value(out: PointMass, variance: InverseGamma | PointMass) -> NormalMeanVariance:
#   hint: Check each expectation: E[g(x)] is not g(E[x]). ...
#   reproduce: from catch_a_bug import sensor; ...
#
# Checked 2 rules: 1 verified, 1 wrong; 1 definition: 1 verified. Found 1 error.
# ```
#
# The report gives the simplest failing input, what the rule returned, what the definition gives and a line of Python
# that repeats the call.
#
# ## The fix
#
# The message is `exp(E[log density])`, and the log-density has the term `-(out - value)² / (2 variance)`. What gets
# averaged is 1 / variance, so the message's variance is 1 / E[1 / variance]. That equals E[variance] for a point mass
# and for nothing else.
#
# ```diff
# -    return NormalMeanVariance(out.mean, variance.mean)
# +    return NormalMeanVariance(out.mean, 1 / variance.mean_inverse)
# ```
#
# With that change, the check passes and the two posteriors agree.
