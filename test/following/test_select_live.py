"""`lcrst select` and follow.launch.py, with a real window and the real node."""

import shutil

from ros_harness import DEFAULT_TIMEOUT, TrackerNodeClient, get_executable_path, wait_until

# isort: split
import cv2
import numpy as np
import pytest
from geometry_msgs.msg import Twist

from lcrst_tracker.camera.frame import Frame
from lcrst_tracker.core.box import Box
from lcrst_tracker.io.messages.tracks import track_from_msg
from lcrst_tracker.simulation.sprites import Scene, Sprite, interpolate_keyframes
from lcrst_tracker.simulation.textures import make_object_texture, make_room_texture

WINDOW_TITLE = "lcrst select"
LAST_INDEX = 20
FIRST_BOX, LAST_BOX = Box(100, 90, 50, 50), Box(125, 100, 50, 50)
# The corners of `FIRST_BOX` on the screen: the window shows the image at twice its size.
DRAG_START, DRAG_END = (200, 180), (300, 280)


class MovingTargetCamera:
    """Publishes to `tracker` the frames of a target that moves from `FIRST_BOX` to `LAST_BOX`."""

    def __init__(self, tracker):
        self._tracker = tracker
        self._rng = np.random.default_rng(0)
        path = interpolate_keyframes({0: FIRST_BOX, LAST_INDEX: LAST_BOX})
        sprites = [Sprite(make_object_texture(0), path)]
        self._scene = Scene(make_room_texture(0, (320, 240)), sprites, LAST_INDEX + 1)

    def publish_frame(self, index):
        """Publish frame `index` with the current time as its stamp, and return the tracks."""
        image = self._scene[index].frame.image
        # Without new noise, a repeated frame would be classified as a frozen stream.
        image = cv2.add(image, self._rng.integers(4, size=image.shape, dtype=np.uint8))
        stamp = self._tracker.harness.node.get_clock().now().nanoseconds
        message = self._tracker.publish_and_wait(Frame.from_image(image, stamp, "camera"))
        return [track_from_msg(track) for track in message.tracks]


def wait_for_window(screen, camera):
    def is_first_frame_shown():
        camera.publish_frame(0)
        return screen.is_window_shown(WINDOW_TITLE)

    wait_until(is_first_frame_shown, "the window")
    screen.focus_window(WINDOW_TITLE)


def launch_following(harness, screen, *arguments):
    pytest.importorskip("launch_ros")
    if not shutil.which("ros2"):
        pytest.skip("needs the ros2 command")
    command = ["ros2", "launch", "lcrst_tracker", "follow.launch.py", "namespace:=/robot"]
    command += ["horizontal_fov:=70", "real_height:=0.5", "timeout:=10", *arguments]
    return TrackerNodeClient(harness, harness.start_process(*command, **screen.env), "/robot")


def test_slow_drag_starts_the_target_in_the_frame_where_the_drag_began(harness, screen):
    tracker = harness.start_tracker(
        namespace="/front", image_transport="compressed", history_seconds=0, use_sim_time=True
    )
    camera = MovingTargetCamera(tracker)
    arguments = ["select", "--node", tracker.name, "--follow", "--label", "toy"]
    process = harness.start_process(get_executable_path("lcrst"), *arguments, **screen.env)
    wait_for_window(screen, camera)

    screen.press_mouse(*DRAG_START)
    for index in range(LAST_INDEX + 1):  # the target moves, and the node discards the first frame
        camera.publish_frame(index)
    screen.release_mouse(*DRAG_END)
    (track,) = wait_until(
        lambda: [track for track in camera.publish_frame(LAST_INDEX) if track.estimate.seen],
        "the target",
    )
    assert (track.label, track.followed) == ("toy", True)
    assert track.estimate.box.iou(LAST_BOX) > 0.8 > 2 * FIRST_BOX.iou(LAST_BOX)

    screen.press_key("s")
    wait_until(lambda: not camera.publish_frame(LAST_INDEX), "the target to end")
    screen.press_key("q")
    assert process.wait(DEFAULT_TIMEOUT) == 0


def test_launch_starts_no_follower_without_drive(harness, screen):
    tracker = launch_following(harness, screen, "select:=false")
    assert tracker.process.read_log().count("process started") == 1


def test_launch_with_drive_moves_the_robot_after_one_drag(harness, screen):
    commands = harness.record_topic(Twist, "/robot/cmd_vel")
    tracker = launch_following(
        harness, screen, "drive:=cmd_vel", "max_speed:=0.25", "require_obstacle_sensor:=false"
    )
    camera = MovingTargetCamera(tracker)
    wait_for_window(screen, camera)
    assert commands.wait_for_next_message() == Twist()

    screen.drag_mouse(*DRAG_START, *DRAG_END)
    wait_until(
        lambda: camera.publish_frame(0) and commands[-1].linear.x == 0.25, "the robot to move"
    )
    assert commands[-1].angular.z > 0
