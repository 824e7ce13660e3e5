# %% [markdown]
# # A node with its own algorithm
#
# A normal that passes through a nonlinear function is no longer normal, so its rules must approximate. This tutorial
# puts one such method, the unscented transform, in a package of its own, and then uses the package to track a pendulum.
# Install it first, with `pip install ./tutorials/unscented`.
#
# ## The algorithm
#
# An algorithm is a frozen dataclass whose fields are its settings. This one fits a line to a function, over the region
# where a normal has its mass.
#
# [transform.py](unscented/src/unscented/transform.py)
#
# ## The rules
#
# Each function becomes a node of its own, and is that node's definition. Three things are new:
#
# - `algorithm=Unscented` makes that the node's default, and a keyword-only parameter `algorithm` gets its settings.
# - The backward rule must know where to fit the line, so it reads the message that arrives on its own edge.
#   `define_dependencies` asks for that.
# - `approximates=` says what an inexact rule does promise. `claims.Order(2)` is the exact value and slope as the inputs
#   narrow, and the first correction for their variance. The check holds the rule to that.
#
# [nodes.py](unscented/src/unscented/nodes.py)
#
# ```console
# $ mprules check --strict tutorials/unscented
# tutorials/unscented/src/unscented/nodes.py:23: towards_out meets Order(2); its error at ordinary spread is up to ...
# Checked 2 rules: 2 verified. Found no issues.
# ```
#
# ## The pendulum
#
# The state is the angle and the angular velocity. A camera sees the bob's sideways position alone, with noise.

# %%
import numpy as np
from unscented import Unscented, nonlinear

from mprules import Model, Stream
from stdrules import MvNormalMeanCovariance

DT = 0.02


@nonlinear(inputs=2, outputs=2)
def swing(x):
    angle, velocity = x
    velocity = velocity - 9.81 * np.sin(angle) * DT
    return np.array([angle + velocity * DT, velocity])


@nonlinear(inputs=2, outputs=1)
def camera(x):
    return np.sin(x[:1])


jolts, blur = np.diag([1e-6, 1e-3]), np.array([[0.04]])

rng = np.random.default_rng(0)
state, states, pictures = np.array([1.2, 0.0]), [], []
for _ in range(300):
    state = rng.multivariate_normal(swing(state), jolts)
    states.append(state)
    pictures.append(rng.multivariate_normal(camera(state), blur))

# %% [markdown]
# The check covers these two nodes as well, each against its own function.
#
# ```console
# $ mprules check --strict tutorials/pendulum.py
# ...
# Checked 4 rules: 4 verified. Found no issues.
# ```
#
# ## The filter
#
# The model is one step in time. `observed=...` leaves the picture open, and `feedback` makes each posterior of `state`
# the next prior of `before`. `algorithm=` changes the settings of one node. The result is the unscented Kalman filter.

# %%
if __name__ == "__main__":
    g = Model()
    before = g.add("before", MvNormalMeanCovariance, mean=[0.8, 0.0], covariance=0.25 * np.eye(2))
    state = g.add("state", MvNormalMeanCovariance, mean=g.add("swung", swing, before), covariance=jolts)
    seen = g.add("seen", camera, state, algorithm=Unscented(kappa=2.0))
    g.add("picture", MvNormalMeanCovariance, mean=seen, covariance=blur, observed=...)

    beliefs = [posteriors["state"] for posteriors in Stream(g, feedback={"before": "state"}).run(pictures)]

    angles = np.array(states)[:, 0]
    estimates = {
        "camera alone": np.arcsin(np.clip(pictures, -1, 1))[:, 0],
        "filter": [each.mean[0] for each in beliefs],
    }
    for method, estimate in estimates.items():
        print(f"{method}: off by {np.sqrt(np.mean((estimate - angles) ** 2)):.2f} rad")

# %% [markdown]
# ```text
# camera alone: off by 0.30 rad
# filter: off by 0.07 rad
# ```
#
# Nothing asks for the posterior of `before`, so the backward rule of `swing` never runs.
