"""The `nav2_follower` node, with scripted inputs and a fake Nav2 server."""

import signal

from follower_harness import ScriptedTarget
from nav2_harness import (
    ABORT_MESSAGE,
    BEHAVIOR_TREE,
    HAS_ERROR_MESSAGE,
    FakeNav2Server,
    OperatorClient,
    start_nav2_follower,
)
from ros_harness import DEFAULT_TIMEOUT, wait_until

# isort: split
import pytest
from diagnostic_msgs.msg import DiagnosticStatus


@pytest.fixture
def nav2(harness):
    return FakeNav2Server(harness)


@pytest.fixture
def follower(harness, nav2):
    return start_nav2_follower(harness, timeout=4)


@pytest.fixture
def target(harness, follower):
    return ScriptedTarget(harness)


def test_motion_limit_is_rejected_at_startup(harness):
    process = start_nav2_follower(harness, max_speed=0.2).process
    assert process.wait(DEFAULT_TIMEOUT) == 2
    assert "cannot apply max_speed" in process.read_log()


def test_goal_tracks_the_pose_only_while_it_is_visible_and_fresh(nav2, target):
    request = nav2.wait_for_goal().request
    assert request.behavior_tree == BEHAVIOR_TREE
    assert request.pose.pose.position.z == 3
    target.position_xz = 0.0, 4.0
    nav2.goal_updates.wait_for_next_message(lambda pose: pose.pose.position.z == 4)

    for stop_state in [{"is_visible": False}, {"stamp_age": 6.0}]:
        target.set_state(**stop_state)
        nav2.wait_until_idle()
        target.set_state()
        nav2.wait_for_goal()
    assert len(nav2.goals) == 3


@pytest.mark.usefixtures("target")
def test_aborted_goal_is_reported_and_sent_again(nav2, follower):
    nav2.wait_for_goal()
    nav2.abort_goal()
    wait_until(lambda: len(nav2.goals) == 2, "a second goal")

    expected_cause = ABORT_MESSAGE if HAS_ERROR_MESSAGE else "no TF"
    status = follower.wait_for_status(lambda status: status.level == DiagnosticStatus.WARN)
    assert expected_cause in status.message
    log = follower.process.read_log()
    assert "Nav2 aborted" in log
    assert expected_cause in log


@pytest.mark.usefixtures("target")
def test_shutdown_cancels_the_goal(nav2, follower):
    nav2.wait_for_goal()
    follower.stop_with_signal(signal.SIGHUP)
    assert not nav2.get_active_goals()
    assert "Traceback" not in follower.process.read_log()


@pytest.mark.usefixtures("target")
def test_no_goal_is_sent_after_an_operator_cancels_one(harness, nav2, follower):
    operator = OperatorClient(harness)
    nav2.wait_for_goal()
    operator.cancel_all_goals()
    nav2.wait_until_idle()
    follower.wait_for_status(lambda status: "another client canceled" in status.message)
    assert len(nav2.goals) == 1
