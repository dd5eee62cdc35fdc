"""Reads and writes video files through OpenCV."""

from __future__ import annotations

import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NoReturn

import cv2
import numpy as np

from ...camera.frame import Frame
from ...core.errors import InputError
from ...core.limits import check_image_size
from ...drawing.annotate import copy_as_bgr
from .base import DEFAULT_FRAME_ID, DEFAULT_FRAME_RATE, Entry, Role, Source
from .mp4 import read_mp4_metadata

VIDEO_SUFFIXES = frozenset(
    {".avi", ".h264", ".m4v", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".webm", ".wmv"}
)
_CODECS_BY_SUFFIX = {".avi": "MJPG", ".mkv": "mp4v", ".mov": "mp4v", ".mp4": "mp4v"}
_ANSI_ART_CODEC = cv2.VideoWriter_fourcc(*"ansi")  # FFmpeg opens any .txt file as such a video
_MAX_FRAME_RATE = 1000  # Hz; a declared rate from here on is the container's time base
# `grab` fails in the same way at the end of the file, on a damaged packet, and after many packets
# of other streams. It is retried more often while declared frames are outstanding.
_MAX_GRAB_ATTEMPTS = 2000
_MAX_GRAB_ATTEMPTS_AT_END = 16
_MAX_LOST_FRAMES = 2000  # in one gap
_DECODER_DELAY_FRAMES = 16  # a decoder may output this many between a damaged packet and its gap
# Many containers only estimate their frame count, from the duration and a nominal rate.
_MIN_READ_FRACTION = 0.98
_FRAME_COUNT_TOLERANCE = 2


class VideoSource(Source):
    """Frames are stamped with their time in the video, or uniformly at `frame_rate` Hz if given."""

    def __init__(self, path: Path, frame_rate: float | None = None) -> None:
        super().__init__(path)
        self._metadata = read_mp4_metadata(path) if path.is_file() else None
        capture = self._open_capture()
        declared_rate = capture.get(cv2.CAP_PROP_FPS)
        frame_count = max(int(capture.get(cv2.CAP_PROP_FRAME_COUNT)), 0)
        capture.release()
        is_valid_rate = 0 < declared_rate < _MAX_FRAME_RATE
        self._native_rate = declared_rate if is_valid_rate else DEFAULT_FRAME_RATE
        self._has_uniform_stamps = frame_rate is not None
        self.frame_rate = frame_rate or self._native_rate
        if self._metadata and self._metadata.edited_duration:
            edited_count = round(self._metadata.edited_duration * self._native_rate)
            frame_count = min(frame_count, edited_count)
        self.total_frame_count = frame_count

    def _open_capture(self) -> cv2.VideoCapture:
        with _make_opencv_file_name(self.path) as file_name:
            capture = cv2.VideoCapture(file_name, cv2.CAP_FFMPEG)
        width = capture.get(cv2.CAP_PROP_FRAME_WIDTH)
        height = capture.get(cv2.CAP_PROP_FRAME_HEIGHT)
        is_text = capture.get(cv2.CAP_PROP_FOURCC) == _ANSI_ART_CODEC
        if not capture.isOpened() or min(width, height) <= 0 or is_text:
            raise InputError(
                f"{self.path} cannot be read as a video: it has another format, "
                "or was truncated before its index was written"
            )
        check_image_size(int(width), int(height))
        # OpenCV 4.6 rotates in the wrong direction, so the MP4 metadata is applied here instead.
        capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 0 if self._metadata else 1)
        return capture

    def _iter_entries(self, roles: Collection[Role]) -> Iterator[Entry]:
        capture = self._open_capture()
        frame_count = 0  # including lost frames
        video_time = 0  # of the latest frame, in nanoseconds
        period = round(1e9 / self._native_rate)
        last_failure_index = -_DECODER_DELAY_FRAMES
        try:
            while (failure_count := self._grab_frame(capture, frame_count)) is not None:
                is_first = frame_count == 0
                if failure_count:
                    last_failure_index = frame_count
                time_step = round(capture.get(cv2.CAP_PROP_POS_MSEC) * 1e6) - video_time
                if time_step <= 0:  # some containers have no time for frames that were delayed
                    time_step = 0 if is_first else period

                lost_count = 0
                if frame_count - last_failure_index < _DECODER_DELAY_FRAMES:
                    lost_count = round(time_step / period) - (0 if is_first else 1)
                if lost_count > 0 and self._expects_more_frames(frame_count + lost_count):
                    for _ in range(min(lost_count, _MAX_LOST_FRAMES)):
                        stamp = self._compute_stamp(frame_count, video_time)
                        frame_count += 1
                        yield Entry(Role.IMAGE, stamp, _raise_decode_error)
                elif not is_first:
                    period = time_step

                if frame_count:
                    video_time += time_step
                stamp = self._compute_stamp(frame_count, video_time)
                frame_count += 1
                yield Entry(Role.IMAGE, stamp, partial(self._retrieve_frame, capture, stamp))
        finally:
            capture.release()
        self._check_frame_count(frame_count, video_time)

    def _check_frame_count(self, frame_count: int, last_video_time: int) -> None:
        count_from_duration = last_video_time * 1e-9 * self._native_rate + 1
        min_count = _MIN_READ_FRACTION * self.total_frame_count - _FRAME_COUNT_TOLERANCE
        if max(frame_count, count_from_duration) < min_count:
            self.report_damage(
                f"read {frame_count} of the {self.total_frame_count} frames that the video declares"
            )

    def _expects_more_frames(self, frame_count: int) -> bool:
        return frame_count < self.total_frame_count or not self.total_frame_count

    def _grab_frame(self, capture: cv2.VideoCapture, frame_count: int) -> int | None:
        """Advance to the next frame and return the number of failed attempts; None at the end."""
        expects_more = self._expects_more_frames(frame_count)
        for attempt in range(_MAX_GRAB_ATTEMPTS if expects_more else _MAX_GRAB_ATTEMPTS_AT_END):
            if capture.grab():
                return attempt
        return None

    def _compute_stamp(self, frame_index: int, video_time: int) -> int:
        if self._has_uniform_stamps:
            return frame_index * round(1e9 / self.frame_rate)
        return video_time

    def _retrieve_frame(self, capture: cv2.VideoCapture, stamp: int) -> Frame:
        is_decoded, image = capture.retrieve()
        if not is_decoded:
            _raise_decode_error()
        if self._metadata:
            image = self._metadata.orient_image(image)
        return Frame.from_image(image, stamp, DEFAULT_FRAME_ID)


def _raise_decode_error() -> NoReturn:
    raise InputError("the frame cannot be decoded")


@contextmanager
def _make_opencv_file_name(path: Path) -> Iterator[str]:
    """OpenCV crashes on a name that is not UTF-8, so such a file gets a temporary symlink."""
    file_name = str(path.resolve())
    if file_name.isprintable():
        yield file_name
        return
    with tempfile.TemporaryDirectory() as directory:
        suffix = path.suffix if path.suffix.isprintable() else ""
        link = Path(directory, f"video{suffix}")
        link.symlink_to(file_name)
        yield str(link)


def get_codec(path: Path) -> int:
    """Return the FourCC for writing a video with this suffix, or raise `InputError`."""
    suffix = path.suffix.lower()
    if suffix not in _CODECS_BY_SUFFIX:
        raise InputError(
            f"{path}: a video's name must end in one of {', '.join(_CODECS_BY_SUFFIX)}"
        )
    return cv2.VideoWriter_fourcc(*_CODECS_BY_SUFFIX[suffix])


class VideoWriter:
    """Writes a video in place at `frame_rate` Hz. Every image is scaled to the first one's size."""

    def __init__(self, path: str | Path, frame_rate: float) -> None:
        self._path = Path(path)
        self._frame_rate = max(round(frame_rate, 2), 0.01)  # MPEG-4 rejects a long fraction
        self._codec = get_codec(self._path)
        self._writer: cv2.VideoWriter | None = None
        self._size = (0, 0)  # width, height
        self._frame_count = 0

    def write(self, image: np.ndarray) -> None:
        """Append a uint8 image, (H, W) gray or (H, W, 3) BGR."""
        height, width = image.shape[:2]
        if self._writer is None:
            self._size = width, height
            with _make_opencv_file_name(self._path) as file_name:
                writer = cv2.VideoWriter(file_name, self._codec, self._frame_rate, self._size)
            if not writer.isOpened():
                raise InputError(f"the video {self._path.name} cannot be created")
            self._writer = writer
        if (width, height) != self._size:
            image = cv2.resize(image, self._size, interpolation=cv2.INTER_AREA)
        self._writer.write(image if image.ndim == 3 else copy_as_bgr(image))
        self._frame_count += 1

    def close(self) -> None:
        """Finish the file, and raise `InputError` if frames are missing from it."""
        if self._writer is None:
            return
        self._writer.release()
        self._writer = None
        if self._path.is_fifo():
            return
        # OpenCV reports no write errors, so the file is read back.
        packet_count = _count_packets(self._path) if self._path.is_file() else 0
        if packet_count < self._frame_count:
            raise InputError(
                f"only {packet_count} of {self._frame_count} frames were written to "
                f"{self._path.name}: is the disk full?"
            )

    def __enter__(self) -> VideoWriter:
        return self

    def __exit__(self, *exception_info: object) -> None:
        self.close()


def _count_packets(path: Path) -> int:
    with _make_opencv_file_name(path) as file_name:
        capture = cv2.VideoCapture(file_name, cv2.CAP_FFMPEG)
    capture.set(cv2.CAP_PROP_FORMAT, -1)  # do not decode
    packet_count = 0
    while capture.grab():
        packet_count += 1
    capture.release()
    return packet_count
