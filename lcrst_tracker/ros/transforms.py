"""TF lookups. No other module imports `tf2_ros`, so import this one only when TF is needed."""

from __future__ import annotations

import contextlib
import threading
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import tf2_ros
from rclpy.node import Node
from rclpy.time import Time

from ..camera.rigid_transform import RigidTransform
from ..camera.transform_log import TransformLog
from ..core.errors import TransformError, TransformExtrapolationError, TransformLookupError
from ..io.messages.header import stamp_to_nanoseconds

_LATEST_STAMP = 0  # makes tf2 return the latest transform
_AUTHORITY = "default_authority"  # as in `tf2_ros.TransformListener`
# Seconds after a clock step for which a follower may still hold a pose with a stamp from before it.
_PREVIOUS_BUFFER_TIMEOUT = 1.0


class StampedTransform(NamedTuple):
    transform: RigidTransform
    stamp: int  # nanoseconds


class TransformBuffer(tf2_ros.TransformListener):
    """Subscribes to TF. No lookup blocks.

    Each lookup returns the pose of `child_frame` in `parent_frame`. Stamps are in nanoseconds.

    After a link's stamps step back, tf2 interleaves its new transforms with the old ones, or
    rejects them. `Buffer.clear` would drop the other links too, and from Lyrical on the static
    ones, which are not sent again. The first lookup that needs the link fills a new buffer instead.

    Args:
        on_update: called on the executor's thread after each message on `/tf`.
    """

    buffer: tf2_ros.Buffer

    def __init__(self, node: Node, on_update: Callable[[], None] = lambda: None) -> None:
        self._on_update = on_update
        self._lock = threading.Lock()  # for the log and for replacing the buffer
        self._log: TransformLog[Any] = TransformLog()
        self._previous_buffer: tf2_ros.Buffer | None = None
        self._previous_buffer_deadline = 0.0  # on the steady clock
        super().__init__(tf2_ros.Buffer(), node)

    def callback(self, data: Any) -> None:
        with self._lock:
            for message in data.transforms:
                header = message.header
                stamp = stamp_to_nanoseconds(header.stamp)
                if self._log.add_message(header.frame_id, message.child_frame_id, stamp, message):
                    self.buffer.set_transform(message, _AUTHORITY)
        self._on_update()

    def static_callback(self, data: Any) -> None:
        with self._lock:
            for message in data.transforms:
                self._log.add_static_message(
                    message.header.frame_id, message.child_frame_id, message
                )
            super().static_callback(data)

    def lookup_transform(self, parent_frame: str, child_frame: str, stamp: int) -> RigidTransform:
        """Return the transform at `stamp`.

        Raises:
            TransformLookupError: if TF does not connect the frames.
            TransformExtrapolationError: if `stamp` is later than the latest transform.
            TransformError: if it is earlier than the oldest.
        """
        return self._get_path(parent_frame, child_frame).lookup_transform(stamp)

    def lookup_extrapolated_transform(
        self, parent_frame: str, child_frame: str, stamp: int, max_extrapolation_time: float
    ) -> RigidTransform:
        """As `lookup_transform`, but extrapolate at constant velocity after the latest transform.

        Shortly after a clock step, `stamp` may also be from before that step.

        Args:
            max_extrapolation_time: seconds by which `stamp` may be later than that transform.
        """
        path = self._get_path(parent_frame, child_frame)
        try:
            return path.extrapolate_transform(stamp, max_extrapolation_time)
        except TransformError:
            if time.monotonic() < self._previous_buffer_deadline:
                previous_path = path._replace(buffer=self._previous_buffer)
                with contextlib.suppress(TransformError):
                    return previous_path.extrapolate_transform(stamp, max_extrapolation_time)
            raise

    def _get_path(self, parent_frame: str, child_frame: str) -> _TransformPath:
        with self._lock:
            if self._log.has_stale_link((parent_frame, child_frame)):
                self._rebuild_buffer()
            return _TransformPath(self.buffer, parent_frame, child_frame)

    def _rebuild_buffer(self) -> None:
        now = time.monotonic()
        if now >= self._previous_buffer_deadline:  # else another link has stepped back just before
            self._previous_buffer = self.buffer
            self._previous_buffer_deadline = now + _PREVIOUS_BUFFER_TIMEOUT
        self.buffer = tf2_ros.Buffer()
        static_messages, messages = self._log.take_messages()
        for message in static_messages:
            self.buffer.set_transform_static(message, _AUTHORITY)
        for message in messages:
            self.buffer.set_transform(message, _AUTHORITY)


class _TransformPath(NamedTuple):
    """The lookups between two frames in one buffer."""

    buffer: tf2_ros.Buffer
    parent_frame: str
    child_frame: str

    def lookup_transform(self, stamp: int) -> RigidTransform:
        try:
            return self._query_buffer(stamp).transform
        except tf2_ros.ExtrapolationException:
            latest = self._lookup_latest_transform()
        transform_age = (stamp - latest.stamp) * 1e-9
        description = f"TF from {self.child_frame} to {self.parent_frame}"
        if transform_age > 0:
            raise TransformExtrapolationError(
                f"{description} is {transform_age:.3f} s older than the image"
            )
        raise TransformError(
            f"{description} does not go back to the image's stamp ({stamp * 1e-9:.3f} s)"
        )

    def extrapolate_transform(self, stamp: int, max_extrapolation_time: float) -> RigidTransform:
        try:
            return self.lookup_transform(stamp)
        except TransformExtrapolationError:
            latest = self._lookup_latest_transform()
            extrapolation_ns = stamp - latest.stamp
            if extrapolation_ns * 1e-9 > max_extrapolation_time:
                raise
        earlier_stamp = max(latest.stamp - extrapolation_ns, _LATEST_STAMP + 1)
        recent_motion = self.lookup_transform(earlier_stamp).inverse().compose(latest.transform)
        return latest.transform.compose(recent_motion)

    def _lookup_latest_transform(self) -> StampedTransform:
        """Return the transform at the latest time that all its links cover."""
        try:
            return self._query_buffer(_LATEST_STAMP)
        except tf2_ros.ExtrapolationException:
            raise TransformError(
                f"the links of TF from {self.child_frame} to {self.parent_frame} "
                "have no common time"
            ) from None

    def _query_buffer(self, stamp: int) -> StampedTransform:
        try:
            message = self.buffer.lookup_transform_core(
                self.parent_frame.lstrip("/"), self.child_frame.lstrip("/"), Time(nanoseconds=stamp)
            )
        except tf2_ros.ExtrapolationException:
            raise
        except tf2_ros.TransformException as error:
            raise TransformLookupError(
                f"no TF from {self.child_frame} to {self.parent_frame}: {error}".strip()
            ) from None
        translation, rotation = message.transform.translation, message.transform.rotation
        transform = RigidTransform.from_quaternion(
            (translation.x, translation.y, translation.z),
            (rotation.x, rotation.y, rotation.z, rotation.w),
        )
        return StampedTransform(transform, stamp_to_nanoseconds(message.header.stamp))
