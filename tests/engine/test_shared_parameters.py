"""Predictions that draw on one unknown parameter more than once, whose mean is then not enough."""

import numpy as np
import pytest

from mprules import Model, ModelError, Stochastic, define_factor_node, define_message_update_rule, domains, infer
from mprules.distributions import PointMass, ScalarPointMass, UnivariateNormal
from stdrules import (
    AND,
    Bernoulli,
    Beta,
    Categorical,
    DirichletCollection,
    DiscreteTransition,
    GammaShapeRate,
    NormalMeanVariance,
)

SEEN = [0, 1, 1, 0]
COUNTS = np.full((2, 2), 2.0)
"""A flat prior, and the steps from class 0 through `SEEN`."""
FACTORISATIONS = pytest.mark.parametrize("factorisation", [None, "mean-field"])


def markov_chain(ahead, in_plate):
    g = Model()
    table, z = g.add("table", DirichletCollection, np.ones((2, 2))), g.add("start", Categorical, [0.5, 0.5], observed=0)
    values = SEEN + [np.nan] * ahead
    if in_plate:
        with g.plate(len(values)) as t:
            g.add("z", DiscreteTransition, t.previous("z", start=z), table, observed=values)
    else:
        for i, value in enumerate(values):
            z = g.add("z" if i == len(values) - 1 else f"z{i}", DiscreteTransition, z, table, observed=value)
    return g


@FACTORISATIONS
@pytest.mark.parametrize("in_plate", [False, True])
def test_one_step_ahead_is_exact(in_plate, factorisation):
    result = infer(markov_chain(1, in_plate), factorisation=factorisation)
    assert np.reshape(result.predictions["z"].p, (-1, 2))[-1] == pytest.approx([0.5, 0.5])
    assert result.is_exact


@pytest.mark.parametrize("in_plate", [False, True])
@pytest.mark.parametrize("ahead", [2, 9])
def test_further_steps_are_refused_unless_an_approximation_is_asked_for(ahead, in_plate):
    g = markov_chain(ahead, in_plate)
    result = infer(g)
    np.testing.assert_allclose(result.posteriors["table"].a, COUNTS)
    with pytest.raises(ModelError, match="depend on each other"):
        _ = result.predictions["z"].p  # Two steps return with probability 0.55, where the mean table gives 0.5.
    for options in ({"factorisation": "mean-field"}, {"loops": "propagate"}):
        result = infer(g, **options)
        assert np.reshape(result.predictions["z"].p, (-1, 2))[-1] == pytest.approx([0.5, 0.5])
        assert not result.is_exact


def test_a_point_estimate_ties_nothing():
    g = Model()
    p = g.add("p", Beta, 4, 2)
    g.add("y", Bernoulli, p, observed=1)
    g.add("both", AND, g.add("first", Bernoulli, p), g.add("second", Bernoulli, p))
    assert infer(g, project={"p": PointMass}).posteriors["both"].p == pytest.approx(0.8**2)


def test_a_variational_run_sets_the_table_apart_at_each_step():
    g, emission = Model(factorisation="mean-field"), np.array([[0.9, 0.2], [0.1, 0.8]])
    table, start = g.add("table", DirichletCollection, COUNTS), g.add("start", Categorical, [0.5, 0.5])
    with g.plate(7) as t:
        z = g.add("z", DiscreteTransition, t.previous("z", start=start), table)
        g.add("y", DiscreteTransition, z, emission, observed=SEEN + [np.nan] * 3)
    result = infer(g)
    steps = np.linalg.matrix_power(result.posteriors["table"].mean, 3)
    assert result.predictions["y"].p[-1] == pytest.approx(emission @ steps @ result.posteriors["z"].p[3])


@FACTORISATIONS
@pytest.mark.parametrize("by_table", [False, True])
def test_two_draws_with_one_unknown_probability_are_not_independent(by_table, factorisation):
    g = Model()
    if by_table:
        node = DiscreteTransition, g.add("z", Bernoulli, 0.5), g.add("table", DirichletCollection, np.ones((2, 2)))
    else:
        node = Bernoulli, g.add("p", Beta, 1, 1)
    g.add("both", AND, g.add("first", *node), g.add("second", *node))
    posteriors = infer(g, factorisation=factorisation).posteriors
    assert np.ravel(posteriors["first"].p)[-1] == pytest.approx(0.5)
    with pytest.raises(ModelError, match="depend on each other"):
        posteriors["both"]


def test_one_draw_that_is_used_twice_reads_its_table_once():
    g = Model()
    table = g.add("table", DirichletCollection, [[3.0, 1.0], [1.0, 1.0]])
    u = g.add("u", DiscreteTransition, g.add("z", Bernoulli, 0.5), table)
    g.add("both", AND, u, g.add("copy", DiscreteTransition, u, np.eye(2)))
    result = infer(g)
    assert result.posteriors["both"].p == pytest.approx((1 / 4 + 1 / 2) / 2)
    assert result.is_exact


@pytest.mark.parametrize(
    ("domain", "prior"),
    [
        (domains.positive, GammaShapeRate(2, 1)),
        (domains.binary, Bernoulli(0.5)),
        (domains.unit_interval, Beta(1, 1)),
    ],
)
def test_a_parameter_that_moves_the_mean_is_not_taken_for_noise(domain, prior):
    @define_factor_node(type=Stochastic, interfaces=["out", "x", "drift"], domains={"drift": domain})
    def step(x, drift):
        return NormalMeanVariance(x + drift, 1.0)

    @define_message_update_rule(step, "out", m=["x", "drift"])
    def forwards(x: UnivariateNormal, drift: ScalarPointMass) -> NormalMeanVariance:
        return NormalMeanVariance(x.mean + drift.value, x.variance + 1)

    g = Model()
    drift = g.add("drift", type(prior), *prior.params)
    g.add("second", step, g.add("first", step, g.add("start", NormalMeanVariance, 0, 1), drift), drift)
    posteriors = infer(g).posteriors
    assert posteriors["first"].variance == pytest.approx(2 + prior.variance)
    with pytest.raises(ModelError, match="depend on each other"):
        posteriors["second"]
