"""What the commands share. Anything that needs numpy is imported inside a function, to keep `--help` quick."""

import os
import sys
from collections.abc import Iterator
from contextlib import chdir, contextmanager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from mprules.audit.errors import AuditError
from mprules.audit.settings import Settings, find_settings

if TYPE_CHECKING:
    from mprules.audit.loading.targets import Scope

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


def project_settings(targets: list[str] | None = None) -> Settings:
    """The settings nearest to the first target that is a path, or else to the working directory."""
    return find_settings(*[Path(each) for each in targets or () if os.path.lexists(each)][:1], Path.cwd())


def load(targets: list[str] | None, settings: Settings) -> "Scope":
    """What the targets declare; without any, the project's own targets."""
    if not targets and not settings.targets:
        fail('No target is given. Name one, or set targets = ["my_package"] under [tool.mprules] in pyproject.toml.')
    from mprules.audit.loading.targets import load_targets

    with running_user_code():
        base = Path.cwd() if targets else settings.root
        return load_targets(targets or settings.targets, base=base, excluded=settings.excludes)
