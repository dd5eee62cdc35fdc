"""Proximal operators. Each returns the x that minimizes 0.5 ||x - y||^2 + weight * penalty(x)."""

import numpy as np

_FIXED_POINT_ITERATIONS = 3
_MIN_SQUARED_SINGULAR_VALUE = 1e-20


def prox_lp(y: np.ndarray, weight: float, p: float = 1.0) -> np.ndarray:
    """The penalty is sum |x|^p, for 0 < p <= 1: generalized iterated shrinkage (Zuo et al.).

    With p = 1 it is soft thresholding.
    """
    if p == 1 or weight == 0:
        return y - np.minimum(np.maximum(y, -weight), weight)
    base = 2 * weight * (1 - p)
    threshold = base ** (1 / (2 - p)) + weight * p * base ** ((p - 1) / (2 - p))
    is_nonzero = np.abs(y) > threshold
    y_magnitude = np.abs(y[is_nonzero])
    x_magnitude = y_magnitude
    for _ in range(_FIXED_POINT_ITERATIONS):
        x_magnitude = y_magnitude - weight * p * x_magnitude ** (p - 1)
    x = np.zeros_like(y)
    x[is_nonzero] = np.copysign(x_magnitude, y[is_nonzero])
    return x


def prox_schatten(y: np.ndarray, weight: float, p: float = 1.0) -> np.ndarray:
    """The penalty is the sum of the matrix's singular values to the power p; p = 1 is nuclear.

    An eigendecomposition of the smaller Gram matrix gives the result of an SVD at a lower cost.
    """
    row_count, column_count = y.shape
    if row_count < column_count:
        return prox_schatten(y.T, weight, p).T
    if column_count == 1:  # the most common case in tracking; the singular value is the norm
        norm = np.sqrt(y.T @ y + _MIN_SQUARED_SINGULAR_VALUE)
        return y * (prox_lp(norm, weight, p) / norm)
    eigenvalues, eigenvectors = np.linalg.eigh(y.T @ y)
    singular_values = np.sqrt(np.maximum(eigenvalues, _MIN_SQUARED_SINGULAR_VALUE))
    gains = prox_lp(singular_values, weight, p) / singular_values
    return y @ ((eigenvectors * gains) @ eigenvectors.T)


def prox_weighted_l2(y: np.ndarray, weight: float, squared_weights: np.ndarray) -> np.ndarray:
    """The penalty is 0.5 ||w o x||^2, where o is the elementwise product. Pass w o w."""
    return y / (1 + weight * squared_weights)


def prox_nonnegative_l1(y: np.ndarray, weight: float) -> np.ndarray:
    """The penalty is sum x, subject to x >= 0."""
    return np.maximum(y - weight, 0)


def prox_nonnegative_l21(y: np.ndarray, weight: float, axis: int) -> np.ndarray:
    """The penalty is the sum of the Euclidean norms along `axis`, subject to x >= 0."""
    x = np.maximum(y, 0)
    norms = np.sqrt(np.square(x).sum(axis, keepdims=True))
    return x * (1 - weight / np.maximum(norms, weight))
