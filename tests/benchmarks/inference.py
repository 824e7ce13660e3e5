"""mprules against other libraries on the same jobs: `python tests/benchmarks/inference.py [WORD]`.

Needs the `benchmark` extra. Each time is the best of several runs with one BLAS thread, model building included.
"""

import logging
import sys
import time
import warnings

import models
import numpy as np
import peers
from threadpoolctl import threadpool_limits

from mprules import Model, Stream
from stdrules import MvNormalMeanCovariance


def best_time(function, *arguments, seconds=1.5):
    """The shortest time of the runs that fit in `seconds`, at least two, and the function's result."""
    times, deadline = [], time.perf_counter() + seconds
    while len(times) < 2 or time.perf_counter() < deadline:
        start = time.perf_counter()
        result = function(*arguments)
        times.append(time.perf_counter() - start)
    return min(times), result


def normal(y):
    return np.array([posterior.mean for posterior in models.normal(y).posteriors.values()])


def mixture(y, guesses):
    posteriors = models.mixture(y, guesses).posteriors
    return np.array([posteriors[f"mean{j}"].mean for j in range(len(guesses))])


def mean_of(name, model):
    return lambda *arguments: model(*arguments).posteriors[name].mean


def observed_sum(variances, total):
    return np.array([posterior.mean for posterior in models.observed_sum(variances, total).posteriors.values()])


def _filter(A, B, Q, R):
    g = Model()
    before = g.add("before", MvNormalMeanCovariance, np.zeros(len(A)), np.eye(len(A)))
    x = g.add("x", MvNormalMeanCovariance, A @ before, Q)
    g.add("y", MvNormalMeanCovariance, B @ x, R, observed=...)
    return Stream(g, feedback={"before": "x"})


def stream(y, *matrices):
    for posteriors in _filter(*matrices).run(y):
        last = posteriors["x"]
    return last.mean


def stream_by_calls(y, *matrices):
    online = _filter(*matrices)
    for each in y:
        online.observe(y=each)
        last = online.posterior("x")
    return last.mean


def jobs(rng):
    """Each job's name, our function, its arguments and the peers."""
    smoother, hmm = mean_of("x", models.smoother), mean_of("A", models.hmm)
    smoothers = [peers.filterpy_smoother, peers.statsmodels_smoother]
    mixtures, hmms = [peers.bayespy_mixture, peers.sklearn_mixture], [peers.bayespy_hmm, peers.hmmlearn_hmm]
    for n in (1_000_000, 10):
        yield f"normal, N={n}", normal, [rng.normal(3, 2, n)], [peers.bayespy_normal]
    for n, d, k in [(100_000, 2, 3), (20_000, 10, 5), (30, 2, 3)]:
        yield f"mixture, N={n}, d={d}, K={k}", mixture, models.mixture_data(rng, n, d, k), mixtures
    for steps, d in [(10_000, 2), (100_000, 4), (5000, 10), (1000, 2), (10, 2)]:
        yield f"smoother, T={steps}, d={d}", smoother, models.state_space_data(rng, steps, d), smoothers
    yield (
        "smoother, T=10000, d=2, noise 1e-6",
        smoother,
        models.state_space_data(rng, 10_000, 2, 1e-6),
        smoothers,
    )
    for steps, k in [(10_000, 3), (3000, 10), (10, 3)]:
        yield f"hmm, T={steps}, K={k}", hmm, models.hmm_data(rng, steps, k), hmms
    unrolled = models.state_space_data(rng, 1000, 2)
    yield "unrolled smoother, T=1000, d=2", models.unrolled_smoother, unrolled, [peers.bayespy_smoother]
    for d in (2, 10):
        yield f"stream, T=5000, d={d}", stream, models.state_space_data(rng, 5000, d), [peers.filterpy_stream]
    yield "stream, T=10, d=2", stream, models.state_space_data(rng, 10, 2), [peers.filterpy_stream]
    for n, d in [(100_000, 5), (20_000, 50), (10, 3)]:
        data = models.regression_data(rng, n, d)
        yield (
            f"linear regression, N={n}, d={d}",
            mean_of("w", models.regression),
            data,
            [peers.bayespy_regression, peers.sklearn_regression],
        )
    for n, d in [(100_000, 3), (5000, 20), (10, 3)]:
        data = models.regression_data(rng, n, d)
        yield (
            f"probit regression, N={n}, d={d}",
            mean_of("w", models.probit_regression),
            data,
            [peers.numpy_probit_regression],
        )
    for n in (100_000, 10):
        yield (
            f"logic, N={n}",
            mean_of("a", models.alarms),
            [rng.random((n, 3)), rng.random(n) < 0.5],
            [peers.numpy_alarms],
        )
    for n in (10_000, 10):
        yield f"sum, n={n}", observed_sum, [rng.uniform(1, 2, n), 3.0], [peers.numpy_observed_sum]
    for n in (1_000_000, 10):
        yield (
            f"third party's rule, N={n}",
            mean_of("rate", models.waiting_times),
            [rng.exponential(size=n)],
            [peers.bayespy_waiting_times],
        )


def main(word=""):
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    print("| job | mprules, ms | peer | peer, ms | peer / mprules | largest difference |\n" + "|---" * 6 + "|")
    for name, ours, arguments, others in jobs(np.random.default_rng(0)):
        if word in name:
            own_time, result = best_time(ours, *arguments)
            for peer in others:
                peer_time, expected = best_time(peer, *arguments)
                cells = [name, f"{own_time * 1e3:.1f}", peer.__name__.split("_")[0], f"{peer_time * 1e3:.1f}"]
                cells += [f"{peer_time / own_time:.2f}", f"{np.abs(result - expected).max():.0e}"]
                print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main(*sys.argv[1:])
