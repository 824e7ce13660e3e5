"""The terminal that every command prints to."""

import os
import re
from pathlib import Path

from rich.console import Console

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def make_console(*, stderr: bool = False) -> Console:
    """A console that prints text as it is, with no markup, and colours it only on a terminal that wants that."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def printable(text: str) -> str:
    """Text whose control characters are spelt out, so that it cannot steer a terminal."""
    return _CONTROL.sub(lambda found: repr(found[0])[1:-1], text)


def display_path(file: str) -> str:
    """A path from the working directory if the file lies below it."""
    return os.path.relpath(file) if Path(file).is_relative_to(Path.cwd()) else file
