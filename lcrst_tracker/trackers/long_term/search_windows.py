"""The order in which windows of the image are searched, one in each frame."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import cycle
from typing import NamedTuple

from ...features.affine_box import AffineBox
from .numerics import compute_box_iou
from .response import Peak

_SWEEP_SCALES = (1.0, 0.75, 1.33, 1.0, 0.56, 1.77)  # of the predicted box
_PREDICTED_WINDOW_INTERVAL = 4  # one window in this many is at the predicted position
_SAME_PEAK_IOU = 0.4


class _TestedPeak(NamedTuple):
    time: float
    box: AffineBox


class SearchWindowScheduler:
    """Sweeps the image outwards from a box, at one scale after another, without end.

    A window is given as a box of the target's assumed size, at the window's center.

    Args:
        image_size: (width, height) in pixels.
        get_search_size: returns the (width, height) in pixels that the window of a box covers.
    """

    def __init__(
        self,
        image_size: tuple[int, int],
        get_search_size: Callable[[AffineBox], tuple[float, float]],
    ) -> None:
        self._image_size = image_size
        self._get_search_size = get_search_size
        self._window_count = 0
        self._sweep_tiles: Iterator[AffineBox] = iter(())
        self._scan_tiles: Iterator[AffineBox] = iter(())

    def restart_sweep(self) -> None:
        """Make the next window the first of a new sweep."""
        self._window_count = 0

    def get_next_window(self, predicted_box: AffineBox, shapes: Sequence[AffineBox]) -> AffineBox:
        """Return the next window of the search for a lost target.

        Args:
            shapes: boxes whose width and height the windows take in turn, times the sweep's scale.
        """
        if self._window_count == 0:
            self._sweep_tiles = self._iter_sweep_tiles(predicted_box)
        is_predicted_window = self._window_count % _PREDICTED_WINDOW_INTERVAL == 0
        tile = predicted_box if is_predicted_window else next(self._sweep_tiles)
        shape = shapes[self._window_count % len(shapes)]
        self._window_count += 1
        log_scale = math.log(tile.size / predicted_box.size)
        return tile.interpolate_size(shape).perturb(log_scale=log_scale)

    def get_next_scan_window(self, target_box: AffineBox) -> AffineBox:
        """Return the next window of the scan for distractors, which runs while tracking."""
        tile = next(self._scan_tiles, None)
        if tile is None:
            self._scan_tiles = self.iter_tiles(target_box)
            tile = next(self._scan_tiles)
        return target_box.with_center(tile.x, tile.y)

    def iter_tiles(self, box: AffineBox) -> Iterator[AffineBox]:
        """Yield windows that cover the image once at the size of `box`, the nearest to it first."""
        image_width, image_height = self._image_size
        search_width, search_height = self._get_search_size(box)
        column_count = math.ceil(image_width / search_width)
        row_count = math.ceil(image_height / search_height)
        tile_width, tile_height = image_width / column_count, image_height / row_count
        start_column = min(int(box.x / tile_width), column_count - 1)
        start_row = min(int(box.y / tile_height), row_count - 1)
        for column, row in _iter_rings(start_column, start_row, column_count, row_count):
            yield box.with_center((column + 0.5) * tile_width, (row + 0.5) * tile_height)

    def _iter_sweep_tiles(self, box: AffineBox) -> Iterator[AffineBox]:
        for scale in cycle(_SWEEP_SCALES):
            yield from self.iter_tiles(box.perturb(log_scale=math.log(scale)))


class PeakTabuList:
    """Excludes a position for `retry_interval` seconds after its peak was selected.

    Otherwise one strong distractor would be the only peak that is ever scored.
    """

    def __init__(self, retry_interval: float) -> None:
        self._retry_interval = retry_interval
        self._time = 0.0
        self._tested_peaks: list[_TestedPeak] = []

    def advance(self, dt: float) -> None:
        """Advance the clock by `dt` seconds."""
        self._time += dt

    def clear(self) -> None:
        self._tested_peaks = []

    def select_untested_peak(self, peaks: Sequence[Peak]) -> Peak | None:
        """Return the first of `peaks` that is not excluded, and exclude its position."""
        self._tested_peaks = [
            tested
            for tested in self._tested_peaks
            if self._time - tested.time < self._retry_interval
        ]
        for peak in peaks:
            if all(
                compute_box_iou(tested.box, peak.box) < _SAME_PEAK_IOU
                for tested in self._tested_peaks
            ):
                self._tested_peaks.append(_TestedPeak(self._time, peak.box))
                return peak
        return None


def _iter_rings(
    start_column: int, start_row: int, column_count: int, row_count: int
) -> Iterator[tuple[int, int]]:
    """Yield each (column, row) of a grid, in order of Chebyshev distance from the start."""
    for radius in range(max(column_count, row_count)):
        for row in range(max(start_row - radius, 0), min(start_row + radius + 1, row_count)):
            is_top_or_bottom = abs(row - start_row) == radius
            step = 1 if is_top_or_bottom else 2 * radius
            for column in range(start_column - radius, start_column + radius + 1, step):
                if 0 <= column < column_count:
                    yield column, row
