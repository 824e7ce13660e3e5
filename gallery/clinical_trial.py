# %% [markdown]
# # A clinical trial
#
# Does aspirin change the risk of a heart attack, or of a stroke? For each, we compare the evidence of a model with one
# risk for both arms against that of a model with two. The counts are from the 1988 preliminary report of the
# Physicians' Health Study, as Efron and Tibshirani give them in *An Introduction to the Bootstrap*.

# %%
import matplotlib.pyplot as plt
import numpy as np

from mprules import Model, infer
from stdrules import Beta, Binomial

arms, patients = ["aspirin", "placebo"], [11_037, 11_034]
outcomes = {"heart attack": [104, 189], "stroke": [119, 98]}


def no_effect(arms, cases, patients):
    g = Model()
    risk = g.add("risk", Beta, 1, 99)
    with g.plate(arms) as t:
        g.add("cases", Binomial, t.each(patients), risk, observed=cases)
    return g


def an_effect(arms, cases, patients):
    g = Model()
    with g.plate(arms) as t:
        g.add("cases", Binomial, t.each(patients), g.add("risk", Beta, 1, 99), observed=cases)
    return g


bayes_factors = {}
_, axes = plt.subplots(2, sharex=True, layout="constrained")
for ax, (outcome, cases) in zip(axes, outcomes.items(), strict=True):
    same, different = infer(no_effect(arms, cases, patients)), infer(an_effect(arms, cases, patients))
    bayes_factors[outcome] = np.exp(different.log_evidence - same.log_evidence)
    print(f"{outcome}: the Bayes factor for an effect is {bayes_factors[outcome]:.2g}")
    different.plot("risk", kind="density", data=False, ax=ax).set(title=outcome, ylabel="density")
plt.savefig("clinical_trial.png")

# %% [markdown]
# ```text
# heart attack: the Bayes factor for an effect is 3.2e+04
# stroke: the Bayes factor for an effect is 0.35
# ```
#
# ![The two arms' risks lie apart for heart attacks, and overlap for strokes](clinical_trial.png)
#
# Both evidences are exact. A Bayes factor depends on the prior: this one expects risks near 1%, and a uniform one would
# favour the model with one risk much more.
