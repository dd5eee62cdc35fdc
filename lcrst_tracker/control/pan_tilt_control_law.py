"""The control law that keeps the target centered in the image of a pan-tilt head.

Pan is counterclockwise about z, and tilt is then about y, so a positive tilt looks down (REP 103).
With both at zero the camera is level and looks along x. `pan_reversed` and `tilt_reversed` convert
between these angles and the joints' positions.

Joint states are matched to images by stamp, so all times here are seconds on the ROS clock.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ..camera.rigid_transform import BODY_FROM_OPTICAL
from .head_guards import STALL_TIMEOUT, FrozenCameraDetector, JointStallDetector
from .head_target_estimator import BearingSample, HeadTargetEstimator
from .joint_history import JointHistory, JointPositions
from .motion_guard import CAMERA_FROZEN
from .observation import TargetBearing, TargetObservation
from .settings import PanTiltSettings
from .stop_reason import StopCause, StopReason

COMMAND_HORIZON = 0.1  # seconds from each command until the joints should reach its positions
_MAX_JOINT_POSITION = 1e4  # radians; a larger magnitude is a driver's error value
_JOINT_HISTORY_MARGIN = 2.0  # seconds of joint states before the oldest fresh stamp


class PanTiltOutput(NamedTuple):
    command: JointPositions | None  # for `COMMAND_HORIZON` from now; None: send nothing
    # Why the head is not following. Commands continue while it ignores them, so that it can resume.
    stop_reason: StopReason | None


class PanTiltControlLaw:
    """Validates the inputs, and commands the target's predicted angles. Arrays are (pan, tilt)."""

    def __init__(
        self, joint_state_topic: str = "joint_states", command_topic: str = "joint_trajectory"
    ) -> None:
        """The topic names are for the stop reasons."""
        self._joint_state_topic = joint_state_topic
        self._command_topic = command_topic
        self._joints = JointHistory()
        self._estimator = HeadTargetEstimator(self._joints)
        self._frozen_camera_detector = FrozenCameraDetector(self._joints)
        self._stall_detector = JointStallDetector()
        self._joint_state_rejection: StopReason | None = None  # of the latest joint state
        self._ros_time = -math.inf  # of the latest call
        self._target_id = ""
        self._bearing_stamp: int | None = None
        self._static_target_angles: np.ndarray | None = None  # set while the image repeats

    @property
    def capture_offset(self) -> float:
        """The estimated seconds from an image's stamp to its exposure."""
        return self._estimator.capture_offset

    def reset_motion_guard(self) -> None:
        """Allow one more movement on a static image."""
        self._frozen_camera_detector.reset()

    def add_joint_state(
        self, settings: PanTiltSettings, time: float, positions: JointPositions, ros_time: float
    ) -> None:
        """Record the `positions` that are stamped `time` and arrive at `ros_time`, if valid."""
        self._update_time(ros_time)
        if not all(abs(position) <= _MAX_JOINT_POSITION for position in positions):
            self._joint_state_rejection = StopReason(
                StopCause.JOINT_STATES_INVALID,
                f"{self._joint_state_topic} has invalid positions: {settings.pan_joint} is "
                f"{positions.pan:g} and {settings.tilt_joint} is {positions.tilt:g}",
            )
        elif not abs(ros_time - time) <= settings.timeout:
            self._joint_state_rejection = StopReason(
                StopCause.JOINT_STATES_STALE,
                f"{self._joint_state_topic} is stamped {time:.1f} s at ROS time {ros_time:.1f} s, "
                f"and timeout is {settings.timeout:g} s. Check its stamps and use_sim_time",
            )
        else:
            self._joint_state_rejection = None
            duration = settings.timeout + settings.max_stamp_offset + _JOINT_HISTORY_MARGIN
            self._joints.add_sample(time, positions, duration)

    def run_step(
        self, settings: PanTiltSettings, observation: TargetObservation, ros_time: float
    ) -> PanTiltOutput:
        """Return the command at `ros_time`, within `max_rate` and the joint limits."""
        self._update_time(ros_time)
        if ros_time - self._joints.latest_time > settings.timeout:
            self._estimator.clear_bearings()
            self._bearing_stamp = None
            return self._stop_head(self._explain_missing_joint_state(settings))
        bearing = observation.bearing
        if bearing is None:
            return self._stop_head(observation.stop_reason)
        if not 0 < math.hypot(*bearing.direction) < math.inf:
            text = f"target_bearing is not a direction: {bearing.direction}"
            return self._stop_head(StopReason(StopCause.POSE_NOT_FINITE, text))

        if observation.target_id != self._target_id:
            self._target_id = observation.target_id
            self._clear_target()
        if bearing.stamp != self._bearing_stamp:
            self._add_bearing(settings, bearing, observation.is_image_static)
        if self._frozen_camera_detector.is_frozen:
            return self._stop_head(CAMERA_FROZEN)
        angles = self._static_target_angles
        if angles is None:
            self._estimator.update_capture_offset(settings)
            angles = self._estimator.predict_angles(settings, ros_time + COMMAND_HORIZON)
        return self._command_joints(settings, angles)

    def _update_time(self, ros_time: float) -> None:
        """A step back of the clock, as in a simulator's reset, invalidates all histories."""
        if ros_time < self._ros_time:
            self._joints.clear()
            self._clear_target()
        self._ros_time = ros_time

    def _clear_target(self) -> None:
        self._estimator.clear_bearings()
        self._frozen_camera_detector.reset()
        self._bearing_stamp = None

    def _add_bearing(
        self, settings: PanTiltSettings, bearing: TargetBearing, is_image_static: bool
    ) -> None:
        self._bearing_stamp = bearing.stamp
        direction = np.divide(bearing.direction, math.hypot(*bearing.direction))
        stamp = bearing.stamp * 1e-9
        sample = BearingSample(
            stamp, max(self._ros_time, stamp), BODY_FROM_OPTICAL.transform_point(direction)
        )
        detector = self._frozen_camera_detector
        if detector.is_frozen:
            self._estimator.clear_bearings()
        is_repeated = detector.classify_bearing(sample, is_image_static)
        self._estimator.add_bearing(settings, sample._replace(is_repeated=is_repeated))
        if not is_repeated:
            self._static_target_angles = None
        elif self._static_target_angles is None and detector.original:
            # A repeated image is no new measurement, so it cannot move the goal.
            self._static_target_angles = self._estimator.compute_angles(settings, detector.original)

    def _command_joints(self, settings: PanTiltSettings, angles: np.ndarray) -> PanTiltOutput:
        limits = (settings.min_pan, settings.min_tilt), (settings.max_pan, settings.max_tilt)
        goals = np.clip(angles, *limits)
        positions = self._joints.interpolate_positions(self._joints.latest_time)
        max_change = settings.max_rate * COMMAND_HORIZON
        command = np.clip(np.clip(goals, positions - max_change, positions + max_change), *limits)

        is_stalled = self._stall_detector.find_stalled_joints(
            self._ros_time, positions, goals, settings.max_rate
        )
        stop_reason = None
        if is_stalled.any():
            joint_names = np.array([settings.pan_joint, settings.tilt_joint])
            stop_reason = StopReason(
                StopCause.COMMAND_NOT_EXECUTED,
                f"the commands on {self._command_topic} have not moved "
                f"{' or '.join(joint_names[is_stalled])} for {STALL_TIMEOUT:g} s. Check that the "
                "joint controller is active, and allow_partial_joints_goal if it has more joints",
            )
        return PanTiltOutput(JointPositions(*command.tolist()), stop_reason)

    def _stop_head(self, reason: StopReason | None) -> PanTiltOutput:
        self._stall_detector.reset()
        return PanTiltOutput(None, reason)

    def _explain_missing_joint_state(self, settings: PanTiltSettings) -> StopReason:
        return self._joint_state_rejection or StopReason(
            StopCause.JOINT_STATES_STALE,
            f"{self._joint_state_topic} has no positions of {settings.pan_joint} and "
            f"{settings.tilt_joint} newer than timeout ({settings.timeout:g} s)",
        )
