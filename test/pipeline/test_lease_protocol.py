"""A `LeaseHolder` and a `LeaseManager` in simulated time, joined by a link that loses messages."""

import random

import pytest
from fake_tracker import FakePipeline, get_true_box

from lcrst_tracker import InputError, Roi
from lcrst_tracker.control.lease import (
    LEASE_TIMEOUT,
    RENEWAL_TIMEOUT,
    LeaseHolder,
    LeaseOperation,
)
from lcrst_tracker.ros.tracker_node.lease_manager import LeaseManager

STEP_DURATION = 0.0625  # seconds; exact in binary


class LeaseSimulation:
    """The pipeline starts with the target "existing". A goal without an id starts "started"."""

    def __init__(self):
        self.now = 0.0
        self.holder = LeaseHolder()
        self.lease_ends = []  # as the holder receives them
        self.start_count = 0
        self.is_start_delayed = False
        self._requested_id = ""
        self._pending_leases = []
        self.restart_tracker()

    def restart_tracker(self):
        self.pipeline = FakePipeline([Roi(get_true_box(0), "existing")], frame_count=1)
        self.manager = LeaseManager(self.pipeline, lambda: self.now)

    def begin_goal(self, target_id="", token="goal"):
        self._requested_id = target_id
        self.holder.acquire_lease(token)

    def get_target_ids(self):
        return [track.id for track in self.pipeline.get_tracks_at(0)]

    def run_steps(self, duration=0.5, delivers_requests=True, delivers_states=True):
        for _ in range(round(duration / STEP_DURATION)):
            self.now += STEP_DURATION
            operation = self.holder.take_due_operation(self.now)
            if operation is not None and delivers_requests:
                lease = self.manager.process_request(self.holder.token, operation)
                self._pending_leases += [lease] if lease else []
            while self._pending_leases and not self.is_start_delayed:
                self._grant_lease(self._pending_leases.pop(0))
            self.manager.record_events(self.pipeline.take_events())
            state = self.manager.get_state()
            if delivers_states and (lease_end := self.holder.apply_state(state)):
                self.lease_ends.append(lease_end)

    def _grant_lease(self, lease):
        if not self._requested_id:
            self.start_count += 1
            self.pipeline.start_targets([Roi(get_true_box(0, row=1), "started")])
        target_id = self._requested_id or "started"
        self.manager.grant_lease(lease, target_id, was_started=not self._requested_id)


@pytest.fixture
def simulation():
    return LeaseSimulation()


def assert_nothing_outlives_the_goal(simulation):
    assert simulation.pipeline.follow_id == ""
    assert simulation.get_target_ids() == ["existing"]


@pytest.mark.parametrize("target_id", ["", "existing"])
def test_renewed_lease_lasts_and_an_abandoned_one_expires(simulation, target_id):
    simulation.begin_goal(target_id)
    simulation.run_steps(10 * LEASE_TIMEOUT)
    assert simulation.manager.get_state()[:3] == (target_id or "started", "goal", True)
    simulation.run_steps(RENEWAL_TIMEOUT + STEP_DURATION, delivers_requests=False)
    assert simulation.manager.get_state()[1:3] == ("goal", False)
    simulation.run_steps(LEASE_TIMEOUT - RENEWAL_TIMEOUT, delivers_requests=False)
    assert_nothing_outlives_the_goal(simulation)

    simulation.run_steps(22.0, delivers_requests=False, delivers_states=False)
    simulation.run_steps()
    assert [lease_end.was_granted for lease_end in simulation.lease_ends] == [True]
    assert_nothing_outlives_the_goal(simulation)


def test_renewal_that_was_queued_in_a_suspended_tracker_does_not_revive_the_lease(simulation):
    simulation.begin_goal()
    simulation.run_steps()
    simulation.now += 22.0
    simulation.manager.process_request("goal", LeaseOperation.RENEW)
    assert_nothing_outlives_the_goal(simulation)


@pytest.mark.parametrize("seed", range(40))
def test_release_is_repeated_until_confirmed_whichever_messages_are_lost(simulation, seed):
    rng = random.Random(seed)

    def run_lossy_steps():
        for _ in range(rng.randrange(12)):
            simulation.is_start_delayed = rng.random() < 0.5
            duration = rng.choice([STEP_DURATION, STEP_DURATION, 0.25, 4.0])
            simulation.run_steps(duration, rng.random() < 0.5, rng.random() < 0.5)

    simulation.pipeline.set_follow_id("existing")
    simulation.begin_goal(rng.choice(["", "existing"]))
    run_lossy_steps()
    simulation.holder.release_lease()
    run_lossy_steps()
    if not simulation.holder.is_release_pending:
        assert simulation.pipeline.follow_id == ""
    simulation.is_start_delayed = False
    simulation.run_steps()
    assert not simulation.holder.is_release_pending
    assert simulation.start_count <= 1
    assert_nothing_outlives_the_goal(simulation)


def test_repeated_release_does_not_end_a_later_following(simulation):
    simulation.begin_goal()
    simulation.holder.release_lease()
    simulation.run_steps(delivers_states=False)
    simulation.pipeline.set_follow_id("existing")
    simulation.run_steps()
    assert simulation.manager.get_state()[:2] == ("existing", "")


def test_restarted_tracker_ends_the_goal_and_does_not_start_its_roi_again(simulation):
    simulation.begin_goal()
    simulation.run_steps()
    simulation.restart_tracker()
    simulation.pipeline.set_follow_id("existing")
    simulation.run_steps()
    assert [lease_end.reason for lease_end in simulation.lease_ends] == [
        "the tracker was restarted"
    ]
    assert simulation.start_count == 1
    assert simulation.pipeline.follow_id == "existing"


def test_new_token_ends_the_previous_lease_without_its_release(simulation):
    simulation.begin_goal()
    simulation.run_steps()
    simulation.begin_goal("existing", token="next")
    simulation.run_steps()
    assert simulation.get_target_ids() == ["existing"]
    assert simulation.manager.get_state()[:3] == ("existing", "next", True)


def test_follow_id_of_another_client_ends_the_lease_and_has_no_timeout(simulation):
    simulation.begin_goal()
    simulation.run_steps()
    simulation.pipeline.set_follow_id("existing")
    simulation.run_steps(10 * LEASE_TIMEOUT)
    assert len(simulation.lease_ends) == 1
    assert simulation.get_target_ids() == ["existing"]
    assert simulation.manager.get_state()[:2] == ("existing", "")


def test_id_that_another_client_restarts_does_not_end_with_the_lease(simulation):
    simulation.begin_goal()
    simulation.run_steps()
    simulation.pipeline.start_targets([Roi(get_true_box(0), "started")])
    simulation.run_steps()
    assert len(simulation.lease_ends) == 1
    assert simulation.get_target_ids() == ["existing", "started"]


@pytest.mark.parametrize("resolved_id", ["detector:7", "existing"])
def test_lease_of_a_detector_id_passes_to_the_resolved_target(simulation, resolved_id):
    simulation.begin_goal("detector:7")
    simulation.run_steps()
    simulation.pipeline.set_follow_id(resolved_id)
    simulation.run_steps()
    assert simulation.holder.target_id == resolved_id
    simulation.run_steps(2 * LEASE_TIMEOUT, delivers_requests=False)
    assert_nothing_outlives_the_goal(simulation)


def test_empty_token_is_rejected_and_changes_nothing(simulation):
    simulation.pipeline.set_follow_id("existing")
    with pytest.raises(InputError, match="token is empty"):
        simulation.manager.process_request("", LeaseOperation.ACQUIRE)
    assert simulation.pipeline.follow_id == "existing"


def test_unknown_id_is_refused(simulation):
    simulation.begin_goal("nobody")
    simulation.run_steps()
    assert simulation.lease_ends == [("goal", False, "no target has the id 'nobody'")]
    assert_nothing_outlives_the_goal(simulation)
