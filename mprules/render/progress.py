"""Progress bars on standard error, which vanish when the work is done."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from mprules.engine.display import Tick
from mprules.render.console import make_console


@contextmanager
def counters(*, forks: bool = False) -> Iterator[Tick]:
    """A bar for each thing that is counted.

    Work that `forks` gets no refresh thread and no proxy streams, since its workers would inherit their locks.
    """
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskID, TimeElapsedColumn

    columns = "{task.description}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    tasks: dict[str, TaskID] = {}
    with Progress(
        *columns,
        console=make_console(stderr=True),
        transient=True,
        auto_refresh=not forks,
        redirect_stdout=not forks,
        redirect_stderr=not forks,
    ) as bars:

        def tick(what: str, done: int, total: int | None) -> None:
            if what not in tasks:
                tasks[what] = bars.add_task(what, total=total)
            bars.update(tasks[what], completed=done, total=total, refresh=forks)

        yield tick


@contextmanager
def progress_bar() -> Iterator[Callable[[int, int], None] | None]:
    """The verifier's callback of `(done, total)`; None when standard error is no terminal."""
    # Under FORCE_COLOR, rich takes a pipe for a terminal.
    if not (sys.stderr.isatty() and make_console(stderr=True).is_interactive):
        yield None
        return
    with counters(forks=True) as tick:
        yield partial(tick, "Verifying")
