"""The cell that solves a chain: the messages that feed themselves from one element to the next."""

from dataclasses import dataclass

import numpy as np

from mprules.engine.batch import compiled_loop
from mprules.engine.batch.columns import Column
from mprules.engine.batch.plate_values import PlateValue, alike, select
from mprules.engine.cells.cell import Cell, Elementwise
from mprules.engine.cells.chain_cells import Shift
from mprules.engine.cells.python_sweep import PythonSweep
from mprules.engine.cells.step import Step
from mprules.tracing import Untraceable

_TOO_SHORT = "it is too short to repay compiling"
_USUAL_SWEEPS = 10
"""A chain in a run that iterates is taken to be swept this often, which repays compiling a shorter one."""


@dataclass(frozen=True)
class Sweep:
    """How the last sweep along the chain of `variable` was run. `reason` says why steps were left to Python."""

    variable: str
    forward: bool
    steps: int
    compiled_steps: int
    reason: str | None


class Recurrence(Cell):
    """The values of `shifts` that feed themselves through the elementwise cells of `body`, given in order.

    The plate is one or more sequences of one length, end to end. The starts are plate values over the sequences.
    A compiled forward sweep of one sequence also takes the last element's step. Its value then goes on to list what
    each element sends, so that marginals need not compute that again.
    """

    __slots__ = ("_columns", "_loop", "_refusal", "_shifts", "_step", "_steps", "keeps_sent", "sent", "sweep")
    size: int

    def __init__(self, shifts: list[Shift], body: list[Elementwise]) -> None:
        inside = {*shifts, *body}
        outputs = [shift.inputs[0] for shift in shifts]
        read = [each for cell in body for each in cell.inputs] + outputs
        outside = list(dict.fromkeys(each for each in read if each not in inside))
        super().__init__([*(shift.inputs[1] for shift in shifts), *outside], shifts[0].size)
        self._step = Step([*shifts, *outside], body, outputs)
        self._shifts = shifts
        self._loop: compiled_loop.CompiledLoop | None = None
        self._steps = self.size - self.size // shifts[0].length
        self._refusal = "callbacks must see every call" if self._step.has_callbacks else None
        if self._steps < compiled_loop.FEWEST_STEPS:
            self._refusal = self._refusal or _TOO_SHORT
        self.sent = outputs
        self.keeps_sent = self.may_compile and shifts[0].forward and shifts[0].length == self.size
        self._steps += self.keeps_sent
        self._columns = [Column(self.size + self.keeps_sent) for _ in shifts]
        self.sweep: Sweep | None = None

    @property
    def may_compile(self) -> bool:
        return self._refusal is None

    @property
    def _sweeps(self) -> int:
        return 1 if self.dependents is None else _USUAL_SWEEPS

    def compute(self, values: list[PlateValue]) -> list[PlateValue]:
        first = self._shifts[0]
        starts, given = values[: len(self._shifts)], values[len(self._shifts) :]
        order = range(first.length) if first.forward else range(first.length)[::-1]
        if self._refusal is _TOO_SHORT and self._steps * self._sweeps >= compiled_loop.FEWEST_STEPS:
            self._refusal = None
        solved, compiled_steps, reason = None, 0, self._refusal
        if self.may_compile:
            try:
                solved, loop = self._compiled(starts, given, order)
                compiled_steps, reason = loop.compiled_steps, loop.reason
            except Untraceable as refusal:
                reason = self._refusal = str(refusal)
        label = first.copy.vertices[0].variable.followed().label
        self.sweep = Sweep(label, first.forward, self._steps, compiled_steps, reason)
        return solved or self._interpreted(starts, given, order)

    def _compiled(
        self, starts: list[PlateValue], given: list[PlateValue], order: range
    ) -> tuple[list[PlateValue], compiled_loop.CompiledLoop]:
        sequences = np.arange(self.size, dtype=np.int64).reshape(-1, len(order))
        for column, start in zip(self._columns, starts, strict=True):
            column.clear()
            for index, _ in alike([start], len(sequences)):
                column.write(sequences[index, order[0]], select(start, index))
        if self._loop is None:
            self._loop = compiled_loop.CompiledLoop(self._step, self._columns, order.step, self.dependents is not None)
        rows = (sequences[:, :-1] if order.step > 0 else sequences[::-1, :0:-1]).flatten()
        if not self.keeps_sent:
            return self._loop.run(given, rows, self._sweeps), self._loop
        columns = self._loop.run(given, sequences[0], self._sweeps)
        return [select(column, part) for part in (slice(-1), slice(1, None)) for column in columns], self._loop

    def _interpreted(self, starts: list[PlateValue], given: list[PlateValue], order: range) -> list[PlateValue]:
        sweep = PythonSweep(self._step, given, self.size)
        if len(order) < self.size:
            places = [slice(each, self.size, len(order)) for each in order]
            return sweep.together(starts, places, self.size // len(order))
        is_long = self._steps >= compiled_loop.FEWEST_STEPS
        return sweep.along([select(start, 0) for start in starts], order, is_long and not self._step.has_callbacks)
