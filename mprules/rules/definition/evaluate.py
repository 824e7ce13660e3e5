"""Evaluating a node's definition on many values."""

import math
from collections.abc import Callable, Hashable
from contextlib import suppress
from inspect import isbuiltin
from typing import Any

import numpy as np

from mprules.distributions import Flat, LogPdf
from mprules.numerics.adapters import agree, density_method, is_proper, log_density
from mprules.numerics.tables import Array, Quantity, Table, by_choice, flatten, length, select
from mprules.rules.definition.budget import Budget, count_calls
from mprules.rules.spec.node import NodeSpec

REFUSALS = (ValueError, ArithmeticError, LookupError, AssertionError, TypeError)
"""What a definition raises, on purpose or not, for values that are no valid input."""

_FEWEST_ROWS_TO_BROADCAST = 8
_PIECES, _FEWEST_ROWS_TO_DIVIDE = 8, 200
"""One refused row spoils a call on columns, so a long table is then tried in pieces."""
# Rough seconds for each function that a definition calls, for a call on columns, and for each entry of those.
_FUNCTION_CALL, _ARRAY_CALL, _ENTRY = 3e-7, 2e-4, 5e-8


class BrokenDefinition(Exception):
    """The definition failed in a way that says nothing about the values."""


class Definition:
    """A node's output or log-density at each row of a table; NaN marks values that the definition refuses.

    It is called on whole columns where that gives what a loop gives, and otherwise row by row.
    """

    def __init__(self, spec: NodeSpec, budget: Budget | None = None) -> None:
        self.spec, self._budget = spec, budget or Budget()
        self.careful = False
        """Whether every call on columns is compared with the loop, and not just the first."""
        self.refusal: Exception | None = None
        """The latest exception from the definition."""
        self._callable: Any = spec.logpdf or spec.function
        self._returns_distribution = not spec.is_deterministic and spec.logpdf is None
        self._names = spec.inputs if spec.logpdf is None else spec.interfaces
        self._call_cost = 0.0 if budget else _FUNCTION_CALL  # Measuring it would stop a profiler.
        self._broadcasts: dict[Hashable, bool] = {}

    def call(self, point: Table) -> Any:
        """What the definition returns for a table of one row; None if it raises, whatever the reason."""
        try:
            with self._budget.in_definition():
                if (returned := self._callable(*self._rows(point)[0])) is None:
                    raise TypeError("it returns None; add a return statement")
            return returned
        except (Exception, SystemExit) as error:
            self.refusal = error if isinstance(error, Exception) else RuntimeError("it calls sys.exit")
            return None

    def log_density(self, table: Table) -> Array:
        return self._evaluate(table, ())

    def outputs(self, table: Table, shape: tuple[int, ...]) -> Array:
        return self._evaluate({v: column for v, column in table.items() if v.name != self.spec.output}, shape)

    def foresee(self, table: Table, count: int) -> None:
        """Let the budget refuse now, if it would not last for `count` tables like this."""
        if self._broadcasts.get(_signature(table)) is not False:
            self._budget.foresee(count * self._cost_of_entries(table), self.careful)

    def distributions(self, table: Table) -> list[Any]:
        """The output's distribution at each row; None where the definition refuses it."""
        found = []
        with self._budget.in_definition():
            self._call_cost = self._call_cost or self._measure(select(table, [0]))
            self._budget.charge(self._call_cost * length(table), self.careful)
            for arguments in self._rows(table):
                self._budget.heartbeat()
                try:
                    found.append(self._callable(*arguments))
                except Exception as error:
                    self._refused(error)
                    found.append(None)
        return found

    def ignored_inputs(self, point: Table) -> list[Quantity]:
        """The continuous inputs on which a deterministic node's output does not depend near this row of values."""
        inputs = [v for v in point if v.name != self.spec.output and not v.domain.discrete]
        table = select(point, [0] * (len(inputs) + 1))
        for row, variable in enumerate(inputs):
            table[variable][row] *= 1.01
        *moved, unmoved = self.outputs(table, self._output(point).shape)
        return [variable for variable, output in zip(inputs, moved, strict=True) if np.array_equal(output, unmoved)]

    def _evaluate(self, table: Table, shape: tuple[int, ...]) -> Array:
        try:
            with self._budget.in_definition():
                self._call_cost = self._call_cost or self._measure(select(table, [0]))
                if length(table) < _FEWEST_ROWS_TO_BROADCAST:
                    return self._loop(table, shape)
                results = np.empty((length(table), *shape))
                signature = _signature(table)
                parts = [rows for _, rows in by_choice(table)]
                if self._broadcasts.get(signature) is False or len(results) < _FEWEST_ROWS_TO_BROADCAST * len(parts):
                    return self._loop(table, shape)
                for rows in parts:
                    part = table if len(parts) == 1 else select(table, rows)
                    results[rows] = self._on_columns(part, shape, signature)
                return results
        except SystemExit:
            raise BrokenDefinition("it calls sys.exit") from None

    def _measure(self, point: Table) -> float:
        (arguments,) = self._rows(point)

        def once() -> None:
            with suppress(Exception):
                returned = self._callable(*arguments)
                if self._returns_distribution:
                    output = self._output(point)
                    log_density(returned, point[output], output.domain.discrete)

        count_calls(once)  # The first call may import and fill caches.
        return _FUNCTION_CALL * (2 + count_calls(once))

    def _on_columns(self, table: Table, shape: tuple[int, ...], signature: Hashable) -> Array:
        count = length(table)
        self._budget.charge(_ARRAY_CALL + self._call_cost + self._cost_of_entries(table), self.careful)
        try:
            results = self._broadcast(table)
        except Exception:
            results = np.empty(0)
        if results.shape == (count, *shape) and np.isfinite(results).any():
            if self._broadcasts.get(signature) and not self.careful:
                return results
            sizes = np.nan_to_num(results.reshape(count, -1).sum(1), nan=-np.inf)
            rows = np.unique([sizes.argmin(), sizes.argmax(), count // 3, count - 1])
            if agree(results[rows], self._loop(select(table, rows), shape)):
                self._broadcasts[signature] = True
                return results
            self._broadcasts[signature] = False
        elif self._broadcasts.get(signature) and count >= _FEWEST_ROWS_TO_DIVIDE and not results.size:
            pieces = np.array_split(np.arange(count), _PIECES)
            return np.concatenate([self._on_columns(select(table, rows), shape, signature) for rows in pieces])
        results = self._loop(table, shape)
        if np.isfinite(results).all():
            self._broadcasts[signature] = False
        return results

    def _cost_of_entries(self, table: Table) -> float:
        entries = sum(variable.size for variable in table)
        if self._returns_distribution and len((output := self._output(table)).shape) > 1 and not output.domain.test:
            entries += output.size**2  # The density of a matrix may relate each entry to every other.
        return _ENTRY * length(table) * entries

    def _broadcast(self, table: Table) -> Array:
        def column(variable: Quantity, values: Array) -> Any:
            return _as_values(variable, values[:1])[0] if variable.is_choice else _typed(variable, values)

        # The definition of `*` must take a column of numbers for a vector, and the operator itself does not.
        is_operator = isbuiltin(self.spec.node) and self.spec.is_deterministic and not any(v.shape for v in table)
        returned = (self.spec.node if is_operator else self._callable)(*self._arranged(table, column, list))
        if self._returns_distribution:
            output = self._output(table)
            returned = density_method(_normalised(returned), output.domain.discrete)(table[output])
        return _as_real(returned)

    def _output(self, table: Table) -> Quantity:
        return next(variable for variable in table if variable.name == self.spec.output)

    def _arranged(
        self, table: Table, column: Callable[[Quantity, Array], Any], group: Callable[[Any], Any]
    ) -> list[Any]:
        members: dict[str, dict[int, Any]] = {name: {} for name in self._names}
        for variable, values in table.items():
            if variable.name in members:
                members[variable.name][variable.index or 0] = column(variable, values)
        groups = self.spec.groups
        return [group(map(each.get, sorted(each))) if name in groups else each[0] for name, each in members.items()]

    def _rows(self, table: Table) -> list[tuple[Any, ...]]:
        """The arguments of one call for each row."""
        columns = self._arranged(table, _as_values, lambda members: list(map(list, zip(*members, strict=True))))
        return list(zip(*columns, strict=True)) if columns else [()] * length(table)

    def _loop(self, table: Table, shape: tuple[int, ...]) -> Array:
        if self._returns_distribution:
            return self._loop_over_inputs(table)
        self._budget.charge(self._call_cost * length(table), self.careful)
        results = np.full((length(table), *shape), np.nan)
        for row, arguments in enumerate(self._rows(table)):
            if row % 64 == 63:
                self._budget.heartbeat()
            try:
                returned = self._callable(*arguments)
                is_number = isinstance(returned, (float, int)) and not shape
                results[row] = returned if is_number else _as_real(returned).reshape(shape)
            except Exception as error:
                self._refused(error)
        return results

    def _loop_over_inputs(self, table: Table) -> Array:
        """Construct the output's distribution once for all the rows that have the same inputs."""
        output = self._output(table)
        inputs = [variable for variable in table if variable is not output]
        alike: dict[bytes, list[int]] = {}
        for row, values in enumerate(flatten(table, inputs) if inputs else np.zeros((length(table), 0))):
            alike.setdefault(values.tobytes(), []).append(row)
        self._budget.charge(self._call_cost * len(alike), self.careful)
        firsts = np.array([rows[0] for rows in alike.values()], dtype=int)
        distinct = self._rows(table if len(firsts) == length(table) else select(table, firsts))
        outputs, results = table[output], np.full(length(table), np.nan)
        for rows, arguments in zip(alike.values(), distinct, strict=True):
            self._budget.heartbeat()
            try:
                distribution = _normalised(self._callable(*arguments))
                results[rows] = log_density(distribution, outputs.take(rows, 0), output.domain.discrete)
            except Exception as error:
                self._refused(error)
        return results

    def _refused(self, error: Exception) -> None:
        self.refusal = error
        if not isinstance(error, REFUSALS):
            raise BrokenDefinition(f"it raises {type(error).__name__}: {error}") from None


def _signature(table: Table) -> Hashable:
    return tuple((variable.name, variable.shape) for variable in table)


def _normalised(distribution: Any) -> Any:
    """Our classes also hold improper messages, such as a negative precision, but no node's density is one."""
    if not isinstance(distribution, Flat | LogPdf) and not is_proper(distribution):
        raise ValueError(f"it returns an improper {type(distribution).__name__}")
    return distribution


def _typed(variable: Quantity, column: Array) -> Array:
    """A copy that the definition may change, of integers for a discrete number."""
    return column.astype(int if variable.domain.discrete and not variable.shape else float)


def _as_values(variable: Quantity, column: Array) -> list[Any]:
    typed = _typed(variable, column)
    if not variable.shape:
        return list(typed.tolist())
    return [typed[0]] if len(typed) == 1 else list(typed)  # An array's iterator ends by raising, which is slow.


def _as_real(returned: object) -> Array:
    array = np.asarray(returned)
    if array.dtype.kind == "c":
        return np.where(array.imag == 0, array.real, math.nan)
    if returned is None or array.dtype.kind not in "fiubO":
        raise TypeError(f"it returns a {type(returned).__name__}, which is not a number or an array")
    return array.astype(float)
