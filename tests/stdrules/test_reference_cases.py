"""Every single-rule case of the reference."""

import math

import numpy as np
import pytest
from support import reference

from mprules import call_average_energy, call_marginal_update_rule, call_message_update_rule
from mprules.distributions import ContradictionError, isclose

CASES = reference.rule_cases()


def call(case):
    node = reference.node(case["node"])
    m, q = ({reference.key(name): reference.distribution(d) for name, d in case[side].items()} for side in "mq")
    if case["kind"] == "energy":
        return call_average_energy(node, q=q)
    if case["kind"] == "marginal":
        return call_marginal_update_rule(node, tuple(case["target"].split(",")), m=m, q=q)
    return call_message_update_rule(node, case["target"], m=m, q=q)


def has_known_table(case, table):
    return case["node"] == "DiscreteTransition" and case["q"].get("a") == {"family": "PointMass", "params": [table]}


# These two expect what comes out once every zero probability is raised to 1e-12.
(CLAMPED_ENERGY,) = (c for c in CASES if c["kind"] == "energy" and has_known_table(c, [[1, 0], [0, 1]]))
(CLAMPED_MESSAGE,) = (c for c in CASES if has_known_table(c, [[0, 0, 0], [0.5, 0.5, 0.5], [0.5, 0.5, 0.5]]))


@pytest.mark.parametrize(
    "case", [c for c in CASES if c not in (CLAMPED_ENERGY, CLAMPED_MESSAGE)], ids=lambda case: case["id"]
)
def test_case(case):
    result, expect, atol = call(case), case["expect"], case.get("atol", 1e-8)
    if case["kind"] == "energy":
        assert result.value == pytest.approx(expect, rel=1e-8, abs=atol)
    elif expect.get("family") == "LogPdf":
        points, values = expect["params"]
        assert np.ptp(result.value.logpdf(np.array(points)) - values) < atol
    else:
        assert isclose(result.value, reference.distribution(expect), rtol=1e-8, atol=atol), result.value
    if case.get("logscale") is not None:
        assert result.logscale == pytest.approx(case["logscale"], abs=atol)


def test_mass_on_an_impossible_transition_has_infinite_energy():
    mass_off_the_diagonal = 0.7
    assert CLAMPED_ENERGY["expect"] == pytest.approx(-mass_off_the_diagonal * math.log(1e-12))
    assert call(CLAMPED_ENERGY).value == math.inf


def test_a_class_that_no_transition_reaches_is_a_contradiction():
    with pytest.raises(ContradictionError, match="contradictory"):
        call(CLAMPED_MESSAGE)
