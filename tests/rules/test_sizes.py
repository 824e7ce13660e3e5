"""Sizes that are arithmetic on other sizes."""

from typing import ClassVar

import numpy as np
import pytest

import stdrules  # noqa: F401
from mprules import (
    Deterministic,
    Model,
    call_message_update_rule,
    define_factor_node,
    define_message_update_rule,
    domains,
    infer,
    nodespec,
)
from mprules.distributions import Distribution, MultivariateNormal, MvNormalMeanCovariance, PointMass
from mprules.distributions.sizes import Axis, SizeMismatch, solve

V = domains.real_vector


@define_factor_node(
    type=Deterministic, interfaces=["y", "a", "x"], domains={"y": V("dy"), "a": V("dy*dx"), "x": V("dx")}
)
def flat_map(a, x):
    return a.reshape(-1, len(x)) @ x


@define_message_update_rule(flat_map, "y", m=["a", "x"])
def forward(a: MultivariateNormal, x: PointMass) -> MultivariateNormal:
    return a.transformed(np.kron(np.eye(a.dimension // len(x.value)), x.value))


def standard(size):
    return MvNormalMeanCovariance(np.arange(size), np.eye(size))


@pytest.mark.parametrize(
    ("size", "length", "d"),
    [("2*d", 6, 3), ("d - 1", 3, 4), ("d*(d+1)/2", 10, 4), ("d**2", 49, 7), ("d/3", 5, 15), ("d*d", 10**8, 10**4)],
)
def test_a_name_is_found_from_an_expression(size, length, d):
    assert solve([Axis(size, length, "x", (length,))]) == {"d": d}


def test_a_length_that_no_value_gives_is_refused():
    with pytest.raises(SizeMismatch, match="the size d\\*d cannot be 5"):
        solve([Axis("d*d", 5, "x", (5,))])


@pytest.mark.parametrize("size", ["2d", "dy dx", "d^2", "dy*", "", "len(x)", "d*0.5", "d×k", "-d", 0, "0", 2.5, None])  # noqa: RUF001
def test_a_size_that_cannot_be_parsed_is_an_error(size):
    with pytest.raises(ValueError, match="size"):
        V(size)


def test_a_size_that_names_nothing_is_a_number():
    assert V("2*3") == V(" 6 ") == V(np.int64(6)) == V(6)


def test_a_direct_call_checks_a_product():
    x = PointMass([1.0, 2.0])
    assert call_message_update_rule(flat_map, "y", m={"a": standard(6), "x": x}).value.mean.tolist() == [2, 8, 14]
    with pytest.raises(ValueError, match=r"m\['x'\] has shape \(2,\), so the size dy\*dx cannot be 5"):
        call_message_update_rule(flat_map, "y", m={"a": standard(5), "x": x})


def test_a_model_finds_the_size_of_an_output():
    assert nodespec(flat_map).tie_sizes([("a", "a", (6,)), ("x", "x", (2,))]) == {"dx": 2, "dy": 3}
    g = Model()
    a = g.add("a", MvNormalMeanCovariance, np.arange(6), np.eye(6))
    g.add("y", flat_map, a, np.array([1.0, 2.0]))
    assert infer(g).posteriors["y"].mean.tolist() == [2, 8, 14]
    with pytest.raises(ValueError, match=r"dy\*dx cannot be 6"):
        g.add("z", flat_map, a, np.ones(4))


def test_the_parameters_of_a_family_are_tied_by_expressions():
    class Flattened(Distribution):
        parameters: ClassVar = {"centre": domains.real_matrix("n", "p"), "spread": domains.positive_definite("n*p")}

    assert Flattened(np.ones((2, 3)), np.eye(6)).spread.shape == (6, 6)
    with pytest.raises(ValueError, match=r"the size n\*p is 6, not 5"):
        Flattened(np.ones((2, 3)), np.eye(5))
