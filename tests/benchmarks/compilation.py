"""Compiled chains and filters against special-purpose code: `python tests/benchmarks/compilation.py [WORD]`.

Needs the `benchmark` extra. Times are processor time with one BLAS thread, model building included, and each is the
best of several turns in which all run. A first call finds no machine code. Loading LLVM is timed apart.
"""

import logging
import math
import sys
import time
import warnings

import inference
import models
import numpy as np
import peers
from threadpoolctl import threadpool_limits

from mprules import Model, Stochastic, define_factor_node, define_message_update_rule, infer
from mprules.distributions import UnivariateNormal
from mprules.engine.batch import compiled_loop
from mprules.tracing import kernel, native, routines
from stdrules import NormalMeanVariance

SECONDS = 1.5


@define_factor_node(type=Stochastic, interfaces=["out", "in"])
def relaxation(x):
    """A third party's node, whose rules are not batched: an Ornstein-Uhlenbeck step."""
    return NormalMeanVariance(math.exp(-0.1) * x, 0.2)


@define_message_update_rule(relaxation, "out", m=["in"])
def forwards(x: UnivariateNormal) -> NormalMeanVariance:
    return NormalMeanVariance(math.exp(-0.1) * x.mean, math.exp(-0.2) * x.variance + 0.2)


@define_message_update_rule(relaxation, "in", m=["out"])
def backwards(out: UnivariateNormal) -> NormalMeanVariance:
    return NormalMeanVariance(math.exp(0.1) * out.mean, math.exp(0.2) * (out.variance + 0.2))


def relaxing(y):
    g = Model()
    start = g.add("start", NormalMeanVariance, 0.0, 1.0)
    with g.plate(len(y)) as t:
        g.add("y", NormalMeanVariance, g.add("x", relaxation, t.previous("x", start=start)), 1.0, observed=y)
    return infer(g).posteriors["x"].mean


def uncompiled_sweep(y):
    fewest, compiled_loop.FEWEST_STEPS = compiled_loop.FEWEST_STEPS, math.inf
    try:
        return relaxing(y)
    finally:
        compiled_loop.FEWEST_STEPS = fewest


def evidence(*data):
    return models.smoother(*data).log_evidence


def jobs(rng):
    smoother, hmm = inference.mean_of("x", models.smoother), inference.mean_of("A", models.hmm)
    sizes = [(10_000, d, 0.3) for d in (2, 3, 4, 6)] + [(10_000, 2, 1e-6), (10_000, 4, 1e-6)]
    for steps, d, noise in [*sizes, (100_000, 2, 0.3), (100_000, 6, 0.3), (5000, 10, 0.3), (5000, 20, 0.3)]:
        name = f"smoother, T={steps}, d={d}" + f", noise {noise}" * (noise < 0.3)
        yield name, smoother, models.state_space_data(rng, steps, d, noise), peers.statsmodels_smoother
    for d in (2, 6, 20):
        data = models.state_space_data(rng, 10_000, d)
        yield f"smoother and evidence, T=10000, d={d}", evidence, data, peers.statsmodels_evidence
    for steps, k in [(10_000, 3), (10_000, 5), (10_000, 10), (100_000, 3)]:
        data = models.hmm_data(rng, steps, k)
        yield f"hmm learnt, T={steps}, K={k}", hmm, data, peers.hmmlearn_hmm
        yield f"hmm known, T={steps}, K={k}", inference.mean_of("s", models.known_hmm), data, peers.hmmlearn_known_hmm
    for d in (2, 6):
        data = models.state_space_data(rng, 10_000, d)
        for calls, ours in ("`run`", inference.stream), ("`observe` and `posterior`", inference.stream_by_calls):
            yield f"stream by {calls}, T=10000, d={d}", ours, data, peers.filterpy_stream
    yield "third party's rule, T=10000", relaxing, [rng.normal(size=10_000)], uncompiled_sweep


def timed(function, *arguments):
    start = time.process_time()
    result = function(*arguments)
    return 1e3 * (time.process_time() - start), result


def forget_machine_code():
    kernel._programs.clear()
    routines._compiled.clear()
    for each in (routines.gatherer, routines.entrywise, routines.multiplier, routines.solver, routines.dispatcher):
        each.cache_clear()


def main(word=""):
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    print(f"Loading LLVM, once in a process: {timed(native.Code, 'define void @f() { ret void }')[0]:.0f} ms\n")
    print("| job | first, ms | repeated, ms | peer | peer, ms | peer / first | peer / repeated | largest difference |")
    print("|---" * 8 + "|")
    for name, ours, arguments, peer in jobs(np.random.default_rng(0)):
        turns, deadline = [], time.process_time() + SECONDS
        while word in name and (len(turns) < 2 or time.process_time() < deadline):
            forget_machine_code()
            times, results = zip(*(timed(each, *arguments) for each in (ours, ours, peer)), strict=True)
            turns.append(times)
        if turns:
            first, repeated, other = np.min(turns, 0)
            cells = [name, f"{first:.1f}", f"{repeated:.1f}", peer.__name__.split("_")[0], f"{other:.1f}"]
            cells += [f"{other / first:.2f}", f"{other / repeated:.2f}", f"{np.abs(results[1] - results[2]).max():.0e}"]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    with threadpool_limits(1):
        main(*sys.argv[1:])
