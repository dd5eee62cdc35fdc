"""How `follow_target` goals start and end. The tests share one tracker and one controller."""

import signal
import sys

from action_harness import (
    EXAMPLE_PATH,
    LEFT_RANGE,
    LEFT_TARGET,
    RIGHT_TARGET,
    ActionScene,
)
from ros_harness import DEFAULT_TIMEOUT, RosTestHarness, wait_until

# isort: split
import pytest
from scenario_selection import requires_all_scenarios

from lcrst_tracker.action import FollowTarget

Result, Feedback = FollowTarget.Result, FollowTarget.Feedback


@pytest.fixture(scope="module")
def harness():
    with RosTestHarness() as harness:
        yield harness


@pytest.fixture(scope="module")
def shared_scene(harness):
    return ActionScene(harness)


@pytest.fixture
def scene(shared_scene):
    yield shared_scene
    shared_scene.reset_scene()


def test_goal_with_roi_follows_the_target_and_reports_its_range(scene):
    goal = scene.send_goal(LEFT_TARGET)
    scene.wait_for_motion(LEFT_TARGET)
    assert goal.wait_for_feedback(Feedback.FOLLOWING).range == pytest.approx(LEFT_RANGE, abs=0.1)


def test_goal_distance_overrides_the_parameter(scene):
    scene.start_target(RIGHT_TARGET, "right")
    scene.send_goal(id="right", distance=4.0)
    command = scene.commands.wait_for_next_message(lambda command: command.angular.z < 0)
    assert command.linear.x == 0


@pytest.mark.parametrize(
    ("fields", "expected_message"),
    [
        ({}, "either roi or id"),
        ({"billboard": LEFT_TARGET, "distance": -1.0}, "distance"),
        ({"billboard": LEFT_TARGET, "lost_timeout": -1.0}, "lost_timeout"),
    ],
    ids=["no target", "negative distance", "negative lost_timeout"],
)
def test_invalid_goal_is_refused_and_does_not_replace_the_active_one(
    scene, fields, expected_message
):
    active_goal = scene.send_goal(LEFT_TARGET)
    scene.wait_for_motion(LEFT_TARGET)
    result = scene.send_goal(**fields).wait_for_result()
    assert result.reason == Result.REFUSED
    assert expected_message in result.message
    scene.wait_for_motion(LEFT_TARGET)
    assert not active_goal.has_ended


def test_goal_with_unknown_id_is_refused_and_clears_follow_id(scene):
    result = scene.send_goal(id="nobody").wait_for_result()
    assert result.reason == Result.REFUSED
    assert "no target has the id" in result.message
    wait_until(lambda: scene.tracker.get_parameter("follow_id") == "")


def test_new_goal_replaces_the_active_one_and_ends_its_target(scene):
    first_goal = scene.send_goal(LEFT_TARGET)
    scene.wait_for_motion(LEFT_TARGET)
    scene.start_target(RIGHT_TARGET, "right")
    scene.send_goal(id="right")
    assert first_goal.wait_for_result().reason == Result.REPLACED
    scene.wait_for_motion(RIGHT_TARGET)
    assert [track.id for track in scene.tracker.tracks.wait_for_next_message().tracks] == ["right"]


def test_cancel_stops_the_robot_and_keeps_an_existing_target(scene):
    scene.start_target(RIGHT_TARGET, "right")
    goal = scene.send_goal(id="right")
    scene.wait_for_motion(RIGHT_TARGET)
    goal.request_cancel()
    assert goal.wait_for_result().reason == Result.CANCELED
    scene.assert_robot_stays_stopped()
    tracks = scene.tracker.tracks[-1].tracks
    assert [(track.id, track.followed) for track in tracks] == [("right", False)]


def test_cancel_while_the_tracker_starts_the_target_leaves_the_robot_stopped(scene):
    for _ in range(3):
        goal = scene.send_goal(LEFT_TARGET)
        goal.request_cancel()
        assert goal.wait_for_result().reason == Result.CANCELED
    scene.assert_robot_stays_stopped()


def test_goal_ends_when_the_tracker_ends_its_target(scene):
    scene.start_target(RIGHT_TARGET, "right")
    goal = scene.send_goal(id="right")
    scene.wait_for_motion(RIGHT_TARGET)
    scene.tracker.stop_tracking("right")
    result = goal.wait_for_result()
    assert result.reason == Result.ENDED
    assert "the tracker ended target right" in result.message


def test_start_tracking_with_follow_ends_the_goal_and_moves_the_robot(scene):
    goal = scene.send_goal(LEFT_TARGET)
    scene.wait_for_motion(LEFT_TARGET)
    scene.start_target(RIGHT_TARGET, "right", follow=True)
    assert goal.wait_for_result().reason == Result.ENDED
    scene.wait_for_motion(RIGHT_TARGET)
    assert [track.id for track in scene.tracker.tracks.wait_for_next_message().tracks] == ["right"]


def test_inactive_tracker_refuses_a_goal(scene):
    assert scene.tracker.change_lifecycle_state("deactivate")
    result = scene.send_goal(id="right").wait_for_result()
    assert scene.tracker.change_lifecycle_state("activate")
    assert (result.reason, result.message) == (Result.REFUSED, "the node is not active")


def test_goal_ends_after_lost_timeout_and_the_target_does_not_restart_the_robot(scene):
    goal = scene.send_goal(LEFT_TARGET, lost_timeout=1.0)
    scene.wait_for_motion(LEFT_TARGET)
    scene.billboards = [RIGHT_TARGET]
    assert goal.wait_for_result().reason == Result.LOST
    assert goal.feedback[-1].state == Feedback.WAITING
    assert goal.feedback[-1].time_unseen > 0.5
    scene.billboards = [LEFT_TARGET, RIGHT_TARGET]
    scene.assert_robot_stays_stopped()


@pytest.mark.parametrize(
    "signal_number",
    [
        signal.SIGINT,
        pytest.param(signal.SIGHUP, marks=requires_all_scenarios),
        pytest.param(signal.SIGTERM, marks=requires_all_scenarios),  # see test_action_example.py
        pytest.param(signal.SIGQUIT, marks=requires_all_scenarios),
        pytest.param(signal.SIGTSTP, marks=requires_all_scenarios),
    ],
    ids=lambda signal_number: signal_number.name,
)
def test_example_client_cancels_its_goal_on_a_signal(harness, scene, signal_number):
    client = harness.start_process(sys.executable, EXAMPLE_PATH, *scene.get_box(LEFT_TARGET))
    scene.wait_for_motion(LEFT_TARGET)
    client.send_signal(signal_number)
    assert client.wait(DEFAULT_TIMEOUT) == 0
    assert "ended: the goal was canceled" in client.read_log()
    scene.assert_robot_stays_stopped()


def test_example_client_cancels_its_goal_when_stdout_is_closed(harness, scene):
    command = [sys.executable, EXAMPLE_PATH, *scene.get_box(LEFT_TARGET)]
    shell = harness.start_process("sh", "-c", '"$@" | grep -m 1 "following at 3.1"', "sh", *command)
    assert shell.wait(DEFAULT_TIMEOUT) == 0
    assert "BrokenPipeError" in shell.read_log()
    scene.assert_robot_stays_stopped()
