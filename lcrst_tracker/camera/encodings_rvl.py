"""RVL, the run-length and variable-length code for depth (Wilson, 2017), in `compressedDepth`.

The width and height are followed by 32-bit words of nibbles, most significant nibble first. Each
nibble holds three bits of an integer, least significant bits first, and its top bit is set if the
integer continues. The integers form runs: the number of zero pixels, the number of nonzero pixels,
and the zigzag-encoded difference of each nonzero pixel from the previous one.
"""

import struct
from typing import Any

import numpy as np

from ..core.errors import InputError
from ..core.limits import check_image_size

_HEADER = struct.Struct("<II")  # width, height
_RUN_HEADER_LENGTH = 2  # integers: the zero count and the nonzero count
_MAX_NIBBLES_PER_INTEGER = 10
_CONTINUATION_BIT = 0b1000
_PAYLOAD_MASK = 0b0111
_PAYLOAD_BIT_COUNT = 3


def read_rvl_size(buffer: Any) -> tuple[int, int]:
    """Return (width, height), or raise `InputError` if the header is invalid."""
    if len(buffer) < _HEADER.size:
        raise InputError("corrupt RVL: the header is truncated")
    width, height = _HEADER.unpack_from(buffer)
    check_image_size(width, height)
    return width, height


def decode_rvl(buffer: Any) -> np.ndarray:
    """Return the (H, W) uint16 image, or raise `InputError` if the data is corrupt."""
    width, height = read_rvl_size(buffer)
    word_count = (len(buffer) - _HEADER.size) // 4
    words = np.frombuffer(buffer, "<u4", count=word_count, offset=_HEADER.size)
    integers = _decode_integers(words)
    run_indices, end_index = _find_runs(integers, pixel_count=width * height)

    run_header_indices = np.add.outer(run_indices, range(_RUN_HEADER_LENGTH)).ravel()
    zigzag_differences = np.delete(integers[:end_index], run_header_indices)
    differences = (zigzag_differences >> 1) ^ -(zigzag_differences & 1)
    is_nonzero = np.tile((False, True), len(run_indices)).repeat(integers[run_header_indices])
    image = np.zeros(width * height, np.uint16)
    image[is_nonzero] = np.cumsum(differences, dtype=np.uint16)
    return image.reshape(height, width)


def _find_runs(integers: np.ndarray, pixel_count: int) -> tuple[list[int], int]:
    """Return the index in `integers` at which each run starts, and at which the last run ends."""
    get_integer, integer_count = integers.item, len(integers)
    run_indices, index, remaining_pixel_count = [], 0, pixel_count
    while remaining_pixel_count > 0 and index + _RUN_HEADER_LENGTH <= integer_count:
        run_indices.append(index)
        nonzero_count = get_integer(index + 1)
        remaining_pixel_count -= get_integer(index) + nonzero_count
        index += _RUN_HEADER_LENGTH + nonzero_count
    if remaining_pixel_count or index > integer_count:
        raise InputError(f"corrupt RVL: the runs do not add up to {pixel_count} pixels")
    return run_indices, index


def _decode_integers(words: np.ndarray) -> np.ndarray:
    """Decode all integers at once, each from its last nibble backwards."""
    nibble_pairs = words.byteswap().view(np.uint8)
    nibbles = np.empty(2 * len(nibble_pairs) + 1, np.uint8)
    nibbles[0] = 0  # a sentinel that ends the backward scan of the first integer
    nibbles[1::2] = nibble_pairs >> 4
    nibbles[2::2] = nibble_pairs & 0b1111

    last_indices = np.flatnonzero(nibbles < _CONTINUATION_BIT)[1:]
    integers = nibbles[last_indices].astype(np.int32)
    unfinished = np.flatnonzero(nibbles[last_indices - 1] >= _CONTINUATION_BIT)
    for offset in range(1, _MAX_NIBBLES_PER_INTEGER):
        nibble_indices = last_indices[unfinished] - offset
        payloads = nibbles[nibble_indices] & _PAYLOAD_MASK
        integers[unfinished] = (integers[unfinished] << _PAYLOAD_BIT_COUNT) | payloads
        unfinished = unfinished[nibbles[nibble_indices - 1] >= _CONTINUATION_BIT]
    return integers
