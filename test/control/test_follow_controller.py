"""Whole steps of the example controller: TF, the control law, the motion guard and the search."""

import pytest
from control_inputs import (
    START_TIME,
    TransformTable,
    make_observation,
    make_robot_transforms,
    make_step_times,
)

from lcrst_tracker.control.command_history import STOP_COMMAND
from lcrst_tracker.control.follow_controller import PROBE_SPEED, FollowController
from lcrst_tracker.control.observation import TargetObservation
from lcrst_tracker.control.obstacles.guard import ObstacleGuard
from lcrst_tracker.control.settings import ControllerSettings
from lcrst_tracker.control.stop_reason import StopCause
from lcrst_tracker.control.target_history import TargetMotionHistory

SETTINGS = ControllerSettings(max_speed=5.0, max_acceleration=20.0, require_obstacle_sensor=False)


def make_controller(transforms):
    return FollowController(transforms, ObstacleGuard(transforms))


def run_steps(controller, observations):
    history = TargetMotionHistory()
    return [controller.run_step(SETTINGS, observation, history) for observation in observations]


def test_camera_is_assumed_to_face_forward_without_tf():
    controller = make_controller(TransformTable())
    (output,) = run_steps(controller, [make_observation(START_TIME, right=-1.0)])
    assert output.stop_reason is None
    assert output.command.linear > 0
    assert output.command.angular > 0
    assert (controller.is_camera_in_tf, controller.uses_target_velocity) == (False, False)


def test_base_turns_to_a_target_that_is_centered_in_a_panned_camera():
    controller = make_controller(make_robot_transforms(camera_pan=-0.25))
    (output,) = run_steps(controller, [make_observation(START_TIME)])
    assert output.command.angular == pytest.approx(-0.25 * SETTINGS.turn_gain)


def test_base_stops_when_tf_loses_a_camera_that_it_had():
    transforms = make_robot_transforms()
    controller = make_controller(transforms)
    first, second = map(make_observation, make_step_times(2))
    run_steps(controller, [first])
    transforms.transforms.clear()
    (output,) = run_steps(controller, [second])
    assert output.command == STOP_COMMAND
    assert output.stop_reason.cause is StopCause.TRANSFORM_UNAVAILABLE


def test_odometry_adds_feedforward_for_a_receding_target():
    observations = [
        make_observation(now, ahead=1.1 + (now - START_TIME)) for now in make_step_times(20)
    ]
    with_odometry = run_steps(make_controller(make_robot_transforms()), observations)[-1]
    without_odometry = run_steps(make_controller(TransformTable()), observations)[-1]
    feedforward = with_odometry.command.linear - without_odometry.command.linear
    assert feedforward == pytest.approx(0.72, abs=0.05)


def test_static_image_allows_only_a_short_slow_probe():
    observations = [
        make_observation(now, right=1.0, is_image_static=True) for now in make_step_times(40)
    ]
    outputs = run_steps(make_controller(TransformTable()), observations)
    assert outputs[10].command == (PROBE_SPEED, -PROBE_SPEED)
    assert outputs[-1].command == STOP_COMMAND
    assert outputs[-1].stop_reason.cause is StopCause.CAMERA_FROZEN


def test_search_turns_in_place_to_the_last_heading_and_stops_there():
    controller, history = make_controller(TransformTable()), TargetMotionHistory()
    history.add_heading(START_TIME, 1.0)
    commands = [
        controller.run_step(
            SETTINGS, TargetObservation(now, None), history, is_searching=True
        ).command
        for now in make_step_times(60)
    ]
    assert commands[0] == (0, SETTINGS.max_turn)
    assert commands[-1] == STOP_COMMAND
