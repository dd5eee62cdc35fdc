"""Conversion between `sensor_msgs/Image` or `CompressedImage` and frames."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ...camera.dynamic_range import DynamicRangeNormalizer
from ...camera.encodings import ENCODINGS, get_encoding_name, view_image_buffer
from ...camera.encodings_compressed import decompress_image, read_image_size
from ...camera.frame import Frame
from ...core.errors import InputError
from .header import MessageTypeLookup, make_header_msg, stamp_to_nanoseconds


def is_compressed_image_msg(message: Any) -> bool:
    """Return whether `message` is a `CompressedImage` rather than an `Image`."""
    return hasattr(message, "format")


def split_compressed_format(format_text: str) -> tuple[str, str]:
    """Split a format such as "rgb8; jpeg compressed bgr8" into the original encoding and codec."""
    original_encoding, _, codec = format_text.partition(";")
    return original_encoding.strip(), codec.strip()


def image_msg_to_array(message: Any) -> np.ndarray:
    """Return a view of an `Image`'s unconverted samples; see `view_image_buffer`."""
    return view_image_buffer(
        message.data,
        message.encoding,
        message.width,
        message.height,
        message.step,
        big_endian=bool(message.is_bigendian),
    )


def array_to_image_msg(
    get_message_type: MessageTypeLookup, image: np.ndarray, stamp: int, frame_id: str
) -> Any:
    """Create an `Image` whose `data` is a NumPy array, as rosbags requires.

    Args:
        image: (H, W) or (H, W, C), in OpenCV's channel order.
        stamp: nanoseconds.
    """
    return get_message_type("sensor_msgs/msg/Image")(
        header=make_header_msg(get_message_type, stamp, frame_id),
        height=image.shape[0],
        width=image.shape[1],
        encoding=get_encoding_name(image),
        is_bigendian=0,
        step=image[0].nbytes,
        data=np.ascontiguousarray(image).reshape(-1).view(np.uint8),
    )


class FrameDecoder:
    """Converts the image messages of one stream, with a consistent mapping to 8 bits."""

    def __init__(self) -> None:
        self._normalizer = DynamicRangeNormalizer()

    def make_frame(self, message: Any) -> Frame:
        """Convert an `Image` or `CompressedImage`. The pixels are decoded on first access.

        Raises:
            InputError: if the encoding, size or header is invalid.
        """
        if is_compressed_image_msg(message):
            width, height = _read_compressed_size(message)
            decode = self._make_decompressor(message.format, message.data)
        else:
            width, height = message.width, message.height
            samples = image_msg_to_array(message)
            decode = partial(self._normalizer.make_converter(message.encoding), samples)
        stamp = stamp_to_nanoseconds(message.header.stamp)
        return Frame(decode, width, height, len(message.data), stamp, message.header.frame_id)

    def _make_decompressor(self, format_text: str, data: Any) -> Callable[[], np.ndarray]:
        convert_samples = None

        def decode() -> np.ndarray:
            nonlocal convert_samples
            samples = decompress_image(data)
            if convert_samples is None:
                encoding_name = _infer_stored_encoding(format_text, samples)
                convert_samples = self._normalizer.make_converter(encoding_name)
            return convert_samples(samples)

        return decode


def _read_compressed_size(message: Any) -> tuple[int, int]:
    if "compressedDepth" in message.format:
        raise InputError(f"the image is depth, not color or gray (format {message.format!r})")
    try:
        return read_image_size(message.data)
    except InputError as error:
        raise InputError(f"{error} (format {message.format!r})") from None


def _infer_stored_encoding(format_text: str, samples: np.ndarray) -> str:
    """Return the encoding of decompressed `samples`: the declared one, if they match it."""
    original_name, codec = split_compressed_format(format_text)
    _, _, declared_name = codec.partition("compressed")
    declared_name = declared_name.strip()
    if not declared_name and (original_name.startswith("bayer") or "tiff" in codec):
        declared_name = original_name  # these are compressed without a color conversion
    decoded_name = get_encoding_name(samples)
    declared, decoded = ENCODINGS.get(declared_name), ENCODINGS[decoded_name]
    matches_samples = (
        declared is not None
        and declared.dtype == decoded.dtype
        and declared.channel_count == decoded.channel_count
        and declared.chroma_subsampling == (1, 1)
    )
    return declared_name if matches_samples else decoded_name
