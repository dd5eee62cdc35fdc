"""Sends, updates and cancels one Nav2 goal at a time, although any message may be lost."""

from __future__ import annotations

import enum
import hashlib
import math
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Protocol

from .navigation_goals import NavigationGoal
from .stop_reason import StopCause, StopReason

RETRY_INTERVAL = 1.0  # seconds before a failed goal is sent again
CANCEL_INTERVAL = 0.25  # seconds between the cancel requests for one goal
ACCEPTANCE_TIMEOUT = 3.0  # seconds for Nav2 to acknowledge a goal
MAX_CANCEL_DELAY = 2.0  # seconds for Nav2 to end either of two simultaneous goals
_CANCEL_WARNING_TIME = 1.0  # seconds after which an unconfirmed cancel is reported
_RECOVERY_TIME = 6.0  # seconds after which a running goal shows that Nav2 has recovered
_GOAL_ID_SIZE = 16  # bytes
_GOAL_ID_PREFIX_SIZE = 8  # bytes

_GOAL_REJECTED = StopReason(
    StopCause.NAV2_GOAL_REJECTED, "Nav2 rejected the goal: check that bt_navigator is active"
)
_GOAL_UNACKNOWLEDGED = StopReason(
    StopCause.NAV2_UNAVAILABLE, f"Nav2 did not acknowledge the goal in {ACCEPTANCE_TIMEOUT:g} s"
)
_CANCEL_PENDING = StopReason(
    StopCause.NAV2_CANCEL_PENDING,
    "Nav2 has not confirmed that the navigate_to_pose goal is canceled, so the robot may be moving",
)


class GoalState(enum.Enum):
    ACTIVE = enum.auto()
    CANCELING = enum.auto()
    SUCCEEDED = enum.auto()
    CANCELED = enum.auto()
    ABORTED = enum.auto()

    @property
    def has_ended(self) -> bool:
        return self not in (GoalState.ACTIVE, GoalState.CANCELING)


class NavigationTransport(Protocol):
    """The requests to Nav2. None of them blocks, and each may be lost."""

    def is_server_ready(self) -> bool: ...

    def send_goal(self, goal_id: bytes, goal: NavigationGoal, behavior_tree: str) -> None: ...

    def update_goal(self, goal: NavigationGoal) -> None: ...

    def request_cancel(self, goal_id: bytes, on_inactive: Callable[[], None]) -> None:
        """`on_inactive` is called if Nav2 responds that the goal is unknown or has ended."""

    def request_abort_cause(self, goal_id: bytes) -> None: ...


@dataclass
class _SentGoal:
    goal_id: bytes
    send_time: float
    is_search_goal: bool = False
    is_acknowledged: bool = False  # by a response or by a status
    is_listed: bool = False  # by a status
    first_cancel_time: float = math.inf
    last_cancel_time: float = -math.inf


class NavigationSupervisor:
    """In every control step, call `follow_target`, `search_for_target` or `cancel_goal`.

    A goal's id starts with a hash of the follower's name. So a goal can be canceled before Nav2 has
    acknowledged it, and a restarted follower tells its predecessor's goal from any other client's.

    Attributes:
        failure: why the last goal failed, until `cancel_goal`, or until a later goal has run for
            some seconds.
        was_canceled_externally: another client canceled a goal, so no more are sent.
    """

    def __init__(
        self, follower_name: str, transport: NavigationTransport, get_time: Callable[[], float]
    ) -> None:
        """`follower_name` is the node's fully qualified name. `get_time` is a steady clock."""
        self.failure: StopReason | None = None
        self.was_canceled_externally = False
        self._id_prefix = hashlib.sha256(follower_name.encode()).digest()[:_GOAL_ID_PREFIX_SIZE]
        self._transport = transport
        self._get_time = get_time
        self._current_goal: _SentGoal | None = None
        self._canceled_goals: dict[bytes, _SentGoal] = {}  # until Nav2 confirms their end
        self._is_search_complete = False  # for this loss
        self._is_other_goal_active = False
        self._next_send_time = -math.inf

    @property
    def has_goal(self) -> bool:
        """Whether Nav2 may be executing a goal of this follower."""
        return bool(self._current_goal or self._canceled_goals)

    def is_own_goal(self, goal_id: bytes) -> bool:
        return goal_id.startswith(self._id_prefix)

    def get_cancel_problem(self) -> StopReason | None:
        """Return a reason while a cancel has been unconfirmed for longer than usual."""
        deadline = self._get_time() - _CANCEL_WARNING_TIME
        is_overdue = any(
            goal.first_cancel_time < deadline for goal in self._canceled_goals.values()
        )
        return _CANCEL_PENDING if is_overdue else None

    def follow_target(self, goal: NavigationGoal, behavior_tree: str) -> None:
        """Send `goal`, or move the running goal there. A search goal is canceled first."""
        self._is_search_complete = False
        self._prepare_step(is_searching=False)
        if self._current_goal:
            self._transport.update_goal(goal)
        elif self._can_send_goal():
            self._send_goal(goal, behavior_tree, is_search_goal=False)

    def search_for_target(
        self, compute_goal: Callable[[], NavigationGoal], behavior_tree: str
    ) -> None:
        """Cancel the goal that follows the target, and then run one search goal for this loss."""
        self._prepare_step(is_searching=True)
        if not self._is_search_complete and self._can_send_goal():
            self._send_goal(compute_goal(), behavior_tree, is_search_goal=True)

    def cancel_goal(self) -> None:
        """Cancel the current goal, and repeat each cancel request that is unconfirmed."""
        self.failure = None
        if self._current_goal:
            self._canceled_goals[self._current_goal.goal_id] = self._current_goal
            self._current_goal = None
            self._next_send_time = -math.inf  # the goal did not fail, so the next need not wait
        self._send_cancel_requests()

    def process_server_change(self) -> None:
        """The server has disappeared or is new: the goal has ended, or runs on without updates."""
        self._is_other_goal_active = False
        self.cancel_goal()

    def process_goal_response(self, goal_id: bytes, is_accepted: bool) -> None:
        goal = self._find_goal(goal_id)
        if goal is None:
            return
        goal.is_acknowledged = True
        if is_accepted:
            return
        self._canceled_goals.pop(goal_id, None)
        if goal is self._current_goal:
            self._current_goal = None
            self.failure = _GOAL_REJECTED

    def process_abort_cause(self, description: str) -> None:
        text = f"Nav2 aborted the goal: {description}"
        self.failure = StopReason(StopCause.NAV2_GOAL_ABORTED, text)

    def process_status(self, states: Mapping[bytes, GoalState]) -> None:
        """Process the `states`, by goal id, of all goals that `navigate_to_pose` lists."""
        self._is_other_goal_active = any(
            not (state.has_ended or self.is_own_goal(goal_id)) for goal_id, state in states.items()
        )
        current_goal = self._current_goal
        if current_goal and current_goal.is_listed and current_goal.goal_id not in states:
            self._current_goal = None  # it ended, and its status has expired
        for goal_id, state in states.items():
            if not self.is_own_goal(goal_id):
                continue
            goal = self._find_goal(goal_id)
            if goal is None:
                # A predecessor's goal, or one that reached Nav2 after its cancel request.
                goal = self._canceled_goals[goal_id] = _SentGoal(goal_id, send_time=-math.inf)
            goal.is_acknowledged = goal.is_listed = True
            if goal is self._current_goal:
                self._process_current_state(goal, state)
            elif state.has_ended:
                del self._canceled_goals[goal_id]

    def _process_current_state(self, goal: _SentGoal, state: GoalState) -> None:
        if state in (GoalState.CANCELING, GoalState.CANCELED):
            self.was_canceled_externally = True
        if not state.has_ended:
            return
        self._current_goal = None
        self._is_search_complete = goal.is_search_goal
        if state is GoalState.ABORTED:
            self._transport.request_abort_cause(goal.goal_id)

    def _process_inactive_goal(self, goal: _SentGoal, was_acknowledged: bool) -> None:
        """`was_acknowledged` describes the goal at the time of the cancel request."""
        # Otherwise the cancel request may have overtaken the goal request.
        is_request_lost = not goal.is_acknowledged and self._has_acceptance_timed_out(goal)
        if (was_acknowledged or is_request_lost) and self._canceled_goals.get(goal.goal_id) is goal:
            del self._canceled_goals[goal.goal_id]

    def _find_goal(self, goal_id: bytes) -> _SentGoal | None:
        if self._current_goal and self._current_goal.goal_id == goal_id:
            return self._current_goal
        return self._canceled_goals.get(goal_id)

    def _prepare_step(self, is_searching: bool) -> None:
        """Cancel the current goal if it is of the other kind, or if Nav2 may not have it."""
        goal = self._current_goal
        if goal is None:
            self._send_cancel_requests()
        elif goal.is_search_goal != is_searching:
            self.cancel_goal()
        elif not goal.is_acknowledged and self._has_acceptance_timed_out(goal):
            self.cancel_goal()
            self.failure = _GOAL_UNACKNOWLEDGED
        else:
            self._send_cancel_requests()
            if self._get_time() - goal.send_time > _RECOVERY_TIME:
                self.failure = None

    def _has_acceptance_timed_out(self, goal: _SentGoal) -> bool:
        return self._get_time() - goal.send_time > ACCEPTANCE_TIMEOUT

    def _can_send_goal(self) -> bool:
        # Nav2 aborts a goal that arrives while it is canceling another one.
        if self.has_goal or self.was_canceled_externally:
            return False
        return self._get_time() >= self._next_send_time and self._transport.is_server_ready()

    def _send_goal(self, goal: NavigationGoal, behavior_tree: str, is_search_goal: bool) -> None:
        now = self._get_time()
        goal_id = self._id_prefix + os.urandom(_GOAL_ID_SIZE - _GOAL_ID_PREFIX_SIZE)
        self._current_goal = _SentGoal(goal_id, now, is_search_goal)
        self._next_send_time = now + RETRY_INTERVAL
        self._transport.send_goal(goal_id, goal, behavior_tree)

    def _send_cancel_requests(self) -> None:
        now = self._get_time()
        for goal in self._canceled_goals.values():
            goal.first_cancel_time = min(goal.first_cancel_time, now)
            # Nav2 ends both its running and its pending goal on a cancel request for the pending
            # one. It ends one of the two by itself in the next tick of its behavior tree.
            if self._is_other_goal_active and now - goal.first_cancel_time < MAX_CANCEL_DELAY:
                continue
            if now - goal.last_cancel_time >= CANCEL_INTERVAL:
                goal.last_cancel_time = now
                on_inactive = partial(self._process_inactive_goal, goal, goal.is_acknowledged)
                self._transport.request_cancel(goal.goal_id, on_inactive)
