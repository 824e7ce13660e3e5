"""Where a declaration was made, and in which run of its module."""

import sys
from bisect import bisect_right
from collections import ChainMap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from types import CodeType, FrameType
from typing import Any

NAMELESS = "<exec>"
"""Stands for the module of code that runs in a bare dictionary."""


@dataclass(frozen=True, eq=False, repr=False)
class Origin:
    file: str
    line: int
    namespace: dict[str, Any]
    """The globals of the module that owns the declaration."""
    module_spec: object
    """That module's `__spec__` at the time; reloading replaces it."""
    run: CodeType | None
    """The top-level code that was running; each notebook cell has its own."""
    cell: object = None
    """Stands for one run of one IPython cell: it is the result of the cell before."""

    @property
    def module(self) -> str:
        return str(self.namespace.get("__name__", NAMELESS))

    @property
    def is_stale(self) -> bool:
        return self.namespace.get("__spec__") is not self.module_spec

    def reruns(self, earlier: "Origin") -> bool:
        """Whether this may be a later run of the code that made `earlier`, as when a notebook's cell runs again."""
        if earlier.namespace is not self.namespace or earlier.run is self.run:
            return False
        # IPython runs a cell's statements one by one, each as code of its own.
        return not (self.is_beside(earlier) and earlier.line != self.line)

    def is_beside(self, other: "Origin") -> bool:
        """Whether both were made in one run of a cell or module."""
        in_ipython = "get_ipython" in self.namespace
        return self.run is other.run or (in_ipython and self.cell is other.cell and self.file == other.file)


def _outwards(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        yield frame
        frame = frame.f_back


class _LineTable:
    """Caches one code object's line numbers: `f_lineno` scans from the top, which is quadratic over a long module."""

    def __init__(self) -> None:
        self._last: tuple[CodeType | None, list[tuple[int, int, int | None]]] = (None, [])

    def line_of(self, frame: FrameType) -> int:
        code, ranges = self._last
        if code is not frame.f_code:
            ranges = list(frame.f_code.co_lines())
            self._last = frame.f_code, ranges
        return ranges[bisect_right(ranges, frame.f_lasti, key=lambda each: each[0]) - 1][2] or frame.f_lineno


_LINES = _LineTable()


def call_site() -> tuple[Origin, Mapping[str, Any]]:
    """The origin of the declaration that our caller is making, and the local names in scope there."""
    caller = sys._getframe(2)
    scopes = []
    top_level = None
    for frame in _outwards(caller):
        if frame.f_code.co_name == "<module>":
            top_level = frame
            break
        if frame.f_globals is caller.f_globals:
            scopes.append(dict(frame.f_locals))
    # A module that declares through a helper function owns the result; a test runner's __main__ does not.
    imported = top_level is not None and not top_level.f_globals.get("__name__", "__").startswith("__")
    namespace = top_level.f_globals if top_level is not None and imported else caller.f_globals
    run = top_level.f_code if top_level is not None else None
    cell = getattr(namespace["get_ipython"](), "last_execution_result", None) if "get_ipython" in namespace else None
    origin = Origin(caller.f_code.co_filename, _LINES.line_of(caller), namespace, namespace.get("__spec__"), run, cell)
    return origin, ChainMap(*scopes)
