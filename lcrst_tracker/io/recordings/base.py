"""The interface of every recording: decoded frames for tracking, and messages for playback."""

from __future__ import annotations

import enum
import logging
import math
import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple, TypeVar

from ...camera.frame import Frame
from ...core.errors import InputError
from ..messages.images import array_to_image_msg

IMAGE_TYPE = "sensor_msgs/msg/Image"
COMPRESSED_IMAGE_TYPE = "sensor_msgs/msg/CompressedImage"
CAMERA_INFO_TYPE = "sensor_msgs/msg/CameraInfo"
TF_TYPE = "tf2_msgs/msg/TFMessage"
DETECTIONS_TYPE = "vision_msgs/msg/Detection2DArray"
DEFAULT_FRAME_ID = "camera"  # for recordings without headers
DEFAULT_FRAME_RATE = 30.0  # Hz

_TIME_TOLERANCE_NS = 500_000  # video containers round their timestamps to milliseconds
_AUXILIARY_LEAD_SECONDS = 1  # auxiliary messages are read from this long before the time range
_MAX_REPORTED_CAUSES = 8  # distinct causes of unreadable entries that get a warning

ItemT = TypeVar("ItemT")

logger = logging.getLogger(__name__)


class Role(enum.Enum):
    """What a recorded message is used for. The value is the topic on which it is played back."""

    IMAGE = "image"
    CAMERA_INFO = "camera_info"
    DEPTH = "depth"
    TF = "tf"
    TF_STATIC = "tf_static"
    DETECTIONS = "detections_in"


_LATCHED_ROLES = (Role.CAMERA_INFO, Role.TF_STATIC)  # may be recorded only once, at the start


class RecordedMessage(NamedTuple):
    role: Role
    record_time: int  # nanoseconds
    message: Any  # with ROS 2 field names, and NumPy arrays for numeric sequences


class Entry(NamedTuple):
    """A frame or message that is not yet read, so that skipping it is cheap."""

    role: Role
    record_time: int  # nanoseconds
    read: Callable[[], Any]  # returns a `Frame` or a message; may raise InputError


@dataclass(eq=False)
class RecordedFrame(Frame):
    """A frame from a bag."""

    message: Any = None  # the Image or CompressedImage that it is decoded from
    record_time: int = 0  # nanoseconds


@dataclass(frozen=True)
class TimeRange:
    """The part of a recording to read."""

    start: float = 0.0  # seconds from the start of the recording
    end: float = math.inf  # the same; exclusive
    max_rate: float = math.inf  # Hz; frames are dropped to stay below it

    def __post_init__(self) -> None:
        if not 0 <= self.start < self.end:
            raise InputError(
                f"the time range from {self.start:g} s to {self.end:g} s is not valid: "
                "it needs 0 <= start < end"
            )
        if not self.max_rate > 0:
            raise InputError(f"max_rate must be positive, not {self.max_rate:g}")


@contextmanager
def suppress_warning_log() -> Iterator[None]:
    """Disable the logging of warnings, for a caller that shows `Source.warnings` itself."""
    was_disabled = logger.disabled
    logger.disabled = True
    try:
        yield
    finally:
        logger.disabled = was_disabled


def make_natural_sort_key(path: Path) -> list[Any]:
    """Return a case-insensitive key for the file name that sorts 2 before 10."""
    parts = re.split(r"([0-9]+)", path.name.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def get_plain_message_type(type_name: str) -> Any:
    """Return a message class that needs neither ROS nor rosbags, for any `type_name`."""
    return SimpleNamespace


class Source(ABC):
    """A recording. Each iteration streams it from the start and skips corrupt entries.

    Frames are numbered from 1 over the whole recording, whatever the time range.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.files = [path]  # every file that is read
        self.time_range = TimeRange()
        self.frame_rate = DEFAULT_FRAME_RATE  # mean, in Hz
        self.total_frame_count = 0  # as declared by the recording; 0 if unknown
        self.message_types = {Role.IMAGE: IMAGE_TYPE}  # has a key for each role that is present
        self.topics: dict[Role, str] = {}  # empty unless the recording is a bag
        self.is_rectified = False
        self.depth_transport = "raw"
        self.is_damaged = False  # whether frames may be missing
        self.camera_ambiguity = ""  # why no camera info or depth topic could be selected
        self.detections_ambiguity = ""  # why no detections topic could be selected
        self.warnings: list[str] = []
        self._warning_keys: set[Hashable] = set()
        self._start_time: int | None = None  # nanoseconds; None: that of the first entry

    @property
    def image_topic(self) -> str:
        """Empty unless the recording is a bag."""
        return self.topics.get(Role.IMAGE, "")

    @property
    def selected_frame_count(self) -> int:
        """The approximate number of frames in the time range; 0 if unknown."""
        time_range = self.time_range
        duration = min(self.total_frame_count / self.frame_rate, time_range.end) - time_range.start
        return max(round(duration * min(self.frame_rate, time_range.max_rate)), 0)

    def __iter__(self) -> Iterator[Frame]:
        return (frame for _, frame in self.iter_frames())

    def iter_frames(self, frame_numbers: Collection[int] = ()) -> Iterator[tuple[int, Frame]]:
        """Yield the number and the decoded frame of each image in the time range.

        Args:
            frame_numbers: if not empty, only these frames are decoded.

        Raises:
            InputError: if there is no readable frame.
        """
        read_frame = self._make_frame_reader()

        def decode_frame(entry: Entry) -> Frame:
            frame = read_frame(entry)
            _ = frame.image
            return frame

        entries = self._select_entries({Role.IMAGE})
        if frame_numbers:
            requested = ((number, entry) for number, entry in entries if number in frame_numbers)
            entries = islice(requested, len(frame_numbers))
        return self._read_entries(entries, decode_frame)

    def list_frame_numbers(self) -> list[int]:
        """Return the numbers of the frames in the time range."""
        return [frame_number for frame_number, _ in self._select_entries({Role.IMAGE})]

    def read_stamps(self) -> dict[int, int]:
        """Return the stamp in nanoseconds of every frame of the recording, by frame number."""
        entries = enumerate(self._iter_entries({Role.IMAGE}), start=1)
        return dict(self._read_entries(entries, self._read_stamp))

    def iter_messages(self) -> Iterator[RecordedMessage]:
        """Yield the messages of every role in the time range, in recording order."""

        def read_message(entry: Entry) -> RecordedMessage:
            item = entry.read()
            if isinstance(item, Frame):
                item = array_to_image_msg(
                    get_plain_message_type, item.image, item.stamp, item.frame_id
                )
            return RecordedMessage(entry.role, entry.record_time, item)

        entries = self._select_entries(self.message_types)
        return (message for _, message in self._read_entries(entries, read_message))

    def iter_auxiliary_messages(self, roles: Collection[Role]) -> Iterator[RecordedMessage]:
        """Yield the valid messages of these non-image roles, from just before the time range on."""
        min_elapsed = (self.time_range.start - _AUXILIARY_LEAD_SECONDS) * 1e9
        for entry in self._iter_entries(roles):
            is_early = entry.record_time - (self._start_time or 0) < min_elapsed
            if entry.role not in roles or (is_early and entry.role not in _LATCHED_ROLES):
                continue
            try:
                message = entry.read()
            except InputError:
                continue
            yield RecordedMessage(entry.role, entry.record_time, message)

    def report_damage(self, text: str) -> None:
        """Add a warning, and record that frames may be missing."""
        self.is_damaged = True
        self.add_warning(text)

    def add_warning(self, text: str, key: Hashable = None) -> None:
        """Log `text` and append it to `warnings`, once per `key`. The default key is the text."""
        key = text if key is None else key
        if key not in self._warning_keys:
            self._warning_keys.add(key)
            self.warnings.append(text)
            logger.warning("%s: %s", self.path, text)

    @abstractmethod
    def _iter_entries(self, roles: Collection[Role]) -> Iterator[Entry]:
        """Yield all entries of these roles in recording order. Other roles may be included."""

    def _make_frame_reader(self) -> Callable[[Entry], Frame]:
        """Return the function that converts the image entries of one iteration to frames."""
        return lambda entry: entry.read()

    def _read_stamp(self, entry: Entry) -> int:
        return entry.record_time

    def _select_entries(self, roles: Collection[Role]) -> Iterator[tuple[int, Entry]]:
        """Yield the entries in the time range, each with the number of the latest frame."""
        time_range = self.time_range
        rate_limiter = _RateLimiter(time_range.max_rate)
        start_time = self._start_time
        frame_number = 0
        for entry in self._iter_entries(roles):
            if start_time is None:
                start_time = entry.record_time
            elapsed = entry.record_time - start_time + _TIME_TOLERANCE_NS
            if entry.role is Role.IMAGE:
                frame_number += 1
            if elapsed >= time_range.end * 1e9:
                return
            is_early = time_range.start > 0 and elapsed < time_range.start * 1e9
            if is_early and entry.role not in _LATCHED_ROLES:
                continue
            if entry.role is not Role.IMAGE or rate_limiter.accept_frame(elapsed):
                yield frame_number, entry

    def _read_entries(
        self, entries: Iterator[tuple[int, Entry]], read_entry: Callable[[Entry], ItemT]
    ) -> Iterator[tuple[int, ItemT]]:
        """Yield the frame number and the content of each readable entry, and report the others."""
        error_counts: Counter[str] = Counter()
        has_image = False
        for frame_number, entry in entries:
            try:
                item = read_entry(entry)
            except InputError as error:
                error_counts[str(error)] += 1
                if error_counts[str(error)] == 1 and len(error_counts) <= _MAX_REPORTED_CAUSES:
                    self.report_damage(
                        f"skipped the {entry.role.value} of frame {frame_number}: {error}"
                    )
                continue
            has_image = has_image or entry.role is Role.IMAGE
            yield frame_number, item
        if not has_image and error_counts:
            raise InputError(f"{self.path}: no frame can be read: {next(iter(error_counts))}")
        if not has_image:
            raise self._make_no_frames_error()
        if error_counts.total() > 1:
            self.add_warning(
                f"skipped {error_counts.total()} unreadable messages or frames in total"
            )

    def _make_no_frames_error(self) -> InputError:
        message = f"{self.path} has no frames"
        if self.time_range != TimeRange():
            message += " in the selected time range"
            if self.total_frame_count:
                message += (
                    f"; its duration is about {self.total_frame_count / self.frame_rate:.1f} s"
                )
        return InputError(message)


class _RateLimiter:
    """Selects the frames that a computer would process at `max_rate` Hz."""

    def __init__(self, max_rate: float) -> None:
        self._period = 1e9 / max_rate  # nanoseconds; 0 without a limit
        self._next_time = -math.inf

    def accept_frame(self, time: int) -> bool:
        """`time` is in nanoseconds, and includes `_TIME_TOLERANCE_NS`."""
        period, next_time = self._period, self._next_time
        if not period:
            return True
        if next_time - period - _TIME_TOLERANCE_NS <= time < next_time:
            return False
        # After a gap or a backward jump in time, the schedule restarts from this frame.
        is_on_schedule = next_time <= time < next_time + period
        self._next_time = (next_time if is_on_schedule else time - _TIME_TOLERANCE_NS) + period
        return True
