"""A filter's step as a kernel: from the last posteriors and the new data to the next posteriors, with no graph."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from mprules.distributions import PointMass, ScalarPointMass, Value, VectorPointMass, unchecked
from mprules.engine.api.streaming.feedback import Feedback
from mprules.engine.api.streaming.graphs import StreamGraph, Values
from mprules.engine.api.streaming.step_digits import collinearity, is_shrunk_too_far, notably_above
from mprules.engine.batch.columns import Column, Trace
from mprules.engine.batch.compiled_loop import require_agreement, require_passed
from mprules.engine.batch.forms import Form
from mprules.engine.batch.plate_values import FLAT
from mprules.engine.cells.step import Step
from mprules.tracing import Untraceable

STEPS_BEFORE_COMPILING = 40
"""So many steps of one kind take about as long as compiling it. By then a vague start has been checked for digits."""
_MOST_PATHS = 32
_PLAIN = frozenset({ScalarPointMass, VectorPointMass})


@dataclass(slots=True)
class Posteriors:
    """Those that are fed back, followed by any others that are subscribed to."""

    values: Sequence[Any]
    numbers: list[Value]
    forms: Hashable
    """The keys of the forms of those that are fed back."""


class _Path:
    """The kernel for one path through a step, which gave the `expected` posteriors from `data` and `before`."""

    def __init__(
        self, step: Step, feedback: Sequence[Feedback], data: Values, before: Posteriors, expected: Sequence[Any]
    ) -> None:
        given = [*data.values(), *before.values[: len(feedback)]]
        stores = [Column(1) for _ in (*given, *expected)]
        inputs, outputs, trace = stores[: len(given)], stores[len(given) :], Trace(stores, 0)
        for column in stores:
            column.clear()
        for column, value in zip(inputs, given, strict=True):
            column.write(0, value)
        with unchecked(), trace.tape.recording():
            known = [column.traced(trace) for column in inputs]
            priors = [each.values(last) for each, last in zip(feedback, known[len(data) :], strict=True)]
            known[len(data) :] = [each for prior in priors for each in prior.values()]
            results = step.traced(known, trace.tape)
            for each, result in zip(feedback, results, strict=False):
                each.values(result)  # One that cannot be fed back must fail a guard now, and not at the next step.
                if is_shrunk_too_far(result, results[len(expected) :]):
                    raise Untraceable("its messages lose digits")
            # A step that may have lost digits is left to the graph, which checks.
            bool(collinearity(results[: len(feedback)]) > notably_above(collinearity(expected[: len(feedback)])))
            self._keys = tuple(Form(result).key for result in results[: len(feedback)])
            self._is_in_place = self._keys == before.forms
            if self._is_in_place:
                outputs[: len(feedback)] = inputs[len(data) :]
            for column, result in zip(outputs, results, strict=False):
                column.write_traced(trace, 0, result)
                for matrix in (param for param in result.params if np.ndim(param) == 2):
                    bool(np.isnan((np.ones(len(matrix)) @ matrix).sum()))
        self._kernel = trace.kernel(stores, np.zeros(1, np.int64))
        self._take_step, self.is_outdated = self._kernel.first_step(), step.watched.have_changed
        require_passed(self._take_step() > 0)
        require_agreement(outputs, 0, expected)
        self._inputs = [slot for column in inputs for slot in column.row(0)[1]]
        self._outputs = [slot for column in outputs for slot in column.row(0)[1]]
        forms = [column.row(0)[0] for column in outputs]
        ends = pairwise(accumulate((len(form.shapes) for form in forms), initial=0))
        self._makers = [(form.make, slice(*each)) for form, each in zip(forms, ends, strict=True)]
        self._held: Posteriors | None = None
        """Those that the kernel has left in its own inputs."""

    def run(self, data: list[Value], before: Posteriors) -> Posteriors | None:
        """From the numbers of the data and the last posteriors; None if a guard fails."""
        numbers, self._held = data if before is self._held else data + before.numbers, None
        for slot, each in zip(self._inputs, numbers):  # noqa: B905  (a keyword doubles zip's cost)
            slot[...] = each
        if not self._take_step():
            return None
        found, values = [], []
        for slot in self._outputs:  # Here a loop is quicker than a comprehension, or than `map`.
            found.append(slot.copy())
        for make, own in self._makers:
            values.append(make(*found[own]))
        after = Posteriors(values, found, self._keys)
        if self._is_in_place:
            self._held = after
        return after


class CompiledFilter:
    """Learns from the steps that the graph takes, and takes later steps of the same kind in its place."""

    def __init__(self, feedback: Sequence[Feedback], subscribed: Sequence[str]) -> None:
        self._feedback = feedback
        self._names = [each.posterior for each in feedback]
        self._names += [name for name in dict.fromkeys(subscribed) if name not in self._names]
        self.subscribed = [*map(self._names.index, subscribed)]
        """The place among the posteriors of each that is subscribed to."""
        self._paths: dict[Hashable, list[_Path]] = {}
        self._misses: Counter[Hashable] = Counter()
        self._watched: dict[Hashable, tuple[StreamGraph, Step]] = {}
        self.reason: str | None = None
        """Why the last attempt to compile failed, if it did."""

    def step(self, data: Values | list[Value], before: Posteriors) -> Posteriors | None:
        """The posteriors after these data, if a kernel can give them. Data that are all plain come as their numbers."""
        if isinstance(data, list):
            classes, numbers = None, data
        else:
            classes, numbers = _classes(data), [each for one in data.values() for each in getattr(one, "params", ())]
        for path in self._paths.get((before.forms, classes), ()):
            if path.is_outdated():
                self._paths = {}
                return None
            if after := path.run(numbers, before):
                return after
        return None

    def learn(self, graph: StreamGraph, data: Values, before: Posteriors | None, is_miss: bool) -> Posteriors:
        """The posteriors of the step that the graph has just taken. If many such have been misses, compile it."""
        values = [graph.read(name) for name in self._names]
        if before and is_miss and sum(map(len, self._paths.values())) < _MOST_PATHS:
            kind = before.forms, _classes(data)
            self._misses[kind] += 1
            rounds, since = divmod(self._misses[kind], STEPS_BEFORE_COMPILING)
            if rounds.bit_count() == 1 and since < 2:  # Each further attempt waits twice as long.
                try:
                    self._attempt(kind, graph, data, before, values)
                except Untraceable as refusal:
                    self.reason = str(refusal)
        forms = [*map(Form, values[: len(self._feedback)])]
        numbers = [each for form, value in zip(forms, values, strict=False) for each in form.numbers(value)]
        return Posteriors(values, numbers, tuple([form.key for form in forms]))

    def _attempt(self, kind: Hashable, graph: StreamGraph, data: Values, before: Posteriors, values: list[Any]) -> None:
        """Watch the rules over one step, to see that they keep no state, and trace them at the next."""
        watched, step = self._watched.pop(kind, (None, None))
        if watched is not graph or step is None:
            if not all(each is FLAT or isinstance(each, PointMass) for each in data.values()):
                raise Untraceable("some of its data is partly missing, or has not been given")
            if any(variable.plate or variable.shape is None for variable in data):
                raise Untraceable("its data is in a plate, or of no fixed shape")
            if not all(Form(each).make for each in values):
                raise Untraceable("a posterior is not of a plain family")
            step = graph.as_step(data, [each for feedback in self._feedback for each in feedback.inputs], self._names)
            step.watch()
            self._watched[kind] = graph, step
            return
        step.require_unchanged()
        path = _Path(step, self._feedback, data, before, values)
        self._paths[kind] = [*self._paths.get(kind, ()), path]
        self.reason = None


def _classes(data: Values) -> Hashable:
    """Those of the data, or None where each is one plain number or vector."""
    classes = tuple(map(type, data.values()))
    return None if _PLAIN.issuperset(classes) else classes
