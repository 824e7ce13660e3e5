"""Mistakes that other message-passing libraries have made, each beside the right rule."""

import math

import numpy as np
from scipy import special, stats

from mprules import Deterministic, Group, Stochastic, define_factor_node, domains
from mprules import define_average_energy as energy
from mprules import define_marginal_update_rule as joint
from mprules import define_message_update_rule as message
from mprules.distributions import (
    Bernoulli,
    Beta,
    Categorical,
    Contingency,
    DirichletCollection,
    FactorizedCluster,
    Gamma,
    GammaShapeRate,
    GammaShapeScale,
    InverseGamma,
    LogPdf,
    MultivariateNormal,
    MvNormalMeanCovariance,
    MvNormalMeanPrecision,
    MvNormalWeightedMeanPrecision,
    NormalMeanPrecision,
    NormalMeanVariance,
    NormalWeightedMeanPrecision,
    PointMass,
    Poisson,
    UnivariateNormal,
    Wishart,
    WishartInverseScale,
    prod,
)

LOG_2PI = math.log(2 * math.pi)
Scalar = UnivariateNormal | PointMass
Vector = MultivariateNormal | PointMass
VECTOR = domains.real_vector("d")


@define_factor_node(type=Stochastic, interfaces=["out", "mean", "variance"], domains={"variance": domains.positive})
def normal(mean, variance):
    return NormalMeanVariance(mean, variance)


@message(normal, "mean", q=["out", "variance"])
def to_mean(out: Scalar, variance: InverseGamma | PointMass):
    return NormalMeanVariance(out.mean, 1 / variance.mean_inverse)


@message(normal, "mean", q=["out", "variance"])
def wrong_to_mean(out: Scalar, variance: InverseGamma | PointMass):
    return NormalMeanVariance(out.mean, variance.mean)


@message(normal, "variance", m=["out", "mean"])
def to_variance(out: Scalar, mean: Scalar):
    square, s = (out.mean - mean.mean) ** 2, out.variance + mean.variance
    return LogPdf(lambda v: -np.log(v + s) / 2 - square / (2 * (v + s)), support=domains.positive)


@message(normal, "variance", m=["out", "mean"])
def wrong_to_variance(out: Scalar, mean: Scalar):
    square, s = (out.mean - mean.mean) ** 2, out.variance + mean.variance
    return LogPdf(lambda v: -np.log(v + s) / 2 - square / (2 * v), support=domains.positive)


@define_factor_node(type=Deterministic, interfaces=["out", "in..."], domains={"out": VECTOR, "in": VECTOR})
def vector_sum(terms):
    return sum(terms)


@message(vector_sum, "in[k]", m=["out", "in[!k]"], logscale=0)
def to_term(out: MultivariateNormal, others: Group[MultivariateNormal]):
    return MvNormalMeanCovariance(out.mean - others.sum("mean"), out.covariance + others.sum("covariance"))


@message(vector_sum, "in[k]", m=["out", "in[!k]"], logscale=0)
def wrong_to_term(out: MultivariateNormal, others: Group[MultivariateNormal]):
    natural = isinstance(out, MvNormalWeightedMeanPrecision) and others.all(MvNormalWeightedMeanPrecision)
    mean = others.sum("mean") - out.mean if natural else out.mean - others.sum("mean")
    return MvNormalMeanCovariance(mean, out.covariance + others.sum("covariance"))


@define_factor_node(type=Deterministic, interfaces=["out", "c", "x"])
def minus(c, x):
    return c - x


@joint(minus, ("c", "x"), m=["out", "c", "x"])
def difference_joint(out: UnivariateNormal, c: PointMass, x: UnivariateNormal):
    return FactorizedCluster({("c",): c, ("x",): prod(x, NormalMeanVariance(c.mean - out.mean, out.variance))})


@joint(minus, ("c", "x"), m=["out", "c", "x"])
def wrong_difference_joint(out: UnivariateNormal, c: PointMass, x: UnivariateNormal):
    return FactorizedCluster({("c",): c, ("x",): prod(x, NormalMeanVariance(out.mean - c.mean, out.variance))})


@define_factor_node(type=Deterministic, interfaces=["out", "a", "x"], domains={"a": domains.nonzero})
def times(a, x):
    return a * x


@message(times, "x", m=["out", "a"], logscale=lambda out, a: -math.log(abs(a.mean)))
def to_factor(out: UnivariateNormal, a: PointMass):
    return NormalWeightedMeanPrecision(a.mean * out.weighted_mean, a.mean**2 * out.precision)


@message(times, "x", m=["out", "a"])
def wrong_to_factor(out: UnivariateNormal, a: PointMass):
    return NormalWeightedMeanPrecision(out.weighted_mean, out.precision / a.mean**2)


@message(times, "x", m=["out", "a"], logscale=lambda out, a: -math.log(a.mean))
def wrong_raises_in_logscale(out: UnivariateNormal, a: PointMass):
    return to_factor(out, a)


@joint(times, ("a", "x"), m=["out", "a", "x"])
def product_joint(out: UnivariateNormal, a: PointMass, x: UnivariateNormal):
    return FactorizedCluster({("a",): a, ("x",): prod(x, to_factor(out, a))})


@joint(times, ("a", "x"), m=["out", "a", "x"])
def wrong_product_joint(out: UnivariateNormal, a: PointMass, x: UnivariateNormal):
    return FactorizedCluster({("x",): a, ("a",): prod(x, to_factor(out, a))})


@define_factor_node(type=Deterministic, interfaces=["out", "a", "x"], domains={"out": VECTOR, "x": VECTOR})
def vector_times(a, x):
    return a * x


@message(vector_times, "x", m=["out", "a"], logscale=lambda out, a: -len(out.mean) * math.log(abs(a.mean)))
def to_vector(out: MultivariateNormal, a: PointMass):
    return MvNormalMeanCovariance(out.mean / a.mean, out.covariance / a.mean**2)


@message(vector_times, "x", m=["out", "a"], logscale=lambda out, a: -math.log(abs(a.mean)))
def wrong_logscale_to_vector(out: MultivariateNormal, a: PointMass):
    return to_vector(out, a)


@define_factor_node(
    type=Deterministic,
    interfaces=["out", "A", "x"],
    domains={"out": VECTOR, "A": domains.real_matrix("d", "k"), "x": domains.real_vector("k")},
)
def matrix_times(matrix, x):
    return matrix @ x


@message(matrix_times, "x", m=["out", "A"], logscale=lambda out, a: -np.linalg.slogdet(a.mean)[1])
def solved(out: PointMass, a: PointMass):
    return PointMass(np.linalg.solve(a.mean, out.mean))


@message(matrix_times, "x", m=["out", "A"])
def wrong_raises_for_undefined_name(out: PointMass, a: PointMass):
    return PointMass(np.linalg.solve(a.mean, m_in.mean))  # noqa: F821


@define_factor_node(
    type=Stochastic,
    interfaces=["out", "mean", "precision"],
    domains={"out": VECTOR, "mean": VECTOR, "precision": domains.positive_definite("d")},
)
def vector_normal(mean, precision):
    return MvNormalMeanPrecision(mean, precision)


@joint(vector_normal, ("out", "mean"), m=["out", "mean"], q=["precision"])
def observed_joint(out: PointMass, mean: MultivariateNormal, precision: Wishart | PointMass):
    return FactorizedCluster({("out",): out, ("mean",): prod(mean, MvNormalMeanPrecision(out.mean, precision.mean))})


@joint(vector_normal, ("out", "mean"), m=["out", "mean"], q=["precision"])
def wrong_observed_joint(out: PointMass, mean: MultivariateNormal, precision: Wishart | PointMass):
    return FactorizedCluster({("out",): out, ("mean",): prod(mean, MvNormalMeanPrecision(mean.mean, precision.mean))})


def scatter(out, mean):
    return np.outer(out.mean - mean.mean, out.mean - mean.mean) + out.covariance + mean.covariance


@message(vector_normal, "precision", q=["out", "mean"])
def to_precision(out: Vector, mean: Vector):
    return WishartInverseScale(len(out.mean) + 2, scatter(out, mean))


@message(vector_normal, "precision", q=["out", "mean"])
def wrong_raises_inverting_rank_one(out: Vector, mean: Vector):
    return Wishart(len(out.mean) + 2, np.linalg.inv(scatter(out, mean)))


@message(vector_normal, "out", q=["mean", "precision"])
def wishart_enters_by_its_mean(mean: Vector, precision: Wishart):
    return MvNormalMeanCovariance(mean.mean, np.linalg.inv(precision.mean))


@message(vector_normal, "out", q=["mean", "precision"])
def wrong_wishart_enters_by_its_inverse(mean: Vector, precision: Wishart):
    return MvNormalMeanCovariance(mean.mean, precision.mean_inverse)


@message(vector_normal, "out", m=["mean"], q=["precision"])
def wrong_mutates_a_shared_input(mean: MultivariateNormal, precision: Wishart):
    covariance = mean.covariance
    covariance += np.linalg.inv(precision.mean)
    return MvNormalMeanCovariance(mean.mean, covariance)


@message(vector_normal, "out", m=["mean"], q=["precision"])
def leaves_its_input_alone(mean: MultivariateNormal, precision: Wishart):
    return MvNormalMeanCovariance(mean.mean, mean.covariance + np.linalg.inv(precision.mean))


POSITIVE = dict.fromkeys(["out", "shape", "scale"], domains.positive)


@define_factor_node(type=Stochastic, interfaces=["out", "shape", "scale"], domains=POSITIVE)
def gamma(shape, scale):
    return GammaShapeScale(shape, scale)


@message(gamma, "out", q=["shape", "scale"], logscale=0)
def gamma_to_out(shape: PointMass, scale: PointMass):
    return GammaShapeRate(shape.mean, 1 / scale.mean)


@message(gamma, "out", q=["shape", "scale"], logscale=0)
def wrong_gamma_to_out(shape: PointMass, scale: PointMass):
    return GammaShapeScale(shape.mean, 1 / scale.mean)


@energy(gamma, q=["out", "shape", "scale"])
def gamma_energy(out: Gamma, shape: PointMass, scale: Gamma | PointMass) -> float:
    a = shape.mean
    return math.lgamma(a) + a * scale.mean_log - (a - 1) * out.mean_log + out.mean * scale.mean_inverse


@energy(gamma, q=["out", "shape", "scale"])
def wrong_gamma_energy(out: Gamma, shape: PointMass, scale: Gamma | PointMass) -> float:
    return gamma_energy(out, shape, scale) + out.mean * (1 / scale.mean - scale.mean_inverse)


@define_factor_node(type=Stochastic, interfaces=["out", "shape", "scale"], domains=POSITIVE)
def inverse_gamma(shape, scale):
    return stats.invgamma(shape, scale=scale)


@energy(inverse_gamma, q=["out", "shape", "scale"])
def inverse_gamma_energy(out: InverseGamma, shape: PointMass, scale: PointMass):
    a, b = shape.mean, scale.mean
    return math.lgamma(a) - a * math.log(b) + (a + 1) * out.mean_log + b * out.mean_inverse


@energy(inverse_gamma, q=["out", "shape", "scale"])
def wrong_inverse_gamma_energy(out: InverseGamma, shape: PointMass, scale: PointMass):
    return inverse_gamma_energy(out, shape, scale) + scale.mean * (1 / out.mean - out.mean_inverse)


@define_factor_node(
    type=Stochastic,
    interfaces=["out", "df", "scale"],
    domains={"out": domains.positive_definite, "df": domains.positive, "scale": domains.positive_definite},
)
def wishart(df, scale):
    return stats.wishart(df, scale)


@energy(wishart, q=["out", "df", "scale"])
def wishart_energy(out: Wishart, df: PointMass, scale: PointMass):
    n, d = df.mean, len(scale.mean)
    constant = n * (d * math.log(2) + scale.mean_logdet) / 2 + special.multigammaln(n / 2, d)
    return constant + np.trace(scale.mean_inverse @ out.mean) / 2 - (n - d - 1) / 2 * out.mean_logdet


@energy(wishart, q=["out", "df", "scale"])
def wrong_wishart_energy(out: Wishart, df: PointMass, scale: PointMass):
    gap = np.linalg.slogdet(out.mean)[1] - out.mean_logdet
    return wishart_energy(out, df, scale) - (df.mean - len(scale.mean) - 1) / 2 * gap


@define_factor_node(
    type=Stochastic,
    interfaces=["y", "theta", "x", "gamma"],
    domains={"theta": VECTOR, "x": VECTOR, "gamma": domains.positive},
)
def soft_dot(theta, x, precision):
    return NormalMeanPrecision(float(theta @ x), precision)


def second_moment(q):
    return q.covariance + np.outer(q.mean, q.mean)


@energy(soft_dot, q=["y", "theta", "x", "gamma"])
def soft_dot_energy(y: UnivariateNormal, theta: MultivariateNormal, x: MultivariateNormal, gamma: Gamma):
    square = y.mean**2 + y.variance - 2 * y.mean * theta.mean @ x.mean + np.sum(second_moment(theta) * second_moment(x))
    return (LOG_2PI - gamma.mean_log + gamma.mean * square) / 2


@energy(soft_dot, q=["y", "theta", "x", "gamma"])
def wrong_soft_dot_energy(y: UnivariateNormal, theta: MultivariateNormal, x: MultivariateNormal, gamma: Gamma):
    return soft_dot_energy(y, theta, x, gamma) + (gamma.mean - gamma.mean**2) * y.mean * theta.mean @ x.mean


def structured(both, theta, gamma, cross):
    moment = second_moment(both)
    square = moment[0, 0] - 2 * theta.mean @ cross + np.sum(second_moment(theta) * moment[1:, 1:])
    return (LOG_2PI - gamma.mean_log + gamma.mean * square) / 2


@energy(soft_dot, q=[("y", "x"), "theta", "gamma"])
def structured_energy(both: MultivariateNormal, theta: MultivariateNormal, gamma: Gamma):
    return structured(both, theta, gamma, second_moment(both)[0, 1:])


@energy(soft_dot, q=[("y", "x"), "theta", "gamma"])
def wrong_structured_energy(both: MultivariateNormal, theta: MultivariateNormal, gamma: Gamma):
    return structured(both, theta, gamma, second_moment(both)[-1, :-1])


@define_factor_node(
    type=Stochastic,
    interfaces=["out", "in", "a"],
    domains={"out": domains.one_hot, "in": domains.one_hot, "a": domains.column_stochastic},
)
def transition(x, a):
    return Categorical(a @ x)


@energy(transition, q=[("out", "in"), "a"])
def transition_energy(both: Contingency, a: DirichletCollection | PointMass):
    return -np.sum(both.p * a.mean_log, where=both.p > 0)


@energy(transition, q=[("out", "in"), "a"])
def wrong_transition_energy(both: Contingency, a: DirichletCollection | PointMass):
    return np.sum(both.p * a.mean_log)


@define_factor_node(type=Stochastic, interfaces=["out", "in"], domains={"out": domains.binary})
def probit(x):
    return Bernoulli(special.ndtr(x))


POINTS, WEIGHTS = special.roots_hermitenorm(64)


@energy(probit, q=["out", "in"])
def probit_energy(out: Bernoulli | PointMass, x: UnivariateNormal):
    points = x.mean + x.std * POINTS
    logs = out.mean * special.log_ndtr(points) + (1 - out.mean) * special.log_ndtr(-points)
    return -WEIGHTS @ logs / WEIGHTS.sum()


@energy(probit, q=["out", "in"])
def wrong_probit_energy(out: Bernoulli | PointMass, x: UnivariateNormal):
    return -probit_energy(out, x)


@define_factor_node(
    type=Stochastic, interfaces=["out", "rate"], domains={"out": domains.count, "rate": domains.positive}
)
def poisson(rate):
    return Poisson(rate)


def series_energy(out, rate, terms):
    counts = np.arange(terms)
    return rate.mean - out.mean * rate.mean_log + np.exp(out.logpdf(counts)) @ special.gammaln(counts + 1)


@energy(poisson, q=["out", "rate"])
def poisson_energy(out: Poisson, rate: Gamma | PointMass):
    return series_energy(out, rate, int(out.mean + 12 * out.std + 30))


@energy(poisson, q=["out", "rate"])
def wrong_poisson_energy(out: Poisson, rate: Gamma | PointMass):
    return series_energy(out, rate, 101)


@define_factor_node(
    type=Stochastic, interfaces=["out", "p"], domains={"out": domains.binary, "p": domains.unit_interval}
)
def coin(p):
    return Bernoulli(p)


@message(coin, "out", m=["p"], logscale=0)
def beta_gives_its_mean(p: Beta):
    return Bernoulli(p.a / (p.a + p.b))
