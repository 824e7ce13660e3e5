"""A normal definition whose covariance is singular, as that of an autoregression in companion form is.

Its density is a product: an ordinary normal along the directions that have noise, and a Dirac delta that holds the
residual at zero along the others. Under marginals it is the limit of a vanishing noise: the delta then holds the
expected residual at zero, and is a constant to leave out where no other variable moves that.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from mprules.distributions import MvNormalMeanCovariance, domains
from mprules.numerics.adapters import agree, normal_moments
from mprules.numerics.joints import draws_of
from mprules.numerics.tables import Array, Block, OutOfReach, Quantity, Table, cross, flatten, length, select, split
from mprules.rules.definition.evaluate import Definition

_NULL = 1e-14
"""A variance this small, beside the largest, is zero but for rounding."""
JITTER = 1e-9
"""One this small only stands in for zero."""
_SAME_JITTER = 1e-6
_TRIALS = 3


class SingularNoise:
    def __init__(self, definition: Definition, output: Quantity, noisy: Array, noiseless: Array, jitter: Array) -> None:
        """`noisy` and `noiseless` have orthonormal columns, which together span the output's values. `jitter` is the
        covariance times `noiseless`."""
        self._definition, self._output, self._noisy, self._noiseless = definition, output, noisy, noiseless
        self._jitter = jitter
        self.residual = Quantity("", None, domains.real_vector, (noiseless.shape[1],))
        self._seen: dict[bytes, tuple[Array, Array]] = {}

    @classmethod
    def at(cls, definition: Definition, point: Table, least: float = _NULL) -> "SingularNoise | None":
        """The noise at a row with every variable, or None if no variance is below `least` times the largest."""
        spec = definition.spec
        output = next(variable for variable in point if variable.name == spec.output)
        if spec.function is None or spec.logpdf or spec.is_deterministic or len(output.shape) != 1:
            return None
        moments = normal_moments(definition.call(point))
        if moments is None or moments[0].shape != output.shape:
            return None
        variances, directions = np.linalg.eigh(moments[1])
        null = variances <= least * variances[-1]
        noiseless = directions[:, null]
        jitter = noiseless * variances[null] * (variances[null] > _NULL * variances[-1])
        return cls(definition, output, directions[:, ~null], noiseless, jitter) if null.any() else None

    @property
    def has_jitter(self) -> bool:
        return bool(self._jitter.any())

    def log_density(self, table: Table) -> Array:
        """That of the directions that have noise."""
        means, covariances = self._moments(table)
        errors, covariances = (table[self._output] - means) @ self._noisy, self._noisy.T @ covariances @ self._noisy
        log_volume = np.linalg.slogdet(2 * np.pi * covariances)[1]
        logs, valid = np.full(len(errors), np.nan), np.isfinite(log_volume)
        whitened = np.linalg.solve(covariances[valid], errors[valid, :, None])[..., 0]
        logs[valid] = -((whitened * errors[valid]).sum(1) + log_volume[valid]) / 2
        return logs

    def residuals(self, table: Table) -> Array:
        """The output less its mean, along the directions that have no noise."""
        return np.asarray((table[self._output] - self._moments(table)[0]) @ self._noiseless)

    def possible_outputs(self, table: Table) -> Array:
        """The nearest outputs that the node can give."""
        return np.asarray(table[self._output] - self.residuals(table) @ self._noiseless.T)

    def possible_joint(self, joint: Any, block: Block, point: Table) -> Any:
        """A normal over the output and some inputs, moved onto the plane where the node has its mass."""
        offsets = np.vstack([np.zeros(joint.dimension), np.eye(joint.dimension)])
        table = cross({v: point[v] for v in point if v not in block}, split(joint.mean + offsets, block))
        mean, *moved = flatten(table | {self._output: self.possible_outputs(table)}, block)
        if not np.isfinite([mean, *moved]).all():
            return joint
        slopes = (moved - mean).T
        return MvNormalMeanCovariance(mean, slopes @ joint.covariance @ slopes.T)

    def constraint(
        self, point: Table, unknown: Sequence[Quantity], marginals: Mapping[Block, Any], rng: np.random.Generator
    ) -> Callable[[Table], Array] | None:
        """The expected residual as a function of the `unknown` variables; None if they do not move it."""
        at_point = select(point, [0] * _TRIALS)
        moved = at_point | {v: _moved(v, at_point[v], rng) for v in unknown}
        if not unknown or agree(self.residuals(moved), self.residuals(at_point)):
            return None
        means: Table = {}
        for block, marginal in marginals.items():
            draws = draws_of(marginal, block, rng, 2 * _TRIALS)
            draws = draws or {v: _moved(v, point[v].repeat(2 * _TRIALS, 0), rng) for v in block}
            first, second = select(draws, slice(_TRIALS)), select(draws, slice(_TRIALS, None))
            change = self.residuals(moved | second) - self.residuals(moved | first)
            if agree(change, 0 * change):
                means |= {variable: point[variable] for variable in block}
                continue
            middle = {variable: (first[variable] + second[variable]) / 2 for variable in block}
            half = self.residuals(at_point | middle) - self.residuals(at_point | first)
            if not (agree(change, 2 * half) and hasattr(marginal, "mean")):
                labels = ", ".join(variable.label for variable in block)
                raise OutOfReach(f"a part of the output with no noise depends on {labels}, which is under a marginal")
            means |= split(np.reshape(marginal.mean, (1, -1)), block)
        return lambda table: self.residuals(table | select(means, [0] * length(table)))

    def _moments(self, table: Table) -> tuple[Array, Array]:
        """The mean and covariance at each row; NaN where the definition refuses it."""
        inputs = sorted((v for v in table if v not in (self._output, self.residual)), key=lambda v: v.label)
        keys = [row.tobytes() for row in (flatten(table, inputs) if inputs else np.zeros((length(table), 0)))]
        if new := {key: row for row, key in enumerate(keys) if key not in self._seen}:
            refused = np.full(self._output.shape, np.nan), np.full(self._output.shape * 2, np.nan)
            distributions = self._definition.distributions(select(table, list(new.values())))
            self._seen |= {key: normal_moments(each) or refused for key, each in zip(new, distributions, strict=True)}
        means, covariances = map(np.array, zip(*(self._seen[key] for key in keys), strict=True))
        rounding = 10 * _NULL * abs(covariances).max((1, 2)) + _SAME_JITTER * abs(self._jitter).max()
        if (abs(covariances @ self._noiseless - self._jitter).max((1, 2)) > rounding).any():
            raise OutOfReach("the singular part of its node's covariance changes with an uncertain input")
        return means, covariances


def _moved(variable: Quantity, column: Array, rng: np.random.Generator) -> Array:
    """Other values of the variable, which keep its sign and symmetry."""
    if variable.domain.discrete:
        return np.roll(column, 1, axis=1) if variable.shape else abs(column - 1)
    if variable.domain.square:
        return np.asarray(column * rng.uniform(0.5, 0.9, (len(column), 1, 1)))
    return np.asarray(column * rng.uniform(0.5, 0.9, column.shape))
