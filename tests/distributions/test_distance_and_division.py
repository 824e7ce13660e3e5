import numpy as np
import pytest

from mprules import domains
from mprules.distributions import (
    Distribution,
    Flat,
    ImproperError,
    MvNormalMeanCovariance,
    MvNormalMeanPrecision,
    NormalMeanPrecision,
    NormalMeanVariance,
    NormalWeightedMeanPrecision,
    divide,
    isclose,
    prod,
)


class WithoutMoments(Distribution):
    parameters = {"loc": domains.real, "spread": domains.positive}  # noqa: RUF012


class Located(WithoutMoments):
    mean = property(lambda self: self.loc)
    variance = property(lambda self: self.spread**2)


class Tilted(Distribution):
    parameters = {"tilt": domains.real, "sharpness": domains.positive}  # noqa: RUF012
    mean = property(lambda self: self.tilt / self.sharpness)
    variance = property(lambda self: 1 / self.sharpness)


class Isotropic(Located):
    parameters = {"loc": domains.real_vector("d"), "spread": domains.positive}  # noqa: RUF012
    support = domains.real_vector("d")
    variance = property(lambda self: np.multiply.outer(self.spread**2, np.ones(2)))


FROM_MEAN_AND_STD = [
    Located,
    lambda m, s: Tilted(m / s**2, s**-2),
    lambda m, s: Isotropic(np.multiply.outer(m, [1, 0]), s),
    lambda m, s: NormalMeanVariance(m, s**2),
    lambda m, s: NormalMeanPrecision(m, s**-2),
    lambda m, s: NormalWeightedMeanPrecision(m / s**2, s**-2),
    lambda m, s: MvNormalMeanCovariance(np.multiply.outer(m, [1, 0]), s**2 * np.eye(2)),
    lambda m, s: MvNormalMeanPrecision(np.multiply.outer(m, [1, 0]), s**-2 * np.eye(2)),
]


@pytest.mark.parametrize("unit", [1e-9, 1.0, 1e9])
@pytest.mark.parametrize("make", FROM_MEAN_AND_STD)
def test_a_shift_is_measured_against_the_mean_plus_a_standard_deviation(make, unit):
    assert make(unit, unit).distance_to(make(1.05 * unit, unit), floor=1.0) == pytest.approx(0.025)
    before, after = make(np.array([0, 1, 3]) * unit, unit), make(np.array([0.01, 1, 2]) * unit, unit)
    assert before.distance_to(after, floor=1.0) == pytest.approx([0.01, 0, 0.25])


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_without_moments_a_shift_is_measured_against_the_location(unit):
    assert WithoutMoments(unit, unit).distance_to(WithoutMoments(1.05 * unit, unit), floor=1.0) == pytest.approx(0.05)


@pytest.mark.parametrize("make", FROM_MEAN_AND_STD[3:])
def test_division_undoes_a_product(make):
    a, b = make(np.array([1.0, -2.0]), 2.0), make(0.5, 3.0)
    assert isclose(divide(prod(a, b), b), a)
    assert divide(a, Flat()) is a
    assert not divide(b, a).is_proper


def test_a_normal_without_a_density_has_no_quotient():
    with pytest.raises(ImproperError):
        divide(NormalMeanVariance(1, 0), NormalMeanVariance(0, 1))


def test_a_parameter_may_be_called_distance():
    class Range(Distribution):
        parameters = {"distance": domains.positive}  # noqa: RUF012

    assert Range(2).distance_to(Range(3)) == 0.5
