"""A rule or definition that hangs, crashes or prints costs only its own verdict."""

import os
import signal
import sys
import threading
import time

import pytest

from mprules import Deterministic, define_factor_node, define_message_update_rule, list_rules
from mprules.audit.verification import verify_rules
from mprules.audit.verification.process.watchdog import Stage, Watch
from mprules.distributions import NormalMeanVariance, UnivariateNormal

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


def test_a_slow_rule_is_unverified_and_not_wrong():
    (verdict,) = verify_rules([negation(in_rule=lambda: time.sleep(0.2))], time_limit=1)
    assert (verdict.status, verdict.reason) == ("unverified", "it was not done within the limit of 1 s")


def test_a_definition_that_refuses_everything_leaves_its_rules_unverified():
    (verdict,) = verify_rules([negation(in_definition=lambda: int("no"))])
    assert verdict.status == "unverified"
    assert "accepts no values" in verdict.reason


@needs_fork
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_heartbeat_is_never_read_half_written():
    watch = Watch()
    if (writer := os.fork()) == 0:
        for _ in range(500_000):
            watch.enter(Stage.RULE)
        os._exit(0)
    longest = max(watch.silence for _ in range(500_000))
    os.waitpid(writer, 0)
    assert longest < 30


def test_no_rules():
    assert verify_rules([]) == []


@pytest.mark.parametrize("setting", [{"time_limit": 0}, {"jobs": 0}, {"seed": -1}])
def test_a_bad_setting_is_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        verify_rules([], **setting)
