"""Products and sums of normals."""

import numpy as np

from . import linalg
from .base import require_same_shape
from .elementwise import Value, everywhere
from .errors import ImproperError
from .limits import plus_point
from .multivariate_normal import (
    MultivariateNormal,
    MvNormalMeanCovariance,
    MvNormalWeightedMeanPrecision,
    PrecisionForm,
    as_multivariate,
)
from .normal import NormalMeanVariance, NormalWeightedMeanPrecision, UnivariateNormal
from .operations import convolve, prod, prod_logscale
from .point_mass import ScalarPointMass, VectorPointMass
from .validation import is_checking

# Above this `_conditioning`, an inverse loses at most five digits.
_WELL_CONDITIONED = -10.0
# An eigenvalue of a correlation matrix may be this far below zero by rounding.
_ROUNDING = 1e-6


@prod.register(UnivariateNormal, UnivariateNormal)
def _normal_product(a: UnivariateNormal, b: UnivariateNormal) -> UnivariateNormal:
    for point, other in ((a, b), (b, a)):
        if isinstance(point, NormalMeanVariance) and not everywhere(point.variance > 0):
            shrinkage = other.shrinkage_by(point.variance)
            mean = (point.mean + point.variance * other.weighted_mean) * shrinkage
            return NormalMeanVariance.unvalidated(mean, point.variance * shrinkage)
    return NormalWeightedMeanPrecision.unvalidated(a.weighted_mean + b.weighted_mean, a.precision + b.precision)


@prod_logscale.register(UnivariateNormal, UnivariateNormal)
def _normal_logscale(a: UnivariateNormal, b: UnivariateNormal) -> Value:
    return NormalMeanVariance.unvalidated(a.mean, a.variance + b.variance).logpdf(b.mean)


@convolve.register(UnivariateNormal, UnivariateNormal)
def _normal_plus_normal(a: UnivariateNormal, b: UnivariateNormal) -> UnivariateNormal:
    if not b.is_proper:
        a, b = b, a
    if a.is_proper:
        return NormalMeanVariance.unvalidated(a.mean + b.mean, a.variance + b.variance)
    return a.widened(b.variance).shifted(b.mean)


@prod.register(PrecisionForm, PrecisionForm)
def _add_precisions(a: MultivariateNormal, b: PrecisionForm) -> MultivariateNormal:
    first, second = a.weighted_mean, b.weighted_mean
    if first.shape[-1] != second.shape[-1]:
        require_same_shape(a, b)
    return MvNormalWeightedMeanPrecision.unvalidated(first + second, linalg.add(a.precision, b.precision))


@prod.register(MultivariateNormal, MultivariateNormal)
def _multivariate_product(a: MultivariateNormal, b: MultivariateNormal) -> MultivariateNormal:
    if isinstance(a, PrecisionForm):
        a, b = b, a
    if isinstance(b, PrecisionForm):
        mean, weighted_mean = a.mean, b.weighted_mean
        if mean.shape[-1] != weighted_mean.shape[-1]:
            require_same_shape(a, b)
        if (
            b.precision.ndim == 3 > a.covariance.ndim
            and mean.shape[-1] > 2
            and _conditioning(a.covariance) > _WELL_CONDITIONED
        ):
            # One shared inverse, in place of a solve for each element.
            return _add_precisions(a, b)
        covariance, shrunk = linalg.parallel_sum(a.covariance, b.precision, mean)
        product = MvNormalMeanCovariance.unvalidated(shrunk + linalg.matvec(covariance, weighted_mean), covariance)
        return improper_if_indefinite(product) if is_checking() else product
    require_same_shape(a, b)
    inverse = a.widened(b.covariance).precision
    towards_a, towards_b = linalg.matmul(b.covariance, inverse), linalg.matmul(a.covariance, inverse)
    mean = linalg.matvec(towards_a, a.mean) + linalg.matvec(towards_b, b.mean)
    # Joseph's form: a sum of two semidefinite terms, accurate whichever covariance is the smaller.
    covariance = linalg.sandwich(towards_a, a.covariance) + linalg.sandwich(towards_b, b.covariance)
    return MvNormalMeanCovariance.unvalidated(mean, covariance)


def improper_if_indefinite(normal: MvNormalMeanCovariance) -> MultivariateNormal:
    """A product with a negative precision may have no covariance. Only the precision form can say so."""
    scale = np.sqrt(abs(normal.variance)).clip(np.finfo(float).tiny ** 0.5)
    least = np.linalg.eigvalsh(normal.covariance / scale[..., None] / scale[..., None, :])[..., 0]
    if everywhere(least > -_ROUNDING):
        return normal
    try:
        precision = linalg.symmetrise(np.linalg.inv(normal.covariance))
    except np.linalg.LinAlgError:
        raise ImproperError("the product has neither a covariance nor a precision") from None
    return MvNormalWeightedMeanPrecision.unvalidated(linalg.matvec(precision, normal.mean), precision)


@prod_logscale.register(MultivariateNormal, MultivariateNormal)
def _multivariate_logscale(a: MultivariateNormal, b: MultivariateNormal) -> Value:
    require_same_shape(a, b)
    return MvNormalMeanCovariance.unvalidated(a.mean, a.covariance + b.covariance).logpdf(b.mean)


convolve.commutative(UnivariateNormal, ScalarPointMass)(plus_point)
convolve.commutative(MultivariateNormal, VectorPointMass)(plus_point)


@convolve.register(MultivariateNormal, MultivariateNormal)
def _multivariate_sum(a: MultivariateNormal, b: MultivariateNormal) -> MultivariateNormal:
    """A precision stays a precision: inverting a nearly singular one would lose its small eigenvalues."""
    require_same_shape(a, b)
    if type(b) is not MvNormalMeanCovariance and _ease_of_covariance(b) < _ease_of_covariance(a):
        a, b = b, a
    return a.widened(b.covariance).shifted(b.mean)


def _ease_of_covariance(d: MultivariateNormal) -> Value:
    if not d.is_proper:
        return -np.inf
    return _conditioning(d.precision) if isinstance(d, PrecisionForm) else np.inf


def _conditioning(matrix: Value) -> Value:
    """The log-determinant once the diagonal is scaled to 1: at most 0, and -inf for a singular matrix."""
    try:
        return np.min(linalg.logdet(matrix) - np.log(linalg.diagonal(matrix)).sum(-1))
    except np.linalg.LinAlgError:
        return -np.inf


@prod.commutative(MultivariateNormal, UnivariateNormal)
def _one_dimensional_product(a: MultivariateNormal, b: UnivariateNormal) -> MultivariateNormal:
    """A joint does not say whether a member of size 1 is a number or a vector, so its messages serve both."""
    if a.event_shape != (1,):
        require_same_shape(a, b)
    product: MultivariateNormal = prod(a, as_multivariate(b))
    return product
