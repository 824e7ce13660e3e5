"""The gallery's models beside their peers: `python tests/benchmarks/gallery.py [PAGE ...]`. Needs the `test` extra.

Each job runs the page's own model, on its data and then on that data repeated. A time is the least processor time of a
few runs with one BLAS thread, model building included. The page runs first, so its chains are compiled already. Methods
that iterate get ten iterations, and BayesPy's start where it needs one; "unaided" has our automatic start in its place.
BayesPy updates node by node, with no lower bound. The other peers mostly give point estimates, by methods of their own,
so their answers differ more. `topics.py` times latent Dirichlet allocation, and `indexing.py` times ratings.
"""

import logging
import sys
import time
import warnings
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import statsmodels.api as sm
from threadpoolctl import threadpool_limits

sys.path.insert(0, str(Path(__file__).parents[1]))
from support import bayespy_models as bayespy
from support import gallery_answers as answers
from support.pages import ROOT, run_here, script_as_markdown

from mprules import infer
from stdrules import Categorical, Dirichlet, GammaShapeRate, MatrixNormal, MvNormalMeanCovariance, NormalMeanVariance

ITERATIONS = 10
SECONDS_PER_TIMING = 0.4
RNG = np.random.default_rng(0)


def repeated(times, *arrays):
    return [np.concatenate([each] * times) for each in arrays]


def fitted(model, init=None):
    return infer(model, iterations=ITERATIONS, init=init, progress=False).posteriors


def against_bayespy(size, model, name, peer, init=None, peer_name=None):
    """A job whose answer is one variable's mean. `model` and `peer` build what is run."""
    return (
        size,
        lambda: fitted(model(), init)[name].mean,
        "BayesPy",
        lambda: peer().iterate(ITERATIONS).mean(peer_name or name),
        *([lambda: fitted(model())] if init else []),
    )


def random_intercepts(page, times):
    X, y = repeated(times, page.X, page.y)
    data = X, y, 11 * times, np.arange(len(y)) // 20
    size = f"{len(y)} rows, {11 * times} groups"
    return against_bayespy(size, lambda: page.random_intercepts(*data), "w", lambda: bayespy.random_intercepts(*data))


def random_intercepts_settled(page, times):
    """An iteration of BayesPy's is cheaper, but it takes the slopes and the intercepts in turn, and so needs more."""
    data = page.X, page.y.to_numpy(), 11, np.arange(len(page.y)) // 20
    w = page.result.posteriors["w"]

    def theirs():
        fit = bayespy.random_intercepts(*data)
        for _ in range(1000):
            if (abs(fit.iterate(ITERATIONS).mean("w") - w.mean) < 0.25 * w.std).all():
                break
        return fit.mean("w")

    size = "220 rows, until BayesPy is within 0.25 sd"
    return size, lambda: infer(page.random_intercepts(*data)).posteriors["w"].mean, "BayesPy", theirs


def relevance(page, times):
    data = repeated(times, page.X, page.y)
    return against_bayespy(f"{len(data[1])} rows", lambda: page.relevance(*data), "w", lambda: bayespy.relevance(*data))


def clinical_trial(page, times):
    cases, patients = page.outcomes["stroke"], page.patients
    cases, patients = repeated(times, cases, patients) if times > 1 else (cases, patients)
    arms = len(cases) if times > 1 else page.arms
    return (
        f"{len(cases)} arms, 2 models",
        lambda: [infer(model(arms, cases, patients)).log_evidence for model in (page.no_effect, page.an_effect)],
        "BayesPy",
        lambda: [bayespy.trial(cases, patients, risks).iterate(1).lower_bound() for risks in (1, len(cases))],
    )


def low_rank(model, name, table, is_seen, rank):
    start = RNG.normal(size=(table.shape[1], rank))
    init = {name: MvNormalMeanCovariance(start, np.eye(rank)), "tau": GammaShapeRate(1e-3, 1e-3)}
    size = f"{len(table)} by {table.shape[1]}"
    return against_bayespy(size, model, name, lambda: bayespy.low_rank(table, is_seen, start), init, "columns")


def pca(page, times):
    (Y,) = repeated(times, page.Y)
    return low_rank(lambda: page.pca(Y, 2), "w", Y, True, 2)


def matrix_factorisation(page, times):
    table, is_seen = repeated(times, page.table, page.is_seen)
    return low_rank(lambda: page.matrix_factorisation(*is_seen.nonzero(), table[is_seen], 3), "v", table, is_seen, 3)


def gaussian_mixture(page, times):
    Y, labels = repeated(times, page.iris.data, page.iris.target)
    model, peer = lambda: page.gaussian_mixture(Y, 3), lambda: bayespy.gaussian_mixture(Y, 3, labels)
    return against_bayespy(f"{len(Y)} points", model, "mean", peer, {"z": Categorical(np.eye(3)[labels])})


def gaussian_mixture_of_twenty(page, times):
    labels = RNG.integers(20, size=500 * times)
    Y = RNG.normal(4 * RNG.normal(size=(20, 2))[labels])
    model, peer = lambda: page.gaussian_mixture(Y, 20), lambda: bayespy.gaussian_mixture(Y, 20, labels)
    return against_bayespy(f"{len(Y)} points", model, "mean", peer, {"z": Categorical(np.eye(20)[labels])})


def dawid_skene(page, times):
    votes, labels = repeated(times, page.votes, page.majority)
    model, peer = lambda: page.dawid_skene(votes, 3), lambda: bayespy.dawid_skene(votes, 3, labels)
    return against_bayespy(f"{votes.size} votes", model, "confusion", peer, {"truth": Categorical(np.eye(3)[labels])})


def hidden_markov_short(page, times):
    return hidden_markov(page, times, np.s_[:1, :50])


def hidden_markov(page, times, part=...):
    (Y,), variances = repeated(times, page.Y[part]), [30, 300]
    init = {"moves": Dirichlet([1, 1]), "mean": NormalMeanVariance(0, 100), "precision": GammaShapeRate(1, variances)}
    model, peer = lambda: page.hidden_markov(Y, 2), lambda: bayespy.hidden_markov(Y, variances)
    return against_bayespy(f"{len(Y)} sequences of {Y.shape[1]}", model, "moves", peer, init)


def linear_dynamics(page, times):
    (Y,), start, identity = repeated(times, page.Y), RNG.normal(size=(5, 2)), np.eye(2)
    init = {"A": MatrixNormal(0 * identity, identity, identity), "tau": GammaShapeRate(1, 1)}
    init["loading"] = MvNormalMeanCovariance(start, identity)
    model, peer = lambda: page.linear_dynamics(Y, 2), lambda: bayespy.linear_dynamics(Y, start)
    return against_bayespy(f"{len(Y)} steps", model, "A", peer, init)


def trend_and_season_short(page, times):
    return trend_and_season(page, times, np.s_[:60])


def trend_and_season(page, times, part=np.s_[:]):
    y, cycles = repeated(times, page.y[part], page.cycles[part])
    return (
        f"{len(y)} steps",
        lambda: infer(page.trend_and_season(pd.Series(y), cycles)).posteriors["level"].mean,
        "BayesPy",
        lambda: bayespy.trend_and_season(y, cycles).iterate(1).mean("x")[1:, 0],
    )


def logistic_regression(page, times):
    X, y = repeated(times, page.X, page.y)
    return (
        f"{len(y)} rows",
        lambda: fitted(page.logistic_regression(X, y))["w"].mean,
        "statsmodels",
        lambda: sm.Logit(y, X).fit(maxiter=ITERATIONS, tol=0, disp=False).params,
    )


def poisson_regression(page, times):
    X, exposure, counts = repeated(times, page.X, page.population, page.cases)
    return (
        f"{len(X)} rows",
        lambda: fitted(page.poisson_regression(X, exposure, counts))["w"].mean,
        "statsmodels",
        lambda: sm.GLM(counts, X, sm.families.Poisson(), exposure=exposure).fit(maxiter=ITERATIONS, tol=-1).params,
    )


def robust_regression(page, times):
    X, y = repeated(times, page.X, page.y)
    return (
        f"{len(y)} rows",
        lambda: fitted(page.robust_regression(X, y))["w"].mean,
        "statsmodels",
        lambda: sm.RLM(y, X).fit(maxiter=ITERATIONS, tol=0).params,
    )


def autoregression(page, times):
    """Both run until they converge: after ten iterations, mean field has barely left its priors."""
    (y,) = repeated(times, page.y[:-22])
    return (
        f"{len(y)} steps, to convergence",
        lambda: infer(page.autoregression(y, len(y)), progress=False).posteriors["theta"].mean,
        "statsmodels",
        lambda: answers.autoregression_by_likelihood(y, cov_type="none").params[:2],
    )


def volatility(page, times):
    (y,) = repeated(times, page.y)
    return (
        f"{len(y)} steps",
        lambda: fitted(page.volatility(y, len(y)))["z"].mean,
        "dense numpy",
        lambda: answers.volatility_by_ascent(y, ITERATIONS)[0],
    )


def tracker(page, times):
    (echoes,) = repeated(times, np.r_[page.echoes[:30], page.echoes[29::-1]])  # There and back.
    return (
        f"{len(echoes)} steps",
        lambda: infer(page.tracker(echoes)).posteriors["x"].mean,
        "filterpy",
        lambda: answers.unscented_smoother(page, echoes)[0],
    )


def eight_schools(page, times):
    estimate, error = repeated(times, page.estimate, page.error)

    def on_a_grid():
        tau = np.arange(0.05, 50, 0.1)
        weights = 1 / (error**2 + tau[:, None] ** 2)
        precision, pull = 1 / 25 + weights.sum(1), weights @ estimate
        logs = (np.log(weights).sum(1) - weights @ estimate**2 + pull**2 / precision - np.log(precision)) / 2
        return np.average(tau, weights=np.exp(logs - logs.max()) / (25 + tau**2))

    return (
        f"{len(error)} schools",
        lambda: infer(page.schools(len(error), estimate, error), integrate="tau").posteriors["tau"].mean,
        "numpy",
        on_a_grid,
    )


def asia(page, times):
    return (
        "8 variables",
        lambda: infer(page.chest_clinic()).posteriors["smoker"].p,
        "numpy",
        lambda: answers.asia_by_enumeration()[0],
    )


def hamming(page, times):
    (received,) = repeated(times, page.received)
    return (
        f"{len(received)} words",
        lambda: infer(page.hamming(received, 0.6)).posteriors["bit0"].p,
        "numpy",
        lambda: answers.hamming_by_enumeration(received, 0.6)[:, 0],
    )


def ising(page, times):
    (noisy,) = repeated(times, page.noisy)
    return (
        f"{noisy.size} pixels",
        lambda: fitted(page.ising(noisy))["pixel"].p,
        "numpy Gibbs",
        lambda: answers.ising_by_gibbs(noisy, ITERATIONS),
    )


REPEATS = {
    random_intercepts: 500,
    random_intercepts_settled: None,
    relevance: 200,
    clinical_trial: 50_000,
    pca: 100,
    matrix_factorisation: 50,
    gaussian_mixture: 500,
    gaussian_mixture_of_twenty: None,
    dawid_skene: 100,
    hidden_markov_short: None,
    hidden_markov: 50,
    linear_dynamics: 25,
    trend_and_season_short: None,
    trend_and_season: 20,
    logistic_regression: 100,
    poisson_regression: 300,
    robust_regression: 5000,
    autoregression: 30,
    volatility: 4,
    tracker: 50,
    eight_schools: 1000,
    asia: None,
    hamming: 50,
    ising: 20,
}
"""How often each job's data are repeated for its large size."""


def best_time(function):
    """In milliseconds, with the function's result."""
    times = []
    while sum(times) < SECONDS_PER_TIMING:
        start = time.process_time()
        result = function()
        times.append(time.process_time() - start)
    return 1000 * min(times), result


def main(*names):
    print("| model | size | mprules, ms | unaided, ms | peer | peer, ms | peer / mprules | largest difference |")
    print("|---" * 8 + "|")
    for job in (job for job in REPEATS if job.__name__ in names or not names):
        script = next(each for each in ROOT.glob("gallery/*.py") if job.__name__.startswith(each.stem))
        page = run_here(script_as_markdown(script))
        for times in filter(None, (1, REPEATS[job])):
            size, ours, peer, theirs, *unaided = job(page, times)
            (own, found), (other, expected) = best_time(ours), best_time(theirs)
            cells = [job.__name__, size, f"{own:.1f}", "".join(f"{best_time(each)[0]:.0f}" for each in unaided)]
            cells += [
                peer,
                f"{other:.1f}",
                f"{other / own:.2f}",
                f"{abs(np.ravel(found) - np.ravel(expected)).max():.0e}",
            ]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    logging.disable(logging.WARNING)
    with threadpool_limits(1), TemporaryDirectory() as folder, chdir(folder):
        main(*sys.argv[1:])
