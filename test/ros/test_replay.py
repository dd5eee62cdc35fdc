"""Recordings played into the real node."""

from ros_harness import get_executable_path, get_header_stamp, wait_until

# isort: split
import itertools
import subprocess
import sys
import time
from pathlib import Path
from statistics import fmean

import cv2
import numpy as np
import pytest
from camera_bags import (
    CAMERA_TOPICS,
    TARGET_BOX,
    TARGET_POSITION,
    encode_png,
    make_color_factory,
    make_compressed_factory,
    make_tf_factory,
    write_camera_bag,
    write_moving_camera_bag,
)
from geometry_msgs.msg import PoseStamped
from ros_scene import get_stamp, get_true_box, is_on_target, make_frame, write_images
from rosgraph_msgs.msg import Clock
from sample_data import format_roi, render_scene, write_sequence
from sensor_msgs.msg import CameraInfo, Image
from tf2_msgs.msg import TFMessage
from vision_msgs.msg import Detection2DArray, Detection3DArray

from lcrst_tracker import Box, FrameInputs, Pipeline, Roi
from lcrst_tracker.io.messages.detections import detections_from_msg
from lcrst_tracker.io.messages.header import make_time_msg
from lcrst_tracker.io.messages.tracks import track_from_msg
from lcrst_tracker.io.recordings.base import Role
from lcrst_tracker.io.recordings.source import open_source
from lcrst_tracker.msg import Track
from lcrst_tracker.ros.types import get_message_class
from lcrst_tracker.simulation.scenes import make_demo_scene


def start_player(harness, source, *options):
    return harness.start_process(get_executable_path("lcrst"), "play", source, *options)


def flatten_boxes(*boxes):
    """Return the value of `initial_rois` for these boxes."""
    return [float(value) for box in boxes for value in box]


def test_real_sequence_is_tracked_accurately_over_dds(tracker, data):
    directory = data / "short" / "David"
    one_based_boxes = np.loadtxt(directory / "groundtruth_rect.txt", delimiter=",").tolist()
    first_box, *true_boxes = (Box(x - 1, y - 1, w, h) for x, y, w, h in one_based_boxes)
    frames = iter(open_source(directory))
    tracker.publish_and_wait(next(frames))
    assert tracker.start_tracking(first_box).success
    estimates = [
        track_from_msg(tracker.publish_and_wait(frame).tracks[0]).estimate for frame in frames
    ]
    ious = [estimate.box.iou(box) for estimate, box in zip(estimates, true_boxes, strict=True)]
    assert fmean(ious) >= 0.70
    assert estimates[-1].seen and ious[-1] > 0.5


def test_lock_step_boxes_equal_offline_boxes_exactly(harness, tmp_path):
    def summarize_tracks(tracks):
        return [
            (track.id, track.estimate.box, track.estimate.score, track.estimate.state)
            for track in tracks
        ]

    scene = make_demo_scene(size=(320, 240))
    for index in range(110, 190):  # includes an occlusion, so that re-detection is compared too
        cv2.imwrite(str(tmp_path / f"{index}.png"), scene[index].frame.image)
    boxes = [scene[110].target_box, *scene[110].distractor_boxes]
    tracker = harness.start_tracker(use_sim_time=True, initial_rois=flatten_boxes(*boxes))
    player = start_player(harness, tmp_path, "--clock", "--lock-step")
    pipeline = Pipeline(map(Roi, boxes))
    expected = [
        summarize_tracks(pipeline.process(FrameInputs(frame)).tracks)
        for frame in open_source(tmp_path)
    ]
    assert player.wait(120) == 0
    wait_until(lambda: len(tracker.tracks) >= len(expected))
    actual = [summarize_tracks(map(track_from_msg, message.tracks)) for message in tracker.tracks]
    assert actual == expected
    assert tracker.wait_for_status("camera").values["frames skipped"] == "0"


def test_simulated_time_pause_keeps_targets_and_loop_restarts_them(harness):
    """Publishes what `ros2 bag play --clock --loop` does, which repeats the time while paused."""
    tracker = harness.start_tracker(
        use_sim_time=True,
        initial_rois=flatten_boxes(get_true_box(0)),
        image_timeout=0.2,
        drop_after=0.3,
    )
    clock_publisher = harness.create_publisher(Clock, "/clock")

    def publish_clock(index):
        clock_publisher.publish(Clock(clock=make_time_msg(get_message_class, get_stamp(index))))

    def play_frames(indices):
        """Return the target's id."""
        for index in indices:
            publish_clock(index)
            (track,) = tracker.publish_and_wait(make_frame(index)).tracks
            assert is_on_target(track, index)
        return track.id

    # The node's subscription to /clock is best effort, so each of these publishes until it arrives.
    def has_initial_time():
        publish_clock(0)
        return get_header_stamp(tracker.diagnostics.wait_for_next_message()) == get_stamp(0)

    def is_pause_reported():
        publish_clock(19)
        return tracker.wait_for_status("camera").message == "simulated time is paused"

    wait_until(has_initial_time)
    first_id = play_frames(range(20))
    message_count = len(tracker.tracks)
    for _ in range(2):
        wait_until(is_pause_reported)
    assert len(tracker.tracks) == message_count
    assert play_frames(range(20, 30)) == first_id

    start_index = len(tracker.tracks)
    assert play_frames(range(10)) != first_id
    (ended,) = tracker.tracks.wait_for_message(lambda message: message.ended, start_index).ended
    assert "jumped back" in ended.reason

    start_index, clock_indices = len(tracker.tracks), itertools.count(10)

    def advance_clock_and_check_lost():
        publish_clock(next(clock_indices))
        messages = tracker.tracks[start_index:]
        return any(track.state == Track.LOST for message in messages for track in message.tracks)

    wait_until(advance_clock_and_check_lost)


def test_looped_playback_has_increasing_wall_clock_stamps(harness, tmp_path):
    write_images(tmp_path, frame_count=25)
    tracker = harness.start_tracker(image_transport="compressed")
    start_stamp = time.time_ns()
    player = start_player(harness, tmp_path, "--loop", "--compressed", "--speed=4")
    wait_until(lambda: len(tracker.detections) > 60)
    stamps = [get_header_stamp(message) for message in tracker.detections]
    assert stamps == sorted(stamps)
    assert start_stamp < stamps[0] and stamps[-1] < time.time_ns()
    log = tracker.process.read_log()
    assert "jumped" not in log and "dropped" not in log
    player.terminate()
    assert player.wait(30) == 0
    assert "Traceback" not in player.read_log()


def test_player_publishes_recorded_camera_info_and_depth(harness, data):
    path = data / "rgbd" / "tum_fr1_rpy"
    message_classes = {Role.IMAGE: Image, Role.DEPTH: Image, Role.CAMERA_INFO: CameraInfo}
    recorders = {
        role: harness.record_topic(message_class, role.value)
        for role, message_class in message_classes.items()
    }
    assert start_player(harness, path, "--clock", "--end=0.2").wait(60) == 0
    last_messages = {item.role: item.message for item in open_source(path, end=0.2).iter_messages()}
    assert Role.DEPTH in last_messages
    for role, recorded in last_messages.items():
        stamp = get_header_stamp(recorded)
        published = recorders[role].wait_for_message(
            lambda message, stamp=stamp: get_header_stamp(message) == stamp
        )
        field = "k" if role is Role.CAMERA_INFO else "data"
        assert list(getattr(published, field)) == list(getattr(recorded, field))


def test_player_publishes_recorded_detections_that_start_a_target(harness, tmp_path):
    pytest.importorskip("rosbags")
    bag = write_moving_camera_bag(tmp_path / "bag", frame_count=15, with_detections=True)
    published = harness.record_topic(Detection2DArray, "detections_in")
    tracker = harness.start_tracker(use_sim_time=True, detector_enabled=True)
    assert start_player(harness, bag.path, "--lock-step").wait(60) == 0

    recorded = [
        item.message
        for item in open_source(bag.path).iter_messages()
        if item.role is Role.DETECTIONS
    ]
    wait_until(lambda: len(published) == len(recorded) > 0)
    assert list(map(get_header_stamp, published)) == list(map(get_header_stamp, recorded))
    assert list(map(detections_from_msg, published)) == list(map(detections_from_msg, recorded))
    last_message = tracker.tracks.wait_for_message(
        lambda message: get_header_stamp(message) == bag.stamps[-1]
    )
    (track,) = map(track_from_msg, last_message.tracks)
    assert track.label == "box" and track.estimate.box.iou(bag.boxes[-1]) > 0.6


def test_demo_reports_its_accuracy_and_writes_a_video(harness):
    video_path = harness.directory / "demo.mp4"
    demo = harness.start_process(get_executable_path("demo"), "--video", video_path)
    assert demo.wait(120) == 0
    assert "mean IoU" in demo.read_log()
    assert sum(1 for _ in open_source(video_path)) > 200


def test_lock_step_continues_after_an_image_that_the_node_drops(harness, tmp_path):
    pytest.importorskip("rosbags")
    images, _ = render_scene()
    valid_png = encode_png(images[0])
    payloads = iter([valid_png, valid_png[:200], valid_png])

    def make_message(stamp):
        return make_compressed_factory("png", next(payloads))(stamp)

    tracker = harness.start_tracker(
        use_sim_time=True, image_transport="compressed", initial_rois=flatten_boxes(TARGET_BOX)
    )
    bag = write_camera_bag(tmp_path / "bag", {"/image/compressed": make_message}, frame_count=3)
    player = start_player(harness, bag, "--lock-step")
    assert player.wait(50) == 0
    assert "Published 3" in player.read_log()
    assert len(tracker.detections) == 2


def test_lock_step_localizes_every_frame_of_a_rectified_bag_and_forwards_tf(harness, tmp_path):
    pytest.importorskip("rosbags")
    frame_count = 8
    # Camera info, depth and TF are recorded after each image.
    topics = CAMERA_TOPICS["ZED"] | {"/tf": make_tf_factory("odom", "base_link", 4.0)}
    bag = write_camera_bag(tmp_path / "bag", topics, frame_count)
    poses = harness.record_topic(PoseStamped, "lcrst_tracker/target_pose")
    detections = harness.record_topic(Detection3DArray, "lcrst_tracker/detections_3d")
    tf_messages = harness.record_topic(TFMessage, "/tf")
    harness.start_tracker(use_sim_time=True, initial_rois=flatten_boxes(TARGET_BOX))
    assert start_player(harness, bag, "--lock-step", "--follow=1").wait(60) == 0

    position = poses.wait_for_message().pose.position
    assert (position.x, position.y, position.z) == pytest.approx(TARGET_POSITION, abs=0.02)
    wait_until(lambda: len(detections) >= frame_count)
    assert [len(message.detections) for message in detections] == [1] * frame_count
    assert tf_messages.wait_for_message(
        lambda message: message.transforms[0].child_frame_id == "base_link"
    )


def test_installed_command_starts_evaluation_workers(harness, tmp_path):
    for name in "ab":
        write_sequence(tmp_path / "set" / name, frame_count=5)
    arguments = "eval", tmp_path / "set", "--jobs", "2", "--out", tmp_path / "out"
    process = harness.start_process(get_executable_path("lcrst"), *arguments)
    assert process.wait(120) == 0, process.read_log()


def test_installed_command_finds_rosbags_in_the_active_virtual_environment(harness, tmp_path):
    rosbags = pytest.importorskip("rosbags.rosbag2")
    if sys.prefix == sys.base_prefix or not rosbags.__file__.startswith(sys.prefix):
        pytest.skip("needs rosbags in a virtual environment")
    system_python = Path(sys.base_prefix, "bin", "python3")
    if subprocess.run([system_python, "-c", "import cv2, tqdm"], capture_output=True).returncode:
        pytest.skip("needs a system Python with the dependencies that rosdep installs")
    bag = write_camera_bag(tmp_path / "bag", {"/image": make_color_factory()})
    arguments = "track", bag, "--roi", format_roi(TARGET_BOX), "--out", "tracks.csv"
    process = harness.start_process(
        system_python, get_executable_path("lcrst"), *arguments, VIRTUAL_ENV=sys.prefix
    )
    assert process.wait(60) == 0
