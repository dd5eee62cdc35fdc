"""Directories of images, including the color and depth directories of the TUM RGB-D benchmark."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from decimal import Decimal
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import cv2
import numpy as np

from ...camera.dynamic_range import DynamicRangeNormalizer
from ...camera.encodings import get_encoding_name
from ...camera.encodings_compressed import decompress_image
from ...camera.frame import Frame
from ...core.errors import InputError
from ...core.limits import check_image_size
from ..messages.header import make_header_msg
from ..messages.images import array_to_image_msg
from .base import (
    CAMERA_INFO_TYPE,
    DEFAULT_FRAME_ID,
    DEFAULT_FRAME_RATE,
    IMAGE_TYPE,
    Entry,
    Role,
    Source,
    get_plain_message_type,
    make_natural_sort_key,
)

_SIZE_CHECKED_SUFFIXES = frozenset({".jpeg", ".jpg", ".png"})  # checked before they are decoded
IMAGE_SUFFIXES = _SIZE_CHECKED_SUFFIXES | {".bmp", ".pgm", ".ppm", ".tif", ".tiff", ".webp"}
# Unlike IMREAD_UNCHANGED, these apply the EXIF orientation, as the viewer did that showed the ROI.
_IMREAD_FLAGS = cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH

_TUM_DEPTH_UNITS_PER_METER = 5000.0
_TUM_IMAGE_WIDTH, _TUM_IMAGE_HEIGHT = 640, 480
_TUM_INTRINSICS = {  # fx, fy, cx, cy, by camera number
    1: (517.3, 516.5, 318.6, 255.3),
    2: (520.9, 521.0, 325.1, 249.7),
    3: (535.4, 539.2, 320.1, 247.6),
}


class _StampedFile(NamedTuple):
    stamp: int  # nanoseconds
    path: Path


def list_image_files(directory: Path) -> list[Path]:
    """Return the images in `directory` in natural order, without hidden files."""
    files = (
        file
        for file in directory.iterdir()
        if file.suffix.lower() in IMAGE_SUFFIXES and not file.name.startswith(".")
    )
    return sorted(files, key=make_natural_sort_key)


class ImageDirectorySource(Source):
    """Frames are stamped uniformly at `frame_rate` Hz, by default 30.

    Without a `frame_rate`, file names that are stamps are used as the stamps.
    """

    def __init__(self, path: Path, files: list[Path], frame_rate: float | None = None) -> None:
        super().__init__(path)
        self.total_frame_count = len(files)
        self.frame_rate = frame_rate or DEFAULT_FRAME_RATE
        self._images = [] if frame_rate else _parse_stamped_files(files)
        if self._images:
            duration = self._images[-1].stamp - self._images[0].stamp
            if duration > 0:
                self.frame_rate = (len(files) - 1) * 1e9 / duration
        else:
            self._images = [
                _StampedFile(round(index * 1e9 / self.frame_rate), file)
                for index, file in enumerate(files)
            ]
        self.files = [image.path for image in self._images]

    def _iter_entries(self, roles: Collection[Role]) -> Iterator[Entry]:
        normalizer = DynamicRangeNormalizer()

        def read_frame(file: _StampedFile) -> Frame:
            samples = _read_image_file(file.path)
            convert = normalizer.make_converter(get_encoding_name(samples))
            return Frame.from_image(convert(samples), file.stamp, DEFAULT_FRAME_ID)

        return (Entry(Role.IMAGE, file.stamp, partial(read_frame, file)) for file in self._images)


class TumSource(ImageDirectorySource):
    """A TUM RGB-D sequence: `rgb/` and `depth/`, with files that are named by their stamps."""

    def __init__(self, path: Path, camera_number: int) -> None:
        super().__init__(path, list_image_files(path / "rgb"))
        self._intrinsics = _TUM_INTRINSICS[camera_number]
        self._depth_files = _parse_stamped_files(list_image_files(path / "depth"))
        self.files += [file.path for file in self._depth_files]
        self.message_types[Role.CAMERA_INFO] = CAMERA_INFO_TYPE
        if self._depth_files:
            self.message_types[Role.DEPTH] = IMAGE_TYPE

    @classmethod
    def from_directory(cls, path: Path) -> TumSource | None:
        """Return None unless `path` has that layout, and a camera in its name, such as "fr1"."""
        match = re.search(r"(?:fr|freiburg)(?P<camera_number>[123])", path.resolve().name)
        if match and (path / "rgb").is_dir() and (path / "depth").is_dir():
            return cls(path, int(match["camera_number"]))
        return None

    def _iter_entries(self, roles: Collection[Role]) -> Iterator[Entry]:
        # The sort is stable, so camera info and depth precede an image with the same stamp.
        entries: list[Entry] = []
        if Role.CAMERA_INFO in roles:
            entries += (
                Entry(Role.CAMERA_INFO, file.stamp, partial(self._make_camera_info, file.stamp))
                for file in self._images
            )
        if Role.DEPTH in roles:
            entries += (
                Entry(Role.DEPTH, file.stamp, partial(_read_tum_depth, file))
                for file in self._depth_files
            )
        entries += super()._iter_entries(roles)
        return iter(sorted(entries, key=lambda entry: entry.record_time))

    def _make_camera_info(self, stamp: int) -> Any:
        fx, fy, cx, cy = self._intrinsics
        projection = np.array([[fx, 0, cx, 0], [0, fy, cy, 0], [0, 0, 1, 0]])
        return SimpleNamespace(
            header=make_header_msg(get_plain_message_type, stamp, DEFAULT_FRAME_ID),
            height=_TUM_IMAGE_HEIGHT,
            width=_TUM_IMAGE_WIDTH,
            distortion_model="plumb_bob",
            d=np.zeros(5),
            k=projection[:, :3].ravel(),
            r=np.eye(3).ravel(),
            p=projection.ravel(),
            binning_x=0,
            binning_y=0,
            roi=SimpleNamespace(x_offset=0, y_offset=0, height=0, width=0, do_rectify=False),
        )


def _read_tum_depth(file: _StampedFile) -> Any:
    """Return a 32FC1 `Image` in meters."""
    values = _read_image_file(file.path)
    meters = np.where(values > 0, values / _TUM_DEPTH_UNITS_PER_METER, np.nan).astype(np.float32)
    return array_to_image_msg(get_plain_message_type, meters, file.stamp, DEFAULT_FRAME_ID)


def _parse_stamped_files(files: list[Path]) -> list[_StampedFile]:
    """Sort the files by stamp; [] unless all are named by Unix time in seconds or nanoseconds."""
    if all(re.fullmatch(r"[0-9]{10}\.[0-9]+", file.stem) for file in files):
        return sorted(_StampedFile(int(Decimal(file.stem).scaleb(9)), file) for file in files)
    if all(re.fullmatch(r"[0-9]{19}", file.stem) for file in files):
        return sorted(_StampedFile(int(file.stem), file) for file in files)
    return []


def _read_image_file(path: Path) -> np.ndarray:
    try:
        if path.suffix.lower() in _SIZE_CHECKED_SUFFIXES:
            return decompress_image(path.read_bytes(), _IMREAD_FLAGS)
        image = cv2.imdecode(np.fromfile(path, np.uint8), _IMREAD_FLAGS)
        if image is None:
            raise InputError("the image cannot be decoded")
        height, width = image.shape[:2]
        check_image_size(width, height)
    except (InputError, OSError, cv2.error) as error:
        raise InputError(f"{path.name}: {error}") from None
    return image
