"""Operations, definitions and initial messages. Just those whose names start with `wrong` have an error."""

import math

import numpy as np
from scipy.special import gammaln, i0, logsumexp

from mprules import Stochastic, define_factor_node, define_message_update_rule, domains
from mprules.distributions import (
    Bernoulli,
    Beta,
    Categorical,
    Distribution,
    Flat,
    GammaShapeRate,
    LogPdf,
    MvNormalMeanCovariance,
    NoClosedFormError,
    NormalMeanVariance,
    PointMass,
    ScalarPointMass,
    UnivariateNormal,
    convolve,
    divide,
    prod,
    prod_logscale,
)

REAL, POSITIVE, UNIT, COUNT = domains.real, domains.positive, domains.unit_interval, domains.count
LOG_2PI = math.log(2 * math.pi)


def twins(logpdf, support, **parameters):
    """Two classes with one density: one for a right operation and one for a wrong one."""
    namespace = {"parameters": parameters, "support": support, "logpdf": logpdf, "__module__": __name__}
    return (type(name, (Distribution,), namespace) for name in ("Family", "Twin"))


LogNormal, LogNormal2 = twins(
    lambda d, x: -np.log(x) - (LOG_2PI + np.log(d.v) + (np.log(x) - d.m) ** 2 / d.v) / 2, POSITIVE, m=REAL, v=POSITIVE
)
VonMises, VonMises2 = twins(
    lambda d, x: d.kappa * np.cos(x - d.mu) - np.log(2 * np.pi * i0(d.kappa)), domains.angle, mu=REAL, kappa=POSITIVE
)
Pareto, Pareto2 = twins(
    lambda d, x: np.where(x >= d.least, np.log(d.a / x) + d.a * np.log(d.least / x), -np.inf),
    POSITIVE,
    least=POSITIVE,
    a=POSITIVE,
)
Cauchy, Cauchy2 = twins(lambda d, x: np.log(d.s / np.pi / (d.s**2 + (x - d.m) ** 2)), REAL, m=REAL, s=POSITIVE)
Pascal, Pascal2 = twins(
    lambda d, x: gammaln(x + d.r) - gammaln(d.r) - gammaln(x + 1) + d.r * np.log(d.p) + x * np.log1p(-d.p),
    COUNT,
    r=POSITIVE,
    p=UNIT,
)
Exponential, Exponential2 = twins(lambda d, x: np.log(d.rate) - d.rate * x, POSITIVE, rate=POSITIVE)
Ball, Ball2 = twins(
    lambda d, x: -np.sum(LOG_2PI + np.log(d.v) + (x - d.m) ** 2 / d.v, -1) / 2,
    domains.real_vector("d"),
    m=domains.real_vector("d"),
    v=POSITIVE,
)


@prod.register(LogNormal, LogNormal)
def log_normals(a, b):
    v = 1 / (1 / a.v + 1 / b.v)
    return LogNormal(v * (a.m / a.v + b.m / b.v - 1), v)


@prod.register(LogNormal2, LogNormal2)
def wrong_without_the_second_jacobian(a, b):
    v = 1 / (1 / a.v + 1 / b.v)
    return LogNormal2(v * (a.m / a.v + b.m / b.v), v)


def resultant(a, b, sign=1):
    return a.kappa * np.exp(1j * a.mu) + sign * b.kappa * np.exp(1j * b.mu)


@prod.register(VonMises, VonMises)
def directions(a, b):
    return VonMises(np.angle(resultant(a, b)), abs(resultant(a, b)))


@prod_logscale.register(VonMises, VonMises)
def directions_overlap(a, b):
    return np.log(i0(abs(resultant(a, b))) / (2 * np.pi * i0(a.kappa) * i0(b.kappa)))


@divide.register(VonMises, VonMises)
def directions_cavity(a, b):
    return VonMises(np.angle(resultant(a, b, -1)), abs(resultant(a, b, -1)))


@convolve.commutative(VonMises, ScalarPointMass)
def turned(a, b):
    return VonMises(a.mu + b.value, a.kappa)


@prod.register(VonMises2, VonMises2)
def wrong_quadrant(a, b):
    return VonMises2(np.arctan(resultant(a, b).imag / resultant(a, b).real), abs(resultant(a, b)))


@divide.register(VonMises2, VonMises2)
def wrong_cavity(a, b):
    return VonMises2(np.angle(resultant(a, b, -1)), abs(a.kappa - b.kappa))


@convolve.register(VonMises2, VonMises2)
def wrong_as_if_normal(a, b):
    return VonMises2(a.mu + b.mu, 1 / (1 / a.kappa + 1 / b.kappa))


@prod.register(Pareto, Pareto)
def tails(a, b):
    return Pareto(max(a.least, b.least), a.a + b.a + 1)


@prod.register(Pareto2, Pareto2)
def wrong_support(a, b):
    return Pareto2(min(a.least, b.least), a.a + b.a + 1)


@convolve.register(Cauchy, Cauchy)
def stable(a, b):
    return Cauchy(a.m + b.m, a.s + b.s)


@prod_logscale.register(Cauchy, Cauchy)
def stable_overlap(a, b):
    return Cauchy(a.m, a.s + b.s).logpdf(b.m)


@convolve.register(Cauchy2, Cauchy2)
def wrong_in_quadrature(a, b):
    return Cauchy2(a.m + b.m, math.hypot(a.s, b.s))


@prod.commutative(Cauchy, UnivariateNormal)
def numerically(a, b):
    return LogPdf.of(a, b)


@prod.commutative(Cauchy2, UnivariateNormal)
def wrong_to_ignore_one(a, b):
    return b


@convolve.register(Pascal, Pascal)
def waits(a, b):
    if a.p != b.p:
        raise NoClosedFormError("their probabilities differ")
    return Pascal(a.r + b.r, a.p)


@convolve.register(Pascal2, Pascal2)
def wrong_where_it_applies(a, b):
    if a.p != b.p:
        raise ValueError("their probabilities differ")
    return Pascal2(2 * a.r, a.p)


@divide.register(Exponential, Exponential)
def cannot_hold_every_quotient(a, b):
    return Exponential(a.rate - b.rate)


@prod.commutative(Exponential, GammaShapeRate)
def with_gamma(a, b):
    return GammaShapeRate(b.shape, a.rate + b.rate)


@prod.register(Exponential2, GammaShapeRate)
def wrong_attribute(a, b):
    return GammaShapeRate(b.shape, a.rate + b.beta)


@prod_logscale.register(Ball, Ball)
def balls_overlap(a, b):
    return Ball(a.m, a.v + b.v).logpdf(b.m)


@prod_logscale.register(Ball2, Ball2)
def wrong_beyond_one_dimension(a, b):
    return -(LOG_2PI + np.log(a.v + b.v) + np.sum((a.m - b.m) ** 2) / (a.v + b.v)) / 2


def node(name, logpdf=None, interfaces=None, **options):
    interfaces = interfaces or list(logpdf.__code__.co_varnames[: logpdf.__code__.co_argcount])
    declare = define_factor_node(type=Stochastic, interfaces=interfaces, logpdf=logpdf, **options)
    return declare(type(name, (), {}))


def binomial(k, n, p):
    return math.log(math.comb(n, k) * p**k * (1 - p) ** (n - k))


def mv_normal(x, m, precision, half=0.5):
    return half * np.linalg.slogdet(precision)[1] - ((x - m) @ precision @ (x - m) + len(x) * LOG_2PI) / 2


VECTOR, BITS = domains.real_vector("d"), {"a": domains.binary, "b": domains.binary}
MV = {"x": VECTOR, "m": VECTOR, "precision": domains.positive_definite("d")}
CLASSES = {"out": domains.one_hot("k"), "x": domains.real_vector("k")}
SHARES = {"p": domains.simplex("k"), "a": domains.positive_vector("k")}

node("binomial", binomial, domains={"k": COUNT, "n": COUNT, "p": UNIT})
node(
    "wrong_binomial",
    lambda k, n, p: binomial(k, n, p) - math.log(math.comb(n, k)),
    domains={"k": COUNT, "n": COUNT, "p": UNIT},
)
node("poisson_without_domains", lambda k, rate: k * np.log(rate) - rate - gammaln(k + 1))
node("coin_without_domains", lambda out, p: math.log(p if out else 1 - p))
node("wrong_without_the_factorial", lambda k, x: k * x - np.exp(x), domains={"k": COUNT})
node("cauchy", lambda y, m: -np.log(np.pi * (1 + (y - m) ** 2)))
node("wrong_constant", lambda y, m: -((y - m) ** 2) / 2)
node("wrong_sign", lambda y, m: (y - m) ** 2 / 2 - LOG_2PI / 2)
node("wrong_without_a_jacobian", lambda y, m: -((np.log(y) - m) ** 2 + LOG_2PI) / 2, domains={"y": POSITIVE})
node("far_and_narrow", lambda y, m: -(((y - m - 6378137.0) / 0.01) ** 2 + LOG_2PI) / 2 - math.log(0.01))
node("box", lambda y, m: math.log(10) if abs(y - m) < 0.05 else -math.inf)
node("ordered_ends", lambda y, a, b: -math.log(b - a) if a < y < b else -math.inf)
node("heading", lambda y, m: 2 * np.cos(y - m) - np.log(2 * np.pi * i0(2)))
node("mv_normal", lambda x, m, precision: mv_normal(x, m, precision), domains=MV)
node("wrong_determinant", lambda x, m, precision: mv_normal(x, m, precision, 1), domains=MV)
node("softmax", lambda out, x: out @ x - logsumexp(x), domains=CLASSES)
node("wrong_softmax", lambda out, x: out @ x - np.max(x), domains=CLASSES)
node("dirichlet", lambda p, a: (a - 1) @ np.log(p) + gammaln(a.sum()) - gammaln(a).sum(), domains=SHARES)
node("wrong_dirichlet", lambda p, a: a @ np.log(p) + gammaln(a.sum()) - gammaln(a).sum(), domains=SHARES)
node("gaussian_coupling", lambda a, b, j: j * a * b)
node("ising", lambda a, b, j: j * (2 * a - 1) * (2 * b - 1), domains=BITS)
node("wrong_channel", lambda a, b, p: math.log(p if a == b else p / 2), domains=BITS | {"p": UNIT})
node("flat", None, ["out"], function=Flat)
node("wrong_log_pdf", None, ["out", "m"], function=lambda m: LogPdf(lambda x: -abs(x - m)))


# mprules: ignore[unnormalised-definition] a soft constraint
@define_factor_node(type=Stochastic, interfaces=["a", "b"], logpdf=lambda a, b: -np.logaddexp(0, b - a))
class Hinge:
    pass


@define_message_update_rule(Hinge, "b", m=["a"])
def under_a_suppressed_error(a: PointMass) -> LogPdf:
    return LogPdf(lambda b, a: -np.logaddexp(0, b - a), a.value)


def starts(name, domain, message):
    options = {"domains": {"x": domain}, "initial_messages": {"x": message}}
    return node(name, None, ["out", "x"], function=lambda x: NormalMeanVariance(np.sum(x), 1), **options)


starts("vague", POSITIVE, GammaShapeRate(1, 0))
starts("narrower", POSITIVE, Beta(1, 1))
starts("two_classes", domains.binary, Categorical([0.5, 0.5]))
starts("no_information", VECTOR, Flat())
starts("wrong_point", POSITIVE, PointMass(-1.0))
starts("wrong_size", domains.real_vector(3), MvNormalMeanCovariance([0, 0], np.eye(2)))
starts("wrong_kind", UNIT, Bernoulli(0.5))


class PlainCauchy(Distribution):
    """It lists no parameters, and has no variance."""

    def __init__(self, scale):
        self.scale = scale

    def logpdf(self, x):
        return np.log(self.scale / np.pi / (self.scale**2 + x**2))


class PlainExponential(Distribution):
    """It says nothing of its support."""

    def __init__(self, rate):
        self.rate = rate

    @classmethod
    def example(cls, rng, shape):
        return cls(rng.uniform(1, 2))

    def logpdf(self, x):
        return np.log(self.rate) - self.rate * x
