"""One target's bindings, for a caller such as the engine that always passes the same inputs in the same order."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import combinations
from typing import Any

from mprules._text import member_label
from mprules.distributions import FactorizedCluster
from mprules.rules.call.binding import Binding, BoundRule, bind
from mprules.rules.call.inputs import SEQUENCES, Input
from mprules.rules.explain.not_found import RuleNotFoundError
from mprules.rules.resolve.registry import registry
from mprules.rules.spec.group import Group
from mprules.rules.spec.node import NodeSpec
from mprules.rules.spec.rule import Kind, Rule
from mprules.rules.spec.selectors import Form, Read, Selector

_MOST_INPUTS_TO_PERMUTE = 8
"""With more inputs than this, `any_channel` tries them all as messages and then all as marginals."""


class _Call:
    """What all runs' dispatchers for one target and its inputs share."""

    def __init__(self, spec: NodeSpec, kind: Kind, target: Selector | None, reads: tuple[Read, ...]) -> None:
        self.forms: dict[Input, Form] = {}
        for channel, selector in reads:
            key = channel, selector.key
            self.forms[key] = Form.ALL if key in self.forms else selector.form
        self.inputs = list(self.forms)
        self.message_indices = [i for i, (channel, _) in enumerate(self.inputs) if channel == "m"]
        self.extras = {name for rule in registry.rules_for(spec.node, kind, target) for name in rule.extras}


_call = registry.remembered(_Call)
_bound_rules = registry.new_cache()
"""What earlier runs have looked up. Such a binding depends on the inputs' classes alone."""


class Dispatcher:
    """Finds the binding for values that line up with `inputs`, a whole group being one value.

    With `any_channel` the values are posteriors, which serve as marginals where no rule takes them as messages.
    """

    def __init__(
        self,
        spec: NodeSpec,
        kind: Kind,
        target: Selector | None,
        reads: Sequence[Read],
        algorithm: type,
        any_channel: bool = False,
    ) -> None:
        self.spec, self.kind, self.target, self.algorithm = spec, kind, target, algorithm
        self._any_channel = any_channel
        call = self._call = _call(spec, kind, target, tuple(reads))
        self.forms, self.inputs, self.message_indices = call.forms, call.inputs, call.message_indices
        self.reads_logscales, self.offers_total = "logscales" in call.extras, "only_total" in call.extras
        self.bindings: dict[tuple[object, ...], Binding] = {}
        self.plain_rules: dict[tuple[object, ...], Rule] = {}
        """By the values' classes, the rules whose arguments are just the values: a shortcut for inner loops."""

    def bind(self, values: Sequence[object], k: int | None) -> Binding:
        """The binding for these values; any beyond the inputs are ignored."""
        values = values[: len(self.inputs)]
        signature = tuple([self._signature(value, k) for value in values])
        if (binding := self.bindings.get(signature)) is None:
            binding = self.bindings[signature] = self._look_up(values, k)
            if isinstance(binding, BoundRule) and binding.is_plain and not self.reads_logscales:
                self.plain_rules[signature] = binding.rule
        return binding

    def _signature(self, value: object, k: int | None) -> object:
        """All that the binding depends on. A group has a message per member, so theirs takes constant time."""
        if type(value) is not Group:
            return (value.structure, k) if type(value) is FactorizedCluster else type(value)
        if self.kind is Kind.MARGINAL:
            return tuple(map(type, value))
        return value.types, type(value[k]) if k is not None and k < len(value) else None

    def _look_up(self, values: Sequence[Any], k: int | None) -> Binding:
        classes = [tuple(map(type, each)) if type(each) in SEQUENCES else type(each) for each in values]
        key = self._call, self.algorithm, self._any_channel, k, *classes
        binding: Binding = _bound_rules.get(key) or self._on_any_channel(values, k)
        if type(binding) is BoundRule and FactorizedCluster not in classes:
            _bound_rules[key] = binding
        return binding

    def _on_any_channel(self, values: Sequence[Any], k: int | None) -> Binding:
        target = self.target and (self.target.key if self.kind is Kind.MARGINAL else member_label(self.target.name, k))

        def with_marginals(chosen: Sequence[int]) -> Binding:
            inputs: list[Input] = [("q" if i in chosen else c, key) for i, (c, key) in enumerate(self.inputs)]
            return bind(self.kind, self.spec.node, target, dict(zip(inputs, values, strict=True)), self.algorithm)

        try:
            return with_marginals(())
        except RuleNotFoundError:
            count = len(self.inputs) if self._any_channel else 0
            # The fewest marginals first, and the last interfaces first.
            for number in range(1, count + 1) if count <= _MOST_INPUTS_TO_PERMUTE else [count]:
                for chosen in combinations(reversed(range(count)), number):
                    with suppress(RuleNotFoundError):
                        return with_marginals(chosen)
            raise
