"""Connects `NavigationSupervisor` and `OperatorPriority` to Nav2's actions."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

from action_msgs.srv import CancelGoal
from geometry_msgs.msg import PoseStamped
from nav2_msgs.action import NavigateToPose
from rclpy.clock import Clock, ClockType
from rclpy.node import Node
from rclpy.task import Future

from ...control.navigation_goals import NavigationGoal
from ...control.navigation_supervisor import GoalState, NavigationSupervisor
from ...control.operator_priority import OperatorPriority
from ...io.messages.header import make_header_msg
from ..types import get_message_class
from .goal_status_monitor import GoalStatusMonitor, make_cancel_request, make_uuid_msg

_ACTION_NAME = "navigate_to_pose"
# Nav2's other actions with which an operator moves the robot. The actions that a behavior tree
# calls, such as follow_path, are omitted, because they also run for this node's goals.
_OTHER_ACTION_NAMES = (
    "navigate_through_poses",
    "follow_waypoints",
    "follow_gps_waypoints",
    "follow_object",
    "dock_robot",
    "undock_robot",
)
_GRAPH_POLL_PERIOD = 0.25  # seconds
_MAX_PENDING_REQUESTS = 40  # of each service
_INACTIVE_GOAL_CODES = (
    CancelGoal.Response.ERROR_UNKNOWN_GOAL_ID,
    CancelGoal.Response.ERROR_GOAL_TERMINATED,
)


class _ActionServiceClient:
    """A client of one service of the action. It discards the oldest unanswered requests."""

    def __init__(self, node: Node, service_class: Any, service_name: str) -> None:
        self._client = node.create_client(service_class, f"{_ACTION_NAME}/_action/{service_name}")
        self._futures: deque[Future] = deque()

    def is_ready(self) -> bool:
        return self._client.service_is_ready()

    def send_request(self, request: Any, on_response: Callable[[Any], None]) -> None:
        if len(self._futures) >= _MAX_PENDING_REQUESTS:
            self._client.remove_pending_request(self._futures.popleft())
        future = self._client.call_async(request)
        future.add_done_callback(lambda _: on_response(future.result()))
        self._futures.append(future)


class NavigationClient:
    """Implements `NavigationTransport`, and passes Nav2's responses and statuses on.

    It uses the action's services directly. rclpy's `ActionClient` can cancel only a goal whose
    acceptance it has received, and it deserializes feedback that Nav2 publishes at 100 Hz.
    """

    def __init__(self, node: Node) -> None:
        self.supervisor = NavigationSupervisor(
            node.get_fully_qualified_name(), self, time.monotonic
        )
        self.operator_priority = OperatorPriority()
        self._update_publisher = node.create_publisher(PoseStamped, "goal_update", 1)
        services = NavigateToPose.Impl
        self._goal_client = _ActionServiceClient(node, services.SendGoalService, "send_goal")
        self._result_client = _ActionServiceClient(node, services.GetResultService, "get_result")
        self._cancel_client = _ActionServiceClient(node, CancelGoal, "cancel_goal")
        self._monitors = {
            name: GoalStatusMonitor(node, name, partial(self._on_status, name))
            for name in (_ACTION_NAME, *_OTHER_ACTION_NAMES)
        }
        self._goal_frame_id = ""
        steady_clock = Clock(clock_type=ClockType.STEADY_TIME)
        node.create_timer(_GRAPH_POLL_PERIOD, self._poll_servers, clock=steady_clock)

    def is_server_ready(self) -> bool:
        """Return whether a goal can be sent and canceled, and all other goals are known."""
        clients = (self._goal_client, self._result_client, self._cancel_client)
        return (
            self._monitors[_ACTION_NAME].has_server
            and all(monitor.is_synchronized for monitor in self._monitors.values())
            and all(client.is_ready() for client in clients)
        )

    def send_goal(self, goal_id: bytes, goal: NavigationGoal, behavior_tree: str) -> None:
        self._goal_frame_id = goal.frame_id
        request = NavigateToPose.Impl.SendGoalService.Request(
            goal_id=make_uuid_msg(goal_id),
            goal=NavigateToPose.Goal(pose=_make_pose_msg(goal), behavior_tree=behavior_tree),
        )
        self._goal_client.send_request(
            request,
            lambda response: self.supervisor.process_goal_response(goal_id, response.accepted),
        )

    def update_goal(self, goal: NavigationGoal) -> None:
        self._update_publisher.publish(_make_pose_msg(goal))

    def request_cancel(self, goal_id: bytes, on_inactive: Callable[[], None]) -> None:
        def on_response(response: CancelGoal.Response) -> None:
            if response.return_code in _INACTIVE_GOAL_CODES:
                on_inactive()

        self._cancel_client.send_request(make_cancel_request(goal_id), on_response)

    def request_abort_cause(self, goal_id: bytes) -> None:
        request = NavigateToPose.Impl.GetResultService.Request(goal_id=make_uuid_msg(goal_id))
        self._result_client.send_request(request, self._on_abort_result)

    def _poll_servers(self) -> None:
        for action_name, monitor in self._monitors.items():
            if monitor.poll_server():
                self.operator_priority.reset_action(action_name)
                if action_name == _ACTION_NAME:
                    self.supervisor.process_server_change()

    def _on_status(self, action_name: str, states: dict[bytes, GoalState]) -> None:
        if action_name == _ACTION_NAME:
            self.supervisor.process_status(states)
        is_own_goal = self.supervisor.is_own_goal
        other_states = {
            goal_id: state for goal_id, state in states.items() if not is_own_goal(goal_id)
        }
        self.operator_priority.process_status(action_name, other_states)

    def _on_abort_result(self, response: Any) -> None:
        # Humble's result has neither field, and Jazzy's may have only the code.
        error_code = getattr(response.result, "error_code", 0)
        description = getattr(response.result, "error_msg", "")
        if not description:
            description = (
                f"it may have no path, no TF from {self._goal_frame_id!r}, or no access to the "
                "behavior tree; see its log"
            )
        if error_code:
            description += f" (error code {error_code})"
        self.supervisor.process_abort_cause(description)


def _make_pose_msg(goal: NavigationGoal) -> PoseStamped:
    message = PoseStamped(header=make_header_msg(get_message_class, goal.stamp, goal.frame_id))
    position, orientation = message.pose.position, message.pose.orientation
    position.x, position.y, position.z = goal.position
    orientation.x, orientation.y, orientation.z, orientation.w = goal.orientation
    return message
