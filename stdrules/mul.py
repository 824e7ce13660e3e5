"""out = A in, as the node `operator.mul`, with one factor known.

A known factor is a scalar; or a vector, when the other is a scalar; or the matrix A, when `in` is a vector.
For two uncertain scalars, `mul_uncertain` has the rules within a block, and `mean_field_products` those across blocks.
"""

import math
import operator
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from mprules import (
    DefaultAlgorithm,
    Deterministic,
    MatrixCorrection,
    define_factor_node,
    define_marginal_update_rule,
    define_message_update_rule,
    domains,
    no_correction,
)
from mprules.distributions import (
    ConstrainedNormal,
    Distribution,
    FactorizedCluster,
    Flat,
    Gamma,
    LinearConstraint,
    MatrixPointMass,
    MatrixVariateNormal,
    MultivariateNormal,
    MvNormalMeanCovariance,
    NoClosedFormError,
    PointMass,
    ScalarPointMass,
    UnivariateNormal,
    Value,
    VectorPointMass,
    as_multivariate,
    linalg,
    prod,
)
from mprules.distributions.elementwise import everywhere, log

from ._families import Normal

_Message = TypeVar("_Message", UnivariateNormal, MultivariateNormal)
_MATRIX = (
    "An unknown matrix A goes into MatrixProduct(A, x), or into ContinuousTransition(x, A, precision) with its noise"
)
_UNKNOWNS = f"an unknown vector takes a known factor. {_MATRIX}"


@dataclass(frozen=True)
class MultiplicationSampling(DefaultAlgorithm):
    """Exact where a product has a closed form, and otherwise an average over this many `samples`."""

    samples: int = 3000

    def __post_init__(self) -> None:
        if not isinstance(self.samples, int | np.integer) or self.samples < 1:
            raise ValueError(f"samples must be a whole number of 1 or more, but is {self.samples!r}")


def product(a: Value, x: Value) -> Value:
    """A scalar times anything, or a matrix times a vector or a matrix."""
    if np.ndim(a) == 1 and np.ndim(x):
        raise ValueError("a vector A multiplies only a scalar; for the product of two vectors use dot")
    return np.dot(a, x)


define_factor_node(
    type=Deterministic,
    interfaces=["out", "A", "in"],
    domains={
        "out": domains.real | domains.real_vector("d") | domains.real_matrix,
        "A": domains.real | domains.real_vector("d") | domains.real_matrix("d", "k"),
        "in": domains.real | domains.real_vector("k") | domains.real_matrix,
    },
    function=product,
    algorithm=MultiplicationSampling,
)(operator.mul)


@define_message_update_rule(operator.mul, "out", m=["A", "in"], logscale=0, batched=True)
@define_message_update_rule(operator.mul, "out", m=["in", "A"], logscale=0, batched=True)
def scaled(factor: ScalarPointMass, other: Normal | Gamma | Flat) -> Normal | Gamma | Flat:
    return other.scaled(factor.value)


@define_message_update_rule(operator.mul, "out", m=["A", "in"], logscale=0, batched=True)
@define_message_update_rule(operator.mul, "out", m=["in", "A"], logscale=0, batched=True)
def along_vector(factor: VectorPointMass, other: UnivariateNormal) -> MvNormalMeanCovariance:
    message: MvNormalMeanCovariance = as_multivariate(other).transformed(factor.value[..., None])
    return message


@define_message_update_rule(operator.mul, "out", m=["A", "in"], logscale=0, batched=True)
def transformed(a: MatrixPointMass, x: MultivariateNormal | Flat) -> MvNormalMeanCovariance | Flat:
    return x.transformed(a.value)


@define_message_update_rule(operator.mul, "out", m=["A", "in"], logscale=0, batched=True)
def known_product(a: PointMass, x: PointMass) -> PointMass:
    if isinstance(a, ScalarPointMass):
        return x.scaled(a.value)
    if isinstance(x, ScalarPointMass):
        return a.scaled(x.value)
    if isinstance(a, VectorPointMass):
        raise ValueError(f"the vector {a!r} multiplies only a scalar; for the product of two vectors use dot")
    multiply = linalg.matvec if isinstance(x, VectorPointMass) else linalg.matmul
    return x.with_params(multiply(a.value, x.value))


def corrected(message: _Message, matrix_correction: MatrixCorrection) -> _Message:
    """A message in natural form, with its precision repaired."""
    if matrix_correction is no_correction or isinstance(message, LinearConstraint | ConstrainedNormal):
        return message
    precision = matrix_correction(message.precision, rank=2 * message.support.rank)
    return message.from_natural(message.weighted_mean, precision)


def scaling_logscale(out: Distribution, factor: ScalarPointMass, **_services: object) -> Value:
    """-d log |factor|."""
    return -math.prod(out.event_shape) * log(abs(factor.value))


@define_message_update_rule(operator.mul, "in", m=["out", "A"], logscale=scaling_logscale, batched=True)
@define_message_update_rule(operator.mul, "A", m=["out", "in"], logscale=scaling_logscale, batched=True)
def unscaled_normal(out: Normal, factor: ScalarPointMass, *, matrix_correction: MatrixCorrection) -> Normal:
    if isinstance(out, UnivariateNormal):
        return corrected(out.pulled_back(factor.value), matrix_correction)
    return corrected(out.pulled_back(linalg.scale(factor.value, linalg.identity(out.dimension), 2)), matrix_correction)


@define_message_update_rule(operator.mul, "in", m=["out", "A"], logscale=scaling_logscale, batched=True)
@define_message_update_rule(operator.mul, "A", m=["out", "in"], logscale=scaling_logscale, batched=True)
def unscaled(out: Gamma | PointMass, factor: ScalarPointMass) -> Gamma | PointMass:
    if not everywhere(factor.value != 0):
        raise NoClosedFormError(
            f"the product with {factor!r} is zero whatever the other factor, so it cannot be {out!r}"
        )
    return out.scaled(1 / factor.value)


def linear_logscale(out: MultivariateNormal, factor: MatrixPointMass | VectorPointMass, **_services: object) -> Value:
    """log ∫ out(A x) dx, where that is finite. The integrand is a normal, so its peak gives it."""
    a = factor.value[..., None] if isinstance(factor, VectorPointMass) else factor.value
    message = out.pulled_back(a)
    if not (out.is_proper and message.is_proper):
        return None
    return out.logpdf(linalg.matvec(a, message.mean)) - message.logpdf(message.mean)


@define_message_update_rule(operator.mul, "in", m=["out", "A"], logscale=linear_logscale, batched=True)
def pulled_back(
    out: MultivariateNormal, a: MatrixPointMass, *, matrix_correction: MatrixCorrection
) -> MultivariateNormal:
    return corrected(out.pulled_back(a.value), matrix_correction)


@define_message_update_rule(operator.mul, "in", m=["out", "A"], logscale=linear_logscale, batched=True)
@define_message_update_rule(operator.mul, "A", m=["out", "in"], logscale=linear_logscale, batched=True)
def towards_scalar(
    out: MultivariateNormal, factor: VectorPointMass, *, matrix_correction: MatrixCorrection
) -> UnivariateNormal:
    if out.event_shape != factor.event_shape:
        raise NoClosedFormError(
            f"the product differs in size from its known factor, so the other is no scalar. {_MATRIX}"
        )
    return corrected(out.along(factor.value), matrix_correction)


def solving_logscale(_out: VectorPointMass, a: MatrixPointMass) -> Value:
    rows, columns = a.event_shape
    return -a.logabsdet if rows == columns else None


@define_message_update_rule(operator.mul, "in", m=["out", "A"], logscale=solving_logscale, batched=True)
def solved(out: VectorPointMass, a: MatrixPointMass) -> VectorPointMass | LinearConstraint:
    """A wide A leaves a plane of solutions. With a tall one, out has no density."""
    rows, columns = a.event_shape
    if rows > columns or not everywhere(np.linalg.matrix_rank(a.value) == rows):
        raise NoClosedFormError(f"the rows of {a!r} are dependent, so an exact observation has no density; add noise")
    if rows < columns:
        return LinearConstraint(a.value, out.value)
    return out.with_params(linalg.solve(a.value, out.value[..., None])[..., 0])


@define_message_update_rule(
    operator.mul, "A", m=["out", "in"], unsupported="the rules compute A * in, never in * A: give the known matrix as A"
)
def matrix_towards_a(_out: Distribution, _x: MatrixPointMass) -> None:
    """A matrix on the right is refused."""


@define_message_update_rule(operator.mul, "A", m=["out", "in"], unsupported=_UNKNOWNS)
@define_message_update_rule(operator.mul, "A", m=["out"], q=["in"], unsupported=_UNKNOWNS)
@define_message_update_rule(operator.mul, "in", m=["out", "A"], unsupported=_UNKNOWNS)
@define_message_update_rule(operator.mul, "in", m=["out"], q=["A"], unsupported=_UNKNOWNS)
def of_two_unknowns(_out: MultivariateNormal, _other: MultivariateNormal | MatrixVariateNormal) -> None:
    """An unknown times an unknown vector is refused."""


def given_scaled(
    out: PointMass, factor: ScalarPointMass, other: Distribution, members: tuple[str, str]
) -> FactorizedCluster:
    """The joint of a known scalar factor and the other, named by `members`, when their product is observed."""
    blocks = {members[:1]: factor, members[1:]: prod(other, unscaled(out, factor))}
    return FactorizedCluster(blocks, log_jacobian=-scaling_logscale(out, factor))


@define_marginal_update_rule(operator.mul, ("A", "in"), m=["out", "A", "in"], batched=True)
def joint_given_out_and_a(out: PointMass, a: ScalarPointMass, x: Normal | Gamma) -> FactorizedCluster:
    return given_scaled(out, a, x, ("A", "in"))


@define_marginal_update_rule(operator.mul, ("A", "in"), m=["out", "A", "in"], batched=True)
def joint_given_out_and_in(out: PointMass, a: Normal | Gamma, x: ScalarPointMass) -> FactorizedCluster:
    return given_scaled(out, x, a, ("in", "A"))


@define_marginal_update_rule(operator.mul, ("A", "in"), m=["out", "A", "in"], batched=True)
def joint_given_out_and_matrix(out: VectorPointMass, a: MatrixPointMass, x: MultivariateNormal) -> FactorizedCluster:
    """A plane's Jacobian is part of its block's entropy."""
    posterior = prod(x, solved(out, a))
    log_jacobian = a.logabsdet if isinstance(posterior, PointMass) else 0.0
    return FactorizedCluster({("A",): a, ("in",): posterior}, log_jacobian)
