"""A slip of a tenth of a standard deviation shows beside any offset and through any gain."""

import numpy as np
import pytest

from mprules import (
    Deterministic,
    Stochastic,
    claims,
    define_factor_node,
    define_message_update_rule,
    list_rules,
    verify_rules,
)
from mprules.distributions import NormalMeanVariance, NormalWeightedMeanPrecision, PointMass, UnivariateNormal


def status_of(rule, kind, target, options, **definition):
    node = define_factor_node(type=kind, interfaces=["out", "x"], **definition)(type("Node", (), {}))
    define_message_update_rule(node, target, **options)(rule)
    return verify_rules(list_rules(node))[0].status


@pytest.mark.parametrize(("gain", "offset"), [(2.0, 1e9), (1e-9, 0.0), (1e9, 0.0)])
@pytest.mark.parametrize(("shift", "stretch"), [(0, 1), (0.1, 1), (0, 1.1)])
def test_a_line(gain, offset, shift, stretch):
    def slipped(mean, variance):
        return NormalMeanVariance(mean + shift * variance**0.5, stretch * variance)

    def forward(x: UnivariateNormal):
        return slipped(gain * x.mean + offset, gain**2 * x.variance)

    def backward(out: UnivariateNormal):
        return slipped((out.mean - offset) / gain, out.variance / gain**2)

    def of_a_point(x: PointMass):
        return PointMass(gain * (stretch * x.value + shift) + offset)

    statuses = {
        status_of(rule, Deterministic, target, {"m": [source]}, function=lambda x: gain * x + offset)
        for rule, target, source in [(forward, "out", "x"), (backward, "x", "out"), (of_a_point, "out", "x")]
    }
    assert statuses == {"verified" if (shift, stretch) == (0, 1) else "wrong"}


def test_a_definition_that_loses_digits_accuses_no_rule():
    def backward(out: UnivariateNormal):
        return NormalMeanVariance(1e9 * out.mean, 0.5)

    def definition(x):
        return NormalMeanVariance(1e-9 * x, 0.5e-18)

    assert status_of(backward, Stochastic, "x", {"q": ["out"]}, function=definition) != "wrong"


@pytest.mark.parametrize("precision", [0.0, 1e-12])
def test_an_all_but_flat_site_keeps_its_slope(precision):
    def site(x: UnivariateNormal, out: PointMass):
        return NormalWeightedMeanPrecision(np.sign(out.value - x.mean), precision)

    options = {"m": ["x"], "q": ["out"], "approximates": claims.Order(1)}
    assert status_of(site, Stochastic, "x", options, logpdf=lambda out, x: -abs(out - x) - np.log(2)) == "verified"
