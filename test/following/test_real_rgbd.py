"""A real RGB-D clip through the tracker node, compared with camera poses from motion capture."""

from rgbd_harness import RgbdTrackerClient, get_stamp, get_xyz
from ros_harness import wait_until

# isort: split
import numpy as np
import pytest
from scipy.spatial.transform import Rotation, Slerp
from tf2_msgs.msg import TFMessage

from lcrst_tracker.core.box import Box
from lcrst_tracker.io.messages.camera_info import camera_model_from_msg
from lcrst_tracker.io.messages.images import FrameDecoder, image_msg_to_array
from lcrst_tracker.io.recordings.base import Role
from lcrst_tracker.io.recordings.source import open_source

FIRST_FRAME_INDEX = 20
BOOK_BOX = Box(57, 163, 100, 95)
# Indices from that frame. The book leaves at the right border, where the sensor gives no depth,
# and later returns.
INDICES_BEFORE_EXIT = set(range(21))
INDICES_WITH_DEPTH = INDICES_BEFORE_EXIT | set(range(33, 40))
CHI_SQUARED_95 = 7.81  # for three degrees of freedom


@pytest.fixture
def clip_directory(data):
    return data / "rgbd" / "tum_fr1_rpy"


def interpolate_camera_poses(clip_directory, stamps):
    """Return the translations (N, 3) and the N rotations from the camera to the world."""
    rows = np.loadtxt(clip_directory / "camera_poses.txt")
    recorded_times, positions, quaternions = rows[:, 0], rows[:, 1:4], rows[:, 4:]
    times = np.array(stamps) * 1e-9
    rotations = Slerp(recorded_times, Rotation.from_quat(quaternions))(times)
    translations = np.transpose([np.interp(times, recorded_times, axis) for axis in positions.T])
    return translations, rotations


def read_clip(clip_directory):
    """Return the camera model, and (frame, depth in millimeters, depth stamp) for each frame."""
    recorded = list(open_source(clip_directory).iter_messages())
    camera_infos, images, depths = (
        [item.message for item in recorded if item.role is role][FIRST_FRAME_INDEX:]
        for role in (Role.CAMERA_INFO, Role.IMAGE, Role.DEPTH)
    )
    captures = []
    for image, depth in zip(images, depths, strict=True):
        depth_mm = np.nan_to_num(image_msg_to_array(depth) * 1000).round()
        captures.append((FrameDecoder().make_frame(image), depth_mm, get_stamp(depth)))
    return camera_model_from_msg(camera_infos[0], rectified=False), captures


def replay_clip(harness, clip_directory, before_frame=lambda frame: None, **parameters):
    """Return the book's `PoseWithCovariance` by stamp, and the indices of the frames with one."""
    camera_model, captures = read_clip(clip_directory)
    rgbd = RgbdTrackerClient(
        harness,
        use_sim_time=True,
        image_transport="compressed",
        depth_transport="compressedDepth",
        **parameters,
    )
    first_frame, first_depth_mm, _ = captures[0]
    before_frame(first_frame)
    rgbd.follow_only(camera_model, first_frame, first_depth_mm, BOOK_BOX)
    for frame, depth_mm, depth_stamp in captures[1:]:
        before_frame(frame)
        rgbd.publish_and_wait(frame, depth_mm, depth_stamp)

    poses = {
        get_stamp(detection): detection.results[0].pose
        for message in rgbd.detections_3d
        for detection in message.detections
    }
    rgbd.poses.wait_for_message(lambda pose: get_stamp(pose) == max(poses))
    followed_poses = {get_stamp(message): message.pose for message in rgbd.poses}
    assert followed_poses == {stamp: pose.pose for stamp, pose in poses.items()}
    indices = {index for index, (frame, _, _) in enumerate(captures) if frame.stamp in poses}
    return poses, indices


def test_book_stays_fixed_in_the_world_while_the_camera_rotates(harness, clip_directory):
    poses, indices = replay_clip(harness, clip_directory)

    translations, rotations = interpolate_camera_poses(clip_directory, list(poses))
    positions = [get_xyz(pose.pose.position) for pose in poses.values()]
    world_positions = rotations.apply(positions) + translations
    errors = rotations.inv().apply(world_positions - world_positions[0])  # in the optical frame
    distances = np.linalg.norm(errors, axis=1)
    covariances = [pose.covariance.reshape(6, 6)[:3, :3] for pose in poses.values()]
    chi_squared = [
        error @ np.linalg.solve(covariance, error)
        for error, covariance in zip(errors, covariances, strict=True)
    ]
    inlier_fraction = np.mean(np.less(chi_squared, CHI_SQUARED_95))
    print(
        f"a pose in {len(indices)} frames; missed {sorted(INDICES_WITH_DEPTH - indices)}; "
        f"median {np.median(distances) * 100:.1f} cm; maximum {distances.max() * 100:.1f} cm; "
        f"{inlier_fraction:.0%} inside the 95% ellipsoid"
    )
    assert np.median(distances) <= 0.06
    assert distances.max() <= 0.25
    assert inlier_fraction >= 0.8
    assert indices >= INDICES_BEFORE_EXIT, "every frame must have a pose until the book leaves"
    assert indices <= INDICES_WITH_DEPTH, "no frame may have a pose while the book is away"


def test_camera_motion_in_tf_localizes_the_book_after_its_return(harness, clip_directory):
    from tf_harness import make_tf_msg  # skips without tf2_ros

    tf_publisher = harness.node.create_publisher(TFMessage, "/tf", 100)

    def publish_camera_pose(frame):
        translations, rotations = interpolate_camera_poses(clip_directory, [frame.stamp])
        wait_until(tf_publisher.get_subscription_count, "a TF listener")
        tf_publisher.publish(
            make_tf_msg("odom", frame.frame_id, frame.stamp, translations[0], rotations[0])
        )

    poses, indices = replay_clip(harness, clip_directory, publish_camera_pose, target_frame="odom")

    world_positions = np.array([get_xyz(pose.pose.position) for pose in poses.values()])
    distances = np.linalg.norm(world_positions - world_positions[0], axis=1)
    pose_count = len(indices & INDICES_WITH_DEPTH)
    print(
        f"a pose in {pose_count} of {len(INDICES_WITH_DEPTH)} frames; "
        f"median {np.median(distances) * 100:.1f} cm; maximum {distances.max() * 100:.1f} cm"
    )
    assert pose_count >= 26
    assert np.median(distances) <= 0.06
    assert distances.max() <= 0.25
