"""A linear SVM on product codes, trained in the dual by scikit-learn's libsvm."""

import numpy as np
from sklearn import config_context
from sklearn.svm import SVC

from .product import compute_kernel, compute_weighted_sum, compute_window_scores

_SOLVER_TOLERANCE = 0.01


class ProductSvm:
    """An SVM with balanced class weights, whose training samples can be replaced."""

    def __init__(self, samples: np.ndarray, positive_count: int, cost: float) -> None:
        """Train on `samples`, which this object then owns.

        Args:
            samples: factors, (F, windows, N, n). The first `positive_count` are of the target.
            cost: the regularization parameter C.
        """
        sample_count = samples.shape[2]
        self._samples = samples
        self._kernel = compute_kernel(samples, samples).astype(float)
        self._labels = np.arange(sample_count) < positive_count
        self._solver = SVC(
            C=cost * sample_count / 2,
            kernel="precomputed",
            class_weight={True: 1 / positive_count, False: 1 / (sample_count - positive_count)},
            tol=_SOLVER_TOLERANCE,
        )
        self._weights, self._bias = self._fit_hyperplane()

    def replace_samples(self, indices: np.ndarray, samples: np.ndarray) -> None:
        """Overwrite the samples at `indices` with others of the same classes, and retrain."""
        self._samples[:, :, indices] = samples
        kernel_rows = compute_kernel(samples, self._samples)
        self._kernel[indices] = kernel_rows
        self._kernel[:, indices] = kernel_rows.T
        self._weights, self._bias = self._fit_hyperplane()

    def compute_margins(self, factors: np.ndarray) -> np.ndarray:
        """Return the (N,) decision values of N codes. They are positive for the target."""
        return compute_window_scores(factors, self._weights).sum(0) + self._bias

    def _fit_hyperplane(self) -> tuple[np.ndarray, float]:
        with config_context(assume_finite=True):
            model = self._solver.fit(self._kernel, self._labels)
        coefficients = model.dual_coef_[0].astype(self._samples.dtype)
        weights = compute_weighted_sum(self._samples[:, :, model.support_], coefficients)
        return weights, float(model.intercept_[0])
