"""The Bernoulli family."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
import scipy
from scipy.special import expit, log_expit

from mprules.tracing import is_traced, lifted

from . import domains
from .base import Distribution, cached, read_only
from .categorical import Categorical
from .elementwise import Seed, Value, everywhere, has_faint, has_faint_log, log, weighted
from .entry_laws import BinaryLaw, Law
from .errors import ContradictionError
from .exponential_family import ExponentialFamily
from .kept_logs import KeepsLogs
from .operations import prod, prod_logscale
from .point_mass import ScalarPointMass, VectorPointMass

_NEAR_CERTAIN = 0.01
"""Further than this from 0 and 1, p alone gives the log-odds to rounding error."""


class Bernoulli(KeepsLogs, ExponentialFamily):
    """P(1) = p and P(0) = 1 - p.

    One built from log-odds, as products are, remembers them: evidence still counts after p has rounded to 0 or 1.
    """

    __slots__ = ()
    parameters = {"p": domains.unit_interval}
    support = domains.binary
    p: Value

    @classmethod
    def from_natural(cls, *natural: Value) -> Bernoulli:
        """From the log-odds."""
        (log_odds,) = natural
        if not everywhere(log_odds == log_odds):
            raise ContradictionError("the evidence is contradictory: it rules out both 0 and 1")
        return Bernoulli.with_logs(expit(log_odds), log_odds)

    @classmethod
    def with_logs(cls, p: Value, logs: Value) -> Self:
        self = cls.unvalidated(p)
        self._cache = {"log_odds": read_only(logs)}
        return self

    @property
    def kept_logs(self) -> Value | None:
        p, cache = self._params[0], self._cache or ()
        is_precise = type(p) is float and _NEAR_CERTAIN < p < 1 - _NEAR_CERTAIN
        return None if is_precise or not ("log_odds" in cache or "complement" in cache) else self.log_odds

    @cached
    def is_faint(self) -> bool:
        if self._cache and "log_odds" in self._cache:
            return has_faint_log(-abs(self.log_odds))
        return has_faint(self.p) or has_faint(self.complement)

    @classmethod
    def from_weights(cls, zero: Value, one: Value) -> Bernoulli:
        """From numbers proportional to P(0) and P(1)."""
        total = zero + one
        if not everywhere(total > 0):
            raise ContradictionError("the evidence is contradictory: it rules out both 0 and 1")
        self = Bernoulli.unvalidated(one / total)
        self._cache = {"complement": read_only(zero / total)}
        return self

    @cached
    def complement(self) -> Value:
        """P(0)."""
        return expit(-self.log_odds) if self._cache and "log_odds" in self._cache else 1 - self.p

    @cached
    def log_odds(self) -> Value:
        return log(self.p) - log(self.complement)

    @cached
    def probabilities(self) -> Value:
        """The vector (P(0), P(1))."""
        return lifted(np.array((self.complement, self.p))).T

    @cached
    def log_probabilities(self) -> Value:
        return log_expit(lifted(np.array((-self.log_odds, self.log_odds)))).T

    @property
    def mean(self) -> Value:
        return self._params[0]

    @property
    def mode(self) -> Value:
        return (self.p > 0.5) * 1.0

    @property
    def variance(self) -> Value:
        return self.p * self.complement

    @property
    def natural(self) -> tuple[Value, ...]:
        return (self.log_odds,)

    @staticmethod
    def statistics(q: Any) -> tuple[Value, ...]:
        return (q.mean,)

    def log_partition(self) -> Value:
        return -log_expit(-self.log_odds)

    def cross_entropy(self, q: Any) -> Value:
        return -weighted(q.mean, log_expit(self.log_odds)) - weighted(q.complement, log_expit(-self.log_odds))

    def logpdf(self, x: Value) -> Value:
        x = x if is_traced(x) else np.asarray(x)
        log_mass = log_expit(np.where(x == 1, self.log_odds, -self.log_odds))
        return np.where((x == 0) | (x == 1), log_mass, -np.inf)[()]

    def entrywise(self) -> Law:
        return BinaryLaw(self.complement, self.p)

    def sample(self, rng: Seed, n: int | None = None) -> Value:
        return (rng.random(self.sample_shape(n) or None) < self.p) * 1.0

    def to_scipy(self) -> Any:
        return scipy.stats.bernoulli(self.p)

    def prod_over_batch(self, n: int) -> Distribution:
        with np.errstate(invalid="ignore"):
            return super().prod_over_batch(n)


def as_bernoulli(d: Categorical) -> Bernoulli:
    """The distribution of whether the class is 1, of two."""
    return Bernoulli.with_logs(logs=_log_odds(d), p=d.p[..., 1])


def as_categorical(d: Bernoulli) -> Categorical:
    return Categorical.with_logs(d.probabilities, d.log_probabilities)


def _log_odds(d: Bernoulli | Categorical) -> Value:
    if isinstance(d, Bernoulli):
        return d.log_odds
    if d.event_shape != (2,):
        raise ValueError(f"a binary variable has two classes, but {d!r} has {d.event_shape[0]}")
    return d.log_probabilities[..., 1] - d.log_probabilities[..., 0]


@prod.register(Bernoulli, Bernoulli)
@prod.commutative(Bernoulli, Categorical)
def _binary_product(a: Bernoulli, b: Bernoulli | Categorical) -> Bernoulli:
    first, second = a.log_odds, _log_odds(b)
    if type(first) is float is type(second):
        log_odds = first + second
    else:
        with np.errstate(invalid="ignore"):
            log_odds = first + second
    if not everywhere(log_odds == log_odds):
        raise ContradictionError(f"the evidence is contradictory: {a!r} and {b!r} have no value in common")
    return Bernoulli.from_natural(log_odds)


@prod_logscale.register(Bernoulli, Bernoulli)
@prod_logscale.commutative(Bernoulli, Categorical)
def _binary_logscale(a: Bernoulli, b: Bernoulli | Categorical) -> Value:
    _binary_product(a, b)
    first, second = a.log_odds, _log_odds(b)
    return np.logaddexp(log_expit(first) + log_expit(second), log_expit(-first) + log_expit(-second))


def _in_other_form(d: Bernoulli | Categorical) -> Distribution:
    return as_categorical(d) if isinstance(d, Bernoulli) else as_bernoulli(d)


for _pair in ((ScalarPointMass, Categorical), (VectorPointMass, Bernoulli)):
    prod.commutative(*_pair)(lambda point, d: prod(point, _in_other_form(d)))
    prod_logscale.commutative(*_pair)(lambda point, d: prod_logscale(point, _in_other_form(d)))
