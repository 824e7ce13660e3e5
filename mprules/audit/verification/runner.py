"""Verifying many rules, so that one that hangs or crashes costs only its own verdict."""

import os
from collections.abc import Callable, Iterable

from mprules.audit.verification.verdicts import Verdict
from mprules.audit.verification.workers import Job, in_processes, in_threads
from mprules.rules.spec.rule import Rule

TIME_LIMIT = 10.0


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
        time_limit: Seconds for each rule. A call of a rule or definition that takes longer counts as a hang.
        jobs: How many processes to use; by default, one for each core.
        progress: Called as `progress(done, total)` after each rule.
    """
    if not time_limit > 0 or (jobs is not None and jobs < 1) or seed < 0:
        raise ValueError(
            f"time_limit and jobs must be positive and seed not negative, but are {time_limit}, {jobs} and {seed}."
        )
    job = Job(list(rules), seed, time_limit)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    conclusions = in_processes(job, jobs or cores) if hasattr(os, "fork") else in_threads(job)
    verdicts: dict[int, Verdict] = {}
    for index, conclusion in conclusions:
        verdicts[index] = Verdict(job.rules[index], *conclusion)
        if progress:
            progress(len(verdicts), len(job.rules))
    return [verdicts[index] for index in range(len(job.rules))]


def verify_rule(rule: Rule, *, seed: int = 0) -> Verdict:
    """The verdict on one rule."""
    return verify_rules([rule], seed=seed)[0]
