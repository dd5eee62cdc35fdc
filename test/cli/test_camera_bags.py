"""`lcrst track` on bags from depth cameras, with TF and with a detector."""

import csv
import struct
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from camera_bags import (
    CAMERA_TOPICS,
    COLOR_IMAGE,
    DEPTH_MM,
    REALSENSE_VIEWER_TOPICS,
    TARGET_BOX,
    TARGET_POSITION,
    encode_rvl,
    make_color_factory,
    make_compressed_factory,
    make_depth_factory,
    make_info_factory,
    write_camera_bag,
    write_moving_camera_bag,
)
from sample_data import format_roi

from lcrst_tracker import Box, InputError
from lcrst_tracker.io.messages.depth import depth_image_from_msg
from lcrst_tracker.io.messages.images import FrameDecoder

pytest.importorskip("rosbags")


@pytest.fixture(scope="module")
def moving_bag(tmp_path_factory):
    return write_moving_camera_bag(tmp_path_factory.mktemp("moving") / "bag", with_detections=True)


def track_bag(run_lcrst, path, *options):
    """Return the rows of the tracks file."""
    run_lcrst("track", path, "--out", "t.csv", "--overwrite", *options)
    return list(csv.DictReader(Path("t.csv").read_text().splitlines()))


def track_static_target(run_lcrst, topics, *options):
    """Write a bag whose first topic is the image, track `TARGET_BOX`, and return the last row."""
    path = write_camera_bag(Path("bag"), topics)
    roi = format_roi(TARGET_BOX)
    return track_bag(run_lcrst, path, "--topic", next(iter(topics)), "--roi", roi, *options)[-1]


def parse_position(row):
    return [float(row[f"position_{axis}"]) for axis in "xyz"]


def compute_optical_position(bag, row):
    camera_pose = bag.camera_poses[int(row["frame"]) - 1]
    return camera_pose.inverse().transform_point(bag.target_position)


def make_compressed_message(image_format, data):
    return make_compressed_factory(image_format, data)(0)


def encode_tiff(values):
    _, data = cv2.imencode(".tiff", values)
    return data


@pytest.mark.parametrize("camera", CAMERA_TOPICS)
def test_each_camera_gives_the_true_position(run_lcrst, camera):
    row = track_static_target(run_lcrst, CAMERA_TOPICS[camera])
    assert parse_position(row) == pytest.approx(TARGET_POSITION, abs=0.02)
    assert float(row["range"]) == pytest.approx(np.linalg.norm(TARGET_POSITION), abs=0.02)


def test_realsense_viewer_depth_is_reported_as_unregistered(run_lcrst, caplog):
    assert track_static_target(run_lcrst, REALSENSE_VIEWER_TOPICS)["range"] == ""
    assert "not registered" in caplog.text and "Depth_0" in caplog.text


def test_realsense_viewer_bag_gives_a_range_from_real_height(run_lcrst):
    real_height = TARGET_BOX.height / 100
    row = track_static_target(run_lcrst, REALSENSE_VIEWER_TOPICS, "--real-height", real_height)
    assert float(row["position_z"]) == pytest.approx(2, abs=0.1)


def test_ambiguous_depth_topics_are_listed_and_can_be_selected(run_lcrst, caplog):
    topics = {
        "/image": make_color_factory(),
        "/camera_info": make_info_factory(),
        "/a": make_depth_factory(),
        "/b": make_depth_factory(values=2 * DEPTH_MM),
    }
    assert "range" not in track_static_target(run_lcrst, topics)
    assert all(text in caplog.text for text in ("/a (", "/b (", "--depth-topic"))
    assert track_static_target(run_lcrst, topics, "--depth-topic", "/b")["position_z"] == "4.000"


def test_positions_stay_in_the_optical_frame_with_a_target_frame(run_lcrst, moving_bag, caplog):
    options = "--roi", format_roi(moving_bag.roi), "--set", "target_frame=odom"
    rows = track_bag(run_lcrst, moving_bag.path, *options)
    assert len(rows) == len(moving_bag.stamps)
    for row in rows:
        expected_position = compute_optical_position(moving_bag, row)
        assert parse_position(row) == pytest.approx(expected_position, abs=0.04)
    assert caplog.messages == []


def test_target_frame_that_is_not_in_tf_changes_nothing_but_warns_once(
    run_lcrst, moving_bag, caplog
):
    options = "--roi", format_roi(moving_bag.roi), "--end", "0.4"
    expected_rows = track_bag(run_lcrst, moving_bag.path, *options)
    rows = track_bag(run_lcrst, moving_bag.path, *options, "--set", "target_frame=map")
    assert rows == expected_rows
    (warning,) = caplog.messages
    assert "target_frame" in warning and "no TF from 'optical' to 'map'" in warning


def test_floor_frame_gives_a_range_without_depth(run_lcrst, moving_bag):
    options = "--roi", format_roi(moving_bag.roi), "--depth-topic", "none"
    row = track_bag(run_lcrst, moving_bag.path, *options, "--set", "floor_frame=odom")[-1]
    assert parse_position(row) == pytest.approx(compute_optical_position(moving_bag, row), abs=0.15)


@pytest.mark.parametrize(
    "max_rate, expected_numbers", [(25, range(2, 31)), (12.5, range(3, 31, 2))]
)
def test_detector_starts_a_target_without_a_roi(run_lcrst, moving_bag, max_rate, expected_numbers):
    options = "--set", "detector_enabled=true", "--max-rate", max_rate
    rows = track_bag(run_lcrst, moving_bag.path, *options)
    assert [int(row["frame"]) for row in rows] == list(expected_numbers)
    for row in rows:
        assert (row["id"], row["label"], row["state"]) == ("1", "box", "TRACKING")
        box = Box(*(float(row[name]) for name in Box._fields))
        assert box.iou(moving_bag.boxes[int(row["frame"]) - 1]) > 0.7


def test_unsupported_image_type_is_named(run_lcrst):
    from rosbags.rosbag2 import Writer

    message_type = "ffmpeg_image_transport_msgs/msg/FFMPEGPacket"
    with Writer("bag", version=8) as writer:
        connection = writer.add_connection(
            "/image/ffmpeg", message_type, msgdef="", rihs01="RIHS01_" + "0" * 64
        )
        writer.write(connection, 1, b"")
    output = run_lcrst("track", "bag", "--out", "t.csv", expected_status=1)
    assert f"{message_type}, which is not supported" in output


@pytest.mark.parametrize("encoding, expected_meters", [("16UC1", 0.991), ("32FC1", 10)])
def test_rvl_depth_with_holes_is_decoded_and_truncation_is_rejected(encoding, expected_meters):
    rng = np.random.default_rng(0)
    values = rng.integers(1, 65535, (31, 17), np.uint16) * (rng.random((31, 17)) < 0.7)
    data = struct.pack("<iff", 0, 1e4, -9) + encode_rvl(values)
    image_format = f"{encoding}; compressedDepth rvl"
    depth = depth_image_from_msg(make_compressed_message(image_format, data))
    assert np.array_equal(depth.values, values)
    assert depth.to_meters(np.array([991])) == pytest.approx(expected_meters)
    for length in range(0, len(data) - 4, 37):
        with pytest.raises(InputError):
            _ = depth_image_from_msg(make_compressed_message(image_format, data[:length])).values


@pytest.mark.parametrize("encoding, channel_step", [("rgb8", -1), ("bgr8", 1)])
def test_tiff_keeps_the_channel_order_of_its_encoding(encoding, channel_step):
    data = encode_tiff(COLOR_IMAGE[..., ::channel_step])
    message = make_compressed_message(f"{encoding}; tiff compressed ", data)
    assert np.array_equal(FrameDecoder().make_frame(message).image, COLOR_IMAGE)


def test_tiff_depth_keeps_its_float_values():
    meters = (DEPTH_MM / 1000).astype(np.float32)
    message = make_compressed_message("32FC1; tiff compressed ", encode_tiff(meters))
    depth = depth_image_from_msg(message)
    assert np.array_equal(depth.to_meters(depth.values), meters)


def test_oversized_tiff_is_rejected_from_its_header():
    width_entry = struct.pack("<HHII", 256, 4, 1, 10**5)  # tag, type, count, value
    height_entry = struct.pack("<HHII", 257, 4, 1, 9)
    data = b"II*\0" + struct.pack("<IH", 8, 2) + width_entry + height_entry
    with pytest.raises(InputError, match="too large"):
        FrameDecoder().make_frame(SimpleNamespace(format="tiff", data=data))
