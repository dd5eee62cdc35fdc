"""Which depth, camera pose and detections each frame of a bag gets."""

import numpy as np
import pytest
from camera_bags import (
    COLOR_IMAGE,
    TARGET_BOX,
    get_frame_stamps,
    make_camera_messages,
    make_color_factory,
    make_depth_factory,
    make_detections_message,
    make_info_factory,
    make_tf_message,
    write_camera_bag,
    write_messages,
)
from sample_data import FRAME_PERIOD_NS, START_STAMP

from lcrst_tracker import Detection, FrameInputs, InputError, Roi
from lcrst_tracker.camera.frame import Frame
from lcrst_tracker.io.recordings.base import Role
from lcrst_tracker.io.recordings.frame_inputs_reader import FrameInputsReader
from lcrst_tracker.io.recordings.offline_runner import OfflineRunner
from lcrst_tracker.io.recordings.source import open_source
from lcrst_tracker.pipeline.config import Config

pytest.importorskip("rosbags")

SECOND = 10**9
FRAME_COUNT = 12
STAMPS = get_frame_stamps(FRAME_COUNT)
COLOR_TOPICS = {"/image": make_color_factory(), "/camera_info": make_info_factory()}


def open_color_bag(directory, extra_messages, **options):
    messages = make_camera_messages(COLOR_TOPICS, FRAME_COUNT) + extra_messages
    return open_source(write_messages(directory / "bag", messages), **options)


def read_inputs(source, **settings):
    return [inputs for _, inputs in FrameInputsReader(source, Config().with_overrides(settings))]


def make_tf_messages(latency=0, child_frame="optical"):
    """base_link moves along x by 1 m per frame, and is sampled halfway between the frames."""
    mount = make_tf_message("base_link", child_frame, 0, (0, 0, 0.5))
    messages = [("/tf_static", START_STAMP + latency, mount)]
    for position in np.arange(-0.5, FRAME_COUNT):
        stamp = START_STAMP + round(position * FRAME_PERIOD_NS)
        message = make_tf_message("odom", "base_link", stamp, (position, 0, 0))
        messages.append(("/tf", stamp + latency, message))
    return messages


def make_detection_item(frame_index, record_time=None, topic="/detections", stamp_offset=0):
    """The detection's id is the index of its frame."""
    stamp = START_STAMP + frame_index * FRAME_PERIOD_NS + stamp_offset
    message = make_detections_message(stamp, [Detection(TARGET_BOX, id=str(frame_index))])
    return topic, stamp if record_time is None else record_time, message


def read_detected_indices(source):
    """Return, for each frame that is read, the index of the frame that its detections are from."""
    indices = []
    for inputs in read_inputs(source, detector_enabled=True):
        if inputs.detections is None:
            indices.append(None)
        else:
            assert inputs.detections.stamp == inputs.image.stamp
            (detection,) = inputs.detections.detections
            indices.append(int(detection.id))
    return indices


def test_each_frame_gets_the_depth_images_since_the_previous_frame(tmp_path):
    path = write_camera_bag(tmp_path / "bag", COLOR_TOPICS | {"/depth": make_depth_factory()})
    all_inputs = read_inputs(open_source(path, max_rate=25 / 3))
    depth_stamps = [[depth.stamp for depth in inputs.depth] for inputs in all_inputs]
    assert depth_stamps == [STAMPS[:1], STAMPS[1:4], STAMPS[4:7]]
    assert all(inputs.camera.fx == 200 for inputs in all_inputs)


@pytest.mark.parametrize("clock_step", [SECOND // 4, START_STAMP // 2])
def test_depth_and_poses_continue_after_the_stamps_step_back(tmp_path, clock_step):
    factories = {"/depth": make_depth_factory()} | COLOR_TOPICS
    messages = []
    for index, record_time in enumerate(STAMPS):
        stamp = record_time - (clock_step if index >= FRAME_COUNT // 2 else 0)
        transform = make_tf_message("odom", "optical", stamp, (index, 0, 0))
        messages.append(("/tf", record_time - 1, transform))
        messages += [(topic, record_time, make(stamp)) for topic, make in factories.items()]
    source = open_source(write_messages(tmp_path / "bag", messages))
    all_inputs = read_inputs(source, target_frame="odom")
    assert [inputs.camera_pose.translation[0] for inputs in all_inputs] == list(range(FRAME_COUNT))
    for inputs in all_inputs:
        assert [depth.stamp for depth in inputs.depth] == [inputs.image.stamp]


def test_inputs_that_the_config_cannot_use_are_left_out(tmp_path):
    source = open_color_bag(tmp_path, [*make_tf_messages(), make_detection_item(0)])
    for inputs in read_inputs(source):
        assert inputs == FrameInputs(inputs.image, depth=())
    assert source.warnings == []


@pytest.mark.parametrize("latency", [0, SECOND])
def test_poses_are_interpolated_at_the_image_stamps(tmp_path, latency):
    source = open_color_bag(tmp_path, make_tf_messages(latency))
    all_inputs = read_inputs(source, target_frame="odom", floor_frame="base_link")
    for index, inputs in enumerate(all_inputs):
        assert inputs.camera_pose.translation == pytest.approx([index, 0, 0.5])
        assert inputs.floor_pose.translation == pytest.approx([0, 0, 0.5])
    assert (len(all_inputs), source.warnings) == (FRAME_COUNT, [])


def test_optical_frame_replaces_the_frame_id_of_the_images(tmp_path):
    source = open_color_bag(tmp_path, make_tf_messages(child_frame="lens"))
    *_, last_inputs = read_inputs(source, target_frame="odom", optical_frame="lens")
    assert last_inputs.camera_pose.translation == pytest.approx([FRAME_COUNT - 1, 0, 0.5])


@pytest.mark.parametrize(
    "tf_count, pose_count, cause",
    [
        (0, 0, "ignoring target_frame 'odom': the recording has no TF"),
        (1, 0, "no TF from 'optical' to 'odom'"),
        (5, 3, "the TF from 'base_link' to 'odom' ends 0.020 s before"),
    ],
)
def test_missing_tf_gives_one_warning_and_no_pose(tmp_path, tf_count, pose_count, cause):
    source = open_color_bag(tmp_path, make_tf_messages()[:tf_count])
    has_pose = [
        inputs.camera_pose is not None for inputs in read_inputs(source, target_frame="odom")
    ]
    assert has_pose == [index < pose_count for index in range(FRAME_COUNT)]
    (warning,) = source.warnings
    assert cause in warning


def test_invalid_transforms_are_skipped_with_one_warning(tmp_path):
    invalid_messages = [
        ("/tf", stamp, make_tf_message("odom", "base_link", stamp, (0, 0, 0), (0, 0, 0, 0)))
        for stamp in STAMPS
    ]
    source = open_color_bag(tmp_path, make_tf_messages() + invalid_messages)
    *_, last_inputs = read_inputs(source, target_frame="odom")
    assert last_inputs.camera_pose.translation[0] == pytest.approx(FRAME_COUNT - 1)
    (warning,) = source.warnings
    assert "not normalized" in warning


@pytest.mark.parametrize(
    "get_record_time",
    [
        lambda index: STAMPS[index] - 1,
        lambda index: STAMPS[index] + 3 * FRAME_PERIOD_NS,
        lambda index: STAMPS[index] + 3600 * SECOND,
        lambda index: STAMPS[-1] + SECOND - index,
    ],
    ids=["early", "late", "appended", "reversed"],
)
def test_detections_are_given_with_the_frame_of_their_stamp(tmp_path, get_record_time):
    messages = [make_detection_item(index, get_record_time(index)) for index in (0, 4, 5, 11)]
    source = open_color_bag(tmp_path, messages)
    expected = [index if index in (0, 4, 5, 11) else None for index in range(FRAME_COUNT)]
    assert (read_detected_indices(source), source.warnings) == (expected, [])


def test_many_detections_of_earlier_images_do_not_block_later_ones(tmp_path):
    indices = range(-200, FRAME_COUNT)
    messages = [make_detection_item(index, STAMPS[-1] + SECOND + index) for index in indices]
    assert read_detected_indices(open_color_bag(tmp_path, messages)) == list(range(FRAME_COUNT))


@pytest.mark.parametrize(
    "detected_indices, expected",
    [
        (range(FRAME_COUNT), [0, 3, 6, 9]),
        ([1, 5, 8], [1, None, 5, 8]),
    ],
)
def test_detections_of_skipped_images_go_to_the_nearest_frame(tmp_path, detected_indices, expected):
    messages = [make_detection_item(index) for index in detected_indices]
    source = open_color_bag(tmp_path, messages, max_rate=25 / 3)
    assert read_detected_indices(source) == expected


def test_detections_of_a_distant_skipped_image_are_not_used(tmp_path):
    messages = [make_detection_item(4), make_detection_item(8)]
    source = open_color_bag(tmp_path, messages, max_rate=2.5)  # indices 0 and 10
    assert read_detected_indices(source) == [None, 8]


def test_detections_that_match_no_image_stamp_give_a_warning(tmp_path):
    messages = [make_detection_item(index, stamp_offset=1000) for index in range(FRAME_COUNT)]
    source = open_color_bag(tmp_path, messages)
    assert read_detected_indices(source) == [None] * FRAME_COUNT
    (warning,) = source.warnings
    assert "no message on /detections" in warning


@pytest.mark.parametrize(
    "topics, option, expected_topic",
    [
        (["/yolo", "/lcrst_tracker/detections", "/a/lcrst_tracker/candidates"], None, "/yolo"),
        (["/lcrst_tracker/detections"], None, None),
        (["/lcrst_tracker/detections"], "lcrst_tracker/detections", "/lcrst_tracker/detections"),
        (["/yolo", "/faces"], "/faces", "/faces"),
        (["/yolo"], "none", None),
    ],
)
def test_detections_topic_is_selected_and_played_back(tmp_path, topics, option, expected_topic):
    messages = [make_detection_item(0, topic=topic) for topic in topics]
    source = open_color_bag(tmp_path, messages, detections_topic=option)
    assert source.topics.get(Role.DETECTIONS) == expected_topic
    roles = [recorded.role for recorded in source.iter_messages()]
    assert roles.count(Role.DETECTIONS) == (1 if expected_topic else 0)


def test_several_detections_topics_are_listed_only_if_the_detector_is_enabled(tmp_path):
    messages = [make_detection_item(0, topic=topic) for topic in ("/yolo", "/faces")]
    source = open_color_bag(tmp_path, messages)
    read_inputs(source)
    assert source.warnings == []
    assert read_detected_indices(source) == [None] * FRAME_COUNT
    (warning,) = source.warnings
    assert all(text in warning for text in ("--detections-topic", "/yolo (", "/faces ("))


def test_runner_warns_once_for_each_kind_of_skipped_frame():
    def fail_to_decode():
        raise InputError("corrupt test image")

    warnings = []
    runner = OfflineRunner(Config(), warnings.append, [Roi(TARGET_BOX)])
    frames = [Frame.from_image(COLOR_IMAGE, STAMPS[index]) for index in (0, 2, 1, 4, 3, 5)]
    frames += [Frame(fail_to_decode, 192, 144, nbytes=0, stamp=stamp) for stamp in STAMPS[6:8]]
    skipped_numbers = [
        frame_number
        for frame_number, frame in enumerate(frames, start=1)
        if runner.process_frame(frame_number, FrameInputs(frame)) is None
    ]
    assert skipped_numbers == [3, 5, 7, 8]
    order_warning, decode_warning = warnings
    assert "frame 3" in order_warning and "out of order" in order_warning
    assert "frame 7" in decode_warning and "corrupt test image" in decode_warning


def test_runner_without_a_detector_ignores_detections():
    runner = OfflineRunner(Config(), add_warning=pytest.fail)
    inputs = FrameInputs(COLOR_IMAGE, detections=[Detection(TARGET_BOX)])
    assert [runner.process_frame(number, inputs).tracks for number in (1, 2)] == [[], []]
