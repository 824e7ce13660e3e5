"""Nodes that are declared loosely, or whose integrals are hard: the likeliest sources of a false alarm."""

import math

import numpy as np
from scipy import integrate, special, stats

from mprules import Deterministic, Group, Scaled, Stochastic, define_factor_node, domains
from mprules import define_average_energy as energy
from mprules import define_marginal_update_rule as joint
from mprules import define_message_update_rule as message
from mprules.distributions import (
    Bernoulli,
    Beta,
    Categorical,
    Contingency,
    Dirichlet,
    Distribution,
    Flat,
    Gamma,
    GammaShapeRate,
    InverseWishart,
    LogPdf,
    MultivariateNormal,
    MvNormalMeanCovariance,
    MvNormalWeightedMeanPrecision,
    NormalMeanPrecision,
    NormalMeanVariance,
    PointMass,
    Poisson,
    UnivariateNormal,
    Wishart,
)

LOG_2PI = math.log(2 * math.pi)
Scalar = UnivariateNormal | PointMass
Positive = Gamma | PointMass


def rows_logpdf(out, z, rows):
    return sum(-((y - row @ z) ** 2) / 2 - LOG_2PI / 2 for y, row in zip(out, rows))  # noqa: B905


@define_factor_node(
    type=Stochastic,
    interfaces=["out", "z", "row..."],
    domains=dict.fromkeys(["out", "z", "row"], domains.real_vector),
    logpdf=rows_logpdf,
)
class Rows:
    """Factor loadings by rows. Nothing says that `out` has an entry for each, and `zip` does not mind."""


@message(Rows, "row[k]", q=["out", "z"])
def to_row(out: MultivariateNormal | PointMass, z: MultivariateNormal, *, k):
    return MvNormalWeightedMeanPrecision(out.mean[k] * z.mean, z.second_moment)


@message(Rows, "z", q=["out", "row..."])
def to_z(out: PointMass, rows: Group[MultivariateNormal]):
    return MvNormalWeightedMeanPrecision(out.mean @ [row.mean for row in rows], rows.sum("second_moment"))


@message(Rows, "z", q=["out", "row..."])
def wrong_to_z(out: PointMass, rows: Group[MultivariateNormal]):
    means = np.array([row.mean for row in rows])
    return MvNormalWeightedMeanPrecision(out.mean @ means, means.T @ means)


@define_factor_node(type=Deterministic, interfaces=["out", "x"], domains={"x": domains.real_vector})
def first_two(x):
    return x[0] - 2 * x[1]


@message(first_two, "out", m=["x"], logscale=0)
def contrast(x: MultivariateNormal):
    return NormalMeanVariance(x.mean @ [1, -2], [1, -2] @ x.covariance @ [1, -2])


@define_factor_node(
    type=Stochastic,
    interfaces=["out", "in", "table"],
    domains={"out": domains.one_hot, "in": domains.one_hot, "table": domains.column_stochastic},
    logpdf=lambda out, x, table: math.log(table[np.argmax(out), np.argmax(x)]),
)
class Lookup:
    """Indexes its table, so a table that is too large raises nothing."""


@message(Lookup, "in", m=["out", "table"])
def looked_back(out: Categorical | PointMass, table: PointMass):
    weights = table.mean.T @ out.mean
    return Scaled(Categorical(weights / weights.sum()), math.log(weights.sum()))


@joint(Lookup, ("out", "in"), m=["out", "in"], q=["table"])
def looked_joint(out: Categorical, x: Categorical, table: PointMass):
    return Contingency.from_weights(np.outer(out.p, x.p) * table.mean)


def mixture_logpdf(out, switch, means, precisions):
    total = 0.0
    for picked, mean, precision in zip(switch, means, precisions):  # noqa: B905
        if picked:
            total += stats.multivariate_normal(mean, np.linalg.inv(precision)).logpdf(out)
    return total


@define_factor_node(
    type=Stochastic,
    interfaces=["out", "switch", "mean...", "precision..."],
    domains={
        "out": domains.real_vector("d"),
        "switch": domains.one_hot,
        "mean": domains.real_vector("d"),
        "precision": domains.positive_definite("d"),
    },
    logpdf=mixture_logpdf,
)
class SlowMixture:
    """Builds a scipy.stats object for every value, and does not say that its groups are matched."""


def component_energies(out, means, precisions):
    spreads = [out.covariance + m.covariance + np.outer(out.mean - m.mean, out.mean - m.mean) for m in means]
    pairs = zip(spreads, precisions, strict=True)
    return np.array([(len(out.mean) * LOG_2PI - w.mean_logdet + np.sum(w.mean * s)) / 2 for s, w in pairs])


@energy(SlowMixture, q=["out", "switch", "mean...", "precision..."])
def mixture_energy(out: MultivariateNormal, switch: Categorical, means: Group[MultivariateNormal], ws: Group[Wishart]):
    return switch.p @ component_energies(out, means, ws)


@message(SlowMixture, "switch", q=["out", "mean...", "precision..."])
def responsibilities(out: MultivariateNormal, means: Group[MultivariateNormal], ws: Group[Wishart]):
    return Categorical(special.softmax(-component_energies(out, means, ws)))


@message(SlowMixture, "switch", q=["out", "mean...", "precision..."])
def wrong_responsibilities(out: MultivariateNormal, means: Group[MultivariateNormal], ws: Group[Wishart]):
    return Categorical(special.softmax(-component_energies(out, means, [PointMass(w.mean) for w in ws])))


@define_factor_node(type=Stochastic, interfaces=["out", "mean", "covariance"])
def undeclared_normal(mean, covariance):
    return stats.multivariate_normal(mean, covariance)


@message(undeclared_normal, "out", m=["mean"], q=["covariance"])
def widened(mean: MultivariateNormal, covariance: InverseWishart):
    return MvNormalMeanCovariance(mean.mean, mean.covariance + covariance.scale / covariance.df)


@message(undeclared_normal, "out", m=["mean"], q=["covariance"])
def wrong_widened(mean: MultivariateNormal, covariance: InverseWishart):
    return MvNormalMeanCovariance(mean.mean, mean.covariance + covariance.mean)


@define_factor_node(
    type=Stochastic, interfaces=["out", "a"], domains={"out": domains.simplex, "a": domains.positive_vector}
)
def proportions(a):
    return stats.dirichlet(a)


@energy(proportions, q=["out", "a"])
def proportions_energy(out: Dirichlet, a: PointMass):
    return special.gammaln(a.mean).sum() - special.gammaln(a.mean.sum()) - (a.mean - 1) @ out.mean_log


@message(proportions, "out", q=["a"], logscale=0)
def prior(a: PointMass):
    return Dirichlet(a.mean)


@define_factor_node(type=Stochastic, interfaces=["out", "mean", "precision"], domains={"precision": domains.positive})
def noisy(mean, precision):
    return NormalMeanPrecision(mean, precision)


def scale_mixture(mean, precision, variance):
    def density(y):
        def at(tau):
            return math.exp(precision.logpdf(tau) + NormalMeanVariance(mean.mean, variance + 1 / tau).logpdf(y))

        return math.log(integrate.quad(at, 0, math.inf, epsabs=0, epsrel=1e-7)[0])

    return LogPdf(density)


@message(noisy, "out", m=["mean", "precision"], logscale=0)
def both_unknown(mean: UnivariateNormal, precision: Gamma):
    return scale_mixture(mean, precision, mean.variance)


@message(noisy, "out", m=["mean", "precision"], logscale=0)
def wrong_both_unknown(mean: UnivariateNormal, precision: Gamma):
    return scale_mixture(mean, precision, 0.9 * mean.variance)


@message(noisy, "out", q=["mean", "precision"])
def from_anything(mean: Distribution, precision: Distribution):
    return NormalMeanPrecision(mean.mean, precision.mean)


@message(noisy, "precision", q=[("out", "mean")])
def from_pair(pair: MultivariateNormal):
    return GammaShapeRate(1.5, (([1, -1] @ pair.mean) ** 2 + [1, -1] @ pair.covariance @ [1, -1]) / 2)


@message(noisy, "precision", q=[("out", "mean")])
def wrong_from_pair(pair: MultivariateNormal):
    return GammaShapeRate(1.5, ((pair.mean[0] - pair.mean[1]) ** 2 + pair.variance.sum()) / 2)


@message(noisy, "mean", q=["out", "precision"])
def wrong_flat(_out: PointMass, _precision: PointMass):
    return Flat()


@define_factor_node(type=Stochastic, interfaces=["out", "x..."])
def noisy_sum(xs):
    return NormalMeanVariance(sum(xs), 0.5)


@energy(noisy_sum, q=["out", ("x",)])
def sum_energy(out: Scalar, xs: MultivariateNormal):
    return math.log(math.pi) / 2 + (out.mean - xs.mean.sum()) ** 2 + out.variance + xs.covariance.sum()


@energy(noisy_sum, q=["out", ("x",)])
def wrong_sum_energy(out: Scalar, xs: MultivariateNormal):
    return sum_energy(out, xs) + xs.variance.sum() - xs.covariance.sum()


@define_factor_node(
    type=Stochastic,
    interfaces=["out", "cause..."],
    domains=dict.fromkeys(["out", "cause"], domains.binary),
    logpdf=lambda out, causes: math.log(1 - 0.9 * 0.3 ** sum(causes) if out else 0.9 * 0.3 ** sum(causes)),
)
class NoisyOr:
    """Each cause fails with the probability 0.3."""


@message(NoisyOr, "cause[k]", m=["out", "cause[!k]"])
def to_cause(out: Bernoulli | PointMass, others: Group[Bernoulli]):
    off = 0.9 * math.prod(1 - 0.7 * cause.p for cause in others.selected) * np.array([1, 0.3])
    weights = out.mean * (1 - off) + (1 - out.mean) * off
    return Bernoulli(weights[1] / weights.sum())


@define_factor_node(
    type=Deterministic, interfaces=["out", "a", "b"], domains=dict.fromkeys(["out", "a", "b"], domains.count)
)
def count_sum(a, b):
    return a + b


@message(count_sum, "a", m=["out", "b"], logscale=0)
def remainder(out: PointMass, b: PointMass):
    return PointMass(out.mean - b.mean)


@message(count_sum, "a", m=["out", "b"])
def wrong_remainder(out: PointMass, b: Poisson):
    return Poisson(max(out.mean - b.mean, 0.1))


@message(count_sum, "out", m=["a", "b"], logscale=0)
def wrong_shifted_count(a: Poisson, b: PointMass):
    return Poisson(a.mean + b.mean)


@define_factor_node(type=Deterministic, interfaces=["out", "x", "d"], domains={"d": domains.nonzero})
def ratio(x, d):
    return x / d


@message(ratio, "x", m=["out", "d"], logscale=lambda out, d: math.log(abs(d.mean)))
def numerator(out: Scalar, d: PointMass):
    return out.scaled(d.mean)


@message(ratio, "d", m=["out", "x"], logscale=lambda out, x: math.log(abs(x.mean)) - 2 * math.log(abs(out.mean)))
def denominator(out: PointMass, x: PointMass):
    return PointMass(x.mean / out.mean)


@message(ratio, "out", m=["x", "d"], logscale=0)
def beta_prime(x: Gamma, d: Gamma):
    return LogPdf(stats.betaprime(x.shape, d.shape, scale=d.rate / x.rate).logpdf, support=domains.positive)


@define_factor_node(
    type=Deterministic, interfaces=["out", "a", "b"], domains=dict.fromkeys(["a", "b"], domains.positive)
)
def share(a, b):
    return a / (a + b)


@message(share, "out", m=["a", "b"], logscale=0)
def beta_of_gammas(a: Gamma, b: Gamma):
    if a.rate != b.rate:
        raise NotImplementedError("the rates differ")
    return Beta(a.shape, b.shape)


@message(share, "out", m=["a", "b"], logscale=0)
def wrong_beta_of_gammas(a: Gamma, b: Gamma):
    return Beta(a.shape, b.shape)


@define_factor_node(
    type=Deterministic,
    interfaces=["out", "first", "second"],
    domains=dict.fromkeys(["out", "first", "second"], domains.positive),
)
def elapsed(first, second):
    return first + second


@message(elapsed, "first", m=["out", "second"], logscale=0)
def time_left(out: PointMass, second: Gamma):
    return LogPdf(lambda t: second.logpdf(out.mean - t), support=domains.positive)


@message(elapsed, "first", m=["out", "second"])
def wrong_time_left(out: PointMass, second: Gamma):
    return LogPdf(lambda t: second.logpdf(abs(out.mean - t)), support=domains.positive)


@define_factor_node(type=Deterministic, interfaces=["out", "x"])
def rectified(x):
    return max(x, 0.0)


@message(rectified, "x", m=["out"], logscale=0)
def through_rectifier(out: UnivariateNormal):
    return LogPdf(lambda x: out.logpdf(np.maximum(x, 0)))


@message(rectified, "out", m=["x"])
def wrong_rectified(x: UnivariateNormal):
    return x


@define_factor_node(
    type=Stochastic,
    interfaces=["out", "r", "p"],
    domains={"out": domains.count, "r": domains.positive, "p": domains.unit_interval},
    logpdf=lambda y, r, p: math.lgamma(y + r) - math.lgamma(r) - math.lgamma(y + 1) + math.log(p**r * (1 - p) ** y),
)
class Failures:
    """A negative binomial whose powers underflow at large values."""


@message(Failures, "p", q=["out", "r"])
def failures_to_p(out: Poisson | PointMass, r: Positive):
    return Beta(r.mean + 1, out.mean + 1)


@message(Failures, "p", q=["out", "r"])
def wrong_failures_to_p(out: Poisson | PointMass, r: Positive):
    return Beta(r.mean, out.mean + 1)


@define_factor_node(type=Stochastic, interfaces=["out", "mean", "scale"], domains={"scale": domains.positive})
def by_deviation(mean, scale):
    return stats.norm(mean, scale)


@message(by_deviation, "mean", q=["out", "scale"])
def barely_finite(out: Scalar, scale: Gamma):
    return NormalMeanPrecision(out.mean, scale.rate**2 / ((scale.shape - 1) * (scale.shape - 2)))


@message(by_deviation, "mean", q=["out", "scale"])
def wrong_barely_finite(out: Scalar, scale: Gamma):
    return NormalMeanPrecision(out.mean, scale.mean_inverse**2)


@define_factor_node(type=Stochastic, interfaces=["out", "mean", "precision"])
def careless(mean, precision):
    """A negative precision constructs, as an improper message."""
    return NormalMeanPrecision(mean, precision)


@message(careless, "out", m=["mean", "precision"], logscale=0)
def careless_to_out(mean: Scalar, precision: PointMass):
    return NormalMeanVariance(mean.mean, mean.variance + 1 / precision.mean)


@message(careless, "out", m=["mean", "precision"], logscale=0)
def wrong_without_noise(mean: PointMass | UnivariateNormal, _precision: PointMass):
    return NormalMeanVariance(mean.mean, 0.0)


@energy(careless, q=["out", "mean", "precision"])
def careless_energy(out: Scalar, mean: Scalar, precision: PointMass):
    square = (out.mean - mean.mean) ** 2 + out.variance + mean.variance
    return (LOG_2PI - math.log(precision.mean) + precision.mean * square) / 2
