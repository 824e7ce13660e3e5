"""The joint of normal variables that are tied by a message on a weighted sum of them.

A coefficient is a number or a matrix. Between a number and a vector, it is a vector.
"""

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np

from . import linalg
from .base import Distribution, cached
from .composite import Composite, FactorizedCluster
from .constraint import LinearConstraint
from .elementwise import Value, describe, everywhere
from .errors import NoClosedFormError
from .multivariate_normal import MultivariateNormal, MvNormalMeanCovariance, as_multivariate
from .normal import NormalMeanVariance
from .operations import prod
from .point_mass import MatrixPointMass, PointMass


class _LinearJoint(Composite, MultivariateNormal):
    """Its parts are the message on the sum, the coefficients side by side, and the message on each variable.

    As with `InputsOfSum`, the entropy and the sum's marginal come from these with no cancellation.
    """

    __slots__ = ()

    @property
    def matrix(self) -> Value:
        return self._parts[1].value

    @property
    def event_shape(self) -> tuple[int, ...]:
        return (self.matrix.shape[-1],)

    @cached
    def _prior(self) -> Any:
        """The product of the variables' messages, by its covariance if it has one."""
        messages = self._parts[2:]
        picks = np.split(np.eye(self.dimension), np.cumsum([each.dimension for each in messages[:-1]]))
        if not all(each.is_proper for each in messages):
            return reduce(prod, (each.pulled_back(pick) for each, pick in zip(messages, picks, strict=True)))
        placed = [each.transformed(pick.T) for each, pick in zip(messages, picks, strict=True)]
        return MvNormalMeanCovariance.unvalidated(sum(x.mean for x in placed), sum(x.covariance for x in placed))

    @cached
    def _dense(self) -> Any:
        total, prior, matrix = self._parts[0], self._prior, self.matrix
        if isinstance(total, PointMass):
            return prod(prior, LinearConstraint(matrix, total.value))
        if not (prior.is_proper and total.is_proper):
            return prod(prior, total.pulled_back(matrix))
        # A Kalman update in Joseph's form, since a tight sum makes the precision ill-conditioned.
        predicted = prior.transformed(matrix).widened(total.covariance)
        gain = linalg.matmul(linalg.matmul(prior.covariance, matrix.mT), predicted.precision)
        kept = linalg.sandwich(np.eye(self.dimension) - linalg.matmul(gain, matrix), prior.covariance)
        mean = prior.mean + linalg.matvec(gain, total.mean - predicted.mean)
        return MvNormalMeanCovariance.unvalidated(mean, kept + linalg.sandwich(gain, total.covariance))

    @property
    def is_proper(self) -> bool:
        return bool(self._dense.is_proper)

    @property
    def mean(self) -> Value:
        return self._dense.mean

    @property
    def covariance(self) -> Value:
        return self._dense.covariance

    def transformed(self, matrix: Value) -> Any:
        if self._prior.is_proper and np.array_equal(matrix, self.matrix) and not isinstance(self._parts[0], PointMass):
            return prod(self._prior.transformed(matrix), self._parts[0])
        return super().transformed(matrix)

    def entropy(self) -> Value:
        """H[variables | their sum] + H[their sum]."""
        if not self._prior.is_proper:
            return self._dense.entropy()
        total, _, *messages = self._parts
        predicted = self._prior.transformed(self.matrix)
        return sum(each.entropy() for each in messages) - predicted.entropy() + prod(predicted, total).entropy()


def _matrix(coefficient: Value, rank: int, own_rank: int, size: int) -> Value:
    """The coefficient of a variable of `own_rank` in a sum of `rank` and `size`."""
    coefficient = np.asarray(coefficient, dtype=float)
    if rank != own_rank:
        return coefficient[..., None] if rank else coefficient[..., None, :]
    return coefficient if coefficient.ndim > 1 else coefficient[..., None, None] * np.eye(size)


def _of_rank(rank: int, normal: Any) -> Any:
    return normal if rank else NormalMeanVariance.unvalidated(normal.mean[..., 0], normal.covariance[..., 0, 0])


def linear_joint(total: Any, messages: Mapping[str, Any], coefficients: Mapping[str, Value]) -> Distribution:
    """The joint of the variables with these messages, where Σ coefficient * variable has the message `total`.

    Known values split off as blocks of a `FactorizedCluster`. One that is no part of the sum needs no coefficient.
    """
    rank, size = total.support.rank, total.dimension
    matrices = {name: _matrix(each, rank, messages[name].support.rank, size) for name, each in coefficients.items()}
    blocks: dict[Any, Distribution] = {(name,): x for name, x in messages.items() if isinstance(x, PointMass)}
    free = {name: as_multivariate(x) for name, x in messages.items() if (name,) not in blocks}
    if not free:
        return FactorizedCluster(blocks)
    rest = as_multivariate(total)
    rest = PointMass.of_rank(1, rest.mean) if isinstance(total, PointMass) else rest
    for name in [name for name in matrices if name not in free]:
        rest = rest.shifted(-linalg.matvec(matrices[name], as_multivariate(messages[name]).mean))
    matrix, own_rank = linalg.block([[matrices[name] for name in free]]), messages[next(iter(free))].support.rank
    if isinstance(rest, PointMass) and len(free) == 1 and matrix.shape[-1] == size:
        blocks[tuple(free)], logscale = linear_solution(
            matrix if own_rank else matrix[..., 0], rest.value, (1, own_rank)
        )
        return FactorizedCluster(blocks, log_jacobian=-logscale)
    joint = _LinearJoint(rest, MatrixPointMass.unvalidated(matrix), *free.values())
    return FactorizedCluster(blocks | {tuple(free): _of_rank(own_rank or len(free) - 1, joint)}) if blocks else joint


def linear_image(joint: MultivariateNormal, coefficients: Sequence[Value], ranks: Sequence[int], rank: int) -> Any:
    """The distribution of Σ coefficient * member under a joint, given the `ranks` of the members and of the sum."""
    pairs = list(zip(coefficients, ranks, strict=True))
    widths = [_matrix(each, rank, own, size=0).shape[-1] for each, own in pairs]
    size = (joint.dimension - sum(widths)) // max(widths.count(0), 1)
    return _of_rank(rank, joint.transformed(linalg.block([[_matrix(each, rank, own, size) for each, own in pairs]])))


def linear_solution(coefficient: Value, value: Value, ranks: tuple[int, int]) -> tuple[Any, Value]:
    """The message δ(value - coefficient x) on x, and its log scale. `ranks` are those of the value and of x."""
    matrix, vector = (
        _matrix(coefficient, *ranks, size=1),
        np.asarray(value) if ranks[0] else np.asarray(value)[..., None],
    )
    rows, columns = matrix.shape[-2:]
    if not everywhere(np.linalg.matrix_rank(matrix) == rows):
        raise NoClosedFormError(f"the rows of {describe(matrix)} are dependent, so an exact value has no density")
    if rows < columns:
        return LinearConstraint(matrix, vector), None
    solution = linalg.solve(matrix, vector[..., None])[..., 0]
    return PointMass.of_rank(ranks[1], solution if ranks[1] else solution[..., 0]), -linalg.logabsdet(matrix)
