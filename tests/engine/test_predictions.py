"""Predictions are predictive distributions. The expected moments follow from total expectation and total variance."""

import operator
import pickle

import numpy as np
import pytest
from scipy import special, stats

from mprules import Deterministic, Model, ModelError, Stochastic, Stream, define_factor_node, domains, infer
from mprules.distributions import MixtureDistribution
from stdrules import (
    Bernoulli,
    Beta,
    Categorical,
    Dirichlet,
    GammaMixture,
    GammaShapeRate,
    MvNormalMeanCovariance,
    MvNormalMeanPrecision,
    NormalMeanPrecision,
    NormalMeanVariance,
    NormalMixture,
    Poisson,
    Probit,
    SoftDot,
    Wishart,
    dot,
)

N, MV = NormalMeanVariance, MvNormalMeanCovariance
START = {"factorisation": "mean-field", "init": {"tau": GammaShapeRate(2, 1)}}


@define_factor_node(type=Deterministic, interfaces=["out", "x"], domains={"out": domains.positive})
def Exp(x):
    return np.exp(x)


@define_factor_node(type=Deterministic, interfaces=["out", "x"])
def Hinge(x):
    return max(x, 0.0)


@define_factor_node(type=Stochastic, interfaces=["out", "x", "exposure"], domains={"out": domains.count})
def Counts(x, exposure):
    return Poisson(exposure * np.exp(x))


@define_factor_node(type=Stochastic, interfaces=["out", "centre", "width"], domains={"width": domains.positive})
def Logistic(centre, width):
    return stats.logistic(centre, width)


@define_factor_node(type=Stochastic, interfaces=["out", "x"])
class Undefined:
    pass


def moments(distribution):
    return np.array([distribution.mean, distribution.variance])


def noise_of(tau):
    return tau.rate / (tau.shape - 1)


def test_a_mixture_of_known_components_is_returned_whole():
    g = Model()
    s = g.add("s", Categorical, [0.2, 0.8])
    g.add("y", NormalMixture, s, [g.add("m", N, -5.0, 2.0), 5.0], [1.0, 4.0], observed=np.nan)
    g.add("u", GammaMixture, g.add("b", Bernoulli, 0.25), [2.0, 50.0], [2.0, 1.0])
    g.add("later", N, 2 * g["y"] + 1, 1.0)
    result, x = infer(g), np.array([-4.0, 0.5, 5.0])
    y, u, later = (result.posteriors[name] for name in ("y", "u", "later"))
    assert np.exp(y.logpdf(x)) == pytest.approx(stats.norm([-5, 5], [3**0.5, 0.5]).pdf(x[:, None]) @ [0.2, 0.8])
    assert np.exp(later.logpdf(x)) == pytest.approx(
        stats.norm([-9, 11], [13**0.5, 2**0.5]).pdf(x[:, None]) @ [0.2, 0.8]
    )
    assert np.exp(u.logpdf(1.5)) == pytest.approx(stats.gamma([2, 50], scale=[0.5, 1]).pdf(1.5) @ [0.75, 0.25])
    assert result.is_exact


def test_a_fitted_mixture_predicts_each_element_by_its_own_switch():
    y, g = np.array([-5.2, -4.1, np.nan, 4.4, 5.9, 5.1, np.nan]), Model()
    w = g.add("w", Dirichlet, [1.0, 1.0])
    means = [g.add(f"m{k}", N, centre, 4.0) for k, centre in enumerate((-4.0, 4.0))]
    precisions = [g.add(f"p{k}", GammaShapeRate, 3.0, 2.0) for k in range(2)]
    with g.plate(7):
        g.add("y", NormalMixture, g.add("z", Categorical, w), means, precisions, observed=y)
    init = {
        "m0": N(-4, 1),
        "m1": N(4, 1),
        "p0": GammaShapeRate(1, 1),
        "p1": GammaShapeRate(1, 1),
        "w": Dirichlet([1, 1]),
    }
    result = infer(g, factorisation="mean-field", init=init)
    q, found = result.posteriors, result.predictions["y"]
    weights = np.where(np.isnan(y)[:, None], q["w"].mean, q["z"].mean)
    centres = np.array([q["m0"].mean, q["m1"].mean])
    spreads = [q[f"m{k}"].variance + noise_of(q[f"p{k}"]) for k in range(2)]
    assert isinstance(found, MixtureDistribution)
    assert found.mean == pytest.approx(weights @ centres)
    assert found.variance == pytest.approx(weights @ (spreads + centres**2) - (weights @ centres) ** 2)


def test_a_gamma_mixture_with_uncertain_parameters():
    g = Model()
    shape, rate = g.add("shape", GammaShapeRate, 8.0, 2.0), g.add("rate", GammaShapeRate, 9.0, 4.0)
    g.add("y", GammaMixture, g.add("s", Bernoulli, 0.5), [shape, 3.0], [rate, 1.0])
    mean, square = (4 * 4 / 8 + 3) / 2, ((18 + 4) * 16 / 56 + 12) / 2
    assert moments(infer(g).posteriors["y"]) == pytest.approx([mean, square - mean**2], rel=1e-6)


@pytest.mark.parametrize("offset", [0.0, 1.7e9])
def test_products_of_uncertain_vectors(offset):
    rng, g = np.random.default_rng(0), Model()
    (m, n), (A, B) = rng.normal(size=(2, 12)), (x @ x.T for x in rng.normal(size=(2, 12, 12)))
    a, b = g.add("a", MV, m, A), g.add("b", MV, n, B)
    g.add("soft", N, g.add("noisy", SoftDot, a, b, g.add("tau", GammaShapeRate, 3.0, 4.0)) + offset, 1.0)
    g.add("hard", dot, a, b)
    result, variance = infer(g), m @ B @ m + n @ A @ n + np.trace(A @ B)
    assert moments(result.posteriors["hard"]) == pytest.approx([m @ n, variance])
    assert moments(result.posteriors["soft"]) == pytest.approx([m @ n + offset, variance + 2 + 1])
    assert not result.is_exact


def test_an_uncertain_precision_matrix():
    S, g = np.array([[2.0, 0.6], [0.6, 1.0]]), Model()
    g.add("y", MvNormalMeanPrecision, g.add("m", MV, [1.0, 2.0], S), g.add("W", Wishart, 7.0, S), observed=None)
    result = infer(g)
    assert not result.is_exact
    assert result.predictions["y"].covariance == pytest.approx(S + np.linalg.inv(S) / 4)


def test_a_regression_predicts_rows_with_and_without_data():
    X, y, g = np.column_stack([np.ones(6), np.arange(6)]), [0.1, 1.2, np.nan, 2.7, 4.4, np.nan], Model()
    w, tau = g.add("w", MV, [0, 0], 10 * np.eye(2)), g.add("tau", GammaShapeRate, 2.0, 1.0)
    with g.plate(6) as t:
        g.add("y", SoftDot, w, t.each(X), tau, observed=y)
    result = infer(g, **START)
    w, tau = result.posteriors["w"], result.posteriors["tau"]
    expected = [X @ w.mean, np.diag(X @ w.covariance @ X.T) + noise_of(tau)]
    assert moments(result.predictions["y"]) == pytest.approx(np.array(expected))


def local_level(y, node=N, *parameters):
    g = Model()
    start, tau = g.add("start", N, 0.0, 1.0), g.add("tau", GammaShapeRate, 3.0, 1.0)
    with g.plate(len(y)) as t:
        g.add("y", node, g.add("x", NormalMeanPrecision, t.previous("x", start=start), tau), *parameters, observed=y)
    return infer(g, factorisation=[["tau"]], init=START["init"])


@pytest.mark.parametrize("steps", [3, 200])
def test_a_forecast_along_a_chain_with_an_uncertain_precision(steps):
    result = local_level([0.3, 1.0, 0.4, 1.9] + [np.nan] * steps, N, 0.5)
    x, ahead = result.posteriors["x"], np.arange(1, steps + 1)
    assert x.variance[4:] == pytest.approx(x.variance[3] + ahead * noise_of(result.posteriors["tau"]))
    assert moments(result.predictions["y"]) == pytest.approx(moments(x) + np.array([[0], [0.5]]))


def test_a_stream_predicts_what_is_missing():
    g = Model()
    mu, tau = g.add("mu", N, 0.0, 10.0), g.add("tau", GammaShapeRate, 2.0, 1.0)
    with g.plate(3):
        g.add("y", NormalMeanPrecision, mu, tau, observed=...)
    stream = Stream(g, **START)
    for y in ([1.0, 2.0, np.nan], [5.0, -3.0, np.nan], [np.nan, 0.0, 0.1]):
        stream.observe(y=y)
        expected = stream.posterior("mu").variance + noise_of(stream.posterior("tau"))
        assert stream.posterior("y").variance == pytest.approx([expected] * 3)


def test_a_third_partys_nodes_are_predicted_from_their_definitions():
    centres, exposure, g = np.array([-1.0, 0.0, 1.5]), np.array([1.0, 2.0, 3.0]), Model()
    width = g.add("width", GammaShapeRate, 4.0, 2.0)
    with g.plate(3) as t:
        x = g.add("x", N, t.each(centres), 0.5)
        g.add("sum", operator.add, [g.add("growth", Exp, x), g.add("share", Beta, 1.0, 1.0)])
        g.add("count", Counts, x, t.each(exposure))
        g.add("hinge", Hinge, x)
        g.add("spread", Logistic, x, width)
    q = infer(g).posteriors
    mean, variance = stats.lognorm(0.5**0.5, scale=np.exp(centres)).stats()
    assert moments(q["sum"]) == pytest.approx(np.array([mean + 1 / 2, variance + 1 / 12]))
    assert moments(q["count"]) == pytest.approx(np.array([exposure * mean, exposure * mean + exposure**2 * variance]))
    z = centres / 0.5**0.5
    assert q["hinge"].mean == pytest.approx(centres * special.ndtr(z) + 0.5**0.5 * stats.norm.pdf(z), abs=1e-5)
    assert moments(q["spread"]) == pytest.approx(np.array([centres, [0.5 + 5 * np.pi**2 / 3] * 3]))


def test_a_class_probability_by_quadrature_is_right_but_not_called_exact():
    g = Model()
    g.add("y", Probit, g.add("x", GammaShapeRate, 2.0, 3.0))
    result = infer(g)
    assert result.posteriors["y"].mean == pytest.approx(stats.gamma(2, scale=1 / 3).expect(special.ndtr))
    assert not result.is_exact


def test_an_infinite_variance_is_refused_and_spoils_nothing_else():
    g = Model()
    y = g.add("y", NormalMeanPrecision, g.add("mu", N, 3.0, 1.0), g.add("tau", GammaShapeRate, 1.0, 1.0))
    g.add("z", N, y + 1, 1.0)
    result = infer(g)
    assert (result.posteriors["mu"].mean, result.posteriors["y"].mean, result.posteriors["z"].mean) == (3, 3, 4)
    assert "PartlyKnown" in repr(result.posteriors)
    assert not result.is_exact
    for name in "yz":
        with pytest.raises(ModelError, match="'y' has a centre but no finite variance"):
            _ = pickle.loads(pickle.dumps(result.posteriors[name])).variance


@pytest.mark.parametrize(
    ("node", "prior", "text"),
    [
        (Undefined, (N, 0.0, 1.0), "nor a definition"),
        (Exp, (GammaShapeRate, 2.0, 1.5), "do not settle|infinite"),
        (Bernoulli, (N, 0.5, 0.01), "need not be between 0 and 1"),
    ],
)
def test_what_cannot_be_predicted_is_refused_when_it_is_read(node, prior, text):
    g = Model()
    g.add("y", node, g.add("x", *prior))
    result = infer(g)
    with pytest.raises(ModelError, match=text):
        _ = result.posteriors["y"]
    assert "PartlyKnown" in repr(result.posteriors)


def test_a_matched_prediction_is_not_taken_for_a_normal():
    g = Model()
    x = g.add("x", NormalMeanPrecision, g.add("mu", N, 1.0, 0.5), g.add("tau", GammaShapeRate, 2.0, 3.0))
    g.add("y", Probit, 2 * x)
    expected = stats.gamma(2, scale=1 / 3).expect(lambda tau: special.ndtr(2 / np.sqrt(3 + 4 / tau)))
    assert infer(g).posteriors["y"].mean == pytest.approx(expected, abs=5e-3)  # As a normal, it would be 0.025 less.


def test_only_the_elements_that_follow_a_matched_prediction_are_drawn():
    result = local_level([1, 0, 1, np.nan], Probit)
    x, found = result.posteriors["x"], result.predictions["y"]
    assert found.mean[:3] == pytest.approx(special.ndtr(x.mean / (1 + x.variance) ** 0.5)[:3])
    tau, last = result.posteriors["tau"], x[2]
    expected = stats.gamma(tau.shape, scale=1 / tau.rate).expect(
        lambda tau: special.ndtr(last.mean / np.sqrt(1 + last.variance + 1 / tau))
    )
    assert found[3].mean == pytest.approx(expected, abs=5e-3)


@pytest.mark.parametrize("source", ["input", "noise"])
def test_a_loop_of_predictions_is_not_exact_if_a_part_is_not_normal(source):
    g = Model()
    a = g.add("a", GammaShapeRate, 4.0, 2.0) if source == "input" else g.add("a", N, 2.0, 1.0)
    b = (
        g.add("b", N, 3 * a, 4.0)
        if source == "input"
        else g.add("b", NormalMeanPrecision, 3 * a, g.add("tau", GammaShapeRate, 2.0, 4.0))
    )
    g.add("c", b - a)
    result = infer(g)
    assert moments(result.posteriors["c"]) == pytest.approx([4, 8])
    assert not result.is_exact


def test_a_mixture_that_keeps_growing_keeps_its_moments():
    g, mean, variance = Model(), 0.0, 0.0
    with g.plate(70) as t:
        g.add("x", NormalMixture, g.add("s", Bernoulli, 0.3), [t.previous("x", start=0.0), 1.0], [1.0, 2.0])
    for _ in range(70):
        mean, variance = 0.7 * mean + 0.3, 0.7 * (variance + 1 + mean**2) + 0.3 * 1.5 - (0.7 * mean + 0.3) ** 2
    result = infer(g)
    assert moments(result.posteriors["x"][-1]) == pytest.approx([mean, variance])
    assert not result.is_exact


def test_a_mixture_with_an_infinite_variance_keeps_its_centre():
    g = Model()
    precisions = [g.add("tau", GammaShapeRate, 1.0, 1.0), 1.0]
    g.add("y", NormalMixture, g.add("s", Bernoulli, 0.25), [0.0, 4.0], precisions)
    found = infer(g).posteriors["y"]
    assert found.mean == pytest.approx(1)
    with pytest.raises(ModelError, match="no finite variance"):
        _ = found.variance


def test_many_components_and_many_terms():
    g, centres = Model(), np.arange(6.0)
    means = [g.add(f"m{k}", N, centre, 0.5) for k, centre in enumerate(centres)]
    precisions = [g.add(f"p{k}", GammaShapeRate, 3.0, 2.0 + k) for k in range(6)]
    g.add("y", NormalMixture, g.add("s", Categorical, np.full(6, 1 / 6)), means, precisions)
    g.add("heads", sum(g.add(f"coin{i}", Bernoulli, 0.3) for i in range(50)))
    q = infer(g).posteriors
    assert moments(q["y"]) == pytest.approx([2.5, centres.var() + 0.5 + (2 + 2.5) / 2])
    assert moments(q["heads"]) == pytest.approx(stats.binom(50, 0.3).stats())
