"""The terminal that every command prints to."""

import os
import re
from pathlib import Path

from rich.console import Console

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
# GitHub's runner obeys `::name::` at the start of a line, however indented, and `##[name]` anywhere; Azure's `##vso[`.
_LOG_COMMAND = re.compile(r"(?<!\S):(?=:[A-Za-z-]+(?: |::))|##(?:vso)?(?=\[)")


def make_console(*, stderr: bool = False) -> Console:
    """A console that prints text as it is, with no markup, and colours it only on a terminal that wants that."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def printable(text: str) -> str:
    """Text that can steer neither a terminal nor a CI log: control characters are spelt out, and commands broken."""
    return _LOG_COMMAND.sub(r"\g<0>\\", _CONTROL.sub(lambda found: repr(found[0])[1:-1], text))


def display_path(file: str) -> str:
    """A path from the working directory if the file lies below it."""
    return os.path.relpath(file) if Path(file).is_relative_to(Path.cwd()) else file
