"""The benchmarks' models and their simulated data."""

import numpy as np

from mprules import Model, Stochastic, define_factor_node, define_message_update_rule, domains, infer
from mprules.distributions import Gamma, PointMass
from stdrules import (
    AND,
    OR,
    Bernoulli,
    Categorical,
    Dirichlet,
    DirichletCollection,
    DiscreteTransition,
    GammaShapeRate,
    MvNormalMeanCovariance,
    NormalMeanPrecision,
    NormalMeanVariance,
    NormalMixture,
    Poisson,
    Probit,
    Wishart,
)

ITERATIONS = 10


def normal(y):
    g = Model()
    mu, tau = g.add("mu", NormalMeanVariance, 0.0, 100.0), g.add("tau", GammaShapeRate, 1.0, 1.0)
    with g.plate(len(y)):
        g.add("y", NormalMeanPrecision, mu, tau, observed=y)
    init = {"tau": GammaShapeRate(1, 1)}
    return infer(g, factorisation="mean-field", init=init, iterations=ITERATIONS, free_energy=True)


def mixture_data(rng, n, d, k):
    """Points round k centres, and a rough guess at each."""
    centres = 6 * rng.standard_normal((k, d))
    return centres[rng.integers(k, size=n)] + rng.standard_normal((n, d)), centres + 0.5 * rng.standard_normal((k, d))


def mixture(y, guesses):
    (k, d), g = guesses.shape, Model()
    weights = g.add("weights", Dirichlet, np.ones(k))
    means = [g.add(f"mean{j}", MvNormalMeanCovariance, np.zeros(d), 100 * np.eye(d)) for j in range(k)]
    precisions = [g.add(f"precision{j}", Wishart, d + 1, np.eye(d)) for j in range(k)]
    with g.plate(len(y)):
        g.add("y", NormalMixture, g.add("z", Categorical, weights), means, precisions, observed=y)
    init = {"weights": Dirichlet(np.ones(k))}
    for j in range(k):
        init |= {f"mean{j}": MvNormalMeanCovariance(guesses[j], np.eye(d)), f"precision{j}": Wishart(d + 1, np.eye(d))}
    return infer(g, factorisation="mean-field", init=init, iterations=ITERATIONS, free_energy=True)


def state_space_data(rng, steps, d, noise=0.3):
    """Observations of a slowly turning state, with the matrices A, B, Q and R."""
    skew = 0.2 * rng.standard_normal((d, d)) / np.sqrt(d)
    A = np.linalg.solve(np.eye(d) - skew + skew.T, np.eye(d) + skew - skew.T)
    B = np.eye(d) + 0.3 * rng.standard_normal((d, d)) / np.sqrt(d)
    x, y = np.zeros(d), rng.standard_normal((steps, d))
    for t in range(steps):
        x = A @ x + np.sqrt(noise) * rng.standard_normal(d)
        y[t] += B @ x
    return y, A, B, noise * np.eye(d), np.eye(d)


def smoother(y, A, B, Q, R):
    g = Model()
    x0 = g.add("x0", MvNormalMeanCovariance, np.zeros(len(A)), np.eye(len(A)))
    with g.plate(len(y)) as t:
        x = g.add("x", MvNormalMeanCovariance, A @ t.previous("x", start=x0), Q)
        g.add("y", MvNormalMeanCovariance, B @ x, R, observed=y)
    return infer(g)


def unrolled_smoother(y, A, B, Q, R):
    g = Model()
    x = g.add("start", MvNormalMeanCovariance, np.zeros(len(A)), np.eye(len(A)))
    for t, observed in enumerate(y):
        x = g.add(f"x{t}", MvNormalMeanCovariance, A @ x, Q)
        g.add(f"y{t}", MvNormalMeanCovariance, B @ x, R, observed=observed)
    posteriors = infer(g).posteriors
    return np.array([posteriors[f"x{t}"].mean for t in range(len(y))])


def hmm_data(rng, steps, k):
    """Labels from a sticky chain seen through noise, and the prior counts of both tables."""
    jumps = np.where(rng.random(steps) < 0.15, rng.integers(k, size=steps), 0)
    noise = np.where(rng.random(steps) < 0.15, rng.integers(k, size=steps), 0)
    return (jumps.cumsum() + noise) % k, 1 + 5 * np.eye(k)


def hmm(labels, counts):
    k, g = len(counts), Model()
    A, B = g.add("A", DirichletCollection, counts), g.add("B", DirichletCollection, counts)
    s0 = g.add("s0", Categorical, np.full(k, 1 / k))
    with g.plate(len(labels)) as t:
        s = g.add("s", DiscreteTransition, t.previous("s", start=s0), A)
        g.add("y", DiscreteTransition, s, B, observed=labels)
    init = dict.fromkeys("AB", DirichletCollection(counts))
    return infer(g, factorisation=[["A"], ["B"]], init=init, iterations=ITERATIONS)


def known_hmm(labels, counts):
    k, g, table = len(counts), Model(), counts / counts.sum(0)
    s0 = g.add("s0", Categorical, np.full(k, 1 / k))
    with g.plate(len(labels)) as t:
        s = g.add("s", DiscreteTransition, t.previous("s", start=s0), table)
        g.add("y", DiscreteTransition, s, table, observed=labels)
    return infer(g)


def regression_data(rng, n, d):
    X = rng.standard_normal((n, d))
    return X, X @ rng.standard_normal(d) / np.sqrt(d) + rng.standard_normal(n)


def _weights(g, d):
    return g.add("w", MvNormalMeanCovariance, np.zeros(d), np.eye(d))


def regression(X, y):
    g = Model()
    w, tau = _weights(g, X.shape[1]), g.add("tau", GammaShapeRate, 1.0, 1.0)
    with g.plate(len(y)) as t:
        g.add("y", NormalMeanPrecision, t.each(X) @ w, tau, observed=y)
    return infer(
        g, factorisation="mean-field", init={"tau": GammaShapeRate(1, 1)}, iterations=ITERATIONS, free_energy=True
    )


def probit_regression(X, y):
    g = Model()
    w = _weights(g, X.shape[1])
    with g.plate(len(y)) as t:
        g.add("y", Probit, t.each(X) @ w, observed=y > 0)
    return infer(g, iterations=ITERATIONS)


def poisson_regression(X, counts):
    g = Model()
    w = _weights(g, X.shape[1])
    with g.plate(len(counts)) as t:
        g.add("y", Poisson, np.exp(t.each(X) @ w), observed=counts)
    return infer(g, iterations=ITERATIONS)


def alarms(p, fired):
    """Each alarm fires if (a and b) or c, with the three priors in a row of p."""
    g = Model()
    with g.plate(len(fired)) as t:
        a, b, c = (g.add(name, Bernoulli, t.each(column)) for name, column in zip("abc", p.T, strict=True))
        g.add("fired", OR, g.add("both", AND, a, b), c, observed=fired)
    return infer(g)


def observed_sum(variances, total):
    g = Model()
    g.add("y", sum(g.add(f"x{i}", NormalMeanVariance, 0.0, v) for i, v in enumerate(variances)), observed=total)
    return infer(g)


@define_factor_node(
    type=Stochastic, interfaces=["out", "rate"], domains=dict.fromkeys(["out", "rate"], domains.positive)
)
def wait(rate):
    """A third party's node: an exponential waiting time."""
    return GammaShapeRate(1.0, rate)


@define_message_update_rule(wait, "rate", m=["out"], batched=True)
def towards_rate(out: PointMass) -> Gamma:
    return GammaShapeRate(2.0, out.value)


def waiting_times(y):
    g = Model()
    rate = g.add("rate", GammaShapeRate, 1.0, 1.0)
    with g.plate(len(y)):
        g.add("y", wait, rate, observed=y)
    return infer(g)
