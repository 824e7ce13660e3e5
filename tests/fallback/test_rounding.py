"""Functions whose values lose their digits: probabilities near 0 or 1, and inputs far from zero."""

import numpy as np
import pytest
from scipy import special, stats

from mprules import Model, ModelError, Stochastic, define_factor_node, domains, infer
from stdrules import Bernoulli, Linearisation, NormalMeanVariance


@pytest.mark.parametrize(("mean", "y"), [(30.0, 0), (36.0, 0), (45.0, 0), (-45.0, 1), (-800.0, 1), (800.0, 0)])
def test_a_surprise_through_expit_tilts_the_prior_exponentially(mean, y):
    g = Model()
    g.add("y", Bernoulli, special.expit(g.add("x", NormalMeanVariance, mean, 1.0)), observed=y)
    result = infer(g)
    assert result.posteriors["x"].mean == pytest.approx(mean - np.sign(mean), abs=1e-6)
    assert result.posteriors["x"].variance == pytest.approx(1.0, abs=1e-6)
    assert result.log_evidence == pytest.approx(0.5 - abs(mean), abs=1e-6)


def test_a_surprise_through_ndtr_has_the_probit_evidence():
    g = Model()
    g.add("y", Bernoulli, special.ndtr(g.add("x", NormalMeanVariance, 20.0, 1.0)), observed=0)
    result, z = infer(g), -20 / 2**0.5
    assert result.log_evidence == pytest.approx(special.log_ndtr(z), abs=1e-6)
    assert result.posteriors["x"].mean == pytest.approx(20 - stats.norm.pdf(z) / special.ndtr(z) / 2**0.5, abs=1e-6)


def test_logistic_regression_feels_a_mislabelled_outlier():
    rng = np.random.default_rng(0)
    x = rng.normal(size=1000)
    y = (rng.random(1000) < special.expit(2 * x)).astype(float)
    x[0], y[0] = 40.0, 0.0
    g = Model()
    w = g.add("w", NormalMeanVariance, 0.0, 10.0)
    with g.plate(len(y)) as t:
        g.add("y", Bernoulli, special.expit(t.each(x) * w), observed=y)
    result, grid = infer(g), np.linspace(0, 3, 301)
    logs = stats.norm.logpdf(grid, 0, 10**0.5) + special.log_expit(np.outer(grid, (2 * y - 1) * x)).sum(1)
    assert result.posteriors["w"].mean == pytest.approx(special.softmax(logs) @ grid, abs=1e-4)
    assert result.log_evidence == pytest.approx(special.logsumexp(logs) + np.log(0.01), abs=2e-3)


@pytest.mark.parametrize("form", ["by hand", "complement", "declared"])
def test_a_probability_that_rounds_is_refused_only_where_that_matters(form):
    @define_factor_node(type=Stochastic, interfaces=["out", "x"], domains={"out": domains.binary})
    def coin(x):
        return Bernoulli(special.expit(x))

    def posterior(mean):
        g = Model()
        x = g.add("x", NormalMeanVariance, mean, 1.0)
        if form == "declared":
            g.add("y", coin, x, observed=0)
        elif form == "complement":
            g.add("y", Bernoulli, 1 - special.expit(x), observed=1)
        else:
            g.add("y", Bernoulli, 1 / (1 + np.exp(-x)), observed=0)
        return infer(g, fallback=True).posteriors["x"]

    assert posterior(20.0).mean == pytest.approx(19.0, abs=1e-5)
    with pytest.raises(ModelError, match="rounds to the edge"):
        posterior(45.0)


def test_the_tangent_does_not_depend_on_an_offset():
    g = Model()
    x = g.add("x", NormalMeanVariance, 1e9, 0.01)
    z = g.add("z", lambda x: np.sin(x - 1e9), x, algorithm=Linearisation())
    g.add("y", NormalMeanVariance, z, 0.01, observed=0.1)
    assert infer(g).posteriors["x"].variance == pytest.approx(0.005, rel=1e-5)


@pytest.mark.parametrize("link", [special.expit, lambda x: 1 / (1 + np.exp(-x))])
@pytest.mark.parametrize(("mean", "y"), [(60.0, 1), (-60.0, 0), (900.0, 1), (-900.0, 0)])
def test_a_certain_outcome_is_predicted_and_costs_no_evidence(link, mean, y):
    g = Model()
    g.add("y", Bernoulli, link(g.add("x", NormalMeanVariance, mean, 1.0)), observed=y)
    result = infer(g)
    assert result.predictions["y"].mean == pytest.approx(y, abs=1e-12)
    assert result.log_evidence == pytest.approx(0.0, abs=1e-9)
