from __future__ import annotations

import operator
import subprocess
import sys
import typing
from dataclasses import dataclass

import pytest
from support.nodes import TAU, X, bare, declare

from mprules import (
    DeclarationError,
    DefaultAlgorithm,
    Deterministic,
    Group,
    Stochastic,
    call_message_update_rule,
    define_average_energy,
    define_dependencies,
    define_factor_node,
    define_message_update_rule,
    domains,
    list_rules,
    nodespec,
)
from mprules.distributions import Distribution, Gamma, UnivariateNormal
from mprules.rules.resolve.delivery import delivered, factorisation_delivering, factorisations, mean_field, unfactorised
from mprules.rules.spec.rule import Kind

N = UnivariateNormal
Bounded = typing.TypeVar("Bounded", bound=Gamma)


@typing.runtime_checkable
class HasMean(typing.Protocol):
    mean: float


def faults_of(declaration):
    with pytest.raises(DeclarationError) as caught:
        declaration()
    return [problem.check for problem in caught.value.problems]


def test_decorators_return_their_argument_and_local_classes_dispatch():
    class Local(Distribution):
        parameters = {"size": domains.real}  # noqa: RUF012

    def node(x):
        return x

    def rule(x: Local | Gamma) -> Local:
        return x

    assert define_factor_node(type=Deterministic, interfaces=["out", "x"])(node) is node
    assert define_message_update_rule(node, "out", m=["x"])(rule) is rule
    assert call_message_update_rule(node, "out", m={"x": Local(1.0)}).value == Local(1.0)
    assert (list_rules(node)[0].returns, nodespec(node).function) == ((Local,), node)


@pytest.mark.parametrize(
    "annotation",
    ["typing.Union[Gamma, N]", "Gamma", Bounded, typing.Annotated[Gamma, "note"]],
    ids=repr,
)
def test_every_spelling_of_an_annotation_dispatches(annotation):
    node = bare("out", "x")

    def rule(x):
        return x

    rule.__annotations__["x"] = annotation
    define_message_update_rule(node, "out", m=["x"])(rule)
    assert call_message_update_rule(node, "out", m={"x": TAU}).value is TAU


@pytest.mark.parametrize(
    ("target", "m", "q", "options", "check"),
    [
        ("output", {"x": N}, {}, {}, "unknown-interface"),
        ("out", {"y": N}, {}, {}, "unknown-interface"),
        ("in", {"out": N}, {}, {}, "selector-form"),
        ("in...", {"out": N}, {}, {}, "selector-form"),
        ("out", {"x...": Group[N]}, {}, {}, "selector-form"),
        ("out", {"in[!k]": Group[N]}, {}, {}, "selector-form"),
        ("out", {"in[0]": N}, {}, {}, "selector-form"),
        ("in[k]", {"in...": Group[N], "in[k]": N}, {}, {}, "selector-form"),
        ("out", {("x", "in"): N}, {}, {}, "bad-cluster"),
        ("out", {}, {("in", "x"): N}, {}, "bad-cluster"),
        (("x",), {"x": N}, {}, {}, "bad-cluster"),
        ("out", {"x": HasMean}, {}, {}, "unusable-annotation"),
        ("out", {"x": float}, {}, {}, "unusable-annotation"),
        ("out", {"x": N | None}, {}, {}, "unusable-annotation"),
        ("out", {"x": "Undefined"}, {}, {}, "unusable-annotation"),
        ("out", {"x": Group[N]}, {}, {}, "unusable-annotation"),
        ("out", {"in...": N}, {}, {}, "unusable-annotation"),
        ("out", {"in...": list[N]}, {}, {}, "unusable-annotation"),
        ("out", {"x": N}, {}, {"logscale": "0"}, "invalid-option"),
        ("out", {"x": N}, {}, {"logscale": lambda: 0}, "invalid-option"),
        ("out", {"x": N}, {}, {"approximates": True}, "invalid-option"),
        ("out", {"x": N}, {}, {"batch": True}, "invalid-option"),
        ("out", {"x": N}, {}, {"batched": "no"}, "invalid-option"),
        ("out", {"x": N}, {}, {"algorithm": DefaultAlgorithm()}, "invalid-option"),
    ],
)
def test_a_malformed_rule_raises_at_once_and_is_not_registered(target, m, q, options, check):
    node = bare("out", "x", "in...")
    assert faults_of(lambda: declare(node, target, m, q, **options)) == [check]
    assert list_rules(node) == []


def test_parameters_are_matched_with_selectors():
    decorate = define_message_update_rule(bare("out", "a", "b"), "out", m=["a", "b"])

    def swapped(b: N, _a: N): ...
    def too_few(a: N): ...
    def two_faults(a, b: N, *, random): ...

    assert faults_of(lambda: decorate(swapped)) == ["swapped-parameters"]
    assert faults_of(lambda: decorate(too_few)) == ["parameter-count"]
    assert sorted(faults_of(lambda: decorate(two_faults))) == ["missing-annotation", "unknown-service"]
    assert faults_of(lambda: declare(operator.pow, "out")) == ["undeclared-node"]


@pytest.mark.parametrize(
    "keywords",
    [
        {"type": "stochastic"},
        {"interfaces": "out"},
        {"interfaces": ["out", "out"]},
        {"interfaces": ["out...", "x"]},
        {"interfaces": ["out", 1]},
        {"min_group_length": -1},
        {"aliases": {"x": "out"}},
        {"aliases": ["y"]},
        {"aliases": {"x": 1}},
        {"matched_groups": [("x", "out")]},
        {"matched_groups": "x"},
        {"matched_groups": [1]},
        {"domains": {"x": "positive"}},
        {"domains": {"y": domains.positive}},
        {"domains": domains.positive},
        {"initial_messages": {"x": 1.0}},
        {"function": lambda: 0},
        {"factorisation": ["out"]},
        {"algorithm": "ep"},
        {"dependencies": {"x": ["out"]}},
        {"dependencies": ["out"]},
        {"type": Deterministic, "logpdf": lambda out, x: 0},
    ],
    ids=lambda options: ",".join(options),
)
def test_a_malformed_node_raises_at_once(keywords):
    decorate = define_factor_node(**{"type": Stochastic, "interfaces": ["out", "x"], **keywords})
    assert len(faults_of(lambda: decorate(lambda x: X))) == 1


def test_a_declaration_knows_the_line_of_its_decorator():
    node = bare("out")
    here = sys._getframe().f_lineno

    @define_message_update_rule(
        node,
        "out",
    )
    def rule(): ...

    assert list_rules(node)[0].location == f"{__file__}:{here + 2}"


def test_a_node_is_declared_once():
    node = bare("out")
    assert faults_of(lambda: define_factor_node(type=Stochastic, interfaces=["out"])(node)) == ["invalid-node"]


def test_an_extension_inherits_dependencies_until_it_declares_its_own():
    @dataclass(frozen=True)
    class Child(DefaultAlgorithm): ...

    spec = nodespec(bare("out", "x", dependencies={"x": {"m": ["out", "x"]}}))

    def reads(algorithm):
        return [str(read) for read in delivered(spec, Kind.MESSAGE, spec.selector("x"), mean_field(spec), algorithm)]

    assert reads(Child) == ["m[out]", "m[x]"]
    define_dependencies(spec.node, "x", q=["out"], m=["x"], algorithm=Child)
    assert (reads(Child), reads(DefaultAlgorithm)) == (["m[x]", "q[out]"], ["m[out]", "m[x]"])
    assert faults_of(lambda: define_dependencies(spec.node, "x", m=["out"])) == ["invalid-option"]


@pytest.mark.parametrize(("interfaces", "count"), [("abcd", 15), ("abcde", 52), (["a", "b", "in..."], 7)])
def test_factorisations_are_the_partitions_and_each_is_found_again_from_its_deliveries(interfaces, count):
    spec = nodespec(bare(*interfaces))
    every = list(factorisations(spec))
    assert len(set(every)) == count
    assert {unfactorised(spec), mean_field(spec)} <= set(every)
    for factorisation in every:
        for target in spec.targets:
            reads = delivered(spec, Kind.MESSAGE, target, factorisation, DefaultAlgorithm)
            assert factorisation_delivering(spec, Kind.MESSAGE, target, reads, DefaultAlgorithm) == factorisation


TYPED = """
from typing import assert_type

from mprules import Deterministic, Group, define_factor_node, define_message_update_rule
from mprules.distributions import NormalMeanVariance as N


@define_factor_node(type=Deterministic, interfaces=["out", "in..."])
def total(terms: list[float]) -> float:
    return sum(terms)


@define_message_update_rule(total, "out", m=["in..."], batched=True)
def first(terms: Group[N]) -> N:
    assert_type(terms.selected[0], N)
    print(terms[0].mean, [term.variance for term in terms])
    print(terms[0].no_such_moment)  # type: ignore[union-attr]
    return terms.selected[0]


assert_type(total([1.0]), float)
assert_type(first(Group([N(0, 1)])), N)
first(N(0, 1))  # type: ignore[arg-type]
"""


def test_decorated_functions_keep_their_types_under_mypy(tmp_path, pytestconfig):
    pytest.importorskip("mypy")
    (tmp_path / "typed.py").write_text(TYPED)
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", tmp_path / "typed.py"]
    done = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_an_energy_decorator_with_no_arguments_is_refused():
    def energy(out: Gamma) -> float:
        return 0.0

    assert faults_of(lambda: define_average_energy(energy)) == ["undeclared-node"]


@pytest.mark.parametrize(
    ("node", "options"),
    [
        (lambda b, a: None, {}),
        (lambda: None, {"function": lambda b, a: None}),
        (lambda: None, {"logpdf": lambda a, b, out: 0.0}),
    ],
)
def test_a_definition_with_its_parameters_in_another_order_is_refused(node, options):
    with pytest.raises(DeclarationError, match="order of the interfaces"):
        define_factor_node(type=Stochastic, interfaces=["out", "a", "b"], **options)(node)


def test_what_is_almost_a_node_is_told_apart():
    class Family:
        pass

    @define_factor_node(type=Stochastic, interfaces=["out"])
    class Member(Family):
        pass

    for thing, advice in [(Member(), "not an instance"), ("Member", "not a string"), (Family, "nodes are 'Member'")]:
        with pytest.raises(LookupError, match=advice):
            nodespec(thing)
