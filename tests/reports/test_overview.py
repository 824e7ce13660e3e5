"""The overview that opens each format, and what `complete` promises."""

import json

import pytest
from support.nodes import bare, declare, make_noisy
from support.projects import IMPORTS, NODE, RIGHT, UNDEFINED, WRONG

from mprules import define_message_update_rule, rule_coverage
from mprules.audit.coverage.overview import COLUMNS, has_gap, node_status, offers
from mprules.distributions import Gamma, GammaShapeRate, PointMass, UnivariateNormal

N = UnivariateNormal


def row(coverage):
    return [[offer.completeness.status for offer in offers(coverage, column)] for column in COLUMNS]


def test_a_wrong_rule_spoils_just_the_factorisations_that_rest_on_it():
    node = make_noisy()
    assert row(rule_coverage(node, static=True)) == [["conditional"], ["unchecked"], ["unchecked"], ["unchecked"]]

    @define_message_update_rule(node, "precision", q=["out", "mean"])
    def observed(out: PointMass, mean: N) -> GammaShapeRate:
        return GammaShapeRate(2.5, ((out.mean - mean.mean) ** 2 + mean.variance) / 2)

    coverage = rule_coverage(node)
    assert row(coverage)[1:] == [["wrong"], ["complete"], ["complete"]]
    assert not coverage.factorisations[-1].messages.complete
    assert node_status(coverage) == "wrong"


def test_unverified_rules_are_not_complete():
    node = bare("out", "x")

    @define_message_update_rule(node, "out", m=["x"])
    @define_message_update_rule(node, "x", m=["out"])
    def passed_on(other: N) -> N:
        return other

    coverage = rule_coverage(node)
    assert row(coverage)[0] == ["unverified"] and not coverage.factorisations[0].messages


def test_messages_of_one_factorisation_and_the_energy_of_another_leave_a_gap():
    node = bare("out", "x")
    declare(node, "out", m={"x": N})
    declare(node, "x", m={"out": N})
    declare(node, None, q={"out": N, "x": Gamma})
    coverage = rule_coverage(node, static=True)
    assert row(coverage) == [["unchecked"], ["incomplete"], [], ["incomplete"]] and has_gap(coverage)


@pytest.mark.parametrize("form", ["terminal", "markdown"])
def test_the_counts_and_the_overview_come_first_and_factorisations_before_rules(project, form):
    project.write("nodes.py", NODE, RIGHT, WRONG.replace("mean + 1", "mean - 1"), UNDEFINED)
    text = project.run("coverage", "nodes.py", "--output-format", form).stdout
    order = ["2 nodes: ✓ 1 complete, 1 with a gap", "mean field", "○ Opaque (gap)", "the node's default", "forwards"]
    places = [text.index(each) for each in order]
    assert places == sorted(places)


def test_json_opens_with_the_overview_and_names_another_algorithm_that_does_better(project):
    other = "@dataclass(frozen=True)\nclass Other(DefaultAlgorithm): ...\n"
    project.write("nodes.py", NODE, RIGHT, other, WRONG.replace('m=["out"]', 'm=["out"], algorithm=Other'))
    report = json.loads(project.run("coverage", "nodes.py", "--static", "--output-format", "json").stdout)
    assert list(report)[:3] == ["format", "version", "overview"]
    (node,) = report["overview"]
    found = [(each["algorithm"], each["complete"]) for each in node["belief_propagation"]]
    assert found == [("DefaultAlgorithm", False), ("Other", True)] and node["mean_field"] is None
    assert "under Other" in project.run("coverage", "nodes.py", "--static").stdout.split("deterministic node:")[0]


HALF_A_DENSITY = """
class Halved(Distribution):
    parameters = {"rate": domains.positive}
    support = domains.positive

    def logpdf(self, x):
        return np.log(self.rate / 2) - self.rate * x
"""
LINEARISED = """
@define_factor_node(type=Deterministic, interfaces=["out", "x"])
def sine(x):
    return np.sin(x)

@define_message_update_rule(sine, "out", m=["x"], approximates=claims.Order(1, why="a tangent"))
def linearised(x: UnivariateNormal) -> NormalMeanVariance:
    return NormalMeanVariance(np.sin(x.mean), np.cos(x.mean) ** 2 * x.variance)
"""


@pytest.mark.parametrize("form", ["terminal", "markdown", "html", "json"])
def test_claims_errors_and_families_show_in_every_format(project, form):
    project.write("nodes.py", IMPORTS, "import numpy as np\n", HALF_A_DENSITY, LINEARISED)
    text = project.run("coverage", "nodes.py", "--output-format", form).stdout
    assert all(each in text for each in ("Order(1)", "a tangent", "standard deviations", "integrates to 0.5"))
    if form == "json":
        report = json.loads(text)
        assert [(each["name"], each["status"]) for each in report["checks"]] == [("Halved", "wrong")]
        assert report["nodes"][0]["rows"][0]["rules"][0]["error"]["value"] > 0.01


@pytest.mark.parametrize("form", ["terminal", "html"])
def test_a_package_of_families_alone_has_coverage(project, form):
    project.write("families.py", IMPORTS, "import numpy as np\n", HALF_A_DENSITY)
    result = project.run("coverage", "families.py", "--static", "--output-format", form)
    assert result.exit_code == 0 and "Halved" in result.stdout


def test_the_json_of_a_check_holds_claims_and_families_too(project):
    project.write("nodes.py", IMPORTS, "import numpy as np\n", HALF_A_DENSITY, LINEARISED)
    report = project.json("nodes.py")
    assert report["mathematics"] == {"family": {"wrong": 1}}
    (found,) = report["approximations"]
    assert "Order(1)" in found["claim"] and "standard deviations" in found["error"]
