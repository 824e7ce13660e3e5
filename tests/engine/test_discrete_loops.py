"""Discrete models with loops, against enumeration and forward algorithms."""

import itertools
from functools import reduce

import numpy as np
import pytest
from scipy import special, stats
from support.networks import Enumeration, RandomNetwork, random_table

from mprules import (
    DefaultAlgorithm,
    Deterministic,
    Model,
    Stochastic,
    claims,
    define_factor_node,
    define_message_update_rule,
    domains,
    infer,
)
from mprules.distributions import ContradictionError, PointMass
from mprules.elimination.discrete import Cliques
from mprules.elimination.discrete_order import cheapest_tree
from mprules.elimination.junction_tree import TooWideError
from stdrules import AND, NOT, OR, Bernoulli, Beta, Categorical, DirichletCollection, DiscreteTransition, NormalMixture

SHAPES = {"plate": {}, "network": {"outside": 9, "inside": 0}, "chain": {"outside": 2, "inside": 2, "size": 6}}


def assert_matches_enumeration(network):
    result, truth = infer(network.model, free_energy=True), network.truth
    for name, variable in network.model.variables.items():
        expected = np.array([truth.marginal((name, i)) for i in range(variable.size or 1)])
        if name in network.replicas:
            expected = np.where(network.is_seen[name][:, None], network.replicas[name], expected)
        found = (result.posteriors if variable.value is None else result.predictions)[name]
        np.testing.assert_allclose(np.reshape(found.probabilities, expected.shape), expected, atol=1e-9, err_msg=name)
    assert result.is_exact
    assert result.log_evidence == pytest.approx(np.log(truth.joint.sum()), abs=1e-9)
    assert result.free_energy[-1] == pytest.approx(-np.log(truth.joint.sum()), abs=1e-9)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("seed", range(25))
def test_a_random_model_matches_enumeration(shape, seed):
    assert_matches_enumeration(RandomNetwork(seed, **SHAPES[shape]))


@pytest.mark.slow
@pytest.mark.parametrize("shape", SHAPES)
def test_many_random_models_match_enumeration(shape):
    for seed in range(25, 600):
        assert_matches_enumeration(RandomNetwork(seed, **SHAPES[shape]))


@pytest.mark.parametrize("seed", range(6))
def test_a_long_plate_of_loops_is_solved_and_drawn_element_by_element(seed):
    rng, size = np.random.default_rng(seed), 70
    classes, ring = rng.integers(2, 5, 5), rng.permutation(5).tolist()
    pairs = [*itertools.pairwise([*ring, ring[0]]), *(rng.permutation(5)[:2].tolist() for _ in range(seed % 3))]
    tables = [rng.dirichlet(np.ones(classes[i]), classes[j]).T for i, j in pairs]
    priors = [rng.dirichlet(np.ones(k), size) for k in classes]
    g = Model()
    with g.plate(size) as t:
        x = [g.add(f"x{i}", Categorical, t.each(prior)) for i, prior in enumerate(priors)]
        for (i, j), table in zip(pairs, tables, strict=True):
            g.factor(DiscreteTransition, x[i], x[j], table)
    operands = [*zip(tables, pairs, strict=True), *((prior, (5, i)) for i, prior in enumerate(priors))]
    joint = np.einsum(*itertools.chain(*operands), [5, *range(5)])
    totals, result = joint.reshape(size, -1).sum(1), infer(g)
    assert result.is_exact and result.log_evidence == pytest.approx(np.log(totals).sum(), abs=1e-9)
    for i in range(5):
        expected = np.einsum(joint, [5, *range(5)], [5, i]) / totals[:, None]
        np.testing.assert_allclose(result.posteriors[f"x{i}"].p, expected, rtol=1e-10)
    draws = result.sample(2500, 0)
    found = np.einsum("dni,dnj->nij", draws["x0"], draws["x2"]) / 2500
    np.testing.assert_allclose(found, np.einsum("niajbc,n->nij", joint, 1 / totals), atol=0.045)  # 4.5 sd at most.


def test_one_contradictory_element_of_a_long_plate_is_refused():
    g = Model()
    with g.plate(100):
        a = g.add("a", Bernoulli, 0.3)
        g.add("never", AND, a, g.add("b", NOT, a), observed=np.arange(100) == 77)
    with pytest.raises(ContradictionError, match=r"rules out every class of '[ab]'"):
        infer(g)


@pytest.mark.parametrize("seed", range(20))
def test_elimination_gives_each_scope_its_marginal(seed):
    rng, truth = np.random.default_rng(seed), Enumeration()
    classes = rng.integers(1, 4, 14)
    scopes = [*np.arange(14)[:, None], *(rng.integers(14, size=rng.integers(2, 5)) for _ in range(12))]
    tables = [rng.normal(size=classes[scope]) for scope in scopes]
    for scope, logs in zip(scopes, tables, strict=True):
        truth.multiply(np.exp(logs), *scope)
    beliefs = Cliques(classes, [scope[None] for scope in scopes], np.arange(14)).solve([each[None] for each in tables])
    assert beliefs.log_partition == pytest.approx(np.log(truth.joint.sum()))
    for batch, scope in enumerate(scopes):
        distinct, labels = np.unique(scope, return_inverse=True)
        found = np.exp(beliefs.log_marginals(batch)[0])
        assert found.sum() == pytest.approx(1)
        np.testing.assert_allclose(np.einsum(found, labels, range(len(distinct))), truth.marginal(*distinct))


def forward_backward(start, transition, likelihoods):
    """The smoothed marginals, the pair marginals summed over time, and the log evidence."""
    filtered, evidence = [start], 0.0
    for likelihood in likelihoods:
        weights = likelihood * (transition @ filtered[-1])
        filtered.append(weights / weights.sum())
        evidence += np.log(weights.sum())
    smoothed, pairs = [filtered[-1]], 0.0
    for before in filtered[-2::-1]:
        pair = (smoothed[-1] / (transition @ before))[:, None] * transition * before
        smoothed.append(pair.sum(0))
        pairs = pairs + pair
    return np.array(smoothed[-2::-1]), pairs, evidence


@pytest.mark.parametrize(("chains", "k", "is_coupled"), [(2, 2, False), (3, 4, False), (3, 3, True)])
def test_several_chains_match_one_chain_of_their_configurations(chains, k, is_coupled):
    rng, g, steps = np.random.default_rng(0), Model(), 150
    tables = [random_table(rng, k, (k,) * (chains if is_coupled else 1)) for _ in range(chains)]
    emission, y = random_table(rng, 5, (k,) * chains), rng.integers(5, size=steps)
    starts = [g.add(f"start{i}", Categorical, np.full(k, 1 / k)) for i in range(chains)]
    with g.plate(steps) as t:
        before = [t.previous(f"x{i}", start=start) for i, start in enumerate(starts)]
        for i, table in enumerate(tables):
            g.add(f"x{i}", DiscreteTransition, *(before if is_coupled else [before[i]]), table)
        g.add("y", DiscreteTransition, *(g[f"x{i}"] for i in range(chains)), emission, observed=y)
    if is_coupled:
        transition = np.array([reduce(np.multiply, rows).ravel() for rows in itertools.product(*tables)])
    else:
        transition = reduce(np.kron, tables)
    smoothed, _, evidence = forward_backward(np.full(k**chains, k**-chains), transition, emission.reshape(5, -1)[y])
    result = infer(g)
    assert result.is_exact
    assert result.log_evidence == pytest.approx(evidence)
    np.testing.assert_allclose(result.posteriors["x0"].p, smoothed.reshape(steps, k, -1).sum(2))


def test_a_block_with_loops_learns_its_tables():
    rng, steps = np.random.default_rng(1), 40
    y, fixed = rng.integers(3, size=steps), random_table(rng, 2, (2,))
    counts = {"A": rng.uniform(1, 3, (2, 2)), "B": rng.uniform(1, 3, (3, 4))}
    g = Model(factorisation=[["A"], ["B"]])
    A, B = (g.add(name, DirichletCollection, a) for name, a in counts.items())
    starts = [g.add(name, Categorical, [0.5, 0.5]) for name in ("u0", "v0")]
    with g.plate(steps) as t:
        u = g.add("u", DiscreteTransition, t.previous("u", start=starts[0]), A)
        v = g.add("v", DiscreteTransition, t.previous("v", start=starts[1]), fixed)
        g.add("y", DiscreteTransition, u, v, B, observed=y)
    result = infer(g, free_energy=True, tolerance=1e-10)
    q = {name: result.posteriors[name] for name in counts}
    transition, likelihoods = np.kron(np.exp(q["A"].mean_log), fixed), np.exp(q["B"].mean_log)[y]
    smoothed, pairs, evidence = forward_backward(np.full(4, 0.25), transition, likelihoods)
    np.testing.assert_allclose(q["A"].a, counts["A"] + pairs.reshape(2, 2, 2, 2).sum((1, 3)), rtol=1e-7)
    np.testing.assert_allclose(q["B"].a, counts["B"] + np.eye(3)[y].T @ smoothed, rtol=1e-7)
    divergence = sum(DirichletCollection(counts[name]).cross_entropy(q[name]) - q[name].entropy() for name in q)
    assert result.free_energy[-1] == pytest.approx(divergence - evidence)
    assert np.diff(result.free_energy).max() < 1e-9


def grid_scopes(height, width):
    numbers = np.arange(height * width).reshape(height, width)
    pairs = [(numbers[1:], numbers[:-1]), (numbers[:, 1:], numbers[:, :-1])]
    return [np.stack([a.ravel(), b.ravel()], 1) for a, b in pairs]


@pytest.mark.parametrize(("height", "width"), [(10, 10), (10, 200), (200, 10), (2, 3000)])
def test_a_strip_costs_no_more_than_a_sweep_along_it(height, width):
    count = height * width
    tree = cheapest_tree(np.full(count, 2), grid_scopes(height, width), np.arange(count))
    assert (2 ** np.diff(tree.starts)).sum() <= 4 * count * 2 ** (min(height, width) + 1)


def test_a_large_grid_is_too_wide():
    with pytest.raises(TooWideError):
        cheapest_tree(np.full(10_000, 2), grid_scopes(100, 100), np.arange(10_000))


def ising(height, width, field, coupling):
    g = Model()
    for i, j in np.ndindex(height, width):
        x = g.add(f"{i},{j}", Bernoulli, field[i, j])
        for neighbour in (f"{i - 1},{j}", f"{i},{j - 1}"):
            if neighbour in g:
                g.factor(DiscreteTransition, x, g[neighbour], coupling)
    return g


def test_an_ising_grid_matches_its_transfer_matrix():
    field, coupling = np.random.default_rng(2).uniform(0.2, 0.8, (12, 8)), np.array([[0.8, 0.2], [0.2, 0.8]])
    rows = np.array(list(itertools.product((0, 1), repeat=8)))
    likelihoods = [np.where(rows, p, 1 - p).prod(1) * coupling[rows[:, 1:], rows[:, :-1]].prod(1) for p in field]
    smoothed, _, evidence = forward_backward(np.ones(256), reduce(np.kron, [coupling] * 8), likelihoods)
    result = infer(ising(12, 8, field, coupling))
    assert result.log_evidence == pytest.approx(evidence)
    found = [[result.posteriors[f"{i},{j}"].p for j in range(8)] for i in range(12)]
    np.testing.assert_allclose(found, smoothed @ rows)


def test_a_model_past_the_limits_is_propagated():
    g = Model()
    xs = [g.add(f"x{i}", Categorical, [0.3, 0.7]) for i in range(26)]
    for a, b in itertools.combinations(xs, 2):
        g.factor(DiscreteTransition, a, b, np.full((2, 2), 0.5))
    result = infer(g)
    assert not result.is_exact
    assert result.posteriors["x0"].p == pytest.approx([0.3, 0.7])


def test_predictions_past_the_limits_are_propagated():
    g, table = Model(), random_table(np.random.default_rng(0), 2, (2, 2))
    xs = [g.add(f"x{i}", Bernoulli, 0.3) for i in range(26)]
    for i, j in itertools.combinations(range(26), 2):
        g.add(f"{i},{j}", DiscreteTransition, xs[i], xs[j], table)
    result = infer(g)
    assert not result.is_exact
    assert result.posteriors["0,1"].p == pytest.approx(table @ [0.7, 0.3] @ [0.7, 0.3])


def test_contradictory_evidence_on_a_loop_is_refused():
    g = Model()
    a = g.add("a", Bernoulli, 0.3)
    g.add("never", AND, a, g.add("b", NOT, a), observed=1)
    with pytest.raises(ContradictionError, match="rules out every class"):
        infer(g)


def test_a_loop_keeps_evidence_too_faint_for_a_float():
    g = Model()
    a, b = g.add("a", Bernoulli, 0.5), g.add("b", Bernoulli, 0.5)
    for name, gate, y in (("both", AND, 60.0), ("either", OR, -1.0)):
        g.add(f"y_{name}", NormalMixture, g.add(name, gate, a, b), [0.0, 50.0], [1.0, 1.0], observed=y)
    both, either = np.array([0, 0, 0, 1]), np.array([0, 1, 1, 1])
    logs = stats.norm.logpdf(60, 50 * both) + stats.norm.logpdf(-1, 50 * either) + np.log(0.25)
    result = infer(g)
    assert result.log_evidence == pytest.approx(special.logsumexp(logs))
    assert result.posteriors["a"].log_odds == pytest.approx(special.logsumexp(logs[2:]) - special.logsumexp(logs[:2]))


def test_a_loop_answers_a_continuous_variable_outside_it():
    g = Model()
    a, b = g.add("a", Bernoulli, g.add("share", Beta, 2.0, 3.0)), g.add("b", Bernoulli, 0.4)
    g.add("either", OR, a, b, observed=1)
    g.add("both", AND, a, b, observed=0)
    share = np.linspace(0, 1, 20001)
    weights = stats.beta.pdf(share, 2, 3) * (0.6 * share + 0.4 * (1 - share))
    result = infer(g)
    assert result.posteriors["share"].mean == pytest.approx(weights @ share / weights.sum())
    assert result.posteriors["a"].p == pytest.approx(0.5)


BINARY = dict.fromkeys(["out", "a", "b"], domains.binary)
CHANCE = np.array([[0.1, 0.6], [0.7, 0.95]])


def declared_by(way):
    """A third party's node with P(out = 1) = CHANCE[a, b]."""
    declaration = {"type": Stochastic, "interfaces": ["out", "a", "b"], "domains": BINARY}
    if way == "function":
        return define_factor_node(**declaration)(lambda a, b: Bernoulli(CHANCE[a, b]))
    if way == "scipy":
        return define_factor_node(**declaration)(lambda a, b: stats.bernoulli(CHANCE[a, b]))
    if way == "logpdf":
        logpdf = lambda out, a, b: np.log(CHANCE[a, b] if out else 1 - CHANCE[a, b])  # noqa: E731
        return define_factor_node(**declaration, logpdf=logpdf)(type("Node", (), {}))
    node = define_factor_node(**declaration)(type("Node", (), {}))

    @define_message_update_rule(node, "out", m=["a", "b"], **({"logscale": 0} if way == "scaled rule" else {}))
    def towards_out(a: Bernoulli, b: Bernoulli) -> Bernoulli:
        return Bernoulli(a.probabilities @ CHANCE @ b.probabilities)

    return node


@pytest.mark.parametrize("way", ["function", "scipy", "logpdf", "scaled rule", "rule"])
def test_a_third_partys_node_joins_in(way):
    node, g, truth, y = declared_by(way), Model(), Enumeration(), [1, 0, 1]
    table = np.array([1 - CHANCE, CHANCE])
    a, b = g.add("a", Bernoulli, 0.3), g.add("b", Bernoulli, 0.6)
    truth.multiply(np.outer([0.7, 0.3], [0.4, 0.6]), "a", "b")
    with g.plate(3):
        g.add("y", node, g.add("c", node, a, b), b, observed=y)
    for i, seen in enumerate(y):
        truth.multiply(table * table[seen][:, None], i, "a", "b")
    result = infer(g)
    assert result.is_exact
    assert result.posteriors["a"].p == pytest.approx(truth.marginal("a")[1])
    assert result.log_evidence == pytest.approx(np.log(truth.joint.sum()))


def test_a_third_partys_node_may_have_a_continuous_output_and_a_constant_for_each_element():
    @define_factor_node(
        type=Stochastic, interfaces=["out", "a", "b", "gain"], domains={"a": domains.binary, "b": domains.one_hot(3)}
    )
    def level(a, b, gain):
        return stats.norm(gain * (a + np.argmax(b)))

    y, g = np.array([0.3, 2.5, 1.0]), Model()
    a, b = g.add("a", Bernoulli, 0.5), g.add("b", Categorical, np.full(3, 1 / 3))
    with g.plate(3) as t:
        g.add("y", level, a, b, t.each([1.0, 2.0, 0.5]), observed=y)
        g.add("z", level, a, b, 1.0, observed=y)
    levels = np.add.outer(range(2), range(3))[..., None]
    joint = (stats.norm.pdf(y, levels * [1, 2, 0.5]) * stats.norm.pdf(y, levels)).prod(-1) / 6
    result = infer(g)
    np.testing.assert_allclose(result.posteriors["b"].p, joint.sum(0) / joint.sum())
    assert result.log_evidence == pytest.approx(np.log(joint.sum()))


def test_an_approximate_algorithm_that_the_model_chose_is_run_as_written():
    class Erase(DefaultAlgorithm):
        pass

    @define_factor_node(type=Deterministic, interfaces=["out", "a", "b"], domains=BINARY)
    def parity(a, b):
        return a ^ b

    @define_message_update_rule(parity, "a", m=["out", "b"], algorithm=Erase, approximates=claims.Within(1.0))
    @define_message_update_rule(parity, "b", m=["out", "a"], algorithm=Erase, approximates=claims.Within(1.0))
    def says_nothing(out: PointMass, other: Bernoulli) -> Bernoulli:
        return Bernoulli(0.5)

    def posterior(**algorithm):
        g = Model()
        a, b = g.add("a", Bernoulli, 0.3), g.add("b", Bernoulli, 0.2)
        for name in "yz":
            g.add(name, parity, a, b, observed=0, **algorithm)
        return infer(g, init_messages=dict.fromkeys("ab", Bernoulli(0.5))).posteriors["a"].p

    assert posterior() == pytest.approx(0.06 / (0.06 + 0.56))
    assert posterior(algorithm=Erase()) == pytest.approx(0.3)
