"""Nodes whose noise has fewer dimensions than their output."""

import math

import numpy as np
from scipy import stats
from verification.zoo.twins import twins

from mprules import Stochastic, define_factor_node, domains
from mprules import define_average_energy as energy
from mprules import define_marginal_update_rule as joint
from mprules import define_message_update_rule as message
from mprules.distributions import (
    Gamma,
    GammaShapeRate,
    MultivariateNormal,
    MvNormalMeanCovariance,
    MvNormalWeightedMeanPrecision,
    PointMass,
    prod,
)
from mprules.distributions.constraint import LinearConstraint

STATE = domains.real_vector("p")
Vector, Positive = MultivariateNormal | PointMass, Gamma | PointMass


def companion(theta):
    return np.vstack([theta, np.eye(len(theta))[:-1]])


def first_entry(p, variance):
    return np.diag(np.eye(p)[0]) * variance


def autoregression(x, theta, gamma):
    """As in Podusenko, Kouw and de Vries (2021): the first entry is theta'x plus noise, and the others shift down."""
    return MvNormalMeanCovariance(companion(theta) @ x, first_entry(len(x), 1 / gamma))


AR, SlippedAR = twins(autoregression, Stochastic, y=STATE, x=STATE, theta=STATE, gamma=domains.positive)


def _penalty(theta, gamma):
    """What the uncertainty of theta says about x."""
    return MvNormalWeightedMeanPrecision(0 * theta.mean, gamma.mean * theta.covariance)


def _ahead(x, theta, gamma):
    return x.transformed(companion(theta.mean)).widened(first_entry(len(theta.mean), 1 / gamma.mean))


@message(AR, "y", m=["x"], q=["theta", "gamma"])
def forward(x: MultivariateNormal, theta: Vector, gamma: Positive) -> MultivariateNormal:
    return _ahead(prod(x, _penalty(theta, gamma)), theta, gamma)


@message(SlippedAR, "y", m=["x"], q=["theta", "gamma"])
def wrong_without_the_penalty(x: MultivariateNormal, theta: Vector, gamma: Positive) -> MultivariateNormal:
    return _ahead(x, theta, gamma)


@message(AR, "y", q=["x", "theta", "gamma"])
def mean_field_forward(x: Vector, theta: Vector, gamma: Positive) -> MultivariateNormal:
    return MvNormalMeanCovariance(companion(theta.mean) @ x.mean, first_entry(len(x.mean), 1 / gamma.mean))


@message(SlippedAR, "y", q=["x", "theta", "gamma"])
def wrong_noise_on_every_entry(x: Vector, theta: Vector, gamma: Positive) -> MultivariateNormal:
    return MvNormalMeanCovariance(companion(theta.mean) @ x.mean, np.eye(len(x.mean)) / gamma.mean)


@message(AR, "x", m=["y"], q=["theta", "gamma"])
def backward(y: MultivariateNormal, theta: Vector, gamma: Positive) -> MultivariateNormal:
    widened = y.widened(first_entry(len(theta.mean), 1 / gamma.mean))
    return prod(widened.pulled_back(companion(theta.mean)), _penalty(theta, gamma))


@message(SlippedAR, "x", m=["y"], q=["theta", "gamma"])
def wrong_transposed(y: MultivariateNormal, theta: PointMass, gamma: Positive) -> MultivariateNormal:
    return y.widened(first_entry(len(theta.mean), 1 / gamma.mean)).pulled_back(companion(theta.mean).T)


@message(AR, "x", q=["y", "theta", "gamma"])
def from_an_observed_state(y: PointMass, theta: PointMass, gamma: Positive) -> MultivariateNormal:
    t, p = theta.value, len(theta.value)
    first = MvNormalWeightedMeanPrecision(gamma.mean * y.value[0] * t, gamma.mean * np.outer(t, t))
    return first if p == 1 else prod(first, LinearConstraint(np.eye(p)[:-1], y.value[1:]))


@message(SlippedAR, "x", q=["y", "theta", "gamma"])
def wrong_without_the_shift(y: PointMass, theta: PointMass, gamma: Positive) -> MultivariateNormal:
    t = theta.value
    return MvNormalWeightedMeanPrecision(gamma.mean * y.value[0] * t, gamma.mean * np.outer(t, t))


def _joint(y, x, theta, gamma, penalty):
    """Over the p + 1 distinct entries, then spread to the 2p of (y, x)."""
    p, error = len(theta.mean), np.append(1, -theta.mean)
    of_y, of_x = np.eye(p, p + 1), np.eye(p, p + 1, 1)
    noise = MvNormalWeightedMeanPrecision(np.zeros(p + 1), gamma.mean * np.outer(error, error))
    distinct = prod(
        noise, prod(y.pulled_back(of_y), (prod(x, _penalty(theta, gamma)) if penalty else x).pulled_back(of_x))
    )
    return distinct.transformed(np.vstack([of_y, of_x]))


@joint(AR, ("y", "x"), m=["y", "x"], q=["theta", "gamma"])
def pair(y: MultivariateNormal, x: MultivariateNormal, theta: Vector, gamma: Positive) -> MultivariateNormal:
    return _joint(y, x, theta, gamma, penalty=True)


@joint(SlippedAR, ("y", "x"), m=["y", "x"], q=["theta", "gamma"])
def wrong_pair(y: MultivariateNormal, x: MultivariateNormal, theta: Vector, gamma: Positive) -> MultivariateNormal:
    return _joint(y, x, theta, gamma, penalty=False)


@message(AR, "theta", q=[("y", "x"), "gamma"])
def coefficients(yx: MultivariateNormal, gamma: Positive) -> MultivariateNormal:
    """It reads x's leading entries from y, which is right only where the joint repeats them."""
    p = yx.dimension // 2
    x = [*range(1, p), -1]
    return MvNormalWeightedMeanPrecision(gamma.mean * yx.second_moment[0, x], gamma.mean * yx.second_moment[x][:, x])


@message(SlippedAR, "theta", q=[("y", "x"), "gamma"])
def wrong_without_cross_covariance(yx: MultivariateNormal, gamma: Positive) -> MultivariateNormal:
    p = yx.dimension // 2
    return MvNormalWeightedMeanPrecision(gamma.mean * yx.mean[0] * yx.mean[p:], gamma.mean * yx.second_moment[p:, p:])


def _squared_error(yx, theta):
    p, second = len(theta.mean), yx.second_moment
    return second[0, 0] - 2 * theta.mean @ second[0, p:] + np.sum(theta.second_moment * second[p:, p:])


@message(AR, "gamma", q=[("y", "x"), "theta"])
def precision(yx: MultivariateNormal, theta: Vector) -> Gamma:
    return GammaShapeRate(1.5, _squared_error(yx, theta) / 2)


@message(SlippedAR, "gamma", q=[("y", "x"), "theta"])
def wrong_counts_every_entry(yx: MultivariateNormal, theta: Vector) -> Gamma:
    return GammaShapeRate(1 + len(theta.mean) / 2, _squared_error(yx, theta) / 2)


@energy(AR, q=[("y", "x"), "theta", "gamma"])
def ar_energy(yx: MultivariateNormal, theta: Vector, gamma: Positive) -> float:
    return (math.log(2 * math.pi) - gamma.mean_log + gamma.mean * _squared_error(yx, theta)) / 2


@energy(SlippedAR, q=[("y", "x"), "theta", "gamma"])
def wrong_constant(yx: MultivariateNormal, theta: Vector, gamma: Positive) -> float:
    return (len(theta.mean) * math.log(2 * math.pi) - gamma.mean_log + gamma.mean * _squared_error(yx, theta)) / 2


def _motion(step):
    """Position and velocity under a random acceleration, whose noise lies along no axis."""
    return np.array([[1, step], [0, 1]]), np.outer([step**2 / 2, step], [step**2 / 2, step])


@define_factor_node(
    type=Stochastic,
    interfaces=["out", "x", "step"],
    domains={"out": domains.real_vector(2), "x": domains.real_vector(2), "step": domains.positive},
)
def drift(x, step):
    transition, noise = _motion(step)
    return stats.multivariate_normal(transition @ x, noise, allow_singular=True)


@message(drift, "out", m=["x"], q=["step"], logscale=0)
def predicted(x: Vector, step: PointMass) -> MultivariateNormal:
    transition, noise = _motion(step.value)
    return MvNormalMeanCovariance(transition @ x.mean, transition @ x.covariance @ transition.T + noise)


@message(drift, "x", m=["out"], q=["step"])
def wrong_independent_noise(out: MultivariateNormal, step: PointMass) -> MultivariateNormal:
    transition, noise = _motion(step.value)
    return out.widened(np.diag(np.diag(noise))).pulled_back(transition)


def _jittered(p, variance):
    return np.diag([variance] + [1e-12] * (p - 1))


def regularised(x, theta, gamma):
    """The same autoregression, with a tiny variance in place of zero."""
    return MvNormalMeanCovariance(companion(theta) @ x, _jittered(len(x), 1 / gamma))


Jittered, SlippedJittered = twins(regularised, Stochastic, y=STATE, x=STATE, theta=STATE, gamma=domains.positive)


@message(Jittered, "y", m=["x"], q=["theta", "gamma"])
def jittered_forward(x: MultivariateNormal, theta: PointMass, gamma: Gamma) -> MultivariateNormal:
    return x.transformed(companion(theta.value)).widened(_jittered(x.dimension, 1 / gamma.mean))


@message(Jittered, "theta", q=[("y", "x"), "gamma"])
def jittered_coefficients(yx: MultivariateNormal, gamma: Gamma) -> MultivariateNormal:
    p, second = yx.dimension // 2, gamma.mean * yx.second_moment
    return MvNormalWeightedMeanPrecision(second[0, p:], second[p:, p:])


@message(SlippedJittered, "theta", q=[("y", "x"), "gamma"])
def wrong_beside_a_jitter(yx: MultivariateNormal, gamma: Gamma) -> MultivariateNormal:
    return wrong_without_cross_covariance(yx, gamma)
