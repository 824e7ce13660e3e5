"""A node's rules by target and algorithm, with their verdicts."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from mprules.audit.coverage.completeness import FactorisationCoverage, completeness, has_too_many_factorisations
from mprules.audit.coverage.needs import Needs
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


@dataclass(frozen=True, repr=False)
class Coverage(Displayable):
    """What a node's rules cover: `rows` by target, and `factorisations` by algorithm and factorisation."""

    _renderer = "mprules.render.coverage_cards"

    spec: NodeSpec
    algorithms: tuple[type, ...]
    """The node's own first."""
    rows: tuple[Row, ...]
    factorisations: tuple[FactorisationCoverage, ...]
    is_exhaustive: bool
    """False for a node with too many factorisations to list them all."""
    verdicts: Mapping[Rule, "Verdict"]
    """Empty where verification was skipped; a rule declared unsupported has none."""

    @property
    def rules(self) -> list[Rule]:
        return [rule for row in self.rows for rule in row.rules]

    def status(self, rule: Rule) -> str:
        """`verified`, `wrong`, `unverified`, `unsupported`, or `unchecked` where verification was skipped."""
        if rule.unsupported:
            return "unsupported"
        return self.verdicts[rule].status if rule in self.verdicts else "unchecked"


def rule_coverage(node: object, *, static: bool = False, seed: int = 0) -> Coverage:
    """A node's rules by target and algorithm, and what each factorisation lacks. `static` skips the verdicts."""
    return coverage_of([nodespec(node)], static=static, seed=seed)[0]


def coverage_of(
    specs: Iterable[NodeSpec],
    *,
    static: bool = False,
    seed: int = 0,
    time_limit: float | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> list[Coverage]:
    """The coverage of several nodes, by name; their rules are verified in one run."""
    specs = sorted(specs, key=lambda spec: (spec.name.casefold(), spec.origin.module))
    rules = [rule for spec in specs for rule in registry.rules(spec.node) if not rule.unsupported]
    verdicts: list[Verdict] = []
    if rules and not static:
        from mprules.audit.verification import TIME_LIMIT, verify_rules

        verdicts = verify_rules(rules, seed=seed, time_limit=time_limit or TIME_LIMIT, progress=progress)
    by_rule = dict(zip(rules, verdicts, strict=False))
    return [_coverage(spec, by_rule) for spec in specs]


def _coverage(spec: NodeSpec, verdicts: Mapping[Rule, "Verdict"]) -> Coverage:
    # Neither order depends on the order of imports, so a published table changes only when the rules do.
    rules = sorted(registry.rules(spec.node), key=lambda rule: (rule.origin.module, rule.line))
    others = {each.algorithm for each in rules} | {each.algorithm for each in registry.dependencies(spec.node)}
    algorithms = tuple(dict.fromkeys([spec.algorithm_type, *sorted(others, key=lambda cls: cls.__name__)]))
    always = Needs(spec, spec.algorithm_type).slots(spec.factorisation or unfactorised(spec))
    slots = sorted(dict.fromkeys([*always, *((r.kind, r.target) for r in rules)]), key=lambda s: list(Kind).index(s[0]))
    rows = tuple(Row(*slot, tuple(rule for rule in rules if (rule.kind, rule.target) == slot)) for slot in slots)
    factorisations = tuple(found for algorithm in algorithms for found in completeness(spec, algorithm))
    own = {rule: verdicts[rule] for rule in rules if rule in verdicts}
    return Coverage(spec, algorithms, rows, factorisations, not has_too_many_factorisations(spec), own)
