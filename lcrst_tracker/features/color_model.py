"""A per-pixel classifier of target against background, from color histograms."""

import cv2
import numpy as np

from .hog_color import CELL_SIZE

_BIN_COUNT = 16**3  # 4 bits of each of the three channels
_DOWNSAMPLING = CELL_SIZE // 2  # window pixels per side of one element of a bin map
_BACKGROUND_MARGIN = 1.55  # target sizes that the background band adds to the width and height
_MIN_BACKGROUND_OFFSET_SQUARED = 1.1  # in half sides of the box; leaves a gap around the target
# Pseudocounts, which give an unobserved color a likelihood of 0.2.
_TARGET_PSEUDOCOUNT, _TOTAL_PSEUDOCOUNT = 2e-5, 1e-4


def compute_color_bins(window: np.ndarray) -> np.ndarray:
    """Return the histogram bin of each 2 x 2 pixels of a uint8 BGR `window`: (H / 2, W / 2)."""
    scale = 1 / _DOWNSAMPLING
    levels = cv2.resize(window, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA) >> 4
    blue, green, red = levels[..., 0], levels[..., 1], levels[..., 2]
    return (blue.astype(np.intp) << 8) | (green << 4 | red)


class ColorModel:
    """Running histograms of a box and of the band around it. They are invariant to shape."""

    def __init__(self) -> None:
        self._histograms = np.zeros((2, _BIN_COUNT), np.float32)  # target, background
        self._checkpoint = self._histograms  # after the last high-confidence update
        self._likelihood_by_bin = _compute_likelihood_table(self._histograms)

    def compute_likelihood(self, bins: np.ndarray) -> np.ndarray:
        """Return, for each element of `bins`, the probability that its color is the target's."""
        return self._likelihood_by_bin.take(bins)

    def update_histograms(
        self,
        bins: np.ndarray,
        center: tuple[float, float],
        size: tuple[float, float],
        learning_rate: float,
        is_high_confidence: bool,
    ) -> None:
        """Blend in the histograms of one window.

        Args:
            bins: the result of `compute_color_bins` for the window.
            center, size: the target's, as (row, column), in cells of `CELL_SIZE` pixels.
            learning_rate: the weight of this window, from 0 to 1.
            is_high_confidence: whether `roll_back` keeps this update and all earlier ones.
        """
        margin = _BACKGROUND_MARGIN * (size[0] * size[1]) ** 0.5
        rows, y_squared = _select_axis_range(bins.shape[0], center[0], size[0], margin)
        columns, x_squared = _select_axis_range(bins.shape[1], center[1], size[1], margin)
        target_weights = np.maximum(1 - np.add.outer(y_squared, x_squared), 0)
        background_mask = np.maximum.outer(y_squared, x_squared) > _MIN_BACKGROUND_OFFSET_SQUARED
        region_bins = bins[rows, columns].ravel()
        increments = []
        for weights in (target_weights, background_mask):
            scaled_weights = weights.ravel() * (learning_rate / max(weights.sum(), 1))
            increments.append(np.bincount(region_bins, scaled_weights, _BIN_COUNT))
        self._histograms = (1 - learning_rate) * self._histograms + np.array(increments, np.float32)
        if is_high_confidence:
            self._checkpoint = self._histograms
        self._likelihood_by_bin = _compute_likelihood_table(self._histograms)

    def roll_back(self) -> None:
        """Undo the updates since the last high-confidence one."""
        self._histograms = self._checkpoint
        self._likelihood_by_bin = _compute_likelihood_table(self._histograms)


def _compute_likelihood_table(histograms: np.ndarray) -> np.ndarray:
    target, background = histograms
    return (target + _TARGET_PSEUDOCOUNT) / (target + background + _TOTAL_PSEUDOCOUNT)


def _select_axis_range(
    length: int, center: float, side: float, margin: float
) -> tuple[slice, np.ndarray]:
    """Select the elements of one axis of a bin map that the box and its margin cover.

    `center`, `side` and `margin` are in cells. Returns the slice, and the squared offset of each
    of its elements from the center, in half sides.
    """
    elements_per_cell = CELL_SIZE / _DOWNSAMPLING
    center_index = (center + 0.5) * elements_per_cell
    half_length = 0.5 * (side + margin) * elements_per_cell
    start = min(max(round(center_index - half_length), 0), length)
    stop = min(max(round(center_index + half_length), 0), length)
    offsets = (np.arange(start, stop) + 0.5 - center_index) * 2 / side / elements_per_cell
    return slice(start, stop), np.square(offsets)
