"""A node at a glance: the best that its rules offer for each kind of inference."""

from typing import Literal, NamedTuple, get_args

from mprules.audit.coverage.completeness import Completeness, FactorisationCoverage, Status
from mprules.audit.coverage.table import Coverage
from mprules.rules.resolve.delivery import mean_field, unfactorised
from mprules.rules.resolve.registry import registry
from mprules.rules.spec.node import Factorisation, NodeSpec

Column = Literal["belief propagation", "mean field", "structured", "free energy"]
COLUMNS: tuple[Column, ...] = get_args(Column)
_BEST_FIRST: tuple[Status, ...] = get_args(Status)


class Offer(NamedTuple):
    """What one factorisation gives under one algorithm."""

    completeness: Completeness
    factorisation: FactorisationCoverage

    @property
    def rank(self) -> int:
        return _BEST_FIRST.index(self.completeness.status)


def offers(coverage: Coverage, column: Column) -> list[Offer]:
    """The best under the node's own algorithm, then the best of all if that is better. None where it does not apply.

    The first three columns are about messages. The free energy is of no use without them, so it needs both.
    """
    found = [
        Offer(each.both if column == "free energy" else each.messages, each)
        for each in coverage.factorisations
        if _belongs(coverage.spec, each.clusters, column)
    ]
    if column == "structured":  # The others run only once known values have reduced them to some other kind.
        found = [offer for offer in found if is_written_for(coverage, offer.factorisation)] or found
    found.sort(key=lambda offer: (offer.rank, not is_written_for(coverage, offer.factorisation), _fewest_known(offer)))
    own = [offer for offer in found if offer.factorisation.algorithm is coverage.algorithms[0]][:1]
    return own + [best for best in found[:1] if not own or best.rank < own[0].rank]


def applies(coverage: Coverage, column: Column) -> bool:
    """Whether the node has factorisations of this kind, listed or not."""
    return not coverage.is_exhaustive or bool(offers(coverage, column))


def node_status(coverage: Coverage) -> Status:
    """Complete if some factorisation is, for messages and free energy, and nothing is wrong or unverified."""
    found = {*map(coverage.status, coverage.rules), *(each.status for each in coverage.checks)}
    if "wrong" in found:
        return "wrong"
    return "unverified" if "unverified" in found else offers(coverage, "free energy")[-1].completeness.status


def has_gap(coverage: Coverage) -> bool:
    return node_status(coverage) not in ("complete", "unchecked")


def is_written_for(coverage: Coverage, found: FactorisationCoverage) -> bool:
    """Whether a rule is written for this factorisation. Declared dependencies hold under all, and do not count."""
    node = coverage.spec.node
    return any(need.rules and not registry.dependencies_for(node, need.target, found.algorithm) for need in found.needs)


def _belongs(spec: NodeSpec, clusters: Factorisation, column: Column) -> bool:
    is_whole = clusters == unfactorised(spec)
    is_split = clusters == mean_field(spec) and not spec.is_deterministic
    kinds = {"belief propagation": is_whole, "mean field": is_split, "structured": not (is_whole or is_split)}
    return kinds.get(column, True)


def _fewest_known(offer: Offer) -> int:
    return min(map(len, offer.completeness.if_known), default=0)
