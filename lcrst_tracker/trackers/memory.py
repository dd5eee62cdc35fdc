"""A saved target: its appearance as bytes, from which any long-term tracker can re-detect it.

The format stores images rather than models, so it stays valid when the trackers change:

    MAGIC, version (uint16), length of the JSON (uint32), the JSON, the JPEGs, CRC-32 of all those

Integers are little-endian. The JSON has `label`, `real_height` and `views`. Each view has a `box`,
a `share` (`TargetSnapshot.relative_size`) and the `length` of its JPEG.
"""

from __future__ import annotations

import json
import math
import struct
import zlib
from typing import NamedTuple

import cv2
import numpy as np

from ..camera.encodings_compressed import read_image_size
from ..core.box import Box, validate_roi
from ..core.errors import InputError
from ..core.limits import MIN_BOX_SIDE
from ..features.affine_box import AffineBox
from ..features.frame_sampler import FrameSampler

MAGIC = b"LCRST target\n"
FORMAT_VERSION = 1
MAX_SAVED_TARGET_BYTES = 1_000_000
MAX_SNAPSHOT_COUNT = 8

_HEADER = struct.Struct("<HI")  # version, length of the JSON
_CHECKSUM = struct.Struct("<I")
_JPEG_QUALITY = 92
# A snapshot's width is 2.5 box widths plus 2 box sizes, and likewise its height.
_CONTEXT_SIDES, _CONTEXT_SIZES = 2.5, 2
# A box's size is the square root of its area. These limits are in pixels.
_MAX_STORED_TARGET_SIZE = 64
_MIN_EXPECTED_TARGET_SIZE = 12.0
_MAX_STORED_SIDE = 512
_MAX_RESIZED_SIDE = 4 * _MAX_STORED_SIDE
_MAX_RELATIVE_SIZE = 10
_INITIAL_SNAPSHOT_INTERVAL = 0.5  # seconds


class TargetSnapshot(NamedTuple):
    """A compressed crop of the target and its context."""

    jpeg: bytes
    box: Box  # of the target, in the crop
    relative_size: float  # sqrt(box area / image area) in the camera's image

    @classmethod
    def from_frame(cls, sampler: FrameSampler, box: AffineBox) -> TargetSnapshot:
        """Crop the axis-aligned context of `box` from the sampler's image."""
        width = _CONTEXT_SIDES * box.width + _CONTEXT_SIZES * box.size
        height = _CONTEXT_SIDES * box.height + _CONTEXT_SIZES * box.size
        scale = min(1.0, _MAX_STORED_TARGET_SIZE / box.size, _MAX_STORED_SIDE / max(width, height))
        rows, columns = round(scale * height), round(scale * width)
        region = AffineBox(box.x, box.y, width, height)
        crop = sampler.extract_patches([region], (rows, columns))[0]
        _, jpeg = cv2.imencode(".jpg", crop, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])
        box_in_crop = Box.from_center(columns / 2, rows / 2, scale * box.width, scale * box.height)
        return cls(jpeg.tobytes(), box_in_crop, box.size / _get_mean_side(sampler.image))

    def decode_resized(self, image: np.ndarray, target_size: float) -> tuple[np.ndarray, Box]:
        """Return the crop and the target's box in it, as the camera of `image` would show them.

        Args:
            image: a current frame. The crop is gray if it is gray.
            target_size: the square root of the returned box's area, in pixels.
        """
        color_mode = cv2.IMREAD_COLOR if image.ndim == 3 else cv2.IMREAD_GRAYSCALE
        crop = cv2.imdecode(np.frombuffer(self.jpeg, np.uint8), color_mode)
        if crop is None:
            raise InputError("the saved target is corrupt: one of its JPEGs cannot be decoded")
        scale = min(target_size / self.box.area**0.5, _MAX_RESIZED_SIDE / max(crop.shape))
        interpolation = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
        resized_crop = cv2.resize(crop, None, fx=scale, fy=scale, interpolation=interpolation)
        return resized_crop, Box(*(scale * value for value in self.box))


class Memory(NamedTuple):
    """A saved target. `Tracker.remember` returns one, and `Tracker.recall` accepts one."""

    views: tuple[TargetSnapshot, ...]  # the first is from the target's initial frame
    label: str = ""
    real_height: float = 0.0  # meters; 0 if unknown

    def get_expected_size(self, image: np.ndarray) -> float:
        """Return the square root of the target's typical box area in `image`, in pixels."""
        relative_size = float(np.median([snapshot.relative_size for snapshot in self.views]))
        return max(relative_size * _get_mean_side(image), _MIN_EXPECTED_TARGET_SIZE)

    def to_bytes(self) -> bytes:
        """Serialize in the format that this module's docstring describes."""
        views = [
            {"box": snapshot.box, "share": snapshot.relative_size, "length": len(snapshot.jpeg)}
            for snapshot in self.views
        ]
        metadata = {"views": views, "label": self.label, "real_height": self.real_height}
        metadata_json = json.dumps(metadata).encode()
        header = _HEADER.pack(FORMAT_VERSION, len(metadata_json))
        jpegs = [snapshot.jpeg for snapshot in self.views]
        body = b"".join([MAGIC, header, metadata_json, *jpegs])
        return body + _CHECKSUM.pack(zlib.crc32(body))

    @classmethod
    def from_bytes(cls, data: bytes) -> Memory:
        """Parse the result of `to_bytes`.

        Raises:
            InputError: if `data` is too large, is corrupt, or has another format or version.
        """
        metadata_start = len(MAGIC) + _HEADER.size
        if len(data) > MAX_SAVED_TARGET_BYTES:
            raise InputError(
                f"a saved target has at most {MAX_SAVED_TARGET_BYTES} bytes, and this has more"
            )
        if not data.startswith(MAGIC) or len(data) < metadata_start:
            raise InputError("the data is not a saved target: it lacks the header")
        body, checksum = data[: -_CHECKSUM.size], data[-_CHECKSUM.size :]
        if _CHECKSUM.pack(zlib.crc32(body)) != checksum:
            raise InputError("the saved target is corrupt: its checksum does not match")
        version, metadata_length = _HEADER.unpack_from(data, len(MAGIC))
        if version != FORMAT_VERSION:
            raise InputError(
                f"the saved target has format version {version}, and only version "
                f"{FORMAT_VERSION} is supported; update lcrst_tracker"
            )
        metadata_end = metadata_start + metadata_length
        try:
            metadata = json.loads(data[metadata_start:metadata_end])
            snapshots = _parse_snapshots(metadata["views"], data[metadata_end:])
            return cls(snapshots, str(metadata["label"]), float(metadata["real_height"]))
        except (ValueError, TypeError, KeyError, OverflowError, RecursionError) as error:
            raise InputError(f"the saved target is corrupt: {error}") from None


class SnapshotGallery:
    """The initial snapshot and a few later ones, evenly spaced over the time of tracking.

    Attributes:
        snapshots: replaced as a whole on each change, so any thread may read it.
        interval: the seconds that should pass between calls of `add_snapshot`.
    """

    def __init__(self, snapshots: tuple[TargetSnapshot, ...]) -> None:
        self.snapshots = snapshots
        self.interval = _INITIAL_SNAPSHOT_INTERVAL

    def add_snapshot(self, snapshot: TargetSnapshot) -> None:
        """Append `snapshot`. A full gallery drops every second one and doubles `interval`."""
        if len(self.snapshots) == MAX_SNAPSHOT_COUNT:
            self.snapshots = self.snapshots[::2]
            self.interval *= 2
        self.snapshots += (snapshot,)


def _parse_snapshots(views: list[dict], jpeg_data: bytes) -> tuple[TargetSnapshot, ...]:
    if not 0 < len(views) <= MAX_SNAPSHOT_COUNT:
        raise ValueError(f"it has {len(views)} views, but must have 1 to {MAX_SNAPSHOT_COUNT}")
    snapshots = []
    offset = 0
    for view in views:
        jpeg = jpeg_data[offset : offset + view["length"]]
        snapshots.append(_validate_snapshot(jpeg, view["box"], view["share"]))
        offset += view["length"]
    return tuple(snapshots)


def _validate_snapshot(jpeg: bytes, box: list[float], relative_size: float) -> TargetSnapshot:
    width, height = read_image_size(jpeg)
    if max(width, height) > _MAX_STORED_SIDE:
        raise ValueError(
            f"a JPEG is {width} x {height}; the limit is {_MAX_STORED_SIDE} pixels per side"
        )
    if not 0 < relative_size < _MAX_RELATIVE_SIZE:
        raise ValueError(f"a view's share is {relative_size}, outside 0 to {_MAX_RELATIVE_SIZE}")
    clipped_box = Box(*map(float, box)).clip_to_image(width, height)
    # The box itself may be below the minimum size, as a snapshot is downscaled.
    validate_roi(Box.from_center(*clipped_box.center, MIN_BOX_SIDE, MIN_BOX_SIDE), width, height)
    if not clipped_box.area >= 1:
        raise ValueError(f"the box {box} covers less than one pixel of its {width} x {height} JPEG")
    return TargetSnapshot(jpeg, clipped_box, relative_size)


def _get_mean_side(image: np.ndarray) -> float:
    """Return the geometric mean of the image's width and height."""
    return math.sqrt(image.shape[0] * image.shape[1])
