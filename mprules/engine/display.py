"""The engine's bridge to its presentation."""

import math
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

Tick = Callable[[str, int, int | None], None]
"""Reports progress: what is being counted, how many are done, and of how many."""

_PATIENCE = 1.0


class Pictured:
    """A model that can be drawn."""

    def to_dot(self: Any) -> str:
        """The factor graph in Graphviz's DOT language."""
        from mprules.render import graph

        return graph.as_dot(self)

    def to_mermaid(self: Any) -> str:
        """The factor graph as a Mermaid flowchart."""
        from mprules.render import graph

        return graph.as_mermaid(self)

    def _repr_markdown_(self: Any) -> str | None:
        from mprules.render import graph

        return graph.as_markdown(self)


@contextmanager
def progress_bar(wanted: bool) -> Iterator[Tick]:
    """Reports to a progress bar, which appears on a terminal once the run has proved long."""
    due = time.monotonic() + _PATIENCE if wanted and sys.stderr is not None and sys.stderr.isatty() else math.inf
    bar: Tick | None = None
    with ExitStack() as shown:

        def tick(what: str, done: int, total: int | None) -> None:
            nonlocal bar
            if bar is None and time.monotonic() > due:
                from mprules.render.progress import counters

                bar = shown.enter_context(counters())
            if bar is not None:
                bar(what, done, total)

        yield tick
