"""Small copies of a frame, and how well a camera motion explains the change between two of them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from ..camera.camera_model import CameraModel
from ..camera.depth import MAX_DEPTH, MIN_DEPTH, DepthImage
from ..camera.rigid_transform import RigidTransform
from ..core.box import Box

_LONG_SIDE = 80  # pixels
# Standard deviations in pixels of a band-pass filter. It removes noise, and also vignetting and
# shading, which do not move with the scene.
_FINE_SIGMA, _COARSE_SIGMA = 0.7, 2.0
_WINDOW_SIZE = (7, 7)  # pixels over which a residual is averaged
_MIN_TEXTURE_ENERGY = 1.5**2  # mean square of the band-pass image, in gray levels
_INTERIOR = slice(4, -4)  # at the border, the filter turns shading into an edge
_TARGET_MARGIN = 1.3  # factor on a box's size, for the target's motion in one frame
_MIN_PROJECTED_DEPTH = 1e-3  # as a fraction of the point's depth before the motion


class Alignment(NamedTuple):
    """The previous thumbnail under one camera motion, compared with the current one."""

    # (H, W): 0 where the two are equal, and about 1 where they are unrelated or do not overlap.
    residuals: np.ndarray
    # (H, W): the previous depth divided by what the motion predicts for it; NaN where unknown.
    depth_ratios: np.ndarray
    warped_image: np.ndarray  # (H, W): the previous band-pass image


class Thumbnail:
    """Only the downscaling is done for every frame. The rest is computed on first use.

    Distortion is ignored: where it matters, no motion explains the image.
    """

    def __init__(
        self,
        image: np.ndarray,
        camera: CameraModel,
        depth: DepthImage | None,
        target_boxes: Sequence[Box],
    ) -> None:
        """`image` is uint8 gray or BGR, and `depth` is registered to it."""
        scale = _LONG_SIDE / max(camera.width, camera.height)
        width, height = (max(round(side * scale), 1) for side in (camera.width, camera.height))
        self._camera = camera
        self._target_boxes = target_boxes
        self._scale_x, self._scale_y = width / camera.width, height / camera.height
        # Two stages, because INTER_AREA alone would read every pixel of a large image.
        sampled_image = cv2.resize(image, (2 * width, 2 * height), interpolation=cv2.INTER_LINEAR)
        if sampled_image.ndim == 3:
            sampled_image = cv2.cvtColor(sampled_image, cv2.COLOR_BGR2GRAY)
        self._gray = cv2.resize(sampled_image, (width, height), interpolation=cv2.INTER_AREA)
        self._depths: np.ndarray | None = None  # meters
        if depth is not None:
            rows = (2 * np.arange(height) + 1) * depth.height // (2 * height)
            columns = (2 * np.arange(width) + 1) * depth.width // (2 * width)
            self._depths = depth.to_meters(depth.values[rows][:, columns])

    @cached_property
    def texture_mask(self) -> np.ndarray:
        """(H, W) bool: the pixels whose surroundings have enough contrast to show motion."""
        mask = np.zeros(self._gray.shape, bool)
        mask[_INTERIOR, _INTERIOR] = self._energy[_INTERIOR, _INTERIOR] > _MIN_TEXTURE_ENERGY
        return mask

    @cached_property
    def target_mask(self) -> np.ndarray:
        """(H, W) bool: the pixels on or next to a target, which may move by itself."""
        u, v = self._pixel_centers
        mask = np.zeros(self._gray.shape, bool)
        for box in self._target_boxes:
            center_u, center_v = box.center
            is_in_columns = abs(u - center_u) < _TARGET_MARGIN * box.width / 2
            is_in_rows = abs(v - center_v) < _TARGET_MARGIN * box.height / 2
            mask |= is_in_columns & is_in_rows
        return mask

    def align_previous(self, previous: Thumbnail, motion: RigidTransform) -> Alignment:
        """Compare with `previous`, given this camera's pose in the optical frame of that one."""
        camera, (u, v) = self._camera, self._pixel_centers
        ray_x, ray_y = (u - camera.cx) / camera.fx, (v - camera.cy) / camera.fy
        inverse_depths = self._inverse_depths
        # Each point in the previous optical frame, divided by its depth in this one.
        x, y, z = (
            row[0] * ray_x + row[1] * ray_y + row[2] + offset * inverse_depths
            for row, offset in zip(
                motion.rotation.tolist(), motion.translation.tolist(), strict=True
            )
        )
        z = np.maximum(z, _MIN_PROJECTED_DEPTH)
        columns = (camera.fx * x / z + camera.cx) * self._scale_x - 0.5
        rows = (camera.fy * y / z + camera.cy) * self._scale_y - 0.5
        source_pixels = columns.astype(np.float32), rows.astype(np.float32)

        warped = cv2.remap(previous._band_pass, *source_pixels, cv2.INTER_LINEAR)
        squared_error = cv2.blur((self._band_pass - warped) ** 2, _WINDOW_SIZE)
        total_energy = self._energy + cv2.blur(warped**2, _WINDOW_SIZE)
        residuals = squared_error / np.maximum(total_energy, _MIN_TEXTURE_ENERGY)

        warped_inverse = cv2.remap(previous._inverse_depths, *source_pixels, cv2.INTER_NEAREST)
        is_known = (inverse_depths > 0) & (warped_inverse > 0)
        depth_ratios = inverse_depths / np.where(is_known, warped_inverse * z, np.nan)
        return Alignment(residuals, depth_ratios, warped)

    def estimate_remaining_rotation(self, alignment: Alignment) -> RigidTransform:
        """Return the pan and tilt to compose with the motion of `alignment`, to improve it."""
        (shift_x, shift_y), _ = cv2.phaseCorrelate(alignment.warped_image, self._band_pass)
        tilt = shift_y / (self._camera.fy * self._scale_y)
        pan = -shift_x / (self._camera.fx * self._scale_x)
        return RigidTransform(Rotation.from_rotvec((tilt, pan, 0.0)).as_matrix(), np.zeros(3))

    @cached_property
    def _pixel_centers(self) -> tuple[np.ndarray, np.ndarray]:
        """(W,) and (H, 1), in pixels of the full image."""
        height, width = self._gray.shape
        u = (np.arange(width, dtype=np.float32) + 0.5) / self._scale_x
        v = (np.arange(height, dtype=np.float32) + 0.5) / self._scale_y
        return u, v[:, None]

    @cached_property
    def _band_pass(self) -> np.ndarray:
        gray = self._gray.astype(np.float32)
        fine, coarse = (
            cv2.GaussianBlur(gray, (0, 0), sigma) for sigma in (_FINE_SIGMA, _COARSE_SIGMA)
        )
        return fine - coarse

    @cached_property
    def _energy(self) -> np.ndarray:
        return cv2.blur(self._band_pass**2, _WINDOW_SIZE)

    @cached_property
    def _inverse_depths(self) -> np.ndarray:
        """(H, W) in 1/m. A pixel without depth has 0, so that only rotation moves it."""
        depths = self._depths
        if depths is None:
            return np.zeros(self._gray.shape, np.float32)
        is_valid = (depths > MIN_DEPTH) & (depths < MAX_DEPTH)
        inverse_depths = (1 / np.where(is_valid, depths, np.inf)).astype(np.float32)
        return cv2.medianBlur(inverse_depths, 3)  # fills isolated holes
