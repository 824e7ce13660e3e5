"""Any function as a node, against quadrature."""

import math
import pickle

import numpy as np
import pytest
from scipy import integrate, special, stats

from mprules import Model, ModelError, NoPredictionError, infer
from mprules.distributions import Beta, Gamma, InverseGamma
from stdrules import (
    Bernoulli,
    GammaShapeRate,
    Linearisation,
    MvNormalMeanCovariance,
    NormalMeanPrecision,
    NormalMeanVariance,
    Poisson,
    ProbitEP,
    Unscented,
)


def by_quadrature(log_density, low, high, f=lambda x: x):
    """The log of the mass, and the mean and variance of f."""
    x = np.linspace(low, high, 400_001)
    logs = log_density(x)
    weights = np.exp(logs - logs.max())
    mass = integrate.trapezoid(weights, x)
    mean = integrate.trapezoid(weights * f(x), x) / mass
    return np.log(mass) + logs.max(), mean, integrate.trapezoid(weights * (f(x) - mean) ** 2, x) / mass


def assert_moments(posterior, mean, variance, tolerance=1e-5):
    assert posterior.mean == pytest.approx(mean, abs=tolerance * variance**0.5)
    assert posterior.variance == pytest.approx(variance, rel=tolerance)


READERS = {
    "rate": (np.exp, lambda z: (Poisson, z), 7, lambda z: stats.poisson.logpmf(7, z), Gamma),
    "variance": (
        np.exp,
        lambda z: (NormalMeanVariance, 0.0, z),
        2.0,
        lambda z: stats.norm.logpdf(2, 0, z**0.5),
        InverseGamma,
    ),
    "precision": (
        np.exp,
        lambda z: (NormalMeanPrecision, 0.0, z),
        2.0,
        lambda z: stats.norm.logpdf(2, 0, z**-0.5),
        Gamma,
    ),
    "probability": (special.expit, lambda z: (Bernoulli, z), 1, np.log, Beta),
    "mean": (
        np.sin,
        lambda z: (NormalMeanVariance, z, 0.1),
        0.7,
        lambda z: stats.norm.logpdf(0.7, z, 0.1**0.5),
        object,
    ),
    "two peaks": (
        np.square,
        lambda z: (NormalMeanVariance, z, 1e-3),
        4.0,
        lambda z: stats.norm.logpdf(4, z, 1e-3**0.5),
        object,
    ),
    "kink": (
        np.abs,
        lambda z: (NormalMeanVariance, z, 0.3),
        0.4,
        lambda z: stats.norm.logpdf(0.4, z, 0.3**0.5),
        object,
    ),
}


@pytest.mark.parametrize("reader", READERS)
def test_one_function_gives_the_true_moments_and_evidence(reader):
    f, node, y, log_likelihood, family = READERS[reader]
    g = Model()
    z = g.add("z", f, g.add("x", NormalMeanVariance, 0.3, 1.5))
    g.add("y", *node(z), observed=y)
    result = infer(g, free_energy=True)

    def log_density(x):
        return stats.norm.logpdf(x, 0.3, 1.5**0.5) + log_likelihood(f(x))

    log_evidence, *moments = by_quadrature(log_density, -14, 14)
    assert_moments(result.posteriors["x"], *moments)
    assert_moments(result.posteriors["z"], *by_quadrature(log_density, -14, 14, f)[1:])
    assert isinstance(result.posteriors["z"], family)
    assert result.log_evidence == pytest.approx(log_evidence, abs=1e-5)
    assert not result.is_exact
    assert "the message to 'x'" in " ".join(result.fallbacks)


@pytest.mark.parametrize(
    ("count", "variance", "low", "high"),
    [
        (0, 1e4, -900, 10),
        (3, 1e6, -30, 10),
        (10**6, 100, 13.7, 13.9),
        (10**9, 1e-4, 20.7, 20.73),
        (2, 1e-10, -1e-4, 1e-4),
    ],
)
def test_vague_priors_and_huge_counts(count, variance, low, high):
    g = Model()
    g.add("y", Poisson, np.exp(g.add("x", NormalMeanVariance, 0.0, variance)), observed=count)
    _, *moments = by_quadrature(lambda x: -(x**2) / (2 * variance) + count * (x - high) - np.exp(x), low, high)
    assert_moments(infer(g).posteriors["x"], *moments, tolerance=1e-4)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: x + 0.5 * np.sin(x),
        lambda x: np.sin(x) - (2 * x + 1),
        lambda x: x * np.tanh(x) / (1 + x**2),
        lambda x: 3 / (1 + 2**x) - abs(x),
    ],
)
def test_a_variable_that_appears_twice_is_one_input(f):
    g = Model()
    g.add("z", f(g.add("x", NormalMeanVariance, 0.5, 2.0)))
    assert_moments(infer(g).posteriors["z"], *by_quadrature(stats.norm(0.5, 2**0.5).logpdf, -15, 15, f)[1:])


def test_a_function_may_branch_and_take_keywords_and_any_constants():
    def f(x, kind, *, scale):
        return scale * math.sqrt(x) if kind == "root" and x > 0 else 0.0

    g = Model()
    g.add("z", f, g.add("x", GammaShapeRate, 3.0, 2.0), "root", scale=2)
    mean = 2 * math.gamma(3.5) / math.gamma(3) / 2**0.5
    assert_moments(infer(g).posteriors["z"], mean, 6 - mean**2)


def test_a_gamma_input_gets_a_gamma_posterior():
    g = Model()
    g.add("y", NormalMeanVariance, np.log(g.add("x", GammaShapeRate, 3.0, 2.0)), 0.2, observed=1.0)
    posterior = infer(g).posteriors["x"]

    def log_density(x):
        return stats.gamma.logpdf(x, 3, scale=0.5) + stats.norm.logpdf(1, np.log(x), 0.2**0.5)

    assert posterior.mean == pytest.approx(by_quadrature(log_density, 1e-3, 30)[1], rel=1e-6)
    assert posterior.mean_log == pytest.approx(by_quadrature(log_density, 1e-3, 30, np.log)[1], rel=1e-6)


def test_a_test_of_a_variable_is_binary():
    g = Model()
    x = g.add("x", NormalMeanVariance, 0.0, 1.0)
    g.add("above", lambda x: x > 0.3, x, observed=1)
    assert_moments(infer(g).posteriors["x"], *stats.truncnorm.stats(0.3, np.inf), tolerance=1e-3)


def test_a_binary_input_is_summed_over():
    g = Model()
    x, s = g.add("x", NormalMeanVariance, 1.0, 1.0), g.add("s", Bernoulli, 0.3)
    g.add("y", NormalMeanVariance, g.add("z", lambda x, s: x if s else -2 * x, x, s), 0.5, observed=0.2)
    weights = 0.3 * stats.norm.pdf(0.2, 1, 1.5**0.5), 0.7 * stats.norm.pdf(0.2, -2, 4.5**0.5)
    result = infer(g)
    assert result.posteriors["s"].p == pytest.approx(weights[0] / sum(weights))
    assert result.log_evidence == pytest.approx(np.log(sum(weights)))


@pytest.mark.parametrize("algorithm", [None, Linearisation(), Unscented(), Unscented(alpha=0.1, kappa=1.0)])
def test_an_affine_function_of_a_vector_and_a_number_agrees_with_the_exact_rules(algorithm):
    a, b = np.array([[1.0, 2.0], [0.5, -1.0]]), np.array([0.3, -2.0])

    def run(output):
        g = Model()
        x = g.add("x", MvNormalMeanCovariance, [1.0, 2.0], [[2.0, 0.5], [0.5, 1.0]])
        g.add(
            "y",
            MvNormalMeanCovariance,
            output(g, x, g.add("u", NormalMeanVariance, 0.5, 0.7)),
            np.eye(2),
            observed=[3, 1],
        )
        return infer(g, free_energy=True)

    found = run(lambda g, x, u: g.add("z", lambda x, u: a @ x + b * u, x, u, algorithm=algorithm))
    exact = run(lambda g, x, u: g.add("z", a @ x + b * u))
    for name in "xuz":
        np.testing.assert_allclose(found.posteriors[name].mean, exact.posteriors[name].mean, atol=1e-4)
        np.testing.assert_allclose(found.posteriors[name].covariance, exact.posteriors[name].covariance, atol=1e-4)
    assert found.free_energy[-1] == pytest.approx(-exact.log_evidence, abs=1e-4)
    assert found.log_evidence == pytest.approx(exact.log_evidence, abs=1e-4)


def test_a_function_of_known_values_is_exact():
    g = Model()
    with g.plate(3) as t:
        g.add("x", NormalMeanVariance, np.log(t.each([1.0, 2.0, 3.0])), 1.0)
    result = infer(g)
    np.testing.assert_allclose(result.posteriors["x"].mean, np.log([1, 2, 3]))
    assert result.is_exact and not result.fallbacks


def test_a_missing_count_is_predicted_with_its_true_moments():
    g = Model()
    x = g.add("x", NormalMeanVariance, 0.0, 1.0)
    with g.plate(3) as t:
        g.add("y", Poisson, t.each([1.0, 2.0, 3.0]) * np.exp(x), observed=[2, np.nan, 9])
    result = infer(g)
    posterior = result.posteriors["x"]
    rate = stats.lognorm(posterior.std, scale=2 * np.exp(posterior.mean))
    prediction = result.predictions["y"]
    assert prediction.mean[1] == pytest.approx(rate.mean())
    assert prediction.variance[1] == pytest.approx(rate.mean() + rate.var())


def test_a_model_with_a_function_and_its_result_can_be_pickled():
    g = Model()
    g.add("y", Poisson, 2 * np.exp(g.add("x", NormalMeanVariance, 0.0, 1.0)), observed=3)
    result = infer(g)
    assert infer(pickle.loads(pickle.dumps(g))).posteriors["x"] == result.posteriors["x"]
    assert pickle.loads(pickle.dumps(result)).fallbacks == result.fallbacks


def raises_below_zero(x):
    if x < 0:
        raise RuntimeError("no")
    return x


@pytest.mark.parametrize("algorithm", [None, Unscented()])
@pytest.mark.parametrize(
    ("f", "fault"),
    [
        (np.log, "returns nan"),
        (math.sqrt, "raises ValueError"),
        (raises_below_zero, "raises RuntimeError: no"),
        (lambda x: [x, x] if -0.7 < x < 0 else x, r"returns the shape \(2,\)"),
        (lambda x: x if x > 0 else None, "returns None"),
    ],
)
def test_a_function_that_fails_names_the_variable_and_the_input(f, fault, algorithm):
    g = Model()
    z = g.add("z", f, g.add("x", NormalMeanVariance, 0.5, 1.0), algorithm=algorithm)
    g.add("y", NormalMeanVariance, z, 1.0, observed=0.0)
    with pytest.raises(ModelError, match=rf"node of 'z'.*at x = -\d.*{fault}"):
        infer(g)


def test_a_function_may_fail_far_out_in_the_tail():
    g = Model()
    g.add("z", math.log, g.add("x", NormalMeanVariance, 7.0, 1.0))
    assert_moments(infer(g).posteriors["z"], *by_quadrature(stats.norm(7).logpdf, 0.01, 16, np.log)[1:])


def test_a_rate_that_may_be_negative_is_an_error():
    g = Model()
    g.add("y", Poisson, np.sin(g.add("x", NormalMeanVariance, 0.5, 1.0)), observed=1)
    with pytest.raises(ModelError, match=r"at x = -.*needs .*positive"):
        infer(g)


def test_moments_that_do_not_exist_are_refused():
    g = Model()
    g.add("z", 1 / g.add("x", NormalMeanVariance, 0.7, 1.0))
    with pytest.raises(NoPredictionError, match="does not settle"):
        _ = infer(g).posteriors["z"].mean


def test_too_many_dimensions_are_refused_unless_a_line_is_fitted():
    def model(algorithm):
        g = Model()
        x = g.add("x", MvNormalMeanCovariance, np.ones(30), np.eye(30))
        g.add("y", NormalMeanVariance, g.add("z", np.sum, x, algorithm=algorithm), 30.0, observed=0.0)
        return g

    with pytest.raises(ModelError, match=r"30 numbers, and the limit is 5.*Unscented"):
        infer(model(None))
    np.testing.assert_allclose(infer(model(Unscented())).posteriors["x"].mean, 0.5)


@pytest.mark.parametrize(
    ("add", "message"),
    [
        (lambda g, x: g.add("z", lambda x: stats.norm(x), x), "returns a distribution"),
        (lambda g, x: g.add("z", lambda x: "one", x), "must return a number or a vector"),
        (lambda g, x: g.add("z", lambda: 1.0, x), "at x = 1.0, <lambda> raises TypeError"),
        (lambda g, x: g.add("z", np.exp, 1.0), "given no variable"),
        (lambda g, x: g.add("z", np.exp, x, algorithm=ProbitEP()), "no algorithm for a function"),
        (lambda g, x: infer(g.add("z", np.exp, x, observed=2.0).model), "observed without noise"),
        (
            lambda g, x: infer(g.add("y", Poisson, g.add("z", np.exp, x, algorithm=Unscented()), observed=2).model),
            "needs normal",
        ),
    ],
)
def test_mistakes(add, message):
    g = Model()
    with pytest.raises(ModelError, match=message):
        add(g, g.add("x", NormalMeanVariance, 0.0, 1.0))


def test_a_function_may_share_its_name_with_a_node_from_elsewhere():
    def add(x):
        return x + 3

    g = Model()
    g.add("z", add, g.add("x", NormalMeanVariance, 1, 2))
    z = infer(g).posteriors["z"]
    assert (z.mean, z.variance) == pytest.approx((4, 2))


def test_a_change_of_shape_is_blamed_on_the_function_and_not_on_its_reader():
    g = Model()
    x = g.add("x", NormalMeanVariance, 0, 1)
    with pytest.raises(ModelError, match=r"Cannot add 'z': .* the shape \(2,\) at x = 1\.0"):
        g.add("z", lambda x: x if x < 1 else np.array([x, x]), x)
