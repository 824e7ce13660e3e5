"""What became of each setup that a rule was tried on, and whether that is enough to call it verified."""

from dataclasses import dataclass, field, replace

from mprules.audit.verification.cases.follow_ups import Pass
from mprules.audit.verification.cases.selection import ABOVE_SMALLEST, AT_LARGEST, Goal, Setup
from mprules.audit.verification.checks.behaviour import NotANumber
from mprules.audit.verification.checks.invoke import Fault, Raised
from mprules.audit.verification.comparisons.judgement import Doubt
from mprules.distributions import ImproperError
from mprules.numerics.tables import Divergent, OutOfReach


@dataclass
class Record:
    """`promised` are the goals that a rule must serve. Unequal sizes and large groups it may refuse."""

    promised: set[Goal]
    passes: list[Pass] = field(default_factory=list)
    excused: set[Goal] = field(default_factory=set)
    """Goals on which the rule is judged in another way."""
    obstacles: list[tuple[Setup, OutOfReach]] = field(default_factory=list)
    refusals: list[tuple[Setup, Fault]] = field(default_factory=list)
    unanswerable: list[tuple[Setup, str]] = field(default_factory=list)
    """Setups for which the definition gave no answer, and why."""

    @classmethod
    def for_setups(cls, setups: list[Setup]) -> "Record":
        return cls({goal for setup in setups for goal in setup.goals if goal.extent in ("", ABOVE_SMALLEST)})

    @property
    def ordinary_passes(self) -> list[Pass]:
        """Extreme inputs cover nothing: they may be near point masses, at a wide tolerance."""
        return [each for each in self.passes if not each.setup.style.is_extreme]

    @property
    def covered(self) -> set[Goal]:
        return {goal for each in self.ordinary_passes for goal in each.setup.goals}

    @property
    def refused(self) -> set[Goal]:
        return {goal for setup, _ in self.refusals for goal in setup.goals} & self.promised

    @property
    def undecided(self) -> set[Goal]:
        """The goals that are worth another try."""
        obstructed = {goal for setup, _ in self.obstacles for goal in setup.goals}
        unanswered = {goal for setup, _ in self.unanswerable for goal in setup.basic_goals}
        return (obstructed | ((unanswered | self.promised) - self.excused)) - self.covered

    def require_no_blanket_refusal(self) -> None:
        """A rule may refuse values, but not all that an annotation names, or every size above the smallest."""
        if not self.passes and self.refusals and not self.obstacles:
            hint = "If it takes no input at all, declare it with unsupported=."
            raise Fault(replace(self.refusals[0][1].finding, hint=hint))
        obstructed = {goal for setup, _ in self.obstacles for goal in setup.goals}
        for goal in sorted(self.refused - self.covered - self.excused - obstructed):
            finding = next(fault.finding for setup, fault in self.refusals if goal in setup.goals)
            narrow = "fix the size in the node's domains" if goal.extent else "take that family out of the annotation"
            hint = f"It refuses every input that was tried with {goal}. Write that case, or {narrow}."
            raise Fault(replace(finding, hint=hint))

    def require_enough(self) -> None:
        """Raise `OutOfReach`, with the first thing that stands between the rule and "verified"."""
        covered = self.covered
        for _, obstacle in self.obstacles:
            if is_suspect(obstacle):
                raise OutOfReach(with_hidden_failure(str(obstacle), obstacle))
        for setup, obstacle in self.obstacles:
            reason = with_hidden_failure(str(obstacle), obstacle)
            if not self.ordinary_passes:
                raise OutOfReach(reason)
            # Many right rules are too costly to integrate at the largest size, so that is tried but not required.
            for goal in sorted(goal for goal in setup.goals - covered if goal.extent != AT_LARGEST):
                raise OutOfReach(f"with {goal}, {reason}")
        if not self.ordinary_passes:
            raise OutOfReach(self.unanswerable[0][1] if self.unanswerable else "no input that was tried decides it")
        for goal in sorted(self.promised - covered - self.excused):
            reasons = (reason for setup, reason in self.unanswerable if goal in setup.goals)
            raise OutOfReach(f"with {goal}, {next(reasons, 'no input that was tried decides it')}")


def _hidden_failure(error: BaseException | None) -> Raised | NotANumber | None:
    """The rule's own failure, if `error` arose while asking whether it was allowed to fail."""
    while error is not None and not isinstance(error, Raised | NotANumber):
        error = error.__context__
    return error


def is_suspect(obstacle: OutOfReach) -> bool:
    """Whether the rule seemed wrong on an input that could not be decided, or failed where an answer may exist."""
    failure = _hidden_failure(obstacle)
    lacks_moment = isinstance(failure, Raised) and isinstance(failure.error, ImproperError)
    may_fail = lacks_moment or isinstance(obstacle, Divergent)
    return isinstance(obstacle, Doubt) or (failure is not None and not may_fail)


def with_hidden_failure(reason: str, error: BaseException) -> str:
    failure = _hidden_failure(error)
    if isinstance(failure, Raised):
        return f"{'its log scale' if failure.in_logscale else 'it'} raises {failure}, and {reason}"
    return reason if failure is None else f"it returns a NaN, and {reason}"
