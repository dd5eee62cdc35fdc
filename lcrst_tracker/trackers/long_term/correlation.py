"""A discriminative correlation filter: ridge regression over all cyclic shifts of a window."""

import math
from typing import NamedTuple

import numpy as np
import scipy.fft

from ...features.hog_color import CHANNEL_COUNT, make_hann_window

_SUPPORT = 1.1  # the filter's extent, in target sizes
_MIN_WINDOW_MARGIN = 3  # cells between the filter's support and the window's border
_SPATIAL_REGULARIZATION = 0.05  # the penalty on the weights at the filter's center
_SPATIAL_REGULARIZATION_GROWTH = 2.0  # its relative increase at the target's edge
_TEMPORAL_REGULARIZATION = 20.0  # the penalty on the difference from the previous filter
_LABEL_SIGMA = 1 / 15  # of the Gaussian that is the regression target, in target sizes
_INITIAL_ADMM_PENALTIES = (1.5,) * 12  # one for each iteration
_UPDATE_ADMM_PENALTIES = (1.5, 15.0)


class _DftMatrices(NamedTuple):
    """The 2D real DFT between the filter's support and a window, as two matrix products."""

    rows: np.ndarray  # complex64
    columns: np.ndarray  # float32, with real and imaginary parts interleaved


class CorrelationFilter:
    """Trains filter weights (CHANNEL_COUNT, rows, columns) on square windows of features.

    The support is little larger than the target, as in BACF, and the weights are regularized
    towards the previous ones, as in STRCF.

    Args:
        window_size: cells across a training window; even.
        target_shape: the target's (rows, columns), in cells.
    """

    def __init__(self, window_size: int, target_shape: tuple[float, float]) -> None:
        target_rows, target_columns = target_shape
        self._window_size = window_size
        self._hann_window = make_hann_window(window_size, window_size)
        self._row_offsets = _make_support_offsets(target_rows, window_size)
        self._column_offsets = _make_support_offsets(target_columns, window_size)
        self._weights_shape = (CHANNEL_COUNT, len(self._row_offsets), len(self._column_offsets))

        self._dft_by_window_size: dict[int, _DftMatrices] = {}
        dft = self._get_dft_matrices(window_size)
        # The real DFT stores one of each conjugate pair of columns, so those count twice.
        column_multiplicity = np.r_[1, np.full(window_size // 2 - 1, 2), 1].repeat(2)
        self._inverse_dft = _DftMatrices(
            rows=dft.rows.conj().T.copy(),
            columns=(dft.columns * (column_multiplicity / window_size**2)).T.astype(np.float32),
        )

        squared_radius = np.add.outer(
            (2 * self._row_offsets / target_rows) ** 2,
            (2 * self._column_offsets / target_columns) ** 2,
        )
        growth = 1 + _SPATIAL_REGULARIZATION_GROWTH * squared_radius**2
        self._spatial_regularization = (_SPATIAL_REGULARIZATION * growth).astype(np.float32)

        self._row_frequencies = np.fft.fftfreq(window_size)[:, None]
        self._column_frequencies = np.fft.rfftfreq(window_size)
        variance = _LABEL_SIGMA**2 * target_rows * target_columns
        squared_frequencies = self._row_frequencies**2 + self._column_frequencies**2
        self._label_spectrum = (
            2 * np.pi * variance * np.exp(-2 * np.pi**2 * variance * squared_frequencies)
        )
        # The Nyquist frequencies cannot represent a shift by a fraction of a cell.
        self._label_spectrum[window_size // 2] = 0
        self._label_spectrum[:, -1] = 0

    def compute_window_spectrum(self, features: np.ndarray) -> np.ndarray:
        """Return the real DFT of `features` (CHANNEL_COUNT, size, size) under a Hann window."""
        return scipy.fft.rfft2(features * self._hann_window)

    def compute_filter_spectrum(self, weights: np.ndarray, window_size: int) -> np.ndarray:
        """Return the real DFT of `weights` (..., rows, columns), zero-padded to `window_size`.

        The support is so small that two matrix products are faster than an FFT.
        """
        dft = self._get_dft_matrices(window_size)
        row_spectra = weights.reshape(-1, weights.shape[-1]) @ dft.columns
        return dft.rows @ row_spectra.view(np.complex64).reshape(*weights.shape[:-1], -1)

    def train_filter(
        self,
        window_spectrum: np.ndarray,
        peak_cell: tuple[float, float],
        previous_weights: np.ndarray | None = None,
    ) -> np.ndarray:
        """Return weights whose response to `window_spectrum` peaks at `peak_cell` (row, column).

        ADMM alternates between an unconstrained fit at each frequency and a projection onto the
        filter's support. Without `previous_weights`, there is no temporal regularization.
        """
        temporal_weight = _TEMPORAL_REGULARIZATION
        penalties: tuple[float, ...] = _UPDATE_ADMM_PENALTIES
        if previous_weights is None:
            previous_weights = np.zeros(self._weights_shape, np.float32)
            temporal_weight, penalties = 0.0, _INITIAL_ADMM_PENALTIES

        peak_row, peak_column = peak_cell
        row_shift = np.exp(2j * np.pi * self._row_frequencies * peak_row)
        column_shift = np.exp(2j * np.pi * self._column_frequencies * peak_column)
        label_spectrum = (self._label_spectrum * (row_shift * column_shift)).astype(np.complex64)

        constrained = self.compute_filter_spectrum(previous_weights, self._window_size)
        constant_term = window_spectrum * label_spectrum + temporal_weight * constrained
        window_conjugate = window_spectrum.conj()
        window_power = (window_spectrum * window_conjugate).real.sum(axis=0)
        multiplier = np.zeros_like(window_spectrum)
        for iteration, penalty in enumerate(penalties, start=1):
            # Each frequency's matrix is a diagonal plus rank one: the Sherman-Morrison formula.
            right_hand_side = constant_term + penalty * constrained - multiplier
            diagonal = temporal_weight + penalty
            projection = (window_conjugate * right_hand_side).sum(axis=0)
            correction = window_spectrum * (projection / (diagonal + window_power))
            unconstrained = (right_hand_side - correction) * (1 / diagonal)
            projected = self._project_to_support(penalty * unconstrained + multiplier)
            weights = projected / (penalty + self._spatial_regularization)
            if iteration < len(penalties):
                constrained = self.compute_filter_spectrum(weights, self._window_size)
                multiplier += penalty * (unconstrained - constrained)
        return weights

    def _project_to_support(self, spectrum: np.ndarray) -> np.ndarray:
        """Return the inverse DFT of `spectrum`, evaluated only on the filter's support."""
        row_spectra = (self._inverse_dft.rows @ spectrum).view(np.float32)
        weights = row_spectra.reshape(-1, row_spectra.shape[-1]) @ self._inverse_dft.columns
        return weights.reshape(self._weights_shape)

    def _get_dft_matrices(self, window_size: int) -> _DftMatrices:
        if window_size not in self._dft_by_window_size:
            row_phases = np.outer(np.fft.fftfreq(window_size), self._row_offsets)
            column_phases = np.outer(self._column_offsets, np.fft.rfftfreq(window_size))
            self._dft_by_window_size[window_size] = _DftMatrices(
                rows=np.exp(-2j * np.pi * row_phases).astype(np.complex64),
                columns=np.exp(-2j * np.pi * column_phases).astype(np.complex64).view(np.float32),
            )
        return self._dft_by_window_size[window_size]


def _make_support_offsets(target_cells: float, window_size: int) -> np.ndarray:
    """Return the offsets of the filter's cells from its center, along one axis."""
    radius = min(math.ceil(target_cells * _SUPPORT / 2), window_size // 2 - _MIN_WINDOW_MARGIN)
    return np.arange(-radius, radius + 1)
