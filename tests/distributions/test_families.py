"""One suite for every family, against scipy.stats, quadrature and the law of large numbers."""

import copy
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, special, stats
from support.families import FAMILIES, quick, several

from mprules.distributions import (
    Beta,
    Contingency,
    DirichletCollection,
    Distribution,
    ExponentialFamily,
    GammaCollection,
    GammaShapeRate,
    HalfNormal,
    InverseWishart,
    LogPdf,
    MatrixNormal,
    MatrixNormalMeanCovariance,
    MatrixNormalWeightedMeanPrecision,
    MvNormalGamma,
    MvNormalWishart,
    NormalMeanVariance,
    Uniform,
    Wishart,
    WishartInverseScale,
    convert,
    damp,
    domains,
    from_scipy,
    isclose,
    prod,
    prod_logscale,
    prod_over_batch,
    stack,
    take,
)

every_family = pytest.mark.parametrize("cls", FAMILIES, ids=lambda cls: cls.__name__)
conjugate = pytest.mark.parametrize(
    "cls", [c for c in FAMILIES if issubclass(c, ExponentialFamily)], ids=lambda cls: cls.__name__
)
MOMENTS = {
    "mean": lambda x: x,
    "mean_log": np.log,
    "mean_log_complement": lambda x: np.log1p(-x),
    "mean_log_gamma": special.gammaln,
    "mean_log_factorial": lambda x: special.gammaln(x + 1),
    "mean_inverse": lambda x: np.linalg.inv(x) if np.ndim(x) == 3 else 1 / x,
    "mean_logdet": lambda x: np.linalg.slogdet(x)[1] if np.ndim(x) == 3 else np.log(x),
}


def rng():
    return np.random.default_rng(0)


def scipy_logpdf(d, x):
    """The log-density of one value, from scipy's own families."""
    if isinstance(d, DirichletCollection):
        return sum(stats.dirichlet(a).logpdf(column) for a, column in zip(d.a.T, x.T, strict=True))
    if isinstance(d, GammaCollection):
        return stats.gamma(d.shape, scale=1 / d.rate).logpdf(x).sum()
    if isinstance(d, Contingency):
        return stats.multinomial(1, d.p.ravel()).logpmf(x.ravel())
    if isinstance(d, MatrixNormalWeightedMeanPrecision):
        covariance = np.linalg.inv(d.precision)
        return stats.multivariate_normal(covariance @ d.weighted_mean.ravel(), covariance).logpdf(x.ravel())
    if isinstance(d, MatrixNormalMeanCovariance):
        return stats.multivariate_normal(d.mean.ravel(), d.covariance).logpdf(x.ravel())
    if isinstance(d, MvNormalGamma):
        weights = stats.multivariate_normal(d.location, np.linalg.inv(x[-1] * d.precision))
        return weights.logpdf(x[:-1]) + stats.gamma(d.shape, scale=1 / d.rate).logpdf(x[-1])
    if isinstance(d, MvNormalWishart):
        mean = stats.multivariate_normal(d.location, np.linalg.inv(d.weight * x[1:]))
        return mean.logpdf(x[0]) + stats.wishart(d.df, d.scale).logpdf(x[1:])
    frozen = d.to_scipy()
    return frozen.logpmf(x) if d.support.discrete else frozen.logpdf(x)


def test_the_suite_finds_the_families():
    assert {NormalMeanVariance, WishartInverseScale, Contingency, HalfNormal} < set(FAMILIES)


@every_family
@quick
@given(data=st.data())
def test_log_density_matches_scipy(cls, data):
    (d,) = data.draw(several(cls, 1))
    draws = d.sample(rng(), 6)
    expected = [scipy_logpdf(d, x) for x in draws]
    assert d.logpdf(draws[0]) == pytest.approx(expected[0], abs=1e-10)
    assert d.logpdf(draws.reshape(2, 3, *d.event_shape)) == pytest.approx(np.reshape(expected, (2, 3)), abs=1e-10)


@pytest.mark.parametrize("cls", [c for c in FAMILIES if c.support.rank == 0], ids=lambda cls: cls.__name__)
@quick
@given(data=st.data())
def test_scalar_moments_match_quadrature(cls, data):
    (d,) = data.draw(several(cls, 1))
    frozen = d.to_scipy()
    if d.support.discrete:
        x = np.arange(0, frozen.isf(1e-15) + 1)
        weights = frozen.pmf(x)
    else:
        low, high = frozen.ppf(1e-15), frozen.isf(1e-15)
        nodes, weights = special.roots_legendre(200)
        # The cube crowds the points towards a lower bound, where a logarithm may be singular, or else the middle.
        low, nodes, slope = (low, (nodes + 1) / 2, 1.5) if np.isfinite(d.bounds[0]) else ((low + high) / 2, nodes, 3)
        x = low + (high - low) * nodes**3
        weights = weights * (high - low) * slope * nodes**2 * frozen.pdf(x)
    for name, function in MOMENTS.items():
        if hasattr(d, name):
            assert getattr(d, name) == pytest.approx(weights @ function(x), abs=1e-9), name
    assert d.variance == pytest.approx(frozen.var(), rel=1e-10)
    assert d.entropy() == pytest.approx(-weights @ scipy_logpdf(d, x), abs=1e-9)


@every_family
@quick
@given(data=st.data())
def test_samples_average_to_the_moments(cls, data):
    (d,) = data.draw(several(cls, 1))
    draws = d.sample(rng(), 3000)
    assert d.support.holds(draws).all()
    assert np.shape(d.sample(rng())) == d.event_shape == draws.shape[1:]
    observed = {name: function(draws) for name, function in MOMENTS.items() if hasattr(d, name)}
    observed["variance"] = (draws - d.mean) ** 2
    if d.support.rank == 1:
        observed["covariance"] = np.einsum("ni,nj->nij", draws - d.mean, draws - d.mean)
    expected = {name: getattr(d, name) for name in observed} | {"entropy": d.entropy()}
    for name, values in (observed | {"entropy": -d.logpdf(draws)}).items():
        error = values.std(0) / np.sqrt(len(draws))
        assert np.all(abs(values.mean(0) - expected[name]) <= 5 * error + 1e-12), name


@pytest.mark.parametrize(
    "cls", [c for c in FAMILIES if c.to_scipy is not Distribution.to_scipy], ids=lambda cls: cls.__name__
)
@quick
@given(data=st.data())
def test_scipy_round_trip(cls, data):
    (d,) = data.draw(several(cls, 1))
    frozen = d.to_scipy()
    assert isclose(from_scipy(frozen), d)
    mean = frozen.mean if hasattr(frozen, "mean") else frozen.loc
    assert d.mean == pytest.approx(mean() if callable(mean) else mean)
    if isinstance(d, InverseWishart):
        # Some versions of scipy get this entropy wrong; inversion has the Jacobian det(X)^(d + 1).
        inverted = Wishart(d.df, np.linalg.inv(d.scale))
        assert d.entropy() == pytest.approx(inverted.to_scipy().entropy() - (d.dimension + 1) * inverted.mean_logdet)
    elif hasattr(frozen, "entropy"):
        assert d.entropy() == pytest.approx(frozen.entropy(), abs=1e-8)


@conjugate
@quick
@given(data=st.data())
def test_product_is_the_scaled_pointwise_product(cls, data):
    a, b = data.draw(several(cls, 2))
    for other in (
        convert(b, each) for each in cls.family.parametrisations() if each is cls or each is not MatrixNormal
    ):
        product, logscale = prod(a, other), prod_logscale(a, other)
        for x in product.sample(rng(), 2):
            assert scipy_logpdf(product, x) + logscale == pytest.approx(
                scipy_logpdf(a, x) + scipy_logpdf(b, x), abs=1e-9
            )


@conjugate
@quick
@given(data=st.data())
def test_damping_is_a_geometric_mean(cls, data):
    new, old = data.draw(several(cls, 2))
    x = new.sample(rng(), 20)
    assert np.ptp(damp(new, old, 0.3).logpdf(x) - 0.7 * new.logpdf(x) - 0.3 * old.logpdf(x)) < 1e-9


@every_family
@quick
@given(data=st.data(), n=st.integers(1, 3))
def test_a_batch_is_its_elements(cls, data, n):
    elements = data.draw(several(cls, n))
    batch = stack(elements)
    if len(batch.params) > 1 and cls is not Uniform and data.draw(st.booleans()):
        batch = cls(batch.params[0], *elements[0].params[1:])
        elements = [cls(element.params[0], *elements[0].params[1:]) for element in elements]
    draws = batch.sample(rng(), 2)
    assert (batch.batch_size, draws.shape) == (n, (2, n, *batch.event_shape))
    for index, element in enumerate(elements):
        assert take(batch, index) == element
        assert batch.logpdf(draws)[:, index] == pytest.approx(element.logpdf(draws[:, index]))
        assert np.broadcast_to(batch.entropy(), n)[index] == pytest.approx(element.entropy())
        for name in (name for name in [*MOMENTS, "variance", "covariance"] if hasattr(element, name)):
            expected = getattr(element, name)
            assert np.broadcast_to(getattr(batch, name), (n, *np.shape(expected)))[index] == pytest.approx(expected)
    if isinstance(batch, ExponentialFamily):
        x = elements[0].sample(rng(), 10)
        assert np.ptp(prod_over_batch(batch, n).logpdf(x) - sum(each.logpdf(x) for each in elements)) < 1e-9


@every_family
@quick
@given(data=st.data())
def test_members_are_immutable_values(cls, data):
    (d,) = data.draw(several(cls, 1))
    d.entropy()
    for clone in (
        pickle.loads(pickle.dumps(d)),
        copy.deepcopy(d),
        eval(repr(d), {cls.__name__: cls}),
        cls(**{n: getattr(d, n) for n in cls.parameters}),
    ):
        assert clone == d
        assert hash(clone) == hash(d)
        assert all(type(param) is float or not param.flags.writeable for param in clone.params)
    for name in [*cls.parameters, "anything"]:
        with pytest.raises(AttributeError):
            setattr(d, name, 1.0)


@every_family
@quick
@given(data=st.data())
def test_nan_is_refused_by_name(cls, data):
    (d,) = data.draw(several(cls, 1))
    for index, name in enumerate(cls.parameters):
        params = list(d.params)
        params[index] = params[index] * np.nan
        with pytest.raises(ValueError, match=f"{cls.__name__}'s {name} must be finite"):
            cls(*params)


@pytest.mark.parametrize(
    "a", [Uniform(0.2, 0.9), HalfNormal(2.0), LogPdf(np.sin, support=domains.unit_interval)], ids=repr
)
@pytest.mark.parametrize(
    "b", [NormalMeanVariance(1, 2), GammaShapeRate(2, 3), Beta(2, 3), Uniform(0.5, 4), HalfNormal(1)], ids=repr
)
def test_nonconjugate_products_match_quadrature(a, b):
    low, high = max(a.bounds[0], b.bounds[0]), min(a.bounds[1], b.bounds[1])
    mass, first = (
        integrate.quad(lambda x, k=k: x**k * np.exp(a.logpdf(x) + b.logpdf(x)), low, high)[0] for k in (0, 1)
    )
    for pair in ((a, b), (b, a)):
        assert prod_logscale(*pair) == pytest.approx(np.log(mass), abs=1e-8)
        assert prod(*pair).mean == pytest.approx(first / mass, abs=1e-8)
        assert prod(*pair).logpdf(0.7) == pytest.approx(a.logpdf(0.7) + b.logpdf(0.7) - np.log(mass), abs=1e-8)
