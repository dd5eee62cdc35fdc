"""One camera's frames, and how far tracking has progressed through them."""

from __future__ import annotations

from typing import NamedTuple

from ..camera.frame import Frame
from ..camera.frozen_stream import FrozenStreamDetector
from .frame_buffer import BufferedFrame, FrameBuffer
from .settings import PipelineSettings
from .time_mapper import MonotonicTimeMapper


class DequeuedFrame(NamedTuple):
    entry: BufferedFrame
    skipped_frame_count: int  # frames that were received since the previous one was dequeued


class FrameStream:
    """
    Attributes:
        current: the frame of the last result.
        last_dequeued_number: the sequence number of the last frame that tracking began on.
        reset_count: lets a caller that released the lock detect a reset in the meantime.
    """

    def __init__(self) -> None:
        self.buffer = FrameBuffer()
        self.frozen_stream_detector = FrozenStreamDetector()
        self.current: BufferedFrame | None = None
        self.last_dequeued_number = 0
        self.reset_count = 0
        self._time_mapper = MonotonicTimeMapper()

    def reset(self) -> None:
        """Drop all frames. Sequence numbers continue."""
        if self.buffer.latest:
            self.last_dequeued_number = self.buffer.latest.sequence_number
        self.buffer.clear()
        self.frozen_stream_detector = FrozenStreamDetector()
        self.current = None
        self.reset_count += 1
        self._time_mapper = MonotonicTimeMapper()

    def detect_restart(self, frame: Frame, max_reorder: float) -> str | None:
        """Return a description if `frame` shows that a recording has looped."""
        backward_seconds = (self._time_mapper.last_stamp - frame.stamp) * 1e-9
        if (
            frame.stamp
            and backward_seconds > max_reorder
            and self._time_mapper.is_initial_frame(frame)
        ):
            return f"time jumped back by {backward_seconds:.1f} s, to the start of the recording"
        return None

    def detect_camera_change(self, frame: Frame) -> str | None:
        """Return a description if `frame` differs from the last one in size or frame_id."""
        if self.buffer.latest is None:
            return None
        previous, current = (
            (item.width, item.height, item.frame_id) for item in (self.buffer.latest.frame, frame)
        )
        if previous == current:
            return None
        template = "{} x {} with frame_id {!r}"
        return (
            f"the camera changed from {template.format(*previous)} to {template.format(*current)}"
        )

    def append(self, frame: Frame, settings: PipelineSettings) -> BufferedFrame:
        """Buffer `frame`. Raises `InvalidFrameError` if it is out of order."""
        return self.buffer.append(
            frame,
            time_ns=self._time_mapper.map_frame(frame, settings.max_reorder),
            max_bytes=settings.history_megabytes * 1e6,
            max_seconds=settings.history_seconds,
        )

    def dequeue_latest(self) -> DequeuedFrame | None:
        """Return the latest frame, or None if it has been dequeued before."""
        entry = self.buffer.latest
        if entry is None or entry.sequence_number <= self.last_dequeued_number:
            return None
        skipped_frame_count = entry.sequence_number - self.last_dequeued_number - 1
        self.last_dequeued_number = entry.sequence_number
        return DequeuedFrame(entry, skipped_frame_count)

    def set_current(self, entry: BufferedFrame) -> None:
        """Make `entry` the current frame, and release the previous one's decoded pixels."""
        if self.current:
            self.current.frame.release_image()
        self.current = entry

    def is_before_current(self, sequence_number: int) -> bool:
        return self.current is not None and sequence_number < self.current.sequence_number

    def get_catch_up_frame(self, sequence_number: int) -> BufferedFrame:
        """Return the buffered frame nearest to `sequence_number`, but none after `current`."""
        assert self.current
        entry = self.buffer.get_by_sequence_number(
            min(sequence_number, self.current.sequence_number)
        )
        return entry if self.is_before_current(entry.sequence_number) else self.current
