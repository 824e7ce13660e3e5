"""Linear algebra for rules: each function takes shared and batched operands alike.

A vector has shape (d,) or (N, d), a matrix (r, c) or (N, r, c), and a scalar is a float or has shape (N,). A function
knows the rank of each argument, so N == d confuses nothing. Batched results are in Fortran order: with the batch axis
contiguous, numpy's inner loops run along it.
"""

from .factorisations import cholesky as cholesky
from .factorisations import inverse as inverse
from .factorisations import logabsdet as logabsdet
from .factorisations import logdet as logdet
from .factorisations import parallel_sum as parallel_sum
from .factorisations import pseudo_logdet as pseudo_logdet
from .factorisations import solve as solve
from .factorisations import square_root as square_root
from .products import add as add
from .products import block as block
from .products import concatenate as concatenate
from .products import diagonal as diagonal
from .products import dot as dot
from .products import identity as identity
from .products import matmul as matmul
from .products import matvec as matvec
from .products import multiply as multiply
from .products import outer as outer
from .products import per_matrix as per_matrix
from .products import per_vector as per_vector
from .products import quadratic_form as quadratic_form
from .products import sandwich as sandwich
from .products import scale as scale
from .products import symmetrise as symmetrise
from .products import trace as trace
from .products import trace_of_product as trace_of_product
from .products import transpose as transpose
from .products import weighted_dot as weighted_dot
from .products import weighted_matvec as weighted_matvec
