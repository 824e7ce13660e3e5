"""The unscented transform: a function's effect on a normal, estimated from 2d + 1 points."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mprules.distributions import MultivariateNormal


class Line(NamedTuple):
    """f(x) ≈ slope @ x + offset, with a normal error of the covariance `error`."""

    slope: np.ndarray
    offset: np.ndarray
    error: np.ndarray


@dataclass(frozen=True)
class Unscented:
    """The algorithm. `kappa` is the weight of the central point, where the others have 1/2 each."""

    kappa: float = 1.0

    def fit(self, function: Callable, x: MultivariateNormal) -> Line:
        """The least-squares line through the function's values at the sigma points of x."""
        d = len(x.mean)
        steps = np.sqrt(d + self.kappa) * np.linalg.cholesky(x.covariance).T
        deviations = np.vstack([np.zeros(d), steps, -steps])
        weights = np.append(self.kappa, np.full(2 * d, 0.5)) / (d + self.kappa)

        values = np.array([function(point) for point in x.mean + deviations])
        mean = weights @ values
        slope = (weights * (values - mean).T) @ deviations @ x.precision
        residuals = values - mean - deviations @ slope.T
        return Line(slope, mean - slope @ x.mean, (weights * residuals.T) @ residuals)
