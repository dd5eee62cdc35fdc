"""The solvers of product sparse coding, against scikit-learn, CVXPY and explicit formulas."""

import numpy as np
import pytest
from sklearn.linear_model import Lasso
from sklearn.svm import SVC

from lcrst_tracker.sparse_coding.lasso import PositiveLasso
from lcrst_tracker.sparse_coding.product import compute_kernel, normalize_factors
from lcrst_tracker.sparse_coding.ridge import RidgeRegression
from lcrst_tracker.sparse_coding.svm import ProductSvm

DIMENSION = 16


def make_unit_vectors(seed, count):
    vectors = np.random.default_rng(seed).random((count, DIMENSION)) ** 3
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def make_sparse_codes(seed, part_count, count):
    """Return (part_count, 3 windows, count, 5 codewords), in which some codes are zero."""
    codes = np.maximum(np.random.default_rng(seed).normal(size=(part_count, 3, count, 5)), 0)
    codes[0, 1, ::4] = 0
    return codes


def expand_product_codes(codes):
    """Evaluate the paper's equations 5 and 7 explicitly, with one row per candidate."""

    def expand_window(parts):
        if len(parts) == 1:
            return parts[0]
        norm = np.sqrt(parts[0].sum() * parts[1].sum())
        return np.outer(*parts).ravel() / (norm or 1)

    candidates = codes.transpose(2, 1, 0, 3)
    return np.array([np.hstack(list(map(expand_window, windows))) for windows in candidates])


@pytest.mark.parametrize("codeword_count", [12, 60])
def test_lasso_agrees_with_coordinate_descent(codeword_count):
    codewords, vectors = make_unit_vectors(0, codeword_count), make_unit_vectors(1, 5)
    oracle = Lasso(0.1 / DIMENSION, fit_intercept=False, positive=True, tol=1e-12, max_iter=10**5)
    codes = PositiveLasso(codewords, 0.1, coupled=False).solve(vectors, iterations=2000)
    np.testing.assert_allclose(codes, oracle.fit(codewords.T, vectors.T).coef_, atol=1e-5)


def test_coupled_lasso_agrees_with_cvxpy():
    cp = pytest.importorskip("cvxpy")
    codewords, vectors = make_unit_vectors(0, 12), make_unit_vectors(1, 4)
    expected = cp.Variable((4, 12), nonneg=True)
    penalty = 0.1 * np.sqrt(len(vectors)) * cp.sum(cp.norm(expected, axis=0))
    cost = 0.5 * cp.sum_squares(vectors - expected @ codewords) + penalty
    cp.Problem(cp.Minimize(cost)).solve(solver="CLARABEL")
    codes = PositiveLasso(codewords, 0.1, coupled=True).solve(vectors, iterations=2000)
    np.testing.assert_allclose(codes, expected.value, atol=1e-3)


@pytest.mark.parametrize("coupled", [False, True])
def test_zero_vectors_have_zero_codes(coupled):
    lasso = PositiveLasso(make_unit_vectors(0, 12), 0.1, coupled)
    assert not lasso.solve(np.zeros((3, DIMENSION)), iterations=10).any()


@pytest.mark.parametrize("part_count", [1, 2])
def test_kernel_equals_the_inner_products_of_expanded_codes(part_count):
    first, second = make_sparse_codes(0, part_count, 7), make_sparse_codes(1, part_count, 4)
    kernel = compute_kernel(normalize_factors(first), normalize_factors(second))
    np.testing.assert_allclose(kernel, expand_product_codes(first) @ expand_product_codes(second).T)


@pytest.mark.parametrize("part_count", [1, 2])
def test_svm_agrees_with_a_linear_svm_on_expanded_codes(part_count):
    samples = make_sparse_codes(0, part_count, 30)
    new_samples = make_sparse_codes(1, part_count, 2)
    queries = make_sparse_codes(2, part_count, 6)
    queries[:, :, 0] = 0
    replaced_indices = np.array([3, 20])
    svm = ProductSvm(normalize_factors(samples.copy()), positive_count=10, cost=1.0)
    svm.replace_samples(replaced_indices, normalize_factors(new_samples))

    samples[:, :, replaced_indices] = new_samples
    oracle = SVC(kernel="linear", class_weight="balanced", tol=1e-6)
    oracle.fit(expand_product_codes(samples), np.arange(30) < 10)
    expected = oracle.decision_function(expand_product_codes(queries))
    np.testing.assert_allclose(svm.compute_margins(normalize_factors(queries)), expected, atol=0.03)


def test_ridge_regression_solves_the_augmented_least_squares_problem():
    samples, vectors, penalty = make_unit_vectors(0, 6), make_unit_vectors(1, 3), 0.25
    augmented_samples = np.vstack([samples.T, np.sqrt(penalty) * np.eye(6)])
    augmented_vectors = np.pad(vectors.T, ((0, 6), (0, 0)))
    coefficients = np.linalg.lstsq(augmented_samples, augmented_vectors, rcond=None)[0].T
    residuals = RidgeRegression(samples, penalty).compute_residuals(vectors)
    np.testing.assert_allclose(residuals, vectors - coefficients @ samples)
