"""The tracker and a follower in real time, with a streaming camera and a `follow_target` client."""

import math
import signal
import threading
import time
from pathlib import Path

from follower_harness import FollowerClient
from rgbd_harness import RgbdTrackerClient, capture_rgbd
from ros_harness import get_header_stamp, wait_until

# isort: split
from geometry_msgs.msg import Twist
from rclpy.action import ActionClient

from lcrst_tracker.action import FollowTarget
from lcrst_tracker.camera.camera_model import CameraModel
from lcrst_tracker.io.messages.tracks import roi_to_msg
from lcrst_tracker.pipeline.roi import Roi
from lcrst_tracker.ros.types import get_message_class
from lcrst_tracker.simulation.textures import make_object_texture
from testbed.robot import Billboard, MobileBase, RgbdCamera

EXAMPLE_PATH = Path(__file__).parents[2] / "examples" / "follow_target.py"
CAMERA_MODEL = CameraModel.from_fov(256, 192, math.radians(70))
FRAME_PERIOD = 0.05  # seconds
LEFT_TARGET = Billboard(make_object_texture(0), 3.0, 0.8)
RIGHT_TARGET = Billboard(make_object_texture(5), 3.0, -0.8)
LEFT_RANGE = math.hypot(LEFT_TARGET.x, LEFT_TARGET.y)
_COMMAND_TIMEOUT = 0.5  # seconds after which the simulated base stops by itself
_CHECKED_COMMAND_COUNT = 15


class SentGoal:
    """A goal that the server has accepted, and its feedback so far."""

    def __init__(self, harness, action_client, goal):
        self._harness = harness
        self.feedback = []
        goal_future = harness.call_in_executor(
            lambda: action_client.send_goal_async(
                goal, lambda message: self.feedback.append(message.feedback)
            )
        )
        self._handle = wait_until(goal_future.result, "the goal to be accepted")
        self._result_future = harness.call_in_executor(self._handle.get_result_async)

    @property
    def has_ended(self):
        return self._result_future.done()

    def request_cancel(self):
        self._harness.call_in_executor(self._handle.cancel_goal_async)

    def wait_for_result(self):
        return wait_until(self._result_future.result, "the goal to end").result

    def wait_for_feedback(self, state):
        """Return the first feedback with this `state`."""
        matches = wait_until(lambda: [item for item in self.feedback if item.state == state])
        return matches[0]


class ActionScene:
    """A camera on `base` sees `billboards`, which a test can replace at any time.

    Args:
        executable: the follower to start with `parameters`, or None.
        is_mobile: `base` executes the commands on `cmd_vel`. Otherwise it is stationary.
    """

    def __init__(self, harness, executable="follow_controller", is_mobile=False, **parameters):
        self.base = MobileBase()
        self.billboards = [LEFT_TARGET, RIGHT_TARGET]
        self.commands = harness.record_topic(Twist, "cmd_vel")
        # Before the server starts, because a goal can be lost until that has matched the client.
        self._action_client = harness.call_in_executor(
            lambda: ActionClient(harness.node, FollowTarget, "follow_target")
        )
        if not is_mobile:
            parameters = {"timeout": 5} | parameters  # a loaded machine must not cause a stop
        self.follower = executable and FollowerClient(harness, executable, **parameters)
        self._harness = harness
        self._is_mobile = is_mobile
        self._rgbd = RgbdTrackerClient(harness)
        self.tracker = self._rgbd.tracker
        self._camera = RgbdCamera(CAMERA_MODEL)
        self._goals = []
        self._is_camera_paused = False
        self._camera_lock = threading.Lock()
        self._last_frame = None
        first_frame, _ = self._capture_scene()
        self._rgbd.calibrate_camera(CAMERA_MODEL, first_frame)
        wait_until(self._action_client.server_is_ready, "the follow_target server")

        stop_event = threading.Event()
        camera_thread = threading.Thread(target=self._stream_camera, args=[stop_event])
        camera_thread.start()
        harness.callback(camera_thread.join)
        harness.callback(stop_event.set)

    def get_box(self, billboard):
        return self._camera.project_billboard(self.base, billboard)

    def start_target(self, billboard, target_id, follow=False):
        roi = Roi(self.get_box(billboard), target_id)
        assert self.tracker.start_tracking(roi, follow=follow).success

    def send_goal(self, billboard=None, **fields):
        """Send a goal with these `fields`, and with the ROI of `billboard` if that is given."""
        if billboard:
            fields["roi"] = roi_to_msg(get_message_class, Roi(self.get_box(billboard)))
        goal = SentGoal(self._harness, self._action_client, FollowTarget.Goal(**fields))
        self._goals.append(goal)
        return goal

    def wait_for_motion(self, billboard):
        """Wait for a new command that advances and turns to the side that `billboard` is on."""
        self.commands.wait_for_next_message(
            lambda command: command.linear.x > 0 and command.angular.z * billboard.y > 0
        )

    def wait_for_advance(self, distance=0.05):
        """Wait until the mobile base has driven `distance` meters further."""
        start_x = self.base.x
        wait_until(lambda: self.base.x > start_x + distance, "the base to advance")

    def assert_robot_stays_stopped(self, start_index=None):
        """Check the commands from `start_index` until 15 more have arrived.

        By default, the check starts after one command that may already be in transit.
        """
        if start_index is None:
            start_index = len(self.commands) + 1
        end_index = len(self.commands) + 1 + _CHECKED_COMMAND_COUNT
        wait_until(lambda: len(self.commands) > end_index, "more commands")
        assert all(command == Twist() for command in self.commands[start_index:])

    def reset_scene(self):
        """End every goal and target, and restore the billboards, for the next test."""
        for goal in self._goals:
            if not goal.has_ended:
                goal.request_cancel()
                goal.wait_for_result()
        self._goals.clear()
        self.billboards = [LEFT_TARGET, RIGHT_TARGET]
        self.tracker.stop_tracking()
        self.commands.wait_for_next_message(lambda command: command == Twist())
        self.base = MobileBase()
        # The second image is captured after the billboards and the base were restored.
        for _ in range(2):
            self.tracker.tracks.wait_for_next_message(lambda message: not message.tracks)

    def suspend_tracker(self):
        """Send SIGSTOP, with no image in transit.

        If only the writer's side drops the connection, Fast DDS may never resume a topic that was
        interrupted within a fragmented message.
        """
        with self._camera_lock:
            self._is_camera_paused = True
        stamp = self._last_frame.stamp
        self.tracker.tracks.wait_for_message(lambda message: get_header_stamp(message) == stamp)
        self.tracker.process.send_signal(signal.SIGSTOP)

    def resume_tracker(self):
        self.tracker.process.send_signal(signal.SIGCONT)
        wait_until(self.tracker.image_publisher.get_subscription_count, "the tracker's return")
        self.tracker.get_lifecycle_state()
        self._is_camera_paused = False

    def abandon_goals(self):
        """Call this after their server was killed, so that `reset_scene` awaits no result."""
        self._goals.clear()

    def _move_base(self):
        commands = self.commands
        is_fresh = commands and time.monotonic() - commands.receive_times[-1] < _COMMAND_TIMEOUT
        command = commands[-1] if is_fresh else Twist()
        self.base.apply_command(command.linear.x, command.angular.z, FRAME_PERIOD)

    def _capture_scene(self):
        return capture_rgbd(self._camera, self.base, self.billboards, time.time_ns())

    def _stream_camera(self, stop_event):
        while not stop_event.wait(FRAME_PERIOD):
            if self._is_mobile:
                self._move_base()
            frame, depth_mm = self._capture_scene()
            with self._camera_lock:
                if not self._is_camera_paused:
                    self._rgbd.publish_depth(depth_mm, frame.stamp)
                    self.tracker.publish_image(frame)
                    self._last_frame = frame
