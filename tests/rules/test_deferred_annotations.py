"""Annotations that are written as text, or that Python 3.14 evaluates late."""

import sys

import pytest

SOURCE = """
from typing import TYPE_CHECKING, Union

from mprules import Deterministic, define_factor_node, define_message_update_rule
from mprules.distributions import NormalMeanVariance, PointMass, UnivariateNormal

if TYPE_CHECKING:
    from numpy.random import Generator
    from numpy.typing import ArrayLike


@define_factor_node(type=Deterministic, interfaces=["out", "x"])
def increment(x: {number}) -> {number}:
    return x + 1


def no_scale(x: {number}, *, rng: {generator}) -> float:
    return 0.0


@define_message_update_rule(increment, "out", m=["x"], logscale=no_scale)
def forwards(x: {taken}, *, rng: {generator}) -> {number}:
    return x.shifted(1)
"""
LATE = pytest.mark.skipif(sys.version_info < (3, 14), reason="annotations are evaluated at once before Python 3.14")


@pytest.mark.parametrize("quote", ['"', pytest.param("", marks=LATE)])
@pytest.mark.parametrize("taken", ["UnivariateNormal", 'Union["UnivariateNormal", PointMass]'])
def test_only_what_a_rule_dispatches_on_must_be_defined(project, quote, taken):
    number, generator = (f"{quote}{name}{quote}" for name in ("ArrayLike", "Generator"))
    project.write("nodes.py", SOURCE.format(number=number, generator=generator, taken=taken))
    result = project.run("check", "nodes.py")
    assert result.exit_code == 0 and "1 verified" in result.stdout, result.output


@LATE
@pytest.mark.parametrize("taken", ["ArrayLike", "ArrayLike | PointMass"])
def test_an_undefined_input_class_is_reported(project, taken):
    project.write("nodes.py", SOURCE.format(number="float", generator="Generator", taken=taken))
    result = project.run("check", "nodes.py")
    assert result.exit_code == 1 and "outside `if TYPE_CHECKING`" in result.stdout
