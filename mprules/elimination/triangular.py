"""Weighted least squares in square-root form, for a batch of small problems or for one large one.

An equation says that `coefficients @ x` equals a value, up to normal noise of a given precision. The precision may be
infinite (a constraint), zero (padding) or negative (an improper site). No normal equations are formed, so half as many
digits are lost as by adding precisions.
"""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
import scipy
from numpy.typing import NDArray

from mprules.elimination.blas_threads import one_blas_thread

Floats: TypeAlias = NDArray[np.float64]

CANCELLED = 1e-11
"""What is left of a constraint's entry, as a share of the terms that cancelled, if that is only rounding error."""
_MOST_WORK_BY_COLUMNS = 1200
"""Above this many rows times columns squared, a call to LAPACK for each problem is quicker."""
_TILE = 1 << 15
"""So many numbers fit in a cache."""
_NULL_PIVOT = 1e-14
"""A pivot this small beside its diagonal entry is rounding error."""
_SMALL_PIVOT = 1e-6
"""Below this share of its diagonal entry, a pivot has lost digits that may matter."""
_ROUNDING = 0.75 * np.finfo(float).eps
"""What rounding a singular matrix leaves of a pivot, as a share of the terms that cancel in it."""
_HALF_PRECISION = 2.0**22
"""Sums of products of whole numbers up to this are exact."""
_INDEFINITE = 1e-4
"""Under a null pivot, an entry of this share of the largest is more than rounding leaves in a semidefinite matrix."""


class Triangle(NamedTuple):
    """Row j of `rows` has a 1 in column j and zeros before it; `precisions[j]` is 0 if no equation held that column."""

    rows: Floats
    precisions: Floats
    log_pivots: float
    """The logarithm of all that constraints were divided by."""


def triangularise(rows: Floats, precisions: Floats, count: int, last_is_value: bool = True) -> Triangle:
    """Eliminate the first `count` columns of `rows`, whose axes are problems, equations and columns.

    Both arguments are overwritten. Unless `count` covers every unknown, they then hold the equations that are left.
    """
    problems, height, width = rows.shape
    is_large = height * width * width > _MOST_WORK_BY_COLUMNS or (problems == 1 and count > 2)
    if is_large and count == width - last_is_value and precisions.min() >= 0 and precisions.max() < np.inf:
        return _by_reflections(rows, precisions, count)
    return _by_columns(rows.T, precisions.T, count)


def _by_reflections(rows: Floats, precisions: Floats, count: int) -> Triangle:
    problems, height, width = rows.shape
    # Under a square of zeros, Householder's method is Gram-Schmidt: unequal weights and empty columns do it no harm.
    padded = np.zeros((problems, width, width + height)).mT
    np.multiply(rows, np.sqrt(precisions)[..., None], out=padded[:, width:])
    return _with_unit_diagonal(np.asarray(np.linalg.qr(padded, "r"))[:, :count])


def _with_unit_diagonal(upper: Floats) -> Triangle:
    pivots = upper.diagonal(0, 1, 2)
    return Triangle(upper / np.where(pivots, pivots, np.inf)[..., None], pivots * pivots, 0.0)


@one_blas_thread()
def summarise(blocks: Sequence[Floats], precisions: Floats, count: int) -> Triangle:
    """One triangle for the equations of `count` items on the same unknowns, worked through a cacheful at a time.

    `blocks` of columns stand side by side. They and the finite `precisions` have a first axis of `count`, or of 1.
    The last row has no unknown, and holds the sum of squared residuals as its precision.
    """
    height, ends = precisions.shape[1], np.cumsum([block.shape[2] for block in blocks]).tolist()
    width, roots = ends[-1], np.sqrt(precisions)
    step = min(count, max(_TILE // width, 8 * width) // height + 1)
    work = np.zeros((width + step * height, width), order="F")
    tile = work[width:].T.reshape(width, step, height)
    for start in range(0, count, step):
        size = min(step, count - start)
        scale, *parts = (each if len(each) == 1 else each[start : start + size] for each in (roots, *blocks))
        for part, end in zip(parts, ends, strict=True):
            np.multiply(part.transpose(2, 0, 1), scale, out=tile[end - part.shape[2] : end, :size])
        tile[:, size:] = 0.0
        scipy.linalg.lapack.dgeqrf(work, lwork=64 * width, overwrite_a=True)  # The top stays triangular.
    return _with_unit_diagonal(work[None, :width])


def _by_columns(columns: Floats, precisions: Floats, count: int) -> Triangle:
    """Modified Gram-Schmidt with weights. The arrays are transposed, so that numpy's loops run along the batch."""
    width, _, problems = columns.shape
    upper, pivots, log_pivots = np.zeros((width, count, problems)), np.empty((count, problems)), 0.0
    is_constraint = precisions == np.inf
    has_constraints = is_constraint.any()
    weights = np.where(is_constraint, 0.0, precisions) if has_constraints else precisions
    for j in range(count):
        column, rest = columns[j], columns[j + 1 :]
        products = np.einsum("kmn,mn->kn", columns[j:], weights * column)
        pivots[j] = products[0]
        row = products[1:] / np.where(products[0], products[0], np.inf)
        if has_constraints:
            at, equation = _best_constraints(columns[j:], is_constraint)
            pivot = column[equation, at]
            row[:, at], pivots[j, at] = rest[:, equation, at] / pivot, np.inf
            log_pivots += float(np.log(abs(pivot)).sum())
            is_constraint[equation, at], precisions[equation, at] = False, 0.0
        upper[j, j], upper[j + 1 :, j] = 1.0, row
        removed = row[:, None] * column
        rest -= removed
        if has_constraints:
            rest[is_constraint & (abs(rest) <= CANCELLED * abs(removed))] = 0.0
    return Triangle(upper.T, pivots.T, log_pivots)


def _best_constraints(columns: Floats, is_constraint: NDArray[np.bool_]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """The problems in which a constraint holds the first column, and in each the one where that entry weighs most."""
    entries = abs(columns[0]) * is_constraint
    shares = entries / np.where(entries, abs(columns[:-1]).max(0), 1.0)
    at = np.flatnonzero(entries.any(0))
    return at, shares.argmax(0)[at]


def independent_parts(matrix: Floats, least: Floats | None = None) -> tuple[Floats, Floats]:
    """L and d with matrix = L diag(d) Lᵀ and a unit lower triangular L, for a batch. d is 0 where rank is lacking.

    That includes any pivot up to `least`. An indefinite matrix may have no such L, and then gets its eigenvectors.
    """
    rest, size = np.array(matrix, order="F"), matrix.shape[-1]
    scale = abs(matrix.diagonal(0, 1, 2))
    lower, pivots = np.zeros_like(rest), np.zeros(scale.shape)
    dropped = np.zeros(len(matrix))
    for j in range(size):
        is_kept = abs(rest[:, j, j]) > _NULL_PIVOT * scale[:, j] if least is None else rest[:, j, j] > least[:, j]
        pivot = pivots[:, j] = np.where(is_kept, rest[:, j, j], 0.0)
        if not pivot.all():
            dropped = np.maximum(dropped, abs(rest[:, j + 1 :, j]).max(1, initial=0.0) * (pivot == 0))
        column = lower[:, j + 1 :, j] = rest[:, j + 1 :, j] / np.where(pivot, pivot, np.inf)[:, None]
        lower[:, j, j] = 1.0
        rest[:, j + 1 :, j + 1 :] -= column[:, :, None] * rest[:, None, j, j + 1 :]
    if (is_indefinite := dropped > _INDEFINITE * scale.max(1, initial=0.0)).any():
        pivots[is_indefinite], lower[is_indefinite] = np.linalg.eigh(matrix[is_indefinite])
    return lower, pivots


def independent_noises(covariance: Floats) -> tuple[Floats, Floats]:
    """`independent_parts` of covariances that were given as numbers, so that even their last digits count.

    One that is singular but for the rounding of its entries is singular. In any other, a small pivot is found again
    from W C Wᵀ, where W is the first L⁻¹ and W C is computed to more than a float's digits.
    """
    lower, pivots = independent_parts(covariance)
    scale = abs(covariance.diagonal(0, 1, 2))
    at = np.flatnonzero((pivots < _SMALL_PIVOT * scale).any(1))
    if at.size:
        deviation, inverse = np.sqrt(scale[at]), np.tril(np.linalg.inv(lower[at].mT).mT)
        unit = _power_of_two(deviation)[..., None]
        nearly_diagonal = np.tril(_precise_product(inverse * unit.mT, covariance[at] / unit) @ inverse.mT)
        least = _ROUNDING * (abs(inverse) @ deviation[..., None])[..., 0] ** 2
        correction, found = independent_parts(nearly_diagonal + np.tril(nearly_diagonal, -1).mT, least)
        is_small = ((found > 0) & (found < _SMALL_PIVOT * scale[at])).any(1)
        lower[at[is_small]], pivots[at[is_small]] = (lower[at] @ correction)[is_small], found[is_small]
    return lower, pivots


def _precise_product(a: Floats, b: Floats) -> Floats:
    """Ozaki's splitting: the product of the leading digits is exact, and only the small remainder is rounded."""
    grids = (_power_of_two(abs(x).max(axis, keepdims=True)) / _HALF_PRECISION for x, axis in ((a, 2), (b, 1)))
    a_head, b_head = (np.rint(x / grid) * grid for x, grid in zip((a, b), grids, strict=True))
    product: Floats = a_head @ b_head + (a_head @ (b - b_head) + (a - a_head) @ b)
    return product


def _power_of_two(x: Floats) -> Floats:
    """The next above x."""
    return np.ldexp(1.0, np.frexp(x)[1])
