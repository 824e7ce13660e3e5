"""GreaterThan, Between and Max in models, against sums on a grid and closed forms."""

import numpy as np
import pytest
from scipy import optimize, stats

from mprules import Model, ModelError, RuleNotFoundError, infer
from mprules.distributions import ContradictionError
from stdrules import (
    Between,
    DiscreteTransition,
    GammaShapeRate,
    GreaterThan,
    Max,
    MvNormalMeanCovariance,
    NormalMeanPrecision,
    NormalMeanVariance,
)

STEP = 1 / 100
AXIS = np.arange(-9 + STEP / 2, 9, STEP)
"""Midpoints, so that a threshold at a round number falls between two of them."""


def normal(g, name, mean, variance, **options):
    return g.add(name, NormalMeanVariance, mean, variance, **options)


def assert_matches(result, weights, **values):
    """One site is exact: in the posterior's moments, the evidence and the free energy."""
    total = weights.sum()
    for name, x in values.items():
        mean = (weights * x).sum() / total
        assert result.posteriors[name].mean == pytest.approx(mean, abs=1e-4)
        assert result.posteriors[name].variance == pytest.approx((weights * (x - mean) ** 2).sum() / total, abs=1e-4)
    assert result.log_evidence == pytest.approx(np.log(total), abs=1e-4)
    assert result.free_energy[-1] == pytest.approx(-np.log(total), abs=1e-4)
    assert not result.is_exact


def mass(mean, variance):
    return stats.norm.pdf(AXIS, mean, variance**0.5) * STEP


def add_bit(g, node, *inputs, seen):
    """Observed as 0 or 1, or else latent and reported as 1 with a chance of 0.2 or 0.9. Gives each value's weight."""
    if seen is not None:
        g.add("bit", node, *inputs, observed=seen)
        return np.array([1 - seen, seen])
    g.add("report", DiscreteTransition, g.add("bit", node, *inputs), [[0.8, 0.1], [0.2, 0.9]], observed=1)
    return np.array([0.2, 0.9])


@pytest.mark.parametrize("seen", [0, 1, None])
@pytest.mark.parametrize(
    ("node", "arguments"),
    [(GreaterThan, lambda x: (x, 1.0)), (GreaterThan, lambda x: (1.0, x)), (Between, lambda x: (x, -0.5, 1.0))],
)
def test_a_comparison_with_known_bounds(node, arguments, seen):
    g = Model()
    likelihood = add_bit(g, node, *arguments(normal(g, "x", 0.3, 1.5)), seen=seen)
    bit = node(*arguments(AXIS))
    values = {"x": AXIS} | ({"bit": bit} if seen is None else {})
    assert_matches(infer(g, free_energy=True), mass(0.3, 1.5) * likelihood[bit.astype(int)], **values)


@pytest.mark.parametrize("seen", [0, 1, None])
def test_two_unknowns_are_compared(seen):
    g = Model()
    likelihood = add_bit(g, GreaterThan, normal(g, "a", 0.3, 1.5), normal(g, "b", 1.0, 0.6), seen=seen)
    a, b = AXIS[:, None], AXIS
    weights = np.outer(mass(0.3, 1.5), mass(1.0, 0.6)) * np.interp((np.sign(a - b) + 1) / 2, [0, 1], likelihood)
    assert_matches(infer(g, free_energy=True), weights, a=a, b=b)


@pytest.mark.parametrize("is_rectifier", [False, True])
def test_a_maximum_seen_through_noise(is_rectifier):
    g = Model()
    top = g.add("top", Max, normal(g, "a", 0.3, 1.5), 0.0 if is_rectifier else normal(g, "b", 1.0, 0.6))
    normal(g, "y", top, 0.4, observed=0.5)
    a, b, prior = AXIS[:, None], *((0.0, 1.0) if is_rectifier else (AXIS, mass(1.0, 0.6)))
    weights = mass(0.3, 1.5)[:, None] * prior * stats.norm.pdf(0.5, np.maximum(a, b), 0.4**0.5)
    values = {"a": a, "top": np.maximum(a, b)} | ({} if is_rectifier else {"b": b})
    assert_matches(infer(g, free_energy=True), weights, **values)


def test_predictions():
    g = Model()
    a, b = normal(g, "a", 0, 1), normal(g, "b", 0, 1)
    g.add("top", Max, a, b), g.add("ahead", GreaterThan, a, b + 1), g.add("near", Between, a, -1, 1)
    g.add("known", Max, 2.0, 3.0)
    found = infer(g).posteriors
    assert (found["top"].mean, found["top"].variance) == pytest.approx((np.pi**-0.5, 1 - 1 / np.pi))
    assert found["ahead"].p == pytest.approx(stats.norm.sf(2**-0.5))
    assert found["near"].p == pytest.approx(1 - 2 * stats.norm.sf(1))
    assert found["known"].mean == 3


def test_a_league_with_draws_agrees_with_importance_sampling():
    games, margin = [(0, 1, 1), (1, 2, 0), (2, 0, -1), (0, 2, 1), (1, 0, 0), (2, 1, 1)], 0.4
    g = Model()
    skill = [normal(g, f"skill{i}", 0, 1) for i in range(3)]
    draws = np.random.default_rng(0).normal(size=(3, 400_000))
    weights = np.ones(draws.shape[1])
    for game, (i, j, outcome) in enumerate(games):
        first, second = normal(g, f"first{game}", skill[i], 0.5), normal(g, f"second{game}", skill[j], 0.5)
        if outcome:
            winner, loser = (first, second)[::outcome]
            g.add(f"won{game}", GreaterThan, winner, loser + margin, observed=1)
            weights *= stats.norm.cdf(outcome * (draws[i] - draws[j]) - margin)
        else:
            g.add(f"drawn{game}", Between, first - second, -margin, margin, observed=1)
            weights *= stats.norm.cdf(margin - draws[i] + draws[j]) - stats.norm.cdf(-margin - draws[i] + draws[j])
    result = infer(g)
    found = [result.posteriors[each.name] for each in skill]
    assert [each.mean for each in found] == pytest.approx(np.average(draws, 1, weights), abs=0.01)
    assert [each.variance for each in found] == pytest.approx(np.cov(draws, aweights=weights).diagonal(), abs=0.01)
    assert result.log_evidence == pytest.approx(np.log(weights.mean()), abs=0.02)


def test_interval_censored_data_in_a_plate():
    floors = np.floor(np.random.default_rng(0).normal(1.3, 1.0, 60))
    g = Model()
    mean = normal(g, "mean", 0, 4)
    with g.plate(len(floors)) as t:
        g.add("seen", Between, normal(g, "x", mean, 1), t.each(floors), t.each(floors + 1), observed=np.ones(60))
    gaps = floors[:, None] - AXIS
    weights = mass(0, 4) * (stats.norm.cdf(gaps + 1) - stats.norm.cdf(gaps)).prod(0)
    assert_matches(infer(g, free_energy=True), weights, mean=AXIS)


def test_censored_data_with_an_unknown_precision():
    x = np.random.default_rng(0).normal(1.0, 2.0, 2000)
    g = Model()
    mean, precision = normal(g, "mean", 0, 100), g.add("precision", GammaShapeRate, 1, 1)
    with g.plate(int((x <= 2).sum())):
        g.add("measured", NormalMeanPrecision, mean, precision, observed=x[x <= 2])
    with g.plate(beyond := int((x > 2).sum())):
        g.add("censored", GreaterThan, g.add("x", NormalMeanPrecision, mean, precision), 2.0, observed=np.ones(beyond))
    found = infer(g, factorisation="mean-field").posteriors
    expected = stats.norm.fit(stats.CensoredData.right_censored(np.minimum(x, 2), x > 2))
    assert (found["mean"].mean, found["precision"].mean ** -0.5) == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("arguments", [(GreaterThan, 1.0), (Between, 1.0, 1e9)])
def test_a_comparison_of_a_column_with_gaps(arguments):
    def censored(flags):
        g, (node, *bounds) = Model(), arguments
        with g.plate(3):
            g.add("beyond", node, normal(g, "x", 0, 1, observed=[0.5, np.nan, -0.7]), *bounds, observed=flags)
        return infer(g)

    result = censored([0, 1, 0])
    assert result.posteriors["x"].mean == pytest.approx([0.5, stats.truncnorm(1, np.inf).mean(), -0.7])
    assert result.log_evidence == pytest.approx(stats.norm.logsf(1) + stats.norm.logpdf([0.5, -0.7]).sum())
    with pytest.raises(ContradictionError):
        censored([1, 1, 0])


def test_bounds_in_the_wrong_order_are_refused():
    g = Model()
    x = normal(g, "x", 0, 1)
    with pytest.raises(ModelError, match=r"Cannot add 'y': .* below its high, but low is 2.0 and high is 1.0$"):
        g.add("y", Between, x, 2, 1)
    with pytest.raises(ModelError, match=r"low is 2.0 and high is 1.0"):
        g.factor(Between, 1, x, 2, 1)
    with g.plate(3) as t, pytest.raises(ModelError, match=r"low is 5.0 and high is 4.0 at element 2"):
        g.add("y", Between, x, t.each([1, 2, 5]), 4)
    margin = g.data("margin")
    g.add("y", Between, x, -margin, margin, observed=1)
    with pytest.raises(ValueError, match=r"low is 1.0 and high is -1.0"):
        infer(g, data={"margin": -1})


def test_what_has_no_rule_says_what_to_write():
    g = Model()
    g.add("y", Max, normal(g, "x", 0, 1), 0.0, observed=1.0)
    with pytest.raises(RuleNotFoundError, match="cannot be observed without noise"):
        infer(g)
    g = Model()
    g.add("y", Between, 0.5, normal(g, "low", 0, 1), 1.0, observed=1)
    with pytest.raises(RuleNotFoundError, match="write GreaterThan for that bound"):
        infer(g)


@pytest.mark.parametrize("n", [300, 3000])
def test_a_rectified_regression_survives_sites_of_negative_precision(n):
    rng = np.random.default_rng(0)
    X = np.c_[np.ones(n), rng.normal(size=(n, 2))]
    y = np.maximum(X @ [0.5, 1, -2], 0) + rng.normal(size=n)
    g = Model()
    w = g.add("w", MvNormalMeanCovariance, np.zeros(3), 100 * np.eye(3))
    with g.plate(n) as t:
        normal(g, "y", g.add("level", Max, t.each(X) @ w, 0), 1, observed=y)
    result = infer(g)
    found, fit = result.posteriors["w"], optimize.least_squares(lambda w: np.maximum(X @ w, 0) - y, [0.5, 1, -2])
    assert result.iterations < 50 and (abs(found.mean - fit.x) < 0.5 * found.std).all()
    assert found.variance == pytest.approx(np.linalg.inv(fit.jac.T @ fit.jac).diagonal(), rel=0.3)


def test_a_maximum_of_correlated_inputs():
    """The greater of two bids, seen in four auctions. That of two standard normals has the density 2 φ Φ."""
    prices, g = np.array([1.0, 2.0, 0.5, 1.5]), Model()
    level = g.add("level", NormalMeanVariance, 0, 100)
    with g.plate(4):
        bids = [g.add(name, NormalMeanVariance, level, 1) for name in "ab"]
        g.add("price", NormalMeanVariance, g.add("best", Max, *bids), 0.01, observed=prices)
    gaps = prices[:, None] - AXIS
    weights = stats.norm(0, 10).pdf(AXIS) * stats.skewnorm(1.02**-0.5, scale=1.01**0.5).pdf(gaps).prod(0)
    mean = np.average(AXIS, weights=weights)
    found = infer(g).posteriors["level"]
    assert (found.mean, found.std) == pytest.approx(
        (mean, np.average((AXIS - mean) ** 2, weights=weights) ** 0.5), abs=5e-3
    )
