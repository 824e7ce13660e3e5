"""`x[z]` for a class variable z, against sums over the classes, updates in numpy, and the unrolled form."""

import pickle
from itertools import product

import numpy as np
import pytest
from scipy import special, stats
from support.repeats import repeat

from mprules import (
    Model,
    ModelError,
    RuleNotFoundError,
    Stochastic,
    Stream,
    define_average_energy,
    define_factor_node,
    define_message_update_rule,
    domains,
    infer,
)
from mprules.distributions import ContradictionError, Gamma, MixtureDistribution, PointMass, take
from mprules.engine.topology import stacks
from stdrules import (
    Bernoulli,
    Beta,
    Binomial,
    Categorical,
    Dirichlet,
    DirichletCollection,
    DiscreteTransition,
    GammaMixture,
    GammaShapeRate,
    MvNormalMeanCovariance,
    MvNormalMeanPrecision,
    NormalMeanPrecision,
    NormalMeanVariance,
    NormalMixture,
    Poisson,
    Probit,
    Wishart,
)

N = NormalMeanVariance
RNG = np.random.default_rng(0)
COUNTS = RNG.poisson(np.repeat([2, 15], [14, 10])) * 1.0
POINTS = RNG.normal(np.repeat([-2, 2], [12, 8])[:, None], size=(20, 2))
WEIGHTS = np.array([0.4, 0.6])


def close(actual, expected, rtol=1e-6):
    np.testing.assert_allclose(actual, expected, rtol=rtol, atol=rtol / 100)


def constants(g, values):
    with g.plate(len(values)) as k:
        return k.each(values)


def gathered(result, name, size, plated):
    """The means of a repeated variable."""
    return result.posteriors[name].mean if plated else [result.posteriors[f"{name}{i}"].mean for i in range(size)]


def counts_model(counts, plated=True, node=Poisson, **options):
    g = Model(**options)
    with g.plate(2):
        rate = g.add("rate", GammaShapeRate, 1, 0.1)
    for t in repeat(g, len(counts), plated):
        t.add("y", node, rate[t.add("z", Categorical, WEIGHTS)], observed=t.data(counts))
    return g


def rates_by_hand(gains, costs, constant, weights=WEIGHTS):
    """Mean-field for the likelihood rate^gain exp(-rate cost): shapes, rates, responsibilities and the free energy."""
    r = np.eye(2)[1 * (gains / costs > np.median(gains / costs))]
    for _ in range(300):
        a, b = 1 + gains @ r, 0.1 + costs @ r
        logs = np.log(weights) + np.outer(gains, special.digamma(a) - np.log(b)) - np.outer(costs, a / b)
        r = special.softmax(logs, 1)
    prior = np.log(0.1) - 0.1 * a / b + stats.gamma(a, scale=1 / b).entropy()
    return a, b, r, -special.logsumexp(logs, 1).sum() - prior.sum() - constant


def test_a_poisson_mixture_needs_no_start_and_predicts_a_mixture():
    g = Model(factorisation="mean-field")
    with g.plate(2):
        rate = g.add("rate", GammaShapeRate, 1, 0.1)
    with g.plate(len(COUNTS) + 1):
        z = g.add("z", Bernoulli, 0.5)
        g.add("y", Poisson, rate[z], observed=[*COUNTS, np.nan])
        g.add("doubled", 2 * rate[z])
    result = infer(g)
    q, forecast = result.posteriors["rate"], take(result.predictions["y"], -1)
    a, b, *_ = rates_by_hand(COUNTS, np.ones(len(COUNTS)), 0.0, [0.5, 0.5])
    close(np.sort(q.mean), a / b, 1e-5)
    assert isinstance(forecast, MixtureDistribution)
    close(np.exp(forecast.logpdf(4.0)), stats.nbinom(q.shape, q.rate / (q.rate + 1)).pmf(4).mean())
    close(result.posteriors["doubled"].mean, 2 * result.posteriors["z"].probabilities @ q.mean)


@pytest.mark.parametrize("plated", [True, False])
def test_a_poisson_mixture_is_mean_field_by_hand(plated):
    g = counts_model(COUNTS, plated)
    result = infer(g, factorisation="mean-field", init={"rate": GammaShapeRate([2, 15], 1)}, free_energy=True)
    a, b, r, energy = rates_by_hand(COUNTS, np.ones(len(COUNTS)), -special.gammaln(COUNTS + 1).sum())
    close(result.posteriors["rate"].params, (a, b))
    close(gathered(result, "z", len(COUNTS), plated), r)
    close(result.free_energy[-1], energy)


def test_a_third_partys_node_is_mixed_by_its_own_unbatched_rules():
    @define_factor_node(
        type=Stochastic, interfaces=["out", "rate"], domains=dict.fromkeys(["out", "rate"], domains.positive)
    )
    class Waiting: ...

    @define_message_update_rule(Waiting, "rate", q=["out"])
    def towards_rate(out: PointMass) -> Gamma:
        return GammaShapeRate(2.0, float(out.mean))

    @define_average_energy(Waiting, q=["out", "rate"])
    def energy(out: PointMass, rate: Gamma) -> float:
        return float(rate.mean * out.mean - rate.mean_log)

    times = np.array([5.0, 9.0, 3.0, 7.0, 0.05, 0.1, 0.02, 0.2])
    g = counts_model(times, node=Waiting, init={"rate": GammaShapeRate([1, 50], 5)})
    result = infer(g, factorisation="mean-field", free_energy=True)
    a, b, _, expected = rates_by_hand(np.ones(len(times)), times, 0.0)
    close(result.posteriors["rate"].params, (a, b))
    close(result.free_energy[-1], expected)


@pytest.mark.parametrize("output", ["observed", "latent"])
@pytest.mark.parametrize("rank", [0, 1])
def test_normal_components_equal_the_normal_mixture_node(rank, output):
    y, unit = (POINTS, np.eye(2)) if rank else (POINTS[:, 0], 1.0)
    node, noise = (MvNormalMeanPrecision, MvNormalMeanCovariance) if rank else (NormalMeanPrecision, N)
    centres = np.multiply.outer([-1.0, 1.0], np.ones(y.shape[1:]))

    def run(is_indexed):
        g = Model(factorisation="mean-field")
        with g.plate(2) as k:
            mu = g.add("mu", node, k.each(centres), unit / 10)
            tau = g.add("tau", *((Wishart, 3, unit) if rank else (GammaShapeRate, 2, 2)))
        with g.plate(len(y)):
            z = g.add("z", Categorical, WEIGHTS)
            mixture = (node, mu[z], tau[z]) if is_indexed else (NormalMixture, z, [mu[0], mu[1]], [tau[0], tau[1]])
            if output == "observed":
                g.add("y", *mixture, observed=y)
            else:
                g.add("y", noise, g.add("x", *mixture), unit / 4, observed=y)
        return infer(g, init={"mu": node(centres, unit)}, iterations=8, free_energy=True)

    ours, theirs = run(True), run(False)
    close(ours.free_energy, theirs.free_energy, 1e-10)
    for name, posterior in theirs.posteriors.items():
        close(ours.posteriors[name].mean, posterior.mean, 1e-9)
    if output == "observed":
        z, mu, tau = (ours.posteriors[name] for name in ("z", "mu", "tau"))
        variances = mu.variance + (tau.mean_inverse.diagonal(0, 1, 2) if rank else tau.mean_inverse)
        close(ours.predictions["y"].variance, z.p @ (variances + mu.mean**2) - (z.p @ mu.mean) ** 2)


def test_a_message_that_is_a_log_density_is_tempered_too():
    y = np.random.default_rng(1).gamma(np.repeat([2, 30], 10))

    def run(is_indexed):
        g = Model(factorisation="mean-field")
        with g.plate(2) as k:
            shape = g.add("shape", GammaShapeRate, k.each([2, 20]), 1)
        with g.plate(len(y)):
            z = g.add("z", Categorical, WEIGHTS)
            node = (GammaShapeRate, shape[z], 1) if is_indexed else (GammaMixture, z, [shape[0], shape[1]], [1, 1])
            g.add("y", *node, observed=y)
        return infer(g, init={"shape": GammaShapeRate([2, 20], 1)}, iterations=3).posteriors["shape"].mean

    close(run(True), run(False))


@pytest.mark.parametrize("plated", [True, False])
def test_a_mixture_of_regressions_with_a_shared_intercept_and_noise(plated):
    rng, n = np.random.default_rng(2), 16
    X, labels = rng.normal(size=(n, 2)), np.arange(n) % 2
    slopes = np.array([[3.0, 1.0], [-3.0, 0.0]])
    y = (X * slopes[labels]).sum(1) + 1 + 0.3 * rng.normal(size=n)
    g = Model(factorisation="mean-field")
    with g.plate(2):
        w = g.add("w", MvNormalMeanCovariance, np.zeros(2), 10 * np.eye(2))
    b, tau = g.add("b", N, 0, 10), g.add("tau", GammaShapeRate, 2, 1)
    for t in repeat(g, n, plated):
        t.add("y", NormalMeanPrecision, t.each(X) @ w[t.add("z", Bernoulli, 0.5)] + b, tau, observed=t.data(y))
    start = {"w": MvNormalMeanCovariance(slopes, np.eye(2) / 100), "b": N(1, 0.01)}
    result = infer(g, init=start, tolerance=1e-9)

    design = np.array([np.c_[X, 0 * X, np.ones(n)], np.c_[0 * X, X, np.ones(n)]])
    r, precision = np.eye(2)[labels].T, 2.0
    for _ in range(300):
        covariance = np.linalg.inv(np.eye(5) / 10 + precision * np.einsum("kn,kni,knj->ij", r, design, design))
        mean = covariance @ np.einsum("kn,kni,n->i", r, design, precision * y)
        squares = (y - design @ mean) ** 2 + np.einsum("kni,ij,knj->kn", design, covariance, design)
        precision = (2 + n / 2) / (1 + (r * squares).sum() / 2)
        r = special.softmax(-precision * squares / 2, 0)
    close([*result.posteriors["w"].mean.ravel(), result.posteriors["b"].mean], mean)
    close(result.posteriors["tau"].mean, precision)
    close(gathered(result, "z", n, plated), r[1])


@pytest.mark.parametrize("plated", [True, False])
def test_known_components_with_a_latent_output_are_exact(plated):
    y, means, variances, g = np.array([0.0, 2.0, 5.0]), np.array([0.0, 5.0]), np.array([1.0, 3.0]), Model()
    mean, variance = constants(g, means), constants(g, variances)
    for t in repeat(g, 3, plated):
        z = t.add("z", Categorical, WEIGHTS)
        t.add("y", N, t.add("x", N, mean[z], variance[z]), 1, observed=t.data(y))
    result = infer(g, free_energy=True)
    joint = WEIGHTS * stats.norm(means, np.sqrt(variances + 1)).pdf(y[:, None])
    r = joint / joint.sum(1, keepdims=True)
    assert result.is_exact
    close(gathered(result, "z", 3, plated), r)
    close(gathered(result, "x", 3, plated), (r * (means + variances * y[:, None]) / (1 + variances)).sum(1))
    close([result.log_evidence, -result.free_energy[-1]], np.log(joint.sum(1)).sum())


def test_a_vector_with_a_missing_entry_is_classed_by_the_others():
    y, g = np.array([[1.0, 2.0], [np.nan, -1.0]]), Model()
    means = np.array([[-3.0, -3.0], [3.0, 3.0]])
    mean = constants(g, means)
    with g.plate(2):
        g.add("y", MvNormalMeanCovariance, mean[g.add("z", Categorical, WEIGHTS)], 9 * np.eye(2), observed=y)
    result = infer(g)
    joint = WEIGHTS * np.nanprod(stats.norm(means, 3).pdf(y[:, None]), -1)
    close(result.posteriors["z"].p, joint / joint.sum(1, keepdims=True))
    close(result.log_evidence, np.log(joint.sum(1)).sum())


def test_components_may_share_a_factor_of_a_product():
    y, g = POINTS[:, 0], Model(factorisation="mean-field")
    with g.plate(2):
        a = g.add("a", N, 0, 25)
    b = g.add("b", N, 2, 0.1)
    with g.plate(len(y)):
        g.add("y", N, a[g.add("z", Bernoulli, 0.5)] * b, 1, observed=y)
    a, b, z = map(infer(g).posteriors.get, "abz")
    r, squares = z.probabilities, np.square(b.mean) + b.variance
    close(a.mean, b.mean * (y @ r) / (1 / 25 + squares * r.sum(0)), 1e-4)
    close(r, special.softmax(np.outer(y, a.mean * b.mean) - squares * (a.mean**2 + a.variance) / 2, 1), 1e-4)
    assert np.ptp(a.mean) > 1


def test_two_indices_and_a_vectors_entry():
    table, y, g = np.array([[1.0, 4.0, 9.0], [2.0, 6.0, 20.0]]), np.array([3.0, 12.0]), Model()
    with g.plate(2), g.plate(3) as k:
        rate = k.each(table)
    with g.plate(2) as t:
        first, second = g.add("first", Bernoulli, 0.3), g.add("second", Categorical, [0.2, 0.3, 0.5])
        g.add("y", Poisson, rate[first, second] * t.each([[1.0, 2.0], [1.0, 0.5]])[first], observed=y)
    result = infer(g, free_energy=True)
    rates = table * np.array([[1.0, 2.0], [1.0, 0.5]])[..., None]
    joint = np.outer([0.7, 0.3], [0.2, 0.3, 0.5]) * stats.poisson(rates).pmf(y[:, None, None])
    totals = joint.sum((1, 2))
    close(result.posteriors["first"].p, joint[:, 1].sum(1) / totals)
    close(result.posteriors["second"].p, joint.sum(1) / totals[:, None])
    close([result.log_evidence, -result.free_energy[-1]], np.log(totals).sum())


def test_two_indices_apart_average_over_each_other():
    means, variances, g = np.array([0.0, 3.0]), np.array([1.0, 4.0, 9.0]), Model(factorisation="mean-field")
    first, second = g.add("first", Categorical, WEIGHTS), g.add("second", Categorical, np.ones(3) / 3)
    g.add("y", N, constants(g, means)[first], constants(g, variances)[second], observed=2.0)
    p, q = (infer(g).posteriors[name].p for name in ("first", "second"))
    logs = stats.norm(means[:, None], np.sqrt(variances)).logpdf(2.0)
    close(p, special.softmax(np.log(WEIGHTS) + logs @ q))
    close(q, special.softmax(p @ logs))


def test_two_joint_indices_apart_from_a_latent_output():
    means, variances, g = np.array([0.0, 3.0]), np.array([1.0, 4.0]), Model(factorisation=[["a", "b"], ["x"]])
    a, b = g.add("a", Bernoulli, 0.5), g.add("b", Categorical, WEIGHTS)
    g.add("y", N, g.add("x", N, constants(g, means)[a], constants(g, variances)[b]), 1, observed=2.0)
    a, b, x = map(infer(g).posteriors.get, "abx")
    r = special.softmax(
        np.log(WEIGHTS / variances**0.5) - ((x.mean - means[:, None]) ** 2 + x.variance) / variances / 2
    )
    close([a.probabilities, b.p], [r.sum(1), r.sum(0)])
    close([x.precision, x.weighted_mean], [1 + (r / variances).sum(), 2 + means @ r @ (1 / variances)])


@pytest.mark.parametrize("plated", [True, False])
@pytest.mark.parametrize("has_rival", [False, True])
def test_a_known_hidden_markov_model_is_the_sum_over_its_paths(plated, has_rival):
    """A rival chain that shares the observations closes loops, which are eliminated."""
    moves, means = np.array([[0.9, 0.1], [0.0, 1.0]]), np.array([0.0, 2.0])
    y, g = np.array([0.1, np.nan, 1.2, 2.5, np.nan]), Model()
    rows, mean = constants(g, moves), constants(g, means)
    starts = [g.add(name, Categorical, WEIGHTS) for name in ("start", "rival start")]
    for t in repeat(g, len(y), plated):
        level = mean[t.add("z", Categorical, rows[t.previous("z", starts[0])])]
        if has_rival:
            level = level - 0.5 * mean[t.add("v", Categorical, rows[t.previous("v", starts[1])])]
        t.add("y", N, level, 1, observed=t.data(y))
    result = infer(g)
    paths = np.array([*product(range(2), repeat=len(y) + 1)])
    prior, levels = WEIGHTS[paths[:, 0]] * moves[paths[:, :-1], paths[:, 1:]].prod(1), means[paths[:, 1:]]
    likelihood = np.nanprod(stats.norm(levels[:, None] - 0.5 * has_rival * levels).pdf(y), -1)
    weights = prior * (likelihood @ prior)
    close(np.array(gathered(result, "z", len(y), plated))[:, 1], weights @ paths[:, 1:] / weights.sum())
    close(result.log_evidence, np.log(weights.sum()))
    if plated and not has_rival:
        close(result.predictions["y"].mean, weights @ levels / weights.sum())


@pytest.mark.parametrize("leak", [0.05, 1e-200, 0.0])
def test_a_long_indexed_chain_keeps_classes_that_underflow(leak):
    moves, means = np.eye(3) * (1 - leak) + leak * np.roll(np.eye(3), 1, 1), np.array([0.0, 3.0, 6.0])
    y, g = np.random.default_rng(0).normal(np.repeat([6.0, 0.0], [150, 152])), Model()
    rows, mean, start = constants(g, moves), constants(g, means), g.add("start", Categorical, np.full(3, 1 / 3))
    with g.plate(len(y)) as t:
        g.add("y", N, mean[g.add("z", Categorical, rows[t.previous("z", start=start)])], 1, observed=y)
    with np.errstate(divide="ignore"):
        log_moves, logs = np.log(moves), stats.norm(means).logpdf(y[:, None])
    forward, backward = [logs[0] - np.log(3)], [np.zeros(3)]
    for later, earlier in zip(logs[1:], logs[:0:-1], strict=True):
        forward.append(later + special.logsumexp(forward[-1] + log_moves.T, 1))
        backward.append(special.logsumexp(log_moves + earlier + backward[-1], 1))
    result = infer(g)
    close(result.posteriors["z"].p, special.softmax(np.add(forward, backward[::-1]), 1))
    close(result.log_evidence, special.logsumexp(forward[-1]), 1e-10)


@pytest.mark.parametrize("steps", [12, 300])
@pytest.mark.parametrize("leak", [1.0, 1e-3])
def test_a_learnt_chain_takes_its_table_from_the_rows_marginals(steps, leak):
    """With a small leak, exp E[log p] underflows, and the states that are seen force such moves."""
    rng, concentrations, means = np.random.default_rng(0), leak + np.diag([5.0, 3, 8]), np.array([0.0, 2, 4])
    y, seen, g = rng.normal(2, 2, steps), np.full(steps, np.nan), Model(factorisation="mean-field")
    seen[[2, 6, 7]] = 0, 1, 2
    with g.plate(3):
        rows = g.add("rows", Dirichlet, np.ones(3))
    mean = constants(g, means)
    with g.plate(steps) as t:
        z = g.add("z", Categorical, rows[t.previous("z", start=np.eye(3)[1])], observed=seen)
        g.add("y", N, mean[z], 1, observed=y)
    result = infer(g, init={"rows": Dirichlet(concentrations)}, iterations=1)
    moves = special.digamma(concentrations) - special.digamma(concentrations.sum(1, keepdims=True))
    logs = np.where(
        np.isnan(seen[:, None]) | (seen[:, None] == range(3)), stats.norm(means).logpdf(y[:, None]), -np.inf
    )
    forward, backward = [moves[1] + logs[0]], [np.zeros(3)]
    for later, earlier in zip(logs[1:], logs[:0:-1], strict=True):
        forward.append(later + special.logsumexp(forward[-1] + moves.T, 1))
        backward.append(special.logsumexp(moves + earlier + backward[-1], 1))
    forward, backward = np.array(forward), np.array(backward[::-1])
    states = special.softmax(forward + backward, 1)
    pairs = special.softmax(forward[:-1, :, None] + moves + (logs + backward)[1:, None], (1, 2))
    close(result.posteriors["z"].mean, states)
    close(result.posteriors["rows"].a, 1 + pairs.sum(0) + np.outer(np.eye(3)[1], states[0]))


@pytest.mark.parametrize("is_stacked", [True, False])
def test_a_known_option_may_rule_out_what_the_start_gives_it(is_stacked, monkeypatch):
    monkeypatch.setattr(stacks, "MOST_IN_ALL", stacks.MOST_IN_ALL * is_stacked)
    y, g = np.random.default_rng(0).binomial(5, np.tile([0, 0.5], 200)), Model(factorisation="mean-field")
    with g.plate(2):
        p = g.add("p", Beta, 1, 1, observed=[0, np.nan])
    with g.plate(len(y)):
        g.add("y", Binomial, 5, p[g.add("z", Bernoulli, 0.5)], observed=y)
    a, b = 1 + y.sum(), 1.0
    for _ in range(200):
        second = np.where(y, 1, special.expit(5 * (special.digamma(b) - special.digamma(a + b))))
        b = 1 + second @ (5 - y)
    posteriors = infer(g).posteriors
    close(posteriors["z"].p, second)
    close(posteriors["p"][1].params, (a, b))


def test_a_change_point_has_a_row_that_is_known():
    g = Model(factorisation="mean-field")
    with g.plate(2) as k:
        moves, mean = g.add("moves", Dirichlet, [1, 1], observed=[[np.nan, np.nan], [0, 1]]), k.each([0, 9])
    with g.plate(6) as t:
        z = g.add("z", Categorical, moves[t.previous("z", start=[1.0, 0])])
        g.add("y", N, mean[z], 1, observed=[0, 0, 0, 9, 9, 9])
    result = infer(g, free_energy=True)
    close(result.posteriors["moves"][0].a, [1 + 3, 1 + 1])
    close(result.free_energy[-1], -special.betaln(4, 2) - 6 * stats.norm.logpdf(0))


def test_a_start_is_allowed_for_an_option_that_no_observed_class_picks():
    g = Model(factorisation="mean-field")
    with g.plate(2):
        p = g.add("p", Beta, 2, 1, observed=[0.1, np.nan])
    with g.plate(3):
        g.add("y", Binomial, 5, p[g.add("z", Bernoulli, 0.5, observed=[0, 0, 0])], observed=[2, 0, 1])
    close(infer(g, init={"p": Beta(1, 1)}).predictions["p"].mean, [2 / 3, 2 / 3])


def test_data_that_no_known_or_unknown_option_allows_are_refused():
    g = Model(factorisation="mean-field")
    with g.plate(2):
        p = g.add("p", Beta, 1, 1, observed=[0, np.nan])
    with g.plate(3):
        g.add("y", Binomial, 5, p[g.add("z", Bernoulli, 0.5, observed=[0, np.nan, np.nan])], observed=[2, 0, 1])
    with pytest.raises(ContradictionError):
        infer(g)


def test_a_learnt_hidden_markov_model_equals_the_one_with_a_table():
    y = np.random.default_rng(3).normal(np.repeat([0, 10, np.nan], [10, 10, 3]))

    def run(is_indexed):
        g = Model(factorisation="mean-field")
        with g.plate(2):
            mu = g.add("mu", N, 0, 100)
            rows = g.add("A", Dirichlet, [1, 1]) if is_indexed else None
        table = rows or g.add("A", DirichletCollection, np.ones((2, 2)))
        start = g.add("start", Categorical, [0.5, 0.5])
        with g.plate(len(y)) as t:
            before = t.previous("z", start=start)
            z = g.add("z", Categorical, rows[before]) if rows else g.add("z", DiscreteTransition, before, table)
            emission = (NormalMeanPrecision, mu[z], 1) if rows else (NormalMixture, z, [mu[0], mu[1]], [1, 1])
            g.add("y", *emission, observed=y)
        return infer(g, free_energy=True)

    ours, theirs = run(True), run(False)
    close(ours.free_energy[-1], theirs.free_energy[-1])
    close(ours.posteriors["A"].a, theirs.posteriors["A"].a.T)
    close(ours.posteriors["z"].p, theirs.posteriors["z"].p, 1e-3)
    np.testing.assert_allclose(np.sort(ours.posteriors["mu"].mean), [y[:10].mean(), y[10:20].mean()], atol=0.2)


@pytest.mark.parametrize("comes_later", [False, True])
def test_observed_classes_are_exact(comes_later):
    labels, g = np.array([0, 2, 2, 0]), Model()
    with g.plate(3):
        rate = g.add("rate", GammaShapeRate, 1, 1)
    with g.plate(4):
        z = g.add("z", Categorical, np.ones(3) / 3, observed=... if comes_later else labels)
        g.add("y", Poisson, rate[z], observed=[1, 5, 7, 0])
    result = infer(g, data={"z": labels} if comes_later else None)
    assert result.is_exact
    close(result.posteriors["rate"].mean, [2 / 3, 1, 13 / 3])
    evidence = special.gammaln(13) - 15 * np.log(3) - special.gammaln([6, 8]).sum() - 4 * np.log(3)
    close(result.log_evidence, evidence)


def test_a_model_with_a_switch_pickles_and_streams():
    g = Model()
    z = g.add("z", Categorical, WEIGHTS)
    g.add("y", Poisson, constants(g, [1.0, 5.0])[z], observed=...)
    expected = WEIGHTS * stats.poisson([1, 5]).pmf(3)
    close(infer(pickle.loads(pickle.dumps(g)), data={"y": 3}).posteriors["z"].p, expected / expected.sum())
    stream = Stream(g)
    stream.observe(y=3)
    close(stream.posterior("z").p, expected / expected.sum())


def test_without_a_factorisation_one_is_proposed():
    with pytest.raises(RuleNotFoundError, match=r"(?s)Poisson node of 'y'.*runs with `factorisation=\[.*'z'"):
        infer(counts_model(COUNTS))


def test_an_output_that_is_joint_with_an_option_is_refused():
    g = Model()
    with g.plate(2):
        mu = g.add("mu", N, 0, 1)
    with g.plate(3):
        g.add("y", N, g.add("x", N, mu[g.add("z", Bernoulli, 0.5)], 1), 1, observed=[1, 2, 3])
    with pytest.raises(RuleNotFoundError, match="runs with `factorisation="):
        infer(g, factorisation=[["z"]])


@pytest.mark.slow
def test_a_site_of_expectation_propagation_is_not_raised_to_a_power():
    g = Model(factorisation="mean-field")
    with g.plate(2):
        score = g.add("score", N, 0, 1)
    g.add("y", Probit, score[g.add("z", Bernoulli, 0.5)], observed=1)
    with pytest.raises(RuleNotFoundError, match="Probit"):
        infer(g)


@pytest.mark.parametrize(
    ("node", "start", "message"),
    [(Poisson, 0, "'y' is not a categorical or binary"), (Bernoulli, 0.5, r"start of the index 'previous\(y\)'")],
)
def test_a_previous_value_that_is_no_class_is_no_index(node, start, message):
    g = Model()
    options = constants(g, [0.2, 0.7])
    with pytest.raises(ModelError, match=message), g.plate(3) as t:
        g.add("y", node, options[t.previous("y", start=start)], observed=[0, 1, 1])


def test_mistakes_are_named():
    g = Model()
    with g.plate(2):
        rate = g.add("rate", GammaShapeRate, 1, 1)
    with pytest.raises(ModelError, match="'three' has 3 classes, but it indexes 'rate', which has 2 elements"):
        rate[g.add("three", Categorical, np.ones(3) / 3)]
    z = g.add("z", Bernoulli, 0.5)
    with pytest.raises(ModelError, match=r"Cannot add 'y'.*rate.*-1"):
        g.add("y", Poisson, constants(g, [1.0, -1.0])[z])
    with pytest.raises(ModelError, match="what 'z' picks can only be an input"):
        g.factor(GammaShapeRate, rate[z], 1, 1)
    g.add("seen", rate[z], observed=1.0)
    with pytest.raises(ModelError, match=r"'seen'.*cannot be observed"):
        infer(g)


@pytest.mark.parametrize("is_known", [False, True])
@pytest.mark.parametrize("switch", [(Bernoulli, WEIGHTS[1]), (Categorical, WEIGHTS)])
@pytest.mark.parametrize("by_logpdf", [False, True])
def test_a_definition_predicts_and_draws_each_component(is_known, switch, by_logpdf):
    declared = {"interfaces": ["out", "rate"], "domains": dict.fromkeys(["out", "rate"], domains.positive)}
    if by_logpdf:

        @define_factor_node(type=Stochastic, logpdf=lambda out, rate: np.log(rate) - rate * out, **declared)
        class waiting: ...

    else:

        @define_factor_node(type=Stochastic, **declared)
        def waiting(rate):
            return stats.expon(scale=1 / rate)

    g, rates, shape = Model(), np.array([0.5, 4.0]), 30
    with g.plate(2) as k:
        rate = k.each(rates) if is_known else g.add("rate", GammaShapeRate, shape, k.each(shape / rates))
    with g.plate(3):
        g.add("y", waiting, rate[g.add("z", *switch)])
    result = infer(g)
    means = 1 / rates if is_known else shape / rates / (shape - 1)
    close(result.posteriors["y"].mean, np.full(3, WEIGHTS @ means), 1e-4)
    draws = result.sample(150 if by_logpdf else 20_000, rng=0)
    second = draws["z"].reshape(-1, 3, draws["z"][0, 0].size)[..., -1] == 1
    for mean, own in zip(means, (draws["y"][~second], draws["y"][second]), strict=True):
        assert abs(own.mean() - mean) < 4 * mean / np.sqrt(own.size)
