"""The rules that a node needs under one factorisation, once some of its interfaces are known values."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from mprules.rules.resolve.delivery import deliveries, parts_of
from mprules.rules.resolve.point_masses import (
    admits_point_mass,
    only_point_masses,
    remainder,
    sources,
    split_factorisation,
)
from mprules.rules.resolve.registry import registry
from mprules.rules.resolve.resolution import covers
from mprules.rules.spec.algorithms import lineage
from mprules.rules.spec.node import Factorisation, NodeSpec
from mprules.rules.spec.rule import Kind, Rule, role_of
from mprules.rules.spec.selectors import Form, Read, Selector

Known = frozenset[str]
"""Interfaces that carry point masses: constants and observations."""
Slot = tuple[Kind, Selector | None]


@dataclass(frozen=True)
class Need:
    """A message, joint or energy, the inputs that it gets, and the `rules` that take or refuse those."""

    kind: Kind
    target: Selector | None
    reads: tuple[Read, ...]
    rules: tuple[Rule, ...]
    if_known: tuple[tuple[str, ...], ...] = ()
    """For a need that is not covered, the smallest sets of interfaces whose being known would cover it."""

    @property
    def role(self) -> str:
        return role_of(self.kind, self.target)

    @property
    def status(self) -> Literal["covered", "unsupported", "missing"]:
        if not self.rules:
            return "missing"
        return "unsupported" if all(rule.unsupported for rule in self.rules) else "covered"


class Needs:
    """Works out a node's needs under one algorithm, each once."""

    def __init__(self, spec: NodeSpec, algorithm: type) -> None:
        self.spec, self.algorithm = spec, algorithm
        self.rules = [rule for rule in registry.rules(spec.node) if rule.algorithm in lineage(algorithm)]
        self._by_slot: dict[Slot, list[Rule]] = {}
        for rule in self.rules:
            self._by_slot.setdefault((rule.kind, rule.target), []).append(rule)
        self._found: dict[tuple[Slot, Factorisation, Known], Need] = {}

    def slots(self, factorisation: Factorisation) -> Iterator[Slot]:
        yield from ((Kind.MESSAGE, target) for target in self.spec.targets)
        yield from ((Kind.MARGINAL, cluster) for cluster in factorisation if cluster.form is Form.JOINT)
        if not self.spec.is_deterministic:
            yield Kind.ENERGY, None

    def need(self, slot: Slot, factorisation: Factorisation, known: Known = frozenset()) -> Need | None:
        """The rule that a slot needs once point masses have split off; None if its whole target is known."""
        kind, target = slot
        if target is not None and known.issuperset(target.names):
            return None
        split = split_factorisation(self.spec, factorisation, known)
        if target is None or kind is Kind.MESSAGE:
            return self._look_up(slot, split, known)
        outside = known.difference(target.names)
        whole = self._look_up(slot, split_factorisation(self.spec, factorisation, outside), known)
        rest = remainder(self.spec, [(name, None) for name in target.names if name not in known])
        return whole if whole.rules or rest is None else self._look_up(rest, split, known)

    def callable_rules(self, need: Need) -> list[Rule]:
        """The rules that take a need's inputs, with those written for the case that some are known values."""
        slot = need.kind, need.target
        special = [
            rule
            for rule in self._by_slot.get(slot, ())
            if (known := frozenset(p.selector.name for p in rule.parameters if only_point_masses(p.types)))
            and rule in self._takers(slot, need.reads, known)
        ]
        return [rule for rule in (*need.rules, *special) if not rule.unsupported]

    def may_be_served(self, slot: Slot) -> bool:
        """False for a slot that no choice of known values can help."""
        return slot[0] is Kind.MARGINAL or slot in self._by_slot

    def _look_up(self, slot: Slot, factorisation: Factorisation, known: Known) -> Need:
        if (key := (slot, factorisation, known)) not in self._found:
            options = deliveries(self.spec, *slot, factorisation, self.algorithm)
            needs = [Need(*slot, reads, self._takers(slot, reads, known)) for reads in reversed(options)]
            self._found[key] = min(needs, key=lambda need: (need.status != "covered", not need.rules))
        return self._found[key]

    def _takers(self, slot: Slot, reads: tuple[Read, ...], known: Known) -> tuple[Rule, ...]:
        parts = parts_of(reads, slot[1])
        takers = [rule for rule in self._by_slot.get(slot, ()) if _takes(rule, parts, known)]
        order = lineage(self.algorithm)
        return tuple(
            rule
            for rule in takers
            if not any(
                order.index(other.algorithm) < order.index(rule.algorithm) and covers(other, rule) for other in takers
            )
        )


def _takes(rule: Rule, parts: frozenset[Read], known: Known) -> bool:
    """Whether the rule takes point masses, on either channel, where `known`, and some other family elsewhere."""

    def is_known(read: Read) -> bool:
        return known.issuperset(read.selector.names)

    if len(rule.accepts) != len(parts) or sources(rule, parts, is_known) is None:
        return False
    return all(
        admits_point_mass(accepted) if is_known(read) else not only_point_masses(accepted)
        for read, accepted in rule.accepts.items()
    )
