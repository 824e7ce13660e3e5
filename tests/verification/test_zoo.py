"""Every rule of the zoo is verified unless its name starts with `wrong`, and then the name says what is wrong."""

import ast
import importlib
import re

import pytest

from mprules.audit.verification import verify_rules
from mprules.rules.resolve.registry import registry

MODULES = [
    f"verification.zoo.{name}"
    for name in ("known_bugs", "stochastic", "deterministic", "approximate", "awkward", "extents", "own_classes")
]
SLOW_MODULES = [f"verification.zoo.{name}" for name in ("singular", "changes_of_variable", "published")]
CHECKS = {"wrong_logscale": "wrong-logscale", "wrong_raises": "rule-raises", "wrong_mutates": "mutated-input"}


def rules_of(module):
    importlib.import_module(module)
    return registry.modules()[module].rules


RULES = [rule for module in MODULES for rule in rules_of(module)]


def each(rules):
    return pytest.mark.parametrize("rule", list(rules), ids=lambda rule: f"{rule.spec.name}.{rule.name}")


@pytest.fixture(scope="module")
def verdicts():
    return {verdict.rule: verdict for verdict in verify_rules(RULES)}


def message_of(verdicts, name):
    return next(verdict.findings[0].message for rule, verdict in verdicts.items() if rule.name == name)


@each(rule for rule in RULES if not rule.name.startswith("wrong"))
def test_a_right_rule_is_verified(rule, verdicts):
    assert (verdicts[rule].status, verdicts[rule].reason, verdicts[rule].findings) == ("verified", "", ())


@each(rule for rule in RULES if rule.name.startswith("wrong"))
def test_a_wrong_rule_is_caught(rule, verdicts):
    usual = "poor-approximation" if rule.approximates else "wrong-result"
    expected = next((check for prefix, check in CHECKS.items() if rule.name.startswith(prefix)), usual)
    assert verdicts[rule].status == "wrong"
    assert [finding.check for finding in verdicts[rule].findings] == [expected]


@pytest.mark.slow
@pytest.mark.parametrize("module", SLOW_MODULES)
def test_published_nodes_are_verified_and_their_slips_caught(module):
    found = {verdict.rule.name: (verdict.status, verdict.reason) for verdict in verify_rules(rules_of(module))}
    assert found == {name: ("wrong" if name.startswith("wrong") else "verified", "") for name in found}


def test_every_row_of_the_known_bugs_has_a_twin():
    assert sum(rule.name.startswith("wrong") for rule in rules_of(MODULES[0])) >= 20


def test_the_right_parameters_are_recovered(verdicts):
    message = message_of(verdicts, "wrong_to_mean")
    shape, scale = ast.literal_eval(re.search(r"InverseGamma(\(.*?\))", message)[1])
    _, variance = ast.literal_eval(re.search(r"the definition gives NormalMeanVariance(\(.*?\))", message)[1])
    assert variance == pytest.approx(scale / shape, rel=1e-5)


def test_the_simplest_failing_input_is_shown(verdicts):
    assert "'out': PointMass(" in message_of(verdicts, "wrong_to_mean")
    assert re.search(r"'in': \[[^]]*\]", message_of(verdicts, "wrong_term_beyond_two"))[0].count("Normal") == 2


def test_a_verdict_does_not_depend_on_the_other_rules(verdicts):
    rules = [rule for rule in RULES if rule.spec.name == "gamma"][::-1]
    assert verify_rules(rules, jobs=1) == [verdicts[rule] for rule in rules]


def test_another_seed_gives_other_inputs_and_the_same_statuses(verdicts):
    again = verify_rules(rules_of(MODULES[0]), seed=1)
    assert all(verdict.status == verdicts[verdict.rule].status for verdict in again)
    assert all(verdict.findings != verdicts[verdict.rule].findings for verdict in again if verdict.findings)
