"""Fixtures for tests of the real node. They import `ros_harness` lazily, because it needs ROS."""

import sys
from pathlib import Path

import pytest

FAULTY_NODE_SCRIPT = Path(__file__).with_name("node_with_faulty_trackers.py")


@pytest.fixture
def harness():
    from ros_harness import RosTestHarness

    with RosTestHarness() as harness:
        yield harness


@pytest.fixture
def dedicated_tracker(harness):
    """A node with the faulty trackers, in a process that the test may terminate."""
    from ros_harness import TrackerNodeClient

    return TrackerNodeClient(harness, harness.start_process(sys.executable, FAULTY_NODE_SCRIPT))


@pytest.fixture(scope="module")
def shared_tracker():
    from ros_harness import RosTestHarness, TrackerNodeClient

    with RosTestHarness() as harness:
        yield TrackerNodeClient(harness, harness.start_process(sys.executable, FAULTY_NODE_SCRIPT))


@pytest.fixture
def tracker(shared_tracker):
    """A newly activated node. A module's tests share its process, to save the start-up time."""
    # On a loaded computer, the interval between two frames must not exceed image_timeout.
    for name, value in {"image_timeout": 600, "drop_after": 30, "initial_rois": ""}.items():
        assert shared_tracker.set_parameter(name, value).successful
    start_index = len(shared_tracker.tracks)
    assert shared_tracker.change_lifecycle_state("deactivate")
    assert shared_tracker.change_lifecycle_state("activate")
    shared_tracker.tracks.wait_for_message(lambda message: not message.tracks, start_index)
    yield shared_tracker
    assert "Traceback" not in shared_tracker.process.read_log()
