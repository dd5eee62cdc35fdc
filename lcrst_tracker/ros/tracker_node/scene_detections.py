"""`~/scene_detections`: everything that the built-in detector finds, with stable ids."""

from __future__ import annotations

from vision_msgs.msg import Detection2DArray

from ...core.errors import InputError
from ...io.messages.detections import detections_to_msg
from ...io.messages.header import make_header_msg
from ...pipeline.results import FrameResult
from ..types import get_message_class
from .context import NodeContext, NodeModule


class SceneDetectionsPublisher(NodeModule):
    """Keeps the detector running while there is a subscriber, with or without a target."""

    def __init__(self, context: NodeContext) -> None:
        self._context = context
        self._publisher = context.create_publisher(Detection2DArray, "~/scene_detections")
        self._has_subscriber = False

    def on_frame_result(self, result: FrameResult) -> None:
        scene = result.scene_detections
        if scene is not None and self._has_subscriber:
            header = make_header_msg(get_message_class, scene.stamp, scene.frame_id)
            self._publisher.publish(detections_to_msg(get_message_class, header, scene.detections))

    def on_tick(self) -> None:
        self._set_has_subscriber(self._publisher.get_subscription_count() > 0)

    def on_deactivate(self) -> None:
        self._set_has_subscriber(False)

    def _set_has_subscriber(self, has_subscriber: bool) -> None:
        if has_subscriber == self._has_subscriber:
            return
        self._has_subscriber = has_subscriber
        try:
            self._context.pipeline.set_scene_output_enabled(has_subscriber)
        except InputError as error:
            topic = self._publisher.topic_name
            self._context.warn_once(topic, f"cannot publish {topic}: {error}")
