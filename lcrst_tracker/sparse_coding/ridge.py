"""Ridge regression on a few samples, solved in the dual."""

import numpy as np


class RidgeRegression:
    """Approximates a vector v by c S, minimizing ||v - c S||^2 + penalty ||c||^2."""

    def __init__(self, samples: np.ndarray, penalty: float) -> None:
        """`samples` is S, (M, d). It is referenced, and not copied."""
        self._samples = samples
        gram = samples @ samples.T
        self._inverse_gram = np.linalg.inv(gram + penalty * np.eye(len(gram), dtype=gram.dtype))

    def compute_coefficients(self, vectors: np.ndarray) -> np.ndarray:
        """Return c, (N, M), for (N, d) `vectors`."""
        return vectors @ self._samples.T @ self._inverse_gram

    def compute_residuals(self, vectors: np.ndarray) -> np.ndarray:
        """Return v - c S, (N, d), for (N, d) `vectors`."""
        return vectors - self.compute_coefficients(vectors) @ self._samples
