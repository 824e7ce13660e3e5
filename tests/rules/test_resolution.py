import math
from dataclasses import dataclass
from itertools import permutations

import pytest
from support.nodes import TAU, TWO, X, bare, declare, failure, make_noisy, make_sum

from mprules import (
    AmbiguousRuleError,
    DefaultAlgorithm,
    Deterministic,
    Group,
    call_average_energy,
    call_marginal_update_rule,
    call_message_update_rule,
    define_message_update_rule,
    domains,
    list_rules,
    which_average_energy,
    which_marginal_update_rule,
    which_message_update_rule,
)
from mprules.distributions import (
    Distribution,
    FactorizedCluster,
    Gamma,
    NormalMeanPrecision,
    NormalMeanVariance,
    PointMass,
    UnivariateNormal,
)


@dataclass(frozen=True)
class Extension(DefaultAlgorithm):
    order: int = 3


@dataclass(frozen=True)
class Separate:
    order: int


def winner(node, target="out", **inputs):
    return call_message_update_rule(node, target, **inputs).value


@pytest.mark.parametrize("order", list(permutations(range(4))))
def test_the_most_specific_types_win_in_any_order(order):
    node = bare("out", "x")
    rules = [
        ("any", Distribution),
        ("either", UnivariateNormal | Gamma),
        ("family", UnivariateNormal),
        ("exact", type(X)),
    ]
    for index in order:
        declare(node, "out", m={"x": rules[index][1]}, name=rules[index][0])
    found = [winner(node, m={"x": x}) for x in (TWO, TAU, NormalMeanPrecision(0, 1), X)]
    assert found == [name for name, _ in rules]


def test_a_tie_names_both_rules_until_a_narrower_rule_settles_it():
    node = bare("out", "a", "b")
    declare(node, "out", m={"a": UnivariateNormal, "b": Distribution}, name="left")
    declare(node, "out", m={"a": Distribution, "b": UnivariateNormal}, name="right")
    assert winner(node, m={"a": X, "b": TAU}) == "left"
    with pytest.raises(AmbiguousRuleError, match=r"(?s)Ambiguous.*left.*right"):
        winner(node, m={"a": X, "b": X})
    declare(node, "out", m={"a": UnivariateNormal, "b": UnivariateNormal}, name="both")
    assert winner(node, m={"a": X, "b": X}) == "both"


def test_a_duplicate_is_an_error_even_after_a_cached_call_and_in_another_order():
    node = bare("out", "a", "b")
    declare(node, "out", m={"a": UnivariateNormal, "b": Gamma | PointMass}, name="first")
    assert winner(node, m={"a": X, "b": TAU}) == "first"
    declare(node, "out", m={"b": PointMass | Gamma, "a": UnivariateNormal}, name="second")
    with pytest.raises(AmbiguousRuleError, match=r"(?s)Duplicate.*first.*second"):
        winner(node, m={"a": X, "b": TAU})


def test_a_group_dispatches_on_every_member():
    node = bare("out", "in...")
    declare(node, "out", m={"in...": Group[PointMass]}, name="known")
    declare(node, "out", m={"in...": Group[UnivariateNormal | PointMass]}, name="mixed")
    assert [winner(node, m={"in": members}) for members in ([TWO, TWO], [TWO, X])] == ["known", "mixed"]
    assert failure(node, "out", m={"in": [X, TAU]}).report.diagnosis == "type mismatch"


def test_an_extension_inherits_and_overrides_but_a_separate_algorithm_does_not():
    node = bare("out", "x")
    declare(node, "out", m={"x": Distribution}, name="default")
    declare(node, "out", m={"x": Gamma}, name="extended", algorithm=Extension)
    assert winner(node, m={"x": X}, algorithm=Extension()) == "default"
    assert winner(node, m={"x": TAU}, algorithm=Extension) == "extended"
    assert winner(node, m={"x": TAU}) == "default"
    assert failure(node, "out", m={"x": X}, algorithm=Separate(1)).report.diagnosis == "other algorithm"


def test_a_rule_gets_the_settings_of_the_call_or_else_of_the_node():
    node = bare("out", "x", algorithm=Separate(5))

    @define_message_update_rule(node, "out", m=["x"])
    def rule(x: Distribution, *, algorithm: Separate):
        return algorithm.order

    assert [winner(node, m={"x": X}, algorithm=each) for each in (None, Separate(7), Separate(8))] == [5, 7, 8]


def test_a_point_mass_serves_on_either_channel_with_the_fewest_swaps():
    node = make_noisy()
    assert which_message_update_rule(node, "out", m={"mean": X, "precision": TWO}).name == "widened"
    assert winner(node, m={"mean": TWO, "precision": TWO}) == NormalMeanPrecision(2, 2)
    failure(node, "out", m={"mean": X, "precision": TAU})


def test_among_equal_swaps_fewer_marginals_win_then_interface_order():
    node = bare("out", "a", "b")
    declare(node, "out", m={"a": PointMass}, q={"b": PointMass}, name="swaps_b")
    declare(node, "out", m={"b": PointMass}, q={"a": PointMass}, name="swaps_a")
    assert winner(node, m={"a": TWO, "b": TWO}) == "swaps_a"
    other = bare("out", "a", "b")
    declare(other, "out", q={"a": PointMass, "b": PointMass}, name="marginals")
    declare(other, "out", m={"a": PointMass, "b": PointMass}, name="messages")
    assert winner(other, m={"a": TWO}, q={"b": TWO}) == "messages"


def test_the_own_edge_is_never_swapped():
    node = bare("out", "x")
    declare(node, "out", m={"x": Distribution, "out": Distribution})
    assert failure(node, "out", m={"x": X}, q={"out": TWO}).report.near_misses[0].faults == {"channel"}


def test_point_masses_split_off_a_joint():
    node, everything = make_noisy(), ("out", "mean", "precision")
    pair = call_marginal_update_rule(node, everything, m={"out": X, "mean": X, "precision": TWO})
    assert list(pair.value.blocks) == [("out", "mean"), ("precision",)]
    assert pair.value.blocks["out", "mean"].precision.tolist() == [[2.5, -2], [-2, 2.5]]
    m = {"out": PointMass(6.0), "mean": X, "precision": TWO}
    single = call_marginal_update_rule(node, everything, m=m)
    assert list(single.value.blocks) == [("out",), ("mean",), ("precision",)]
    assert single.value.blocks["mean",].mean == pytest.approx((0.5 * 1 + 2 * 6) / 2.5)
    assert which_marginal_update_rule(node, everything, m=m) is single.rule
    assert (single.logscale, single.logscale_reason) == (None, "only a message has a log scale")
    assert which_marginal_update_rule(node, everything, m=dict.fromkeys(everything, TWO)) is None


def test_a_group_with_one_uncertain_member_needs_no_joint_rule():
    m = {"out": NormalMeanVariance(7, 2), "in": [TWO, X, TWO]}
    blocks = call_marginal_update_rule(make_sum(), ("in",), m=m).value.blocks
    assert list(blocks) == [("in[0]",), ("in[1]",), ("in[2]",)]
    assert (blocks["in[1]",].mean, blocks["in[1]",].variance) == pytest.approx((2, 1))


@pytest.mark.parametrize(
    ("domain", "logscale", "expected"),
    [(domains.real, -math.log(10), math.log(10)), (domains.real, None, math.nan), (domains.count, None, 0)],
)
def test_an_input_pinned_by_an_observation_keeps_the_jacobian(domain, logscale, expected):
    node = bare("out", "in", type=Deterministic, domains={"in": domain})

    @define_message_update_rule(node, "in", m=["out"], logscale=logscale)
    def tenth(out: PointMass) -> PointMass:
        return PointMass(out.value / 10)

    joint = call_marginal_update_rule(node, ("in",), m={"out": PointMass(20.0), "in": X}).value
    assert joint.blocks == {("in",): TWO}
    assert joint.log_jacobian == pytest.approx(expected, nan_ok=True)


def test_a_factorised_joint_stands_for_its_blocks():
    node, joint = make_noisy(), FactorizedCluster({("out",): PointMass(4.0), ("mean",): X})
    assert winner(node, "precision", q={("out", "mean"): joint}).params == (1.5, (9 + 2) / 2)
    declare(node, None, q={"out": PointMass, "mean": UnivariateNormal, "precision": Gamma}, name="split")
    q = {("out", "mean"): joint, "precision": TAU}
    assert call_average_energy(node, q=q).rule is which_average_energy(node, q=q) is list_rules(node)[-1]


def test_a_narrower_refusal_beats_a_general_rule():
    node = bare("out", "x")
    declare(node, "out", m={"x": Distribution}, name="general")
    declare(node, "out", m={"x": Gamma}, unsupported="use Other")
    assert winner(node, m={"x": X}) == "general"
    assert "use Other" in str(failure(node, "out", m={"x": TAU}))


def test_a_whole_group_is_never_half_swapped():
    node = bare("out", "in...")

    @define_message_update_rule(node, "in[k]", m=["in..."])
    def members(group: Group[Distribution]):
        return list(group)

    assert winner(node, "in[0]", m={"in": [X, TWO]}) == [X, TWO]
    failure(node, "in[0]", m={"in": [X, None]}, q={"in": [None, TWO]})
