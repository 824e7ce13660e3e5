"""Every rule of the zoo is verified unless its name starts with `wrong`, and then the name says what is wrong."""

import ast
import importlib
import re
from functools import cache

import pytest

from mprules.audit.verification import verify_rules
from mprules.rules.resolve.registry import registry

pytestmark = pytest.mark.slow

MODULES = (
    "known_bugs",
    "deterministic",
    "stochastic",
    "approximate",
    "awkward",
    "extents",
    "own_classes",
    "singular",
    "changes_of_variable",
    "published",
    "special_cases",
)
CHECKS = {"wrong_logscale": "wrong-logscale", "wrong_raises": "rule-raises", "wrong_mutates": "mutated-input"}


def rules_of(name):
    module = importlib.import_module(f"verification.zoo.{name}")
    return registry.modules()[module.__name__].rules


@cache
def verdicts_on(name):
    return verify_rules(rules_of(name))


def message_of(module, name):
    return next(verdict.findings[0].message for verdict in verdicts_on(module) if verdict.rule.name == name)


def expected_of(rule):
    if not rule.name.startswith("wrong"):
        return rule.name, "verified", "", []
    usual = "poor-approximation" if rule.approximates else "wrong-result"
    return rule.name, "wrong", "", [next((c for prefix, c in CHECKS.items() if rule.name.startswith(prefix)), usual)]


@pytest.mark.parametrize("module", MODULES)
def test_right_rules_are_verified_and_wrong_ones_caught(module):
    found = [(v.rule.name, v.status, v.reason, [each.check for each in v.findings]) for v in verdicts_on(module)]
    assert found == [expected_of(rule) for rule in rules_of(module)]


def test_a_second_mode_far_in_a_tail_accuses_no_right_rule():
    """With this seed, 3% of the density at 6 standard deviations comes from precisions that the grid misses."""
    (verdict,) = verify_rules([rule for rule in rules_of("awkward") if rule.name == "both_unknown"], seed=19)
    assert verdict.status == "verified"


def test_every_row_of_the_known_bugs_has_a_twin():
    assert sum(rule.name.startswith("wrong") for rule in rules_of("known_bugs")) >= 20


def test_the_right_parameters_are_recovered():
    message = message_of("known_bugs", "wrong_to_mean")
    shape, scale = ast.literal_eval(re.search(r"InverseGamma(\(.*?\))", message)[1])
    _, variance = ast.literal_eval(re.search(r"the definition gives NormalMeanVariance(\(.*?\))", message)[1])
    assert variance == pytest.approx(scale / shape, rel=1e-5)


def test_the_simplest_failing_input_is_shown():
    assert "'out': PointMass(" in message_of("known_bugs", "wrong_to_mean")
    assert re.search(r"'in': \[[^]]*\]", message_of("deterministic", "wrong_term_beyond_two"))[0].count("Normal") == 2


def test_a_verdict_does_not_depend_on_the_other_rules():
    verdicts = [verdict for verdict in verdicts_on("known_bugs") if verdict.rule.spec.name == "gamma"][::-1]
    assert len(verdicts) > 1
    assert verify_rules([verdict.rule for verdict in verdicts], jobs=1) == verdicts


def test_another_seed_gives_other_inputs_and_the_same_statuses():
    for first, again in zip(verdicts_on("known_bugs"), verify_rules(rules_of("known_bugs"), seed=1), strict=True):
        assert again.status == first.status
        assert not again.findings or again.findings != first.findings
