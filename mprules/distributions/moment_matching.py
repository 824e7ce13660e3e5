"""The member of an exponential family that has given expected statistics."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy.special import polygamma, psi

from . import domains, linalg
from .bernoulli import Bernoulli
from .beta import Beta
from .categorical import Categorical, Contingency
from .dirichlet import Dirichlet, DirichletCollection
from .elementwise import Value, everywhere
from .errors import ImproperError
from .exponential_family import ExponentialFamily
from .gamma import Gamma, GammaShapeRate, InverseGamma
from .multivariate_normal import MultivariateNormal, MvNormalMeanCovariance
from .natural_solver import solve_for_natural
from .normal import NormalMeanVariance, UnivariateNormal
from .point_mass import PointMass
from .validation import unchecked
from .wishart import InverseWishart, Wishart

_MOST_STEPS = 200
_SETTLED = 1e-8
"""After a relative step this small, Newton's method has reached rounding error."""
_LEAST_GAP = 1e-13
"""A smaller gap in Jensen's inequality is rounding error: the statistics are those of a single value."""


def from_statistics(family: type[ExponentialFamily], *expected: Value) -> ExponentialFamily:
    """The member `q` of `family` for which `family.statistics(q)` is `expected`. These may have a batch axis.

    Given another distribution's statistics, that is its projection: the member with the least KL(other ‖ member).
    Where there is none, as for the statistics of a single value, it raises `ImproperError`.
    """
    family, values = family.family, [np.asarray(each, dtype=float) for each in expected]
    with np.errstate(all="ignore"), unchecked():
        try:
            _require(all(np.isfinite(each).all() for each in values), "they are not all finite")
            return _FORMULAS.get(family, partial(solve_for_natural, family))(*values)
        except (ImproperError, np.linalg.LinAlgError) as error:
            raise ImproperError(f"no {family.__name__} has these expected statistics: {error}") from None


def statistics_at(family: type[ExponentialFamily], x: Value) -> list[Value]:
    """The sufficient statistics at values with any leading axes, which each statistic then has too."""
    rank = family.support.rank
    leading = x.shape[: x.ndim - rank]
    found = family.statistics(PointMass.of_rank(rank, x.reshape(-1, *x.shape[len(leading) :])))
    return [np.reshape(each, leading + np.shape(each)[1:]) for each in found]


def _require(condition: Value, because: str = "they leave no spread") -> None:
    if not everywhere(condition):
        raise ImproperError(because)


def _normal(mean: Value, half_square: Value) -> ExponentialFamily:
    variance = -2 * half_square - mean**2
    _require(variance > _LEAST_GAP * mean**2)
    return NormalMeanVariance(mean, variance)


def _multivariate_normal(mean: Value, half_square: Value) -> ExponentialFamily:
    covariance = linalg.symmetrise(-2 * half_square - linalg.outer(mean, mean))
    _require(domains.positive_definite.holds(covariance))
    return MvNormalMeanCovariance(mean, covariance)


def _gamma_shape(gap: Value, d: int = 1) -> Value:
    """The a with d log a - Σ ψ(a - i / 2) = gap, by Newton's method on the reciprocal, which is nearly linear."""
    _require(gap > _LEAST_GAP)
    least = (d - 1) / 2
    shape = least + d * (d + 1) / (4 * gap)
    for _ in range(_MOST_STEPS):
        value = sum(np.log(shape) - psi(shape - i / 2) for i in range(d))
        slope = sum(1 / shape - polygamma(1, shape - i / 2) for i in range(d))
        step = np.maximum(value * (1 - value / gap) / slope, (least - shape) / 2)
        shape = shape + step
        if everywhere(abs(step) < (_SETTLED + _LEAST_GAP / gap) * (shape - least)):
            return shape
    raise ImproperError("the search for its shape does not settle")


def _gamma(mean_log: Value, minus_mean: Value) -> ExponentialFamily:
    shape = _gamma_shape(np.log(-minus_mean) - mean_log)
    return GammaShapeRate(shape, shape / -minus_mean)


def _wishart(half_logdet: Value, half_mean: Value) -> ExponentialFamily:
    mean = -2 * half_mean
    df = 2 * _gamma_shape(linalg.logdet(mean) - 2 * half_logdet, mean.shape[-1])
    return Wishart(df, linalg.scale(1 / df, mean, 2))


def _inverse_wishart(*expected: Value) -> ExponentialFamily:
    of_inverse: Any = _wishart(*expected)
    return InverseWishart(of_inverse.df, of_inverse.inverse_scale)


def _concentrations(mean_log: Value, axis: int) -> Value:
    """Newton's method, whose Hessian is a diagonal matrix less a constant. It starts from ψ(a) ≈ log(a - 1/2)."""
    geometric = np.exp(mean_log)
    gap = 1 - geometric.sum(axis, keepdims=True)
    _require(gap > _LEAST_GAP)
    a = 0.5 + geometric * (mean_log.shape[axis] - 1) / (2 * gap)
    for _ in range(_MOST_STEPS):
        total = a.sum(axis, keepdims=True)
        residual, weight = mean_log - psi(a) + psi(total), 1 / polygamma(1, a)
        denominator = 1 / polygamma(1, total) - weight.sum(axis, keepdims=True)
        change = weight * (residual + (weight * residual).sum(axis, keepdims=True) / denominator) / a
        a = a * (1 + change / np.maximum(1, -2 * change.min(axis, keepdims=True)))  # None falls by more than half.
        if everywhere(abs(change) < _SETTLED + _LEAST_GAP / gap):
            return a
    raise ImproperError("the search for its concentrations does not settle")


def _probabilities(family: type[ExponentialFamily], p: Value) -> ExponentialFamily:
    _require(family.parameters["p"].holds(p), "they are not probabilities")
    return family(p)


_FORMULAS: dict[type, Callable[..., ExponentialFamily]] = {
    UnivariateNormal: _normal,
    MultivariateNormal: _multivariate_normal,
    Gamma: _gamma,
    InverseGamma: lambda *expected: InverseGamma(*_gamma(*expected).params),
    Wishart: _wishart,
    InverseWishart: _inverse_wishart,
    Beta: lambda *logs: Beta(*_concentrations(np.array(np.broadcast_arrays(*logs)), 0)),
    Dirichlet: lambda mean_log: Dirichlet(_concentrations(mean_log, -1)),
    DirichletCollection: lambda mean_log: DirichletCollection(_concentrations(mean_log, -2)),
    **{family: partial(_probabilities, family) for family in (Bernoulli, Categorical, Contingency)},
}
