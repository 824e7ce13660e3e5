"""Hierarchies of many groups, whose cliques are worked as one batch, against a dense solve."""

import numpy as np
import pytest

from mprules import Model, infer
from stdrules import MvNormalMeanCovariance, NormalMeanVariance

GROUPS, ROWS = 150, 600


@pytest.mark.parametrize("slopes", [1, 2, 3])
@pytest.mark.parametrize("regions", [1, 70])
def test_random_slopes_within_regions(slopes, regions):
    rng = np.random.default_rng(slopes)
    X, Z, y = rng.normal(size=(ROWS, 2)), rng.normal(size=(ROWS, slopes)), rng.normal(size=ROWS)
    group = rng.integers(GROUPS, size=ROWS)
    g = Model()
    w = g.add("w", MvNormalMeanCovariance, np.zeros(2), np.eye(2))
    with g.plate(regions):
        level = g.add("level", NormalMeanVariance, 0, 1)
    with g.plate(GROUPS):
        u = g.add("u", MvNormalMeanCovariance, np.zeros(slopes), np.eye(slopes))
    with g.plate(ROWS) as t:
        mean = t.each(X) @ w + level[t.each(group % regions)] + t.each(Z) @ u[t.each(group)]
        g.add("y", NormalMeanVariance, mean, 1, observed=y)
    found = infer(g).posteriors

    by_group = (np.eye(GROUPS)[group][..., None] * Z[:, None]).reshape(ROWS, -1)
    design = np.c_[X, np.eye(regions)[group % regions], by_group]
    covariance = np.linalg.inv(np.eye(design.shape[1]) + design.T @ design)
    for moment, expected in ("mean", covariance @ design.T @ y), ("variance", covariance.diagonal()):
        ours = np.concatenate([np.ravel(getattr(found[name], moment)) for name in ("w", "level", "u")])
        np.testing.assert_allclose(ours, expected, atol=1e-10)
