"""JPEG, PNG and TIFF decoding. The size in the header is validated before pixels are allocated."""

import struct
from typing import Any, NamedTuple

import cv2
import numpy as np

from ..core.errors import InputError
from ..core.limits import check_image_size

_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_PNG_SIZE = struct.Struct(">16xII")  # from the start of the file: width, height

_JPEG_START_MARKER = b"\xff\xd8"
_JPEG_END_MARKER = b"\xff\xd9"
_JPEG_MARKER_PREFIX = 0xFF  # also the fill byte
_JPEG_START_OF_FRAME_MARKERS = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
# Prefix, marker and length; then the precision, height and width if it is a start of frame.
_JPEG_SEGMENT = struct.Struct(">BBHxHH")
_MAX_JPEG_SEGMENTS = 4096

_TIFF_BYTE_ORDERS = {b"II*\0": "<", b"MM\0*": ">"}  # by signature
_TIFF_ENTRY_BYTES = 12
_TIFF_WIDTH_TAG = 256
_TIFF_HEIGHT_TAG = 257
_TIFF_SHORT_TYPE = 3  # the two size tags are of this type or of type long


class _ImageHeader(NamedTuple):
    format_name: str
    width: int
    height: int
    frame_offset: int = 0  # JPEG only: the start of frame, which follows any embedded thumbnail


def read_image_size(buffer: Any) -> tuple[int, int]:
    """Return (width, height) from the header of a JPEG, PNG or TIFF.

    Raises:
        InputError: if the header is corrupt, or the size exceeds the limits.
    """
    header = _read_header(memoryview(buffer).cast("B"))
    return header.width, header.height


def decompress_image(buffer: Any, flags: int = cv2.IMREAD_UNCHANGED) -> np.ndarray:
    """Decode a JPEG, PNG or TIFF with these `cv2.imdecode` flags.

    Returns:
        (H, W) gray, (H, W, 3) BGR or (H, W, 4) BGRA, with 8, 16 or 32 bits per sample.

    Raises:
        InputError: if the data is corrupt, or the size exceeds the limits.
    """
    data = memoryview(buffer).cast("B")
    header = _read_header(data)
    # Older OpenCV versions fill the missing part of a JPEG and report success.
    is_jpeg = data[:2] == _JPEG_START_MARKER
    if is_jpeg and bytes(data[header.frame_offset :]).rfind(_JPEG_END_MARKER) < 0:
        raise InputError("corrupt JPEG: the data is truncated")
    image = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    if image is None:
        raise InputError(f"corrupt {header.format_name}: the data cannot be decoded")
    return image


def _read_header(data: memoryview) -> _ImageHeader:
    if data[:8] == _PNG_SIGNATURE:
        header = _read_png_header(data)
    elif data[:2] == _JPEG_START_MARKER:
        header = _read_jpeg_header(data)
    elif bytes(data[:4]) in _TIFF_BYTE_ORDERS:
        header = _read_tiff_header(data)
    else:
        raise InputError("the compressed image is neither JPEG, PNG nor TIFF")
    check_image_size(header.width, header.height)
    return header


def _read_png_header(data: memoryview) -> _ImageHeader:
    if len(data) < _PNG_SIZE.size:
        raise InputError("corrupt PNG: the header is truncated")
    width, height = _PNG_SIZE.unpack_from(data)
    return _ImageHeader("PNG", width, height)


def _read_jpeg_header(data: memoryview) -> _ImageHeader:
    offset = len(_JPEG_START_MARKER)
    for _ in range(_MAX_JPEG_SEGMENTS):
        if offset + _JPEG_SEGMENT.size > len(data):
            break
        prefix, marker, length, height, width = _JPEG_SEGMENT.unpack_from(data, offset)
        if prefix != _JPEG_MARKER_PREFIX:
            break
        if marker in _JPEG_START_OF_FRAME_MARKERS:
            return _ImageHeader("JPEG", width, height, frame_offset=offset)
        is_fill_byte = marker == _JPEG_MARKER_PREFIX
        offset += 1 if is_fill_byte else 2 + length  # the length excludes the prefix and marker
    raise InputError("corrupt JPEG: the header has no image size")


def _read_tiff_header(data: memoryview) -> _ImageHeader:
    """Read the size from the first image file directory."""
    byte_order = _TIFF_BYTE_ORDERS[bytes(data[:4])]
    try:
        (directory_offset,) = struct.unpack_from(byte_order + "I", data, 4)
        (entry_count,) = struct.unpack_from(byte_order + "H", data, directory_offset)
        entries_offset = directory_offset + 2
        entries = data[entries_offset : entries_offset + _TIFF_ENTRY_BYTES * entry_count]
        values_by_tag = {}
        for tag, value_type, _, value_bytes in struct.iter_unpack(byte_order + "HHI4s", entries):
            value_format = "H" if value_type == _TIFF_SHORT_TYPE else "I"
            (values_by_tag[tag],) = struct.unpack_from(byte_order + value_format, value_bytes)
        return _ImageHeader("TIFF", values_by_tag[_TIFF_WIDTH_TAG], values_by_tag[_TIFF_HEIGHT_TAG])
    except (struct.error, KeyError):
        raise InputError("corrupt TIFF: the header has no image size") from None
