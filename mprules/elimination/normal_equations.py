"""The posterior of a sparse linear-Gaussian system, by multifrontal elimination of its precision matrix.

Where many equations meet in wide cliques, as with crossed effects, adding up their precisions is far cheaper than
triangularising them. It loses twice the digits, so it gives way to the square-root form unless there are some to spare.
"""

import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import scipy

from mprules.elimination.fronts import Front, Fronts, Placement
from mprules.elimination.gaussian import Equations
from mprules.elimination.junction_tree import Integers
from mprules.elimination.triangular import Floats, independent_parts

_MOST_ERROR = 1e-6
"""In standard deviations, by an estimate that may be a few times too low."""
_MOST_KEPT = 10_000_000
"""So many places of entries are kept from one solution to the next."""
_MANY, _NARROW = 64, 8
_LARGE = 48
"""From this size, a matrix is inverted from its Cholesky factor, by a call of its own."""


class Scopes:
    """The `distinct` rows of a batch of unknowns. Item i has the row `groups[i]`, unless all differ."""

    def __init__(self, unknowns: Integers) -> None:
        first, groups = np.zeros(1, np.intp), np.zeros(len(unknowns), np.intp)
        for column in unknowns.T[np.ascontiguousarray((unknowns != unknowns[first]).T).any(1)]:
            if len(first) < len(unknowns) and (column != column[first][groups]).any():
                first, groups = _distinct(groups * (column.max() + 2) + column + 1)
        self.groups: Integers | None = None if len(first) == len(unknowns) else groups
        self.distinct = unknowns if self.groups is None else unknowns[first]
        self._sparse: dict[int, Any] = {}
        self._last: tuple[Floats, Floats, Floats] | None = None
        self._gram: tuple[Floats, Floats] | None = None

    def summed(self, equations: Equations) -> Floats:
        """For each distinct scope: the precision matrix of its equations, with the weighted mean as a last column.

        The same rows under proportional precisions are not added up again.
        """
        precisions = equations.precisions
        precisions = precisions if precisions.strides[0] else precisions[:1]  # The items may share them.
        scale = float(abs(precisions).max()) or 1.0
        weights = precisions / scale
        if not (self._last and self._last[0] is equations.rows and np.array_equal(self._last[1], weights)):
            self._last = equations.rows, weights, self._sums(np.ascontiguousarray(equations.rows), weights)
        return scale * self._last[2]

    def gram(self, matrix: Floats) -> Floats:
        """For each distinct scope, the sum of its items' MᵀM."""
        if not (self._gram and self._gram[0] is matrix):
            self._gram = matrix, self.spread(matrix).T @ matrix.reshape(-1, matrix.shape[2])
        return self._gram[1]

    def _sums(self, rows: Floats, weights: Floats) -> Floats:
        weighted = rows[..., :-1] * weights[..., None]
        if self.groups is None:
            return _times(weighted.mT, rows)
        sums: Floats = self.spread(weighted).T @ rows.reshape(-1, rows.shape[2])
        return np.asarray(sums.reshape(*self.distinct.shape, -1), order=_order(*self.distinct.shape))

    def spread(self, matrix: Floats) -> Any:
        """The items' rows as one sparse matrix, with columns for each distinct scope. The next call reuses it."""
        assert self.groups is not None
        _, height, width = matrix.shape
        entries = matrix.reshape(-1)
        if (sparse := self._sparse.get(height)) is None:
            index = np.int32 if matrix.size < 2**31 - 1 else np.int64
            columns = np.arange(self.distinct.size, dtype=index).reshape(-1, width).take(self.groups.repeat(height), 0)
            layout = entries, columns.reshape(-1), np.arange(0, matrix.size + 1, width, dtype=index)
            sparse = self._sparse[height] = scipy.sparse.csr_array(layout, (len(columns), self.distinct.size))
        sparse.data = entries
        return sparse


class PrecisionPlan:
    """Takes what `Fronts` does, and finds once where each batch of unknowns lies."""

    def __init__(self, sizes: Integers, batches: Sequence[tuple[Integers, int]]) -> None:
        self.scopes = [Scopes(unknowns) for unknowns, _ in batches]
        places = [(each.distinct, min(height, 1)) for each, (_, height) in zip(self.scopes, batches, strict=True)]
        self.fronts = Fronts(sizes, places, None)
        self._scopes = {id(each): (each, scopes) for (each, _), scopes in zip(batches, self.scopes, strict=True)}
        self._found: dict[int, tuple[Integers, Scopes, list[tuple[int, Placement]]]] = {}
        self._entries: dict[tuple[int, int], Integers] = {}
        self._room = _MOST_KEPT

    def locate(self, unknowns: Integers) -> tuple[Scopes, list[tuple[int, Placement]]]:
        if id(unknowns) not in self._found:
            scopes = self._scopes[id(unknowns)][1] if id(unknowns) in self._scopes else Scopes(unknowns)
            self._found[id(unknowns)] = unknowns, scopes, [*self.fronts.placements(scopes.distinct)]
        return self._found[id(unknowns)][1:]

    def entries(self, placement: Placement, matrices: Floats) -> Integers:
        """Where its items' blocks lie in the memory of a front's matrices, or the one block that they all share.

        ABSENT lands in a spare last row and column. A column for the weighted means may stand before that spare one.
        """
        _, height, length = matrices.shape
        if (found := self._entries.get(key := (id(placement), length))) is None:
            _, cliques, rows = placement
            if (cliques == cliques[0]).all() and (rows == rows[0]).all():
                cliques, rows = cliques[:1], rows[:1]
            columns = np.column_stack([rows % length, *[np.full(len(rows), height - 1)] * (length - height)])
            steps = np.array(matrices.strides) // matrices.itemsize
            rows = cliques[:, None] * steps[0] + rows % height * steps[1]
            found = np.add(rows[..., None], columns[:, None] * steps[2], order=_order(*rows.shape))
            if found.size <= self._room:
                self._entries[key], self._room = found, self._room - found.size
        return found


class _Conditional(NamedTuple):
    """Given its separator s, a clique's frontal unknowns have the mean `gains @ [-s, 1]`."""

    gains: Floats
    covariance: Floats


class NormalEquations:
    """Offers what `GaussianSolution` does, for equations that all have noise. `LinAlgError` asks for that instead."""

    is_overdetermined = False

    def __init__(self, plan: PrecisionPlan, batches: Sequence[Equations]) -> None:
        self._plan, self._fronts = plan, plan.fronts.fronts
        self.entropy = plan.fronts.count * math.log(math.tau * math.e) / 2
        passed = [*map(Scopes.summed, plan.scopes, batches)]
        self._mean, variance, information = np.zeros((3, plan.fronts.count + 1))
        for scopes, matrices in zip(plan.scopes, passed, strict=False):
            np.add.at(information, scopes.distinct.ravel(), abs(matrices.diagonal(0, 1, 2)).ravel())
        self._conditionals = [self._eliminate(front, passed) for front in self._fronts]
        self._covariances: dict[int, Floats] = {}
        for number, front in reversed([*enumerate(self._fronts)]):
            covariance = self._covariances[number] = self._substitute(front, self._conditionals[number])
            variance[front.columns[:, : front.frontal]] = covariance.diagonal(0, 1, 2)[:, : front.frontal]
        magnified = np.sqrt(abs(variance * information).max())
        largest = np.max(abs(self._mean) * np.sqrt(information), initial=magnified)
        if not np.finfo(float).eps * magnified * largest < _MOST_ERROR:
            raise np.linalg.LinAlgError("too few digits are left")

    def moments(self, unknowns: Integers, matrix: Floats) -> tuple[Floats, Floats]:
        """The means and the covariances of a batch of `matrix @ x[unknowns]`."""
        scopes = self._plan.locate(unknowns)[0]
        mean, covariance = self._mean[scopes.distinct], self._covariances_of(unknowns)
        if len(matrix) > 1 and (scopes.groups is not None or len(unknowns) == 1):
            rows = matrix.reshape(-1, matrix.shape[2]) if scopes.groups is None else scopes.spread(matrix)
            mean, half = rows @ mean.reshape(-1), rows @ covariance.reshape(mean.size, -1)
            return mean.reshape(matrix.shape[:2]), np.einsum("nik,njk->nij", half.reshape(matrix.shape), matrix)
        mean, half = np.einsum("nik,nk->ni", matrix, mean), np.einsum("nik,nkl->nil", matrix, covariance)
        covariance = np.einsum("nik,njk->nij", half, matrix)
        return (mean, covariance) if scopes.groups is None else (mean[scopes.groups], covariance[scopes.groups])

    def has_repeats(self, unknowns: Integers) -> bool:
        """Whether some items of a batch are on the same unknowns, so that the next two save work on it."""
        return self._plan.locate(unknowns)[0].groups is not None

    def means(self, unknowns: Integers, matrix: Floats) -> Floats:
        scopes = self._plan.locate(unknowns)[0]
        means: Floats = scopes.spread(matrix) @ self._mean[scopes.distinct].reshape(-1)
        return means.reshape(matrix.shape[:2])

    def total_variance(self, unknowns: Integers, matrix: Floats) -> float:
        return abs(float(np.vdot(self._plan.locate(unknowns)[0].gram(matrix), self._covariances_of(unknowns))))

    def distribution(self, unknowns: Integers, matrix: Floats) -> tuple[Floats, Floats, Floats]:
        mean, covariance = self.moments(unknowns, matrix)
        return mean, *independent_parts(covariance)

    def draws(self, n: int, rng: np.random.Generator) -> Floats:
        """A row for each of `n` joint draws of the unknowns."""
        x = np.zeros((len(self._mean), n))
        for front, (gains, covariance) in zip(self._fronts[::-1], self._conditionals[::-1], strict=True):
            for tile in front.tiles(n):
                own, separator = np.hsplit(front.columns[tile], [front.frontal])
                noise = np.linalg.cholesky(covariance[tile]) @ rng.standard_normal((*own.shape, n))
                x[own] = gains[tile, :, -1:] - gains[tile, :, :-1] @ x[separator] + noise
        return x[:-1].T

    def _covariances_of(self, unknowns: Integers) -> Floats:
        """One for each distinct scope."""
        scopes, placements = self._plan.locate(unknowns)
        covariance = _zeros(len(scopes.distinct), unknowns.shape[1], unknowns.shape[1])
        for front, placement in placements:
            covariance[placement.items] = self._block(front, placement)
        return covariance

    def _eliminate(self, front: Front, passed: list[Floats]) -> _Conditional:
        matrices, frontal = self._assembled(front, passed), front.frontal
        covariance, log_determinant = _inverse(matrices[:, :frontal, :frontal])
        self.entropy -= log_determinant / 2
        gains = _times(covariance, matrices[:, :frontal, frontal:])
        passed.append(matrices[:, frontal:, frontal:] - _times(matrices[:, frontal:, :frontal], gains))
        return _Conditional(gains, covariance)

    def _substitute(self, front: Front, conditional: _Conditional) -> Floats:
        """The cliques' covariances, from their parents'. A last, zero row and column stand for ABSENT."""
        (count, width), frontal, gains = front.columns.shape, front.frontal, conditional.gains[..., :-1]
        shift = np.einsum("nfs,ns->nf", gains, self._mean[front.columns[:, frontal:]])
        self._mean[front.columns[:, :frontal]] = conditional.gains[..., -1] - shift
        covariance = _zeros(count, width + 1, width + 1)
        separator = covariance[:, frontal:width, frontal:width]
        for parent, placement in front.parents:
            separator[placement.items] = self._block(parent, placement)
        across = covariance[:, :frontal, frontal:width] = -_times(gains, separator)
        covariance[:, frontal:width, :frontal] = across.mT
        covariance[:, :frontal, :frontal] = conditional.covariance - _times(across, gains.mT)
        return covariance

    def _assembled(self, front: Front, passed: list[Floats]) -> Floats:
        count, width = front.columns.shape
        matrices = _zeros(count, width + 1, width + 2)
        for source, placement, _ in front.feeds:
            entries, blocks = self._plan.entries(placement, matrices), passed[source][placement.items]
            order = _order(*entries.shape[:2])
            blocks = blocks.sum(0) if len(entries) < len(blocks) else blocks
            np.add.at(matrices.ravel("K"), entries.ravel(order), blocks.ravel(order))
        return matrices[:, :-1, :-1]

    def _block(self, front: int, placement: Placement) -> Floats:
        covariances = self._covariances[front]
        entries, memory = self._plan.entries(placement, covariances), covariances.ravel("K")
        return memory.take(entries.T).T if entries.flags.f_contiguous else memory.take(entries)


def _order(count: int, width: int) -> Literal["C", "F"]:
    """How a batch of matrices lies in memory. Over many small ones, numpy is quickest with the batch innermost."""
    return "F" if width <= _NARROW and count >= _MANY else "C"


def _zeros(count: int, height: int, width: int) -> Floats:
    return np.zeros((count, height, width), order=_order(count, height))


def _times(a: Floats, b: Floats) -> Floats:
    if a.shape[2] == 1:
        return a * b
    return np.einsum("nij,njk->nik", a, b) if len(a) >= _MANY and a.strides[0] == a.itemsize else a @ b


def _distinct(keys: Integers) -> tuple[Integers, Integers]:
    """A place of each distinct key, and each key's number among those. Keys that lie close need no sorting."""
    if keys.max() > 2 * len(keys):
        return np.unique(keys, return_index=True, return_inverse=True)[1:]
    places = np.full(keys.max() + 1, -1)
    places[keys] = np.arange(len(keys))
    return places[places >= 0], ((places >= 0).cumsum() - 1)[keys]


def _inverse(matrices: Floats) -> tuple[Floats, float]:
    """With the sum of the logarithms of their determinants. They must be positive definite."""
    if matrices.shape[1] == 1 and matrices.min() > 0:
        return 1 / matrices, float(np.log(matrices).sum())
    roots = np.linalg.cholesky(matrices)
    log_determinant = 2 * float(np.log(roots.diagonal(0, 1, 2)).sum())
    if matrices.shape[1] < _LARGE:
        return np.asarray(np.linalg.inv(matrices), float), log_determinant
    lower = np.array([scipy.linalg.lapack.dpotri(root.T, overwrite_c=True)[0].T for root in roots])
    return lower + np.tril(lower, -1).mT, log_determinant
