"""The order in which lock-step playback publishes a recording's messages. This needs no ROS."""

from types import SimpleNamespace

import pytest

from lcrst_tracker.io.messages.header import make_header_msg, stamp_to_nanoseconds
from lcrst_tracker.io.recordings.base import RecordedMessage, Role, get_plain_message_type
from lcrst_tracker.ros.playback_order import InputsFirstReorderer

FRAME_PERIOD_NS = 40_000_000


def make_item(role, frame_index, delay_ns=0):
    stamp = frame_index * FRAME_PERIOD_NS
    message = SimpleNamespace(header=make_header_msg(get_plain_message_type, stamp, "camera"))
    return RecordedMessage(role, stamp + delay_ns, message)


def make_recording(frame_count, delay_by_role):
    items = [
        make_item(role, index, delay_ns)
        for index in range(frame_count)
        for role, delay_ns in delay_by_role.items()
    ]
    return sorted(items, key=lambda item: item.record_time)


def get_roles_and_indices(items):
    return [
        (item.role, stamp_to_nanoseconds(item.message.header.stamp) // FRAME_PERIOD_NS)
        for item in items
    ]


def test_late_depth_is_moved_to_just_before_its_image():
    recording = make_recording(20, {Role.IMAGE: 0, Role.DEPTH: 90_000_000})
    expected = [(role, index) for index in range(20) for role in (Role.DEPTH, Role.IMAGE)]
    assert get_roles_and_indices(InputsFirstReorderer(recording)) == expected


def test_each_image_follows_a_later_transform():
    recording = make_recording(20, {Role.IMAGE: 0, Role.TF: 90_000_000})
    order = get_roles_and_indices(InputsFirstReorderer(recording))
    for index in range(19):
        assert order.index((Role.TF, index + 1)) < order.index((Role.IMAGE, index))


def test_only_the_first_camera_info_is_moved_and_detections_stay_after_their_image():
    recording = make_recording(2, {Role.IMAGE: 0, Role.CAMERA_INFO: 1, Role.DETECTIONS: 2})
    assert get_roles_and_indices(InputsFirstReorderer(recording)) == [
        (Role.CAMERA_INFO, 0),
        (Role.IMAGE, 0),
        (Role.DETECTIONS, 0),
        (Role.IMAGE, 1),
        (Role.CAMERA_INFO, 1),
        (Role.DETECTIONS, 1),
    ]


def test_no_message_is_lost_and_record_times_do_not_decrease():
    delays = {Role.IMAGE: 0, Role.CAMERA_INFO: 5, Role.TF: 70_000_000, Role.DEPTH: 400_000_000}
    recording = make_recording(30, delays)
    reordered = list(InputsFirstReorderer(recording))
    for role in delays:
        messages = [item.message for item in reordered if item.role is role]
        assert messages == [item.message for item in recording if item.role is role]
    record_times = [item.record_time for item in reordered]
    assert record_times == sorted(record_times)


@pytest.mark.parametrize("index_step", [0, 1], ids=["constant record time", "25 Hz"])
def test_lookahead_is_bounded_when_depth_never_arrives(index_step):
    images = iter([make_item(Role.IMAGE, index * index_step) for index in range(100)])
    next(iter(InputsFirstReorderer(images)))
    assert len(list(images)) > 90
