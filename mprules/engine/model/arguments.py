"""Binding the arguments of `g.add` and `g.factor` to a node's interfaces."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

from mprules._text import listing, suggestion
from mprules.engine.model.variables import Slot, Variable
from mprules.rules.spec.node import NodeSpec


def bind(
    spec: NodeSpec, interfaces: Sequence[str], positional: Sequence[object], named: Mapping[str, object]
) -> tuple[tuple[Slot, ...], list[object]]:
    """All the node's slots, and the argument for each slot of `interfaces`. A mistake raises `ValueError`."""
    if len(positional) > len(interfaces):
        if not interfaces or interfaces[-1] not in spec.groups:
            raise ValueError(f"{spec.name} takes {listing(interfaces)}, but got {len(positional)} arguments.")
        positional = [*positional[: len(interfaces) - 1], positional[len(interfaces) - 1 :]]
    given = dict(zip(interfaces, positional, strict=False))
    for key, argument in named.items():
        name = key if key in interfaces else spec.canonical(key)
        if name not in interfaces:
            hint = "Pass an observation as observed=." if name == spec.output else suggestion(key, interfaces)
            raise ValueError(f"{spec.name} has no input {key!r}. {hint}")
        if name in given:
            raise ValueError(f"{spec.name}'s {name!r} is given twice.")
        given[name] = argument
    if len(given) < len(interfaces):
        raise ValueError(f"{spec.name} also needs {listing(name for name in interfaces if name not in given)}.")
    if not spec.groups:
        return slots_of(spec, ()), [given[name] for name in interfaces]
    arguments: list[object] = []
    lengths = {}
    for name in interfaces:
        members = _members(spec, name, given[name]) if name in spec.groups else [given[name]]
        arguments += members
        if name in spec.groups:
            lengths[name] = len(members)
    spec.check_group_lengths(lengths)
    return slots_of(spec, tuple(lengths.values())), arguments


def _members(spec: NodeSpec, name: str, argument: object) -> list[object]:
    if isinstance(argument, Variable | str | Mapping | set) or not isinstance(argument, Iterable):
        raise ValueError(f"{spec.name}'s {name!r} is a group: pass a list of its members, not {argument!r:.80}.")
    return list(argument)


@lru_cache(maxsize=256)
def slots_of(spec: NodeSpec, lengths: tuple[int, ...]) -> tuple[Slot, ...]:
    """The node's slots when its groups, in order, have these lengths."""
    remaining = iter(lengths)
    return tuple(
        (name, index)
        for name in spec.interfaces
        for index in (range(next(remaining)) if name in spec.groups else [None])
    )
