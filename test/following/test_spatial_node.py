"""The tracker node's 3D detections, TF, markers, pose, bearing and heartbeat."""

from rgbd_harness import SECOND, RgbdTrackerClient, capture_rgbd, get_stamp, get_xyz
from ros_harness import wait_until

# isort: split
import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticStatus
from geometry_msgs.msg import PointStamped
from rclpy.qos import ReliabilityPolicy
from tf2_msgs.msg import TFMessage
from visualization_msgs.msg import Marker, MarkerArray

from lcrst_tracker.camera.camera_model import CameraModel
from lcrst_tracker.pipeline.roi import Roi
from lcrst_tracker.simulation.textures import make_object_texture
from testbed.robot import Billboard, MobileBase, RgbdCamera

CAMERA_MODEL = CameraModel.from_fov(320, 240, np.radians(70))
LEFT_TARGET = Billboard(make_object_texture(0), 2.0, 0.5)
RIGHT_TARGET = Billboard(make_object_texture(1), 3.0, -0.8)
LEFT_POSITION, RIGHT_POSITION = (-0.5, 0.0, 2.0), (0.8, 0.0, 3.0)  # in the optical frame
FRAME_PERIOD_NS = 33_000_000


class StaticScene:
    """A stationary camera that sees two stationary targets."""

    def __init__(self):
        self._camera = RgbdCamera(CAMERA_MODEL)
        self._stamp = SECOND
        self.left_box = self._camera.project_billboard(MobileBase(), LEFT_TARGET)
        self.right_box = self._camera.project_billboard(MobileBase(), RIGHT_TARGET)

    def capture_rgbd(self, billboards=(LEFT_TARGET, RIGHT_TARGET)):
        self._stamp += FRAME_PERIOD_NS
        return capture_rgbd(self._camera, MobileBase(), billboards, self._stamp)

    def capture_frame(self):
        frame, _ = self.capture_rgbd()
        return frame


@pytest.fixture
def scene():
    return StaticScene()


def start_both_targets(harness, scene):
    """Return a client of a tracker that has a range for both targets, and follows neither."""
    rgbd = RgbdTrackerClient(harness)
    rgbd.calibrate_camera(CAMERA_MODEL, scene.capture_frame())
    rgbd.tracker.start_tracking(Roi(scene.left_box, "left", "toy"), Roi(scene.right_box, "right"))
    rgbd.wait_for_range(*scene.capture_rgbd())
    return rgbd


def test_every_target_has_3d_outputs_and_none_is_followed_by_default(harness, scene):
    bearings = harness.record_topic(PointStamped, "/lcrst_tracker/target_bearing")
    marker_arrays = harness.record_topic(MarkerArray, "/lcrst_tracker/markers")
    tf_messages = harness.record_topic(TFMessage, "/tf")
    rgbd = start_both_targets(harness, scene)
    frame, depth_mm = scene.capture_rgbd()
    rgbd.publish_and_wait(frame, depth_mm)

    def is_current(message):
        return get_stamp(message) == frame.stamp

    left, right = rgbd.detections_3d.wait_for_message(is_current).detections
    assert (left.id, left.results[0].hypothesis.class_id, right.id) == ("left", "toy", "right")
    assert get_xyz(left.bbox.center.position) == pytest.approx(LEFT_POSITION, abs=0.03)
    assert get_xyz(right.bbox.center.position) == pytest.approx(RIGHT_POSITION, abs=0.04)
    assert get_xyz(right.bbox.size) == pytest.approx((0.5, 0.5, 0.5), abs=0.05)
    assert np.linalg.eigvalsh(left.results[0].pose.covariance.reshape(6, 6)).min() > 0

    tf_message = tf_messages.wait_for_message(lambda message: is_current(message.transforms[0]))
    left_tf, right_tf = tf_message.transforms
    assert (left_tf.header.frame_id, right_tf.child_frame_id) == ("camera", "lcrst_tracker/right")
    assert get_xyz(left_tf.transform.translation) == get_xyz(left.bbox.center.position)

    markers = marker_arrays.wait_for_message(lambda message: is_current(message.markers[0])).markers
    assert (markers[0].action, markers[0].ns) == (Marker.DELETEALL, "")
    cube_poses = [marker.pose for marker in markers if marker.type == Marker.CUBE]
    assert cube_poses == [left.bbox.center, right.bbox.center]

    rgbd.visibility.wait_for_next_message()
    assert not rgbd.poses
    assert not bearings
    assert not any(message.data for message in rgbd.visibility)


def test_followed_target_has_a_pose_and_a_bearing_only_while_visible(harness, scene):
    bearings = harness.record_topic(PointStamped, "/lcrst_tracker/target_bearing")
    rgbd = start_both_targets(harness, scene)
    assert rgbd.tracker.set_parameter("follow_id", "left").successful
    frame, depth_mm = scene.capture_rgbd()
    rgbd.publish_and_wait(frame, depth_mm)

    pose, bearing = rgbd.poses.wait_for_message(), bearings.wait_for_message()
    assert (get_stamp(pose), pose.header.frame_id) == (frame.stamp, "camera")
    assert bearing.header == pose.header
    assert get_xyz(pose.pose.position) == pytest.approx(LEFT_POSITION, abs=0.03)
    expected_direction = LEFT_POSITION / np.linalg.norm(LEFT_POSITION)
    assert get_xyz(bearing.point) == pytest.approx(expected_direction, abs=0.01)
    rgbd.visibility.wait_for_message(lambda message: message.data)
    for topic in (rgbd.poses.topic, bearings.topic):
        (publisher,) = harness.node.get_publishers_info_by_topic(topic)
        assert publisher.qos_profile.reliability == ReliabilityPolicy.RELIABLE

    for _ in range(5):
        rgbd.publish_and_wait(*scene.capture_rgbd([RIGHT_TARGET]))
    rgbd.visibility.wait_for_next_message(lambda message: not message.data)
    assert (len(rgbd.poses), len(bearings)) == (1, 1)
    wait_until(
        lambda: rgbd.publish_and_wait(*scene.capture_rgbd()) and len(rgbd.poses) > 1,
        "a pose after the target's return",
    )


def test_depth_at_half_the_rate_and_two_frames_late_always_gives_a_pose(harness, scene):
    rgbd = start_both_targets(harness, scene)
    assert rgbd.tracker.set_parameter("follow_id", "left").successful
    captures = [scene.capture_rgbd() for _ in range(22)]
    for index, (frame, _) in enumerate(captures):
        rgbd.tracker.publish_and_wait(frame)
        if index >= 2 and index % 2 == 0:
            earlier_frame, depth_mm = captures[index - 2]
            stamp = earlier_frame.stamp
            rgbd.publish_depth(depth_mm, stamp)
            pose = rgbd.poses.wait_for_message(lambda pose, stamp=stamp: get_stamp(pose) == stamp)
            assert get_xyz(pose.pose.position) == pytest.approx(LEFT_POSITION, abs=0.03)


def test_diagnostics_name_each_missing_input_until_depth_gives_a_pose(harness, scene):
    rgbd = RgbdTrackerClient(harness, depth_transport="compressedDepth")
    tracker = rgbd.tracker

    def publish_frame(depth_frame_id=None):
        frame, depth_mm = scene.capture_rgbd()
        if depth_frame_id:
            rgbd.publish_depth(depth_mm, frame.stamp, depth_frame_id)
        tracker.publish_and_wait(frame)

    def assert_warning(*phrases):
        report = tracker.wait_for_status(
            "geometry", lambda message, _: all(phrase in message for phrase in phrases)
        )
        assert report.level == DiagnosticStatus.WARN

    def is_range_from_depth():
        publish_frame("camera")
        return rgbd.poses[-1].pose.position.z < 3

    publish_frame()
    tracker.start_tracking(scene.left_box, follow=True)
    publish_frame()
    assert_warning("/camera_info", "horizontal_fov is not set")
    assert "radians" in tracker.set_parameter("horizontal_fov", 1.2).reason
    assert tracker.set_parameter("horizontal_fov", 70).successful
    publish_frame("infrared")
    assert_warning("not registered", "'infrared'")
    assert not rgbd.poses

    assert tracker.set_parameter("optical_frame", "optical").successful
    tracker.start_tracking(Roi(scene.left_box, real_height=2 * LEFT_TARGET.height), follow=True)
    publish_frame()
    pose = rgbd.poses.wait_for_message()
    assert pose.pose.position.z == pytest.approx(2 * LEFT_TARGET.x, rel=0.05)
    assert pose.header.frame_id == "optical"
    wait_until(is_range_from_depth, "depth to replace real_height")
    assert get_xyz(rgbd.poses[-1].pose.position) == pytest.approx(LEFT_POSITION, abs=0.03)


def test_heartbeat_turns_false_without_images_while_ros_time_is_paused(harness, scene):
    rgbd = RgbdTrackerClient(harness, use_sim_time=True, visible_timeout=0.2)
    tracker = rgbd.tracker
    tracker.publish_and_wait(scene.capture_frame())
    tracker.start_tracking(scene.left_box, follow=True)

    def publish_frame_and_wait_for_timeout():
        start_index = len(rgbd.visibility)
        tracker.publish_and_wait(scene.capture_frame())
        rgbd.visibility.wait_for_message(lambda message: message.data, start_index)
        wait_until(lambda: not rgbd.visibility[-1].data, "visible_timeout")

    publish_frame_and_wait_for_timeout()
    assert not rgbd.visibility.wait_for_next_message().data
    log = tracker.process.read_log()
    assert "is visible" in log
    assert "is not visible: no image for" in log
    for _ in range(4):
        publish_frame_and_wait_for_timeout()
    tracker.wait_for_status("following", lambda message, _: "visible_timeout" in message)
