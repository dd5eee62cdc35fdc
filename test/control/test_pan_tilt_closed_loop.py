"""The pan-tilt control law with wrong stamps, late images, a frozen camera and a stalled head."""

import math

import numpy as np
import pytest
from pan_tilt_simulation import HALF_FIELD_OF_VIEW, HeadSimulation

from lcrst_tracker.control.settings import PanTiltSettings
from lcrst_tracker.control.stop_reason import StopCause
from testbed.pan_tilt_head import SimulatedHead

# (seconds by which the stamps are early, seconds by which the images are late)
DELAYS = [
    (0.0, 0.03),
    *[(offset, 0.03) for offset in (-0.15, 0.1, 0.23, 0.5, 0.9)],
    *[(0.0, latency) for latency in (0.1, 0.3, 0.6, 0.9)],
    (0.2, 0.6),
    (0.6, 0.2),
]
FRAME_RATES = [5, 10, 30]
SERVO_TIME_CONSTANT = 0.03  # seconds


def make_simulation(get_target_angles, stamp_offset, latency, **arguments):
    """Return a simulation with jitter in the latency, and a servo that lags."""
    head = SimulatedHead(servo_time_constant=SERVO_TIME_CONSTANT)
    return HeadSimulation(
        get_target_angles, stamp_offset, latency, latency_jitter=0.02, head=head, **arguments
    )


def compute_trackable_rate(latency, frame_rate):
    """Return the degrees per second at which a target moves 18 degrees before a head can react."""
    return 18 / (latency + 1 / frame_rate + 0.1)


def test_error_with_correct_stamps_at_120_degrees_per_second():
    errors = HeadSimulation(lambda time: (120 * max(time - 1, 0), 0)).run(4)
    assert errors.max() < 9
    assert errors[-100:].max() < 1


@pytest.mark.parametrize("frame_rate", FRAME_RATES)
@pytest.mark.parametrize(("stamp_offset", "latency"), DELAYS)
def test_head_settles_on_a_still_target(stamp_offset, latency, frame_rate):
    simulation = make_simulation(lambda _: (25, -10), stamp_offset, latency, frame_rate=frame_rate)
    approach_errors = simulation.run(3 + 2 * latency)
    assert approach_errors.max() <= approach_errors[0]
    errors = simulation.run(3)
    print(f"\nstill target: {errors.max():.1f} degrees")
    assert errors.max() < 2
    assert simulation.stop_causes == {None}
    assert simulation.law.capture_offset == pytest.approx(stamp_offset, abs=0.04)


@pytest.mark.parametrize("frame_rate", FRAME_RATES)
@pytest.mark.parametrize(("stamp_offset", "latency"), DELAYS)
def test_target_that_starts_from_the_center_stays_in_view(stamp_offset, latency, frame_rate):
    """The head has never moved, so it must estimate the capture offset while it follows."""
    rate = compute_trackable_rate(latency, frame_rate)
    simulation = make_simulation(
        lambda time: (rate * max(time - 3, 0), 0), stamp_offset, latency, frame_rate=frame_rate
    )
    errors = simulation.run(8)
    print(f"\n{rate:.0f} degrees per second: {errors.max():.1f} degrees")
    assert errors.max() < HALF_FIELD_OF_VIEW - 10
    assert errors[-100:].max() < 2 + rate * SERVO_TIME_CONSTANT


@pytest.mark.parametrize(("stamp_offset", "latency"), DELAYS)
def test_smooth_acceleration_does_not_bias_the_capture_offset(stamp_offset, latency):
    amplitude = 0.6 * compute_trackable_rate(latency, frame_rate=30)
    simulation = make_simulation(
        lambda time: (amplitude * (1 - math.cos(1.2 * max(time - 3, 0))), 0), stamp_offset, latency
    )
    simulation.run(7)
    assert simulation.run(12).max() < 5 + 12 * latency
    assert simulation.law.capture_offset == pytest.approx(stamp_offset, abs=0.04)


@pytest.mark.parametrize(("old_offset", "new_offset"), [(0.8, 0.1), (0.1, 0.8), (0.6, 0.75)])
def test_head_adapts_to_the_new_offset_of_a_restarted_driver(old_offset, new_offset):
    simulation = make_simulation(lambda time: (20 if time < 8 else 0, 0), old_offset, 0.03)
    simulation.run(5)
    simulation.stamp_offset = new_offset
    assert simulation.run(5).max() < 25
    assert simulation.run(2).max() < 2


@pytest.mark.parametrize(("stamp_offset", "latency"), DELAYS)
def test_static_image_of_a_simulator_is_centered(stamp_offset, latency):
    simulation = make_simulation(
        lambda time: (25, -10) if time < 6 else (5, 0), stamp_offset, latency, bearing_noise=0
    )
    for _ in range(2):
        errors = simulation.run(5.9)
        assert errors[-50:].max() < 1.5
        assert StopCause.CAMERA_FROZEN not in simulation.stop_causes


@pytest.mark.parametrize(("stamp_offset", "latency"), DELAYS)
def test_camera_that_is_frozen_from_the_start_stops_the_head(stamp_offset, latency):
    simulation = make_simulation(lambda _: (20, 0), stamp_offset, latency, is_frozen=True)
    simulation.run(8)
    assert 0 < math.degrees(simulation.head.positions[0]) < 25
    assert simulation.output.command is None
    assert simulation.output.stop_reason.cause is StopCause.CAMERA_FROZEN

    simulation.is_frozen = False
    assert simulation.run(5)[-50:].max() < 2


@pytest.mark.parametrize(("stamp_offset", "latency"), DELAYS)
def test_camera_that_freezes_during_motion_stops_the_head(stamp_offset, latency):
    rate = compute_trackable_rate(latency, frame_rate=30) / 2
    simulation = make_simulation(lambda time: (rate * max(time - 3, 0), 0), stamp_offset, latency)
    simulation.run(7)
    freeze_positions = simulation.head.positions.copy()
    simulation.is_frozen = True
    simulation.run(8)
    assert np.degrees(np.abs(simulation.head.positions - freeze_positions)).max() < 12
    assert simulation.output.stop_reason.cause is StopCause.CAMERA_FROZEN


def test_reset_allows_another_movement_on_a_static_image():
    simulation = HeadSimulation(lambda _: (20, 0), is_frozen=True)
    simulation.run(2)
    simulation.law.reset_motion_guard()
    simulation.run(2)
    assert simulation.stop_causes >= {None, StopCause.CAMERA_FROZEN}


@pytest.mark.parametrize("max_rate", [0.1, 3.0])
@pytest.mark.parametrize(("angles", "joint_names"), [((10, 0), "pan"), ((9, 9), "pan or tilt")])
def test_ignored_commands_are_reported_until_the_head_moves(angles, joint_names, max_rate):
    settings = PanTiltSettings(max_rate=max_rate)
    simulation = HeadSimulation(lambda _: angles, executes_commands=False, settings=settings)
    simulation.run(1.3)
    cause, text = simulation.output.stop_reason
    assert cause is StopCause.COMMAND_NOT_EXECUTED
    assert f"joint_trajectory have not moved {joint_names} for" in text

    simulation.executes_commands = True
    simulation.run(0.3)
    assert simulation.run(3)[-1] < 1
    assert simulation.stop_causes == {None}


@pytest.mark.parametrize("overrides", [{"max_pan": 0.1}, {"max_rate": 0.02}, {"max_rate": 0.0}])
def test_head_that_is_limited_by_its_settings_is_not_reported(overrides):
    simulation = HeadSimulation(lambda _: (25, 0), settings=PanTiltSettings(**overrides))
    simulation.run(4)
    assert simulation.stop_causes == {None}
