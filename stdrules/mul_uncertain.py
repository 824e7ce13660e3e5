"""out = A in, for two uncertain scalars. The messages are log-densities."""

import math
import operator
from functools import partial
from typing import TypeAlias

import numpy as np
from scipy.special import logsumexp

from mprules import claims, define_message_update_rule, domains
from mprules.distributions import (
    Beta,
    Distribution,
    Gamma,
    HalfNormal,
    ImproperError,
    InverseGamma,
    LogPdf,
    ScalarPointMass,
    Uniform,
    UnivariateNormal,
    Value,
)

from ._normal_product import log_density_of_product
from ._residuals import normal_energy
from .mul import MultiplicationSampling

Univariate: TypeAlias = UnivariateNormal | Gamma | InverseGamma | Beta | Uniform | HalfNormal | LogPdf

_rule = partial(define_message_update_rule, operator.mul, algorithm=MultiplicationSampling)
_SAMPLED = claims.Sampling(why="an average over samples of one factor")
_MOST_VALUES_AT_ONCE = 1 << 18


@_rule("out", m=["A", "in"], logscale=0, batched=True)
def product_of_normals(a: UnivariateNormal, x: UnivariateNormal) -> LogPdf:
    return LogPdf(log_density_of_product, a.mean, a.std, x.mean, x.std)


def _normal_at_product(x: Value, out_mean: Value, out_variance: Value, mean: Value, variance: Value) -> Value:
    """log ∫ N(a x | out) N(a | factor) da."""
    spread = out_variance + variance * x**2
    return -normal_energy((out_mean - mean * x) ** 2 / spread, -np.log(spread))


@_rule("in", m=["out", "A"], batched=True)
@_rule("A", m=["out", "in"], batched=True)
def quotient_of_normals(out: UnivariateNormal, factor: UnivariateNormal) -> LogPdf:
    return LogPdf(_normal_at_product, out.mean, out.variance, factor.mean, factor.variance)


def _density_at_quotient(factor: Distribution, x: Value, out: Value, *params: Value) -> Value:
    """log p(out / x) / |x|."""
    return factor.with_params(*params).logpdf(out / x) - np.log(abs(x))


@_rule("in", m=["out", "A"], batched=True)
@_rule("A", m=["out", "in"], batched=True)
def quotient_of_observation(out: ScalarPointMass, factor: Univariate) -> LogPdf:
    return LogPdf(partial(_density_at_quotient, factor), out.value, *factor.params)


def _sampled_density(density: Distribution, multipliers: Value, log_weights: Value, x: Value) -> Value:
    """The log of the average of weight * density(multiplier * x)."""
    pieces = np.array_split(x.reshape(-1, 1), 1 + x.size * len(multipliers) // _MOST_VALUES_AT_ONCE)
    totals = [logsumexp(density.logpdf(piece * multipliers) + log_weights, axis=1) for piece in pieces if len(piece)]
    return np.concatenate(totals).reshape(x.shape) - math.log(len(multipliers))


@_rule("out", m=["A", "in"], approximates=_SAMPLED)
def sampled_product(
    a: Univariate, x: Univariate, *, algorithm: MultiplicationSampling, rng: np.random.Generator
) -> LogPdf:
    # Sampling the relatively narrower factor makes the terms of the average overlap most.
    sampled, other = sorted((a, x), key=_relative_spread)
    draws = sampled.sample(rng, algorithm.samples)
    support = domains.positive if min(a.bounds[0], x.bounds[0]) >= 0 else domains.real
    return LogPdf(partial(_sampled_density, other, 1 / draws, -np.log(abs(draws))), support=support)


def _relative_spread(factor: Univariate) -> float:
    try:
        return float(factor.std / abs(factor.mean))
    except (ImproperError, ZeroDivisionError):
        return math.inf


@_rule("in", m=["out", "A"], approximates=_SAMPLED)
@_rule("A", m=["out", "in"], approximates=_SAMPLED)
def sampled_quotient(
    out: Univariate, factor: Univariate, *, algorithm: MultiplicationSampling, rng: np.random.Generator
) -> LogPdf:
    return LogPdf(partial(_sampled_density, out, factor.sample(rng, algorithm.samples), 0.0))
