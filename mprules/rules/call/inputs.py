"""A call's inputs: a distribution, or a group's members, for each channel and key."""

from collections.abc import Iterable, Mapping
from typing import Any

from mprules.distributions import FactorizedCluster
from mprules.rules.resolve.request import GivenTypes
from mprules.rules.spec.group import Group
from mprules.rules.spec.selectors import Channel, Key, split_member

Input = tuple[Channel, Key]
SEQUENCES = frozenset({list, tuple, Group})
"""The classes in which a group's members may come."""


def on_channel(wanted: Channel, given: Iterable[tuple[Input, Any]]) -> dict[Key, Any]:
    return {key: value for (channel, key), value in given if channel == wanted}


def types_of(given: Mapping[Key, Any]) -> GivenTypes:
    return {
        key: [None if each is None else type(each) for each in value] if type(value) in SEQUENCES else type(value)
        for key, value in given.items()
    }


def as_blocks(given: Mapping[Input, object]) -> dict[Input, object]:
    """The inputs with each factorised cluster's blocks in its place."""
    found: dict[Input, object] = {}
    for (channel, key), value in given.items():
        blocks = _blocks(value) if channel == "q" and isinstance(value, FactorizedCluster) else None
        found |= blocks or {(channel, key): value}
    return found


def _blocks(cluster: FactorizedCluster) -> dict[Input, object] | None:
    """None if a block joins only some members of a group, since no selector can name that block."""
    found: dict[Input, object] = {}
    groups: dict[str, dict[int, object]] = {}
    named: list[str] = []
    for labels, block in cluster.blocks.items():
        name, index = split_member(labels[0])
        if len(labels) == 1 and index is not None:
            groups.setdefault(name, {})[index] = block
        else:
            names = tuple(dict.fromkeys(split_member(label)[0] for label in labels))
            found["q", names if len(labels) > 1 else name] = block
            named += names
    for name, members in groups.items():
        found["q", name] = Group(map(members.get, range(max(members) + 1)))
    return found if len({*named, *groups}) == len(named) + len(groups) else None
