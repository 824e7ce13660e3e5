"""Filters over class variables."""

import numpy as np
import pytest
from support.networks import random_table

from mprules import Model, ModelError, Stream
from stdrules import OR, Bernoulli, Categorical, DiscreteTransition

SENSOR = [[0.9, 0.1], [0.1, 0.9]]


@pytest.mark.parametrize("prior", [(Bernoulli, 0.5), (Categorical, [0.5, 0.5])])
@pytest.mark.parametrize("label", [0, 1])
def test_a_filter_comes_back_from_near_certainty(prior, label):
    g = Model()
    g.add("y", DiscreteTransition, g.add("z", *prior), SENSOR, observed=...)
    *_, last = Stream(g, feedback={"z": "z"}).run([label] * 400 + [1 - label] * 401)
    assert last["z"].probabilities[label] == pytest.approx(0.1)


def test_a_table_feeds_back_into_a_bernoulli():
    g, A = Model(), np.array([[0.8, 0.3], [0.2, 0.7]])
    g.add("y", DiscreteTransition, g.add("z", DiscreteTransition, g.add("z0", Bernoulli, 0.5), A), SENSOR, observed=...)
    *_, last = Stream(g, feedback={"z0": "z"}).run([1, 0])
    weights = SENSOR[0] * (A @ (SENSOR[1] * (A @ [0.5, 0.5])))
    assert last["z"].p == pytest.approx(weights / weights.sum())


def test_dependent_chains_keep_their_joint():
    rng, g = np.random.default_rng(0), Model()
    A, B, C = random_table(rng, 2, (2,)), random_table(rng, 3, (3, 2), zeros=0.3), random_table(rng, 4, (2, 3))
    a0, b0 = g.add("a0", Bernoulli, 0.3), g.add("b0", Categorical, [0.2, 0.8, 0.0])
    a, b = g.add("a", DiscreteTransition, a0, A), g.add("b", DiscreteTransition, b0, a0, B)
    g.add("y", DiscreteTransition, a, b, C, observed=...)
    stream, joint = Stream(g, feedback={"a0": "a", "b0": "b"}), np.outer([0.7, 0.3], [0.2, 0.8, 0.0])
    for y in [0, 3, None, None, 1, 2, None, 0]:
        stream.observe(y=y)
        joint = np.einsum("ij,ai,bji->ab", joint, A, B) * (1 if y is None else C[y])
        assert stream.free_energy() == pytest.approx(-np.log(joint.sum()), abs=1e-12)
        joint /= joint.sum()
        assert stream.posterior("a").p == pytest.approx(joint.sum(1))
        assert stream.posterior("b").p == pytest.approx(joint.sum(0))


def two_causes():
    g = Model()
    a, b = g.add("a", Bernoulli, 0.3), g.add("b", Bernoulli, 0.4)
    g.add("y", DiscreteTransition, g.add("either", OR, a, b), SENSOR, observed=...)
    return g


def test_a_fed_back_joint_keeps_its_logarithms():
    *_, last = Stream(two_causes(), feedback={"a": "a", "b": "b"}).run([1] * 400 + [0] * 400)
    assert (last["a"].p, last["b"].p) == pytest.approx((0.3, 0.4))


def test_a_joint_past_the_limit_is_refused():
    g, names = Model(), [f"x{i}" for i in range(17)]
    either = g.add(names[0], Bernoulli, 0.1)
    for name in names[1:]:
        either = g.add(f"up to {name}", OR, either, g.add(name, Bernoulli, 0.1))
    g.add("y", DiscreteTransition, either, SENSOR, observed=...)
    with pytest.raises(ModelError, match="131072 entries"):
        Stream(g, feedback={name: name for name in names})
