"""Class variables on trees: several parents, the two forms of two classes, and probabilities too faint for a float."""

import pickle

import numpy as np
import pytest
from scipy import special, stats
from support.networks import Enumeration, random_table

from mprules import Model, ModelError, Stochastic, define_factor_node, define_message_update_rule, domains, infer
from mprules.distributions import FaintCategorical, PointMass, broadcast, convert, prod, stack, take
from stdrules import (
    AND,
    NOT,
    OR,
    Bernoulli,
    Beta,
    Categorical,
    DirichletCollection,
    DiscreteTransition,
    NormalMeanVariance,
    NormalMixture,
    Probit,
)

TABLE = random_table(np.random.default_rng(0), 4, (3, 2, 5))
PRIORS = {"p": [0.2, 0.3, 0.5], "q": [0.4, 0.6], "r": [0.1, 0.1, 0.2, 0.3, 0.3]}
NOISY = np.array([[0.9, 0.2], [0.1, 0.8]])


def parents(g):
    return g.add("p", Categorical, PRIORS["p"]), g.add("q", Bernoulli, 0.6), g.add("r", Categorical, PRIORS["r"])


@pytest.mark.parametrize(
    "add",
    [
        lambda g, *given: g.add("y", DiscreteTransition, *given, TABLE, observed=2),
        lambda g, *given: g.add("y", DiscreteTransition, *given, a=TABLE.tolist(), observed=2),
        lambda g, *given: g.add("y", DiscreteTransition, *given, TABLE.reshape(4, -1), observed=2),
        lambda g, *given: g.factor(DiscreteTransition, np.eye(4)[2], *given, TABLE),
    ],
)
def test_a_table_has_an_axis_for_each_parent(add):
    g, truth = Model(), Enumeration()
    add(g, *parents(g))
    truth.multiply(TABLE[2] * np.einsum("p,q,r->pqr", *PRIORS.values()), *PRIORS)
    result = infer(g, free_energy=True)
    for name in PRIORS:
        assert result.posteriors[name].probabilities == pytest.approx(truth.marginal(name))
    assert -result.free_energy[-1] == pytest.approx(np.log(truth.joint.sum())) == result.log_evidence


def test_mean_field_separates_the_parents():
    g = Model(factorisation="mean-field", init={"q": Categorical([0.5, 0.5])})
    g.add("y", DiscreteTransition, *parents(g), TABLE, observed=2)
    p, q, r = (each.probabilities for each in infer(g, tolerance=1e-12).posteriors.values())
    assert q == pytest.approx(special.softmax(np.log(PRIORS["q"]) + np.einsum("pqr,p,r->q", np.log(TABLE[2]), p, r)))


def test_a_table_of_several_parents_is_learnt_by_counting():
    rng, g = np.random.default_rng(1), Model()
    y, p, q = (rng.integers(k, size=50) for k in (4, 3, 2))
    table = g.add("table", DirichletCollection, np.ones((4, 6)))
    with g.plate(50) as t:
        g.add("y", DiscreteTransition, t.each(np.eye(3)[p]), t.each(q), table, observed=y)
    counts = np.ones((4, 3, 2))
    np.add.at(counts, (y, p, q), 1)
    assert infer(g).posteriors["table"].a.reshape(4, 3, 2) == pytest.approx(counts)


@pytest.mark.parametrize(
    ("count", "table", "message"),
    [
        (3, TABLE.swapaxes(1, 2), r"shape \(4, 2, 3, 5\).*\(k, 3, 2, 5\)"),
        (2, TABLE, r"\(k, 3, 2\)"),
        (1, TABLE, r"\(k, 3\)"),
        (2, TABLE[:, :, 0, 0], r"\(k, 3, 2\)"),
        (3, TABLE * (1 + np.eye(5)[4]), r"table\[:, 0, 0, 4\] must be a vector of probabilities that sum to 1"),
        (3, TABLE * np.nan, "finite"),
        (2, [[[1.0]], [[0.5, 0.5]]], "rectangular"),
    ],
)
def test_a_bad_table_is_refused(count, table, message):
    g = Model()
    with pytest.raises(ModelError, match=message):
        g.add("y", DiscreteTransition, *parents(g)[:count], table)


def test_a_table_that_is_a_variable_must_have_the_parents_axes_merged():
    g = Model()
    with pytest.raises(ModelError, match="merge their axes"):
        g.add("table", DirichletCollection, np.ones((4, 3, 2)))
    with pytest.raises(ModelError, match="merge their axes"):
        g.add("y", DiscreteTransition, *parents(g), g.data("table", TABLE.shape))


def test_a_bernoulli_starts_a_chain_of_tables_and_each_keeps_its_family():
    g = Model()
    start = g.add("start", Bernoulli, 0.3)
    with g.plate(2) as t:
        g.add("y", NOT, g.add("s", DiscreteTransition, t.previous("s", start=start), NOISY), observed=[None, 0])
    joint = np.einsum("a,ba,b->ab", [0.7, 0.3], NOISY, NOISY[1])
    posteriors = infer(g).posteriors
    assert posteriors["start"].p == pytest.approx(joint[1].sum() / joint.sum())
    assert posteriors["s"].p == pytest.approx(np.array([joint.sum(0) / joint.sum(), [0, 1]]))


def test_a_table_answers_a_probit():
    g = Model()
    g.add("y", DiscreteTransition, g.add("z", Probit, g.add("x", NormalMeanVariance, 0, 1)), NOISY, observed=1)
    x = np.linspace(-9, 9, 4001)
    weights = stats.norm.pdf(x) * (0.1 + 0.7 * stats.norm.cdf(x))
    assert infer(g).posteriors["x"].mean == pytest.approx(weights @ x / weights.sum())


def test_a_table_answers_a_bernoulli_with_an_unknown_rate():
    g = Model()
    rate = g.add("rate", Beta, 2.0, 2.0)
    with g.plate(3):
        g.add("y", DiscreteTransition, g.add("z", Bernoulli, rate), NOISY, observed=[1, 1, 0])
    x = np.linspace(0, 1, 20001)
    weights = x * (1 - x) * (0.1 + 0.7 * x) ** 2 * (0.9 - 0.7 * x)
    assert infer(g).posteriors["rate"].mean == pytest.approx(weights @ x / weights.sum())


def test_a_third_partys_rules_for_bernoullis_serve_between_tables():
    @define_factor_node(type=Stochastic, interfaces=["out", "in"], domains=dict.fromkeys(["out", "in"], domains.binary))
    def flip(x):
        return Bernoulli(0.25 + x / 2)

    @define_message_update_rule(flip, "out", m=["in"])
    @define_message_update_rule(flip, "in", m=["out"])
    def through(other: Bernoulli) -> Bernoulli:
        return Bernoulli(0.25 + other.p / 2)

    g = Model()
    g.add("y", DiscreteTransition, g.add("z", flip, g.add("x", Categorical, [0.4, 0.6])), NOISY, observed=1)
    weights = [0.4, 0.6] * (NOISY[1] @ [[0.75, 0.25], [0.25, 0.75]])
    assert infer(g).posteriors["x"].p == pytest.approx(weights / weights.sum())


def test_three_classes_are_no_input_for_a_gate():
    g = Model()
    with pytest.raises(ModelError, match=r"shape \(3,\)"):
        g.add("y", NOT, g.add("x", Categorical, PRIORS["p"]))


@pytest.mark.parametrize("faint", [Bernoulli.from_natural(2000.0), Categorical.from_natural(np.array([0, 2000.0]))])
def test_batching_keeps_the_logarithms(faint):
    even = convert(Bernoulli(0.5), type(faint))
    batch = pickle.loads(pickle.dumps(stack([even, faint, even])))
    for moved in (take(batch, 1), take(take(batch, [2, 1]), 1), take(broadcast(faint, 3), 2)):
        assert prod(moved, Bernoulli.from_natural(-2000.0)).p == pytest.approx(0.5)


def test_a_faint_categorical_pickled_by_the_first_release_opens():
    stored = object.__new__(FaintCategorical)
    stored.__setstate__((None, {"_parts": (PointMass([0.0, 1.0]), PointMass([-900.0, 0.0])), "_params": ()}))
    assert stored == Categorical([0.0, 1.0])
    assert take(broadcast(stored, 2), 0).log_probabilities == pytest.approx([-900, 0])


@pytest.mark.parametrize("steps", [4, 600])
def test_a_chain_comes_back_to_a_faint_class(steps):
    A, y = np.array([[0.5, 0], [0.5, 1]]), np.repeat([50.0, -10.0], steps // 2)
    g = Model()
    start = g.add("start", Categorical, [1.0, 0])
    with g.plate(steps) as t:
        s = g.add("s", DiscreteTransition, t.previous("s", start=start), A)
        g.add("y", NormalMixture, s, [0.0, 50.0], [1.0, 1.0], observed=y)
    result = infer(g)
    assert result.posteriors["s"].p[:, 0] == pytest.approx(1)
    assert result.log_evidence == pytest.approx(stats.norm.logpdf(y).sum() + steps * np.log(0.5))


def test_a_class_that_decays_through_a_gap_can_still_be_observed():
    g, steps = Model(), 1500
    start = g.add("start", Categorical, [1.0, 0])
    with g.plate(steps) as t:
        seen = [None] * (steps - 1) + [0]
        g.add("s", DiscreteTransition, t.previous("s", start=start), [[0.5, 0], [0.5, 1]], observed=seen)
    assert infer(g).log_evidence == pytest.approx(steps * np.log(0.5))


@pytest.mark.parametrize(("gate", "sign"), [(AND, 1), (OR, -1)])
def test_a_gate_passes_on_a_faint_class(gate, sign):
    g = Model()
    with g.plate(2):
        a, b = g.add("a", Bernoulli, 0.5), g.add("b", Bernoulli, 0.5)
        readings = {"a": (a, -20.0), "b": (b, -20.0), "c": (g.add("c", NOT, g.add("gate", gate, a, b)), -40.0)}
        for name, (switch, y) in readings.items():
            g.add(f"y_{name}", NormalMixture, switch, [-25.0, 25.0], [1.0, 1.0], observed=[sign * y] * 2)
    # Each input is 1000 nats against the gate's rare case, and its output 2000 nats for it.
    assert infer(g).posteriors["a"].p == pytest.approx([0.5, 0.5])
