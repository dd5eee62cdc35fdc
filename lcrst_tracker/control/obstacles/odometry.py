"""The base's planar motion, from odometry where TF has it, and otherwise from the commands."""

from __future__ import annotations

import cmath
import math
from collections import deque
from typing import NamedTuple, TypeVar

import numpy as np

from ...camera.rigid_transform import RigidTransform
from ..command_history import STOP_COMMAND, VelocityCommand

_HISTORY_DURATION = 21.0  # seconds; more than the largest `timeout` plus `max_stamp_offset`
_MAX_STEP_DURATION = 0.5  # seconds; a base's command timeout ends the motion in a longer step
# Odometry has jumped if it differs from the commands by more than this rate plus this tolerance.
_MAX_UNCOMMANDED_SPEED = 1.2  # m/s and rad/s
_JUMP_TOLERANCE = 0.05  # meters and radians

PositionT = TypeVar("PositionT", complex, np.ndarray)


class PlanarPose(NamedTuple):
    """The pose of a child frame in its parent, on the floor."""

    position: complex = 0j
    direction: complex = 1 + 0j  # of the child's x axis; its magnitude is 1

    @classmethod
    def from_transform(cls, transform: RigidTransform) -> PlanarPose:
        heading = math.atan2(transform.rotation[1, 0], transform.rotation[0, 0])
        return cls(complex(*transform.translation[:2]), cmath.rect(1.0, heading))

    def to_parent(self, positions: PositionT) -> PositionT:
        return positions * self.direction + self.position

    def to_child(self, positions: PositionT) -> PositionT:
        return (positions - self.position) / self.direction

    def compose(self, inner: PlanarPose) -> PlanarPose:
        direction = self.direction * inner.direction
        return PlanarPose(self.to_parent(inner.position), direction / abs(direction))

    def inverse(self) -> PlanarPose:
        return PlanarPose(self.to_child(0j), self.direction.conjugate())

    def compute_difference(self, other: PlanarPose) -> float:
        """Return the larger of the distance in meters and the angle in radians to `other`."""
        angle = abs(cmath.phase(other.direction / self.direction))
        return max(abs(other.position - self.position), angle)


class _CommandedState(NamedTuple):
    time: float
    pose: PlanarPose
    velocity: VelocityCommand  # from `time` on

    def predict_pose(self, time: float) -> PlanarPose:
        duration = min(max(time - self.time, 0.0), _MAX_STEP_DURATION)
        half_turn = cmath.rect(1.0, self.velocity.angular * duration / 2)
        motion = PlanarPose(self.velocity.linear * duration * half_turn, half_turn * half_turn)
        return self.pose.compose(motion)


class _OdometrySample(NamedTuple):
    time: float
    odometry_pose: PlanarPose
    local_pose: PlanarPose


class BaseMotionEstimator:
    """The base's pose in a local frame that is continuous, even if odometry jumps or stops.

    Times are seconds on the control clock.
    """

    def __init__(self) -> None:
        self._states = deque([_CommandedState(-math.inf, PlanarPose(), STOP_COMMAND)])
        self._local_from_commanded = PlanarPose()
        self._last_sample: _OdometrySample | None = None

    def add_command(self, command: VelocityCommand, now: float, deceleration: float) -> None:
        """Record a command that is sent `now`, to a base that brakes at `deceleration` m/s^2."""
        states, last = self._states, self._states[-1]
        if now < last.time:  # a simulation has restarted
            states.clear()
        braking_speed = last.velocity.linear - deceleration * abs(now - last.time)
        velocity = command._replace(linear=max(command.linear, braking_speed))
        states.append(_CommandedState(now, last.predict_pose(now), velocity))
        while now - states[0].time > _HISTORY_DURATION:
            states.popleft()

    def add_odometry(self, time: float, odometry_pose: PlanarPose) -> None:
        """Correct the estimate with the base's pose in the fixed frame at `time`."""
        commanded_pose = self._get_commanded_pose(time)
        local_pose = self._local_from_commanded.compose(commanded_pose)
        last = self._last_sample
        if last is not None:
            motion = last.odometry_pose.inverse().compose(odometry_pose)
            measured_pose = last.local_pose.compose(motion)
            max_difference = _MAX_UNCOMMANDED_SPEED * abs(time - last.time) + _JUMP_TOLERANCE
            if measured_pose.compute_difference(local_pose) <= max_difference:
                local_pose = measured_pose
                self._local_from_commanded = local_pose.compose(commanded_pose.inverse())
        self._last_sample = _OdometrySample(time, odometry_pose, local_pose)

    def get_pose(self, time: float) -> PlanarPose:
        """Return the base's pose in the local frame at a recent `time`."""
        return self._local_from_commanded.compose(self._get_commanded_pose(time))

    def _get_commanded_pose(self, time: float) -> PlanarPose:
        earlier_states = (state for state in reversed(self._states) if state.time <= time)
        return next(earlier_states, self._states[0]).predict_pose(time)
