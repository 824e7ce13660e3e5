"""Nodes from the literature, with slips that hide at small sizes, at ordinary shapes or in a tail."""

import math
from typing import ClassVar

import numpy as np
from scipy import special, stats
from verification.zoo.twins import twins

from mprules import Stochastic, domains
from mprules import define_average_energy as energy
from mprules import define_message_update_rule as message
from mprules.distributions import (
    Beta,
    Dirichlet,
    Distribution,
    Gamma,
    GammaShapeRate,
    InverseGamma,
    MultivariateNormal,
    MvNormalMeanPrecision,
    MvNormalWeightedMeanPrecision,
    NormalMeanPrecision,
    NormalMeanVariance,
    PointMass,
    UnivariateNormal,
    Wishart,
)

real, positive, vector = domains.real, domains.positive, domains.real_vector


def continuous_transition(x, a, w):
    return MvNormalMeanPrecision(a.reshape(len(w), len(x)) @ x, w)


Transition, SlippedTransition = twins(
    continuous_transition,
    Stochastic,
    y=vector("dy"),
    x=vector("dx"),
    a=vector("dy*dx"),
    w=domains.positive_definite("dy"),
)


@message(Transition, "a", q=["y", "x", "w"])
def to_the_matrix(y: MultivariateNormal, x: MultivariateNormal, w: Wishart) -> MultivariateNormal:
    return MvNormalWeightedMeanPrecision(np.kron(w.mean @ y.mean, x.mean), np.kron(w.mean, x.second_moment))


@message(SlippedTransition, "a", q=["y", "x", "w"])
def wrong_by_columns(y: MultivariateNormal, x: MultivariateNormal, w: Wishart) -> MultivariateNormal:
    return MvNormalWeightedMeanPrecision(np.kron(x.mean, w.mean @ y.mean), np.kron(x.second_moment, w.mean))


def flat_map(a, x):
    """No size is declared, and equal ones give an output of size 1."""
    return a.reshape(-1, len(x)) @ x


FlatMap, SlippedFlatMap = twins(flat_map, y=vector, a=vector, x=vector)


@message(FlatMap, "y", m=["a", "x"])
def flat_mapped(a: MultivariateNormal, x: PointMass) -> MultivariateNormal:
    return a.transformed(np.kron(np.eye(a.dimension // len(x.value)), x.value))


@message(SlippedFlatMap, "y", m=["a", "x"])
def wrong_with_several_rows(a: MultivariateNormal, x: PointMass) -> MultivariateNormal:
    return a.transformed(np.kron(x.value, np.eye(a.dimension // len(x.value))))


def normal_wishart(centre, strength, precision):
    return MvNormalMeanPrecision(centre, strength * precision)


Conditional, SlippedConditional = twins(
    normal_wishart,
    Stochastic,
    out=vector("d"),
    centre=vector("d"),
    strength=positive,
    precision=domains.positive_definite("d"),
)


def _to_strength(out, centre, precision, entries):
    return GammaShapeRate(1 + entries / 2, np.sum(precision.mean * out.shifted(-centre.value).second_moment) / 2)


@message(Conditional, "strength", q=["out", "centre", "precision"])
def to_strength(out: MultivariateNormal, centre: PointMass, precision: Wishart) -> Gamma:
    return _to_strength(out, centre, precision, out.dimension)


@message(SlippedConditional, "strength", q=["out", "centre", "precision"])
def wrong_beyond_three_entries(out: MultivariateNormal, centre: PointMass, precision: Wishart) -> Gamma:
    return _to_strength(out, centre, precision, len(out.mean[:3]))


def controlled_variance(x, z, kappa, omega):
    """The coupling of the hierarchical Gaussian filter."""
    return NormalMeanVariance(x, np.exp(kappa * z + omega))


GCV, SlippedGCV = twins(controlled_variance, Stochastic, y=real, x=real, z=real, kappa=real, omega=real)


def _log_precision(z, kappa, omega):
    return -kappa.value * z.mean + kappa.value**2 * z.variance / 2 - omega.mean + omega.variance / 2


@message(GCV, "y", m=["x"], q=["z", "kappa", "omega"])
def volatile(x: UnivariateNormal, z: UnivariateNormal, kappa: PointMass, omega: UnivariateNormal) -> UnivariateNormal:
    return x.widened(np.exp(-_log_precision(z, kappa, omega)))


@message(SlippedGCV, "y", m=["x"], q=["z", "kappa", "omega"])
def wrong_sign(x: UnivariateNormal, z: UnivariateNormal, kappa: PointMass, omega: UnivariateNormal) -> UnivariateNormal:
    return x.widened(np.exp(omega.variance - _log_precision(z, kappa, omega)))


class Student(Distribution):
    parameters: ClassVar = {"df": positive, "centre": real, "scale": positive}
    support = real

    def logpdf(self, x):
        return stats.t.logpdf(x, self.df, self.centre, self.scale)


def scale_mixture(mean, precision):
    return NormalMeanPrecision(mean, precision)


Mixed, SlippedMixed = twins(scale_mixture, Stochastic, out=real, mean=real, precision=positive)


@message(Mixed, "out", m=["mean", "precision"], logscale=0)
def student(mean: PointMass, precision: Gamma) -> Student:
    return Student(2 * precision.shape, mean.value, precision.mean**-0.5)


@message(SlippedMixed, "out", m=["mean", "precision"])
def wrong_without_a_variance(mean: PointMass, precision: Gamma) -> Student:
    return Student(max(2 * precision.shape, 2), mean.value, precision.mean**-0.5)


@energy(SlippedMixed, q=["out", "mean", "precision"])
def wrong_for_a_large_shape(out: PointMass, mean: PointMass, precision: Gamma) -> float:
    mean_log = precision.mean_log if precision.shape < 20 else math.log(precision.mean)
    return (math.log(2 * math.pi) - mean_log + precision.mean * (out.value - mean.value) ** 2) / 2


def affine(x, gain):
    return gain * x + 1


Affine, SlippedAffine = twins(affine, out=real, x=real, gain=domains.nonzero)


@message(Affine, "out", m=["x", "gain"])
def heavy_tailed(x: Student, gain: PointMass) -> Student:
    return Student(x.df, gain.value * x.centre + 1, abs(gain.value) * x.scale)


@message(SlippedAffine, "out", m=["x", "gain"])
def wrong_tails(x: Student, gain: PointMass) -> Student:
    return Student(x.df + 1, gain.value * x.centre + 1, abs(gain.value) * x.scale)


def reciprocal(x):
    return 1 / x


_, SlippedReciprocal = twins(reciprocal, out=positive, x=positive)


@message(SlippedReciprocal, "out", m=["x"])
def wrong_between_one_and_two(x: Gamma) -> InverseGamma:
    return InverseGamma(2.0 if 1 < x.shape < 2 else x.shape, x.rate)


def binomial(n, p):
    return stats.binom(n, p)


Binomial, SlippedBinomial = twins(binomial, Stochastic, k=domains.count, n=domains.count, p=domains.unit_interval)


def _binomial_energy(k, n, a, b):
    logs = special.digamma([a, b]) - special.digamma(a + b)
    return -math.log(special.comb(n, k)) - logs @ [k, n - k]


@energy(Binomial, q=["k", "n", "p"])
def binomial_energy(k: PointMass, n: PointMass, p: Beta) -> float:
    return _binomial_energy(k.value, n.value, *p.params)


@energy(SlippedBinomial, q=["k", "n", "p"])
def wrong_for_a_jeffreys_prior(k: PointMass, n: PointMass, p: Beta) -> float:
    return _binomial_energy(k.value, n.value, *np.maximum(p.params, 1))


def multinomial(n, p):
    return stats.multinomial(n, p)


Multinomial, SlippedMultinomial = twins(multinomial, Stochastic, x=vector("k"), n=domains.count, p=domains.simplex("k"))


@energy(Multinomial, q=["x", "n", "p"])
def multinomial_energy(x: PointMass, n: PointMass, p: Dirichlet) -> float:
    return special.gammaln(x.value + 1).sum() - special.gammaln(n.value + 1) - x.value @ p.mean_log


@energy(SlippedMultinomial, q=["x", "n", "p"])
def wrong_coefficient(x: PointMass, n: PointMass, p: Dirichlet) -> float:
    return -special.gammaln(n.value + 1) - x.value @ p.mean_log
