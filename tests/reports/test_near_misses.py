import importlib
import sys
from dataclasses import dataclass

import pytest
from support.nodes import TAU, TWO, X, bare, declare, failure, make_noisy, make_sum
from support.projects import IMPORTS, NODE, RIGHT

from mprules import (
    Group,
    RuleNotFoundError,
    call_average_energy,
    call_marginal_update_rule,
    call_message_update_rule,
    check_rules,
    define_dependencies,
    domains,
)
from mprules.distributions import Beta, Distribution, Gamma, NormalMeanPrecision, PointMass, Poisson, UnivariateNormal


@dataclass(frozen=True)
class Unscented:
    spread: float


def advice(error, kind):
    return " ".join(each.text for each in error.report.suggestions if each.kind == kind)


def test_a_type_mismatch_marks_each_input_and_names_the_family():
    error = failure(make_sum(), "in[1]", m={"out": NormalMeanPrecision(0, 1), "in": [X, None]})
    (miss,) = error.report.near_misses
    assert error.report.diagnosis == "type mismatch"
    assert [(str(check.read), check.ok) for check in miss.inputs] == [("m[out]", False), ("m[in[!k]]", True)]
    assert "`out: UnivariateNormal`" in advice(error, "annotation")
    text = str(error)
    assert "towards in[1] of Sum" in text
    assert f"nodes.py:{miss.rule.line}" in text
    assert (text.count("✗"), text.count("✓")) == (1, 1)


def test_an_observation_suggests_taking_point_masses():
    error = failure(make_sum(), "in[0]", m={"out": TWO, "in": [None, X]})
    assert "`out: NormalMeanVariance | PointMass`" in advice(error, "annotation")


def test_the_factorisation_under_which_a_rule_fits_is_named():
    error = failure(make_noisy(), "out", m={"mean": X, "precision": TAU})
    assert error.report.diagnosis == "other inputs"
    assert "q(out, mean) q(precision)" in advice(error, "factorisation")
    assert "'precision' as a marginal" in advice(error, "factorisation")
    assert error.report.stub.startswith("from mprules")


def test_no_factorisation_is_suggested_for_a_node_that_has_no_choice():
    error = failure(make_sum(), "out", q={"in": [X, X]})
    assert not advice(error, "factorisation")
    assert "'in' as a message" in advice(error, "inputs")
    assert error.report.stub.startswith("# No factorisation delivers")


def test_the_algorithm_under_which_a_rule_fits_is_named():
    node = bare("out", "x")
    declare(node, "out", m={"x": Gamma})
    declare(node, "out", m={"x": UnivariateNormal}, algorithm=Unscented)
    error = failure(node, "out", m={"x": X})
    assert error.report.diagnosis == "other algorithm"
    assert "algorithm=Unscented(spread=...)" in advice(error, "algorithm")


@pytest.mark.parametrize(
    ("target", "inputs", "meant"),
    [
        ("precison", {"q": {"out": X, "mean": X}}, "Did you mean 'precision'?"),
        ("out", {"m": {"maen": X}, "q": {"precision": TAU}}, "Did you mean 'mean'?"),
        ("precision", {"q": {("mean", "out"): X}}, "Write ('out', 'mean')."),
    ],
)
def test_a_wrong_name_gets_the_one_probably_meant_and_no_stub(target, inputs, meant):
    error = failure(make_noisy(), target, **inputs)
    assert (error.report.diagnosis, advice(error, "name"), error.report.stub) == ("bad name", meant, None)


def test_absent_inputs_own_edges_and_dependencies_are_pointed_out():
    assert "'precision'" in advice(failure(make_noisy(), "out", m={"mean": X}), "inputs")
    assert "Put None" in advice(failure(make_sum(), "in[0]", m={"out": X, "in": [X, X]}), "inputs")
    node = bare("out", "x")
    define_dependencies(node, "x", m=["out", "x"])
    assert "declared to read m[out], m[x]" in advice(failure(node, "x", m={"out": X}), "inputs")


def test_something_that_is_no_node_is_explained():
    node = make_sum()
    assert "not an instance" in advice(failure(node(), "out"), "name")
    assert "not a string" in advice(failure("Sum", "out"), "name")
    assert failure([node], "out").report.diagnosis == "undeclared node"


def test_a_refusal_gives_its_reason_and_no_stub():
    node = bare("out", "x")
    declare(node, "out", m={"x": Gamma}, unsupported="use SoftDot")
    report = failure(node, "out", m={"x": TAU}).report
    assert (report.diagnosis, report.summary, report.stub) == ("unsupported on purpose", "use SoftDot", None)
    assert failure(node, "out", m={"x": X}).report.diagnosis == "no rule for the target"


def test_the_nearest_rules_are_ranked_and_capped():
    node = bare("out", "a", "b")
    declare(node, "out", m={"a": UnivariateNormal}, name="too_few")
    for number, cls in enumerate([Beta, Gamma, Poisson]):
        declare(node, "out", m={"a": cls, "b": cls}, name=f"far{number}")
    declare(node, "out", m={"a": UnivariateNormal, "b": Gamma}, name="other_family")
    declare(node, "out", m={"a": UnivariateNormal, "b": NormalMeanPrecision}, name="other_parametrisation")
    report = failure(node, "out", m={"a": X, "b": X}).report
    assert [miss.rule.name for miss in report.near_misses] == ["other_parametrisation", "other_family", "far0"]
    assert report.omitted == 3


def test_an_installed_package_is_named_if_it_knows_the_node_and_is_never_run(project, monkeypatch):
    project.write("base.py", NODE)
    project.write("addon/__init__.py", IMPORTS, "from base import increment\n", RIGHT)
    project.write("stranger.py", "raise SystemExit")
    project.write("addon-1.dist-info/METADATA", "Name: addon\nVersion: 1\n")
    project.write("addon-1.dist-info/entry_points.txt", "[mprules.rules]\na = addon\nb = stranger\nc = absent\n")
    monkeypatch.syspath_prepend(project.root)
    node = importlib.import_module("base").increment
    error = failure(node, "out", m={"x": X})
    assert [each.text.split("`")[1] for each in error.report.suggestions] == ["import addon"]
    assert "addon" not in sys.modules
    importlib.import_module("addon")
    assert not advice(failure(node, "out", m={"x": TAU}), "package")


class Own(Distribution):
    parameters = {"size": domains.real}  # noqa: RUF012


@pytest.mark.parametrize(
    "call",
    [
        lambda node: call_message_update_rule(node, "out", m={"lambda": X, "in": [X, TWO]}),
        lambda node: call_message_update_rule(node, "out", m={"lambda": Own(1), "in": [X]}, algorithm=Unscented(1)),
        lambda node: call_message_update_rule(node, "in[1]", m={"out": TWO, "in": [X, None]}, q={"lambda": TAU}),
        lambda node: call_message_update_rule(node, "in[0]", m={"in": [None]}, q={("out", "lambda"): X}),
        lambda node: call_message_update_rule(node, "lambda", q={"out": X, "in": [X, X]}),
        lambda node: call_marginal_update_rule(node, ("in",), m={"in": [X, X]}, q={"out": X, "lambda": TAU}),
        lambda node: call_average_energy(node, q={("out", "in"): X, "lambda": TAU}),
    ],
)
def test_a_pasted_stub_serves_the_call_and_passes_the_checks(call):
    node = bare("out", "lambda", "in...", logpdf=lambda out, lambda_, in_: 0.0)
    declare(node, "lambda", q={"out": NormalMeanPrecision | PointMass, "in...": Group[Distribution]})
    with pytest.raises(RuleNotFoundError) as caught:
        call(node)
    exec(caught.value.report.stub, {"Node": node, "Own": Own, "Unscented": Unscented})
    with pytest.raises(NotImplementedError):
        call(node)
    assert check_rules(node, static=True) == []


def test_a_stub_can_be_pasted_into_the_nodes_own_module_inside_a_package(project):
    project.write("pack/__init__.py", "from pack.nodes import increment\n")
    project.write("pack/nodes.py", NODE)
    which = ("-m", "mprules_cli", "which", "pack.increment", "out", "-m", "x=Gamma")
    project.write("pack/nodes.py", NODE, project.spawn(*which).stdout.partition("the missing rule\n")[2])
    assert project.spawn(*which).stdout.startswith("increment_towards_out")
