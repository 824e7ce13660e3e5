"""Trying one rule on enough cases to reach a verdict."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mprules.audit.verification.batches import check_batches
from mprules.audit.verification.calling import Fault, Outcome, Raised, run, same_outcome
from mprules.audit.verification.definition import BrokenDefinition, Definition
from mprules.audit.verification.inputs.cases import Case, draw_case
from mprules.audit.verification.inputs.draws import Draw, Style
from mprules.audit.verification.inputs.layouts import domains_for, layouts_of
from mprules.audit.verification.inputs.plans import Plan, Planner
from mprules.audit.verification.integrand import NoAnswer
from mprules.audit.verification.numerics.variables import OutOfReach
from mprules.audit.verification.peers import require_agreement
from mprules.audit.verification.standards import Standard, standard_of
from mprules.audit.verification.trials import Refused, Trial
from mprules.audit.verification.verdicts import Finding, Status
from mprules.audit.verification.watch import Meter, OutOfTime
from mprules.distributions import convert
from mprules.rules.rule import Rule

_BUDGET = 0.12
"""The estimated seconds after which a rule gets no more cases than it must have."""
_FEWEST_CASES = 6
_CASE_COST = 3e-3
_REDRAWS = 6
_MOST_OUT_OF_REACH = 4
_NO_DEFINITION = "its node has no definition to compare it with"


class Conclusion(NamedTuple):
    """A verdict without its rule, which may not pickle."""

    status: Status
    reason: str = ""
    findings: tuple[Finding, ...] = ()


def examine(rule: Rule, seed: int, meter: Meter) -> Conclusion:
    try:
        return _Examination(rule, seed, meter).conclude()
    except Fault as fault:
        return Conclusion("wrong", findings=(fault.finding,))
    except BrokenDefinition as broken:
        message = f"The definition of {rule.spec.name} cannot be evaluated: {broken}."
        hint = (
            "It is called with one value for each interface, and a list for a group. Raise ValueError for bad values."
        )
        return Conclusion("wrong", findings=(Finding("broken-definition", message, hint),))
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
        self._obstacles: list[tuple[Plan, OutOfReach]] = []
        self._refusals: list[Fault] = []
        self._poor: list[Fault] = []
        self._seen: Counter[object] = Counter()

    def _plan(self) -> Planner:
        rule = self._rule
        try:
            rule.default_algorithm()
        except TypeError:
            raise OutOfReach(f"its algorithm {rule.algorithm.__name__} has settings without defaults") from None
        layouts = layouts_of(self._definition, domains_for(rule))
        if not layouts:
            refusal = self._definition.refusal
            if refusal is not None and not isinstance(refusal, ValueError):
                raise BrokenDefinition(f"on every input, {type(refusal).__name__}: {refusal}")
            why = f" ({refusal})" if refusal else ", or gives an output outside its domain"
            raise OutOfReach(f"the definition accepts no values of the declared domains{why}")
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
            if len(self._passed) < _FEWEST_CASES:
                raise
        # A local approximation may be poor at an unlucky place, but not at many.
        if self._poor and 2 * len(self._poor) >= len(self._passed):
            raise self._poor[0]
        if not self._passed and self._refusals and not self._obstacles:
            hint = "If it takes no input at all, declare it with unsupported=."
            raise Fault(replace(self._refusals[0].finding, hint=hint))
        if not self._rule.spec.has_definition:
            raise OutOfReach(_NO_DEFINITION)
        for plan, obstacle in self._obstacles:
            if not self._passed:
                raise obstacle
            for parameter, family in sorted(plan.coverage - self._covered()):
                raise OutOfReach(f"with a {family} for {parameter!r}, {obstacle}")
        if not self._passed:
            raise OutOfReach("the definition gives no finite answer for any input that was tried")
        return Conclusion("verified")

    def _covered(self) -> set[tuple[str, str]]:
        return {feature for plan in self._passed for feature in plan.coverage}

    def _plans(self) -> Iterator[Plan]:
        essential = self._planner.essential()
        yield from essential
        for count, plan in enumerate(self._planner.further(essential), len(essential)):
            has_enough = count >= _FEWEST_CASES and self._meter.spent > _BUDGET
            if has_enough or (len(self._obstacles) >= _MOST_OUT_OF_REACH and self._meter.spent > _BUDGET):
                break
            if self._standard is Standard.EXACT or not plan.style.is_extreme:
                yield plan
        # A family that has only been out of reach gets another chance, in the simplest company.
        wanted = {feature for plan, _ in self._obstacles for feature in plan.coverage}
        for plan in sorted(self._planner.pool, key=lambda plan: plan.simplicity):
            for feature in (plan.coverage & wanted) - self._covered():
                self._seen[feature] += 1
                if self._seen[feature] <= 2:
                    yield replace(plan, seed=plan.seed + 1)
                    break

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
        style = Style.NARROW if self._standard is Standard.LOCAL else plan.style
        classes = next(self._planner.parametrisations(plan), None)
        for attempt in range(_REDRAWS if classes is not None and not plan.style.is_extreme else classes is not None):
            assert classes is not None
            draw = Draw(np.random.default_rng([self._seed, plan.seed, attempt]), style, plan.mirrored)
            self._meter.start_case()
            try:
                self._meter.charge(_CASE_COST / (1 + attempt))
                if (case := draw_case(self._rule, plan.layout, plan.k, classes, draw, self._definition)) is None:
                    return
                self._try_case(plan, case, draw)
                return
            except NoAnswer:
                continue
            except Refused as refused:
                self._refusals.append(refused.fault)
                if attempt > 1:
                    return
                style = Style.ALIKE if style is Style.ORDINARY else style
            except OutOfReach as obstacle:
                self._obstacles += [] if plan.style.is_extreme else [(plan, obstacle)]
                return

    def _try_case(self, plan: Plan, case: Case, draw: Draw) -> None:
        trial = Trial(case, self._definition, self._meter, draw)
        self._seen[plan.families] += 1
        is_new = self._seen[plan.families] == 1
        outcome = trial.behaviour(repeat=is_new or len(self._passed) < 4)
        try:
            if not self._rule.spec.has_definition:
                raise OutOfReach(_NO_DEFINITION)
            trial.mathematics(outcome)
        except OutOfReach:
            require_agreement(case, outcome, self._meter)
            self._try_batches(plan, case)
            raise
        except Fault as found:
            if self._standard is not Standard.LOCAL:
                raise
            self._poor.append(found)
            return
        self._passed.append(plan)
        if is_new and self._standard is not Standard.SAMPLING:
            self._try_parametrisations(plan, case, outcome, draw)
        self._try_batches(plan, case)

    def _try_parametrisations(self, plan: Plan, case: Case, outcome: Outcome, draw: Draw) -> None:
        """The same distributions in other forms have the same right answer, which need not be computed again."""
        self._seen[plan.kinds, plan.points] += 1
        most = 27 if self._seen[plan.kinds, plan.points] == 1 else 3
        for _, classes in zip(range(most), self._planner.parametrisations(plan), strict=False):
            if classes == tuple(map(type, case.inputs)) or len(plan.families) == sum(
                len(f.classes) for f in plan.families
            ):
                continue
            self._meter.spent += _CASE_COST / 15
            with suppress(TypeError, AttributeError, NoAnswer, Refused, OutOfReach):
                pairs = zip(case.inputs, classes, strict=True)
                other = replace(
                    case,
                    inputs=[
                        each if isinstance(each, cls) and not cls.parameters else convert(each, cls)
                        for each, cls in pairs
                    ],
                )
                with suppress(Raised):
                    returned = run(other, self._meter)
                    if type(returned.value) is type(outcome.value) and same_outcome(case, outcome, returned):
                        continue
                trial = Trial(other, self._definition, self._meter, draw)
                returned = trial.behaviour(repeat=False)
                if not same_outcome(case, outcome, returned) and self._standard is not Standard.LOCAL:
                    trial.mathematics(returned)

    def _try_batches(self, plan: Plan, case: Case) -> None:
        key = ("batch", plan.kinds, plan.points)
        if not self._rule.batched or plan.style is not Style.ORDINARY or self._seen[key]:
            return
        self._seen[key] += 1
        self._seen["batch", plan.kinds] += 1
        self._meter.start_case()
        self._meter.spent += _CASE_COST
        classes = next(self._planner.parametrisations(plan))
        draws = (Draw(np.random.default_rng([self._seed, plan.seed, 100 + index]), case.style) for index in range(2))
        siblings = [draw_case(self._rule, plan.layout, plan.k, classes, draw, self._definition) for draw in draws]
        cases = [case, *filter(None, siblings)]
        if len(cases) > 1:
            check_batches(cases, self._meter, thorough=self._seen["batch", plan.kinds] <= 2)
