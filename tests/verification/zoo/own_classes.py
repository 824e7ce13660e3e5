"""Distribution classes that list no `parameters` and no `support`, as inputs and as results."""

import math
from dataclasses import dataclass

import numpy as np

from mprules import Stochastic, define_factor_node, domains
from mprules import define_message_update_rule as message
from mprules.distributions import (
    Beta,
    Distribution,
    Gamma,
    GammaShapeRate,
    MultivariateNormal,
    MvNormalWeightedMeanPrecision,
    PointMass,
)


class Exponential(Distribution):
    def __init__(self, rate):
        self.rate = rate

    def logpdf(self, x):
        return np.log(self.rate) - self.rate * x


@dataclass(frozen=True)
class Rayleigh(Distribution):
    scale: float

    def logpdf(self, x):
        return math.log(x / self.scale**2) - (x / self.scale) ** 2 / 2


class Between:
    """Valid only if its arguments are in order."""

    def __init__(self, low, high):
        self.low, self.high = low, high

    def logpdf(self, x):
        return -math.log(self.high - self.low) if self.low < x < self.high else -math.inf


@define_factor_node(
    type=Stochastic, interfaces=["out", "rate"], domains={"out": domains.positive, "rate": domains.positive}
)
def wait(rate):
    return Exponential(rate)


@message(wait, target="out", q=["rate"])
def to_out(rate: Gamma) -> Exponential:
    return Exponential(rate.mean)


@message(wait, target="out", q=["rate"])
def wrong_own_result(rate: Exponential) -> Exponential:
    return Exponential(1.01 / rate.rate)


@message(wait, target="rate", q=["out"])
def from_the_definition(out: Exponential) -> Gamma:
    return GammaShapeRate(2, 1 / out.rate)


@message(wait, target="rate", q=["out"])
def from_a_dataclass(out: Rayleigh) -> Gamma:
    return GammaShapeRate(2, out.scale * math.sqrt(math.pi / 2))


@message(wait, target="out", q=["rate"])
def wrong_from_a_dataclass(rate: Rayleigh) -> Exponential:
    return Exponential(rate.scale)


@message(wait, target="rate", q=["out"])
def wrong_from_a_plain_class(out: Between) -> Gamma:
    return GammaShapeRate(2, out.low + out.high)


@dataclass
class Geometric:
    p: float

    def logpdf(self, x):
        return math.log(self.p) + sum(math.log1p(-self.p) for _ in range(x))


@define_factor_node(
    type=Stochastic, interfaces=["out", "p"], domains={"out": domains.count, "p": domains.unit_interval}
)
def failures(p):
    return Geometric(p)


@message(failures, target="p", q=["out"])
def from_counts(out: Geometric) -> Beta:
    return Beta(2, 1 / out.p)


class Ball(Distribution):
    def __init__(self, centre, variance):
        self.centre, self.variance_each = centre, variance

    def logpdf(self, x):
        return -np.sum(np.log(2 * np.pi * self.variance_each) + (x - self.centre) ** 2 / self.variance_each, -1) / 2


@define_factor_node(
    type=Stochastic,
    interfaces=["out", "centre", "variance"],
    domains={"out": domains.real_vector("d"), "centre": domains.real_vector("d"), "variance": domains.positive},
)
def blur(centre, variance):
    return Ball(centre, variance)


@message(blur, target="out", m=["centre", "variance"], logscale=0)
def of_vectors(centre: Ball, variance: PointMass) -> Ball:
    return Ball(centre.centre, centre.variance_each + variance.value)


@message(blur, target="centre", q=["out", "variance"])
def wrong_of_vectors(out: MultivariateNormal, variance: PointMass) -> Ball:
    return Ball(out.mean[::-1], variance.value)


@dataclass
class Rows:
    """A matrix normal. Only its logpdf shows which axis `spread` goes with."""

    centre: np.ndarray
    spread: np.ndarray

    def logpdf(self, x):
        squares = np.trace((x - self.centre) @ np.linalg.solve(self.spread, (x - self.centre).T))
        return -(len(x) * np.linalg.slogdet(2 * np.pi * self.spread)[1] + squares) / 2


@define_factor_node(
    type=Stochastic,
    interfaces=["out", "w", "z"],
    domains={"out": domains.real_vector("d"), "w": domains.real_matrix("d", "k"), "z": domains.real_vector("k")},
)
def loadings(w, z):
    return Ball(w @ z, 1.0)


@message(loadings, target="z", q=["out", "w"])
def from_two_arrays(out: MultivariateNormal, w: Rows) -> MultivariateNormal:
    return MvNormalWeightedMeanPrecision(w.centre.T @ out.mean, w.centre.T @ w.centre + len(w.centre) * w.spread)


@message(loadings, target="z", q=["out", "w"])
def wrong_from_two_arrays(out: PointMass, w: Rows) -> MultivariateNormal:
    return MvNormalWeightedMeanPrecision(w.centre.T @ out.mean, w.centre.T @ w.centre + len(w.spread) * w.spread)
