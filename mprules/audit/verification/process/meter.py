"""Keeping account of a verification's cost."""

import time
from contextlib import AbstractContextManager

from mprules.audit.verification.process.watchdog import Stage, Watch
from mprules.numerics.tables import OverLimit
from mprules.rules.definition.budget import Budget

_CASE_LIMIT, _CONFIRMING_LIMIT = 1.5, 4.5
"""The estimated seconds that one input may take: at first, and to confirm a difference."""


class OutOfTime(BaseException):
    """The rule's time is used up. No `except Exception` in the code under test swallows it."""


class Meter(Budget):
    """The estimated seconds spent on a rule. Counting, not timing, makes a verdict the same on every machine."""

    def __init__(self, watch: Watch, time_limit: float) -> None:
        self.watch, self.time_limit = watch, time_limit
        self.spent = self._spent_before_case = 0.0
        self._deadline = time.monotonic() + time_limit

    def start_case(self) -> None:
        self._spent_before_case = self.spent

    def charge(self, seconds: float, confirming: bool = False) -> None:
        """Account for work about to be done, and refuse it if one input would take too long."""
        self.require_time()
        limit = _CONFIRMING_LIMIT if confirming else _CASE_LIMIT
        if self.spent + seconds - self._spent_before_case > limit:
            raise OverLimit(f"one input needs more evaluations of the definition than the limit, {limit:g} s' worth")
        self.spent += seconds

    def in_definition(self) -> AbstractContextManager[None]:
        return self.watch.running(Stage.DEFINITION)

    def heartbeat(self) -> None:
        self.require_time()
        self.watch.enter(Stage.DEFINITION)

    def require_time(self) -> None:
        if time.monotonic() > self._deadline:
            raise OutOfTime
