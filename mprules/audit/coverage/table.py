"""A node's rules by target and algorithm, with their verdicts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import TYPE_CHECKING, NamedTuple

from mprules.audit.catalogue import selection
from mprules.audit.checking import Audit, Progress
from mprules.audit.coverage.completeness import FactorisationCoverage, completeness, has_too_many_factorisations
from mprules.audit.coverage.needs import Needs
from mprules.audit.loading.targets import Scope
from mprules.audit.mathematics.subjects import Assessment, Subject, subjects_of
from mprules.rules.display import Displayable
from mprules.rules.resolve.delivery import unfactorised
from mprules.rules.resolve.registry import nodespec, registry
from mprules.rules.spec.node import NodeSpec
from mprules.rules.spec.rule import Kind, Rule, role_of
from mprules.rules.spec.selectors import Selector

if TYPE_CHECKING:
    from mprules.audit.verification import Verdict


@dataclass(frozen=True)
class Row:
    """The rules for one message, joint or energy, under every algorithm."""

    kind: Kind
    target: Selector | None
    rules: tuple[Rule, ...]

    @property
    def role(self) -> str:
        return role_of(self.kind, self.target)

    def declared(self, algorithm: type) -> list[Rule]:
        return [rule for rule in self.rules if rule.algorithm is algorithm]

    def inherited(self, algorithm: type) -> list[Rule]:
        return [rule for rule in self.rules if rule.algorithm in algorithm.__mro__[1:]]


class Checked(NamedTuple):
    """A family, operation, definition or initial message, and what was found unless verification was skipped."""

    subject: Subject
    assessment: Assessment | None

    @property
    def status(self) -> str:
        return self.assessment.status if self.assessment else "unchecked"


@dataclass(frozen=True, repr=False)
class Coverage(Displayable):
    """What a node's rules cover: `rows` by target, and `factorisations` by algorithm and factorisation."""

    _renderer = "mprules.render.coverage.node"

    spec: NodeSpec
    algorithms: tuple[type, ...]
    """The node's own first."""
    rows: tuple[Row, ...]
    factorisations: tuple[FactorisationCoverage, ...]
    is_exhaustive: bool
    """False for a node with too many factorisations to list them all."""
    verdicts: Mapping[Rule, "Verdict"]
    """Empty where verification was skipped; a rule declared unsupported has none."""
    checks: tuple[Checked, ...]
    """Of its definition and its initial messages."""

    @property
    def rules(self) -> list[Rule]:
        return [rule for row in self.rows for rule in row.rules]

    def status(self, rule: Rule) -> str:
        """`verified`, `wrong`, `unverified`, `unsupported`, or `unchecked` where verification was skipped."""
        if rule.unsupported:
            return "unsupported"
        return self.verdicts[rule].status if rule in self.verdicts else "unchecked"

    def is_fragile(self, rule: Rule) -> bool:
        """Whether a verified rule fails numerically on ordinary data."""
        return self.status(rule) == "verified" and bool(self.verdicts[rule].findings)


@dataclass(frozen=True)
class CoverageReport:
    """The coverage of some nodes, by name, and the checks of their own and their package's mathematics."""

    nodes: Sequence[Coverage]
    checks: Sequence[Checked]


def rule_coverage(node: object, *, static: bool = False, seed: int = 0) -> Coverage:
    """A node's rules by target and algorithm, and what each factorisation lacks. `static` skips the verdicts."""
    return coverage_of(Scope([nodespec(node)]), static=static, seed=seed).nodes[0]


def coverage_of(
    scope: Scope,
    *,
    static: bool = False,
    seed: int = 0,
    time_limit: float | None = None,
    progress: Progress | None = None,
) -> CoverageReport:
    """The verdicts are those of `mprules check`, with nothing left out or suppressed."""
    specs = sorted(scope.subjects, key=lambda spec: (spec.name.casefold(), spec.origin.module))
    rules = [rule for spec in specs for rule in registry.rules(spec.node) if not rule.unsupported]
    subjects = subjects_of(scope)
    audit = Audit(selection(None, ()), static=static, seed=seed, time_limit=time_limit)
    checks = [Checked(*pair) for pair in zip_longest(subjects, audit.assess(subjects))]
    checks = [each for each in checks if each.status != "inapplicable"]
    verdicts = dict(zip(rules, audit.verify(rules, progress=progress), strict=not static))
    return CoverageReport([_coverage(spec, verdicts, checks) for spec in specs], checks)


def _coverage(spec: NodeSpec, verdicts: Mapping[Rule, "Verdict"], checks: list[Checked]) -> Coverage:
    # Neither order depends on the order of imports, so a published table changes only when the rules do.
    rules = sorted(registry.rules(spec.node), key=lambda rule: (rule.origin.module, rule.line))
    others = {each.algorithm for each in rules} | {each.algorithm for each in registry.dependencies(spec.node)}
    algorithms = tuple(dict.fromkeys([spec.algorithm_type, *sorted(others, key=lambda cls: cls.__name__)]))
    always = Needs(spec, spec.algorithm_type).slots(spec.factorisation or unfactorised(spec))
    slots = sorted(dict.fromkeys([*always, *((r.kind, r.target) for r in rules)]), key=lambda s: list(Kind).index(s[0]))
    rows = tuple(Row(*slot, tuple(rule for rule in rules if (rule.kind, rule.target) == slot)) for slot in slots)
    own = {rule: verdicts[rule] for rule in rules if rule in verdicts}
    statuses = {rule: verdict.status for rule, verdict in own.items()}
    factorisations = tuple(found for algorithm in algorithms for found in completeness(spec, algorithm, statuses))
    own_checks = tuple(each for each in checks if each.subject.item is spec)
    return Coverage(spec, algorithms, rows, factorisations, not has_too_many_factorisations(spec), own, own_checks)
