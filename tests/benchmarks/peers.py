"""The same jobs in other Python libraries. Each returns what the benchmark compares with ours."""

import numpy as np
from bayespy import nodes
from bayespy.inference import VB
from filterpy.kalman import KalmanFilter
from hmmlearn.hmm import CategoricalHMM
from hmmlearn.vhmm import VariationalCategoricalHMM
from models import ITERATIONS
from scipy.special import log_ndtr
from sklearn.linear_model import BayesianRidge
from sklearn.mixture import BayesianGaussianMixture
from statsmodels.tsa.statespace.kalman_smoother import SMOOTHER_STATE, SMOOTHER_STATE_COV, KalmanSmoother


def _update(observed, *latent, repeat=ITERATIONS):
    VB(observed, *latent).update(*latent, repeat=repeat, tol=-np.inf, verbose=False)


def bayespy_normal(y):
    mu, tau = nodes.GaussianARD(0, 0.01), nodes.Gamma(1, 1)
    observed = nodes.GaussianARD(mu, tau, plates=y.shape)
    observed.observe(y)
    _update(observed, mu, tau)
    return np.array([mu.get_moments()[0], tau.get_moments()[0]])


def bayespy_mixture(y, guesses):
    k, d = guesses.shape
    weights = nodes.Dirichlet(np.ones(k))
    z = nodes.Categorical(weights, plates=(len(y),))
    means = nodes.Gaussian(np.zeros(d), np.eye(d) / 100, plates=(k,))
    precisions = nodes.Wishart(d + 1, np.eye(d), plates=(k,))
    observed = nodes.Mixture(z, nodes.Gaussian, means, precisions)
    observed.observe(y)
    means.initialize_from_parameters(guesses, np.eye(d))
    _update(observed, z, weights, means, precisions)
    return means.get_moments()[0]


def sklearn_mixture(y, guesses):
    class FromGuesses(BayesianGaussianMixture):
        def _initialize_parameters(self, X, random_state, xp=None):
            nearest = np.argmin((guesses**2).sum(1) - 2 * X @ guesses.T, axis=1)
            self._initialize(X, np.eye(len(guesses))[nearest])

    prior = "dirichlet_distribution"
    model = FromGuesses(n_components=len(guesses), max_iter=ITERATIONS, tol=0, weight_concentration_prior_type=prior)
    return model.fit(y).means_


def bayespy_smoother(y, A, B, Q, R):
    d = len(A)
    x = nodes.GaussianMarkovChain(np.zeros(d), np.linalg.inv(A @ A.T + Q), A, 1 / np.diag(Q), n=len(y))
    observed = nodes.GaussianARD(nodes.SumMultiply("i,i", B[:, None, :], x), 1 / np.diag(R)[:, None])
    observed.observe(y.T)
    x.update()
    return x.get_moments()[0]


def _filterpy(A, B, Q, R):
    kalman = KalmanFilter(len(A), len(B))
    kalman.x, kalman.F, kalman.H, kalman.Q, kalman.R = np.zeros(len(A)), A, B, Q, R
    return kalman


def filterpy_smoother(y, A, B, Q, R):
    kalman = _filterpy(A, B, Q, R)
    return kalman.rts_smoother(*kalman.batch_filter(y)[:2])[0]


def filterpy_stream(y, A, B, Q, R):
    kalman = _filterpy(A, B, Q, R)
    for observed in y:
        kalman.predict()
        kalman.update(observed)
    return kalman.x


def _smoothed(y, A, B, Q, R):
    d = len(A)
    model = KalmanSmoother(len(B), d, design=B, obs_cov=R, transition=A, selection=np.eye(d), state_cov=Q)
    model.bind(np.ascontiguousarray(y))
    model.initialize_known(np.zeros(d), A @ A.T + Q)
    return model.smooth(smoother_output=SMOOTHER_STATE | SMOOTHER_STATE_COV)


def statsmodels_smoother(*arguments):
    return _smoothed(*arguments).smoothed_state.T


def statsmodels_evidence(*arguments):
    return _smoothed(*arguments).llf


def bayespy_hmm(labels, counts):
    k = len(counts)
    A, B = nodes.Dirichlet(counts.T), nodes.Dirichlet(counts.T)
    chain = nodes.CategoricalMarkovChain(np.full(k, 1 / k), A, states=len(labels))
    observed = nodes.Mixture(chain, nodes.Categorical, B)
    observed.observe(labels)
    _update(observed, chain, A, B)
    return _columns(A.get_parameters()[0])


def hmmlearn_hmm(labels, counts):
    k = len(counts)
    model = VariationalCategoricalHMM(k, n_features=k, n_iter=ITERATIONS, tol=-np.inf, init_params="")
    model.startprob_prior_ = model.startprob_posterior_ = np.ones(k)
    model.transmat_prior_ = model.transmat_posterior_ = counts.T
    model.emissionprob_prior_ = model.emissionprob_posterior_ = counts.T
    return _columns(model.fit(labels[:, None]).transmat_posterior_)


def hmmlearn_known_hmm(labels, counts):
    model = CategoricalHMM(len(counts))
    model.startprob_ = np.full(len(counts), 1 / len(counts))
    model.transmat_ = model.emissionprob_ = _columns(counts).T
    return model.predict_proba(labels[:, None])


def _columns(row_counts):
    return row_counts.T / row_counts.sum(1)


def bayespy_regression(X, y):
    w, tau = nodes.GaussianARD(0, 1, shape=X.shape[1:]), nodes.Gamma(1, 1)
    observed = nodes.GaussianARD(nodes.Dot(w, X), tau)
    observed.observe(y)
    _update(observed, w, tau)
    return w.get_moments()[0]


def sklearn_regression(X, y):
    fixed_prior = {"lambda_1": 1e9, "lambda_2": 1e9, "alpha_1": 1, "alpha_2": 1}
    return BayesianRidge(max_iter=ITERATIONS, tol=1e-300, fit_intercept=False, **fixed_prior).fit(X, y).coef_


def numpy_probit_regression(X, y):
    """Parallel expectation propagation, with each cavity found by division."""
    sign, xi, w = np.where(y > 0, 1.0, -1.0), np.zeros(len(y)), np.zeros(len(y))
    covariance, mean = np.eye(X.shape[1]), np.zeros(X.shape[1])
    for _ in range(ITERATIONS + 1):
        spread = ((X @ covariance) * X).sum(1)
        v = 1 / (1 / spread - w)
        m = v * (X @ mean / spread - xi)
        z = sign * m / np.sqrt(1 + v)
        ratio = np.exp(-(z**2) / 2 - log_ndtr(z)) / np.sqrt(2 * np.pi)
        tilted_mean, tilted_variance = m + sign * v * ratio / np.sqrt(1 + v), v - v**2 * ratio * (z + ratio) / (1 + v)
        xi, w = tilted_mean / tilted_variance - m / v, 1 / tilted_variance - 1 / v
        covariance = np.linalg.inv(np.eye(X.shape[1]) + (X.T * w) @ X)
        mean = covariance @ (xi @ X)
    return mean


def numpy_alarms(p, fired):
    a, b, c = p.T
    given_a, overall = 1 - (1 - b) * (1 - c), 1 - (1 - a * b) * (1 - c)
    return a * np.where(fired, given_a / overall, (1 - given_a) / (1 - overall))


def numpy_observed_sum(variances, total):
    return total * variances / variances.sum()


def bayespy_waiting_times(y):
    rate = nodes.Gamma(1, 1)
    observed = nodes.Gamma(1, rate, plates=y.shape)
    observed.observe(y)
    rate.update()
    return rate.get_moments()[0]
