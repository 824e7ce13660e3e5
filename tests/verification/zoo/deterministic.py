"""Deterministic nodes: affine, nonlinear, many-to-one and discrete, with outputs observed and not."""

import math
import operator
from functools import reduce

import numpy as np
from scipy import special, stats

from mprules import Deterministic, Group, Scaled, define_factor_node, domains
from mprules import define_marginal_update_rule as joint
from mprules import define_message_update_rule as message
from mprules.distributions import (
    Bernoulli,
    Beta,
    Categorical,
    Contingency,
    FactorizedCluster,
    Gamma,
    GammaShapeRate,
    InverseGamma,
    LogPdf,
    MultivariateNormal,
    MvNormalMeanCovariance,
    MvNormalWeightedMeanPrecision,
    NormalMeanVariance,
    PointMass,
    Poisson,
    UnivariateNormal,
    Wishart,
)

Scalar = UnivariateNormal | PointMass
Bit = Bernoulli | PointMass


@define_factor_node(type=Deterministic, interfaces=["out", "in..."], min_group_length=2, function=sum)
class Sum:
    """No domain is declared, and the rules take numbers, vectors and counts."""


@message(Sum, "out", m=["in..."], logscale=0)
def total(terms: Group[Scalar]):
    if terms.all(PointMass):
        return PointMass(terms.sum("mean"))
    return NormalMeanVariance(terms.sum("mean"), terms.sum("variance"))


@message(Sum, "in[k]", m=["out", "in[!k]"], logscale=0)
def term(out: Scalar, others: Group[Scalar]):
    return NormalMeanVariance(out.mean - others.sum("mean"), out.variance + others.sum("variance"))


@message(Sum, "in[k]", m=["out", "in[!k]"], logscale=0)
def wrong_term_beyond_two(out: Scalar, others: Group[Scalar]):
    return NormalMeanVariance(out.mean - others.sum("mean"), out.variance + others.selected[0].variance)


@message(Sum, "out", m=["in..."], logscale=0)
def vector_total(terms: Group[MultivariateNormal]):
    return MvNormalMeanCovariance(terms.sum("mean"), terms.sum("covariance"))


@message(Sum, "out", m=["in..."], logscale=0)
def wrong_vector_total(terms: Group[MultivariateNormal]):
    return MvNormalMeanCovariance(terms.sum("mean"), np.diag(terms.sum("variance")))


@message(Sum, "out", m=["in..."], logscale=0)
def counts_total(terms: Group[Poisson]):
    return Poisson(terms.sum("mean"))


@message(Sum, "out", m=["in..."], logscale=0)
def erlang(terms: Group[Gamma]):
    rates = [each.rate for each in terms]
    if not np.allclose(rates, rates[0]):
        raise NotImplementedError("the rates differ")
    return GammaShapeRate(terms.sum("shape"), rates[0])


@message(Sum, "out", m=["in..."], logscale=0)
def wrong_erlang_by_moments(terms: Group[Gamma]):
    mean, variance = terms.sum("mean"), terms.sum("variance")
    return GammaShapeRate(mean**2 / variance, mean / variance)


@joint(Sum, ("in",), m=["out", "in..."])
def terms_joint(out: Scalar, terms: Group[UnivariateNormal]):
    means, variances = (np.array([getattr(each, moment) for each in terms]) for moment in ("mean", "variance"))
    gain = variances / (variances.sum() + out.variance)
    return MvNormalMeanCovariance(
        means + gain * (out.mean - means.sum()), np.diag(variances) - np.outer(gain, variances)
    )


@joint(Sum, ("in",), m=["out", "in..."])
def wrong_terms_joint_when_observed(out: Scalar, terms: Group[UnivariateNormal]):
    right = terms_joint(out, terms)
    return MvNormalMeanCovariance(right.mean, np.diag(right.variance)) if isinstance(out, PointMass) else right


@define_factor_node(
    type=Deterministic,
    interfaces=["out", "A", "x", "b"],
    domains={"out": domains.real_vector, "A": domains.real_matrix, "x": domains.real_vector, "b": domains.real_vector},
)
def affine(a, x, b):
    return a @ x + b


@message(affine, "out", m=["A", "x", "b"], logscale=0)
def mapped(a: PointMass, x: MultivariateNormal, b: MultivariateNormal | PointMass):
    return MvNormalMeanCovariance(a.mean @ x.mean + b.mean, a.mean @ x.covariance @ a.mean.T + b.covariance)


@message(affine, "x", m=["out", "A", "b"])
def pulled_back(out: MultivariateNormal, a: PointMass, b: MultivariateNormal | PointMass, *, matrix_correction):
    weight = a.mean.T @ np.linalg.inv(out.covariance + b.covariance)
    return MvNormalWeightedMeanPrecision(weight @ (out.mean - b.mean), matrix_correction(weight @ a.mean))


@message(affine, "x", m=["out", "A", "b"])
def wrong_pulled_back(out: MultivariateNormal, a: PointMass, b: MultivariateNormal | PointMass):
    weight = a.mean.T @ out.precision
    return MvNormalWeightedMeanPrecision(weight @ (out.mean - b.mean), weight @ a.mean)


@message(affine, "b", m=["out", "A", "x"], logscale=0)
def offset(out: PointMass, a: PointMass, x: MultivariateNormal):
    return MvNormalMeanCovariance(out.mean - a.mean @ x.mean, a.mean @ x.covariance @ a.mean.T)


@define_factor_node(
    type=Deterministic, interfaces=["out", "x"], domains={"out": domains.real_vector, "x": domains.real_vector}
)
def rotated(x):
    first, second = x
    return np.array([0.6 * first - 0.8 * second, 0.8 * first + 0.6 * second])


ROTATION = np.array([[0.6, -0.8], [0.8, 0.6]])


@message(rotated, "x", m=["out"], logscale=0)
def turned_back(out: MultivariateNormal):
    return MvNormalMeanCovariance(ROTATION.T @ out.mean, ROTATION.T @ out.covariance @ ROTATION)


@message(rotated, "x", m=["out"], logscale=0)
def wrong_turned_back(out: MultivariateNormal):
    return MvNormalMeanCovariance(ROTATION.T @ out.mean, ROTATION @ out.covariance @ ROTATION.T)


@define_factor_node(type=Deterministic, interfaces=["out", "x"], function=math.exp, domains={"out": domains.positive})
class Exp:
    """One to one, and not affine."""


@message(Exp, "x", m=["out"], logscale=lambda out: -math.log(out.mean))
def logarithm(out: PointMass):
    return PointMass(math.log(out.mean))


@message(Exp, "x", m=["out"], logscale=0)
def wrong_logscale_without_jacobian(out: PointMass):
    return PointMass(math.log(out.mean))


@message(Exp, "out", m=["x"], logscale=0)
def log_normal(x: UnivariateNormal):
    return LogPdf(lambda y: x.logpdf(np.log(y)) - np.log(y), support=domains.positive)


@message(Exp, "out", m=["x"])
def wrong_log_normal(x: UnivariateNormal):
    return LogPdf(lambda y: x.logpdf(np.log(y)), support=domains.positive)


@message(Exp, "x", m=["out"])
def log_gamma(out: Gamma):
    return LogPdf(lambda x: out.logpdf(np.exp(x)))


@define_factor_node(type=Deterministic, interfaces=["out", "x"])
def square(x):
    return x * x


@message(square, "x", m=["out"])
def wrong_with_one_root(out: PointMass):
    return PointMass(math.sqrt(out.mean))


@message(square, "out", m=["x"], logscale=0)
def chi_square(x: UnivariateNormal):
    return LogPdf(stats.ncx2(1, x.mean**2 / x.variance, scale=x.variance).logpdf, support=domains.positive)


@define_factor_node(
    type=Deterministic, interfaces=["out", "x"], domains={"out": domains.positive, "x": domains.positive}
)
def reciprocal(x):
    return 1 / x


@message(reciprocal, "out", m=["x"], logscale=0)
def inverted(x: Gamma):
    return InverseGamma(x.shape, x.rate)


@message(reciprocal, "x", m=["out"])
def inverted_back(out: Gamma):
    return InverseGamma(out.shape - 2, out.rate)


@message(reciprocal, "x", m=["out"])
def wrong_inverted_back(out: Gamma):
    return InverseGamma(out.shape, out.rate)


@define_factor_node(type=Deterministic, interfaces=["out", "p"], function=lambda p: 1 - p)
class Complement:
    """On the unit interval, though no domain says so."""


@message(Complement, "out", m=["p"], logscale=0)
@message(Complement, "p", m=["out"], logscale=0)
def flipped(other: Beta):
    return Beta(other.b, other.a)


@message(Complement, "out", m=["p"], logscale=0)
def wrong_flipped(other: Beta):
    return other


@define_factor_node(
    type=Deterministic,
    interfaces=["out", "c", "X"],
    domains={"out": domains.positive_definite("d"), "c": domains.positive, "X": domains.positive_definite("d")},
    function=lambda c, x: c * x,
)
class ScaledMatrix:
    """A matrix for an output."""


@message(ScaledMatrix, "out", m=["c", "X"], logscale=0)
def scaled_wishart(c: PointMass, x: Wishart):
    return Wishart(x.df, c.mean * x.scale)


@message(ScaledMatrix, "out", m=["c", "X"], logscale=0)
def wrong_scaled_wishart(c: PointMass, x: Wishart):
    return Wishart(x.df, c.mean**2 * x.scale)


@define_factor_node(
    type=Deterministic,
    interfaces=["out", "bits..."],
    domains={"out": domains.binary, "bits": domains.binary},
    function=lambda bits: reduce(operator.xor, bits),
)
class Parity:
    """Needs integers."""


@message(Parity, "out", m=["bits..."], logscale=0)
def parity(bits: Group[Bit]):
    return Bernoulli((1 - math.prod(1 - 2 * bit.mean for bit in bits.selected)) / 2)


@message(Parity, "out", m=["bits..."], logscale=0)
def wrong_parity_of_odd_groups(bits: Group[Bit]):
    return Bernoulli((1 - math.prod(2 * bit.mean - 1 for bit in bits)) / 2)


@message(Parity, "bits[k]", m=["out", "bits[!k]"], logscale=0)
def check_bit(out: Bit, others: Group[Bit]):
    return parity(Group([out, *others.selected]))


@define_factor_node(type=Deterministic, interfaces=["out", "a", "b"])
def nand(a, b):
    return not (a and b)


@message(nand, "a", m=["out", "b"])
def nand_to_a(out: Bit, b: Bernoulli):
    zero, one = out.mean, out.mean * (1 - b.p) + (1 - out.mean) * b.p
    return Scaled(Bernoulli(one / (zero + one)), math.log(zero + one))


@message(nand, "a", m=["out", "b"], logscale=0)
def wrong_logscale_nand_to_a(out: Bit, b: Bernoulli):
    return nand_to_a(out, b).value


@joint(nand, ("a", "b"), m=["out", "a", "b"])
def nand_joint(out: Bernoulli, a: Bernoulli, b: Bernoulli):
    return Contingency.from_weights(np.outer(a.probabilities, b.probabilities) * [[out.p, out.p], [out.p, 1 - out.p]])


@joint(nand, ("a", "b"), m=["out", "a", "b"])
def wrong_nand_joint(out: Bernoulli, a: Bernoulli, b: Bernoulli):
    return Contingency(nand_joint(out, a, b).p.T)


@define_factor_node(
    type=Deterministic, interfaces=["out", "in"], domains={"out": domains.one_hot, "in": domains.one_hot}
)
def successor(state):
    return np.roll(state, 1)


@message(successor, "in", m=["out"], logscale=0)
def predecessor(out: Categorical):
    return Categorical(np.roll(out.p, -1))


@message(successor, "in", m=["out"], logscale=0)
def wrong_predecessor(out: Categorical):
    return Categorical(np.roll(out.p, 1))


@define_factor_node(type=Deterministic, interfaces=["out", "a", "b"], domains={"out": domains.binary})
def beats(a, b):
    return 1 if a > b else 0


@message(beats, "out", m=["a", "b"], logscale=0)
def chance(a: UnivariateNormal, b: Scalar):
    return Bernoulli(special.ndtr((a.mean - b.mean) / math.sqrt(a.variance + b.variance)))


@message(beats, "out", m=["a", "b"], logscale=0)
def wrong_chance(a: UnivariateNormal, b: Scalar):
    return Bernoulli(special.ndtr((a.mean - b.mean) / a.std))


@define_factor_node(
    type=Deterministic, interfaces=["out", "times..."], domains={"times": domains.positive}, function=min
)
class First:
    """No one input moves the output everywhere."""


@message(First, "out", m=["times..."], logscale=0)
def earliest(times: Group[Gamma]):
    frozen = [each.to_scipy() for each in times]

    def log_density(t):
        hazard = special.logsumexp([each.logpdf(t) - each.logsf(t) for each in frozen], axis=0)
        return hazard + sum(each.logsf(t) for each in frozen)

    return LogPdf(log_density, support=domains.positive)


@message(First, "out", m=["times..."], logscale=0)
def wrong_earliest(times: Group[Gamma]):
    return min(times.selected, key=lambda each: each.mean)


@define_factor_node(type=Deterministic, interfaces=["out", "a", "b"], function=lambda a, b: a * b)
class Product:
    """Of two uncertain factors."""


@message(Product, "out", m=["a", "b"])
def wrong_product_by_moments(a: UnivariateNormal, b: UnivariateNormal):
    variance = a.variance * b.variance + a.variance * b.mean**2 + b.variance * a.mean**2
    return NormalMeanVariance(a.mean * b.mean, variance)


@message(Product, "a", m=["out", "b"], logscale=lambda out, b: -math.log(abs(b.mean)))
def quotient(out: PointMass, b: PointMass):
    return PointMass(out.mean / b.mean)


@message(Product, "a", m=["out", "b"])
def wrong_quotient(out: PointMass, b: PointMass):
    return PointMass(out.mean / abs(b.mean))


@joint(Product, ("a", "b"), m=["out", "a", "b"])
def pinned(out: PointMass, _a: UnivariateNormal, b: PointMass):
    return FactorizedCluster({("a",): quotient(out, b), ("b",): b}, log_jacobian=math.log(abs(b.mean)))


@joint(Product, ("a", "b"), m=["out", "a", "b"])
def wrong_pinned(out: PointMass, _a: UnivariateNormal, b: PointMass):
    return FactorizedCluster({("a",): quotient(out, b), ("b",): b}, log_jacobian=-math.log(abs(b.mean)))
