"""The messages, joint and energy of f = Π f_c^[the switches pick c], from the rules of each component f_c.

Where the switches are apart from the rest, a component's messages are raised to its probability, and its energy tells
the switches how well it fits. Where they are joint with the output, the message to that is a mixture.
"""

from collections.abc import Iterable
from functools import cached_property, reduce
from operator import add, mul
from typing import Any

import numpy as np

from mprules.distributions import (
    Bernoulli,
    Categorical,
    Contingency,
    Distribution,
    PointMass,
    Value,
    linalg,
    overlap,
    prod,
    tempered,
)
from mprules.distributions.class_labels import class_numbers
from mprules.distributions.elementwise import log, none_faint, weighted
from mprules.engine.batch.plate_values import FLAT, assemble, select
from mprules.engine.switch.beliefs import (
    ComponentOutputs,
    SwitchJoint,
    class_distribution,
    class_joint,
    class_table,
    mixture,
    product,
    side_by_side,
)
from mprules.engine.switch.components import BaseRules, Layout
from mprules.rules.call.binding import Context
from mprules.rules.call.rule_result import RuleResult
from mprules.rules.explain.not_found import RuleNotFoundError
from mprules.rules.spec.rule import Rule
from mprules.rules.spec.selectors import Channel


class SwitchCall:
    """One call. `values` are by position, and are marginals unless their positions are among the `messages`.

    `joint` is the marginal over the positions `in_joint`. Each message comes with its log scale, or None.
    The components' inputs may all be replaced by the `ComponentOutputs` that they give.
    """

    def __init__(
        self,
        layout: Layout,
        rules: BaseRules | None,
        values: dict[int, Any],
        messages: set[int],
        joint: tuple[tuple[int, ...], Any],
        context: Context,
    ) -> None:
        self._layout, self._rules, self._values, self._context = layout, rules, values, context
        self._messages = {at for at in messages if not isinstance(values[at], PointMass)}
        self._in_joint, self._joint = joint
        self._components = range(len(layout.components))
        first_input = values.get(len(layout.shapes))
        self._outputs = first_input if type(first_input) is ComponentOutputs else None
        self._has_logscale = not self._in_joint and all(
            at in messages or isinstance(each, PointMass) for at, each in values.items()
        )
        self.inexact_rule: Rule | None = None

    def message(self, position: int) -> tuple[Any, Value]:
        if found := self._through_table(position):
            message, logscale = found
        elif position in self._layout.switches:
            message, logscale = self._towards_switch(position)
        elif position == 0 and all(isinstance(self._values.get(at), PointMass) for at in self._layout.switches):
            message, logscale = self._chosen()
        elif position == 0 and not self._messages.isdisjoint(self._layout.switches):
            message, logscale = mixture(*self._forward())
        else:
            raised = [tempered(self._run(c, slot).value, self._weight(c)) for c, slot in self._layout.uses[position]]
            message, logscale = product(raised), None
        return message, logscale if self._has_logscale else None

    def energy(self) -> Value:
        return sum(weighted(self._weight(c), self._run(c, None).value) for c in self._components)

    def joint(self, with_output: bool) -> Distribution:
        out = self._values[0]
        if with_output and self._is_transition(0, 1) and self._table:
            weights = linalg.multiply(linalg.outer(out.p, self._values[1].p), self._table[0])
            if none_faint(weights):
                return Contingency.from_weights(weights)
        if with_output and isinstance(out, Bernoulli | Categorical):
            return class_joint(*self._forward(), out)
        logs = [self._log_prior(c) + self._log_likelihood(c) for c in self._components]
        switch = Categorical.from_natural(side_by_side(logs))
        if not with_output:
            return SwitchJoint(switch)
        given = (out if isinstance(out, PointMass) else prod(self._output(c)[0], out) for c in self._components)
        return SwitchJoint(switch, *given)

    def outputs(self) -> list[tuple[Any, Value]]:
        return [*map(self._output, self._components)]

    def _through_table(self, position: int) -> tuple[Distribution, Value] | None:
        """A message between one switch and an output that is a class too, unless it needs logarithms."""
        if position > 1 or not self._is_transition(1 - position) or not (found := self._table):
            return None
        table, logscale = found
        weights = linalg.matvec(table.mT if position else table, self._values[1 - position].p)
        if not none_faint(weights):
            return None
        message, total = Categorical.normalise(weights)
        return message, log(total) + logscale

    def _is_transition(self, *read: int) -> bool:
        return self._layout.is_between_classes and all(
            at in self._messages and isinstance(self._values[at], Categorical) for at in read
        )

    @cached_property
    def _table(self) -> tuple[Value, Value] | None:
        return self._outputs.table if self._outputs else class_table(self.outputs())

    def _towards_switch(self, position: int) -> tuple[Distribution, Value]:
        layout = self._layout
        others = [at for at in layout.switches if at != position]
        is_summed = not self._messages.isdisjoint(others)
        terms: list[list[Value]] = [[] for _ in range(layout.classes[position - 1])]
        for c, classes in enumerate(layout.combinations):
            term = self._log_likelihood(c)
            if others:
                term = self._log_prior(c, others) + term if is_summed else weighted(self._weight(c, others), term)
            terms[classes[position - 1]].append(term)
        logs = side_by_side([reduce(np.logaddexp if is_summed else add, each) for each in terms])
        return class_distribution(logs, is_binary=not layout.shapes[position])

    def _chosen(self) -> tuple[Any, Value]:
        """The message to the output where the switches are known."""
        labels = [class_numbers(self._values[at]) for at in self._layout.switches]
        chosen = np.ravel_multi_index(labels, self._layout.classes)
        results = {c: self._output(c, may_lack_scale=True) for c in np.unique(chosen).tolist()}
        if len(results) == 1:
            return results.popitem()[1]
        rows = {c: np.flatnonzero(chosen == c) for c in results}
        message = assemble([(rows[c], select(each, rows[c])) for c, (each, _) in results.items()], len(chosen))
        if any(scale is None for _, scale in results.values()):
            return message, None
        return message, sum(np.where(chosen == c, scale, 0.0) for c, (_, scale) in results.items())

    def _forward(self) -> tuple[list[Value], list[Any]]:
        """The log weight of each component in the message to the output, and its own message."""
        outputs = self.outputs()
        return [self._log_prior(c) + scale for c, (_, scale) in enumerate(outputs)], [each for each, _ in outputs]

    def _output(self, component: int, may_lack_scale: bool = False) -> tuple[Any, Value]:
        """A component's message to the output, and the logarithm of what that integrates to."""
        if self._outputs:
            return self._outputs.of_component(component)
        positions = self._layout.components[component]
        if self._layout.base is None:
            return self._values[positions[1]], 0.0
        result = self._run(
            component, 0, {slot: "m" for slot, at in enumerate(positions) if at and at in self._messages}
        )
        message, inputs = result.value, positions[1:]
        if result.logscale is not None or may_lack_scale:
            return message, result.logscale
        is_known = all(isinstance(self._values[at], PointMass) for at in inputs)
        if not self._messages.isdisjoint(inputs) or (is_known and self._layout.base.function is not None):
            return message, 0.0  # A conditional distribution.
        return message, message.entropy() - self._run(component, None, out=message).value

    def _log_likelihood(self, component: int) -> Value:
        out = self._values[0]
        if 0 not in self._messages and not self._outputs:
            try:
                return -self._run(component, None).value
            except RuleNotFoundError:
                if not self._has_logscale:  # With known inputs the message to the output is the density.
                    raise
        message, logscale = self._output(component)
        return logscale + (message.logpdf(out.value) if isinstance(out, PointMass) else overlap(message, out))

    def _log_prior(self, component: int, switches: Iterable[int] | None = None) -> Value:
        classes = self._layout.combinations[component]
        told = (at for at in switches or self._layout.switches if self._values[at] is not FLAT)
        return sum(self._values[at].log_probabilities.T[classes[at - 1]] for at in told)

    def _weight(self, component: int, switches: Iterable[int] | None = None) -> Value:
        """The component's probability."""
        classes = self._layout.combinations[component]
        apart = (at for at in switches or self._layout.switches if at not in self._in_joint)
        factors = [self._values[at].probabilities.T[classes[at - 1]] for at in apart]
        if self._in_joint:
            factors.append(self._joint_weights.T[self._in_table(component)])
        return reduce(mul, factors)

    def _in_table(self, component: int) -> int:
        """The component's place in the joint. An eliminated joint has no axis for a switch that is known."""
        layout, index = self._layout, 0
        if len(self._joint_weights.T) == len(self._components):
            return component
        for at in filter(None, self._in_joint):
            index = index * layout.classes[at - 1] + layout.combinations[component][at - 1]
        return index

    @cached_property
    def _joint_weights(self) -> Value:
        """From the joint: the probability of each combination."""
        joint = self._joint
        if not isinstance(joint, Contingency):
            return joint.parts[0].p
        return joint.p.reshape(*joint.p.shape[:-2], -1) if self._in_joint[0] else joint.p.sum(-2)

    def _output_given(self, component: int) -> Any:
        """From a joint that holds the output: that, given the component."""
        joint, at = self._joint, self._in_table(component)
        if not isinstance(joint, Contingency):
            return joint.parts[1 + at]
        if self._layout.shapes[0] and none_faint(weights := joint.p[..., at]):
            return Categorical.from_weights(weights)
        logs = joint.log_probabilities[..., at]
        logs = np.where((logs > -np.inf).any(-1, keepdims=True), logs, 0.0)
        return class_distribution(logs, not self._layout.shapes[0])[0]

    def _run(
        self, component: int, slot: int | None, channels: dict[int, Channel] | None = None, out: Any = None
    ) -> RuleResult:
        """The component's message towards a slot, or its energy."""
        assert self._rules is not None
        values = [self._values.get(at) for at in self._layout.components[component]]
        if out is not None:
            values[0] = out
        elif 0 in self._in_joint:
            values[0] = self._output_given(component)
        result = self._rules.run(slot, values, channels or {}, self._context)
        if result.rule and result.rule.approximates:
            self.inexact_rule = result.rule
        return result
