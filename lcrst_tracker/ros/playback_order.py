"""Reorders a recording for lock-step playback. This module does not import ROS."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Iterable, Iterator

from ..io.messages.header import stamp_to_nanoseconds
from ..io.recordings.base import RecordedMessage, Role

# The search for an image's inputs ends at whichever of these limits comes first.
_MAX_LOOKAHEAD_NS = 250_000_000  # of record time
_MAX_LOOKAHEAD_IMAGES = 8


class InputsFirstReorderer:
    """Moves each image's camera info, depth and TF before it, as `lcrst track` reads them.

    A recorder often writes them shortly after the image, too late for the node to use in tracking
    it. The order within each role does not change. A moved message takes its image's record time,
    so that `/clock` does not go back.
    """

    def __init__(self, messages: Iterable[RecordedMessage]) -> None:
        self._messages = iter(messages)
        self._queue: deque[RecordedMessage] = deque()
        self._queued_image_count = 0
        self._has_camera_info = False
        self._last_depth_stamp = -math.inf

    def __iter__(self) -> Iterator[RecordedMessage]:
        self._fill_queue()
        while self._queue:
            item = self._queue.popleft()
            if item.role is Role.IMAGE:
                self._queued_image_count -= 1
                yield from self._take_inputs(item)
            self._record_delivery(item)
            yield item
            self._fill_queue()

    def _fill_queue(self) -> None:
        while not self._is_queue_full():
            item = next(self._messages, None)
            if item is None:
                return
            self._queue.append(item)
            if item.role is Role.IMAGE:
                self._queued_image_count += 1

    def _is_queue_full(self) -> bool:
        if not self._queue:
            return False
        duration = self._queue[-1].record_time - self._queue[0].record_time
        return duration >= _MAX_LOOKAHEAD_NS or self._queued_image_count > _MAX_LOOKAHEAD_IMAGES

    def _take_inputs(self, image: RecordedMessage) -> list[RecordedMessage]:
        image_stamp = stamp_to_nanoseconds(image.message.header.stamp)
        inputs, remaining = [], deque[RecordedMessage]()
        for item in self._queue:
            if self._is_needed(item.role, image_stamp):
                self._record_delivery(item)
                inputs.append(item._replace(record_time=image.record_time))
            else:
                remaining.append(item)
        self._queue = remaining
        return inputs

    def _is_needed(self, role: Role, image_stamp: int) -> bool:
        if role is Role.CAMERA_INFO:
            return not self._has_camera_info
        if role is Role.DEPTH:
            return self._last_depth_stamp < image_stamp
        # Every link of a TF chain needs a later sample, and early samples do no harm.
        return role in (Role.TF, Role.TF_STATIC)

    def _record_delivery(self, item: RecordedMessage) -> None:
        if item.role is Role.CAMERA_INFO:
            self._has_camera_info = True
        elif item.role is Role.DEPTH:
            self._last_depth_stamp = stamp_to_nanoseconds(item.message.header.stamp)
