"""The checks on a direct call's arguments, which the engine makes where values enter a model instead."""

from collections.abc import Iterator, Mapping
from numbers import Number
from types import NoneType
from typing import Any

import numpy as np

from mprules._text import member_label
from mprules.distributions import FactorizedCluster, PointMass, domains
from mprules.distributions.domains import Domain
from mprules.rules.call.binding import NO_CONTEXT, Context, bind
from mprules.rules.call.inputs import SEQUENCES, Input, as_blocks
from mprules.rules.call.rule_result import RuleResult
from mprules.rules.resolve.registry import nodespec
from mprules.rules.resolve.request import canonical_key
from mprules.rules.spec.algorithms import algorithm_instance
from mprules.rules.spec.rule import Kind
from mprules.rules.spec.selectors import Key
from mprules.rules.spec.services import Services

Inputs = Mapping[Any, Any]


class CheckedCall:
    """A binding for these names and types, with the checks that each call's values must pass."""

    def __init__(self, kind: Kind, node: object, target: object, m: Inputs, q: Inputs, algorithm: object) -> None:
        cls = None if algorithm is None else type(algorithm_instance(algorithm))
        for channel, inputs in (("m", m), ("q", q)):
            if not isinstance(inputs, Mapping):
                raise TypeError(
                    f"{channel}= maps interface names to distributions, as in {channel}={{'out': message}}."
                )
        given: dict[Input, object] = {("m", key): m[key] for key in m} | {("q", key): q[key] for key in q}
        for _, index, _, label, value in _members(given):
            if value is not None or index is None:
                _require_distribution(label, value)
        self.binding = bind(kind, node, target, given, cls)
        rule, self._k, self._spec = self.binding.rule, self.binding.request.k, nodespec(node)
        self.origin, self._extras = (rule or self._spec).origin, rule.extras if rule else ()
        self._with_clusters = list(given) if FactorizedCluster in map(type, q.values()) else None
        self._observations: list[tuple[int, int | None, Domain, str]] = []
        self._sized: list[tuple[int, int | None, str, str]] = []
        for position, index, key, label, value in _members(as_blocks(given)):
            if isinstance(interface := canonical_key(self._spec, key), str):
                if isinstance(value, PointMass) and (domain := self._spec.domain(interface)) is not domains.real:
                    self._observations.append((position, index, domain, f"{label} of {self._spec.name}"))
                if getattr(value, "event_shape", ()):
                    self._sized.append((position, index, interface, label))

    def run(self, m: Inputs, q: Inputs, algorithm: object, ctx: Inputs | None, logscales: Inputs | None) -> RuleResult:
        checked = values = [*m.values()] if m else []
        if q:
            values += q.values()
            if self._with_clusters:
                checked = [*as_blocks(dict(zip(self._with_clusters, values, strict=True))).values()]
        for position, index, domain, label in self._observations:
            observed = checked[position] if index is None else checked[position][index]
            domain.check(observed.value, label, observed.batch_size is not None)
        if len(self._sized) > 1:
            self._spec.tie_sizes(
                (interface, label, (checked[position] if index is None else checked[position][index]).event_shape)
                for position, index, interface, label in self._sized
            )
        if not (self._extras or ctx):
            return self.binding.call(values, self._k, NO_CONTEXT)
        algorithm = algorithm_instance(self._spec.algorithm if algorithm is None else algorithm)
        incoming = self._logscales(m, logscales) if logscales and "logscales" in self._extras else {}
        return self.binding.call(values, self._k, Context(algorithm, Services(ctx), incoming))

    def _logscales(self, m: Inputs, given: Inputs) -> dict[Key, object]:
        messages = {canonical_key(self._spec, key) for key in m}
        for key in given:
            if canonical_key(self._spec, key) not in messages:
                raise ValueError(f"logscales names {key!r}, but m has no such message.")
        return {canonical_key(self._spec, key): value for key, value in given.items()}


def _members(given: Mapping[Input, Any]) -> Iterator[tuple[int, int | None, Key, str, object]]:
    """Each distribution: its input's position, its index if in a group, its key, its label, and itself."""
    for position, ((channel, key), value) in enumerate(given.items()):
        for index, member in enumerate(value) if type(value) in SEQUENCES else [(None, value)]:
            yield position, index, key, member_label(f"{channel}[{key!r}]", index), member


def _require_distribution(label: str, value: object) -> None:
    if isinstance(value, Number | np.ndarray | np.generic | list | tuple):
        raise TypeError(f"{label} is the bare value {value!r}, not a distribution. Wrap it: PointMass({value!r}).")
    if isinstance(value, type):
        raise TypeError(f"{label} is the class {value.__name__}. Pass an instance: {value.__name__}(...).")
    if isinstance(value, NoneType | str | dict | set):
        raise TypeError(f"{label} is {value!r}, not a distribution. Pass one, or leave the key out.")
    if type(value).__module__.startswith("scipy.stats"):
        raise TypeError(f"{label} is a scipy.stats object. Convert it with mprules.distributions.from_scipy.")
