"""The integrators and cubatures, against closed forms."""

import math

import numpy as np
import pytest
from scipy import special, stats

from mprules.audit.verification.comparisons.judgement import Doubt, Ruling, judge
from mprules.distributions import (
    Beta,
    Categorical,
    Dirichlet,
    DirichletCollection,
    GammaShapeRate,
    NormalMeanVariance,
    Poisson,
    Uniform,
    Wishart,
    domains,
)
from mprules.integration.methods import integrate, normal_rule
from mprules.numerics import point_sets
from mprules.numerics.adapters import log_density
from mprules.numerics.expectation import Expectation
from mprules.numerics.frames import frame_of
from mprules.numerics.point_sets import Span
from mprules.numerics.tables import OutOfReach, Quantity

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
SCALE = np.array([[0.5, 0.2], [0.2, 0.3]])


def variable_of(distribution, name="x"):
    return Quantity(name, None, distribution.support, distribution.event_shape)


@pytest.mark.parametrize(
    "distribution",
    [
        GammaShapeRate(2.5, 40),
        Beta(2, 5),
        Uniform(-1, 3),
        Dirichlet([2, 3, 4]),
        DirichletCollection([[2, 3], [4, 2.5]]),
        Wishart(7, SCALE),
    ],
    ids=repr,
)
def test_a_density_integrates_to_one_in_its_chart(distribution):
    frame = frame_of(variable_of(distribution), distribution)

    def h(_rows, z):
        values, log_jacobian = frame.values(z)
        return log_density(distribution, values) + log_jacobian

    assert integrate(h, 1, frame.chart.size, 3).logs == pytest.approx([0], abs=1e-5)


@pytest.mark.parametrize(
    ("dimension", "h", "expected"),
    [
        (1, lambda z: np.logaddexp(*stats.norm.logpdf(z[:, 0], [[-3.3], [7.1]], 1e-4)), math.log(2)),
        (1, lambda z: np.where(z[:, 0] > 0.3, -z[:, 0], -np.inf), -0.3),
        (2, lambda z: stats.norm.logpdf(z).sum(1) + np.log(z[:, 0] > z[:, 1] + 1), special.log_ndtr(-(0.5**0.5))),
        (7, lambda z: stats.norm.logpdf(z, 30, 0.1).sum(1) + 500, 500),
    ],
    ids=["two needles", "a jump", "a half plane", "a far gaussian"],
)
def test_hard_integrands(dimension, h, expected):
    assert integrate(lambda _, z: h(z), 1, dimension, 2).logs == pytest.approx([expected], abs=2e-5)


def test_a_divergent_integral_is_not_given_a_value():
    assert np.isnan(integrate(lambda _, z: -np.log1p(abs(z[:, 0])), 1, 1, 2).logs).all()


@pytest.mark.parametrize("dimension", [1, 2, 6])
def test_the_normal_rule_is_exact_to_degree_five(dimension):
    points, weights = normal_rule(dimension)
    direction = np.random.default_rng(0).normal(size=dimension)
    x = points @ direction / np.linalg.norm(direction)
    assert [weights @ x**power for power in range(6)] == pytest.approx([1, 0, 1, 0, 3, 0])


def test_a_compact_cloud_has_a_gammas_statistics():
    gamma = GammaShapeRate(2.5, 4)
    table, weights = point_sets.compact(gamma, (variable_of(gamma),), Span.STATISTICS, 0, np.random.default_rng(0))
    (x,) = table.values()
    assert len(x) == 5
    expected = [2.5 / 4, special.digamma(2.5) - math.log(4), 4 / 1.5]
    assert [weights @ x, weights @ np.log(x), weights @ (1 / x)] == pytest.approx(expected, rel=1e-6)


def test_a_large_poisson_is_summed_where_its_mass_is():
    poisson = Poisson(5000)
    table, weights = point_sets.dense(poisson, (variable_of(poisson),), 0)
    (x,) = table.values()
    assert weights @ (x - 5000) ** 2 == pytest.approx(5000)


def test_a_mixture_costs_the_sum_of_its_components():
    switch = Quantity("switch", None, domains.one_hot, (12,))
    means = {Quantity("mean", k, domains.real, ()): NormalMeanVariance(k, 2.0) for k in range(12)}
    evaluations = []

    def picked_square(table):
        evaluations.append(len(table[switch]))
        return (table[switch] * np.column_stack([table[mean] for mean in means]) ** 2).sum(1)

    marginals = {(switch,): Categorical(np.full(12, 1 / 12)), **{(v,): q for v, q in means.items()}}
    expected = Expectation(picked_square, marginals, Span.STATISTICS, np.random.default_rng(0)).given({}, 0)
    assert expected == pytest.approx([np.mean(np.arange(12) ** 2) + 2])
    assert sum(evaluations) < 400


def test_a_function_outside_the_span_gets_a_dense_cloud():
    x = Quantity("x", None, domains.real, ())
    marginals = {(x,): NormalMeanVariance(0.4, 2.0)}
    expectation = Expectation(lambda table: np.cos(table[x]), marginals, Span.STATISTICS, np.random.default_rng(0))
    assert expectation.given({}, 1) == pytest.approx([math.cos(0.4) / math.e])


def judged(*steps):
    return judge(lambda effort: np.array([steps[effort], math.nan]), 1e-5)


def test_a_result_is_blamed_only_when_the_integral_has_settled():
    assert judged(0.3, 0.01, 1e-7) == (Ruling.AGREES, 2)
    assert judged(0.01, 0.01, 0.01) == (Ruling.DIFFERS, 2)
    with pytest.raises(OutOfReach, match="does not converge"):
        judged(1, 2, 3, 4, 5)
    with pytest.raises(Doubt):
        judged(0.06, 0.05, 0.055, 0.05, 0.054)


@pytest.mark.parametrize("deviation", [1.0, 1e-2, 1e-5])
def test_a_narrow_density_with_no_sampler_is_found(deviation):
    class Bump:
        def logpdf(self, x):
            return -(((x - 2.345) / deviation) ** 2) / 2

    frame = frame_of(Quantity("x", None, domains.real, ()), Bump())
    assert frame.centre == pytest.approx(2.345, abs=deviation / 5)
    assert frame.spread == pytest.approx(deviation, rel=0.1)
