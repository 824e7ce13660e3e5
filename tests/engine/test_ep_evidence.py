"""Expectation propagation's evidence, against a dense implementation and against exact values."""

from dataclasses import dataclass

import numpy as np
import pytest
from scipy import integrate, special, stats

from mprules import (
    DefaultAlgorithm,
    Deterministic,
    Model,
    ModelError,
    Stochastic,
    claims,
    define_dependencies,
    define_factor_node,
    define_message_update_rule,
    domains,
    infer,
)
from mprules.distributions import PointMass, UnivariateNormal, divide
from stdrules import OR, Bernoulli, DiscreteTransition, MvNormalMeanCovariance, NormalMeanVariance, Poisson, Probit

N = NormalMeanVariance


def dense_ep(mean, covariance, likelihoods):
    """The evidence of a normal vector with one likelihood on each entry, by sequential updates on a grid."""
    n, z = len(mean), np.linspace(-9, 9, 1201)
    precision, shift, scales = np.zeros(n), np.zeros(n), np.zeros(n)
    for _ in range(30):
        for i, likelihood in enumerate(likelihoods):
            gain = np.linalg.inv(np.eye(n) + covariance * precision)
            v, m = (gain @ covariance)[i, i], (gain @ (mean + covariance @ shift))[i]
            cavity_v = 1 / (1 / v - precision[i])
            cavity_m = cavity_v * (m / v - shift[i])
            x, weights = cavity_m + cavity_v**0.5 * z, stats.norm.pdf(z) * (z[1] - z[0])
            tilted = weights * likelihood(x)
            m = tilted @ x / tilted.sum()
            v = tilted @ (x - m) ** 2 / tilted.sum()
            precision[i], shift[i] = 1 / v - 1 / cavity_v, m / v - cavity_m / cavity_v
            scales[i] = np.log(tilted.sum() / (weights @ np.exp(shift[i] * x - precision[i] * x**2 / 2)))
    system, slope = np.eye(n) + covariance * precision, shift - precision * mean
    at_mean = shift @ mean - precision @ mean**2 / 2
    return (
        scales.sum()
        + at_mean
        + (slope @ np.linalg.solve(system, covariance @ slope) - np.log(np.linalg.det(system))) / 2
    )


def probits(y):
    return [np.ones_like if np.isnan(each) else lambda x, s=2 * each - 1: special.ndtr(s * x) for each in y]


@dataclass(frozen=True)
class Matching(DefaultAlgorithm):
    pass


def site(cavity, likelihood):
    x = np.linspace(-9, 9, 1201) * cavity.std + cavity.mean
    weights = np.exp(cavity.logpdf(x)) * likelihood(x)
    mean = np.average(x, weights=weights)
    return divide(N(mean, np.average((x - mean) ** 2, weights=weights)), cavity)


OPTIONS = {"interfaces": ["out", "x"], "algorithm": Matching, "initial_messages": {"x": N(0.0, 1.0)}}


@define_factor_node(type=Stochastic, domains={"out": domains.count}, **OPTIONS)
def LogPoisson(x):
    return Poisson(np.exp(x))


@define_factor_node(type=Deterministic, domains={"out": domains.binary}, **OPTIONS)
def IsPositive(x):
    return 1.0 * (x > 0)


@define_factor_node(type=Stochastic, interfaces=["out", "x"], domains={"out": domains.count})
def Laplace(x):
    return Poisson(np.exp(x))


define_dependencies(LogPoisson, "x", m=["out", "x"], algorithm=Matching)
define_dependencies(IsPositive, "x", m=["out", "x"], algorithm=Matching)


@define_message_update_rule(LogPoisson, "x", m=["out", "x"], algorithm=Matching, approximates=claims.Moments())
def count_site(out: PointMass, cavity: UnivariateNormal) -> UnivariateNormal:
    return site(cavity, lambda x: np.exp(out.value * x - np.exp(x)))


@define_message_update_rule(IsPositive, "x", m=["out", "x"], algorithm=Matching, approximates="matches moments")
def sign_site(out: PointMass, cavity: UnivariateNormal) -> UnivariateNormal:
    sign = 2 * out.value - 1
    tail = stats.truncnorm(-sign * cavity.mean / cavity.std, np.inf, sign * cavity.mean, cavity.std)
    return divide(N(sign * tail.mean(), tail.var()), cavity)


@define_message_update_rule(Laplace, "x", m=["out"], logscale=0, approximates="expands about the mode")
def about_the_mode(out: PointMass) -> UnivariateNormal:
    return N(np.log(out.value), 1 / out.value)


def test_one_site_is_exact_and_the_free_energy_keeps_its_meaning():
    g = Model()
    g.add("y", Probit, g.add("x", N, -2.0, 30.0), observed=1)
    result = infer(g, free_energy=True)
    assert result.log_evidence == pytest.approx(special.log_ndtr(-2 / 31**0.5))
    q = result.posteriors["x"].to_scipy()
    bethe = -q.expect(lambda x: special.log_ndtr(x) + stats.norm(-2, 30**0.5).logpdf(x)) - q.entropy()
    assert result.free_energy[-1] == pytest.approx(bethe, rel=1e-5)
    assert not result.is_exact


@pytest.mark.parametrize("form", ["vector", "two scalars"])
def test_probit_regression_with_a_gap(form):
    x, y = np.array([-1.5, -0.4, 0.2, 0.9, 1.7, 2.5]), np.array([0, 1, 0, np.nan, 1, 1])
    X, g = np.column_stack([np.ones(6), x]), Model()
    if form == "vector":
        w = g.add("w", MvNormalMeanCovariance, [0.3, 0.0], np.diag([2.0, 3.0]))
    else:
        a, b = g.add("a", N, 0.3, 2.0), g.add("b", N, 0.0, 3.0)
    with g.plate(6) as t:
        g.add("y", Probit, t.each(X) @ w if form == "vector" else a + b * t.each(x), observed=y)
    expected = dense_ep(X @ [0.3, 0], X * [2, 3] @ X.T, probits(y))
    assert infer(g).log_evidence == pytest.approx(expected)


@pytest.mark.parametrize("node", [Probit, LogPoisson])
def test_sites_along_a_chain(node):
    y, g = np.array([1, 1, 0, 1, 0]), Model()
    start = g.add("start", N, 0.2, 1.0)
    with g.plate(5) as t:
        g.add("y", node, g.add("x", N, t.previous("x", start=start), 0.5), observed=y)
    likelihoods = probits(y) if node is Probit else [lambda x, k=k: np.exp(k * x - np.exp(x)) for k in y]
    expected = dense_ep(np.full(5, 0.2), 1 + 0.5 * np.minimum.outer(range(1, 6), range(1, 6)), likelihoods)
    assert infer(g).log_evidence == pytest.approx(expected)


def test_sites_beside_a_solved_loop_with_normal_data():
    g = Model()
    a, b, c = (g.add(name, N, 0.0, 1.0) for name in "abc")
    g.add("seen", N, a + c, 0.5, observed=0.8)
    for i, (winner, loser) in enumerate([(a, b), (b, c), (a, c)]):
        g.add(f"won{i}", Probit, winner - loser, observed=1)
    A = np.array([[1.0, -1, 0], [0, 1, -1], [1, 0, -1], [1, 0, 1]])
    expected = dense_ep(np.zeros(4), A @ A.T, [*probits([1, 1, 1]), lambda x: np.exp(-((x - 0.8) ** 2)) / np.pi**0.5])
    assert infer(g).log_evidence == pytest.approx(expected)


def test_a_site_whose_output_is_latent():
    g = Model()
    answer = g.add("answer", Probit, g.add("x", N, 0.7, 2.0))
    g.add("heard", OR, answer, g.add("noise", Bernoulli, 0.1), observed=1)
    assert np.exp(infer(g).log_evidence) == pytest.approx(0.1 + 0.9 * special.ndtr(0.7 / 3**0.5))


def test_a_third_partys_sites_are_integrated_from_their_definitions():
    g = Model()
    g.add("sign", IsPositive, g.add("x", N, 0.7, 2.0), observed=0)
    g.add("count", LogPoisson, g.add("u", N, 1.0, 1.0), observed=9)
    g.add("coin", Bernoulli, 0.3, observed=1)
    count = integrate.quad(lambda u: stats.norm.pdf(u, 1) * stats.poisson.pmf(9, np.exp(u)), -5, 7)[0]
    assert infer(g).log_evidence == pytest.approx(np.log(special.ndtr(-0.7 / 2**0.5) * count * 0.3))


def test_evidence_is_refused_before_convergence():
    g = Model()
    x = g.add("x", N, 0.0, 9.0)
    with g.plate(6):
        g.add("y", Probit, x, observed=[1, 1, 0, 1, 1, 1])
    with pytest.raises(ModelError, match="converges"):
        _ = infer(g, iterations=1).log_evidence


def test_evidence_is_refused_after_another_approximation():
    g = Model()
    g.add("y", Laplace, g.add("x", N, 0.0, 1.0), observed=3)
    with pytest.raises(ModelError, match="about_the_mode, which approximates"):
        _ = infer(g).log_evidence


def test_a_probit_whose_label_is_noisy():
    g = Model()
    label = g.add("label", Probit, g.add("x", N, 1.0, 3.0))
    g.add("seen", DiscreteTransition, label, [[0.9, 0.2], [0.1, 0.8]], observed=1)
    assert infer(g).log_evidence == pytest.approx(np.log(0.1 + 0.7 * stats.norm.cdf(0.5)))
