"""Bethe free energies, assembled from single rules, equal the exact evidence over 24 orders of magnitude."""

import itertools
import operator

import numpy as np
import pytest
from scipy import stats

from mprules import call_average_energy, call_marginal_update_rule, call_message_update_rule
from mprules.distributions import PointMass, prod
from stdrules import MvNormalMeanCovariance, NormalMeanVariance

pytestmark = [
    pytest.mark.parametrize("variances", list(itertools.product([1e-12, 1.0, 1e12], repeat=3)), ids=str),
    pytest.mark.parametrize("d", [None, 2, 3]),
]


class Chain:
    """x ~ N(0, first), then noise of the second variance, then an observation with the third."""

    def __init__(self, d, variances):
        self.node, self.spread = (MvNormalMeanCovariance, "covariance") if d else (NormalMeanVariance, "variance")
        shape = np.eye(d) + 0.5 if d else 1.0
        self.zero = PointMass(np.zeros(d or ()))
        self.spreads = [PointMass(variance * shape) for variance in variances]
        # On the scale of the observation's own noise, a residual is not lost to rounding.
        self.y = PointMass(np.full(d or (), np.sqrt(min(variances))))
        self.evidence = stats.multivariate_normal(cov=sum(variances) * shape).logpdf(self.y.value)

    def message(self, index, target, **m):
        return call_message_update_rule(self.node, target, m | {self.spread: self.spreads[index]}).value

    def energy(self, index, q):
        return call_average_energy(self.node, q | {self.spread: self.spreads[index]}).value


def test_a_chain_of_normals(d, variances):
    chain = Chain(d, variances)
    prior, likelihood = chain.message(0, "out", mean=chain.zero), chain.message(2, "mean", out=chain.y)
    x = prod(prior, chain.message(1, "mean", out=likelihood))
    z = prod(likelihood, chain.message(1, "out", mean=prior))
    m, q = {"out": likelihood, "mean": prior}, {chain.spread: chain.spreads[1]}
    joint = call_marginal_update_rule(chain.node, ("out", "mean"), m, q).value
    energy = chain.energy(0, {"out": x, "mean": chain.zero}) + chain.energy(2, {"out": chain.y, "mean": z})
    assert energy + chain.energy(1, {("out", "mean"): joint}) - joint.entropy() == pytest.approx(
        -chain.evidence, abs=1e-9
    )


def test_a_sum_of_normals(d, variances):
    chain = Chain(d, variances)
    terms = [chain.message(index, "out", mean=chain.zero) for index in (0, 1)]
    likelihood = chain.message(2, "mean", out=chain.y)
    joint = call_marginal_update_rule(operator.add, ("in",), {"out": likelihood, "in": terms}).value
    z = prod(likelihood, call_message_update_rule(operator.add, "out", {"in": terms}).value)
    energy = chain.energy(2, {"out": chain.y, "mean": z})
    energy += sum(chain.energy(index, {"out": x, "mean": chain.zero}) for index, x in enumerate(joint.marginals))
    assert energy - joint.entropy() == pytest.approx(-chain.evidence, abs=1e-9)
