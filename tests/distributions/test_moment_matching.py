"""A member's own expected statistics must give it back, by formula and by the general solver."""

import numpy as np
import pytest
from engine.projected_models import GeneralisedInverseGaussian
from scipy import special, stats

from mprules import domains
from mprules.distributions import (
    Bernoulli,
    Beta,
    Categorical,
    Dirichlet,
    DirichletCollection,
    ExponentialFamily,
    Gamma,
    GammaShapeRate,
    ImproperError,
    InverseGamma,
    InverseWishart,
    MvNormalMeanCovariance,
    NormalMeanVariance,
    PointMass,
    UnivariateNormal,
    Wishart,
    divide,
    from_statistics,
    isclose,
    prod,
    unchecked,
)
from mprules.distributions.natural_solver import solve_for_natural

S = np.array([[2.0, 0.6], [0.6, 0.5]])
MEMBERS = [
    NormalMeanVariance([0.3, -40, 1e-4], [2, 0.01, 1e-9]),
    MvNormalMeanCovariance([1, -2], S),
    GammaShapeRate([0.02, 1, 3.5, 1e5], [1e-6, 1e8, 2, 3]),
    InverseGamma(0.7, 30),
    Beta([0.05, 2, 3e4, 0.1], [0.03, 5, 1e5, 900]),
    Dirichlet([[0.01, 2, 300], [4, 5, 6]]),
    DirichletCollection([[1, 20], [0.3, 4], [2, 2]]),
    Wishart([1.1, 5, 4000], S),
    InverseWishart(3.5, S),
    Bernoulli([0.2, 0.999]),
    Categorical([0.2, 0.7, 0.1]),
]


class VonMises(ExponentialFamily):
    """Its members have none of the moments that its statistics read."""

    __slots__ = ()
    parameters = {"c": domains.real, "s": domains.real}  # noqa: RUF012
    support = domains.angle
    natural = property(lambda self: self.params)
    from_natural = classmethod(lambda cls, *natural: cls(*natural))

    @staticmethod
    def statistics(q):
        return np.cos(q.value), np.sin(q.value)

    def log_partition(self):
        kappa = np.hypot(self.c, self.s)
        return np.log(2 * np.pi * special.i0e(kappa)) + kappa


def name(member):
    return type(member).__name__


@pytest.mark.parametrize("member", MEMBERS, ids=name)
def test_a_member_comes_back_from_its_statistics(member):
    assert isclose(from_statistics(type(member), *member.statistics(member)), member, rtol=1e-7, atol=0)


@pytest.mark.parametrize("member", MEMBERS, ids=name)
def test_the_general_solver_needs_no_formula(member):
    with np.errstate(all="ignore"), unchecked():
        found = solve_for_natural(member.family, *map(np.asarray, member.statistics(member)))
    assert isclose(found, member, rtol=1e-6, atol=0)


def test_a_samples_statistics_give_the_maximum_likelihood_fit():
    x = np.random.default_rng(0).lognormal(size=200)
    shape, _, scale = stats.gamma.fit(x, floc=0)
    assert isclose(from_statistics(Gamma, np.log(x).mean(), -x.mean()), GammaShapeRate(shape, 1 / scale))


def test_an_authors_family_needs_only_its_log_partition():
    kappa, angle = np.array([0.01, 2, 500]), np.array([1, -2.5, 0.3])
    length = special.i1e(kappa) / special.i0e(kappa)
    found = from_statistics(VonMises, length * np.cos(angle), length * np.sin(angle))
    assert isclose(found, VonMises(kappa * np.cos(angle), kappa * np.sin(angle)), rtol=1e-6)


@pytest.mark.parametrize(
    ("family", "expected"),
    [
        *((family, family.statistics(PointMass(0.3))) for family in (UnivariateNormal, Gamma, InverseGamma, Beta)),
        (Wishart, Wishart.statistics(PointMass(S))),
        (UnivariateNormal, (0.0, -np.inf)),
        (Bernoulli, (1.5,)),
        (VonMises, (0.9, 0.9)),
        (VonMises, (0.6, 0.8)),
    ],
)
def test_statistics_that_no_member_has_are_refused(family, expected):
    with pytest.raises(ImproperError, match=f"no {family.__name__} has"):
        from_statistics(family, *expected)


@pytest.mark.parametrize("member", [*MEMBERS, VonMises(1, 2)], ids=name)
def test_division_undoes_a_product(member):
    assert isclose(divide(prod(member, member), member), member)


def test_division_keeps_a_class_ruled_out():
    assert isclose(divide(Categorical([0, 0.5, 0.5]), Categorical([0, 0.2, 0.8])), Categorical([0, 0.8, 0.2]))
    with pytest.raises(ImproperError, match="no quotient"):
        divide(Bernoulli(0.5), Bernoulli(1))


def test_the_solver_does_not_jam_against_a_bound():
    p, b = np.array([1.4, 4.9, -2.8]), np.array([3.3, 2.5, 1.1])
    x = np.geomspace(1e-3, 1e3, 400)
    weights = x * stats.geninvgauss.pdf(x, p[:, None], b[:, None])
    expected = [weights @ statistic / weights.sum(1) for statistic in (np.log(x), -x, -1 / x)]
    found = from_statistics(GeneralisedInverseGaussian, *expected)
    assert isclose(found, GeneralisedInverseGaussian(p - 1, b / 2, b / 2), rtol=1e-4)
