"""A rule or definition that hangs, crashes or prints costs only its own verdict."""

import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from support.projects import NODE, RIGHT, WRONG, found

from mprules import Deterministic, check_rules, define_factor_node, define_message_update_rule, list_rules
from mprules.audit.clock import Clock
from mprules.audit.verification import verify_rules
from mprules.distributions import NormalMeanVariance, UnivariateNormal

pytestmark = pytest.mark.slow

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="a crash is survived only where processes can fork")


def spin():
    while True:
        pass


def negation(in_rule=None, in_definition=None):
    @define_factor_node(type=Deterministic, interfaces=["out", "x"])
    def negated(x):
        if in_definition:
            in_definition()
        return -x

    @define_message_update_rule(negated, "out", m=["x"])
    def towards_out(x: UnivariateNormal):
        if in_rule:
            in_rule()
        return NormalMeanVariance(-x.mean, x.variance)

    return list_rules(negated)[0]


def finding_between_two_right_rules(rule, time_limit=10.0):
    before, verdict, after = verify_rules([negation(), rule, negation()], jobs=1, time_limit=time_limit)
    blames_definition = verdict.findings[0].message.startswith("The definition")
    assert verdict.status == ("unverified" if blames_definition else "wrong")
    assert before.status == after.status == "verified"
    return verdict.findings[0]


@pytest.fixture(params=["fork", "no fork"])
def either_way(request, monkeypatch):
    if request.param == "no fork":
        monkeypatch.delattr(os, "fork", raising=False)


@pytest.mark.usefixtures("either_way")
class TestWithAndWithoutFork:
    def test_a_rule_that_hangs(self):
        threads = threading.active_count()
        finding = finding_between_two_right_rules(negation(in_rule=spin), time_limit=1)
        assert finding.check == "timeout"
        assert "within 1 s for m={'x': Normal" in finding.message
        assert threading.active_count() == threads

    def test_a_definition_that_hangs(self):
        finding = finding_between_two_right_rules(negation(in_definition=spin), time_limit=1)
        assert (finding.check, finding.message) == ("timeout", "The definition of negated does not return within 1 s.")

    def test_sys_exit(self):
        assert finding_between_two_right_rules(negation(in_rule=sys.exit)).check == "rule-raises"
        assert finding_between_two_right_rules(negation(in_definition=sys.exit)).check == "broken-definition"

    def test_a_definition_with_a_mistake_in_it(self):
        finding = finding_between_two_right_rules(negation(in_definition=lambda: time.no_such_function()))
        assert finding.check == "broken-definition"
        assert "no_such_function" in finding.message

    def test_printing_does_not_reach_our_output(self, capfd):
        (verdict,) = verify_rules([negation(lambda: print("rule"), lambda: print("definition", file=sys.stderr))])
        assert verdict.status == "verified"
        assert capfd.readouterr() == ("", "")

    def test_progress_counts_every_rule(self):
        calls = []
        verify_rules([negation() for _ in range(3)], progress=lambda *counts: calls.append(counts))
        assert calls == [(1, 3), (2, 3), (3, 3)]


@needs_fork
@pytest.mark.parametrize(
    ("crash", "words"),
    [(lambda: os._exit(3), "exit status 3"), (lambda: signal.raise_signal(signal.SIGSEGV), "Segmentation fault")],
)
def test_a_hard_crash(crash, words):
    in_rule = finding_between_two_right_rules(negation(in_rule=crash))
    in_definition = finding_between_two_right_rules(negation(in_definition=crash))
    assert (in_rule.check, in_definition.check) == ("rule-raises", "broken-definition")
    assert words in in_rule.message
    assert words in in_definition.message


def test_the_time_limit_is_for_one_call():
    (verdict,) = verify_rules([negation(in_rule=lambda: time.sleep(0.03))], time_limit=0.25)
    assert verdict.status == "verified"


@needs_fork
def test_a_rule_that_sleeps_for_ever():
    (verdict,) = verify_rules([negation(in_rule=lambda: time.sleep(1e6))], time_limit=0.3)
    assert verdict.findings[0].check == "timeout"


def test_a_rule_that_blocks_its_thread_spoils_no_later_verdict(monkeypatch):
    monkeypatch.delattr(os, "fork", raising=False)
    release = threading.Event()
    try:
        assert finding_between_two_right_rules(negation(in_rule=release.wait), time_limit=1).check == "timeout"
    finally:
        release.set()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells waiting for a core from sleeping")
def test_the_clock_does_not_count_waiting_for_a_core():
    on_one_core = f"import os; os.sched_setaffinity(0, [{min(os.sched_getaffinity(0))}]); os.nice(%d); print()"
    with ExitStack() as stack:
        for niceness in (0, 19):
            command = [sys.executable, "-Suc", on_one_core % niceness + "\nwhile True: pass"]
            starved = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
            stack.callback(starved.kill)
        clock = Clock(starved.pid)
        for _ in range(20):
            time.sleep(0.03)
            clock.tick()
    assert clock.elapsed < 0.3


@needs_fork
@pytest.mark.parametrize("jobs", [1, 2])
def test_what_one_rule_alters_reaches_neither_the_next_nor_the_caller(jobs):
    state = []
    alters, reads = negation(in_rule=lambda: state.append(1)), negation(in_rule=lambda: 1 / (not state))
    assert [each.status for each in verify_rules([alters, alters, reads], jobs=jobs)] == ["verified"] * 3
    assert state == []


@needs_fork
def test_with_sigchld_ignored():
    before = signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    try:
        assert finding_between_two_right_rules(negation(in_rule=lambda: os._exit(3))).check == "rule-raises"
    finally:
        signal.signal(signal.SIGCHLD, before)


def test_a_local_rule_that_needs_a_thread():
    with ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()
        assert verify_rules([negation(in_rule=lambda: pool.submit(int).result())])[0].status == "verified"


def test_rules_of_a_module_with_threads_are_isolated_too(project):
    pool = """
    import os
    from concurrent.futures import ThreadPoolExecutor
    pool = ThreadPoolExecutor(1)
    pool.submit(int).result()
    offset = [1]
    def spoil(): offset[0] = 5
    """
    alters = RIGHT.replace("    return", "    pool.submit(spoil).result()\n    return")
    reads = WRONG.replace("+ 1", "- pool.submit(sum, offset).result()")
    crashes = RIGHT.replace(
        "forwards(x: Univariate", "crashes(x: PointMass):\n    os._exit(pool.submit(int).result())#"
    )
    path = project.write("my-nodes.py", NODE, pool, alters, reads, crashes.replace("    return", "#"))
    assert found(check_rules(path, select=["MP30"])) == [("rule-raises", "crashes")]
    sys.modules["my-nodes"].pool.shutdown()


def test_a_definition_that_refuses_everything_leaves_its_rules_unverified():
    (verdict,) = verify_rules([negation(in_definition=lambda: int("no"))])
    assert verdict.status == "unverified"
    assert "accepts no values" in verdict.reason


def test_a_rule_that_raises_in_a_fork_for_want_of_its_thread(project):
    server = "import threading\ndone = threading.Event()\nthread = threading.Thread(target=done.wait)\nthread.start()\n"
    path = project.write("served.py", NODE, server, "STEP = 1", RIGHT.replace("+ 1", "+ STEP / thread.is_alive()"))
    try:
        assert check_rules(path) == []
        sys.modules["served"].STEP = None  # A new import would not show this.
        assert found(check_rules(path)) == [("rule-raises", "forwards")]
    finally:
        sys.modules["served"].done.set()
        sys.modules["served"].thread.join()


def test_no_rules():
    assert verify_rules([]) == []


@pytest.mark.parametrize("setting", [{"time_limit": 0}, {"jobs": 0}, {"seed": -1}])
def test_a_bad_setting_is_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        verify_rules([], **setting)
