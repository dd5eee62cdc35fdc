"""`nav2_follower` with lost messages, outages, restarts and an operator, on a fake Nav2 server."""

import signal

from follower_harness import ScriptedTarget
from nav2_harness import (
    BEHAVIOR_TREE,
    FakeNav2Server,
    FaultyNav2Link,
    OperatorClient,
    start_nav2_follower,
    wait_for_end_status,
    wait_for_reason,
)
from ros_harness import DEFAULT_TIMEOUT, wait_until

# isort: split
import pytest
from action_msgs.msg import GoalStatus

REMOTE_ACTION_NAME = "remote/navigate_to_pose"


class SelectableTarget(ScriptedTarget):
    def select_target(self, target_id):
        self._target_id = target_id


@pytest.fixture
def nav2(harness):
    return FakeNav2Server(harness, REMOTE_ACTION_NAME)


@pytest.fixture
def link(harness, nav2):
    link = FaultyNav2Link(harness, REMOTE_ACTION_NAME)
    link.connect_server()
    return link


@pytest.fixture
def follower(harness, link):
    # Poses are in the fixed frame, so that `on_loss` works without TF.
    return start_nav2_follower(harness, timeout=4, fixed_frame="camera")


@pytest.fixture
def target(harness, follower):
    return ScriptedTarget(harness, target_id="1")


@pytest.fixture
def operator(harness):
    return OperatorClient(harness, REMOTE_ACTION_NAME)


def wait_for_cancel(goal):
    wait_until(lambda: goal.status == GoalStatus.STATUS_CANCELED, "the goal to be canceled")


def test_goal_is_canceled_when_nav2_is_reachable_again(nav2, link, follower, target):
    goal = nav2.wait_for_goal()
    link.disconnect_server()
    target.is_visible = False
    wait_for_reason(follower, "has not confirmed")
    assert goal.is_active

    link.connect_server()
    wait_for_cancel(goal)
    wait_for_reason(follower, "not visible")
    assert nav2.goals == [goal]


def test_following_resumes_on_a_restarted_nav2(harness, nav2, link, target):
    nav2.wait_for_goal()
    restarted_nav2 = FakeNav2Server(harness, "restarted/navigate_to_pose")
    link.disconnect_server()
    link.connect_server("restarted/navigate_to_pose")
    restarted_nav2.wait_for_goal()


def test_goal_is_canceled_although_no_response_arrives(harness, nav2, link, follower):
    link.lost_responses = {"send_goal", "get_result"}
    target = ScriptedTarget(harness)
    goal = nav2.wait_for_goal()
    link.lost_responses.add("cancel_goal")
    target.is_visible = False
    wait_for_cancel(goal)
    target.is_visible = True
    assert nav2.wait_for_goal() is not goal


@pytest.mark.usefixtures("target")
def test_shutdown_repeats_a_lost_cancel_request(nav2, link, follower):
    goal = nav2.wait_for_goal()
    link.lost_requests = {"cancel_goal"}
    follower.process.send_signal(signal.SIGTERM)
    wait_until(lambda: link.lost_request_count, "a cancel request")
    link.lost_requests = set()
    assert follower.process.wait(DEFAULT_TIMEOUT) == 0
    assert goal.status == GoalStatus.STATUS_CANCELED


def test_restarted_follower_cancels_the_goal_of_its_predecessor(harness, nav2, follower, target):
    goal = nav2.wait_for_goal()
    follower.process.kill()
    follower.process.wait()
    target.is_visible = False
    start_nav2_follower(harness, timeout=4)
    wait_for_cancel(goal)
    assert nav2.goals == [goal]


@pytest.mark.usefixtures("link")
def test_goal_from_before_the_start_is_not_disturbed(harness, nav2, operator):
    result_future = operator.send_goal()
    follower = start_nav2_follower(harness, timeout=4)
    ScriptedTarget(harness, target_id="1")
    wait_for_reason(follower, "executing another client's navigate_to_pose goal")
    follower.stop_with_signal(signal.SIGTERM)
    nav2.complete_goal()
    assert wait_for_end_status(result_future) == GoalStatus.STATUS_SUCCEEDED
    assert len(nav2.goals) == 1


def test_following_and_on_loss_yield_to_an_operator(harness, nav2, follower, operator):
    assert follower.set_parameter("on_loss", "go_to_last_seen")
    target = SelectableTarget(harness, target_id="1")
    follow_goal = nav2.wait_for_goal()
    # Nav2 aborts the first goal, because it is running another behavior tree.
    assert wait_for_end_status(operator.send_goal()) == GoalStatus.STATUS_ABORTED
    wait_for_cancel(follow_goal)

    result_future = operator.send_goal()
    wait_for_reason(follower, "executing another client's")
    target.is_visible = False
    wait_for_reason(follower, "on_loss is go_to_last_seen")
    target.is_visible = True
    nav2.complete_goal()
    assert wait_for_end_status(result_future) == GoalStatus.STATUS_SUCCEEDED
    wait_for_reason(follower, "select the target again")
    assert len(nav2.goals) == 3

    target.select_target("2")
    assert nav2.wait_for_goal().request.behavior_tree == BEHAVIOR_TREE
