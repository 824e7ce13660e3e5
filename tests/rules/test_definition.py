"""A node's definition gives its messages with no rule, no case and no budget."""

import numpy as np
import pytest
from scipy import stats

import stdrules  # noqa: F401
from mprules.distributions import NormalMeanVariance, PointMass, domains
from mprules.numerics.tables import Quantity
from mprules.rules.definition.budget import Budget
from mprules.rules.definition.evaluate import Definition
from mprules.rules.definition.integrand import Integrand
from mprules.rules.resolve.registry import nodespec
from mprules.rules.spec.rule import Kind

SPEC = nodespec(NormalMeanVariance)
OUT, MEAN, VARIANCE = (Quantity(name, None, SPEC.domains.get(name, domains.real), ()) for name in SPEC.interfaces)
POINTS = np.array([-1.0, 0.5, 4.0])


def log_message(definition):
    inputs = [("m", (MEAN,), NormalMeanVariance(1.0, 2.0)), ("q", (VARIANCE,), PointMass(3.0))]
    valid_point = {variable: np.ones(1) for variable in (OUT, MEAN, VARIANCE)}
    integrand = Integrand(definition, Kind.MESSAGE, (OUT,), inputs, valid_point, np.random.default_rng(0))
    return integrand.log_values({OUT: POINTS}, effort=1)


def test_a_message_through_normal_noise_adds_the_variances():
    assert log_message(Definition(SPEC)) == pytest.approx(stats.norm(1, np.sqrt(5)).logpdf(POINTS), abs=1e-8)


def test_a_budget_can_stop_the_work():
    class Spent(Budget):
        def charge(self, seconds, confirming=False):
            raise TimeoutError

    with pytest.raises(TimeoutError):
        log_message(Definition(SPEC, Spent()))
