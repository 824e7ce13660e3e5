"""Loops through an unknown matrix. Its rows are independent here, so each output is a Gaussian process of its own."""

import numpy as np
import pytest
from scipy import stats

from mprules import Model, ModelError, infer
from stdrules import MatrixNormal, MvNormalMeanCovariance, MvNormalMeanPrecision, Softmax, Wishart

N, INPUTS, OUTPUTS = 12, 3, 2
RNG = np.random.default_rng(0)
X, Y = 1 + RNG.normal(size=(N, INPUTS)), RNG.normal(size=(N, OUTPUTS))
GROUP, STEP = np.arange(N) % 3, np.arange(1, N + 1)
ONE = np.eye(OUTPUTS)


def priors(inputs=INPUTS, variance=1.0):
    g = Model()
    matrix = g.add("M", MatrixNormal, np.zeros((OUTPUTS, inputs)), ONE, variance * np.eye(inputs))
    return g, matrix, g.add("b", MvNormalMeanCovariance, np.zeros(OUTPUTS), variance * ONE)


@pytest.mark.parametrize(
    ("kind", "sharing"),
    [("shared", 0), ("by group", GROUP[:, None] == GROUP), ("drifting", np.minimum(STEP[:, None], STEP))],
)
def test_a_regression_with_an_intercept_is_exact(kind, sharing):
    g, matrix, b = priors()
    if kind == "by group":
        with g.plate(3):
            matrix = g.add("W", MatrixNormal, matrix, ONE, np.eye(INPUTS) / 2)
    with g.plate(N) as t:
        if kind == "drifting":
            matrix = g.add("W", MatrixNormal, t.previous("W", start=matrix), ONE, np.eye(INPUTS) / 2)
        own = matrix[t.each(GROUP)] if kind == "by group" else matrix
        g.add("y", MvNormalMeanCovariance, own @ t.each(X) + b, ONE, observed=Y)
    result, kernel = infer(g), X @ X.T * (1 + sharing / 2) + 1 + np.eye(N)
    inverse = np.linalg.inv(kernel)
    assert result.is_exact
    assert result.log_evidence == pytest.approx(stats.multivariate_normal.logpdf(Y.T, cov=kernel).sum())
    assert result.posteriors["b"].covariance == pytest.approx((1 - inverse.sum()) * ONE)
    assert result.posteriors["M"].mean == pytest.approx(Y.T @ inverse @ X)
    assert result.posteriors["M"].covariance == pytest.approx(np.kron(ONE, np.eye(INPUTS) - X.T @ inverse @ X))


@pytest.mark.parametrize("output", ["unknown noise", "classes"])
def test_an_intercept_is_a_column_of_ones(output):
    def weights(rows, has_intercept):
        g, matrix, b = priors(rows.shape[1])
        precision = g.add("precision", Wishart, 3, ONE)
        with g.plate(N) as t:
            fit = matrix @ t.each(rows) + b if has_intercept else matrix @ t.each(rows)
            if output == "classes":
                g.add("y", Softmax, fit, observed=Y.argmax(1))
            else:
                g.add("y", MvNormalMeanPrecision, fit, precision, observed=Y)
        return infer(g, factorisation="mean-field").posteriors

    apart, together = weights(X, True), weights(np.c_[X, np.ones(N)], False)["M"]
    assert np.c_[apart["M"].mean, apart["b"].mean] == pytest.approx(together.mean, abs=1e-6)
    assert np.c_[apart["M"].std, apart["b"].std] == pytest.approx(together.std, abs=1e-6)


@pytest.mark.parametrize("variance", [1e12, 1e16])
def test_twin_columns_under_a_vague_prior_keep_their_digits(variance):
    g, matrix, b = priors(variance=variance)
    with g.plate(N) as t:
        g.add("y", MvNormalMeanCovariance, matrix @ t.each(X[:, [0, 1, 1]]) + b, ONE, observed=Y)
    found, slopes = infer(g).posteriors["M"], np.linalg.lstsq(X[:, :2] - X[:, :2].mean(0), Y)[0]
    assert found.mean @ [[1, 0], [0, 1], [0, 1]] == pytest.approx(slopes.T, abs=1e-8)
    assert found.variance[:, 1:] == pytest.approx(variance / 2)


def test_a_loop_with_too_many_coefficients_is_refused():
    g, rows = Model(), np.ones((5001, 1))
    matrix = g.add("W", MatrixNormal, np.zeros((100, 1)), np.eye(100), np.eye(1))
    b = g.add("b", MvNormalMeanCovariance, np.zeros(100), np.eye(100))
    with g.plate(len(rows)) as t:
        g.add("y", MvNormalMeanCovariance, matrix @ t.each(rows) + b, np.eye(100), observed=rows * np.ones(100))
    with pytest.raises(ModelError, match="with a 1 in x"):
        infer(g)
