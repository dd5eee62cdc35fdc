"""When following yields to another client's Nav2 goal, and when it resumes."""

import pytest

from lcrst_tracker.control.navigation_supervisor import GoalState
from lcrst_tracker.control.operator_priority import FollowRequest, OperatorPriority

ACTION_NAME = "navigate_to_pose"
REQUEST = FollowRequest("1")


@pytest.fixture
def priority():
    """Follows `REQUEST`. A goal of another client ended before the start."""
    priority = OperatorPriority()
    assert priority.check_request(REQUEST) is None
    priority.process_status(ACTION_NAME, {b"old": GoalState.SUCCEEDED})
    assert priority.check_request(REQUEST) is None
    return priority


@pytest.mark.parametrize("action_name", [ACTION_NAME, "navigate_through_poses"])
@pytest.mark.parametrize("new_request", [FollowRequest("2"), FollowRequest("1", b"goal")])
def test_only_a_new_request_resumes_following(priority, action_name, new_request):
    priority.process_status(action_name, {b"new": GoalState.ACTIVE})
    assert f"executing another client's {action_name}" in priority.check_request(REQUEST).text
    priority.process_status(action_name, {b"new": GoalState.SUCCEEDED})
    assert priority.check_request(FollowRequest())  # as while the tracker is silent
    assert "select the target again" in priority.check_request(REQUEST).text
    assert priority.check_request(new_request) is None

    priority.process_status(action_name, {b"new": GoalState.SUCCEEDED})
    assert priority.check_request(new_request) is None


def test_request_during_the_goal_does_not_start_following_at_its_end(priority):
    priority.process_status(ACTION_NAME, {b"new": GoalState.ACTIVE})
    assert priority.check_request(FollowRequest("2"))
    priority.process_status(ACTION_NAME, {b"new": GoalState.SUCCEEDED})
    assert priority.check_request(FollowRequest("2"))


def test_goal_that_nav2_aborted_at_once_suspends_following(priority):
    priority.process_status(ACTION_NAME, {b"old": GoalState.SUCCEEDED, b"new": GoalState.ABORTED})
    assert priority.check_request(REQUEST)


def test_goal_of_a_server_that_has_exited_blocks_no_new_request(priority):
    priority.process_status(ACTION_NAME, {b"new": GoalState.ACTIVE})
    priority.reset_action(ACTION_NAME)
    assert priority.check_request(REQUEST)
    assert priority.check_request(FollowRequest("2")) is None
