"""E[log Φ(x)] for a normal x, to about 1e-11."""

import math
from functools import cache

import numpy as np
from scipy.special import log_ndtr, roots_hermitenorm, roots_legendre

from mprules.distributions import Value

_hermite = cache(roots_hermitenorm)
_legendre = cache(roots_legendre)


def mean_log_cdf(mean: Value, std: Value) -> Value:
    """By Gauss-Hermite quadrature for a narrow normal, and Gauss-Legendre for a wide one."""
    mean, std = (each[..., None] for each in np.broadcast_arrays(mean, std))
    widest = std.max()
    if widest <= 1:
        points, weights = _hermite(10 if widest <= 0.3 else 28)
        return log_ndtr(mean + std * points) @ weights / math.sqrt(2 * math.pi)
    # A wide normal hides the bend of log Φ near zero between Hermite points; x = 3 sinh u resolves both.
    narrow = std <= 1
    std_or_one = np.where(narrow, 1.0, std)
    low, high = np.arcsinh((mean - 9 * std_or_one) / 3), np.arcsinh((mean + 9 * std_or_one) / 3)
    high = np.clip(math.asinh(3), low, high)
    points, weights = _legendre(128)
    u = (high + low) / 2 + (high - low) / 2 * points
    x = 3 * np.sinh(u)
    density = np.exp(((x - mean) / std_or_one) ** 2 / -2) / (std_or_one * math.sqrt(2 * math.pi))
    wide = (log_ndtr(x) * density * 3 * np.cosh(u) * (high - low) / 2) @ weights
    return np.where(narrow[..., 0], mean_log_cdf(mean[..., 0], np.minimum(std[..., 0], 1.0)), wide)[()]
