"""Nonlinear maps of numbers, angles, vectors and matrices."""

import math
from typing import ClassVar

import numpy as np
from scipy import special, stats
from verification.zoo.twins import twins

from mprules import Stochastic, claims, define_dependencies, domains
from mprules import define_average_energy as energy
from mprules import define_message_update_rule as message
from mprules.distributions import (
    Dirichlet,
    Distribution,
    Domain,
    InverseWishart,
    LogPdf,
    MixtureDistribution,
    MultivariateNormal,
    NormalMeanVariance,
    PointMass,
    UnivariateNormal,
    Wishart,
)

SINES = Domain("sines", 0, "from -1 to 1", lambda y: abs(y) <= 1, (-1, 1))
DEFINITE = domains.positive_definite("d")


class LogNormal(Distribution):
    parameters: ClassVar = {"centre": domains.real, "spread": domains.positive}
    support = domains.positive

    def logpdf(self, x):
        return -(np.log(2 * np.pi * self.spread) + (np.log(x) - self.centre) ** 2 / self.spread) / 2 - np.log(x)


def exponential(x):
    return np.exp(x)


Exp, SlippedExp = twins(exponential, out=domains.positive, x=domains.real)


@message(Exp, "out", m=["x"], logscale=0)
def log_normal(x: UnivariateNormal) -> LogNormal:
    return LogNormal(x.mean, x.variance)


@message(SlippedExp, "out", m=["x"])
def wrong_deviation_for_variance(x: UnivariateNormal) -> LogNormal:
    return LogNormal(x.mean, x.std)


def product(a, b):
    return a * b


Product, SlippedProduct = twins(product, out=domains.positive, a=domains.positive, b=domains.positive)


@message(Product, "out", m=["a", "b"])
def product_of_log_normals(a: LogNormal, b: LogNormal) -> LogNormal:
    return LogNormal(a.centre + b.centre, a.spread + b.spread)


@message(Product, "a", m=["out", "b"])
def quotient_of_log_normals(out: LogNormal, b: LogNormal) -> LogNormal:
    return LogNormal(out.centre - b.centre + b.spread, out.spread + b.spread)


@message(SlippedProduct, "out", m=["a", "b"])
def wrong_deviations_add(a: LogNormal, b: LogNormal) -> LogNormal:
    return LogNormal(a.centre + b.centre, (a.spread**0.5 + b.spread**0.5) ** 2)


def inverse(x):
    return np.linalg.inv(x)


Inverse, SlippedInverse = twins(inverse, out=DEFINITE, x=DEFINITE)


@message(Inverse, "out", m=["x"], logscale=0)
def inverted(x: InverseWishart) -> Wishart:
    return Wishart(x.df, np.linalg.inv(x.scale))


@message(SlippedInverse, "out", m=["x"])
def wrong_entry_by_entry(x: InverseWishart) -> Wishart:
    return Wishart(x.df, np.diag(1 / np.diag(x.scale)))


@message(Inverse, "x", m=["out"])
def inverted_back(out: Wishart) -> InverseWishart:
    """A message is a function of x, and takes no Jacobian."""
    return InverseWishart(out.df - 2 * (out.dimension + 1), out.inverse_scale)


@message(SlippedInverse, "x", m=["out"])
def wrong_with_a_jacobian(out: Wishart) -> InverseWishart:
    return InverseWishart(out.df, out.inverse_scale)


def congruence(a, x):
    return a @ x @ a.T


Congruence, SlippedCongruence = twins(congruence, out=DEFINITE, a=domains.real_matrix("d", "d"), x=DEFINITE)


@message(Congruence, "out", m=["a", "x"])
def congruent(a: PointMass, x: Wishart) -> Wishart:
    return Wishart(x.df, a.value @ x.scale @ a.value.T)


@message(SlippedCongruence, "out", m=["a", "x"])
def wrong_side(a: PointMass, x: Wishart) -> Wishart:
    return Wishart(x.df, a.value.T @ x.scale @ a.value)


class LogisticNormal(Distribution):
    """Aitchison's: the log-odds against the last class are normal."""

    parameters: ClassVar = {"centre": domains.real_vector("k-1"), "spread": domains.positive_definite("k-1")}
    support = domains.simplex("k")
    event_shape = property(lambda self: (len(self.centre) + 1,))

    def logpdf(self, x):
        odds = np.log(x[..., :-1] / x[..., -1:])
        return stats.multivariate_normal(self.centre, self.spread).logpdf(odds) - np.log(x).sum(-1)


def shares(x):
    return special.softmax(np.append(x, 0))


Shares, SlippedShares = twins(shares, out=domains.simplex("d+1"), x=domains.real_vector("d"))


@message(Shares, "out", m=["x"])
def logistic_normal(x: MultivariateNormal) -> LogisticNormal:
    return LogisticNormal(x.mean, x.covariance)


@message(SlippedShares, "out", m=["x"])
def wrong_family(x: MultivariateNormal) -> Dirichlet:
    return Dirichlet(5 * shares(x.mean) + 1)


class VonMises(Distribution):
    parameters: ClassVar = {"direction": domains.angle, "concentration": domains.positive}
    support = domains.angle

    def logpdf(self, x):
        return self.concentration * (np.cos(x - self.direction) - 1) - np.log(
            2 * np.pi * special.i0e(self.concentration)
        )

    @property
    def resultant(self):
        """E[exp(i x)]."""
        return special.i1e(self.concentration) / special.i0e(self.concentration) * np.exp(1j * self.direction)


def bearing(direction, concentration):
    return VonMises(direction, concentration)


Bearing, SlippedBearing = twins(
    bearing, Stochastic, out=domains.angle, direction=domains.angle, concentration=domains.positive
)


@message(Bearing, "direction", q=["out", "concentration"])
def to_direction(out: VonMises, concentration: PointMass) -> VonMises:
    return VonMises(out.direction, concentration.value * abs(out.resultant))


@message(SlippedBearing, "direction", q=["out", "concentration"])
def wrong_half_plane(out: VonMises, concentration: PointMass) -> VonMises:
    return VonMises(math.atan(out.resultant.imag / out.resultant.real), concentration.value * abs(out.resultant))


@message(Bearing, "out", m=["direction"], q=["concentration"], logscale=0)
def blurred(direction: VonMises, concentration: PointMass) -> LogPdf:
    a, b = direction.concentration, concentration.value

    def logpdf(x):
        return np.log(
            special.i0(abs(a + b * np.exp(1j * (x - direction.direction))))
            / (2 * np.pi * special.i0(a) * special.i0(b))
        )

    return LogPdf(logpdf, support=domains.angle)


@energy(Bearing, q=["out", "direction", "concentration"])
def bearing_energy(out: VonMises, direction: VonMises, concentration: PointMass) -> float:
    kappa = concentration.value
    return math.log(2 * math.pi * special.i0e(kappa)) + kappa * (
        1 - (out.resultant / direction.resultant).real * abs(direction.resultant) ** 2
    )


def turned(x, turn):
    return (x + turn) % (2 * np.pi)


Turn, SlippedTurn = twins(turned, out=domains.angle, x=domains.angle, turn=domains.angle)


@message(Turn, "out", m=["x", "turn"], logscale=0)
def turned_forward(x: VonMises | PointMass, turn: PointMass) -> VonMises | PointMass:
    if isinstance(x, PointMass):
        return PointMass(x.value + turn.value)
    return VonMises(x.direction + turn.value, x.concentration)


@message(Turn, "x", m=["out", "turn"])
def turned_back(out: VonMises | PointMass, turn: PointMass) -> VonMises | PointMass:
    if isinstance(out, PointMass):
        return PointMass(out.value - turn.value)
    return VonMises(out.direction - turn.value, out.concentration)


@message(Turn, "turn", m=["out", "x"])
def turn_from_an_observation(out: PointMass, x: VonMises) -> VonMises:
    return VonMises(out.value - x.direction, x.concentration)


@message(SlippedTurn, "out", m=["x", "turn"])
def wrong_half_turn(x: VonMises, turn: PointMass) -> VonMises:
    return VonMises((x.direction + turn.value) % np.pi, x.concentration)


def sine(x):
    return np.sin(x)


Sine, SlippedSine = twins(sine, out=domains.real, x=domains.angle)


@message(Sine, "x", m=["out"])
def both_roots(out: PointMass) -> MixtureDistribution:
    root = math.asin(out.value)
    return MixtureDistribution([0.5, 0.5], [PointMass(root), PointMass(math.pi - root)])


@message(SlippedSine, "x", m=["out"])
def wrong_one_root(out: PointMass) -> PointMass:
    return PointMass(math.asin(out.value))


@message(Sine, "out", m=["x"], logscale=0)
def sine_density(x: VonMises) -> LogPdf:
    def logpdf(y):
        return np.logaddexp(x.logpdf(np.arcsin(y)), x.logpdf(np.pi - np.arcsin(y))) - np.log1p(-y * y) / 2

    return LogPdf(logpdf, support=SINES)


@message(SlippedSine, "out", m=["x"])
def wrong_one_branch(x: VonMises) -> LogPdf:
    return LogPdf(lambda y: x.logpdf(np.arcsin(y)) - np.log1p(-y * y) / 2, support=SINES)


def wave(x):
    return np.sin(x)


Wave, SlippedWave = twins(wave, out=domains.real, x=domains.real)
for node in (Wave, SlippedWave):
    define_dependencies(node, "x", m=["out", "x"])


@message(Wave, "x", m=["out", "x"], approximates=claims.Order(1))
def newton_step(out: PointMass, x: UnivariateNormal) -> PointMass:
    return PointMass(x.mean + (out.value - math.sin(x.mean)) / math.cos(x.mean))


@message(SlippedWave, "x", m=["out", "x"], approximates=claims.Order(1))
def wrong_gradient_step(out: PointMass, x: UnivariateNormal) -> PointMass:
    return PointMass(x.mean + (out.value - math.sin(x.mean)) * math.cos(x.mean))


@message(SlippedWave, "out", m=["x"])
def wrong_sigma_points_called_exact(x: UnivariateNormal) -> UnivariateNormal:
    values, weights = np.sin(x.mean + x.std * math.sqrt(3) * np.array([-1, 0, 1])), np.array([1, 4, 1]) / 6
    return NormalMeanVariance(weights @ values, weights @ (values - weights @ values) ** 2)
