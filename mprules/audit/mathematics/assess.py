"""Assessing subjects, each in a process of its own."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from mprules.audit.mathematics.definition import assess_definition
from mprules.audit.mathematics.families.family import assess_family
from mprules.audit.mathematics.families.registered import assess_operation
from mprules.audit.mathematics.initial_messages import assess_initial_messages
from mprules.audit.mathematics.subjects import Assessment, Subject
from mprules.audit.verification.process.meter import Meter
from mprules.audit.verification.process.task import Interruption
from mprules.audit.verification.process.watchdog import Stage
from mprules.audit.verification.workers import run_tasks
from mprules.rules.definition.evaluate import Definition


@dataclass(frozen=True)
class _Assessing:
    subject: Subject
    seed: int

    def run(self, meter: Meter) -> Assessment:
        subject, seed = self.subject, self.seed

        heartbeat = partial(meter.watch.enter, Stage.VERIFIER)
        match subject.kind:
            case "family":
                return assess_family(subject.item, seed, heartbeat)
            case "operation":
                return assess_operation(subject.item, subject.place, seed, heartbeat)
            case "definition":
                return assess_definition(subject.item, subject.place, seed, meter)
            case "initial message":
                return assess_initial_messages(Definition(subject.item, meter), subject.place)

    def interrupted(self, how: Interruption) -> Assessment:
        return Assessment("unverified", f"checking it {how.what}")


def assess_all(subjects: Sequence[Subject], *, seed: int, time_limit: float, jobs: int | None) -> list[Assessment]:
    return run_tasks([_Assessing(subject, seed) for subject in subjects], seed=seed, time_limit=time_limit, jobs=jobs)
