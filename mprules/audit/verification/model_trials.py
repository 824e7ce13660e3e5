"""A short trial run of each model, where a hang or a crash can be survived."""

from collections.abc import Iterable
from dataclasses import dataclass

from mprules.audit.issues import Place, RuleIssue, issue
from mprules.audit.verification.process.meter import Meter
from mprules.audit.verification.process.task import Interruption
from mprules.audit.verification.workers import run_tasks
from mprules.engine.diagnose.diagnosis import diagnose
from mprules.engine.model.model import Model


@dataclass(frozen=True)
class _Trial:
    model: Model

    def run(self, meter: Meter) -> list[RuleIssue]:
        try:
            return [issue(problem.check, problem, problem.message, problem.hint) for problem in diagnose(self.model)]
        except Exception as error:  # The trial calls the user's rules.
            return self.interrupted(Interruption(f"raises {type(error).__name__}: {error}"))

    def interrupted(self, how: Interruption) -> list[RuleIssue]:
        hint = "Call infer on it to see where." + " If it is merely large, raise the time limit." * how.is_hang
        return [issue("invalid-model", Place("model", *self.model.site), f"A trial run {how.what.rstrip('.')}.", hint)]


def try_models(models: Iterable[Model], seed: int, time_limit: float) -> list[RuleIssue]:
    trials = run_tasks([_Trial(model) for model in models], seed=seed, time_limit=time_limit)
    return [each for issues in trials for each in issues]
