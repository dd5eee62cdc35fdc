"""`follow.launch.py drive:=nav2` in a closed loop with real Nav2 and a rendered RGB-D camera."""

import copy
import math
import os
import re
import signal
import threading

from nav2_stack import EXAMPLE_CONFIG_PATH, Nav2Stack

# isort: split
from action_harness import CAMERA_MODEL, SentGoal
from follower_harness import FollowerClient
from nav2_harness import OperatorClient
from rgbd_harness import capture_rgbd, make_camera_info_msg, make_depth_msg
from ros_harness import TrackerNodeClient, wait_until
from tf_harness import RobotTfPublisher

# isort: split
from action_msgs.msg import GoalStatus, GoalStatusArray
from geometry_msgs.msg import TwistStamped
from nav2_msgs.srv import ClearEntireCostmap, ManageLifecycleNodes
from rclpy.action import ActionClient
from rclpy.qos import qos_profile_action_status_default
from sensor_msgs.msg import CameraInfo, Image

from lcrst_tracker.action import FollowTarget
from lcrst_tracker.io.messages.tracks import roi_to_msg
from lcrst_tracker.pipeline.roi import Roi
from lcrst_tracker.ros.types import get_message_class
from lcrst_tracker.simulation.textures import make_object_texture
from testbed.robot import Billboard, RgbdCamera

_FRAME_PERIOD = 0.08  # seconds
_REST_STEP_COUNT = 30  # of the simulator: more than the period of Nav2's replanning
_TARGET_TEXTURE = make_object_texture(0)
_ACTIVE_STATUSES = (
    GoalStatus.STATUS_ACCEPTED,
    GoalStatus.STATUS_EXECUTING,
    GoalStatus.STATUS_CANCELING,
)


def _connect_to_follower(harness, launch_process):
    """Return the client of a `nav2_follower` that `launch_process` has already started."""
    launched_harness = copy.copy(harness)
    launched_harness.start_node = lambda *_, **__: launch_process
    return FollowerClient(launched_harness, "nav2_follower")


class Nav2Scene:
    """The camera sees the target at `target_position`, in `map`, unless that is None."""

    def __init__(self, harness, obstacles):
        self.target_position = None
        self.commands = harness.record_topic(TwistStamped, "cmd_vel")
        self._harness = harness
        self._statuses = {
            name: harness.record_topic(
                GoalStatusArray, f"{name}/_action/status", qos_profile_action_status_default
            )
            for name in ("navigate_to_pose", "spin", "backup")
        }
        self._camera = RgbdCamera(CAMERA_MODEL)
        self._camera_tf = RobotTfPublisher(harness)
        self.nav2 = Nav2Stack(harness, obstacles)
        self.operator = OperatorClient(harness)
        self._costmap_clearers = [
            harness.create_service_caller(ClearEntireCostmap, f"{name}/clear_entirely_{name}")
            for name in ("global_costmap", "local_costmap")
        ]

        launch_process = harness.start_process(
            *("ros2", "launch", "lcrst_tracker", "follow.launch.py", "drive:=nav2"),
            *("select:=false", "timeout:=2.0", f"params_file:={EXAMPLE_CONFIG_PATH}"),
        )
        self.follower = _connect_to_follower(harness, launch_process)
        self.tracker = TrackerNodeClient(harness, launch_process)
        self._launch_process = launch_process
        self.initial_lifecycle_state = self.tracker.get_lifecycle_state()
        self._manage_tracker = harness.create_service_caller(
            ManageLifecycleNodes, "lifecycle_manager_tracker/manage_nodes"
        )
        self.nav2.start_lifecycle_manager("lifecycle_manager_tracker")
        self.nav2.wait_until_active("lcrst_tracker")
        self._action_client = harness.call_in_executor(
            lambda: ActionClient(harness.node, FollowTarget, "follow_target")
        )
        harness.callback(harness.call_in_executor, self._action_client.destroy)

        stop_event = threading.Event()
        camera_thread = threading.Thread(target=self._stream_camera, args=[stop_event])
        camera_thread.start()
        harness.callback(camera_thread.join)
        harness.callback(stop_event.set)
        self.follower.wait_for_tracker()

    @property
    def base(self):
        return self.nav2.base

    def reset_scene(self, base_position, target_position, on_loss="stop"):
        """End all motion, and move the base, which then faces along the x axis, and the target."""
        self.tracker.stop_tracking()
        self.wait_until_idle()
        assert self.follower.set_parameter("on_loss", on_loss)
        self.nav2.set_base_pose(*base_position)
        self.target_position = target_position
        self.wait_until_at_rest()
        for clear_costmap in self._costmap_clearers:
            clear_costmap()  # the local one is in `odom`, so the jump has invalidated it
        self.wait_until_at_rest()
        del self.nav2.trajectory[:-1]
        self.commands.clear()

    def kill_follower(self):
        if self.follower.process is self._launch_process:
            pattern = r"nav2_follower-\d+\]: process started with pid \[(\d+)\]"
            (process_id,) = re.findall(pattern, self._launch_process.read_log())
            os.kill(int(process_id), signal.SIGKILL)
        else:
            self.follower.process.kill()

    def start_follower(self):
        """Start a successor of a follower that has exited."""
        self.follower = FollowerClient(self._harness, "nav2_follower", timeout=2.0)
        self.follower.wait_for_callbacks()

    def manage_tracker(self, command):
        """Send a `ManageLifecycleNodes` command to the tracker's lifecycle manager."""
        assert self._manage_tracker(command=command).success

    def is_navigator_discovered(self):
        return self._harness.node.count_publishers("navigate_to_pose/_action/status") > 0

    def select_target(self):
        """Start following as the selection window does."""
        assert self.tracker.start_tracking(self._get_target_box(), follow=True).success

    def send_follow_goal(self, **fields):
        """Send a `follow_target` goal, with the target's ROI unless `fields` has an `id`."""
        if "id" not in fields:
            fields["roi"] = roi_to_msg(get_message_class, Roi(self._get_target_box()))
        wait_until(self._action_client.server_is_ready, "the follow_target server")
        return SentGoal(self._harness, self._action_client, FollowTarget.Goal(**fields))

    def get_distance(self, position):
        return math.dist((self.base.x, self.base.y), position)

    def get_goal_statuses(self, action_name="navigate_to_pose"):
        messages = self._statuses[action_name]
        return [goal.status for goal in messages[-1].status_list] if messages else []

    def has_active_goal(self):
        return any(status in _ACTIVE_STATUSES for status in self.get_goal_statuses())

    def wait_until_idle(self):
        wait_until(lambda: not self.has_active_goal(), "Nav2's goal to end")
        self.wait_until_at_rest()

    def wait_until_at_rest(self):
        trajectory = self.nav2.trajectory
        start_index = len(trajectory)

        def is_at_rest():
            recent_poses = [base for _, base in trajectory[start_index:][-_REST_STEP_COUNT:]]
            return recent_poses.count(self.base) == _REST_STEP_COUNT

        wait_until(is_at_rest, "the base to rest")

    def _make_billboards(self):
        position = self.target_position
        return [Billboard(_TARGET_TEXTURE, *position, height=0.6)] if position else []

    def _get_target_box(self):
        (billboard,) = self._make_billboards()
        return self._camera.project_billboard(self.base, billboard)

    def _stream_camera(self, stop_event):
        info_publisher = self._harness.create_publisher(CameraInfo, "camera_info")
        depth_publisher = self._harness.create_publisher(Image, "depth")
        previous_stamp = 0
        while not stop_event.wait(_FRAME_PERIOD):
            stamp, base = self.nav2.trajectory[-1]
            if stamp == previous_stamp:
                continue
            previous_stamp = stamp
            frame, depth_mm = capture_rgbd(self._camera, base, self._make_billboards(), stamp)
            info_publisher.publish(make_camera_info_msg(CAMERA_MODEL, frame.frame_id))
            depth_publisher.publish(make_depth_msg(depth_mm, stamp, frame.frame_id))
            self.tracker.publish_image(frame)
