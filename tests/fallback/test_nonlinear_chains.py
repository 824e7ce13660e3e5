"""Function nodes in chains and streams, against filterpy and against filters on a grid."""

import numpy as np
import pytest
from filterpy.kalman import ExtendedKalmanFilter, MerweScaledSigmaPoints, UnscentedKalmanFilter
from scipy import stats

from mprules import Model, Stream, infer
from stdrules import Linearisation, MvNormalMeanCovariance, NormalMeanVariance, Poisson, Unscented

DT, Q, R, START = 0.1, np.diag([1e-3, 1e-2]), np.diag([0.02, 0.05]), (np.array([1.2, 0.0]), 0.1 * np.eye(2))
SIGMA = {"alpha": 0.8, "beta": 2.0, "kappa": 1.0}


def swing(x):
    return np.array([x[0] + DT * x[1], x[1] - 9.81 * DT * np.sin(x[0]) - 0.11 * x[1]])


def position(x):
    return np.array([np.sin(x[0]), -np.cos(x[0])])


def pendulum(n):
    rng, x, states = np.random.default_rng(0), START[0], []
    for _ in range(n):
        states.append(x := rng.multivariate_normal(swing(x), Q))
    return np.array(states), np.array([rng.multivariate_normal(position(each), R) for each in states])


def extended(ys):
    kf = ExtendedKalmanFilter(2, 2)
    (kf.x, kf.P), kf.Q, kf.R = START, Q, R
    for y in ys:
        kf.F, ahead = np.array([[1, DT], [-9.81 * DT * np.cos(kf.x[0]), 0.89]]), swing(kf.x)
        kf.predict()
        kf.x = ahead
        kf.update(y, lambda x: np.array([[np.cos(x[0]), 0], [np.sin(x[0]), 0]]), position)
        yield kf.x, kf.P, stats.multivariate_normal.logpdf(kf.y, cov=kf.S)


def unscented_filter():
    kf = UnscentedKalmanFilter(2, 2, DT, position, lambda x, dt: swing(x), MerweScaledSigmaPoints(2, **SIGMA))
    (kf.x, kf.P), kf.Q, kf.R = START, Q, R
    return kf


def unscented(ys):
    kf = unscented_filter()
    for y in ys:
        kf.predict()
        kf.sigmas_f = kf.points_fn.sigma_points(kf.x, kf.P)  # filterpy's own points would leave out the process noise.
        kf.update(y)
        yield kf.x, kf.P, stats.multivariate_normal.logpdf(kf.y, cov=kf.S)


def step(g, before, algorithm, observed):
    x = g.add("x", MvNormalMeanCovariance, g.add("ahead", swing, before, algorithm=algorithm), Q)
    g.add("y", MvNormalMeanCovariance, g.add("seen", position, x, algorithm=algorithm), R, observed=observed)


def chain(ys, algorithm):
    g = Model()
    start = g.add("start", MvNormalMeanCovariance, *START)
    with g.plate(len(ys)) as t:
        step(g, t.previous("x", start=start), algorithm, ys)
    return g


FILTERS = pytest.mark.parametrize(("algorithm", "peer"), [(Linearisation(), extended), (Unscented(**SIGMA), unscented)])


@FILTERS
def test_a_stream_is_filterpys_filter(algorithm, peer):
    ys, g = pendulum(40)[1], Model()
    step(g, g.add("before", MvNormalMeanCovariance, *START), algorithm, ...)
    for posteriors, (mean, covariance, _) in zip(Stream(g, feedback={"before": "x"}).run(ys), peer(ys), strict=True):
        np.testing.assert_allclose(posteriors["x"].mean, mean, atol=1e-8)
        np.testing.assert_allclose(posteriors["x"].covariance, covariance, atol=1e-8)


@FILTERS
def test_a_chain_ends_at_the_filter_and_has_its_evidence(algorithm, peer):
    ys = pendulum(40)[1]
    means, covariances, log_likelihoods = zip(*peer(ys), strict=True)
    result = infer(chain(ys, algorithm))
    np.testing.assert_allclose(result.posteriors["x"].mean[-1], means[-1], atol=1e-8)
    np.testing.assert_allclose(result.posteriors["x"].covariance[-1], covariances[-1], atol=1e-8)
    assert result.log_evidence == pytest.approx(sum(log_likelihoods), abs=1e-6)
    assert result.iterations == 1 and not result.is_exact


def test_an_unscented_chain_is_filterpys_smoother():
    ys = pendulum(40)[1]
    means, covariances, _ = map(np.array, zip(*unscented(ys), strict=True))
    smoothed, spread, _ = unscented_filter().rts_smoother(means, covariances)
    posterior = infer(chain(ys, Unscented(**SIGMA))).posteriors["x"]
    np.testing.assert_allclose(posterior.mean, smoothed, atol=1e-8)
    np.testing.assert_allclose(posterior.covariance, spread, atol=1e-8)


@pytest.mark.parametrize("algorithm", [None, Unscented()])
def test_a_chain_tracks_the_pendulum_through_gaps_and_forecasts(algorithm):
    states, ys = pendulum(25)
    ys[[5, 6, -3, -2, -1]] = np.nan
    result = infer(chain(ys, algorithm))
    posterior = result.posteriors["x"]
    assert result.iterations < 10 and np.all(abs(posterior.mean - states) < 4 * posterior.std)
    assert np.all(posterior.std[:-3, 0] < 0.1)


def smoothed_on_grid(x, start, transition, likelihoods):
    """Means, standard deviations and the log evidence."""
    forward, log_evidence, p = [], 0.0, start / start.sum()
    transition = transition * (x[1] - x[0])
    for likelihood in likelihoods:
        p = likelihood * (transition @ p)
        log_evidence += np.log(p.sum())
        forward.append(p := p / p.sum())
    backward, marginals = np.ones_like(x), []
    for p, likelihood in zip(forward[::-1], likelihoods[::-1], strict=True):
        marginals.insert(0, p * backward / (p @ backward))
        backward = transition.T @ (likelihood * backward) / backward.sum()
    mean = np.array(marginals) @ x
    return mean, np.sqrt(np.array(marginals) @ x**2 - mean**2), log_evidence


def walk(n, drift, node, draw):
    rng, x, path = np.random.default_rng(1), 0.0, []
    for _ in range(n):
        path.append(x := drift(x) + 0.1**0.5 * rng.normal())
    ys, g = draw(rng, np.array(path)), Model()
    start = g.add("start", NormalMeanVariance, 0.0, 1.0)
    with g.plate(n) as t:
        g.add("y", *node(g.add("x", NormalMeanVariance, drift(t.previous("x", start=start)), 0.1)), observed=ys)
    return g, ys


WALKS = {
    "stochastic volatility": (
        lambda x: 0.95 * x,
        lambda x: (NormalMeanVariance, 0.0, np.exp(x)),
        lambda x: stats.norm(0, np.exp(x / 2)),
    ),
    "counts": (lambda x: 0.95 * x, lambda x: (Poisson, 3 * np.exp(x)), lambda x: stats.poisson(3 * np.exp(x))),
    "nonlinear drift": (
        lambda x: x - 0.3 * np.sin(x),
        lambda x: (NormalMeanVariance, x, 0.2),
        lambda x: stats.norm(x, 0.2**0.5),
    ),
}


def errors_on_walk(name, n):
    drift, node, observation = WALKS[name]
    g, ys = walk(n, drift, node, lambda rng, path: observation(path).rvs(random_state=rng))
    x = np.linspace(-8, 8, 401)
    density = getattr(observation(x), "pmf" if name == "counts" else "pdf")
    transition = stats.norm.pdf(x[:, None], drift(x), 0.1**0.5)
    mean, sd, log_evidence = smoothed_on_grid(x, stats.norm.pdf(x), transition, density(ys[:, None]))
    result = infer(g)
    posterior = result.posteriors["x"]
    return (
        max(abs(posterior.mean - mean) / sd),
        max(abs(posterior.std / sd - 1)),
        abs(result.log_evidence - log_evidence),
    )


@pytest.mark.parametrize("name", WALKS)
def test_a_walk_agrees_with_smoothing_on_a_grid(name):
    of_mean, of_spread, of_evidence = errors_on_walk(name, 40)
    # Through a function, a chain's forward message is matched before the later evidence is known.
    assert of_mean < (0.1 if name == "nonlinear drift" else 0.02) and of_spread < 0.03 and of_evidence < 0.05
