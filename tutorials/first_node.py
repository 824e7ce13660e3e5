# %% [markdown]
# # Your first node
#
# Three pumps of one make ran for different times, and each failed a few times. How often does that make fail?
# The answer needs a Poisson count with an exposure, a node that `stdrules` does not have. We declare it, derive its
# rules, have them checked and run them.
#
# ## Declare the node
#
# A stochastic node is a function from its inputs' values to its output's distribution. The first interface is the
# output, and `domains` says where each interface's values lie.

# %%
import numpy as np
from scipy import stats

from mprules import (
    Model,
    Scaled,
    Stochastic,
    define_average_energy,
    define_factor_node,
    define_message_update_rule,
    domains,
    infer,
)
from mprules.distributions import Beta, Gamma, InverseGamma, PointMass, Poisson, Value
from mprules.distributions.elementwise import log, log_gamma
from stdrules import GammaShapeRate


@define_factor_node(
    type=Stochastic,
    interfaces=["out", "rate", "exposure"],
    domains={"out": domains.count, "rate": domains.positive, "exposure": domains.positive},
)
def events(rate, exposure):
    """The number of events in a stretch of time."""
    return Poisson(rate * exposure)


# %% [markdown]
# ## Derive its rules
#
# The count and the exposure are data, so we call them known. `mprules derive` works the rules out from the definition
# and verifies them. It leaves out those that a node has, so here, where they are already pasted, it needs `--existing`.
#
# ```console
# $ mprules derive tutorials/first_node.py:events --known out,exposure --existing
# # 2 rules for events, derived from its definition and verified against it...
#     return Scaled(GammaShapeRate(out.value + 1, exposure.value), -log(exposure.value))
# ...
# ```
#
# With a count y, a rate r and an exposure t, the density is `(r t)^y exp(-r t) / y!`. As a function of r, that is
# `1 / t` times a gamma density with the shape y + 1 and the rate t. The gamma is the message, and `-log t` is its log
# scale.
#
# `q=` lists the marginals that the rule reads, in the order of its parameters. The annotations say which types it
# takes: a `PointMass` is a constant or an observation. `batched=True` promises that the formula also works on arrays.


# %%
@define_message_update_rule(events, target="rate", q=["out", "exposure"], batched=True)
def events_towards_rate(out: PointMass, exposure: PointMass) -> Scaled[GammaShapeRate]:
    return Scaled(GammaShapeRate(out.value + 1, exposure.value), -log(exposure.value))


# %% [markdown]
# That is enough for a posterior. A free energy also needs the node's average energy, -E[log density].


# %%
@define_average_energy(events, q=["out", "rate", "exposure"], batched=True)
def events_energy(out: PointMass, rate: Beta | Gamma | InverseGamma | PointMass, exposure: PointMass) -> Value:
    return (
        log_gamma(out.value + 1)
        + exposure.value * rate.mean
        - out.value * rate.mean_log
        - out.value * log(exposure.value)
    )


# %% [markdown]
# ## Check them
#
# The rules are now yours to edit, and there is no test to write. The check makes inputs from the annotations and
# compares each result with a numerical integral of `events` itself. Change the message's `+ 1` to `+ 2`, or drop a term
# of the energy, and it fails.
#
# ```console
# $ mprules check tutorials/first_node.py
# Checked 2 rules: 2 verified; 1 definition: 1 verified. Found no issues.
# ```
#
# ## Run them
#
# A plate repeats a node, here once for each pump. Its exposure is in thousands of hours. A check imports this file,
# so the run stands under the usual guard.

# %%
if __name__ == "__main__":
    failures, hours = np.array([5, 1, 14]), np.array([9.4, 1.6, 12.6])

    g = Model()
    rate = g.add("rate", GammaShapeRate, shape=1.0, rate=0.5)
    with g.plate(len(failures)) as pump:
        g.add("failures", events, rate=rate, exposure=pump.each(hours), observed=failures)

    result = infer(g, free_energy=True)
    posterior = result.posteriors["rate"]
    print(f"shape {posterior.shape:.1f}, rate {posterior.rate:.1f}, free energy {result.free_energy[-1]:.4f}")

# %% [markdown]
# ```text
# shape 21.0, rate 24.1, free energy 8.0174
# ```
#
# The model is conjugate, so a textbook has the answer. The graph is a tree, so the free energy is -log evidence, which
# Bayes' rule gives at any value of the rate.

# %%
if __name__ == "__main__":
    prior, exact = stats.gamma(1.0, scale=1 / 0.5), stats.gamma(1.0 + failures.sum(), scale=1 / (0.5 + hours.sum()))
    log_evidence = stats.poisson(1.0 * hours).logpmf(failures).sum() + prior.logpdf(1.0) - exact.logpdf(1.0)

    assert np.allclose([posterior.mean, posterior.variance], exact.stats("mv"))
    assert np.isclose(result.free_energy[-1], -log_evidence)

# %% [markdown]
# ## See what is missing
#
# With no rule towards `out`, the node predicts a count's mean and variance from its definition. `mprules coverage`
# shows such gaps, and `mprules stub` writes the signatures that would fill them.
#
# ```console
# $ mprules stub tutorials/first_node.py:events --known exposure
# ...
# @define_message_update_rule(events, target="out", m=["rate"], q=["exposure"])
# def events_towards_out(...) -> Distribution:
#     raise NotImplementedError
# ...
# ```
#
# `mprules new my-nodes` starts an installable package for nodes like this one.
