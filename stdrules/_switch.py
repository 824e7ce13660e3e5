"""What the mixture nodes share: a switch that picks one of several components."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from mprules import Scaled, domains
from mprules.distributions import Categorical, Value, linalg

from ._families import Switch

_T = TypeVar("_T")

SWITCH = domains.one_hot("components") | domains.binary


def pick(switch: Value, components: Sequence[_T]) -> _T:
    """The component that a one-hot vector, or a 0 or a 1, selects."""
    classes = len(switch) if np.ndim(switch) else 2
    if classes != len(components):
        raise ValueError(f"the switch has {classes} classes, but there are {len(components)} components")
    return components[int(np.argmax(switch) if np.ndim(switch) else switch)]


def weights_of(switch: Switch, components: int) -> Value:
    """The probability of each component, along the first axis."""
    classes = switch.probabilities.shape[-1]
    if classes != components:
        raise ValueError(f"the switch {switch!r} has {classes} classes, but there are {components} components")
    return switch.probabilities.T


def average(switch: Switch, values: Sequence[Value], rank: int = 0) -> Value:
    """The average under the switch of one value for each component."""
    terms = zip(weights_of(switch, len(values)), values, strict=True)
    return sum(linalg.scale(weight, value, rank) for weight, value in terms)


def by_class(values: Sequence[Value]) -> Value:
    """One scalar for each component, as a vector."""
    return np.array(np.broadcast_arrays(*values)).T


def from_energies(energies: Sequence[Value]) -> Scaled[Categorical]:
    """The message exp(-energy[k]) on a switch."""
    return Scaled(*Categorical.normalise_logs(-by_class(energies)))
