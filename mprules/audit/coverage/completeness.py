"""For each factorisation of a node, whether its messages and its free energy can be computed."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, islice
from typing import Literal

from mprules.audit.coverage.needs import Known, Need, Needs, Slot
from mprules.rules.resolve.delivery import factorisation_delivering, factorisations, mean_field, unfactorised
from mprules.rules.resolve.point_masses import admits_point_mass, only_point_masses
from mprules.rules.spec.node import Factorisation, NodeSpec
from mprules.rules.spec.rule import Kind, Rule

MOST_FACTORISATIONS = 52
"""Those of five interfaces. Past it: belief propagation, mean field, and those that some rule is written for."""
_MOST_INTERFACES = 6
"""Up to here, every set of interfaces is tried as the known ones."""

Status = Literal["complete", "unchecked", "conditional", "unverified", "wrong", "incomplete"]
"""From best to worst. `unchecked` is complete where verification was skipped."""
Verdicts = Mapping[Rule, str]
"""Each checked rule's `verified`, `unverified` or `wrong`."""


@dataclass(frozen=True)
class Completeness:
    """True when every rule is there, and none of them is wrong or unverified."""

    status: Status
    if_known: tuple[tuple[str, ...], ...] = ()
    """Where rules are missing, the smallest sets of interfaces whose being known makes them needless."""
    rules: tuple[Rule, ...] = ()
    """Those that it rests on; none where it is incomplete."""

    @property
    def complete(self) -> bool:
        return self.status in ("complete", "unchecked")

    def __bool__(self) -> bool:
        return self.complete


@dataclass(frozen=True)
class FactorisationCoverage:
    algorithm: type
    clusters: Factorisation
    messages: Completeness
    free_energy: Completeness
    both: Completeness
    """Messages and free energy at once, as a run that reports its free energy needs them."""
    needs: tuple[Need, ...]

    @property
    def gaps(self) -> list[Need]:
        return [need for need in self.needs if need.status != "covered"]


def has_too_many_factorisations(spec: NodeSpec) -> bool:
    if spec.is_deterministic or spec.factorisation is not None:
        return False
    return len(spec.interfaces) > 5 or len(list(factorisations(spec))) > MOST_FACTORISATIONS


def completeness(spec: NodeSpec, algorithm: type, verdicts: Verdicts) -> Iterator[FactorisationCoverage]:
    needs = Needs(spec, algorithm)
    candidates = _known_sets(needs)
    for clusters in _factorisations(needs):
        slots = list(needs.slots(clusters))
        found = []
        for slot in slots:
            need = needs.need(slot, clusters)
            if need is None or (need.kind, need.target) != slot:
                continue
            useful = [known for known in candidates if not (need.target and known.issuperset(need.target.names))]
            found.append(replace(need, if_known=_in_order(spec, _sufficient(needs, [slot], clusters, useful))))
        messages = [slot for slot in slots if slot[0] is Kind.MESSAGE]
        # A deterministic node with one input has no joint: its share comes from the message towards that input.
        energy = slots[len(messages) :] or messages[1:]
        judged = (_judge(needs, each, clusters, candidates, verdicts) for each in (messages, energy, slots))
        yield FactorisationCoverage(algorithm, clusters, next(judged), next(judged), next(judged), tuple(found))


def _factorisations(needs: Needs) -> list[Factorisation]:
    """From the least factorised to the most."""
    spec = needs.spec
    if has_too_many_factorisations(spec):
        written = (factorisation_delivering(spec, r.kind, r.target, r.accepts, needs.algorithm) for r in needs.rules)
        chosen = dict.fromkeys([unfactorised(spec), mean_field(spec), *filter(None, written)])
        found = list(islice(chosen, MOST_FACTORISATIONS))
    else:
        found = list(factorisations(spec))
    return sorted(found, key=lambda clusters: (clusters == mean_field(spec), len(clusters)))


def _known_sets(needs: Needs) -> list[Known]:
    """The sets of interfaces to try as known values, smallest first. Each leaves something to infer."""
    spec = needs.spec
    names = spec.interfaces
    if len(names) <= _MOST_INTERFACES:
        sets = [frozenset(chosen) for size in range(1, len(names)) for chosen in combinations(names, size)]
    else:
        sets = [frozenset({name}) for name in names]
        for rule in needs.rules:
            possible = [p for p in rule.parameters if admits_point_mass(p.types)]
            required = [p for p in possible if only_point_masses(p.types)]
            swappable = [p for p in possible if p.channel == "q" or p in required]
            sets += [frozenset(p.selector.name for p in chosen) for chosen in (required, swappable, possible)]
    inferred = spec.inputs if spec.is_deterministic else names
    return sorted((known for known in dict.fromkeys(sets) if known and not known.issuperset(inferred)), key=len)


def _judge(
    needs: Needs, slots: Sequence[Slot], clusters: Factorisation, candidates: list[Known], verdicts: Verdicts
) -> Completeness:
    sufficient = _sufficient(needs, slots, clusters, candidates)
    if not sufficient:
        return Completeness("incomplete")
    met = (needs.need(slot, clusters, known) for known in sufficient for slot in slots)
    rules = tuple(dict.fromkeys(rule for need in met if need for rule in needs.callable_rules(need)))
    if_known = _in_order(needs.spec, sufficient)
    found = set(map(verdicts.get, rules))
    applies: dict[Status, bool] = {
        "wrong": "wrong" in found,
        "unverified": "unverified" in found,
        "conditional": bool(if_known),
        "unchecked": None in found,
        "complete": True,
    }
    return Completeness(next(status for status in applies if applies[status]), if_known, rules)


def _sufficient(needs: Needs, slots: Sequence[Slot], clusters: Factorisation, candidates: list[Known]) -> list[Known]:
    """The smallest sets of known interfaces with which every slot has a rule; the empty set, if none need be known."""

    def is_served(slot: Slot, known: Known) -> bool:
        target = slot[1]
        if not needs.may_be_served(slot):
            return target is not None and target.name in known
        need = needs.need(slot, clusters, known)
        return need is None or need.status == "covered"

    if all(is_served(slot, frozenset()) for slot in slots):
        return [frozenset()]
    smallest: list[Known] = []
    for known in candidates:
        if not any(known > found for found in smallest) and all(is_served(slot, known) for slot in slots):
            smallest.append(known)
    return smallest


def _in_order(spec: NodeSpec, sets: list[Known]) -> tuple[tuple[str, ...], ...]:
    return tuple(tuple(name for name in spec.interfaces if name in known) for known in sets if known)
