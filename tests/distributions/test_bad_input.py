"""Each refusal names the value and the cause."""

import numpy as np
import pytest
from scipy import stats

from mprules import distributions as D
from mprules.distributions import (
    Bernoulli,
    Beta,
    Categorical,
    ContradictionError,
    Dirichlet,
    Flat,
    Gamma,
    GammaShapeRate,
    ImproperError,
    InverseGamma,
    InverseWishart,
    LogPdf,
    MvNormalMeanCovariance,
    MvNormalMeanPrecision,
    NormalMeanPrecision,
    NormalMeanVariance,
    NormalWeightedMeanPrecision,
    PointMass,
    Uniform,
    WishartInverseScale,
    convert,
    convolve,
    damp,
    domains,
    from_scipy,
    prod,
    prod_logscale,
    unchecked,
)

EYE = np.eye(2)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: NormalMeanVariance(0, -1), "variance must be zero or positive, but is -1.0"),
        (lambda: NormalMeanVariance("1", 1), "mean must be a real number"),
        (lambda: NormalMeanVariance(None, 1), "mean must be a real number"),
        (lambda: NormalMeanVariance(EYE, 1), r"mean must be a number, but has shape \(2, 2\)"),
        (lambda: NormalMeanVariance([0, 1], [1, 2, 3]), r"variance has shape \(3,\), but mean has shape \(2,\)"),
        (lambda: NormalMeanVariance([0, np.nan], 1), r"mean \(element 1\) must be finite"),
        (lambda: MvNormalMeanCovariance([0, 0], [[1, 0.5], [0, 1]]), "covariance must be symmetric"),
        (lambda: MvNormalMeanCovariance([0, 0], [[1, 2], [2, 1]]), "positive semidefinite"),
        (lambda: MvNormalMeanCovariance([0, 0, 0], EYE), r"mean has shape \(3,\), so the size d is 3, not 2"),
        (lambda: MvNormalMeanCovariance([0, 0], [1, 1]), "must be a square matrix"),
        (lambda: Categorical([0.5, 0.6]), r"sum to 1, but is \[0.5, 0.6\]"),
        (lambda: Categorical([]), "must be a vector"),
        (lambda: Bernoulli(1.5), "between 0 and 1, but is 1.5"),
        (lambda: Uniform(2, 1), "a must be below its b"),
        (lambda: PointMass([[1], [1, 2]]), "rectangular"),
        (lambda: PointMass(np.ones((2, 2, 2))), "pass batched=True"),
        (lambda: PointMass(np.inf), "finite"),
        (lambda: (domains.positive | domains.positive_definite).check(-EYE, "x"), "x must be symmetric and positive"),
        (lambda: (domains.real | domains.real_vector).check(EYE, "x"), "x must be a number or a vector"),
        (lambda: domains.count.check(-1, "y"), "y must be a count .* but is -1"),
        (lambda: from_scipy(stats.gamma(2, loc=1)), "loc=1"),
        (lambda: prod(PointMass([1, 2]), MvNormalMeanCovariance([0], [[1]])), r"shape \(2,\)"),
        (lambda: prod(MvNormalMeanPrecision([0, 0], EYE), MvNormalMeanPrecision([0], [[1]])), r"shape \(2,\)"),
        (lambda: convolve(GammaShapeRate(1, 1), GammaShapeRate(1, 2)), "rates differ"),
        (lambda: LogPdf(np.negative, support=domains.count), "support, not count; .* subclass Distribution"),
        (lambda: LogPdf(0.5), "function of x first, not 0.5"),
        (lambda: damp(Beta(1, 1), Beta(1, 1), 2), "between 0 and 1"),
    ],
)
def test_bad_values(make, message):
    with pytest.raises(ValueError, match=message):
        make()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: NormalMeanVariance(0), r"NormalMeanVariance\(mean, variance\): missing"),
        (lambda: Gamma(1, 1), "GammaShapeRate, GammaShapeScale"),
        (lambda: prod(Beta(1, 1), GammaShapeRate(1, 1)), r"@prod.register\(Beta, GammaShapeRate\)"),
        (lambda: prod(Beta(1, 1), 0.5), "PointMass"),
        (lambda: convolve(MvNormalMeanCovariance([0, 0], EYE), PointMass(1.0)), "shapes differ.* vector.* number$"),
        (lambda: prod(Beta(1, 1), Dirichlet([1, 1])), "shapes differ.* number.* vector$"),
        (lambda: convert(Beta(1, 1), GammaShapeRate), "one family"),
        (lambda: convert(NormalMeanPrecision(0, 0), NormalMeanVariance), "improper"),
        (lambda: from_scipy(stats.cauchy()), "cannot convert cauchy"),
    ],
)
def test_bad_types(make, message):
    with pytest.raises(TypeError, match=message):
        make()


@pytest.mark.parametrize(
    "ask",
    [
        lambda: MvNormalMeanPrecision([0, 0], [[0.1, 0.2], [0.2, -0.3]]).covariance,
        lambda: NormalWeightedMeanPrecision(1, 0).mean,
        lambda: GammaShapeRate(1, 1).mean_inverse,
        lambda: InverseGamma(-0.5, 1).entropy(),
        lambda: WishartInverseScale(4, [[1, 1], [1, 1]]).mean,
        lambda: InverseWishart(3, EYE).mean,
        lambda: LogPdf(np.tanh).mean,
        lambda: LogPdf(stats.cauchy.logpdf).variance,
        lambda: Flat().mean,
        lambda: prod_logscale(NormalMeanPrecision(0, 0), NormalMeanVariance(0, 1)),
    ],
)
def test_what_does_not_exist_raises(ask):
    with pytest.raises(ImproperError, match="has no"):
        ask()


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (Categorical([0, 1]), Categorical([1, 0])),
        (Categorical([[0.5, 0.5], [0, 1]]), Categorical([1, 0])),
        (Bernoulli(0), Bernoulli(1)),
        (PointMass(1), PointMass(2)),
        (PointMass(1), Bernoulli(0)),
        (PointMass(-1), GammaShapeRate(2, 1)),
        (PointMass(3), Uniform(0, 1)),
        (Uniform(0, 1), Uniform(2, 3)),
    ],
    ids=repr,
)
def test_contradictions(a, b):
    with pytest.raises(ContradictionError, match="evidence is contradictory"):
        prod(a, b)


def test_the_callers_array_is_neither_kept_nor_frozen():
    mean = np.zeros(2)
    normal, point = MvNormalMeanCovariance(mean, EYE), PointMass(mean)
    Dirichlet([1, 2]).logpdf(EYE)
    mean[0] = 1
    assert normal.mean[0] == point.value[0] == 0
    assert EYE.flags.writeable


def test_unchecked_neither_validates_nor_copies():
    mean = np.zeros(2)
    with unchecked():
        assert MvNormalMeanCovariance(mean, -EYE).mean is mean
    with pytest.raises(ValueError, match="semidefinite"):
        MvNormalMeanCovariance(mean, -EYE)


def test_points_far_from_zero_agree_only_to_rounding():
    stamp = 1.7e9
    assert prod(PointMass(stamp + 0.1 + 0.2), PointMass(stamp + 0.3)).value == pytest.approx(stamp + 0.3, abs=1e-6)
    with pytest.raises(ContradictionError):
        prod(PointMass(stamp), PointMass(stamp + 1))


@pytest.mark.parametrize(
    "member",
    [
        D.Categorical([0.2, 0.3, 0.5]),
        D.Contingency([[0.1, 0.2], [0.3, 0.4]]),
        D.Dirichlet([2, 3, 4]),
        D.Multinomial(1, [0.2, 0.3, 0.5]),
        D.MvNormalMeanCovariance(np.zeros(3), np.eye(3)),
        D.MvStudentT(4, np.zeros(3), np.eye(3)),
        D.MatrixNormal(np.zeros((2, 2)), np.eye(2), np.eye(2)),
        D.Wishart(3, np.eye(2)),
        D.PointMass([1.0, 1.0]),
    ],
    ids=lambda member: type(member).__name__,
)
def test_logpdf_does_not_stretch_an_axis_of_length_one(member):
    for x in np.ones((1,) * member.support.rank), np.ones((2, 1)):
        with pytest.raises(ValueError, match="logpdf takes values of shape"):
            member.logpdf(x)
