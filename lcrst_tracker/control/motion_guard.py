"""Limits motion on an image that does not change."""

from __future__ import annotations

from .observation import TargetObservation
from .stop_reason import StopCause, StopReason

CAMERA_FROZEN = StopReason(
    StopCause.CAMERA_FROZEN,
    "the camera stream is frozen: the image or depth repeats exactly although the robot moves",
)

# Seconds after the first command for which the base, and so its image, may still be at rest.
_STARTUP_TIME = 0.4


class StaticImageMotionGuard:
    """Distinguishes a simulator's static image from a frozen one: only the first changes on motion.

    From rest, the robot may probe by moving for a limited time. If the image becomes static while
    the robot is already moving fast, it must stop at once.
    """

    def __init__(self, max_probe_time: float) -> None:
        """`max_probe_time` is the seconds of motion that are allowed on one static image."""
        self._max_probe_time = max_probe_time
        self._probe_time = 0.0
        self._fast_motion_time = 0.0
        self._previous_time: float | None = None
        self._was_image_static = False

    def reset(self) -> None:
        """Allow a new probe, as after a change of the target or of a parameter."""
        self._probe_time = 0.0
        self._fast_motion_time = 0.0
        self._previous_time = None
        self._was_image_static = False

    def check_motion(
        self, observation: TargetObservation, is_moving: bool, is_moving_fast: bool
    ) -> StopReason | None:
        """Return why the robot must stop, or None if it may move. Call in every control step.

        Args:
            observation: the input of this step.
            is_moving: whether motion was commanded since the previous step.
            is_moving_fast: whether that motion was fast enough to change every image.
        """
        now = observation.now
        elapsed = abs(now - self._previous_time) if self._previous_time else 0.0
        self._fast_motion_time = self._fast_motion_time + elapsed if is_moving_fast else 0.0
        if not observation.is_image_static:
            self._probe_time = 0.0
        elif not self._was_image_static:
            expects_change = self._fast_motion_time >= _STARTUP_TIME
            self._probe_time = self._max_probe_time if expects_change else 0.0
        elif is_moving:
            self._probe_time += elapsed
        self._was_image_static = observation.is_image_static
        self._previous_time = now
        return None if self._probe_time < self._max_probe_time else CAMERA_FROZEN
