"""f(out, ξ, Λ) = √det(Λ / 2π) exp(-outᵀ Λ out / 2 + ξᵀ out - ξᵀ Λ⁻¹ ξ / 2)."""

from mprules import (
    Stochastic,
    define_average_energy,
    define_factor_node,
    define_marginal_update_rule,
    define_message_update_rule,
)
from mprules.distributions import MatrixPointMass, MultivariateNormal, MvNormalWeightedMeanPrecision, Value, linalg

from ._families import Definite, Vector
from ._residuals import normal_energy

_NODE = MvNormalWeightedMeanPrecision
define_factor_node(
    type=Stochastic, interfaces=["out", "weighted_mean", "precision"], aliases={"weighted_mean": ["xi"]}
)(_NODE)


@define_message_update_rule(_NODE, "out", q=["weighted_mean", "precision"], logscale=0, batched=True)
def towards_out(weighted_mean: Vector, precision: Definite) -> MvNormalWeightedMeanPrecision:
    return MvNormalWeightedMeanPrecision(weighted_mean.mean, precision.mean)


@define_message_update_rule(_NODE, "out", m=["weighted_mean"], q=["precision"], logscale=0, batched=True)
def towards_out_from_message(weighted_mean: MultivariateNormal, precision: MatrixPointMass) -> MultivariateNormal:
    return weighted_mean.transformed(precision.mean_inverse).widened(precision.mean_inverse)


def jacobian(_out: Vector, precision: Definite) -> Value:
    return precision.mean_logdet


@define_message_update_rule(_NODE, "weighted_mean", q=["out", "precision"], logscale=jacobian, batched=True)
def towards_weighted_mean(out: Vector, precision: Definite) -> MvNormalWeightedMeanPrecision:
    return MvNormalWeightedMeanPrecision(out.mean, precision.mean_inverse)


@define_message_update_rule(_NODE, "weighted_mean", m=["out"], q=["precision"], logscale=jacobian, batched=True)
def towards_weighted_mean_from_message(out: MultivariateNormal, precision: MatrixPointMass) -> MultivariateNormal:
    return out.widened(precision.mean_inverse).pulled_back(precision.mean_inverse)


@define_marginal_update_rule(_NODE, ("out", "weighted_mean"), m=["out", "weighted_mean"], q=["precision"], batched=True)
def joint_of_out_and_weighted_mean(
    out: MultivariateNormal, weighted_mean: MultivariateNormal, precision: Definite
) -> MvNormalWeightedMeanPrecision:
    coupling = -linalg.identity(out.dimension)
    return MvNormalWeightedMeanPrecision(
        linalg.concatenate([out.weighted_mean, weighted_mean.weighted_mean]),
        linalg.block(
            [[out.precision + precision.mean, coupling], [coupling, weighted_mean.precision + precision.mean_inverse]]
        ),
    )


def square_of_means(out: Value, weighted_mean: Value, precision: Definite) -> Value:
    """E[(x - Λ⁻¹ ξ)ᵀ Λ (x - Λ⁻¹ ξ)] over Λ. The residual comes first, or large means would cancel."""
    residual = out - linalg.matvec(precision.inverse_of_mean, weighted_mean)
    excess = precision.mean_inverse - precision.inverse_of_mean
    return linalg.quadratic_form(precision.mean, residual) + linalg.quadratic_form(excess, weighted_mean)


@define_average_energy(_NODE, q=["out", "weighted_mean", "precision"], batched=True)
def energy(out: Vector, weighted_mean: Vector, precision: Definite) -> Value:
    squares = (
        square_of_means(out.mean, weighted_mean.mean, precision)
        + linalg.trace_of_product(precision.mean, out.covariance)
        + linalg.trace_of_product(precision.mean_inverse, weighted_mean.covariance)
    )
    return normal_energy(squares, precision.mean_logdet, out.dimension)


@define_average_energy(_NODE, q=[("out", "weighted_mean"), "precision"], batched=True)
def energy_from_joint(joint: MultivariateNormal, precision: Definite) -> Value:
    d = joint.dimension // 2
    coupling = -linalg.identity(d)
    form = linalg.block([[precision.mean, coupling], [coupling, precision.mean_inverse]])
    of_means = square_of_means(joint.mean[..., :d], joint.mean[..., d:], precision)
    return normal_energy(of_means + linalg.trace_of_product(form, joint.covariance), precision.mean_logdet, d)
