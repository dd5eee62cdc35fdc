"""Conversion of depth messages (REP 118), raw or compressed by image_transport."""

import struct
from functools import partial
from typing import Any

import numpy as np

from ...camera.depth import METERS_PER_MILLIMETER, DepthConverter, DepthImage, make_linear_converter
from ...camera.encodings_compressed import decompress_image, read_image_size
from ...camera.encodings_rvl import decode_rvl, read_rvl_size
from ...core.errors import InputError
from .header import stamp_to_nanoseconds
from .images import image_msg_to_array, is_compressed_image_msg, split_compressed_format

# Precedes the image in `compressedDepth`: a format enum, then the quantization parameters A and B.
_COMPRESSED_DEPTH_HEADER = struct.Struct("<iff")
_METERS_PER_UNIT = {"16UC1": METERS_PER_MILLIMETER, "mono16": METERS_PER_MILLIMETER, "32FC1": 1.0}


def depth_image_from_msg(message: Any) -> DepthImage:
    """Convert a `sensor_msgs/Image` or `CompressedImage`, without decoding its pixels yet.

    Raises:
        InputError: if the encoding is not a depth encoding, or the size or header is invalid.
    """
    stamp, frame_id = stamp_to_nanoseconds(message.header.stamp), message.header.frame_id
    if is_compressed_image_msg(message):
        return _convert_compressed_depth(message, stamp, frame_id)
    to_meters = _make_converter(message.encoding)
    values = image_msg_to_array(message)
    return DepthImage(lambda: values, to_meters, message.width, message.height, stamp, frame_id)


def get_transport_name(encoding_or_format: str) -> str:
    """Return the image_transport of an `Image`'s encoding or a `CompressedImage`'s format."""
    for transport_name in ("compressedDepth", "compressed"):
        if transport_name in encoding_or_format:
            return transport_name
    return "raw"


def _convert_compressed_depth(message: Any, stamp: int, frame_id: str) -> DepthImage:
    encoding_name, codec = split_compressed_format(message.format)
    to_meters = _make_converter(encoding_name)
    data = memoryview(message.data).cast("B")
    stored_type: type = np.uint16
    if "compressedDepth" in codec:
        header, data = data[: _COMPRESSED_DEPTH_HEADER.size], data[_COMPRESSED_DEPTH_HEADER.size :]
        if encoding_name == "32FC1" and len(data):
            _, quantization_a, quantization_b = _COMPRESSED_DEPTH_HEADER.unpack(header)
            to_meters = _make_inverse_depth_converter(quantization_a, quantization_b)
    elif "jpeg" in codec:
        raise InputError(f"JPEG keeps only 8 bits of depth (format {message.format!r})")
    elif encoding_name == "32FC1":
        stored_type = np.float32

    if "rvl" in codec:
        width, height = read_rvl_size(data)
        decode = partial(decode_rvl, data)
    else:
        width, height = read_image_size(data)
        decode = partial(_decompress_depth, data, stored_type)
    return DepthImage(decode, to_meters, width, height, stamp, frame_id)


def _decompress_depth(data: memoryview, expected_type: type) -> np.ndarray:
    values = decompress_image(data)
    if values.dtype != expected_type or values.ndim != 2:
        raise InputError(
            f"the compressed depth must be one channel of {expected_type.__name__}, "
            f"not {values.dtype} {values.shape}"
        )
    return values


def _make_converter(encoding_name: str) -> DepthConverter:
    if encoding_name not in _METERS_PER_UNIT:
        raise InputError(f"the encoding {encoding_name!r} is not depth: use 16UC1 or 32FC1")
    return make_linear_converter(_METERS_PER_UNIT[encoding_name])


def _make_inverse_depth_converter(quantization_a: float, quantization_b: float) -> DepthConverter:
    """`compressedDepth` stores a 32FC1 depth as A / depth + B, and a missing depth as 0."""

    def convert_to_meters(values: np.ndarray) -> np.ndarray:
        is_measured = (values > 0) & (values > quantization_b)
        return quantization_a / np.where(is_measured, values - quantization_b, np.inf)

    return convert_to_meters
