"""Forecasts of a latent vector under learnt dynamics, against the recursion at draws of their posterior."""

import numpy as np
import pytest
from scipy import stats
from scipy.linalg import block_diag

from mprules import Model, infer
from stdrules import (
    Autoregressive,
    ContinuousTransition,
    GammaShapeRate,
    MatrixNormal,
    MvNormalMeanCovariance,
    NormalMeanPrecision,
    NormalMeanVariance,
    Wishart,
)

SEEN, AHEAD, DRAWS = 25, 4, 100_000


def forecast(node, parameter, noise):
    rng, values = np.random.default_rng(0), [np.ones(2)]
    for _ in range(SEEN):
        values.append(np.array([0.9 * values[-1][0] - 0.3 * values[-1][1] + rng.normal(), values[-1][0]]))
    g = Model()
    inputs = g.add("parameter", *parameter), g.add("noise", *noise)
    start = g.add("start", MvNormalMeanCovariance, np.zeros(2), np.eye(2))
    with g.plate(SEEN + AHEAD) as t:
        x = g.add("x", node, t.previous("x", start=start), *inputs)
        g.add("y", MvNormalMeanCovariance, x, 0.1 * np.eye(2), observed=[*values[1:], *np.full((AHEAD, 2), np.nan)])
    return infer(g, factorisation="mean-field", iterations=5)


def check(result, matrices, noise):
    x = result.posteriors["x"]
    mean, covariance = x[SEEN - 1].mean[:, None], x[SEEN - 1].covariance
    for step in range(SEEN, SEEN + AHEAD):
        mean, covariance = matrices @ mean, matrices @ covariance @ matrices.mT + noise
        total = covariance.mean(0) + np.cov(mean[..., 0].T)
        assert x[step].mean == pytest.approx(mean.mean(0)[:, 0], abs=0.005)
        assert x[step].covariance == pytest.approx(total, abs=0.005 * total.max())
    assert result.predictions["y"][-1].covariance == pytest.approx(x[-1].covariance + 0.1 * np.eye(2))


def test_an_autoregression():
    result = forecast(Autoregressive, (MvNormalMeanCovariance, np.zeros(2), np.eye(2)), (GammaShapeRate, 2, 2))
    first_rows = result.posteriors["parameter"].sample(np.random.default_rng(0), DRAWS)
    matrices = np.stack([first_rows, np.broadcast_to([1.0, 0.0], first_rows.shape)], 1)
    check(result, matrices, np.diag([result.posteriors["noise"].mean_inverse, 0]))


def test_a_transition_matrix():
    prior = MatrixNormal, np.zeros((2, 2)), np.eye(2), np.eye(2)
    result = forecast(ContinuousTransition, prior, (Wishart, 4, np.eye(2)))
    found = result.posteriors
    check(result, found["parameter"].sample(np.random.default_rng(0), DRAWS), found["noise"].mean_inverse)


def test_a_learnt_autoregression_round_an_unknown_level():
    """The level is joint with the last state, so only joint draws give the forecast."""
    n, y = 12, 3 + np.sin(np.arange(12.0))
    y[5] = np.nan
    g = Model(factorisation="mean-field")
    theta = g.add("theta", MvNormalMeanCovariance, [0.5], [[0.02]])
    gamma, level = g.add("gamma", GammaShapeRate, 8, 4), g.add("level", NormalMeanVariance, 0, 25)
    with g.plate(n + 3) as t:
        x = g.add("x", Autoregressive, t.previous("x", start=np.zeros(1)), theta, gamma)
        g.add("y", NormalMeanVariance, x[0] + level, 0.1, observed=np.r_[y, np.full(3, np.nan)])
    result = infer(g)
    theta, gamma = result.posteriors["theta"], result.posteriors["gamma"]

    power = [stats.norm(theta.mean[0], theta.std[0]).moment(k) for k in range(7)]
    precision, seen = np.zeros((n + 1, n + 1)), np.c_[np.eye(n), np.ones(n)][~np.isnan(y)]
    steps = np.diag(np.r_[np.full(n - 1, 1 + power[2]), 1]) - power[1] * (np.eye(n, k=1) + np.eye(n, k=-1))
    precision[:n, :n], precision[n, n] = gamma.mean * steps, 1 / 25
    covariance = np.linalg.inv(precision + seen.T @ seen / 0.1)
    mean = covariance @ seen.T @ y[~np.isnan(y)] / 0.1
    second = covariance + np.outer(mean, mean)
    for at, state, k in (5, 5, 0), (n, n - 1, 1), (n + 2, n - 1, 3):
        expected = power[k] * mean[state] + mean[n]
        square = power[2 * k] * second[state, state] + 2 * power[k] * second[state, n] + second[n, n]
        std = (square + gamma.mean_inverse * sum(power[: 2 * k : 2]) + 0.1 - expected**2) ** 0.5
        found = result.predictions["y"][at]
        assert (found.mean, found.std) == pytest.approx((expected, std), abs=0.015 * std)


def walk_with_regressors(is_autoregressive):
    rng, g = np.random.default_rng(0), Model(factorisation="mean-field")
    X = rng.normal(size=(80, 2))
    y = np.r_[rng.normal(size=77).cumsum(), np.full(3, np.nan)] + X @ [1, -1]
    gamma, w = g.add("gamma", GammaShapeRate, 2, 1), g.add("w", MvNormalMeanCovariance, np.zeros(2), np.eye(2))
    theta = g.add("theta", MvNormalMeanCovariance, [1.0], [[1e-12]])
    with g.plate(80) as t:
        if is_autoregressive:
            x = g.add("x", Autoregressive, t.previous("x", start=np.zeros(1)), theta, gamma)[0]
        else:
            x = g.add("x", NormalMeanPrecision, t.previous("x", start=0.0), gamma)
        g.add("y", NormalMeanVariance, x + t.each(X) @ w, 0.2, observed=y)
    return X, y[:77], infer(g)


@pytest.mark.parametrize(("is_autoregressive", "error"), [(False, 1e-6), (True, 0.015)])
def test_a_learnt_walk_with_regressors(is_autoregressive, error):
    X, y, result = walk_with_regressors(is_autoregressive)
    gamma, steps, design = result.posteriors["gamma"], np.eye(77) - np.eye(77, k=-1), np.c_[np.eye(77), X[:77]]
    covariance = np.linalg.inv(block_diag(gamma.mean * steps.T @ steps, np.eye(2)) + design.T @ design / 0.2)
    last = np.r_[np.eye(77)[-1], X[-1]]
    mean, std = last @ covariance @ design.T @ y / 0.2, (last @ covariance @ last + 3 * gamma.mean_inverse + 0.2) ** 0.5
    found = result.predictions["y"][-1]
    assert (found.mean, found.std) == pytest.approx((mean, std), abs=error * std)
