"""The heartbeats that `follow_target` servers with the same action name exchange."""

from __future__ import annotations

import math
import time
import uuid

from rclpy.node import Node

from lcrst_tracker.msg import ServerHeartbeat

from ...control.duplicate_servers import HEARTBEAT_PERIOD, DuplicateServerMonitor
from ...control.stop_reason import StopCause, StopReason
from ..repeated_state import make_repeated_state_qos

_QUEUE_DEPTH = 10


class ServerHeartbeatExchange:
    """Publishes this server's heartbeat, and passes the others' to a `DuplicateServerMonitor`."""

    def __init__(self, node: Node, action_name: str) -> None:
        """`action_name` is fully qualified."""
        self._node = node
        self._action_name = action_name
        self._server_id = uuid.uuid4().hex
        self._monitor = DuplicateServerMonitor(time.monotonic())
        self._publish_time = -math.inf
        topic = f"{action_name}/_servers"
        self._publisher = node.create_publisher(ServerHeartbeat, topic, _QUEUE_DEPTH)
        node.create_subscription(
            ServerHeartbeat, topic, self._on_heartbeat, make_repeated_state_qos(_QUEUE_DEPTH)
        )

    def check_duplicates(self) -> StopReason | None:
        """Return why this server must not execute a goal, or None if it is the only one."""
        names = self._monitor.get_duplicate_names(time.monotonic())
        if not names:
            return None
        return StopReason(
            StopCause.DUPLICATE_ACTION_SERVER,
            f"{self._action_name} is served by {self._node.get_fully_qualified_name()} and also by "
            f"{', '.join(names)}; stop one of them, or remap its follow_target",
        )

    def are_others_stopped(self) -> bool:
        return self._monitor.are_others_stopped(time.monotonic())

    def publish_if_due(self, is_moving_on_goal: bool) -> None:
        now = time.monotonic()
        if now - self._publish_time < HEARTBEAT_PERIOD:
            return
        self._publish_time = now
        message = ServerHeartbeat(
            server_id=self._server_id,
            node_name=self._node.get_fully_qualified_name(),
            is_stopped=not is_moving_on_goal and self.check_duplicates() is not None,
        )
        self._publisher.publish(message)

    def _on_heartbeat(self, message: ServerHeartbeat) -> None:
        if message.server_id == self._server_id:
            return
        had_duplicate = self.check_duplicates() is not None
        self._monitor.add_heartbeat(
            message.server_id, message.node_name, message.is_stopped, time.monotonic()
        )
        if not had_duplicate and (duplicate := self.check_duplicates()):
            self._node.get_logger().error(f"refusing all goals: {duplicate.text}")
