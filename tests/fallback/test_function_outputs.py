"""What the readers of a function's output are told of it."""

import numpy as np
import pytest
from scipy import special, stats

from mprules import Model, infer
from stdrules import OR, Bernoulli, NormalMeanVariance, Poisson

U = np.linspace(-9, 9, 4001)
WEIGHTS = special.softmax(-(U**2) / 2)


def hidden_cause(mean, variance):
    g = Model()
    z = g.add("z", Bernoulli, special.expit(g.add("x", NormalMeanVariance, mean, variance)))
    g.add("y", OR, z, g.add("other", Bernoulli, 0.05), observed=1)
    return g


@pytest.mark.parametrize(("mean", "variance"), [(2.0, 9.0), (-6.0, 25.0)])
def test_a_latent_class_has_the_mean_of_its_probability(mean, variance):
    p = WEIGHTS @ special.expit(mean + variance**0.5 * U)
    assert infer(hidden_cause(mean, variance)).posteriors["z"].mean == pytest.approx(p / (0.05 + 0.95 * p), rel=1e-6)


@pytest.mark.parametrize(("mean", "variance"), [(2.0, 9.0), (-6.0, 25.0)])
def test_under_mean_field_a_latent_class_has_the_mean_log_odds(mean, variance):
    found = infer(hidden_cause(mean, variance), factorisation="mean-field").posteriors
    p = special.expit(found["x"].mean)
    assert found["z"].mean == pytest.approx(p / (0.05 + 0.95 * p), rel=1e-4)


@pytest.mark.parametrize(
    ("node", "link", "scipy_family"), [(Poisson, np.exp, stats.poisson), (Bernoulli, special.expit, stats.bernoulli)]
)
@pytest.mark.parametrize("is_one_node", [True, False])
def test_a_covariate_of_zero_gives_a_constant(node, link, scipy_family, is_one_node):
    x, y = np.array([0.0, 1.0]), np.array([1, 1])
    g = Model()
    b = g.add("b", NormalMeanVariance, 0.0, 1.0)
    with g.plate(2) as t:
        mean = g.add("mean", lambda b, x: link(b * x), b, t.each(x)) if is_one_node else link(b * t.each(x))
        g.add("y", node, mean, observed=y)
    result, likelihood = infer(g), scipy_family.pmf(y, link(np.outer(U, x))).prod(1)
    assert result.predictions["y"].mean[0] == pytest.approx(link(0.0))
    assert result.log_evidence == pytest.approx(np.log(WEIGHTS @ likelihood), abs=1e-5)
