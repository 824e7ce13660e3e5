"""The integrator on densities whose moments are known."""

import numpy as np
import pytest
from scipy import stats

from mprules.numerics.tilted import Unsettled, tilted_moments


def moments(log_density, size=2):
    return tilted_moments(lambda _, u: (log_density(u[0]), u), size, 1, is_normal=False)


@pytest.mark.parametrize("size", [2, 300])
@pytest.mark.parametrize(
    "density", [stats.t(4), stats.t(5, 2, 30), stats.norm(1e4, 1e-3), stats.laplace(0.3), stats.gumbel_r(-40, 0.1)]
)
def test_far_narrow_and_heavy_tailed_densities(density, size):
    found = moments(density.logpdf, size)
    np.testing.assert_allclose(found.log_mass, 0, atol=1e-4)
    np.testing.assert_allclose(found.mean, density.mean(), atol=1e-4 * density.std())
    np.testing.assert_allclose(found.covariance, density.var(), rtol=1e-3)


@pytest.mark.parametrize("log_density", [stats.t(1).logpdf, stats.t(2).logpdf, np.zeros_like, lambda x: x - np.inf])
def test_moments_that_do_not_exist_are_refused(log_density):
    with pytest.raises(Unsettled):
        moments(log_density)
