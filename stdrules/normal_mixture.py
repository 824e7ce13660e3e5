"""f(out, switch, mean, precision) = Π N(out | mean[k], precision[k]⁻¹)^switch[k], for numbers or vectors.

Under mean-field, component k is a normal node whose messages are raised to the power P(switch = k).
"""

from collections.abc import Callable, Sequence

import numpy as np

from mprules import (
    Group,
    Scaled,
    Stochastic,
    define_average_energy,
    define_factor_node,
    define_message_update_rule,
    domains,
)
from mprules.distributions import (
    Categorical,
    GammaShapeRate,
    MultivariateNormal,
    MvNormalMeanPrecision,
    MvNormalWeightedMeanPrecision,
    NormalMeanPrecision,
    NormalWeightedMeanPrecision,
    Value,
    Wishart,
    linalg,
    require_same_shape,
    scatter_wishart,
    weighted_normal,
)

from . import mv_normal_mean_precision, normal_mean_precision
from ._families import NUMBER_OR_VECTOR, Definite, Normal, Operand, Positive, Scalar, Switch, Vector
from ._residuals import mean_square, residual
from ._switch import SWITCH, average, from_energies, pick


@define_factor_node(
    type=Stochastic,
    interfaces=["out", "switch", "mean...", "precision..."],
    domains={
        "out": NUMBER_OR_VECTOR,
        "switch": SWITCH,
        "mean": NUMBER_OR_VECTOR,
        "precision": domains.positive | domains.positive_definite("d"),
    },
    matched_groups=[("mean", "precision")],
    min_group_length=2,
    factorisation="mean-field",
)
def NormalMixture(switch: Value, mean: Sequence[Value], precision: Sequence[Value]) -> Normal:
    """The normal that the switch picks."""
    if any(np.shape(each) != np.shape(mean[0]) * 2 for each in precision) or len(set(map(np.shape, mean))) > 1:
        raise ValueError("the means must be all numbers or all vectors, with precisions to match")
    normal = MvNormalMeanPrecision if np.ndim(mean[0]) else NormalMeanPrecision
    return normal(pick(switch, mean), pick(switch, precision))


@define_message_update_rule(NormalMixture, "out", q=["switch", "mean...", "precision..."], logscale=0, batched=True)
def towards_scalar_out(switch: Switch, mean: Group[Scalar], precision: Group[Positive]) -> NormalWeightedMeanPrecision:
    weighted_means = [p.mean * m.mean for m, p in zip(mean.selected, precision.selected, strict=True)]
    return NormalWeightedMeanPrecision(
        average(switch, weighted_means), average(switch, [p.mean for p in precision.selected])
    )


@define_message_update_rule(NormalMixture, "out", q=["switch", "mean...", "precision..."], logscale=0, batched=True)
def towards_vector_out(
    switch: Switch, mean: Group[Vector], precision: Group[Definite]
) -> MvNormalWeightedMeanPrecision:
    weighted_means = [linalg.matvec(p.mean, m.mean) for m, p in zip(mean.selected, precision.selected, strict=True)]
    precisions = [p.mean for p in precision.selected]
    return MvNormalWeightedMeanPrecision(average(switch, weighted_means, rank=1), average(switch, precisions, rank=2))


@define_message_update_rule(NormalMixture, "mean[k]", q=["out", "switch", "precision[k]"], batched=True)
def towards_scalar_mean(out: Scalar, switch: Switch, precision: Positive, *, k: int) -> NormalMeanPrecision:
    return NormalMeanPrecision(out.mean, switch.probabilities.T[k] * precision.mean)


@define_message_update_rule(NormalMixture, "mean[k]", q=["out", "switch", "precision[k]"], batched=True)
def towards_vector_mean(out: Vector, switch: Switch, precision: Definite, *, k: int) -> MultivariateNormal:
    return weighted_normal(out.mean, precision.mean, weight=switch.probabilities.T[k])


@define_message_update_rule(NormalMixture, "precision[k]", q=["out", "switch", "mean[k]"], batched=True)
def towards_scalar_precision(out: Scalar, switch: Switch, mean: Scalar, *, k: int) -> GammaShapeRate:
    half = switch.probabilities.T[k] / 2
    return GammaShapeRate(1 + half, mean_square(out, mean) * half)


@define_message_update_rule(NormalMixture, "precision[k]", q=["out", "switch", "mean[k]"], batched=True)
def towards_matrix_precision(out: Vector, switch: Switch, mean: Vector, *, k: int) -> Wishart:
    weight = switch.probabilities.T[k]
    return scatter_wishart(df=weight + (out.dimension + 1), residual=residual(out, mean), weight=weight)


def _energies(precision: Group[Positive | Definite], out: Operand, mean: Group[Operand]) -> list[Value]:
    component: Callable[..., Value] = (mv_normal_mean_precision if out.event_shape else normal_mean_precision).energy
    for member in mean.selected:
        require_same_shape(out, member)
    return [component(out, m, p) for m, p in zip(mean.selected, precision.selected, strict=True)]


@define_message_update_rule(NormalMixture, "switch", q=["out", "mean...", "precision..."], batched=True)
def towards_switch(out: Operand, mean: Group[Operand], precision: Group[Positive | Definite]) -> Scaled[Categorical]:
    return from_energies(precision.once(_energies, out, mean))


@define_average_energy(NormalMixture, q=["out", "switch", "mean...", "precision..."], batched=True)
def energy(
    out: Operand,
    switch: Switch,
    mean: Group[Operand],
    precision: Group[Positive | Definite],
    *,
    only_total: bool = False,
) -> Value:
    """It asks for `only_total` to get the whole plate, whose energies the next message to the switch needs too."""
    return average(switch, precision.once(_energies, out, mean))
