"""The short-term tracker: two correlation filters and a color model. Its peaks are candidates."""

from typing import NamedTuple

import numpy as np
import scipy.fft

from ...features.affine_box import AffineBox
from ...features.color_model import ColorModel, compute_color_bins
from ...features.frame_sampler import FrameSampler
from ...features.hog_color import CELL_SIZE, compute_hog_color_features
from .correlation import CorrelationFilter
from .numerics import clamp
from .parameters import LongTermParameters
from .response import ResponseMap

_LOCAL_WINDOW_SPAN = 4.0  # target sizes
_WIDE_WINDOW_SCALE = 2  # the side of a wide window, in local windows
_POSITION_PRIOR_SIGMA = 2.5  # target sizes
_MAX_ASPECT_RATIO = 8
# Below 0.5, a thin target's window is wider in proportion, so it can move more than its width.
_ASPECT_EXPONENT = 0.375
_COLOR_LEARNING_RATE = 0.06
_CONSERVATIVE_LEARNING_RATE = 0.04
_INITIAL_FILTER_WEIGHT = 0.3  # in the conservative filter
_HANN_WINDOW_GAIN = 0.85  # over the target in a local window; a wide window has no Hann window
_SCALE_TEST_RADIUS = 3  # cells


class LocalWindow(NamedTuple):
    """A window around one box, with the features that a model update needs."""

    response_map: ResponseMap
    spectrum: np.ndarray
    color_bins: np.ndarray


class ShortTermTracker:
    """Locates the target by correlation and color.

    The adaptive filter is trained at every update. The conservative filter is the average of the
    adaptive one over high-confidence frames, blended with the initial one. Windows are resampled
    so that the target always covers the same cells.

    Args:
        sampler, box: the first frame, and the target in it.
        window_cells: cells across a local window; rounded down to an even number.
    """

    def __init__(
        self,
        sampler: FrameSampler,
        box: AffineBox,
        window_cells: int,
        parameters: LongTermParameters,
    ) -> None:
        self._parameters = parameters
        self._window_size = window_size = window_cells // 2 * 2
        aspect_ratio = clamp(box.width / box.height, 1 / _MAX_ASPECT_RATIO, _MAX_ASPECT_RATIO)
        stretch = aspect_ratio**_ASPECT_EXPONENT
        target_cells = window_size / _LOCAL_WINDOW_SPAN
        self._target_shape = (target_cells / stretch, target_cells * stretch)  # rows, columns
        self._position_prior = _make_position_prior(window_size)
        self._filter = CorrelationFilter(window_size, self._target_shape)

        features, color_bins = self._extract_window(sampler, box, window_size)
        center_cell = ((window_size - 1) / 2, (window_size - 1) / 2)
        spectrum = self._filter.compute_window_spectrum(features)
        self._initial_weights = self._filter.train_filter(spectrum, center_cell)
        self._adaptive_weights = self._initial_weights
        self._checkpoint_weights = self._initial_weights  # at the last high-confidence update
        self._mean_weights = self._initial_weights  # over the high-confidence updates
        self._high_confidence_update_count = 1
        self._filter_spectra_by_size: dict[int, np.ndarray] = {}
        self._color_model = ColorModel()
        self._color_model.update_histograms(
            color_bins, center_cell, self._target_shape, learning_rate=1.0, is_high_confidence=True
        )

    def compute_local_response(self, sampler: FrameSampler, box: AffineBox) -> LocalWindow:
        """Evaluate the window around `box`. Peaks nearer to its center rank higher."""
        features, color_bins = self._extract_window(sampler, box, self._window_size)
        spectrum = self._filter.compute_window_spectrum(features)
        response_map = ResponseMap(
            box,
            self._target_shape,
            filter_responses=self._correlate_filters(spectrum),
            color_likelihood=self._color_model.compute_likelihood(color_bins),
            position_prior=self._position_prior,
        )
        return LocalWindow(response_map, spectrum, color_bins)

    def compute_wide_response(self, sampler: FrameSampler, box: AffineBox) -> ResponseMap:
        """Evaluate a region of `get_search_size(box)` around `box`, without a position prior."""
        window_size = _WIDE_WINDOW_SCALE * self._window_size
        features, color_bins = self._extract_window(sampler, box, window_size)
        return ResponseMap(
            box,
            self._target_shape,
            filter_responses=self._correlate_filters(scipy.fft.rfft2(features)) * _HANN_WINDOW_GAIN,
            color_likelihood=self._color_model.compute_likelihood(color_bins),
            position_prior=1.0,
        )

    def get_search_size(self, box: AffineBox) -> tuple[float, float]:
        """Return the (width, height) in pixels of the centers that a wide window can detect."""
        window_size = _WIDE_WINDOW_SCALE * self._window_size
        target_rows, target_columns = self._target_shape
        return (
            (window_size / target_columns - 1) * box.width,
            (window_size / target_rows - 1) * box.height,
        )

    def match_initial_filter(
        self, sampler: FrameSampler, box: AffineBox, current_window: LocalWindow
    ) -> AffineBox | None:
        """Test the size of `box` with the initial filter, which has accumulated no drift.

        Returns:
            `box` moved to the peak, if its response is clearly higher than that at the center of
            `current_window`; otherwise None.
        """
        window_size, parameters = self._window_size, self._parameters
        features, _ = self._extract_window(sampler, box, window_size)
        window_spectra = [current_window.spectrum, self._filter.compute_window_spectrum(features)]
        filter_spectrum = self._filter.compute_filter_spectrum(self._initial_weights, window_size)
        responses = scipy.fft.irfft2((filter_spectrum.conj() * window_spectra).sum(axis=1))
        center = slice(window_size // 2 - _SCALE_TEST_RADIUS, window_size // 2 + _SCALE_TEST_RADIUS)
        current_response, response = responses[:, center, center]
        min_response = max(
            parameters.min_rescale_response,
            parameters.min_rescale_response_ratio * current_response.max(),
        )
        if response.max() < min_response:
            return None
        row, column = divmod(int(response.argmax()), len(response))
        center_index = _SCALE_TEST_RADIUS - 0.5
        target_rows, target_columns = self._target_shape
        return box.perturb(
            offset_x=(column - center_index) / target_columns,
            offset_y=(row - center_index) / target_rows,
        )

    def update_models(
        self, window: LocalWindow, box: AffineBox, is_tracked: bool, is_high_confidence: bool
    ) -> None:
        """Train the adaptive filter on `window`, with the target at `box`.

        Args:
            is_tracked: also update the color model.
            is_high_confidence: also update the conservative filter, and set the checkpoint.
        """
        cell = window.response_map.get_cell(box)
        weights = self._filter.train_filter(window.spectrum, cell, self._adaptive_weights)
        self._adaptive_weights = weights
        if is_tracked:
            self._color_model.update_histograms(
                window.color_bins,
                cell,
                self._target_shape,
                learning_rate=_COLOR_LEARNING_RATE,
                is_high_confidence=is_high_confidence,
            )
        if is_high_confidence:
            self._high_confidence_update_count += 1
            learning_rate = max(_CONSERVATIVE_LEARNING_RATE, 1 / self._high_confidence_update_count)
            self._mean_weights = self._mean_weights + learning_rate * (weights - self._mean_weights)
            self._checkpoint_weights = weights
        self._filter_spectra_by_size.clear()

    def roll_back(self) -> None:
        """Undo the updates since the last high-confidence one."""
        self._adaptive_weights = self._checkpoint_weights
        self._color_model.roll_back()
        self._filter_spectra_by_size.clear()

    def _extract_window(
        self, sampler: FrameSampler, box: AffineBox, window_size: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the features (channels, window_size, window_size) and the color bins."""
        target_rows, target_columns = self._target_shape
        patches = sampler.extract_patches(
            [box],
            shape=(window_size * CELL_SIZE, window_size * CELL_SIZE),
            span=(window_size / target_rows, window_size / target_columns),
            antialias=False,
        )
        return compute_hog_color_features(patches)[:, 0], compute_color_bins(patches[0])

    def _correlate_filters(self, window_spectrum: np.ndarray) -> np.ndarray:
        """Return the responses (2, size, size) of the adaptive and the conservative filter."""
        window_size = window_spectrum.shape[1]
        if window_size not in self._filter_spectra_by_size:
            initial_offset = self._initial_weights - self._mean_weights
            conservative_weights = self._mean_weights + _INITIAL_FILTER_WEIGHT * initial_offset
            weights = np.array([self._adaptive_weights, conservative_weights])
            spectra = self._filter.compute_filter_spectrum(weights, window_size)
            self._filter_spectra_by_size[window_size] = spectra.conj()
        products = self._filter_spectra_by_size[window_size] * window_spectrum
        return scipy.fft.irfft2(products.sum(axis=1))


def _make_position_prior(window_size: int) -> np.ndarray:
    """Return a Gaussian (window_size, window_size) that is 1 at the window's center."""
    sigma_cells = _POSITION_PRIOR_SIGMA * window_size / _LOCAL_WINDOW_SPAN
    offsets = (np.arange(window_size) - (window_size - 1) / 2) / sigma_cells
    return np.exp(-np.add.outer(offsets**2, offsets**2) / 2).astype(np.float32)
