"""Products, batches and extreme values."""

from functools import reduce

import numpy as np
import pytest
from distributions.exponential import Exponential
from multipledispatch.conflict import ambiguities
from scipy import stats

from mprules.distributions import (
    Bernoulli,
    Beta,
    Categorical,
    FactorizedCluster,
    Flat,
    GammaShapeRate,
    GammaShapeScale,
    InverseGamma,
    LogPdf,
    MatrixPointMass,
    MixtureDistribution,
    MvNormalMeanCovariance,
    NormalMeanPrecision,
    NormalMeanVariance,
    NormalWeightedMeanPrecision,
    PointMass,
    Poisson,
    Uniform,
    VectorPointMass,
    broadcast,
    convolve,
    damp,
    domains,
    isclose,
    prod,
    prod_logscale,
    prod_over_batch,
    stack,
    take,
)


@prod.register(Exponential, Exponential)
def exponential_product(a, b):
    return Exponential(a.rate + b.rate)


def test_another_package_gets_the_generic_machinery():
    batch = Exponential(rate=[1, 2, 3, 4, 5])
    assert prod_over_batch(batch, 5) == Exponential(15)
    assert prod_over_batch(Exponential(2), 7) == Exponential(14)
    assert stack([take(batch, 1), take(batch, 3)]) == take(batch, [1, 3])
    assert prod_logscale(Exponential(2), Exponential(3)) == pytest.approx(np.log(6 / 5))
    with pytest.raises(ValueError, match="Exponential's rate must be positive"):
        Exponential(-1)


@pytest.mark.parametrize("table", [prod, prod_logscale, convolve], ids=lambda table: table.name)
def test_tables_are_unambiguous(table):
    shipped = [pair for pair in table.funcs if all(cls.__module__.startswith("mprules") for cls in pair)]
    assert ambiguities(shipped) == set()


@pytest.mark.parametrize("d", [NormalMeanVariance(1, 2), PointMass(1), Uniform(0, 2), Flat()], ids=repr)
def test_flat_is_the_identity(d):
    assert prod(d, Flat()) == d == prod(Flat(), d)


def test_a_point_mass_wins_and_scores_the_density():
    assert prod(GammaShapeRate(2, 3), PointMass(0.5)) == PointMass(0.5)
    assert prod_logscale(PointMass(0.5), GammaShapeRate(2, 3)) == pytest.approx(np.log(9 * 0.5) - 1.5)


def test_a_batch_axis_is_never_guessed():
    square = np.eye(3)
    assert type(PointMass(square)) is MatrixPointMass
    batch = PointMass(square, batched=True)
    assert (type(batch), batch.batch_size, batch.covariance.shape) == (VectorPointMass, 3, (3, 3))
    assert take(batch, 1) == PointMass([0, 1, 0])


def test_shared_parameters_stay_shared():
    batch = MvNormalMeanCovariance(np.arange(8).reshape(4, 2), np.eye(2))
    for part in (take(batch, slice(2)), take(batch, np.array([3, 0])), take(batch, np.arange(4) < 2)):
        assert (part.batch_size, part.precision.shape) == (2, (2, 2))
    assert take(batch, [3, 0, 1]).mean.flags.f_contiguous
    assert broadcast(batch, 4).covariance.strides[0] == 0


def test_stacking_mixes_parametrisations_but_not_families():
    improper = NormalWeightedMeanPrecision(1, 0)
    assert stack([NormalMeanVariance(2, 4), improper]) == NormalWeightedMeanPrecision([0.5, 1], [0.25, 0])
    for elements in ([improper, PointMass(1)], [PointMass([1, 2]), PointMass([1, 2, 3])], []):
        with pytest.raises(TypeError, match="cannot stack"):
            stack(elements)


def test_isclose_tells_distributions_apart():
    assert isclose(GammaShapeRate(2, 4), GammaShapeScale(2, 0.25))
    assert isclose(NormalMeanPrecision(5, 0), NormalWeightedMeanPrecision(0, 0))
    assert not isclose(NormalMeanPrecision(0, 1e-13), NormalWeightedMeanPrecision(0, 2e-13))
    assert not isclose(GammaShapeRate(2, 4), InverseGamma(2, 4))
    assert not isclose(PointMass([1, 1]), PointMass(1))
    assert not isclose(FactorizedCluster({("a",): PointMass(1)}), FactorizedCluster({("b",): PointMass(1)}))


@pytest.mark.parametrize("cls", [Bernoulli, lambda p: Categorical([1 - p, p])])
def test_evidence_survives_underflow(cls):
    messages = [cls(0.9)] * 1000 + [cls(0.1)] * 1001
    assert isclose(reduce(prod, messages), cls(0.1))
    assert isclose(prod_over_batch(stack(messages), len(messages)), cls(0.1))


def test_zero_probabilities():
    assert Categorical([0, 0.5, 0.5]).entropy() == pytest.approx(np.log(2))
    assert Bernoulli(0).entropy() == Bernoulli(1).entropy() == 0
    assert prod(Categorical([0, 0.5, 0.5]), Categorical([0.5, 0.5, 0])) == Categorical([0, 1, 0])
    assert prod(Bernoulli(0.5), Categorical([0, 1])) == Bernoulli(1)
    assert Beta(1, 3).logpdf(0.0) == pytest.approx(np.log(3))
    assert damp(Categorical([0.5, 0.5]), Categorical([1, 0]), 0.5).p[1] > 0


@pytest.mark.parametrize(
    ("rate", "entropy"), [(100, 3.720686), (200, 4.067680), (1e6, np.log(2 * np.pi * np.e * 1e6) / 2)]
)
def test_poisson_entropy_at_large_rates(rate, entropy):
    assert Poisson(rate).entropy() == pytest.approx(entropy, abs=1e-6)


def test_poisson_entropy_has_no_step_between_its_two_methods():
    assert Poisson(200 - 1e-11).entropy() == pytest.approx(Poisson(200).entropy(), abs=1e-11)


@pytest.mark.parametrize("variance", [1e-12, 1.0, 1e12])
def test_quadrature_finds_any_scale(variance):
    normal = NormalMeanVariance(3, variance)
    numeric = LogPdf(normal.logpdf)
    assert numeric.mean == pytest.approx(3, abs=1e-8 * normal.std)
    assert numeric.variance == pytest.approx(variance, rel=1e-8, abs=0)
    assert numeric.entropy() == pytest.approx(normal.entropy(), abs=1e-8)


def test_log_density_samples_follow_it():
    draws = LogPdf.of(GammaShapeRate(2, 3)).sample(np.random.default_rng(0), 2000)
    assert stats.kstest(draws, stats.gamma(2, scale=1 / 3).cdf).pvalue > 0.01


@pytest.mark.parametrize("linear", [False, True])
def test_many_log_densities_multiply(linear):
    rates = np.linspace(1, 2, 300)
    batch = LogPdf(lambda x, rate: -rate * x, rates, support=domains.positive, linear=linear)
    assert batch.with_params(rates[:2]).mean == pytest.approx(1 / rates[:2])
    for product in (prod_over_batch(batch, 300), reduce(prod, [take(batch, i) for i in range(300)])):
        assert product.mean == pytest.approx(1 / rates.sum())


def test_a_mixture_times_a_density_reweighs_its_components():
    mixture = MixtureDistribution([0.3, 0.7], [Beta(2, 5), Beta(6, 1)])
    numeric = LogPdf.of(mixture, Beta(4, 2))
    product = prod(Beta(4, 2), mixture)
    assert (product.mean, product.variance, product.entropy()) == pytest.approx(
        (numeric.mean, numeric.variance, numeric.entropy())
    )
    assert prod_logscale(mixture, Beta(4, 2)) == pytest.approx(numeric.log_integral)
    assert product.sample(np.random.default_rng(0), 10_000).mean() == pytest.approx(
        product.mean, abs=5 * product.std / 100
    )


def test_a_component_ruled_out_for_part_of_a_batch_loses_its_weight_there():
    mixture = MixtureDistribution([0.5, 0.5], [PointMass([-1, 0.0001], batched=True), GammaShapeRate(1, 1)])
    spike = np.exp(-0.0001)
    assert prod(mixture, GammaShapeRate(1, 1)).weights[:, 0] == pytest.approx([0, spike / (spike + 0.5)])


def test_a_log_density_with_repeated_elements_gives_each_its_own_moments():
    centres = np.array([3.0, -1, 3, 0, -1])
    message = LogPdf(
        lambda x, centre, precision: -precision * (x - centre) ** 2 / 2, centres, np.array([1.0, 4, 1, 1, 2])
    )
    np.testing.assert_allclose([message.mean, message.variance], [centres, [1, 0.25, 1, 1, 0.5]], atol=1e-9)
