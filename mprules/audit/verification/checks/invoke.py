"""Running a rule on a case, and comparing what it returns."""

import math
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from mprules.audit.verification.cases.case import Case, by_key
from mprules.audit.verification.process.meter import Meter
from mprules.audit.verification.process.watchdog import Stage
from mprules.audit.verification.report.reproduction import described, incoming_logscales, literal
from mprules.audit.verification.verdicts import Check, Finding
from mprules.distributions import isclose
from mprules.distributions.draws import Draw
from mprules.numerics.adapters import agree, is_undeclared
from mprules.numerics.joints import Misshapen, log_density_of
from mprules.numerics.tables import Block, select
from mprules.rules.call.binding import NO_CONTEXT, BoundRule, Context
from mprules.rules.call.rule_result import for_total
from mprules.rules.spec.rule import Kind
from mprules.rules.spec.services import Services


class Outcome(NamedTuple):
    """What a rule returned: a distribution over `variables`, or an energy. An undefined log scale is None."""

    value: Any
    logscale: Any
    variables: Block


class Fault(Exception):
    """The rule is wrong. If `call` gives the number of an announced call, the finding still lacks its inputs."""

    def __init__(self, finding: Finding, call: int = 0) -> None:
        self.finding, self.call = finding, call


def fault(check: Check, case: Case, before: str, after: str = "", hint: str = "", attribute: str = "value") -> Fault:
    """A fault whose message has the case's inputs between `before` and `after`."""
    inputs, call = described(case, attribute)
    return Fault(Finding(check, f"{before} {inputs}{after}.", hint, call))


class Raised(Exception):
    """The rule, or the function for its log scale, raised `error`."""

    def __init__(self, error: BaseException, in_logscale: bool) -> None:
        self.error, self.in_logscale = error, in_logscale

    @property
    def who(self) -> str:
        return "Its log scale raises" if self.in_logscale else "Raises"

    def __str__(self) -> str:
        return f"{type(self.error).__name__} ({self.error})" if str(self.error) else type(self.error).__name__


_bound = lru_cache(maxsize=8)(BoundRule.of)


def run(case: Case, meter: Meter, seed: int = 0, announce: bool = False, only_total: bool = False) -> Outcome:
    """Call this very rule, whichever one a lookup would find."""
    rule = case.rule
    given = by_key(case.ports, case.inputs, case.layout)
    binding = _bound(rule, tuple((channel, key) for channel in ("m", "q") for key in given[channel]))
    services = Services({"rng": np.random.default_rng(seed)} if "rng" in rule.extras else None)
    algorithm = rule.default_algorithm() if case.algorithm is None else case.algorithm
    invoke = for_total if only_total else None
    context = Context(algorithm, services, incoming_logscales(case), invoke) if rule.extras else NO_CONTEXT
    if announce:
        meter.watch.announce(lambda: described(case))
    in_logscale = False
    with meter.watch.running(Stage.RULE):
        try:
            result = binding.call([*given["m"].values(), *given["q"].values()], case.k, context)
            in_logscale = True
            return Outcome(result.value, None if only_total else result.logscale, case.targets)
        except (Exception, SystemExit) as error:
            raise Raised(error, in_logscale) from None


def same_outcome(case: Case, first: Outcome, second: Outcome, tolerance: float = 1e-7) -> bool:
    """Whether the results are the same distribution or number, and so are the log scales where both have one."""
    have_scales = first.logscale is not None and second.logscale is not None
    if have_scales and not _same_number(first.logscale, second.logscale, tolerance):
        return False
    if case.rule.kind is Kind.ENERGY:
        return _same_number(first.value, second.value, tolerance)
    a, b = first.value, second.value
    if not is_undeclared(type(a)) and not is_undeclared(type(b)):
        with suppress(ValueError, TypeError, AttributeError):
            if a == b or isclose(a, b, rtol=tolerance, atol=tolerance * 1e-2):
                return True
    # Classes that differ, or hold a function, can still have one density.
    draw = Draw(np.random.default_rng(0))
    points = select(case.valid_point, [0] * 4)
    for variable in case.targets:
        points[variable][1:] = [draw.value(variable.domain, variable.shape) for _ in range(3)]
    try:
        logs = [log_density_of(each, case.targets, points) for each in (a, b)]
    except (Misshapen, ValueError, TypeError, AttributeError, NotImplementedError):
        return literal(a) == literal(b)
    if first.logscale is None and (finite := np.flatnonzero(np.isfinite(logs).all(0))).size > 1:
        logs = [each - each[finite[0]] for each in logs]  # With no log scale, a constant factor means nothing.
    return agree(logs[0], logs[1], tolerance) and bool((logs[0] > -math.inf).any() or literal(a) == literal(b))


def _same_number(first: Any, second: Any, tolerance: float) -> bool:
    try:
        return np.shape(first) == np.shape(second) and agree(np.float64(first), np.float64(second), tolerance)
    except (TypeError, ValueError):
        return repr(first) == repr(second)
