"""Linear algebra for rules: each function takes shared and batched operands alike.

A vector has shape (d,) or (N, d), a matrix (r, c) or (N, r, c), and a scalar is a float or has shape (N,). A function
knows the rank of each argument, so N == d confuses nothing. Batched results are in Fortran order: with the batch axis
contiguous, numpy's inner loops run along it.
"""

from .factorisations import cholesky, inverse, logabsdet, logdet, parallel_sum, pseudo_logdet, solve, square_root
from .products import (
    add,
    block,
    concatenate,
    diagonal,
    dot,
    identity,
    matmul,
    matvec,
    multiply,
    outer,
    per_matrix,
    per_vector,
    quadratic_form,
    sandwich,
    scale,
    symmetrise,
    trace,
    trace_of_product,
    transpose,
    weighted_dot,
    weighted_matvec,
)

__all__ = [
    "add",
    "block",
    "cholesky",
    "concatenate",
    "diagonal",
    "dot",
    "identity",
    "inverse",
    "logabsdet",
    "logdet",
    "matmul",
    "matvec",
    "multiply",
    "outer",
    "parallel_sum",
    "per_matrix",
    "per_vector",
    "pseudo_logdet",
    "quadratic_form",
    "sandwich",
    "scale",
    "solve",
    "square_root",
    "symmetrise",
    "trace",
    "trace_of_product",
    "transpose",
    "weighted_dot",
    "weighted_matvec",
]
