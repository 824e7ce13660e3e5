"""What the commands share. Anything that needs numpy is imported inside a function, to keep `--help` quick."""

import faulthandler
import os
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import chdir, contextmanager, redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from mprules.audit.errors import AuditError
from mprules.audit.settings import Settings, settings_for

if TYPE_CHECKING:
    from mprules.audit.loading.targets import Scope

_LAST_RESORT = 4
"""Loading is ended outright after this many times an import's limit: stuck compiled code heeds no signal."""

Targets = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="TARGET", help="Import names, files or folders. By default, the targets set in pyproject.toml."
    ),
]


def say(message: str, label: str = "") -> None:
    """Print to standard error, after a red `label`."""
    from rich.text import Text

    from mprules.render.console import make_console, printable

    make_console(stderr=True).print(Text.assemble((label, "bold red"), printable(message)), soft_wrap=True)


def fail(message: str) -> NoReturn:
    """Say why the command could not run, and exit with 2."""
    say(message, "error: ")
    raise typer.Exit(2)


@contextmanager
def refusing() -> Iterator[None]:
    """Turn an `AuditError` into its message and exit code 2."""
    try:
        yield
    except AuditError as error:
        fail(str(error))


@contextmanager
def running_user_code() -> Iterator[None]:
    """Send all that is printed to standard error, from C code and child processes too, so that our output is ours."""
    sys.stdout.flush()
    stdout, saved = sys.stdout, os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr), chdir(Path.cwd()):
            yield
    finally:
        stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)


def projects_of(targets: list[str] | None) -> dict[Settings, list[str | Path]]:
    """The targets under their own projects' settings; without any, the working directory's project."""
    from mprules.audit.loading.projects import by_project

    return by_project(targets) if targets else {settings_for(): []}


def project_settings(targets: list[str] | None = None) -> Settings:
    """For a command that makes one result of all its targets: the first path's settings, static only if all are."""
    paths = [each for each in targets or () if os.path.lexists(each)]
    is_static = all(own.static for own in projects_of(targets))
    return replace(settings_for(*paths[:1]), static=is_static)


def load(targets: Sequence[str | Path] | None, settings: Settings) -> "Scope":
    """What the targets declare; without any, the project's own targets. One given as a `Path` may declare nothing."""
    if not targets and not settings.targets:
        fail('No target is given. Name one, or set targets = ["my_package"] under [tool.mprules] in pyproject.toml.')
    from mprules.audit.clock import TIME_LIMIT, long_step_limit
    from mprules.audit.loading.targets import load_targets

    longest = min(_LAST_RESORT * long_step_limit(settings.time_limit or TIME_LIMIT), threading.TIMEOUT_MAX / 2)
    faulthandler.dump_traceback_later(longest, file=2, exit=True)
    try:
        with running_user_code():
            return load_targets(
                targets or settings.targets,
                base=Path.cwd() if targets else settings.root,
                excluded=settings.excludes,
                time_limit=settings.time_limit,
                may_be_empty=[each for each in targets or () if isinstance(each, Path)],
            )
    finally:
        faulthandler.cancel_dump_traceback_later()
