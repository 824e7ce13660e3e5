"""Elementwise functions that take a float or an array, and are quick on a float."""

import math
from typing import Any, TypeAlias

import numpy as np
from scipy import special

from mprules.tracing import TracedArray

Value: TypeAlias = Any
"""A float or a float array. Which one depends on batching, and so is not known to a type checker."""
Seed: TypeAlias = Any
"""To a caller of `sample`, a seed or a `numpy.random.Generator`. The method itself always gets the generator."""

LOG_2PI = math.log(2 * math.pi)
FAINT = 1e-150
"""Two probabilities above this multiply without underflow."""
SHORT = 32
"""Up to this length, Python goes through a list sooner than numpy starts a reduction."""
_CHEAP_TO_SCAN = 1000
"""Up to this size, looking for a zero costs less than silencing the warning about it."""


def everywhere(condition: Value) -> bool:
    """Whether a bool, or every entry of a boolean array, is true."""
    if type(condition) is np.ndarray:
        return bool(np.count_nonzero(condition) == condition.size)
    return bool(condition.all() if type(condition) is TracedArray else condition)


def log(x: Value) -> Value:
    """The logarithm, with log 0 = -inf and no warning."""
    if type(x) is float and x > 0:
        return math.log(x)
    if type(x) is np.ndarray and x.size <= _CHEAP_TO_SCAN and np.count_nonzero(x) == x.size:
        return np.log(x)
    with np.errstate(divide="ignore"):
        return np.log(x)


def exp(x: Value) -> Value:
    return math.exp(x) if type(x) is float and x < 700 else np.exp(x)


def log_gamma(x: Value) -> Value:
    return math.lgamma(x) if type(x) is float and x > 0 else special.gammaln(x)


def log_choose(n: Value, k: Value) -> Value:
    """The logarithm of the binomial coefficient, for 0 ≤ k ≤ n. A long batch of counts reads a table."""
    if type(k) is np.ndarray and k.size > _CHEAP_TO_SCAN and (most := np.max(n)) < k.size and k.min() >= 0:
        trials, chosen = np.intp(n), np.intp(k)
        if everywhere((trials == n) & (chosen == k) & (chosen <= trials)):
            log_factorials = special.gammaln(np.arange(1, most + 2))
            return log_factorials.take(trials) - log_factorials.take(chosen) - log_factorials.take(trials - chosen)
    return -np.log1p(n) - special.betaln(k + 1, n - k + 1)


def digamma(x: Value) -> Value:
    return float(special.psi(x)) if type(x) is float else special.psi(x)


def weighted(weight: Value, term: Value) -> Value:
    """`weight * term`, where a zero weight cancels an infinite term: 0 log 0 = 0."""
    if math.isfinite(term) if type(term) is float else everywhere(np.isfinite(term)):
        return weight * term
    return weight * np.where(weight == 0, 0.0, term)


def none_faint(weights: Value) -> bool:
    """Whether every weight is large enough that terms which underflowed on the way to it do not matter."""
    if type(weights) is np.ndarray and weights.ndim == 1 and len(weights) <= SHORT:
        return bool(min(weights.tolist()) > FAINT)
    return everywhere(weights > FAINT)


def has_faint(p: Value) -> bool:
    """Whether any of these probabilities is faint but not zero."""
    return not everywhere((p > FAINT) | (p == 0))


def has_faint_log(logs: Value) -> bool:
    """The same, from their logarithms."""
    return not everywhere((logs > math.log(FAINT)) | (logs == -math.inf))


def sum_last(x: Value, axes: int) -> Value:
    """The sum over the last `axes` axes, which leaves a batch axis alone."""
    return np.add.reduce(x, tuple(range(-axes, 0))) if axes else x


def describe(value: Value) -> str:
    """A number or an array on one short line."""
    if not isinstance(value, np.ndarray):
        return repr(value)
    text = np.array2string(value, separator=", ", threshold=36, edgeitems=2, formatter={"float_kind": _plain})
    return " ".join(text.split())


def _plain(number: Value) -> str:
    return repr(float(number))
