"""Keeping an import from ending the process, or from never ending."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from mprules.audit.clock import TICK, Clock


class Hang(BaseException):
    """No `except Exception` in the imported code swallows it."""


class HardExit(SystemExit):
    """Stands for a call of `os._exit`."""


@contextmanager
def catching_exit() -> Iterator[None]:
    real, guarded = os._exit, os.getpid()

    def exit_(status: int) -> None:
        if os.getpid() == guarded and threading.current_thread() is importer:
            raise HardExit(status)
        real(status)

    importer = threading.current_thread()
    os._exit = exit_  # type: ignore[assignment]
    try:
        yield
    finally:
        os._exit, guarded = real, -1  # The module may have kept our function.


@contextmanager
def interrupting_after(limit: float) -> Iterator[None]:
    """Raise `Hang` in the block. That takes a signal, so it is done in the main thread of a POSIX system alone."""
    if not hasattr(signal, "pthread_kill") or threading.current_thread() is not threading.main_thread():
        yield
        return
    done, importer = threading.Event(), threading.get_ident()

    def interrupt(*_: object) -> None:
        if not done.is_set():
            raise Hang(f"does not finish within {limit:g} s")

    def watch() -> None:
        clock = Clock()
        while not done.wait(TICK):
            clock.tick()
            if clock.elapsed > limit:
                signal.pthread_kill(importer, signal.SIGUSR2)

    before = signal.signal(signal.SIGUSR2, interrupt)
    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        yield
    finally:
        done.set()
        watcher.join()
        signal.signal(signal.SIGUSR2, before or signal.SIG_DFL)
