"""Products of two unknowns under a factorisation, against coordinate ascent written out in numpy."""

import numpy as np
import pytest
from scipy import integrate, special, stats

from mprules import (
    Deterministic,
    Model,
    ModelError,
    RuleNotFoundError,
    claims,
    define_factor_node,
    define_message_update_rule,
    infer,
    list_rules,
    verify_rules,
)
from mprules.distributions import NormalWeightedMeanPrecision, UnivariateNormal, averaged_normal, inner_product
from mprules.distributions.inner_products import RepeatedNormal
from stdrules import (
    ContinuousTransition,
    GammaCollection,
    GammaShapeRate,
    HalfCauchy,
    InverseGamma,
    MatrixNormal,
    MvNormalMeanCovariance,
    MvNormalMeanDiagonalPrecision,
    MvNormalMeanPrecision,
    NormalMeanPrecision,
    NormalMeanVariance,
    Poisson,
    Probit,
)


def descends(result):
    return result.converged and np.diff(result.free_energy).max() < 1e-9


def normal_divergence(q, prior_variance):
    """KL(q ‖ N(0, prior_variance I)), summed over a plate."""
    covariance = q.covariance if q.event_shape else np.reshape(q.variance, (-1, 1, 1))
    squares = np.sum(q.mean**2 + q.variance) / prior_variance
    return (squares + np.size(q.mean) * (np.log(prior_variance) - 1) - np.linalg.slogdet(covariance)[1].sum()) / 2


def mean_log(shape, rate):
    return special.digamma(shape) - np.log(rate)


def gamma_divergence(shape, rate, a, b):
    cross = a * np.log(b) - special.gammaln(a) + (a - 1) * mean_log(shape, rate) - b * shape / rate
    return -(stats.gamma(shape, scale=1 / rate).entropy() + cross).sum()


def robust_regression(n=21, inverse=False):
    rng = np.random.default_rng(0)
    X = np.c_[np.ones(n), rng.normal(size=n)]
    y = X @ [1.0, 2.0] + 0.5 * rng.standard_t(2, n)
    scale, normal = (InverseGamma, NormalMeanVariance) if inverse else (GammaShapeRate, NormalMeanPrecision)
    g = Model()
    w, tau = g.add("w", MvNormalMeanCovariance, np.zeros(2), 100 * np.eye(2)), g.add("tau", scale, 0.01, 0.02)
    with g.plate(n) as t:
        g.add("y", normal, t.each(X) @ w, g.add("weight", scale, 2.0, 2.0) * tau, observed=y)
    return g, X, y


@pytest.mark.parametrize(
    ("inverse", "factorisation"), [(False, "mean-field"), (False, [["w"], ["tau"]]), (True, "mean-field")]
)
def test_student_t_errors(inverse, factorisation):
    g, X, y = robust_regression(inverse=inverse)
    weight, tau, shape = np.ones(21), 1.0, 0.01 + 21 / 2
    for _ in range(300):
        covariance = np.linalg.inv(np.eye(2) / 100 + tau * (X.T * weight) @ X)
        mean = covariance @ X.T @ (tau * weight * y)
        squares = (y - X @ mean) ** 2 + (X @ covariance * X).sum(1)
        rates = 2 + tau * squares / 2
        weight = 2.5 / rates
        tau = shape / (rate := 0.02 + weight @ squares / 2)
    energy = (tau * weight * squares + np.log(2 * np.pi) - mean_log(2.5, rates) - mean_log(shape, rate)).sum() / 2
    energy += gamma_divergence(2.5, rates, 2, 2) + gamma_divergence(shape, rate, 0.01, 0.02)
    energy += normal_divergence(MvNormalMeanCovariance(mean, covariance), 100)

    result = infer(g, factorisation=factorisation, free_energy=True)
    found = result.posteriors
    assert descends(result) and not result.is_exact and result.free_energy[-1] == pytest.approx(energy, abs=1e-9)
    assert found["w"].mean == pytest.approx(mean) and found["w"].covariance == pytest.approx(covariance)
    assert found["weight"].params[1] == pytest.approx(rates) and found["tau"].params == pytest.approx((shape, rate))
    variance = (X @ covariance * X).sum(1) + rates / 1.5 * rate / (shape - 1)
    assert result.predictions["y"].variance == pytest.approx(variance)


@pytest.mark.parametrize("inverse", [False, True])
def test_a_missing_student_t_error_has_the_variance_of_a_new_weight(inverse):
    scale, normal = (InverseGamma, NormalMeanVariance) if inverse else (GammaShapeRate, NormalMeanPrecision)
    g = Model()
    tau = g.add("tau", scale, 2.0, 1.0)
    with g.plate(3):
        g.add("y", normal, 0.0, g.add("p", g.add("weight", scale, 1.5, 2.0) * tau), observed=[1.0, np.nan, -2.0])
    result = infer(g, factorisation="mean-field")
    shape, rate = result.posteriors["tau"].params
    assert result.predictions["y"].variance[1] == pytest.approx(2 / 0.5 * rate / (shape - 1))
    assert type(result.posteriors["p"]) is scale


def test_student_t_errors_without_a_factorisation_are_refused_with_one_that_works():
    with pytest.raises(RuleNotFoundError, match="too slow for more than 8") as refusal:
        infer(robust_regression()[0])
    assert "factorisation='mean-field'" in str(refusal.value)


def test_a_few_student_t_errors_fall_back_without_sampling():
    y, g = np.array([0.3, 1.9, 1.2, -0.4, 5.0]), Model()
    mean, tau = g.add("mean", NormalMeanVariance, 1, 1), g.add("tau", GammaShapeRate, 2, 2)
    with g.plate(len(y)):
        g.add("y", NormalMeanPrecision, mean, g.add("weight", GammaShapeRate, 2, 2) * tau, observed=y)
    found = infer(g, fallback=True).posteriors
    means, taus = np.meshgrid(np.linspace(-5, 7, 200), np.linspace(1e-3, 10, 300))
    likelihood = stats.t(4, means[..., None], taus[..., None] ** -0.5).pdf(y).prod(-1)
    weights = stats.norm(1, 1).pdf(means) * stats.gamma(2, scale=0.5).pdf(taus) * likelihood
    for name, grid in ("mean", means), ("tau", taus):
        assert found[name].mean == pytest.approx(np.average(grid, weights=weights), abs=0.1 * found[name].std)


def test_a_product_of_shared_factors_falls_back_on_their_joint():
    x, y, g = np.array([0.5, 1.0, 2.0]), np.array([1.4, 2.2, 2.9]), Model()
    a, b = g.add("a", NormalMeanVariance, 1, 0.25), g.add("b", NormalMeanVariance, 1, 0.25)
    with g.plate(len(y)) as t:
        g.add("y", NormalMeanVariance, a * (b + t.each(x)), 1.0, observed=y)
    found, grids = infer(g, fallback=True).posteriors, np.meshgrid(*[np.linspace(-2, 4, 200)] * 2)
    weights = stats.norm(grids[0][..., None] * (grids[1][..., None] + x)).pdf(y).prod(-1)
    weights *= stats.norm(1, 0.5).pdf(grids).prod(0)
    for name, grid in zip("ab", grids, strict=True):
        mean = np.average(grid, weights=weights)
        std = np.average((grid - mean) ** 2, weights=weights) ** 0.5
        assert (found[name].mean, found[name].std) == pytest.approx((mean, std), abs=0.1 * std)


def test_a_large_plate_of_log_densities_is_refused():
    g = Model()
    scale = g.add("scale", GammaShapeRate, 2.0, 2.0)
    with g.plate(20_000):
        g.add("y", NormalMeanVariance, scale * g.add("x", NormalMeanVariance, 0, 1), 1.0, observed=np.ones(20_000))
    with pytest.raises(RuleNotFoundError, match="500 that share a factor"):
        infer(g)


def test_a_recommender_is_at_the_fixed_point_of_coordinate_ascent_and_predicts_the_rest():
    rng = np.random.default_rng(1)
    user, item = np.divmod(rng.permutation(30 * 20)[:450], 20)
    truth = 3 + rng.normal(size=30)[user] + (rng.normal(size=(30, 2))[user] * rng.normal(size=(20, 2))[item]).sum(1)
    y = np.where(np.arange(450) < 400, truth + 0.3 * rng.normal(size=450), np.nan)
    g = Model()
    mu, tau = g.add("mu", NormalMeanVariance, 0, 100), g.add("tau", GammaShapeRate, 0.01, 0.01)
    with g.plate(30):
        bias, w = g.add("bias", NormalMeanVariance, 0, 1), g.add("w", MvNormalMeanCovariance, np.zeros(2), np.eye(2))
    with g.plate(20):
        z = g.add("z", MvNormalMeanCovariance, np.zeros(2), np.eye(2))
    with g.plate(450) as t:
        i, j = t.each(user), t.each(item)
        g.add("y", NormalMeanPrecision, mu + bias[i] + w[i] @ z[j], tau, observed=y)
    result = infer(g, factorisation="mean-field", free_energy=True)
    mu, tau, bias, w, z = (result.posteriors[name] for name in ("mu", "tau", "bias", "w", "z"))

    product = (w.mean[user] * z.mean[item]).sum(1)
    variance = (w.second_moment[user] * z.second_moment[item]).sum((1, 2)) - product**2
    mean, variance = mu.mean + bias.mean[user] + product, mu.variance + bias.variance[user] + variance
    squares = np.nansum((y - mean) ** 2 + variance)
    assert tau.params == pytest.approx((0.01 + 200, 0.01 + squares / 2))
    for each in range(30):
        rows = np.flatnonzero(user[:400] == each)
        precision = np.eye(2) + tau.mean * z.second_moment[item[rows]].sum(0)
        pull = tau.mean * (y - mean + product)[rows] @ z.mean[item[rows]]
        assert w.precision[each] == pytest.approx(precision, rel=1e-5)
        assert w.mean[each] == pytest.approx(np.linalg.solve(precision, pull), abs=1e-6)
        assert bias.mean[each] == pytest.approx(tau.mean * (y - mean)[rows].sum(), abs=1e-5)
    energy = (tau.mean * squares + 400 * (np.log(2 * np.pi) - mean_log(*tau.params))) / 2
    energy += gamma_divergence(*tau.params, 0.01, 0.01) + normal_divergence(mu, 100)
    energy += sum(normal_divergence(each, 1) for each in (bias, w, z))
    assert descends(result) and result.free_energy[-1] == pytest.approx(energy, abs=1e-8)
    predicted = result.predictions["y"]
    assert predicted.mean == pytest.approx(mean) and predicted.variance == pytest.approx(variance + tau.mean_inverse)
    assert np.std((predicted.mean - truth)[400:]) < 0.3


def test_probabilistic_pca_agrees_with_the_maximum_likelihood_solution():
    rng = np.random.default_rng(2)
    Y = rng.normal(size=(300, 2)) @ rng.normal(size=(2, 8)) + 0.3 * rng.normal(size=(300, 8))
    g = Model()
    tau = g.add("tau", GammaShapeRate, 0.01, 0.01)
    with g.plate(8):
        w = g.add("w", MvNormalMeanCovariance, np.zeros(2), np.eye(2))
    with g.plate(300):
        z = g.add("z", MvNormalMeanCovariance, np.zeros(2), np.eye(2))
        with g.plate(8) as d:
            g.add("y", NormalMeanPrecision, w[d] @ z, tau, observed=Y)
    found = infer(g, factorisation="mean-field", iterations=300).posteriors
    values, vectors = np.linalg.eigh(Y.T @ Y / 300)
    assert 1 / found["tau"].mean == pytest.approx(values[:6].mean(), rel=0.02)
    assert abs(vectors[:, :6].T @ found["w"].mean).max() < 1e-4


@pytest.mark.slow
def test_bayesian_pca_finds_the_rank_and_converges_although_its_rotation_crawls():
    rng = np.random.default_rng(0)
    Y = rng.normal(size=(100, 2)) @ rng.normal(size=(2, 10)) + 0.3 * rng.normal(size=(100, 10))
    g = Model()
    tau, alpha = g.add("tau", GammaShapeRate, 1e-3, 1e-3), g.add("alpha", GammaCollection, np.full(4, 1e-3), 1e-3)
    with g.plate(10):
        w = g.add("w", MvNormalMeanDiagonalPrecision, np.zeros(4), alpha)
    with g.plate(100):
        z = g.add("z", MvNormalMeanCovariance, np.zeros(4), np.eye(4))
        with g.plate(10) as d:
            g.add("y", NormalMeanPrecision, w[d] @ z, tau, observed=Y)
    result = infer(g, factorisation="mean-field", free_energy=True)
    assert descends(result) and np.sum(result.posteriors["alpha"].mean < 100) == 2


@pytest.mark.parametrize(("rows", "order"), [(12, None), (99, None), (99, "C"), (99, "F")])
def test_pairs_of_indexed_vectors_sparse_or_dense_equal_those_gathered_first(rows, order):
    rng = np.random.default_rng(0)
    i, j = np.unravel_index(np.arange(99) if order else rng.integers(99, size=rows), (9, 11), order or "C")
    roots = rng.normal(size=(11, 3, 3))
    a = MvNormalMeanCovariance(rng.normal(size=(9, 3)), np.eye(3))
    b = MvNormalMeanCovariance(rng.normal(size=(11, 3)), roots @ roots.mT)
    found = inner_product(RepeatedNormal(a, i), RepeatedNormal(b, j))
    mean = (a.mean[i] * b.mean[j]).sum(1)
    assert found.mean == pytest.approx(mean)
    assert found.variance == pytest.approx((a.second_moment[i] * b.second_moment[j]).sum((1, 2)) - mean**2)
    message = NormalWeightedMeanPrecision(rng.normal(size=rows), rng.random(rows))
    weighted_mean, precision = averaged_normal(message, RepeatedNormal(b, j)).group_totals(i, 9)
    members = np.eye(9)[i].T
    assert weighted_mean == pytest.approx(members * message.weighted_mean @ b.mean[j])
    assert precision == pytest.approx(np.tensordot(members * message.precision, b.second_moment[j], 1))


def test_relevance_determination():
    rng = np.random.default_rng(3)
    X = rng.normal(size=(60, 5))
    y = X @ [2.0, 0, 0, -1.0, 0] + 0.5 * rng.normal(size=60)
    alpha = np.ones(5)
    for _ in range(2000):
        covariance = np.linalg.inv(np.diag(alpha) + 4 * X.T @ X)
        mean = 4 * covariance @ X.T @ y
        alpha = 0.501 / (0.001 + (mean**2 + covariance.diagonal()) / 2)
    g = Model()
    precisions = g.add("alpha", GammaCollection, np.full(5, 0.001), 0.001)
    w = g.add("w", MvNormalMeanDiagonalPrecision, np.zeros(5), precisions)
    with g.plate(60) as t:
        g.add("y", NormalMeanPrecision, t.each(X) @ w, 4.0, observed=y)
    result = infer(g, factorisation="mean-field", free_energy=True)
    assert descends(result) and result.posteriors["alpha"].mean == pytest.approx(alpha)
    assert result.posteriors["w"].mean == pytest.approx(mean)
    with pytest.raises(ModelError, match=r"do not match.*4.*5"):
        g.add("v", MvNormalMeanDiagonalPrecision, np.zeros(4), precisions)


def test_a_product_of_gammas_is_a_rate():
    counts = np.array([3, 0, 7, 2])
    g = Model()
    level = g.add("level", GammaShapeRate, 2.0, 1.0)
    with g.plate(4):
        g.add("y", Poisson, 0.5 * (level * g.add("effect", GammaShapeRate, 3.0, 3.0)), observed=counts)
    result = infer(g, factorisation="mean-field")
    level, effect = result.posteriors.values()
    mean = level.mean * effect.mean / 2
    variance = mean + mean**2 * ((1 + 1 / level.shape) * (1 + 1 / effect.shape) - 1)
    assert result.predictions["y"].variance == pytest.approx(variance)
    assert level.params == pytest.approx((14, 1 + effect.mean.sum() / 2))
    assert effect.shape == pytest.approx(3 + counts) and effect.rate == pytest.approx(3 + level.mean / 2)


@define_factor_node(type=Deterministic, interfaces=["out", "a", "b"])
def growth(a, b):
    return a * (1 + b)


@define_message_update_rule(growth, "out", q=["a", "b"], approximates=claims.Moments())
def growth_moments(a: UnivariateNormal, b: UnivariateNormal) -> NormalMeanVariance:
    mean = a.mean * (1 + b.mean)
    return NormalMeanVariance(mean, a.second_moment * b.shifted(1).second_moment - mean**2)


@define_message_update_rule(growth, "a", m=["out"], q=["b"])
def towards_a(out: UnivariateNormal, b: UnivariateNormal) -> UnivariateNormal:
    return NormalWeightedMeanPrecision(out.weighted_mean * (1 + b.mean), out.precision * b.shifted(1).second_moment)


@define_message_update_rule(growth, "b", m=["out"], q=["a"])
def towards_b(out: UnivariateNormal, a: UnivariateNormal) -> UnivariateNormal:
    return NormalWeightedMeanPrecision(out.weighted_mean * a.mean, out.precision * a.second_moment).shifted(-1)


def two_factors(mean_of, second=(NormalMeanVariance, 0.5, 1.0)):
    g = Model()
    a, b = g.add("a", NormalMeanVariance, 1.0, 1.0), g.add("b", *second)
    g.add("y", NormalMeanVariance, mean_of(g, a, b), 0.5, observed=3.0)
    return g


def test_another_authors_node_passes_on_moments():
    own = infer(two_factors(lambda g, a, b: g.add("p", growth, a, b)), factorisation="mean-field", free_energy=True)
    a, b = own.posteriors["a"], own.posteriors["b"]
    assert a.natural == pytest.approx((1 + 6 * (1 + b.mean), 1 + 2 * ((1 + b.mean) ** 2 + b.variance)))
    assert descends(own) and own.posteriors["p"].mean == pytest.approx(a.mean * (1 + b.mean))


def test_such_rules_are_verified_and_one_that_forgets_a_variance_is_not():
    assert [verdict.status for verdict in verify_rules(list_rules(growth))] == ["verified"] * 3

    @define_factor_node(type=Deterministic, interfaces=["out", "a", "b"])
    def times(a, b):
        return a * b

    @define_message_update_rule(times, "a", m=["out"], q=["b"])
    def plugged_in(out: UnivariateNormal, b: UnivariateNormal) -> UnivariateNormal:
        return out.pulled_back(b.mean)

    assert verify_rules(list_rules(times))[0].status == "wrong"


@pytest.mark.parametrize(
    ("second", "factorisation", "tolerance"),
    [((NormalMeanVariance, 0.5, 1.0), [["a", "b"]], 1e-6), ((GammaShapeRate, 4.0, 2.0), "mean-field", 0.03)],
)
def test_factors_stay_joint_if_so_listed_or_if_no_rules_take_them_apart(second, factorisation, tolerance):
    prior = second[0](*second[1:])
    b = np.linspace(-8, 12, 4001)
    density = np.exp(prior.logpdf(b)) * stats.norm(b, np.sqrt(b**2 + 0.5)).pdf(3.0)
    found = infer(two_factors(lambda g, a, b: a * b, second), factorisation=factorisation, ctx={"rng": 0})
    expected = integrate.trapezoid(b * density) / integrate.trapezoid(density)
    assert found.posteriors["b"].mean == pytest.approx(expected, abs=tolerance)


def test_a_difference_with_a_product():
    g = two_factors(lambda g, a, b: g.add("c", NormalMeanVariance, 0.0, 2.0) - a * b)
    a, b, c = infer(g, factorisation="mean-field").posteriors.values()
    assert c.natural == pytest.approx((2 * (3 + a.mean * b.mean), 2.5))
    assert a.natural == pytest.approx((1 + 2 * (c.mean - 3) * b.mean, 1 + 2 * b.second_moment))


def chain(g, a, b):
    with g.plate(3) as t:
        x = g.add("x", NormalMeanVariance, a * t.previous("x", start=b), 1.0)
        g.add("seen", NormalMeanVariance, x, 1.0, observed=[1.0, 2.0, 3.0])
    return g.add("c", NormalMeanVariance, 0.0, 1.0)


@pytest.mark.parametrize(
    ("mean_of", "reason"),
    [
        (lambda g, a, b: a * b + a, "two of them depend on 'a'"),
        (lambda g, a, b: np.exp(a * b), "needs a message there"),
        (lambda g, a, b: [g.add("won", Probit, a * b, observed=1), a][1], "needs a message there"),
        (lambda g, a, b: [g.add("s", a * b + g.add("c", NormalMeanVariance, 0, 1), observed=1), a][1], "no noise"),
        (chain, "SoftDot"),
    ],
)
def test_what_needs_more_than_independent_moments_is_refused(mean_of, reason):
    with pytest.raises(ModelError, match=reason):
        infer(two_factors(mean_of), factorisation="mean-field")


def test_terms_stay_joint_only_through_a_named_sum():
    def mean_of(g, a, b, is_named):
        total = g.add("c", NormalMeanVariance, 0.0, 1.0) + g.add("d", NormalMeanVariance, 0.0, 2.0)
        return (g.add("total", total) if is_named else total) + a * b

    with pytest.raises(ModelError, match=r"'c' and 'd' are in one block.*name their sum"):
        infer(two_factors(lambda *given: mean_of(*given, False)), factorisation=[["a"], ["b"]])
    found = infer(two_factors(lambda *given: mean_of(*given, True)), factorisation=[["a"], ["b"]]).posteriors
    assert found["total"].variance == pytest.approx(1 / (1 / 3 + 2))


def test_a_product_is_drawn_from_its_factors():
    draws = infer(two_factors(lambda g, a, b: g.add("p", a * b)), factorisation="mean-field").sample(5, rng=0)
    assert draws["p"] == pytest.approx(draws["a"] * draws["b"])


def test_a_prediction_does_not_take_a_product_as_independent_of_its_factor():
    g = two_factors(lambda g, a, b: g.add("p", a * b))
    g.add("sum", g["p"] + g["a"])
    found = infer(g, factorisation="mean-field").posteriors
    a, b = found["a"], found["b"]
    variance = (a.mean**2 + a.variance) * ((1 + b.mean) ** 2 + b.variance) - (a.mean * (1 + b.mean)) ** 2
    assert found["sum"].variance == pytest.approx(variance, rel=0.02)


def test_a_plate_of_gammas_times_normals_is_answered_with_quadrature():
    g = Model()
    a = g.add("a", GammaShapeRate, 2, 2)
    with g.plate(20):
        g.add("y", NormalMeanVariance, a * g.add("b", NormalMeanVariance, 0, 1), 1, observed=np.arange(20))
    with pytest.raises(RuleNotFoundError, match=r"integrate=\['a'\]\)` in place of the factorisation"):
        infer(g, factorisation="mean-field")


@pytest.mark.parametrize("prior", [(NormalMeanVariance, 3, 4), pytest.param((HalfCauchy, 5), marks=pytest.mark.slow)])
def test_a_product_in_a_sum_without_a_factorisation_is_refused_with_its_shared_factor(prior):
    g = Model()
    mu, tau = g.add("mu", NormalMeanVariance, 0, 25), g.add("tau", *prior)
    with g.plate(3):
        g.add("y", NormalMeanVariance, mu + tau * g.add("e", NormalMeanVariance, 0, 1), 100, observed=[28, 8, -3])
    with pytest.raises(RuleNotFoundError, match=r"integrate=\['tau'\]"):
        infer(g)


def test_a_product_in_a_sum_falls_back_on_its_moments():
    g = Model()
    mu, a, b = (g.add(name, NormalMeanVariance, mean, 4) for name, mean in [("mu", 0), ("a", 3), ("b", 0)])
    g.add("y", NormalMeanVariance, mu + a * b, 400, observed=28)
    grid = np.linspace(-12, 18, 601)
    weights = stats.norm.pdf(grid, 3, 2) * stats.norm.pdf(28, 0, np.sqrt(404 + 4 * grid**2))
    assert infer(g, fallback=True).posteriors["a"].mean == pytest.approx(np.average(grid, weights=weights), abs=1e-3)


@pytest.mark.parametrize("rows", [2, 3])
def test_an_unknown_matrix_times_known_vectors_is_a_regression_for_each_row(rows):
    rng, g = np.random.default_rng(0), Model()
    X, Y = rng.normal(size=(6, 2)), rng.normal(size=(6, rows))
    matrix = g.add("W", MatrixNormal, np.zeros((rows, 2)), np.eye(rows), np.eye(2))
    with g.plate(6) as t:
        g.add("y", MvNormalMeanCovariance, matrix @ t.each(X), np.eye(rows), observed=Y)
    g.add("new", matrix @ np.ones(2))
    result, covariance = infer(g), np.linalg.inv(np.eye(2) + X.T @ X)
    assert result.is_exact and np.allclose(result.posteriors["W"].mean, Y.T @ X @ covariance)
    assert np.allclose(result.posteriors["new"].covariance, covariance.sum() * np.eye(rows))
    assert np.isclose(result.log_evidence, stats.multivariate_normal.logpdf(Y.T, cov=np.eye(6) + X @ X.T).sum())


def factor_model(Y, is_one_node=False):
    g = Model()
    matrix = g.add("W", MatrixNormal, np.zeros((3, 2)), np.eye(3), np.eye(2))
    with g.plate(len(Y)):
        z = g.add("z", MvNormalMeanCovariance, np.zeros(2), np.eye(2))
        inputs = (ContinuousTransition, z, matrix) if is_one_node else (MvNormalMeanPrecision, matrix @ z)
        g.add("y", *inputs, np.eye(3), observed=Y)
    return g


def test_an_unknown_matrix_times_unknown_vectors_is_at_the_fixed_point_of_coordinate_ascent():
    Y = 3 * np.random.default_rng(0).normal(size=(10, 3))
    result = infer(factor_model(Y), factorisation="mean-field", free_energy=True)
    w, z = result.posteriors["W"], result.posteriors["z"]
    of_a_row = np.linalg.inv(np.eye(2) + z.second_moment.sum(0))
    of_z = np.linalg.inv(np.eye(2) + w.mean.T @ w.mean + 3 * of_a_row)
    assert descends(result) and np.linalg.matrix_rank(w.mean, tol=0.1) == 2
    assert np.allclose(w.covariance, np.kron(np.eye(3), of_a_row)) and np.allclose(z.covariance, of_z)
    assert np.allclose(w.mean, Y.T @ z.mean @ of_a_row) and np.allclose(z.mean, Y @ w.mean @ of_z)


def test_an_unknown_matrix_times_unknown_vectors_needs_a_factorisation():
    with pytest.raises(RuleNotFoundError, match="It runs with `factorisation="):
        infer(factor_model(np.ones((4, 3))))


@pytest.mark.parametrize("is_one_node", [False, True])
def test_a_partly_missing_vector_leaves_a_factor_model_its_predictions(is_one_node):
    Y = 3 * np.random.default_rng(0).normal(size=(10, 3))
    Y[4, 1] = np.nan
    result = infer(factor_model(Y, is_one_node), factorisation="mean-field", iterations=10)
    w, z, found = result.posteriors["W"], result.posteriors["z"], result.predictions["y"]
    rows = w.mean[:, :, None] * w.mean[:, None] + [w.covariance[at : at + 2, at : at + 2] for at in (0, 2, 4)]
    mean = w.mean @ z.mean[0]
    assert np.allclose(found.mean[0], mean)
    assert np.allclose(found.variance[0], 1 + (rows * z.second_moment[0]).sum((1, 2)) - mean**2)


def test_a_matrix_that_is_computed_from_data_is_a_known_factor():
    g = Model()
    matrix = g.add("F", lambda step: np.array([[1, step], [0, 1]]), g.data("step"))
    g.add("next", matrix @ g.add("x", MvNormalMeanCovariance, np.ones(2), np.eye(2)))
    assert g["next"].factor.spec.name == "mul"
    assert np.allclose(infer(g, data={"step": 2.0}).posteriors["next"].covariance, [[5, 2], [2, 1]])


@pytest.mark.parametrize("offset", [3e6, 1e9])
def test_an_unknown_matrix_with_a_timestamp_as_a_regressor_is_refused(offset):
    g = Model()
    matrix = g.add("A", MatrixNormal, np.zeros((2, 2)), np.eye(2), np.diag([offset**2, 1.0]))
    with g.plate(4) as t:
        x = t.each(np.c_[np.ones(4), offset + np.arange(4)])
        g.add("y", ContinuousTransition, x, matrix, np.eye(2), observed=np.arange(8).reshape(4, 2))
    with pytest.raises(ModelError, match="Centre and scale"):
        infer(g)
