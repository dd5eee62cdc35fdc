"""Finds and opens the recording at a path."""

from __future__ import annotations

import math
import os
import re
import site
import sysconfig
from importlib.util import find_spec
from pathlib import Path

from ...core.errors import InputError
from .base import Source, TimeRange, make_natural_sort_key
from .image_directories import IMAGE_SUFFIXES, ImageDirectorySource, TumSource, list_image_files
from .video import VIDEO_SUFFIXES, VideoSource

_BAG_FILE_NAME = re.compile(
    r"[^.].*?(?:_(?P<split_index>[0-9]+))?\.(?:bag(?:\.active)?|(?:db3|mcap)(?:\.zstd)?)"
)
_IMAGE_SUBDIRECTORIES = ("img", "img1", "imgs", "images", "color", "rgb", "frames")


def open_source(
    path: str | Path,
    topic: str | None = None,
    *,
    start: float | None = None,
    end: float | None = None,
    max_rate: float | None = None,
    rate: float | None = None,
    info_topic: str | None = None,
    depth_topic: str | None = None,
    detections_topic: str | None = None,
    image_geometry: str = "auto",
) -> Source:
    """Open a video, an image directory, a bag, or a directory that contains exactly one of these.

    Args:
        topic: a bag's image topic. Required if it has several.
        start, end: the time range, in seconds from the start of the recording.
        max_rate: Hz. Frames are dropped as a computer that tracks at this rate would drop them.
        rate: the frame rate in Hz of a video, or of images, for which the default is 30.
        info_topic, depth_topic, detections_topic: a bag's auxiliary topics, or "none". By default
            they are selected automatically.
        image_geometry: "raw", "rectified", or "auto" to decide by the image topic's name.

    Raises:
        InputError: if there is no such recording, or an argument does not apply to it.
    """
    path = Path(path).expanduser()
    if not path.exists():
        raise InputError(f"{path}: no such file or directory")
    if rate is not None and not 0 < rate < math.inf:
        raise InputError(f"the frame rate must be positive, not {rate:g}")
    limits = {"start": start, "end": end, "max_rate": max_rate}
    time_range = TimeRange(**{name: value for name, value in limits.items() if value is not None})
    path = _find_single_recording(path)

    source: Source
    if is_bag(path):
        if rate:
            raise InputError(f"{path} is a bag, whose frames have stamps: it takes no frame rate")
        require_rosbags()
        from .bag_source import BagSource

        source = BagSource(
            path,
            find_bag_files(path),
            image_topic=topic,
            info_topic=info_topic,
            depth_topic=depth_topic,
            detections_topic=detections_topic,
        )
    elif topic:
        raise InputError(f"{path} is not a bag, so it has no topic {topic}")
    elif path.is_dir():
        tum_source = None if rate else TumSource.from_directory(path)
        source = tum_source or ImageDirectorySource(path, _find_image_files(path), rate)
    elif path.suffix.lower() in IMAGE_SUFFIXES:
        raise InputError(f"{path} is a single image; give the directory that contains the frames")
    else:
        source = VideoSource(path, rate)
    source.time_range = time_range
    if image_geometry != "auto":
        source.is_rectified = image_geometry != "raw"
    return source


def is_bag(path: Path) -> bool:
    """Return whether `path` is a bag's storage file, or the directory of exactly one bag."""
    return bool(find_bag_files(path))


def find_bag_files(path: Path) -> list[Path]:
    """Return the storage files of the bag at `path` in recording order; [] if it is not one bag."""
    if not path.is_dir():
        return [path] if _BAG_FILE_NAME.fullmatch(path.name) else []
    split_indices = {}  # -1 for a file without an index
    for file in path.iterdir():
        match = _BAG_FILE_NAME.fullmatch(file.name)
        if match and file.is_file():
            split_indices[file] = int(match["split_index"] or -1)
    # Playing a compressed bag leaves a decompressed copy beside each file.
    files = [file for file in split_indices if Path(f"{file}.zstd") not in split_indices]
    files.sort(key=lambda file: (split_indices[file], make_natural_sort_key(file)))
    is_split_bag = [split_indices[file] for file in files] == list(range(len(files)))
    is_one_bag = len(files) == 1 or is_split_bag or (path / "metadata.yaml").is_file()
    return files if is_one_bag else []


def find_recordings(directory: Path) -> list[Path]:
    """Return [directory] if it is a bag or has images, and otherwise its videos and bags."""
    if is_bag(directory):
        return [directory]
    recordings = [
        path
        for path in sorted(directory.iterdir(), key=make_natural_sort_key)
        if not path.name.startswith(".") and (path.suffix.lower() in VIDEO_SUFFIXES or is_bag(path))
    ]
    min_image_count = 2 if recordings else 1  # a single image beside a video is a preview
    return [directory] if len(_find_image_files(directory)) >= min_image_count else recordings


def require_rosbags() -> None:
    """Raise `InputError` unless rosbags can be imported. Call it before importing a bag module.

    The library is optional because rosdep cannot install it.
    """
    virtual_env = os.environ.get("VIRTUAL_ENV")
    if virtual_env and find_spec("rosbags") is None:
        # `ros2 run` and `ros2 launch` use the system's Python, even while a venv is active.
        site.addsitedir(sysconfig.get_path("purelib", "posix_prefix", {"base": virtual_env}))
    if find_spec("rosbags") is None:
        raise InputError(
            "bags need the rosbags library. Run: python3 -m venv --system-site-packages ~/bags "
            "&& . ~/bags/bin/activate && pip install rosbags"
        )


def _find_single_recording(path: Path) -> Path:
    if path.name == "metadata.yaml":
        path = path.parent
    recordings = find_recordings(path) if path.is_dir() else [path]
    if not recordings:
        raise InputError(f"{path} contains no images, video or bag")
    if len(recordings) > 1:
        names = ", ".join(recording.name for recording in recordings)
        raise InputError(f"{path} contains several recordings; name one of {names}")
    return recordings[0]


def _find_image_files(directory: Path) -> list[Path]:
    """Return the images of `directory`, or of the conventional subdirectory that has the most."""
    candidates = [*(directory / name for name in _IMAGE_SUBDIRECTORIES), directory]
    return max((list_image_files(path) for path in candidates if path.is_dir()), key=len)
