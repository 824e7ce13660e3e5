"""`project=` onto point masses, against closed forms, direct optimisation and EM written out."""

import numpy as np
import pytest
from engine.projected_models import log_volatile, returns, volatile
from scipy import optimize, special, stats

from mprules import Model, ModelError, Stream, infer
from mprules.distributions import ImproperError, PointMass, UnivariateNormal
from stdrules import (
    Bernoulli,
    Beta,
    Categorical,
    Dirichlet,
    GammaShapeRate,
    InverseGamma,
    InverseWishart,
    MvNormalMeanCovariance,
    MvNormalMeanPrecision,
    NormalMeanPrecision,
    NormalMixture,
    Probit,
    Uniform,
    Uninformative,
    Wishart,
)
from stdrules import NormalMeanVariance as N

RNG = np.random.default_rng(0)
Y, X = RNG.normal(3, 2, 40), RNG.normal(size=(40, 2))


def points(*names):
    return dict.fromkeys(names, PointMass)


def argmax(function, low, high):
    return optimize.minimize_scalar(lambda x: -function(x), bounds=(low, high), options={"xatol": 1e-10}).x


@pytest.mark.parametrize(
    ("prior", "node", "y", "mode"),
    [
        ((Beta, 2, 3), (Bernoulli,), [1, 1, 0, 1], 4 / 7),
        ((Dirichlet, np.ones(3)), (Categorical,), [0, 2, 2, 2], [0.25, 0, 0.75]),
        ((InverseGamma, 2, 3), (N, 0.0), Y, (3 + Y @ Y / 2) / 23),
        ((Wishart, 4, np.eye(2)), (MvNormalMeanPrecision, np.zeros(2)), X, 41 * np.linalg.inv(np.eye(2) + X.T @ X)),
        ((InverseWishart, 4, np.eye(2)), (MvNormalMeanCovariance, np.zeros(2)), X, (np.eye(2) + X.T @ X) / 47),
    ],
)
def test_a_conjugate_mode(prior, node, y, mode):
    g = Model()
    theta = g.add("theta", *prior)
    with g.plate(len(y)):
        g.add("y", *node, theta, observed=y)
    result = infer(g, project=points("theta"))
    assert np.allclose(result.posteriors["theta"].value, mode) and not result.is_exact
    with pytest.raises(ModelError, match="no log evidence"):
        _ = result.log_evidence


@pytest.mark.parametrize("unit", [1.0, 1e-12])
def test_flat_priors_give_maximum_likelihood(unit):
    y, g = unit * stats.gamma.rvs(2, size=40, random_state=0), Model()
    mu, v = g.add("mu", N, 0.0, unit**2), g.add("v", Uninformative)
    with g.plate(len(y)):
        g.add("y", N, mu, v, observed=y)
    q = infer(g, project=points("mu", "v"), init={"v": PointMass(100 * unit**2)}).posteriors
    mu, v = q["mu"].value, q["v"].value
    assert v == pytest.approx(np.mean((y - mu) ** 2), rel=1e-7, abs=0)
    assert mu == pytest.approx(y.sum() / (40 + v / unit**2), rel=1e-7, abs=0)


def test_em_maximises_the_marginal_likelihood_of_a_random_walk():
    rng, g = np.random.default_rng(1), Model()
    y = rng.normal(size=60).cumsum() + rng.normal(size=60)
    x0, step, noise = (
        g.add("x0", N, 0.0, 4.0),
        g.add("step", GammaShapeRate, 2, 1),
        g.add("noise", GammaShapeRate, 2, 1),
    )
    with g.plate(60) as t:
        x = g.add("x", NormalMeanPrecision, t.previous("x", start=x0), step)
        g.add("y", NormalMeanPrecision, x, noise, observed=y)
    result = infer(g, project=points("step", "noise"), free_energy=True, tolerance=1e-6)
    steps = np.minimum.outer(*[np.arange(1, 61)] * 2)

    def cost(p):
        evidence = stats.multivariate_normal.logpdf(y, cov=4 + steps / p[0] + np.eye(60) / p[1])
        return -evidence - stats.gamma.logpdf(p, 2).sum()

    best = optimize.minimize(lambda u: cost(np.exp(u)), [0, 0])
    assert np.allclose([result.posteriors[name].value for name in ("step", "noise")], np.exp(best.x), rtol=1e-4)
    assert result.free_energy[-1] == pytest.approx(best.fun, abs=1e-7) and np.diff(result.free_energy).max() < 1e-9
    assert result.posteriors["x"].variance.min() > 0


def test_a_mixture_reaches_the_fixed_point_of_em():
    rng, g = np.random.default_rng(2), Model()
    y = np.append(rng.normal(-2, 1, 120), rng.normal(2, 0.7, 80))
    weights = g.add("weights", Dirichlet, np.ones(2))
    means = [g.add(f"m{k}", N, 0.0, 1e8) for k in range(2)]
    precisions = [g.add(f"p{k}", GammaShapeRate, 1.0, 1e-8) for k in range(2)]
    with g.plate(len(y)):
        g.add("y", NormalMixture, g.add("z", Categorical, weights), means, precisions, observed=y)
    q = infer(g, project=points("weights", "m0", "m1", "p0", "p1")).posteriors
    w, m, v = np.full(2, 0.5), np.array([-1.0, 1.0]), np.ones(2)
    for _ in range(200):
        r = special.softmax(np.log(w) + stats.norm.logpdf(y[:, None], m, v**0.5), 1)
        w, m = r.mean(0), y @ r / r.sum(0)
        v = (r * (y[:, None] - m) ** 2).sum(0) / r.sum(0)
    found = sorted((q[f"m{k}"].value, 1 / q[f"p{k}"].value, q["weights"].value[k]) for k in range(2))
    assert np.allclose(found, np.transpose([m, v, w]), rtol=1e-6)


@pytest.mark.parametrize("has_intercept", [False, True])
def test_functions_of_estimates_are_points(has_intercept):
    y, g = X @ [1.0, -2.0] + Y, Model()
    y[-2:] = np.nan
    w, tau = g.add("w", MvNormalMeanCovariance, np.zeros(2), np.eye(2)), g.add("tau", GammaShapeRate, 2, 1)
    b = g.add("b", N, 0.0, 1.0) if has_intercept else 0.0
    with g.plate(len(y)) as t:
        g.add("y", NormalMeanPrecision, g.add("line", t.each(X) @ w + b), tau, observed=y)
    result = infer(g, project=points("w", "tau", *["b"] * has_intercept), free_energy=True)
    q, design = result.posteriors, np.column_stack([X, np.ones(40)])[:, : 2 + has_intercept]
    theta, tau, seen = np.append(q["w"].value, q["b"].value if has_intercept else []), q["tau"].value, design[:-2]
    assert np.allclose(theta, np.linalg.solve(seen.T @ seen + np.eye(len(theta)) / tau, seen.T @ y[:-2]))
    assert tau == pytest.approx(20 / (1 + np.sum((y[:-2] - seen @ theta) ** 2) / 2))
    log_prior = stats.norm.logpdf(theta).sum() + stats.gamma.logpdf(tau, 2)
    assert -result.free_energy[-1] == pytest.approx(
        log_prior + stats.norm.logpdf(y[:-2], seen @ theta, tau**-0.5).sum()
    )
    assert np.allclose(q["line"].mean, design @ theta) and np.allclose(q["line"].variance, 0)
    assert np.allclose(result.predictions["y"].mean, design @ theta)
    assert np.allclose(result.predictions["y"].variance, 1 / tau)


def test_a_log_density_is_climbed_for_each_element():
    y, g = np.array([1e-3, 0.5, 3.0, 400.0]), Model()
    with g.plate(4):
        g.add("y", volatile, g.add("z", N, 0.5, 4.0), observed=y)
    wanted = [argmax(lambda z, y=each: log_volatile(z, y) - (z - 0.5) ** 2 / 8, -20, 20) for each in y]
    assert np.allclose(infer(g, project=points("z")).posteriors["z"].value, wanted, rtol=1e-6)


def test_a_gammas_shape_and_rate_match_scipys_fit():
    y, g = stats.gamma.rvs(1.5, size=50, random_state=0), Model()
    a, b = g.add("a", Uninformative), g.add("b", Uninformative)
    with g.plate(len(y)):
        g.add("y", GammaShapeRate, a, b, observed=y)
    q = infer(g, project=points("a", "b"), init={"b": PointMass(1.0)}).posteriors
    shape, _, scale = stats.gamma.fit(y, floc=0)
    assert (q["a"].value, 1 / q["b"].value) == pytest.approx((shape, scale), rel=1e-6)


def test_a_mode_may_lie_on_a_bound():
    g = Model()
    g.add("y", N, g.add("x", Uniform, -1.0, 2.0), 1.0, observed=5.0)
    assert infer(g, project=points("x")).posteriors["x"].value == 2


def test_an_estimate_beside_a_projected_chain():
    y, g = returns(40, 0.2), Model()
    tau = g.add("tau", GammaShapeRate, 20.0, 4.0)
    with g.plate(len(y)) as t:
        g.add("y", volatile, g.add("z", NormalMeanPrecision, t.previous("z", start=0.0), tau), observed=y)
    found = infer(g, project={"z": UnivariateNormal, "tau": PointMass}, tolerance=1e-4).posteriors["tau"].value
    z = np.linspace(-8, 8, 161)

    def log_joint(tau):
        transition, belief = stats.norm.pdf(z[:, None], z, tau**-0.5) * 0.1, 1.0 * (abs(z) < 0.01)
        for value in y:
            belief = transition @ belief * np.exp(log_volatile(z, value))
        return np.log(belief.sum()) + 19 * np.log(tau) - 4 * tau

    assert found == pytest.approx(argmax(log_joint, 1, 20), rel=0.01)


def test_a_stream_estimates_afresh():
    g = Model()
    g.add("y", NormalMeanPrecision, 0.0, g.add("tau", GammaShapeRate, 2.0, 1.0), observed=...)
    found = [each["tau"].value for each in Stream(g, project=points("tau")).run([1.0, 2.0])]
    assert found == pytest.approx([1, 0.5])


def test_a_density_that_rises_to_an_edge_has_no_mode():
    g = Model()
    g.add("y", NormalMeanPrecision, 0.0, g.add("tau", GammaShapeRate, 0.1, 1.0), observed=1.0)
    with pytest.raises(ImproperError, match=r"'tau' onto PointMass.*has no mode"):
        infer(g, project=points("tau"))


@pytest.mark.parametrize(
    ("names", "complaint"),
    [
        (["x"], "part of a chain"),
        (["a"], "ties it to 'b'"),
        (["sum"], "function of other variables"),
        (["p"], "expectation propagation"),
        (["a", "b"], "not normal"),
    ],
)
def test_estimates_that_messages_cannot_give_are_refused(names, complaint):
    g = Model()
    g.add("u", N, g.add("sum", g.add("a", N, 1.0, 1.0) * g.add("b", N, 1.0, 1.0)), 1.0, observed=1.0)
    g.add("v", Probit, g.add("p", N, 0.0, 1.0), observed=1)
    with g.plate(3) as t:
        g.add("y", N, g.add("x", N, t.previous("x", start=0.0), 1.0), 1.0, observed=Y[:3])
    with pytest.raises(ModelError, match=complaint):
        infer(g, project=points(*names))
