"""Belief propagation on trees against dense linear algebra and enumeration."""

import itertools
import math
import operator

import numpy as np
import pytest
from scipy import stats
from support.repeats import repeat

from mprules import Model, infer
from stdrules import (
    AND,
    IMPLY,
    NOT,
    OR,
    Bernoulli,
    Categorical,
    DiscreteTransition,
    ManyPlus,
    Mixture,
    MvNormalMeanCovariance,
    MvNormalMeanPrecision,
    NormalMeanPrecision,
    NormalMeanVariance,
    Uninformative,
    Wishart,
)


@pytest.mark.parametrize("factorisation", [None, "mean-field"])
def test_one_observation_of_a_normal(factorisation):
    g = Model()
    g.add("y", NormalMeanVariance, g.add("x", NormalMeanVariance, 0.0, 10.0), 1.0, observed=2.0)
    result = infer(g, factorisation=factorisation, free_energy=True)
    assert (result.posteriors["x"].weighted_mean, result.posteriors["x"].precision) == pytest.approx((2, 1.1))
    assert result.free_energy[-1] == pytest.approx(2.2997043514220397, abs=1e-14)


def test_constants_and_variables_mix_in_a_group():
    g = Model()
    x = g.add("x", NormalMeanVariance, mean=0.5, variance=1.0)
    total = g.add("total", ManyPlus, inputs=[2, x, np.float32(-1)])
    g.add("y", NormalMeanVariance, mean=total, variance=0.5, observed=2.0)
    result = infer(g, free_energy=True)
    assert (result.posteriors["x"].mean, result.posteriors["x"].variance) == pytest.approx((5 / 6, 1 / 3))
    assert result.posteriors["total"].mean == pytest.approx(11 / 6)
    assert result.free_energy[-1] == pytest.approx(-stats.norm(1.5, 1.5**0.5).logpdf(2))


@pytest.mark.parametrize("terms", [2, 3, 40])
def test_observed_sum(terms):
    variances = np.linspace(0.5, 2, terms)
    g = Model()
    xs = [g.add(f"x{i}", NormalMeanVariance, 0.0, v) for i, v in enumerate(variances)]
    g.add("y", ManyPlus, [*xs, 0.5], observed=2.5)
    result = infer(g, free_energy=True)
    share = variances / variances.sum()
    np.testing.assert_allclose([p.mean for p in result.posteriors.values()], 2 * share)
    np.testing.assert_allclose([p.variance for p in result.posteriors.values()], variances * (1 - share))
    evidence = stats.norm(0, variances.sum() ** 0.5).logpdf(2)
    assert (result.free_energy[-1], result.log_evidence) == pytest.approx((-evidence, evidence))


def test_jacobians_of_observed_functions_are_part_of_the_evidence():
    g = Model()
    x = g.add("x", NormalMeanVariance, g.add("mu", NormalMeanVariance, 1.0, 2.0), 3.0)
    g.add("y", 10 * (4 - x / -2), observed=55.0)
    result = infer(g, free_energy=True)
    assert result.posteriors["x"].value == pytest.approx(3)
    evidence = stats.norm(45, 5 * 5**0.5).logpdf(55)
    assert (result.free_energy[-1], result.log_evidence) == pytest.approx((-evidence, evidence))


class GaussianTree:
    """A random tree in which every variable is an affine map of independent standard normals."""

    NOISES = 200

    def __init__(self, rng):
        self.rng, self.g, self.maps, self.observed, self.used = rng, Model(), {}, {}, 0

    def noisy(self, mean, affine, observe=False):
        size = len(affine)
        root = np.tril(self.rng.normal(size=(size, size)), -1) + np.diag(self.rng.uniform(0.5, 2, size))
        affine = affine.copy()
        affine[:, 1 + self.used : 1 + self.used + size] += root
        self.used += size
        name, spread, by_precision = f"v{len(self.maps)}", root @ root.T, self.rng.integers(2)
        spread = np.linalg.inv(spread) if by_precision else spread
        nodes = (
            (NormalMeanVariance, NormalMeanPrecision) if size == 1 else (MvNormalMeanCovariance, MvNormalMeanPrecision)
        )
        self.maps[name] = affine
        if observe:
            self.observed[name] = self.rng.normal(size=size)
        given = {"observed": self.observed[name].squeeze()} if observe else {}
        return self.g.add(name, nodes[by_precision], mean, spread.squeeze(), **given), affine

    def root(self, size):
        affine = np.zeros((size, self.NOISES))
        affine[:, 0] = self.rng.normal(size=size)
        return self.noisy(affine[:, 0].squeeze(), affine)

    def function_of(self, variable, affine):
        kind, size = self.rng.integers(5), len(affine)
        if kind == 0:
            return -1.7 * variable, -1.7 * affine
        if kind in (1, 2):
            other, other_affine = self.root(size)
            combine = operator.add if kind == 1 else operator.sub
            return combine(variable, other), combine(affine, other_affine)
        if kind == 3 and size > 1:
            matrix = self.rng.normal(size=(self.rng.integers(1, 4), size))
            return (matrix[0] if len(matrix) == 1 else matrix) @ variable, matrix @ affine
        return variable, affine

    def grow(self):
        latent = [self.root(self.rng.integers(1, 4))]
        for step in range(10):
            mean, affine = self.function_of(*self.function_of(*latent[self.rng.integers(len(latent))]))
            observe = step == 9 or self.rng.random() < 0.4
            child = self.noisy(mean, affine, observe)
            latent += [] if observe else [child]
        return self


@pytest.mark.parametrize("seed", range(60))
def test_random_gaussian_tree(seed):
    tree = GaussianTree(np.random.default_rng(seed)).grow()
    result = infer(tree.g, free_energy=True)
    seen = np.vstack([tree.maps[name] for name in tree.observed])
    y, covariance = np.concatenate(list(tree.observed.values())), seen[:, 1:] @ seen[:, 1:].T
    for name in tree.maps.keys() - tree.observed.keys():
        own = tree.maps[name]
        cross = own[:, 1:] @ seen[:, 1:].T
        gain = np.linalg.solve(covariance, cross.T).T
        posterior = result.posteriors[name]
        np.testing.assert_allclose(posterior.mean, (own[:, 0] + gain @ (y - seen[:, 0])).squeeze(), atol=1e-8)
        spread = posterior.variance if len(own) == 1 else posterior.covariance
        np.testing.assert_allclose(spread, (own[:, 1:] @ own[:, 1:].T - gain @ cross.T).squeeze(), atol=1e-8)
    evidence = stats.multivariate_normal(seen[:, 0], covariance).logpdf(y)
    assert (result.free_energy[-1], result.log_evidence) == pytest.approx((-evidence, evidence), abs=1e-7)
    assert result.is_exact


def assert_matches_enumeration(g, values, probability, observed):
    """`values` lists each variable's states, and `probability` is the joint at one state of each."""
    choices = [[observed[name]] if name in observed else states for name, states in values.items()]
    states = [dict(zip(values, state, strict=True)) for state in itertools.product(*choices)]
    weights = np.array([probability(state) for state in states])
    result = infer(g, free_energy=True)
    for name in values.keys() - observed.keys():
        marginal = np.bincount([state[name] for state in states], weights) / weights.sum()
        mean = result.posteriors[name].mean
        np.testing.assert_allclose(mean, marginal if np.ndim(mean) else marginal[1], atol=1e-12)
    evidence = math.log(weights.sum())
    assert (result.free_energy[-1], result.log_evidence) == pytest.approx((-evidence, evidence), abs=1e-10)


@pytest.mark.parametrize("seed", range(25))
def test_random_categorical_tree(seed):
    rng, g = np.random.default_rng(seed), Model()
    prior = rng.dirichlet(np.ones(3))
    g.add("v0", Categorical, prior)
    values, tables, observed = {"v0": range(3)}, {}, {}
    for name in (f"v{i}" for i in range(1, 7)):
        parent, size = rng.choice(list(values)), int(rng.integers(2, 4))
        tables[name, parent] = rng.dirichlet(np.ones(size), len(values[parent])).T
        values[name] = range(size)
        if rng.random() < 0.4:
            observed[name] = rng.integers(size)
        given = {"observed": observed[name]} if name in observed else {}
        g.add(name, DiscreteTransition, g[parent], tables[name, parent], **given)

    def probability(state):
        return prior[state["v0"]] * math.prod(table[state[a], state[b]] for (a, b), table in tables.items())

    assert_matches_enumeration(g, values, probability, observed)


@pytest.mark.parametrize("seed", range(40))
def test_random_logic_tree(seed):
    rng, g = np.random.default_rng(seed), Model()
    truth = {AND: operator.and_, OR: operator.or_, IMPLY: operator.le, NOT: operator.not_}
    priors = {f"a{i}": rng.uniform(0.1, 0.9) for i in range(5)}
    world = {name: int(rng.integers(2)) for name in priors}
    observed = {"a0": world["a0"]} if seed % 2 else {}
    for name, p in priors.items():
        g.add(name, Bernoulli, p, **({"observed": observed[name]} if name in observed else {}))
    loose, gates = list(priors), {}
    while len(loose) > 1 and len(gates) < 6:
        node, name = list(truth)[rng.integers(4)], f"g{len(gates)}"
        inputs = [loose.pop(rng.integers(len(loose))) for _ in range(1 if node is NOT else 2)]
        gates[name], world[name] = (truth[node], inputs), int(truth[node](*map(world.get, inputs)))
        if rng.random() < 0.4:
            observed[name] = world[name]
        g.add(name, node, *map(g.__getitem__, inputs), **({"observed": world[name]} if name in observed else {}))
        loose.append(name)

    def probability(state):
        holds = all(state[name] == gate(*map(state.get, inputs)) for name, (gate, inputs) in gates.items())
        return holds * math.prod(p if state[name] else 1 - p for name, p in priors.items())

    assert_matches_enumeration(g, dict.fromkeys(world, (0, 1)), probability, observed)


def test_wishart_posterior():
    g = Model()
    precision = g.add("L", Wishart, 3, np.eye(2))
    for i, y in enumerate([(1, 0), (0, 1), (1, 1)]):
        g.add(f"y{i}", MvNormalMeanPrecision, [0, 0], precision, observed=y)
    posterior = infer(g).posteriors["L"]
    assert posterior.df == pytest.approx(6)
    np.testing.assert_allclose(posterior.scale, np.array([[3, -1], [-1, 3]]) / 8)


def test_zero_probabilities_give_no_nan():
    g = Model()
    g.add("y", DiscreteTransition, g.add("x", Categorical, [0.1, 0.4, 0.5]), np.eye(3), observed=[0, 1, 0])
    result = infer(g, free_energy=True)
    np.testing.assert_array_equal(result.posteriors["x"].mean, [0, 1, 0])
    assert result.free_energy[-1] == pytest.approx(-math.log(0.4))


@pytest.mark.parametrize("bystanders", [0, 9])
def test_all_but_one_keeps_a_small_precision_beside_a_large_one(bystanders):
    g = Model()
    x = g.add("x", NormalMeanPrecision, 0.0, 1e12)
    for i in range(bystanders + 1):
        g.add(f"y{i}", NormalMeanPrecision, x, 1e-5, observed=0.0)
    to_prior = infer(g).messages("x")[0].to_node
    assert to_prior.precision == pytest.approx(1e-5 * (bystanders + 1), rel=1e-12)


def test_a_flat_prior_leaves_the_likelihood():
    g = Model()
    z = g.add("z", NormalMeanVariance, g.add("x", Uninformative), 1.0)
    g.add("y", NormalMeanVariance, z, 2.0, observed=5.0)
    posterior = infer(g).posteriors["x"]
    assert (posterior.mean, posterior.variance) == pytest.approx((5, 3))


@pytest.mark.parametrize("plated", [False, True])
def test_a_mixture_weighs_models_by_their_evidence(plated):
    g = Model()
    y = np.array([0.3, 2.5, 4.0])
    for t in repeat(g, 3, plated):
        models = [t.add(name, NormalMeanVariance, mean, 1.0) for name, mean in (("a", 0.0), ("b", 3.0))]
        x = t.add("x", Mixture, t.add("s", Categorical, [0.4, 0.6]), models)
        t.add("y", NormalMeanVariance, x, 0.5, observed=t.data(y))
    result = infer(g)
    joint = stats.norm([0, 3], 1.5**0.5).pdf(y[:, None]) * [0.4, 0.6]
    found = result.posteriors["s"].mean if plated else [result.posteriors[f"s{i}"].mean for i in range(3)]
    np.testing.assert_allclose(found, joint / joint.sum(1, keepdims=True))
    assert result.log_evidence == pytest.approx(np.log(joint.sum(1)).sum())


def test_a_long_chain_and_a_long_sum_need_no_recursion():
    g, steps = Model(), 3000
    xs = [g.add("x0", NormalMeanVariance, 0.0, 1.0)]
    for t in range(1, steps):
        xs.append(g.add(f"x{t}", NormalMeanVariance, xs[-1], 1.0))
    terms = [g.add(f"u{i}", NormalMeanVariance, 0.0, 1.0) for i in range(steps)]
    g.add("y", xs[-1] + sum(terms), observed=6.0)
    result = infer(g, free_energy=True)
    assert result.posteriors["x0"].mean == pytest.approx(3 / steps)
    assert result.free_energy[-1] == pytest.approx(-stats.norm(0, (2 * steps) ** 0.5).logpdf(6))
    assert len(result.free_energy_shares) == 2 * steps + 1


@pytest.mark.parametrize("plated", [False, True])
def test_a_vague_prior_is_not_shrunk_in_a_direction_that_nothing_observes(plated):
    g = Model()
    x = g.add("x", MvNormalMeanCovariance, [0, 5e6], 1e12 * np.eye(2))
    for t in repeat(g, 2, plated):
        t.add("y", NormalMeanVariance, t.each([[1.0, 0.0]] * 2) @ x, 1.0, observed=t.data([1.0, 2.0]))
        t.add("v", MvNormalMeanCovariance, np.array([[1.0, 0.0]]) @ x, [[1.0]], observed=t.data([[1.0], [2.0]]))
    posterior = infer(g).posteriors["x"]
    assert (posterior.mean[1], posterior.covariance[1, 1]) == pytest.approx((5e6, 1e12), rel=1e-12)


@pytest.mark.parametrize("named_first", [False, True])
def test_naming_an_expression_names_it_in_all_its_uses(named_first):
    g = Model()
    total = g.add("a", NormalMeanVariance, 0.0, 1.0) + g.add("b", NormalMeanVariance, 0.0, 1.0)
    steps = [lambda: g.add("s", total), lambda: g.add("y", NormalMeanVariance, total + 1, 0.01, observed=1.0)]
    for step in steps if named_first else reversed(steps):
        step()
    result = infer(g)
    assert result.posteriors["s"].precision == pytest.approx(100.5)
    assert result.is_exact


def test_a_prediction_from_dependent_inputs_is_exact():
    g = Model()
    a = g.add("a", NormalMeanVariance, 0.0, 100.0)
    g.add("difference", g.add("b", NormalMeanVariance, a, 1.0) - a)
    result = infer(g)
    assert result.has_loops and result.is_exact
    assert result.posteriors["difference"].variance == pytest.approx(1)
    assert result.log_evidence == 0
    assert not infer(g, loops="propagate").is_exact


@pytest.mark.parametrize("plated", [False, True])
def test_a_class_comes_back_from_below_the_smallest_float(plated):
    g, y = Model(), [0] * 200 + [1] * 300
    start = g.add("start", Categorical, [0.5, 0.5])
    for t in repeat(g, len(y), plated):
        z = t.add("z", DiscreteTransition, t.previous("z", start), np.eye(2))
        t.add("y", DiscreteTransition, z, [[0.99, 0.01], [0.01, 0.99]], observed=t.data(y))
    result = infer(g, free_energy=True)
    (p,) = result.posteriors["start"].params
    assert math.log(p[0]) == pytest.approx(-100 * math.log(99))
    assert result.free_energy[-1] == pytest.approx(-math.log(0.5) - 200 * math.log(0.01) - 300 * math.log(0.99))


@pytest.mark.parametrize("c", [[1.0, 2.0], [0.7, 0.0], [0.7]])
@pytest.mark.parametrize("form", ["offset", "reflected"])
def test_an_exact_observation_of_a_projection(c, form):
    g, size = Model(), len(c)
    c, identity, shift = np.array(c), np.eye(size), np.linspace(0.5, -1, size)
    x = g.add("x", MvNormalMeanCovariance, np.zeros(size), identity)
    g.add("u", MvNormalMeanCovariance, g.add("v", MvNormalMeanCovariance, x + shift, identity), identity, observed=c)
    g.add("y", c @ x + 1 if form == "offset" else c @ (shift - x), observed=2.0)
    projected = 1.0 if form == "offset" else c @ shift - 2
    covariance = np.block([[3 * identity, c[:, None]], [c, c @ c]])
    evidence = stats.multivariate_normal([*shift, 0], covariance).logpdf([*c, projected])
    result = infer(g, free_energy=True)
    assert (result.free_energy[-1], result.log_evidence) == pytest.approx((-evidence, evidence))


def test_a_chain_observed_without_noise():
    A, c, y, g = np.array([[0.9, 0.3], [-0.2, 0.8]]), np.array([1.0, 2.0]), np.sin(np.arange(4)), Model()
    with g.plate(4) as t:
        g.add("y", c @ g.add("x", MvNormalMeanCovariance, A @ t.previous("x", start=[0, 0]), np.eye(2)), observed=y)
    from_noise = np.linalg.inv(np.eye(8) - np.kron(np.eye(4, k=-1), A))
    seen = np.kron(np.eye(4), c) @ from_noise
    result = infer(g, free_energy=True)
    np.testing.assert_allclose(result.posteriors["x"].mean.ravel(), from_noise @ np.linalg.pinv(seen) @ y, atol=1e-12)
    assert result.free_energy[-1] == pytest.approx(-stats.multivariate_normal(cov=seen @ seen.T).logpdf(y))


def test_a_gate_can_drive_a_switch():
    g = Model()
    g.add("y", DiscreteTransition, g.add("n", NOT, g.add("a", Bernoulli, 0.3)), [[0.9, 0.2], [0.1, 0.8]], observed=0)
    assert infer(g).posteriors["a"].mean == pytest.approx(0.27 / (0.27 + 0.14))


@pytest.mark.parametrize("start_is_random", [False, True])
def test_log_scales_give_a_chains_evidence_where_there_is_no_free_energy(start_is_random):
    table, y, g = np.array([[0.8, 0.3], [0.2, 0.7]]), np.array([0.3, 2.5, 4.0]), Model()
    start = g.add("start", Categorical, [1.0, 0.0]) if start_is_random else [1, 0]
    with g.plate(3) as t:
        s = g.add("s", DiscreteTransition, t.previous("s", start=start), table)
        models = [g.add(name, NormalMeanVariance, mean, 1.0) for name, mean in (("a", 0.0), ("b", 3.0))]
        g.add("y", NormalMeanVariance, g.add("x", Mixture, s, models), 0.5, observed=y)
    forward = np.array([1.0, 0.0])
    for value in y:
        forward = table @ forward * stats.norm([0, 3], 1.5**0.5).pdf(value)
    assert infer(g).log_evidence == pytest.approx(math.log(forward.sum()))


@pytest.mark.parametrize("matrix", [None, -2.0, np.array([[1.0, 0.5], [-1.0, 2.0]])])
def test_a_constraint_passes_back_through_a_change_of_variable(matrix):
    c, identity, g = np.array([0.4, 1.3]), np.eye(2), Model()
    r = g.add("r", MvNormalMeanCovariance, [0, 0], identity)
    v = (r if matrix is None else matrix @ r if np.ndim(matrix) else matrix * r) + c
    g.add("y", c @ v, observed=1.0)
    g.add("u", MvNormalMeanCovariance, g.add("w", MvNormalMeanCovariance, v, identity), identity, observed=c)
    seen = np.vstack([identity, c]).dot(1.0 if matrix is None else matrix)
    evidence = stats.multivariate_normal([*c, c @ c], seen @ seen.T + np.diag([2, 2, 0])).logpdf([*c, 1])
    assert infer(g, free_energy=True).free_energy[-1] == pytest.approx(-evidence)


def test_a_gap_in_an_observed_chain_is_filled_from_both_sides():
    g = Model()
    with g.plate(3) as t:
        g.add("y", NormalMeanVariance, t.previous("y", start=0.0), 1.0, observed=[2.0, np.nan, 6.0])
    filled = infer(g).predictions["y"]
    assert (filled.mean[1], filled.variance[1]) == pytest.approx((4, 0.5))


def test_noise_in_one_coordinate_of_a_chain():
    A, c, y, g = np.array([[0.5, 0.3], [1.0, 0.0]]), np.array([1.0, 0.0]), np.sin(np.arange(5)), Model()
    with g.plate(5) as t:
        x = g.add("x", A @ t.previous("x", start=[0, 0]) + c * g.add("e", NormalMeanVariance, 0.0, 0.3))
        g.add("y", NormalMeanVariance, c @ x, 0.5, observed=y)
    seen = np.linalg.inv(np.eye(5) - 0.5 * np.eye(5, k=-1) - 0.3 * np.eye(5, k=-2))
    evidence = stats.multivariate_normal(cov=0.3 * seen @ seen.T + 0.5 * np.eye(5)).logpdf(y)
    assert infer(g, free_energy=True).free_energy[-1] == pytest.approx(-evidence)
