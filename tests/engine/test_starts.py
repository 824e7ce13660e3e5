"""Runs that are given no initial values, and when they stop."""

from itertools import permutations

import numpy as np
import pytest
from scipy.optimize import linear_sum_assignment
from scipy.special import gammaln

from mprules import (
    ConvergenceWarning,
    Group,
    Model,
    StalledError,
    Stochastic,
    Stream,
    define_factor_node,
    define_message_update_rule,
    domains,
    infer,
)
from mprules.distributions import Gamma, PointMass, Poisson
from stdrules import (
    Bernoulli,
    Beta,
    Categorical,
    Dirichlet,
    DirichletCollection,
    DiscreteTransition,
    GammaMixture,
    GammaShapeRate,
    MvNormalMeanCovariance,
    NormalMeanPrecision,
    NormalMeanVariance,
    NormalMixture,
    SoftDot,
    Uniform,
    Uninformative,
    Wishart,
)

pytestmark = pytest.mark.filterwarnings("error::mprules.ConvergenceWarning")
Normal = NormalMeanVariance
SEEDS = [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 12))]


def agreement(found, true):
    """The share of labels that agree, under the best renaming."""
    counts = np.zeros((max(found.max(), true.max()) + 1,) * 2)
    np.add.at(counts, (found, true), 1)
    return counts[linear_sum_assignment(-counts)].sum() / len(true)


def classes(result, name="z"):
    return result.posteriors[name].probabilities.argmax(-1)


@pytest.mark.parametrize("scale", [1e-4, 1.0, 1e4])
def test_a_mean_and_a_precision_start_from_vague_priors(scale):
    y = scale * (50 + np.random.default_rng(0).normal(size=40))
    g = Model(factorisation="mean-field")
    tau, mu = g.add("tau", GammaShapeRate, 1e-12, 1e-18), g.add("mu", Normal, 0, 1e20)
    with g.plate(len(y)):
        g.add("y", NormalMeanPrecision, mu, tau, observed=y)
    found = infer(g).posteriors
    assert np.allclose([found["mu"].mean, 1 / found["tau"].mean], [y.mean(), y.var(ddof=1)], atol=0)


def test_a_prior_that_gives_no_start_is_passed_over_and_two_such_stall():
    def model(*prior):
        g = Model(factorisation="mean-field")
        mu, tau = g.add("mu", *prior), g.add("tau", Uninformative)
        with g.plate(5):
            g.add("y", NormalMeanPrecision, mu, tau, observed=[1, 2, 3, 4, 5])
        return g

    assert np.isclose(infer(model(Normal, 0, 1e9)).posteriors["mu"].mean, 3)
    with pytest.raises(StalledError, match=r"(mu -> tau|tau -> mu).*init=\{") as caught:
        infer(model(Uninformative))
    init = {name: {"mu": Normal(0, 1), "tau": GammaShapeRate(1, 1)}[name] for name in caught.value.initialise}
    assert np.isclose(infer(model(Uninformative), init=init).posteriors["mu"].mean, 3)


def test_a_prior_that_no_rule_reads_is_passed_over():
    g = Model(factorisation="mean-field")
    p = g.add("p", Uniform, 0, 1)
    with g.plate(4):
        g.add(
            "y",
            DiscreteTransition,
            g.add("z", Bernoulli, p),
            [[1 - 1e-9, 1e-9], [1e-9, 1 - 1e-9]],
            observed=[1, 1, 1, 0],
        )
    assert np.isclose(infer(g).posteriors["p"].mean, 4 / 6)


@pytest.mark.parametrize("prior", [(Normal, 0, 4.0), (Uninformative,)])
def test_propagation_round_a_grid_starts_by_itself(prior):
    """Gaussian belief propagation has the exact means."""
    y, g = np.random.default_rng(0).normal(size=16), Model()
    x = [g.add(f"x{i}", *prior) for i in range(16)]
    precision = np.eye(16) * (1 + (len(prior) > 1) / 4)
    for i in range(16):
        g.add(f"y{i}", Normal, x[i], 1.0, observed=y[i])
        for j in [i + 1] * (i % 4 < 3) + [i + 4] * (i < 12):
            g.factor(Normal, x[j], x[i], 1.0)
            precision[np.ix_([i, j], [i, j])] += [[1, -1], [-1, 1]]
    result = infer(g, loops="propagate")
    assert np.allclose([result.posteriors[each].mean for each in x], np.linalg.solve(precision, y))
    assert not result.is_exact


def test_propagation_through_a_plate_starts_by_itself():
    x, y = np.random.default_rng(0).normal(size=(2, 20))
    g = Model()
    a, b = g.add("a", Normal, 0, 1.0), g.add("b", Normal, 0, 1.0)
    with g.plate(20) as t:
        g.add("y", Normal, a + b * t.each(x), 1.0, observed=y)
    found, X = infer(g, loops="propagate").posteriors, np.c_[np.ones(20), x]
    assert np.allclose([found["a"].mean, found["b"].mean], np.linalg.solve(X.T @ X + np.eye(2), X.T @ y))


def normal_mixture(y, k, scale=1.0, centres=None):
    g, d = Model(factorisation="mean-field"), y.shape[1:]
    weights = g.add("weights", Dirichlet, np.ones(k))
    if d:
        priors = (
            (MvNormalMeanCovariance, np.zeros(d), 1e4 * scale**2 * np.eye(*d)),
            (Wishart, d[0], np.eye(*d) / scale**2),
        )
    else:
        priors = (Normal, y.mean(), 1e4 * scale**2), (GammaShapeRate, 0.01, 0.01 * scale**2)
    means = [g.add(f"m{j}", *(priors[0] if centres is None else (Normal, centres[j], 4.0))) for j in range(k)]
    precisions = [g.add(f"p{j}", *priors[1]) for j in range(k)]
    with g.plate(len(y)):
        g.add("y", NormalMixture, g.add("z", Categorical, weights), means, precisions, observed=y)
    return g


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("k", "scale", "offset"), [(2, 1e-5, 0), (3, 1.0, 1.7e9), (7, 1e5, 0)])
def test_scalar_components_are_found(k, scale, offset, seed):
    rng = np.random.default_rng(seed)
    true = rng.choice(k, 400, p=rng.dirichlet(np.full(k, 4.0)))
    y = offset + scale * (10 * true + rng.normal(size=400))
    assert agreement(classes(infer(normal_mixture(y, k, scale))), true) > 0.99


@pytest.mark.parametrize("seed", SEEDS)
def test_components_of_unlike_widths_are_found(seed):
    rng = np.random.default_rng(seed)
    true = rng.choice(4, 500, p=[0.1, 0.1, 0.1, 0.7])
    y = rng.normal(np.array([0, 2, 4, 60])[true], np.array([0.15, 0.15, 0.15, 8])[true])
    assert agreement(classes(infer(normal_mixture(y, 4))), true) > 0.99


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("spreads", [[1, 1, 1], [1, 30, 1]])
def test_vector_components_are_found(spreads, seed):
    rng = np.random.default_rng(seed)
    true, centres = rng.integers(5, size=400), 10 * np.array([[0, 0, 0], [1, 0, 0], [0, 0, 1], [1, 0, 1], [2, 0, 0]])
    y = centres[true] + spreads * rng.normal(size=(400, 3))
    assert agreement(classes(infer(normal_mixture(y, 5))), true) > 0.99


@pytest.mark.parametrize("seed", SEEDS)
def test_gamma_components_are_found(seed):
    rng, g = np.random.default_rng(seed), Model(factorisation="mean-field")
    true = rng.integers(3, size=300)
    rates = [g.add(f"rate{j}", GammaShapeRate, 0.01, 0.01) for j in range(3)]
    with g.plate(300):
        z = g.add("z", Categorical, np.full(3, 1 / 3))
        g.add("y", GammaMixture, z, [20.0] * 3, rates, observed=rng.gamma(20, 0.05 * 20.0**true))
    assert agreement(classes(infer(g)), true) > 0.99


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("emits_symbols", [True, False])
def test_a_hidden_markov_models_states_are_found(emits_symbols, seed):
    rng, g = np.random.default_rng(seed), Model()
    true = np.cumsum(np.where(rng.random(400) < 0.06, rng.integers(1, 3, 400), 0)) % 3
    A, start = g.add("A", DirichletCollection, np.ones((3, 3))), g.add("start", Categorical, np.full(3, 1 / 3))
    if emits_symbols:
        node, inputs = DiscreteTransition, [g.add("B", DirichletCollection, np.ones((6, 3)))]
        y = np.where(rng.random(400) < 0.1, rng.integers(6, size=400), true + 3 * rng.integers(2, size=400))
    else:
        node, inputs = NormalMixture, [[g.add(f"m{j}", Normal, 0, 1e4) for j in range(3)], [1.0] * 3]
        y = rng.normal(4 * true)
    with g.plate(400) as t:
        g.add("y", node, g.add("z", DiscreteTransition, t.previous("z", start=start), A), *inputs, observed=y)
    blocks = [["A"], ["B"]] if emits_symbols else [["A"]]
    assert agreement(classes(infer(g, factorisation=blocks, tolerance=1e-3)), true) > 0.93


@pytest.mark.parametrize("counts", [0.01 + np.eye(3), 1e-3 * np.array([[1, 2, 3], [2, 1, 1], [1, 4, 2]])])
def test_a_sparse_prior_on_the_moves_does_not_overrule_the_data(counts):
    rng, g = np.random.default_rng(0), Model(factorisation="mean-field")
    true = np.cumsum(rng.random(150) < 0.3) % 3
    A, start = g.add("A", DirichletCollection, counts), g.add("start", Categorical, np.full(3, 1 / 3))
    with g.plate(len(true)) as t:
        z = g.add("z", DiscreteTransition, t.previous("z", start=start), A)
        g.add("y", NormalMixture, z, [0.0, 3.0, 6.0], [1.0] * 3, observed=rng.normal(3 * true))
    assert (classes(infer(g)) == true).mean() > 0.9


@define_factor_node(
    type=Stochastic,
    interfaces=["out", "switch", "rate..."],
    domains={"out": domains.count, "switch": domains.one_hot("k"), "rate": domains.positive},
    factorisation="mean-field",
)
def PoissonMixture(switch, rate):
    return Poisson(rate[np.argmax(switch)])


@define_message_update_rule(PoissonMixture, "rate[k]", q=["out", "switch"], batched=True)
def towards_rate(out: PointMass, switch: Categorical, *, k) -> Gamma:
    weight = switch.probabilities[..., k]
    return GammaShapeRate(1 + weight * out.value, weight)


@define_message_update_rule(PoissonMixture, "switch", q=["out", "rate..."], batched=True)
def towards_switch(out: PointMass, rate: Group[Gamma]) -> Categorical:
    logs = [out.value * each.mean_log - each.mean - gammaln(out.value + 1) for each in rate]
    return Categorical.from_natural(np.stack(logs, -1))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_third_partys_mixture_needs_no_energy_for_its_start(seed):
    rng, g = np.random.default_rng(seed), Model(factorisation="mean-field")
    true = rng.integers(3, size=300)
    rates = [g.add(f"rate{j}", GammaShapeRate, 1, 0.01) for j in range(3)]
    with g.plate(300):
        z = g.add("z", Categorical, np.full(3, 1 / 3))
        g.add("y", PoissonMixture, z, rates, observed=rng.poisson(np.array([3, 40, 400])[true]))
    assert agreement(classes(infer(g)), true) > 0.99


@pytest.mark.parametrize("seed", SEEDS)
def test_crossing_lines_are_found(seed):
    rng, g = np.random.default_rng(seed), Model(factorisation="mean-field")
    x = rng.normal(size=200)
    slopes = [g.add(f"slope{j}", Normal, 0, 100.0) for j in range(2)]
    with g.plate(200) as t:
        z, y = g.add("z", Bernoulli, 0.5), rng.normal(rng.choice([-3, 3], 200) * x, 0.3)
        g.add("y", NormalMixture, z, [each * t.each(x) for each in slopes], [10.0, 10.0], observed=y)
    found = infer(g).posteriors
    assert np.allclose(sorted(found[each].mean for each in slopes), [-3, 3], atol=0.15)


@pytest.mark.parametrize("prior", [(Beta, 1, 1), (Uniform, 0, 1)])
def test_an_unrolled_mixture_behind_noise_is_started(prior):
    g, y = Model(factorisation="mean-field"), [-5.2, 4.9, -4.8, 5.1, np.nan, 5.0, -5.0]
    p, means = g.add("p", *prior), [g.add(f"m{j}", Normal, 0, 1e4) for j in range(2)]
    for i, value in enumerate(y):
        x = g.add(f"x{i}", NormalMixture, g.add(f"z{i}", Bernoulli, p), means, [1.0, 1.0])
        g.add(f"y{i}", Normal, x, 0.5, observed=value)
    found = infer(g).posteriors
    assert np.allclose(sorted(found[each].mean for each in means), [-5, 5], atol=0.01)


def two_clusters():
    return np.random.default_rng(0).normal(np.repeat([-5, 5], 50))


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("known", ["weights", "values"])
def test_components_that_are_not_interchangeable_get_their_own_clusters(known, seed):
    rng, means, g = np.random.default_rng(seed), np.array([0, 5, -6, 11, -12]), Model(factorisation="mean-field")
    weights = 2.0 ** np.arange(5) / 31 if known == "weights" else np.full(5, 0.2)
    true, gaps = rng.choice(5, 1500, p=weights), np.full(5, np.nan)
    first, second = (gaps, gaps) if known == "weights" else (np.r_[0, gaps[1:]], np.r_[np.nan, 1, gaps[2:]])
    with g.plate(5):
        mean = g.add("mean", NormalMeanVariance, 0, 100, observed=first)
        precision = g.add("precision", GammaShapeRate, 2, 2, observed=second)
    with g.plate(len(true)):
        z = g.add("z", Categorical, weights)
        g.add("y", NormalMeanPrecision, mean[z], precision[z], observed=rng.normal(means[true]))
    found = infer(g).posteriors["mean"].mean
    np.testing.assert_allclose(*((found, means) if known == "weights" else np.sort([found, means])), atol=0.5)


@pytest.mark.parametrize("means", list(permutations([0, 5, -6])))
def test_a_known_left_to_right_chain_meets_its_states_in_order(means):
    g = Model(factorisation="mean-field")
    with g.plate(3) as k:
        mean, moves = g.add("mean", NormalMeanVariance, 0, 100), k.each([[0.99, 0.01, 0], [0, 0.99, 0.01], [0, 0, 1]])
    start = g.add("start", Categorical, np.ones(3) / 3)
    with g.plate(240) as t:
        z = g.add("z", Categorical, moves[t.previous("z", start=start)])
        g.add("y", NormalMeanVariance, mean[z], 1, observed=np.random.default_rng(0).normal(np.repeat(means, 80)))
    np.testing.assert_allclose(infer(g).posteriors["mean"].mean, means, atol=0.4)


def test_spare_components_are_left_empty():
    assert agreement(classes(infer(normal_mixture(two_clusters(), 5))), np.repeat([0, 1], 50)) == 1


def test_a_stream_starts_its_mixture_from_the_first_batch():
    g = Model(factorisation="mean-field")
    means = [g.add(f"m{j}", Normal, 0, 1e4) for j in range(2)]
    with g.plate(20):
        g.add("y", NormalMixture, g.add("z", Bernoulli, 0.5), means, [1.0, 1.0], observed=...)
    y = two_clusters()
    *_, last = Stream(g, feedback={"m0": "m0", "m1": "m1"}).run(y.reshape(20, 5).T)
    assert np.allclose(sorted(each.mean for each in last.values()), y.reshape(2, 50).mean(1))


@pytest.mark.parametrize("centres", [(-4, 4), (4, -4)])
def test_priors_and_initial_values_that_differ_decide_the_labels(centres):
    by_prior = infer(normal_mixture(two_clusters(), 2, centres=centres))
    by_init = infer(normal_mixture(two_clusters(), 2), init={f"m{j}": Normal(centres[j], 1) for j in range(2)})
    for result in (by_prior, by_init):
        assert np.allclose([result.posteriors[f"m{j}"].mean for j in range(2)], 5 * np.sign(centres), atol=0.3)


@pytest.mark.parametrize("sign", [-1, 1])
def test_initial_classes_are_read_before_they_are_replaced(sign):
    y = two_clusters()
    labels = (sign * y > 0).astype(int)
    found = infer(normal_mixture(y, 2), init={"z": Categorical(np.eye(2)[labels])}).posteriors
    assert np.allclose([found[f"m{j}"].mean for j in range(2)], [y[labels == j].mean() for j in range(2)], atol=0.01)


def test_a_start_is_reproducible_and_follows_the_generator():
    g = normal_mixture(two_clusters(), 2)
    assert infer(g).posteriors["m0"] == infer(g).posteriors["m0"]
    means = [[infer(g, ctx={"rng": seed}, iterations=1).posteriors["m0"].mean for seed in range(6)] for _ in range(2)]
    assert means[0] == means[1] and set(np.sign(means[0])) == {-1, 1}


def test_components_that_end_identical_draw_a_warning():
    g = normal_mixture(two_clusters(), 2)
    init = {"weights": Dirichlet([1, 1])}
    init |= dict.fromkeys(["m0", "m1"], Normal(0, 100)) | dict.fromkeys(["p0", "p1"], GammaShapeRate(1, 1))
    with pytest.warns(ConvergenceWarning, match="components 0 and 1 .* 'z' ended identical"):
        infer(g, init=init)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("scale", [1e-3, 1.0, 1e3])
def test_a_factor_model_leaves_zero(scale, seed):
    rng, g = np.random.default_rng(seed), Model(factorisation="mean-field")
    signal = scale * rng.normal(size=(100, 2)) @ np.linalg.qr(rng.normal(size=(6, 2)))[0].T * 3
    y = signal + 0.3 * scale * rng.normal(size=signal.shape)
    tau = g.add("tau", GammaShapeRate, 1e-9, 1e-9)
    loadings = [g.add(f"w{j}", MvNormalMeanCovariance, np.zeros(2), scale**2 * np.eye(2)) for j in range(6)]
    with g.plate(100):
        x = g.add("x", MvNormalMeanCovariance, np.zeros(2), np.eye(2))
        for j, w in enumerate(loadings):
            g.add(f"y{j}", SoftDot, w, x, tau, observed=y[:, j])
    found = infer(g).posteriors
    fitted = found["x"].mean @ np.array([found[w].mean for w in loadings]).T
    assert (fitted - signal).std() < 0.25 * scale


def slow_model(offset, variance):
    """Each iteration closes about `variance` of the gap between mu and the data."""
    g = Model(factorisation="mean-field")
    mu = g.add("mu", Normal, offset, 1e12)
    with g.plate(4):
        g.add("y", Normal, g.add("x", Normal, mu, variance), 1.0, observed=offset + np.array([5, 5.2, 4.9, 5.1]))
    return g


@pytest.mark.parametrize("tolerance", [None, 1e-2, 1e-300])
@pytest.mark.parametrize("offset", [0, 1.7e9])
def test_a_run_stops_within_its_tolerance_whatever_the_offset(offset, tolerance):
    result = infer(slow_model(offset, 0.05), tolerance=tolerance)
    mu = result.posteriors["mu"]
    assert result.converged and abs(mu.mean - offset - 5.05) < max(tolerance or 0, 2e-4 if offset else 1e-8) * mu.std


def test_small_steps_that_do_not_shrink_are_not_convergence():
    with pytest.warns(ConvergenceWarning, match="No convergence"):
        assert not infer(slow_model(0, 1e-10), tolerance=1e-3, iterations=40).converged


@pytest.mark.parametrize("tolerance", [1e-1, 1e-3, 1e-6])
def test_a_crawling_run_is_extrapolated_under_a_tolerance_too(tolerance):
    result = infer(slow_model(0, 1e-4), tolerance=tolerance)
    mu = result.posteriors["mu"]
    assert result.converged and result.iterations < 500 and abs(mu.mean - 5.05) < tolerance * mu.std


def test_a_crawling_run_is_extrapolated():
    result = infer(slow_model(0, 1e-4), free_energy=True)
    assert abs(result.posteriors["mu"].mean - 5.05) < 1e-6 and (np.diff(result.free_energy) < 1e-9).all()


@pytest.mark.parametrize("variance", [1e-4, 1e-7, 1e-9])
def test_steps_that_rounding_hides_are_not_convergence(variance):
    with pytest.warns(ConvergenceWarning):
        assert not infer(slow_model(1.7e9, variance)).converged


def test_rounding_noise_ends_a_run():
    def fitted(offset):
        g, y = Model(factorisation="mean-field"), offset + 2 * np.random.default_rng(0).normal(size=1000)
        mu, tau = g.add("mu", Normal, offset, 1e6), g.add("tau", GammaShapeRate, 1, 1)
        with g.plate(len(y)):
            g.add("y", Normal, g.add("x", NormalMeanPrecision, mu, tau), 0.5, observed=y)
        return infer(g, tolerance=1e-15).posteriors["tau"].mean

    assert np.isclose(fitted(1.7e9), fitted(0), rtol=1e-6)
