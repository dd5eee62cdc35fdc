"""The followed target's recent positions and headings, and predictions from them."""

from __future__ import annotations

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from ..camera.rigid_transform import IDENTITY, RigidTransform
from ..localization.kalman_filter import ConstantVelocityKalmanFilter
from ..localization.pose_steps import BASE_LIMITS, PoseStepPredictor

_MIN_POSITION_STD = 0.04  # meters
# A position has jumped if it deviates from its prediction by more than the sum of these.
_JUMP_STD_COUNT = 4  # standard deviations of the position
_JUMP_SPEED = 3.0  # m/s, times the interval since the last position
_CLOCK_STEP_GAP = 0.15  # seconds for which the tracker drops frames when their stamps step back
_HEADING_WINDOW = 0.4  # seconds of headings from which their rate is estimated
_MIN_HEADING_RATE = 0.15  # rad/s; a slower heading is predicted to stay constant
_MAX_HEADING_EXTRAPOLATION = 0.75 * math.pi  # radians beyond the last heading


class _HeadingSample(NamedTuple):
    time: float
    heading: float  # unwrapped


class TargetMotionHistory:
    """The motion of one target.

    A heading is the direction from the robot to the target, in radians counterclockwise, in any
    frame that does not rotate with the robot.

    When the fixed frame jumps, the history moves with it, so that it stays the same for the robot.

    Attributes:
        frame_jump_count: changes when positions and headings from before no longer apply.
    """

    def __init__(self, target_id: str = "") -> None:
        self.target_id = target_id
        self.last_seen_time = -math.inf  # of the latest heading
        # In the fixed frame. It stays None without TF to that frame.
        self.position_filter: ConstantVelocityKalmanFilter | None = None
        self.frame_jump_count = 0
        self._headings: deque[_HeadingSample] = deque()
        self._are_headings_in_fixed_frame = False
        self._base_predictor = PoseStepPredictor()

    def add_base_pose(self, time: float, fixed_from_base: RigidTransform) -> None:
        """Move the history if the base's pose has jumped. Call it before `add_position`.

        A follower has no image, so a jump is a step that exceeds a base's acceleration.

        Args:
            time: of the pose, on the control clock.
        """
        step = self._base_predictor.add_pose(time, fixed_from_base)
        if step is None or step.is_gap:
            return
        if step.is_feasible(BASE_LIMITS):
            self._base_predictor.accept_step(step)
            return
        new_from_old = step.compute_frame_change(step.compute_predicted_motion())
        self.frame_jump_count += 1
        if self.position_filter:
            self.position_filter.change_frame(new_from_old)
        if self._are_headings_in_fixed_frame:
            yaw = math.atan2(new_from_old.rotation[1, 0], new_from_old.rotation[0, 0])
            self._headings = deque(
                sample._replace(heading=sample.heading + yaw) for sample in self._headings
            )

    def add_position(
        self, stamp: int, position: np.ndarray, range_std: float
    ) -> ConstantVelocityKalmanFilter:
        """Update `position_filter` and return it. A repeated `stamp` is ignored.

        Args:
            stamp: of the image, in nanoseconds.
            position: (3,), in meters in the fixed frame.
            range_std: the standard deviation of the range, in meters.
        """
        time = stamp * 1e-9
        position_std = math.hypot(_MIN_POSITION_STD, range_std)
        covariance = np.eye(3) * position_std**2
        position_filter = self.position_filter
        if position_filter is None:
            position_filter = ConstantVelocityKalmanFilter(time, position, covariance)
            self.position_filter = position_filter
        elif time != position_filter.time:
            elapsed = time - position_filter.time
            deviation = np.linalg.norm(position - position_filter.predict_position(time))
            noise_deviation = _JUMP_STD_COUNT * position_std
            if elapsed > 0 and deviation > noise_deviation + _JUMP_SPEED * elapsed:
                position_filter.change_frame(IDENTITY)  # the tracker has seen a jump in TF first
            elif elapsed < 0 and deviation < noise_deviation + _JUMP_SPEED * _CLOCK_STEP_GAP:
                # Only the clock has stepped back, so the velocity still applies.
                position_filter.change_frame(IDENTITY)
                position_filter.time = time
            position_filter.update(time, position, covariance)
        return position_filter

    def add_heading(self, time: float, heading: float, is_in_fixed_frame: bool = False) -> None:
        """Record the `heading` at `time` on the control clock. A repeated `time` is ignored."""
        self._are_headings_in_fixed_frame = is_in_fixed_frame
        headings = self._headings
        if headings:
            previous = headings[-1]
            if time == previous.time:
                return
            heading = previous.heading + math.remainder(heading - previous.heading, math.tau)
        headings.append(_HeadingSample(time, heading))
        while not 0 <= time - headings[0].time <= _HEADING_WINDOW:
            headings.popleft()
        self.last_seen_time = time

    def predict_heading(self, time: float) -> float:
        """Extrapolate the heading to `time` at a constant rate. Needs at least one heading."""
        rate = self._estimate_heading_rate()
        change = rate * (time - self.last_seen_time) if abs(rate) > _MIN_HEADING_RATE else 0.0
        change = min(max(change, -_MAX_HEADING_EXTRAPOLATION), _MAX_HEADING_EXTRAPOLATION)
        return self._headings[-1].heading + change

    def _estimate_heading_rate(self) -> float:
        first, last = self._headings[0], self._headings[-1]
        if last.time <= first.time:
            return 0.0
        return (last.heading - first.heading) / (last.time - first.time)
