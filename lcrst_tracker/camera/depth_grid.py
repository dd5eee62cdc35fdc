"""Reduces a depth image to a coarse grid of the nearest surfaces, for obstacle detection."""

from __future__ import annotations

import math
from typing import NamedTuple

import cv2
import numpy as np
from scipy import ndimage

from .camera_model import CameraModel
from .depth import MAX_DEPTH, MIN_DEPTH, SATURATED_VALUE, DepthImage

# Between the stamps of two sampled images. It gives 10 Hz, the rate of a typical laser scanner.
MIN_GRID_INTERVAL_NS = 90_000_000

_BLOCK_COUNT = 1200  # 40 x 30 for an aspect ratio of 4:3
_SAMPLES_PER_BLOCK = 4  # along each side
_RUN_LENGTH = 3  # adjacent samples that must be equally near; a shorter run is speckle
_MAX_TANGENT = 2.0  # of the angle from the optical axis; limits the grid of a fisheye lens
_LENS_GRID_SIZE = 25  # points per side at which the lens model is evaluated
_HORIZONTAL_RUN = np.ones((1, _RUN_LENGTH), np.uint8)
_VERTICAL_RUN = np.ones((_RUN_LENGTH, 1), np.uint8)
_BLOCK = np.ones((_SAMPLES_PER_BLOCK, _SAMPLES_PER_BLOCK), np.uint8)
_MISSING_DEPTH = 2 * MAX_DEPTH  # sorts after every measurement


class DepthGrid(NamedTuple):
    """The depth of equal blocks of an undistorted image.

    Attributes:
        depths: (H, W) float32, the z of each block's nearest surface in meters. As in REP 117, NaN
            is no measurement, -inf is too near to measure, and inf is too far.
        ray_x, ray_y: (W,) and (H,), x / z and y / z at the blocks' centers, evenly spaced.
    """

    depths: np.ndarray
    ray_x: np.ndarray
    ray_y: np.ndarray


class DepthGridSampler:
    """Makes the `DepthGrid` of depth images of one size that are registered to `camera`.

    Raises:
        ProjectionError: if the lens model cannot be inverted at the image's edges.
    """

    def __init__(self, camera: CameraModel, depth_width: int, depth_height: int) -> None:
        self._parameters = camera, depth_width, depth_height
        left, _ = camera.unproject_pixel(0, camera.cy)
        right, _ = camera.unproject_pixel(camera.width, camera.cy)
        _, top = camera.unproject_pixel(camera.cx, 0)
        _, bottom = camera.unproject_pixel(camera.cx, camera.height)
        column_count = max(round(math.sqrt(_BLOCK_COUNT * camera.width / camera.height)), 2)
        row_count = max(round(_BLOCK_COUNT / column_count), 2)
        self._ray_x = _compute_cell_centers(left, right, column_count)
        self._ray_y = _compute_cell_centers(top, bottom, row_count)

        u, v = _project_rays(
            camera,
            _compute_cell_centers(left, right, column_count * _SAMPLES_PER_BLOCK),
            _compute_cell_centers(top, bottom, row_count * _SAMPLES_PER_BLOCK),
        )
        columns = np.clip(u * depth_width / camera.width, 0, depth_width - 1).astype(np.intp)
        rows = np.clip(v * depth_height / camera.height, 0, depth_height - 1).astype(np.intp)
        self._pixel_indices = rows * depth_width + columns

    def is_valid_for(self, camera: CameraModel, depth: DepthImage) -> bool:
        return self._parameters == (camera, depth.width, depth.height)

    def sample_depth(self, depth: DepthImage) -> DepthGrid:
        """Raises `InputError` if `depth` cannot be decoded."""
        stored_values = depth.values.take(self._pixel_indices)
        samples = depth.to_meters(stored_values.astype(np.float32)).astype(np.float32, copy=False)
        is_valid = (samples > MIN_DEPTH) & (samples < MAX_DEPTH)
        if stored_values.dtype.kind == "f":
            is_valid |= np.isinf(samples)
            np.clip(samples, -MAX_DEPTH, MAX_DEPTH, out=samples)
        else:
            is_valid &= stored_values != SATURATED_VALUE
        np.putmask(samples, ~is_valid, _MISSING_DEPTH)

        # The furthest sample of a run removes speckle, and the nearest run keeps a thin leg or bar.
        runs = cv2.min(cv2.dilate(samples, _HORIZONTAL_RUN), cv2.dilate(samples, _VERTICAL_RUN))
        nearest = cv2.erode(runs, _BLOCK, anchor=(0, 0))
        depths = nearest[::_SAMPLES_PER_BLOCK, ::_SAMPLES_PER_BLOCK].copy()
        depths[depths == _MISSING_DEPTH] = np.nan
        depths[np.abs(depths) == MAX_DEPTH] *= np.inf
        return DepthGrid(depths, self._ray_x, self._ray_y)


def _compute_cell_centers(start: float, end: float, cell_count: int) -> np.ndarray:
    start, end = max(start, -_MAX_TANGENT), min(end, _MAX_TANGENT)
    return start + (np.arange(cell_count) + 0.5) * ((end - start) / cell_count)


def _project_rays(
    camera: CameraModel, ray_x: np.ndarray, ray_y: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the pixel coordinates u and v, each (H, W), of evenly spaced rays (W,) and (H,)."""
    coarse_x = np.linspace(ray_x[0], ray_x[-1], _LENS_GRID_SIZE)
    coarse_y = np.linspace(ray_y[0], ray_y[-1], _LENS_GRID_SIZE)
    pixels = np.array([[camera.project_point((x, y, 1.0)) for x in coarse_x] for y in coarse_y])
    zoom = len(ray_y) / _LENS_GRID_SIZE, len(ray_x) / _LENS_GRID_SIZE
    u, v = (ndimage.zoom(pixels[..., axis], zoom, order=1, mode="nearest") for axis in (0, 1))
    return u, v
