"""Matching of images and depth images by stamp. Depth may arrive early, late or never."""

from __future__ import annotations

import math
from collections import deque
from typing import Generic, TypeVar

from ..camera.depth import DepthImage

FrameT = TypeVar("FrameT")

DEPTH_TIMEOUT_NS = 1_000_000_000  # without a match, after which depth counts as absent
MAX_NEAREST_DEPTH_OFFSET_NS = 120_000_000  # between an image and the depth for its priors
_STAMP_MISMATCH_TIMEOUT_NS = DEPTH_TIMEOUT_NS // 2
_MAX_PENDING_FRAMES = 64
_MAX_PENDING_DEPTHS = 16


class _StreamTiming:
    """The latest stamp of a stream and its last nonzero period, in nanoseconds."""

    def __init__(self) -> None:
        self.stamp = -math.inf
        self.period = math.inf

    def add_stamp(self, stamp: int) -> None:
        if stamp != self.stamp:
            self.period = abs(stamp - self.stamp)
        self.stamp = stamp


class DepthSynchronizer(Generic[FrameT]):
    """Queues frames and depth images until their stamps match. No method blocks.

    A frame is any record that the caller wants back with its depth. Stamps are in nanoseconds. A
    stamp that goes backwards, as when a bag loops, clears the queue of its stream.
    """

    def __init__(self) -> None:
        self._frames: deque[tuple[int, FrameT]] = deque(maxlen=_MAX_PENDING_FRAMES)
        self._depths: deque[DepthImage] = deque(maxlen=_MAX_PENDING_DEPTHS)
        self._frame_timing = _StreamTiming()
        self._depth_timing = _StreamTiming()
        self._last_matched_stamp = -math.inf  # of a frame
        self._last_matched_depth: DepthImage | None = None

    def add_frame(self, stamp: int, frame: FrameT) -> None:
        if stamp < self._frame_timing.stamp:
            self._frames.clear()
            self._last_matched_stamp = -math.inf
        self._frame_timing.add_stamp(stamp)
        self._frames.append((stamp, frame))

    def add_depth(self, depth: DepthImage) -> None:
        if depth.stamp < self._depth_timing.stamp:
            self._depths.clear()
        self._depth_timing.add_stamp(depth.stamp)
        self._depths.append(depth)

    def take_match(self, tolerance: float) -> tuple[FrameT, DepthImage] | None:
        """Return the latest frame that has a depth within `tolerance` seconds, and that depth.

        The frame and everything older leave the queues. The depth stays until `consume_depth`, in
        case the next frame has the same stamp.
        """
        if not self._depths:
            return None
        max_offset = self._compute_max_offset(tolerance)
        for entry in reversed(self._frames):
            stamp, frame = entry
            depth = min(reversed(self._depths), key=lambda depth: abs(depth.stamp - stamp))
            if abs(depth.stamp - stamp) <= max_offset:
                while self._frames.popleft() is not entry:
                    pass
                while self._depths[0] is not depth:
                    self._depths.popleft()
                return frame, depth
        return None

    def consume_depth(self) -> None:
        """Remove the depth that `take_match` has just returned from the queue."""
        self._depths.popleft()

    def confirm_match(self, frame_stamp: int, depth: DepthImage) -> None:
        """Record that the depth from `take_match` was usable."""
        self._last_matched_stamp, self._last_matched_depth = frame_stamp, depth

    def drop_stale_depths(self, tolerance: float) -> None:
        """Remove the depth images that are too old to match any queued frame."""
        if not self._frames:
            return
        oldest_frame_stamp, _ = self._frames[0]
        min_stamp = oldest_frame_stamp - self._compute_max_offset(tolerance)
        while self._depths and self._depths[0].stamp < min_stamp:
            self._depths.popleft()

    def has_stamp_mismatch(self) -> bool:
        """Return whether both streams have queued data, but have not matched for some time."""
        if not (self._frames and self._depths):
            return False
        oldest_frame_stamp, _ = self._frames[0]
        unmatched_since = max(self._last_matched_stamp, oldest_frame_stamp)
        return self._frame_timing.stamp - unmatched_since > _STAMP_MISMATCH_TIMEOUT_NS

    def is_depth_expected(self, frame_stamp: int) -> bool:
        """Return whether a frame within `DEPTH_TIMEOUT_NS` before this one had usable depth."""
        return frame_stamp - self._last_matched_stamp <= DEPTH_TIMEOUT_NS

    def get_nearest_depth(self, stamp: int) -> DepthImage | None:
        """Return the depth nearest to `stamp`, if it is within `MAX_NEAREST_DEPTH_OFFSET_NS`."""
        depths = list(self._depths)
        if self._last_matched_depth is not None:
            depths.append(self._last_matched_depth)
        depth = min(depths, key=lambda depth: abs(depth.stamp - stamp), default=None)
        if depth is None or abs(depth.stamp - stamp) > MAX_NEAREST_DEPTH_OFFSET_NS:
            return None
        return depth

    def _compute_max_offset(self, tolerance: float) -> float:
        # Half a period at most, so that a frame does not match its neighbor's depth.
        return min(tolerance * 1e9, self._frame_timing.period / 2, self._depth_timing.period / 2)
