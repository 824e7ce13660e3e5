"""Finding the one rule that serves a request."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from mprules.rules.resolve.point_masses import Split, only_point_masses, source_of, sources
from mprules.rules.resolve.registry import registry
from mprules.rules.resolve.request import GivenTypes, Request
from mprules.rules.spec.algorithms import lineage
from mprules.rules.spec.rule import Rule
from mprules.rules.spec.selectors import Form, Read, Selector
from mprules.rules.spec.type_relations import all_accepted


class Match(NamedTuple):
    """A rule that serves a request, and the request's input that feeds each of the rule's reads."""

    rule: Rule
    sources: Mapping[Read, Read]


class AmbiguousRuleError(LookupError):
    """Several `rules` serve `request`, and none is more specific than the rest."""

    def __init__(self, request: Request, rules: list[Rule]) -> None:
        super().__init__(request, rules)
        self.request = request
        self.rules = rules

    def __str__(self) -> str:
        first, second = self.rules[:2]
        duplicate = covers(first, second) and covers(second, first)
        lines = [f"{'Duplicate rules' if duplicate else 'Ambiguous rules'} serve the {self.request}:"]
        for rule in sorted(self.rules, key=lambda rule: (rule.file, rule.line)):
            signature = ", ".join(f"{p.name}: {p.annotation}" for p in rule.parameters)
            lines.append(f"  {rule.location}: {rule.name}({signature})")
        fix = "Remove one" if duplicate else "Narrow one's annotations, add a rule for exactly these types"
        return "\n".join([*lines, f"{fix}, or move one to an algorithm of its own."])


def covers(general: Rule, specific: Rule) -> bool:
    """Whether `general` accepts all that `specific` does, on the inputs that both read."""
    shared = general.accepts.keys() & specific.accepts.keys()
    return all(all_accepted(specific.accepts[read], general.accepts[read]) for read in shared)


def match(rule: Rule, request: Request) -> Match | None:
    """How `rule` takes the request's inputs, if it does. Node, target and algorithm are not compared."""
    given = request.inputs
    for read, accepted in rule.accepts.items():
        if not all_accepted(given.get(read) or given.get(source_of(rule, read, given), ()), accepted):
            return None
    feeds = sources(rule, given, lambda read: only_point_masses(given[read]))
    if feeds is None or any(given[unread] for unread in given.keys() - feeds.values()):
        return None
    return Match(rule, feeds)


def best_matches(request: Request) -> list[Match]:
    """The winners: one, none, or several that tie. A rule declared unsupported can win."""
    spec = request.spec
    if spec is None:
        return []
    rules = registry.rules_for(spec.node, request.kind, request.target)

    def preference(found: Match) -> tuple[int, int, list[int]]:
        """Lowest first: the fewest swaps, then the fewest marginals, then interface order."""
        names = {read.selector.name for read, source in found.sources.items() if read != source}
        swapped = sorted(map(spec.interfaces.index, names))
        return len(swapped), sum(p.channel == "q" for p in found.rule.parameters) if swapped else 0, swapped

    for algorithm in lineage(request.algorithm):
        matches = [found for rule in rules if rule.algorithm is algorithm and (found := match(rule, request))]
        if len(matches) == 1:
            return matches
        if matches:
            best = min(map(preference, matches))
            matches = [found for found in matches if preference(found) == best]
            return [
                found
                for found in matches
                if not any(covers(found.rule, other.rule) and not covers(other.rule, found.rule) for other in matches)
            ]
    return []


def _matches_on_own_members(request: Request) -> list[Match]:
    """Towards a member of matched groups, a rule may read the marginals of the members at that index alone."""
    spec, target = request.spec, request.target
    if spec is None or target is None or target.form is not Form.OWN:
        return []
    matched = spec.matched_with(target.name)
    others = {Read("q", Selector((name,), Form.OTHERS)) for name in matched}
    inputs = {read: types for read, types in request.inputs.items() if read not in others}
    return best_matches(replace(request, inputs=inputs)) if len(matched) > 1 else []


def resolve(request: Request) -> Match | None:
    """The rule that serves the request; None if there is none, or if the winner is declared unsupported."""
    winners = best_matches(request) or _matches_on_own_members(request)
    if len(winners) > 1:
        raise AmbiguousRuleError(request, [found.rule for found in winners])
    return winners[0] if winners and not winners[0].rule.unsupported else None


def split_of(request: Request, m: GivenTypes) -> Split | None:
    """How a joint's point masses split off, unless a rule takes it whole or refuses it."""
    return None if best_matches(request) else Split.of(request, m)
