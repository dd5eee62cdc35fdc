"""The node, `lcrst track` and `lcrst eval` give equal boxes and ranges on one RGB-D bag with TF."""

from ros_harness import get_executable_path, get_header_stamp, wait_until

# isort: split
import csv
from typing import NamedTuple

import numpy as np
import pytest
from camera_bags import write_moving_camera_bag
from sample_data import format_roi
from vision_msgs.msg import Detection3DArray

from lcrst_tracker.cli.main import main
from lcrst_tracker.io.messages.tracks import track_from_msg

pytest.importorskip("rosbags")

TRACKER_NAME = "lcrst"
ROUNDING_TOLERANCE = 0.00051  # the commands write three decimals


class Trajectory(NamedTuple):
    boxes: np.ndarray  # (N, 4) pixels
    ranges: np.ndarray  # (N,) meters from the camera


@pytest.fixture(scope="module")
def bag(tmp_path_factory):
    return write_moving_camera_bag(tmp_path_factory.mktemp("equality") / "bag")


def run_command(command, bag, target_frame, output_path):
    arguments = [command, str(bag.path), "--roi", format_roi(bag.roi), "--tracker", TRACKER_NAME]
    if target_frame:
        arguments += ["--set", f"target_frame={target_frame}"]
    assert main([*arguments, "--out", str(output_path)]) == 0


def run_track_command(bag, target_frame, csv_path):
    run_command("track", bag, target_frame, csv_path)
    with csv_path.open() as csv_file:
        rows = list(csv.DictReader(csv_file))
    boxes = [[row[column] for column in ("x", "y", "width", "height")] for row in rows]
    return Trajectory(np.array(boxes, float), np.array([row["range"] for row in rows], float))


def run_eval_command(bag, target_frame, output_directory):
    run_command("eval", bag, target_frame, output_directory)
    file_name = f"{bag.path.name}.txt"
    return Trajectory(
        np.loadtxt(output_directory / "boxes" / TRACKER_NAME / file_name, delimiter=","),
        np.loadtxt(output_directory / "ranges" / TRACKER_NAME / file_name),
    )


def run_tracker_node(harness, bag, target_frame):
    detections = harness.record_topic(Detection3DArray, "lcrst_tracker/detections_3d")
    tracker = harness.start_tracker(
        use_sim_time=True,
        tracker=TRACKER_NAME,
        target_frame=target_frame,
        initial_rois=format_roi(bag.roi),
    )
    player = harness.start_process(get_executable_path("lcrst"), "play", bag.path, "--lock-step")
    assert player.wait(120) == 0
    wait_until(lambda: min(len(tracker.tracks), len(detections)) >= len(bag.stamps))
    assert list(map(get_header_stamp, tracker.tracks)) == bag.stamps
    assert list(map(get_header_stamp, detections)) == bag.stamps
    assert {message.header.frame_id for message in detections} == {target_frame or "optical"}

    boxes = [track_from_msg(message.tracks[0]).estimate.box for message in tracker.tracks]
    points = [message.detections[0].bbox.center.position for message in detections]
    offsets = np.array([(point.x, point.y, point.z) for point in points])
    if target_frame:
        offsets -= [camera_pose.translation for camera_pose in bag.camera_poses]
    return Trajectory(np.array(boxes), np.linalg.norm(offsets, axis=1))


@pytest.mark.parametrize("target_frame", ["", "odom"], ids=["optical frame", "fixed frame"])
def test_node_track_and_eval_give_equal_boxes_and_ranges(harness, bag, tmp_path, target_frame):
    if target_frame:
        pytest.importorskip("tf2_ros", reason="the node needs tf2_ros for target_frame")
    from_node = run_tracker_node(harness, bag, target_frame)
    from_track = run_track_command(bag, target_frame, tmp_path / "tracks.csv")
    from_eval = run_eval_command(bag, target_frame, tmp_path / "evaluation")

    np.testing.assert_array_equal(from_eval.boxes, from_track.boxes)
    np.testing.assert_array_equal(from_eval.ranges, from_track.ranges)
    np.testing.assert_allclose(from_node.boxes, from_track.boxes, rtol=0, atol=ROUNDING_TOLERANCE)
    np.testing.assert_allclose(from_node.ranges, from_track.ranges, rtol=0, atol=ROUNDING_TOLERANCE)
    true_ranges = [
        np.linalg.norm(bag.target_position - pose.translation) for pose in bag.camera_poses
    ]
    np.testing.assert_allclose(from_node.ranges, true_ranges, rtol=0, atol=0.05)


def test_camera_poses_in_the_bag_change_the_boxes(bag, tmp_path):
    """Otherwise the fixed-frame case above would pass even if the node ignored TF in tracking."""
    without_poses = run_track_command(bag, "", tmp_path / "optical.csv")
    with_poses = run_track_command(bag, "odom", tmp_path / "odom.csv")
    assert np.abs(with_poses.boxes - without_poses.boxes).max() > 10 * ROUNDING_TOLERANCE
