"""`NavigationSupervisor` in simulated time, against a server whose messages are lost or delayed."""

import random

import pytest

from lcrst_tracker.control.navigation_goals import NavigationGoal
from lcrst_tracker.control.navigation_supervisor import (
    ACCEPTANCE_TIMEOUT,
    MAX_CANCEL_DELAY,
    GoalState,
    NavigationSupervisor,
)
from lcrst_tracker.control.stop_reason import StopCause

GOAL = NavigationGoal(1, "odom", (3.0, 0.0, 0.0), (0.0, 0.0, 0.0, 1.0))
FOLLOW_TREE, SEARCH_TREE = "follow.xml", "search.xml"
OPERATOR_GOAL_ID = bytes(range(16))
STEP_DURATION = 0.05  # seconds


class Simulation:
    """A supervisor and its transport. As in DDS, only the latest status is certain to arrive."""

    def __init__(self, loss_rate=0.0, max_delay=0.0, seed=0):
        self.now = 0.0
        self.is_reachable = True
        self.loss_rate = loss_rate
        self.states = {}  # on the server, by goal id
        self.sent_trees = []
        self.canceled_ids = []
        self.supervisor = NavigationSupervisor("/nav2_follower", self, lambda: self.now)
        self._max_delay = max_delay
        self._rng = random.Random(seed)
        self._messages = []  # (delivery time, callback)
        self._published_states = {}

    @property
    def active_ids(self):
        return [goal_id for goal_id, state in self.states.items() if not state.has_ended]

    def restart_follower(self, name="/nav2_follower"):
        self.supervisor = NavigationSupervisor(name, self, lambda: self.now)
        self._published_states = {}

    def end_goal(self, state):
        (goal_id,) = self.active_ids
        self.states[goal_id] = state

    def run_steps(self, command, duration):
        for _ in range(round(duration / STEP_DURATION)):
            if command == "follow":
                self.supervisor.follow_target(GOAL, FOLLOW_TREE)
            elif command == "search":
                self.supervisor.search_for_target(lambda: GOAL, SEARCH_TREE)
            else:
                self.supervisor.cancel_goal()
            self.now += STEP_DURATION
            messages, self._messages = self._messages, []
            for delivery_time, deliver_message in messages:
                if delivery_time > self.now:
                    self._messages.append((delivery_time, deliver_message))
                else:
                    deliver_message()
            if self.is_reachable and self.states != self._published_states:
                self._published_states = dict(self.states)
                self.supervisor.process_status(self._published_states)

    def is_server_ready(self):
        return self.is_reachable

    def send_goal(self, goal_id, goal, behavior_tree):
        def accept_goal():
            self.states[goal_id] = GoalState.ACTIVE
            self._transmit(lambda: self.supervisor.process_goal_response(goal_id, True))

        self.sent_trees.append(behavior_tree)
        self._transmit(accept_goal)

    def update_goal(self, goal):
        pass

    def request_cancel(self, goal_id, on_inactive):
        def cancel_goal():
            if goal_id in self.active_ids:
                self.states[goal_id] = GoalState.CANCELED
            else:
                self._transmit(on_inactive)

        self.canceled_ids.append(goal_id)
        self._transmit(cancel_goal)

    def request_abort_cause(self, goal_id):
        self._transmit(lambda: self.supervisor.process_abort_cause("no path"))

    def _transmit(self, deliver_message):
        if self.is_reachable and self._rng.random() >= self.loss_rate:
            delay = self._rng.uniform(0, self._max_delay)
            self._messages.append((self.now + delay, deliver_message))


@pytest.fixture
def simulation():
    """One goal follows the target."""
    simulation = Simulation()
    simulation.run_steps("follow", 2)
    assert len(simulation.active_ids) == 1
    return simulation


@pytest.mark.parametrize("max_delay", [0.0, 1.0, 2 * ACCEPTANCE_TIMEOUT])
def test_no_goal_outlives_following_whatever_is_lost_or_reordered(max_delay):
    for seed in range(50):
        simulation, rng = Simulation(0.4, max_delay, seed), random.Random(seed)
        for _ in range(20):
            simulation.is_reachable = rng.random() < 0.8
            if rng.random() < 0.1:
                simulation.restart_follower()
            simulation.run_steps(rng.choice(["follow", "search", "stop"]), rng.uniform(0, 3))
        simulation.is_reachable = True
        simulation.run_steps("stop", 30)
        assert not simulation.active_ids
        assert not simulation.supervisor.has_goal

        simulation.loss_rate = 0.0
        simulation.run_steps("follow", 120)
        assert len(simulation.active_ids) == 1


def test_cancel_is_reported_and_repeated_through_an_outage(simulation):
    simulation.is_reachable = False
    simulation.run_steps("stop", 26)
    assert simulation.supervisor.has_goal
    assert simulation.supervisor.get_cancel_problem().cause is StopCause.NAV2_CANCEL_PENDING
    simulation.is_reachable = True
    simulation.run_steps("stop", 0.5)
    assert not simulation.active_ids
    assert simulation.supervisor.get_cancel_problem() is None


def test_lost_goal_request_is_reported_and_repeated():
    simulation = Simulation(loss_rate=1.0)
    simulation.run_steps("follow", ACCEPTANCE_TIMEOUT + 0.5)
    assert simulation.supervisor.failure.cause is StopCause.NAV2_UNAVAILABLE
    simulation.loss_rate = 0.0
    simulation.run_steps("follow", 1)
    assert len(simulation.active_ids) == 1


def test_goal_is_sent_again_to_a_restarted_server(simulation):
    simulation.states.clear()
    simulation.supervisor.process_server_change()
    simulation.run_steps("follow", 0.5)
    assert len(simulation.active_ids) == 1


@pytest.mark.parametrize(("name", "expected_count"), [("/nav2_follower", 1), ("/other", 2)])
def test_only_a_successor_of_the_same_name_cancels_a_goal(simulation, name, expected_count):
    simulation.states[OPERATOR_GOAL_ID] = GoalState.ACTIVE
    simulation.restart_follower(name)
    simulation.run_steps("stop", 5)
    assert len(simulation.active_ids) == expected_count
    assert OPERATOR_GOAL_ID not in simulation.canceled_ids


def test_cancel_waits_while_nav2_could_apply_it_to_another_goal(simulation):
    simulation.states[OPERATOR_GOAL_ID] = GoalState.ACTIVE
    simulation.run_steps("follow", STEP_DURATION)
    simulation.run_steps("stop", MAX_CANCEL_DELAY / 2)
    assert not simulation.canceled_ids
    simulation.states[OPERATOR_GOAL_ID] = GoalState.ABORTED
    simulation.run_steps("stop", 2 * STEP_DURATION)
    assert not simulation.active_ids


@pytest.mark.parametrize("final_state", [GoalState.SUCCEEDED, GoalState.ABORTED])
def test_each_loss_has_one_search_goal(simulation, final_state):
    for _ in range(2):
        simulation.run_steps("search", 2)
        simulation.end_goal(final_state)
        simulation.run_steps("search", 5)
        simulation.run_steps("follow", 2)
    assert simulation.sent_trees == [FOLLOW_TREE, SEARCH_TREE] * 2 + [FOLLOW_TREE]


def test_interrupted_search_is_resumed(simulation):
    for command in ("search", "stop", "search"):
        simulation.run_steps(command, 0.5)
    assert simulation.sent_trees == [FOLLOW_TREE, SEARCH_TREE, SEARCH_TREE]


@pytest.mark.parametrize(("command", "duration"), [("follow", 8), ("stop", STEP_DURATION)])
def test_abort_is_reported_until_recovery_or_the_end_of_following(simulation, command, duration):
    simulation.end_goal(GoalState.ABORTED)
    simulation.run_steps("follow", 1)
    assert simulation.supervisor.failure.text == "Nav2 aborted the goal: no path"
    assert len(simulation.active_ids) == 1
    simulation.run_steps(command, duration)
    assert simulation.supervisor.failure is None


def test_no_goal_follows_an_external_cancel(simulation):
    simulation.end_goal(GoalState.CANCELED)
    simulation.run_steps("follow", 5)
    simulation.run_steps("search", 5)
    assert simulation.supervisor.was_canceled_externally
    assert simulation.sent_trees == [FOLLOW_TREE]
