"""The tracker node's outputs in `target_frame`, with the real tf2_ros."""

from rgbd_harness import SECOND, RgbdTrackerClient, capture_rgbd, get_stamp, get_xyz
from tf_harness import RobotTfPublisher

# isort: split
import numpy as np
import pytest
from nav_msgs.msg import Odometry

from lcrst_tracker.camera.camera_model import CameraModel
from lcrst_tracker.simulation.textures import make_object_texture
from testbed.robot import CAMERA_HEIGHT, Billboard, MobileBase, RgbdCamera, TiltedRgbdCamera
from testbed.textures import make_person_texture

STEP_DURATION = 0.05
START_STAMP = 100 * SECOND
CAMERA_MODEL = CameraModel.from_fov(320, 240, np.radians(75))


def compute_stamp(step_index):
    return START_STAMP + step_index * round(STEP_DURATION * SECOND)


def start_following(rgbd, tf, camera, base, target, has_depth=True):
    tf.publish_initial_odometry(base, START_STAMP)
    frame, depth_mm = capture_rgbd(camera, base, [target], START_STAMP)
    box = camera.project_billboard(base, target)
    rgbd.follow_only(CAMERA_MODEL, frame, depth_mm if has_depth else None, box)


def compute_max_distance(points, reference):
    return max(np.linalg.norm(np.subtract(get_xyz(point), reference)) for point in points)


def test_stationary_target_stays_fixed_in_odom_while_a_tilted_camera_moves(harness):
    tilt, base = np.radians(20), MobileBase(-1.0, 0.5, 0.2)
    camera = TiltedRgbdCamera(CAMERA_MODEL, tilt)
    target = Billboard(make_object_texture(0), 2.5, 1.0, elevation=-0.35)
    odometry = harness.record_topic(Odometry, "lcrst_tracker/target_odometry")
    tf, rgbd = RobotTfPublisher(harness, tilt=tilt), RgbdTrackerClient(harness, target_frame="odom")
    start_following(rgbd, tf, camera, base, target)
    for index in range(1, 101):
        base.apply_command(0.45, 0.6 * np.cos(index * STEP_DURATION * 2), STEP_DURATION)
        stamp = compute_stamp(index)
        frame, depth_mm = capture_rgbd(camera, base, [target], stamp)
        rgbd.publish_depth(depth_mm, stamp)
        assert rgbd.tracker.publish_and_wait(frame).tracks, "2D outputs must not wait for TF"
        tf.publish_odometry(base, stamp)
        odometry.wait_for_message(lambda message, stamp=stamp: get_stamp(message) == stamp)

    true_position = target.x, target.y, CAMERA_HEIGHT + target.elevation
    pose_error = compute_max_distance((pose.pose.position for pose in rgbd.poses), true_position)
    filtered_error = compute_max_distance(
        (state.pose.pose.position for state in odometry), true_position
    )
    max_speed = compute_max_distance((state.twist.twist.linear for state in odometry), (0, 0, 0))
    print(
        f"\nmaximum error {pose_error:.3f} m, {filtered_error:.3f} m filtered, {max_speed:.3f} m/s"
    )
    assert pose_error < 0.1
    assert filtered_error < 0.1
    assert max_speed < 0.1
    assert odometry[-1].header.frame_id == rgbd.poses[-1].header.frame_id == "odom"
    orientation = rgbd.poses[-1].pose.orientation
    assert (orientation.x, orientation.y) == (0, 0), "the pose must be upright"


def test_missing_transform_is_reported_and_gives_no_pose(harness):
    camera, base = RgbdCamera(CAMERA_MODEL), MobileBase()
    target = Billboard(make_object_texture(0), 3.0, 0.0)
    tf, rgbd = RobotTfPublisher(harness), RgbdTrackerClient(harness, target_frame="map")
    tf.publish_odometry(base, SECOND)
    frame, _ = capture_rgbd(camera, base, [target], SECOND)
    rgbd.calibrate_camera(CAMERA_MODEL, frame)
    assert rgbd.tracker.start_tracking(camera.project_billboard(base, target), follow=True).success
    for index in range(1, 4):
        assert rgbd.publish_and_wait(*capture_rgbd(camera, base, [target], SECOND + index))
    rgbd.tracker.wait_for_status("geometry", lambda text, _: "no TF from camera to map" in text)
    assert not rgbd.poses


def test_floor_frame_gives_a_range_without_depth(harness):
    texture, base, camera = make_person_texture(), MobileBase(), RgbdCamera(CAMERA_MODEL)
    texture_height, texture_width = texture.shape[:2]
    target = Billboard(
        texture,
        x=4,
        y=0.3,
        height=1.7,
        aspect_ratio=texture_width / texture_height,
        elevation=0.85 - CAMERA_HEIGHT,  # its feet are on the floor
    )
    tf = RobotTfPublisher(harness)
    rgbd = RgbdTrackerClient(harness, target_frame="odom", floor_frame="base_link")
    start_following(rgbd, tf, camera, base, target, has_depth=False)
    for index in range(1, 50):
        base.apply_command(0.8, 0.0, STEP_DURATION)
        tf.publish_odometry(base, compute_stamp(index))
        frame, _ = capture_rgbd(camera, base, [target], compute_stamp(index))
        rgbd.publish_and_wait(frame, None)

    measured_x = [pose.pose.position.x for pose in rgbd.poses]
    assert len(measured_x) > 45
    assert measured_x == pytest.approx([target.x] * len(measured_x), abs=0.4)
