"""The node's built-in detector, and following a person without a box."""

from ros_harness import get_header_stamp, wait_until

# isort: split
import itertools

import numpy as np
from people_scenes import make_frame, read_room_scene
from std_srvs.srv import Trigger
from vision_msgs.msg import Detection2DArray

from lcrst_tracker.io.messages.detections import detections_from_msg
from lcrst_tracker.io.messages.tracks import track_from_msg


def create_trigger_callers(tracker):
    return [
        tracker.harness.create_service_caller(Trigger, f"{tracker.name}/{name}")
        for name in ("follow_person", "stop_following")
    ]


def test_two_triggers_start_and_stop_following_the_person_in_front(harness, data, reid_weights):
    scene, indices = read_room_scene(data), itertools.count()
    tracker = harness.start_tracker(weights=reid_weights, image_timeout=600.0)
    follow_person, stop_following = create_trigger_callers(tracker)

    tracker.publish_and_wait(make_frame(np.zeros_like(scene[0][0]), next(indices)))
    response = follow_person()
    assert not response.success and "no person" in response.message

    tracker.publish_and_wait(make_frame(scene[0][0], next(indices)))
    assert follow_person().success
    assert follow_person().success  # it replaces the first target
    for image, _ in scene[1:15]:
        message = tracker.publish_and_wait(make_frame(image, next(indices)))
    (track,) = map(track_from_msg, message.tracks)
    assert (track.id, track.tracker, track.followed) == ("person", "lcrst-reid", True)
    assert track.estimate.seen and track.estimate.box.iou(scene[14][1]) > 0.6

    assert stop_following().success
    (track,) = tracker.publish_and_wait(make_frame(scene[15][0], next(indices))).tracks
    assert not track.followed


def test_scene_detections_need_no_target_and_have_their_images_stamp(harness, data, reid_weights):
    (image, box), indices, stamps = read_room_scene(data)[0], itertools.count(), set()
    tracker = harness.start_tracker(weights=reid_weights, image_timeout=600.0)
    messages = harness.record_topic(Detection2DArray, f"{tracker.name}/scene_detections")

    def publish_and_count_messages():
        frame = make_frame(image, next(indices))
        stamps.add(frame.stamp)
        tracker.publish_and_wait(frame)
        return len(messages) >= 2

    wait_until(publish_and_count_messages, "two scene detections")
    first, second = (
        max(detections_from_msg(message), key=lambda item: item.box.iou(box))
        for message in messages[:2]
    )
    assert first.label == "person" and first.box.iou(box) > 0.6 and first.id == second.id != ""
    assert get_header_stamp(messages[0]) in stamps and messages[0].header.frame_id == "camera"


def test_missing_networks_are_named(harness, data):
    tracker = harness.start_tracker(weights=str(data / "peers/nanotrackv3"))
    follow_person, _ = create_trigger_callers(tracker)
    tracker.publish_and_wait(make_frame(read_room_scene(data)[0][0], 0))
    response = follow_person()
    assert not response.success and "lcrst weights" in response.message
    log = tracker.process.read_log()
    assert "the tracker is lcrst-nano" in log and "lcrst-reid also needs" in log
