import numpy as np
import pytest
from support.nodes import TAU, TWO, X, bare, declare, make_sum

from mprules import (
    Group,
    call_average_energy,
    call_marginal_update_rule,
    call_message_update_rule,
    define_dependencies,
    define_marginal_update_rule,
    define_message_update_rule,
)
from mprules.distributions import Distribution, MvNormalMeanCovariance, NormalMeanVariance, PointMass

N = NormalMeanVariance


def test_the_sum_of_three_terms_and_the_message_back():
    node = make_sum()
    forwards = call_message_update_rule(node, "out", m={"in": [N(1, 1), N(2, 0.5), N(-1, 2)]})
    backwards = call_message_update_rule(node, "in[1]", m={"out": N(3, 0.1), "in": (N(1, 1), None, N(-1, 2))})
    assert (forwards.value.params, forwards.logscale) == ((2.0, 3.5), 0)
    assert backwards.value.params == pytest.approx((3.0, 3.1))


def test_the_joint_of_a_group_is_a_kalman_update():
    node = make_sum()

    @define_marginal_update_rule(node, target=("in",), m=["out", "in..."])
    def joint(out: N, terms: Group[N]) -> MvNormalMeanCovariance:
        means, variances = np.array([term.params for term in terms]).T
        gain = variances / (variances.sum() + out.variance)
        covariance = np.diag(variances) - np.outer(gain, variances)
        return MvNormalMeanCovariance(means + gain * (out.mean - means.sum()), covariance)

    found = call_marginal_update_rule(node, ("in",), m={"out": N(4, 0.1), "in": [N(1, 1), N(2, 0.5)]}).value
    assert found.mean == pytest.approx([1 + 1 / 1.6, 2 + 0.5 / 1.6])
    assert found.precision == pytest.approx(np.array([[11, 10], [10, 12]]))


@pytest.mark.parametrize(
    ("selector", "annotation", "given", "expected"),
    [
        ("in[!k]", Group[Distribution], [X, None, TAU], [X, None, TAU]),
        ("in...", Group[Distribution], [X, TWO, TAU], [X, TWO, TAU]),
        ("in[k]", Group[Distribution], [None, TWO, None], [None, TWO, None]),
        ("in[k]", Distribution, [None, TWO, None], TWO),
    ],
)
def test_what_each_group_selector_delivers(selector, annotation, given, expected):
    node = bare("out", "in...")

    @define_message_update_rule(node, "in[k]", m=[selector])
    def rule(members: annotation, *, k):
        return (list(members) if isinstance(members, Group) else members), k

    assert call_message_update_rule(node, "in[1]", m={"in": given}).value == (expected, 1)


def test_own_member_and_the_others_are_separate_parameters():
    node = bare("out", "in...")
    define_dependencies(node, "in[k]", m=["in[k]", "in[!k]"])

    @define_message_update_rule(node, "in[k]", m=["in[k]", "in[!k]"])
    def rule(own: PointMass, others: Group[N]):
        return own, list(others)

    assert call_message_update_rule(node, "in[0]", m={"in": [TWO, X]}).value == (TWO, [None, X])


@pytest.mark.parametrize("means", [[None, X], [X, None]])
def test_matched_groups_share_the_index(means):
    node = bare("out", "mean...", "scale...", matched_groups=[("mean", "scale")])

    @define_message_update_rule(node, "scale[k]", q=["out", "mean[k]"])
    def rule(out: N, mean: Distribution):
        return mean

    k = means.index(X)
    whole = {"out": X, "mean": [each or TWO for each in means], "scale": [each and TAU for each in means[::-1]]}
    for q in ({"out": X, "mean": means}, whole):
        assert call_message_update_rule(node, f"scale[{k}]", q=q).value is X


def test_a_group_may_be_empty_or_have_no_other_member():
    node = bare("out", "in...", min_group_length=0)
    declare(node, "out", m={"in...": Group[N]}, name="forwards")
    declare(node, "in[k]", m={"out": N, "in[!k]": Group[N]}, name="backwards")
    assert call_message_update_rule(node, "out", m={"in": []}).value == "forwards"
    assert call_message_update_rule(node, "in[0]", m={"out": X, "in": [None]}).value == "backwards"


@pytest.mark.parametrize("name", ["in", "in_", "x"])
def test_aliases_serve_in_declarations_and_calls(name):
    node = bare("out", "in", aliases={"in": ["x"], "out": "y"})
    declare(node, "y", m={"x": N}, name="forwards")
    declare(node, None, q={("y", "x"): N}, name="energy")
    assert call_message_update_rule(node, "out", m={name: X}).value == "forwards"
    assert call_average_energy(node, q={("out", name): X}).value == "energy"


def test_a_group_reads_as_a_sequence_with_gaps():
    group = Group([X, TWO, TAU]).without(1)
    assert (len(group), group[1], group[-2], group[-1], group[:2]) == (3, None, None, TAU, (X, None))
    assert group.selected == [X, TAU]
    assert group.sum("mean") == 2.5
    assert not group.any(PointMass)
    assert group.without(0).selected == [TAU]
    with pytest.raises(TypeError):
        group[0] = X


def test_the_sum_over_the_others_keeps_small_terms_beside_a_huge_own_one():
    group = Group([N(0, 1e-9), N(0, 1e30), N(0, 2e-9)])
    assert group.without(1).sum("variance") == pytest.approx(3e-9, rel=1e-12, abs=0)
