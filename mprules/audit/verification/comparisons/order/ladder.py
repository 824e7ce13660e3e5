"""One case at ever smaller spreads, and the Taylor coefficients of an error along them."""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from mprules.audit.verification.cases.case import Case, Port
from mprules.audit.verification.checks.invoke import Fault
from mprules.audit.verification.comparisons.calls import Call, Caller, Miss
from mprules.audit.verification.comparisons.judgement import Doubt
from mprules.audit.verification.comparisons.rescale import has_spread, rescaled, with_inputs
from mprules.numerics.tables import Array, OutOfReach

SPREADS = 0.1 * 0.4 ** np.arange(8)
"""The standard deviations on each rung, relative to the ordinary ones."""
TOLERANCE = 2e-3
"""The most that a term which should vanish may amount to at ordinary spread."""
_WINDOWS = ((0, 4, 0), (0, 5, 0), (1, 6, 0), (0, 5, 2), (1, 6, 2), (2, 7, 2), (3, 8, 2))
"""The rungs that a polynomial is laid through, first and past the last, and the effort of their integrals."""
_RUNGS_THAT_MUST_RUN = 4
_SETTLED, _GROSS = 0.1, 10.0
"""A coefficient is known when two windows agree to this share, or both find it at least this large."""
_ROUNDING_TO_PASS = 0.05
_SIZES = (
    "stays as the inputs narrow",
    "is of first order in the inputs' spread",
    "is of the order of the inputs' variance",
)


class Unsettled(Doubt):
    """The error follows no power series, as at a kink of the definition."""


class Gaps(NamedTuple):
    """Errors on the rungs of a window, a row each; the last power of the spread that each column must lack; and how
    far rounding may move an entry."""

    errors: Array
    powers: Array | int
    rounding: Array | float = 0.0


class Ladder:
    """`output` gives the input on the node's output at a spread, where that does not simply narrow."""

    def __init__(self, case: Case, caller: Caller, output: Callable[[float], Any] | None = None) -> None:
        self.case, self.caller, self._output = case, caller, output
        self.rung: Callable[[int], Call] = cache(lambda index: self.at(case, float(SPREADS[index])))

    def at(self, case: Case, spread: float) -> Call:
        def narrowed(port: Port, given: Any) -> Any:
            if self._output is not None and port.block == (case.output,):
                return self._output(spread)
            return rescaled(given, spread) if has_spread(port, given) else given

        return self.caller.call(with_inputs(case, narrowed))

    def require(self, gaps: Callable[[range, int], Gaps], describe: Callable[[int, int], str]) -> None:
        """Raise `Miss` if a term that should vanish does not. Each is looked for at finer spreads until it does."""
        remains: Any = True
        settled: Any = False
        before = None
        for first, last, effort in _WINDOWS:
            try:
                terms, rounding = _terms(gaps(range(first, last), effort), SPREADS[first:last])
            except (Fault, OutOfReach):
                if last <= _RUNGS_THAT_MUST_RUN:
                    raise
                before = None  # Rounding may break a right rule, or the integral, at the finest spreads.
                continue
            remains &= ~((abs(terms) <= TOLERANCE + rounding) & (rounding < _ROUNDING_TO_PASS))
            if not remains.any():
                return
            if before is not None and effort:
                is_known = abs(terms - before) <= _SETTLED * abs(terms)
                settled |= is_known & (abs(terms) > TOLERANCE + 2 * rounding)
            before = terms
        if not (remains & settled).any():
            raise Unsettled("its error does not settle as the inputs narrow, so its order cannot be told")
        lowest = int(np.flatnonzero((remains & settled).any(1))[0])
        shown = 1 if lowest else 2
        raise Miss(self.rung(shown), f", but the definition gives {describe(shown, 2)}. The error {_SIZES[lowest]}")


def _terms(gaps: Gaps, spreads: Array) -> tuple[Array, Array]:
    """The coefficients of the powers 0, 1 and 2, a row each, with 0 for those allowed; and their rounding errors."""
    powers = np.arange(3)[:, None]
    weights = np.linalg.inv(np.vander(spreads / spreads[0], increasing=True))[:3] / spreads[0] ** powers
    counts = powers <= np.broadcast_to(gaps.powers, gaps.errors.shape[1:])
    terms = np.where(np.isinf(gaps.errors).all(0), _GROSS, weights @ gaps.errors).clip(-_GROSS, _GROSS)
    rounding = abs(weights) @ np.broadcast_to(gaps.rounding, gaps.errors.shape)
    return np.where(counts, terms, 0.0), np.where(counts, rounding, 0.0)
