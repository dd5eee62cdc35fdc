"""The interface of the node's modules, and the resources that they share."""

from __future__ import annotations

import copy
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from rclpy.node import Node
from rclpy.publisher import Publisher
from rclpy.qos import QoSProfile
from rclpy.qos_overriding_options import QoSOverridingOptions

from ...core.track import TrackEndedEvent
from ...pipeline.config import Config
from ...pipeline.pipeline import Pipeline
from ...pipeline.results import FrameResult
from ..diagnostics import ERROR, DiagnosticEntry
from ..distros import PublisherEventCallbacks
from ..inputs import AdaptiveQosSubscription

TICK_PERIOD = 0.05  # seconds
_MAX_WARNING_KEYS = 256


class NodeModule:
    """One group of the node's inputs and outputs. It exists from configure to cleanup.

    These methods, and the callbacks of subscriptions created through the `NodeContext`, run only
    while the node is active and with `NodeContext.lock` held, so a module needs no lock of its own.
    They must return quickly, because the next frame's output waits for that lock.
    """

    def on_frame_result(self, result: FrameResult) -> None:
        """Called after the frame's 2D output has been published."""

    def on_targets_ended(self, events: list[TrackEndedEvent]) -> None:
        """Called before these events are published, with or without a frame."""

    def on_tick(self) -> None:
        """Called every `TICK_PERIOD` of a steady clock, with or without images."""

    def on_deactivate(self) -> None:
        """Called after every target has ended. Publishers still work."""

    def collect_diagnostics(self) -> list[DiagnosticEntry]:
        """Called once a second."""
        return []


class NodeContext:
    """Owns the publishers and subscriptions that exist from configure to cleanup.

    Attributes:
        is_active: whether the lifecycle state is active.
        lock: serializes the modules. Acquire it before the pipeline's lock, never after.
        work_event: wakes the tracking worker.
    """

    def __init__(self, node: Node, pipeline: Pipeline) -> None:
        self.node = node
        self.pipeline = pipeline
        self.is_active = False
        self.lock = threading.RLock()
        self.work_event = threading.Event()
        self.subscriptions: list[AdaptiveQosSubscription] = []
        self._cleanup_callbacks: list[Callable[[], object]] = []
        self._exception_count = 0
        self._last_exception = ""
        self._logged_warning_keys: set[object] = set()

    @property
    def config(self) -> Config:
        """Do not cache this: every parameter but `*_transport` can change at run time."""
        return self.pipeline.config

    @property
    def image_topic(self) -> str:
        """The resolved name of the camera's topic, without the transport's suffix."""
        return self.resolve_topic("image")

    def resolve_topic(self, topic: str) -> str:
        """Apply the namespace and remappings, for example to the base of `<topic>/compressed`."""
        return self.node.resolve_topic_name(topic)

    def create_publisher(
        self, message_class: type, topic: str, qos: QoSProfile | int = 10
    ) -> Publisher:
        """Create a publisher that is reliable unless `qos` or `qos_overrides` says otherwise."""
        publisher = self.node.create_publisher(
            message_class,
            topic,
            copy.copy(qos),
            qos_overriding_options=QoSOverridingOptions.with_default_policies(),
            # The executor would iterate over every publisher's event handlers for each image.
            event_callbacks=PublisherEventCallbacks(use_default_callbacks=False),
        )
        self.add_cleanup_callback(lambda: self.node.destroy_publisher(publisher))
        return publisher

    def create_subscription(
        self,
        message_class: type,
        topic: str,
        callback: Callable[[Any], None],
        qos: QoSProfile | int,
        reliable: bool = True,
    ) -> AdaptiveQosSubscription:
        """Create a subscription whose `callback` runs with `lock` held, and only while active."""

        def dispatch_message(message: Any) -> None:
            with self.lock, self.log_exceptions():
                if self.is_active:
                    callback(message)

        subscription = AdaptiveQosSubscription(
            self.node, message_class, topic, dispatch_message, qos, reliable
        )
        self.subscriptions.append(subscription)
        return subscription

    def warn_once(self, key: object, text: str) -> None:
        """Log `text` the first time that a hashable `key`, the kind of problem, is given."""
        logged_keys = self._logged_warning_keys
        if key not in logged_keys and len(logged_keys) < _MAX_WARNING_KEYS:
            logged_keys.add(key)
            self.node.get_logger().warning(text)

    @contextmanager
    def log_exceptions(self) -> Iterator[None]:
        """Log and suppress an unexpected exception, so that the other modules keep running."""
        try:
            yield
        except Exception as error:
            self._exception_count += 1
            self._last_exception = repr(error)
            locations = tuple(
                (frame.f_code, line_number)
                for frame, line_number in traceback.walk_tb(error.__traceback__)
            )
            self.warn_once((type(error), locations), traceback.format_exc())

    def collect_diagnostics(self) -> list[DiagnosticEntry]:
        """Report suppressed exceptions until cleanup, because their work was never completed."""
        if not self._exception_count:
            return []
        message = f"an internal error, with its traceback in the log: {self._last_exception}"
        return [DiagnosticEntry("faults", ERROR, message, {"count": self._exception_count})]

    def add_cleanup_callback(self, callback: Callable[[], object]) -> None:
        self._cleanup_callbacks.append(callback)

    def destroy(self) -> None:
        for subscription in self.subscriptions:
            subscription.destroy()
        for callback in self._cleanup_callbacks:
            callback()
