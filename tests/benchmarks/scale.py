"""How time and memory grow with a model's size: `python tests/benchmarks/scale.py [WORD]`.

Ten times the size should cost at most twelve times as much. Model building and the free energy are included.
"""

import gc
import sys
import time
import tracemalloc

import models
import numpy as np
from threadpoolctl import threadpool_limits

from mprules import Model, infer
from stdrules import ManyPlus, NormalMeanVariance


def chain(n):
    g = Model()
    x = g.add("start", NormalMeanVariance, 0.0, 1.0)
    for t, y in enumerate(np.sin(np.arange(n)).tolist()):
        x = g.add(f"x{t}", NormalMeanVariance, x, 0.5)
        g.add(f"y{t}", NormalMeanVariance, x, 1.0, observed=y)
    return infer(g, free_energy=True)


def neighbours(n):
    g = Model()
    hub = g.add("hub", NormalMeanVariance, 0.0, 1.0)
    for i, y in enumerate(np.sin(np.arange(n)).tolist()):
        g.add(f"y{i}", NormalMeanVariance, g.add(f"x{i}", NormalMeanVariance, hub, 0.5), 1.0, observed=y)
    return infer(g, free_energy=True)


def large_sum(n):
    g = Model()
    terms = [g.add(f"x{i}", NormalMeanVariance, 0.0, 1.0 + i) for i in range(n)]
    g.add("y", NormalMeanVariance, g.add("total", ManyPlus, terms), 1.0, observed=3.0)
    return infer(g, free_energy=True)


def seconds(job, *arguments):
    times = []
    while len(times) < 2 or sum(times) < 2:
        gc.collect()
        start = time.perf_counter()
        job(*arguments)
        times.append(time.perf_counter() - start)
    return min(times)


def peak_bytes(job, *arguments):
    gc.collect()
    tracemalloc.start()
    result = job(*arguments)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak, result


def plate_memory(rng):
    jobs = {
        "normal, N=1000000": (models.normal, [rng.normal(size=1_000_000)]),
        "mixture, N=100000": (models.mixture, models.mixture_data(rng, 100_000, 2, 3)),
        "smoother, T=100000": (models.smoother, models.state_space_data(rng, 100_000, 2)),
        "hmm, T=100000": (models.hmm, models.hmm_data(rng, 100_000, 3)),
        "regression, N=100000, d=20": (models.regression, models.regression_data(rng, 100_000, 20)),
    }
    print("\n| plate | peak, MB | peak / (data + posteriors) |\n|---|---|---|")
    for name, (job, arguments) in jobs.items():
        peak, result = peak_bytes(job, *arguments)
        arrays = [*arguments, *(param for posterior in result.posteriors.values() for param in posterior.params)]
        print(f"| {name} | {peak / 1e6:.0f} | {peak / sum(np.asarray(each).nbytes for each in arrays):.1f} |")


def main(word=""):
    print("| unrolled model | n | seconds | MB | time against n/10 | memory against n/10 |\n" + "|---" * 6 + "|")
    for job, n in [(large_sum, 10_000), (chain, 100_000), (neighbours, 100_000)]:
        if word in job.__name__:
            (small, large), (few, many) = zip(
                *[(seconds(job, k), peak_bytes(job, k)[0]) for k in (n // 10, n)], strict=True
            )
            cells = [job.__name__, n, f"{large:.2f}", f"{many / 1e6:.0f}", f"{large / small:.1f}", f"{many / few:.1f}"]
            print(f"| {' | '.join(map(str, cells))} |", flush=True)
    if word in "plates":
        plate_memory(np.random.default_rng(0))


if __name__ == "__main__":
    with threadpool_limits(1):
        main(*sys.argv[1:])
