"""Singular and improper normals, and the structured joints, against dense linear algebra."""

import numpy as np
import pytest
from scipy import stats
from scipy.linalg import block_diag

from mprules.distributions import (
    Flat,
    InputsGivenSum,
    InputsOfSum,
    LinearConstraint,
    MultivariateNormal,
    MvNormalMeanCovariance,
    MvNormalMeanPrecision,
    MvNormalWeightedMeanPrecision,
    NormalMeanPrecision,
    NormalMeanVariance,
    NormalPair,
    PointMass,
    WishartInverseScale,
    convert,
    convolve,
    isclose,
    prod,
    prod_over_batch,
    rank_one_normal,
    scatter_inverse_wishart,
    scatter_wishart,
    stack,
    take,
    weighted_normal,
)

S = np.array([[2.0, 0.5], [0.5, 1.0]])
T = np.array([[1.0, -0.3], [-0.3, 3.0]])
M = np.array([1.0, -2.0])
A = np.array([[1.0, 2.0], [0.5, -1.0], [3.0, 0.2]])
RANK_ONE = MvNormalWeightedMeanPrecision([2.0, 4.0], [[1.0, 2.0], [2.0, 4.0]])
inv = np.linalg.inv


def test_a_singular_covariance_multiplies_without_an_inverse():
    prior, likelihood = MvNormalMeanCovariance(M, S), MvNormalMeanPrecision([1, 2, 3], np.diag([1.0, 2.0, 3.0]))
    covariance = inv(inv(S) + A.T @ likelihood.precision @ A)
    mean = covariance @ (inv(S) @ M + A.T @ likelihood.weighted_mean)
    for form in MultivariateNormal.parametrisations():
        product = prod(prior.transformed(A), convert(likelihood, form))
        assert isclose(product, MvNormalMeanCovariance(A @ mean, A @ covariance @ A.T))
        assert product.entropy() == pytest.approx(
            stats.multivariate_normal(cov=product.covariance, allow_singular=True).entropy()
        )


@pytest.mark.parametrize("covariance", [A @ A.T, A @ A.T + np.eye(3)], ids=["singular", "regular"])
def test_a_shared_covariance_times_a_batch_of_precisions(covariance):
    prior, batch = MvNormalMeanCovariance([1, 2, 3], covariance), rank_one_normal(NormalMeanPrecision(1, 2), A.T)
    for index, row in enumerate(A.T):
        gain = covariance @ row / (row @ covariance @ row + 0.5)
        mean = prior.mean + gain * (1 - row @ prior.mean)
        assert isclose(
            take(prod(prior, batch), index), MvNormalMeanCovariance(mean, covariance - np.outer(gain, row @ covariance))
        )


def test_a_singular_precision_passes_through_noise():
    a = np.array([1.0, 2.0])
    precision = 1 / (1 + a @ S @ a)
    assert isclose(RANK_ONE.widened(S), MvNormalWeightedMeanPrecision(2 * precision * a, precision * np.outer(a, a)))
    assert not RANK_ONE.widened(S).is_proper


@pytest.mark.parametrize("form", MultivariateNormal.parametrisations()[:3])
def test_a_nearly_singular_precision_is_not_inverted_by_a_sum(form):
    nearly = MvNormalWeightedMeanPrecision(RANK_ONE.weighted_mean, RANK_ONE.precision + 1e-12 * np.eye(2))
    term = convert(MvNormalMeanCovariance(M, S), form)
    expected = RANK_ONE.widened(S).shifted(M)
    for total in (convolve(nearly, term), convolve(term, nearly)):
        assert total.weighted_mean == pytest.approx(expected.weighted_mean, abs=1e-11)
        assert total.precision == pytest.approx(expected.precision, abs=1e-11)


@pytest.mark.parametrize("out", [RANK_ONE, MvNormalMeanCovariance(-M, T)])
def test_pair_is_the_dense_joint(out):
    pair = NormalPair(out, MvNormalMeanCovariance(M, S), MvNormalMeanCovariance([0, 0], T))
    precision = block_diag(out.precision, inv(S)) + np.kron([[1, -1], [-1, 1]], inv(T))
    dense = MvNormalWeightedMeanPrecision(np.r_[out.weighted_mean, inv(S) @ M], precision)
    assert isclose(pair, dense)
    assert pair.entropy() == pytest.approx(dense.to_scipy().entropy())
    assert isclose(pair.difference(), dense.transformed(np.hstack([np.eye(2), -np.eye(2)])))


def test_pair_keeps_tiny_noise_beside_wide_messages():
    wide = NormalMeanVariance(0, 1e12)
    pair = NormalPair(wide, wide, NormalMeanVariance(0, 1e-12))
    assert pair.difference().variance == pytest.approx(1e-12, rel=1e-12, abs=0)
    assert pair.entropy() == pytest.approx(np.log(2 * np.pi * np.e) + np.log(0.5) / 2)


def test_inputs_of_a_difference_are_the_dense_joint():
    joint = InputsOfSum(RANK_ONE, [MvNormalMeanCovariance(M, S), MvNormalMeanPrecision(-M, T)], signs=[1, -1])
    precision = block_diag(inv(S), T) + np.kron([[1, -1], [-1, 1]], RANK_ONE.precision)
    dense = MvNormalWeightedMeanPrecision(
        np.r_[inv(S) @ M, -T @ M] + np.kron([1, -1], RANK_ONE.weighted_mean), precision
    )
    assert isclose(joint, dense)
    assert joint.entropy() == pytest.approx(dense.to_scipy().entropy())


def test_a_flat_term_is_the_limit_of_a_wide_one():
    out, term = MvNormalMeanCovariance(M, S), MvNormalMeanCovariance(-M, T)
    flat, wide = (InputsOfSum(out, [term, other], [1, -1]) for other in (Flat(), MvNormalMeanCovariance(M, 1e10 * S)))
    assert isclose(flat, wide, atol=1e-8)
    assert flat.entropy() == pytest.approx(wide.entropy())


@pytest.mark.parametrize("n", [2, 10_000])
def test_entropy_given_a_sum(n):
    variances = np.linspace(0.5, 3, n)
    joint = InputsGivenSum(PointMass(3), [PointMass(2), *(NormalMeanVariance(1, v) for v in variances)])
    expected = (np.log(variances).sum() - np.log(variances.sum()) + (n - 1) * (1 + np.log(2 * np.pi))) / 2
    assert joint.entropy() == pytest.approx(expected)


def test_free_terms_given_a_sum():
    joint = InputsGivenSum(PointMass(3), [NormalMeanVariance(2, 2), PointMass(2), NormalMeanVariance(0, 1)])
    assert joint.mean == pytest.approx([4 / 3, 2, -1 / 3])
    assert isclose(joint.free, MvNormalMeanCovariance([4 / 3], [[2 / 3]]))


def test_constraints_are_the_limit_of_precise_observations():
    prior, rows, values = MvNormalMeanCovariance([1, 2, 3], np.diag([1.0, 2.0, 3.0])), A.T, np.array([1.0, -1.0])
    first, second = (LinearConstraint(rows[[i]], values[[i]]) for i in (0, 1))
    nearly = prod(prior, MvNormalMeanCovariance(values, 1e-7 * np.eye(2)).pulled_back(rows))
    for exact in (prod(prod(first, prior), second), prod(prior, prod_over_batch(stack([first, second]), 2))):
        assert isclose(exact, nearly, atol=1e-6)
        assert exact.entropy() == pytest.approx(nearly.entropy() - np.log(2 * np.pi * np.e * 1e-7), abs=1e-5)


@pytest.mark.parametrize("shared", [False, True])
def test_low_rank_batches_are_their_elements(shared):
    x, weight = A, np.array([0.2, 0.0, 1.5])
    residual = MvNormalMeanCovariance(M if shared else x, S)
    batches = [
        rank_one_normal(NormalMeanPrecision(weight, 2.0 if shared else weight), x, ridge=abs(x)),
        weighted_normal(residual.mean, S, weight),
        scatter_wishart(weight + 3, residual, weight),
        scatter_inverse_wishart(-2.0, residual, weight),
    ]
    for batch in batches:
        first, second, third = (take(batch, index) for index in range(3))
        assert isclose(prod_over_batch(batch, 3), prod(prod(first, second), third))
    assert isclose(take(batches[2], 2), WishartInverseScale(4.5, 1.5 * (S + np.outer(*[M if shared else x[2]] * 2))))


def test_a_long_filter_stays_symmetric():
    rotation = np.array([[0.95, -0.2], [0.25, 0.9]])
    forward, backward = MvNormalMeanCovariance(M, S), RANK_ONE
    for _ in range(10_000):
        forward = prod(forward.transformed(rotation).widened(T), RANK_ONE)
        backward = prod(backward.widened(T).pulled_back(rotation), RANK_ONE)
    for matrix in (forward.covariance, backward.precision):
        assert np.array_equal(matrix, matrix.T)
        assert np.linalg.eigvalsh(matrix).min() > 0
