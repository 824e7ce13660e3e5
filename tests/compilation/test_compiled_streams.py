"""A compiled filter cannot be told from one that is not, but for its speed."""

from functools import partial
from types import ModuleType

import numpy as np
import pytest

from mprules import Model, ModelError, Stochastic, Stream, define_factor_node, define_message_update_rule
from mprules.distributions import ContradictionError, UnivariateNormal
from mprules.engine.api.streaming import compiled_filter
from stdrules import (
    Bernoulli,
    Beta,
    Categorical,
    DiscreteTransition,
    MvNormalMeanCovariance,
    MvNormalMeanPrecision,
    NormalMeanVariance,
    Unscented,
)


@pytest.fixture(autouse=True)
def compile_early(monkeypatch):
    monkeypatch.setattr(compiled_filter, "STEPS_BEFORE_COMPILING", 4)


def twins(model, **feedback):
    """A stream that compiles, and one that its callback keeps in Python."""
    return Stream(model, feedback=feedback), Stream(model, feedback=feedback, callbacks={"after_rule": id})


def assert_close(found, expected):
    assert type(found) is type(expected)
    for ours, theirs in zip(found.params, expected.params, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-10, atol=1e-12)


def tracker(d, family=MvNormalMeanCovariance):
    rng, g = np.random.default_rng(d), Model()
    before = g.add("before", family, np.zeros(d), np.eye(d))
    x = g.add("x", MvNormalMeanCovariance, rng.normal(size=(d, d)) / d @ before, np.eye(d))
    g.add("y", MvNormalMeanCovariance, rng.normal(size=(2, d)) @ x, np.eye(2), observed=...)
    g.add("z", NormalMeanVariance, np.ones(d) @ x, g.data("noise"), observed=...)
    return g


@pytest.mark.parametrize(
    ("d", "family"), [(2, MvNormalMeanCovariance), (3, MvNormalMeanPrecision), (7, MvNormalMeanCovariance)]
)
def test_gaps_inputs_reads_and_subscribers(d, family):
    rng, streams, heard = np.random.default_rng(0), twins(tracker(d, family), before="x"), ([], [])
    for stream, news in zip(streams, heard, strict=True):
        stream.observe(noise=1.0)
        stream.subscribe("before", news.append)
    for step in range(150):
        data = {"y": rng.normal(size=2), "z": rng.normal(), "noise": rng.uniform(1, 2)}
        data = {name: value for name, value in data.items() if rng.random() < 0.8}
        if step % 50 == 49:
            data["y"] = np.array([1.0, np.nan])
        assert_close(*(next(stream.run([data]))["x"] for stream in streams))
        if step % 13 == 0:
            assert_close(*(stream.posterior("before") for stream in streams))
            assert streams[0].free_energy() == pytest.approx(streams[1].free_energy(), rel=1e-9)
    for found, expected in zip(*heard, strict=True):
        assert_close(found, expected)
    assert streams[0].compiled_steps > 100
    assert streams[1].compiled_steps == 0
    assert "callbacks" in streams[1].why_not_compiled


@pytest.mark.parametrize("kind", [list, tuple, np.array, np.float32, np.int32, np.float16])
def test_whole_numbers_of_any_type_and_posteriors_read_after_each_step(kind):
    rng, streams, heard = np.random.default_rng(0), twins(levels(), before="x"), ([], [])
    for stream, news in zip(streams, heard, strict=True):
        stream.subscribe("x", news.append), stream.subscribe("before", news.append), stream.subscribe("x", news.append)
    for step in range(60):
        y, z = rng.integers(-9, 9, 2).tolist(), int(rng.integers(9))
        streams[0].observe(z=z, y=kind(y))
        streams[1].observe(y=np.array(y, float), z=float(z))
        for name in ("x", "before", "z")[: 3 if step % 20 == 19 else 1]:
            assert_close(*(stream.posterior(name) for stream in streams))
    for found, expected in zip(*heard, strict=True):
        assert_close(found, expected)
    assert streams[0].compiled_steps > 40


def levels():
    g = Model()
    x = g.add("x", MvNormalMeanCovariance, g.add("before", MvNormalMeanCovariance, [0, 0], np.eye(2)), np.eye(2))
    g.add("y", MvNormalMeanCovariance, x, np.eye(2), observed=...)
    g.add("z", NormalMeanVariance, np.ones(2) @ x, 1.0, observed=...)
    return g


def test_a_compiled_step_keeps_its_own_copy_of_the_data():
    streams, buffer = twins(levels(), before="x"), np.zeros(2)
    for step in range(20):
        for stream in streams:
            buffer[:] = step, -step
            stream.observe(z=1, y=buffer)
    buffer[:] = 1e3
    assert streams[0].compiled_steps
    assert streams[0].free_energy() == pytest.approx(streams[1].free_energy(), rel=1e-9)
    assert_close(*(next(stream.run([{"z": 2.0}]))["x"] for stream in streams))


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ({"y": [1.0, np.inf], "z": 1.0}, "infinite"),
        ({"y": [1.0, 1.0], "z": np.inf}, "infinite"),
        ({"y": [1.0], "z": 1.0}, "shape"),
        ({"y": np.ones((1, 2)), "z": 1.0}, "shape"),
        ({"y": 1.0, "z": 1.0}, "shape"),
        ({"y": ["1", "2"], "z": 1.0}, "must be a number"),
        ({"y": np.ones(2, complex), "z": 1.0}, "complex"),
        ({"y": [1.0, 1.0], "w": 1.0}, "does not wait"),
    ],
)
def test_a_compiled_filter_refuses_bad_data(data, cause):
    stream = Stream(levels(), feedback={"before": "x"})
    *_, last = stream.run([{"y": [1.0, 2.0], "z": 3.0}] * 20)
    with pytest.raises(ModelError, match=cause):
        stream.observe(data)
    assert stream.compiled_steps
    assert stream.posterior("x") == last["x"]


def switching(emission):
    g = Model()
    s = g.add("s", DiscreteTransition, g.add("before", Categorical, [0.5, 0.5]), np.eye(2))
    g.add("y", DiscreteTransition, s, emission, observed=...)
    return Stream(g, feedback={"before": "s"})


def test_a_class_too_faint_for_a_float_comes_back():
    stream = switching([[0.99, 0.01], [0.01, 0.99]])
    *_, last = stream.run(np.repeat([0, 1], [400, 401]))
    np.testing.assert_allclose(last["s"].p, [0.01, 0.99], rtol=1e-9)
    assert stream.compiled_steps > 700


def test_counts_add_up():
    g, flips = Model(), np.random.default_rng(0).integers(2, size=100)
    g.add("y", Bernoulli, g.add("p", Beta, 1.0, 1.0), observed=...)
    *_, last = (stream := Stream(g, feedback={"p": "p"})).run(flips)
    assert last["p"].params == (1 + flips.sum(), 101 - flips.sum())
    assert stream.compiled_steps > 80


def test_a_step_that_fails_leaves_no_trace():
    stream = switching(np.eye(2))
    list(stream.run([0] * 20))
    count = stream.compiled_steps
    with pytest.raises(ContradictionError):
        stream.observe(y=1)
    with pytest.raises(ModelError, match="class labels"):
        stream.observe(y=2)
    assert stream.posterior("s").p.tolist() == [1, 0]
    assert 0 < count == stream.compiled_steps


def test_a_subscriber_that_raises_undoes_a_compiled_step():
    compiled, plain = twins(tracker(2), before="x")
    compiled.subscribe("x", lambda x: 1 / (abs(x.mean).max() < 50).item())
    data = [{"y": np.ones(2), "z": 1.0, "noise": 1.0}] * 20
    list(compiled.run(data)), list(plain.run(data))
    with pytest.raises(ZeroDivisionError):
        compiled.observe(y=np.full(2, 1e6), z=1e6)
    assert compiled.compiled_steps
    assert_close(compiled.posterior("x"), plain.posterior("x"))


def test_a_setting_that_changes_between_observations_is_seen():
    setting = {"drift": 0.0}

    @define_factor_node(type=Stochastic, interfaces=["out", "in"])
    def drifting(in_):
        return NormalMeanVariance(in_ + setting["drift"], 1.0)

    @define_message_update_rule(drifting, "out", m=["in"])
    def forwards(x: UnivariateNormal) -> NormalMeanVariance:
        return NormalMeanVariance(x.mean + setting["drift"], x.variance + 1)

    g = Model()
    x = g.add("x", drifting, g.add("before", NormalMeanVariance, 0.0, 1.0))
    g.add("y", NormalMeanVariance, x, 1.0, observed=...)
    streams = twins(g, before="x")
    for step in range(90):
        setting["drift"] = float(step // 30)
        assert_close(*(next(stream.run([1.0]))["x"] for stream in streams))
    assert streams[0].compiled_steps > 40


@pytest.mark.parametrize(
    "change",
    [
        lambda f: setattr(f, "__defaults__", (3.0,)),
        lambda f: setattr(f, "__kwdefaults__", {"b": 3.0}),
        lambda f: f.__kwdefaults__.update(b=3.0),
        lambda f: setattr(f, "__code__", (lambda a, *, b: 3.0).__code__),
    ],
)
def test_a_change_to_a_functions_defaults_or_code_is_seen(change):
    def drift(a=0.0, *, b=0.0):
        return a + b

    g = Model()
    before = g.add("before", NormalMeanVariance, 0.0, 1.0)
    moved = g.add("moved", lambda x: 0 * x + drift(), before, algorithm=Unscented())
    g.add("y", NormalMeanVariance, g.add("x", NormalMeanVariance, moved, 1.0), 1.0, observed=...)
    stream = Stream(g, feedback={"before": "x"})
    list(stream.run([1.0] * 20))
    assert stream.compiled_steps
    change(drift)
    assert next(stream.run([1.0]))["x"].mean == pytest.approx(2.0)


def test_an_extended_filter_sees_its_functions_setting_change():
    pull = [0.5]
    g = Model()
    before = g.add("before", NormalMeanVariance, 0.0, 1.0)
    moved = g.add("moved", lambda x: pull[0] * np.tanh(x), before, algorithm=Unscented())
    g.add("y", NormalMeanVariance, g.add("x", NormalMeanVariance, moved, 0.1), 1.0, observed=...)
    streams = twins(g, before="x")
    for step in range(40):
        pull[0] = 0.5 if step < 20 else -0.5
        assert_close(*(next(stream.run([1.0]))["x"] for stream in streams))
    assert streams[0].compiled_steps > 20


@pytest.mark.parametrize(
    "read",
    [
        lambda module: lambda: getattr(module, "drift"),  # noqa: B009
        lambda module: partial(lambda settings: settings.drift, module),
    ],
)
def test_a_setting_in_a_module_is_seen_however_it_is_reached(read):
    drift = read(module := ModuleType("settings"))

    @define_factor_node(type=Stochastic, interfaces=["out", "in"])
    def forgetting(in_):
        return NormalMeanVariance(drift(), 1.0)

    @define_message_update_rule(forgetting, "out", m=["in"])
    def forwards(x: UnivariateNormal) -> NormalMeanVariance:
        return NormalMeanVariance(drift() + 0 * x.mean, 1.0)

    g = Model()
    x = g.add("x", forgetting, g.add("before", NormalMeanVariance, 0.0, 1.0))
    g.add("y", NormalMeanVariance, x, 1.0, observed=...)
    stream = Stream(g, feedback={"before": "x"})
    for step in range(60):
        module.drift = (0.0, 3.0)[step // 30]
        assert next(stream.run([1.0]))["x"].mean == pytest.approx((1 + module.drift) / 2)
    assert stream.compiled_steps > 30


def test_a_read_that_brings_in_elimination_loses_no_observation():
    """With noise in one of nine states, the free energy may need square roots when the posterior does not."""
    rng, g, d = np.random.default_rng(0), Model(), 9
    A, b, Q = 0.95 * np.linalg.qr(rng.normal(size=(d, d)))[0], rng.normal(size=d), np.diag(0.1 * np.eye(d)[0])
    mean, covariance = np.zeros(d), np.eye(d)
    x = g.add("x", MvNormalMeanCovariance, A @ g.add("before", MvNormalMeanCovariance, mean, covariance), Q)
    g.add("y", MvNormalMeanCovariance, b[None] @ x, np.eye(1), observed=...)
    stream = Stream(g, feedback={"before": "x"})
    for y in np.where(rng.random(40) < 0.3, np.nan, rng.normal(size=40)):
        mean, covariance, surprise = A @ mean, A @ covariance @ A.T + Q, 0.0
        if not np.isnan(y):
            error, variance, cross = y - b @ mean, b @ covariance @ b + 1, covariance @ b
            mean, covariance = mean + cross * error / variance, covariance - np.outer(cross, cross) / variance
            surprise = (np.log(2 * np.pi * variance) + error**2 / variance) / 2
        stream.observe(y=[y])
        np.testing.assert_allclose(stream.posterior("x").mean, mean, atol=1e-10)
        assert stream.free_energy() == pytest.approx(surprise, abs=1e-6)
