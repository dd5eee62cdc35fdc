"""The tracker and the `pan_tilt` node in a closed loop."""

import math

import pytest
from pan_tilt_harness import STEP_DURATION, HeadFaults, PanTiltLoop
from scenario_selection import requires_all_scenarios

# isort: split
import numpy as np
from diagnostic_msgs.msg import DiagnosticStatus

START_PAN, PAN_LIMIT = -1.5, 2.0  # radians
TARGET_RATE = math.radians(120)  # per second
TARGET_ANGLE = math.radians(20)
FROZEN_MESSAGE = "the camera stream is frozen"


def start_loop(harness, target_angle, **arguments):
    loop = PanTiltLoop(harness, **arguments)
    loop.subscribe_to_commands()
    loop.start_following(target_angle)
    return loop


def get_commanded_positions(loop):
    """Return the (N, 2) positions of all commands."""
    return np.array([command.points[0].positions for command in loop.commands[:]])


def test_head_holds_a_fast_target_and_stops_at_its_limit(harness):
    loop = start_loop(
        harness, START_PAN, start_pan=START_PAN, min_pan=-PAN_LIMIT, max_pan=PAN_LIMIT
    )
    loop.run_steps(0.3, lambda _: START_PAN)
    duration = (PAN_LIMIT - START_PAN) / TARGET_RATE
    errors = loop.run_steps(duration, lambda time: START_PAN + TARGET_RATE * time)
    loop.run_steps(0.5, lambda time: PAN_LIMIT + min(TARGET_RATE * time, 0.3))

    print(f"\nmaximum pan error {math.degrees(errors.max()):.1f} degrees")
    assert errors.max() < math.radians(10)
    assert loop.pan > 1.98
    pans, tilts = get_commanded_positions(loop).T
    assert np.abs(pans).max() <= PAN_LIMIT
    assert np.all((tilts > -0.15) & (tilts < 0)), "the head must look up"


@pytest.mark.parametrize(
    ("stamp_offset", "latency", "target_rate"),
    [
        (0.9, 0.0, 60),
        (0.0, 0.9, 12),
        pytest.param(0.1, 0.0, 60, marks=requires_all_scenarios),
        pytest.param(0.5, 0.0, 60, marks=requires_all_scenarios),
        pytest.param(0.0, 0.3, 30, marks=requires_all_scenarios),
        pytest.param(0.4, 0.4, 25, marks=requires_all_scenarios),
    ],
)
def test_head_settles_and_follows_with_early_stamps_or_late_images(
    harness, stamp_offset, latency, target_rate
):
    loop = start_loop(harness, TARGET_ANGLE, faults=HeadFaults(stamp_offset, latency))
    # The follower accepts an age over `timeout` once it has been constant for a second.
    loop.run_until_command(TARGET_ANGLE)
    approach_errors = loop.run_steps(0.8 + latency, lambda _: TARGET_ANGLE)
    still_errors = loop.run_steps(0.6, lambda _: TARGET_ANGLE)
    moving_errors = loop.run_steps(
        1.2 + latency, lambda time: TARGET_ANGLE - math.radians(target_rate) * time
    )

    still_error, moving_error = np.degrees([still_errors.max(), moving_errors.max()])
    print(f"\nstill target {still_error:.1f} degrees, moving target {moving_error:.1f} degrees")
    assert approach_errors.max() < TARGET_ANGLE + math.radians(2)
    assert still_error < 2
    assert moving_error < 20
    assert moving_errors[-1] < math.radians(4)
    values = {pair.key: pair.value for pair in loop.wait_for_status("following").values}
    assert float(values["capture offset (ms)"]) == pytest.approx(1e3 * stamp_offset, abs=35)


@pytest.mark.parametrize(
    ("noisy", "expected_message"),
    [(True, "the image is frozen"), (False, FROZEN_MESSAGE)],
    ids=["noisy sensor", "noiseless simulator"],
)
def test_head_stops_when_the_camera_freezes_and_resumes(harness, noisy, expected_message):
    loop, rate = start_loop(harness, 0.0, noisy=noisy), math.radians(40)
    loop.run_steps(0.2, lambda _: 0.0)
    loop.run_steps(0.5, lambda time: rate * time)
    freeze_pan, target_angle = loop.pan, rate * 0.5
    assert freeze_pan > target_angle / 2

    loop.faults.is_camera_frozen = True
    loop.run_steps(1.5, lambda _: target_angle, expects_command=False)
    print(f"\nturned {math.degrees(loop.pan - freeze_pan):.1f} degrees after the freeze")
    assert abs(loop.pan - freeze_pan) < math.radians(10)
    loop.wait_for_status(expected_message)

    loop.faults.is_camera_frozen = False
    errors = loop.run_steps(0.7, lambda time: target_angle + min(rate * time, 0.2))
    assert errors[-1] < math.radians(2)


def test_camera_that_is_frozen_from_the_start_turns_the_head_no_further_than_the_target(harness):
    loop = start_loop(harness, TARGET_ANGLE, faults=HeadFaults(is_camera_frozen=True))
    loop.run_steps(STEP_DURATION, lambda _: TARGET_ANGLE)
    loop.run_steps(1.5, lambda _: TARGET_ANGLE, expects_command=False)
    assert 0 < loop.pan < TARGET_ANGLE + 0.02
    loop.wait_for_status(FROZEN_MESSAGE)


def test_head_reports_undelivered_and_ignored_commands_and_then_centers_a_static_image(harness):
    loop = PanTiltLoop(harness, HeadFaults(ignores_commands=True), noisy=False)
    loop.start_following(TARGET_ANGLE)
    loop.run_steps(0.5, lambda _: TARGET_ANGLE, expects_command=False)
    status = loop.wait_for_status("/joint_trajectory has no subscriber")
    assert status.level == DiagnosticStatus.WARN

    loop.subscribe_to_commands()
    loop.run_steps(1.2, lambda _: TARGET_ANGLE)
    status = loop.wait_for_status("the commands on /joint_trajectory have not moved pan")
    assert status.level == DiagnosticStatus.WARN

    loop.faults.ignores_commands = False
    errors = loop.run_steps(0.8, lambda _: TARGET_ANGLE)
    assert errors[-1] < math.radians(1)
    loop.wait_for_status("following")


def test_nan_joint_states_never_reach_a_command(harness):
    loop, rate = start_loop(harness, 0.0), math.radians(30)
    loop.run_steps(0.3, lambda time: rate * time)
    loop.faults.has_nan_joint_state = True
    loop.run_steps(STEP_DURATION, lambda _: rate * 0.3)
    loop.faults.has_nan_joint_state = False
    errors = loop.run_steps(0.4, lambda time: rate * (0.3 + STEP_DURATION + time))
    assert errors.max() < math.radians(5)

    loop.faults.has_nan_joint_state = True
    loop.run_steps(0.6, lambda _: 0.4, expects_command=False)
    loop.wait_for_status("/joint_states has invalid positions: pan is nan")
    loop.faults.has_nan_joint_state = False
    errors = loop.run_steps(0.5, lambda _: 0.4)
    assert errors[-1] < math.radians(2)
    assert np.isfinite(get_commanded_positions(loop)).all()
