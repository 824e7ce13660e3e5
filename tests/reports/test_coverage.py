from dataclasses import dataclass
from itertools import product

import pytest
from support.nodes import TWO, X, bare, declare, make_noisy, make_sum

from mprules import (
    DefaultAlgorithm,
    Deterministic,
    Group,
    RuleNotFoundError,
    define_dependencies,
    define_message_update_rule,
    rule_coverage,
    which_message_update_rule,
)
from mprules.audit.coverage.completeness import MOST_FACTORISATIONS
from mprules.distributions import (
    Distribution,
    GammaShapeRate,
    NormalMeanPrecision,
    NormalMeanVariance,
    PointMass,
    UnivariateNormal,
)
from mprules.rules.resolve.delivery import formula
from mprules.rules.spec.rule import Kind

N = UnivariateNormal


@dataclass(frozen=True)
class Extension(DefaultAlgorithm): ...


def views(node, algorithm=DefaultAlgorithm):
    found = rule_coverage(node, static=True).factorisations
    return {formula(each.clusters): each for each in found if each.algorithm is algorithm}


def gaps(view):
    return {need.role: need.status for need in view.gaps}


def test_a_row_for_each_target_and_a_column_for_each_algorithm():
    node = make_sum()
    declare(node, "out", m={"in...": Group[Distribution]}, name="extra", algorithm=Extension)
    coverage = rule_coverage(node, static=True)
    assert [row.role for row in coverage.rows] == ["message towards out", "message towards in[k]", "joint over (in,)"]
    assert coverage.algorithms == (DefaultAlgorithm, Extension)
    out = coverage.rows[0]
    assert [rule.name for rule in (*out.declared(Extension), *out.inherited(Extension))] == ["extra", "towards_out"]


def test_verdicts_are_shown_by_default():
    node = make_sum()

    @define_message_update_rule(node, "in[k]", m=["out", "in[!k]"])
    def careless(out: NormalMeanPrecision, others: Group[NormalMeanVariance]) -> NormalMeanVariance:
        return NormalMeanVariance(out.mean + others.sum("mean"), out.variance + others.sum("variance"))

    coverage = rule_coverage(node)
    assert {rule.name: coverage.status(rule) for rule in coverage.rules}["careless"] == "wrong"
    assert all(part in repr(coverage) for part in ("✗ careless", "✓ towards_term", "careless is wrong", "1 wrong"))


def test_each_factorisation_says_what_is_complete_and_what_is_missing():
    found = views(make_noisy())
    structured, mean_field = found["q(out, mean) q(precision)"], found["q(out) q(mean) q(precision)"]
    assert len(found) == 5
    assert structured.messages and structured.free_energy and not structured.gaps
    assert mean_field.messages and not mean_field.free_energy
    assert gaps(mean_field) == {"average energy": "missing"}


def test_belief_propagation_is_complete_once_point_masses_swap_and_split_off():
    view = views(make_noisy())["q(out, mean, precision)"]
    assert not view.messages
    assert view.messages.if_known == (("precision",), ("out", "mean"))
    assert view.free_energy.if_known == (("precision",),)


def test_the_view_agrees_with_real_lookups():
    node = make_noisy()
    uncertain = {"out": X, "mean": X, "precision": GammaShapeRate(2, 2)}
    for need in views(node)["q(out, mean, precision)"].needs[:3]:
        others = [name for name in uncertain if name != need.target.name]
        for is_known in product([False, True], repeat=2):
            known = {name for name, flag in zip(others, is_known, strict=True) if flag}
            m = {name: TWO if name in known else uncertain[name] for name in others}
            if any(known.issuperset(names) for names in need.if_known):
                assert which_message_update_rule(node, need.target.name, m).kind is Kind.MESSAGE
            else:
                with pytest.raises(RuleNotFoundError):
                    which_message_update_rule(node, need.target.name, m)


def test_a_refusal_differs_from_a_gap_and_one_uncertain_input_needs_no_joint():
    node = bare("out", "a", "b", type=Deterministic)
    declare(node, "out", m={"a": N, "b": N}, unsupported="no closed form")
    declare(node, "out", m={"a": PointMass, "b": N})
    declare(node, "b", m={"out": N, "a": PointMass})
    (view,) = views(node).values()
    assert list(gaps(view).values()) == ["unsupported", "missing", "missing", "missing"]
    assert view.messages.if_known == view.free_energy.if_known == (("a",),)


def test_the_free_energy_of_a_function_of_one_input_needs_the_message_back():
    node = bare("out", "x", type=Deterministic)
    assert not views(node)["q(out) q(x)"].free_energy
    declare(node, "x", m={"out": N})
    assert views(node)["q(out) q(x)"].free_energy


def test_declared_dependencies_replace_what_the_factorisation_delivers():
    node = bare("out", "x")
    declare(node, "out", m={"x": N})
    declare(node, "x", m={"out": N})
    define_dependencies(node, "x", m=["out", "x"], algorithm=Extension)
    assert views(node)["q(out, x)"].messages
    assert not views(node, Extension)["q(out, x)"].messages
    declare(node, "x", m={"out": N, "x": N}, algorithm=Extension)
    assert views(node, Extension)["q(out, x)"].messages


def test_an_extension_may_refuse_what_it_inherits():
    node = bare("out", "x")
    declare(node, "out", m={"x": N})
    declare(node, "out", m={"x": Distribution}, algorithm=Extension, unsupported="not here")
    assert gaps(views(node, Extension)["q(out, x)"])["message towards out"] == "unsupported"


def test_matched_groups_are_served_by_rules_that_read_their_own_members():
    node = bare("out", "a...", "b...", matched_groups=[("a", "b")], factorisation="mean-field")
    declare(node, "out", q={"a...": Group[N], "b...": Group[N]})
    declare(node, "a[k]", q={"out": N, "b[k]": N})
    declare(node, "b[k]", q={"out": N, "a...": Group[N], "b[!k]": Group[N]})
    (view,) = views(node).values()
    assert view.messages


@pytest.mark.parametrize("size", [5, 6, 40])
def test_a_node_with_many_interfaces_lists_what_its_rules_are_written_for(size):
    names = [f"x{j}" for j in range(size)]
    node = bare(*names)
    for name in names:
        declare(node, name, q={other: N | PointMass for other in names if other != name})
    declare(node, "x0", m={"x1": N}, q=dict.fromkeys(names[2:], N))
    coverage = rule_coverage(node, static=True)
    assert (len(coverage.factorisations), coverage.is_exhaustive) == (
        (MOST_FACTORISATIONS, True) if size == 5 else (3, False)
    )
    assert coverage.factorisations[-1].messages
    assert repr(coverage).count("structured") <= 3 * size
    assert "q(x0, x1)" in repr(coverage)
