"""Running every check over some targets."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from mprules.audit.catalogue import checks, selection
from mprules.audit.clock import TIME_LIMIT
from mprules.audit.errors import AuditError
from mprules.audit.issues import Approximation, Place, Report, RuleIssue, issue
from mprules.audit.loading.targets import Scope, load_targets
from mprules.audit.mathematics.subjects import UNNORMALISED_NODE, Assessment, Subject, subjects_of, subjects_of_nodes
from mprules.audit.static.ambiguity import check_ties
from mprules.audit.static.operation_ties import check_operations
from mprules.audit.static.reachability import check_reachable
from mprules.audit.suppressions import Suppressions
from mprules.rules.spec.node import NodeSpec
from mprules.rules.spec.rule import Rule

if TYPE_CHECKING:
    from mprules.audit.verification import Verdict

Progress = Callable[[int, int], None]
_FROM_DEFINITION = ("wrong-result", "wrong-logscale", "poor-approximation")
"""The faults that a rule has only if its node's definition is right."""

_SUPPRESS = "write `# mprules: ignore[unverified-rule] the reason` above the rule."


def check_rules(
    *targets: object,
    static: bool = False,
    select: Iterable[str] | None = None,
    ignore: Iterable[str] = (),
    seed: int = 0,
    time_limit: float | None = None,
) -> list[RuleIssue]:
    """The issues in what the targets declare, in order of file and line; none when all is well.

    Args:
        targets: Modules, import names, files, folders or nodes. A package covers its submodules.
        static: Skip the numerical verification of rules.
        select: The checks to run, by name, code or the start of a code. All by default.
        ignore: The checks to leave out.
        seed: Seeds the inputs on which the rules are verified.
        time_limit: The seconds after which one call of a rule or definition counts as a hang.

    Raises:
        AuditError: A target cannot be imported or declares nothing, or a check is unknown.
    """
    flat = [each for target in targets for each in (target if isinstance(target, list | tuple) else [target])]
    if not flat:
        raise AuditError("check_rules needs a target: a module, an import name, a path or a node.")
    audit = Audit(selection(select, ignore), static=static, seed=seed, time_limit=time_limit)
    return audit.run(load_targets(flat, time_limit=time_limit)).issues


class Audit:
    """One run of the `selected` checks. `run` does it all; the pytest plugin takes the steps one by one."""

    def __init__(
        self, selected: frozenset[str], *, static: bool = False, seed: int = 0, time_limit: float | None = None
    ) -> None:
        if not isinstance(seed, int) or seed < 0:
            raise AuditError(f"The seed is {seed!r}, but must be a whole number, 0 or more.")
        if time_limit is not None and not 0 < time_limit < float("inf"):
            raise AuditError(f"The time limit is {time_limit!r}, but must be a positive number of seconds.")
        numerical = {name for name in selected if checks()[name].group == "mathematics"}
        self.static = static or not numerical
        self._selected = selected - numerical if static else selected
        if not self._selected:
            raise AuditError("No check is left to run: each is unselected, ignored or skipped as not static.")
        self._seed, self._time_limit = seed, time_limit
        self._suppressions = Suppressions()
        self._silenced: set[RuleIssue] = set()
        self._assessed: dict[tuple[str, object], Assessment] = {}

    def run(self, scope: Scope, *, jobs: int | None = None, progress: Progress | None = None) -> Report:
        rules = [rule for rule in scope.rules if not rule.unsupported]
        unreachable = {rule: found for rule in rules if (found := self.reachability(rule))}
        issues = self.structure(scope) + [each for found in unreachable.values() for each in found]
        subjects = [] if self.static else subjects_of(scope)
        assessed = list(zip(subjects, self.assess(subjects, jobs=jobs), strict=True))
        issues += [each for pair in assessed for each in self.issues_in(*pair)]
        # An unreachable rule has no defined result, so it is not verified.
        verdicts = self.verify([rule for rule in rules if rule not in unreachable], jobs=jobs, progress=progress)
        issues += [each for verdict in verdicts for each in self.issues_of(verdict)]
        # A rule that hangs would hang the trial run too.
        if not any(each.check == "timeout" for each in issues):
            issues += self.models(scope)
        files = dict.fromkeys(file for module in scope.modules if (file := getattr(module, "__file__", None)))
        issues += self._reported(list(self._suppressions.faults(files, self._selected)))
        statuses = [verdict.status for verdict in verdicts]
        ordered = sorted(dict.fromkeys(issues), key=lambda each: (each.file, each.line, each.code))
        counts = statuses.count("verified"), statuses.count("wrong"), len(self._silenced)
        return Report(
            ordered,
            len(rules),
            *counts,
            static=self.static,
            mathematics=[(subject.kind, found.status) for subject, found in assessed if found.status != "inapplicable"],
            approximations=_approximations(verdicts),
        )

    def structure(self, scope: Scope) -> list[RuleIssue]:
        """The issues of the declarations and their tables."""
        malformed = [issue(problem.check, problem, problem.message, problem.hint) for problem in scope.problems]
        undefined = [_no_definition(spec) for spec in scope.nodes if not spec.has_definition]
        ties = [*check_ties(scope.rules), *check_operations(scope.entries)]
        return self._reported([*malformed, *undefined, *ties, *scope.unreached])

    def models(self, scope: Scope) -> list[RuleIssue]:
        if not scope.models or not any(checks()[name].group == "models" for name in self._selected):
            return []
        from mprules.audit.verification.model_trials import try_models

        return self._reported(try_models(scope.models, self._seed, self._time_limit or TIME_LIMIT))

    def reachability(self, rule: Rule) -> list[RuleIssue]:
        return self._reported(filter(None, [check_reachable(rule)]))

    def verify(
        self, rules: Sequence[Rule], *, jobs: int | None = None, progress: Progress | None = None
    ) -> "list[Verdict]":
        if self.static or not rules:
            return []
        from mprules.audit.verification import verify_rules

        time_limit = self._time_limit or TIME_LIMIT
        verdicts = verify_rules(rules, seed=self._seed, time_limit=time_limit, jobs=jobs, progress=progress)
        nodes = [each for each in subjects_of_nodes({rule.spec: None for rule in rules}) if each.kind == "definition"]
        assessed = zip(nodes, self.assess(nodes, jobs=jobs), strict=True)
        faulty = {node.item for node, found in assessed if found.status == "wrong" and self.issues_in(node, found)}
        return [_set_aside(verdict) if verdict.rule.spec in faulty else verdict for verdict in verdicts]

    def assess(self, subjects: Sequence[Subject], *, jobs: int | None = None) -> list[Assessment]:
        """What is concluded about each family, operation, definition or node's initial messages."""
        if self.static:
            return []
        if new := [subject for subject in subjects if (subject.kind, subject.item) not in self._assessed]:
            from mprules.audit.mathematics.assess import assess_all

            found = assess_all(new, seed=self._seed, time_limit=self._time_limit or TIME_LIMIT, jobs=jobs)
            self._assessed.update(zip(((each.kind, each.item) for each in new), found, strict=True))
        return [self._assessed[subject.kind, subject.item] for subject in subjects]

    def issues_in(self, subject: Subject, assessment: Assessment) -> list[RuleIssue]:
        found = [issue(*flaw) for flaw in assessment.flaws]
        if assessment.status == "unverified":
            message = f"This {subject.kind} is not verified: {assessment.reason.rstrip('.')}."
            hint = "Test it against known values, then suppress this error with that reason."
            found.append(issue("unverified-mathematics", subject, message, hint))
        return self._reported(found)

    def issues_of(self, verdict: "Verdict") -> list[RuleIssue]:
        rule = verdict.rule
        found = [issue(each.check, rule, each.message, each.hint, each.reproduction) for each in verdict.findings]
        is_explained = any(each.severity == "error" for each in found)
        if verdict.status == "unverified" and not is_explained and verdict.reason != UNNORMALISED_NODE:
            hint = f"Test it against known values with mprules.testing, and {_SUPPRESS}"
            if not rule.spec.has_definition:
                hint = f"Give {rule.spec.name} a definition, or {_SUPPRESS}"
            elif isinstance(rule.approximates, str):
                hint = "With `from mprules import claims`, a rule says what it promises, and is verified against that."
            found.append(issue("unverified-rule", rule, f"Not verified: {verdict.reason.rstrip('.')}.", hint))
        return self._reported(found)

    def _reported(self, issues: Iterable[RuleIssue]) -> list[RuleIssue]:
        selected = [each for each in issues if each.check in self._selected]
        self._silenced.update(filter(self._suppressions.silences, selected))
        return [each for each in selected if each not in self._silenced]


def _set_aside(verdict: "Verdict") -> "Verdict":
    """A verdict without what rests on a definition that is no density."""
    if verdict.status != "verified" and any(each.check not in _FROM_DEFINITION for each in verdict.findings):
        return verdict
    return replace(verdict, status="unverified", reason=UNNORMALISED_NODE, findings=(), error=None, suggested=None)


def _approximations(verdicts: "Iterable[Verdict]") -> list[Approximation]:
    return [
        Approximation(each.rule.name, each.rule.file, each.rule.line, each.claim.label, str(each.error or ""))
        for each in verdicts
        if each.claim and each.status == "verified"
    ]


def _no_definition(spec: NodeSpec) -> RuleIssue:
    result = "the output" if spec.is_deterministic else "the output's distribution"
    keywords = "function=" if spec.is_deterministic else "function= or logpdf="
    message = "The node has no definition, so its rules cannot be verified."
    hint = f"Make {spec.name}({', '.join(spec.inputs)}) return {result}, or give {keywords}."
    return issue("no-definition", Place(spec.name, spec.origin.file, spec.origin.line), message, hint)
