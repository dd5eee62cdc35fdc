"""`~/target_visible`, which is published periodically, even without images."""

import math
import time
from collections import deque
from statistics import median

from std_msgs.msg import Bool

from ...core.stream_status import StreamStatus
from ...localization.errors import FROZEN_IMAGE_MESSAGE
from ...pipeline.results import FrameResult
from ..diagnostics import WARN, DiagnosticEntry
from .context import TICK_PERIOD, NodeContext, NodeModule

_REPUBLISH_PERIOD = 0.1  # seconds between messages while the value does not change
# The camera is too slow if this many of the last frame intervals exceed `visible_timeout`.
_MIN_SLOW_INTERVAL_COUNT = 3
_INTERVAL_WINDOW_SIZE = 5


class VisibilityPublisher(NodeModule):
    """Uses a steady clock, so that a paused or stepped ROS clock cannot keep a target visible."""

    def __init__(self, context: NodeContext) -> None:
        self._context = context
        self._publisher = context.create_publisher(Bool, "~/target_visible")
        self._tracked_id = ""  # the followed target's id, if it was tracked in the last frame
        self._is_frozen = False
        self._last_frame_time = -math.inf
        self._frame_intervals: deque[float] = deque(maxlen=_INTERVAL_WINDOW_SIZE)  # seconds
        self._published_id = ""  # the target that the last message reported as visible
        self._last_publish_time = -math.inf

    def on_frame_result(self, result: FrameResult) -> None:
        self._is_frozen = result.stream_status is StreamStatus.FROZEN
        self._tracked_id = ""
        for track in result.tracks:
            if track.followed and track.estimate.seen and not self._is_frozen:
                self._tracked_id = track.id
        now = time.monotonic()
        self._frame_intervals.append(now - self._last_frame_time)
        self._last_frame_time = now
        if self._tracked_id != self._published_id:
            self._publish_if_due()

    def on_tick(self) -> None:
        self._publish_if_due()

    def on_deactivate(self) -> None:
        self._tracked_id = ""
        self._frame_intervals.clear()
        self._publish_if_due()

    def collect_diagnostics(self) -> list[DiagnosticEntry]:
        if not (self._context.pipeline.follow_id and self._is_camera_too_slow()):
            return []
        interval = median(self._frame_intervals)
        message = (
            f"images are {interval:.2f} s apart, more than visible_timeout "
            f"({self._get_timeout():g} s), so following is intermittent; increase visible_timeout"
        )
        self._context.warn_once("visible_timeout", message)
        return [DiagnosticEntry("following", WARN, message, {"seconds apart": f"{interval:.2f}"})]

    def _publish_if_due(self) -> None:
        now, follow_id = time.monotonic(), self._context.pipeline.follow_id
        frame_age = now - self._last_frame_time
        is_fresh = frame_age <= self._get_timeout()
        visible_id = follow_id if is_fresh and self._tracked_id == follow_id else ""
        has_changed = visible_id != self._published_id
        # Half a tick of tolerance, or jitter would often postpone a message by a whole tick.
        is_republish_due = now - self._last_publish_time > _REPUBLISH_PERIOD - TICK_PERIOD / 2
        if not (has_changed or is_republish_due):
            return
        self._publisher.publish(Bool(data=bool(visible_id)))
        self._published_id, self._last_publish_time = visible_id, now
        if has_changed and follow_id and not self._is_camera_too_slow():
            state = "visible" if visible_id else f"not visible: {self._describe_cause(frame_age)}"
            self._context.node.get_logger().info(f"the followed target, {follow_id}, is {state}")

    def _describe_cause(self, frame_age: float) -> str:
        timeout = self._get_timeout()
        if frame_age > timeout:
            return f"no image for {frame_age:.2f} s (visible_timeout is {timeout:g} s)"
        return FROZEN_IMAGE_MESSAGE if self._is_frozen else "its state is not TRACKING"

    def _is_camera_too_slow(self) -> bool:
        timeout = self._get_timeout()
        slow_interval_count = sum(interval > timeout for interval in self._frame_intervals)
        return slow_interval_count >= _MIN_SLOW_INTERVAL_COUNT

    def _get_timeout(self) -> float:
        return self._context.config.spatial.visible_timeout
