"""The image subscription, the tracking thread, and the `~/detections` and `~/tracks` topics."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Sequence

from sensor_msgs.msg import CompressedImage, Image
from std_msgs.msg import Header, String
from vision_msgs.msg import Detection2DArray

from lcrst_tracker.msg import TrackArray

from ...camera.frame import Frame
from ...core.errors import InputError, InvalidFrameError
from ...core.track import Track, TrackEndedEvent
from ...io.messages.detections import tracks_to_detections_msg
from ...io.messages.header import make_header_msg
from ...io.messages.images import FrameDecoder
from ...io.messages.tracks import tracks_to_msg
from ...localization.localizer import CameraGeometry
from ...pipeline.results import FrameResult
from ..inputs import AdaptiveQosSubscription, make_latched_qos
from ..types import get_message_class
from .context import NodeContext, NodeModule
from .tracker_diagnostics import TrackerDiagnostics
from .watchdog import ImageWatchdog

_IMAGE_QUEUE_DEPTH = 5  # each image moves to the pipeline's frame buffer immediately
# Fast DDS overwrites unread best-effort messages in its 512 kB shared-memory segment.
_MAX_BEST_EFFORT_BYTES = 200_000
_IDLE_PUBLISH_PERIOD = 0.1  # seconds between messages on ~/tracks while there are no images


class TrackingWorker:
    """The executor only buffers each image, and this class's thread tracks the latest.

    A slow tracker therefore neither falls behind the camera nor blocks the services.

    Args:
        get_geometry: see `Pipeline.track_latest_frame`.
        modules: receive each result, in this order, after the 2D output.
    """

    def __init__(
        self,
        context: NodeContext,
        get_geometry: Callable[[Frame], CameraGeometry],
        modules: Sequence[NodeModule],
    ) -> None:
        self._context = context
        self._pipeline = context.pipeline
        self._get_geometry = get_geometry
        self._detections_publisher = context.create_publisher(Detection2DArray, "~/detections")
        self._tracks_publisher = context.create_publisher(TrackArray, "~/tracks")
        self._image_subscription = self._subscribe_to_images()
        self._dropped_image_publisher = context.create_publisher(Header, "~/dropped_image")
        topic_publisher = context.create_publisher(String, "~/image_topic", make_latched_qos())
        topic_publisher.publish(String(data=self._image_subscription.topic_name))
        self._watchdog = ImageWatchdog(context)
        self._diagnostics = TrackerDiagnostics(context, self._image_subscription, self._watchdog)
        self.modules = [self._diagnostics, *modules]
        self._decoder = FrameDecoder()
        self._header = Header()  # of the last tracked frame
        self._last_publish_time = 0.0
        self._thread: threading.Thread | None = None

    def start(self) -> None:
        """Track until the node is deactivated."""
        self._decoder = FrameDecoder()
        self._watchdog.reset()
        self._diagnostics.on_activate()
        self._thread = threading.Thread(target=self._run_loop, name="tracking", daemon=True)
        self._thread.start()

    def stop(self) -> None:
        """After deactivation, publish the targets' end. This does not wait for the thread."""
        self._context.work_event.set()
        self._publish_tracks([], self._pipeline.take_events())

    def join(self) -> None:
        if self._thread:
            self._thread.join()

    def _subscribe_to_images(self) -> AdaptiveQosSubscription:
        context = self._context
        if context.config.node.image_transport == "raw":
            return context.create_subscription(Image, "image", self._on_image, _IMAGE_QUEUE_DEPTH)
        # Live compressed images often cross a wireless link, but a replay must not lose any.
        is_replay = context.node.get_parameter("use_sim_time").value
        return context.create_subscription(
            CompressedImage,
            f"{context.image_topic}/compressed",
            self._on_image,
            _IMAGE_QUEUE_DEPTH,
            reliable=is_replay,
        )

    def _on_image(self, message: Image | CompressedImage) -> None:
        self._diagnostics.record_received_image()
        try:
            self._pipeline.add_frame(self._decoder.make_frame(message))
        except InputError as error:
            self._report_dropped_image(error, message.header)
        self._context.work_event.set()
        if len(message.data) > _MAX_BEST_EFFORT_BYTES:
            self._image_subscription.use_reliable()

    def _report_dropped_image(self, error: InputError, header: Header) -> None:
        self._diagnostics.record_invalid_image(error)
        self._dropped_image_publisher.publish(header)

    def _run_loop(self) -> None:
        context = self._context
        while context.is_active:
            context.work_event.clear()
            has_more_work = False
            with context.log_exceptions():
                self._track_latest_frame()
                has_more_work = self._pipeline.run_background_step()
                if time.monotonic() - self._last_publish_time >= _IDLE_PUBLISH_PERIOD:
                    self._publish_without_frame()
            if not has_more_work:
                context.work_event.wait(_IDLE_PUBLISH_PERIOD)

    def _track_latest_frame(self) -> None:
        start_time = time.perf_counter()
        try:
            result = self._pipeline.track_latest_frame(self._get_geometry)
        except InvalidFrameError as error:
            header = make_header_msg(get_message_class, error.stamp, self._header.frame_id)
            with self._context.lock:
                if self._context.is_active:
                    self._report_dropped_image(error, header)
        except InputError as error:
            self._diagnostics.record_invalid_initial_rois(error)
        else:
            with self._context.lock:
                if result and self._context.is_active:
                    self._publish_result(result)
                    self._diagnostics.record_processing_time(time.perf_counter() - start_time)

    def _publish_result(self, result: FrameResult) -> None:
        self._watchdog.reset()
        self._header = make_header_msg(get_message_class, result.frame.stamp, result.frame.frame_id)
        if self._detections_publisher.get_subscription_count():
            message = tracks_to_detections_msg(get_message_class, self._header, result.tracks)
            self._detections_publisher.publish(message)
        self._publish_tracks(result.tracks, result.events)
        for module in self.modules:
            with self._context.log_exceptions():
                module.on_frame_result(result)

    def _publish_without_frame(self) -> None:
        """Publish targets that have ended, or that are LOST because the camera has timed out."""
        with self._context.lock:
            if not self._context.is_active:
                return
            image_gap_seconds = self._watchdog.get_timed_out_seconds()
            result = self._pipeline.report_without_frame(image_gap_seconds)
            if result and (result.events or (image_gap_seconds and result.tracks)):
                self._publish_tracks(result.tracks, result.events)

    def _publish_tracks(self, tracks: list[Track], events: list[TrackEndedEvent]) -> None:
        self._last_publish_time = time.monotonic()
        self._diagnostics.record_tracks(tracks, events)
        if events:
            for module in self.modules:
                with self._context.log_exceptions():
                    module.on_targets_ended(events)
        if self._tracks_publisher.get_subscription_count():
            message = tracks_to_msg(get_message_class, self._header, tracks, events)
            self._tracks_publisher.publish(message)
