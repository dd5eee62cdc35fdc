"""Non-negative sparse coding of a batch of vectors, by ADMM.

    minimize over A >= 0   0.5 ||X - A D||_F^2 + penalty R(A)

X is (..., N, m), with a candidate in each row. D is (..., n, m), with a codeword in each row. R is
the sum of A's entries (l1) or, if the candidates are coupled, of its columns' norms (l2,1).
"""

import numpy as np

from .shrinkage import prox_nonnegative_l1, prox_nonnegative_l21

_RHO = 0.5  # ADMM's penalty parameter
_OVER_RELAXATION = 1.8


class PositiveLasso:
    """Encodes vectors against fixed `codewords` D. Terms that depend only on D are precomputed."""

    def __init__(self, codewords: np.ndarray, penalty: float, coupled: bool) -> None:
        self._codewords = codewords
        self._penalty = penalty
        self._coupled = coupled
        codeword_count, dimension = codewords.shape[-2:]
        transposed = codewords.swapaxes(-1, -2)
        # D' (D D' + rho I)^-1, computed as (D' D + rho I)^-1 D' from the m x m Gram matrix.
        regularizer = _RHO * np.eye(dimension, dtype=codewords.dtype)
        self._ridge_projection = np.linalg.solve(transposed @ codewords + regularizer, transposed)
        # rho (D D' + rho I)^-1. For a large codebook, applying its factors is cheaper.
        self._scaled_inverse: np.ndarray | None = None
        if codeword_count <= 2 * dimension:
            identity = np.eye(codeword_count, dtype=codewords.dtype)
            self._scaled_inverse = identity - codewords @ self._ridge_projection

    def solve(self, vectors: np.ndarray, iterations: int) -> np.ndarray:
        """Return the codes A, (..., N, n), of the `vectors` X."""
        ridge_codes = vectors @ self._ridge_projection
        codes = np.zeros_like(ridge_codes)
        multiplier = np.zeros_like(ridge_codes)  # divided by rho
        for _ in range(iterations):
            unconstrained_codes = ridge_codes + self._apply_scaled_inverse(codes - multiplier)
            multiplier += codes + _OVER_RELAXATION * (unconstrained_codes - codes)
            codes = self._apply_prox(multiplier)
            multiplier -= codes
        return codes

    def _apply_scaled_inverse(self, codes: np.ndarray) -> np.ndarray:
        if self._scaled_inverse is not None:
            return codes @ self._scaled_inverse
        return codes - codes @ self._codewords @ self._ridge_projection  # linear in n

    def _apply_prox(self, codes: np.ndarray) -> np.ndarray:
        weight = self._penalty / _RHO
        if not self._coupled:
            return prox_nonnegative_l1(codes, weight)
        # With the factor sqrt(N), N equal candidates get the code that one would get alone.
        candidate_count = codes.shape[-2]
        return prox_nonnegative_l21(codes, weight * candidate_count**0.5, axis=-2)
