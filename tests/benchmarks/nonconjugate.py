"""Poisson regression, whose messages are integrated, against probit regression, whose rules are written.

Run `python tests/benchmarks/nonconjugate.py`. Each time is the least processor time of five runs of ten iterations.
"""

import sys
import time
import timeit

import models
import numpy as np
from threadpoolctl import threadpool_limits

MOST_RATIO = 5


def seconds(model, *data):
    return min(timeit.repeat(lambda: model(*data), timer=time.process_time, number=1, repeat=5))


def main():
    rng, ratios = np.random.default_rng(0), {}
    print("| rows | weights | Poisson, ms | probit, ms | ratio |\n" + "|---" * 5 + "|")
    for n, d in [(100_000, 3), (100_000, 10)]:
        X = rng.standard_normal((n, d))
        predictor = X @ rng.standard_normal(d) / d**0.5
        poisson = seconds(models.poisson_regression, X, rng.poisson(np.exp(predictor)))
        probit = seconds(models.probit_regression, X, predictor + rng.standard_normal(n))
        ratios[n, d] = poisson / probit
        print(f"| {n:,} | {d} | {poisson * 1e3:.0f} | {probit * 1e3:.0f} | {ratios[n, d]:.1f} |", flush=True)
    return max(ratios.values()) > MOST_RATIO


if __name__ == "__main__":
    with threadpool_limits(1):
        sys.exit(main())
