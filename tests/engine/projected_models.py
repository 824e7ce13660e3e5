"""Nodes whose messages leave the normal family, and independent answers for models of them."""

import numpy as np
from scipy import special, stats

from mprules import (
    Model,
    Stochastic,
    define_average_energy,
    define_factor_node,
    define_message_update_rule,
    domains,
)
from mprules.distributions import ExponentialFamily, Flat, LogPdf, MixtureDistribution, PointMass, UnivariateNormal
from stdrules import NormalMeanVariance as N


@define_factor_node(type=Stochastic, interfaces=["out", "z"])
def volatile(z):
    return N(0.0, np.exp(z))


def log_volatile(z, y):
    return -(np.log(2 * np.pi) + z + y * y * np.exp(-z)) / 2


@define_message_update_rule(volatile, "z", q=["out"], batched=True)
def towards_z(out: PointMass) -> LogPdf:
    return LogPdf(log_volatile, out.value)


@define_average_energy(volatile, q=["out", "z"], batched=True)
def volatile_energy(out: PointMass, z: UnivariateNormal | PointMass):
    return (np.log(2 * np.pi) + z.mean + out.value**2 * np.exp(z.variance / 2 - z.mean)) / 2


@define_factor_node(type=Stochastic, interfaces=["out", "x"])
def cluttered(x):
    return MixtureDistribution([0.75, 0.25], [N(x, 1.0), N(0.0, 10.0)])


@define_message_update_rule(cluttered, "x", q=["out"])
def towards_signal(out: PointMass) -> MixtureDistribution:
    weights = np.array([0.75, 0.25 * stats.norm.pdf(out.value, 0, 10**0.5)])
    return MixtureDistribution(weights / weights.sum(), [N(out.value, 1.0), Flat()])


class GeneralisedInverseGaussian(ExponentialFamily):
    """An author's family: x^power exp(-a x - b / x)."""

    __slots__ = ()
    parameters = {"power": domains.real, "a": domains.positive, "b": domains.positive}  # noqa: RUF012
    support = domains.positive
    natural = property(lambda self: self.params)
    from_natural = classmethod(lambda cls, *natural: cls.unvalidated(*natural))

    @staticmethod
    def statistics(q):
        return q.mean_log, -q.mean, -q.mean_inverse

    def log_partition(self):
        p, root = self.power + 1, 2 * np.sqrt(self.a * self.b)
        return np.log(2 * special.kve(p, root)) - root + p / 2 * np.log(self.b / self.a)


def returns(n, step, seed=0):
    rng = np.random.default_rng(seed)
    z = np.zeros(n)
    for t in range(n):
        z[t] = 0.95 * z[t - 1] + step**0.5 * rng.normal()
    return np.exp(z / 2) * rng.normal(size=n)


def volatility_model(y, step, persistence=0.95):
    g = Model()
    z0 = g.add("z0", N, 0.0, 1.0)
    with g.plate(len(y)) as t:
        z = g.add("z", N, persistence * t.previous("z", start=z0), step)
        g.add("y", volatile, z, observed=y)
    return g


def grid_smoother(y, step, persistence=0.95):
    """The filter's and the smoother's means and standard deviations, and the log evidence, from 801 states."""
    z = np.linspace(-10, 10, 801)
    transition = stats.norm.pdf(z[:, None], persistence * z, step**0.5) * (z[1] - z[0])
    likelihoods = np.where(np.isnan(y)[:, None], 1.0, stats.norm.pdf(y[:, None], 0, np.exp(z / 2)))
    belief, filtered, evidence = stats.norm.pdf(z) * (z[1] - z[0]), [], 0.0
    for likelihood in likelihoods:
        belief = transition @ belief * likelihood
        evidence += np.log(belief.sum())
        filtered.append(belief := belief / belief.sum())
    later, smoothed = np.ones(len(z)), []
    for belief, likelihood in zip(filtered[::-1], likelihoods[::-1], strict=True):
        smoothed.append(belief * later / (belief @ later))
        later = (later * likelihood) @ transition
        later /= later.max()

    def moments(p):
        return p @ z, np.sqrt(p @ z**2 - (p @ z) ** 2)

    return moments(np.array(filtered)), moments(np.array(smoothed[::-1])), evidence
