"""`Between` with unknown bounds, against sums over a grid of those bounds."""

import numpy as np
import pytest
from scipy import special, stats

from mprules import Model, ModelError, infer, list_rules, verify_rules
from stdrules import Between, BothAbove, GreaterThan, HalfNormal, NormalMeanStd

STANDARD = np.linspace(-9, 9, 1201)


def assert_moments(posterior, values, weights, error):
    mean = (weights * values).sum() / weights.sum()
    std = ((weights * (values - mean) ** 2).sum() / weights.sum()) ** 0.5
    assert (posterior.mean, posterior.std) == pytest.approx((mean, std), abs=error * std)


@pytest.mark.parametrize("seen", [0, 1])
@pytest.mark.parametrize(("centre", "spread"), [(0.3, 1.0), (4.0, 0.5), (0.0, 300.0), (0.9, 0.1)])
def test_one_observation_has_the_exact_moments_and_evidence(seen, centre, spread):
    g = Model()
    x, low, high = (
        g.add(n, NormalMeanStd, *p) for n, p in zip("xab", [(centre, spread), (-1, 0.2), (1, 0.3)], strict=True)
    )
    g.add("y", Between, x, low, high, observed=seen)
    result = infer(g)
    a, b, law = -1 + 0.2 * STANDARD[:, None], 1 + 0.3 * STANDARD, stats.norm(centre, spread)
    inside = np.maximum(law.cdf(b) - law.cdf(a), 0)
    weights = special.softmax(-(STANDARD[:, None] ** 2 + STANDARD**2) / 2) * (inside if seen else 1 - inside)
    assert result.log_evidence == pytest.approx(np.log(weights.sum()), abs=1e-6)
    assert_moments(result.posteriors["a"], a, weights, 1e-5)
    assert_moments(result.posteriors["b"], b, weights, 1e-5)


@pytest.mark.parametrize("prior", [(NormalMeanStd, 0.5, 0.4), (HalfNormal, 1.0)], ids=["a site", "integrated"])
def test_a_margin_on_both_sides(prior):
    g = Model()
    margin = g.add("margin", *prior)
    g.add("drawn", Between, g.add("lead", NormalMeanStd, 0.4, 0.3), -margin, margin, observed=1)
    is_integrated, margins = prior[0] is HalfNormal, np.arange(0.0005, 9, 0.001)
    result = infer(g, integrate="margin" if is_integrated else None)
    density = stats.halfnorm.pdf(margins) if is_integrated else stats.norm(0.5, 0.4).pdf(margins)
    weights = density * 0.001 * (stats.norm(0.4, 0.3).cdf(margins) - stats.norm(0.4, 0.3).cdf(-margins))
    assert result.log_evidence == pytest.approx(np.log(weights.sum()), abs=2e-4)
    assert_moments(result.posteriors["margin"], margins, weights, 1e-3)


def test_a_prediction():
    g = Model()
    x, low = g.add("x", NormalMeanStd, 0.5, 1), g.add("low", NormalMeanStd, 0, 0.5)
    g.add("inside", Between, x, low, 2.0)
    inside = np.maximum(special.ndtr(1.5) - special.ndtr(0.5 * STANDARD - 0.5), 0)
    assert infer(g).posteriors["inside"].p == pytest.approx(special.softmax(-(STANDARD**2) / 2) @ inside, abs=1e-6)


def test_the_cut_points_of_three_ordered_classes():
    counts, g = (60, 45, 95), Model()
    low, high = g.add("low", NormalMeanStd, -1, 2), g.add("high", NormalMeanStd, 1, 2)
    with g.plate(counts[0]):
        g.add("first", GreaterThan, low, g.add("under", NormalMeanStd, 0, 1), observed=np.ones(counts[0]))
    with g.plate(counts[1]):
        g.add("second", Between, g.add("inside", NormalMeanStd, 0, 1), low, high, observed=np.ones(counts[1]))
    with g.plate(counts[2]):
        g.add("third", GreaterThan, g.add("over", NormalMeanStd, 0, 1), high, observed=np.ones(counts[2]))
    result, a, b = infer(g, free_energy=True), STANDARD[:, None] / 6, STANDARD / 6
    shares = special.ndtr(a), np.maximum(special.ndtr(b) - special.ndtr(a), 0), special.ndtr(-b)
    logs = sum(map(special.xlogy, counts, shares)) + stats.norm(-1, 2).logpdf(a) + stats.norm(1, 2).logpdf(b)
    assert result.log_evidence == pytest.approx(special.logsumexp(logs) + 2 * np.log(b[1] - b[0]), abs=0.05)
    assert -result.free_energy[-1] == pytest.approx(result.log_evidence, abs=1e-5)
    assert_moments(result.posteriors["low"], a, special.softmax(logs), 0.02)
    assert_moments(result.posteriors["high"], b, special.softmax(logs), 0.02)


@pytest.mark.parametrize("is_low", [False, True])
def test_an_open_end_takes_no_digits(is_low):
    g = Model()
    x, bound = g.add("x", NormalMeanStd, 0, 1), g.add("bound", NormalMeanStd, 0, 1)
    g.add("y", Between, x, *((-1e100, bound) if is_low else (bound, 1e100)), observed=1)
    result = infer(g)
    assert result.posteriors["x"].mean == pytest.approx((-1 if is_low else 1) / np.sqrt(np.pi))
    assert result.log_evidence == pytest.approx(np.log(0.5))


def test_a_variable_cannot_be_its_own_bound():
    g = Model()
    x = g.add("x", NormalMeanStd, 0, 1)
    with pytest.raises(ModelError, match="used twice"):
        g.add("y", Between, x, x, g.add("high", NormalMeanStd, 3, 1))


def test_the_verifier_does_not_take_a_jump_for_a_narrow_peak():
    """With this seed, the search for a tilted density's mode ends on the quadrant's edge."""
    (verdict,) = verify_rules([rule for rule in list_rules(BothAbove) if rule.name == "towards_in"], seed=18)
    assert verdict.status == "verified"
