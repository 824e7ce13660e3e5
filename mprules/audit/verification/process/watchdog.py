"""Keeping account of a verification's cost, and of whose code is running."""

import mmap
import time
from enum import IntEnum

from mprules.numerics.tables import OverLimit

_HEADER = 16
_SIZE = 1 << 16

CASE_LIMIT = 1.5
"""The estimated seconds that one input may take; three times that to confirm a difference."""


class Stage(IntEnum):
    VERIFIER = 0
    RULE = 1
    DEFINITION = 2


class OutOfTime(BaseException):
    """The rule's time is used up. No `except Exception` in the code under test swallows it."""


class Watch:
    """What is running and since when, in memory that outlives a crash of the forked process that writes it."""

    def __init__(self) -> None:
        self._memory = mmap.mmap(-1, _SIZE)
        # Each number is stored whole: the reader must never see one half written, or cleared as `struct` leaves it.
        self._header = memoryview(self._memory)[:_HEADER].cast("d")
        self.reset()

    def reset(self) -> None:
        self.enter(Stage.VERIFIER)
        self.announce("", "")

    def enter(self, stage: Stage) -> None:
        self._header[0], self._header[1] = time.monotonic(), stage

    def announce(self, inputs: str, reproduction: str) -> None:
        """Note the call that is about to be made."""
        text = f"{inputs}\0{reproduction}\0".encode(errors="replace")[: _SIZE - _HEADER]
        self._memory[_HEADER : _HEADER + len(text)] = text

    @property
    def stage(self) -> Stage:
        return Stage(int(self._header[1]))

    @property
    def silence(self) -> float:
        """Seconds since the last sign of life."""
        return time.monotonic() - self._header[0]

    @property
    def announced(self) -> list[str]:
        return (self._memory[_HEADER:].decode(errors="replace") + "\0").split("\0", 2)[:2]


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
