"""Real Nav2 on its loopback simulator. Importing this skips where either is missing."""

import math
import time

from ros_harness import wait_until

# isort: split
import cv2
import numpy as np
import pytest
import yaml
from ament_index_python import (
    get_package_prefix,
    get_package_share_path,
    get_packages_with_prefixes,
)
from geometry_msgs.msg import PoseWithCovarianceStamped
from lifecycle_msgs.srv import GetState
from tf2_msgs.msg import TFMessage

from lcrst_tracker.io.messages.header import stamp_to_nanoseconds
from testbed.robot import MobileBase

_REQUIRED_PACKAGES = {
    "nav2_behaviors",
    "nav2_bt_navigator",
    "nav2_controller",
    "nav2_lifecycle_manager",
    "nav2_loopback_sim",
    "nav2_map_server",
    "nav2_navfn_planner",
    "nav2_planner",
    "nav2_regulated_pure_pursuit_controller",
}
if _missing_packages := sorted(_REQUIRED_PACKAGES - get_packages_with_prefixes().keys()):
    pytest.skip(f"needs Nav2; missing: {', '.join(_missing_packages)}", allow_module_level=True)

EXAMPLE_CONFIG_PATH = get_package_share_path("lcrst_tracker") / "config" / "nav2_example.yaml"
_MAP_RESOLUTION = 0.05  # meters
_MAP_ORIGIN, _MAP_SIZE = (-2.0, -4.0), (10.0, 8.0)  # meters
_STARTUP_TIMEOUT = 180.0  # seconds
_STATE_POLL_INTERVAL = 0.2  # seconds

# Lower rates and longer timeouts than the example's, for a loaded machine with two cores.
_TEST_PARAMETERS = {
    "bt_navigator": {
        "bt_loop_duration": 50,
        "default_server_timeout": 2000,
        "default_cancel_timeout": 2000,
        "wait_for_service_timeout": 20000,
        "transform_tolerance": 1.0,
    },
    "controller_server": {
        "controller_frequency": 10.0,
        "costmap_update_timeout": 5.0,
        "FollowPath.transform_tolerance": 1.0,
        "enable_stamped_cmd_vel": True,
    },
    "planner_server": {"costmap_update_timeout": 5.0},
    "behavior_server": {"transform_tolerance": 1.0, "enable_stamped_cmd_vel": True},
    "global_costmap/global_costmap": {"transform_tolerance": 1.0},
    "local_costmap/local_costmap": {"transform_tolerance": 1.0},
    "lifecycle_manager_navigation": {"bond_timeout": 0.0},  # a test suspends bt_navigator
    "lifecycle_manager_map": {"node_names": ["map_server"], "autostart": True, "bond_timeout": 0.0},
    "loopback_simulator": {
        "base_frame_id": "base_link",
        "scan_frame_id": "base_link",
        "enable_stamped_cmd_vel": True,
        "update_duration": 0.05,
        "publish_clock": False,
        "scan_publish_dur": 0.25,
        "scan_range_max": 4.0,
        "scan_angle_increment": 0.07,
        "autostart_node": True,  # it is a lifecycle node after Kilted
    },
}


def write_map(directory, obstacles):
    """Write a walled room with round `obstacles`, each (x, y, radius). Return the YAML's path."""
    column_count, row_count = (round(length / _MAP_RESOLUTION) for length in _MAP_SIZE)
    y, x = (np.mgrid[:row_count, :column_count] + 0.5) * _MAP_RESOLUTION
    is_free = np.pad(np.ones((row_count - 2, column_count - 2), bool), 1)
    origin_x, origin_y = _MAP_ORIGIN
    for center_x, center_y, radius in obstacles:
        is_free &= np.hypot(x + origin_x - center_x, y + origin_y - center_y) > radius
    cv2.imwrite(str(directory / "map.pgm"), np.flipud(is_free).astype(np.uint8) * 255)
    metadata = {
        "image": "map.pgm",
        "resolution": _MAP_RESOLUTION,
        "origin": [origin_x, origin_y, 0.0],
        "negate": 0,
        "occupied_thresh": 0.65,
        "free_thresh": 0.2,
    }
    path = directory / "map.yaml"
    path.write_text(yaml.safe_dump(metadata))
    return path


class Nav2Stack:
    """Starts Nav2 with the example configuration, and returns when it is active.

    Attributes:
        trajectory: the (stamp, `MobileBase`) of each of the simulator's steps, in the `map` frame.
    """

    def __init__(self, harness, obstacles):
        self.trajectory = []
        self._harness = harness
        self._map_from_odom = None
        self._has_odometry = False
        self._parameter_path = harness.directory / "nav2_test_parameters.yaml"
        sections = {name: {"ros__parameters": values} for name, values in _TEST_PARAMETERS.items()}
        self._parameter_path.write_text(yaml.safe_dump(sections))
        harness.node.create_subscription(TFMessage, "/tf", self._on_tf, 100)

        map_path = write_map(harness.directory, obstacles)
        self._start_node("nav2_map_server", "map_server", "-p", f"yaml_filename:={map_path}")
        self.start_lifecycle_manager("lifecycle_manager_map")
        self._start_node("nav2_planner", "planner_server")
        self._start_node("nav2_controller", "controller_server")
        self._start_node("nav2_behaviors", "behavior_server")
        self.navigator_process = self._start_node("nav2_bt_navigator", "bt_navigator")
        self.wait_until_active("map_server")  # the simulator requests the map only once
        self._start_node("nav2_loopback_sim", "loopback_simulator")
        self._pose_publisher = harness.create_publisher(PoseWithCovarianceStamped, "initialpose")
        # It looks up the scanner's frame only while it waits for the initial pose.
        wait_until(lambda: self._has_odometry, "the simulator's TF")
        self.set_base_pose(0.0, 0.0)
        self.start_lifecycle_manager("lifecycle_manager_navigation")
        self.wait_until_active("bt_navigator")

    @property
    def base(self):
        _, base = self.trajectory[-1]
        return base

    def start_lifecycle_manager(self, name):
        self._start_node("nav2_lifecycle_manager", "lifecycle_manager", "-r", f"__node:={name}")

    def wait_until_active(self, node_name):
        get_state = self._harness.create_service_caller(GetState, f"{node_name}/get_state")

        def is_active():
            time.sleep(_STATE_POLL_INTERVAL)
            response = get_state(timeout=2.0)
            return response and response.current_state.label == "active"

        wait_until(is_active, f"{node_name} to be active", _STARTUP_TIMEOUT)

    def set_base_pose(self, x, y):
        """Move the base to (x, y), facing along the x axis. This changes only `map` to `odom`."""
        message = PoseWithCovarianceStamped()
        message.header.frame_id = "map"
        message.pose.pose.position.x, message.pose.pose.position.y = x, y
        self._pose_publisher.publish(message)

        def has_moved():
            base = self.trajectory and self.base
            return base and math.hypot(base.x - x, base.y - y, base.heading) < 0.01

        wait_until(has_moved, "the simulator to apply the pose")

    def _start_node(self, package, executable, *ros_arguments):
        return self._harness.start_process(
            f"{get_package_prefix(package)}/lib/{package}/{executable}",
            "--ros-args",
            *("--params-file", EXAMPLE_CONFIG_PATH, "--params-file", self._parameter_path),
            *ros_arguments,
        )

    def _on_tf(self, message):
        for transform in message.transforms:
            if transform.child_frame_id == "odom":
                self._map_from_odom = _to_planar_pose(transform.transform)
            elif transform.child_frame_id == "base_link":
                self._has_odometry = True
                if self._map_from_odom:
                    self._add_base_pose(transform)

    def _add_base_pose(self, transform):
        odom_position, odom_rotation = self._map_from_odom
        position, rotation = _to_planar_pose(transform.transform)
        position = odom_position + odom_rotation * position
        base = MobileBase(position.real, position.imag, float(np.angle(odom_rotation * rotation)))
        self.trajectory.append((stamp_to_nanoseconds(transform.header.stamp), base))


def _to_planar_pose(transform):
    """Return the position and the rotation as complex numbers."""
    translation, quaternion = transform.translation, transform.rotation
    return complex(translation.x, translation.y), complex(quaternion.w, quaternion.z) ** 2
