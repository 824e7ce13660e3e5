"""Normal joints that keep the messages they are made of.

An entropy or an average energy then takes a few operations of the messages' own size, with no cancellation. The
covariance of the whole joint is built only if it is asked for.
"""

from collections.abc import Sequence
from functools import reduce
from itertools import accumulate
from typing import Any

import numpy as np

from . import linalg
from .base import Distribution, cached
from .composite import Composite
from .elementwise import Value
from .limits import Flat
from .multivariate_normal import MultivariateNormal, as_multivariate
from .operations import convolve, prod
from .point_mass import PointMass


class _NormalJoint(Composite, MultivariateNormal):
    __slots__ = ()

    @property
    def marginals(self) -> Sequence[Any]:
        """The marginal of each member."""
        raise NotImplementedError

    @property
    def event_shape(self) -> tuple[int, ...]:
        # Every part but one is a member's message.
        return (self.parts[0].dimension * (len(self._parts) - 1),)

    @property
    def is_proper(self) -> bool:
        return all(marginal.is_proper for marginal in self.marginals)

    @cached
    def mean(self) -> Value:
        return linalg.concatenate([as_multivariate(marginal).mean for marginal in self.marginals])


class NormalPair(_NormalJoint):
    """The joint of (out, mean), where out = mean + noise, from the messages on both and the zero-mean noise."""

    __slots__ = ()

    def __init__(self, out: Distribution, mean: Distribution, noise: Distribution) -> None:
        super().__init__(out, mean, noise)

    @cached
    def _mean_marginal(self) -> Any:
        out, mean, noise = self._parts
        return prod(mean, out.widened(noise.covariance))

    @cached
    def marginals(self) -> Sequence[Any]:
        out, mean, noise = self._parts
        return prod(out, mean.widened(noise.covariance)), self._mean_marginal

    @cached
    def covariance(self) -> Value:
        out, _, noise = self._parts
        first, second = (as_multivariate(marginal).covariance for marginal in self.marginals)
        gain = linalg.matmul(as_multivariate(prod(noise, out)).covariance, as_multivariate(noise).precision)
        cross = linalg.matmul(gain, second)
        return linalg.block([[first, cross], [cross.mT, second]])

    def difference(self) -> Any:
        out, mean, noise = self._parts
        if isinstance(mean, Flat):
            return noise
        if mean.is_proper:
            return prod(noise, out.widened(mean.covariance).shifted(-mean.mean))
        return prod(noise, convolve(out, mean.scaled(-1.0))) if out.is_proper else super().difference()

    def entropy(self) -> Value:
        """H[mean] + H[out | mean]."""
        out, _, noise = self._parts
        return self._mean_marginal.entropy() + prod(noise, out).entropy()


class InputsOfSum(_NormalJoint):
    """The joint of the terms of out = Σ sign * term, from the messages on the terms and on out."""

    __slots__ = ("_signs",)

    def __init__(self, out: Distribution, terms: Sequence[Distribution], signs: Sequence[float] | None = None) -> None:
        self._signs = (1.0,) * len(terms) if signs is None else tuple(map(float, signs))
        super().__init__(out, *terms)

    @property
    def out(self) -> Any:
        return self._parts[0]

    @property
    def terms(self) -> Sequence[Any]:
        return self._parts[1:]

    @property
    def structure(self) -> object:
        return super().structure, self._signs

    def _signed(self, terms: Sequence[Any], by: float = 1.0) -> list[Any]:
        return [term if sign == by else term.scaled(-1.0) for term, sign in zip(terms, self._signs, strict=True)]

    @cached
    def _total(self) -> Any:
        """The distribution of the sum, before the message on out."""
        return reduce(convolve, self._signed(self.terms))

    @cached
    def marginals(self) -> Sequence[Any]:
        negated = self._signed(self.terms, by=-1.0)
        before = list(accumulate(negated[:-1], convolve, initial=self.out))
        after = list(accumulate(reversed(negated[1:]), convolve))[::-1]
        messages = self._signed([*map(convolve, before, after), before[-1]])
        return [t if isinstance(t, PointMass) else prod(t, m) for t, m in zip(self.terms, messages, strict=True)]

    @cached
    def covariance(self) -> Value:
        covariance, d = self._cross_covariances(), self.out.dimension
        # Subtracting from each term's own covariance would cancel where one term dominates the sum.
        for start, marginal in zip(range(0, self.dimension, d), self.marginals, strict=True):
            covariance[..., start : start + d, start : start + d] = as_multivariate(marginal).covariance
        return covariance

    def _cross_covariances(self) -> Value:
        """A matrix whose blocks off the diagonal are the covariances between terms."""
        unit = linalg.identity(self.out.dimension)
        spreads, flats = [], []
        for term, sign in zip(self.terms, self._signs, strict=True):
            is_flat = isinstance(term, Flat)
            spreads.append([0 * unit if is_flat else sign * as_multivariate(term).covariance])
            flats.append([is_flat * sign * unit])
        if isinstance(self._total, Flat):
            cross = linalg.matmul(linalg.block(spreads), linalg.block(flats).T)
            cross = -(cross + cross.mT)
        else:
            residual = as_multivariate(convolve(self.out, self._total.scaled(-1.0)))
            cross = -linalg.sandwich(linalg.block(spreads), residual.precision)
        return np.broadcast_to(cross, (*self.sample_shape(None), *cross.shape[-2:])).copy("F")

    def entropy(self) -> Value:
        """H[terms | their sum] + H[their sum], in time linear in the number of terms."""
        informed = [term for term in self.terms if not isinstance(term, Flat)]
        if len(informed) == len(self.terms) - 1:
            # The flat term takes up whatever the others leave of the sum.
            return sum(term.entropy() for term in informed) + self.out.entropy()
        given_sum = sum(term.entropy() for term in self.terms) - self._total.entropy()
        return given_sum + prod(self._total, self.out).entropy()


class InputsGivenSum(InputsOfSum):
    """The joint of the terms of an observed sum, known terms included.

    Fixing the sum removes one degree of freedom, so the final normal term follows from the others, which are `free`.
    `entropy()` is theirs, so that its negative is the node's share of the Bethe free energy.
    """

    __slots__ = ()

    @property
    def free(self) -> MultivariateNormal | None:
        """The joint of the normal terms before the final one, or None if there are none."""
        uncertain = [index for index, term in enumerate(self.terms) if not isinstance(term, PointMass)]
        if len(uncertain) < 2:
            return None
        (size,) = self.event_shape
        coordinates = np.arange(size).reshape(len(self.terms), -1)[uncertain[:-1]]
        return self.transformed(np.eye(size)[coordinates.ravel()])
