# %% [markdown]
# # One graph under belief propagation and mean field
#
# A model says what is true, and a factorisation says how to approximate its posterior. Here one small graph runs under
# three factorisations. It is Gaussian, so linear algebra can say exactly what each one loses.
#
# ## The graph
#
# Three states of a slow random walk are each read once, with much noise.

# %%
import numpy as np

from mprules import Model, infer
from stdrules import NormalMeanVariance

readings, names = np.array([1.0, 2.5, 2.0]), ["a", "b", "c"]
start, step, noise = 10.0, 0.25, 1.0

g = Model()
a = g.add("a", NormalMeanVariance, mean=0.0, variance=start)
b = g.add("b", NormalMeanVariance, mean=a, variance=step)
c = g.add("c", NormalMeanVariance, mean=b, variance=step)
for name, reading in zip(names, readings, strict=True):
    g.add(f"reading of {name}", NormalMeanVariance, mean=g[name], variance=noise, observed=reading)

# %% [markdown]
# ## Three runs
#
# With no factorisation, `infer` runs belief propagation. A list of blocks makes those blocks independent, and
# `"mean-field"` gives each variable its own. Blocks wait for each other's marginals, so `init` gives some a start.

# %%
guess = NormalMeanVariance(0.0, 1.0)
runs = {
    "belief propagation": infer(g, free_energy=True),
    "q(a, b) q(c)": infer(g, factorisation=[["a", "b"], ["c"]], init={"c": guess}, free_energy=True),
    "mean field": infer(g, factorisation="mean-field", init={"b": guess}, free_energy=True),
}


def moments(result):
    posteriors = [result.posteriors[name] for name in names]
    return np.array([each.mean for each in posteriors]), np.array([each.variance for each in posteriors])


for method, result in runs.items():
    means, variances = moments(result)
    print(f"{method:18}  means {means.round(3)}  variances {variances.round(3)}  F {result.free_energy[-1]:.3f}")

# %% [markdown]
# ```text
# belief propagation  means [1.635 1.834 1.867]  variances [0.427 0.376 0.44 ]  F 5.278
# q(a, b) q(c)        means [1.635 1.834 1.867]  variances [0.301 0.171 0.2  ]  F 5.673
# mean field          means [1.635 1.834 1.867]  variances [0.196 0.111 0.2  ]  F 5.887
# ```
#
# The means agree. Each cut makes the variances smaller than they should be, and the free energy F higher.
#
# ## Different rules ran
#
# Within a block a rule reads messages, and across blocks it reads marginals. So the node between `a` and `b` needs one
# rule for belief propagation and another for mean field.
#
# ```console
# $ mprules which NormalMeanVariance out -m mean=NormalMeanVariance -q variance=PointMass
# through_noise  NormalMeanVariance: message towards out
# ...
# $ mprules which NormalMeanVariance out -q mean=NormalMeanVariance -q variance=PointMass
# around_other  NormalMeanVariance: message towards out
# ...
# ```
#
# The first adds the uncertainty of `a` to the step's variance. The second uses the mean of `a` alone.
#
# ## What was lost
#
# The exact posterior is a normal with a precision matrix W. Its variances are the diagonal of W's inverse. Mean field
# gives the inverse of W's diagonal: the variance that each state would have if the others were known.

# %%
differences = np.diff(np.eye(3), axis=0)
W = np.diag([1 / start, 0, 0]) + differences.T @ differences / step + np.eye(3) / noise
exact_means = np.linalg.solve(W, readings / noise)

assert np.allclose(moments(runs["belief propagation"]), [exact_means, np.diag(np.linalg.inv(W))])
assert np.allclose(moments(runs["mean field"]), [exact_means, 1 / np.diag(W)])

# %% [markdown]
# On a tree, the free energy of belief propagation is -log evidence. Any other factorisation adds the Kullback-Leibler
# divergence of its posterior from the exact one, so a lower free energy means a better approximation.

# %%
divergence = (np.log(np.diag(W)).sum() - np.linalg.slogdet(W).logabsdet) / 2
assert np.isclose(runs["mean field"].free_energy[-1] - runs["belief propagation"].free_energy[-1], divergence)

# %% [markdown]
# Cut a graph only where belief propagation has no closed form, as between a state and an unknown precision.
# [The Nile tutorial](nile.py) does that.
