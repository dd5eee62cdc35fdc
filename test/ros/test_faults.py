"""Camera, tracker and client faults, injected into the real node in its own process."""

from ros_harness import frame_to_image_msg, get_header_stamp, wait_until

# isort: split
import array
import itertools
import signal
import struct
import sys
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticStatus
from node_with_faulty_trackers import SLOW_UPDATE_SECONDS
from ros_scene import get_stamp, get_true_box, is_on_target, make_frame, stream_scene
from std_msgs.msg import Empty, Header

from lcrst_tracker import Box, Roi
from lcrst_tracker.camera.frame import Frame
from lcrst_tracker.io.messages.header import stamp_to_nanoseconds
from lcrst_tracker.io.messages.tracks import roi_to_msg
from lcrst_tracker.msg import Track
from lcrst_tracker.ros.types import get_message_class
from lcrst_tracker.srv import StartTracking, StopTracking

VIEWER_SCRIPT = """
import rclpy
from lcrst_tracker.msg import TrackArray
from sensor_msgs.msg import Image
from std_msgs.msg import Empty
rclpy.init()
node = rclpy.create_node("viewer")
receipts = node.create_publisher(Empty, "viewer/received", 1)
node.create_subscription(TrackArray, "lcrst_tracker/tracks", lambda _: None, 1)
node.create_subscription(Image, "lcrst_tracker/annotated", lambda _: receipts.publish(Empty()), 1)
rclpy.spin(node)
"""


def assert_tracks_frame(tracker, index, image=None):
    """Publish `image`, by default frame `index`, and check the first target's box."""
    message = tracker.publish_and_wait(image or make_frame(index))
    assert is_on_target(message.tracks[0], index)


def get_frame_count(tracker, key):
    return int(tracker.wait_for_status("camera").values[key])


@pytest.fixture
def tracker_with_target(tracker):
    """The node, with target "a" tracked up to frame 1."""
    tracker.publish_and_wait(make_frame(0))
    assert tracker.start_tracking(Roi(get_true_box(0), "a")).success
    assert_tracks_frame(tracker, 1)
    return tracker


def test_target_is_lost_while_camera_is_absent_and_resumes_afterwards(tracker_with_target):
    tracker = tracker_with_target
    detection_count = len(tracker.detections)
    tracker.harness.node.destroy_publisher(tracker.image_publisher)
    tracker.image_publisher = None
    tracker.set_parameter("image_timeout", 0.2)
    tracker.tracks.wait_for_next_message(lambda message: message.tracks[0].state == Track.LOST)
    report = tracker.wait_for_status("camera", lambda message, _: "has no publisher" in message)
    assert report.level == DiagnosticStatus.ERROR
    assert len(tracker.detections) == detection_count

    tracker.set_parameter("image_timeout", 600)
    assert_tracks_frame(tracker, 2)


def test_target_ends_after_drop_after_without_images(tracker_with_target):
    tracker = tracker_with_target
    start_index = len(tracker.tracks)
    tracker.set_parameter("image_timeout", 0.2)
    tracker.set_parameter("drop_after", 0.3)
    (ended,) = tracker.tracks.wait_for_message(lambda message: message.ended, start_index).ended
    assert "lost for more than 0.3 s" in ended.reason


def test_encoding_change_keeps_targets(tracker_with_target):
    conversions = {
        "rgb8": cv2.COLOR_BGR2RGB,
        "bgra8": cv2.COLOR_BGR2BGRA,
        "mono8": cv2.COLOR_BGR2GRAY,
    }
    for index, (encoding, conversion) in enumerate(conversions.items(), start=2):
        image = cv2.cvtColor(make_frame(index).image, conversion)
        message = frame_to_image_msg(Frame.from_image(image, get_stamp(index), "camera"))
        message.encoding = encoding
        assert_tracks_frame(tracker_with_target, index, message)


@pytest.mark.parametrize(
    ("frame", "expected_cause"),
    [
        (Frame.from_image(make_frame(2).image[:200], get_stamp(2), "camera"), "to 320 x 200"),
        (make_frame(2, frame_id="rear"), "'rear'"),
    ],
)
def test_resolution_or_frame_id_change_ends_targets(tracker_with_target, frame, expected_cause):
    tracker = tracker_with_target
    start_index = len(tracker.tracks)
    assert tracker.publish_and_wait(frame).tracks == []
    (ended,) = tracker.tracks.wait_for_message(lambda message: message.ended, start_index).ended
    assert ended.id == "a"
    assert expected_cause in ended.reason
    assert expected_cause in tracker.process.read_log()  # logged before it is published


@pytest.mark.parametrize("stamp", [0, get_stamp(1)])
def test_zero_or_repeated_stamps_are_tracked(tracker_with_target, stamp):
    for index in range(2, 12):
        assert_tracks_frame(tracker_with_target, index, make_frame(index, stamp))


def test_out_of_order_frames_are_dropped_and_logged_once(tracker_with_target):
    tracker = tracker_with_target
    dropped_headers = tracker.harness.record_topic(Header, f"{tracker.name}/dropped_image")
    tracker.get_lifecycle_state()
    tracker.publish_and_wait(make_frame(3))
    start_index = len(tracker.detections)
    for late_index, next_index in ((2, 4), (3, 5)):
        tracker.publish_image(make_frame(late_index))
        assert_tracks_frame(tracker, next_index)
    processed_stamps = [get_header_stamp(message) for message in tracker.detections[start_index:]]
    assert processed_stamps == [get_stamp(4), get_stamp(5)]
    wait_until(lambda: len(dropped_headers) == 2, "both headers on ~/dropped_image")
    dropped_stamps = [stamp_to_nanoseconds(header.stamp) for header in dropped_headers]
    assert dropped_stamps == [get_stamp(2), get_stamp(3)]
    assert tracker.process.read_log().count("out of order") == 1


def test_invalid_images_are_counted_and_each_cause_is_logged_once(tracker_with_target):
    tracker = tracker_with_target
    initial_count = get_frame_count(tracker, "bad frames")
    unknown_encoding, truncated, oversized = (frame_to_image_msg(make_frame(2)) for _ in range(3))
    unknown_encoding.encoding = "rgb9"
    truncated.data = truncated.data[:1000]
    oversized.width = oversized.height = 60_000
    for index in (2, 3):
        for message in (unknown_encoding, truncated, oversized):
            tracker.publish_image(message)
        assert_tracks_frame(tracker, index)
    tracker.wait_for_status(
        "camera", lambda _, values: int(values["bad frames"]) == initial_count + 6
    )
    log = tracker.process.read_log()
    assert [log.count(text) for text in ("rgb9", "1000 bytes", "too large")] == [1, 1, 1]


def test_frames_are_skipped_and_not_queued_at_five_times_the_tracking_rate(tracker):
    initial_count = get_frame_count(tracker, "frames skipped")
    with stream_scene(tracker, rate=5 / SLOW_UPDATE_SECONDS) as index_by_stamp:
        assert tracker.start_tracking(get_true_box(0), tracker="slow_update").success
        tracker.tracks.wait_for_next_message(lambda message: message.tracks)
        tracker.wait_for_status(
            "camera", lambda _, values: int(values["frames skipped"]) > initial_count + 16
        )
        latest_stamp = max(index_by_stamp)
        start_index = len(tracker.detections)
        tracker.detections.wait_for_message(
            lambda message: get_header_stamp(message) >= latest_stamp, start_index
        )
    stamps = [get_header_stamp(message) for message in tracker.detections[start_index:]]
    assert sum(stamp < latest_stamp for stamp in stamps) <= 3


def test_slow_start_does_not_block_other_targets(tracker_with_target):
    tracker = tracker_with_target
    with ThreadPoolExecutor(1) as client_thread:
        response = client_thread.submit(
            tracker.start_tracking, get_true_box(1, 1), tracker="slow_init"
        )
        for index in range(2, 12):
            assert_tracks_frame(tracker, index)
        assert not response.done()
        assert response.result().success


def test_tracker_exception_ends_only_its_own_target(tracker_with_target):
    tracker_with_target.start_tracking(Roi(get_true_box(1, 1), "b"), tracker="raising")
    message = tracker_with_target.publish_and_wait(make_frame(2))
    (track,), (ended,) = message.tracks, message.ended
    assert track.id == "a" and is_on_target(track, 2)
    assert ended.id == "b" and "injected fault" in ended.reason


def test_concurrent_requests_get_unique_ids_and_do_not_disturb_tracking(tracker):
    def start_and_stop_targets():
        create_caller = tracker.harness.create_service_caller
        call_start = create_caller(StartTracking, f"{tracker.name}/start_tracking")
        call_stop = create_caller(StopTracking, f"{tracker.name}/stop_tracking")
        roi = roi_to_msg(get_message_class, Roi(Box(140, 10, 40, 40)))
        target_ids = []
        for _ in range(60):
            (target_id,) = call_start(rois=[roi]).ids
            assert call_stop(ids=[target_id]).success
            target_ids.append(target_id)
        return target_ids

    with stream_scene(tracker) as index_by_stamp, ThreadPoolExecutor(2) as client_threads:
        stamp = max(index_by_stamp)
        tracker.start_tracking(Roi(get_true_box(index_by_stamp[stamp]), "a"), stamp=stamp)
        futures = [client_threads.submit(start_and_stop_targets) for _ in range(2)]
        target_ids = {target_id for future in futures for target_id in future.result()}
        message = tracker.tracks.wait_for_next_message(
            lambda message: [track.state for track in message.tracks] == [Track.TRACKING]
        )
    assert len(target_ids) == 120
    assert is_on_target(message.tracks[0], index_by_stamp[get_header_stamp(message)])


def test_stopped_or_killed_subscriber_does_not_block_tracking(tracker_with_target):
    tracker = tracker_with_target
    assert tracker.set_parameter("annotated_rate", 240).successful
    viewer_receipts = tracker.harness.record_topic(Empty, "viewer/received")
    viewer = tracker.harness.start_process(sys.executable, "-c", VIEWER_SCRIPT)
    frames = map(make_frame, itertools.count(2))

    def publish_and_check_viewer():
        tracker.publish_and_wait(next(frames))
        return viewer_receipts

    wait_until(publish_and_check_viewer, "an annotated image at the viewer")
    for signal_number in (signal.SIGSTOP, signal.SIGKILL):
        viewer.send_signal(signal_number)
        for _ in range(60):
            assert tracker.publish_and_wait(next(frames)).tracks[0].state == Track.TRACKING


def test_8k_image_with_64_targets_is_tracked(tracker):
    image = np.tile(cv2.cvtColor(make_frame(0).image, cv2.COLOR_BGR2GRAY), (18, 24))
    assert image.shape == (4320, 7680)
    x, y, width, height = get_true_box(0)
    boxes = [
        Box(x + 960 * column, y + 480 * row, width, height)
        for row in range(8)
        for column in range(8)
    ]
    tracker.publish_and_wait(Frame.from_image(image, get_stamp(0)))
    assert tracker.start_tracking(*boxes).success
    tracker.publish_and_wait(Frame.from_image(image, get_stamp(1)))
    assert len(tracker.detections[-1].detections) == 64


def test_corrupt_and_oversized_compressed_images_are_dropped(harness):
    tracker = harness.start_tracker(
        image_transport="compressed",
        use_sim_time=True,
        initial_rois=list(get_true_box(0)),
        image_timeout=600,
    )
    tracker.publish_and_wait(make_frame(0))
    not_jpeg, truncated, oversized = (
        frame_to_image_msg(make_frame(1), compressed=True) for _ in range(3)
    )
    not_jpeg.data = array.array("B", b"not an image")
    size_offset = bytes(oversized.data).index(b"\xff\xc0") + 5  # in the start-of-frame segment
    declared_size = array.array("B", struct.pack(">HH", 60_000, 60_000))
    oversized.data[size_offset : size_offset + 4] = declared_size
    truncated.data = truncated.data[: size_offset + 40]
    for count, message in enumerate((not_jpeg, oversized, truncated, truncated), start=1):
        tracker.publish_image(message)
        tracker.wait_for_status(
            "camera", lambda _, values, count=count: values["bad frames"] == str(count)
        )
    assert_tracks_frame(tracker, 2)
    log = tracker.process.read_log()
    assert log.count("dropped an image") == 3
    assert "60000 x 60000" in log
