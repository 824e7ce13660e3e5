"""Ambiguity detection against brute force: resolve every possible request, and see which rules tie."""

import inspect
import random
import re
from functools import reduce
from itertools import combinations, product
from operator import or_

import pytest
from support.projects import IMPORTS, NODE, found

from mprules import Deterministic, Group, check_rules, define_factor_node, define_message_update_rule, list_rules
from mprules.rules.resolve.registry import registry
from mprules.rules.resolve.request import build_request
from mprules.rules.resolve.resolution import best_matches, covers
from mprules.rules.spec.rule import Kind

CHECKS = ["duplicate-rule", "ambiguous-rules", "ambiguous-short-group"]


@pytest.fixture(autouse=True)
def _forget_declarations():
    yield
    registry.forget(__name__)


def random_classes(rng):
    classes = []
    for number in range(5):
        bases = rng.sample(classes, min(len(classes), rng.choice([0, 1, 1, 2])))
        bases = [base for base in bases if not any(other is not base and issubclass(other, base) for other in bases)]
        classes.append(type(f"C{number}", tuple(sorted(bases, key=classes.index, reverse=True)), {}))
    return classes


def declare(node, target, name, annotations):
    def rule(*inputs): ...

    rule.__name__ = name
    rule.__signature__ = inspect.Signature(
        inspect.Parameter(f"p{index}", inspect.Parameter.POSITIONAL_OR_KEYWORD, annotation=annotation)
        for index, annotation in enumerate(annotations.values())
    )
    define_message_update_rule(node, target, m=list(annotations))(rule)


def random_table(rng, interfaces, target, layouts, min_group_length):
    classes = random_classes(rng)
    node = define_factor_node(type=Deterministic, interfaces=interfaces, min_group_length=min_group_length)(
        lambda *values: 0.0
    )
    for number in range(rng.randint(2, 6)):
        unions = {selector: reduce(or_, rng.sample(classes, rng.randint(1, 3))) for selector in rng.choice(layouts)}
        grouped = {s: Group[union] if s.endswith(("...", "[!k]")) else union for s, union in unions.items()}
        declare(node, target, f"rule{number}", grouped)
    return node, classes


def groups_of(classes, shortest):
    return [list(members) for size in range(shortest, len(classes) + 1) for members in combinations(classes, size)]


def tying_pairs(node, target, calls):
    pairs = set()
    for m in calls:
        winners = [each.rule for each in best_matches(build_request(Kind.MESSAGE, node, target, m, {}))]
        pairs |= {frozenset({a.name, b.name}) for a, b in combinations(winners, 2)}
    return pairs


def reported_pairs(issues, check):
    return {frozenset({each.rule, re.search(r"rule\d", each.message)[0]}) for each in issues if each.check == check}


def assert_agrees(node, target, calls, short_calls=()):
    issues, rules = check_rules(node, select=CHECKS), list_rules(node)
    twins = [(a, b) for a, b in combinations(rules, 2) if covers(a, b) and covers(b, a)]
    copies = {b.name for _, b in twins}
    assert {each.rule for each in issues if each.check == "duplicate-rule"} == copies
    ties = {pair for pair in tying_pairs(node, target, calls) if not pair & copies}
    assert reported_pairs(issues, "ambiguous-rules") == ties
    short = {pair for pair in tying_pairs(node, target, short_calls) if not pair & copies}
    assert reported_pairs(issues, "ambiguous-short-group") == short - ties
    return bool(ties)


def test_plain_tables():
    ambiguous = 0
    for seed in range(200):
        layouts = [["a", "b", "c"], ["c", "a", "b"]]
        node, classes = random_table(random.Random(seed), ["out", "a", "b", "c"], "out", layouts, 1)
        ambiguous += assert_agrees(
            node, "out", [dict(zip("abc", each, strict=True)) for each in product(classes, repeat=3)]
        )
    assert 40 < ambiguous < 190


def test_tables_towards_a_member_of_a_group():
    for seed in range(100):
        node, classes = random_table(random.Random(seed), ["out", "xs..."], "xs[k]", [["out", "xs[!k]"]], 1)
        calls = [{"out": out, "xs": [None, *others]} for out in classes for others in groups_of(classes, 1)]
        assert_agrees(node, "xs[0]", calls, [{"out": out, "xs": [None]} for out in classes])


def test_tables_that_read_a_group_whole_or_in_parts():
    for seed in range(60):
        layouts = [["xs..."], ["xs[k]", "xs[!k]"]]
        node, classes = random_table(random.Random(seed), ["out", "xs..."], "xs[k]", layouts, 2)
        assert_agrees(node, "xs[0]", [{"xs": [own, *others]} for own in classes for others in groups_of(classes, 1)])


def test_tables_with_a_group_that_may_be_empty():
    for seed in range(60):
        node, classes = random_table(random.Random(seed), ["out", "a", "xs..."], "out", [["a", "xs..."]], 0)
        calls = [{"a": a, "xs": members} for a in classes for members in groups_of(classes, 1)]
        assert_agrees(node, "out", calls, [{"a": a, "xs": []} for a in classes])


PAIR = f"""{IMPORTS}
@define_factor_node(type=Deterministic, interfaces=["out", "a", "b"])
def add(a, b): return a + b

rule = define_message_update_rule(add, "out", m=["a", "b"])
@rule
def left(a: UnivariateNormal, b: Distribution): ...
@rule
def right(a: Distribution, b: UnivariateNormal | Gamma): ...
"""


def test_the_report_names_the_inputs_and_the_signature_that_settles_the_tie(project):
    (issue,) = project.issues(PAIR)
    assert "(m[a]: NormalMeanVariance, m[b]: NormalMeanVariance)" in issue.message
    settling = re.search(r"A rule for \((.*)\) would", issue.message)[1]
    assert settling == "a: UnivariateNormal, b: UnivariateNormal | Gamma"
    assert check_rules(project.write("settled.py", PAIR, f"@rule\ndef both({settling}): ..."), static=True) == []


def test_a_partly_covered_overlap_is_shown_by_what_is_left(project):
    issues = project.issues(PAIR, "@rule\ndef part(a: UnivariateNormal, b: UnivariateNormal): ...")
    assert ["m[b]: GammaShapeRate" in each.message for each in issues] == [True]


def test_a_family_is_covered_by_all_its_parametrisations(project):
    normals = "NormalMeanVariance | NormalMeanPrecision | NormalWeightedMeanPrecision"
    source = project.write("nodes.py", PAIR, f"@rule\ndef both(a: {normals}, b: {normals} | Gamma): ...")
    done = project.spawn("-m", "mprules_cli", "check", "--static", str(source))  # Other tests subclass the family.
    assert done.returncode == 0, done.stdout


def test_a_tie_with_another_package_is_reported_in_the_package_checked(project):
    rule = '@define_message_update_rule(increment, "out", m=["x"])\ndef {}(x: Gamma): ...\n'
    base = project.write("base.py", NODE, rule.format("first"))
    extension = project.write("extension.py", IMPORTS, "from base import increment\n", rule.format("second"))
    assert found(check_rules(extension, static=True)) == [("duplicate-rule", "second")]
    assert found(check_rules(base, static=True)) == [("duplicate-rule", "first")]
    assert found(check_rules(base, extension, static=True)) == [("duplicate-rule", "second")]


def test_the_operations_of_the_standard_families_have_no_ties(project):
    done = project.spawn("-m", "mprules_cli", "check", "--static", "mprules.distributions")
    assert done.returncode == 0, done.stdout
