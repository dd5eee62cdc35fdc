"""Fuses the correlation filters' responses with the color likelihood, and finds the peaks."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from ...features.affine_box import AffineBox
from .numerics import clamp

_COLOR_WEIGHT = 0.23  # of the color likelihood against the filters
_CONSERVATIVE_FILTER_WEIGHT = 0.55  # against the adaptive filter
_MIN_PEAK_RATIO = 0.45  # to the highest peak; lower peaks are not worth scoring
_CORE_RADIUS = 0.4  # target sizes: of the color average, and of non-maximum suppression
_MAX_PEAK_OFFSET = 0.6  # cells, for sub-cell interpolation
_SUPPRESSED = -1
# Added before a logarithm, since a response can be 0.
_RESPONSE_LOG_OFFSET = 0.1
_INTERPOLATION_LOG_OFFSET = 0.05


class Peak(NamedTuple):
    """A candidate box, with the logarithm of each filter's response there."""

    box: AffineBox
    adaptive_log_response: float
    conservative_log_response: float


class ResponseMap:
    """The score of every cell in one square window.

    Args:
        center_box: a box of the target's size, at the window's center.
        target_shape: the (rows, columns) of cells that `center_box` covers.
        filter_responses: (2, size, size), of the adaptive and the conservative filter.
        color_likelihood: the window's pixelwise probability of the target, at any resolution.
        position_prior: (size, size) factors for ranking the peaks, or 1.0.
    """

    def __init__(
        self,
        center_box: AffineBox,
        target_shape: tuple[float, float],
        filter_responses: np.ndarray,
        color_likelihood: np.ndarray,
        position_prior: np.ndarray | float,
    ) -> None:
        self._center_box = center_box
        self._target_rows, self._target_columns = target_shape
        self._filter_responses = filter_responses
        self._position_prior = position_prior
        self._core_rows = int(self._target_rows * _CORE_RADIUS)
        self._core_columns = int(self._target_columns * _CORE_RADIUS)

        adaptive, conservative = filter_responses
        self._center_cell = (len(adaptive) - 1) / 2
        filter_scores = _blend_maps(adaptive, conservative, _CONSERVATIVE_FILTER_WEIGHT)
        cell_likelihood = cv2.resize(color_likelihood, adaptive.shape, interpolation=cv2.INTER_AREA)
        core_size = (2 * self._core_columns + 1, 2 * self._core_rows + 1)
        color_scores = cv2.blur(cell_likelihood, core_size)
        self._scores = _blend_maps(filter_scores, color_scores, _COLOR_WEIGHT)

    def find_peaks(self, max_count: int) -> list[Peak]:
        """Return from 1 to `max_count` separate local maxima, the best first."""
        scores = self._scores
        has_higher_neighbor = scores < cv2.dilate(scores, None)
        ranking = np.where(has_higher_neighbor, _SUPPRESSED, scores * self._position_prior)
        ranking = ranking[1:-1, 1:-1]  # interpolation needs a neighbor on each side
        min_score = _MIN_PEAK_RATIO * ranking.max()
        peaks: list[Peak] = []
        for _ in range(max_count):
            row, column = divmod(int(ranking.argmax()), len(ranking))
            if peaks and ranking[row, column] <= min_score:
                break
            ranking[
                max(row - self._core_rows, 0) : row + self._core_rows + 1,
                max(column - self._core_columns, 0) : column + self._core_columns + 1,
            ] = _SUPPRESSED
            peaks.append(self._interpolate_peak(row + 1, column + 1))
        return peaks

    def sample_at_box(self, box: AffineBox) -> Peak:
        """Return the responses at `box`, which need not be a local maximum."""
        row, column = self.get_cell(box)
        last_index = len(self._scores) - 2
        return self._make_peak(
            box, min(max(round(row), 1), last_index), min(max(round(column), 1), last_index)
        )

    def get_cell(self, box: AffineBox) -> tuple[float, float]:
        """Return the fractional (row, column) of the center of `box`."""
        offset_x, offset_y = self._center_box.get_offset_to(box)
        return (
            self._center_cell + offset_y * self._target_rows,
            self._center_cell + offset_x * self._target_columns,
        )

    def _interpolate_peak(self, row: int, column: int) -> Peak:
        row_offset = _fit_gaussian_offset(self._scores[row - 1 : row + 2, column].tolist())
        column_offset = _fit_gaussian_offset(self._scores[row, column - 1 : column + 2].tolist())
        box = self._center_box.perturb(
            offset_x=(column + column_offset - self._center_cell) / self._target_columns,
            offset_y=(row + row_offset - self._center_cell) / self._target_rows,
        )
        return self._make_peak(box, row, column)

    def _make_peak(self, box: AffineBox, row: int, column: int) -> Peak:
        neighborhood = self._filter_responses[:, row - 1 : row + 2, column - 1 : column + 2]
        adaptive, conservative = neighborhood.max(axis=(1, 2)).tolist()
        return Peak(
            box,
            adaptive_log_response=math.log(max(adaptive, 0) + _RESPONSE_LOG_OFFSET),
            conservative_log_response=math.log(max(conservative, 0) + _RESPONSE_LOG_OFFSET),
        )


def _blend_maps(first: np.ndarray, second: np.ndarray, second_weight: float) -> np.ndarray:
    return cv2.addWeighted(first, 1 - second_weight, second, second_weight, 0)


def _fit_gaussian_offset(scores: list[float]) -> float:
    """Return the mean of the Gaussian through three adjacent scores, from the middle one."""
    before, middle, after = (
        math.log(max(score, 0) + _INTERPOLATION_LOG_OFFSET) for score in scores
    )
    curvature = before - 2 * middle + after
    if curvature < 0:
        return clamp((before - after) / (2 * curvature), -_MAX_PEAK_OFFSET, _MAX_PEAK_OFFSET)
    return 0.0
