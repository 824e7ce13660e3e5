"""A distribution class that keeps its numbers in attributes of its own, and declares no `parameters`."""

import copy
from dataclasses import dataclass

import numpy as np
import pytest

from mprules import Model, Stochastic, define_factor_node, define_message_update_rule, infer
from mprules.distributions import Distribution, PointMass


class Plain(Distribution):
    def __init__(self, mean):
        self.centre = mean

    @property
    def mean(self):
        return self.centre


@dataclass(frozen=True, slots=True)
class Frozen(Distribution):
    mean: float


@pytest.mark.parametrize("cls", [Plain, Frozen])
def test_it_prints_copies_and_tells_instances_apart(cls):
    assert "=2.0)" in repr(cls(2.0))
    assert cls(2.0) != cls(3.0)
    assert copy.deepcopy(cls(2.0)).mean == 2


@pytest.mark.parametrize("cls", [Plain, Frozen])
def test_it_runs_in_a_plate(cls):
    @define_factor_node(type=Stochastic, interfaces=["out", "centre"])
    def around(centre):
        return cls(centre)

    @define_message_update_rule(around, "out", m=["centre"])
    def towards_out(centre: PointMass) -> Distribution:
        return cls(centre.value)

    g = Model()
    g.add("one", around, 5.0)
    with g.plate(3) as t:
        g.add("each", around, t.each([1, 2, 3]))
        g.add("same", around, 4.0)
    posteriors = infer(g).posteriors
    assert posteriors["one"].mean == 5
    np.testing.assert_array_equal([posteriors["each"].mean, posteriors["same"].mean], [[1, 2, 3], [4, 4, 4]])
