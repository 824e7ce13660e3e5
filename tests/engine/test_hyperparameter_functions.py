"""What `integrate=` gives for variables that follow the hyperparameters closely, against fine grids."""

import pickle

import numpy as np
import pytest
from scipy import special, stats

from mprules import Model, infer
from mprules.distributions import ImproperError
from stdrules import Between, GreaterThan, HalfCauchy, HalfNormal, Max, NormalMeanStd

Y, ERRORS = np.array([28.0, 8, -3, 7, -1, 1, 18, 12]), np.array([15.0, 10, 16, 11, 9, 11, 10, 18])
TAU = np.arange(0.0005, 200, 0.001)
WEIGHTS = special.softmax(stats.norm(0, np.hypot(ERRORS, TAU[:, None])).logpdf(Y).sum(1) - np.log(25 + TAU**2))
LEVELS = np.array([0.025, 0.3, 0.5, 0.8, 0.975])


def schools():
    g = Model()
    tau = g.add("tau", HalfCauchy, 5)
    with g.plate(8) as t:
        g.add("y", NormalMeanStd, g.add("theta", NormalMeanStd, 0, tau), t.each(ERRORS), observed=Y)
        g.add("share", tau**2 / (tau**2 + t.each(ERRORS**2)))
    return g, tau


@pytest.fixture(scope="module")
def result():
    g, tau = schools()
    g.add("variance", tau**2)
    g.add("floored", Max, tau, 3)
    g.add("large", GreaterThan, tau, 4)
    g.add("inside", Between, tau, 5, 5.5)
    g.add("positive", GreaterThan, g["theta"][0], 0)
    return infer(g, integrate="tau")


@pytest.mark.parametrize(("name", "holds"), [("large", TAU > 4), ("inside", (TAU >= 5) & (TAU < 5.5))])
def test_a_comparison_of_a_scale(result, name, holds):
    assert result.posteriors[name].p == pytest.approx(WEIGHTS @ holds, abs=5e-4)


def test_a_comparison_of_another_variable_has_a_probability(result):
    shrunk = TAU**2 / (TAU**2 + ERRORS[0] ** 2)
    expected = WEIGHTS @ special.ndtr(shrunk**0.5 * Y[0] / ERRORS[0])
    assert result.posteriors["positive"].p == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize(("name", "values"), [("variance", TAU**2), ("floored", np.maximum(TAU, 3))])
def test_a_function_has_its_moments_and_quantiles(result, name, values):
    found, mean = pickle.loads(pickle.dumps(result.posteriors[name])), WEIGHTS @ values
    assert found.mean == pytest.approx(mean, rel=1e-3)
    assert found.std == pytest.approx((WEIGHTS @ (values - mean) ** 2) ** 0.5, rel=5e-3)
    expected = values[WEIGHTS.cumsum().searchsorted(LEVELS)]
    np.testing.assert_allclose(found.quantile(LEVELS), expected, rtol=1e-2)
    assert found.cdf(20.0) == pytest.approx(WEIGHTS @ (values <= 20), abs=1e-3)


def test_a_function_in_a_plate(result):
    found, values = result.posteriors["share"], TAU[:, None] ** 2 / (TAU[:, None] ** 2 + ERRORS**2)
    np.testing.assert_allclose(found.mean, WEIGHTS @ values, rtol=1e-3)
    np.testing.assert_allclose(found.quantile(LEVELS[:, None]), values[WEIGHTS.cumsum().searchsorted(LEVELS)], 1e-2)
    slope = np.gradient(values[:, 0], TAU)[5000]
    assert np.exp(found[0].logpdf(values[5000, 0])) == pytest.approx(WEIGHTS[5000] / 0.001 / slope, rel=1e-2)


def test_draws_of_a_function_are_those_of_its_input(result):
    draws = result.sample(300, rng=0, variables=["tau", "variance", "large"])
    np.testing.assert_allclose(draws["variance"], draws["tau"] ** 2)
    np.testing.assert_array_equal(draws["large"], draws["tau"] > 4)
    assert draws["large"].mean() == pytest.approx(WEIGHTS @ (TAU > 4), abs=0.03)


def test_a_moment_that_is_infinite_has_no_value():
    g = Model()
    tau = g.add("tau", HalfCauchy, 1)
    g.add("y", NormalMeanStd, 0, tau, observed=1.0)
    g.add("variance", tau**2)
    found = infer(g, integrate="tau").posteriors
    with pytest.raises(ImproperError, match="no mean"):
        _ = found["variance"].mean
    assert found["variance"].quantile(0.5) == pytest.approx(found["tau"].quantile(0.5) ** 2, rel=2e-3)


def test_a_function_of_two_scales():
    data = np.random.default_rng(0).normal(size=(2, 15)) * [[1.0], [1.3]]
    g = Model()
    a, b = g.add("a", HalfNormal, 4), g.add("b", HalfNormal, 4)
    with g.plate(15):
        g.add("first", NormalMeanStd, 0, a, observed=data[0])
        g.add("second", NormalMeanStd, 0, b, observed=data[1])
    g.add("wider", GreaterThan, b, a)
    g.add("share", b**2 / (a**2 + b**2))
    found, scales = infer(g, integrate=["a", "b"]).posteriors, np.linspace(0.01, 8, 40_000)
    of_a, of_b = special.softmax(stats.norm(0, scales).logpdf(data[..., None]).sum(1) - scales**2 / 8, 1)
    assert found["wider"].p == pytest.approx(of_b @ of_a.cumsum(), abs=1e-3)
    assert found["share"].cdf(0.8) == pytest.approx(of_a @ np.interp(2 * scales, scales, of_b.cumsum()), abs=1e-3)


def test_a_variable_that_the_scale_nearly_determines():
    """Given tau, e is y / tau to within 2%, so the first lattice's normals lie far apart."""
    g = Model()
    tau, e = g.add("tau", HalfNormal, 4), g.add("e", NormalMeanStd, 0, 1)
    g.add("y", NormalMeanStd, tau * e, 0.06, observed=3.0)
    g.add("near", Between, e, 1.2, 1.3)
    found, scales = infer(g, integrate="tau").posteriors, np.arange(0.0005, 20, 0.001)
    total = scales**2 + 0.06**2
    weights = special.softmax(stats.norm(0, total**0.5).logpdf(3) - scales**2 / 8)
    x = np.array([0.8, 1.0, 1.2, 1.3, 1.6, 2.2])
    expected = stats.norm(3 * scales / total, 0.06 / total**0.5).cdf(x[:, None]) @ weights
    np.testing.assert_allclose(found["e"].cdf(x), expected, atol=3e-3)
    assert found["near"].p == pytest.approx(expected[3] - expected[2], abs=6e-3)
