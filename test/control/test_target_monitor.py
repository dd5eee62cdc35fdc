"""Which of the tracker's outputs reach a control step."""

import math

import pytest
from control_inputs import START_TIME, make_bearing, make_pose

from lcrst_tracker.control.lease import LeaseState
from lcrst_tracker.control.observation import TargetStatusReport
from lcrst_tracker.control.settings import FollowerSettings
from lcrst_tracker.control.stop_reason import StopCause, StopReason
from lcrst_tracker.control.target_monitor import TargetMonitor

SETTINGS = FollowerSettings(timeout=0.4)


class MonitoredTarget:
    """A monitor that has received one status, pose, bearing and heartbeat of a visible target."""

    def __init__(self):
        self.now = START_TIME
        self.monitor = TargetMonitor(get_steady_time=lambda: self.now)
        self.add_status(range=3.0, range_error=0.05)
        self.add_pose()
        self.monitor.add_bearing(SETTINGS, make_bearing(self.now), self.now, age=0.0)
        self.monitor.add_visibility(True)

    def add_status(self, target_id="1", **fields):
        status = TargetStatusReport(round(self.now * 1e9), "camera", target_id, **fields)
        return self.monitor.add_status(status, self.now)

    def add_pose(self, age=0.0, ahead=3.0):
        self.monitor.add_pose(SETTINGS, make_pose(self.now - age, ahead=ahead), self.now, age)

    def get_observation(self):
        return self.monitor.get_observation(SETTINGS, self.now)


@pytest.fixture
def target():
    return MonitoredTarget()


def test_fresh_pose_of_a_visible_target_has_no_stop_reason(target):
    observation = target.get_observation()
    assert observation.stop_reason is None
    assert observation.pose == make_pose(START_TIME)
    assert (observation.target_id, observation.optical_frame) == ("1", "camera")


def test_missing_heartbeat_discards_everything(target):
    target.now += 0.5
    target.add_pose()
    observation = target.get_observation()
    assert observation.stop_reason.cause is StopCause.TRACKER_SILENT
    assert observation.pose is None


@pytest.mark.parametrize(
    ("pose_fields", "expected_cause"),
    [({"age": 2.0}, StopCause.POSE_STALE), ({"ahead": math.nan}, StopCause.POSE_NOT_FINITE)],
)
def test_rejected_pose_stops_the_robot_only_when_the_previous_one_expires(
    target, pose_fields, expected_cause
):
    target.add_pose(**pose_fields)
    assert target.get_observation().pose == make_pose(START_TIME)
    target.now += 0.5
    target.monitor.add_visibility(True)
    assert target.get_observation().stop_reason.cause is expected_cause


def test_status_without_a_range_keeps_the_range_of_the_held_pose(target):
    target.add_status(problem="no depth")
    observation = target.get_observation()
    assert observation.pose
    assert (observation.range, observation.range_error) == (3.0, 0.05)


def test_contradiction_discards_earlier_poses_but_not_the_bearing(target):
    assert target.add_status(contradicted=True, problem="depth rejected").needs_immediate_step
    target.add_pose(age=0.1)  # delivered after the status
    observation = target.get_observation()
    assert observation.stop_reason == StopReason(StopCause.RANGE_INCONSISTENT, "depth rejected")
    assert observation.pose is None
    assert observation.bearing


def test_new_target_discards_the_previous_pose_and_bearing(target):
    assert target.add_status(target_id="2").is_new_target
    observation = target.get_observation()
    assert (observation.pose, observation.bearing) == (None, None)


def test_target_is_lost_only_while_the_tracker_keeps_reporting(target):
    assert target.monitor.add_visibility(False)
    target.add_status()
    assert target.get_observation().stop_reason.cause is StopCause.TARGET_NOT_VISIBLE
    assert not target.get_observation().is_lost
    target.add_status()
    assert target.get_observation().is_lost
    target.now += 0.5
    target.monitor.add_visibility(False)
    assert not target.get_observation().is_lost


@pytest.mark.parametrize(
    ("lease_state", "expected_cause"),
    [
        (None, StopCause.TRACKER_SILENT),
        (LeaseState(""), StopCause.TARGET_NOT_VISIBLE),
        (LeaseState("2"), StopCause.TARGET_NOT_VISIBLE),
        (LeaseState("1", "goal", is_renewed=False), StopCause.GOAL_NOT_OWNED),
    ],
    ids=["not received", "following ended", "of another target", "not renewed"],
)
def test_target_without_a_valid_lease_state_is_withheld(target, lease_state, expected_cause):
    target.monitor.is_lease_required = True
    if lease_state:
        target.monitor.add_lease_state(lease_state)
    observation = target.get_observation()
    assert observation.stop_reason.cause is expected_cause
    assert not (observation.pose or observation.bearing or observation.is_lost)


@pytest.mark.parametrize("token", ["", "goal"])
def test_target_with_no_owner_or_a_live_one_is_observed(target, token):
    target.monitor.add_lease_state(LeaseState("1", token, is_renewed=bool(token)))
    observation = target.get_observation()
    assert observation.pose
    assert observation.lease_token == token


def test_lease_state_expires_although_the_other_topics_continue(target):
    target.monitor.add_lease_state(LeaseState("1"))
    target.now += 2 * SETTINGS.timeout
    target.add_pose()
    target.monitor.add_visibility(True)
    assert target.get_observation().stop_reason.cause is StopCause.TRACKER_SILENT
