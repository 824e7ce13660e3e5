"""A progress bar for verification."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from mprules.render.console import make_console


@contextmanager
def progress_bar(description: str = "Verifying") -> Iterator[Callable[[int, int], None] | None]:
    """A callback of `(done, total)` that draws a bar on standard error; None when that is no terminal."""
    console = make_console(stderr=True)
    if not console.is_interactive:
        yield None
        return
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

    columns = TextColumn(description), BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()
    # No refresh thread and no proxy streams: the verifier forks, and its workers would inherit their locks.
    with Progress(
        *columns, console=console, transient=True, auto_refresh=False, redirect_stdout=False, redirect_stderr=False
    ) as bar:
        task = bar.add_task(description, visible=False)
        yield lambda done, total: bar.update(task, completed=done, total=total, visible=True, refresh=True)
