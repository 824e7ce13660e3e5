"""The messages and the energy of a mixture whose components run in one batch."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from mprules.distributions import ClassLabels, Dirichlet, Value, tempered
from mprules.distributions.class_labels import RepeatedDirichlet
from mprules.distributions.elementwise import weighted
from mprules.engine.batch.groups import Groups
from mprules.engine.batch.plate_values import PlateValue, alike, as_value, assemble, select
from mprules.engine.cells.cell import Cell, Computed, Elementwise
from mprules.engine.cells.index_cells import GroupProducts
from mprules.engine.cells.product_cells import PlateProduct
from mprules.engine.cells.routing_cells import Gather
from mprules.engine.cells.rule_cells import RuleCell, RuleContext
from mprules.engine.switch.beliefs import class_distribution
from mprules.engine.topology.stacks import SWITCH, Reach, Stack
from mprules.engine.topology.vertices_and_nodes import Vertex


class StackedMessages:
    """`marginal` gives a variable's cell."""

    def __init__(self, stack: Stack, context: RuleContext, marginal: Callable[[Vertex], Cell]) -> None:
        self.stack, self._context, self._marginal = stack, context, marginal
        self._marginals: dict[int, Cell] = {}

    def towards(self, slot: int, reach: Reach) -> Cell:
        """The product of all the components' messages from a slot, on the variable that it reaches."""
        messages = _Tempered([self._rule(slot, reach.vertex), self._weights], self.stack.size)
        if reach.vertex.size:
            return GroupProducts(messages, reach.groups, reach.vertex)
        return PlateProduct(messages, self.stack.size, 1)

    def towards_switch(self, groups: Groups, size: int | None) -> Cell:
        """For each group of rows, the product of their messages. Energies add up, so it is normalised only once."""
        is_binary = not self.stack.layout.shapes[SWITCH]

        def compute(energies: PlateValue) -> Any:
            logs = -self._by_component(energies).T
            message, _ = class_distribution(groups.totals_of_used(logs, 1), is_binary)
            return groups.placed(message) if size else select(message, 0)

        return _ToSwitch(compute, self._energies, size)

    def towards_copy_of_switch(self) -> Cell:
        """The message that each of the node's elements sends."""
        size = self.stack.node.size
        return self.towards_switch(Groups(self.stack.rows, size or 1), size)

    def energy(self) -> Cell:
        """The whole plate's."""

        def total(energies: PlateValue, weights: PlateValue) -> Any:
            return as_value(float(weighted(*map(self._by_component, (weights, energies))).sum()))

        return Computed(total, [self._energies, self._weights])

    def _by_component(self, numbers: PlateValue) -> Value:
        """A row for each component, and a column for each of its elements."""
        return _filled(numbers, (self.stack.size,), "value").reshape(-1, len(self.stack.rows))

    @cached_property
    def _energies(self) -> Cell:
        return self._rule(None, None)

    @cached_property
    def _weights(self) -> Cell:
        """For each pair, the probability of its component."""
        vertex, groups, _ = self.stack.switch
        shape = len(self.stack.rows), len(self.stack.layout.components)

        def compute(marginal: PlateValue) -> Any:
            return as_value(_filled(select(marginal, groups.labels), shape, "probabilities").T.ravel())

        return Computed(compute, size=self.stack.size, find=lambda: [self._marginal(vertex)])

    def _rule(self, slot: int | None, target: Vertex | None) -> RuleCell:
        stack = self.stack
        call, k, inputs = stack.rules.call(slot)

        def read(slots: int | list[int | None]) -> Cell:
            if isinstance(slots, int):
                return self._at_pairs(slots)
            return Gather([None if each is None else self._at_pairs(each) for each in slots], stack.size)

        cell = _Stacked(self._context, stack.node, call, None, False)
        cell.size, cell.k, cell.target = stack.size, k, target
        cell.find = lambda: [*map(read, inputs)]
        return cell

    def _at_pairs(self, slot: int) -> Cell:
        """The marginal that each pair reads in a slot."""
        stack = self.stack
        if slot in self._marginals:
            return self._marginals[slot]
        if reach := stack.reaches[slot]:
            cell = self._marginal(reach.vertex)
            if reach.vertex.size:
                cell = Computed(
                    partial(_by_labels if stack.has_labels else _repeated, reach.groups), [cell], stack.size
                )
        else:
            options = [self._marginal(stack.node.vertices[at]) for at in stack.positions[slot]]
            cell = Computed(self._end_to_end, options, stack.size)
        return self._marginals.setdefault(slot, cell)

    def _end_to_end(self, *options: PlateValue) -> Any:
        rows = self.stack.rows
        runs = (slice(start, start + len(rows)) for start in range(0, self.stack.size, len(rows)))
        return assemble([(run, select(each, rows)) for run, each in zip(runs, options, strict=True)], self.stack.size)


class _Stacked(RuleCell):
    """A rule of the base node at every pair: towards `target`, or else the energy."""

    __slots__ = ("target",)
    target: Vertex | None

    def apply(self, values: list[Any], size: int | None) -> Any:
        return as_value(super().apply(values, size))

    def describe(self) -> str:
        factor = self.node.factor
        return f"the message to {self.target.variable.label!r} from {factor}" if self.target else super().describe()


class _Tempered(Elementwise):
    """The first input to the power of the second."""

    __slots__ = ()

    def apply(self, values: list[Any], size: int | None) -> Any:
        return tempered(values[0], values[1].value)

    def describe(self) -> str:
        return self.inputs[0].describe()


class _ToSwitch(Computed):
    __slots__ = ("node",)

    def __init__(self, function: Callable[..., Any], energies: Cell, size: int | None) -> None:
        super().__init__(function, [energies], size)
        self.node = energies.node

    def describe(self) -> str:
        assert self.node is not None
        return f"the message to {self.node.factor.variables[SWITCH].label!r} from {self.node.factor}"


def _repeated(groups: Groups, marginal: PlateValue) -> Any:
    """A marginal at each pair, in its own class, as a rule would get it from one component."""
    return select(marginal, groups.labels) if isinstance(marginal, Dirichlet) else groups.spread(marginal)


def _by_labels(groups: Groups, marginal: PlateValue) -> Any:
    """The same for a `Categorical` node. Its rules take classes by number, so no vector over them is built."""
    used = groups.of_used(marginal)
    if type(used) is Dirichlet and used.batch_size:
        return RepeatedDirichlet(used, groups.among_used)
    return select(ClassLabels.of(used) or used, groups.among_used)


def _filled(value: Any, shape: tuple[int, ...], name: str) -> Value:
    """An attribute of each element, though they may share it or differ in kind."""
    if np.shape(whole := getattr(value, name, ())) == shape:
        return whole
    found = np.empty(shape)
    for index, _ in alike([value], shape[0]):
        found[index] = getattr(select(value, index), name)
    return found
