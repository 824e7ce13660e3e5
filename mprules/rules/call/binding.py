"""A binding: how to run the rule that takes inputs of given names and types. It is made once and called often."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from mprules._text import member_label
from mprules.distributions import FactorizedCluster, PointMass, prod
from mprules.distributions.elementwise import Value
from mprules.rules.call.inputs import SEQUENCES, Input, as_blocks, on_channel, types_of
from mprules.rules.call.rule_result import RuleResult
from mprules.rules.call.two_classes import Converter, conversions
from mprules.rules.explain.not_found import RuleNotFoundError
from mprules.rules.resolve.point_masses import Split
from mprules.rules.resolve.request import Request, build_request, canonical_key
from mprules.rules.resolve.resolution import Match, resolve, split_of
from mprules.rules.spec.group import Group
from mprules.rules.spec.rule import Kind, Rule
from mprules.rules.spec.selectors import Form, Key
from mprules.rules.spec.services import Services

Invoke = Callable[[Rule, int | None, Sequence[object], Mapping[str, object]], object]
"""Runs a rule's function in a caller's own way, given the rule, `k`, the arguments and the keywords."""


@dataclass(slots=True)
class Context:
    """What a caller supplies beside the inputs. A message that `logscales` leaves out counts as normalised."""

    algorithm: object
    services: Services
    logscales: Mapping[Key, object]
    invoke: Invoke | None = None


NO_CONTEXT = Context(None, Services(), {})
"""Enough for a rule without keyword-only parameters."""


class Binding(ABC):
    request: Request
    rule: Rule | None
    """None for a joint of point masses alone."""

    @property
    def is_batched(self) -> bool:
        return self.rule is None or self.rule.batched

    @abstractmethod
    def call(self, values: Sequence[object], k: int | None, context: Context) -> RuleResult:
        """Run on values in the order of the inputs that were bound."""


class Compound(ABC):
    """A node that has no rules of its own, and is run by those of the nodes that it is made of."""

    @abstractmethod
    def bind(self, kind: Kind, target: object, inputs: Sequence[Input], algorithm: type | None) -> Binding: ...


def bind(kind: Kind, node: object, target: object, given: Mapping[Input, object], algorithm: type | None) -> Binding:
    """The binding for inputs like these. A factorised cluster stands for its blocks, unless no rule takes those."""
    if isinstance(node, Compound):
        return node.bind(kind, target, list(given), algorithm)
    if FactorizedCluster not in map(type, given.values()):
        return _bind_in_either_form(kind, node, target, given, algorithm)
    try:
        return _OnBlocks(_bind_in_either_form(kind, node, target, as_blocks(given), algorithm), list(given))
    except RuleNotFoundError as error:
        try:
            return _bind_as_given(kind, node, target, given, algorithm)
        except RuleNotFoundError:
            raise error from None


def _bind_in_either_form(
    kind: Kind, node: object, target: object, given: Mapping[Input, object], algorithm: type | None
) -> Binding:
    """Where no rule takes a two-class distribution as it is, one may take it as a Bernoulli or as a Categorical."""
    try:
        return _bind_as_given(kind, node, target, given, algorithm)
    except RuleNotFoundError as error:
        for converters in conversions(error.request.spec, given):
            converted = {read: each(value) for (read, value), each in zip(given.items(), converters, strict=True)}
            with suppress(RuleNotFoundError):
                return _Converted(_bind_as_given(kind, node, target, converted, algorithm), converters)
        raise


def _bind_as_given(
    kind: Kind, node: object, target: object, given: Mapping[Input, object], algorithm: type | None
) -> Binding:
    m, q = (types_of(on_channel(channel, given.items())) for channel in ("m", "q"))
    request = build_request(kind, node, target, m, q, algorithm)
    inputs = [(channel, canonical_key(request.spec, key)) for channel, key in given]
    if found := resolve(request):
        return BoundRule(request, found, inputs)
    if split := split_of(request, m):
        return _SplitJoint(request, split, dict(zip(inputs, given.values(), strict=True)))
    raise RuleNotFoundError(request)


class BoundRule(Binding):
    """One rule, with the place of each argument among the values. If `is_plain`, the values are the arguments."""

    rule: Rule

    def __init__(self, request: Request, found: Match, inputs: Sequence[Input]) -> None:
        self.request, self.rule, self._inputs = request, found.rule, inputs
        self._reads = [parameter.read for parameter in self.rule.parameters]
        self._picks = []  # For each parameter: the index of its value, and the parameter if it selects from a group.
        for parameter in self.rule.parameters:
            channel, selector = found.sources[parameter.read.parts(request.target)[0]]
            is_group = selector.form not in (Form.ONE, Form.JOINT)
            self._picks.append((inputs.index((channel, selector.key)), parameter if is_group else None))
        self.is_plain = self._picks == [(index, None) for index in range(len(inputs))]

    @classmethod
    def of(cls, rule: Rule, inputs: Sequence[Input]) -> "BoundRule":
        """This very rule, whichever one a lookup would find."""
        accepted = {read: frozenset(types) for read, types in rule.accepts.items()}
        request = Request(rule.kind, rule.node, rule.target, rule.algorithm, accepted)
        return cls(request, Match(rule, {read: read for read in accepted}), inputs)

    def call(self, values: Sequence[Any], k: int | None, context: Context) -> RuleResult:
        rule, keywords = self.rule, {}
        if self.is_plain:
            arguments = values
        else:
            arguments = []
            for index, group in self._picks:
                arguments.append(values[index] if group is None else group.select(values[index], k))
        if rule.extras:
            logscales = None
            if "logscales" in rule.extras:
                m = on_channel("m", zip(self._inputs, values, strict=True))
                zeros = {key: [0.0] * len(each) if type(each) in SEQUENCES else 0.0 for key, each in m.items()}
                logscales = {**zeros, **context.logscales}
            keywords = rule.keywords(k, context.algorithm, context.services, logscales)
        if context.invoke:
            returned = context.invoke(rule, k, arguments, keywords)
        else:
            returned = rule.function(*arguments, **keywords) if keywords else rule.function(*arguments)
        return RuleResult(returned, rule, self.request, self._reads, arguments, keywords)


class _OnBlocks(Binding):
    """Passes each factorised cluster's blocks on in its place."""

    def __init__(self, inner: Binding, inputs: Sequence[Input]) -> None:
        self.request, self.rule, self._inner, self._inputs = inner.request, inner.rule, inner, inputs

    def call(self, values: Sequence[Any], k: int | None, context: Context) -> RuleResult:
        return self._inner.call([*as_blocks(dict(zip(self._inputs, values, strict=True))).values()], k, context)


class _Converted(Binding):
    """Passes two-class distributions on in the form that the rule takes."""

    def __init__(self, inner: Binding, converters: Sequence[Converter]) -> None:
        self.request, self.rule, self._inner, self._converters = inner.request, inner.rule, inner, converters

    def call(self, values: Sequence[Any], k: int | None, context: Context) -> RuleResult:
        return self._inner.call([each(value) for each, value in zip(self._converters, values, strict=True)], k, context)


class _SplitJoint(Binding):
    """Gives a `FactorizedCluster` of the point masses and of the marginal of the other members."""

    def __init__(self, request: Request, split: Split, given: Mapping[Input, object]) -> None:
        self.request, self._split, self._inputs = request, split, list(given)
        self._rest = None
        if split.free:
            kind, target, rest = self._remaining_call(given)
            self._rest = _bind_in_either_form(kind, request.node, target, rest, request.algorithm)
        self.rule = self._rest.rule if self._rest else None

    def _remaining_call(self, given: Mapping[Input, object]) -> tuple[Kind, Key, dict[Input, object]]:
        kind, target, m = self._split.remaining_call(on_channel("m", given.items()))
        marginals = {read: value for read, value in given.items() if read[0] == "q"}
        return kind, target, {("m", key): value for key, value in m.items()} | marginals

    def call(self, values: Sequence[Any], k: int | None, context: Context) -> RuleResult:
        given, free = dict(zip(self._inputs, values, strict=True)), self._split.free
        blocks: dict[tuple[str, ...], Any] = {}
        log_jacobian: Value = 0.0
        for member, message in self._split.members(on_channel("m", given.items())).items():
            if isinstance(message, PointMass):
                blocks[(member_label(*member),)] = message
            elif self._rest and member == free[0]:
                kind, _, rest = self._remaining_call(given)
                normalised = Context(context.algorithm, context.services, {}, context.invoke)
                result = self._rest.call([*rest.values()], self._rest.request.k, normalised)
                labels = tuple(member_label(*each) for each in free)
                blocks[labels] = prod(message, result.value) if kind is Kind.MESSAGE else result.value
                log_jacobian = self._log_jacobian(result)
        reads = list(self.request.inputs)
        read = [given[channel, selector.key] for channel, selector in reads]
        arguments = [Group(value) if type(value) in SEQUENCES else value for value in read]
        return RuleResult(FactorizedCluster(blocks, log_jacobian), self.rule, self.request, reads, arguments, {})

    def _log_jacobian(self, message: RuleResult) -> Value:
        """Where the output pins a continuous input to a point, the log scale holds the Jacobian; NaN without one."""
        spec, (name, _) = self._split.spec, self._split.free[0]
        if not (spec.is_deterministic and isinstance(message.value, PointMass)) or spec.domain(name).discrete:
            return 0.0
        return math.nan if message.logscale is None else 0.0 - message.logscale
