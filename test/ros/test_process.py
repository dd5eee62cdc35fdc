"""The node as a process: start-up, namespaces, parameter files, QoS, lifecycle and signals."""

from ros_harness import frame_to_image_msg, wait_until

# isort: split
import random
import re
import signal
import sys

import numpy as np
import pytest
import yaml
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState
from node_with_faulty_trackers import HANG_MARKER_NAME
from rclpy.qos import ReliabilityPolicy
from ros_scene import get_stamp, get_true_box, is_on_target, make_frame, stream_scene
from sensor_msgs.msg import CompressedImage, Image

from lcrst_tracker import FrameInputs, Pipeline, Roi
from lcrst_tracker.camera.frame import Frame
from lcrst_tracker.io.messages.tracks import track_from_msg

NEXT_STATE_BY_TRANSITION = {
    "unconfigured": {"configure": "inactive"},
    "inactive": {"activate": "active", "cleanup": "unconfigured"},
    "active": {"deactivate": "inactive"},
}
# Exits with the number of threads that the numerical libraries start under `run_node`.
THREAD_COUNT_SCRIPT = """
import os
import lcrst_tracker.ros.tracker_node.main
from lcrst_tracker.ros.runtime import run_node

def count_new_threads():
    initial_count = len(os.listdir("/proc/self/task"))
    import cv2, numpy as np, scipy.linalg
    scipy.linalg.svd(np.ones((400, 400)) @ np.ones((400, 400)))
    cv2.GaussianBlur(np.ones((2000, 2000), np.float32), (9, 9), 0)
    os._exit(len(os.listdir("/proc/self/task")) - initial_count)

run_node(count_new_threads)
"""


def test_lifecycle_transitions_work_in_any_legal_order(harness):
    tracker = harness.start_tracker(autostart=False, image_timeout=600)

    def is_image_publisher_matched():
        publisher = tracker.image_publisher
        return publisher is not None and publisher.get_subscription_count() > 0

    rng = random.Random(1)
    target_ids = []
    state = tracker.get_lifecycle_state()
    assert state == "unconfigured"
    for index in range(24):
        transition = rng.choice(list(NEXT_STATE_BY_TRANSITION[state]))
        start_index = len(tracker.tracks)
        assert tracker.change_lifecycle_state(transition)
        state = NEXT_STATE_BY_TRANSITION[state][transition]
        if transition == "deactivate":
            message = tracker.tracks.wait_for_message(lambda message: message.ended, start_index)
            (ended,) = message.ended
            assert (ended.id, ended.reason) == (target_ids[-1], "the node was deactivated")
        if transition == "cleanup":
            wait_until(lambda: not harness.node.count_publishers(f"{tracker.name}/tracks"))
            wait_until(lambda: not is_image_publisher_matched())
        if state == "active":
            if tracker.image_publisher:
                wait_until(is_image_publisher_matched)
            assert tracker.publish_and_wait(make_frame(index)).tracks == []
            target_ids += tracker.start_tracking(get_true_box(index)).ids
            (track,) = tracker.publish_and_wait(make_frame(index + 1)).tracks
            assert is_on_target(track, index + 1)
        else:
            assert tracker.start_tracking(get_true_box(index)).message == "the node is not active"
    assert len(set(target_ids)) == len(target_ids) > 2

    # The node does not respond to an illegal transition, and must keep running.
    call_change_state = harness.create_service_caller(ChangeState, f"{tracker.name}/change_state")
    call_change_state(timeout=0.2, transition=Transition(id=Transition.TRANSITION_DESTROY))
    assert tracker.get_lifecycle_state() == state
    assert tracker.change_lifecycle_state("shutdown")
    assert tracker.get_lifecycle_state() == "finalized"
    assert "Traceback" not in tracker.process.read_log()


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM])
def test_services_and_signals_do_not_wait_for_a_hanging_tracker(dedicated_tracker, signal_number):
    tracker = dedicated_tracker
    with stream_scene(tracker):
        assert tracker.start_tracking(get_true_box(0), tracker="hanging").success
        wait_until((tracker.harness.directory / HANG_MARKER_NAME).exists, "the tracker to hang")
        assert "no target" in tracker.stop_tracking("unknown").message
        tracker.process.send_signal(signal_number)
        assert tracker.process.wait(30) == 0
    log = tracker.process.read_log()
    assert "Traceback" not in log and "ERROR" not in log


def test_nodes_in_two_namespaces_are_independent(harness):
    front = harness.start_tracker(namespace="/front", image_timeout=600)
    rear = harness.start_tracker(
        "-r",
        "image:=/cam/image_raw",
        namespace="/rear",
        image_transport="compressed",
        qos_overrides={"/cam/image_raw/compressed": {"subscription": {"reliability": "reliable"}}},
        image_timeout=600,
    )
    rear.image_publisher = harness.create_image_publisher("/cam/image_raw", compressed=True)
    for target_index, tracker in enumerate((front, rear)):
        tracker.publish_and_wait(make_frame(0))
        assert tracker.start_tracking(Roi(get_true_box(0, target_index), "a")).success
    for index in range(1, 10):
        for target_index, tracker in enumerate((front, rear)):
            (track,) = tracker.publish_and_wait(make_frame(index)).tracks
            assert is_on_target(track, index, target_index)
    assert rear.wait_for_status("camera").values["topic"] == "/cam/image_raw/compressed"


def test_subscription_becomes_reliable_for_large_compressed_images(harness):
    tracker = harness.start_tracker(image_transport="compressed")
    noise = np.random.default_rng(0).integers(256, size=(1080, 1920, 3), dtype=np.uint8)
    large_image = frame_to_image_msg(Frame.from_image(noise), compressed=True)

    def has_reliability(expected):
        subscriptions = harness.node.get_subscriptions_info_by_topic("/image/compressed")
        return [info.qos_profile.reliability for info in subscriptions] == [expected]

    def publish_and_check_reliable():
        tracker.publish_image(large_image)
        return has_reliability(ReliabilityPolicy.RELIABLE)

    wait_until(lambda: has_reliability(ReliabilityPolicy.BEST_EFFORT))
    wait_until(publish_and_check_reliable, "a reliable subscription")
    tracker.get_lifecycle_state()
    for seconds in range(1, 11):
        large_image.header.stamp.sec = seconds
        assert tracker.publish_and_wait(large_image).header == large_image.header


def test_missing_images_are_diagnosed_until_a_best_effort_camera_starts(harness):
    tracker = harness.start_tracker("-r", "image:=/cam/image")

    def wait_for_diagnosis(cause):
        return tracker.wait_for_status("camera", lambda message, _: cause in message).message

    harness.node.create_publisher(Image, "/other/image_raw", 1)
    diagnosis = wait_for_diagnosis("remap to one of /other/image_raw")
    assert diagnosis.startswith("no images on /cam/image:")
    harness.node.create_publisher(CompressedImage, "/cam/image/compressed", 1)
    wait_for_diagnosis("set the transport to compressed")
    tracker.image_publisher = harness.create_image_publisher("/cam/image", best_effort=True)
    wait_for_diagnosis("sends nothing")

    with stream_scene(tracker) as index_by_stamp:

        def start_on_latest_frame():
            return tracker.start_tracking(get_true_box(index_by_stamp[max(index_by_stamp)])).success

        wait_until(start_on_latest_frame)
        assert tracker.detections.wait_for_next_message(lambda message: message.detections)


def test_parameter_files_convert_types_apply_qos_and_warn_of_unused_entries(harness):
    misnamed_file = harness.directory / "misnamed.yaml"
    misnamed_file.write_text("tracker_node:\n  ros__parameters:\n    max_targets: 2\n")
    tracker = harness.start_tracker(
        "--params-file",
        misnamed_file,
        drop_after=5,
        seed=3.0,
        robot_name="shared with other nodes",
        trackers={"lcrst-paper": {"particles": 12}},
        qos_overrides={
            "/image": {"subscription": {"reliability": "best_effort"}},
            "/lcrst_tracker/markers": {"publisher": {"reliability": "best_effort"}},
        },
    )
    names = "drop_after", "seed", "trackers.lcrst_paper.particles"
    values = [tracker.get_parameter(name) for name in names]
    assert [(type(value), value) for value in values] == [(float, 5), (int, 3), (int, 12)]

    node = harness.node
    (subscription,) = wait_until(lambda: node.get_subscriptions_info_by_topic("/image"))
    (publisher,) = wait_until(lambda: node.get_publishers_info_by_topic("/lcrst_tracker/markers"))
    assert subscription.qos_profile.reliability == ReliabilityPolicy.BEST_EFFORT
    assert publisher.qos_profile.reliability == ReliabilityPolicy.BEST_EFFORT

    log = tracker.process.read_log()
    assert "ignoring robot_name" in log
    assert "misnamed.yaml has no effect: it is for tracker_node" in log


@pytest.mark.parametrize("release", ["2b96840", "39573b6"])
def test_released_parameter_file_takes_effect(harness, released_directory, release):
    path = released_directory / release / "tuned.yaml"
    file_values = yaml.safe_load(path.read_text())["/**"]["ros__parameters"]
    visible_frames = [make_frame(index) for index in range(20)]
    blank_image = np.full_like(visible_frames[0].image, 90)
    blank_frames = [  # 5 s apart, to exceed drop_after
        Frame.from_image(blank_image, get_stamp(20 + 150 * step), "camera") for step in range(16)
    ]
    box = get_true_box(0)

    def compute_offline_boxes(**settings):
        pipeline = Pipeline([Roi(box)], **settings)
        results = [pipeline.process(FrameInputs(frame)) for frame in visible_frames]
        return [result.tracks[0].estimate.box for result in results]

    tracker = harness.start_tracker(
        "--params-file", path, initial_rois=list(box), image_timeout=600
    )
    for tracker_name, settings in file_values["trackers"].items():
        for name, value in settings.items():
            if (tracker_name, name) != ("psc", "kept"):  # deprecated: accepted and ignored
                assert tracker.get_parameter(f"trackers.{tracker_name}.{name}") == value

    messages = [tracker.publish_and_wait(frame) for frame in visible_frames]
    node_boxes = [track_from_msg(message.tracks[0]).estimate.box for message in messages]
    assert node_boxes == compute_offline_boxes(**file_values)
    assert node_boxes != compute_offline_boxes()

    messages = [tracker.publish_and_wait(frame) for frame in blank_frames]
    (ended,) = [ended for message in messages for ended in message.ended]
    assert f"lost for more than {file_values['drop_after']:g} s" in ended.reason


@pytest.mark.parametrize(
    ("parameters", "expected_pattern"),
    [
        ({"drop_afer": 5.0}, "did you mean 'drop_after'"),
        ({"trackers": {"lcrst": {"iterations": -1}}}, "trackers.lcrst.iterations must be from"),
        ({"tracker": "nano"}, "needs the `weights`|has no TrackerNano"),
    ],
)
def test_invalid_parameter_aborts_start_up_with_its_cause(harness, parameters, expected_pattern):
    process = harness.start_node(**parameters)
    assert process.wait(60) == 2
    log = process.read_log()
    assert re.search(expected_pattern, log)
    assert "Traceback" not in log


def test_numerical_libraries_start_no_worker_threads(harness):
    harness.env = {name: value for name, value in harness.env.items() if "THREADS" not in name}
    assert harness.start_process(sys.executable, "-c", THREAD_COUNT_SCRIPT).wait(60) == 0
