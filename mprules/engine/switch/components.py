"""The components of a switched node, each of which is one use of the base node."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from mprules.rules.call.binding import Context
from mprules.rules.call.dispatcher import Dispatcher
from mprules.rules.call.rule_result import RuleResult
from mprules.rules.resolve.delivery import delivered, mean_field
from mprules.rules.resolve.registry import registry
from mprules.rules.spec.group import Group
from mprules.rules.spec.node import NodeSpec
from mprules.rules.spec.rule import Kind
from mprules.rules.spec.selectors import Channel, Form, Key, Read, Selector


@dataclass(frozen=True)
class Layout:
    """A switched node's variables are its output, then its switches, then the inputs of all its components."""

    base: NodeSpec | None
    """None for a bare selection such as `x[z]`, whose output is the chosen input."""
    slots: tuple[tuple[str, int | None], ...]
    """Those of the base node."""
    shapes: tuple[tuple[int, ...] | None, ...]
    """Those of the output and of the switches."""
    components: tuple[tuple[int, ...], ...]
    """For each combination of classes, in row-major order, the position of the variable in each slot."""

    @property
    def switches(self) -> range:
        return range(1, len(self.shapes))

    @cached_property
    def is_between_classes(self) -> bool:
        """Whether it has one switch, and both that and the output are one-hot."""
        return len(self.switches) == 1 and all(self.shapes)

    @cached_property
    def classes(self) -> tuple[int, ...]:
        return tuple(shape[0] if shape else 2 for shape in self.shapes[1:])

    @cached_property
    def combinations(self) -> list[tuple[int, ...]]:
        """For each component, the class of each switch."""
        return list(product(*map(range, self.classes)))

    @cached_property
    def uses(self) -> dict[int, list[tuple[int, int]]]:
        """By position, the components that a variable is on, each with its slot there."""
        uses: dict[int, list[tuple[int, int]]] = {}
        for component, positions in enumerate(self.components):
            for slot, position in enumerate(positions):
                uses.setdefault(position, []).append((component, slot))
        return uses

    def picked(self, *values: Any) -> list[Any]:
        """The base node's arguments in the component that the switches pick, from a value or column per variable."""
        assert self.base is not None
        classes = [np.argmax(values[at], -1) if self.shapes[at] else np.intp(values[at]) for at in self.switches]
        chosen = np.ravel_multi_index(classes, self.classes)
        members: dict[str, list[Any]] = {}
        for (name, _), positions in zip(self.slots, zip(*self.components, strict=True), strict=True):
            options = [values[at] for at in positions]
            if np.ndim(chosen) and len(set(positions)) > 1:
                value = np.stack(options)[(chosen, *np.indices(chosen.shape, sparse=True))]
            else:
                value = options[np.max(chosen)]
            members.setdefault(name, []).append(value)
        return [each if name in self.base.groups else each[0] for name, each in members.items()]


class BaseCall(NamedTuple):
    dispatcher: Dispatcher
    k: int | None
    inputs: list[int | list[int | None]]
    """The slot that each reads, or a group's slots with None for a member that is left out."""


class BaseRules:
    """The base node's rules under one algorithm, with every variable apart."""

    def __init__(self, base: NodeSpec, slots: tuple[tuple[str, int | None], ...], algorithm: type) -> None:
        self._base, self._slots, self._algorithm = base, slots, algorithm

    def is_batched(self, slot: int | None) -> bool:
        """Whether all the rules towards a slot, or all the energies, take batches."""
        kind, target = self._target(slot)
        return all(rule.batched for rule in registry.rules_for(self._base.node, kind, target))

    def reads_own_marginal(self, slot: int) -> bool:
        return Read("q", self._target(slot)[1]) in self._variational_reads(slot)  # type: ignore[arg-type]

    def run(self, slot: int | None, values: list[Any], channels: Mapping[int, Channel], context: Context) -> RuleResult:
        """The message towards a slot, or the energy. Each slot has a value, a marginal unless in `channels`."""
        call, k, inputs = self.call(slot, *channels.items())
        arguments = [
            values[read] if isinstance(read, int) else Group([None if at is None else values[at] for at in read])
            for read in inputs
        ]
        return call.bind(arguments, k).call(arguments, k, context)

    @registry.remembered
    def call(self, slot: int | None, *channels: tuple[int, Channel]) -> BaseCall:
        dispatcher, k = self._dispatcher(slot, dict(channels)), None if slot is None else self._slots[slot][1]
        return BaseCall(
            dispatcher, k, [self._slots_read(name, form, k) for (_, name), form in dispatcher.forms.items()]
        )

    def _slots_read(self, name: Key, form: Form, k: int | None) -> int | list[int | None]:
        members = [slot for slot, (interface, _) in enumerate(self._slots) if interface == name]
        if form is Form.ONE:
            return members[0]
        return [slot if form is Form.ALL or (j == k) is (form is Form.OWN) else None for j, slot in enumerate(members)]

    def _target(self, slot: int | None) -> tuple[Kind, Selector | None]:
        if slot is None:
            return Kind.ENERGY, None
        name, index = self._slots[slot]
        return Kind.MESSAGE, Selector((name,), Form.ONE if index is None else Form.OWN)

    def _variational_reads(self, slot: int | None) -> list[Read]:
        """A rule of expectation propagation is not found by these, as it must not be: a site has no power."""
        kind, target = self._target(slot)
        reads = delivered(self._base, kind, target, mean_field(self._base), self._algorithm)
        return [Read("q", read.selector) for read in reads if read != ("m", target)]

    def _dispatcher(self, slot: int | None, channels: Mapping[int, Channel]) -> Dispatcher:
        by_name = {self._slots[at][0]: channel for at, channel in channels.items()}
        reads = [Read(by_name.get(name, "q"), self._base.whole(name)) for name in self._base.inputs]
        return Dispatcher(
            self._base, *self._target(slot), reads if channels else self._variational_reads(slot), self._algorithm
        )
