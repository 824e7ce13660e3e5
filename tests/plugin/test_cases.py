import math
from operator import add

import numpy as np
import pytest

import stdrules
from mprules import RuleNotFoundError
from mprules.distributions import (
    Beta,
    FactorizedCluster,
    GammaShapeRate,
    MvNormalMeanCovariance,
    NormalMeanPrecision,
    NormalMeanVariance,
    PointMass,
)
from mprules.testing import Case, assert_close, case_table

TERMS = {"in": [NormalMeanVariance(1, 3), PointMass(2.0)]}
POINTS = {"out": PointMass(1.0), "mean": PointMass(1.0), "variance": PointMass(1.0)}

test_a_table_of_messages = case_table(
    add,
    "out",
    [
        Case(m=TERMS, expected=NormalMeanPrecision(3, 1 / 3), logscale=0, id="another parametrisation"),
        Case(m={"typo": Beta(1, 1)}, expected=RuleNotFoundError),
    ],
)
test_a_table_of_joints = case_table(
    stdrules.NormalMeanVariance,
    ("out", "mean", "variance"),
    [Case(m=POINTS, expected=FactorizedCluster({(name,): point for name, point in POINTS.items()}))],
)
test_a_table_of_energies = case_table(
    stdrules.NormalMeanVariance, None, [Case(q=POINTS, expected=math.log(2 * math.pi) / 2)]
)


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        (Case(m=TERMS, expected=NormalMeanPrecision(3, 0.5)), "precision: got 0.333333333333, expected 0.5"),
        (Case(m=TERMS, expected=NormalMeanVariance(3, 3), logscale=1), "log scale differs"),
        (Case(m=TERMS, expected=RuleNotFoundError), "DID NOT RAISE"),
    ],
)
def test_a_wrong_case_fails(case, expected):
    with pytest.raises(pytest.fail.Exception, match=expected):
        case_table(add, "out", [case])(case)


def test_an_empty_table_is_refused():
    with pytest.raises(ValueError, match="one or more"):
        case_table(add, "out", [])


@pytest.mark.parametrize(
    ("actual", "expected", "words"),
    [
        (
            MvNormalMeanCovariance([0, 0], np.eye(2)),
            MvNormalMeanCovariance([0, 0], np.diag([1, 2])),
            r"covariance\[1, 1\]: got 1,",
        ),
        (MvNormalMeanCovariance([0], [[1]]), MvNormalMeanCovariance([0, 0], np.eye(2)), r"mean: got shape \(1,\)"),
        (GammaShapeRate(1, 1), NormalMeanVariance(1, 1), "GammaShapeRate cannot be written as"),
        (FactorizedCluster({("a",): Beta(1, 1)}), FactorizedCluster({("a",): Beta(1, 2)}), r"\('a',\) \w+: got 1"),
        (FactorizedCluster({("a",): Beta(1, 1)}), FactorizedCluster({("b",): Beta(1, 1)}), "blocks: got"),
        (PointMass(1.0), 1.0, "differs"),
        (None, 0.0, "got: +None"),
        (math.nan, math.nan, "got nan"),
        (1.0, 1.0 + 1e-6, "off by -1e-06"),
    ],
)
def test_differences_are_named(actual, expected, words):
    with pytest.raises(AssertionError, match=words):
        assert_close(actual, expected)
