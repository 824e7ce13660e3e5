"""The density of the product of two independent normals: p(z) = ∫ N(a) N(z / a) / |a| da."""

import math

import numpy as np
from scipy.special import logsumexp

from mprules.distributions import NormalMeanVariance, Value
from mprules.distributions.elementwise import LOG_2PI

_STEP = 0.25
# A factor whose mean is this many standard deviations from zero never comes near it.
_FAR = 40.0
_POINTS_AT_ONCE = 256


def log_density_of_product(z: Value, mean_a: float, std_a: float, mean_b: float, std_b: float) -> Value:
    """In units of the standard deviations, by the trapezoid rule, which converges geometrically here."""
    unit = std_a * std_b
    if unit == 0:
        return NormalMeanVariance.unvalidated(mean_a * mean_b, (mean_a * std_b + mean_b * std_a) ** 2).logpdf(z)
    small, large = sorted((mean_a / std_a, mean_b / std_b), key=abs)
    integrate = _around_mean if abs(large) > _FAR else _along_hyperbola
    pieces = np.array_split(z.reshape(-1, 1) / unit, 1 + z.size // _POINTS_AT_ONCE)
    log_density = np.concatenate([integrate(piece, large, small) for piece in pieces]).reshape(z.shape)
    return log_density - LOG_2PI - math.log(unit)


def _exponent(a: Value, b: Value, mean_a: float, mean_b: float) -> Value:
    return ((a - mean_a) ** 2 + (b - mean_b) ** 2) / -2


def _around_mean(z: Value, mean_a: float, mean_b: float) -> Value:
    a = mean_a + np.arange(-_FAR + 5, _FAR - 5, _STEP)
    return logsumexp(_exponent(a, z / a, mean_a, mean_b) + np.log(_STEP / abs(a)), axis=1)


def _along_hyperbola(z: Value, mean_a: float, mean_b: float) -> Value:
    """Over both branches of a b = z, by t = |a| - |b|, in which every peak has about unit width.

    The measure da / |a| = dt / √(t² + 4|z|) has a spike at t = 0 for small z; t = 2 asinh(ε sinh w) spreads it out.
    """
    size = np.where(z == 0, 1.0, abs(z))
    epsilon = np.minimum(np.sqrt(size), 1.0)
    reach = (abs(mean_a) + abs(mean_b) + 12) / 2 - np.log(epsilon)
    steps = math.ceil(reach.max(initial=1.0) / _STEP)
    w = reach * np.linspace(-1, 1, 2 * steps + 1)
    stretched = epsilon * np.sinh(w)
    t = 2 * np.arcsinh(stretched)
    root = np.sqrt(t * t + 4 * size)
    log_measure = np.log(2 * epsilon * np.cosh(w) / np.hypot(1, stretched) / root * (reach / steps))
    larger = (root + abs(t)) / 2
    a = np.where(t > 0, larger, size / larger)
    branches = np.logaddexp(_exponent(a, z / a, mean_a, mean_b), _exponent(-a, -z / a, mean_a, mean_b))
    return np.where(z[:, 0] == 0, np.inf, logsumexp(branches + log_measure, axis=1))
