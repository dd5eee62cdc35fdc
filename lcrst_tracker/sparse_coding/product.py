"""Linear functions of product codes, computed without forming the codes.

For each window, a candidate's product code is vec(a1 a2') / sqrt(|a1|_1 |a2|_1), where a1 and a2
are the sparse codes of the descriptor's halves. N codes are stored as their factors, an array of
shape (F, windows, N, n) for n codewords. F is 2 for product codes, and 1 for plain sparse codes.
"""

import numpy as np


def normalize_factors(codes: np.ndarray) -> np.ndarray:
    """Scale non-negative `codes`, (F, windows, N, n), into the factors of their product codes."""
    if len(codes) == 1:
        return codes
    l1_norms = np.maximum(codes.sum(-1, keepdims=True), 1e-12)
    return codes / np.sqrt(l1_norms)


def compute_kernel(first_factors: np.ndarray, second_factors: np.ndarray) -> np.ndarray:
    """Return the (N, M) inner products of two sets of N and M codes."""
    return (first_factors @ second_factors.swapaxes(-1, -2)).prod(0).sum(0)


def compute_weighted_sum(factors: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
    """Sum N codes with (N,) `coefficients`: (windows, n, n), or (windows, n, 1) if F is 1."""
    second_factor = factors[1] if len(factors) == 2 else np.ones_like(factors[0, ..., :1])
    return factors[0].swapaxes(-1, -2) @ (coefficients[:, None] * second_factor)


def compute_window_scores(factors: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return (windows, N) terms of the inner products with a result of `compute_weighted_sum`."""
    terms = factors[0] @ weights
    if len(factors) == 2:
        terms = terms * factors[1]
    return terms.sum(-1)
