"""Assigns a bag's Detection2DArray messages to its frames by stamp."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from ...core.detection import DetectionSet
from ..messages.detections import detections_from_msg
from ..messages.header import stamp_to_nanoseconds
from .base import RecordedFrame, Role, Source

# Messages that are read ahead. Any latency is accepted; this only limits how far out of order
# the messages may be.
_WINDOW_SIZE = 64
# The detections of a skipped image are used for a frame whose stamp is at most this far from it.
_MAX_STAMP_OFFSET_NS = 100_000_000
# A message that was recorded this long before the current image cannot belong to a later one.
_MAX_RECORD_LEAD_NS = 10 * 10**9

NumberedFrame = tuple[int, RecordedFrame]


class _BufferedDetections(NamedTuple):
    record_time: int
    detection_set: DetectionSet


def attach_detections(
    source: Source, frames: Iterable[NumberedFrame]
) -> Iterator[tuple[int, RecordedFrame, DetectionSet | None]]:
    """Yield the number of each frame, the frame, and the detections with its stamp.

    `max_rate` may skip exactly the images that a slow detector ran on. A frame without detections
    of its own therefore gets those of the nearest skipped image, with the frame's stamp.
    """
    window = _DetectionWindow(source)
    has_detections = False
    previous_frame = None
    frame_iterator = iter(frames)
    current_frame = next(frame_iterator, None)
    while current_frame is not None:
        next_frame = next(frame_iterator, None)
        frame_number, frame = current_frame
        detection_set = window.take_nearest(
            frame,
            min_stamp=frame.stamp - _compute_stamp_tolerance(previous_frame, current_frame),
            max_stamp=frame.stamp + _compute_stamp_tolerance(current_frame, next_frame),
        )
        has_detections = has_detections or detection_set is not None
        yield frame_number, frame, detection_set
        previous_frame, current_frame = current_frame, next_frame
    if not has_detections:
        source.add_warning(
            f"no message on {source.topics[Role.DETECTIONS]} is a valid Detection2DArray "
            "(vision_msgs 4) with the stamp of an image that was read"
        )


def _compute_stamp_tolerance(earlier: NumberedFrame | None, later: NumberedFrame | None) -> int:
    """Return how far each of two successive frames accepts stamps toward the other, in ns."""
    if earlier is None or later is None:
        return 0
    (earlier_number, earlier_frame), (later_number, later_frame) = earlier, later
    if later_number == earlier_number + 1:
        return 0
    half_interval = max(later_frame.stamp - earlier_frame.stamp, 0) // 2
    return min(half_interval, _MAX_STAMP_OFFSET_NS)


class _DetectionWindow:
    """The next unused detection messages of a source, in recording order."""

    def __init__(self, source: Source) -> None:
        self._messages = source.iter_auxiliary_messages({Role.DETECTIONS})
        self._buffer: list[_BufferedDetections] = []
        self._previous_min_stamp = -1

    def take_nearest(
        self, frame: RecordedFrame, min_stamp: int, max_stamp: int
    ) -> DetectionSet | None:
        """Remove and return the set in this inclusive stamp range that is nearest to `frame`."""
        self._advance_window(frame, min_stamp)
        candidates = [
            entry for entry in self._buffer if min_stamp <= entry.detection_set.stamp <= max_stamp
        ]
        if not candidates:
            return None
        nearest = min(candidates, key=lambda entry: abs(entry.detection_set.stamp - frame.stamp))
        self._buffer.remove(nearest)
        return nearest.detection_set._replace(stamp=frame.stamp)

    def _advance_window(self, frame: RecordedFrame, min_stamp: int) -> None:
        self._buffer = [
            entry for entry in self._buffer if not self._is_expired(entry, frame, min_stamp)
        ]
        new_entries = (
            entry for entry in self._iter_entries() if not self._is_expired(entry, frame, min_stamp)
        )
        self._buffer += islice(new_entries, _WINDOW_SIZE - len(self._buffer))
        self._previous_min_stamp = min_stamp

    def _iter_entries(self) -> Iterator[_BufferedDetections]:
        for recorded in self._messages:
            header = recorded.message.header
            detection_set = DetectionSet(
                stamp=stamp_to_nanoseconds(header.stamp),
                detections=tuple(detections_from_msg(recorded.message)),
                frame_id=header.frame_id,
            )
            yield _BufferedDetections(recorded.record_time, detection_set)

    def _is_expired(self, entry: _BufferedDetections, frame: RecordedFrame, min_stamp: int) -> bool:
        stamp = entry.detection_set.stamp
        if stamp >= min_stamp:
            is_for_later_image = stamp > frame.stamp + _MAX_STAMP_OFFSET_NS
            return (
                is_for_later_image and entry.record_time < frame.record_time - _MAX_RECORD_LEAD_NS
            )
        # An older stamp that is recorded in the future may follow a backward jump of the clock.
        return stamp >= self._previous_min_stamp or entry.record_time <= frame.record_time
