"""The motion between successive poses, compared with a constant velocity and with limits."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from ..camera.rigid_transform import RigidTransform

MAX_STEP_DURATION = 1.0  # seconds; across a longer gap the previous velocity predicts nothing
# Seconds. Before the first step, the limits allow the velocity that they reach in this time.
_INITIAL_VELOCITY_AGE = 1.5


class MotionLimits(NamedTuple):
    """How far a step may deviate from its prediction. The tolerances allow for noise."""

    translation_tolerance: float  # meters
    rotation_tolerance: float  # radians
    linear_acceleration: float = 0.0  # m/s^2
    angular_acceleration: float = 0.0  # rad/s^2


BASE_LIMITS = MotionLimits(0.15, 0.04, linear_acceleration=10.0, angular_acceleration=10.0)


class PoseStep(NamedTuple):
    """The motion from one pose to the next. A motion is the later pose in the earlier one's frame.

    A twist is a (2, 3) array: a translation in meters, and a rotation vector in radians.
    """

    previous_pose: RigidTransform
    pose: RigidTransform
    duration: float  # seconds; negative if the stamps have stepped back
    reported_motion: RigidTransform
    reported_twist: np.ndarray
    predicted_twist: np.ndarray
    velocity_age: float  # seconds since the step from which the prediction comes

    @property
    def is_gap(self) -> bool:
        """Whether the time between the two poses is unknown, or too long for a prediction."""
        return not 0 <= self.duration < MAX_STEP_DURATION

    def deviates_from_prediction(self, limits: MotionLimits) -> bool:
        return self._exceeds(self.reported_twist - self.predicted_twist, limits)

    def is_feasible(self, limits: MotionLimits) -> bool:
        """Return whether the step is within `limits` of the prediction, or of an abrupt stop."""
        return not (
            self.deviates_from_prediction(limits) and self._exceeds(self.reported_twist, limits)
        )

    def compute_predicted_motion(self) -> RigidTransform:
        translation, rotation_vector = self.predicted_twist
        return RigidTransform(Rotation.from_rotvec(rotation_vector).as_matrix(), translation)

    def compute_frame_change(self, true_motion: RigidTransform) -> RigidTransform:
        """Return the transform from the parent frame before a jump to the parent frame after it."""
        return self.pose.compose(self.previous_pose.compose(true_motion).inverse())

    def _exceeds(self, twist: np.ndarray, limits: MotionLimits) -> bool:
        distance, angle = (math.hypot(*vector) for vector in twist.tolist())
        squared_time = self.duration * self.velocity_age
        return (
            distance > limits.translation_tolerance + limits.linear_acceleration * squared_time
            or angle > limits.rotation_tolerance + limits.angular_acceleration * squared_time
        )


class PoseStepPredictor:
    """Predicts each step of a pose stream from the last one that was accepted."""

    def __init__(self) -> None:
        self._pose: RigidTransform | None = None
        self._seconds = 0.0
        self._velocity = np.zeros((2, 3))  # a twist per second
        self._velocity_age = _INITIAL_VELOCITY_AGE

    def add_pose(self, seconds: float, pose: RigidTransform) -> PoseStep | None:
        """Return the step to `pose`, or None for the first pose."""
        previous_pose, duration = self._pose, seconds - self._seconds
        self._pose, self._seconds = pose, seconds
        if previous_pose is None:
            return None
        if 0 <= duration < MAX_STEP_DURATION:
            self._velocity_age += duration
        else:
            self._velocity, self._velocity_age = np.zeros((2, 3)), _INITIAL_VELOCITY_AGE
        motion = previous_pose.inverse().compose(pose)
        return PoseStep(
            previous_pose=previous_pose,
            pose=pose,
            duration=duration,
            reported_motion=motion,
            reported_twist=np.array(
                [motion.translation, _compute_rotation_vector(motion.rotation)]
            ),
            predicted_twist=self._velocity * duration,
            velocity_age=self._velocity_age,
        )

    def accept_step(self, step: PoseStep) -> None:
        """Predict from the latest `step`, because it was real motion."""
        if step.duration and not step.is_gap:
            self._velocity, self._velocity_age = step.reported_twist / step.duration, 0.0


def _compute_rotation_vector(rotation: np.ndarray) -> list[float]:
    """This runs for every pose, and SciPy's `Rotation.from_matrix` takes many times as long."""
    (xx, xy, xz), (yx, yy, yz), (zx, zy, zz) = rotation.tolist()
    axis = zy - yz, xz - zx, yx - xy
    axis_length = math.hypot(*axis)
    angle = math.atan2(axis_length, xx + yy + zz - 1)
    if not axis_length:  # no rotation, or half a turn, of which only the angle matters here
        return [angle, 0.0, 0.0]
    return [angle * component / axis_length for component in axis]
