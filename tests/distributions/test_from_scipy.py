import numpy as np
import pytest
from scipy import stats

from mprules.distributions import NormalMeanVariance, Uniform, from_scipy, isclose

RANDOM_VARIABLES = pytest.mark.skipif(not hasattr(stats, "Normal"), reason="scipy.stats.Normal came with scipy 1.15")


@pytest.mark.parametrize("scale", [-2.0, 0.0, np.array([1.0, -1.0])])
@pytest.mark.parametrize("family", [stats.norm, stats.halfnorm, stats.uniform, stats.expon])
def test_what_scipy_holds_invalid_is_refused(family, scale):
    with pytest.raises(ValueError, match="invalid"):
        from_scipy(family(scale=scale))


@RANDOM_VARIABLES
def test_random_variables_convert_with_their_shifts_and_scales():
    assert isclose(from_scipy(stats.Normal()), NormalMeanVariance(0, 1))
    assert isclose(from_scipy(stats.Normal(mu=[1, 2], sigma=3)), NormalMeanVariance([1, 2], [9, 9]))
    assert isclose(from_scipy(1 - 2 * stats.Normal(mu=1, sigma=3)), NormalMeanVariance(-1, 36))
    assert isclose(from_scipy(1 - 2 * stats.Uniform(a=0, b=3)), Uniform(-5, 1))


@RANDOM_VARIABLES
def test_other_random_variables_are_refused():
    with pytest.raises(ValueError, match="invalid"):
        from_scipy(stats.Normal(sigma=-1))
    for other in (stats.exp(stats.Normal()), 2 * stats.truncate(stats.Normal(), 0, 1)):
        with pytest.raises(TypeError, match="cannot convert"):
            from_scipy(other)
