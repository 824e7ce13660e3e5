"""The cells for nodes whose inputs are all known, which send no messages."""

from contextlib import suppress
from typing import Any

from mprules.distributions import PointMass
from mprules.engine.batch.plate_values import FLAT, elementwise, is_batched, looped
from mprules.engine.cells.cell import Cell, Finder
from mprules.engine.cells.product_cells import multiply
from mprules.engine.cells.rule_cells import RuleCell, RuleContext
from mprules.engine.model.observations import check_domain, constant
from mprules.engine.model.raw_data import numbers
from mprules.engine.topology.vertices_and_nodes import Node, Use
from mprules.rules.explain.not_found import RuleNotFoundError
from mprules.rules.spec.group import Group


class _OnKnownInputs(RuleCell):
    __slots__ = ()

    def __init__(self, context: RuleContext, node: Node, find: Finder) -> None:
        super().__init__(context, node, node.wiring.prediction(), 0, is_gated=False)
        self.find = find

    expand = Cell.expand

    def output(self, inputs: list[Any], size: int | None) -> Any:
        """By the node's rule or, for a deterministic node without one, by its definition."""
        if any(each is FLAT or (type(each) is Group and each.any(type(FLAT))) for each in inputs):
            return FLAT
        try:
            return super().apply(inputs, size)
        except RuleNotFoundError:
            spec = self.node.factor.spec
            if not spec.is_deterministic or spec.function is None:
                raise
        if size is not None and any(map(is_batched, inputs)):
            return looped(self.output, inputs, size)
        values = [[member.value for member in each.selected] if type(each) is Group else each.value for each in inputs]
        return constant(numbers(spec.function(*values), "Its value"), "Its value")


class Evaluated(_OnKnownInputs):
    """A function of known values, checked against the domains of the nodes that read it."""

    __slots__ = ("uses",)

    def __init__(self, context: RuleContext, node: Node, find: Finder, uses: list[Use]) -> None:
        super().__init__(context, node, find)
        self.uses = uses

    def apply(self, values: list[Any], size: int | None) -> Any:
        value = self.output(values, size)
        for reader, position in self.uses:
            if isinstance(value, PointMass):
                spec, (interface, _) = reader.factor.spec, reader.factor.slots[position]
                if interface in spec.domains:
                    check_domain(value, spec.domains[interface], f"{spec.name}'s {interface}")
        return value


class Constraint(_OnKnownInputs):
    """Fails if the node's inputs rule out its observed output, the last input here, as far as a rule can tell."""

    __slots__ = ()

    def apply(self, values: list[Any], size: int | None) -> Any:
        *inputs, observed = values
        if observed is not FLAT:
            with suppress(RuleNotFoundError):
                elementwise(multiply, [self.output(inputs, size), observed], size)
        return FLAT
