"""Gives the Nav2 goals of all other clients priority over following."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from .navigation_supervisor import GoalState
from .stop_reason import StopCause, StopReason


class FollowRequest(NamedTuple):
    """Identifies one request to follow. Only a user or a user's program can change it."""

    target_id: str = ""
    action_goal_id: bytes = b""  # empty without a `follow_target` goal


class OperatorPriority:
    """Suspends following from another client's goal until the next request after that goal's end.

    Following does not resume by itself, because the robot would leave the pose to which the
    operator sent it, or interrupt a sequence of goals.
    """

    def __init__(self) -> None:
        self._states_by_action: dict[str, Mapping[bytes, GoalState]] = {}
        self._busy_actions: set[str] = set()
        self._interrupting_action = ""  # empty unless `_request` is suspended
        self._request = FollowRequest()

    def process_status(self, action_name: str, states: Mapping[bytes, GoalState]) -> None:
        """Process the `states`, by goal id, of the other clients' goals on one action."""
        # The first status may list goals that ended before this node started. In a later one, a new
        # goal counts also if it has ended: Nav2 aborts a goal at once while it runs another tree.
        previous_states = self._states_by_action.get(action_name, states)
        self._states_by_action[action_name] = states
        is_busy = not all(state.has_ended for state in states.values())
        if is_busy:
            self._busy_actions.add(action_name)
        else:
            self._busy_actions.discard(action_name)
        if is_busy or states.keys() - previous_states.keys():
            self._interrupting_action = action_name

    def reset_action(self, action_name: str) -> None:
        """Assume that the action has no goal, because its server has disappeared or is new."""
        self._busy_actions.discard(action_name)

    def check_request(self, request: FollowRequest) -> StopReason | None:
        """Return why `request` must not move the robot, or None. Call in every control step."""
        if request.target_id and request != self._request:
            self._request = request
            if not self._busy_actions:
                self._interrupting_action = ""
        if self._busy_actions:
            text = f"Nav2 is executing another client's {min(self._busy_actions)} goal"
        elif self._interrupting_action:
            text = (
                f"another client's {self._interrupting_action} goal suspended following; select "
                "the target again, or send a new follow_target goal"
            )
        else:
            return None
        return StopReason(StopCause.NAV2_BUSY, text)
