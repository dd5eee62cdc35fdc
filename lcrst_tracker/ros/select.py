"""`lcrst select`: shows the live image, and sends a start request for each box that is drawn."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import cv2
import rclpy
from rclpy.client import Client
from rclpy.node import Node
from rclpy.task import Future
from sensor_msgs.msg import CompressedImage, Image
from std_msgs.msg import String

from lcrst_tracker.msg import TrackArray
from lcrst_tracker.srv import StartTracking, StopTracking

from ..camera.frame import Frame
from ..core.box import Box
from ..core.errors import InputError
from ..drawing.annotate import copy_as_bgr, draw_tracks
from ..drawing.selection import QUIT_KEY, SelectionWindow
from ..io.messages.header import make_header_msg
from ..io.messages.images import FrameDecoder
from ..io.messages.tracks import roi_to_msg, track_from_msg
from ..pipeline.roi import Roi
from .inputs import AdaptiveQosSubscription, make_latched_qos
from .runtime import init_ros_context
from .types import get_message_class

_KEY_HELP = "Drag: {action}   Space: freeze or resume   S: stop all targets   Q: close"
# In seconds:
_SPIN_TIMEOUT = 0.02
_MIN_REDRAW_INTERVAL = 1 / 20  # the tracker may need the same core
_QOS_CHECK_INTERVAL = 0.25
_WARNING_TIMEOUT = 2.0  # without an image or a response, after which the window shows a warning


class RequestOptions(NamedTuple):
    """The fields of every start request, apart from the box and its image."""

    label: str
    real_height: float  # meters; 0 if unknown
    tracker: str
    follow: bool


def run_selector(
    tracker_node: str, topic: str | None, options: RequestOptions, ros_args: Sequence[str] = ()
) -> None:
    """Run until the window is closed. The targets continue to be tracked afterwards.

    Args:
        topic: the images to show; by default the one on the node's `~/image_topic`.
    """
    with (
        SelectionWindow("lcrst select") as window,
        init_ros_context(["lcrst", *ros_args]) as shutdown_event,
    ):
        node = SelectorNode(window, tracker_node, topic, options)
        try:
            while not shutdown_event.is_set() and node.process_events():
                node.update_window()
                rclpy.spin_once(node, timeout_sec=_SPIN_TIMEOUT)
        finally:
            node.destroy_node()


class SelectorNode(Node):
    def __init__(
        self, window: SelectionWindow, tracker_node: str, topic: str | None, options: RequestOptions
    ) -> None:
        super().__init__("lcrst_select")
        self._window = window
        self._options = options
        tracker_name = self._tracker_name = self.resolve_topic_name(tracker_node.rstrip("/"))
        self._start_client = self.create_client(StartTracking, f"{tracker_name}/start_tracking")
        self._stop_client = self.create_client(StopTracking, f"{tracker_name}/stop_tracking")
        self._image_subscription: AdaptiveQosSubscription | None = None
        self._decoder = FrameDecoder()
        self._pending_image: Image | CompressedImage | None = None  # received but not yet shown
        self._shown_frame: Frame | None = None
        self._track_messages: list[Any] = []
        self._is_frozen = False
        self._pending_response: Future | None = None
        self._request_status = ""
        self._image_error = ""
        now = time.monotonic()
        self._last_draw_time = now
        self._last_qos_check_time = now
        self._last_request_time = now
        self._last_image_time = now
        self.create_subscription(TrackArray, f"{tracker_name}/tracks", self._on_tracks, 1)
        if topic:
            self._subscribe_to_images(topic)
        else:
            self.create_subscription(
                String, f"{tracker_name}/image_topic", self._on_image_topic, make_latched_qos()
            )

    def process_events(self) -> bool:
        """Handle all mouse and key events, and return False if the window was closed.

        Call this before `update_window`, so that each box is sent with the frame it was drawn on.
        """
        for event in iter(self._window.poll_event, None):
            if event == QUIT_KEY:
                return False
            if event == "space":
                self._is_frozen = not self._is_frozen
            elif event == "s":
                self._send_request(self._stop_client, StopTracking.Request())
            elif isinstance(event, Box) and self._shown_frame:
                request = _make_start_request(event, self._shown_frame, self._options)
                self._send_request(self._start_client, request)
        return True

    def update_window(self) -> None:
        """Show the latest image, tracks and status."""
        now = time.monotonic()
        is_paused = self._is_frozen or self._window.is_dragging
        is_redraw_due = now - self._last_draw_time >= _MIN_REDRAW_INTERVAL
        if self._pending_image and is_redraw_due and not is_paused:
            self._last_draw_time = now
            self._show_pending_image()
        if self._image_subscription and now - self._last_qos_check_time > _QOS_CHECK_INTERVAL:
            self._last_qos_check_time = now
            if self._image_subscription.needs_best_effort():
                self._image_subscription.use_best_effort()
        if self._pending_response is not None and self._pending_response.done():
            self._request_status = self._pending_response.result().message
            self._pending_response = None
            print(self._request_status, flush=True)
        key_help = _KEY_HELP.format(action="follow" if self._options.follow else "track")
        self._window.set_status_text(f"{key_help}\n{self._format_status(now)}")

    def _format_status(self, now: float) -> str:
        subscription = self._image_subscription
        if subscription is None:
            return f"waiting for the node {self._tracker_name} to be configured"
        if self._pending_response is not None and now - self._last_request_time > _WARNING_TIMEOUT:
            return f"{self._tracker_name} has not responded within {_WARNING_TIMEOUT:g} s"
        if now - self._last_image_time > _WARNING_TIMEOUT:
            cause = subscription.diagnose_missing_messages()
            return f"no images on {subscription.topic_name}: {cause}"
        if self._image_error:
            return self._image_error
        return f"frozen. {self._request_status}" if self._is_frozen else self._request_status

    def _show_pending_image(self) -> None:
        message, self._pending_image = self._pending_image, None
        try:
            frame = self._decoder.make_frame(message)
            canvas = draw_tracks(frame.image, map(track_from_msg, self._track_messages))
        except InputError as error:
            self._image_error = str(error)
            return
        self._window.show_image(canvas)
        self._shown_frame = frame
        self._image_error = ""

    def _send_request(self, client: Client, request: Any) -> None:
        # A request is never queued for a node that starts later: a restart must not move the robot.
        if client.service_is_ready():
            self._pending_response = client.call_async(request)
            self._last_request_time = time.monotonic()
        else:
            self._request_status = f"{self._tracker_name} is not running"

    def _subscribe_to_images(self, topic: str) -> None:
        message_class = CompressedImage if topic.endswith("/compressed") else Image
        self._image_subscription = AdaptiveQosSubscription(
            self, message_class, topic, self._on_image, qos=1
        )

    def _on_image(self, message: Image | CompressedImage) -> None:
        self._pending_image = message
        self._last_image_time = time.monotonic()

    def _on_tracks(self, message: TrackArray) -> None:
        self._track_messages = message.tracks

    def _on_image_topic(self, message: String) -> None:
        if self._image_subscription is None:
            self._subscribe_to_images(message.data)


def _make_start_request(box: Box, frame: Frame, options: RequestOptions) -> Any:
    """The request includes the image, which may have left the node's buffer during the drag."""
    header = make_header_msg(get_message_class, frame.stamp, frame.frame_id)
    image = CompressedImage(header=header, format="jpeg")
    _, jpeg = cv2.imencode(".jpg", copy_as_bgr(frame.image))
    image.data.frombytes(jpeg.tobytes())
    roi = Roi(box, label=options.label, real_height=options.real_height)
    return StartTracking.Request(
        rois=[roi_to_msg(get_message_class, roi)],
        stamp=header.stamp,
        image=image,
        tracker=options.tracker,
        follow=options.follow,
    )
