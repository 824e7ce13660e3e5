"""Exact inference on loops, by size: `python tests/benchmarks/loops.py`. Model building is included."""

import time
import tracemalloc

import numpy as np
from threadpoolctl import threadpool_limits

from mprules import Model, infer
from stdrules import Bernoulli, DiscreteTransition, MvNormalMeanCovariance, NormalMeanVariance

RNG = np.random.default_rng(0)


def line(x, y):
    g = Model()
    a, b = g.add("a", NormalMeanVariance, 0, 100), g.add("b", NormalMeanVariance, 0, 100)
    with g.plate(len(y)) as t:
        g.add("y", NormalMeanVariance, a + b * t.each(x), 1, observed=y)
    return infer(g)


def line_as_vector(X, y):
    g = Model()
    w = g.add("w", MvNormalMeanCovariance, np.zeros(2), 100 * np.eye(2))
    with g.plate(len(y)) as t:
        g.add("y", NormalMeanVariance, t.each(X) @ w, 1, observed=y)
    return infer(g)


def forecast(steps):
    g, y = Model(), np.r_[RNG.normal(size=10), np.full(steps, np.nan)]
    with g.plate(len(y)) as t:
        lag = g.add("lag", t.previous("y", start=0))
        g.add("y", NormalMeanVariance, 1.5 * lag - 0.7 * t.previous("lag", start=0), 1, observed=y)
    result = infer(g)
    _ = result.predictions["y"]
    return result


def drifting_walk(steps):
    g = Model()
    drift, start = g.add("drift", NormalMeanVariance, 0, 1), g.add("start", NormalMeanVariance, 0, 1)
    with g.plate(steps) as t:
        x = g.add("x", NormalMeanVariance, t.previous("x", start=start) + drift, 1)
        g.add("y", NormalMeanVariance, x, 1, observed=RNG.normal(size=steps))
    return infer(g)


def grid(cells, variable, link):
    g, side = Model(), round(cells**0.5)
    x = [g.add(f"x{i}", *variable()) for i in range(cells)]
    for i in range(cells):
        for j in [i - 1] * bool(i % side) + [i - side] * (i >= side):
            g.factor(link[0], x[i], x[j], link[1])
    return infer(g, iterations=5)


def normal_grid(cells):
    return grid(cells, lambda: (NormalMeanVariance, RNG.normal(), 1), (NormalMeanVariance, 1))


def binary_grid(cells):
    return grid(cells, lambda: (Bernoulli, RNG.uniform(0.2, 0.8)), (DiscreteTransition, [[0.6, 0.4], [0.4, 0.6]]))


def best_time(function, *arguments):
    times = []
    while sum(times) < 1:
        start = time.perf_counter()
        result = function(*arguments)
        times.append(time.perf_counter() - start)
    return min(times), result


def main():
    for rows in (100_000, 1_000_000):
        x, y = RNG.normal(size=(2, rows))
        loop, vector = best_time(line, x, y)[0], best_time(line_as_vector, np.c_[np.ones(rows), x], y)[0]
        print(f"a + b * x, {rows} rows: {loop * 1e3:.1f} ms, {loop / vector:.1f} times the vector form")
    print("\n| model | size | ms | peak, MB | exact |\n" + "|---" * 5 + "|")
    long, wide = (10_000, 100_000), (100, 10_000)
    for model, sizes in ((forecast, long), (drifting_walk, long), (normal_grid, wide), (binary_grid, wide)):
        for size in sizes:
            seconds, result = best_time(model, size)
            tracemalloc.start()
            model(size)
            peak = tracemalloc.get_traced_memory()[1] / 1e6
            tracemalloc.stop()
            print(f"| {model.__name__} | {size} | {seconds * 1e3:.0f} | {peak:.0f} | {result.is_exact} |", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
