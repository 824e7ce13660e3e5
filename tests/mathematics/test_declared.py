import re
from pathlib import Path

import pytest
from support.projects import IMPORTS, Project, found

from mprules import check_rules

SOURCE = Path(__file__).with_name("declared.py")
SLIP = f"""{IMPORTS}
import numpy as np

def node(name):
    logpdf = lambda out, rate: 2 * np.log(rate) - rate * out
    positive = dict.fromkeys(["out", "rate"], domains.positive)
    declare = define_factor_node(type=Stochastic, interfaces=["out", "rate"], domains=positive, logpdf=logpdf)
    return define_message_update_rule(declare(type(name, (), {{}})), "rate", q=["out"])

@node("A")
def right(out: PointMass) -> Gamma:
    return GammaShapeRate(2, out.value)

@node("B")
def shares_the_slip(out: PointMass) -> Gamma:
    return GammaShapeRate(3, out.value)

@node("C")
def has_a_typo(out: PointMass) -> Gamma:
    return GammaShapeRate(2, out.valeu)
"""
FAMILY = f"""{IMPORTS}
import numpy as np

class Exponential(Distribution):
    parameters = {{"rate": domains.positive}}
    support = domains.positive

    def logpdf(self, x):
        return np.log(self.rate) - self.rate * x

    {{comment}}
    @property
    def mean(self):
        {{body}}
"""


def test_just_what_is_wrong_has_an_error(tmp_path):
    """The module adds to `prod`, so it runs in a process of its own."""
    done = Project(tmp_path).spawn("-m", "mprules_cli", "check", "--output-format=concise", str(SOURCE))
    *issues, summary = done.stdout.splitlines()
    reported = [re.search(r": (MP\d+) (\w+)", line).groups() for line in issues]
    assert sorted(name for _, name in reported) == sorted(re.findall(r"wrong_\w+", SOURCE.read_text(encoding="utf-8")))
    assert {code for code, _ in reported} == {"MP353", "MP354", "MP355"}
    assert summary.startswith(
        "Checked 1 rule: 1 verified; 16 families: 16 verified; 23 operations: 13 verified, 10 wrong"
    )


def test_the_error_is_on_a_definition_that_is_no_density_and_no_rule_passes_by_it(project):
    report = project.json(str(project.write("nodes.py", SLIP)))
    on_nodes = [("unnormalised-definition", name) for name in "ABC"]
    assert [(each["check"], each["rule"]) for each in report["issues"]] == [*on_nodes, ("rule-raises", "has_a_typo")]
    assert (report["summary"]["verified"], report["summary"]["unverified"]) == (0, 2)


def family(project, body, comment=""):
    return project.write("families.py", FAMILY.replace("{body}", body).replace("{comment}", comment))


def test_a_module_of_families_alone_is_a_target_and_the_error_is_on_the_method(project):
    path = family(project, "return self.rate")
    (issue,) = check_rules(path)
    assert (issue.check, issue.rule) == ("wrong-family-method", "Exponential.mean")
    assert path.read_text().splitlines()[issue.line - 1].strip() == "@property"
    assert check_rules(path, static=True) == []


def test_a_comment_on_the_method_suppresses_it(project):
    assert check_rules(family(project, "return self.rate", "# mprules: ignore[MP352] kept for old results")) == []


@pytest.mark.parametrize(
    ("body", "check"),
    [
        ("return 1 / self.rate + np.ones(2) @ np.ones(3)", "wrong-family-method"),
        ("__import__('os')._exit(3)", "unverified-mathematics"),
    ],
)
def test_a_method_that_fails_by_accident_or_ends_its_process_does_not_pass(project, body, check):
    assert [name for name, _ in found(check_rules(family(project, body)))] == [check]
