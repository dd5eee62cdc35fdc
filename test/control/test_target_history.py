"""The followers' model of the target's motion, when the fixed frame or the clock jumps."""

import math

import numpy as np
import pytest
from control_inputs import START_TIME, make_observation, make_robot_transforms, make_step_times

from lcrst_tracker.control.navigation_goals import (
    compute_follow_goal,
    compute_search_goal,
    update_base_pose,
)
from lcrst_tracker.control.observation import TargetObservation
from lcrst_tracker.control.settings import Nav2Settings
from lcrst_tracker.control.target_history import TargetMotionHistory

JUMP_INDEX = 30
SPEED = 1.0  # m/s, of the base and of the target 2 m ahead of it


def get_base_pose(x=0.0, y=0.0, heading=0.0):
    return make_robot_transforms(x, y, heading).lookup_transform("odom", "base_link")


@pytest.mark.parametrize("base_delay_step_count", [0, 1], ids=["same TF", "later TF"])
@pytest.mark.parametrize(
    ("jump", "spread_step_count", "clock_step"),
    [
        ((0, 0, 0.25), 1, 0),
        ((0, 0, 0.25), 2, 0),
        ((2.5, 0, 0), 1, 0),
        ((-2.5, 0, 0), 4, 0),
        ((0, 0, 0), 1, -0.3),
    ],
)
def test_velocity_relative_to_the_base_is_unchanged_by_a_jump(
    jump, spread_step_count, clock_step, base_delay_step_count
):
    def compute_base_pose(now, index):
        fraction = np.clip((index + 1 - JUMP_INDEX) / spread_step_count, 0, 1)
        base_x = SPEED * (now - START_TIME)
        return get_base_pose(*fraction * np.array(jump)).compose(get_base_pose(base_x))

    history = TargetMotionHistory()
    for index, now in enumerate(make_step_times(2 * JUMP_INDEX)):
        stamp = round((now + (clock_step if index >= JUMP_INDEX else 0)) * 1e9)
        position = compute_base_pose(now, index).transform_point((2, 0, 0))
        base_pose = compute_base_pose(now, index - base_delay_step_count)
        history.add_base_pose(now, base_pose)
        velocity = history.add_position(stamp, position, range_std=0.03).velocity
        if index >= JUMP_INDEX:
            assert velocity @ base_pose.rotation[:, 0] == pytest.approx(SPEED, abs=0.1)


def test_abrupt_real_motion_of_a_base_is_no_jump():
    history, x, heading = TargetMotionHistory(), 0.0, 0.0
    speeds = [0, 0.4, 0.8, 1.2, 1.6, 2, 2, 0, 0, -0.4, -0.8]  # m/s and rad/s; it hits a wall
    for now, speed in zip(make_step_times(len(speeds)), speeds, strict=True):
        x, heading = x + 0.05 * speed, heading + 0.05 * speed
        history.add_base_pose(now, get_base_pose(x, 0, heading))
    assert history.frame_jump_count == 0


@pytest.mark.parametrize(
    ("on_loss", "expected_position"), [("turn", (2.5, 0, 0)), ("go_to_last_seen", (2.5, 3, 0))]
)
def test_search_goal_moves_with_a_jump_after_the_loss(on_loss, expected_position):
    settings, history = Nav2Settings(on_loss=on_loss), TargetMotionHistory()
    transforms = make_robot_transforms()
    *seen_times, loss_time, jump_time = make_step_times(12)
    for now in seen_times:
        assert not update_base_pose(settings, make_observation(now), transforms, history)
        compute_follow_goal(settings, make_observation(now), transforms, history)
    assert not update_base_pose(settings, TargetObservation(loss_time, None), transforms, history)

    transforms = make_robot_transforms(x=2.5, heading=math.pi / 2)
    assert update_base_pose(settings, TargetObservation(jump_time, None), transforms, history)
    goal = compute_search_goal(settings, transforms, history)
    assert goal.position == pytest.approx(expected_position, abs=0.01)
    assert goal.orientation == pytest.approx((0, 0, math.sqrt(0.5), math.sqrt(0.5)), abs=0.01)


def test_dead_reckoned_heading_does_not_move_with_a_jump():
    history = TargetMotionHistory()
    for index, now in enumerate(make_step_times(6)):
        history.add_base_pose(now, get_base_pose(heading=1.0 if index >= 4 else 0.0))
        history.add_heading(now, 0.3)
    assert history.frame_jump_count == 1
    assert history.predict_heading(now + 1) == pytest.approx(0.3)
