"""Distributions over classes, and over pairs of classes."""

from functools import lru_cache
from typing import Any, Self

import numpy as np
import scipy

from mprules.tracing import is_traced

from . import domains, linalg
from .base import cached, read_only, require_same_shape
from .elementwise import (
    SHORT,
    Seed,
    Value,
    describe,
    everywhere,
    has_faint,
    has_faint_log,
    log,
    none_faint,
    sum_last,
    weighted,
)
from .entry_laws import BinaryLaw, Law
from .errors import ContradictionError
from .exponential_family import ExponentialFamily
from .kept_logs import KeepsLogs
from .operations import prod, prod_logscale
from .support import require_whole_values

_LEAST_LOG = -700.0
_SOUND = 1e-290
"""A probability above this has no factor that underflowed."""
_AMPLE = 1e-6
"""A sum of weights above this owes nothing to those that underflowed."""


@lru_cache(maxsize=32)
def _ones(k: int) -> Value:
    """A product with this sums a short axis sooner than a reduction does."""
    return read_only(np.ones(k))


def _restored(weights: Value, total: Value, logs: Value) -> Value:
    """exp(logs), which is weights / total but for underflow. Below its range it is 0, since subnormals are slow."""
    if logs.ndim == 1:
        return np.exp(np.maximum(logs, _LEAST_LOG)) * (logs > _LEAST_LOG)
    p = weights / total
    p *= (is_in_range := logs > _LEAST_LOG)
    return np.exp(logs, out=p, where=is_in_range & (p < _SOUND))


class _Table(KeepsLogs):
    """What both share: `p` is a table of probabilities, and a value is a one-hot table of its shape."""

    __slots__ = ()
    p: Value

    @classmethod
    def normalise(cls, weights: Value) -> tuple[Self, Value]:
        """The distribution proportional to `weights`, and their sum."""
        if weights.ndim == 1 and len(weights) <= SHORT:
            total = divisor = sum(weights.tolist())
        elif cls.support.rank == 1:
            total = weights.dot(_ones(weights.shape[-1]))
            divisor = total[..., None]
        else:
            total = sum_last(weights, 2)
            divisor = total[..., None, None]
        if not everywhere(total > 0):
            raise ContradictionError(f"the evidence is contradictory: it leaves the weights {describe(weights)}")
        return cls.unvalidated(weights / divisor), total

    @classmethod
    def from_weights(cls, weights: Value) -> Self:
        return cls.normalise(weights)[0]

    @classmethod
    def normalise_logs(cls, log_weights: Value) -> tuple[Self, Value]:
        """The distribution proportional to exp(log_weights), and the logarithm of their sum."""
        axes = -1 if cls.support.rank == 1 else (-2, -1)
        peak = np.maximum.reduce(log_weights, axes, keepdims=True)
        if not peak.min() > -np.inf:
            raise ContradictionError("the evidence is contradictory: it rules out every class")
        logs = log_weights - peak
        weights = np.exp(logs)
        total = np.add.reduce(weights, axes, keepdims=True)
        weights /= total
        log_total = np.log(total)
        logs -= log_total
        return cls.with_logs(weights, logs), (log_total + peak).squeeze(axes)[()]

    @classmethod
    def with_logs(cls, p: Value, logs: Value) -> Self:
        self = cls.unvalidated(p)
        self._cache = {"log_probabilities": read_only(logs)}
        return self

    @property
    def kept_logs(self) -> Value | None:
        cache = self._cache
        if cache is None or "log_probabilities" not in cache:
            return None
        if "is_rounded" not in cache:
            cache["is_rounded"] = not none_faint(self.p)
        return cache["log_probabilities"] if cache["is_rounded"] else None

    @cached
    def is_faint(self) -> bool:
        return has_faint(self.p) if (logs := self.kept_logs) is None else has_faint_log(logs)

    @classmethod
    def from_natural(cls, *natural: Value) -> Self:
        """From log-probabilities, up to a constant."""
        return cls.normalise_logs(natural[0])[0]

    @property
    def mean(self) -> Value:
        return self.p

    probabilities = mean

    @cached
    def log_probabilities(self) -> Value:
        return log(self.p)

    @property
    def variance(self) -> Value:
        return self.p * (1 - self.p)

    @property
    def mode(self) -> Value:
        return self._one_hot(self._flat().argmax(-1))

    @property
    def natural(self) -> tuple[Value, ...]:
        return (self.log_probabilities,)

    @staticmethod
    def statistics(q: Any) -> tuple[Value, ...]:
        return (q.mean,)

    def log_partition(self) -> Value:
        return 0.0

    def cross_entropy(self, q: Any) -> Value:
        if self.support.rank == 1:
            return -linalg.weighted_dot(q.mean, self.log_probabilities)
        return -sum_last(weighted(q.mean, self.log_probabilities), 2)

    def logpdf(self, x: Value) -> Value:
        require_whole_values(self, x)
        x, rank = x if is_traced(x) else np.asarray(x, dtype=float), self.support.rank
        is_one_hot = (sum_last(x == 1, rank) == 1) & (sum_last(x != 0, rank) == 1)
        return np.where(is_one_hot, sum_last(np.where(x == 1, self.log_probabilities, 0.0), rank), -np.inf)[()]

    def _flat(self) -> Value:
        return self.p.reshape(*self.sample_shape(None), -1)

    def _one_hot(self, index: Value) -> Value:
        flat = np.arange(np.prod(self.event_shape)) == index[..., None]
        return flat.reshape(index.shape + self.event_shape).astype(float)

    def entrywise(self) -> Law:
        """Each entry says whether its class is the one. The largest has the others' sum as its complement."""
        rank, is_mode = self.support.rank, self.mode == 1
        others = np.where(is_mode, 0.0, self.p).sum(tuple(range(-rank, 0)), keepdims=True)
        return BinaryLaw(np.where(is_mode, others, 1 - self.p), self.p)

    def sample(self, rng: Seed, n: int | None = None) -> Value:
        cumulative = self._flat().cumsum(-1)
        level = rng.random((*self.sample_shape(n), 1)) * cumulative[..., -1:]
        return self._one_hot((cumulative <= level).sum(-1))


class Categorical(_Table, ExponentialFamily):
    """Class i has probability p[i]. A value is a one-hot vector, so the mean is p."""

    __slots__ = ()
    parameters = {"p": domains.simplex("k")}
    support = domains.one_hot("k")

    @property
    def covariance(self) -> Value:
        p = self.p[..., None]
        return p * (np.eye(self.event_shape[0]) - p.mT)

    def to_scipy(self) -> Any:
        return scipy.stats.multinomial(1, self.p)


class Contingency(_Table, ExponentialFamily):
    """The joint of two class variables: p[i, j] is the probability that the first is i and the second j."""

    __slots__ = ()
    parameters = {"p": domains.probability_table("k", "j")}
    support = domains.one_hot_table("k", "j")


class FaintCategorical(Categorical):
    """The name under which version 0.1.0 pickled a categorical with its logarithms. It opens as a `Categorical`."""

    __slots__ = ()
    parameters = {}

    def __setstate__(self, state: Any) -> None:
        p, logs = state[1]["_parts"]
        self._params, self._cache = p.params, {"log_probabilities": logs.value}
        self.__class__ = Categorical  # type: ignore[assignment]


@prod.register(Categorical, Categorical)
@prod.register(Contingency, Contingency)
def _table_product(a: _Table, b: _Table) -> _Table:
    first, second = a.p, b.p
    if first.shape != second.shape:
        require_same_shape(a, b)
    try:
        weights = first * second
        if a.kept_logs is None and b.kept_logs is None and (none_faint(weights) or not (a.is_faint or b.is_faint)):
            return a.normalise(weights)[0]
        logs = a.log_probabilities + b.log_probabilities
        if a.support.rank == 1 and everywhere((total := weights.dot(_ones(weights.shape[-1]))[..., None]) > _AMPLE):
            logs -= np.log(total)
            return a.with_logs(_restored(weights, total, logs), logs)
        return a.from_natural(logs)
    except ContradictionError:
        raise ContradictionError(f"the evidence is contradictory: {a!r} and {b!r} have no class in common") from None


@prod_logscale.register(Categorical, Categorical)
@prod_logscale.register(Contingency, Contingency)
def _table_logscale(a: _Table, b: _Table) -> Value:
    require_same_shape(a, b)
    return a.normalise_logs(a.log_probabilities + b.log_probabilities)[1]
