"""The tracker and the controller in a closed loop, while TF or the clock jumps."""

from closed_loop import ControllerLoop
from rgbd_harness import SECOND, capture_rgbd, get_stamp, get_xyz
from tf_harness import RobotTfPublisher

# isort: split
import math

import numpy as np
import pytest
from nav_msgs.msg import Odometry

from lcrst_tracker.camera.camera_model import CameraModel
from lcrst_tracker.io.messages.tracks import track_from_msg
from lcrst_tracker.simulation.textures import make_object_texture
from testbed.robot import Billboard, MobileBase, RgbdCamera

STEP_DURATION = 0.05
CAMERA_MODEL = CameraModel.from_fov(320, 240, np.radians(75))
MAX_SPEED = 0.8  # m/s
FOLLOW_DISTANCE = 1.0  # meters
TWIN_OFFSET = 1.1  # meters; at the jump, the twin is 0.25 rad from the target
STEPS_BEFORE_JUMP = 20
MAX_DROPPED_FRAME_COUNT = 2  # that it takes to confirm that the stamps have stepped back


class JumpingRobot:
    """A base whose odometry has an error, and the target that it follows.

    Attributes:
        odometry_error: (x, y, yaw) of the room in odom.
        is_on_target: for each frame that was tracked, whether the box is on the target.
    """

    def __init__(self, harness, target, has_twins=False):
        self.base, self.target = MobileBase(), target
        self.odometry_error = 0.0, 0.0, 0.0
        self.commands, self.is_on_target = [], []
        self.odometry = harness.record_topic(Odometry, "lcrst_tracker/target_odometry")
        self._twin_offsets = (-TWIN_OFFSET, TWIN_OFFSET) if has_twins else ()
        self._camera = RgbdCamera(CAMERA_MODEL)
        self._tf = RobotTfPublisher(harness)
        self.loop = ControllerLoop(
            harness, STEP_DURATION, {"target_frame": "odom"}, max_speed=MAX_SPEED
        )
        self._tf.publish_initial_odometry(self.base, self.loop.clock.now)
        target_box = self._camera.project_billboard(self.base, target)
        self.loop.rgbd.follow_only(CAMERA_MODEL, *self._capture_images(), target_box)

    @property
    def distance(self):
        return np.hypot(*self.base.to_optical_xz(self.target.x, self.target.y))

    def run_steps(self, count, target_speed=0.0, may_drop_frames=False):
        rgbd = self.loop.rgbd
        for _ in range(count):
            self.target = self.target._replace(x=self.target.x + target_speed * STEP_DURATION)
            self._publish_odometry()
            if may_drop_frames:
                rgbd.publish_in_any_order(*self._capture_images())
            else:
                (track,) = rgbd.publish_and_wait(*self._capture_images())
                estimate = track_from_msg(track).estimate
                true_box = self._camera.project_billboard(self.base, self.target)
                self.is_on_target.append(estimate.seen and estimate.box.iou(true_box) > 0.5)
            command = self.loop.run_step()
            self.commands.append((command.linear.x, command.angular.z))
            self.base.apply_command(*self.commands[-1], STEP_DURATION)

    def step_clock_back(self, seconds, resets_base):
        """As a simulator does, publish the new time before any data that has it."""
        self.run_steps(1, may_drop_frames=True)  # lets the client record the latest stamp
        if resets_base:
            self.base = MobileBase()
        self.loop.clock.now -= round(seconds * SECOND)
        self.loop.run_step()
        self.run_steps(MAX_DROPPED_FRAME_COUNT + 1, may_drop_frames=True)

    def get_target_speeds(self, start_index=0):
        twists = (message.twist.twist for message in self.odometry[start_index:])
        return np.array([np.linalg.norm(get_xyz(twist.linear)) for twist in twists])

    def assert_arrival(self):
        for _ in range(250):
            if self.distance < FOLLOW_DISTANCE + 0.15:
                break
            self.run_steps(1)
        assert all(self.is_on_target)
        assert self.distance == pytest.approx(FOLLOW_DISTANCE, abs=0.15)

    def _capture_images(self):
        twins = [self.target._replace(y=offset) for offset in self._twin_offsets]
        return capture_rgbd(self._camera, self.base, [self.target, *twins], self.loop.clock.now)

    def _publish_odometry(self):
        base, (x, y, yaw) = self.base, self.odometry_error
        cos, sin = math.cos(yaw), math.sin(yaw)
        reported_base = MobileBase(
            x + cos * base.x - sin * base.y, y + sin * base.x + cos * base.y, base.heading + yaw
        )
        self._tf.publish_odometry(reported_base, self.loop.clock.now)


def make_target(x):
    return Billboard(make_object_texture(0), x, 0.0)


def test_yaw_jump_does_not_turn_the_robot_to_a_twin(harness):
    robot = JumpingRobot(harness, make_target(4.9), has_twins=True)
    robot.run_steps(STEPS_BEFORE_JUMP)
    robot.odometry_error = 0.0, 0.0, 0.25
    robot.run_steps(20)
    linear_speeds, angular_speeds = np.transpose(robot.commands[STEPS_BEFORE_JUMP:])
    robot.assert_arrival()

    max_target_speed = robot.get_target_speeds().max()
    print(f"\nyaw jump: {robot.base.y:.2f} m aside, target speed up to {max_target_speed:.2f} m/s")
    assert abs(robot.base.y) < 0.1
    assert max_target_speed < 0.2
    assert linear_speeds == pytest.approx(MAX_SPEED, abs=0.05)
    assert np.abs(angular_speeds).max() < 0.1
    robot.loop.rgbd.tracker.wait_for_status(
        "geometry", lambda _, values: values.get("TF or clock jumps") == "1"
    )


@pytest.mark.parametrize("jump", [2.5, -2.5, 0.3])
def test_position_jump_does_not_change_the_speed_behind_a_walking_target(harness, jump):
    robot, target_speed = JumpingRobot(harness, make_target(1.3)), 0.5
    robot.run_steps(3 * STEPS_BEFORE_JUMP, target_speed)
    command_index, odometry_index = len(robot.commands), len(robot.odometry)
    robot.odometry_error = jump, 0.0, 0.0
    robot.run_steps(20, target_speed)

    linear_speeds, _ = np.transpose(robot.commands[command_index:])
    target_speeds = robot.get_target_speeds(odometry_index)
    print(
        f"\n{jump} m jump: commands {linear_speeds.min():.2f} to {linear_speeds.max():.2f} m/s, "
        f"target {target_speeds.min():.2f} to {target_speeds.max():.2f} m/s"
    )
    assert linear_speeds == pytest.approx(target_speed, abs=0.1)
    assert target_speeds == pytest.approx(target_speed, abs=0.1)
    assert len(target_speeds) >= 19
    robot.assert_arrival()


@pytest.mark.parametrize(
    ("step_seconds", "is_reset"),
    [(0.33, False), (3.03, False), (99.0, True)],
    ids=["small step", "large step", "simulator reset"],
)
def test_robot_arrives_after_the_clock_steps_back(harness, step_seconds, is_reset):
    robot = JumpingRobot(harness, make_target(3.5))
    robot.run_steps(2 * STEPS_BEFORE_JUMP)
    robot.step_clock_back(step_seconds, is_reset)

    start_stamp, odometry_index = robot.loop.clock.now, len(robot.odometry)
    robot.run_steps(10)
    assert robot.commands[-1][0] > 0.3
    robot.assert_arrival()
    max_target_speed = robot.get_target_speeds().max()
    print(f"\nclock step of {step_seconds} s: target speed up to {max_target_speed:.2f} m/s")
    assert start_stamp in map(get_stamp, robot.odometry[odometry_index:])
    assert max_target_speed < 0.2
