"""Every route of every function, against numpy one matrix at a time."""

import itertools

import numpy as np
import pytest

from mprules.distributions import linalg

RNG = np.random.default_rng(0)


def draw(kind, d):
    if kind == "vector":
        return RNG.normal(size=d)
    matrix = RNG.normal(size=(d + 1 if kind == "tall" else d, 1 if kind == "singular" else d))
    return {"definite": matrix @ matrix.T + np.eye(len(matrix)), "singular": matrix @ matrix.T}.get(kind, matrix)


def gain(a, b):
    return np.linalg.inv(np.eye(len(a)) + a @ b)


FUNCTIONS = {
    "dot": (linalg.dot, np.dot, "vector vector"),
    "outer": (linalg.outer, np.outer, "vector vector"),
    "matvec": (linalg.matvec, np.dot, "tall vector"),
    "matmul": (linalg.matmul, np.dot, "tall square"),
    "sandwich": (linalg.sandwich, lambda a, s: a @ s @ a.T, "tall definite"),
    "quadratic_form": (linalg.quadratic_form, lambda a, x: x @ a @ x, "square vector"),
    "trace": (linalg.trace, np.trace, "square"),
    "trace_of_product": (linalg.trace_of_product, lambda a, b: np.trace(a @ b), "square square"),
    "block": (lambda a, b: linalg.block([[a], [b]]), lambda a, b: np.vstack([a, b]), "tall square"),
    "cholesky": (linalg.cholesky, np.linalg.cholesky, "definite"),
    "inverse": (linalg.inverse, np.linalg.inv, "definite"),
    "logdet": (linalg.logdet, lambda a: np.log(np.linalg.det(a)), "definite"),
    "pseudo_logdet": (lambda a: linalg.pseudo_logdet(a)[0], lambda a: np.log(np.trace(a)), "singular"),
    "solve": (linalg.solve, np.linalg.solve, "square square"),
    "parallel_matrix": (
        lambda *p: linalg.parallel_sum(*p)[0],
        lambda a, b, x: gain(a, b) @ a,
        "singular definite vector",
    ),
    "parallel_vector": (
        lambda *p: linalg.parallel_sum(*p)[1],
        lambda a, b, x: gain(a, b) @ x,
        "definite singular vector",
    ),
}


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize(("d", "n"), [(1, 1), (1, 9), (2, 2), (2, 20), (3, 3), (3, 40), (5, 100), (10, 10)])
def test_shared_and_batched_operands(name, d, n):
    ours, theirs, kinds = FUNCTIONS[name]
    batches = [np.asfortranarray([draw(kind, d) for _ in range(n)]) for kind in kinds.split()]
    for batched in itertools.product((False, True), repeat=len(batches)):
        operands = list(zip(batches, batched, strict=True))
        result = ours(*(batch if each else batch[0] for batch, each in operands))
        expected = np.array([theirs(*(batch[i * each] for batch, each in operands)) for i in range(n)])
        np.testing.assert_allclose(np.broadcast_to(result, expected.shape), expected, rtol=1e-8, atol=1e-10)
        if any(batched) and np.ndim(result) == expected.ndim and n > 10:
            assert result.flags.f_contiguous


@pytest.mark.parametrize(("d", "batch"), [(2, ()), (2, (30,)), (3, ()), (3, (2,)), (3, (50,))])
def test_symmetric_results_are_exactly_symmetric(d, batch):
    a, b = (np.reshape([draw("definite", d) for _ in range(int(np.prod(batch)))], (*batch, d, d)) for _ in range(2))
    for result in (linalg.inverse(a), linalg.sandwich(a, b), linalg.parallel_sum(a, b, np.ones(d))[0]):
        assert np.array_equal(result, result.mT)


@pytest.mark.parametrize("n", [None, 2, 50])
@pytest.mark.parametrize(
    "matrix",
    [
        [[0.1, 0.2], [0.2, -0.3]],
        np.outer([0.1, 0.3], [0.1, 0.3]),
        np.outer([0.1, 0.3, 0.7], [0.1, 0.3, 0.7]),
        -np.eye(3),
    ],
)
def test_only_a_definite_matrix_is_inverted(matrix, n):
    with pytest.raises(ValueError, match="not positive definite"):
        linalg.inverse(np.array(matrix if n is None else [matrix] * n))


@pytest.mark.parametrize("d", [2, 3, 6])
def test_rounding_does_not_hide_a_missing_rank(d):
    for _ in range(100):
        wide = RNG.normal(size=(d - 1, d))
        singular = linalg.sandwich(wide.T, draw("definite", d - 1))
        for matrices in (singular, np.array([np.eye(d)] * 149 + [singular])):
            with pytest.raises(ValueError, match="not positive definite"):
                linalg.logdet(matrices)
        assert linalg.pseudo_logdet(singular)[1] == d - 1


def test_an_ill_conditioned_matrix_is_still_inverted():
    assert linalg.inverse(np.ones((3, 3)) + 1e-11 * np.eye(3)) == pytest.approx(1e11 * (np.eye(3) - 1 / 3), rel=1e-3)


def test_a_batched_solve_pivots():
    swap = np.array([[0.0, 1, 0], [0, 0, 1], [1, 0, 0]])
    np.testing.assert_array_equal(linalg.solve(np.array([swap, np.eye(3)] * 30), np.eye(3)), [swap.T, np.eye(3)] * 30)


def test_small_units_are_not_a_null_direction():
    assert linalg.pseudo_logdet(np.diag([1e12, 1e-12, 0.0])) == (pytest.approx(0.0, abs=1e-12), 2)


@pytest.mark.parametrize("rank", [3, 4])
def test_a_nearly_singular_matrix_in_mixed_units_keeps_its_determinant(rank):
    root = np.array([1e-9, 1.0, 1e-5, 1e6])[:, None] * (1 + 2e-4 * np.eye(4))[:, :rank]
    minors = [np.linalg.det(root[list(rows)]) for rows in itertools.combinations(range(4), rank)]
    expected = np.log(np.sum(np.square(minors)))  # The Cauchy-Binet formula.
    assert linalg.pseudo_logdet(root @ root.T) == (pytest.approx(expected, abs=1e-5), rank)
