"""Limits the forward speed so that the base can stop before any obstacle in its path."""

from __future__ import annotations

import cmath
import math
from typing import NamedTuple

import numpy as np

from ..command_history import VelocityCommand
from ..settings import ControllerSettings
from ..stop_reason import StopCause, StopReason
from ..transforms import TransformSource
from .memory import MAX_VIEW_MARGIN
from .odometry import BaseMotionEstimator, PlanarPose
from .sensor_view import MAX_OBSTACLE_RANGE, ObstaclePoints
from .sensors import DepthSensor, ObstacleSensor, ScanSensor
from .swept_path import CLEARANCE, PathContacts, compute_safe_speed, find_contacts

_MIN_SPEED = 0.05  # m/s; a lower limit stops the base
_MIN_RESUME_SPEED = 0.2  # m/s; the limit from which a blocked base moves again
_ARC_SPEED_FRACTIONS = (1.0, 0.85, 0.7, 0.5, 0.25)  # tried in turn; each gives another arc
# Meters of extra distance from an obstacle at which the base waits. A scanner sees a person's
# shins, but not the feet.
_WAITING_DISTANCE = 0.2
_MAX_POINT_SPACING = 0.15  # meters; a remembered point is still seen if a measured one is nearer
_VIEW_MARGIN = 1.5 * MAX_VIEW_MARGIN  # radians by which a blocking obstacle is kept in view
_VIEW_TEST_DISTANCES = np.arange(0, 2.0, 0.08)  # meters of travel
_MAX_TESTED_ANCHOR_COUNT = 24
# Radians by which a waiting base turns away from its target, which stays in any camera's view.
_MAX_HEADING_OFFSET = 0.35
_MAX_INSPECTED_DISTANCE = 0.6  # meters of travel to an obstacle that the base turns to


class SpeedLimit(NamedTuple):
    speed: float  # m/s
    stop_reason: StopReason | None = None  # set if the base must not advance
    heading_offset: float = 0.0  # radians from the target's direction that the base should face


class ObstacleGuard:
    """Combines a depth camera and a scanner. The footprint is a circle, so turning is always safe.

    In every control step, call `process_measurements`, then `limit_speed` if the base is to
    advance, and then `record_command`.
    """

    def __init__(
        self, transforms: TransformSource, depth_topic: str = "depth", scan_topic: str = "scan"
    ) -> None:
        self.depth_sensor = DepthSensor(depth_topic, transforms)
        self.scan_sensor = ScanSensor(scan_topic, transforms)
        self._transforms = transforms
        self._motion = BaseMotionEstimator()
        self._is_blocked = False

    @property
    def used_sensors(self) -> list[ObstacleSensor]:
        sensors: list[ObstacleSensor] = [self.depth_sensor, self.scan_sensor]
        return [sensor for sensor in sensors if sensor.is_used]

    def reset(self) -> None:
        """Forget the obstacles, the floor, and which sensors have been used."""
        self.depth_sensor = DepthSensor(self.depth_sensor.topic, self._transforms)
        self.scan_sensor = ScanSensor(self.scan_sensor.topic, self._transforms)

    def process_measurements(self, settings: ControllerSettings) -> None:
        for sensor in self.used_sensors:
            sensor.process_measurement(settings, self._motion)

    def record_command(
        self, settings: ControllerSettings, command: VelocityCommand, now: float
    ) -> None:
        self._motion.add_command(command, now, settings.max_deceleration)

    def limit_speed(
        self,
        settings: ControllerSettings,
        command: VelocityCommand,
        target_heading: float,
        remaining_distance: float,
        now: float,
    ) -> SpeedLimit:
        """Return the highest safe forward speed up to that of `command`, at its angular speed.

        Args:
            target_heading: radians counterclockwise from the base's x axis to the target.
            remaining_distance: meters that the base would advance if nothing were in its way.
        """
        sensors = self.used_sensors
        if not sensors:
            if settings.require_obstacle_sensor:
                return SpeedLimit(0.0, self._describe_missing_sensors())
            return SpeedLimit(command.linear)
        for sensor in sensors:
            if fault := sensor.find_fault(settings, now):
                return SpeedLimit(0.0, fault)

        pose = self._motion.get_pose(now)
        positions = self._get_positions(pose)
        # The straight path is checked too, because the turn ends when the base faces the target.
        contacts = find_contacts(positions, 0.0, settings.robot_radius)
        sensed_distance = MAX_OBSTACLE_RANGE - settings.robot_radius - CLEARANCE
        waiting_distance = self._compute_waiting_distance(contacts, remaining_distance, pose)
        free_distance = min(contacts.free_distance, sensed_distance, waiting_distance)
        limit = compute_safe_speed(
            free_distance, contacts.passage_distance, settings.max_deceleration
        )

        min_speed = _MIN_RESUME_SPEED if self._is_blocked else _MIN_SPEED
        self._is_blocked = limit < min_speed and len(contacts.indices) > 0
        if self._is_blocked:
            target_pose = pose.compose(PlanarPose(direction=cmath.rect(1.0, target_heading)))
            return SpeedLimit(
                0.0,
                self._describe_obstacle(contacts.nearest_index, pose),
                self._compute_heading_offset(settings, target_pose),
            )
        command = command._replace(linear=min(command.linear, limit))
        return SpeedLimit(_limit_speed_on_arc(settings, positions, command))

    def _get_positions(self, pose: PlanarPose) -> np.ndarray:
        """Return the points of all `used_sensors`, in their order, relative to `pose`."""
        return pose.to_child(np.concatenate([each.memory.positions for each in self.used_sensors]))

    def _find_sensor(self, index: int) -> tuple[ObstacleSensor, int]:
        """Convert an `index` of `_get_positions` to a sensor and an index of its memory."""
        for sensor in self.used_sensors:
            if index < len(sensor.memory.positions):
                break
            index -= len(sensor.memory.positions)
        return sensor, index

    def _compute_heading_offset(self, settings: ControllerSettings, pose: PlanarPose) -> float:
        """Return the turn that shows an obstacle beside the view, such as a person who has crossed.

        Args:
            pose: the base's, if it faced the target. The result then does not change as it turns.
        """
        contacts = find_contacts(self._get_positions(pose), 0.0, settings.robot_radius)
        if contacts.free_distance > _MAX_INSPECTED_DISTANCE:
            return 0.0
        sensor, index = self._find_sensor(contacts.nearest_index)
        anchor = sensor.memory.anchors.select(np.array([index]))
        anchor = anchor._replace(positions=pose.to_child(anchor.positions))
        bearing = cmath.phase(anchor.positions[0])
        is_beside_path = abs(bearing) > _MAX_HEADING_OFFSET
        if not is_beside_path or not sensor.view or sensor.view.is_in_view(anchor, MAX_VIEW_MARGIN):
            return 0.0
        return math.copysign(_MAX_HEADING_OFFSET, bearing)

    def _compute_waiting_distance(
        self, contacts: PathContacts, remaining_distance: float, pose: PlanarPose
    ) -> float:
        """Return the meters to where the base waits for what keeps it from its target, or inf."""
        if contacts.free_distance >= remaining_distance:
            return math.inf
        distance = contacts.free_distance - _WAITING_DISTANCE
        indices = contacts.indices[contacts.distances < remaining_distance]
        for sensor in self.used_sensors:
            point_count = len(sensor.memory.positions)
            sensor_indices = indices[indices < point_count]
            distance = min(distance, _compute_visible_travel(sensor, sensor_indices, pose))
            indices = indices[indices >= point_count] - point_count
        return distance

    def _describe_missing_sensors(self) -> StopReason:
        return StopReason(
            StopCause.OBSTACLE_SENSOR_MISSING,
            f"no obstacle sensor: nothing has arrived on {self.depth_sensor.topic} or "
            f"{self.scan_sensor.topic}, so the robot only turns. Give the tracker a registered "
            "depth image, remap scan, or set require_obstacle_sensor:=false",
        )

    def _describe_obstacle(self, index: int, pose: PlanarPose) -> StopReason:
        sensor, index = self._find_sensor(index)
        local_position = complex(sensor.memory.positions[index])
        position = pose.to_child(local_position)
        text = (
            f"an obstacle is in the path, {position.real:.2f} m ahead and "
            f"{abs(position.imag):.2f} m to the {'left' if position.imag > 0 else 'right'}, "
            f"from {sensor.topic}"
        )
        assert sensor.view is not None  # `find_fault` has found none
        offsets = sensor.view.obstacles.positions - sensor.view_pose.to_child(local_position)
        if (np.abs(offsets) < _MAX_POINT_SPACING).any():
            return StopReason(StopCause.OBSTACLE_IN_PATH, text)
        text += ". It is remembered, but not seen now; if it has gone, call clear_obstacles"
        return StopReason(StopCause.OBSTACLE_OUT_OF_VIEW, text)


def _compute_visible_travel(sensor: ObstacleSensor, indices: np.ndarray, pose: PlanarPose) -> float:
    """Return the meters of straight travel after which one of these obstacles leaves the view.

    The base waits there, because only a sensor that still sees an obstacle can see it go.
    """
    if sensor.view is None or not len(indices):
        return math.inf
    anchors = sensor.memory.anchors.select(indices[:: 1 + len(indices) // _MAX_TESTED_ANCHOR_COUNT])
    positions = pose.to_child(anchors.positions) - _VIEW_TEST_DISTANCES[:, None]
    future_anchors = ObstaclePoints(positions, np.broadcast_to(anchors.z, positions.shape))
    is_in_view = sensor.view.is_in_view(future_anchors, _VIEW_MARGIN)
    last_visible_distances = (is_in_view * _VIEW_TEST_DISTANCES[:, None]).max(axis=0)
    return float(last_visible_distances[~is_in_view[-1]].min(initial=math.inf))


def _limit_speed_on_arc(
    settings: ControllerSettings, positions: np.ndarray, command: VelocityCommand
) -> float:
    if not (command.linear and command.angular and len(positions)):
        return command.linear
    nearest_contact = float(np.abs(positions).min()) - settings.robot_radius - CLEARANCE
    if command.linear <= compute_safe_speed(nearest_contact, math.inf, settings.max_deceleration):
        return command.linear  # no arc is shorter than the straight line
    for fraction in _ARC_SPEED_FRACTIONS:
        speed = fraction * command.linear
        contacts = find_contacts(positions, command.angular / speed, settings.robot_radius)
        limit = compute_safe_speed(
            contacts.free_distance, contacts.passage_distance, settings.max_deceleration
        )
        if speed <= limit:
            return speed
    return 0.0  # the base turns in place until the path is straight
