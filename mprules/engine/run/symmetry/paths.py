"""Whether a trial has joined the path of an earlier one, and so would only find the same optimum again."""

import numpy as np
import scipy

from mprules.engine.run.symmetry.partitions import Points, standardised

_SAMPLE = 2000
_ALIKE = 0.98
"""The correlation over the elements that each class's probability must have with its counterpart's."""
_EMPTY = 0.1
"""A class with fewer elements than this, in expectation, has no counterpart to match."""


class Paths:
    """The states that a mixture's trials have been through, each with the free energy that came next."""

    def __init__(self) -> None:
        self._earlier: list[tuple[Points, float]] = []
        self._present: list[tuple[Points, float]] = []

    def has_joined(self, probabilities: Points, energy: float) -> bool:
        """Note the present trial's next state. One that is ahead of the earlier trial there has not joined it."""
        used = probabilities[:, probabilities.sum(0) > _EMPTY]
        chosen = np.random.default_rng(0).choice(len(used), min(len(used), _SAMPLE), replace=False)
        self._present.append((state := standardised(used[chosen]), energy))
        return any(energy >= next_energy and _are_alike(state, other) for other, next_energy in self._earlier)

    def end_trial(self) -> None:
        following = self._present[1:] + self._present[-1:]
        self._earlier += [(state, energy) for (state, _), (_, energy) in zip(self._present, following, strict=True)]
        self._present = []


def _are_alike(a: Points, b: Points) -> bool:
    if a.shape != b.shape:
        return False
    correlations = a.T @ b / len(a)
    return bool((correlations[scipy.optimize.linear_sum_assignment(correlations, maximize=True)] > _ALIKE).all())
