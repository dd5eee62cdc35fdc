"""When a base searches for a lost target, and in which direction."""

import math

import pytest
from control_inputs import START_TIME, make_step_times

from lcrst_tracker.control.loss_behavior import describe_search, should_search
from lcrst_tracker.control.observation import TargetObservation
from lcrst_tracker.control.settings import MobileBaseSettings
from lcrst_tracker.control.stop_reason import StopCause, StopReason
from lcrst_tracker.control.target_history import TargetMotionHistory


@pytest.mark.parametrize(
    ("on_loss", "is_lost", "elapsed", "expected"),
    [
        ("turn", True, 1, True),
        ("go_to_last_seen", True, 1, True),
        ("stop", True, 1, False),
        ("turn", False, 1, False),
        ("turn", True, 8, False),
        ("turn", True, -1, False),
    ],
)
def test_search_needs_on_loss_and_a_recent_loss(on_loss, is_lost, elapsed, expected):
    history = TargetMotionHistory()
    history.add_heading(START_TIME, 0.0)
    observation = TargetObservation(START_TIME + elapsed, None, is_lost=is_lost)
    settings = MobileBaseSettings(on_loss=on_loss, loss_time=8)
    assert should_search(settings, observation, history) == expected


def test_search_has_its_own_cause_and_names_the_parameter():
    reason = StopReason(StopCause.TARGET_NOT_VISIBLE, "not visible")
    described = describe_search(MobileBaseSettings(on_loss="turn"), reason)
    assert described == StopReason(StopCause.SEARCHING, "not visible; on_loss is turn")


@pytest.mark.parametrize(
    ("rate", "elapsed", "expected_change"),
    [(1.0, 0.5, 0.5), (-1.0, 60, -0.75 * math.pi), (0.1, 5, 0.0)],
    ids=["constant rate", "at most 135 degrees", "slow drift is ignored"],
)
def test_heading_is_extrapolated_across_the_angle_wrap(rate, elapsed, expected_change):
    history, times = TargetMotionHistory(), make_step_times(6)
    for time in times:
        heading = math.pi + rate * (time - times[3])
        history.add_heading(time, math.remainder(heading, math.tau))
    change = history.predict_heading(times[-1] + elapsed) - heading
    assert math.remainder(change, math.tau) == pytest.approx(expected_change)
