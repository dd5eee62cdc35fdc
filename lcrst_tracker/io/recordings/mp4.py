"""Reads an MP4 or QuickTime file's orientation and edit list, which OpenCV reports unreliably.

An atom is what ISO/IEC 14496-12 calls a box.
"""

from __future__ import annotations

import io
import struct
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

import cv2
import numpy as np

# By the signs of a, b, c and d in the display matrix.
_ORIENTATIONS: dict[tuple[int, ...], Callable[[np.ndarray], np.ndarray]] = {
    (0, 1, -1, 0): lambda image: cv2.rotate(image, cv2.ROTATE_90_CLOCKWISE),
    (0, -1, 1, 0): lambda image: cv2.rotate(image, cv2.ROTATE_90_COUNTERCLOCKWISE),
    (-1, 0, 0, -1): lambda image: cv2.rotate(image, cv2.ROTATE_180),
    (-1, 0, 0, 1): lambda image: cv2.flip(image, 1),
    (1, 0, 0, -1): lambda image: cv2.flip(image, 0),
    (0, 1, 1, 0): cv2.transpose,
    (0, -1, -1, 0): lambda image: cv2.flip(cv2.transpose(image), -1),
}
_ATOM_HEADER = struct.Struct(">I4s")  # size, type
_EXTENDED_SIZE = struct.Struct(">Q")  # follows the header if its size is 1
_MAX_PAYLOAD_BYTES = 1 << 20
# Byte offsets in an atom's payload. Version 1, in its first byte, has 64-bit times.
_TIMESCALE_OFFSET_V0, _TIMESCALE_OFFSET_V1 = 12, 20  # mvhd
_MATRIX_OFFSET_V0, _MATRIX_OFFSET_V1 = 40, 52  # tkhd
_HANDLER_TYPE_OFFSET = 8  # hdlr
_EDIT_ENTRIES_OFFSET = 8  # elst


class Mp4Metadata(NamedTuple):
    matrix_signs: tuple[int, ...]  # of a, b, c and d in the display matrix
    # Seconds that the edit list presents, which may be less than is stored; 0 without an edit list.
    edited_duration: float

    def orient_image(self, image: np.ndarray) -> np.ndarray:
        """Rotate or flip a decoded image as a video player would."""
        orient = _ORIENTATIONS.get(self.matrix_signs)
        return orient(image) if orient else image


class _ByteRange(NamedTuple):
    start: int
    end: int


def read_mp4_metadata(path: Path) -> Mp4Metadata | None:
    """Return the metadata of the first video track; None for another format or a damaged file."""
    with path.open("rb") as file:
        try:
            whole_file = _ByteRange(0, file.seek(0, io.SEEK_END))
            movie = next(_iter_atoms(file, whole_file, b"moov"))
            timescale = _parse_timescale(_read_payload(file, movie, b"mvhd"))
            tracks = list(_iter_atoms(file, movie, b"trak"))
            track = next(track for track in tracks if _is_video_track(file, track))
            matrix_signs = _parse_matrix_signs(_read_payload(file, track, b"tkhd"))
            duration = _parse_edited_duration(_read_payload(file, track, b"edts", b"elst"))
            return Mp4Metadata(matrix_signs, duration / timescale)
        except (StopIteration, struct.error, IndexError, ZeroDivisionError):
            return None


def _is_video_track(file: BinaryIO, track: _ByteRange) -> bool:
    return _read_payload(file, track, b"mdia", b"hdlr").startswith(b"vide", _HANDLER_TYPE_OFFSET)


def _parse_timescale(movie_header: bytes) -> int:
    """Return the number of time units per second."""
    version = movie_header[0]
    offset = _TIMESCALE_OFFSET_V1 if version else _TIMESCALE_OFFSET_V0
    (timescale,) = struct.unpack_from(">I", movie_header, offset)
    return timescale


def _parse_matrix_signs(track_header: bytes) -> tuple[int, ...]:
    version = track_header[0]
    offset = _MATRIX_OFFSET_V1 if version else _MATRIX_OFFSET_V0
    a, b, _, c, d = struct.unpack_from(">5i", track_header, offset)
    return tuple(np.sign([a, b, c, d]).tolist())


def _parse_edited_duration(edit_list: bytes) -> int:
    """Return the duration in the movie's time units. An edit with a negative start is empty."""
    entry_format = ">Qqi" if edit_list.startswith(b"\1") else ">Iii"
    entries = struct.iter_unpack(entry_format, edit_list[_EDIT_ENTRIES_OFFSET:])
    return sum(duration for duration, media_start, _ in entries if media_start >= 0)


def _iter_atoms(file: BinaryIO, parent: _ByteRange, atom_type: bytes) -> Iterator[_ByteRange]:
    """Yield the payload range of each child of `parent` that has this type."""
    offset = parent.start
    while offset + _ATOM_HEADER.size <= parent.end:
        file.seek(offset)
        size, child_type = _ATOM_HEADER.unpack(file.read(_ATOM_HEADER.size))
        if size == 1:
            (size,) = _EXTENDED_SIZE.unpack(file.read(_EXTENDED_SIZE.size))
        elif size == 0:  # the atom extends to the end of its parent
            size = parent.end - offset
        if size < _ATOM_HEADER.size:
            return
        if child_type == atom_type:
            yield _ByteRange(file.tell(), min(offset + size, parent.end))
        offset += size


def _read_payload(file: BinaryIO, parent: _ByteRange, *atom_path: bytes) -> bytes:
    """Return the payload of a nested atom; empty if there is none."""
    payload = parent
    for atom_type in atom_path:
        payload = next(_iter_atoms(file, payload, atom_type), _ByteRange(0, 0))
    file.seek(payload.start)
    return file.read(min(payload.end - payload.start, _MAX_PAYLOAD_BYTES))
