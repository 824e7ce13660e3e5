"""out = in1ᵀ in2, with one input known. Two scalars multiply as in `mul`. See also `mean_field_products`."""

import operator
from typing import cast

import numpy as np

from mprules import (
    Deterministic,
    MatrixCorrection,
    define_factor_node,
    define_marginal_update_rule,
    define_message_update_rule,
    define_operator,
    replace_zero_diagonal,
)
from mprules.distributions import (
    Distribution,
    FactorizedCluster,
    LinearConstraint,
    MultivariateNormal,
    NoClosedFormError,
    PointMass,
    ScalarPointMass,
    UnivariateNormal,
    Value,
    VectorPointMass,
    linalg,
    prod,
    projection,
    rank_one_normal,
    require_same_shape,
)
from mprules.distributions.elementwise import everywhere

from . import mul
from ._families import NUMBER_OR_VECTOR, Normal, Scalar

Known = ScalarPointMass | VectorPointMass


@define_factor_node(
    type=Deterministic, interfaces=["out", "in1", "in2"], domains={"in1": NUMBER_OR_VECTOR, "in2": NUMBER_OR_VECTOR}
)
def dot(in1: Value, in2: Value) -> Value:
    """The inner product of two vectors, or the product of two numbers."""
    if np.shape(in1) != np.shape(in2):
        raise ValueError(f"dot needs inputs of one shape, but got {np.shape(in1)} and {np.shape(in2)}")
    return np.dot(in1, in2)


define_operator(operator.matmul, dot)


@define_message_update_rule(dot, "out", m=["in1", "in2"], logscale=0, batched=True)
@define_message_update_rule(dot, "out", m=["in2", "in1"], logscale=0, batched=True)
def projected(known: Known, other: Normal) -> UnivariateNormal:
    require_same_shape(known, other)
    if isinstance(other, UnivariateNormal):
        return other.scaled(known.value)
    return projection(other, cast(VectorPointMass, known))


@define_message_update_rule(dot, "out", m=["in1", "in2"], logscale=0, batched=True)
def known_product(in1: Known, in2: Known) -> ScalarPointMass:
    require_same_shape(in1, in2)
    return ScalarPointMass.unvalidated(linalg.dot(in1.value, in2.value) if in1.event_shape else in1.value * in2.value)


@define_message_update_rule(dot, "in1", m=["out", "in2"], logscale=mul.scaling_logscale, batched=True)
@define_message_update_rule(dot, "in2", m=["out", "in1"], logscale=mul.scaling_logscale, batched=True)
def towards_scalar(out: Scalar, known: ScalarPointMass, *, matrix_correction: MatrixCorrection) -> Distribution:
    if isinstance(out, PointMass):
        return mul.unscaled(out, known)
    return mul.unscaled_normal(out, known, matrix_correction=matrix_correction)


@define_message_update_rule(dot, "in1", m=["out", "in2"], batched=True)
@define_message_update_rule(dot, "in2", m=["out", "in1"], batched=True)
def towards_vector(
    out: UnivariateNormal, known: VectorPointMass, *, matrix_correction: MatrixCorrection, only_total: bool = False
) -> MultivariateNormal:
    """The precision is w a aᵀ, of rank one. It asks for `only_total` to get all rows, which keep their Gram matrix."""
    if matrix_correction is not replace_zero_diagonal or known.batch_size is None:
        return mul.corrected(rank_one_normal(out, known), matrix_correction)
    # The default correction reads only the diagonal, so a batch's matrices need not be built.
    diagonal = linalg.scale(out.precision, known.value**2, rank=1)
    ridge = matrix_correction(diagonal, rank=0) - diagonal
    return rank_one_normal(out, known, ridge if ridge.any() else None)


@define_message_update_rule(dot, "in1", m=["out", "in2"], batched=True)
@define_message_update_rule(dot, "in2", m=["out", "in1"], batched=True)
def onto_plane(out: ScalarPointMass, known: VectorPointMass) -> LinearConstraint:
    if not everywhere(known.value.any(-1)):
        raise NoClosedFormError(f"the product with {known!r} is zero whatever the other input, so it has no density")
    return LinearConstraint(known.value[..., None, :], np.asarray(out.value)[..., None])


@define_marginal_update_rule(dot, ("in1", "in2"), m=["out", "in1", "in2"], batched=True)
def joint_given_out_and_in1(out: ScalarPointMass, in1: Known, in2: Normal) -> FactorizedCluster:
    return _given_out(out, in1, in2, ("in1", "in2"))


@define_marginal_update_rule(dot, ("in1", "in2"), m=["out", "in1", "in2"], batched=True)
def joint_given_out_and_in2(out: ScalarPointMass, in1: Normal, in2: Known) -> FactorizedCluster:
    return _given_out(out, in2, in1, ("in2", "in1"))


def _given_out(out: ScalarPointMass, known: Known, other: Normal, members: tuple[str, str]) -> FactorizedCluster:
    if isinstance(known, ScalarPointMass):
        return mul.given_scaled(out, known, other, members)
    return FactorizedCluster({members[:1]: known, members[1:]: prod(other, onto_plane(out, known))})


_TWO_NORMALS = "the product of two uncertain inputs has no closed form: use a factorisation that separates them"


@define_message_update_rule(dot, "out", m=["in1", "in2"], unsupported=_TWO_NORMALS)
def two_normals(_in1: Normal, _in2: Normal) -> None:
    """Neither input is known."""


@define_message_update_rule(dot, "in1", m=["out", "in2"], unsupported=_TWO_NORMALS)
@define_message_update_rule(dot, "in2", m=["out", "in1"], unsupported=_TWO_NORMALS)
def towards_one_of_two_normals(_out: Scalar, _other: Normal) -> None:
    """The other input is not known."""


@define_marginal_update_rule(dot, ("in1", "in2"), m=["out", "in1", "in2"], unsupported=_TWO_NORMALS)
def joint_of_two_normals(_out: Scalar, _in1: Normal, _in2: Normal) -> None:
    """Neither input is known."""
