"""The tracker node's `detections_in` topic."""

from ros_harness import wait_until

# isort: split
from vision_msgs.msg import Detection2DArray

from lcrst_tracker.core.estimate import Estimate, State
from lcrst_tracker.core.track import Track
from lcrst_tracker.io.messages.detections import tracks_to_detections_msg
from lcrst_tracker.io.messages.header import make_header_msg
from lcrst_tracker.io.messages.tracks import track_from_msg
from lcrst_tracker.ros.types import get_message_class
from testbed.scenes import make_multi_target_scene

# In frames at 30 Hz: the detector runs at 2 Hz, and its results are 300 ms late.
DETECTION_INTERVAL, DETECTION_DELAY = 15, 9
ENABLE_INDEX, FIRST_DETECTION_INDEX = 20, 24


def make_detections_msg(scene_frame):
    frame = scene_frame.frame
    header = make_header_msg(get_message_class, frame.stamp, frame.frame_id)
    tracks = [
        Track(
            id="", label="toy", tracker="", estimate=Estimate(box, 0.9, State.TRACKING), last_seen=0
        )
        for box in scene_frame.boxes
    ]
    return tracks_to_detections_msg(get_message_class, header, tracks)


def test_slow_delayed_detector_starts_targets_only_when_enabled(harness):
    scene = make_multi_target_scene(2, (320, 240), target_size=50, frame_count=90)
    tracker = harness.start_tracker(image_timeout=600.0, detector_classes=["toy", "ball"])
    publisher = harness.create_publisher(Detection2DArray, "detections_in")
    message_count = 0
    for index, scene_frame in enumerate(scene):
        frame = scene_frame.frame
        tracks = tracker.publish_and_wait(frame).tracks
        if index % DETECTION_INTERVAL == DETECTION_DELAY:
            publisher.publish(make_detections_msg(scene[index - DETECTION_DELAY]))
            message_count += 1
        if index == ENABLE_INDEX:
            tracker.wait_for_status("detector", lambda message, _: "detector_enabled" in message)
            assert not tracks
            assert tracker.set_parameter("detector_enabled", True).successful
        elif index == FIRST_DETECTION_INDEX:
            wait_until(
                lambda frame=frame: len(tracker.publish_and_wait(frame).tracks) == 2, "two targets"
            )
        elif index > FIRST_DETECTION_INDEX:
            assert [track.id for track in tracks] == ["1", "2"]
            for track, true_box in zip(tracks, scene_frame.boxes, strict=True):
                assert track_from_msg(track).estimate.box.iou(true_box) > 0.7

    report = tracker.wait_for_status(
        "detector", lambda _, values: values["messages"] == str(message_count)
    )
    assert (report.values["started"], report.values["corrected"]) == ("2", "8")
