"""A rule is tried under every finite setting of its algorithm, and those that its author lists."""

from dataclasses import dataclass, field, make_dataclass
from enum import Enum
from typing import Literal

import pytest

from mprules import Deterministic, define_factor_node, define_message_update_rule, list_rules, verify_rules
from mprules.distributions import NormalMeanVariance, UnivariateNormal


class Root(Enum):
    CHOLESKY = 1
    SYMMETRIC = 2


@dataclass(frozen=True)
class Inner:
    scaled: bool = True


@dataclass(frozen=True)
class Method:
    stable: bool = True
    form: "Literal['plain', 'joseph']" = "plain"
    root: Root | None = None
    inner: Inner = Inner()
    points: int = 3

    def __post_init__(self):
        if self.form == "joseph" and self.root is Root.CHOLESKY:
            raise ValueError("these do not go together")

    @classmethod
    def examples(cls):
        return [cls(points=7)]


def verdict_under(algorithm, is_broken):
    @define_factor_node(type=Deterministic, interfaces=["out", "x"])
    def double(x):
        return 2 * x

    @define_message_update_rule(double, "out", m=["x"], algorithm=algorithm)
    def forward(x: UnivariateNormal, *, algorithm):
        return NormalMeanVariance(2 * x.mean, (2 if is_broken(algorithm) else 4) * x.variance)

    return verify_rules(list_rules(double))[0]


@pytest.mark.parametrize(
    ("is_broken", "shown"),
    [
        (lambda method: not method.stable and method.form == "joseph", "stable=False, form='joseph'"),
        (lambda method: method.root is Root.SYMMETRIC, "root=Root['SYMMETRIC']"),
        (lambda method: not method.inner.scaled, "inner=Inner(scaled=False)"),
        (lambda method: method.points == 7 and not method.stable, "points=7"),
    ],
)
def test_a_slip_under_one_setting_is_found_and_can_be_repeated(is_broken, shown):
    (finding,) = verdict_under(Method, is_broken).findings
    assert finding.check == "wrong-result"
    assert shown in finding.message
    assert shown in finding.reproduction


def test_a_rule_that_is_right_under_every_setting_is_verified():
    assert verdict_under(Method, lambda _: False).status == "verified"


def test_many_settings_are_tried_in_pairs():
    flags = make_dataclass("Flags", [(f"flag{i}", bool, field(default=False)) for i in range(12)], frozen=True)
    assert verdict_under(flags, lambda chosen: chosen.flag3 and chosen.flag11).status == "wrong"


def test_examples_stand_in_for_missing_defaults():
    @dataclass(frozen=True)
    class Bare:
        points: int

    @dataclass(frozen=True)
    class Listed(Bare):
        @classmethod
        def examples(cls):
            return [cls(3), cls(5)]

    assert "examples()" in verdict_under(Bare, lambda _: False).reason
    assert verdict_under(Listed, lambda _: False).status == "verified"
    assert verdict_under(Listed, lambda chosen: chosen.points == 5).status == "wrong"
