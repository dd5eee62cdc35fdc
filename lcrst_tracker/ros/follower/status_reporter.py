"""Reports in the log and on `/diagnostics` whether a follower is following, and why not."""

from __future__ import annotations

import math
import time

from diagnostic_msgs.msg import DiagnosticArray
from rclpy.node import Node

from ...control.stop_reason import StopCause, StopReason
from ..diagnostics import OK, WARN, DiagnosticEntry, make_diagnostics_msg

_MIN_LOG_INTERVAL = 5.0  # seconds between log lines with the same cause
_NORMAL_CAUSES = (None, StopCause.TARGET_NOT_VISIBLE)


class FollowerStatusReporter:
    """Logs each change of the stop cause. The diagnostics have the latest text."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self._publisher = node.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self._stop_reason: StopReason | None = None
        self._log_times: dict[StopCause | None, float] = {}  # None is "following"

    def set_stop_reason(self, reason: StopReason | None) -> None:
        """Record the result of a control step. None means that the target is being followed."""
        previous_cause, cause = _get_cause(self._stop_reason), _get_cause(reason)
        self._stop_reason = reason
        if cause is previous_cause:
            return
        now = time.monotonic()
        if now - self._log_times.get(cause, -math.inf) < _MIN_LOG_INTERVAL:
            return
        self._log_times[cause] = now
        if reason:
            self._node.get_logger().warning(f"not following: {reason.text}")
        else:
            self._node.get_logger().info("following")

    def publish_diagnostics(self, values: dict[str, str]) -> None:
        """Publish the `following` entry, with these key-value pairs."""
        reason = self._stop_reason
        entry = DiagnosticEntry(
            name="following",
            level=OK if _get_cause(reason) in _NORMAL_CAUSES else WARN,
            message=reason.text if reason else "following",
            values=values,
        )
        self._publisher.publish(make_diagnostics_msg(self._node, [entry]))


def _get_cause(reason: StopReason | None) -> StopCause | None:
    return reason.cause if reason else None
