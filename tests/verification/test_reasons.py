"""A rule that cannot be verified is told what stands in the way."""

import math

import numpy as np

from mprules import (
    Deterministic,
    Group,
    Stochastic,
    claims,
    define_average_energy,
    define_dependencies,
    define_factor_node,
    define_message_update_rule,
    domains,
    list_rules,
    verify_rules,
)
from mprules.distributions import (
    Distribution,
    MultivariateNormal,
    NormalMeanVariance,
    PointMass,
    UnivariateNormal,
)


def reason_of(node):
    (verdict,) = verify_rules(list_rules(node))
    assert verdict.status == "unverified"
    return verdict.reason


def test_small_groups_alone_do_not_verify_a_rule():
    @define_factor_node(
        type=Stochastic, interfaces=["out", "x..."], min_group_length=2, domains={"x": domains.real_vector(2)}
    )
    def ripples(xs):
        return NormalMeanVariance(sum(xs)[0] + sum(xs)[1], 1.0 if len(xs) < 4 else math.exp(np.sin(sum(xs)).sum()))

    @define_average_energy(ripples, q=["out", "x..."])
    def energy(out: PointMass, xs: Group[MultivariateNormal]):
        return (math.log(2 * math.pi) + (out.value - xs.sum("mean").sum()) ** 2 + xs.sum("covariance").sum()) / 2

    reason = reason_of(ripples)
    assert "a group of more than 3" in reason
    assert "the limit" in reason


def test_size_one_alone_does_not_verify_a_rule():
    vector = domains.real_vector("d")

    @define_factor_node(type=Stochastic, interfaces=["out", "x", "y", "z"], domains=dict.fromkeys("xyz", vector))
    def knot(x, y, z):
        return NormalMeanVariance((x + y + z).sum(), math.exp(np.sin(x + y + z)[1:].sum()))

    @define_average_energy(knot, q=["out", "x", "y", "z"])
    def energy(out: PointMass, x: MultivariateNormal, y: MultivariateNormal, z: MultivariateNormal):
        mean, covariance = x.mean + y.mean + z.mean, x.covariance + y.covariance + z.covariance
        return (math.log(2 * math.pi) + (out.value - mean.sum()) ** 2 + covariance.sum()) / 2

    reason = reason_of(knot)
    assert "a size above 1" in reason
    assert "the limit" in reason


def test_a_class_that_cannot_be_made_is_told_what_to_add():
    class Tabulated(Distribution):
        def __init__(self, table):
            self.table = dict(table)

        def logpdf(self, x):
            return self.table[x]

    @define_factor_node(type=Stochastic, interfaces=["out", "mean"])
    def noisy(mean):
        return NormalMeanVariance(mean, 1.0)

    @define_message_update_rule(noisy, target="out", q=["mean"])
    def forward(mean: Tabulated) -> UnivariateNormal:
        return NormalMeanVariance(0.0, 1.0)

    assert "give Tabulated a class method `example(cls, rng, shape)`" in reason_of(noisy)


def test_a_linearised_site_for_an_observed_output_is_verified():
    @define_factor_node(type=Deterministic, interfaces=["out", "x"])
    def wave(x):
        return math.sin(x)

    define_dependencies(wave, "x", m=["out", "x"])

    @define_message_update_rule(wave, target="x", m=["out", "x"], approximates=claims.Order(1))
    def backward(out: PointMass, x: UnivariateNormal) -> UnivariateNormal:
        return NormalMeanVariance(x.mean + (out.value - math.sin(x.mean)) / math.cos(x.mean), 1e-9)

    assert [verdict.status for verdict in verify_rules(list_rules(wave))] == ["verified"]


def test_a_rule_declared_unsupported_is_not_called_wrong():
    @define_factor_node(type=Deterministic, interfaces=["out", "x"])
    def cube(x):
        return x**3

    @define_message_update_rule(cube, target="out", m=["x"], unsupported="the cube of a normal has no closed form")
    def forward(x: UnivariateNormal) -> None: ...

    assert "declared unsupported" in reason_of(cube)
