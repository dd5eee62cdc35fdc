"""The node's topics, services and parameters, over DDS."""

from ros_harness import frame_to_image_msg, get_header_stamp, wait_until

# isort: split
import time

import numpy as np
import pytest
from cv_bridge import CvBridge
from diagnostic_msgs.msg import DiagnosticStatus
from rcl_interfaces.srv import DescribeParameters
from ros_scene import get_stamp, get_true_box, is_on_target, make_frame, stream_scene
from sensor_msgs.msg import CompressedImage, Image
from vision_msgs.msg import Detection3DArray

from lcrst_tracker import Box, Roi, State
from lcrst_tracker.camera.frame import Frame
from lcrst_tracker.drawing.annotate import STATE_COLORS
from lcrst_tracker.io.messages.detections import detections_from_msg
from lcrst_tracker.io.messages.header import stamp_to_nanoseconds
from lcrst_tracker.io.messages.tracks import track_from_msg
from lcrst_tracker.msg import TargetStatus, Track
from lcrst_tracker.pipeline.config import Config


def publish_until_tracks_appear(tracker, indices):
    """Return the index of the first frame whose output has a track."""
    return next(index for index in indices if tracker.publish_and_wait(make_frame(index)).tracks)


def start_on_latest_frame(tracker, index_by_stamp):
    """Start a target while `stream_scene` runs, and return its id."""
    stamp = max(index_by_stamp)
    (target_id,) = tracker.start_tracking(get_true_box(index_by_stamp[stamp]), stamp=stamp).ids
    return target_id


def test_tracks_and_detections_agree_and_have_the_image_header(tracker):
    tracker.publish_and_wait(make_frame(0))
    assert tracker.detections[-1].detections == []
    response = tracker.start_tracking(
        Roi(get_true_box(0), label="cup"), Roi(get_true_box(0, 1), "b")
    )
    assert response.success and response.ids[1] == "b"
    for index in range(1, 20):
        message = tracker.publish_and_wait(make_frame(index))

    first_track, second_track = message.tracks
    assert is_on_target(first_track, 19, 0) and is_on_target(second_track, 19, 1)
    assert (first_track.label, first_track.tracker) == ("cup", "lcrst")
    detections = tracker.detections[-1]
    assert detections.header == message.header == frame_to_image_msg(make_frame(19)).header
    for detection, track in zip(detections_from_msg(detections), message.tracks, strict=True):
        assert (detection.id, detection.label, detection.score) == (
            track.id,
            track.label,
            track.score,
        )
        assert detection.box == pytest.approx(track_from_msg(track).estimate.box)


def test_stop_ends_only_the_named_target(tracker):
    tracker.publish_and_wait(make_frame(0))
    assert tracker.start_tracking(Roi(get_true_box(0), "a"), Roi(get_true_box(0, 1), "b")).success
    start_index = len(tracker.tracks)
    assert tracker.stop_tracking("b").success
    (ended,) = tracker.tracks.wait_for_message(lambda message: message.ended, start_index).ended
    assert ended.id == "b"
    assert [track.id for track in tracker.publish_and_wait(make_frame(1)).tracks] == ["a"]


def test_lost_target_is_only_in_tracks_and_ends_after_drop_after(tracker):
    assert tracker.set_parameter("drop_after", 1).successful
    tracker.publish_and_wait(make_frame(0))
    (target_id,) = tracker.start_tracking(get_true_box(0)).ids
    tracker.publish_and_wait(make_frame(1))
    start_index = len(tracker.detections)
    blank_image = np.full_like(make_frame(0).image, 90)
    messages = [
        tracker.publish_and_wait(Frame.from_image(blank_image, get_stamp(index), "camera"))
        for index in range(2, 150, 3)
    ]

    assert not any(message.detections for message in tracker.detections[start_index:])
    *_, last_track = (track for message in messages for track in message.tracks)
    assert last_track.state == Track.LOST
    assert stamp_to_nanoseconds(last_track.last_seen) == get_stamp(1)
    (ended,) = [ended for message in messages for ended in message.ended]
    assert (ended.id, ended.reason) == (target_id, "lost for more than 1 s (drop_after)")


def test_late_request_catches_up_without_publishing_past_frames(tracker):
    for index in range(40):
        tracker.publish_and_wait(make_frame(index))
    assert get_true_box(0).iou(get_true_box(40)) < 0.3
    start_index = len(tracker.tracks)
    assert tracker.start_tracking(get_true_box(0), stamp=get_stamp(0)).success
    last_index = publish_until_tracks_appear(tracker, range(40, 200))
    stamps = [get_header_stamp(message) for message in tracker.tracks[start_index:]]
    assert stamps == [get_stamp(index) for index in range(40, last_index + 1)]
    assert is_on_target(tracker.tracks[-1].tracks[0], last_index)


def test_request_can_include_an_image_that_is_not_buffered(tracker):
    tracker.publish_and_wait(make_frame(3))
    assert "send the image" in tracker.start_tracking(get_true_box(0), stamp=get_stamp(0)).message
    image = frame_to_image_msg(make_frame(0), compressed=True)
    assert tracker.start_tracking(get_true_box(0), image=image).success
    last_index = publish_until_tracks_appear(tracker, range(4, 60))
    assert is_on_target(tracker.tracks[-1].tracks[0], last_index)


def test_request_before_the_first_image_is_rejected(tracker):
    response = tracker.start_tracking(get_true_box(0))
    assert not response.success and "no image" in response.message


def test_invalid_requests_name_the_cause_and_change_nothing(tracker):
    box, start = get_true_box(0), tracker.start_tracking
    tracker.publish_and_wait(make_frame(0))
    assert start(Roi(box, "a")).success
    response_by_cause = {
        "no ROI": start(),
        "empty": start(Roi(Box(0, 0, 0, 0), "a")),
        "not finite": start(Box(1, float("nan"), 30, 30)),
        "too small": start(Box(9, 9, 1, 1)),
        "outside": start(get_true_box(0, 1), Box(400, 9, 30, 30)),
        "unknown tracker": start(box, tracker="nonexistent"),
        "no image with stamp": start(box, stamp=5),
        "too many targets": start(*[box] * 128),
        "limit is 256": start(Roi(box, "x" * 100_000)),
        "JPEG": start(box, image=CompressedImage(format="jpeg", data=b"not an image")),
        "cannot be followed": start(box, tracker="lcrst-paper", follow=True),
        "no target has the id": tracker.stop_tracking("a", "z"),
    }
    for cause, response in response_by_cause.items():
        assert not response.success and cause in response.message
    (track,) = tracker.publish_and_wait(make_frame(1)).tracks
    assert track.id == "a" and is_on_target(track, 1)


def test_response_reports_that_real_height_of_a_truncated_roi_is_ignored(tracker):
    tracker.publish_and_wait(make_frame(0))
    response = tracker.start_tracking(Roi(Box(-20, -20, 60, 60), real_height=1.0))
    assert response.success and "real_height" in response.message


def test_follow_id_parameter_selects_and_mirrors_the_followed_target(tracker):
    def get_followed_ids(index):
        tracks = tracker.publish_and_wait(make_frame(index)).tracks
        return [track.id for track in tracks if track.followed]

    tracker.publish_and_wait(make_frame(0))
    tracker.start_tracking(Roi(get_true_box(0), "a"), follow=True)
    tracker.start_tracking(Roi(get_true_box(0, 1), "7"))
    tracker.start_tracking(Roi(get_true_box(0, 1), "paper"), tracker="lcrst-paper")
    assert get_followed_ids(1) == ["a"]
    wait_until(lambda: tracker.get_parameter("follow_id") == "a")

    assert "cannot be followed" in tracker.set_parameter("follow_id", "paper").reason
    assert tracker.set_parameter("follow_id", 7).successful
    assert get_followed_ids(2) == ["7"]

    tracker.stop_tracking("7")
    wait_until(lambda: tracker.get_parameter("follow_id") == "")
    tracker.start_tracking(Roi(get_true_box(2, 1), "7"))
    assert get_followed_ids(3) == []


def test_parameter_descriptors_have_the_descriptions_and_ranges(tracker):
    parameters = Config().get_parameters()
    call_describe = tracker.harness.create_service_caller(
        DescribeParameters, f"{tracker.name}/describe_parameters"
    )
    descriptors = call_describe(names=list(parameters)).descriptors
    for descriptor, parameter in zip(descriptors, parameters.values(), strict=True):
        spec = parameter.spec
        value_ranges = [
            (value_range.from_value, value_range.to_value)
            for value_range in (*descriptor.integer_range, *descriptor.floating_point_range)
        ]
        assert descriptor.description == spec.description
        assert value_ranges == ([spec.value_range] if spec.value_range else [])


@pytest.mark.parametrize(
    ("name", "value", "expected_cause"),
    [
        ("drop_after", -1, "must be from"),
        ("drop_after", "soon", "must be a number"),
        ("tracker", "lcrts", "did you mean"),
        ("initial_rois", [1, 2, 3], "four numbers"),
        ("image_transport", "compressed", "unconfigured"),
    ],
)
def test_invalid_parameter_value_is_rejected(shared_tracker, name, value, expected_cause):
    previous_value = shared_tracker.get_parameter(name)
    result = shared_tracker.set_parameter(name, value)
    assert not result.successful and expected_cause in result.reason
    assert shared_tracker.get_parameter(name) == previous_value


def test_diagnostics_report_rate_age_and_processing_time(tracker):
    with stream_scene(tracker) as index_by_stamp:
        target_id = start_on_latest_frame(tracker, index_by_stamp)
        tracker.wait_for_status(
            "targets", lambda _, values: values.get(f"target {target_id}") == "TRACKING"
        )
        report = tracker.wait_for_status("camera", lambda message, _: message == "receiving images")
    assert report.level == DiagnosticStatus.OK
    assert 1 < float(report.values["input rate (Hz)"]) < 60
    assert float(report.values["mean processing time (ms)"]) > 0
    assert float(report.values["image age (ms)"]) > 0


def test_annotated_images_show_the_box_at_no_more_than_annotated_rate(tracker):
    harness, rate = tracker.harness, 4
    assert tracker.set_parameter("annotated_rate", rate).successful
    raw_images = harness.record_topic(Image, f"{tracker.name}/annotated")
    compressed_images = harness.record_topic(
        CompressedImage, f"{tracker.name}/annotated/compressed"
    )
    start_time = time.monotonic()
    with stream_scene(tracker) as index_by_stamp:
        start_on_latest_frame(tracker, index_by_stamp)
        first_tracks = tracker.tracks.wait_for_next_message(lambda message: message.tracks)
        raw = raw_images.wait_for_message(
            lambda message: get_header_stamp(message) >= get_header_stamp(first_tracks)
        )
        compressed = compressed_images.wait_for_message(
            lambda message: message.header == raw.header
        )
        wait_until(lambda: len(raw_images) >= 4)
    assert len(raw_images) <= rate * (time.monotonic() - start_time) + 2
    for subscription in list(harness.node.subscriptions):
        if "/annotated" in subscription.topic_name:
            harness.node.destroy_subscription(subscription)

    image = CvBridge().imgmsg_to_cv2(raw, "bgr8")
    rows, columns = np.nonzero((image == STATE_COLORS[State.TRACKING]).all(axis=2))
    box = get_true_box(index_by_stamp[get_header_stamp(raw)])
    assert (columns.min(), rows.max()) == pytest.approx((box.x, box.y + box.height), abs=10)
    jpeg_error = CvBridge().compressed_imgmsg_to_cv2(compressed) - image.astype(int)
    assert np.abs(jpeg_error).mean() < 8


def test_images_without_frame_id_get_no_pose_until_optical_frame_is_set(harness):
    statuses = harness.record_topic(TargetStatus, "lcrst_tracker/target_status")
    detections = harness.record_topic(Detection3DArray, "lcrst_tracker/detections_3d")
    tracker = harness.start_tracker(horizontal_fov=70.0, image_timeout=600)

    def publish_frame(index):
        """Return the frame's status and its 3D detections."""
        tracker.publish_and_wait(make_frame(index, frame_id=""))
        return [
            recorder.wait_for_message(lambda message: get_header_stamp(message) == get_stamp(index))
            for recorder in (statuses, detections)
        ]

    tracker.publish_and_wait(make_frame(0, frame_id=""))
    assert tracker.start_tracking(Roi(get_true_box(0), real_height=0.5), follow=True).success
    for index in range(1, 6):
        status, message = publish_frame(index)
        assert status.range == 0 and "set optical_frame" in status.problem
        assert not message.detections

    assert tracker.set_parameter("optical_frame", "optical").successful
    status, message = publish_frame(6)
    assert status.range > 0 and status.problem == ""
    assert message.header.frame_id == "optical" and len(message.detections) == 1
