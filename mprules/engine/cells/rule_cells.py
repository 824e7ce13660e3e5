"""The cells that run a node's rules."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from mprules._text import member_label
from mprules.distributions import Flat, MissingOperationError
from mprules.engine.batch.plate_values import FLAT, as_value, has_mixed, is_batched, looped
from mprules.engine.cells.callbacks import Callbacks, RuleCall
from mprules.engine.cells.cell import Cell, Elementwise, Finder
from mprules.engine.cells.mixture_messages import NotLinear, averaged, over_components
from mprules.engine.topology.vertices_and_nodes import Node
from mprules.rules.call.binding import Binding, BoundRule, Context, Invoke
from mprules.rules.call.dispatcher import Dispatcher
from mprules.rules.call.rule_result import RuleResult, for_total
from mprules.rules.explain.not_found import RuleNotFoundError
from mprules.rules.spec.group import Group
from mprules.rules.spec.rule import Kind, Rule, Scaled, Undefined
from mprules.rules.spec.services import Services
from mprules.tracing import Tape, rebound


@dataclass(frozen=True, slots=True)
class RuleContext:
    """What the rule cells of one run share. `find` looks up the cells of a call's inputs, and `gate` a node's gate."""

    services: Services
    callbacks: Callbacks
    find: Callable[["RuleCell"], list[Cell]]
    gate: Callable[[Node], Cell]
    logscale: Callable[[Cell], Cell]


class RuleCell(Elementwise):
    """A message towards `position`, a joint or an energy.

    Its inputs are those of the call; then, if a rule may ask, the messages' log scales; then, if the node is active at
    only some elements, a gate that is flat at the others.
    """

    __slots__ = ("_invoked", "annotations", "call", "context", "is_gated", "k", "looped", "node", "position")
    node: Node

    def __init__(
        self, context: RuleContext, node: Node, call: Dispatcher, position: int | None, is_gated: bool
    ) -> None:
        super().__init__(size=node.size)
        self.context = context
        self.node = node
        self.call = call
        self.position = position
        self.k = None if position is None else node.factor.slots[position][1]
        self.is_gated = is_gated
        self._invoked: dict[int, Rule] = {}
        self.looped = looped
        """How it goes through a batch with a rule that takes one element at a time."""
        self.annotations: dict[str, Any] | None = None

    def expand(self) -> Sequence[Cell]:
        inputs = [*self.find()] if self.find else self.context.find(self)
        if self.call.reads_logscales:
            inputs += [self.context.logscale(inputs[i]) for i in self.call.message_indices]
        return [*inputs, self.context.gate(self.node)] if self.is_gated else inputs

    def apply(self, values: list[Any], size: int | None) -> Any:
        rule = self.call.plain_rules.get(tuple(map(type, values)))
        if rule is None or (size and not rule.batched) or self.context.callbacks:
            return self._apply_carefully(values, size)
        if rule.extras:
            result = rule.function(
                *values, **rule.keywords(self.k, self.node.factor.algorithm, self.context.services, None)
            )
        else:
            result = rule.function(*values)
        return result.value if type(result) is Scaled else result

    def _apply_carefully(self, values: list[Any], size: int | None) -> Any:
        """The general case: a first lookup, a gate, a group, a rule that must be looped, or callbacks."""
        if self.is_silent(values):
            return FLAT
        try:
            binding = self.call.bind(values, self.k)
            if size is not None and not binding.is_batched and _varies(binding, values):
                return self.looped(self._apply_to_one, values, size)
            return self.run(binding, values, self._invoke).value
        except (RuleNotFoundError, MissingOperationError):
            if (mixed := self.by_components(values)) is None:
                raise
            return mixed.value

    @property
    def offers_total(self) -> bool:
        return self.call.offers_total and not (self.is_gated or self.context.callbacks)

    def with_total(self, values: list[Any]) -> Any:
        """A value whose elements have the plate's total, if the rule has a quicker way to one. Else None."""
        if has_mixed(values) or self.is_silent(values):
            return None
        with suppress(RuleNotFoundError, MissingOperationError):
            binding = self.call.bind(values, self.k)
            if type(binding) is BoundRule and binding.is_batched and "only_total" in binding.rule.extras:
                return as_value(self.run(binding, values, for_total).value)
        return None

    def by_components(self, values: list[Any]) -> Scaled[Any] | None:
        """The message from mixtures that no rule takes whole, if exact rules with log scales take their components."""
        if self.position is None:
            return None
        try:
            return over_components(self._of_component, values, self.call.message_indices)
        except (NotLinear, RuleNotFoundError, MissingOperationError):
            return None

    def _of_component(self, values: list[Any]) -> Scaled[Any]:
        if self.is_silent(values):
            return Scaled(FLAT, 0.0)
        binding = self.call.bind(values, self.k)
        if binding.rule is None or binding.rule.approximates or (not binding.is_batched and _varies(binding, values)):
            raise NotLinear
        result = self.run(binding, values, self._invoke)
        if result.logscale is None:
            raise NotLinear
        return Scaled(result.value, result.logscale)

    def _apply_to_one(self, values: list[Any], size: int | None) -> Any:
        return as_value(RuleCell.apply(self, values, size))

    def is_silent(self, values: list[Any]) -> bool:
        """Whether the node is inactive here, or hears nothing from its output and so says nothing to its inputs."""
        if self.is_gated and type(values[len(self.inputs) - 1]) is Flat:
            return True
        if not self.position:
            return False
        return self.call.inputs[:1] == [("m", self.call.spec.output)] and type(values[0]) is Flat

    def run(self, binding: Binding, values: list[Any], invoke: Invoke | None) -> RuleResult:
        call, logscales = self.call, {}
        if call.reads_logscales:
            given = zip(call.message_indices, values[len(call.inputs) :], strict=False)
            logscales = {call.inputs[i][1]: _numbers(logscale) for i, logscale in given}
        context = Context(self.node.factor.algorithm, self.context.services, logscales, invoke)
        return binding.call(values[: len(call.inputs)], self.k, context)

    def _invoke(self, rule: Rule, k: int | None, arguments: Sequence[object], keywords: Mapping[str, object]) -> object:
        """Run a rule's function between the callbacks."""
        callbacks, event, self._invoked[id(rule)] = self.context.callbacks, None, rule
        if callbacks:
            inputs = {str(p.read): argument for p, argument in zip(rule.parameters, arguments, strict=True)}
            target = rule.target and (str(rule.target) if k is None else member_label(rule.target.name, k))
            event = RuleCall(rule, self.node.factor.variables[0].label, target or None, inputs)
            if "before_rule" in callbacks:
                callbacks["before_rule"](event)
        result = rule.function(*arguments, **keywords)
        if result is None:
            raise TypeError(f"the rule {rule.name} ({rule.location}) returned None. Is `return` missing?")
        if event:
            event.result = result.value if type(result) is Scaled else result
            if "after_rule" in callbacks:
                callbacks["after_rule"](event)
            self.annotations = event.annotations
        return result

    def traced(self, values: list[Any], tape: Tape) -> Any:
        """`apply` at one element, with `math`, `float` and their like made to take traced values."""
        if self.is_silent(values):
            return FLAT

        def invoke(rule: Rule, _: int | None, arguments: Sequence[object], keywords: Mapping[str, object]) -> object:
            return rebound(rule.function, tape)(*arguments, **keywords)

        try:
            return self.run(self.call.bind(values, self.k), values, invoke).value
        except (RuleNotFoundError, MissingOperationError):
            return self.apply(values, None)

    def rules(self) -> list[Rule]:
        """Those that it may have run so far."""
        bound = {id(each.rule): each.rule for each in self.call.bindings.values() if each.rule}
        return list((bound | self._invoked).values())

    def code(self) -> list[object]:
        """All that decides its results, beside its inputs: the rules or the definition, the algorithm and services."""
        factor = self.node.factor
        reads_definition = any(each.rule is None for each in self.call.bindings.values())
        found: list[object] = [factor.spec.function, factor.algorithm] if reads_definition else []
        for rule in self.rules():
            keywords = rule.keywords(self.k, factor.algorithm, self.context.services, None)
            found += [rule.function, rule.logscale, *keywords.values()]
        return found

    def describe(self) -> str:
        factor = self.node.factor
        if self.position is not None:
            return f"the message to {factor.variables[self.position].label!r} from {factor}"
        what = "the average energy" if self.call.kind is Kind.ENERGY else f"the joint marginal over {self.call.target}"
        return f"{what} of {factor}"


class Energy(RuleCell):
    """An average energy, as a point mass so that it moves through a plate like any other value."""

    __slots__ = ()

    def apply(self, values: list[Any], size: int | None) -> Any:
        try:
            return as_value(super().apply(values, size))
        except RuleNotFoundError:
            with suppress(NotLinear, RuleNotFoundError):
                return as_value(averaged(lambda each: self.apply(each, size).value, values))
            raise

    def traced(self, values: list[Any], tape: Tape) -> Any:
        return as_value(super().traced(values, tape))


class PushedForward(RuleCell):
    """A node's output from one cell for each of its inputs, whatever the factorisation. `find` looks those up."""

    __slots__ = ()

    def __init__(
        self, context: RuleContext, node: Node, call: Dispatcher, find: Finder, is_gated: bool = False
    ) -> None:
        super().__init__(context, node, call, 0, is_gated)
        self.find = find


def _varies(binding: Binding, values: list[Any]) -> bool:
    """Whether the elements' results may differ."""
    return any(map(is_batched, values)) or (binding.rule is not None and "rng" in binding.rule.extras)


def _numbers(logscale: Any) -> Any:
    if type(logscale) is Group:
        return [_numbers(member) for member in logscale]
    return None if logscale is None or type(logscale) is Undefined else logscale.value
