"""The `mprules` command."""

import atexit
import gc
import io
import os
import sys
import traceback
from contextlib import suppress

from mprules_cli.app import app
from mprules_cli.supervisor import supervised

__all__ = ["app", "main"]

_OBJECTS_BETWEEN_COLLECTIONS = 50_000
"""Imports make many objects and little garbage."""


def main() -> None:
    supervised(_run)


def _run() -> int:
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)  # Spares the collections at exit, which visit all that was imported.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # A name may hold letters that the terminal lacks.
    try:
        app(prog_name="mprules")
    except SystemExit as ending:
        return ending.code if isinstance(ending.code, int) else 2
    except Exception:
        traceback.print_exc()
    finally:
        atexit.register(_close_output)
    return 2  # Python's own code, 1, would claim that the check ran and found issues.


def _close_output() -> None:
    """Runs before the exit handlers of the user's modules, whose printing must not follow our output."""
    with suppress(OSError):
        sys.stdout.flush()
        os.dup2(2, 1)
