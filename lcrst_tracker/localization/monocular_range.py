"""Range from a single camera: from the target's height, checked against its scale change."""

from __future__ import annotations

import math

import numpy as np

from ..core.box import Box
from ..features.scale_change import ScaleChangeEstimator
from .errors import RangeError, RangeErrorCause, RejectedRangeError
from .range import NormalizedBoxSize, Range, RangeSource

LOG_BOX_HEIGHT_STD = 0.2  # of the logarithm of a tracked box's height
LOG_KEYFRAME_STD = 0.01  # of the error that each keyframe adds to the logarithm of the range
# Limits on the logarithm of the ratio between the box range and the propagated range:
MAX_LOG_DRIFT = 0.35  # up to here it is attributed to those two errors, and gradually corrected
MAX_LOG_RANGE_RATIO = math.log(3)  # beyond this the range is rejected
MAX_LOG_AGREEMENT = 0.1  # below this the range is reported as coming from the target's height
MAX_LOG_DEFORMATION = 0.1  # loss of height, at constant width, that is normal for a moving target

_DRIFT_STD_COUNT = 3  # standard deviations of the keyframe error that are assumed as drift
_FLOOR_HEIGHT_DECAY = 0.95  # per frame, of the weight of earlier heights from the floor


class MonocularRangeEstimator:
    """Reports the nearer of two ranges of one target.

    The box range is the target's height divided by the box's normalized height. It is too large
    if the box fails to grow or covers only part of the target. The propagated range starts at the
    first box range and follows the scale change of the image, which is independent of the tracker.
    """

    def __init__(self, real_height: float) -> None:
        """`real_height` is the target's height in meters; 0 if unknown."""
        self._real_height = real_height
        self._known_height = real_height  # or the height that depth has measured, if that is less
        self._ground_plane_height = 0.0  # weighted mean of the heights from the floor; 0 if none
        self._ground_plane_weight = 0.0  # sum of their precisions
        self._is_ground_plane_height_fixed = False
        self._floor_relative_error = 0.0  # of the last range from the floor
        self._propagated_range = 0.0  # meters; 0 until it is initialized
        self._previous_box_size: NormalizedBoxSize | None = None
        self._scale_estimator: ScaleChangeEstimator | None = None
        self._uncorrected_keyframe_count = 0  # since the box was last complete
        self._log_flattening = 0.0  # accumulated increase of the width relative to the height
        self._log_height_loss = 0.0  # the part of it that is a decrease of the height

    def calibrate_from_depth(self, z: float, box_size: NormalizedBoxSize) -> None:
        """Restart from a depth `z` in meters, so that a wrong `real_height` is harmless later."""
        self._known_height = min(self._real_height or math.inf, z * box_size.height)
        self._propagated_range = z
        self._previous_box_size = box_size
        self._scale_estimator = None
        self._uncorrected_keyframe_count = 0
        self._log_flattening = self._log_height_loss = 0.0

    def reset_scale_estimator(self) -> None:
        """Call this while the target is not tracked, because its scale cannot be followed then."""
        self._scale_estimator = None

    def fix_ground_plane_height(self) -> None:
        """Keep the height that the floor has given so far, if there is one."""
        self._is_ground_plane_height_fixed = bool(self._ground_plane_height)

    def measure_range(
        self,
        image: np.ndarray,
        box: Box,
        box_size: NormalizedBoxSize,
        is_partially_occluded: bool,
        floor_range: Range | None = None,
    ) -> Range:
        """Return the range of the target in `box`.

        Args:
            image: uint8, (H, W) or (H, W, 3).
            floor_range: from `estimate_floor_range`. It implies a height, which is used if it is
                less than the known height.

        Raises:
            RangeError: if the range cannot be measured or verified in this frame.
            RejectedRangeError: if the two ranges differ by more than `MAX_LOG_RANGE_RATIO`.
        """
        is_complete = not (box_size.is_truncated or is_partially_occluded)
        if floor_range is not None and is_complete and not self._is_ground_plane_height_fixed:
            self._update_ground_plane_height(floor_range, box_size)
        height = self._select_height()
        box_range = height / box_size.height
        if not is_complete and not self._propagated_range:
            raise RangeError(
                RangeErrorCause.NO_COMPLETE_BOX,
                "the target has been truncated or occluded in every frame so far, so real_height "
                "gives no range",
            )
        is_verified = self._propagate_range(image, box, box_size, box_range, is_complete)
        if is_partially_occluded:
            raise RangeError(
                RangeErrorCause.PARTIALLY_OCCLUDED,
                "the target is partially occluded, so real_height gives no range",
            )
        if not is_verified:
            raise RangeError(
                RangeErrorCause.NO_SCALE_CHANGE,
                f"the range from box height ({box_range:.2f} m) cannot be verified: the image "
                "around the box has too little texture, or changes too fast, to measure its scale",
            )
        return self._fuse_ranges(box, box_range, height, is_complete)

    def _update_ground_plane_height(self, floor_range: Range, box_size: NormalizedBoxSize) -> None:
        precision = (floor_range.z / floor_range.sigma) ** 2
        self._floor_relative_error = floor_range.sigma / floor_range.z
        self._ground_plane_weight = _FLOOR_HEIGHT_DECAY * self._ground_plane_weight + precision
        residual = floor_range.z * box_size.height - self._ground_plane_height
        self._ground_plane_height += residual * precision / self._ground_plane_weight

    def _select_height(self) -> float:
        heights = [height for height in (self._known_height, self._ground_plane_height) if height]
        if not heights:
            raise RangeError(
                RangeErrorCause.NO_FLOOR_CONTACT,
                "floor_frame gives no range: the bottom of the target is not in view, or is too "
                "near the horizon",
            )
        return min(heights)

    def _propagate_range(
        self,
        image: np.ndarray,
        box: Box,
        box_size: NormalizedBoxSize,
        box_range: float,
        is_complete: bool,
    ) -> bool:
        """Advance the propagated range to `image`. Return False if image alignment failed."""
        log_scale, new_keyframe_count, is_verified = None, 0, True
        if self._scale_estimator is None:
            self._scale_estimator = ScaleChangeEstimator(image, box)
        else:
            # A box that has failed to grow no longer includes the target's outline.
            zoom = max(box_range / self._propagated_range, 1.0) if is_complete else 1.0
            window = Box.from_center(*box.center, zoom * box.width, zoom * box.height)
            log_scale, new_keyframe_count = self._align_image(self._scale_estimator, image, window)
            is_verified = log_scale is not None
        if log_scale is None:
            previous_size = self._previous_box_size
            log_scale = 0.0 if previous_size is None else box_size.compute_log_scale(previous_size)
        self._previous_box_size = box_size
        self._propagated_range = (self._propagated_range or box_range) * math.exp(-log_scale)

        if is_complete:
            self._uncorrected_keyframe_count = 0
        else:
            self._uncorrected_keyframe_count += new_keyframe_count
        # Correct the drift towards the box range. An incomplete box can only reduce the range.
        log_ratio = math.log(box_range / self._propagated_range)
        if log_ratio < (MAX_LOG_DRIFT if is_complete else 0.0):
            correction = min(max(log_ratio, -LOG_KEYFRAME_STD), LOG_KEYFRAME_STD)
            self._propagated_range *= math.exp(new_keyframe_count * correction)
        return is_verified

    def _align_image(
        self, estimator: ScaleChangeEstimator, image: np.ndarray, window: Box
    ) -> tuple[float | None, int]:
        """Return the log scale change, or None on failure, and the number of new keyframes."""
        previous_keyframe_count = estimator.keyframe_count
        log_scale = estimator.estimate_log_scale(image, window)
        new_keyframe_count = estimator.keyframe_count - previous_keyframe_count
        if log_scale is not None:
            flattening = estimator.log_aspect_change - new_keyframe_count * LOG_KEYFRAME_STD
            self._log_flattening = max(self._log_flattening + flattening, 0.0)
            height_loss = max(self._log_height_loss - log_scale, 0.0)
            self._log_height_loss = min(height_loss, self._log_flattening)
        return log_scale, new_keyframe_count

    def _fuse_ranges(self, box: Box, box_range: float, height: float, is_complete: bool) -> Range:
        # A target that crouches or sinks behind a wall gets shorter. Only one that recedes also
        # gets narrower, so a loss of height alone must not increase the range.
        height_loss_correction = min(MAX_LOG_DEFORMATION - self._log_height_loss, 0.0)
        propagated_range = self._propagated_range * math.exp(height_loss_correction)
        log_ratio = math.log(box_range / propagated_range)
        if not is_complete:
            log_ratio = min(log_ratio, 0.0)  # a truncated box is expected to give too large a range
        if abs(log_ratio) > MAX_LOG_RANGE_RATIO:
            raise RejectedRangeError(
                RangeErrorCause.SCALE_CHANGE_CONTRADICTS_BOX_SIZE,
                f"range from box height ({box_range:.2f} m) and range from scale change "
                f"({propagated_range:.2f} m) differ by more than a factor of "
                f"{math.exp(MAX_LOG_RANGE_RATIO):g}",
            )
        drift = _DRIFT_STD_COUNT * LOG_KEYFRAME_STD * math.sqrt(self._uncorrected_keyframe_count)
        if drift > MAX_LOG_DRIFT:
            raise RangeError(
                RangeErrorCause.TRUNCATED_TOO_LONG,
                "the box has been truncated for too long: the range from scale change "
                f"({propagated_range:.2f} m) may have drifted by {drift:.0%}",
            )

        # The floor's error is mostly that of the camera's pitch, which averaging does not reduce.
        floor_error = 0.0 if self._known_height else self._floor_relative_error
        pixel_error = 1 / box.height
        relative_error = math.hypot(
            LOG_BOX_HEIGHT_STD, pixel_error, log_ratio / 2, drift, floor_error
        )
        if not is_complete or log_ratio >= MAX_LOG_AGREEMENT:
            source = RangeSource.SCALE_CHANGE
        elif height == self._ground_plane_height:
            source = RangeSource.FLOOR
        else:
            source = RangeSource.REAL_HEIGHT
        z = min(box_range, propagated_range)
        return Range(z, z * relative_error, source)
