"""The figures of docs/projection.md: `project=` against a grid smoother, scikit-learn and statsmodels."""

import sys
from pathlib import Path

import numpy as np
import statsmodels.api as sm
from sklearn.mixture import GaussianMixture

from mprules import Model, Stream, infer
from mprules.distributions import PointMass, UnivariateNormal
from stdrules import Categorical, Dirichlet, GammaShapeRate, NormalMeanVariance, NormalMixture, Uninformative

sys.path.insert(0, str(Path(__file__).parents[1]))
from engine.projected_models import grid_smoother, returns, volatile, volatility_model


def errors(mean, sd, exact):
    return f"mean {abs((mean - exact[0]) / exact[1]).max():.2g} sd, sd {abs(sd / exact[1] - 1).max():.2%}"


def volatility(step):
    y, project = returns(500, step), {"z": UnivariateNormal}
    filtered, smoothed, evidence = grid_smoother(y, step)
    result = infer(volatility_model(y, step), project=project)
    z, gap = result.posteriors["z"], result.log_evidence - evidence
    print(f"step {step}: {errors(z.mean, z.std, smoothed)}, evidence {gap:.2f}, {result.iterations} iterations")
    g = Model()
    z = g.add("z", NormalMeanVariance, 0.95 * g.add("before", NormalMeanVariance, 0.0, 1.0), step)
    g.add("y", volatile, z, observed=...)
    steps = [(each["z"].mean, each["z"].std) for each in Stream(g, feedback={"before": "z"}, project=project).run(y)]
    print(f"  filter: {errors(*np.transpose(steps), filtered)}")


def nile():
    y, g = sm.datasets.nile.load().data.volume.to_numpy(), Model()
    noise, step, start = (g.add(name, Uninformative) for name in ("noise", "step", "start"))
    with g.plate(len(y)) as t:
        level = g.add("level", NormalMeanVariance, t.previous("level", start=start), step)
        g.add("y", NormalMeanVariance, level, noise, observed=y)
    init = {"noise": PointMass(1e4), "step": PointMass(1e4)}
    found = infer(g, project=dict.fromkeys(init, PointMass), init=init).posteriors
    peer = sm.tsa.UnobservedComponents(y, "llevel", use_exact_diffuse=True)
    fitted = peer.fit(method="nm", xtol=1e-9, ftol=1e-14, maxiter=2000, disp=False).params
    print(f"Nile: {abs([found[name].value for name in init] / fitted - 1).max():.1g}")


def mixture():
    rng, g = np.random.default_rng(0), Model()
    y = np.append(rng.normal(-2, 1, 600), rng.normal(2, 0.7, 400))
    weights = g.add("weights", Dirichlet, np.ones(2))
    means = [g.add(f"m{k}", NormalMeanVariance, 0.0, 1e8) for k in range(2)]
    precisions = [g.add(f"p{k}", GammaShapeRate, 1.0, 1e-8) for k in range(2)]
    with g.plate(len(y)):
        g.add("y", NormalMixture, g.add("z", Categorical, weights), means, precisions, observed=y)
    q = infer(g, project=dict.fromkeys(["weights", "m0", "m1", "p0", "p1"], PointMass)).posteriors
    found = sorted((q[f"m{k}"].value, q[f"p{k}"].value, q["weights"].value[k]) for k in range(2))
    peer = GaussianMixture(2, tol=1e-15, reg_covar=0, max_iter=1000, random_state=0).fit(y[:, None])
    fitted = sorted(zip(peer.means_.flat, peer.precisions_.flat, peer.weights_, strict=True))
    print(f"mixture: {abs(np.divide(found, fitted) - 1).max():.1g}")


if __name__ == "__main__":
    for step in (0.02, 0.1, 0.5):
        volatility(step)
    nile()
    mixture()
