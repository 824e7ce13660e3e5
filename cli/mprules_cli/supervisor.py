"""Making the exit status the command's own, whatever the code that it imports does to the process."""

import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

_GRACE = 1.0
"""The seconds for which threads that a target started may delay the exit."""


def supervised(command: Callable[[], int]) -> NoReturn:
    """Run the command in a fork, since compiled code can end a process with status 0, as Fortran's STOP does."""
    if not hasattr(os, "fork"):
        _leave(command())
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    (reading, writing), (lifeline, held) = os.pipe(), os.pipe()
    if (child := os.fork()) == 0:
        os.close(held)
        _follow_parent(lifeline)
        own, status = os.getpid(), command()
        if os.getpid() == own:
            os.write(writing, bytes([status % 256]))
        _leave(status)
    signal.signal(signal.SIGINT, lambda *_: os.kill(child, signal.SIGUSR1))
    ending = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    os.set_blocking(reading, False)
    with suppress(BlockingIOError):
        os._exit(os.read(reading, 1)[0])
    how = signal.strsignal(-ending) if ending < 0 else f"exit status {ending}"
    print(f"error: The command was ended before it finished ({how}), perhaps by a module's import.", file=sys.stderr)
    os._exit(2)


def _follow_parent(lifeline: int) -> None:
    import fcntl

    # Ctrl-C reaches both processes and `kill` only the parent, so the command heeds the parent alone.
    signal.signal(signal.SIGINT, lambda *_: None)
    signal.signal(signal.SIGUSR1, signal.default_int_handler)
    # When the parent dies the pipe closes, and the system sends SIGIO.
    signal.signal(signal.SIGIO, lambda *_: os._exit(2))
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)


def _leave(status: int) -> NoReturn:
    if any(not thread.daemon and thread is not threading.main_thread() for thread in threading.enumerate()):
        with suppress(OSError):
            sys.stdout.flush()
        timer = threading.Timer(_GRACE, os._exit, [status])
        timer.daemon = True
        timer.start()
    sys.exit(status)
