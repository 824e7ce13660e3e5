"""Several elementwise cells as one function of an element's values, which can be traced."""

from collections.abc import Container, Iterable, Sequence
from graphlib import TopologicalSorter
from itertools import product
from typing import Any, TypeGuard

from mprules.distributions import prod
from mprules.engine.batch.plate_values import PlateValue
from mprules.engine.cells.cell import Cell, Elementwise, locate
from mprules.engine.cells.rule_cells import Energy, RuleCell
from mprules.tracing import Surroundings, Tape, Untraceable


class Step:
    """From the values of `inputs` to those of `outputs`, through the cells of `body` in order. It sets no cell.

    The cells of `fixed` are read too, and keep the values that they have now.
    """

    def __init__(
        self, inputs: Sequence[Cell], body: Sequence[Elementwise], outputs: Sequence[Cell], fixed: Sequence[Cell] = ()
    ) -> None:
        place = {cell: i for i, cell in enumerate([*inputs, *fixed, *body])}
        self._fixed = [cell.value for cell in fixed]
        self._body = [(cell, [place[each] for each in cell.inputs]) for cell in body]
        self._outputs = [place[cell] for cell in outputs]
        self._rule_cells = [cell for cell in body if isinstance(cell, RuleCell)]
        self._classes: set[type] = {type(cell.value) for cell in place}
        self._by_cell: dict[RuleCell | None, Surroundings] = {}
        self.watched = Surroundings(())
        """All the state that its code could reach when `watch` was last called."""
        self._seen = 0

    @property
    def has_callbacks(self) -> bool:
        return any(cell.context.callbacks for cell in self._rule_cells)

    @property
    def is_batched(self) -> bool:
        """Whether every rule that it has met takes a batch at once."""
        return all(rule.batched for cell in self._rule_cells for rule in cell.rules())

    def run(self, known: list[Any], size: int | None = None) -> list[PlateValue]:
        """At one element, or at a batch of `size`. Each cell's value is added to `known`."""
        known += self._fixed
        for cell, places in self._body:
            values = [known[i] for i in places]
            try:
                known.append(cell.apply(values, None) if size is None else cell.over(values, size))
            except Exception as error:
                locate(error, cell)
                raise
        return [known[i] for i in self._outputs]

    def __call__(self, values: list[Any]) -> list[Any]:
        results = self.run(known := list(values))
        self._classes.update(map(type, known))
        return results

    def traced(self, values: list[Any], tape: Tape) -> list[Any]:
        if self._seen != self._count_seen():
            self.watch()
        known = values + self._fixed
        for cell, places in self._body:
            given = [known[i] for i in places]
            with tape.recording(lambda: _culprit(cell)):  # noqa: B023  (it is called within the block)
                known.append(cell.traced(given, tape) if runs_rule_alone(cell) else cell.apply(given, None))
        self.require_unchanged()
        return [known[i] for i in self._outputs]

    def describe(self) -> str:
        return " or ".join(map(_culprit, self._rule_cells)) or _culprit(None)

    def _count_seen(self) -> int:
        return len(self._classes) + sum(len(cell.call.bindings) + len(cell.rules()) for cell in self._rule_cells)

    def watch(self) -> None:
        """Note the state that the rules, classes and products which have been met can reach."""
        entries = [prod.resolved.get(pair) for pair in product(self._classes, self._classes)]
        roots: dict[RuleCell | None, list[object]] = {cell: cell.code() for cell in self._rule_cells}
        watched = {}
        for cell, code in (roots | {None: [*self._classes, *entries]}).items():
            try:
                watched[cell] = Surroundings(code)
            except Untraceable as refusal:
                raise Untraceable(f"{_culprit(cell)}: {refusal}") from None
        self._by_cell, self._seen = watched, self._count_seen()
        self.watched = Surroundings.joined(watched.values())

    def has_changed(self) -> bool:
        return self.watched.have_changed()

    def require_unchanged(self) -> None:
        for cell, surroundings in self._by_cell.items():
            if surroundings.have_changed():
                raise Untraceable(f"{_culprit(cell)}: it has state that changes, or draws random numbers")

    def forget(self) -> None:
        """Stop watching: no kernel holds that state any more."""
        self._by_cell, self.watched, self._seen = {}, Surroundings(()), 0


def runs_rule_alone(cell: Cell) -> TypeGuard[RuleCell]:
    """Whether its value is just its rule's result; other subclasses of `RuleCell` add to that."""
    return type(cell) in (RuleCell, Energy)


def upstream(ends: Iterable[Cell], through: Container[Cell]) -> tuple[list[Any], list[Cell]]:
    """The `ends` and what they read by way of the cells of `through`, in order; and the other cells that those read."""
    before: dict[Cell, list[Cell]] = {}
    waiting = list(ends)
    while waiting:
        if (cell := waiting.pop()) not in before:
            before[cell] = [each for each in cell.inputs if each in through]
            waiting += before[cell]
    body = list(TopologicalSorter(before).static_order())
    return body, list(dict.fromkeys(each for cell in body for each in cell.inputs if each not in before))


def _culprit(cell: Cell | None) -> str:
    if isinstance(cell, RuleCell) and cell.rules():
        return " or ".join(f"the rule {rule.name} ({rule.location})" for rule in cell.rules())
    return (cell and cell.describe()) or "a message's class or product"
