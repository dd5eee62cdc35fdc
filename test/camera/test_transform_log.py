"""The messages from which a TF buffer is rebuilt after a clock step."""

import pytest

from lcrst_tracker.camera.transform_log import TransformLog

MILLISECOND = 10**6


def add_messages(log, parent_frame, child_frame, milliseconds):
    """Return whether the buffer can take each message. A message is its frame and time."""
    return [
        log.add_message(parent_frame, child_frame, time * MILLISECOND, (child_frame, time))
        for time in milliseconds
    ]


@pytest.fixture
def log():
    log = TransformLog()
    log.add_static_message("/base_link", "/camera", "mount")
    add_messages(log, "map", "odom", [9000])
    add_messages(log, "odom", "base_link", [9000, 9100, 9200])
    add_messages(log, "base_link", "wheel", [9200])
    return log


@pytest.mark.parametrize(("time", "expected_times"), [(9050, [9000, 9050]), (10, [10])])
def test_clock_step_drops_only_the_later_messages_of_that_link(log, time, expected_times):
    assert add_messages(log, "odom", "base_link", [time]) == [False]
    assert log.has_stale_link(["map", "/camera"])
    base_messages = [("base_link", time) for time in expected_times]
    assert log.take_messages() == (["mount"], [("odom", 9000), *base_messages, ("wheel", 9200)])
    assert not log.has_stale_link(["map", "camera"])
    assert add_messages(log, "odom", "base_link", [time + 50]) == [True]


def test_repeated_and_slightly_reordered_stamps_are_no_clock_step(log):
    assert all(add_messages(log, "odom", "base_link", [9200, 9190, 9210]))


def test_unrelated_link_needs_no_rebuild(log):
    add_messages(log, "base_link", "wheel", [10])
    assert not log.has_stale_link(["map", "camera"])
    assert log.has_stale_link(["wheel"])


def test_log_is_bounded(log):
    add_messages(log, "odom", "base_link", [*range(10_000, 60_000, 100), *[60_000] * 100])
    assert len(log.take_messages()[1]) < 30
