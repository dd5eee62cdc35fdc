"""The proportional law and its limits."""

import math

import pytest
from control_inputs import STEP_DURATION, make_step_times

from lcrst_tracker.control.command_history import STOP_COMMAND, CommandHistory, VelocityCommand
from lcrst_tracker.control.follow_control_law import ControlTarget, compute_follow_command
from lcrst_tracker.control.settings import ControllerSettings

SETTINGS = ControllerSettings(max_speed=1.2, speed_gain=2.0, turn_gain=2.0)
FULL_SPEED = VelocityCommand(1.2, 0.0)


def compute_command(target, previous_command=FULL_SPEED, latency=0.0):
    """Return the command for `target` after two seconds of `previous_command`."""
    commands = CommandHistory()
    *earlier_times, now = make_step_times(41)
    for time in earlier_times:
        commands.add_command(previous_command, time)
    return compute_follow_command(SETTINGS, target, commands, now, distance=1.0, latency=latency)


@pytest.mark.parametrize(
    ("target", "expected_speed"),
    [
        (ControlTarget((1.25, 0)), 0.5),
        (ControlTarget((1.02, 0)), 0.0),
        (ControlTarget((0.5, 0)), 0.0),
        (ControlTarget((-3, 0)), 0.0),
        (ControlTarget((9, 0)), 1.2),
        (ControlTarget((1.45, 0), camera_position=(0.2, 0)), 0.5),
        (ControlTarget((1.5, 0), range_error=0.2), 0.5),
        (ControlTarget((9, 0), range_error=0.5), 0.6),
        (ControlTarget((9, 0), range_error=None), 0.0),
        (ControlTarget((1.25, 0), radial_speed=0.5), 0.86),
        (ControlTarget((1.25, 0), radial_speed=0.1), 0.5),
    ],
    ids=[
        "proportional",
        "deadband",
        "too near",
        "behind",
        "max_speed",
        "measured from the camera",
        "range error adds a margin",
        "large range error lowers max_speed",
        "bearing only",
        "feedforward",
        "no feedforward for a slow target",
    ],
)
def test_linear_speed(target, expected_speed):
    assert compute_command(target).linear == pytest.approx(expected_speed)


@pytest.mark.parametrize(("angle", "expected_speed"), [(0.02, 0), (0.3, 0.6), (-2.0, -1.5)])
def test_angular_speed(angle, expected_speed):
    target = ControlTarget((math.cos(angle), math.sin(angle)))
    assert compute_command(target).angular == pytest.approx(expected_speed)


def test_acceleration_from_rest_is_limited():
    command = compute_command(ControlTarget((9, 0)), previous_command=STOP_COMMAND)
    assert command.linear == pytest.approx(SETTINGS.max_acceleration * STEP_DURATION)


def test_latency_limits_the_speed_to_half_a_meter_in_that_time():
    assert compute_command(ControlTarget((9, 0)), latency=1.0).linear == pytest.approx(0.5)


def test_motion_commanded_during_the_latency_is_subtracted():
    target = ControlTarget((1.5 * math.cos(0.25), 1.5 * math.sin(0.25)))
    command = compute_command(target, previous_command=VelocityCommand(1.0, 0.5), latency=0.525)
    assert command == STOP_COMMAND
