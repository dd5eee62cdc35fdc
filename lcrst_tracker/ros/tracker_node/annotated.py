"""`~/annotated` and `~/annotated/compressed`: the image with the tracks drawn on it."""

from __future__ import annotations

import math
import time
from concurrent.futures import ThreadPoolExecutor

from cv_bridge import CvBridge
from sensor_msgs.msg import CompressedImage, Image

from ...drawing.annotate import draw_tracks
from ...io.messages.header import make_header_msg
from ...pipeline.results import FrameResult
from ..types import get_message_class
from .context import NodeContext, NodeModule

_MAX_CPU_FRACTION = 0.25  # of one core, for any image size


class AnnotatedImagePublisher(NodeModule):
    """Draws on its own thread, only while there is a subscriber. Frames are never queued."""

    def __init__(self, context: NodeContext) -> None:
        self._context = context
        self._raw_publisher = context.create_publisher(Image, "~/annotated", 1)
        compressed_topic = f"{context.resolve_topic('~/annotated')}/compressed"
        self._compressed_publisher = context.create_publisher(CompressedImage, compressed_topic, 1)
        self._bridge = CvBridge()
        self._drawing_thread = ThreadPoolExecutor(1, "annotated")
        self._next_draw_time = 0.0  # monotonic; infinite while a frame is being drawn

    def on_frame_result(self, result: FrameResult) -> None:
        now = time.monotonic()
        if now < self._next_draw_time:
            return
        publish_raw = self._raw_publisher.get_subscription_count() > 0
        publish_compressed = self._compressed_publisher.get_subscription_count() > 0
        if publish_raw or publish_compressed:
            period = 1 / self._context.config.node.annotated_rate
            # Scheduling from the previous due time preserves the rate if the images have jitter.
            scheduled_time = max(self._next_draw_time + period, now + period / 2)
            self._next_draw_time = math.inf
            self._drawing_thread.submit(
                self._draw_and_publish, result, publish_raw, publish_compressed, scheduled_time
            )

    def on_deactivate(self) -> None:
        # Wait for the frame that is being drawn, because the publishers may be destroyed next.
        self._drawing_thread.submit(lambda: None).result()

    def _draw_and_publish(
        self,
        result: FrameResult,
        publish_raw: bool,
        publish_compressed: bool,
        scheduled_time: float,
    ) -> None:
        start_time, frame = time.monotonic(), result.frame
        with self._context.log_exceptions():
            image = draw_tracks(frame.image, result.tracks)
            frame.release_image()
            header = make_header_msg(get_message_class, frame.stamp, frame.frame_id)
            if publish_raw:
                message = self._bridge.cv2_to_imgmsg(image, "bgr8")
                message.header = header
                self._raw_publisher.publish(message)
            if publish_compressed:
                message = self._bridge.cv2_to_compressed_imgmsg(image, "jpg")
                message.header = header
                message.format = "bgr8; jpeg compressed bgr8"
                self._compressed_publisher.publish(message)
        duration = time.monotonic() - start_time
        self._next_draw_time = max(scheduled_time, start_time + duration / _MAX_CPU_FRACTION)
