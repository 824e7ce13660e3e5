"""A claim is checked where it is written."""

import pytest

import mprules
from mprules import (
    DeclarationError,
    Stochastic,
    claims,
    define_average_energy,
    define_factor_node,
    define_message_update_rule,
)
from mprules.distributions import NormalMeanVariance, UnivariateNormal


@pytest.fixture
def node():
    @define_factor_node(type=Stochastic, interfaces=["out", "x"])
    def noisy(x):
        return NormalMeanVariance(x, 1.0)

    return noisy


def forward(x: UnivariateNormal):
    return x.widened(1.0)


@pytest.mark.parametrize(
    ("claim", "why"),
    [
        (claims.UpperBound(), "only an energy can be a bound"),
        (claims.Gradient(), "reads its own edge"),
        (claims.Sampling(), "rng"),
        (claims.Moments, "not the class Moments"),
        (claims.Claim(), "is not a claim"),
    ],
)
def test_a_claim_that_makes_no_sense_for_a_message_is_refused(node, claim, why):
    with pytest.raises(DeclarationError, match=why):
        define_message_update_rule(node, "out", m=["x"], approximates=claim)(forward)


def test_an_energy_has_no_moments(node):
    def energy(out: UnivariateNormal, x: UnivariateNormal):
        return 0.0

    with pytest.raises(DeclarationError, match="has no moments"):
        define_average_energy(node, q=["out", "x"], approximates=claims.Moments())(energy)


@pytest.mark.parametrize(
    ("cls", "argument"),
    [
        (claims.Order, 3),
        (claims.Order, True),
        (claims.Within, 0),
        (claims.Within, float("nan")),
        (claims.Moments, "EP"),
    ],
)
def test_a_bad_argument_is_refused(cls, argument):
    with pytest.raises(ValueError, match=repr(argument)):
        cls(argument)


@pytest.mark.parametrize(
    "claim", [claims.Moments(), claims.Moments(0.01), claims.Order(2, why="it's 'UT'"), claims.Within(0.4)]
)
def test_a_claim_prints_as_it_is_written(claim):
    assert eval(repr(claim), {"claims": mprules.claims}) == claim
