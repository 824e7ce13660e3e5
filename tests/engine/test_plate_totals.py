"""Regressions on many rows, whose totals come from the Gram matrix, against coordinate ascent written out by rows."""

import copy
import pickle

import numpy as np
import pytest
from scipy import stats
from scipy.special import digamma

from mprules import Model, infer
from mprules.distributions import Categorical, PointMass, average_variance, prod, projection
from mprules.engine.batch.distance import movement
from stdrules import (
    GammaShapeRate,
    InverseGamma,
    MvNormalMeanCovariance,
    NormalMeanPrecision,
    NormalMeanVariance,
    SoftDot,
)

N, PRIOR_VARIANCE, SHAPE, RATE = 700, 10.0, 2.0, 3.0
RNG = np.random.default_rng(0)
X = np.c_[np.ones(N), RNG.normal(size=(N, 2)), RNG.random(N) < 0.01]
Y = X @ [1.0, -2.0, 0.5, 3.0] + RNG.normal(size=N)


def by_rows(X, y, iterations, prior_variance=PRIOR_VARIANCE):
    """The mean and covariance of w, the rate of the precision and the free energy."""
    size, shape, tau = X.shape[1], SHAPE + len(y) / 2, SHAPE / RATE
    for _ in range(iterations):
        covariance = np.linalg.inv(np.eye(size) / prior_variance + tau * X.T @ X)
        mean = tau * covariance @ X.T @ y
        squares = sum((each - row @ mean) ** 2 + row @ covariance @ row for row, each in zip(X, y, strict=True))
        tau = shape / (rate := RATE + squares / 2)
    q = stats.gamma(shape, scale=1 / rate)
    energy = (tau * squares + len(y) * (np.log(2 * np.pi * rate) - digamma(shape))) / 2
    energy += (mean @ mean + covariance.trace()) / prior_variance / 2 + size * np.log(2 * np.pi * prior_variance) / 2
    energy -= q.expect(stats.gamma(SHAPE, scale=1 / RATE).logpdf, lb=q.ppf(1e-15), ub=q.isf(1e-15))
    return mean, covariance, rate, energy - q.entropy() - np.linalg.slogdet(2 * np.pi * np.e * covariance)[1] / 2


def regression(X, y, node=NormalMeanPrecision, prior_variance=PRIOR_VARIANCE):
    g, size = Model(), X.shape[1]
    w = g.add("w", MvNormalMeanCovariance, np.zeros(size), prior_variance * np.eye(size))
    noise = g.add("noise", InverseGamma if node is NormalMeanVariance else GammaShapeRate, SHAPE, RATE)
    with g.plate(len(y)) as t:
        means = (w, t.each(X)) if node is SoftDot else (g.add("fit", t.each(X) @ w),)
        g.add("y", node, *means, noise, observed=y)
    return g


@pytest.mark.parametrize("has_gaps", [False, True])
@pytest.mark.parametrize("node", [NormalMeanPrecision, NormalMeanVariance, SoftDot])
def test_posteriors_and_free_energy(node, has_gaps):
    is_seen = np.arange(N) % 7 > (0 if has_gaps else -1)
    result = infer(regression(X, np.where(is_seen, Y, np.nan), node), factorisation="mean-field", free_energy=True)
    mean, covariance, rate, free_energy = by_rows(X[is_seen], Y[is_seen], 12)
    assert result.converged
    assert result.posteriors["w"].mean == pytest.approx(mean, rel=1e-8)
    assert result.posteriors["w"].covariance == pytest.approx(covariance, rel=1e-7)
    assert result.posteriors["noise"].params[1] == pytest.approx(rate, rel=1e-8)
    assert result.free_energy[-1] == pytest.approx(free_energy, abs=1e-7)
    if node is not SoftDot:
        assert result.posteriors["fit"].variance == pytest.approx((X @ covariance * X).sum(1), rel=1e-7)


def test_the_energy_of_rows_with_a_precision_each_is_not_averaged():
    g, precisions = Model(), np.random.default_rng(1).uniform(0.1, 10, N)
    w = g.add("w", MvNormalMeanCovariance, np.zeros(4), np.eye(4))
    with g.plate(N) as t:
        g.add("y", NormalMeanPrecision, t.each(X) @ w, t.each(precisions), observed=Y)
    evidence = stats.multivariate_normal(np.zeros(N), X @ X.T + np.diag(1 / precisions)).logpdf(Y)
    assert infer(g, free_energy=True).free_energy[-1] == pytest.approx(-evidence, rel=1e-10)


@pytest.mark.parametrize(
    "design", [np.c_[X, X[:, 1]], np.c_[X, 0 * Y], np.c_[X[:, :3], 2000 + X[:, 3]]], ids=["twin", "0", "far"]
)
def test_ill_determined_weights_converge(design):
    result = infer(regression(design, Y, prior_variance=1e3), factorisation="mean-field")
    mean, _, rate, _ = by_rows(design, Y, 12, 1e3)
    assert result.converged
    assert result.posteriors["fit"].mean == pytest.approx(design @ mean, abs=1e-6)
    assert result.posteriors["noise"].rate == pytest.approx(rate, rel=1e-8)


def test_the_fit_is_seen_to_move_where_the_weights_are_vague():
    twins = PointMass(np.c_[X[:, 1], X[:, 1]], batched=True)
    covariance = np.linalg.inv(twins.gram + 1e-6 * np.eye(2))
    step = np.sqrt(covariance.sum()) / 2  # On each weight, this moves every row by one standard deviation.
    old, new = (projection(MvNormalMeanCovariance(np.full(2, mean), covariance), twins) for mean in (0.0, step))
    assert movement(new, old, N) == pytest.approx(1, rel=1e-4)


def test_projected_rows_are_a_plain_batch_of_normals():
    covariance = np.cov(X.T)
    projected = projection(MvNormalMeanCovariance(np.arange(4.0), covariance), PointMass(X, batched=True))
    variances = np.einsum("ni,ij,nj->n", X, covariance, X)
    assert average_variance(projected) == pytest.approx(variances.mean())
    assert projected.variance == pytest.approx(variances)
    plain = NormalMeanVariance(projected.mean, projected.variance)
    assert (projected, repr(projected), projected[3]) == (plain, repr(plain), plain[3])
    for other in (pickle.loads(pickle.dumps(projected)), copy.deepcopy(projected), type(projected)(*plain.params)):
        assert type(other) is NormalMeanVariance and other == plain


def test_a_class_comes_back_in_a_batch_by_small_steps():
    belief, step = Categorical.from_natural(np.array([[0.0, -800.0]] * 2)), Categorical([1e-5, 1 - 1e-5])
    for _ in range(69):
        belief = prod(belief, step)
    odds = np.exp(69 * np.log(1e5 - 1) - 800)
    assert belief.p[:, 1] == pytest.approx(odds / (1 + odds), rel=1e-9)


@pytest.mark.parametrize("is_sorted", [True, False])
def test_an_indexed_regression_gives_its_noise_the_rows_total_variance(is_sorted):
    rng, rows, groups = np.random.default_rng(0), 400, 7
    X, group, y = rng.normal(size=(rows, 2)), rng.integers(groups, size=rows), rng.normal(size=rows)
    group = np.sort(group) if is_sorted else group
    g = Model(factorisation="mean-field")
    w, noise = g.add("w", MvNormalMeanCovariance, np.zeros(2), np.eye(2)), g.add("noise", GammaShapeRate, 2, 1)
    with g.plate(groups):
        intercept = g.add("intercept", NormalMeanPrecision, 0, 1)
    with g.plate(rows) as t:
        level = g.add("level", t.each(X) @ w + intercept[t.each(group)] + 3)
        g.add("y", NormalMeanPrecision, level, noise, observed=y)
    found = infer(g, tolerance=1e-12).posteriors
    design, precision = np.c_[X, np.eye(groups)[group]], found["noise"].mean
    covariance = np.linalg.inv(np.eye(2 + groups) + precision * design.T @ design)
    means = 3 + design @ covariance @ design.T @ (precision * (y - 3))
    variances = np.einsum("ni,ij,nj->n", design, covariance, design)
    np.testing.assert_allclose(found["level"].params, [means, variances], rtol=1e-9)
    np.testing.assert_allclose(found["noise"].rate, 1 + ((y - means) ** 2 + variances).sum() / 2, rtol=1e-10)
