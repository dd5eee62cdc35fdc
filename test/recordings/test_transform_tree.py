"""The ROS-free TF buffer, against an analytic motion and against tf2."""

import math

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from lcrst_tracker import InputError, RigidTransform
from lcrst_tracker.core.errors import (
    TransformError,
    TransformExtrapolationError,
    TransformLookupError,
)
from lcrst_tracker.io.recordings.transform_tree import TransformTree

SECOND = 10**9
NO_ROTATION = (0, 0, 0, 1)
VELOCITY = np.array([0.5, -0.2, 0.1])  # m/s
ANGULAR_VELOCITY = np.array([0.3, -0.4, 1.5])  # rad/s; the rotation passes 180 degrees
MOUNT = (0.1, 0.0, 0.5), (-0.5, 0.5, -0.5, 0.5)


def compute_base_pose(stamp):
    """Constant velocities, for which linear interpolation and SLERP are exact."""
    seconds = stamp / SECOND
    return VELOCITY * seconds, Rotation.from_rotvec(ANGULAR_VELOCITY * seconds).as_quat()


def make_moving_tree(stamps):
    tree = TransformTree()
    tree.add_transform("/base_link", "optical", 0, *MOUNT, is_static=True)
    for stamp in stamps:
        translation, quaternion = compute_base_pose(stamp)
        # q and -q are the same rotation, and publishers use either.
        sign = -1 if stamp // SECOND % 2 else 1
        tree.add_transform("odom", "base_link", stamp, translation, sign * quaternion)
    return tree


def assert_transforms_equal(actual, expected):
    assert np.allclose(actual.rotation, expected.rotation, rtol=0, atol=1e-9)
    assert np.allclose(actual.translation, expected.translation, rtol=0, atol=1e-9)


@pytest.mark.parametrize("seconds", [1, 1.25, 2.999, 3, 4.5, 5])
def test_lookup_equals_the_analytic_motion_in_both_directions(seconds):
    reordered_stamp = 5 * SECOND - 10_000_000
    tree = make_moving_tree([*(SECOND * index for index in (1, 2, 3, 4, 4, 5)), reordered_stamp])
    stamp = round(seconds * SECOND)
    base_pose = RigidTransform.from_quaternion(*compute_base_pose(stamp))
    expected = base_pose.compose(RigidTransform.from_quaternion(*MOUNT))
    assert_transforms_equal(tree.lookup_transform("/odom", "optical", stamp), expected)
    assert_transforms_equal(tree.lookup_transform("optical", "odom", stamp), expected.inverse())


def test_links_above_the_common_ancestor_need_not_cover_the_stamp():
    tree = make_moving_tree([SECOND])
    tree.add_transform("base_link", "base_footprint", 0, (0, 0, -0.2), NO_ROTATION, is_static=True)
    pose = tree.lookup_transform("base_footprint", "optical", 100 * SECOND)
    assert pose.translation == pytest.approx([0.1, 0, 0.7])


@pytest.mark.parametrize(
    "target_frame, stamp, expected_type, message",
    [
        ("map", SECOND, TransformLookupError, "no TF from 'optical' to 'map'"),
        ("odom", 3 * SECOND, TransformExtrapolationError, "'odom' ends 1.000 s before"),
        ("odom", SECOND // 2, TransformError, "'odom' starts 0.500 s after"),
    ],
)
def test_failed_lookup_raises_the_specific_error(target_frame, stamp, expected_type, message):
    tree = make_moving_tree([SECOND, 2 * SECOND])
    with pytest.raises(TransformError, match=message) as raised:
        tree.lookup_transform(target_frame, "optical", stamp)
    assert raised.type is expected_type


def test_loop_in_the_tree_is_a_lookup_error():
    tree = make_moving_tree([SECOND])
    tree.add_transform("optical", "odom", 0, (0, 0, 0), NO_ROTATION, is_static=True)
    with pytest.raises(TransformLookupError, match="loop"):
        tree.lookup_transform("odom", "optical", SECOND)


@pytest.mark.parametrize(
    "child_frame, translation, quaternion",
    [
        ("odom", (0, 0, 0), NO_ROTATION),
        ("", (0, 0, 0), NO_ROTATION),
        ("base_link", (math.nan, 0, 0), NO_ROTATION),
        ("base_link", (0, 0, 0), (0, 0, 0, 0)),
    ],
)
def test_invalid_transform_is_rejected(child_frame, translation, quaternion):
    with pytest.raises(InputError, match="the TF from"):
        TransformTree().add_transform("odom", child_frame, 0, translation, quaternion)


def test_history_is_limited_to_ten_seconds():
    tree = make_moving_tree(range(0, 100 * SECOND + 1, SECOND // 2))
    assert tree.sample_count == 21 + 1  # and the static link
    translation = tree.lookup_transform("odom", "base_link", 90 * SECOND).translation
    assert translation == pytest.approx(90 * VELOCITY)


@pytest.mark.parametrize("step_seconds", [0.25, 3.05, 45])
def test_transforms_from_before_a_backward_clock_step_are_not_interleaved(step_seconds):
    tree = make_moving_tree(range(45 * SECOND, 50 * SECOND + 1, SECOND // 10))
    restart_stamp = round((50 - step_seconds) * SECOND)
    for stamp in (restart_stamp, restart_stamp + SECOND // 10):
        tree.add_transform("odom", "base_link", stamp, (7, 0, 0), NO_ROTATION)
    pose = tree.lookup_transform("odom", "optical", restart_stamp + SECOND // 20)
    assert pose.translation == pytest.approx([7.1, 0, 0.5])
    with pytest.raises(TransformExtrapolationError):
        tree.lookup_transform("odom", "optical", 50 * SECOND)


def test_lookups_in_a_random_tree_equal_those_of_tf2():
    tf2_ros = pytest.importorskip("tf2_ros")
    from geometry_msgs.msg import Quaternion, TransformStamped, Vector3
    from rclpy.time import Time

    rng = np.random.default_rng(0)
    tree, tf2_buffer = TransformTree(), tf2_ros.Buffer()
    parents = {"odom": "map", "base": "odom", "head": "base", "camera": "head", "laser": "base"}
    for child_frame, parent_frame in parents.items():
        is_static = child_frame in ("camera", "laser")
        for stamp in sorted(rng.integers(SECOND, 9 * SECOND, 1 if is_static else 12).tolist()):
            translation, quaternion = rng.normal(size=3), rng.normal(size=4)
            quaternion /= np.linalg.norm(quaternion)
            tree.add_transform(parent_frame, child_frame, stamp, translation, quaternion, is_static)
            message = TransformStamped(child_frame_id=child_frame)
            message.header.frame_id = parent_frame
            message.header.stamp = Time(nanoseconds=stamp).to_msg()
            x, y, z = translation.tolist()
            message.transform.translation = Vector3(x=x, y=y, z=z)
            x, y, z, w = quaternion.tolist()
            message.transform.rotation = Quaternion(x=x, y=y, z=z, w=w)
            set_transform = (
                tf2_buffer.set_transform_static if is_static else tf2_buffer.set_transform
            )
            set_transform(message, "test")

    success_count = 0
    for stamp in rng.integers(1, 10 * SECOND, 300).tolist():
        target_frame, source_frame = rng.choice(["map", *parents], 2, replace=False).tolist()
        try:
            message = tf2_buffer.lookup_transform(
                target_frame, source_frame, Time(nanoseconds=stamp)
            )
        except tf2_ros.ExtrapolationException:
            with pytest.raises(TransformError):
                tree.lookup_transform(target_frame, source_frame, stamp)
            continue
        translation, rotation = message.transform.translation, message.transform.rotation
        expected = RigidTransform.from_quaternion(
            (translation.x, translation.y, translation.z),
            (rotation.x, rotation.y, rotation.z, rotation.w),
        )
        assert_transforms_equal(tree.lookup_transform(target_frame, source_frame, stamp), expected)
        success_count += 1
    assert 100 < success_count < 300
