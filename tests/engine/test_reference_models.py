"""The ten whole models of the reference, each unrolled and, where it repeats, as a plate."""

import numpy as np
import pytest
from support import reference
from support.repeats import repeat

from mprules import Model, infer
from mprules.distributions import take
from stdrules import (
    AND,
    NOT,
    OR,
    Bernoulli,
    Beta,
    Categorical,
    Dirichlet,
    DirichletCollection,
    DiscreteTransition,
    GammaShapeRate,
    MvNormalMeanCovariance,
    NormalMeanPrecision,
    NormalMeanVariance,
    NormalMixture,
    Probit,
)


def beta_bernoulli(g, plated, y, a, b):
    p = g.add("p", Beta, a, b)
    for t in repeat(g, len(y), plated):
        t.add("y", Bernoulli, p, observed=t.data(y))
    return {}


def normal_mean_precision(g, plated, y, m0, v0, a, b):
    mu, tau = g.add("mu", NormalMeanVariance, m0, v0), g.add("tau", GammaShapeRate, a, b)
    for t in repeat(g, len(y), plated):
        t.add("y", NormalMeanPrecision, mu, tau, observed=t.data(y))
    return {"factorisation": [["mu"], ["tau"]], "init": {"tau": GammaShapeRate(1, 1)}}


def random_walk_smoother(g, plated, y, m0, v0, q, r):
    start = g.add("start", NormalMeanVariance, m0, v0 - q)
    for t in repeat(g, len(y), plated):
        x = t.add("x", NormalMeanVariance, t.previous("x", start), q)
        t.add("y", NormalMeanVariance, x, r, observed=t.data(y))
    return {}


def lgssm_2d(g, plated, y, m0, V0, A, B, Q, R):
    A, B = np.array(A), np.array(B)
    back = np.linalg.inv(A)
    start = g.add("start", MvNormalMeanCovariance, back @ m0, back @ (np.array(V0) - Q) @ back.T)
    for t in repeat(g, len(y), plated):
        x = t.add("x", MvNormalMeanCovariance, mean=A @ t.previous("x", start), covariance=Q)
        t.add("y", MvNormalMeanCovariance, mean=B @ x, covariance=R, observed=t.data(y))
    return {}


def linear_regression_dot(g, plated, X, y, m0, V0, r):
    w = g.add("w", MvNormalMeanCovariance, m0, V0)
    for t in repeat(g, len(y), plated):
        t.add("y", NormalMeanVariance, t.each(X) @ w, r, observed=t.data(y))
    return {}


def axb_regression_loopy(g, plated, x, y, ma, va, mb, vb, r):
    a, b = g.add("a", NormalMeanVariance, ma, va), g.add("b", NormalMeanVariance, mb, vb)
    for t in repeat(g, len(y), plated):
        t.add("y", NormalMeanVariance, t.each(x) * a + b, r, observed=t.data(y))
    return {"init_messages": {"b": NormalMeanVariance(0, 100)}, "loops": "propagate"}


def gaussian_mixture(g, plated, y, alpha, m0, v0, a, b):
    s = g.add("s", Dirichlet, alpha)
    m = [g.add(f"m{k}", NormalMeanVariance, m0[k], v0) for k in range(3)]
    p = [g.add(f"p{k}", GammaShapeRate, a, b) for k in range(3)]
    for t in repeat(g, len(y), plated):
        t.add("y", NormalMixture, switch=t.add("z", Categorical, s), mean=m, precision=p, observed=t.data(y))
    init = {"s": Dirichlet([1, 1, 1])}
    for k in range(3):
        init |= {f"m{k}": NormalMeanVariance(m0[k], 1), f"p{k}": GammaShapeRate(1, 1)}
    return {"factorisation": "mean-field", "init": init}


def hmm(g, plated, y, A0, B0, p0):
    A, B = g.add("A", DirichletCollection, A0), g.add("B", DirichletCollection, B0)
    s0 = g.add("start", Categorical, p0)
    for t in repeat(g, len(y), plated):
        s = t.add("s", DiscreteTransition, t.previous("s", s0), A)
        t.add("y", DiscreteTransition, in_=s, a=B, observed=t.data(np.eye(3)[y]))
    return {"factorisation": [["A"], ["B"]], "init": {"A": DirichletCollection(A0), "B": DirichletCollection(B0)}}


def probit_chain_ep(g, plated, y, m0, v0, q):
    start = g.add("start", NormalMeanVariance, m0, v0 - q)
    for t in repeat(g, len(y), plated):
        t.add("y", Probit, t.add("x", NormalMeanVariance, t.previous("x", start), q), observed=t.data(y))
    return {}


def boolean_network(g, plated, e, pa, pb, pc, pd):
    a, b, c, d = (g.add(name, Bernoulli, p) for name, p in zip("abcd", (pa, pb, pc, pd), strict=True))
    w = g.add("w", OR, g.add("u", AND, a, b), g.add("v", NOT, c))
    g.factor(Bernoulli, g.add("z", AND, w, d), e)
    return {}


MODELS = [
    beta_bernoulli,
    normal_mean_precision,
    random_walk_smoother,
    lgssm_2d,
    linear_regression_dot,
    axb_regression_loopy,
    gaussian_mixture,
    hmm,
    probit_chain_ep,
    boolean_network,
]


def assert_matches(posterior, expected):
    attributes = {"mean": "mean", "var": "variance", "cov": "covariance", "p": "mean"}
    for key in attributes.keys() & expected.keys():
        np.testing.assert_allclose(getattr(posterior, attributes[key]), expected[key], rtol=1e-7, atol=1e-7)
    if "alpha" in expected:
        np.testing.assert_allclose(posterior.params[0], expected["alpha"], rtol=1e-7)


@pytest.mark.parametrize("plated", [False, True], ids=["unrolled", "plate"])
@pytest.mark.parametrize("build", MODELS)
def test_reference_model(build, plated):
    expected = reference.models()[build.__name__]
    g = Model()
    options = build(g, plated, **expected["data"], **expected["parameters"])
    result = infer(g, free_energy=True, **options)
    assert result.converged
    assert result.free_energy[-1] == pytest.approx(expected["free_energy"], abs=1e-7)
    assert sum(result.free_energy_shares.values()) == pytest.approx(expected["free_energy"], abs=1e-7)
    for name, posterior in expected["posteriors"].items():
        if isinstance(posterior, dict):
            assert_matches(result.posteriors["start" if name == "s0" else name], posterior)
            continue
        for i, element in enumerate(posterior):
            found = take(result.posteriors[name], i) if name in result.posteriors else result.posteriors[f"{name}{i}"]
            assert_matches(found, element)
    if expected["method"] == "BP, exact":
        assert result.log_evidence == pytest.approx(-expected["free_energy"], abs=1e-7)
        assert not result.has_loops
