"""The ROS image encodings: their memory layouts, and their conversion to gray or BGR."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import cv2
import numpy as np

from ..core.errors import InputError, make_unknown_name_error
from ..core.limits import check_image_size

ImageConverter = Callable[[np.ndarray], np.ndarray]


def _keep_channels(image: np.ndarray) -> np.ndarray:
    return image


def _reverse_channels(image: np.ndarray) -> np.ndarray:
    return image[..., ::-1]


def _make_opencv_converter(conversion_code: int) -> ImageConverter:
    return lambda image: cv2.cvtColor(image, conversion_code)


class Encoding(NamedTuple):
    dtype: str  # NumPy's type code for one sample, without the byte order
    channel_count: int = 1
    convert_color: ImageConverter = _keep_channels  # from 8-bit samples to gray or BGR
    chroma_subsampling: tuple[int, int] = (1, 1)  # columns and rows per chroma sample

    @property
    def is_thermal(self) -> bool:
        """Whether the samples may occupy any narrow interval of their type's range."""
        is_monochrome = self.channel_count == 1 and self.convert_color is _keep_channels
        return is_monochrome and self.dtype != "u1"


# The channel count and color conversion of each layout that exists with 8 and with 16 bits.
_COLOR_LAYOUTS = {
    "mono": (1, _keep_channels),
    "bgr": (3, _keep_channels),
    "rgb": (3, _reverse_channels),
    "bgra": (4, _make_opencv_converter(cv2.COLOR_BGRA2BGR)),
    "rgba": (4, _make_opencv_converter(cv2.COLOR_RGBA2BGR)),
    # ROS names a Bayer pattern from its first row and column, and OpenCV from its second.
    "bayer_rggb": (1, _make_opencv_converter(cv2.COLOR_BayerBG2BGR)),
    "bayer_bggr": (1, _make_opencv_converter(cv2.COLOR_BayerRG2BGR)),
    "bayer_gbrg": (1, _make_opencv_converter(cv2.COLOR_BayerGR2BGR)),
    "bayer_grbg": (1, _make_opencv_converter(cv2.COLOR_BayerGB2BGR)),
}
_CANONICAL_ENCODINGS = {
    f"{layout_name}{bit_depth}": Encoding(f"u{bit_depth // 8}", channel_count, convert_color)
    for layout_name, (channel_count, convert_color) in _COLOR_LAYOUTS.items()
    for bit_depth in (8, 16)
} | {
    "uyvy": Encoding("u1", 2, _make_opencv_converter(cv2.COLOR_YUV2BGR_UYVY), (2, 1)),
    "yuyv": Encoding("u1", 2, _make_opencv_converter(cv2.COLOR_YUV2BGR_YUY2), (2, 1)),
    "nv12": Encoding("u1", 1, _make_opencv_converter(cv2.COLOR_YUV2BGR_NV12), (2, 2)),
    "nv21": Encoding("u1", 1, _make_opencv_converter(cv2.COLOR_YUV2BGR_NV21), (2, 2)),
    "16SC1": Encoding("i2"),
    "32FC1": Encoding("f4"),
}
_ALIASES = {
    "8UC1": "mono8",
    "8UC3": "bgr8",
    "8UC4": "bgra8",
    "16UC1": "mono16",
    "16UC3": "bgr16",
    "16UC4": "bgra16",
    "yuv422": "uyvy",
    "yuv422_yuy2": "yuyv",
}
ENCODINGS = _CANONICAL_ENCODINGS | {
    alias: _CANONICAL_ENCODINGS[name] for alias, name in _ALIASES.items()
}


def get_encoding_name(image: np.ndarray) -> str:
    """Return the ROS encoding of an (H, W) or (H, W, C) array in OpenCV's channel order.

    Raises:
        InputError: if no supported encoding has this sample type and channel count.
    """
    type_letter = image.dtype.kind.upper().replace("I", "S")
    channel_count = image.shape[2] if image.ndim == 3 else 1
    name = f"{image.itemsize * 8}{type_letter}C{channel_count}"
    if name not in ENCODINGS:
        raise InputError(f"unsupported pixel type {name}")
    return _ALIASES.get(name, name)


def view_image_buffer(
    buffer: Any, encoding_name: str, width: int, height: int, step: int, big_endian: bool = False
) -> np.ndarray:
    """Return the samples in `buffer` as an array, without copying or converting them.

    Args:
        width, height: pixels.
        step: bytes from the start of one row to the next.

    Returns:
        (H, W), (H, W, channels), or (1.5 H, W) for NV12 and NV21.

    Raises:
        InputError: if the encoding is unknown, or the size, `step` and `buffer` are inconsistent.
    """
    if encoding_name not in ENCODINGS:
        raise make_unknown_name_error("image encoding", encoding_name, ENCODINGS)
    check_image_size(width, height)
    encoding = ENCODINGS[encoding_name]
    subsampling_x, subsampling_y = encoding.chroma_subsampling
    if width % subsampling_x or height % subsampling_y:
        raise InputError(
            f"a {encoding_name} image cannot be {width} x {height}: its size must be even"
        )

    dtype = np.dtype((">" if big_endian else "<") + encoding.dtype)
    row_count = height if subsampling_y == 1 else height * 3 // 2  # with the chroma plane
    pixel_bytes = encoding.channel_count * dtype.itemsize
    row_bytes = width * pixel_bytes
    description = f"a {width} x {height} {encoding_name} image"
    if step < row_bytes:
        raise InputError(f"step is {step}, but a row of {description} needs {row_bytes} bytes")
    data = np.frombuffer(buffer, np.uint8)
    if data.size < step * (row_count - 1) + row_bytes:
        raise InputError(
            f"the buffer is too short: {data.size} bytes, but {description} needs "
            f"{step * row_count}"
        )
    samples: np.ndarray = np.ndarray(
        (row_count, width, encoding.channel_count),
        dtype,
        data,
        strides=(step, pixel_bytes, dtype.itemsize),
    )
    return samples[..., 0] if encoding.channel_count == 1 else samples
