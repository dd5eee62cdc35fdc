"""The tracker and the controller on obstacle courses over DDS, with default obstacle settings."""

import array
import math

from closed_loop import ControllerLoop
from follower_harness import FollowerClient, ScriptedTarget
from rgbd_harness import CAMERA_FRAME
from ros_harness import wait_until

# isort: split
import numpy as np
import pytest
from geometry_msgs.msg import Twist
from obstacle_scenarios import COURSES, TARGET_X, CourseRun, has_arrived
from rclpy.qos import qos_profile_sensor_data
from scenario_selection import RUN_ALL_SCENARIOS
from sensor_msgs.msg import LaserScan
from std_srvs.srv import Trigger

from lcrst_tracker.camera.camera_model import CameraModel
from lcrst_tracker.camera.frame import Frame
from lcrst_tracker.io.messages.header import make_header_msg
from lcrst_tracker.pipeline.roi import Roi
from lcrst_tracker.ros.types import get_message_class
from lcrst_tracker.simulation.textures import make_object_texture
from testbed.obstacles import (
    Cuboid,
    SimulatedDepthCamera,
    SimulatedScanner,
    make_camera_mount,
    make_crate,
)
from testbed.robot import Billboard, MobileBase, RgbdCamera

STEP_DURATION = 1 / 15  # seconds
MAX_STEP_COUNT = 200
CAMERA_MODEL = CameraModel.from_fov(320, 180, math.radians(69))
TARGET = Billboard(make_object_texture(0), TARGET_X, 0.0)
TARGET_CUBOID = Cuboid(TARGET_X + 0.1, 0.0, 0.2, 0.5, top=0.85)


def make_scan_msg(scan, stamp):
    return LaserScan(
        header=make_header_msg(get_message_class, stamp, "laser"),
        angle_min=scan.angle_min,
        angle_increment=scan.angle_increment,
        range_min=scan.range_min,
        range_max=scan.range_max,
        ranges=array.array("f", scan.ranges),
    )


class CourseLoop:
    """A base with a color camera and one obstacle sensor, "depth" or "scan".

    The obstacles are only in that sensor's data, so losing the target cannot stop the base.
    """

    def __init__(self, harness, sensor_name, has_tf=False):
        self.base = MobileBase()
        self.is_sensor_silent = False
        self._tf = None
        if has_tf:
            from tf_harness import RobotTfPublisher  # skips without tf2_ros

            self._tf = RobotTfPublisher(harness)
        self._loop = loop = ControllerLoop(harness, STEP_DURATION, require_obstacle_sensor=True)
        self.controller = loop.controller
        self._color_camera = RgbdCamera(CAMERA_MODEL)
        self._depth_camera = SimulatedDepthCamera(CAMERA_MODEL, make_camera_mount())
        self._scanner = SimulatedScanner()
        self._scan_publisher = None
        if sensor_name == "scan":
            self._scan_publisher = harness.create_publisher(
                LaserScan, "scan", qos_profile_sensor_data
            )
        if self._tf:
            self._tf.publish_initial_odometry(self.base, loop.clock.now)
        loop.rgbd.calibrate_camera(CAMERA_MODEL, self._capture_frame())
        box = self._color_camera.project_billboard(self.base, TARGET)
        real_height = TARGET.height if self._scan_publisher else 0.0
        roi = Roi(box, real_height=real_height)
        assert loop.rgbd.tracker.start_tracking(roi, follow=True).success
        # A range from the target's height has an error, which the controller adds to `distance`.
        if self._scan_publisher:
            assert self.controller.set_parameter("distance", 0.8)

    def run_step(self, cuboids):
        loop, cuboids, depth_mm = self._loop, [*cuboids, TARGET_CUBOID], None
        if self._tf:
            self._tf.publish_odometry(self.base, loop.clock.now)
        if self._scan_publisher is None:
            depth_mm = self._depth_camera.render_depth(self.base, cuboids)
        elif not self.is_sensor_silent:
            scan = self._scanner.render_scan(self.base, cuboids)
            self._scan_publisher.publish(make_scan_msg(scan, loop.clock.now))
        loop.rgbd.publish_and_wait(self._capture_frame(), depth_mm)
        loop.drive_base(self.base)

    def run_until(self, predicate, cuboids=()):
        for _ in range(MAX_STEP_COUNT):
            self.run_step(cuboids)
            if predicate(self.base):
                return
        pytest.fail(f"the condition was not met; the base is {self.base}")

    def _capture_frame(self):
        image, _ = self._color_camera.render_images(self.base, [TARGET])
        return Frame.from_image(image, self._loop.clock.now, CAMERA_FRAME)


COURSE_CASES = [(name, sensor, False) for sensor in ("depth", "scan") for name in COURSES]
TF_COURSE_NAMES = list(COURSES) if RUN_ALL_SCENARIOS else ["crate"]
COURSE_CASES += [(name, "depth", True) for name in TF_COURSE_NAMES]


@pytest.mark.parametrize(("course_name", "sensor_name", "has_tf"), COURSE_CASES)
def test_base_keeps_clear_and_arrives(harness, course_name, sensor_name, has_tf):
    loop, course = CourseLoop(harness, sensor_name, has_tf), COURSES[course_name]
    run = CourseRun(course, STEP_DURATION)
    for _ in range(MAX_STEP_COUNT):
        run.update_obstacles(loop.base)
        loop.run_step(run.cuboids)
        if has_arrived(loop.base):
            break
    print(
        f"\n{course_name}, {sensor_name}, TF {has_tf}: clearance {run.clearance:.2f} m, "
        f"top speed {run.top_speed:.2f} m/s, x {loop.base.x:.2f} m"
    )
    run.assert_success(loop.base)
    assert ("an obstacle is in the path" in loop.controller.process.read_log()) == run.is_removed


def test_silent_scanner_stops_the_base_until_it_returns(harness):
    loop = CourseLoop(harness, "scan")
    loop.run_until(lambda base: base.linear_speed > 1.1)
    loop.is_sensor_silent, fault_x = True, loop.base.x
    loop.run_until(lambda base: base.linear_speed == 0)
    assert loop.base.x - fault_x < 1.0
    loop.controller.wait_for_status(lambda status: "/scan is silent" in status.message)
    loop.is_sensor_silent = False
    loop.run_until(has_arrived)


def test_crate_under_the_view_is_remembered_until_the_service_clears_it(harness):
    loop = CourseLoop(harness, "depth")
    clear_obstacles = harness.create_service_caller(Trigger, "follow_controller/clear_obstacles")
    loop.run_until(lambda base: base.linear_speed > 1.1)
    # It appears too near for the base to stop while it is still in view.
    crate = make_crate(loop.base.x + 1.4, height=0.22)
    loop.run_until(lambda base: base.linear_speed == 0, crate)
    stop_x = loop.base.x
    for _ in range(30):
        loop.run_step(crate)
    assert loop.base.x == stop_x
    loop.controller.wait_for_status(lambda status: "call clear_obstacles" in status.message)
    assert wait_until(lambda: clear_obstacles(timeout=1.0), "the service").success
    loop.run_until(has_arrived)


def test_controller_only_turns_without_an_obstacle_sensor(harness):
    commands = harness.record_topic(Twist, "cmd_vel")
    controller = FollowerClient(
        harness, "follow_controller", timeout=5, require_obstacle_sensor=True
    )
    ScriptedTarget(harness)
    controller.wait_for_status(lambda status: "require_obstacle_sensor:=false" in status.message)
    commands.wait_for_message(lambda command: command.angular.z > 0)
    assert not np.any([command.linear.x for command in commands])
    assert controller.set_parameter("require_obstacle_sensor", False)
    commands.wait_for_next_message(lambda command: command.linear.x > 0)
