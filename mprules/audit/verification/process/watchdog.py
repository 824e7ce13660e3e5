"""Whose code is running, so that a hang or a crash is blamed on it."""

import mmap
import time
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum

_HEADER = 16
_SIZE = 1 << 16


class Stage(IntEnum):
    VERIFIER = 0
    RULE = 1
    DEFINITION = 2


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

    @contextmanager
    def running(self, stage: Stage) -> Iterator[None]:
        self.enter(stage)
        try:
            yield
        finally:
            self.enter(Stage.VERIFIER)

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
