"""A call's lookup and argument checks, worked out once for each combination of names and types."""

from collections.abc import Iterator, Mapping
from numbers import Number
from types import NoneType
from typing import Any

import numpy as np

from mprules.distributions import PointMass, domains
from mprules.distributions.domains import Domain
from mprules.rules.call.rule_result import RuleResult
from mprules.rules.resolve.request import Request, build_request, canonical_key
from mprules.rules.resolve.resolution import resolve
from mprules.rules.spec.algorithms import algorithm_instance
from mprules.rules.spec.group import Group
from mprules.rules.spec.rule import Kind
from mprules.rules.spec.selectors import Channel, Form
from mprules.rules.spec.services import Services

Inputs = Mapping[Any, Any]
SEQUENCES = frozenset({list, tuple, Group})


def request_of(
    kind: Kind, node: object, target: object, m: Inputs, q: Inputs, algorithm: object
) -> tuple[Request, int | None]:
    """The request that a call makes; an input that is no distribution raises."""
    cls = None if algorithm is None else type(algorithm_instance(algorithm))
    return build_request(kind, node, target, types_of("m", m), types_of("q", q), cls)


def types_of(channel: str, given: Inputs) -> dict[Any, Any]:
    if not isinstance(given, Mapping):
        raise TypeError(f"{channel}= maps interface names to distributions, as in {channel}={{'out': message}}.")
    types: dict[Any, Any] = {}
    for key, value in given.items():
        label = f"{channel}[{key!r}]"
        if type(value) in SEQUENCES:
            types[key] = [None if each is None else _type(f"{label}[{j}]", each) for j, each in enumerate(value)]
        else:
            types[key] = _type(label, value)
    return types


def _type(label: str, value: object) -> type:
    if isinstance(value, Number | np.ndarray | np.generic | list | tuple):
        raise TypeError(f"{label} is the bare value {value!r}, not a distribution. Wrap it: PointMass({value!r}).")
    if isinstance(value, type):
        raise TypeError(f"{label} is the class {value.__name__}. Pass an instance: {value.__name__}(...).")
    if isinstance(value, NoneType | str | dict | set):
        raise TypeError(f"{label} is {value!r}, not a distribution. Pass one, or leave the key out.")
    if type(value).__module__.startswith("scipy.stats"):
        raise TypeError(f"{label} is a scipy.stats object. Convert it with mprules.distributions.from_scipy.")
    return type(value)


class Plan:
    """How to run the rule that serves calls with these names and types."""

    def __init__(self, kind: Kind, node: object, target: object, m: Inputs, q: Inputs, algorithm: object) -> None:
        self.request, self.k = request_of(kind, node, target, m, q, algorithm)
        found = resolve(self.request)
        self.rule = rule = found.rule
        self.origin = rule.origin
        self.reads = [parameter.read for parameter in rule.parameters]
        given: dict[Channel, Inputs] = {"m": m, "q": q}
        keys = {(channel, canonical_key(rule.spec, key)): key for channel in given for key in given[channel]}
        self._sources = []
        self._observations: list[tuple[bool, Any, int | None, Domain, str]] = []
        self._sized: list[tuple[bool, Any, int | None, str, str]] = []
        for parameter in rule.parameters:
            channel, selector = found.source(parameter.read)
            is_group = selector.form not in (Form.ONE, Form.JOINT)
            self._sources.append((channel == "q", keys[channel, selector.key], parameter if is_group else None))
        for (channel, interface), key in keys.items():
            if isinstance(interface, str):
                self._plan_checks(channel, key, interface, given[channel][key])

    def _plan_checks(self, channel: str, key: object, interface: str, value: Any) -> None:
        domain = self.rule.spec.domain(interface)
        for index, member in _members(value):
            label = f"{channel}[{key!r}]" + ("" if index is None else f"[{index}]")
            if isinstance(member, PointMass) and domain is not domains.real:
                self._observations.append((channel == "q", key, index, domain, f"{label} of {self.rule.spec.name}"))
            if getattr(member, "event_shape", ()):
                self._sized.append((channel == "q", key, index, interface, label))

    def run(self, m: Inputs, q: Inputs, algorithm: object, ctx: Inputs | None, logscales: Inputs | None) -> RuleResult:
        rule, k = self.rule, self.k
        for is_q, key, index, domain, label in self._observations:
            observed = _pick(q if is_q else m, key, index)
            domain.check(observed.value, label, observed.batch_size is not None)
        if len(self._sized) > 1:
            rule.spec.tie_sizes(
                (interface, label, _pick(q if is_q else m, key, index).event_shape)
                for is_q, key, index, interface, label in self._sized
            )
        arguments = []
        for is_q, key, group in self._sources:
            value = q[key] if is_q else m[key]
            arguments.append(value if group is None else group.argument(value, k))
        if not (rule.extras or ctx):
            return RuleResult(rule.function(*arguments), rule, self.request, k, self.reads, arguments, {})
        algorithm = algorithm_instance(rule.spec.algorithm if algorithm is None else algorithm)
        incoming = self._logscales(m, logscales or {}) if "logscales" in rule.extras else None
        keywords = rule.keywords(k, algorithm, Services(ctx), incoming)
        return RuleResult(rule.function(*arguments, **keywords), rule, self.request, k, self.reads, arguments, keywords)

    def _logscales(self, m: Inputs, given: Inputs) -> dict[Any, Any]:
        """Incoming log scales; a message without one counts as normalised."""
        spec = self.rule.spec
        zeros = {canonical_key(spec, key): [0.0] * len(v) if type(v) in SEQUENCES else 0.0 for key, v in m.items()}
        for key in given:
            if canonical_key(spec, key) not in zeros:
                raise ValueError(f"logscales names {key!r}, but m has no such message.")
        return zeros | {canonical_key(spec, key): value for key, value in given.items()}


def _members(value: Any) -> Iterator[tuple[int | None, Any]]:
    return iter(enumerate(value) if type(value) in SEQUENCES else [(None, value)])


def _pick(given: Inputs, key: object, index: int | None) -> Any:
    return given[key] if index is None else given[key][index]
