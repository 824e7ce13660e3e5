"""The `mprules` command."""

import io
import sys

from mprules_cli.app import app

__all__ = ["app", "main"]


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # A name may hold letters that the terminal lacks.
    app(prog_name="mprules")
