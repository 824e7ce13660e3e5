"""Whether a family's samples follow its density."""

from functools import partial
from typing import Any

import numpy as np

from mprules.audit.mathematics.densities.density import Density
from mprules.audit.mathematics.families.methods import WrongMethod, ask, read
from mprules.audit.verification.report.reproduction import literal, numbers
from mprules.integration.integrals import Array
from mprules.rules.definition.budget import count_calls

FEW, MANY = 3_000, 400_000
"""Numbers drawn by a sampler that loops in Python, and by one that does not to settle a suspicion."""
USUAL = 20_000
_LOG_ODDS = 26.0
"""A right sampler fails one comparison with probability below 2 exp(-26), by Bernstein's inequality."""
_MOST_OUTSIDE = 1e-3
"""The share of samples that rounding may leave outside the support."""


def is_vectorised(member: Any) -> bool:
    """Whether more samples take no more calls. Counting them is the same on every machine."""
    _, few, many = (count_calls(partial(ask, member, "sample", np.random.default_rng(0), n)) for n in (8, 8, 108))
    return many - few < 25


def discrepancy(member: Any, density: Density, size: int, rng: np.random.Generator) -> float:
    """How far about `size` sampled numbers are from the density, as a share of what chance allows. Raises above 1."""
    count = max(int(size / np.prod(density.shape) ** 0.5), FEW)
    samples = read(member, "sample", rng, count)
    call = f"{literal(member)}.sample"
    if samples.shape != (count, *density.shape):
        raise WrongMethod(f"{call} has the shape {samples.shape} for n={count}, and not {(count, *density.shape)}.")
    samples = density.wrapped(samples)
    tried = samples[:200]
    if (outside := ~(density(tried) > -np.inf)).sum() > 2 or np.isnan(samples).mean() > _MOST_OUTSIDE:
        raise WrongMethod(f"{call} gives {numbers(tried[outside.argmax()])}, where the density is zero.")
    features = _Features(density)
    truth, drawn = density.mass.average(features(density.mass.points)), features(samples)
    variance = np.maximum(density.mass.average(features(density.mass.points) ** 2).value - truth.value**2, 0)
    allowed = np.sqrt(2 * _LOG_ODDS * variance / count) + 4 * _LOG_ODDS * features.bound / (3 * count) + truth.error
    share = float((abs(drawn.mean(0) - truth.value) / allowed).max())
    if share > 1:
        found, right = (numbers(each, 3) for each in (np.quantile(samples, [0.16, 0.5, 0.84], 0).T, features.quantiles))
        shown = f": their 16%, 50% and 84% points are {found}, and not {right}" if not density.shape else ""
        raise WrongMethod(f"{call} does not follow the density, judged by {count:,} draws{shown}.")
    return share


class _Features:
    """Bounded functions of the standardised values, and of pairs of them, which tails do not upset."""

    def __init__(self, density: Density) -> None:
        mass = density.mass
        self._density, self._is_polynomial = density, mass.is_polynomial_rule
        self._chart = None
        if density.shape and not density.domain.discrete and not self._is_polynomial:
            self._chart = density.domain.chart(density.shape, density.interval)
        u, weights = self._coordinates(mass.points), mass.weights[0]
        if self._is_polynomial:
            self._centre, self.bound = weights @ u, 8.0
            self._spread = np.sqrt(weights @ (u - self._centre) ** 2)
            self.quantiles = self._centre
            return
        order = np.argsort(u, axis=0)
        positions = [(np.cumsum(weights[order], 0) < level).sum(0).clip(max=len(u) - 1) for level in (0.16, 0.5, 0.84)]
        low, self._centre, high = np.take_along_axis(np.take_along_axis(u, order, 0), np.array(positions), 0)
        self._spread, self.bound = np.where(high > low, (high - low) / 2, 1.0), 1.0
        self.quantiles = np.concatenate([low, self._centre, high])

    def _coordinates(self, values: Array) -> Array:
        if self._chart is None:
            return values.reshape(len(values), -1)
        if self._density.domain.square:  # A factorisation would refuse a matrix that rounding has left singular.
            diagonal = np.diagonal(values, 0, 1, 2)
            i, j = np.triu_indices(values.shape[1], 1)
            return np.hstack([np.log(diagonal), values[:, i, j] / np.sqrt(diagonal[:, i] * diagonal[:, j])])
        return np.nan_to_num(self._chart.coordinates(values)).clip(-1e100, 1e100)

    def __call__(self, values: Array) -> Array:
        z = ((self._coordinates(values) - self._centre) / self._spread).T
        i, j = np.triu_indices(len(z), 1)
        if self._is_polynomial:
            return np.concatenate([z, z**2, z[i] * z[j], z**3 / 8, z**4 / 32]).T
        near, far = 1 / (1 + z * z), 1 / (1 + z * z / 9)
        odd = z * np.sqrt(far) / 3
        together = (far[i] - 0.9) * (far[j] - 0.9)  # Whether two entries go far out at once, as with a shared scale.
        return np.asarray(np.nan_to_num(np.concatenate([odd, z * near, near, far, odd[i] * odd[j], together]).T))
