"""Textbook eliminations in which every arithmetic step runs along a whole batch of small matrices."""

import numpy as np

from ..elementwise import Value, describe


def suits(a: Value) -> bool:
    """Whether the batch is long enough, and its matrices small enough, to repay a numpy call per row."""
    d = a.shape[-1]
    return bool(a.ndim == 3 and d <= 12 and len(a) >= 4 * d * d)


def cholesky(a: Value) -> Value:
    """Lower Cholesky factors; NaN where a matrix is not positive definite."""
    columns = a.T
    factor = np.zeros(columns.shape)
    with np.errstate(invalid="ignore", divide="ignore"):
        for j in range(len(columns)):
            column = columns[j, j:]
            if j:
                column = column - np.einsum("kin,kn->in", factor[:j, j:], factor[:j, j])
            np.divide(column, np.sqrt(column[0]), out=factor[j, j:])
    return factor.T


def inverse_from_cholesky(factor: Value) -> Value:
    """(L Lᵀ)⁻¹, by back substitution from the last row."""
    columns = factor.T
    result = np.empty(columns.shape)
    for j in reversed(range(len(columns))):
        reciprocal, below = 1 / columns[j, j], columns[j, j + 1 :]
        row = np.einsum("kin,kn->in", result[j + 1 :, j + 1 :], below) * -reciprocal
        result[j, j + 1 :] = result[j + 1 :, j] = row
        result[j, j] = (reciprocal - np.einsum("kn,kn->n", row, below)) * reciprocal
    return result.T


def solve(a: Value, b: Value) -> Value:
    """A⁻¹ B by Gaussian elimination with partial pivoting."""
    n, d, _ = a.shape
    rows = np.empty((d, d + b.shape[-1], n))
    rows[:, :d] = a.transpose(1, 2, 0)
    rows[:, d:] = b[..., None] if b.ndim == 2 else b.transpose(1, 2, 0)
    for j in range(d):
        _raise_pivots(rows[j:, j:])
        if not rows[j, j].all():
            raise np.linalg.LinAlgError(f"the matrix {describe(a[np.argmin(rows[j, j] != 0)])} is singular")
        rows[j, j + 1 :] /= rows[j, j]
        for row in rows[j + 1 :]:
            row[j + 1 :] -= row[j] * rows[j, j + 1 :]
    for j in reversed(range(d - 1)):
        rows[j, d:] -= np.einsum("kn,kin->in", rows[j, j + 1 : d], rows[j + 1 :, d:])
    return np.asfortranarray(rows[:, d:].transpose(2, 0, 1))


def _raise_pivots(rows: Value) -> None:
    """Swap up the row with the largest first entry, in the matrices whose own first entry is much smaller."""
    size = abs(rows[:, 0])
    (small,) = np.nonzero(size.max(0) > 4 * size[0])
    if len(small):
        best = size[:, small].argmax(0)
        rows[best, :, small], rows[0, :, small] = rows[0, :, small], rows[best, :, small]
