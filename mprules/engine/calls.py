"""From the values that arrive at a node to the rule that takes them, looked up once for each set of types."""

from collections.abc import Callable, Iterator, Sequence
from itertools import combinations
from typing import Any

from mprules.distributions import FactorizedCluster
from mprules.rules.call.direct import call_marginal_update_rule, which_marginal_update_rule
from mprules.rules.resolve.registry import registry
from mprules.rules.resolve.request import build_request
from mprules.rules.resolve.resolution import RuleNotFoundError, resolve
from mprules.rules.spec.group import Group
from mprules.rules.spec.node import NodeSpec
from mprules.rules.spec.rule import Kind, Rule
from mprules.rules.spec.selectors import Channel, Form, Key, Read, Selector, member_label, split_member
from mprules.rules.spec.services import Services

Input = tuple[Channel, Key]
_MOST_INPUTS_TO_PERMUTE = 8


class Bound:
    """A rule with the way to pick its arguments from the values. `is_plain` means: call it on them as they are."""

    __slots__ = ("_picks", "_unpack", "is_batched", "is_plain", "rule")

    def __init__(
        self, rule: Rule, sources: Sequence[int], unpack: Callable[[list[Any]], list[Any]] | None = None
    ) -> None:
        self.rule = rule
        self.is_batched = rule.batched
        self._unpack = unpack
        self._picks = [
            (source, None if parameter.selector.form in (Form.ONE, Form.JOINT) else parameter)
            for source, parameter in zip(sources, rule.parameters, strict=True)
        ]
        """For each parameter: the index of its value, and the parameter itself if it selects from a group."""
        self.is_plain = unpack is None and self._picks == [(i, None) for i in range(len(sources))]

    def arguments(self, values: list[Any], k: int | None) -> list[Any]:
        if self._unpack:
            values = self._unpack(values)
        return [values[i] if member is None else member.argument(values[i], k) for i, member in self._picks]


class SplitJoint:
    """A joint that no rule takes whole, since some members turned out to be point masses."""

    def __init__(
        self, node: object, cluster: Selector, inputs: list[Input], values: list[Any], algorithm: object
    ) -> None:
        self._node, self._members, self._inputs = node, cluster.names, inputs
        self.rule = rule = which_marginal_update_rule(
            self._node, self._members, *self._given(values), algorithm=algorithm
        )
        self.is_batched = rule is None or rule.batched

    def run(self, values: list[Any], algorithm: object, ctx: Services) -> Any:
        return call_marginal_update_rule(
            self._node, self._members, *self._given(values), algorithm=algorithm, ctx=ctx
        ).value

    def _given(self, values: list[Any]) -> list[dict[Key, Any]]:
        return _by_channel(self._inputs, values)


class Call:
    """The rules for one target that read `reads`. Its values line up with `inputs`, a whole group being one value.

    With `any_channel`, an input that no rule takes as a message may serve as a marginal.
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
        self.spec = spec
        self.kind = kind
        self.target = target
        self.algorithm = algorithm
        self.any_channel = any_channel
        self.forms: dict[Input, Form] = {}
        for channel, selector in reads:
            key = channel, selector.key
            self.forms[key] = Form.ALL if key in self.forms else selector.form
        self.inputs = list(self.forms)
        self.message_indices = [i for i, (channel, _) in enumerate(self.inputs) if channel == "m"]
        self.reads_logscales = any("logscales" in rule.extras for rule in registry.rules_for(spec.node, kind, target))
        self.bound: dict[tuple[Any, ...], Bound | SplitJoint] = {}
        """By the values' types. Groups and factorised clusters need more than that, and go by `_signature`."""

    def bind(self, values: list[Any], k: int | None, algorithm: object) -> Bound | SplitJoint:
        """The rule that takes these values."""
        signature = tuple([_signature(value, k) for value in values])
        if signature not in self.bound:
            self.bound[signature] = self._resolve(values, k, algorithm)
        return self.bound[signature]

    def _resolve(self, values: list[Any], k: int | None, algorithm: object) -> Bound | SplitJoint:
        try:
            return self._exactly(self.inputs, values, k)
        except RuleNotFoundError as error:
            failure = error
        if FactorizedCluster in map(type, values):
            inputs, blocks = self._unpacked(values)
            return self._exactly(inputs, blocks, k, lambda later: self._unpacked(later)[1])
        if self.kind is Kind.MARGINAL and self.target is not None:
            return SplitJoint(self.spec.node, self.target, self.inputs, values, algorithm)
        for inputs in self._with_marginals() if self.any_channel else ():
            try:
                return self._exactly(inputs, values, k)
            except RuleNotFoundError:
                continue
        raise failure

    def _exactly(
        self,
        inputs: list[Input],
        values: list[Any],
        k: int | None,
        unpack: Callable[[list[Any]], list[Any]] | None = None,
    ) -> Bound:
        target = self.target and (
            self.target.names if self.kind is Kind.MARGINAL else member_label(self.target.name, k)
        )
        m, q = _by_channel(inputs, [*map(_types, values)])
        found = resolve(build_request(self.kind, self.spec.node, target, m, q, self.algorithm)[0])
        sources = [found.source(parameter.read) for parameter in found.rule.parameters]
        return Bound(found.rule, [inputs.index((read.channel, read.selector.key)) for read in sources], unpack)

    def _with_marginals(self) -> Iterator[list[Input]]:
        """The inputs with some read as marginals: the fewest first, and the last interfaces first."""
        count = len(self.inputs)
        for number in range(1, count + 1) if count <= _MOST_INPUTS_TO_PERMUTE else [count]:
            for chosen in combinations(reversed(range(count)), number):
                yield [("q" if i in chosen else "m", key) for i, (_, key) in enumerate(self.inputs)]

    def _unpacked(self, values: list[Any]) -> tuple[list[Input], list[Any]]:
        """The inputs and values with each factorised cluster's blocks in its place."""
        found: dict[Input, Any] = {}
        members: dict[str, dict[int, Any]] = {}
        for key, value in zip(self.inputs, values, strict=False):
            if type(value) is not FactorizedCluster:
                found[key] = value
                continue
            for labels, block in value.blocks.items():
                name, index = split_member(labels[0])
                if len(labels) > 1:
                    found["q", tuple(dict.fromkeys(split_member(label)[0] for label in labels))] = block
                elif index is None:
                    found["q", name] = block
                else:
                    members.setdefault(name, {})[index] = block
        for name, blocks in members.items():
            found["q", name] = Group(blocks[index] for index in sorted(blocks))
        return list(found), list(found.values())


def _types(value: Any) -> type | list[type | None]:
    if type(value) is Group:
        return [None if member is None else type(member) for member in value]
    return type(value)


def _signature(value: Any, k: int | None) -> object:
    if type(value) is Group:
        return value.types, type(value[k]) if k is not None and k < len(value) else None
    return value.structure if type(value) is FactorizedCluster else type(value)


def _by_channel(inputs: list[Input], values: list[Any]) -> list[dict[Key, Any]]:
    return [{key: v for (channel, key), v in zip(inputs, values, strict=False) if channel == wanted} for wanted in "mq"]
