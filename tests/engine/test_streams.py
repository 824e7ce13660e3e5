import gc
import itertools
import tracemalloc

import numpy as np
import pytest
from scipy import stats

from mprules import Model, ModelError, Stream, infer
from stdrules import Bernoulli, Beta, GammaShapeRate, NormalMeanPrecision, NormalMeanVariance


def two_sensors():
    g = Model()
    x = g.add("x", NormalMeanVariance, 0.0, 10.0)
    g.add("a", NormalMeanVariance, x, 1.0, observed=...)
    g.add("b", NormalMeanVariance, x, g.data("noise"), observed=...)
    g.add("unrelated", NormalMeanVariance, 0.0, 1.0)
    return g


def walk():
    g = Model()
    x = g.add("x", NormalMeanVariance, g.add("before", NormalMeanVariance, 0.0, 1.0), 0.5)
    g.add("y", NormalMeanVariance, x, 2.0, observed=...)
    return g


def test_only_the_rules_that_are_needed_and_out_of_date_run():
    calls, seen = [], []
    stream = Stream(two_sensors(), callbacks={"after_rule": lambda call: calls.append((call.node, call.target))})
    stream.observe(a=1.0, b=1.0, noise=1.0)
    assert calls == []
    subscription = stream.subscribe("x", seen.append)
    stream.observe(a=2.0)
    assert sorted(calls) == [("a", "mean"), ("b", "mean"), ("x", "out")]
    calls.clear()
    stream.observe(noise=0.5)
    assert calls == [("b", "mean")]
    assert [(q.weighted_mean, q.precision) for q in seen] == [(3, 2.1), (4, 3.1)]
    subscription.cancel()
    stream.observe(a=5.0)
    assert len(seen) == 2 and len(calls) == 1


def test_subscribers_wait_for_all_the_data_that_they_need():
    stream, energies = Stream(two_sensors()), []
    stream.subscribe_free_energy(energies.append)
    stream.observe(a=2.0)
    assert energies == []
    with pytest.raises(ModelError, match="has no value yet"):
        stream.posterior("x")
    stream.observe(b=np.nan, noise=1.0)
    assert energies == pytest.approx([2.2997043514220397])
    assert stream.posterior("b").variance == pytest.approx(1 + 1 / 1.1)


def test_a_filter_is_the_kalman_filter_with_gaps():
    data = [1.0, np.nan, np.nan, -0.5, 2.0, None, 3.0]
    stream, energies = Stream(walk(), feedback={"before": "x"}), []
    stream.subscribe_free_energy(energies.append)
    mean, variance = 0.0, 1.0
    for y, posteriors in zip(data, stream.run(iter(data)), strict=True):
        variance += 0.5
        if y is not None and y == y:
            assert energies[-1] == pytest.approx(-stats.norm(mean, (variance + 2) ** 0.5).logpdf(y))
            mean, variance = (2 * mean + variance * y) / (variance + 2), 2 * variance / (variance + 2)
        assert (posteriors["x"].mean, posteriors["x"].variance) == pytest.approx((mean, variance))


def test_a_variable_can_be_its_own_next_prior_over_batches():
    g = Model()
    p = g.add("p", Beta, 1.0, 1.0)
    with g.plate(3):
        g.add("y", Bernoulli, p, observed=...)
    *_, last = Stream(g, feedback={"p": "p"}).run([[1, 1, 0], [1, np.nan, 0], {"y": [0, 0, 0]}])
    assert last["p"].params == (4, 6)


def test_a_variational_stream_agrees_with_infer():
    g = Model(factorisation="mean-field", init={"tau": GammaShapeRate(1, 1)})
    mu, tau = g.add("mu", NormalMeanVariance, 0.0, 1.0), g.add("tau", GammaShapeRate, 2.0, 2.0)
    g.add("y", NormalMeanPrecision, mu, tau, observed=...)
    stream = Stream(g)
    for y in (1.0, -2.0):
        stream.observe(y=y)
        batch = infer(g, data={"y": y}, free_energy=True)
        assert stream.posterior("mu").params == pytest.approx(batch.posteriors["mu"].params)
        assert stream.free_energy() == pytest.approx(batch.free_energy[-1])


def test_a_filter_runs_in_constant_memory():
    results = Stream(walk(), feedback={"before": "x"}).run(itertools.cycle([1.0, np.nan, -1.0]))
    sizes = []
    tracemalloc.start()
    for _ in range(2):
        for _ in range(3000):
            next(results)
        gc.collect()
        sizes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert sizes[1] - sizes[0] < 8 * 3000  # Less than one pointer a step.


@pytest.mark.parametrize("failing", ["value", "name", "rule callback", "subscriber"])
@pytest.mark.parametrize("refused", [7.0, np.nan])
def test_a_failed_observation_leaves_the_stream_as_it_was(failing, refused):
    armed = []

    def fail(kind):
        def callback(_):
            if armed == [kind]:
                raise RuntimeError(kind)

        return callback

    stream = Stream(walk(), feedback={"before": "x"}, callbacks={"before_rule": fail("rule callback")})
    stream.subscribe("x", fail("subscriber"))
    stream.observe(y=1.0)
    before = stream.posterior("x")
    armed.append(failing)
    with pytest.raises((ModelError, RuntimeError)):
        stream.observe({"value": {"y": np.inf}, "name": {"y": 1.0, "z": 1.0}}.get(failing, {"y": refused}))
    armed.clear()
    assert stream.posterior("x") == before
    stream.observe(y=2.0)
    *_, undisturbed = Stream(walk(), feedback={"before": "x"}).run([1.0, 2.0])
    assert stream.posterior("x") == undisturbed["x"]


def test_data_is_checked_against_every_node_that_reads_it():
    stream = Stream(two_sensors())
    with pytest.raises(ModelError, match="'noise' must be positive"):
        stream.observe(noise=-1.0)
    with pytest.raises(ModelError, match="'noise' is NaN"):
        stream.observe(noise=np.nan)
    with pytest.raises(ModelError, match="waits for 'a', 'noise'"):
        infer(two_sensors(), data={"b": 1.0})


def test_messages_carry_flags_log_scales_and_annotations():
    def note(call):
        call.annotations["rule"] = call.rule.name

    g = Model()
    x = g.add("x", NormalMeanVariance, 0.0, 1.0)
    g.add("y", NormalMeanVariance, -2 * x, 1.0, observed=1.0)
    prior, likelihood = infer(g, callbacks={"after_rule": note}).messages("x")
    assert (prior.node, prior.interface, likelihood.interface) == ("x", "out", "in")
    message = likelihood.to_variable
    assert (message.mean, message.variance, message.logscale) == pytest.approx((-0.5, 0.25, -np.log(2)))
    assert message.is_clamped and not message.is_initial and message.annotations["rule"]
    assert likelihood.to_node.value == prior.to_variable.value


def test_a_variational_message_is_not_clamped_and_has_no_log_scale():
    g = Model()
    mu, tau = g.add("mu", NormalMeanVariance, 0.0, 1.0), g.add("tau", GammaShapeRate, 2.0, 2.0)
    g.add("y", NormalMeanPrecision, mu, tau, observed=1.0)
    result = infer(g, factorisation="mean-field", init={"tau": GammaShapeRate(1, 1)})
    message = result.messages("mu")[1].to_variable
    assert not message.is_clamped and not message.is_initial
    assert message.logscale is None and message.logscale_reason
    with pytest.raises(ModelError, match="only under belief propagation"):
        result.log_evidence  # noqa: B018


def test_a_filter_does_not_count_an_old_observation_again():
    stream = Stream(two_sensors(), feedback={"x": "x"})
    stream.observe(a=1.0, b=1.0, noise=1.0)
    stream.observe(a=2.0)
    assert stream.posterior("x").precision == pytest.approx(3.1)


def test_looking_at_messages_does_not_iterate():
    g = Model(factorisation="mean-field", init={"tau": GammaShapeRate(1, 1)})
    mu, tau = g.add("mu", NormalMeanVariance, 0.0, 1.0), g.add("tau", GammaShapeRate, 2.0, 2.0)
    g.add("y", NormalMeanPrecision, mu, tau, observed=...)
    stream = Stream(g, iterations=1)
    stream.observe(y=3.0)
    assert stream.messages("mu")[0].to_variable.variance == 1
    assert stream.free_energy() > 0
    assert stream.posterior("mu").params == (3, 2)


def test_a_stream_keeps_the_model_as_it_was():
    g = walk()
    stream = Stream(g)
    g.add("later", NormalMeanVariance, g["x"], 1.0, observed=9.0)
    stream.observe(y=np.nan)
    assert stream.posterior("x").mean == 0


def test_a_failed_observation_leaves_an_iterating_stream_as_it_was():
    g = Model(factorisation="mean-field", init={"tau": GammaShapeRate(1, 1)})
    mu, tau = g.add("mu", NormalMeanVariance, 0.0, 1.0), g.add("tau", GammaShapeRate, 2.0, 1.0)
    g.add("y", NormalMeanPrecision, mu, tau, observed=...)
    stream = Stream(g)
    stream.observe(y=1.0)
    before = stream.posterior("mu"), stream.posterior("tau")
    with stream.subscribe("mu", lambda _: 1 / 0), pytest.raises(ZeroDivisionError):
        stream.observe(y=50.0)
    assert (stream.posterior("mu"), stream.posterior("tau")) == before
