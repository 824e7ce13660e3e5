"""Verifying each rule where that can be stopped: in forked processes or, without fork, in threads."""

import ctypes
import faulthandler
import io
import math
import os
import signal
import sys
import threading
import warnings
from collections import deque
from collections.abc import Iterator
from contextlib import redirect_stderr, redirect_stdout, suppress
from dataclasses import dataclass
from multiprocessing import Pipe
from multiprocessing.connection import Connection, wait
from typing import NoReturn

import numpy as np

from mprules.audit.verification.one_rule import Conclusion, examine, of_broken_definition
from mprules.audit.verification.process.meter import Meter, OutOfTime
from mprules.audit.verification.process.watchdog import Stage, Watch
from mprules.audit.verification.verdicts import Finding
from mprules.rules.spec.rule import Rule

_POLL = 0.05


@dataclass(frozen=True)
class Job:
    rules: list[Rule]
    seed: int
    time_limit: float

    def conclude(self, index: int, watch: Watch) -> Conclusion:
        try:
            with np.errstate(all="ignore"):
                return examine(self.rules[index], self.seed, Meter(watch, self.time_limit))
        except BaseException as error:
            return Conclusion("unverified", f"verification stopped at {type(error).__name__}: {error}")

    def interrupted(self, index: int, watch: Watch, crash: str | None) -> Conclusion:
        """The conclusion on a rule whose examination hung, or else ended the process as `crash` says."""
        what = f"ends the process ({crash})" if crash else f"does not return within {self.time_limit:g} s"
        if watch.stage is Stage.DEFINITION:
            message = f"The definition of {self.rules[index].spec.name} {what}."
            hint = "Have it raise ValueError for values that it cannot take."
            return of_broken_definition(Finding("broken-definition" if crash else "timeout", message, hint))
        inputs, reproduction = watch.announced
        if watch.stage is Stage.VERIFIER:
            return Conclusion("unverified", f"its verification {what}")
        hint = "" if crash else "Look for a loop whose condition stays true for these inputs."
        finding = Finding("rule-raises" if crash else "timeout", f"The rule {what} {inputs}.", hint, reproduction)
        return Conclusion("wrong", findings=(finding,))


class _Worker:
    """A forked copy of this process, which therefore has every rule, however locally it was defined."""

    def __init__(self, job: Job, siblings: list["_Worker"]) -> None:
        self.watch = Watch()
        self.index = -1
        self.connection, theirs = Pipe()
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # About a progress bar's thread.
            self._pid = os.fork()
        if self._pid == 0:
            for worker in (self, *siblings):
                worker.connection.close()
            _serve(job, theirs, self.watch)
        theirs.close()

    def assign(self, index: int) -> None:
        self.index = index
        self.watch.reset()
        self.connection.send(index)

    def stop(self) -> str:
        """End the process, and say how it ended."""
        os.kill(self._pid, signal.SIGKILL)
        self.connection.close()
        code = os.waitstatus_to_exitcode(os.waitpid(self._pid, 0)[1])
        return signal.strsignal(-code) or f"signal {-code}" if code < 0 else f"exit status {code}"


def _serve(job: Job, connection: Connection, watch: Watch) -> NoReturn:
    try:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        faulthandler.disable()
        nowhere = os.open(os.devnull, os.O_RDWR)
        for descriptor in range(3):
            os.dup2(nowhere, descriptor)
        sys.stdout = sys.stderr = os.fdopen(nowhere, "w", encoding="utf-8", errors="replace")
        warnings.simplefilter("ignore")
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        while True:
            index = connection.recv()
            # Should the parent be killed, a rule that hangs must not run for ever.
            signal.alarm(math.ceil(min(3 * job.time_limit + 5, 1e6)))
            conclusion = job.conclude(index, watch)
            signal.alarm(0)
            connection.send(conclusion)
    finally:
        os._exit(0)


def in_processes(job: Job, processes: int) -> Iterator[tuple[int, Conclusion]]:
    waiting = deque(range(len(job.rules)))
    busy: list[_Worker] = []
    try:
        while waiting or busy:
            while waiting and len(busy) < processes:
                busy.append(_Worker(job, busy))
                busy[-1].assign(waiting.popleft())
            ready = wait([worker.connection for worker in busy], _POLL)
            for worker in [each for each in busy if each.connection in ready or each.watch.silence > job.time_limit]:
                index, conclusion = worker.index, None
                has_ended = worker.connection.poll()
                with suppress(EOFError, OSError):
                    conclusion = worker.connection.recv() if has_ended else None
                if conclusion and waiting:
                    worker.assign(waiting.popleft())
                else:
                    busy.remove(worker)
                    ending = worker.stop()
                    conclusion = conclusion or job.interrupted(index, worker.watch, ending if has_ended else None)
                yield index, conclusion
    finally:
        for worker in busy:
            worker.stop()


def in_threads(job: Job) -> Iterator[tuple[int, Conclusion]]:
    """One rule after another. A hang is interrupted or abandoned; a crash of the interpreter cannot be survived."""
    for index in range(len(job.rules)):
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()), warnings.catch_warnings(action="ignore"):
            conclusion = _in_thread(job, index)
        yield index, conclusion


def _in_thread(job: Job, index: int) -> Conclusion:
    watch = Watch()
    concluded: list[Conclusion] = []
    thread = threading.Thread(target=lambda: concluded.append(job.conclude(index, watch)), daemon=True)
    thread.start()
    while thread.is_alive() and watch.silence <= job.time_limit:
        thread.join(_POLL)
    if concluded:
        return concluded[0]
    conclusion = job.interrupted(index, watch, None)
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread.ident or 0), ctypes.py_object(OutOfTime))
    thread.join(1)
    return conclusion
