"""Logistic, Softmax, Binomial and Multinomial in regressions, against statsmodels, grids and closed forms."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats
from scipy.special import expit, log_softmax, logsumexp, softmax

from mprules import Condition, DeclarationError, Model, ModelError, Stochastic, define_factor_node, infer
from mprules.distributions import MissingOperationError
from stdrules import (
    Beta,
    Binomial,
    Dirichlet,
    DiscreteTransition,
    GreaterThan,
    JaakkolaJordan,
    Logistic,
    Multinomial,
    MvNormalMeanCovariance,
    NormalMeanVariance,
    Softmax,
)

RNG = np.random.default_rng(0)
X = np.c_[np.ones(4000), RNG.normal(size=(4000, 2))]
SCORE = X @ [0.5, 1.0, -2.0]
BITS = RNG.random(4000) < expit(SCORE)
TRIALS = RNG.integers(1, 30, 4000)
SUCCESSES = RNG.binomial(TRIALS, expit(SCORE))
CLASSES = (np.c_[0 * SCORE, SCORE, X[:, 2]] + RNG.gumbel(size=(4000, 3))).argmax(1)


def weights(g, name="w", size=3, variance=100.0):
    return g.add(name, MvNormalMeanCovariance, np.zeros(size), variance * np.eye(size))


def logistic_regression(X, y, variance=100.0, **options):
    g = Model()
    w = weights(g, size=X.shape[1], variance=variance)
    with g.plate(len(y)) as t:
        g.add("y", Logistic, t.each(X) @ w, observed=y, **options)
    return g


def assert_near_the_fit(posterior, params, errors):
    """With this much data the posterior is the likelihood's normal approximation."""
    assert (abs(posterior.mean - params) < 0.1 * errors).all()
    assert posterior.std == pytest.approx(errors, rel=0.01)


def test_logistic_regression_agrees_with_statsmodels():
    fit, result = sm.Logit(BITS, X).fit(disp=0), infer(logistic_regression(X, BITS))
    assert_near_the_fit(result.posteriors["w"], fit.params, fit.bse)
    laplace = fit.llf + np.linalg.slogdet(fit.cov_params() / 100)[1] / 2 - fit.params @ fit.params / 200
    assert result.log_evidence == pytest.approx(laplace, abs=0.01)
    assert result.predictions["y"].p == pytest.approx(fit.predict(), abs=2e-3)


def test_the_bound_descends_to_just_above_the_evidence():
    exact = infer(logistic_regression(X[:200], BITS[:200]))
    bound = infer(logistic_regression(X[:200], BITS[:200], algorithm=JaakkolaJordan()), free_energy=True)
    assert (np.diff(bound.free_energy) < 1e-9).all() and 0 < bound.free_energy[-1] + exact.log_evidence < 1.5
    assert (abs(bound.posteriors["w"].mean - exact.posteriors["w"].mean) < 0.3 * exact.posteriors["w"].std).all()


def test_on_separable_data_under_a_vague_prior_the_link_is_a_step():
    x, g = np.array([-2, -1, -0.5, 0.7, 1.5]), Model()
    w = weights(g, size=1, variance=1e10)
    with g.plate(len(x)) as t:
        g.add("y", GreaterThan, t.each(x[:, None]) @ w, 0, observed=x > 0)
    smooth, step = (infer(each).posteriors["w"] for each in (logistic_regression(x[:, None], x > 0, 1e10), g))
    assert [*smooth.mean, *smooth.std] == pytest.approx([*step.mean, *step.std], rel=1e-6)


def test_an_outlier_whose_curvature_underflows_still_pulls():
    g = Model()
    a, b = (g.add(name, NormalMeanVariance, 0, 1) for name in "ab")
    with g.plate(2) as t:
        g.add("y", Logistic, a + t.each([1.0, 2.0]) * b - 730, observed=[1, 1])
    found = infer(g).posteriors
    assert (found["a"].mean, found["b"].mean, found["b"].variance) == pytest.approx((2, 3, 1))


def test_binomial_regression_agrees_with_statsmodels():
    g = Model()
    w = weights(g)
    with g.plate(len(X)) as t:
        g.add("y", Binomial, t.each(TRIALS), expit(t.each(X) @ w), observed=SUCCESSES)
    fit, result = sm.GLM(np.c_[SUCCESSES, TRIALS - SUCCESSES], X, sm.families.Binomial()).fit(), infer(g)
    assert_near_the_fit(result.posteriors["w"], fit.params, fit.bse)
    assert result.predictions["y"].mean == pytest.approx(TRIALS * fit.predict(), rel=2e-3)


def test_multiclass_regression_agrees_with_statsmodels():
    g = Model()
    w = [weights(g, f"w{k}") for k in (1, 2)]
    with g.plate(len(X)) as t:
        g.add("y", Softmax, [0, *(t.each(X) @ each for each in w)], observed=CLASSES)
    fit, result = sm.MNLogit(CLASSES, X).fit(disp=0), infer(g)
    for k in 1, 2:
        assert_near_the_fit(result.posteriors[f"w{k}"], fit.params[:, k - 1], fit.bse[:, k - 1])
    assert result.predictions["y"].p == pytest.approx(fit.predict(), abs=3e-3)
    laplace = fit.llf + np.linalg.slogdet(fit.cov_params() / 100)[1] / 2 - (fit.params**2).sum() / 200
    assert result.log_evidence == pytest.approx(laplace, abs=0.02)


@pytest.mark.parametrize("damping", [None, 0.3])
def test_few_observations_of_five_classes_agree_with_importance_sampling(damping):
    y, draws = [0, 0, 0, 1, 3, 3], np.random.default_rng(0).normal(0, 2, (200_000, 5))
    g = Model()
    scores = [g.add(f"x{k}", NormalMeanVariance, 0, 4) for k in range(5)]
    with g.plate(len(y) + 1):
        g.add("y", Softmax, scores, observed=[*y, np.nan])
    result, logs = infer(g, damping=damping, tolerance=1e-5), log_softmax(draws, 1)[:, y].sum(1)
    found = [result.posteriors[each.name] for each in scores]
    assert [each.mean for each in found] == pytest.approx(softmax(logs) @ draws, abs=0.05)
    assert [each.variance for each in found] == pytest.approx(
        np.cov(draws.T, aweights=softmax(logs)).diagonal(), rel=0.1
    )
    assert result.log_evidence == pytest.approx(logsumexp(logs) - np.log(len(logs)), abs=0.1)
    assert result.predictions["y"].p[-1] == pytest.approx(softmax(logs) @ softmax(draws, 1), abs=0.01)


@pytest.mark.parametrize("is_misreported", [False, True])
def test_two_classes_are_a_logistic_regression(is_misreported):
    def run(node, arguments):
        g = Model()
        w = weights(g, variance=4.0)
        with g.plate(60) as t:
            y = g.add(
                "y", node, arguments(t.each(X[:60]) @ w), **({} if is_misreported else {"observed": 1 * BITS[:60]})
            )
            if is_misreported:
                g.add("report", DiscreteTransition, y, [[0.95, 0.05], [0.05, 0.95]], observed=1 * BITS[:60])
        result = infer(g)
        return [*result.posteriors["w"].mean, *result.posteriors["w"].std, result.log_evidence]

    assert run(Softmax, lambda score: [0, score]) == pytest.approx(run(Logistic, lambda score: score), rel=1e-6)


@pytest.mark.parametrize(("node", "score"), [(Logistic, lambda x: x), (Softmax, lambda x: [0, x])])
def test_a_score_with_gaps(node, score):
    g = Model()
    with g.plate(2):
        g.add("y", node, score(g.add("x", NormalMeanVariance, 0, 1, observed=[0.5, np.nan])), observed=[1, 1])
    assert infer(g).log_evidence == pytest.approx(stats.norm.logpdf(0.5) + np.log(expit(0.5) / 2))


def test_counts_with_trials_of_their_own_and_a_gap():
    n, k = np.array([10, 0, 25, 8]), np.array([3, 0, 25, np.nan])
    g = Model()
    p = g.add("p", Beta, 2, 3)
    with g.plate(4) as t:
        g.add("k", Binomial, t.each(n), p, observed=k)
    result = infer(g)
    assert result.is_exact and result.posteriors["p"].params == (30, 10)
    assert result.log_evidence == pytest.approx(
        stats.betabinom(10, 2, 3).logpmf(3) + stats.betabinom(25, 5, 10).logpmf(25)
    )
    assert result.predictions["k"].quantile(0.3)[-1] == stats.betabinom(8, 30, 10).ppf(0.3)


def test_multinomial_counts_with_totals_of_their_own():
    a, counts = np.array([1.0, 2.0, 0.5]), np.array([[3, 0, 1], [10, 4, 6]])
    g = Model()
    p = g.add("p", Dirichlet, a)
    with g.plate(2) as t:
        g.add("counts", Multinomial, t.each(counts.sum(1)), p, observed=counts)
    g.add("next", Multinomial, 5, p)
    result, law = infer(g), stats.dirichlet_multinomial
    assert result.is_exact and result.posteriors["p"].a == pytest.approx(a + counts.sum(0))
    assert result.log_evidence == pytest.approx(law(a, 4).logpmf(counts[0]) + law(a + counts[0], 20).logpmf(counts[1]))
    assert result.posteriors["next"].covariance == pytest.approx(law(a + counts.sum(0), 5).cov())


@pytest.mark.parametrize(
    ("add", "message"),
    [
        (lambda g, t: g.add("y", Binomial, 5, 0.5, observed=[1, 2, 7]), "out is 7.0 and n is 5.0 at element 2"),
        (
            lambda g, t: g.add("y", Binomial, t.each([1, 9, 5]), 0.5, observed=[np.nan, 8, 6]),
            "cannot exceed its trials, but out is 6.0 and n is 5.0 at element 2",
        ),
        (lambda g, t: g.add("y", Binomial, 5, 0.5, observed=[1, 2.5, 3]), r"must be a count .* but is 2.5"),
        (lambda g, t: g.add("y", Binomial, -1, 0.5), r"n must be a count .* but is -1"),
        (
            lambda g, t: g.add("y", Multinomial, 3, [0.5, 0.5], observed=[[1, 2], [2, 2], [0, 3]]),
            r"must sum to n, but out is \[2.0, 2.0\] and n is 3.0 at element 1",
        ),
        (lambda g, t: g.add("y", Multinomial, 3, [0.5, 0.5], observed=np.ones((3, 3))), r"has shape \(3, 3\)"),
        (lambda g, t: g.add("y", Softmax, weights(g), observed=[0, 1, 3]), "holds 3, but class labels run from 0 to 2"),
        (lambda g, t: g.add("y", Softmax, [0, weights(g)]), r"that of class 1 has shape \(3,\)"),
        (lambda g, t: g.add("y", Softmax, weights(g, size=1)), "two classes or more, but has 1"),
        (lambda g, t: g.add("y", Logistic, weights(g)), r"has shape \(3,\)"),
    ],
)
def test_bad_input_is_refused_when_the_node_is_added(add, message):
    g = Model()
    with g.plate(3) as t, pytest.raises(ModelError, match=message):
        add(g, t)
    assert "y" not in g


def test_a_count_that_comes_later_is_checked_too():
    g = Model()
    g.add("k", Binomial, 5, g.add("p", Beta, 1, 1), observed=...)
    with pytest.raises(ValueError, match=r"out is 7.0 and n is 5.0"):
        infer(g, data={"k": 7})


@pytest.mark.parametrize(
    ("conditions", "message"),
    [
        ([Condition("words", lambda out, m: out < m)], "no interface 'm'"),
        ([Condition("words", lambda parts: parts)], "names the group 'parts'"),
        ([lambda out, n: out < n], "not a list of conditions"),
    ],
)
def test_a_malformed_condition_is_refused(conditions, message):
    with pytest.raises(DeclarationError, match=message):
        define_factor_node(type=Stochastic, interfaces=["out", "n", "parts..."], conditions=conditions)(
            lambda n, parts: 0
        )


@pytest.mark.parametrize("trials", [40, np.arange(2000) % 90, np.full(2000, 1e9)], ids=["shared", "own", "huge"])
def test_the_evidence_of_many_binomials(trials):
    counts = np.random.default_rng(0).binomial(np.int64(trials), 0.3, 2000)
    g = Model()
    with g.plate(2000) as t:
        g.add("k", Binomial, t.each(trials) if np.ndim(trials) else trials, g.add("p", Beta, 1, 1), observed=counts)
    assert infer(g).log_evidence == pytest.approx(-np.log1p(np.broadcast_to(trials, 2000)).sum(), rel=1e-7)


def test_a_missing_link_is_named():
    g = Model()
    g.add("k", Binomial, 5, g.add("score", NormalMeanVariance, 0, 1), observed=3)
    with pytest.raises(MissingOperationError, match="a link such as"):
        infer(g)
