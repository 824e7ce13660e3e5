"""Verifying many rules, so that one that hangs or crashes costs only its own verdict."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from mprules.audit.clock import TIME_LIMIT
from mprules.audit.verification.one_rule import Conclusion, examine, of_broken_definition
from mprules.audit.verification.process.meter import Meter
from mprules.audit.verification.process.task import Interruption
from mprules.audit.verification.process.watchdog import Stage
from mprules.audit.verification.verdicts import Finding, Verdict
from mprules.audit.verification.workers import run_tasks
from mprules.rules.spec.rule import Rule


@dataclass(frozen=True)
class _Verification:
    rule: Rule
    seed: int

    def run(self, meter: Meter) -> Conclusion:
        return examine(self.rule, self.seed, meter)

    def interrupted(self, how: Interruption) -> Conclusion:
        if how.stage is Stage.DEFINITION:
            message = f"The definition of {self.rule.spec.name} {how.what}."
            hint = "Have it raise ValueError for values that it cannot take."
            return of_broken_definition(Finding("timeout" if how.is_hang else "broken-definition", message, hint))
        if how.stage is not Stage.RULE:
            return Conclusion("unverified", f"its verification {how.what}")
        message = f"The rule {how.what} {how.inputs}."
        hint = "Look for a loop whose condition stays true for these inputs." if how.is_hang else ""
        finding = Finding("timeout" if how.is_hang else "rule-raises", message, hint, how.reproduction)
        return Conclusion("wrong", findings=(finding,))


def _raised(conclusion: Conclusion) -> bool:
    return any(finding.check in ("rule-raises", "broken-definition") for finding in conclusion.findings)


def verify_rules(
    rules: Iterable[Rule],
    *,
    seed: int = 0,
    time_limit: float = TIME_LIMIT,
    jobs: int | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> list[Verdict]:
    """A verdict for each rule, in order.

    Args:
        seed: Picks the inputs. A rule's verdict depends on nothing else, such as the other rules that are verified.
        time_limit: The seconds after which one call of a rule or definition counts as a hang.
        jobs: How many processes to use; by default, one for each core.
        progress: Called as `progress(done, total)` after each rule.
    """
    tasks = [_Verification(rule, seed) for rule in rules]
    conclusions = run_tasks(tasks, seed=seed, time_limit=time_limit, jobs=jobs, progress=progress, is_failure=_raised)
    return [Verdict(task.rule, *conclusion) for task, conclusion in zip(tasks, conclusions, strict=True)]


def verify_rule(rule: Rule, *, seed: int = 0) -> Verdict:
    """The verdict on one rule."""
    return verify_rules([rule], seed=seed)[0]
