"""The `detections_in` subscription and the `~/candidates` topic, for an external detector."""

from __future__ import annotations

from vision_msgs.msg import Detection2DArray

from ...core.detection import DetectionSet
from ...io.messages.detections import detections_from_msg, detections_to_msg
from ...io.messages.header import make_header_msg, stamp_to_nanoseconds
from ...pipeline.results import FrameResult
from ..diagnostics import OK, WARN, DiagnosticEntry
from ..types import get_message_class
from .context import NodeContext, NodeModule

_QUEUE_DEPTH = 2


class DetectorInput(NodeModule):
    def __init__(self, context: NodeContext) -> None:
        self._context = context
        self._pipeline = context.pipeline
        subscription = context.create_subscription(
            Detection2DArray, "detections_in", self._on_detections, _QUEUE_DEPTH
        )
        self._topic = subscription.topic_name
        self._candidates_publisher = context.create_publisher(Detection2DArray, "~/candidates")
        self._message_count = 0

    def on_frame_result(self, result: FrameResult) -> None:
        unconfirmed = self._pipeline.take_unconfirmed_detections()
        if unconfirmed is not None:
            header = make_header_msg(get_message_class, unconfirmed.stamp, result.frame.frame_id)
            message = detections_to_msg(get_message_class, header, unconfirmed.detections)
            self._candidates_publisher.publish(message)

    def on_deactivate(self) -> None:
        self._message_count = 0

    def collect_diagnostics(self) -> list[DiagnosticEntry]:
        status = self._pipeline.get_detector_status()
        if status is None:
            message = f"{self._topic} is ignored, because detector_enabled is false"
            return [DiagnosticEntry("detector", OK, message, {})] if self._message_count else []
        if not self._message_count:
            level, message = WARN, f"no messages on {self._topic}"
        elif status.problem:
            level, message = WARN, status.problem
        else:
            level, message = OK, f"subscribed to {self._topic}"
        values = {"messages": self._message_count, **status.action_counts}
        return [DiagnosticEntry("detector", level, message, values)]

    def _on_detections(self, message: Detection2DArray) -> None:
        self._message_count += 1
        if self._context.config.detector.detector_enabled:
            detection_set = DetectionSet(
                stamp=stamp_to_nanoseconds(message.header.stamp),
                detections=detections_from_msg(message),
                frame_id=message.header.frame_id,
            )
            self._pipeline.add_detections(detection_set)
            self._context.work_event.set()
