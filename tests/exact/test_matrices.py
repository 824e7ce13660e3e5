"""Loops through an unknown matrix. Its rows are independent here, so each output is a Gaussian process of its own."""

import numpy as np
import pytest
from scipy import stats

from mprules import Model, ModelError, infer
from stdrules import ContinuousTransition, MatrixNormal, MvNormalMeanCovariance, MvNormalMeanPrecision, Softmax, Wishart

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


def test_a_matrix_that_a_transition_reads_too_has_predictions():
    g, matrix, b = priors()
    with g.plate(N) as t:
        g.add("y", MvNormalMeanCovariance, matrix @ t.each(X) + b, ONE, observed=Y)
        z = g.add("z", MvNormalMeanCovariance, np.zeros(INPUTS), np.eye(INPUTS))
        g.add("u", ContinuousTransition, z, matrix, ONE, observed=Y[::-1])
    result = infer(g, factorisation="mean-field")
    weights, b, z = (result.posteriors[name].mean for name in ("M", "b", "z"))
    assert result.predictions["y"].mean == pytest.approx(X @ weights.T + b)
    assert result.predictions["u"].mean == pytest.approx(z @ weights.T)


@pytest.mark.parametrize(("rows", "outputs", "inputs"), [(5001, 100, 1), (3, 20, 60)])
def test_a_loop_that_is_too_large_is_refused(rows, outputs, inputs):
    g, identity = Model(), np.eye(outputs)
    matrix = g.add("W", MatrixNormal, np.zeros((outputs, inputs)), identity, np.eye(inputs))
    b = g.add("b", MvNormalMeanCovariance, np.zeros(outputs), identity)
    with g.plate(rows) as t:
        fit = matrix @ t.each(np.ones((rows, inputs))) + b
        g.add("y", MvNormalMeanCovariance, fit, identity, observed=np.ones((rows, outputs)))
    with pytest.raises(ModelError, match="with a 1 in x"):
        infer(g)
