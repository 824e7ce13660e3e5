"""out = 1 if both entries of `in` exceed their known thresholds. Towards `in` it runs expectation propagation."""

import numpy as np

from mprules import Deterministic, define_factor_node, define_marginal_update_rule, define_message_update_rule, domains
from mprules.distributions import (
    Bernoulli,
    Distribution,
    MultivariateNormal,
    MvNormalWeightedMeanPrecision,
    PointMass,
    Value,
    VectorPointMass,
    linalg,
    take,
)

from ._families import Binary
from ._quadrant import Quadrant, quadrant
from ._tilted_joint import mean_log_of_bit, tilted_joint
from ._tilts import EP

_ALL = ["out", "in", "threshold"]


@define_factor_node(
    type=Deterministic,
    interfaces=_ALL,
    domains={"out": domains.binary, "in": domains.real_vector(2), "threshold": domains.real_vector(2)},
    dependencies={"in": {"m": _ALL}},
)
def BothAbove(x: Value, threshold: Value) -> Value:
    """Whether both entries of x exceed their thresholds. `Between` runs as this where a bound is unknown."""
    return 1.0 * np.all(x > threshold, -1)


def _weighted(out: Binary, x: MultivariateNormal, threshold: PointMass) -> tuple[Quadrant, int | slice]:
    """With the index that takes a batch of rows to the inputs' own batch, or to no batch."""
    size = x.batch_size or out.batch_size or threshold.batch_size
    margins = x.mean - threshold.value
    mean, logs = (np.broadcast_to(each, (size or 1, 2)) for each in (margins, out.log_probabilities))
    return quadrant(mean, np.broadcast_to(x.covariance, (size or 1, 2, 2)), logs), slice(None) if size else 0


@define_message_update_rule(BothAbove, "out", m=["in", "threshold"], logscale=0, batched=True)
def of_known(x: VectorPointMass, threshold: VectorPointMass) -> PointMass:
    return PointMass.of_rank(0, BothAbove(x.value, threshold.value))


@define_message_update_rule(BothAbove, "out", m=["in", "threshold"], logscale=0, batched=True)
def towards_out(x: MultivariateNormal, threshold: VectorPointMass) -> Bernoulli:
    (zero, rows), (one, _) = (_weighted(Bernoulli(bit), x, threshold) for bit in (0.0, 1.0))
    return Bernoulli.from_natural((one.log_mass - zero.log_mass)[rows])


@define_message_update_rule(BothAbove, "in", m=_ALL, approximates=EP, batched=True)
def towards_in(out: Binary, x: MultivariateNormal, threshold: VectorPointMass) -> MvNormalWeightedMeanPrecision:
    tilted, rows = _weighted(out, x, threshold)
    whitened = np.linalg.inv(tilted.covariance)
    precision = linalg.sandwich(tilted.whitening.mT, whitened - np.eye(2))
    pull = linalg.matvec(tilted.whitening.mT @ whitened, tilted.mean)
    return take(MvNormalWeightedMeanPrecision(pull + linalg.matvec(precision, x.mean), precision), rows)


@define_message_update_rule(BothAbove, "threshold", m=["out", "in"], unsupported="the threshold must be known")
def towards_threshold(_out: Distribution, _x: Distribution) -> None:
    """Subtract an unknown one from both entries."""


@define_marginal_update_rule(BothAbove, ("in", "threshold"), m=_ALL, batched=True)
def joint_of_inputs(out: Binary, x: MultivariateNormal, threshold: VectorPointMass) -> Distribution:
    tilted, rows = _weighted(out, x, threshold)
    squares = linalg.trace(tilted.covariance) + linalg.dot(tilted.mean, tilted.mean)
    mean_log = 1 - squares[rows] / 2 - x.entropy() + mean_log_of_bit(out, towards_out(x, threshold))
    return tilted_joint(BothAbove, out, {"in": x, "threshold": threshold}, tilted.log_mass[rows], mean_log)
