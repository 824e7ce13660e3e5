"""The mixture of a variable's posteriors over a lattice, and whether the lattice is wide and fine enough for it."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mprules.distributions import Bernoulli, Categorical, Distribution, MixtureDistribution, Value
from mprules.engine.batch.plate_values import FLAT, MixedBatch, alike, select
from mprules.engine.predict.outcomes import PartlyKnown
from mprules.integration.lattice import Lattice

_RIM_SHARE = 2e-4
"""If the outermost points hold more of a moment than this, too much of it lies beyond them."""
_ROUNDING = 1e-12
_MOST_RIPPLE = 3e-3
"""The error in a probability that steps between neighbouring components may cause."""
UNSETTLED = "it keeps growing with the tail of what is integrated, and may be infinite. Its quantiles exist"


class MixtureWithoutVariance(MixtureDistribution):
    """Its components stand for infinitely many, whose variance does not settle."""

    __slots__ = ()

    @property
    def variance(self) -> Value:
        raise self._lacks("variance", UNSETTLED)

    covariance = variance


class MixtureWithoutMean(MixtureWithoutVariance):
    __slots__ = ()

    @property
    def mean(self) -> Value:
        raise self._lacks("mean", UNSETTLED)


def mixture_over(lattice: Lattice, components: list[Any], _size: int | None) -> Any:
    if lacking := [each for each in components if each is FLAT or (type(each) is PartlyKnown and not each.parts)]:
        return lacking[0]
    if any(isinstance(each, Bernoulli | Categorical) for each in components):
        p = np.tensordot(lattice.weights, np.broadcast_arrays(*(each.mean for each in components)), 1)
        return Categorical.from_weights(p) if components[0].event_shape else Bernoulli(p.clip(0, 1))
    return _family(lattice, components)(Categorical(lattice.weights), components)


def coarse_axes(lattice: Lattice, components: Sequence[Any], size: int | None, is_class: bool) -> NDArray[np.bool_]:
    """Those along which neighbouring components lie too far apart, for their spread, to add up to a smooth density.

    Normals a distance d apart leave a ripple of exp(-2π² variance / d²) in their sum. A class jumps where its
    probability does, so its error is up to half of the weight there.
    """
    axes = np.eye(len(lattice.steps), dtype=int)
    is_coarse = np.zeros(len(axes), bool)
    for index, _ in alike(components, size or 1):
        with suppress(ValueError, NotImplementedError, AttributeError), np.errstate(all="ignore"):
            moments = _moments([select(each, index) for each in components])
            means, variances = (each.reshape(len(components), -1) for each in moments)
            for axis, after in enumerate(lattice.moved_by(axes).T):
                before, after = np.flatnonzero(after >= 0), after[after >= 0]
                distances = abs(means[after] - means[before]) - _ROUNDING * abs(means[before])
                ripples = np.exp(-(np.pi**2) * (variances[after] + variances[before]) / distances**2)
                shares = (lattice.weights[after] + lattice.weights[before]) / 2 @ np.where(distances > 0, ripples, 0.0)
                height = 0.5 if is_class else lattice.along(axis)[1].max() / np.pi
                is_coarse[axis] |= height * shares.max() > _MOST_RIPPLE
    return is_coarse


def _moments(components: Sequence[Distribution]) -> tuple[Value, Value]:
    moments = np.broadcast_arrays(*(moment for each in components for moment in (each.mean, each.variance)))
    return np.array(moments[::2]), np.array(moments[1::2])


def is_settled(mixture: Any) -> bool:
    parts = mixture.parts if type(mixture) is MixedBatch else [mixture]
    return not any(isinstance(each, MixtureWithoutVariance) for each in parts)


def _family(lattice: Lattice, components: Sequence[Distribution]) -> type[MixtureDistribution]:
    def lies_on_rim(terms: Value, scale: Value = 0.0) -> bool:
        rim, whole = (np.tensordot(each, terms, 1) for each in (lattice.weights * lattice.is_on_rim, lattice.weights))
        return not np.all(rim <= _RIM_SHARE * (whole + scale))

    with suppress(ValueError, NotImplementedError), np.errstate(all="ignore"):  # Then the mixture lacks them too.
        if not components[0].support.is_choice:
            means, variances = _moments(components)
            shifts = means - means[0]
            deviations = abs(shifts - np.tensordot(lattice.weights, shifts, 1))
            if lies_on_rim(deviations, np.sqrt(variances[0])):
                return MixtureWithoutMean
            if lies_on_rim(variances + deviations**2):
                return MixtureWithoutVariance
    return MixtureDistribution
