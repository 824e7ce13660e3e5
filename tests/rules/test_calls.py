import math
import pickle

import numpy as np
import pytest
from support.nodes import TAU, TWO, X, bare, declare, failure, make_noisy, make_sum

from mprules import Group, Scaled, call_message_update_rule, define_message_update_rule, define_service, domains
from mprules.distributions import Distribution, Flat, MvNormalMeanCovariance, NormalMeanVariance, PointMass
from mprules.rules.spec.services import replace_zero_diagonal


def test_a_log_scale_is_a_number_a_function_or_computed_in_the_body():
    node = bare("out", "a", "b", "c")
    declare(node, "a", m={"out": PointMass}, logscale=math.inf)
    declare(node, "b", m={"out": PointMass}, logscale=lambda out: -math.log(out.value))

    @define_message_update_rule(node, "c", m=["out"])
    def scaled(out: PointMass) -> Scaled[Flat]:
        return Scaled(X, out.value + 1)

    results = [call_message_update_rule(node, target, m={"out": TWO}) for target in "abc"]
    assert [result.logscale for result in results] == [math.inf, -math.log(2), 3]
    assert results[2].value is X
    assert results[2].rule.returns == (Flat,)


def test_a_log_scale_is_undefined_with_a_reason():
    node = make_noisy()
    undeclared = call_message_update_rule(node, "precision", q={"out": TWO, "mean": TWO})
    variational = call_message_update_rule(node, "out", m={"mean": X}, q={"precision": TAU})
    assert (undeclared.logscale, variational.logscale) == (None, None)
    assert "declares no log scale" in undeclared.logscale_reason
    assert "q[precision]" in variational.logscale_reason
    assert call_message_update_rule(node, "out", m={"mean": X}, q={"precision": TWO}).logscale == 0


def test_a_rule_reads_incoming_log_scales_which_default_to_zero():
    node = bare("out", "x", "in...")

    @define_message_update_rule(node, "out", m=["x", "in..."])
    def rule(x: Distribution, members: Group[Distribution], *, logscales):
        return logscales

    m = {"x": X, "in": [X, X]}
    assert call_message_update_rule(node, "out", m, logscales={"in_": [1, 2]}).value == {"x": 0, "in": [1, 2]}
    with pytest.raises(ValueError, match="logscales names 'y'"):
        call_message_update_rule(node, "out", m, logscales={"y": 1})


def test_services_come_from_ctx_or_their_defaults():
    define_service("thermostat", lambda: 20)
    node = bare("out")

    @define_message_update_rule(node, "out")
    def rule(*, rng, thermostat, matrix_correction, own=1):
        return rng.random(), thermostat + own, matrix_correction(np.diag([0.0, 3.0])).tolist()

    draw = np.random.default_rng(5).random()
    assert call_message_update_rule(node, "out", ctx={"rng": 5}).value == (draw, 21, [[1e-12, 0], [0, 3]])
    ctx = {"rng": np.random.default_rng(5), "thermostat": 0, "matrix_correction": lambda matrix: matrix}
    assert call_message_update_rule(node, "out", ctx=ctx).value == (draw, 1, [[0, 0], [0, 3]])


def test_the_default_correction_treats_batches_and_scalars_alike_and_alters_nothing():
    matrices = np.array([[[0.0, 1.0], [1.0, 3.0]], [[2.0, 0.0], [0.0, 0.0]]])
    expected = [[[1e-12, 1], [1, 3]], [[2, 0], [0, 1e-12]]]
    assert [replace_zero_diagonal(each).tolist() for each in matrices] == expected
    assert replace_zero_diagonal(matrices).tolist() == expected
    assert replace_zero_diagonal(matrices[0, 0], rank=0).tolist() == [1e-12, 1]
    assert matrices[0, 0, 0] == 0


@pytest.mark.parametrize(
    ("target", "keywords", "error", "message"),
    [
        ("out", {"m": {"in": [X, 2.0]}}, TypeError, r"m\['in'\]\[1\] is the bare value 2.0.*PointMass\(2.0\)"),
        ("in[0]", {"m": {"out": 3, "in": [None, X]}}, TypeError, r"m\['out'\] is the bare value 3"),
        ("in[0]", {"m": {"out": NormalMeanVariance, "in": [None, X]}}, TypeError, "Pass an instance"),
        ("in[0]", {"m": {"out": None, "in": [None, X]}}, TypeError, r"m\['out'\] is None"),
        ("in[0]", {"m": {"out": [X], "in": [None, X]}}, TypeError, r"m\['out'\] is not a group"),
        ("out", {"m": {"in": X}}, TypeError, "is a group of Sum: pass a list"),
        ("out", {"m": {"in": [X]}}, ValueError, "'in' of Sum needs at least 2 members, but has 1"),
        ("out", {"m": {"in": [X, None]}}, ValueError, "None for member 1"),
        ("out", {"m": {"in": [X, X], "in_": [X, X]}}, ValueError, "given twice"),
        ("out", {"m": [X, X]}, TypeError, "m= maps interface names"),
        ("in[2]", {"m": {"out": X, "in": [X, X]}}, IndexError, "Indices start at 0"),
        ("in[-1]", {"m": {"out": X, "in": [X, None]}}, IndexError, "Indices start at 0"),
        ("in", {"m": {"out": X, "in": [None, X]}}, ValueError, r"as in 'in\[0\]'"),
        ("out[0]", {"m": {"in": [X, X]}}, ValueError, "'out' is not a group"),
        (("in", 1), {"m": {"out": X, "in": [X, None]}}, TypeError, "A message's target is a name"),
        ("out", {"m": {"in": [X, X]}, "algorithm": "default"}, TypeError, "algorithm= takes an algorithm"),
        ("out", {"m": {"in": [X, X]}, "ctx": {"rgn": 0}}, ValueError, "Did you mean 'rng'"),
        ("out", {"m": {"in": [X, X]}, "ctx": np.random.default_rng(0)}, TypeError, "ctx= maps"),
    ],
)
def test_a_wrong_argument_is_named_with_its_fix(target, keywords, error, message):
    with pytest.raises(error, match=message):
        call_message_update_rule(make_sum(), target, **keywords)


def test_values_are_checked_on_every_call_and_not_only_the_first():
    node = make_noisy()
    call_message_update_rule(node, "out", m={"mean": X, "precision": TWO})
    with pytest.raises(ValueError, match=r"m\['precision'\] of noisy must be positive"):
        call_message_update_rule(node, "out", m={"mean": X, "precision": PointMass(-1.0)})


def test_tied_sizes_and_matched_lengths_must_agree():
    sizes = {"A": domains.real_matrix("d", "k"), "x": domains.real_vector("k")}
    node = bare("out", "A", "x", domains=sizes)
    declare(node, "out", m={"A": PointMass, "x": Distribution})
    with pytest.raises(ValueError, match=r"m\['x'\] has shape \(2,\), but m\['A'\] has shape \(2, 3\)"):
        call_message_update_rule(
            node, "out", m={"A": PointMass(np.ones((2, 3))), "x": MvNormalMeanCovariance([0, 0], np.eye(2))}
        )
    matched = bare("out", "a...", "b...", matched_groups=[("a", "b")])
    with pytest.raises(ValueError, match="'a' has 2 and 'b' has 1"):
        call_message_update_rule(matched, "out", m={"a": [X, X], "b": [X]})


def test_a_failed_lookup_survives_pickling():
    error = failure(math.hypot, "out", m={"x": X})
    assert str(pickle.loads(pickle.dumps(error))) == str(error)
