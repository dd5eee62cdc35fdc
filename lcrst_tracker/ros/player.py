"""`lcrst play`: publishes a recording as a camera would."""

from __future__ import annotations

import itertools
import math
import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from lifecycle_msgs.msg import State
from lifecycle_msgs.srv import GetState
from rcl_interfaces.srv import SetParameters
from rclpy.duration import Duration
from rclpy.node import Node
from rclpy.publisher import Publisher
from rclpy.qos import QoSProfile
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CompressedImage
from std_msgs.msg import Header

from lcrst_tracker.msg import TrackArray

from ..core.errors import InputError
from ..io.messages.header import make_time_msg, stamp_to_nanoseconds
from ..io.parameter_file import NODE_NAME
from ..io.recordings.base import RecordedMessage, Role, Source
from .inputs import make_latched_qos
from .parameters import make_follow_request
from .playback_messages import PlaybackConverter
from .playback_order import InputsFirstReorderer
from .runtime import init_ros_context, spin_in_thread
from .types import get_message_class

_MIN_FIRST_STAMP = 10**9  # a video's stamps are shifted by this, because 0 means "no stamp"
_QUEUE_DEPTH = 5
_TF_QUEUE_DEPTH = 100
# In seconds:
_CLOCK_PERIOD = 0.025
_POLL_INTERVAL = 0.05
_DISCOVERY_DELAY = 1.2  # for the other topics, and for viewers and recorders, to be matched
_FLUSH_DELAY = 0.3  # for the last messages to arrive before their publishers are destroyed
_DELIVERY_TIMEOUT = 4.0  # Fast DDS may repeat a lost message only after its 3 s heartbeat
_STATE_REQUEST_TIMEOUT = 0.5
_RESPONSE_TIMEOUT = 60.0  # for the tracker's output for one image


@dataclass(frozen=True)
class PlaybackOptions:
    topic: str = "image"
    rate: float = 1.0  # multiplies the recorded speed
    loop: bool = False
    publish_clock: bool = False  # keep the recorded stamps; otherwise they are shifted to now
    # A tracker node. Each image is sent once it has processed the last. Implies `publish_clock`.
    lock_step_node: str = ""
    wait_for_subscriber: bool = True
    compressed: bool = False  # publish raw images as JPEG
    follow_index: int = 0  # make the node follow this element of ~/tracks, from 1; 0 for none


def play_recording(source: Source, options: PlaybackOptions, ros_args: Sequence[str] = ()) -> int:
    """Play until the end or a termination signal, and return the number of images published."""
    if not 0 < options.rate < math.inf:
        raise InputError(f"the speed must be positive, not {options.rate:g}")
    if source.camera_ambiguity:
        raise InputError(f"{source.path}: {source.camera_ambiguity}")
    with init_ros_context(["lcrst", *ros_args]) as shutdown_event:
        player = PlayerNode(source, options, shutdown_event)
        with spin_in_thread(player):
            if options.wait_for_subscriber or options.lock_step_node:
                player.wait_for_subscriber()
            while not shutdown_event.is_set():
                player.play_once()
                if not options.loop:
                    break
            player.wait_for_delivery()
        return player.published_image_count


class PlayerNode(Node):
    def __init__(
        self, source: Source, options: PlaybackOptions, shutdown_event: threading.Event
    ) -> None:
        super().__init__("lcrst_play")
        self.published_image_count = 0
        self._source = source
        self._options = options
        self._shutdown_event = shutdown_event
        self._converter = PlaybackConverter(source, compress_images=options.compressed)
        self._publisher_by_role = {
            role: self._create_role_publisher(role, message_class)
            for role, message_class in self._converter.message_classes.items()
        }
        self._is_lock_step = bool(options.lock_step_node)
        self._clock_publisher: Publisher | None = None
        if options.publish_clock or self._is_lock_step:  # lock-step does not run in real time
            self._clock_publisher = self.create_publisher(Clock, "/clock", 10)

        self._tracker_name = options.lock_step_node or NODE_NAME
        self._awaited_stamp = -1
        self._response_event = threading.Event()
        self._is_follow_request_pending = False
        self._parameter_client: Any = None
        self._state_client: Any = None
        tracker = self._tracker_name
        if self._is_lock_step or options.follow_index:
            self.create_subscription(TrackArray, f"{tracker}/tracks", self._on_tracks, 10)
            self._parameter_client = self.create_client(SetParameters, f"{tracker}/set_parameters")
        if self._is_lock_step:
            self.create_subscription(Header, f"{tracker}/dropped_image", self._on_response, 10)
            self._state_client = self.create_client(GetState, f"{tracker}/get_state")

    def wait_for_subscriber(self) -> None:
        """Wait for a subscriber to the images and, in lock-step, for the tracker to be active."""
        publisher = self._publisher_by_role[Role.IMAGE]
        self.get_logger().info(f"waiting for a subscriber to {publisher.topic_name}")
        while not self._shutdown_event.wait(_POLL_INTERVAL):
            if not publisher.get_subscription_count():
                continue
            # A response also shows that the tracker has discovered the subscriptions, which were
            # created before the client.
            if not self._is_lock_step or self._request_state() == State.PRIMARY_STATE_ACTIVE:
                self._shutdown_event.wait(_DISCOVERY_DELAY)
                return

    def play_once(self) -> None:
        """Publish the whole recording, unless a termination signal arrives."""
        # Timing starts at the first image, because camera info may be recorded long before it.
        first_image, items = _peek_first_image(self._iter_messages())
        rate = self._options.rate
        start_time, start_stamp = time.monotonic(), self.get_clock().now().nanoseconds
        first_stamp = stamp_to_nanoseconds(first_image.message.header.stamp)
        first_stamp = first_stamp or first_image.record_time
        clock_offset = _MIN_FIRST_STAMP if first_image.record_time < _MIN_FIRST_STAMP else 0

        def map_stamp(stamp: int, record_time: int) -> int:
            if self._clock_publisher:
                return stamp + clock_offset
            return start_stamp + round(((stamp or record_time) - first_stamp) / rate)

        for item in items:
            message = self._converter.convert_message(item)
            for header in _get_headers(item.role, message):
                stamp = map_stamp(stamp_to_nanoseconds(header.stamp), item.record_time)
                header.stamp = make_time_msg(get_message_class, max(stamp, 0))
            clock_stamp = item.record_time + clock_offset
            if not self._is_lock_step:
                elapsed_seconds = (item.record_time - first_image.record_time) * 1e-9
                self._sleep_until(start_time + elapsed_seconds / rate, clock_stamp)
            if self._shutdown_event.is_set():
                return
            self._publish_clock(clock_stamp)
            if item.role is Role.IMAGE:
                self._publish_image(message)
            else:
                self._publish_auxiliary_message(item.role, message)
        last_image_duration = 1 / (self._source.frame_rate * rate)
        self._shutdown_event.wait(last_image_duration)

    def wait_for_delivery(self) -> None:
        """Wait until reliable subscribers have the last messages, unless a signal arrives."""
        self._shutdown_event.wait(_FLUSH_DELAY)
        deadline = time.monotonic() + _DELIVERY_TIMEOUT
        for publisher in self._publisher_by_role.values():
            while time.monotonic() < deadline and not self._shutdown_event.is_set():
                if publisher.wait_for_all_acked(Duration(seconds=_POLL_INTERVAL)):
                    break

    def _create_role_publisher(self, role: Role, message_class: type) -> Publisher:
        if role is Role.TF:
            return self.create_publisher(message_class, "/tf", QoSProfile(depth=_TF_QUEUE_DEPTH))
        if role is Role.TF_STATIC:
            return self.create_publisher(message_class, "/tf_static", make_latched_qos())
        topic = self._options.topic if role is Role.IMAGE else role.value
        if message_class is CompressedImage:
            transport = "compressed" if role is Role.IMAGE else self._source.depth_transport
            topic = f"{self.resolve_topic_name(topic)}/{transport}"
        return self.create_publisher(message_class, topic, _QUEUE_DEPTH)

    def _iter_messages(self) -> Iterator[RecordedMessage]:
        items = self._source.iter_messages()
        has_auxiliary_topics = len(self._publisher_by_role) > 1
        if self._is_lock_step and has_auxiliary_topics:
            return iter(InputsFirstReorderer(items))
        return items

    def _sleep_until(self, due_time: float, due_stamp: int) -> None:
        """Sleep until the monotonic `due_time`, at which `/clock` reaches `due_stamp`."""
        while True:
            remaining_seconds = due_time - time.monotonic()
            if remaining_seconds <= 0:
                return
            self._publish_clock(due_stamp - round(remaining_seconds * self._options.rate * 1e9))
            if self._shutdown_event.wait(min(remaining_seconds, _CLOCK_PERIOD)):
                return

    def _publish_clock(self, stamp: int) -> None:
        if self._clock_publisher:
            self._clock_publisher.publish(Clock(clock=make_time_msg(get_message_class, stamp)))

    def _publish_auxiliary_message(self, role: Role, message: Any) -> None:
        publisher = self._publisher_by_role[role]
        publisher.publish(message)
        if self._is_lock_step and publisher.get_subscription_count():
            # DDS does not order different topics. The node's executor serves its subscriptions
            # before its services, so a response shows that it has handled a message that arrived.
            self._request_state()

    def _publish_image(self, message: Any) -> None:
        self._awaited_stamp = stamp_to_nanoseconds(message.header.stamp)
        self._response_event.clear()
        self._publisher_by_role[Role.IMAGE].publish(message)
        self.published_image_count += 1
        if self._is_lock_step:
            self._wait_for_response()

    def _wait_for_response(self) -> None:
        deadline = time.monotonic() + _RESPONSE_TIMEOUT
        while not (self._response_event.wait(_POLL_INTERVAL) or self._shutdown_event.is_set()):
            if time.monotonic() > deadline:
                raise InputError(
                    f"no message on {self._tracker_name}/tracks for the image with stamp "
                    f"{self._awaited_stamp * 1e-9:.3f} within {_RESPONSE_TIMEOUT:g} s"
                )

    def _request_state(self) -> int | None:
        """Return the id of the tracker's lifecycle state, or None if it does not respond."""
        done_event = threading.Event()
        future = self._state_client.call_async(GetState.Request())
        future.add_done_callback(lambda _: done_event.set())
        if not done_event.wait(_STATE_REQUEST_TIMEOUT):
            return None
        return future.result().current_state.id

    def _on_tracks(self, message: TrackArray) -> None:
        tracks, follow_index = message.tracks, self._options.follow_index
        should_request_follow = (
            0 < follow_index <= len(tracks)
            and not any(track.followed for track in tracks)
            and not self._is_follow_request_pending
            and self._parameter_client.service_is_ready()
        )
        if not should_request_follow:
            self._on_response(message.header)
            return

        def on_follow_response(_: Any) -> None:
            self._is_follow_request_pending = False
            self._on_response(message.header)  # so that the target is followed in the next image

        self._is_follow_request_pending = True
        future = self._parameter_client.call_async(make_follow_request(tracks[follow_index - 1].id))
        future.add_done_callback(on_follow_response)

    def _on_response(self, header: Header) -> None:
        if stamp_to_nanoseconds(header.stamp) == self._awaited_stamp:
            self._response_event.set()


def _peek_first_image(
    items: Iterator[RecordedMessage],
) -> tuple[RecordedMessage, Iterator[RecordedMessage]]:
    """Return the first image, and an iterator over all the items."""
    leading_items = [next(items)]
    while leading_items[-1].role is not Role.IMAGE:
        leading_items.append(next(items))
    return leading_items[-1], itertools.chain(leading_items, items)


def _get_headers(role: Role, message: Any) -> list[Header]:
    if role in (Role.TF, Role.TF_STATIC):
        return [transform.header for transform in message.transforms]
    if role is Role.DETECTIONS:
        return [message.header, *(detection.header for detection in message.detections)]
    return [message.header]
