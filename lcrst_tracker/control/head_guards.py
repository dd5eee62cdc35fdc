"""Detects a frozen camera and ignored commands from the joint states of a pan-tilt head.

Times are seconds on the ROS clock, and arrays of positions are (pan, tilt) in radians.
"""

from __future__ import annotations

import numpy as np

from .head_target_estimator import BearingSample
from .joint_history import JointHistory

STALL_TIMEOUT = 1.0  # seconds for which a joint may ignore its commands
_MIN_POSITION_ERROR = 0.05  # radians; a smaller error may be a servo's deadband
_MIN_PROGRESS = 0.01  # radians toward the goal within `STALL_TIMEOUT`

_MAX_BEARING_JITTER = 0.02  # radians by which the tracker's bearing may vary on one image
_MIN_VISIBLE_MOTION = 0.01  # radians of joint motion that change every live image
_STAMP_TOLERANCE = 0.1  # seconds by which an image may be older than its stamp


class FrozenCameraDetector:
    """Distinguishes a simulator's static image from a frozen one: only the first changes on motion.

    Attributes:
        original: the bearing of the first image that the latest one repeats, or the latest itself.
        is_frozen: whether the joints have moved between the captures of those two images.
    """

    def __init__(self, joints: JointHistory) -> None:
        self.original: BearingSample | None = None
        self.is_frozen = False
        self._joints = joints
        self._original_positions: np.ndarray | None = None  # when `original` was received

    def reset(self) -> None:
        """Treat the next image as a new one."""
        self.original = None
        self.is_frozen = False
        self._original_positions = None

    def classify_bearing(self, sample: BearingSample, is_image_static: bool) -> bool:
        """Update the attributes, and return whether `sample` repeats `original`."""
        original = self.original
        # `is_image_static` is also true if only the depth repeats, but then the bearing changes.
        if (
            original is None
            or not is_image_static
            or np.linalg.norm(sample.direction - original.direction) > _MAX_BEARING_JITTER
        ):
            self.reset()
            self.original = sample
            return False

        # An image is captured between its stamp and its arrival, whatever the capture offset is.
        earliest_capture_time = sample.stamp - _STAMP_TOLERANCE
        if earliest_capture_time > original.receive_time:
            if self._original_positions is None:
                self._original_positions = self._joints.interpolate_positions(original.receive_time)
            positions = self._joints.interpolate_positions(earliest_capture_time)
            joint_motion = np.abs(positions - self._original_positions).max()
            bearing_change = np.linalg.norm(sample.direction - original.direction)
            if joint_motion > _MIN_VISIBLE_MOTION and bearing_change < joint_motion / 2:
                self.is_frozen = True
        return True


class JointStallDetector:
    """Finds the joints that do not approach their goals."""

    def __init__(self) -> None:
        # For each joint, the time and position of its last progress.
        self._progress_times = np.full(2, np.inf)
        self._progress_positions = np.zeros(2)

    def reset(self) -> None:
        """Call in each step that sends no command."""
        self._progress_times = np.full(2, np.inf)

    def find_stalled_joints(
        self, now: float, positions: np.ndarray, goals: np.ndarray, max_rate: float
    ) -> np.ndarray:
        """Return a (2,) mask. Call in each step that commands `goals` at up to `max_rate` rad/s."""
        errors = goals - positions
        progress = np.sign(errors) * (positions - self._progress_positions)
        is_responding = (
            (now < self._progress_times)
            | (np.abs(errors) < _MIN_POSITION_ERROR)
            | (progress >= min(_MIN_PROGRESS, max_rate * STALL_TIMEOUT / 4))
        )
        self._progress_times[is_responding] = now
        # After a movement away from the goal, progress counts from the furthest position.
        is_new_reference = is_responding | (progress < -_MIN_POSITION_ERROR)
        self._progress_positions[is_new_reference] = positions[is_new_reference]
        return now - self._progress_times > STALL_TIMEOUT
