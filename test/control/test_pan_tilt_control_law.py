"""The commands of the pan-tilt head."""

import math

import numpy as np
import pytest
from control_inputs import START_TIME, make_bearing, make_observation, make_step_times

from lcrst_tracker.control.joint_history import JointHistory, JointPositions
from lcrst_tracker.control.pan_tilt_control_law import COMMAND_HORIZON, PanTiltControlLaw
from lcrst_tracker.control.settings import PanTiltSettings
from lcrst_tracker.control.stop_reason import StopCause
from lcrst_tracker.core.errors import InputError

SETTINGS = PanTiltSettings()


def add_joint_state(law, now, pan, tilt=0.0, settings=SETTINGS):
    law.add_joint_state(settings, now, JointPositions(pan, tilt), ros_time=now)


def run_step(law, now, bearing, settings=SETTINGS):
    return law.run_step(settings, make_observation(now, pose=None, bearing=bearing), now)


@pytest.mark.parametrize(
    ("overrides", "left_angle", "expected_pan"),
    [
        ({}, 0.1, 0.6),
        ({"pan_reversed": True}, 0.1, 0.4),
        ({"max_rate": 1.0}, 0.5, 0.6),
        ({"max_pan": 0.55}, 0.1, 0.55),
    ],
)
def test_pan_centers_the_target_within_the_limits(overrides, left_angle, expected_pan):
    law, settings = PanTiltControlLaw(), PanTiltSettings(**overrides)
    add_joint_state(law, START_TIME, pan=0.5, settings=settings)
    output = run_step(law, START_TIME, make_bearing(START_TIME, left_angle), settings)
    assert output.command == pytest.approx((expected_pan, 0.0))


def test_bearing_is_combined_with_the_joint_positions_at_its_stamp():
    law = PanTiltControlLaw()
    add_joint_state(law, START_TIME, pan=0.0)
    add_joint_state(law, START_TIME + 0.2, pan=0.2, tilt=0.4)
    output = run_step(law, START_TIME + 0.2, make_bearing(START_TIME + 0.1))
    assert output.command == pytest.approx((0.1, 0.2))


def test_command_leads_a_target_that_moves_at_a_constant_rate():
    law, rate = PanTiltControlLaw(), 0.5
    for now in make_step_times(20):
        pan = rate * (now - START_TIME)
        add_joint_state(law, now, pan)
        output = run_step(law, now, make_bearing(now))
    assert output.command.pan == pytest.approx(pan + rate * COMMAND_HORIZON, abs=1e-3)


def test_stale_joint_state_gives_no_command():
    law = PanTiltControlLaw()
    add_joint_state(law, START_TIME, pan=0.0)
    output = run_step(law, START_TIME + 1, make_bearing(START_TIME + 1))
    assert output.command is None
    assert output.stop_reason.cause is StopCause.JOINT_STATES_STALE


def test_reversed_tilt_joint_mirrors_the_command():
    commands = []
    for sign in (1, -1):
        law, settings = PanTiltControlLaw(), PanTiltSettings(tilt_reversed=sign < 0)
        add_joint_state(law, START_TIME, pan=0.0, tilt=0.5 * sign, settings=settings)
        bearing = make_bearing(START_TIME)._replace(direction=(0, math.sin(0.1), math.cos(0.1)))
        commands.append(run_step(law, START_TIME, bearing, settings).command.tilt)
    assert commands == pytest.approx([0.6, -0.6])


@pytest.mark.parametrize(
    ("stamp", "positions", "expected_cause"),
    [
        (None, (math.nan, 0.0), StopCause.JOINT_STATES_INVALID),
        (None, (0.0, math.nan), StopCause.JOINT_STATES_INVALID),
        (None, (-math.inf, 0.0), StopCause.JOINT_STATES_INVALID),
        (None, (1e308, 0.0), StopCause.JOINT_STATES_INVALID),
        (0.0, (1.0, 0.0), StopCause.JOINT_STATES_STALE),
        (1e9, (1.0, 0.0), StopCause.JOINT_STATES_STALE),
        (math.nan, (1.0, 0.0), StopCause.JOINT_STATES_STALE),
        (START_TIME, (0.0, 0.0), StopCause.JOINT_STATES_STALE),
    ],
)
def test_invalid_joint_states_are_ignored_until_the_timeout(stamp, positions, expected_cause):
    law, outputs = PanTiltControlLaw(), []
    for index, now in enumerate(make_step_times(20)):
        if 0 < index < 15:
            time = now if stamp is None else stamp
            law.add_joint_state(SETTINGS, time, JointPositions(*positions), now)
        else:
            add_joint_state(law, now, pan=0.0)
        outputs.append(run_step(law, now, make_bearing(now, left_angle=0.1)))
    for output in outputs[:8] + outputs[15:]:
        assert output.command == pytest.approx((0.1, 0.0))
    for output in outputs[9:15]:
        assert output.command is None
        assert output.stop_reason.cause is expected_cause


@pytest.mark.parametrize("direction", [(math.nan, 0, 1), (0, math.inf, 1), (0, 0, 0)])
def test_invalid_bearing_gives_no_command_and_leaves_no_state(direction):
    law = PanTiltControlLaw()
    for index, now in enumerate(make_step_times(10)):
        add_joint_state(law, now, pan=0.0)
        bearing = make_bearing(now, left_angle=0.1)
        if index == 5:
            output = run_step(law, now, bearing._replace(direction=direction))
            assert output.command is None
            assert output.stop_reason.cause is StopCause.POSE_NOT_FINITE
        else:
            assert run_step(law, now, bearing).command == pytest.approx((0.1, 0.0))


@pytest.mark.filterwarnings("error")
def test_commands_are_finite_and_limited_for_any_order_of_stamps():
    law, rng, now = PanTiltControlLaw(), np.random.default_rng(0), START_TIME
    command_count = 0
    for _ in range(1000):
        now += rng.choice([0.0, 1e-9, 0.05, 0.5, -1.0], p=[0.1, 0.1, 0.76, 0.02, 0.02])
        joint_stamp, stamp = rng.choice([now, now, now, now - 0.05, now + 0.05, 0.0], 2)
        positions = JointPositions(*rng.choice([0.0, 0.1, -0.1, 0.2, math.nan], 2))
        law.add_joint_state(SETTINGS, joint_stamp, positions, now)
        command = run_step(law, now, make_bearing(stamp, rng.uniform(-0.5, 0.5))).command
        if command:
            command_count += 1
            assert np.abs(command).max() <= 0.2 + SETTINGS.max_rate * COMMAND_HORIZON
    assert command_count > 500


def test_step_back_of_the_clock_clears_the_histories():
    law = PanTiltControlLaw()
    for now in make_step_times(10):
        add_joint_state(law, now, pan=now - START_TIME)
        run_step(law, now, make_bearing(now))
    add_joint_state(law, 1.0, pan=0.0)
    assert run_step(law, 1.0, make_bearing(1.0, 0.1)).command == pytest.approx((0.1, 0.0))


def test_new_target_does_not_inherit_a_rate():
    law = PanTiltControlLaw()
    for now, target_id, angle in zip(make_step_times(2), "12", (-0.1, 0.1), strict=True):
        add_joint_state(law, now, pan=0.0)
        observation = make_observation(now, bearing=make_bearing(now, angle), target_id=target_id)
        assert law.run_step(SETTINGS, observation, now).command == pytest.approx((angle, 0.0))


def test_history_of_fast_joint_states_spans_its_duration():
    history = JointHistory()
    for time in np.arange(3001) / 1000:
        history.add_sample(time, JointPositions(time, -time), duration=2.0)
    times = np.array([1.1, 2.0, 3.0])
    assert history.interpolate_positions(times) == pytest.approx(np.outer(times, [1, -1]))


def test_inverted_joint_limits_are_rejected():
    with pytest.raises(InputError, match=r"min_tilt \(1\) is above max_tilt \(0.7\)"):
        PanTiltSettings(min_tilt=1.0)
