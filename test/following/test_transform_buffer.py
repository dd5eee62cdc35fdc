"""The nodes' TF buffer after a clock step, with the real tf2_ros."""

from rgbd_harness import SECOND
from tf_harness import make_tf_msg

# isort: split
import pytest
from scipy.spatial.transform import Rotation

from lcrst_tracker.core.errors import TransformExtrapolationError
from lcrst_tracker.ros import transforms

PERIOD = SECOND // 10
END_STAMP = 100 * SECOND


def add_transform(buffer, parent_frame, child_frame, stamp, x):
    buffer.callback(make_tf_msg(parent_frame, child_frame, stamp, (x, 0, 0), Rotation.identity()))


def lookup_x(buffer, stamp):
    return buffer.lookup_transform("map", "camera", stamp).translation[0]


@pytest.fixture
def buffer(harness):
    buffer = transforms.TransformBuffer(harness.node)
    buffer.static_callback(make_tf_msg("base_link", "camera", 0, (0.5, 0, 0), Rotation.identity()))
    for stamp in range(END_STAMP - 8 * SECOND, END_STAMP + 1, PERIOD):
        add_transform(buffer, "map", "odom", stamp, 10)
        add_transform(buffer, "odom", "base_link", stamp, 1)
    return buffer


@pytest.mark.parametrize("step_seconds", [0.23, 3.03, 99.0])
def test_buffer_recovers_at_once_if_its_links_step_back_one_after_the_other(buffer, step_seconds):
    start_stamp = END_STAMP - round(step_seconds * SECOND)
    for stamp in (start_stamp, start_stamp + PERIOD):
        add_transform(buffer, "odom", "base_link", stamp, 2)
    assert buffer.lookup_transform("odom", "camera", start_stamp).translation[0] == 2.5
    add_transform(buffer, "map", "odom", END_STAMP + PERIOD, 10)  # it was still in transit
    for stamp in (start_stamp, start_stamp + PERIOD):
        add_transform(buffer, "map", "odom", stamp, 20)

    for stamp in range(start_stamp, start_stamp + PERIOD + 1, PERIOD // 4):
        assert lookup_x(buffer, stamp) == pytest.approx(22.5)
    with pytest.raises(TransformExtrapolationError):
        lookup_x(buffer, END_STAMP)


def test_pose_from_before_the_step_can_still_be_transformed(buffer, monkeypatch):
    monkeypatch.setattr(transforms, "_PREVIOUS_BUFFER_TIMEOUT", 600.0)
    add_transform(buffer, "odom", "base_link", SECOND, 2)
    pose = buffer.lookup_extrapolated_transform("odom", "camera", END_STAMP, 0.2)
    assert pose.translation[0] == pytest.approx(1.5)
