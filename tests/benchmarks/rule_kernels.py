"""The standard rules, called as the engine calls them, beside the same step written directly in numpy.

Run with `python tests/benchmarks/rule_kernels.py`.
"""

import timeit

import numpy as np
from threadpoolctl import threadpool_limits

from mprules import Group, replace_zero_diagonal
from mprules.distributions import (
    Categorical,
    GammaShapeRate,
    MvNormalMeanCovariance,
    NormalMeanVariance,
    PointMass,
    Wishart,
    linalg,
    prod,
    prod_over_batch,
    unchecked,
)
from stdrules import discrete_transition, mul, normal_mean_precision, normal_mixture
from stdrules import mv_normal_mean_covariance as mv_normal

RNG = np.random.default_rng(0)


def definite(d, n=None):
    root = RNG.normal(size=(d, d) if n is None else (n, d, d))
    return np.asfortranarray(root @ root.mT + np.eye(d))


def vectors(d, n=None):
    return np.asfortranarray(RNG.normal(size=d if n is None else (n, d)))


def inverse(d, n):
    matrices = definite(d, n)
    return lambda: linalg.inverse(matrices), lambda: np.linalg.inv(matrices)


def kalman_step(d, n):
    a, b, q, r = (PointMass(definite(d)) for _ in range(4))
    state, y = MvNormalMeanCovariance(vectors(d, n), definite(d, n)), PointMass(vectors(d, n), batched=n is not None)

    def ours():
        predicted = mv_normal.through_noise(mul.transformed(a, state), q)
        return prod(
            predicted, mul.pulled_back(mv_normal.towards_mean(y, r), b, matrix_correction=replace_zero_diagonal)
        )

    def direct():
        mean, covariance = a.value @ state.mean[..., None], a.value @ state.covariance @ a.value.T + q.value
        cross = b.value @ covariance
        gain = np.linalg.solve(cross @ b.value.T + r.value, cross).mT
        return mean + gain @ (y.value[..., None] - b.value @ mean), covariance - gain @ cross

    return ours, direct


def markov_step(k, n):
    table = PointMass(RNG.dirichlet(np.ones(k), k).T)
    state, evidence = (Categorical(RNG.dirichlet(np.ones(k), n)) for _ in range(2))

    def direct():
        weights = state.p @ table.value.T * evidence.p
        return weights / weights.sum(-1, keepdims=True)

    return lambda: prod(discrete_transition.forwards(state, table).value, evidence), direct


def normal_sweep(_d, n):
    y, mean, precision = PointMass(RNG.normal(size=n), batched=True), NormalMeanVariance(0, 1), GammaShapeRate(2, 1)

    def ours():
        prod_over_batch(normal_mean_precision.around_other(y, precision), n)
        prod_over_batch(normal_mean_precision.towards_precision(y, mean), n)
        return normal_mean_precision.energy(y, mean, precision).sum()

    return ours, lambda: (y.value.sum(), ((y.value - mean.mean) ** 2).sum())


def mixture_sweep(d, n):
    y, prior = PointMass(vectors(d, n), batched=True), Categorical([0.2, 0.3, 0.5])
    means = Group(MvNormalMeanCovariance(vectors(d), definite(d)) for _ in range(3))
    precisions = Group(Wishart(d + 1, definite(d) / d**2) for _ in range(3))

    def ours():
        switch = prod(prior, normal_mixture.towards_switch(y, means, precisions).value)
        for k in range(3):
            prod_over_batch(normal_mixture.towards_vector_mean(y, switch, precisions[k], k=k), n)
            prod_over_batch(normal_mixture.towards_matrix_precision(y, switch, means[k], k=k), n)

    def direct():
        residuals = [y.value.T - mean.mean[:, None] for mean in means]
        logs = np.array([(r * (p.mean @ r)).sum(0) / -2 for r, p in zip(residuals, precisions, strict=True)])
        weights = np.exp(logs - logs.max(0))
        weights /= weights.sum(0)
        return weights @ y.value, [(r * w) @ r.T for r, w in zip(residuals, weights, strict=True)]

    return ours, direct


JOBS = {
    inverse: [(2, None), (4, None), (2, 200), (4, 200), (2, 100_000), (4, 100_000), (10, 10_000)],
    kalman_step: [
        (2, None),
        (4, None),
        (10, None),
        (2, 200),
        (3, 200),
        (4, 200),
        (10, 200),
        (2, 100_000),
        (4, 10_000),
        (10, 10_000),
    ],
    markov_step: [(3, None), (3, 200), (30, 200), (3, 100_000)],
    normal_sweep: [(1, 10), (1, 1_000_000)],
    mixture_sweep: [(2, 100_000), (10, 100_000)],
}


def microseconds(function):
    number = max(1, int(0.01 / timeit.timeit(function, number=1)))
    return min(timeit.repeat(function, number=number, repeat=5)) / number * 1e6


def main():
    print(f"{'job':<15}{'d':>4}{'N':>10}{'ours, us':>12}{'numpy, us':>12}{'ratio':>8}")
    for job, sizes in JOBS.items():
        for d, n in sizes:
            pair = job(d, n)
            with unchecked(), threadpool_limits(1):
                ours, direct = map(microseconds, pair)
            print(f"{job.__name__:<15}{d:>4}{n or '':>10}{ours:>12.1f}{direct:>12.1f}{ours / direct:>8.2f}")


if __name__ == "__main__":
    main()
