"""A rule is verified only for what it was tried on, and a failure on the way is shown."""

import numpy as np
import pytest
from verification.zoo.twins import twins

from mprules import Stochastic, define_message_update_rule, domains, list_rules, verify_rules
from mprules.distributions import Distribution, Gamma, LogPdf, MultivariateNormal, NormalMeanVariance, PointMass

VECTOR = domains.real_vector("d")


def verdict_of(node):
    (verdict,) = verify_rules(list_rules(node))
    return verdict


def doubled(x):
    return 2 * x


@pytest.mark.parametrize(
    ("refuses", "named"),
    [
        (lambda x: not isinstance(x, PointMass), "a MultivariateNormal for 'x'"),
        (lambda x: x.dimension > 1, "a size above 1"),
        (lambda x: x.dimension > 1 and not isinstance(x, PointMass), "a MultivariateNormal for 'x' and a size above 1"),
    ],
)
def test_a_blanket_refusal_is_a_fault(refuses, named):
    node, _ = twins(doubled, out=VECTOR, x=VECTOR)

    @define_message_update_rule(node, "out", m=["x"])
    def forward(x: MultivariateNormal | PointMass):
        if refuses(x):
            raise NotImplementedError
        return x.scaled(2.0)

    (finding,) = verdict_of(node).findings
    assert finding.check == "rule-raises"
    assert f"with {named}." in finding.hint


def test_some_values_may_be_refused():
    node, _ = twins(doubled, out=VECTOR, x=VECTOR)

    @define_message_update_rule(node, "out", m=["x"])
    def forward(x: MultivariateNormal | PointMass):
        if x.mean[0] < 0:
            raise NotImplementedError
        return x.scaled(2.0)

    assert verdict_of(node).status == "verified"


def test_a_misspelt_attribute_is_no_refusal():
    node, _ = twins(doubled, out=domains.real, x=domains.real)

    @define_message_update_rule(node, "out", m=["x"])
    def forward(x: Distribution):
        return x.scaled(2.0) if isinstance(x, PointMass) else NormalMeanVariance(2 * x.mean, 4 * x.varaince)

    assert "AttributeError" in verdict_of(node).findings[0].message


def test_a_definition_that_takes_only_size_one_verifies_nothing():
    def first(x):
        return x.item()

    node, _ = twins(first, out=domains.real, x=VECTOR)

    @define_message_update_rule(node, "out", m=["x"])
    def forward(x: MultivariateNormal):
        return x.projected(np.ones(x.dimension))

    verdict = verdict_of(node)
    assert verdict.status == "unverified"
    assert "no size above 1" in verdict.reason


def test_a_reason_shows_the_exception_that_could_not_be_judged():
    def scatter(a, b, c, d, e):
        return NormalMeanVariance(0.0, a * b + c * d + e)

    node, _ = twins(scatter, Stochastic, out=domains.real, **dict.fromkeys("abcde", domains.positive))

    @define_message_update_rule(node, "out", m=list("abcde"))
    def forward(a: Gamma, b: Gamma, c: Gamma, d: Gamma, e: Gamma) -> LogPdf:
        raise ValueError("shapes do not align")

    verdict = verdict_of(node)
    assert verdict.status == "unverified"
    assert "it raises ValueError (shapes do not align)" in verdict.reason
    assert "5 dimensions" in verdict.reason
