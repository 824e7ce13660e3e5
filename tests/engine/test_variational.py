"""Iterations: variational updates, loops, convergence and missing data."""

import numpy as np
import pytest
from scipy import stats
from support.repeats import repeat

from mprules import (
    ConvergenceWarning,
    Model,
    Stochastic,
    check_rules,
    define_factor_node,
    define_message_update_rule,
    domains,
    infer,
)
from mprules.distributions import PointMass
from stdrules import (
    Categorical,
    Dirichlet,
    GammaShapeRate,
    MvNormalMeanCovariance,
    NormalMeanPrecision,
    NormalMeanVariance,
    NormalMixture,
    Poisson,
    Probit,
    SoftDot,
)

VAGUE = NormalMeanVariance(0.0, 100.0)


def unknown_mean_and_precision(y, plated=True):
    g = Model(factorisation="mean-field", init={"tau": GammaShapeRate(1, 1)})
    mu, tau = g.add("mu", NormalMeanVariance, 0.0, 10.0), g.add("tau", GammaShapeRate, 2.0, 2.0)
    for t in repeat(g, len(y), plated):
        t.add("y", NormalMeanPrecision, mu, tau, observed=t.data(y))
    return g


@pytest.mark.parametrize("seed", range(30))
def test_variational_updates_never_raise_the_free_energy(seed):
    rng, g = np.random.default_rng(seed), Model()
    precisions = [g.add(f"tau{i}", GammaShapeRate, *rng.uniform(1, 3, 2)) for i in range(2)]
    xs = [g.add("x0", NormalMeanVariance, 0.0, 4.0)]
    for i in range(1, 6):
        xs.append(g.add(f"x{i}", NormalMeanPrecision, xs[rng.integers(i)], precisions[rng.integers(2)]))
    for i, x in enumerate(xs):
        g.add(f"y{i}", NormalMeanPrecision, x, precisions[rng.integers(2)], observed=3 * rng.normal())
    gain = g.add("gain", NormalMeanVariance, 1.0, 1.0)
    g.add("product", SoftDot, gain, xs[-1], 2.0, observed=rng.normal())
    labels = rng.integers(3, size=len(xs))
    blocks = [[x for x, label in zip(xs, labels, strict=True) if label == block] for block in range(3)]
    init = dict.fromkeys([*xs, gain], NormalMeanVariance(1.0, 1.0)) | dict.fromkeys(precisions, GammaShapeRate(1, 1))
    energies = infer(g, factorisation=[*blocks, *precisions], init=init, iterations=15, free_energy=True).free_energy
    assert len(energies) == 15
    assert np.diff(energies).max() < 1e-10
    assert energies[-1] < energies[0]


def test_mean_field_on_a_normal_pair_has_the_right_means_and_the_conditional_variances():
    g = Model()
    a = g.add("a", NormalMeanVariance, 0.0, 1.0)
    g.add("y", NormalMeanVariance, g.add("b", NormalMeanVariance, a, 1.0), 1.0, observed=3.0)
    result = infer(g, factorisation="mean-field", init={"a": VAGUE})
    moments = [(p.mean, p.variance) for p in result.posteriors.values()]
    np.testing.assert_allclose(moments, [(1, 0.5), (2, 0.5)], rtol=1e-8)
    assert result.converged and not result.is_exact


def test_a_node_can_have_a_factorisation_of_its_own():
    g = Model()
    a = g.add("a", NormalMeanVariance, 0.0, 1.0)
    b = g.add("b", NormalMeanVariance, a, 1.0, factorisation="mean-field")
    g.add("y", NormalMeanVariance, b, 1.0, observed=3.0)
    assert infer(g, init={"b": VAGUE}).posteriors["a"].variance == pytest.approx(0.5)


@pytest.mark.parametrize("plated", [False, True])
def test_a_missing_observation_drops_out_and_is_predicted(plated):
    complete = infer(unknown_mean_and_precision([1.0, 3.0, 2.5]), free_energy=True)
    result = infer(unknown_mean_and_precision([1.0, np.nan, 3.0, None, 2.5], plated), free_energy=True)
    mu, tau = complete.posteriors.values()
    assert result.posteriors["mu"].params == pytest.approx(mu.params)
    assert result.posteriors["tau"].params == pytest.approx(tau.params)
    assert result.free_energy[-1] == pytest.approx(complete.free_energy[-1])
    prediction = result.predictions["y"] if plated else result.posteriors["y1"]
    np.testing.assert_allclose(prediction.mean, mu.mean)
    np.testing.assert_allclose(prediction.variance, mu.variance + tau.rate / (tau.shape - 1))


def test_the_switch_of_a_missing_observation_drops_out_with_it():
    g = Model()
    s = g.add("s", Dirichlet, [1.0, 1.0])
    with g.plate(4):
        g.add("y", NormalMixture, g.add("z", Categorical, s), [-9.0, 9.0], [1.0, 1.0], observed=[-9, np.nan, 9, 9])
    result = infer(g, factorisation="mean-field", init={"s": Dirichlet([1, 1])})
    np.testing.assert_allclose(result.posteriors["s"].params[0], [2, 3])
    np.testing.assert_allclose(result.posteriors["z"].mean[1], [0.4, 0.6])


def ring(size=3):
    g = Model()
    xs = [g.add(f"x{i}", NormalMeanVariance, float(i), 1.0) for i in range(size)]
    for i in range(size):
        g.factor(NormalMeanVariance, xs[i], xs[i - 1], 0.5)
    return g


@pytest.mark.parametrize("damping", [0, 0.6])
@pytest.mark.parametrize("initialised", [["x0"], ["x0", "x2"]])
def test_loopy_belief_propagation_finds_the_exact_means(initialised, damping):
    result = infer(ring(), loops="propagate", init_messages=dict.fromkeys(initialised, VAGUE), damping=damping)
    precision = 7 * np.eye(3) - 2
    np.testing.assert_allclose([p.mean for p in result.posteriors.values()], np.linalg.solve(precision, [0, 1, 2]))
    assert result.has_loops and result.converged


def test_damping_slows_the_messages():
    plain, damped = (
        infer(ring(), loops="propagate", init_messages={"x0": VAGUE}, damping=weight) for weight in (0, 0.9)
    )
    assert damped.iterations > 3 * plain.iterations


@pytest.mark.parametrize("plated", [False, True])
def test_an_initial_message_on_a_tree_changes_nothing(plated):
    g = Model()
    start = g.add("start", NormalMeanVariance, 0.0, 1.0)
    for t in repeat(g, 3, plated):
        x = t.add("x", NormalMeanVariance, t.previous("x", start), 1.0)
        t.add("y", NormalMeanVariance, x, 1.0, observed=t.data([1.0, 2.0, 4.0]))
    result = infer(g, init_messages={x: NormalMeanVariance(50, 0.1), start: VAGUE}, iterations=1)
    assert result.posteriors["start"] == infer(g).posteriors["start"]


def test_running_out_of_iterations_is_said():
    g = unknown_mean_and_precision([1.0, 2.0, 7.0])
    with pytest.warns(ConvergenceWarning, match="after 2 iterations"):
        assert not infer(g, iterations=2, tolerance=1e-12).converged
    assert infer(g, tolerance=1e-2).iterations < infer(g).iterations


@pytest.mark.parametrize("unit", [1e-9, 1e9])
def test_convergence_does_not_depend_on_units(unit):
    def means(unit):
        g = Model()
        a = g.add("a", NormalMeanVariance, 0.0, unit**2)
        g.add("y", NormalMeanVariance, g.add("b", NormalMeanVariance, a, unit**2), unit**2, observed=3 * unit)
        return infer(g, factorisation="mean-field", init={"a": NormalMeanVariance(0, unit**2)}).posteriors["a"].mean

    assert means(unit) == pytest.approx(unit, rel=1e-8, abs=0)


def test_one_probit_site_matches_the_moments_exactly():
    g = Model()
    g.add("y", Probit, g.add("x", NormalMeanVariance, 0.0, 1.0), observed=1)
    posterior, exact = infer(g).posteriors["x"], stats.skewnorm(1)
    assert (posterior.mean, posterior.variance) == pytest.approx((exact.mean(), exact.var()))


def test_reading_a_result_does_not_move_it():
    X, calls, g = np.array([[1.0, 0.0], [1.0, 1.0], [1.0, 3.0]]), [], Model()
    w, tau = g.add("w", MvNormalMeanCovariance, [0, 0], np.eye(2)), g.add("tau", GammaShapeRate, 1.0, 1.0)
    with g.plate(3) as t:
        g.add("y", NormalMeanPrecision, t.each(X) @ w + 1, tau, observed=[1, 5, 2])
    options = {"factorisation": "mean-field", "init": {"tau": GammaShapeRate(1, 1)}, "iterations": 2}
    result = infer(g, free_energy=True, callbacks={"after_rule": calls.append}, **options)
    np.testing.assert_allclose(result.predictions["y"].mean, X @ result.posteriors["w"].mean + 1)
    assert sum(result.free_energy_shares.values()) == pytest.approx(result.free_energy[-1])
    assert sum(call.target == "precision" for call in calls) == 2


def test_swinging_messages_are_damped_without_being_asked():
    rng, g = np.random.default_rng(0), Model()
    X = 3 + rng.normal(size=(200, 5))
    w = g.add("w", MvNormalMeanCovariance, np.zeros(5), 100 * np.eye(5))
    with g.plate(200) as t:
        g.add("y", Probit, t.each(X) @ w, observed=np.ones(200))
    with pytest.warns(ConvergenceWarning):
        infer(g, damping=0, iterations=300, tolerance=1e-10)
    result = infer(g)
    assert result.converged
    np.testing.assert_allclose(result.posteriors["w"].mean, infer(g, damping=0.8).posteriors["w"].mean, rtol=1e-7)


def test_initial_marginals_start_a_loop():
    expected = infer(ring(), loops="propagate", init_messages={"x0": VAGUE}).posteriors["x1"].params
    assert infer(ring(), loops="propagate", init={"x0": VAGUE}).posteriors["x1"].params == pytest.approx(expected)


def test_a_mixtures_rule_towards_one_member_need_not_read_the_others():
    domain_of = {"out": domains.count, "switch": domains.one_hot, "rates": domains.positive}

    @define_factor_node(type=Stochastic, interfaces=["out", "switch", "rates..."], domains=domain_of)
    def poisson_mixture(switch, rates):
        return Poisson(np.dot(switch, rates))

    @define_message_update_rule(poisson_mixture, "rates[k]", q=["out", "switch"])
    def towards_rate(out: PointMass, switch: PointMass | Categorical, *, k: int) -> GammaShapeRate:
        return GammaShapeRate(1 + switch.mean[k] * out.value, switch.mean[k])

    assert check_rules(poisson_mixture, static=True) == []
    g = Model()
    g.add("y", poisson_mixture, [0, 1], [g.add(name, GammaShapeRate, 2.0, 1.0) for name in "ab"], observed=5)
    assert [each.params for each in infer(g, factorisation="mean-field").posteriors.values()] == [(2, 1), (7, 2)]
