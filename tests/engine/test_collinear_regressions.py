"""Regressions on either side of the point where elimination takes over, against arithmetic with 60 digits."""

import mpmath
import numpy as np
import pytest

from mprules import Model, infer
from stdrules import MvNormalMeanCovariance, NormalMeanVariance

N = 30
DESIGNS = {
    "cubic in the year": (np.vander(np.arange(1990.0, 1990 + N), 4), 1e6),
    "large offset": (np.c_[np.ones(N), 1e6 + np.arange(N)], 1e10),
}


@pytest.mark.parametrize("level", [0.0, 1e2, 1e4, 1e6])
@pytest.mark.parametrize("design", DESIGNS)
def test_fitted_values_and_evidence_keep_their_digits(design, level):
    (X, variance), y = DESIGNS[design], level + np.random.default_rng(0).normal(size=N)
    g, size = Model(), X.shape[1]
    w = g.add("w", MvNormalMeanCovariance, np.zeros(size), variance * np.eye(size))
    with g.plate(N) as t:
        g.add("y", NormalMeanVariance, g.add("fit", t.each(X) @ w), 1.0, observed=y)
    with mpmath.workdps(60):
        rows, column = mpmath.matrix(X.tolist()), mpmath.matrix(y.tolist())
        precision = rows.T * rows + mpmath.eye(size) / variance
        fit = rows * mpmath.lu_solve(precision, rows.T * column)
        evidence = -(mpmath.log(mpmath.det(variance * precision)) + (column.T * (column - fit))[0]) / 2
    result = infer(g)
    found = result.posteriors["fit"]
    assert (abs(found.mean - np.array(list(fit), float)) < 1e-3 * found.std).all()
    assert result.log_evidence == pytest.approx(float(evidence) - N / 2 * np.log(2 * np.pi), abs=1e-3)
