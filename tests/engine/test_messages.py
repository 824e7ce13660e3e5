"""What `messages` shows on the edges of plates, chains and nodes that dropped out."""

import numpy as np
import pytest
from scipy import stats

from mprules import Model, infer
from stdrules import NormalMeanVariance


@pytest.mark.parametrize("size", [1, 2, 5])
def test_the_log_scale_of_a_plates_message_is_the_integral_of_its_likelihood(size):
    y = np.linspace(-1.0, 2.0, size)
    g = Model()
    x = g.add("x", NormalMeanVariance, 0.0, 3.0)
    with g.plate(size):
        g.add("y", NormalMeanVariance, x, 1.0, observed=y)
    likelihood = infer(g).messages("x")[0].to_node
    assert (likelihood.mean, likelihood.variance) == pytest.approx((y.mean(), 1 / size))
    assert likelihood.logscale == pytest.approx(stats.norm(y.mean()).logpdf(y).sum() + np.log(2 * np.pi / size) / 2)


def test_a_node_that_dropped_out_hears_the_posterior_and_sends_only_its_prediction():
    g = Model()
    x = g.add("x", NormalMeanVariance, 0.0, 1.0)
    g.add("y", NormalMeanVariance, x, 1.0, observed=2.0)
    g.add("z", NormalMeanVariance, x, 3.0)
    result = infer(g)
    on_input, (on_output,) = result.messages("x")[2], result.messages("z")
    assert (on_input.node, on_input.interface) == ("z", "mean")
    assert (on_input.to_node.mean, on_input.to_node.variance) == pytest.approx((1.0, 0.5))
    assert (on_output.to_variable.mean, on_output.to_variable.variance) == pytest.approx((1.0, 3.5))
    assert not on_input.to_variable.is_proper and not on_output.to_node.is_proper


def test_a_chain_tells_its_start_what_the_observations_say():
    g = Model()
    start = g.add("start", NormalMeanVariance, 0.0, 1.0)
    with g.plate(2) as t:
        x = g.add("x", NormalMeanVariance, t.previous("x", start=start), 1.0)
        g.add("y", NormalMeanVariance, x, 1.0, observed=[np.nan, 4.0])
    (link,) = (edge for edge in infer(g).messages("start") if edge.interface == "previous")
    assert link.node == "previous(x)"
    assert (link.to_variable.mean, link.to_variable.variance) == pytest.approx((4.0, 3.0))
