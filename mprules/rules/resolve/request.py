"""A `Request` for a rule, and how it is built from a caller's names and types."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from mprules._text import name_of
from mprules.rules.errors import Malformed
from mprules.rules.resolve.registry import registry
from mprules.rules.spec.algorithms import DefaultAlgorithm
from mprules.rules.spec.node import NodeSpec
from mprules.rules.spec.rule import Kind, role_of
from mprules.rules.spec.selectors import Channel, Form, Key, Read, Selector, parse_selector, split_member
from mprules.rules.spec.type_relations import union

GivenTypes = Mapping[Any, type | Sequence[type | None]]
"""By key, the class of an input, or of each member of a group with None for one left out."""


@dataclass(frozen=True)
class Request:
    """A lookup. Its node may be undeclared and its names unknown: the report of a failure explains those too.

    `inputs` holds the classes that arrive on each part (see `Read.parts`): one class, or those of a group's members.
    A part with no classes has no members, and a rule need not read it.
    """

    kind: Kind
    node: Any
    target: Selector | None
    algorithm: type
    inputs: Mapping[Read, frozenset[type]]
    k: int | None = None
    """The target's index in its group, where one is known. It has no bearing on the choice of rule."""

    @property
    def spec(self) -> NodeSpec | None:
        return registry.find_node(self.node)

    @property
    def role(self) -> str:
        return role_of(self.kind, self.target)

    @property
    def given(self) -> str:
        """The inputs and their classes, in words."""
        return ", ".join(f"{read}: {union(types)}" for read, types in self.inputs.items() if types) or "no inputs"

    def __str__(self) -> str:
        return f"{self.role} of {name_of(self.node)} under {self.algorithm.__name__}, given {self.given}"


def canonical_key(spec: NodeSpec | None, key: object) -> Key:
    """A key of `m` or `q` with its aliases resolved."""
    if isinstance(key, str):
        name = key.removesuffix("...")
        return spec.canonical(name) if spec else name
    if isinstance(key, tuple | list) and key and all(isinstance(name, str) for name in key):
        return tuple(spec.canonical(name) if spec else name for name in key)
    raise TypeError(f"{key!r} names no input: use an interface's name, or a tuple of names for a joint.")


def call_target(spec: NodeSpec | None, kind: Kind, written: object) -> tuple[Selector | None, int | None]:
    """A call's target and the index in it: `'in[1]'` is the selector `in[k]` with k = 1."""
    if kind is Kind.ENERGY:
        return None, None
    if kind is Kind.MARGINAL:
        names = canonical_key(spec, written)
        return Selector((names,) if isinstance(names, str) else names, Form.JOINT), None
    if not isinstance(written, str):
        raise TypeError(f"A message's target is a name such as 'out' or 'in[0]', not {written!r}.")
    name, k = split_member(written)
    try:
        name = parse_selector(name).name
    except Malformed:
        raise ValueError(f"{written!r} is no target: write a name such as 'out' or 'in[0]'.") from None
    if spec is not None and (name := spec.canonical(name)) in spec.interfaces:
        if name in spec.groups and k is None:
            raise ValueError(f"{name!r} is a group of {spec.name}: aim at one member by its index, as in '{name}[0]'.")
        if name not in spec.groups and name != spec.canonical(written):
            raise ValueError(f"{name!r} is not a group of {spec.name}: write the target as {name!r}.")
    return Selector((name,), Form.ONE if k is None else Form.OWN), k


def build_request(
    kind: Kind, node: object, target: object, m: GivenTypes, q: GivenTypes, algorithm: type | None = None
) -> Request:
    """The request that a call with inputs of these classes makes."""
    spec = registry.find_node(node)
    selector, k = call_target(spec, kind, target)
    inputs: dict[Read, frozenset[type]] = {}
    lengths: dict[str, int] = {}
    channels: dict[Channel, GivenTypes] = {"m": m, "q": q}
    for channel, given in channels.items():
        keys = [canonical_key(spec, key) for key in given]
        for key, types in zip(keys, given.values(), strict=True):
            label = f"{channel}[{key!r}]"
            if keys.count(key) > 1:
                raise ValueError(f"{label} is given twice, under two of its names. Remove one.")
            if isinstance(types, type):
                if spec and key in spec.groups:
                    raise TypeError(f"{label} is a group of {spec.name}: pass a list with an entry for each member.")
                read = Read(channel, Selector((key,)) if isinstance(key, str) else Selector(key, Form.JOINT))
                inputs[read] = frozenset({types})
                continue
            if not isinstance(key, str) or (spec and key in spec.interfaces and key not in spec.groups):
                raise TypeError(f"{label} is not a group: pass one distribution, or PointMass([...]) for a vector.")
            lengths[key] = len(types)
            if spec:
                spec.check_group_lengths(lengths)
            indexed = selector is not None and (spec is None or key in spec.matched_with(selector.name))
            inputs |= _group_parts(Read(channel, Selector((key,), Form.ALL)), types, selector, k if indexed else None)
    algorithm = algorithm or (spec.algorithm_type if spec else DefaultAlgorithm)
    return Request(kind, spec.node if spec else node, selector, algorithm, inputs, k)


def _group_parts(
    read: Read, members: Sequence[type | None], target: Selector | None, k: int | None
) -> dict[Read, frozenset[type]]:
    name = read.selector.name
    label = f"{read.channel}[{name!r}]"
    if k is not None and not 0 <= k < len(members):
        raise IndexError(
            f"The target's index {k} is outside {label}, which has {len(members)} members. "
            "Indices start at 0, and the list holds every member, with None in the target's place."
        )
    others = [cls for j, cls in enumerate(members) if j != k]
    present = frozenset(cls for cls in others if cls is not None)
    if None in others and (present or k is None or members[k] is None):
        gap = next(j for j, cls in enumerate(members) if cls is None and j != k)
        allowed = "Give every member." if k is None else f"Leave out member {k} alone, the target's, or all but it."
        raise ValueError(f"{label} has None for member {gap}. {allowed}")
    if k is None:
        return dict.fromkeys(read.parts(target), present)
    own_part, others_part = read.parts(target)
    parts = {} if (own := members[k]) is None else {own_part: frozenset({own})}
    return parts if None in others else parts | {others_part: present}
