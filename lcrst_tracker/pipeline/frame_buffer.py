"""The recent frames, for requests and detections that refer to a past image."""

from collections import deque
from typing import NamedTuple

from ..camera.frame import Frame
from .time_mapper import NOMINAL_PERIOD_NS

_FRAME_OVERHEAD_BYTES = 2048  # memory that a frame uses besides its pixels


class BufferedFrame(NamedTuple):
    frame: Frame
    sequence_number: int  # counts the frames that were received, from 1
    time_ns: int  # since the first frame; advances even if the stamps do not

    @property
    def time_seconds(self) -> float:
        return self.time_ns * 1e-9


class FrameBuffer:
    """Bounded in memory and duration, but always holds the latest frame. Not thread-safe."""

    def __init__(self) -> None:
        self._entries: deque[BufferedFrame] = deque()
        self._byte_count = 0
        self._frame_count = 0

    @property
    def latest(self) -> BufferedFrame | None:
        return self._entries[-1] if self._entries else None

    def append(
        self, frame: Frame, time_ns: int, max_bytes: float, max_seconds: float
    ) -> BufferedFrame:
        """Add `frame`, and drop the oldest frames until both limits are met."""
        self._frame_count += 1
        entry = BufferedFrame(frame, self._frame_count, time_ns)
        self._entries.append(entry)
        self._byte_count += frame.nbytes + _FRAME_OVERHEAD_BYTES
        while len(self._entries) > 1:
            duration_ns = time_ns - self._entries[0].time_ns
            if self._byte_count <= max_bytes and duration_ns <= max_seconds * 1e9:
                break
            self._byte_count -= self._entries.popleft().frame.nbytes + _FRAME_OVERHEAD_BYTES
        return entry

    def clear(self) -> None:
        self._entries.clear()
        self._byte_count = 0

    def get_by_sequence_number(self, sequence_number: int) -> BufferedFrame:
        """Return that frame, or the oldest one if it has been dropped."""
        return self._entries[max(sequence_number - self._entries[0].sequence_number, 0)]

    def find_by_stamp(self, stamp: int) -> BufferedFrame | None:
        """Return the latest frame with exactly this stamp, in nanoseconds."""
        return next((item for item in reversed(self._entries) if item.frame.stamp == stamp), None)

    def make_external_entry(self, frame: Frame) -> BufferedFrame:
        """Position a frame that a request carried in the stream, without buffering it.

        It gets the sequence number of the buffered frame before it, so that a target started on it
        is updated with every later frame.
        """
        latest = self.latest
        if latest is None:
            return BufferedFrame(frame, self._frame_count, -NOMINAL_PERIOD_NS)
        if not frame.stamp or not latest.frame.stamp:
            return BufferedFrame(
                frame, latest.sequence_number - 1, latest.time_ns - NOMINAL_PERIOD_NS
            )
        later_frame_count = max(sum(item.frame.stamp > frame.stamp for item in self._entries), 1)
        time_ns = latest.time_ns + frame.stamp - latest.frame.stamp
        return BufferedFrame(frame, latest.sequence_number - later_frame_count, time_ns)

    def format_stamp_range(self) -> str:
        return f"{self._entries[0].frame.seconds:.3f} to {self._entries[-1].frame.seconds:.3f}"
