"""The `nav2_follower` executable: keeps a Nav2 goal on the target only while that is visible.

The node is needed because Nav2's `GoalUpdater` keeps its last goal indefinitely, and no stock
behavior-tree node reads a `Bool`.
"""

from __future__ import annotations

from collections.abc import Collection
from functools import partial

from ...control.motion_guard import StaticImageMotionGuard
from ...control.navigation_goals import (
    NavigationGoal,
    compute_follow_goal,
    compute_search_goal,
    update_base_pose,
    validate_goal_distance,
)
from ...control.observation import TargetObservation
from ...control.operator_priority import FollowRequest
from ...control.settings import MOTION_LIMIT_NAMES, Nav2Settings, reject_motion_limits
from ...control.stop_reason import StopCause, StopReason
from ...core.errors import TransformError
from ..follower.mobile_base_node import MobileBaseFollowerNode
from ..runtime import run_node
from .behavior_trees import BehaviorTreeLocator, BehaviorTreeNotFoundError
from .navigation_client import NavigationClient

# Seconds for Nav2 to start moving, and so to change a simulator's static image.
_MAX_PROBE_TIME = 2.0

_CANCELED_EXTERNALLY = StopReason(
    StopCause.NAV2_GOAL_CANCELED_EXTERNALLY,
    "another client canceled the navigate_to_pose goal; restart this node to follow again",
)
_NAV2_UNAVAILABLE = StopReason(
    StopCause.NAV2_UNAVAILABLE, "waiting for Nav2's navigate_to_pose action server"
)


class Nav2FollowerNode(MobileBaseFollowerNode[Nav2Settings]):
    """Passes the goals of `control.navigation_goals` to Nav2, unless another client is using it."""

    def __init__(self) -> None:
        super().__init__("nav2_follower", Nav2Settings())
        self._trees = BehaviorTreeLocator()
        self._trees.get_follow_tree(self.settings)  # fail at start-up if there is none
        self._client = NavigationClient(self)
        self._supervisor = self._client.supervisor
        self._motion_guard = StaticImageMotionGuard(_MAX_PROBE_TIME)
        self._last_follow_goal: NavigationGoal | None = None  # for the diagnostics

    def command_base(self, observation: TargetObservation, is_searching: bool) -> StopReason | None:
        stop_reason = self._command_nav2(observation, is_searching)
        return self._supervisor.get_cancel_problem() or stop_reason

    def validate_parameter_names(self, names: Collection[str]) -> None:
        limit_names = [name for name in MOTION_LIMIT_NAMES if name in names]
        reject_motion_limits(limit_names, "nav2_follower")

    def validate_goal_distance(self, distance: float) -> None:
        validate_goal_distance(self.settings, distance)

    def reset_motion_guard(self) -> None:
        self._motion_guard.reset()

    def get_diagnostic_values(self) -> dict[str, str]:
        goal = self._last_follow_goal
        if goal is None:
            return {}
        if goal.transform_error:
            return {"goals": f"in {goal.frame_id} ({goal.transform_error})"}
        return {"goals": f"in {goal.frame_id}"}

    def is_base_stopped(self) -> bool:
        return not self._supervisor.has_goal

    def _command_nav2(
        self, observation: TargetObservation, is_searching: bool
    ) -> StopReason | None:
        supervisor = self._supervisor
        stop_reason = self._check_motion_permission(observation, is_searching)
        if stop_reason:
            supervisor.cancel_goal()
            return stop_reason
        try:
            self._update_navigation_goal(observation, is_searching)
        except TransformError as error:
            return StopReason(StopCause.TRANSFORM_UNAVAILABLE, str(error))
        except BehaviorTreeNotFoundError as error:
            supervisor.cancel_goal()
            return StopReason(StopCause.NAV2_TREE_MISSING, str(error))
        if observation.pose and not self._client.is_server_ready():
            return _NAV2_UNAVAILABLE
        if is_searching:
            return supervisor.failure or observation.stop_reason
        return observation.stop_reason or supervisor.failure

    def _check_motion_permission(
        self, observation: TargetObservation, is_searching: bool
    ) -> StopReason | None:
        """Return why Nav2 must have no goal of this node, whatever the target's pose."""
        has_goal = self._supervisor.has_goal
        guard_reason = self._motion_guard.check_motion(
            observation, is_moving=has_goal, is_moving_fast=has_goal
        )
        request = FollowRequest(observation.target_id, self.action_server.goal_id)
        priority_reason = self._client.operator_priority.check_request(request)
        if self._supervisor.was_canceled_externally:
            return _CANCELED_EXTERNALLY
        if priority_reason and (observation.pose or is_searching):
            return priority_reason
        return guard_reason

    def _update_navigation_goal(self, observation: TargetObservation, is_searching: bool) -> None:
        has_jumped = update_base_pose(
            self.settings, observation, self.transforms, self.target_history
        )
        if is_searching:
            if has_jumped:
                self._supervisor.cancel_goal()  # its pose predates the jump, so it is sent again
            self._supervisor.search_for_target(
                partial(compute_search_goal, self.settings, self.transforms, self.target_history),
                self._trees.get_search_tree(self.settings),
            )
            return
        goal = compute_follow_goal(
            self.settings,
            observation,
            self.transforms,
            self.target_history,
            goal_distance=self.action_server.goal_distance,
        )
        if goal is None:
            self._supervisor.cancel_goal()
        else:
            self._last_follow_goal = goal
            self._supervisor.follow_target(goal, self._trees.get_follow_tree(self.settings))


def main() -> int:
    return run_node(Nav2FollowerNode, suspendable=False)
