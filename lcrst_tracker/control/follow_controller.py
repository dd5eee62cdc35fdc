"""One control step of the example controller: from an observation to a velocity command.

A step locates the target in the base's frame, applies the control law, and passes the command
through the obstacle guard and the motion guard.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ..camera.registration import is_same_frame
from ..core.errors import TransformError
from .command_history import STOP_COMMAND, CommandHistory, VelocityCommand
from .follow_control_law import (
    DEADBAND,
    ControlTarget,
    compute_distance_error,
    compute_follow_command,
    compute_heading_error,
    compute_turn_command,
)
from .motion_guard import StaticImageMotionGuard
from .observation import TargetObservation, TargetPose
from .obstacles.guard import ObstacleGuard
from .settings import ControllerSettings
from .stop_reason import StopCause, StopReason
from .target_history import TargetMotionHistory
from .transforms import CameraMount, TransformSource, transform_target

PROBE_SPEED = 0.1  # m/s and rad/s; the limit on a static image
MAX_PROBE_TIME = 1.5  # seconds of motion on one static image
_MAX_FEEDFORWARD_RANGE_ERROR = 0.1  # a larger relative error gives no usable velocity
_MIN_TARGET_DISTANCE = 1e-3  # meters; avoids a division by zero


class ControlOutput(NamedTuple):
    command: VelocityCommand
    # Why the base is not following. It may still turn: to a bearing, or in a search.
    stop_reason: StopReason | None


class FollowController:
    """Computes the commands of a differential-drive base. Each one is assumed to be sent."""

    def __init__(self, transforms: TransformSource, obstacle_guard: ObstacleGuard) -> None:
        self.motion_guard = StaticImageMotionGuard(MAX_PROBE_TIME)
        # For the diagnostics. Each is None until the first step that determines it.
        self.is_camera_in_tf: bool | None = None
        self.uses_target_velocity: bool | None = None
        self._transforms = transforms
        self._obstacle_guard = obstacle_guard
        self._camera_mount = CameraMount(transforms)
        self._commands = CommandHistory()

    def run_step(
        self,
        settings: ControllerSettings,
        observation: TargetObservation,
        history: TargetMotionHistory,
        is_searching: bool = False,
        goal_distance: float = 0.0,
    ) -> ControlOutput:
        """Return the command for this step.

        Args:
            settings: the current parameter values.
            observation: the validated input.
            history: the target's motion, which this step updates.
            is_searching: turn to the lost target's predicted heading.
            goal_distance: meters to keep from the target; 0 for `settings.distance`.
        """
        self._obstacle_guard.process_measurements(settings)
        last_command = self._commands.last_command
        guard_reason = self.motion_guard.check_motion(
            observation,
            is_moving=last_command != STOP_COMMAND,
            is_moving_fast=last_command.exceeds_speed(PROBE_SPEED),
        )
        command, stop_reason = STOP_COMMAND, observation.stop_reason
        if guard_reason:
            stop_reason = stop_reason or guard_reason
        elif is_searching:
            heading_error = history.predict_heading(observation.now) - self._commands.heading
            command = compute_turn_command(settings, heading_error)
        else:
            try:
                distance = goal_distance or settings.distance
                output = self._follow_target(settings, observation, history, distance)
                command, stop_reason = output.command, stop_reason or output.stop_reason
            except TransformError as error:
                stop_reason = StopReason(StopCause.TRANSFORM_UNAVAILABLE, str(error))
        if observation.is_image_static:
            command = command.clamp_speed(PROBE_SPEED)
        self._commands.add_command(command, observation.now)
        self._obstacle_guard.record_command(settings, command, observation.now)
        return ControlOutput(command, stop_reason)

    def _follow_target(
        self,
        settings: ControllerSettings,
        observation: TargetObservation,
        history: TargetMotionHistory,
        distance: float,
    ) -> ControlOutput:
        target = self._locate_target(settings, observation, history)
        if target is None:
            return ControlOutput(STOP_COMMAND, None)
        target_x, target_y = target.position
        base_heading = self._commands.compute_heading(observation.capture_time)
        history.add_heading(observation.capture_time, base_heading + math.atan2(target_y, target_x))
        command = compute_follow_command(
            settings,
            target,
            self._commands,
            now=observation.now,
            distance=distance,
            latency=observation.latency_allowance,
        )
        return self._apply_obstacle_guard(settings, observation, target, distance, command)

    def _apply_obstacle_guard(
        self,
        settings: ControllerSettings,
        observation: TargetObservation,
        target: ControlTarget,
        distance: float,
        command: VelocityCommand,
    ) -> ControlOutput:
        distance_error, now = compute_distance_error(target, distance), observation.now
        if distance_error <= DEADBAND:
            return ControlOutput(command, None)  # it only turns
        unobserved_motion = self._commands.compute_displacement(now - observation.latency_allowance)
        heading_error = compute_heading_error(target, unobserved_motion)
        limit = self._obstacle_guard.limit_speed(
            settings, command, heading_error, distance_error, now
        )
        if limit.heading_offset:
            command = compute_turn_command(settings, heading_error + limit.heading_offset)
        return ControlOutput(command._replace(linear=limit.speed), limit.stop_reason)

    def _locate_target(
        self,
        settings: ControllerSettings,
        observation: TargetObservation,
        history: TargetMotionHistory,
    ) -> ControlTarget | None:
        """Transform the pose, or else the bearing, to the base's frame."""
        measurement = observation.pose or observation.bearing
        if measurement is None:
            return None
        base_frame, optical_frame = settings.base_frame, observation.optical_frame
        # A stamp with a constant offset would select the wrong transform, so use the current one.
        stamp = None if observation.latency_allowance else measurement.stamp
        base_from_camera = self._camera_mount.lookup_pose(base_frame, optical_frame, stamp)
        self.is_camera_in_tf = self._camera_mount.is_in_tf(base_frame, optical_frame)
        camera_position = _get_xy(base_from_camera.translation)

        if not isinstance(measurement, TargetPose):
            direction = base_from_camera.rotation @ measurement.direction
            return ControlTarget(_get_xy(direction), camera_position, range_error=None)
        if is_same_frame(measurement.frame_id, optical_frame):
            position = base_from_camera.transform_point(measurement.position)
        else:
            position = transform_target(self._transforms, base_frame, measurement)
        radial_speed = self._estimate_radial_speed(settings, observation, measurement, history)
        return ControlTarget(
            _get_xy(position), camera_position, observation.range_error, radial_speed
        )

    def _estimate_radial_speed(
        self,
        settings: ControllerSettings,
        observation: TargetObservation,
        pose: TargetPose,
        history: TargetMotionHistory,
    ) -> float:
        """Return the speed in m/s at which the target moves away in the fixed frame, or 0."""
        self.uses_target_velocity = False
        is_precise = observation.range_error <= _MAX_FEEDFORWARD_RANGE_ERROR
        if not settings.fixed_frame or observation.latency_allowance or not is_precise:
            return 0.0
        try:
            position = transform_target(self._transforms, settings.fixed_frame, pose)
        except TransformError:
            return 0.0
        self.uses_target_velocity = True
        fixed_from_base = self._transforms.lookup_transform(
            settings.fixed_frame, settings.base_frame, pose.stamp
        )
        history.add_base_pose(observation.capture_time, fixed_from_base)
        position_filter = history.add_position(pose.stamp, position, observation.range_std)
        offset_xy = (position - fixed_from_base.translation)[:2]
        target_distance = max(np.hypot(*offset_xy), _MIN_TARGET_DISTANCE)
        return float(position_filter.velocity[:2] @ offset_xy / target_distance)


def _get_xy(vector: np.ndarray) -> tuple[float, float]:
    x, y, _ = vector.tolist()
    return x, y
