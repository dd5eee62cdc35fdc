"""Watches the status topic of one action, across outages and restarts of its server."""

from __future__ import annotations

import math
import time
import uuid
from collections.abc import Callable

from action_msgs.msg import GoalStatus, GoalStatusArray
from action_msgs.srv import CancelGoal
from rclpy.client import Client
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.subscription import Subscription
from rclpy.task import Future
from unique_identifier_msgs.msg import UUID

from ...control.navigation_supervisor import GoalState

# A server publishes no status before its first goal, so only a timeout shows that it has none.
_LATCHED_STATUS_TIMEOUT = 1.0  # seconds after the server has discovered the subscription
_STATUS_QOS = QoSProfile(depth=10, durability=DurabilityPolicy.TRANSIENT_LOCAL)
_STATES_BY_STATUS = {
    GoalStatus.STATUS_CANCELING: GoalState.CANCELING,
    GoalStatus.STATUS_SUCCEEDED: GoalState.SUCCEEDED,
    GoalStatus.STATUS_CANCELED: GoalState.CANCELED,
    GoalStatus.STATUS_ABORTED: GoalState.ABORTED,
}


def make_uuid_msg(goal_id: bytes) -> UUID:
    return UUID(uuid=list(goal_id))


def make_cancel_request(goal_id: bytes) -> CancelGoal.Request:
    """The stamp stays zero: any other would also cancel all goals that were accepted before it."""
    request = CancelGoal.Request()
    request.goal_info.goal_id = make_uuid_msg(goal_id)
    return request


class GoalStatusMonitor:
    """Passes the state of each goal, by id, to `on_status`. Call `poll_server` periodically."""

    def __init__(
        self, node: Node, action_name: str, on_status: Callable[[dict[bytes, GoalState]], None]
    ) -> None:
        self._node = node
        self._topic = node.resolve_topic_name(f"{action_name}/_action/status")
        self._cancel_service_name = f"{action_name}/_action/cancel_goal"
        self._on_status = on_status
        self._subscription: Subscription | None = None
        self._probe_client: Client | None = None
        self._server_ids: set[bytes] = set()
        self._synchronization_time = -math.inf  # on the steady clock

    @property
    def has_server(self) -> bool:
        return bool(self._server_ids)

    @property
    def is_synchronized(self) -> bool:
        """Whether `on_status` has received the goals that the server had when it was discovered."""
        return not self.has_server or time.monotonic() >= self._synchronization_time

    def poll_server(self) -> bool:
        """Return whether a server has appeared or the last one has disappeared since the last call.

        Earlier states are then invalid. A killed server stays in the graph for many seconds, so its
        successor is recognized by the id of its publisher.
        """
        publishers = self._node.get_publishers_info_by_topic(self._topic)
        previous_ids = self._server_ids
        self._server_ids = {bytes(publisher.endpoint_gid) for publisher in publishers}
        if not self.has_server:
            return bool(previous_ids)
        is_server_new = bool(self._server_ids - previous_ids)
        if is_server_new:
            self._renew_endpoints()
        if self._synchronization_time == math.inf:
            self._probe_server()
        return is_server_new

    def _renew_endpoints(self) -> None:
        """A new subscription receives the latched status of each running server."""
        node = self._node
        if self._subscription is not None:
            node.destroy_subscription(self._subscription)
            node.destroy_client(self._probe_client)
        self._subscription = node.create_subscription(
            GoalStatusArray, self._topic, self._on_message, _STATUS_QOS
        )
        self._probe_client = node.create_client(CancelGoal, self._cancel_service_name)
        self._synchronization_time = math.inf

    def _probe_server(self) -> None:
        """Cancel a goal that does not exist, which has no effect but a response.

        The server may discover this node seconds after the node has discovered it. A response shows
        that it has discovered the client, and so the subscription, which is older.
        """
        assert self._probe_client is not None
        future = self._probe_client.call_async(make_cancel_request(uuid.uuid4().bytes))
        future.add_done_callback(self._on_probe_response)

    def _on_probe_response(self, _: Future) -> None:
        deadline = time.monotonic() + _LATCHED_STATUS_TIMEOUT
        self._synchronization_time = min(self._synchronization_time, deadline)

    def _on_message(self, message: GoalStatusArray) -> None:
        self._synchronization_time = -math.inf
        states = {}
        for goal in message.status_list:
            goal_id = bytes(goal.goal_info.goal_id.uuid)
            states[goal_id] = _STATES_BY_STATUS.get(goal.status, GoalState.ACTIVE)
        self._on_status(states)
