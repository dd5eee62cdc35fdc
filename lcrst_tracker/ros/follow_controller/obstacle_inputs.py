"""The obstacle guard's subscriptions, its `clear_obstacles` service and its diagnostic values."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import LaserScan, PointCloud2
from std_srvs.srv import Trigger

from ...control.obstacles.guard import ObstacleGuard
from ...control.obstacles.sensors import ObstacleSensor, SensorHeader
from ...control.settings import ControllerSettings
from ...core.errors import InputError
from ...io.messages.header import stamp_to_nanoseconds
from ...io.messages.obstacles import depth_grid_from_msg, scan_from_msg
from ..follower.mobile_base_node import MobileBaseFollowerNode

_SCAN_TOPIC = "scan"


class ObstacleInputs:
    """Creates `guard`, and passes it the tracker's depth points and the scans."""

    def __init__(
        self,
        node: MobileBaseFollowerNode[ControllerSettings],
        get_control_time: Callable[[], float],
        compute_age: Callable[[int], float],
    ) -> None:
        self._node = node
        self._get_control_time = get_control_time
        self._compute_age = compute_age
        depth_topic = f"{node.tracker_name}/depth_points"
        self.guard = ObstacleGuard(
            node.transforms,
            node.resolve_topic_name(depth_topic),
            node.resolve_topic_name(_SCAN_TOPIC),
        )
        node.create_subscription(PointCloud2, depth_topic, self._on_depth_points, 1)
        # Best effort is compatible with every driver.
        scan_qos = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
        node.create_subscription(LaserScan, _SCAN_TOPIC, self._on_scan, scan_qos)
        node.create_service(Trigger, "~/clear_obstacles", self._on_clear_obstacles)

    def get_diagnostic_values(self) -> dict[str, str]:
        depth_sensor, scan_sensor = self.guard.depth_sensor, self.guard.scan_sensor
        topics = [sensor.topic for sensor in self.guard.used_sensors]
        values = {"obstacle sensors": ", ".join(topics) or "none"}
        if depth_sensor.is_used:
            plane = depth_sensor.floor_estimator.measured_plane
            values["floor"] = "not seen"
            if plane:
                tilt = math.degrees(math.acos(min(plane.normal[2], 1.0)))
                origin = "the base" if depth_sensor.is_in_tf else "the camera"
                values["floor"] = (
                    f"{plane.offset:.2f} m below {origin}, which is tilted by {tilt:.0f} degrees"
                )
        if scan_sensor.is_used:
            assumed_pose = "assumed to be at the base's origin and to face forward"
            values["scanner"] = "pose from TF" if scan_sensor.is_in_tf else assumed_pose
        return values

    def _on_depth_points(self, message: PointCloud2) -> None:
        self._add_message(self.guard.depth_sensor, message, depth_grid_from_msg)

    def _on_scan(self, message: LaserScan) -> None:
        self._add_message(self.guard.scan_sensor, message, scan_from_msg)

    def _add_message(
        self, sensor: ObstacleSensor, message: Any, convert_message: Callable[[Any], Any]
    ) -> None:
        try:
            data = convert_message(message)
        except InputError as error:
            sensor.reject_message(str(error))
            return
        stamp = stamp_to_nanoseconds(message.header.stamp)
        header = SensorHeader(
            stamp, message.header.frame_id, self._get_control_time(), self._compute_age(stamp)
        )
        sensor.add_measurement(self._node.settings, header, data)

    def _on_clear_obstacles(
        self, request: Trigger.Request, response: Trigger.Response
    ) -> Trigger.Response:
        self.guard.reset()
        response.success = True
        response.message = "cleared the remembered obstacles, the floor and the list of sensors"
        self._node.get_logger().info(response.message)
        return response
