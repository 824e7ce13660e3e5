"""What an exact observation of A x says about a vector x."""

from __future__ import annotations

from typing import Any

import numpy as np

from . import linalg
from .base import Distribution, cached, require_same_shape
from .batching import broadcast
from .composite import Composite
from .elementwise import Value, everywhere
from .multivariate_normal import MultivariateNormal, MvNormalMeanCovariance
from .operations import prod, prod_logscale
from .point_mass import MatrixPointMass, VectorPointMass


class LinearConstraint(Composite, MultivariateNormal):
    """The message δ(value - matrix x): infinite precision across a plane, and none along it."""

    __slots__ = ()

    def __init__(self, matrix: Value, value: Value) -> None:
        super().__init__(
            MatrixPointMass(matrix, batched=np.ndim(matrix) == 3), VectorPointMass(value, batched=np.ndim(value) == 2)
        )

    @property
    def matrix(self) -> Value:
        return self._parts[0].value

    @property
    def value(self) -> Value:
        return self._parts[1].value

    @property
    def structure(self) -> object:
        return super().structure, self.matrix.shape[-2]

    @property
    def event_shape(self) -> tuple[int, ...]:
        return (self.matrix.shape[-1],)

    @property
    def is_proper(self) -> bool:
        return False

    @property
    def mean(self) -> Value:
        raise self._lacks("mean")

    @property
    def covariance(self) -> Value:
        raise self._lacks("covariance or precision")

    def shifted(self, offset: Value) -> LinearConstraint:
        return LinearConstraint(self.matrix, self.value + linalg.matvec(self.matrix, offset))

    def scaled(self, factor: Value) -> LinearConstraint:
        return LinearConstraint(linalg.scale(1 / factor, self.matrix, 2), self.value)

    def widened(self, covariance: Value) -> MultivariateNormal:
        observed = MvNormalMeanCovariance.unvalidated(self.value, linalg.sandwich(self.matrix, covariance))
        return observed.pulled_back(self.matrix)

    def pulled_back(self, matrix: Value) -> LinearConstraint:
        return LinearConstraint(linalg.matmul(self.matrix, matrix), self.value)

    def prod_over_batch(self, n: int) -> Distribution:
        each = broadcast(self, n)
        return LinearConstraint(each.matrix.reshape(-1, *self.event_shape), each.value.reshape(-1))


class ConstrainedNormal(Composite, MultivariateNormal):
    """A normal given a `LinearConstraint`. Its entropy counts the constraint's Jacobian, as the evidence does."""

    __slots__ = ()

    def __init__(self, normal: MultivariateNormal, constraint: LinearConstraint) -> None:
        require_same_shape(normal, constraint)
        super().__init__(normal, constraint)

    @property
    def event_shape(self) -> tuple[int, ...]:
        return self.parts[0].event_shape

    @property
    def is_proper(self) -> bool:
        return self.parts[0].is_proper

    @cached
    def predicted(self) -> MvNormalMeanCovariance:
        """The distribution of the constrained quantity, before it is observed."""
        normal, constraint = self._parts
        predicted: MvNormalMeanCovariance = normal.transformed(constraint.matrix)
        return predicted

    @cached
    def _gain(self) -> Value:
        normal, constraint = self._parts
        return linalg.matmul(linalg.matmul(normal.covariance, constraint.matrix.mT), self.predicted.precision)

    @cached
    def mean(self) -> Value:
        normal, constraint = self._parts
        return normal.mean + linalg.matvec(self._gain, constraint.value - self.predicted.mean)

    @property
    def _projection(self) -> Value:
        matrix = self._parts[1].matrix
        projection = linalg.identity(*self.event_shape) - linalg.matmul(self._gain, matrix)
        # What is left of a complete cancellation is rounding error, which would pass for a tiny variance.
        return np.where(abs(projection) < 1e-13 * linalg.matmul(abs(self._gain), abs(matrix)), 0.0, projection)

    @cached
    def covariance(self) -> Value:
        return linalg.sandwich(self._projection, self._parts[0].covariance)

    # A change of variable keeps the constraint apart, and with it the Jacobian in the entropy.
    def shifted(self, offset: Value) -> ConstrainedNormal:
        return self.with_parts(part.shifted(offset) for part in self._parts)

    def scaled(self, factor: Value) -> MultivariateNormal:
        if not everywhere(factor != 0):
            return super().scaled(factor)
        return self.with_parts(part.scaled(factor) for part in self._parts)

    def pulled_back(self, matrix: Value) -> ConstrainedNormal:
        return self.with_parts(part.pulled_back(matrix) for part in self._parts)

    def widened(self, covariance: Value) -> MultivariateNormal:
        if self.is_proper:
            return super().widened(covariance)
        # Condition the noise on the constraint: what is left of it then widens the improper normal.
        normal, constraint = self._parts
        noise = MvNormalMeanCovariance.unvalidated(np.zeros(self.event_shape), covariance)
        left = ConstrainedNormal(noise, constraint)
        along_plane = normal.widened(left.covariance).shifted(-left.mean).pulled_back(left._projection)
        widened: MultivariateNormal = prod(constraint.widened(covariance), along_plane)
        return widened

    def entropy(self) -> Value:
        return self._parts[0].entropy() - self.predicted.entropy()


def _split(d: MultivariateNormal) -> tuple[list[Any], list[Any]]:
    """The plain normals and the constraints whose product is `d`."""
    if isinstance(d, ConstrainedNormal):
        return [d.parts[0]], [d.parts[1]]
    return ([], [d]) if isinstance(d, LinearConstraint) else ([d], [])


# mprules: ignore[unverified-mathematics] a constraint has no density to integrate
@prod.register((LinearConstraint, ConstrainedNormal), (LinearConstraint, ConstrainedNormal))
@prod.commutative((LinearConstraint, ConstrainedNormal), MultivariateNormal)
def _constrained_product(a: MultivariateNormal, b: MultivariateNormal) -> MultivariateNormal:
    require_same_shape(a, b)
    normals, constraints = (first + second for first, second in zip(_split(a), _split(b), strict=True))
    constraint = LinearConstraint(
        linalg.block([[each.matrix] for each in constraints]), linalg.concatenate([each.value for each in constraints])
    )
    if not normals:
        return constraint
    return ConstrainedNormal(normals[0] if len(normals) == 1 else prod(*normals), constraint)


# mprules: ignore[unverified-mathematics] a constraint has no density to integrate
@prod_logscale.register(LinearConstraint, LinearConstraint)
@prod_logscale.commutative(LinearConstraint, MultivariateNormal)
def _constraint_logscale(constraint: LinearConstraint, normal: MultivariateNormal) -> Value:
    return normal.transformed(constraint.matrix).logpdf(constraint.value)
