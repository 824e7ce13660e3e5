"""A compiled chain gives what Python gives, whatever its rules do."""

import itertools
import math
import subprocess
import sys
import warnings
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np
import pytest
from scipy import special

from mprules import DefaultAlgorithm, Model, Stochastic, Stream, define_factor_node, define_message_update_rule, infer
from mprules.distributions import ContradictionError, PointMass, UnivariateNormal
from mprules.engine.batch import compiled_loop
from mprules.tracing import kernel
from stdrules import (
    Bernoulli,
    Categorical,
    DirichletCollection,
    DiscreteTransition,
    GammaShapeRate,
    Linearisation,
    MvNormalMeanCovariance,
    NormalMeanPrecision,
    NormalMeanVariance,
    Unscented,
    Wishart,
)
from stdrules import MvNormalMeanPrecision as ByPrecision

STEPS = 150


@pytest.fixture(autouse=True)
def compile_early(monkeypatch):
    monkeypatch.setattr(compiled_loop, "FEWEST_STEPS", 20)


def interpreted(model, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(compiled_loop, "FEWEST_STEPS", math.inf)
        result = infer(model, **options)
    assert not any(sweep.compiled_steps for sweep in result.sweeps)
    return result


def assert_same(model, moments=("mean", "variance"), share=0.7, **options):
    found, expected = infer(model, **options), interpreted(model, **options)
    assert found.sweeps
    for sweep in found.sweeps:
        assert sweep.compiled_steps >= share * sweep.steps, sweep
    for name, moment in itertools.product(expected.posteriors, moments):
        if hasattr(expected.posteriors[name], moment):
            ours, theirs = (getattr(each.posteriors[name], moment) for each in (found, expected))
            np.testing.assert_allclose(ours, theirs, rtol=1e-10, atol=1e-11)
    return found


def state_space(d, seed=0, gaps=0.0, varying=False, steps=STEPS):
    rng, g = np.random.default_rng(seed), Model()
    y = rng.normal(size=(steps, 2))
    y[rng.random(steps) < gaps] = np.nan
    A = rng.normal(size=(steps, d, d)) / np.sqrt(d)
    start = g.add("start", MvNormalMeanCovariance, np.zeros(d), np.eye(d))
    with g.plate(steps) as t:
        mean = (t.each(A) if varying else A[0]) @ t.previous("x", start=start)
        x = g.add("x", MvNormalMeanCovariance, mean, np.diag(rng.uniform(0.1, 1, d)))
        g.add("y", MvNormalMeanCovariance, rng.normal(size=(2, d)) @ x, np.eye(2), observed=y)
    return g


@pytest.mark.parametrize(
    ("d", "gaps", "varying"),
    [(1, 0, False), (2, 0.4, True), (3, 0, True), (4, 0, False), (7, 0.4, True), (13, 0, False)],
)
def test_smoothers(d, gaps, varying):
    assert_same(state_space(d, d, gaps, varying), ("mean", "covariance"))


def test_each_iteration_reads_its_own_marginals():
    g, y = Model(), np.random.default_rng(0).normal(size=(STEPS, 3))
    precision = g.add("precision", Wishart, 5, np.eye(3))
    with g.plate(STEPS) as t:
        x = g.add("x", ByPrecision, 0.9 * t.previous("x", start=np.zeros(3)), precision)
        g.add("y", MvNormalMeanCovariance, x, np.eye(3), observed=y)
    assert_same(g, factorisation=[["precision"]], init={"precision": Wishart(5, np.eye(3))}, iterations=3)


def hidden_markov(transition, emission, labels, start=None):
    g, k = Model(), len(emission[0])
    table = g.add("table", DirichletCollection, 1 + 5 * np.eye(k)) if transition is None else transition
    first = g.add("first", *(start or (Categorical, np.full(k, 1 / k))))
    with g.plate(len(labels)) as t:
        s = g.add("s", DiscreteTransition, t.previous("s", start=first), table)
        g.add("y", DiscreteTransition, s, emission, observed=labels)
    return g


@pytest.mark.parametrize("k", [2, 10, 20])
def test_hidden_markov_models(k):
    rng = np.random.default_rng(k)
    labels = np.where(rng.random(STEPS) < 0.3, np.nan, rng.integers(4, size=STEPS))
    model = hidden_markov(None, rng.dirichlet(np.ones(4), k).T, labels, (Bernoulli, 0.3) if k == 2 else None)
    init = {"table": DirichletCollection(1 + 5 * np.eye(k))}
    assert_same(model, factorisation=[["table"]], init=init, iterations=2)


@pytest.mark.parametrize("is_binary", [True, False])
def test_a_chain_whose_states_are_partly_observed(is_binary):
    rng, g = np.random.default_rng(0), Model()
    seen = np.where(rng.random(600) < 0.2, rng.integers(2, size=600), np.nan)
    start = g.add("start", Bernoulli, 0.5) if is_binary else g.add("start", Categorical, [0.5, 0.5])
    with g.plate(2) as k:
        mean, rises = k.each([0, 1]), k.each([0.2, 0.7])
    with g.plate(len(seen)) as t:
        before = t.previous("z", start=start)
        node = (Bernoulli, rises[before]) if is_binary else (DiscreteTransition, before, [[0.8, 0.3], [0.2, 0.7]])
        g.add("y", NormalMeanVariance, mean[g.add("z", *node, observed=seen)], 1, observed=rng.normal(size=600))
    assert_same(g, moments=["mean"], share=0.9)


def test_a_class_too_faint_for_a_float_comes_back():
    labels = np.repeat([0, 1], [400, 401])
    result = assert_same(hidden_markov(np.eye(2), [[0.99, 0.01], [0.01, 0.99]], labels), ("log_probabilities",))
    np.testing.assert_allclose(result.posteriors["s"].mean, np.tile([0.01, 0.99], (801, 1)), rtol=1e-9)


def test_a_late_contradiction_raises_as_in_python():
    model = hidden_markov(np.eye(2), np.eye(2), np.repeat([0, 1], [100, 100]))
    with pytest.raises(ContradictionError) as compiled:
        infer(model)
    with pytest.raises(ContradictionError) as plain:
        interpreted(model)
    assert str(compiled.value) == str(plain.value)


@dataclass(frozen=True)
class Gain(DefaultAlgorithm):
    gain: float = 1.0


def chain_through(function, y=None, gain=1.0):
    """x = N(function(mean of the last x, gain), 1 + its variance), observed in noise. Backwards it says a constant."""

    @define_factor_node(type=Stochastic, interfaces=["out", "in"], algorithm=Gain)
    def link(in_):
        return NormalMeanVariance(in_, 1.0)

    @define_message_update_rule(link, "out", m=["in"])
    def forwards(x: UnivariateNormal | PointMass, *, algorithm) -> NormalMeanVariance:
        return NormalMeanVariance(function(x.mean * algorithm.gain), 1 + x.variance)

    @define_message_update_rule(link, "in", m=["out"])
    def backwards(out: UnivariateNormal) -> NormalMeanVariance:
        return NormalMeanVariance(0.0, 100.0)

    g, y = Model(), 2 * np.random.default_rng(0).normal(size=STEPS) if y is None else y
    with g.plate(len(y)) as t:
        x = g.add("x", link, t.previous("x", start=0.5), algorithm=Gain(gain))
        g.add("y", NormalMeanVariance, x, 1.0, observed=y)
    return g


def forward_sweep(result):
    return next(sweep for sweep in result.sweeps if sweep.forward)


def assert_same_means(model):
    found = infer(model)
    np.testing.assert_allclose(found.posteriors["x"].mean, interpreted(model).posteriors["x"].mean, rtol=1e-11)
    return forward_sweep(found)


def filled_in_place(x):
    a = np.zeros(3)
    view = a[1:]
    view[0] = x
    a += 1
    return float(view @ np.array([x, 2.0], dtype=float)) / 9


def swallowing(x):
    try:
        return 0.1 * int(x)
    except TypeError:
        return 0.0


def underflowing(x):
    with np.errstate(under="raise"):
        try:
            return np.exp(-400 * abs(x))
        except FloatingPointError:
            return 1.0


class Limiter:
    def limited(self, x):
        return min(x, 1.0) if isinstance(x, float) else x


TRACEABLE = {
    "branch": lambda x: 0.5 * x if x > 0 else -0.1 * x,
    "builtins": lambda x: max(min(x, 1.0), -1.0) + abs(x) / 4,
    "math": lambda x: math.tanh(x) + math.exp(-(float(x) ** 2)) + math.log(2 + math.sin(x)),
    "special": lambda x: special.expit(x) + special.log_ndtr(x) / 9,
    "arrays": filled_in_place,
    "masks": lambda x: np.where(np.array([x, -x]) > 0.3, x, 0.1).sum(),
    "type": lambda x: 0.5 * x if isinstance(x, float) else x.missing,
    "type in a method": Limiter().limited,
    "isscalar": lambda x: min(x, 1.0) if np.isscalar(x) else x,
    "ndarray": lambda x: (np.minimum(a, 1.0) if isinstance(a := x * np.ones(2), np.ndarray) else a)[0],
    "type of a setting": lambda x, top=1.0: min(x, top) if type(top) is float else x,
}


@pytest.mark.parametrize("name", TRACEABLE)
def test_an_authors_rule_is_compiled(name):
    sweep = assert_same_means(chain_through(TRACEABLE[name]))
    assert sweep.compiled_steps > STEPS / 2, sweep


def is_same(a, b):
    return a is b


UNTRACEABLE = {
    "whole number": lambda x: 0.1 * round(x),
    "hashes": lambda x: {0.0: 1.0}.get(x, 0.5),
    "gamma": lambda x: 1 / math.gamma(2 + abs(x)),
    "numpy.interp": lambda x: np.interp(x, [0, 1], [1, 2]),
    "into text": lambda x: float(f"{x}") / 2,
    "TypeError": lambda x: x % 2,
    "a value's type": lambda x: 1.0 if type(x) is float and x > 1 else 0.0,
    "is True": lambda x: 1.0 if (x > 1) is True else 0.0,
    "may test `is": lambda x, yes=True: 1.0 if (x > 1) is yes else 0.0,
    "between two values": lambda x: 1.0 if is_same(x > 1, x < -1) else 0.0,
    "to raise": underflowing,
    "turns a value": swallowing,
}


@pytest.mark.parametrize("name", UNTRACEABLE)
def test_a_value_that_leaks_leaves_the_rule_to_python(name):
    sweep = assert_same_means(chain_through(UNTRACEABLE[name]))
    assert not sweep.compiled_steps
    assert "the rule forwards" in sweep.reason
    assert name in sweep.reason or "plain float" in sweep.reason


def test_a_kernel_that_disagrees_is_not_used():
    sweep = assert_same_means(chain_through(lambda x: x / 2 if hasattr(x, "__mod__") else x / 3))
    assert not sweep.compiled_steps
    assert "differs" in sweep.reason and "the rule forwards" in sweep.reason


def test_a_rule_with_too_many_paths_is_named():
    def staircase(x):
        return sum(0.01 for step in np.linspace(-2, 2, 40).tolist() if x > step)

    sweep = assert_same_means(chain_through(staircase, np.random.default_rng(0).uniform(-3, 3, 400)))
    assert "the rule forwards" in sweep.reason and "paths" in sweep.reason


def test_rules_with_state_or_random_numbers_are_not_compiled():
    calls, rng = [], np.random.default_rng(0)
    for function in (
        lambda x: calls.append(None) or (x if len(calls) < 100 else 0.0),
        lambda x: 0.0 if rng.random() < 0.01 else x,
        lambda x: 0.0 if np.random.random() < 0.01 else x,
    ):
        sweep = forward_sweep(infer(chain_through(function)))
        assert not sweep.compiled_steps
        assert "state" in sweep.reason


def test_a_generator_made_inside_a_rule_is_not_taken_for_a_constant():
    sweep = forward_sweep(infer(chain_through(lambda x: 0.0 if np.random.default_rng().random() < 0.01 else x)))
    assert not sweep.compiled_steps
    assert "random" in sweep.reason


def test_a_branch_that_warns_does_so_every_time():
    def warning(x):
        if x > 50:
            warnings.warn("too high", stacklevel=1)
        return 0.0

    y = np.where(np.arange(STEPS) % 5 == 2, 1000.0, 0.0)
    with pytest.warns(UserWarning, match="too high") as caught:
        assert forward_sweep(infer(chain_through(warning, y))).compiled_steps > STEPS / 2
    assert len(caught) == np.count_nonzero(y)


def test_state_that_changes_on_a_rare_branch_is_seen():
    factor, y = [1.0], np.ones(STEPS)
    y[100] = 1000

    def latch(x):
        if x > 100:
            factor[0] = 0.0
        return factor[0] * x

    result = infer(chain_through(latch, y))
    assert 0 < forward_sweep(result).compiled_steps < 102
    assert result.posteriors["x"].mean[-2] < 0.7  # With the factor at 1 it would be near 1.


def test_one_kernel_serves_every_value_of_a_closure_or_an_algorithm():
    setting = {}
    sizes = set()
    for setting["factor"], gain in [(0.0, 1.0), (1.0, 0.0), (0.5, 1.0), (0.5, -0.7)]:
        assert assert_same_means(chain_through(lambda x: setting["factor"] * x, gain=gain)).compiled_steps
        sizes.add(len(kernel._programs))
    assert len(sizes) == 1


@pytest.mark.parametrize(
    ("function", "error"),
    [
        (lambda x: 0 * math.sqrt(50 - x), ValueError),
        (lambda x: 0 * math.exp(2 * x), OverflowError),
        (lambda x: 0 / (x < 50), ZeroDivisionError),
        (lambda x: 0 * np.log(50 - x), RuntimeWarning),
    ],
)
@pytest.mark.filterwarnings("error")
def test_errors_come_out_as_in_python(function, error):
    y = np.ones(STEPS)
    y[100] = 1000
    with pytest.raises(error) as raised:
        infer(chain_through(function, y))
    assert any(entry.name == "_interpret" for entry in raised.traceback)


def test_callbacks_see_every_call():
    calls = []
    result = infer(state_space(2), callbacks={"before_rule": calls.append})
    assert len(calls) >= 4 * (STEPS - 2)
    assert all("callbacks" in sweep.reason for sweep in result.sweeps)


@pytest.mark.slow
def test_llvm_is_loaded_only_to_compile():
    script = """
import sys, numpy as np, mprules, stdrules, mprules.audit.checking
def walk(n):
    g = mprules.Model()
    with g.plate(n) as t:
        x = g.add("x", stdrules.NormalMeanVariance, t.previous("x", start=0.0), 1.0)
        g.add("y", stdrules.NormalMeanVariance, x, 1.0, observed=np.ones(n))
    mprules.infer(g)
    print("llvmlite" in sys.modules)
walk(100), walk(1000)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["False", "True"]


def pendulum(x):
    return np.array([x[0] + 0.1 * x[1], 0.9 * x[1] - 0.1 * math.sin(x[0])], dtype=float)


@pytest.mark.parametrize("algorithm", [Linearisation(), Unscented()])
def test_extended_and_unscented_smoothers(algorithm):
    g, rng = Model(), np.random.default_rng(0)
    start = g.add("start", MvNormalMeanCovariance, np.zeros(2), np.eye(2))
    with g.plate(STEPS) as t:
        moved = g.add("moved", pendulum, t.previous("x", start=start), algorithm=algorithm)
        x = g.add("x", MvNormalMeanCovariance, moved, 0.1 * np.eye(2))
        g.add("y", MvNormalMeanCovariance, x, np.eye(2), observed=rng.normal(size=(STEPS, 2)))
    found, expected = infer(g), interpreted(g)
    assert all(sweep.compiled_steps > STEPS - 10 for sweep in found.sweeps)
    # A central difference magnifies the last bit of a sine by 1e5.
    np.testing.assert_allclose(found.posteriors["x"].mean, expected.posteriors["x"].mean, atol=1e-9)


@pytest.mark.parametrize(("sequences", "length"), [(60, 4), (3, 70)])
def test_sequences_with_starts_of_their_own(sequences, length):
    g, rng = Model(), np.random.default_rng(0)
    y = np.where(rng.random((sequences, length, 1)) < 0.2, np.nan, rng.normal(size=(sequences, length, 3)))
    with g.plate(sequences) as s:
        start = g.add("start", MvNormalMeanCovariance, s.each(rng.normal(size=(sequences, 3))), np.eye(3))
        with g.plate(length) as t:
            x = g.add("x", MvNormalMeanCovariance, 0.8 * t.previous("x", start=start), np.eye(3))
            g.add("y", MvNormalMeanCovariance, x, np.eye(3), observed=y)
    assert_same(g)


def test_a_trace_is_kept_only_while_shared_values_take_its_branches():
    @define_factor_node(type=Stochastic, interfaces=["out", "in", "gain"])
    def link(in_, gain):
        return NormalMeanVariance(in_, 1.0)

    @define_message_update_rule(link, "out", m=["in"], q=["gain"])
    def forwards(x: UnivariateNormal | PointMass, gain: PointMass) -> NormalMeanVariance:
        return NormalMeanVariance(x.mean * (math.sqrt(gain.value) if gain.value > 0 else -0.5), 1.0)

    @define_message_update_rule(link, "in", m=["out"], q=["gain"])
    def backwards(out: UnivariateNormal, gain: PointMass) -> NormalMeanVariance:
        return NormalMeanVariance(0.1 * round(gain.value), 100.0)

    g = Model()
    gain = g.data("gain")
    with g.plate(STEPS) as t:
        x = g.add("x", link, t.previous("x", start=0.5), gain)
        g.add("y", NormalMeanVariance, x, 1.0, observed=np.sin(np.arange(STEPS)))
    stream = Stream(g)
    for value in (0.25, 0.0, 1.0, 2.0, -1.0, 0.5):
        stream.observe(gain=value)
        expected = interpreted(g, data={"gain": value}).posteriors["x"].mean
        np.testing.assert_allclose(stream.posterior("x").mean, expected, rtol=1e-12)


def test_lost_digits_are_noticed_as_in_python():
    """A vague start meets nearly collinear data, so the run is repeated by elimination, which has no sweeps."""
    g, rng = Model(), np.random.default_rng(0)
    start = g.add("start", MvNormalMeanCovariance, np.zeros(3), 1e12 * np.eye(3))
    rows = np.c_[np.ones(STEPS), 1e4 + np.arange(STEPS), rng.normal(size=STEPS)]
    with g.plate(STEPS) as t:
        x = g.add("x", MvNormalMeanCovariance, t.previous("x", start=start), 1e-12 * np.eye(3))
        g.add("y", NormalMeanVariance, t.each(rows) @ x, 1.0, observed=rows @ [5.0, 2.0, -1.0])
    result = infer(g)
    assert not result.sweeps
    np.testing.assert_allclose(result.posteriors["x"].mean[-1], [5.0, 2.0, -1.0], atol=1e-4)


@pytest.mark.parametrize("shape", [(STEPS,), (5, 3)])
def test_a_sum_in_a_step_with_gaps(shape):
    """Its terms travel as a group, whose members differ in kind from element to element."""
    y = np.random.default_rng(0).normal(size=shape)
    y[..., 1] = y[0] = np.nan

    def walk(is_sum):
        g = Model()
        start = g.add("start", MvNormalMeanCovariance, np.zeros(3), np.eye(3))
        with ExitStack() as plates:
            *_, t = (plates.enter_context(g.plate(size)) for size in shape)
            mean = 0.5 * t.previous("x", start=start)
            if is_sum:
                x = g.add("x", mean + g.add("e", MvNormalMeanCovariance, np.zeros(3), np.eye(3)))
            else:
                x = g.add("x", MvNormalMeanCovariance, mean, np.eye(3))
            g.add("y", NormalMeanVariance, np.array([1.0, 2.0, 0.0]) @ x, 1.0, observed=y)
        return infer(g).posteriors["x"].mean

    np.testing.assert_allclose(walk(True), walk(False), atol=1e-12)


def test_a_chain_that_is_too_short_for_one_sweep_compiles_in_a_run_that_iterates():
    def walk(precision):
        g = Model()
        tau = g.add("tau", GammaShapeRate, 2, 1) if precision is None else precision
        with g.plate(12) as t:
            x = g.add("x", NormalMeanPrecision, t.previous("x", start=0.0), tau)
            g.add("y", NormalMeanVariance, x, 1.0, observed=np.sin(np.arange(12)))
        return g

    assert not any(sweep.compiled_steps for sweep in infer(walk(2.0)).sweeps)
    assert_same(walk(None), factorisation=[["tau"]], iterations=5)
