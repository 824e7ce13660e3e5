"""What `prod`, `prod_logscale`, `divide` and `convolve` must give for one pair of messages."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from mprules.audit.mathematics.densities.density import ROUGH, TOLERANCE, Density, Unreadable, differs
from mprules.audit.mathematics.densities.mass import Estimate, NoMass
from mprules.audit.verification.checks.refusals import Declined, described, is_deliberate
from mprules.audit.verification.report.reproduction import literal, numbers
from mprules.distributions import (
    ContradictionError,
    ExponentialFamily,
    Flat,
    ImproperError,
    LogPdf,
    MissingOperationError,
    Nonconjugate,
    PointMass,
    convolve,
    divide,
    isclose,
    prod,
    prod_logscale,
)
from mprules.distributions.draws import Draw
from mprules.distributions.operations import Operation
from mprules.integration.integrals import Array
from mprules.numerics.adapters import event_shape_of, has_trusted_logpdf, is_proper
from mprules.numerics.tables import OutOfReach, Quantity

_POINTS = 9
_FAINT = 1e-3
"""The share of a result's mass that may lie where the operands leave none, as its integral is not exact."""


class Disagrees(Exception):
    """The message says what the call gives, and what it should."""


class NeedsAnother(Declined):
    """The operation rests on another, which has no entry for this pair."""


def inherited_operations(cls: type) -> list[tuple[str, Operation]]:
    """The tables whose entries for a pair of this class come from a base class, each after the method behind it."""
    if issubclass(cls, Nonconjugate):
        methods = [("times", prod), ("logscale_with", prod_logscale)]
    else:
        methods = [("natural", prod), ("log_partition", prod_logscale)] if issubclass(cls, ExponentialFamily) else []
    homes = (ExponentialFamily.__module__, Nonconjugate.__module__)
    return [(name, table) for name, table in methods if getattr(table.dispatch(cls, cls), "__module__", "") in homes]


@dataclass(frozen=True)
class Operands:
    """Two messages on one variable."""

    a: Any
    b: Any
    variable: Quantity

    def compare(self, table: Operation) -> None:
        """Raise `Disagrees` for a wrong result, and `OutOfReach` where nothing can be said."""
        call = f"{table.name}({literal(self.a)}, {literal(self.b)})"
        try:
            result = table(self.a, self.b)
        except Exception as error:
            if isinstance(error, MissingOperationError):
                raise NeedsAnother(f"{call} {described(error)}") from None
            if is_deliberate(error) or self._may_fail(table, error):
                raise Declined(f"{call} {described(error)}") from None
            raise Disagrees(f"{call} {described(error)}.") from None
        if table is not prod_logscale and not callable(getattr(result, "logpdf", None)):
            raise Disagrees(f"{call} is {result!r:.80}, which is not a distribution.")
        check = {prod: self._product, prod_logscale: self._logscale, divide: self._quotient, convolve: self._sum}[table]
        try:
            why = check(result)
        except (NotImplementedError, ImproperError, ContradictionError) as error:
            raise OutOfReach(f"for {call}, {error}") from None
        except Unreadable as error:
            if error.distribution is not result or not (is_proper(self.a) and is_proper(self.b)):
                raise
            why = str(error)
        if why:
            raise Disagrees(f"{call} is {literal(result, 6)}, but {why}.")

    def _may_fail(self, table: Operation, error: Exception) -> bool:
        """A family need not be able to hold an improper result."""
        if not (is_proper(self.a) and is_proper(self.b)) or (table is divide and isinstance(error, ValueError)):
            return True
        return table is not convolve and not self._known and not self._joint.mass.log_total.error < ROUGH

    @cached_property
    def densities(self) -> tuple[Density, Density]:
        return Density.of(self.a, self.variable), Density.of(self.b, self.variable)

    @property
    def are_normalised(self) -> bool:
        """Whether each that claims to be a density is one. If not, the fault is its family's."""
        for message, density in zip((self.a, self.b), self.densities, strict=True):
            if is_proper(message) and not isinstance(message, PointMass | LogPdf):
                total = density.mass.log_total
                if differs(0.0, total) or not total.error < ROUGH:
                    return False
        return True

    @cached_property
    def _joint(self) -> Density:
        a, b = self.densities
        domain = max(a.domain, b.domain, key=lambda each: (each.discrete, each.test is not None))
        bounds = max(a.interval[0], b.interval[0]), min(a.interval[1], b.interval[1])
        most_points = min(a.most_points, b.most_points)
        return Density(lambda x: a(x) + b(x), domain, a.shape, bounds, a.landmarks + b.landmarks, most_points)

    @property
    def _known(self) -> tuple[Any, Any] | None:
        """A point mass among the two, and then the other."""
        pairs = (self.a, self.b), (self.b, self.a)
        return next((pair for pair in pairs if isinstance(pair[0], PointMass)), None)

    def _product(self, result: Any) -> str:
        if known := self._known:
            is_same = isinstance(result, PointMass) and isclose(result, known[0])
            return "" if is_same else "a point mass times a message is that point mass"
        return self._proportional(result, self._joint, "the product of their densities")

    def _quotient(self, result: Any) -> str:
        if self._known:
            raise OutOfReach("a quotient with a point mass has no density to compare")
        a, b = self.densities
        ratio = replace(a, function=lambda x: a(x) - b(x))
        return self._proportional(result, ratio, "the ratio of their densities", a if is_proper(self.a) else None)

    def _proportional(self, result: Any, right: Density, meaning: str, guide: Density | None = None) -> str:
        if isinstance(result, PointMass) and not right.domain.discrete:
            return f"{meaning} is no point mass"
        shape = right.shape if isinstance(result, Flat) else event_shape_of(result)
        if shape is not None and np.prod(shape) != np.prod(right.shape) and not right.domain.is_choice:
            return f"its values must have the shape {right.shape}"
        claimed, draw = Density.of(result, self.variable), Draw(np.random.default_rng(0))
        x = np.array([draw.value(right.domain, right.shape) for _ in range(_POINTS)])
        x = x[np.isfinite(right(x))]
        is_cheap = not right.shape or right.domain.discrete
        if is_cheap and (guide or is_proper(result)) and (mass := (guide or right).mass).log_total.error < ROUGH:
            x = mass.typical(_POINTS) if not right.domain.discrete else mass.points[np.argsort(-mass.logs)[:40]]
        x = np.unique(x[np.isfinite(right(x))], axis=0)
        if len(x) < 2 - right.domain.discrete:
            raise NoMass("too few values were found at which both densities are positive")
        truth, logs = right(x), claimed(x)
        excess = logs - truth
        if not np.ptp(excess) <= TOLERANCE * (1 + abs(truth).max()):
            high, low = np.nan_to_num(excess, nan=np.inf).argmax(), excess.argmin()
            low = (high + 1) % len(x) if low == high else low
            return (
                f"that is not proportional to {meaning}: from {numbers(x[low], 4)} to {numbers(x[high], 4)} its logpdf "
                f"changes by {numbers(logs[high] - logs[low])}, and must by {numbers(truth[high] - truth[low])}"
            )
        if is_cheap and is_proper(result) and not guide and not claimed.is_circular:
            # An author's class is checked as a family, but one of ours may have been built with no validation.
            if has_trusted_logpdf(result) and differs(0.0, total := claimed.mass.log_total):
                return f"its total mass is {numbers(np.exp(total.value))}"
            is_ruled_out = np.isneginf(right(points := claimed.mass.points))
            if claimed.mass.weights[0] @ is_ruled_out > _FAINT:
                value = points[(claimed.mass.weights[0] * is_ruled_out).argmax()]
                return f"that has mass at {numbers(value, 4)}, where {meaning} is zero"
        return ""

    def _logscale(self, result: Any) -> str:
        if isinstance(result, bool) or np.ndim(result) or not isinstance(result, float | int | np.number | np.ndarray):
            return "a log scale is one number"
        if known := self._known:
            height = Density.of(known[1], self.variable)(np.asarray(known[0].value)[None])[0]
            truth = Estimate(height, np.float64(0))
            if result == height:
                return ""
        elif isinstance(self.a, Flat) or isinstance(self.b, Flat):
            truth = self.densities[isinstance(self.a, Flat)].mass.log_total
        else:
            truth = self._joint.mass.log_total
        if differs(result, truth, 1 + abs(truth.value) / 100) or np.isinf(truth.value):
            return f"the logarithm of the integral of their product is {numbers(truth.value)}"
        if not truth.error < self._joint.accuracy:
            raise OutOfReach("the integral of their product converges too slowly")
        return ""

    def _sum(self, result: Any) -> str:
        if isinstance(self.a, Flat) or isinstance(self.b, Flat):
            return "" if isinstance(result, Flat) else "a sum with a flat message is flat"
        if isinstance(self.a, PointMass) and isinstance(self.b, PointMass):
            right = PointMass(self.a.value + self.b.value)
            return "" if isinstance(result, PointMass) and isclose(result, right) else f"their sum is {literal(right)}"
        if not (is_proper(self.a) and is_proper(self.b)):
            raise Declined("an improper message is no distribution of a term")
        terms = [
            np.repeat(np.asarray(each.value)[None], 3, 0)
            if isinstance(each, PointMass)
            else density.mass.typical(5)[::2]
            for each, density in zip((self.a, self.b), self.densities, strict=True)
        ]
        claimed = Density.of(result, self.variable)
        totals = claimed.wrapped(terms[0] + terms[1])
        is_accurate = False
        for total, log_density in zip(totals, claimed(totals), strict=True):
            truth = self._log_density_of_sum(total)
            if differs(log_density, truth):
                found = f"its logpdf at {numbers(total, 4)} is {numbers(log_density)}"
                return f"{found}, and that of the sum is {numbers(truth.value)}"
            is_accurate |= bool(truth.error < claimed.accuracy)
        if not is_accurate:
            raise OutOfReach("the integral for the density of their sum converges too slowly")
        return ""

    def _log_density_of_sum(self, total: Array) -> Estimate:
        if known := self._known:
            other = Density.of(known[1], self.variable)
            return Estimate(other(other.wrapped((total - known[0].value)[None]))[0], np.float64(0))
        a, b = sorted(self.densities, key=lambda density: not density.domain.discrete)
        low, high = a.interval
        if not (a.shape or b.is_circular):
            low, high = max(low, float(total) - b.interval[1]), min(high, float(total) - b.interval[0])
        mirrored = tuple(
            total - each for each in b.landmarks if np.shape(each) == a.shape and isinstance(each, float | np.ndarray)
        )
        landmarks = (*a.landmarks, *mirrored, total / 2)
        joint = replace(a, function=lambda x: a(x) + b(b.wrapped(total - x)), bounds=(low, high), landmarks=landmarks)
        return joint.mass.log_total
