"""`project=` onto families, against quadrature and a grid smoother."""

import pickle
from contextlib import nullcontext

import numpy as np
import pytest
from engine.projected_models import (
    GeneralisedInverseGaussian,
    cluttered,
    grid_smoother,
    log_volatile,
    returns,
    volatile,
    volatility_model,
)
from scipy import integrate, special, stats

from mprules import (
    Model,
    ModelError,
    RuleNotFoundError,
    Stochastic,
    Stream,
    define_factor_node,
    define_message_update_rule,
    infer,
)
from mprules.distributions import (
    Distribution,
    ExponentialFamily,
    Gamma,
    ImproperError,
    LogPdf,
    MultivariateNormal,
    PointMass,
    UnivariateNormal,
    domains,
    isclose,
    take,
)
from stdrules import (
    Bernoulli,
    Beta,
    GammaShapeRate,
    GammaShapeScale,
    InverseGamma,
    MvNormalMeanCovariance,
    NormalMeanPrecision,
    Poisson,
    Uninformative,
)
from stdrules import NormalMeanVariance as N

NORMAL = {"z": UnivariateNormal}


def expect(log_density, function, low, high):
    x = np.linspace(low, high, 40_001)[1:-1]
    weights = np.exp((logs := log_density(x)) - logs.max())
    return integrate.simpson(weights * function(x), x=x) / integrate.simpson(weights, x=x)


def normal_of(log_density, low=-30, high=30):
    mean = expect(log_density, np.asarray, low, high)
    return N(mean, expect(log_density, lambda x: (x - mean) ** 2, low, high))


@pytest.mark.parametrize("step", [0.05, 0.5])
def test_stochastic_volatility_agrees_with_a_grid_smoother(step):
    y = returns(120, step)
    y[[7, 8, 50]], y[30], y[-5:] = np.nan, 0.0, np.nan
    result = infer(volatility_model(y, step), project=NORMAL, free_energy=True)
    _, (mean, sd), evidence = grid_smoother(y, step)
    z = result.posteriors["z"]
    assert result.converged and not result.is_exact
    assert abs((z.mean - mean) / sd).max() < 0.01 and abs(z.std / sd - 1).max() < 0.03
    assert result.log_evidence == pytest.approx(evidence, abs=0.15)
    assert -evidence < result.free_energy[-1] < 3 - evidence
    assert isclose(pickle.loads(pickle.dumps(result)).posteriors["z"], z)


def test_a_chain_in_a_plate_equals_the_unrolled_one():
    y, g = returns(6, 0.3), Model()
    z = g.add("z0", N, 0.0, 1.0)
    for t, value in enumerate(y):
        g.add(f"y{t}", volatile, z := g.add(f"z{t + 1}", N, 0.95 * z, 0.3), observed=value)
    unrolled = infer(g, project={f"z{t + 1}": UnivariateNormal for t in range(6)}).posteriors
    plated = infer(volatility_model(y, 0.3), project=NORMAL).posteriors["z"]
    assert all(isclose(take(plated, t), unrolled[f"z{t + 1}"], 1e-6) for t in range(6))


def test_a_message_on_the_previous_element_is_projected_too():
    y, g = returns(20, 0.3), Model()
    z0 = g.add("z0", N, 0.0, 0.95**2 + 0.3)
    with g.plate(len(y)) as t:
        g.add("z", N, 0.95 * (before := t.previous("z", start=z0)), 0.3)
        g.add("y", volatile, before, observed=y)
    late, usual = (infer(each, project=NORMAL).posteriors["z"] for each in (g, volatility_model(y, 0.3)))
    assert isclose(take(late, slice(19)), take(usual, slice(1, 20)), 1e-6)


def test_sites_take_part_in_a_loop_that_is_eliminated():
    y, g = returns(15, 0.3), Model()
    z0, drift = g.add("z0", N, 0.0, 1.0), g.add("drift", N, 0.0, 1e-12)
    with g.plate(len(y)) as t:
        g.add("y", volatile, g.add("z", N, 0.95 * t.previous("z", start=z0) + drift, 0.3), observed=y)
    looped, usual = (infer(each, project=NORMAL) for each in (g, volatility_model(y, 0.3)))
    assert looped.has_loops and isclose(looped.posteriors["z"], usual.posteriors["z"], 1e-6)


def test_a_stream_is_an_assumed_density_filter():
    y, g = returns(25, 0.1), Model()
    y[4] = np.nan
    g.add("y", volatile, g.add("z", N, 0.95 * g.add("before", N, 0.0, 1.0), 0.1), observed=...)
    belief = N(0.0, 1.0)
    for value, found in zip(y, Stream(g, feedback={"before": "z"}, project=NORMAL).run(y), strict=True):
        belief = N(0.95 * belief.mean, 0.95**2 * belief.variance + 0.1)
        if not np.isnan(value):
            belief = normal_of(lambda z, b=belief, y=value: b.logpdf(z) + log_volatile(z, y))
        assert isclose(found["z"], belief, 1e-7)


def test_each_element_of_a_plate_is_its_own_projection():
    y, g = np.resize([1e-3, 0.5, 3.0, 400.0], 300), Model()
    with g.plate(len(y)):
        g.add("y", volatile, g.add("z", N, 0.5, 4.0), observed=y)
    z = infer(g, project={"z": NormalMeanPrecision}).posteriors["z"]
    assert type(z) is NormalMeanPrecision
    for t in range(100, 104):
        assert isclose(take(z, t), normal_of(lambda z, t=t: N(0.5, 4).logpdf(z) + log_volatile(z, y[t])), 1e-6)


def test_the_messages_of_a_plate_on_one_number_are_projected_together():
    y, g = np.array([2.1, 1.4, -6.0, 2.8, 0.3, 7.5, 1.9, 2.2]), Model()
    z = g.add("z", N, 0.0, 100.0)
    with g.plate(len(y)):
        g.add("y", cluttered, z, observed=y)

    def log_density(z):
        each = 0.75 * stats.norm.pdf(y[:, None], z) + 0.25 * stats.norm.pdf(y[:, None], 0, 10**0.5)
        return stats.norm.logpdf(z, 0, 10) + np.log(each).sum(0)

    result = infer(g, project=NORMAL)
    assert isclose(result.posteriors["z"], normal_of(log_density, -90, 90), 1e-7)
    with pytest.raises(ModelError, match="several messages on 'z'"):
        _ = result.log_evidence


def log_density_of_shape(a):
    return stats.invgamma.logpdf(a, 3, scale=6) + stats.gamma.logpdf(1.7, a, scale=0.5)


def shapes(size, y):
    g = Model()
    with g.plate(size) if size else nullcontext():
        g.add("y", GammaShapeRate, g.add("a", InverseGamma, 3.0, 6.0), 2.0, observed=y)
    return g


@pytest.mark.parametrize("family", [Gamma, GeneralisedInverseGaussian])
@pytest.mark.parametrize("size", [None, 3])
def test_the_expected_statistics_match(family, size):
    found = infer(shapes(size, [0.2, 1.7, 0.6] if size else 1.7), project={"a": family}).posteriors["a"]
    member = take(found, 1)
    assert isinstance(member, family)
    for function in (np.log, np.asarray, np.reciprocal)[: len(member.params)]:
        wanted = expect(log_density_of_shape, function, 0, 40)
        assert expect(member.logpdf, function, 0, 40) == pytest.approx(wanted, rel=1e-6)


def test_other_blocks_read_the_projected_marginal():
    y, g = np.random.default_rng(0).gamma(3, 0.5, 30), Model()
    a, b = g.add("a", GammaShapeRate, 2.0, 1.0), g.add("b", GammaShapeRate, 2.0, 1.0)
    with g.plate(len(y)):
        g.add("y", GammaShapeRate, a, b, observed=y)
    q = infer(g, factorisation="mean-field", project={"a": Gamma}, tolerance=1e-6).posteriors
    assert isinstance(q["a"], Gamma) and isclose(q["b"], GammaShapeRate(2 + 30 * q["a"].mean, 1 + y.sum()), 1e-5)

    def optimal(a):
        return np.log(a) - a + a * (30 * q["b"].mean_log + np.log(y).sum()) - 30 * special.gammaln(a)

    assert q["a"].mean_log == pytest.approx(expect(optimal, np.log, 0, 20), rel=1e-5)


def test_a_product_of_two_normals_passes_on_once_it_is_projected():
    g = Model()
    g.add("y", N, g.add("next", N, g.add("z", g.add("a", N, 1.0, 0.2) * g.add("x", N, 2.0, 0.5)), 0.3), 0.2, observed=3)
    found = infer(g, project=NORMAL).posteriors
    a = np.linspace(-4, 6, 2001)
    variance = 1 / (1 / (a * a * 0.5 + 1e-300) + 2)
    means = 2 * a + (3 - 2 * a) * 2 * variance
    weights = stats.norm.pdf(a, 1, 0.2**0.5) * stats.norm.pdf(3, 2 * a, np.sqrt(a * a * 0.5 + 0.5))
    mean = np.average(means, weights=weights)
    assert isclose(found["z"], N(mean, np.average(variance + (means - mean) ** 2, weights=weights)), 1e-5)
    assert found["next"].mean == pytest.approx(0.4 * mean + 0.6 * 3, rel=1e-5)


def test_a_prior_outside_the_family_and_a_prediction():
    g = Model()
    g.add("y", N, g.add("z", GammaShapeRate, 3.0, 2.0), 0.5, observed=0.4)
    g.add("unused", GammaShapeRate, 3.0, 2.0)
    found = infer(g, project=NORMAL | {"unused": UnivariateNormal}).posteriors
    assert isclose(found["z"], normal_of(lambda z: 2 * np.log(z) - 2 * z - (z - 0.4) ** 2, 0, 20), 1e-7)
    assert isclose(found["unused"], N(1.5, 0.75))


class Ring(Distribution):
    __slots__ = ()
    parameters = {"radius": domains.real}  # noqa: RUF012
    support = domains.real_vector
    event_shape = (2,)

    def logpdf(self, x):
        return -(((x * x).sum(-1) - self.radius**2) ** 2) / 8


@define_factor_node(type=Stochastic, interfaces=["out", "x"], domains={"x": domains.real_vector})
class Range:
    pass


@define_message_update_rule(Range, "x", q=["out"], batched=True)
def towards_position(out: PointMass) -> Ring:
    return Ring(out.value)


def test_a_message_on_a_vector_needs_only_a_log_density():
    prior, g = MvNormalMeanCovariance([1.0, 0.5], [[1.0, 0.3], [0.3, 0.6]]), Model()
    g.add("y", Range, g.add("x", MvNormalMeanCovariance, *prior.params), observed=2.0)
    x = np.stack(np.meshgrid(*[np.linspace(-5, 5, 201)] * 2), -1).reshape(-1, 2)
    weights = np.exp(prior.to_scipy().logpdf(x) + Ring(2.0).logpdf(x))
    wanted = MvNormalMeanCovariance(np.average(x, 0, weights), np.cov(x.T, aweights=weights, ddof=0))
    assert isclose(infer(g, project={"x": MultivariateNormal}).posteriors["x"], wanted, 1e-5)


def test_a_conjugate_model_is_unchanged_but_not_exact():
    g = Model()
    g.add("y", N, g.add("z", N, 0.0, 1.0), 1.0, observed=2.0)
    result = infer(g, project=NORMAL)
    assert isclose(result.posteriors["z"], N(1, 0.5)) and not result.is_exact
    assert result.log_evidence == pytest.approx(stats.norm.logpdf(2, 0, 2**0.5))


@pytest.mark.parametrize("size", [None, 3])
def test_a_normal_needs_a_variance(size):
    g = Model()
    tau = g.add("tau", GammaShapeRate, 0.9, 1)
    with g.plate(size) if size else nullcontext() as t:
        g.add("z", NormalMeanPrecision, t.each([0.0, 1.0, 2.0]) if size else 0.0, tau)
    with pytest.raises(ImproperError, match=r"'z'.*variance"):
        infer(g, project=NORMAL).posteriors["z"]


@define_factor_node(type=Stochastic, interfaces=["out", "x"])
class Cauchy:
    pass


@define_message_update_rule(Cauchy, "x", q=["out"], batched=True)
def towards_centre(out: PointMass) -> LogPdf:
    return LogPdf(lambda x, y: -np.log1p((x - y) ** 2), out.value)


@pytest.mark.parametrize("y", [[0.5], [0.5, 2.0]])
def test_a_heavy_tail_has_no_projection(y):
    g = Model()
    with g.plate(len(y)):
        g.add("y", Cauchy, g.add("z", Uninformative), observed=y)
    with pytest.raises(ImproperError, match=r"projection of 'z' onto UnivariateNormal: it does not exist.*has no"):
        infer(g, project=NORMAL)


@pytest.mark.parametrize(
    ("project", "complaint"),
    [
        (UnivariateNormal, "maps variables' names"),
        ({"zz": UnivariateNormal}, "'z'"),
        ({"y": UnivariateNormal}, "observed"),
        ({"z": N(0, 1)}, "no exponential family"),
        ({"z": "normal"}, "no exponential family"),
        ({"z": Poisson}, "Poisson is no exponential family"),
        ({"z": ExponentialFamily}, "only a base class"),
        ({"z": MultivariateNormal}, "it is a number"),
        ({"z": Bernoulli}, "0 or 1"),
        ({"z": Gamma}, r"'z' onto Gamma.*is positive"),
        ({"tau": UnivariateNormal}, "the precision of"),
        ({"tau": Beta}, r"'tau' onto Beta.*between 0 and 1"),
    ],
)
def test_mistakes_are_refused(project, complaint):
    g = Model(factorisation="mean-field")
    g.add("y", NormalMeanPrecision, g.add("z", N, 0.0, 1.0), g.add("tau", GammaShapeRate, 2.0, 1.0), observed=1.0)
    with pytest.raises(ValueError, match=complaint):
        infer(g, project=project)


def test_a_missing_rule_offers_the_projection_that_runs():
    with pytest.raises(RuleNotFoundError) as caught:
        infer(volatility_model(returns(10, 0.1), 0.1))
    assert "project={'z': UnivariateNormal}" in caught.value.advice


def test_a_functions_output_comes_in_the_class_that_was_asked_for():
    g = Model()
    g.add("y", Poisson, g.add("rate", np.exp(g.add("z", N, 0.0, 1.0))), observed=3)
    rate = infer(g, project={"rate": GammaShapeScale}).posteriors["rate"]
    assert type(rate) is GammaShapeScale
    assert rate.mean == pytest.approx(expect(lambda z: 3 * z - np.exp(z) - z * z / 2, np.exp, -9, 9), rel=1e-5)
    with pytest.raises(ModelError, match="do not keep the mode"):
        infer(g, project={"z": PointMass})
