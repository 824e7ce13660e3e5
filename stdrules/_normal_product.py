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


def log_density_of_product(z: Value, mean_a: Value, std_a: Value, mean_b: Value, std_b: Value) -> Value:
    """All arguments broadcast. Where a factor is known, the product is a normal."""
    z, mean_a, std_a, mean_b, std_b = np.broadcast_arrays(z, mean_a, std_a, mean_b, std_b)
    unit = std_a * std_b
    known = unit == 0
    log_density = np.empty(z.shape)
    variance = (mean_a * std_b + mean_b * std_a) ** 2
    log_density[known] = NormalMeanVariance.unvalidated((mean_a * mean_b)[known], variance[known]).logpdf(z[known])
    rest = ~known
    standard = _with_unit_variances(z[rest] / unit[rest], mean_a[rest] / std_a[rest], mean_b[rest] / std_b[rest])
    log_density[rest] = standard - np.log(unit[rest])
    return log_density


def _with_unit_variances(z: Value, mean_a: Value, mean_b: Value) -> Value:
    """For vectors of one length, by the trapezoid rule, which converges geometrically here."""
    large, small = np.where(abs(mean_a) > abs(mean_b), [mean_a, mean_b], [mean_b, mean_a])
    is_far = abs(large) > _FAR
    log_density = np.empty(len(z))
    for integrate, points in ((_around_mean, np.flatnonzero(is_far)), (_along_hyperbola, np.flatnonzero(~is_far))):
        for start in range(0, len(points), _POINTS_AT_ONCE):
            at = points[start : start + _POINTS_AT_ONCE]
            log_density[at] = integrate(z[at, None], large[at, None], small[at, None])
    return log_density - LOG_2PI


def _exponent(a: Value, b: Value, mean_a: Value, mean_b: Value) -> Value:
    return ((a - mean_a) ** 2 + (b - mean_b) ** 2) / -2


def _around_mean(z: Value, mean_a: Value, mean_b: Value) -> Value:
    a = mean_a + np.arange(-_FAR + 5, _FAR - 5, _STEP)
    return logsumexp(_exponent(a, z / a, mean_a, mean_b) + np.log(_STEP / abs(a)), axis=1)


def _along_hyperbola(z: Value, mean_a: Value, mean_b: Value) -> Value:
    """Over both branches of a b = z, by t = |a| - |b|, in which every peak has about unit width.

    The measure da / |a| = dt / √(t² + 4|z|) has a spike at t = 0 for small z; t = 2 asinh(ε sinh w) spreads it out.
    """
    size = np.where(z == 0, 1.0, abs(z))
    epsilon = np.minimum(np.sqrt(size), 1.0)
    reach = (abs(mean_a) + abs(mean_b) + 12) / 2 - np.log(epsilon)
    steps = math.ceil(reach.max() / _STEP)
    w = reach * np.linspace(-1, 1, 2 * steps + 1)
    stretched = epsilon * np.sinh(w)
    t = 2 * np.arcsinh(stretched)
    root = np.sqrt(t * t + 4 * size)
    log_measure = np.log(2 * epsilon * np.cosh(w) / np.hypot(1, stretched) / root * (reach / steps))
    larger = (root + abs(t)) / 2
    a = np.where(t > 0, larger, size / larger)
    branches = np.logaddexp(_exponent(a, z / a, mean_a, mean_b), _exponent(-a, -z / a, mean_a, mean_b))
    return np.where(z[:, 0] == 0, np.inf, logsumexp(branches + log_measure, axis=1))
