"""Whose code is running, so that a hang or a crash is blamed on it."""

import mmap
from contextlib import AbstractContextManager
from enum import IntEnum

_HEADER = 16
SIZE = 1 << 16


class Stage(IntEnum):
    VERIFIER = 0
    RULE = 1
    DEFINITION = 2
    IMPORT = 3


class Watch:
    """What is running, in memory that outlives a crash of the process that writes it."""

    def __init__(self, descriptor: int = -1) -> None:
        """A fork shares the memory. Any other process needs the `descriptor` of a file of `SIZE` bytes."""
        self._memory = mmap.mmap(descriptor, SIZE)
        # Each number is stored whole: the reader must never see one half written, or cleared as `struct` leaves it.
        self._header = memoryview(self._memory)[:_HEADER].cast("q")

    def beat(self) -> None:
        """Give a sign of life."""
        self._header[0] += 1

    def enter(self, stage: Stage) -> None:
        self._header[0] += 1
        self._header[1] = stage

    def running(self, stage: Stage) -> AbstractContextManager[None]:
        """For a `with` block, after which the verifier runs again."""
        self.enter(stage)
        return self

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_exception: object) -> None:
        self.enter(Stage.VERIFIER)

    def announce(self, inputs: str, reproduction: str) -> None:
        """Note the call that is about to be made."""
        text = f"{inputs}\0{reproduction}\0".encode(errors="replace")[: SIZE - _HEADER]
        self._memory[_HEADER : _HEADER + len(text)] = text

    @property
    def stage(self) -> Stage:
        return Stage(self._header[1])

    @property
    def beats(self) -> int:
        return self._header[0]

    @property
    def announced(self) -> list[str]:
        return (self._memory[_HEADER:].decode(errors="replace") + "\0").split("\0", 2)[:2]
