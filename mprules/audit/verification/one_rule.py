"""Trying one rule on enough cases to reach a verdict."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mprules.audit.verification.cases.case import Case, draw_case
from mprules.audit.verification.cases.domain_inference import layouts_for
from mprules.audit.verification.cases.selection import ABOVE_ONE, THREE, CaseSelector, Goal, Setup
from mprules.audit.verification.checks.behaviour import OtherShape, require_repeatable
from mprules.audit.verification.checks.consistency import require_agreement
from mprules.audit.verification.checks.invoke import Fault
from mprules.audit.verification.comparisons.judgement import Doubt
from mprules.audit.verification.comparisons.standards import Standard, standard_of
from mprules.audit.verification.one_case import Refused, Trial
from mprules.audit.verification.process.meter import Meter
from mprules.audit.verification.report import hints
from mprules.audit.verification.variants import Variants
from mprules.audit.verification.verdicts import Check, Finding, MeasuredError, Status
from mprules.claims import Claim
from mprules.distributions.draws import Draw, Style
from mprules.numerics.tables import OutOfReach
from mprules.rules.definition.evaluate import BrokenDefinition, Definition
from mprules.rules.definition.integrand import NoAnswer
from mprules.rules.spec.rule import Rule

_BUDGET, _EARLY_BUDGET = 0.15, 0.75
"""The estimated seconds after which a rule gets no further case. The larger holds until it has had the usual number."""
_FEWEST_CASES, _USUAL_CASES = 6, 12
_PASSES_PER_POOR_CASE = 2
"""A local approximation or a sampler may be poor at an unlucky place, if it passes more often than this for each."""
_CASE_COST = 3e-3
_REDRAWS, _CHANCES_PER_GOAL, _MOST_SIMPLER_CASES = 6, 2, 12
_NO_DEFINITION = "its node has no definition to compare it with"


class Conclusion(NamedTuple):
    """A verdict without its rule, which may not pickle."""

    status: Status
    reason: str = ""
    findings: tuple[Finding, ...] = ()
    error: MeasuredError | None = None
    suggested: Claim | None = None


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
        return of_broken_definition(Finding("broken-definition", message, hints.for_definition(rule.spec)))
    except OutOfReach as obstacle:
        return Conclusion("unverified", str(obstacle))


class _Examination:
    def __init__(self, rule: Rule, seed: int, meter: Meter) -> None:
        self._rule, self._seed, self._meter = rule, seed, meter
        self._definition = Definition(rule.spec, meter)
        self._standard = standard_of(rule)
        self._selector = self._make_selector()
        self._passed: list[Setup] = []
        self._answered: set[Goal] = set()
        """What the rule has been judged on, or has declined."""
        self._obstacles: list[tuple[Setup, OutOfReach]] = []
        self._refusals: list[Fault] = []
        self._poor: list[Fault] = []
        self._variants = Variants(self._selector, self._definition, meter)

    def _make_selector(self) -> CaseSelector:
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
        selector = CaseSelector(rule, layouts, np.random.default_rng(self._seed))
        if not selector.fitting:
            raise OutOfReach("no input fits both its annotations and the node's domains")
        if not selector.pool:
            raise OutOfReach("other rules take every input that fits it")
        return selector

    def conclude(self) -> Conclusion:
        for setup in self._setups():
            self._try_and_simplify(setup)
        if self._poor and len(self._passed) <= _PASSES_PER_POOR_CASE * len(self._poor):
            raise self._poor[0]
        if not self._passed and self._refusals and not self._obstacles:
            hint = "If it takes no input at all, declare it with unsupported=."
            raise Fault(replace(self._refusals[0].finding, hint=hint))
        if not self._rule.spec.has_definition:
            raise OutOfReach(_NO_DEFINITION)
        for setup, obstacle in self._obstacles:
            if not self._passed or isinstance(obstacle, Doubt):
                raise obstacle
            # Many right rules are too costly to integrate at size 3, so that size is tried but not required.
            for goal in sorted(goal for goal in setup.goals - self._covered() if goal.extent != THREE):
                raise OutOfReach(f"with {goal}, {obstacle}")
        if not self._passed:
            raise OutOfReach("the definition gives no finite answer for any input that was tried")
        if Goal(extent=ABOVE_ONE) in self._unanswered(self._selector.pool):
            raise OutOfReach(f"with {ABOVE_ONE}, the definition gives no finite answer for any input that was tried")
        return Conclusion("verified")

    def _covered(self) -> set[Goal]:
        """The goals passed. Extreme inputs do not count: they may be near point masses, at a wide tolerance."""
        return {goal for setup in self._passed if not setup.style.is_extreme for goal in setup.goals}

    def _unanswered(self, setups: Iterable[Setup]) -> set[Goal]:
        return {goal for setup in setups for goal in setup.basic_goals} - self._answered

    def _setups(self) -> Iterator[Setup]:
        essential = self._selector.essential()
        yield from essential
        for count, setup in enumerate(self._selector.further(essential), len(essential)):
            allowance = _BUDGET if count >= _USUAL_CASES or self._obstacles else _EARLY_BUDGET
            if self._meter.spent > allowance and max(count, 2 * len(self._obstacles)) >= _FEWEST_CASES:
                break
            if self._standard is Standard.EXACT or not setup.style.is_extreme:
                yield setup
        # A goal that is still undecided is tried again, in the simplest setups that have it.
        chances: Counter[Goal] = Counter()
        wanted = {goal for setup, _ in self._obstacles for goal in setup.goals}
        wanted |= {goal for goal in self._unanswered(essential) if goal.extent}
        for setup in sorted(self._selector.pool, key=lambda setup: setup.complexity):
            if goals := [g for g in (setup.goals & wanted) - self._covered() if chances[g] < _CHANCES_PER_GOAL]:
                chances.update(goals)
                yield replace(setup, seed=setup.seed + 1)

    def _try_and_simplify(self, setup: Setup) -> None:
        try:
            self._try(setup)
        except Fault as found:
            simpler = [each for each in self._selector.pool if each.complexity < setup.complexity]
            simpler.sort(key=lambda each: each.complexity)
            allowance = self._meter.spent + _BUDGET
            for each in simpler[:_MOST_SIMPLER_CASES] if found.finding.check != "batch-mismatch" else ():
                if self._meter.spent < allowance:
                    self._try_for(each, found.finding.check)
            raise

    def _try_for(self, setup: Setup, check: Check) -> None:
        try:
            self._try(setup)
        except Fault as found:
            if found.finding.check == check:
                raise

    def _try(self, setup: Setup) -> None:
        """Draw numbers for the setup until they make a valid input."""
        style = Style.NARROW if self._standard is Standard.LOCAL else setup.style
        plainest = next(self._selector.parametrisations(setup, shuffled=False))
        classes = next(self._selector.parametrisations(setup), plainest)
        for attempt in range(1 if style.is_extreme else _REDRAWS):
            draw = Draw(np.random.default_rng([self._seed, setup.seed, attempt]), style, setup.mirrored)
            self._meter.start_case()
            try:
                self._meter.charge(_CASE_COST / (1 + attempt))
                if case := draw_case(self._rule, setup.layout, setup.k, classes, draw, self._definition):
                    self._try_case(setup, case, draw)
                return
            except NoAnswer:
                continue
            except OtherShape:
                self._answered |= setup.basic_goals
                return
            except Refused as refused:
                self._refusals.append(refused.fault)
                self._answered |= setup.basic_goals
                if attempt > 1:
                    return
                if style is Style.ORDINARY:
                    style, classes = Style.ALIKE, plainest
            except OutOfReach as obstacle:
                if not style.is_extreme:
                    self._obstacles.append((setup, obstacle))
                return

    def _try_case(self, setup: Setup, case: Case, draw: Draw) -> None:
        trial = Trial(case, self._definition, self._meter, draw)
        outcome = trial.check_behaviour(self._selector.other_targets(setup))
        if not any(other.families == setup.families for other in self._passed[3:]):
            require_repeatable(case, outcome, self._meter)
        try:
            if not self._rule.spec.has_definition:
                raise OutOfReach(_NO_DEFINITION)
            trial.check_mathematics(outcome)
        except OutOfReach:
            require_agreement(case, outcome, self._meter)
            self._variants.try_batches(setup, case, draw)
            raise
        except Fault as found:
            if self._standard not in (Standard.LOCAL, Standard.SAMPLING):
                raise
            self._poor.append(found)
            self._answered |= setup.basic_goals
            return
        self._passed.append(setup)
        self._answered |= setup.basic_goals
        if self._standard in (Standard.EXACT, Standard.MOMENTS):
            self._variants.try_parametrisations(setup, case, outcome, draw)
        self._variants.try_batches(setup, case, draw)
