"""Links and comparisons of predictions that are not normal, against closed forms and quadrature."""

import pickle

import numpy as np
import pytest
from scipy import special, stats

from mprules import Deterministic, Model, ModelError, define_factor_node, domains, infer
from stdrules import (
    GCV,
    Beta,
    Between,
    GammaShapeRate,
    GreaterThan,
    HalfCauchy,
    HalfNormal,
    JaakkolaJordan,
    Logistic,
    Max,
    NormalMeanPrecision,
    NormalMeanVariance,
    Probit,
    Uniform,
)

NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(60)
WEIGHTS /= WEIGHTS.sum()
SCATTER = 6e-3
"""Three standard errors of a probability from 65,536 paths."""


def normal(g, name):
    return g.add(name, NormalMeanVariance, 0, 1)


@pytest.mark.parametrize(
    ("source", "threshold", "expected"),
    [
        (lambda g: g.add("x", Max, normal(g, "a"), 0), -0.01, 1.0),
        (lambda g: g.add("x", GCV, 0, normal(g, "z"), 2, 0), 3, WEIGHTS @ special.ndtr(-3 * np.exp(-NODES))),
        (lambda g: g.add("x", NormalMeanPrecision, 0, g.add("tau", GammaShapeRate, 2, 2)), 1, stats.t(4).sf(1)),
        (lambda g: g.add("a", Beta, 2, 1) - g.add("b", Beta, 1, 2), 0, 5 / 6),
    ],
    ids=["a rectifier", "volatility", "Student's t", "two betas"],
)
def test_a_comparison_sees_the_true_shape(source, threshold, expected):
    g = Model()
    g.add("above", GreaterThan, source(g), threshold)
    result = infer(g)
    assert result.posteriors["above"].p == pytest.approx(expected, abs=SCATTER) and not result.is_exact


def test_linear_normal_inputs_and_rates_are_compared_exactly():
    g = Model()
    g.add("normal", Probit, 2 * normal(g, "a") - normal(g, "b") + 1)
    rate = g.add("rate", GammaShapeRate, 5, 2)
    g.add("above", GreaterThan, rate, 3)
    g.add("below", GreaterThan, 3, rate)
    g.add("within", Between, rate, 1, 2)
    result, cdf = infer(g), stats.gamma(5, scale=0.5).cdf
    found = [result.posteriors[name].p for name in ("normal", "above", "below", "within")]
    assert result.is_exact and found == pytest.approx([special.ndtr(6**-0.5), 1 - cdf(3), cdf(3), cdf(2) - cdf(1)])


def test_a_gap_behind_a_link_draws_the_factors_of_its_product():
    g = Model()
    shared = g.add("shared", NormalMeanVariance, 0, 9)
    with g.plate(3):
        score = g.add("own", NormalMeanVariance, 0, 9) * shared + 2
        g.add("y", Logistic, score, observed=[1, 1, np.nan], algorithm=JaakkolaJordan())
    result = infer(g, factorisation="mean-field")
    shared, grid = result.posteriors["shared"], np.arange(-6, 6, 0.02)
    weights = special.softmax(-(grid**2) / 2)
    expected = weights @ special.expit(np.outer(3 * grid, shared.mean + shared.std * grid) + 2) @ weights
    assert result.predictions["y"].p[2] == pytest.approx(expected, abs=SCATTER)


def test_a_uniform_with_its_bounds_reversed_is_refused_when_it_is_added():
    with pytest.raises(ModelError, match=r"a is 3\.0 and b is 1\.0"):
        Model().add("x", Uniform, 3, 1)


@pytest.mark.parametrize("floor", [0.2, 0.35, 0.5])
@pytest.mark.parametrize("is_first", [True, False])
def test_a_floor_under_a_probability(floor, is_first):
    g = Model()
    p = g.add("p", Beta, 6, 12)
    g.add("floored", Max, *((p, floor) if is_first else (floor, p)))
    found = infer(g).posteriors["floored"]
    values = np.maximum(stats.beta(6, 12).ppf((np.arange(100_000) + 0.5) / 100_000), floor)
    assert (found.mean, found.std) == pytest.approx((values.mean(), values.std()), abs=2e-5)


def test_kinks_and_steps_that_defeat_a_grid():
    g = Model()
    g.add("better", Max, g.add("a", Beta, 2, 1), g.add("b", Beta, 3, 1))
    g.add("above", GreaterThan, g.add("spread", HalfNormal, 1), 1)
    found, greatest = infer(g).posteriors, stats.beta(5, 1)
    assert (found["better"].mean, found["better"].std) == pytest.approx((greatest.mean(), greatest.std()), abs=1e-4)
    assert found["above"].p == pytest.approx(2 * stats.norm.sf(1), abs=1e-4)


@pytest.mark.parametrize(
    ("prior", "law", "low", "high"),
    [
        ((Uniform, 0, 100), stats.uniform(0, 100), 30, 32),
        ((HalfNormal, 4), stats.halfnorm(scale=2), 0.7, 0.71),
        ((HalfCauchy, 1), stats.halfcauchy(), 1, 1.1),
    ],
)
def test_a_narrow_interval_is_not_missed(prior, law, low, high):
    @define_factor_node(type=Deterministic, interfaces=["out", "x"], domains={"out": domains.binary})
    def inside(x):
        return 1.0 * ((low <= x) & (x < high))

    g = Model()
    g.add("by_rule", Between, g.add("x", *prior), low, high)
    expected = law.cdf(high) - law.cdf(low)
    assert infer(g).posteriors["by_rule"].p == pytest.approx(expected, rel=1e-7)
    g.add("by_definition", inside, g["x"])
    result = infer(g)
    assert result.posteriors["by_definition"].p == pytest.approx(expected, rel=0.02) and not result.is_exact


def test_a_uniform_precision():
    g = Model()
    g.add("y", NormalMeanPrecision, 0, g.add("precision", Uniform, 1, 10))
    assert infer(g).posteriors["y"].variance == pytest.approx(np.log(10) / 9)


@pytest.mark.parametrize("link", [np.exp, special.expit, special.ndtr])
def test_a_link_has_the_quantiles_of_its_input(link):
    g, spreads, levels = Model(), np.array([0.5, 3.0]), np.array([[0.025], [0.5], [0.9]])
    with g.plate(2) as t:
        g.add("linked", link(g.add("x", NormalMeanVariance, -1, t.each(spreads**2))))
    found, x = pickle.loads(pickle.dumps(infer(g).posteriors["linked"])), stats.norm(-1, spreads)
    np.testing.assert_allclose(found.quantile(levels), link(x.ppf(levels)), rtol=1e-6)
    np.testing.assert_allclose(found.cdf(link(0.3)), x.cdf(0.3), rtol=1e-6)
    slope = (link(0.3 + 1e-6) - link(0.3 - 1e-6)) / 2e-6
    np.testing.assert_allclose(np.exp(found.logpdf(link(0.3))), x.pdf(0.3) / slope, rtol=1e-6)
    assert found.mean[0] == pytest.approx(stats.norm(-1, 0.5).expect(link, lb=-8, ub=8), rel=1e-5)
