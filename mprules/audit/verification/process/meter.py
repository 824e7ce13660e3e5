"""Keeping account of a verification's cost."""

import time

from mprules.audit.verification.process.watchdog import Watch
from mprules.numerics.tables import OverLimit

CASE_LIMIT = 1.5
"""The estimated seconds that one input may take; three times that to confirm a difference."""


class OutOfTime(BaseException):
    """The rule's time is used up. No `except Exception` in the code under test swallows it."""


class Meter:
    """The estimated seconds spent on a rule. Counting, not timing, makes a verdict the same on every machine."""

    def __init__(self, watch: Watch, time_limit: float) -> None:
        self.watch = watch
        self.time_limit = time_limit
        self.spent = 0.0
        self._at_case = 0.0
        self._deadline = time.monotonic() + time_limit

    def start_case(self) -> None:
        self._at_case = self.spent

    def charge(self, seconds: float, confirming: bool = False) -> None:
        """Account for work about to be done, and refuse it if one input would take too long."""
        self.require_time()
        limit = CASE_LIMIT * (3 if confirming else 1)
        if self.spent + seconds - self._at_case > limit:
            raise OverLimit(f"one input needs more evaluations of the definition than the limit, {limit:g} s' worth")
        self.spent += seconds

    def require_time(self) -> None:
        if time.monotonic() > self._deadline:
            raise OutOfTime
