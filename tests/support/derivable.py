"""Nodes with definitions and no rules."""

import math

import numpy as np
from scipy import stats
from scipy.special import expit

from mprules import Deterministic, Stochastic, define_factor_node, domains
from mprules.distributions import (
    Bernoulli,
    Categorical,
    MvNormalMeanCovariance,
    NormalMeanPrecision,
    NormalMeanVariance,
    Poisson,
)

real, positive, unit, count, bit = domains.real, domains.positive, domains.unit_interval, domains.count, domains.binary
vector = domains.real_vector


def node(kind=Stochastic, **on):
    return define_factor_node(type=kind, interfaces=list(on), domains=on)


@node(out=positive, rate=positive)
def exponential(rate):
    return stats.expon(scale=1 / rate)


@node(out=count, rate=positive, exposure=positive)
def events(rate, exposure):
    return Poisson(rate * exposure)


@node(out=count, p=unit)
def geometric(p):
    return stats.nbinom(1, p)


@node(out=count, p=unit)
def trials_until_success(p):
    return stats.geom(p)


@node(out=count, p=unit)
def failures_before_third(p):
    return stats.nbinom(3, p)


@node(out=count, n=count, p=unit)
def binomial(n, p):
    return stats.binom(n, p)


@node(out=count, p=unit)
def ten_trials(p):
    return stats.binom(10, p)


@node(out=count, r=positive, p=unit)
def negative_binomial(r, p):
    return stats.nbinom(r, p)


@node(out=positive, mu=real, tau=positive)
def log_normal(mu, tau):
    return stats.lognorm(tau**-0.5, scale=np.exp(mu))


@node(out=positive, alpha=positive)
def pareto(alpha):
    return stats.pareto(alpha, scale=2.5)


@node(out=positive, variance=positive)
def rayleigh(variance):
    return stats.rayleigh(scale=np.sqrt(variance))


@node(out=real, centre=real, scale=positive)
def laplace(centre, scale):
    return stats.laplace(centre, scale)


@node(out=positive, rate=positive)
def weibull(rate):
    return stats.weibull_min(1.7, scale=rate ** (-1 / 1.7))


def _weibull(out, shape, rate):
    if out <= 0:
        return -math.inf
    return math.log(shape * rate) + (shape - 1) * math.log(out) - rate * out**shape


@define_factor_node(
    type=Stochastic,
    interfaces=["out", "shape", "rate"],
    domains=dict.fromkeys(["out", "shape", "rate"], positive),
    logpdf=_weibull,
)
class WeibullRate:
    pass


@node(out=count, x=real)
def log_link(x):
    return Poisson(np.exp(x))


@node(out=real, a=real, x=real, precision=positive)
def autoregression(a, x, precision):
    return NormalMeanPrecision(a * x, precision)


@node(out=bit, a=bit, b=bit)
def noisy_or(a, b):
    return Bernoulli(1 - 0.99 * 0.2**a * 0.3**b)


@node(Deterministic, out=bit, a=bit, b=bit, c=bit)
def majority(a, b, c):
    return 1 if a + b + c >= 2 else 0


@node(out=bit, x=bit, flip=unit)
def channel(x, flip):
    return Bernoulli(1 - flip if x else flip)


@node(out=bit, x=bit, weight=real)
def logistic_link(x, weight):
    return Bernoulli(expit(weight * x - 1))


@node(out=domains.one_hot(3), x=domains.one_hot(3), stay=unit)
def sticky(x, stay):
    return Categorical(stay * x + (1 - stay) / 2 * (1 - x))


@node(Deterministic, out=real, celsius=real)
def fahrenheit(celsius):
    return celsius * 9 / 5 + 32


@node(Deterministic, out=real, degrees=real)
def radians(degrees):
    return math.radians(degrees)


@node(Deterministic, out=real, a=real, x=real, b=real, y=real)
def weighted_sum(a, x, b, y):
    return a * x + b * y


@node(Deterministic, out=vector(2), x=vector(2), angle=domains.angle)
def rotation(x, angle):
    c, s = math.cos(angle), math.sin(angle)
    return np.array([[c, -s], [s, c]]) @ x


@node(Deterministic, out=vector("d"), A=domains.real_matrix("d", "k"), x=vector("k"), b=vector("d"))
def affine(A, x, b):
    return A @ x + b


@node(out=real, x=real)
def sensor(x):
    return stats.norm(2.5 * x - 1, 0.3)


@node(out=real, celsius=real)
def precise_kelvin(celsius):
    return NormalMeanVariance(celsius + 273.15, 1e-6)


@node(out=real, x=vector(2), variance=positive)
def gauge(x, variance):
    return NormalMeanVariance(x[0] - 0.5 * x[1], variance)


@node(out=vector(2), x=vector(2), dt=positive)
def motion(x, dt):
    return MvNormalMeanCovariance([x[0] + dt * x[1], x[1]], [[dt**3 / 3, dt**2 / 2], [dt**2 / 2, dt]])


@node(out=vector("d"), x=vector("d"), variance=positive)
def decay(x, variance):
    return MvNormalMeanCovariance(0.9 * x, variance * np.eye(len(x)))


@node(out=real, centre=real)
def student(centre):
    return stats.t(4, centre)


@node(Deterministic, out=real, x=real)
def saturating(x):
    return min(x, 500.0)


@node(out=real, x=real)
def far_kink(x):
    return NormalMeanVariance(x if x < 300 else 2 * x, 1.0)


@node(out=real, x=real, rho=unit)
def stationary(x, rho):
    return NormalMeanVariance(rho * x, 1 - rho**2)


@node(out=real, x=real, dt=positive, theta=positive)
def ornstein_uhlenbeck(x, dt, theta):
    return NormalMeanVariance(x * math.exp(-theta * dt), -math.expm1(-2 * theta * dt) / (2 * theta))


@node(out=real, z=domains.one_hot(3))
def emission(z):
    return NormalMeanVariance([-1, 0, 1000.5][np.argmax(z)], 0.01)


@node(out=real, z=bit, mu=real)
def spike(z, mu):
    return NormalMeanVariance(mu, 1.0) if z else NormalMeanVariance(0.0, 0.01)


@define_factor_node(type=Deterministic, interfaces=["out", "in..."], domains={"out": bit, "in": bit})
def parity(bits):
    return sum(bits) % 2


@define_factor_node(type=Stochastic, interfaces=["out", "in...", "leak"], domains={"out": bit, "in": bit, "leak": unit})
def any_cause(causes, leak):
    return Bernoulli(1 - (1 - leak) * math.prod(1 / (k + 2) for k, cause in enumerate(causes) if cause))


@define_factor_node(type=Deterministic, interfaces=["out", "in..."])
def discounted(values):
    return 1 + sum(0.5**k * x for k, x in enumerate(values)) / len(values)


@define_factor_node(type=Deterministic, interfaces=["out", "in..."])
def largest(values):
    return max(values)
