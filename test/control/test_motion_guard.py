"""When the robot may move on an image that does not change."""

import pytest
from control_inputs import make_observation, make_step_times

from lcrst_tracker.control.motion_guard import StaticImageMotionGuard


class GuardedRobot:
    def __init__(self):
        self.guard = StaticImageMotionGuard(max_probe_time=1.5)
        self._times = iter(make_step_times(999))

    def may_move(self, is_image_static, is_moving=True, is_moving_fast=False):
        observation = make_observation(next(self._times), is_image_static=is_image_static)
        return self.guard.check_motion(observation, is_moving, is_moving_fast) is None


@pytest.mark.parametrize(("live_step_count", "may_probe"), [(1, True), (4, True), (20, False)])
def test_static_image_stops_the_robot_at_once_only_after_sustained_motion(
    live_step_count, may_probe
):
    """A simulator's first image counts as live, and its second may arrive before the base moves."""
    robot = GuardedRobot()
    for index in range(live_step_count):
        assert robot.may_move(is_image_static=False, is_moving=index > 0, is_moving_fast=index > 0)
    assert robot.may_move(is_image_static=True, is_moving_fast=True) == may_probe
    probe_step_count = sum(robot.may_move(is_image_static=True) for _ in range(40))
    assert probe_step_count == pytest.approx(30 if may_probe else 0, abs=1)


def test_time_at_rest_does_not_count_as_probing():
    robot = GuardedRobot()
    assert all(robot.may_move(is_image_static=True, is_moving=False) for _ in range(100))


def test_reset_allows_a_new_probe():
    robot = GuardedRobot()
    for _ in range(40):
        robot.may_move(is_image_static=True)
    assert not robot.may_move(is_image_static=True)
    robot.guard.reset()
    assert robot.may_move(is_image_static=True)
