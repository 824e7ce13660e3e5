"""`fallback=True`, against quadrature and against the written rules of the same densities."""

import numpy as np
import pytest
from scipy import optimize, special, stats

from mprules import (
    Deterministic,
    Model,
    ModelError,
    RuleNotFoundError,
    Stochastic,
    define_factor_node,
    define_message_update_rule,
    domains,
    infer,
)
from mprules.distributions import NormalMeanVariance, PointMass
from stdrules import Bernoulli, Categorical, GammaShapeRate, MvNormalMeanCovariance, NormalMeanPrecision, Poisson


@define_factor_node(type=Stochastic, interfaces=["out", "location"])
def gumbel(location):
    return stats.gumbel_r(location)


def clutter_density(y, x):
    return np.logaddexp(stats.norm.logpdf(y, x), stats.norm.logpdf(y, 0, 10**0.5)) - np.log(2)


@define_factor_node(type=Stochastic, interfaces=["out", "x"], logpdf=clutter_density)
class Clutter:
    pass


@define_factor_node(type=Stochastic, interfaces=["out", "mean", "precision"], domains={"precision": domains.positive})
def bare_normal(mean, precision):
    return NormalMeanPrecision(mean, precision)


def on_grid(x, logs):
    """The log of the mass, the mean and the standard deviation."""
    weights = special.softmax(logs)
    mean = weights @ x
    return special.logsumexp(logs) + np.log(x[1] - x[0]), mean, np.sqrt(weights @ (x - mean) ** 2)


def located(node, y, variance=100.0):
    g = Model()
    x = g.add("x", NormalMeanVariance, 0.0, variance)
    with g.plate(len(y)):
        g.add("y", node, x, observed=y)
    return g


def clutter_data(n, seed):
    rng = np.random.default_rng(seed)
    return np.where(rng.random(n) < 0.5, rng.normal(2, 1, n), rng.normal(0, 10**0.5, n))


@pytest.mark.parametrize(
    ("node", "log_density", "y", "tolerance"),
    [
        (gumbel, stats.gumbel_r.logpdf, np.array([3.0]), 1e-6),
        (gumbel, stats.gumbel_r.logpdf, np.random.default_rng(0).gumbel(3, size=50), 0.01),
        (Clutter, clutter_density, np.array([6.0]), 1e-6),
        (Clutter, clutter_density, clutter_data(20, 0), 0.05),
        (Clutter, clutter_density, clutter_data(400, 1), 0.01),
    ],
)
def test_expectation_propagation_agrees_with_quadrature(node, log_density, y, tolerance):
    result = infer(located(node, y), fallback=True)
    x = np.linspace(-70, 70, 14001)
    log_evidence, mean, sd = on_grid(x, stats.norm.logpdf(x, 0, 10) + log_density(y[:, None], x).sum(0))
    assert result.posteriors["x"].mean == pytest.approx(mean, abs=tolerance * sd)
    assert result.posteriors["x"].std == pytest.approx(sd, rel=tolerance)
    assert result.log_evidence == pytest.approx(log_evidence, abs=tolerance)
    assert result.converged and not result.is_exact
    assert result.fallbacks[0].startswith("the message to 'x' from the")


def test_a_narrow_peak_is_found_in_every_element_of_a_large_plate():
    y = np.full(300, 6.0)
    g = Model()
    with g.plate(len(y)):
        g.add("y", Clutter, g.add("x", NormalMeanVariance, 0.0, 1e4), observed=y)
    x = np.linspace(-800, 800, 160001)
    _, mean, sd = on_grid(x, stats.norm.logpdf(x, 0, 100) + clutter_density(6.0, x))
    posterior = infer(g, fallback=True).posteriors["x"]
    np.testing.assert_allclose([posterior.mean, posterior.std], np.outer([mean, sd], np.ones(300)), rtol=1e-5)


def test_mean_field_gives_the_normal_with_the_least_free_energy():
    y = np.array([2.0, 3.5, 1.2])
    result = infer(located(gumbel, y), fallback=True, factorisation="mean-field", free_energy=True)

    def free_energy(point):
        m, v = point[0], np.exp(point[1])
        return (y - m + np.exp(m + v / 2 - y)).sum() + ((m * m + v) / 100 - 1 - np.log(v / 100)) / 2

    best = optimize.minimize(free_energy, [0, 0], method="Nelder-Mead", options={"xatol": 1e-9, "fatol": 1e-14})
    posterior = result.posteriors["x"]
    np.testing.assert_allclose([posterior.mean, np.log(posterior.variance)], best.x, atol=1e-6)
    assert result.free_energy[-1] == pytest.approx(best.fun)
    with pytest.raises(ModelError, match="no log evidence"):
        _ = result.log_evidence


def test_a_conjugate_node_without_rules_gets_the_answers_of_the_written_ones():
    def run(node):
        g = Model()
        mean, precision = g.add("mean", NormalMeanVariance, 0.0, 10.0), g.add("precision", GammaShapeRate, 2.0, 1.0)
        with g.plate(4):
            g.add("y", node, mean, precision, observed=[2.9, 3.4, 2.2, 3.1])
        return infer(g, factorisation="mean-field", fallback=True, free_energy=True, tolerance=1e-6)

    found, written = run(bare_normal), run(NormalMeanPrecision)
    for name in ("mean", "precision"):
        np.testing.assert_allclose(found.posteriors[name].natural, written.posteriors[name].natural, rtol=1e-5)
    assert found.free_energy[-1] == pytest.approx(written.free_energy[-1])
    assert len(found.fallbacks) == 3 and not written.fallbacks


def test_a_structured_cluster_is_integrated_against_the_other_marginals():
    def run(node):
        g = Model()
        a, precision = g.add("a", NormalMeanVariance, 0.0, 1.0), g.add("precision", GammaShapeRate, 20.0, 10.0)
        g.add("y", NormalMeanVariance, g.add("b", node, a, precision), 0.5, observed=2.0)
        return infer(g, factorisation=[["a", "b"], ["precision"]], fallback=True, tolerance=1e-4)

    found, written = run(bare_normal), run(NormalMeanPrecision)
    for name in ("a", "b", "precision"):
        np.testing.assert_allclose(found.posteriors[name].natural, written.posteriors[name].natural, rtol=1e-3)


def test_a_prior_without_rules():
    g = Model()
    g.add("y", NormalMeanVariance, g.add("x", gumbel, 1.0), 2.0, observed=4.0)
    x = np.linspace(-6, 30, 10001)
    log_evidence, mean, sd = on_grid(x, stats.gumbel_r.logpdf(x, 1) + stats.norm.logpdf(4, x, 2**0.5))
    result = infer(g, fallback=True)
    np.testing.assert_allclose([result.posteriors["x"].mean, result.posteriors["x"].std], [mean, sd], rtol=1e-6)
    assert result.log_evidence == pytest.approx(log_evidence)


def test_classes_are_summed_over():
    @define_factor_node(
        type=Stochastic, interfaces=["out", "z", "on"], domains={"z": domains.one_hot, "on": domains.binary}
    )
    def counted(z, on):
        return Poisson(z @ [1.0, 4.0, 9.0] if on else 2.0)

    g = Model()
    g.add("y", counted, g.add("z", Categorical, [0.5, 0.3, 0.2]), g.add("on", Bernoulli, 0.6), observed=5)
    joint = np.outer([0.4, 0.6], [0.5, 0.3, 0.2]) * stats.poisson.pmf(5, [[2, 2, 2], [1, 4, 9]])
    result = infer(g, fallback=True)
    np.testing.assert_allclose(result.posteriors["z"].p, joint.sum(0) / joint.sum())
    assert result.posteriors["on"].p == pytest.approx(joint[1].sum() / joint.sum())
    assert result.log_evidence == pytest.approx(np.log(joint.sum()))


def test_a_deterministic_node_with_a_group():
    @define_factor_node(type=Deterministic, interfaces=["out", "in..."])
    def squares(values):
        return sum(each**2 for each in values)

    g = Model()
    z = g.add("z", squares, [g.add("a", NormalMeanVariance, 1.0, 0.5), g.add("b", NormalMeanVariance, 0.0, 1.0)])
    g.add("y", NormalMeanVariance, z, 1.0, observed=3.0)
    x = np.linspace(-7, 7, 701)
    logs = (
        stats.norm.logpdf(x, 1, 0.5**0.5)[:, None] + stats.norm.logpdf(x) + stats.norm.logpdf(3, x[:, None] ** 2 + x**2)
    )
    result = infer(g, fallback=True)
    for name, axis in (("a", 1), ("b", 0)):
        posterior = result.posteriors[name]
        np.testing.assert_allclose(
            [posterior.mean, posterior.std], on_grid(x, special.logsumexp(logs, axis))[1:], atol=1e-5
        )


def test_a_written_rule_wins_for_the_types_that_it_takes():
    @define_factor_node(type=Stochastic, interfaces=["out", "x"])
    def marked(x):
        return NormalMeanVariance(x, 1.0)

    @define_message_update_rule(marked, "x", m=["out"])
    def wrong_on_purpose(out: PointMass) -> NormalMeanVariance:
        return NormalMeanVariance(out.value + 10, 1.0)

    g = Model()
    g.add("a", marked, g.add("x", NormalMeanVariance, 0.0, 1.0), observed=2.0)
    g.add("b", NormalMeanVariance, g.add("v", marked, g.add("u", NormalMeanVariance, 0.0, 1.0)), 1.0, observed=3.0)
    result = infer(g, fallback=True)
    assert result.posteriors["x"].mean == pytest.approx(6)
    np.testing.assert_allclose([result.posteriors[name].mean for name in "uv"], [1, 2], rtol=1e-5)
    assert not any("'x'" in each for each in result.fallbacks)


def test_a_missing_rule_offers_the_fallback_only_where_it_runs():
    with pytest.raises(RuleNotFoundError) as raised:
        infer(located(gumbel, [1.0, 2.0]))
    assert "fallback=True" in raised.value.advice

    @define_factor_node(type=Stochastic, interfaces=["out", "x"], domains={"x": domains.real_vector})
    def norm_of(x):
        return NormalMeanVariance(np.linalg.norm(x), 1.0)

    g = Model()
    g.add("y", norm_of, g.add("x", MvNormalMeanCovariance, np.zeros(6), np.eye(6)), observed=2.0)
    with pytest.raises(RuleNotFoundError) as raised:
        infer(g)
    assert "fallback" not in raised.value.advice
    with pytest.raises(ModelError, match=r"message to 'x'.*6 numbers, and the limit is 5"):
        infer(g, fallback=True)


def test_a_scale_that_may_be_negative_is_an_error():
    @define_factor_node(type=Stochastic, interfaces=["out", "scale"])
    def spread(scale):
        return stats.laplace(0, scale)

    with pytest.raises(ModelError, match=r"message to 'x'.*scale = (-|0)"):
        infer(located(spread, [1.0]), fallback=True)


@pytest.mark.parametrize("rows", [30, 3000])
def test_poisson_regression_agrees_with_quadrature(rows):
    rng = np.random.default_rng(0)
    X = np.c_[np.ones(rows), rng.normal(size=rows)]
    y = rng.poisson(np.exp(X @ [1.0, 0.5]))
    g = Model()
    w = g.add("w", MvNormalMeanCovariance, np.zeros(2), 100 * np.eye(2))
    with g.plate(rows) as t:
        g.add("y", Poisson, np.exp(t.each(X) @ w), observed=y)
    result = infer(g)
    steps = np.linspace(-6, 6, 61) / rows**0.5
    grid = np.reshape(np.meshgrid(1 + steps, 0.5 + steps), (2, -1))
    logs = y @ X @ grid - np.exp(X @ grid).sum(0) - special.gammaln(y + 1).sum() + stats.norm.logpdf(grid, 0, 10).sum(0)
    weights = special.softmax(logs)
    covariance, posterior = np.cov(grid, aweights=weights, ddof=0), result.posteriors["w"]
    np.testing.assert_allclose(posterior.mean, grid @ weights, atol=1e-3 * covariance[0, 0] ** 0.5)
    np.testing.assert_allclose(posterior.covariance, covariance, atol=covariance[0, 0] / rows)  # EP's error is O(1/n).
    assert result.log_evidence == pytest.approx(special.logsumexp(logs) + 2 * np.log(steps[1] - steps[0]), abs=0.01)


def test_rare_counts_do_not_throw_the_iterations_out_of_range():
    y = (np.arange(3000) % 301 == 7) * 1.0
    g = Model()
    x = g.add("x", NormalMeanVariance, 0.0, 100.0)
    with g.plate(len(y)) as t:
        g.add("y", Poisson, t.each(np.ones(len(y))) * np.exp(x), observed=y)
    result = infer(g, free_energy=True)
    grid = np.linspace(-10, -3, 2001)
    log_evidence, mean, sd = on_grid(grid, stats.norm.logpdf(grid, 0, 10) + y.sum() * grid - len(y) * np.exp(grid))
    assert result.posteriors["x"].mean == pytest.approx(mean, abs=0.01 * sd)
    assert result.free_energy[-1] == pytest.approx(-log_evidence, abs=0.05)


def test_a_variational_message_settles_under_a_vague_prior():
    y = stats.gumbel_r(6.0).rvs(20, random_state=1)
    g = Model()
    x = g.add("x", NormalMeanVariance, 0.0, 1e4)
    with g.plate(len(y)):
        g.add("y", gumbel, x, observed=y)
    q = infer(g, fallback=True, factorisation="mean-field").posteriors["x"]
    pull = np.exp(q.mean + q.variance / 2 - y).sum()  # At the optimum, the free energy's two derivatives vanish.
    assert pull == pytest.approx(len(y) - q.mean / 1e4, rel=1e-5)
    assert q.precision == pytest.approx(pull + 1e-4, rel=1e-5)
