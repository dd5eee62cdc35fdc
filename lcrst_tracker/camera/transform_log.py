"""The recent TF messages of each link, from which a TF buffer is rebuilt after a clock step."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable
from typing import Generic, TypeVar

MessageT = TypeVar("MessageT")

_MAX_REORDER_NS = 20_000_000  # a link's stamp that is earlier by more is from a clock step
_LOG_DURATION_NS = 2 * 10**9  # more than the age of any image that is still looked up


def is_clock_step(latest_stamp: int, stamp: int) -> bool:
    """Return whether a transform with `stamp` invalidates the later ones of its link."""
    return stamp < latest_stamp - _MAX_REORDER_NS


class TransformLog(Generic[MessageT]):
    """Stamps are in nanoseconds. A leading slash in a frame's name is ignored. Not thread-safe.

    Each link steps back by itself, when its own publisher does. A link is stale from then until
    `take_messages`.
    """

    def __init__(self) -> None:
        self._parent_frames: dict[str, str] = {}  # all dictionaries are by child frame
        self._static_messages: dict[str, MessageT] = {}
        self._samples: dict[str, deque[tuple[int, MessageT]]] = {}
        self._stale_frames: set[str] = set()

    def add_static_message(self, parent_frame: str, child_frame: str, message: MessageT) -> None:
        child_frame = self._add_link(parent_frame, child_frame)
        self._static_messages[child_frame] = message
        self._samples.pop(child_frame, None)

    def add_message(
        self, parent_frame: str, child_frame: str, stamp: int, message: MessageT
    ) -> bool:
        """Return whether the buffer can take `message`, which it cannot if the link is stale."""
        child_frame = self._add_link(parent_frame, child_frame)
        self._static_messages.pop(child_frame, None)
        samples = self._samples.setdefault(child_frame, deque())
        if samples and is_clock_step(samples[-1][0], stamp):
            self._stale_frames.add(child_frame)
            while samples and samples[-1][0] >= stamp:
                samples.pop()
        if samples and samples[-1][0] == stamp:
            samples.pop()  # a paused simulation may repeat one stamp indefinitely
        samples.append((stamp, message))
        while len(samples) > 1 and samples[1][0] < stamp - _LOG_DURATION_NS:
            samples.popleft()
        return child_frame not in self._stale_frames

    def has_stale_link(self, frames: Iterable[str]) -> bool:
        """Return whether any link between one of `frames` and its root is stale."""
        if not self._stale_frames:
            return False
        path_frames = set()
        for frame in frames:
            frame = frame.lstrip("/")
            while frame in self._parent_frames and frame not in path_frames:
                path_frames.add(frame)
                frame = self._parent_frames[frame]
        return not path_frames.isdisjoint(self._stale_frames)

    def take_messages(self) -> tuple[list[MessageT], list[MessageT]]:
        """Return the static and the other messages for a new buffer, in which no link is stale."""
        self._stale_frames.clear()
        messages = [message for samples in self._samples.values() for _, message in samples]
        return list(self._static_messages.values()), messages

    def _add_link(self, parent_frame: str, child_frame: str) -> str:
        child_frame = child_frame.lstrip("/")
        self._parent_frames[child_frame] = parent_frame.lstrip("/")
        return child_frame
