"""Running one step at many elements: in Python at first, and then by a kernel for each path that recurs."""

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from mprules.engine.batch.columns import Column, Given, Trace
from mprules.engine.batch.plate_values import PlateValue
from mprules.tracing import Kernel, Tape, Untraceable, run_any

FEWEST_STEPS = 200
"""Compiling a path takes about as long as this many steps in Python."""
_MOST_KERNELS = 24
_MOST_FAILURES = 3
"""After this many, and one more for each kernel, nothing more is tried. With no kernel, the step is untraceable."""
_LONGEST_STRETCH = 0.1
"""It is untraceable too if refused paths take this share of the rows on end, as where only a forecast compiles."""


class Traceable(Protocol):
    def __call__(self, values: list[Any]) -> list[Any]:
        """The step, on plain values."""

    def traced(self, values: list[Any], tape: Tape) -> list[Any]:
        """The step on traced values. If that fails in any way, `Untraceable` says where."""

    def describe(self) -> str:
        """The rules that it runs."""

    def watch(self) -> None:
        """Note all else that the step has been seen to read."""

    def has_changed(self) -> bool:
        """Whether any of that has changed since."""

    def require_unchanged(self) -> None:
        """Raise `Untraceable` if it has."""

    def forget(self) -> None:
        """Stop watching."""


class CompiledLoop:
    """Takes `step` at some rows in turn, and writes its results to `columns`, `offset` rows further on.

    The step reads the columns too, unless the offset is 0. If the loop `is_repeated`, its traces serve later runs.
    """

    def __init__(self, step: Traceable, columns: Sequence[Column], offset: int, is_repeated: bool) -> None:
        self._step, self._columns, self._offset, self._has_parameters = step, columns, offset, is_repeated
        self._stores: list[Column | Given] = []
        self._inputs: Sequence[Column | Given] = []
        self._kernels: list[Kernel] = []
        self._failures = 0
        self._traces: list[Trace] = []
        self._layouts: list[Hashable] = []
        self.compiled_steps = 0
        self.reason: str | None = None
        """Why some path was left to Python, if one could not be compiled."""

    def run(self, given: Sequence[PlateValue], rows: NDArray[np.int64], runs: int = 1) -> list[PlateValue]:
        """The columns' values. Raises `Untraceable` if the work had better be done in another way from the start.

        `runs` is how many like this one are expected.
        """
        self._expected_steps = runs * len(rows)
        try:
            self._prepare([*map(Given, given)], rows)
            position, count, last_compiled = 0, len(rows), 0
            longest = max(FEWEST_STEPS, _LONGEST_STRETCH * count)
            while position < count:
                start, position = position, run_any(self._kernels, position, count) if self._kernels else position
                self.compiled_steps += position - start
                if position > start:
                    last_compiled = position
                elif self.reason and self._may_compile and longest < position - last_compiled < count - position:
                    raise Untraceable(self.reason)
                if position < count:
                    self._interpret(position)
                    position += 1
                else:
                    self._check(int(rows[-1]), self._step(self._values_at(int(rows[-1]))))
            if self._kernels and count - self.compiled_steps > longest:
                self.reason = self.reason or f"{self._step.describe()}: it takes too many different paths"
            return [column.take() for column in self._columns]
        finally:
            self._stores, self._inputs, self._kernels = [], [], []  # They hold large arrays.

    def _prepare(self, given: list[Given], rows: NDArray[np.int64]) -> None:
        self._rows, self._may_compile, self.compiled_steps = rows, True, 0
        self._stores = [*self._columns, *given]
        self._inputs = self._stores if self._offset else given
        self._misses: Counter[Hashable] = Counter()
        self._attempts: Counter[Hashable] = Counter()
        layouts, self._layouts = self._layouts, [each.layout for each in given]
        traces, self._traces = self._traces, []
        if layouts == self._layouts and not self._step.has_changed():
            self._traces = [trace for trace in traces if trace.replay(self._stores)]
        if not self._traces:
            self._step.forget()
            self._failures, self.reason = 0, None
        self._kernels = [trace.kernel(self._stores, rows) for trace in self._traces]

    def _values_at(self, row: int) -> list[Any]:
        return [each.at(row) for each in self._inputs]

    def _interpret(self, position: int) -> None:
        row = int(self._rows[position])
        values = self._values_at(row)
        results = self._step_and_learn(position, values) if self._may_compile else self._step(values)
        for column, result in zip(self._columns, results, strict=True):
            column.write(row + self._offset, result)

    def _step_and_learn(self, position: int, values: list[Any]) -> list[Any]:
        results = None
        is_due = self._is_due(position)
        try:
            if is_due:
                self._step.watch()
            results = self._step(values)
            self._step.require_unchanged()
        except Untraceable as refusal:  # The kernels' constants can no longer be trusted.
            self._kernels, self._traces, self._may_compile, self.reason = [], [], False, str(refusal)
            if not self.compiled_steps:
                raise
            return self._step(values) if results is None else results
        try:
            if is_due:
                self._compile(position, results)
        except Untraceable as refusal:
            self.reason, self._failures = str(refusal), self._failures + 1
            if not self._kernels and self._failures >= _MOST_FAILURES:
                raise
        return results

    def _is_due(self, position: int) -> bool:
        """Whether steps like this one have come to Python so often that a kernel will pay. Each retry waits longer."""
        if len(self._kernels) == _MOST_KERNELS or self._failures >= _MOST_FAILURES + len(self._kernels):
            return False
        kind = tuple([each.label(int(self._rows[position])) for each in self._inputs])
        self._misses[kind] += 1
        misses = self._misses[kind]
        in_all = misses * self._expected_steps / (position + 1)
        if misses < 2 * 3 ** self._attempts[kind] or 2 * in_all < FEWEST_STEPS:
            return False
        self._attempts[kind] += 1
        return True

    def _compile(self, position: int, expected: list[Any]) -> None:
        """Add a kernel for the path taken here, if it gives the `expected` results here."""
        trace = Trace(self._stores, int(self._rows[position]), self._has_parameters)
        try:
            with trace.tape.recording():
                results = self._step.traced([each.traced(trace) for each in self._inputs], trace.tape)
                for column, result in zip(self._columns, results, strict=True):
                    column.write_traced(trace, self._offset, result)
        except Untraceable:
            if not self._has_parameters:
                raise
            self._has_parameters = False  # It may be only what it does with shared values that cannot be traced.
            self._compile(position, expected)
            return
        kernel = trace.kernel(self._stores, self._rows)
        self._check(trace.row, expected, has_passed=run_any([kernel], position, position + 1) > position)
        self._kernels.append(kernel)
        self._traces.append(trace)

    def _check(self, row: int, expected: list[Any], has_passed: bool = True) -> None:
        try:
            require_passed(has_passed)
            require_agreement(self._columns, row + self._offset, expected)
        except Untraceable as refusal:
            raise Untraceable(f"{self._step.describe()}: {refusal}") from None


def require_passed(has_passed: bool) -> None:
    """A kernel's guards must hold at the step where it was traced."""
    if not has_passed:
        raise Untraceable("it meets a NaN, an infinity or a borderline comparison")


def require_agreement(columns: Sequence[Column], row: int, expected: Sequence[Any]) -> None:
    if not all(column.holds(row, value) for column, value in zip(columns, expected, strict=True)):
        raise Untraceable("its compiled step differs from Python's by more than rounding error")
