"""Trying one rule on enough cases to reach a verdict."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mprules.audit.verification.cases.case import Case, draw_case
from mprules.audit.verification.cases.domain_inference import layouts_for
from mprules.audit.verification.cases.selection import ABOVE_ONE, THREE, Need, Plan, Planner
from mprules.audit.verification.cases.values import Draw, Style
from mprules.audit.verification.checks.behaviour import OtherShape, require_repeatable
from mprules.audit.verification.checks.consistency import require_agreement
from mprules.audit.verification.checks.convergence import Doubt
from mprules.audit.verification.checks.invoke import Fault
from mprules.audit.verification.checks.standards import Standard, standard_of
from mprules.audit.verification.one_case import Refused, Trial
from mprules.audit.verification.process.watchdog import Meter, OutOfTime
from mprules.audit.verification.report import hints
from mprules.audit.verification.variants import Variants
from mprules.audit.verification.verdicts import Finding, Status
from mprules.numerics.tables import OutOfReach
from mprules.rules.definition.evaluate import BrokenDefinition, Definition
from mprules.rules.definition.integrand import NoAnswer
from mprules.rules.spec.rule import Rule

_BUDGET = 0.15
"""The estimated seconds after which a rule gets no more cases than it must have."""
_FEWEST_CASES = 6
_CASE_COST = 3e-3
_REDRAWS = 6
_CHANCES = 2
_NO_DEFINITION = "its node has no definition to compare it with"


class Conclusion(NamedTuple):
    """A verdict without its rule, which may not pickle."""

    status: Status
    reason: str = ""
    findings: tuple[Finding, ...] = ()


def of_broken_definition(finding: Finding) -> Conclusion:
    """An error is reported against the rule, but the rule itself may well be right."""
    return Conclusion("unverified", "its node's definition is broken", (finding,))


def examine(rule: Rule, seed: int, meter: Meter) -> Conclusion:
    try:
        return _Examination(rule, seed, meter).conclude()
    except Fault as fault:
        return Conclusion("wrong", findings=(fault.finding,))
    except BrokenDefinition as broken:
        message = f"The definition of {rule.spec.name} cannot be evaluated: {broken}."
        hint = hints.for_definition(rule.spec)
        return of_broken_definition(Finding("broken-definition", message, hint))
    except OutOfReach as obstacle:
        return Conclusion("unverified", str(obstacle))
    except OutOfTime:
        return Conclusion("unverified", f"it was not done within the limit of {meter.time_limit:g} s")


class _Examination:
    def __init__(self, rule: Rule, seed: int, meter: Meter) -> None:
        self._rule, self._seed, self._meter = rule, seed, meter
        self._definition = Definition(rule.spec, meter)
        self._standard = standard_of(rule)
        self._planner = self._plan()
        self._passed: list[Plan] = []
        self._answered: set[Need] = set()
        """What the rule has been judged on, or has declined."""
        self._obstacles: list[tuple[Plan, OutOfReach]] = []
        self._refusals: list[Fault] = []
        self._poor: list[Fault] = []
        self._variants = Variants(self._planner, self._definition, meter)

    def _plan(self) -> Planner:
        rule = self._rule
        if rule.unsupported:
            raise OutOfReach("it is declared unsupported, and gives no result")
        try:
            rule.default_algorithm()
        except TypeError:
            raise OutOfReach(f"its algorithm {rule.algorithm.__name__} has settings without defaults") from None
        layouts = layouts_for(rule, self._definition)
        if not layouts:
            refusal = self._definition.refusal
            if refusal is not None and not isinstance(refusal, ValueError):
                raise BrokenDefinition(f"on every input, {type(refusal).__name__}: {refusal}")
            why = f" ({refusal})" if refusal else ", or gives an output outside its domain"
            advice = "check domains= and the order of its parameters"
            raise OutOfReach(f"the definition accepts no values of the declared domains{why}; {advice}")
        planner = Planner(rule, layouts, np.random.default_rng(self._seed))
        if not planner.fitting:
            raise OutOfReach("no input fits both its annotations and the node's domains")
        if not planner.pool:
            raise OutOfReach("other rules take every input that fits it")
        return planner

    def conclude(self) -> Conclusion:
        try:
            for plan in self._plans():
                self._try_and_simplify(plan)
        except OutOfTime:
            if len(self._passed) < _FEWEST_CASES or self._unanswered(self._planner.essential()):
                raise
        # A local approximation or a sampler may be poor at an unlucky place, but not at many.
        if self._poor and 2 * len(self._poor) >= len(self._passed):
            raise self._poor[0]
        if not self._passed and self._refusals and not self._obstacles:
            hint = "If it takes no input at all, declare it with unsupported=."
            raise Fault(replace(self._refusals[0].finding, hint=hint))
        if not self._rule.spec.has_definition:
            raise OutOfReach(_NO_DEFINITION)
        for plan, obstacle in self._obstacles:
            if not self._passed or isinstance(obstacle, Doubt):
                raise obstacle
            # A size of 3 is beyond any grid for many a right rule, so it is sought but not demanded.
            for need in sorted(need for need in plan.needs - self._covered() if need.extent != THREE):
                raise OutOfReach(f"with {need}, {obstacle}")
        if not self._passed:
            raise OutOfReach("the definition gives no finite answer for any input that was tried")
        if Need(extent=ABOVE_ONE) in self._unanswered(self._planner.pool):
            raise OutOfReach(f"with {ABOVE_ONE}, the definition gives no finite answer for any input that was tried")
        return Conclusion("verified")

    def _covered(self) -> set[Need]:
        """An extreme input does not count: its tolerance is wide, and it may be all but a point mass."""
        return {need for plan in self._passed if not plan.style.is_extreme for need in plan.needs}

    def _unanswered(self, plans: Iterable[Plan]) -> set[Need]:
        return {need for plan in plans for need in plan.coverage} - self._answered

    def _plans(self) -> Iterator[Plan]:
        essential = self._planner.essential()
        yield from essential
        for count, plan in enumerate(self._planner.further(essential), len(essential)):
            allowance = _BUDGET if count >= 2 * _FEWEST_CASES or self._obstacles else 5 * _BUDGET
            if self._meter.spent > allowance and max(count, 2 * len(self._obstacles)) >= _FEWEST_CASES:
                break
            if self._standard is Standard.EXACT or not plan.style.is_extreme:
                yield plan
        # A family or an extent that has not been decided gets another chance, in the simplest company.
        chances: Counter[Need] = Counter()
        wanted = {need for plan, _ in self._obstacles for need in plan.needs}
        wanted |= {need for need in self._unanswered(essential) if need.extent}
        for plan in sorted(self._planner.pool, key=lambda plan: plan.simplicity):
            if needs := [need for need in (plan.needs & wanted) - self._covered() if chances[need] < _CHANCES]:
                chances.update(needs)
                yield replace(plan, seed=plan.seed + 1)

    def _try_and_simplify(self, plan: Plan) -> None:
        try:
            self._try(plan)
        except Fault as found:
            simpler = [each for each in self._planner.pool if each.simplicity < plan.simplicity]
            simpler.sort(key=lambda each: each.simplicity)
            allowance = self._meter.spent + _BUDGET
            with suppress(OutOfTime):
                for each in simpler[:12] if found.finding.check != "batch-mismatch" else ():
                    if self._meter.spent < allowance:
                        self._try_for(each, found.finding.check)
            raise

    def _try_for(self, plan: Plan, check: str) -> None:
        try:
            self._try(plan)
        except Fault as found:
            if found.finding.check == check:
                raise

    def _try(self, plan: Plan) -> None:
        """Draw numbers for the plan until they make a valid input."""
        style = Style.NARROW if self._standard is Standard.LOCAL else plan.style
        plainest = next(self._planner.parametrisations(plan, shuffled=False))
        classes = next(self._planner.parametrisations(plan), plainest)
        for attempt in range(1 if style.is_extreme else _REDRAWS):
            draw = Draw(np.random.default_rng([self._seed, plan.seed, attempt]), style, plan.mirrored)
            self._meter.start_case()
            try:
                self._meter.charge(_CASE_COST / (1 + attempt))
                if case := draw_case(self._rule, plan.layout, plan.k, classes, draw, self._definition):
                    self._try_case(plan, case, draw)
                return
            except NoAnswer:
                continue
            except OtherShape:
                self._answered |= plan.coverage
                return
            except Refused as refused:
                self._refusals.append(refused.fault)
                self._answered |= plan.coverage
                if attempt > 1:
                    return
                if style is Style.ORDINARY:
                    style, classes = Style.ALIKE, plainest
            except OutOfReach as obstacle:
                if not style.is_extreme:
                    self._obstacles.append((plan, obstacle))
                return

    def _try_case(self, plan: Plan, case: Case, draw: Draw) -> None:
        trial = Trial(case, self._definition, self._meter, draw)
        outcome = trial.behaviour(self._planner.other_targets(plan))
        if not any(other.families == plan.families for other in self._passed[3:]):
            require_repeatable(case, outcome, self._meter)
        try:
            if not self._rule.spec.has_definition:
                raise OutOfReach(_NO_DEFINITION)
            trial.mathematics(outcome)
        except OutOfReach:
            require_agreement(case, outcome, self._meter)
            self._variants.try_batches(plan, case, draw)
            raise
        except Fault as found:
            if self._standard not in (Standard.LOCAL, Standard.SAMPLING):
                raise
            self._poor.append(found)
            self._answered |= plan.coverage
            return
        self._passed.append(plan)
        self._answered |= plan.coverage
        if self._standard in (Standard.EXACT, Standard.MOMENTS):
            self._variants.try_parametrisations(plan, case, outcome, draw)
        self._variants.try_batches(plan, case, draw)
