# %% [markdown]
# # The flow of the Nile
#
# The Nile's yearly flow at Aswan from 1871 to 1970 is a classic series with a change of level. We estimate that level,
# learn how noisy the series is, forecast ten years and draw the result. It needs matplotlib and statsmodels.
#
# The data are in the public domain and ship with statsmodels. They were first analysed in G. W. Cobb (1978), "The
# Problem of the Nile: Conditional Solution to a Changepoint Problem", *Biometrika* 65(2), 243-251.
#
# ## The model
#
# The level is a random walk, and each year's flow is the level plus noise. `t.previous` makes the plate a chain. NaN
# marks a missing value, so ten of them at the end ask for a forecast.

# %%
import matplotlib.pyplot as plt
import numpy as np
from statsmodels.datasets import nile
from statsmodels.tsa.statespace.structural import UnobservedComponents

from mprules import Model, infer
from stdrules import GammaShapeRate, NormalMeanPrecision, NormalMeanVariance

flow = np.append(nile.load().data["volume"], np.full(10, np.nan))
years = 1871 + np.arange(len(flow))


def local_level(g, step_precision, noise_precision):
    start = g.add("start", NormalMeanVariance, mean=1000.0, variance=1e6)
    with g.plate(len(flow)) as t:
        level = g.add("level", NormalMeanPrecision, t.previous("level", start=start), step_precision)
        g.add("flow", NormalMeanPrecision, level, noise_precision, observed=flow)


# %% [markdown]
# ## With known variances
#
# The graph is then a tree, and belief propagation is the Kalman smoother. statsmodels has one to compare with.

# %%
step_variance, noise_variance = 1500.0, 15000.0

known = Model()
local_level(known, 1 / step_variance, 1 / noise_variance)
smoothed = infer(known, free_energy=True)

peer = UnobservedComponents(flow, "local level", loglikelihood_burn=0)
peer.initialize_known([1000.0], [[1e6 + step_variance]])
kalman = peer.smooth([noise_variance, step_variance])

assert np.allclose(smoothed.posteriors["level"].mean, kalman.smoothed_state[0])
assert np.allclose(smoothed.posteriors["level"].variance, kalman.smoothed_state_cov[0, 0])
assert np.isclose(-smoothed.free_energy[-1], kalman.llf_obs.sum())

# %% [markdown]
# ## With unknown variances
#
# Now each precision is a variable with a vague prior. Belief propagation has no closed form here, so the factorisation
# cuts the two precisions off. The levels stay in one block and keep their correlations.

# %%
g = Model(factorisation=[["step"], ["noise"]], init={"step": GammaShapeRate(1, 1e3), "noise": GammaShapeRate(1, 1e4)})
step = g.add("step", GammaShapeRate, shape=0.01, rate=0.01)
noise = g.add("noise", GammaShapeRate, shape=0.01, rate=0.01)
local_level(g, step, noise)
result = infer(g, tolerance=1e-4)

level = result.posteriors["level"]
step_sd, noise_sd = (result.posteriors[name].mean ** -0.5 for name in ("step", "noise"))
print(f"standard deviations: {step_sd:.0f} for a step, {noise_sd:.0f} for the noise")
print(f"steepest fall: into {years[1 + np.diff(level.mean).argmin()]}")

# %% [markdown]
# ```text
# standard deviations: 38 for a step, 123 for the noise
# steepest fall: into 1899
# ```
#
# With priors this vague, the answer is close to the maximum of the likelihood.

# %%
assert np.allclose([noise_sd, step_sd], np.sqrt(peer.fit(disp=False).params), rtol=0.05)

# %% [markdown]
# ## The picture

# %%
band = 1.96 * np.sqrt(level.variance)
figure, axes = plt.subplots(figsize=(8, 3.8), layout="constrained")
axes.plot(years, flow, ".", color="0.35", label="measured flow")
axes.plot(years, level.mean, color="C0", label="level")
axes.fill_between(years, level.mean - band, level.mean + band, color="C0", alpha=0.2, linewidth=0, label="95% interval")
axes.axvline(1970.5, color="0.35", linestyle=":", label="start of the forecast")
axes.set(title="The Nile at Aswan", xlabel="year", ylabel="yearly flow (10⁸ m³)")
figure.legend(frameon=False, loc="outside lower center", ncols=4)
figure.savefig("nile.png", dpi=150)

# %% [markdown]
# ![The yearly flow and its level, which falls from about 1,100 to 850 around 1899](nile.png)
#
# The script writes `nile.png` to the working directory. A random walk has no jumps, so it spreads the fall over several
# years. After 1970 the level stays flat and its interval widens.
