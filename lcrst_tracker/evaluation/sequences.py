"""Recordings with their ground truth, and the search for them in directories."""

from __future__ import annotations

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..camera.frame import Frame
from ..core.box import Box
from ..core.errors import InputError
from ..io.recordings.base import Role, Source, TimeRange, make_natural_sort_key
from ..io.recordings.frame_inputs_reader import FrameInputsReader
from ..io.recordings.source import find_recordings, is_bag, open_source
from ..pipeline.config import Config
from ..pipeline.inputs import FrameInputs
from .ground_truth.alignment import align_ground_truths
from .ground_truth.annotations import FrameTruth, GroundTruth, KeyType
from .ground_truth.reader import read_ground_truth
from .ground_truth.scene_truth import SceneTruth, load_scene_truths
from .run_cache import stat_files

_TRUTH_FILE_PATTERN = re.compile(r"(groundtruth.*|gt|truth.*)\.(txt|csv)", re.IGNORECASE)
_MAX_SEARCH_DEPTH = 4  # levels of directories


class AnnotatedFrame(NamedTuple):
    """One frame's inputs and ground truth."""

    number: int  # in the recording, from 1
    inputs: FrameInputs  # its `image` is a `Frame`
    truth_boxes: FrameTruth  # a target starts on its first box here, unless it is in `rois`
    rois: Mapping[str, Box] = {}  # initial boxes from the user, by target id
    ending_target_ids: Collection[str] = ()  # the targets whose last frame this is
    scene_truth: SceneTruth | None = None  # None unless the other objects are labeled too

    @property
    def frame(self) -> Frame:
        assert isinstance(self.inputs.image, Frame)
        return self.inputs.image

    def with_image_only(self, image: np.ndarray) -> AnnotatedFrame:
        """Return a copy with this image, and without the depth, camera, poses and detections."""
        frame = Frame.from_image(image, self.frame.stamp, self.frame.frame_id)
        return self._replace(inputs=FrameInputs(frame))

    def map_boxes(self, transform: Callable[[Box], Box]) -> AnnotatedFrame:
        """Return a copy with `transform` applied to each ground-truth box and ROI."""
        return self._replace(
            truth_boxes={
                target_id: transform(box) if box else None
                for target_id, box in self.truth_boxes.items()
            },
            rois={target_id: transform(box) for target_id, box in self.rois.items()},
            scene_truth=self.scene_truth.map_boxes(transform) if self.scene_truth else None,
        )


AnnotatedFrames = Iterator[AnnotatedFrame]
SequenceTransform = Callable[[AnnotatedFrames], AnnotatedFrames]


@dataclass
class SequenceStream:
    """One pass over a sequence."""

    frames: AnnotatedFrames
    frame_count: int  # an estimate; 0 if unknown
    warnings: list[str] = field(default_factory=list)  # grows while `frames` is consumed
    pixel_origin: float = 0.0  # the coordinate of the first pixel in the ground-truth file
    depth_topic: str = ""  # for messages
    cache_key: Any = None  # its repr identifies all that was read; None disables the run cache


@dataclass(frozen=True)
class Sequence:
    """The location of a recording and its ground truth. Nothing is read until it is opened."""

    name: str
    path: Path
    truth_files: tuple[Path, ...] = ()
    rois: tuple[Box, ...] = ()
    truth_format: str | None = None
    first_frame: int | None = None  # the frame of the ground truth's first row
    source_options: Mapping[str, Any] = field(default_factory=dict)  # for `open_source`
    transform: SequenceTransform | None = None  # such as those in `transforms`

    def open_source(self) -> Source:
        return open_source(self.path, **self.source_options)

    def read_ground_truths(self) -> list[GroundTruth]:
        """Read each file. With several, ids come from the names: "1" for groundtruth.1.txt."""
        nonempty_files = [path for path in self.truth_files if path.stat().st_size]
        paths = nonempty_files or self.truth_files
        truths = [read_ground_truth(path, self.truth_format) for path in paths]
        if len(truths) > 1:
            prefixes = [path.stem.rpartition(".")[2] for path in paths]
            if len(set(prefixes)) < len(prefixes):
                prefixes = [str(path) for path in paths]
            for truth, prefix in zip(truths, prefixes, strict=True):
                truth.boxes_by_target = {
                    f"{prefix}-{target_id}" if target_id else prefix: boxes
                    for target_id, boxes in truth.boxes_by_target.items()
                }
        return truths

    def iter_frames(self) -> AnnotatedFrames:
        """Yield the images and the ground truth, without any other input."""
        return self.open().frames

    def open(self, config: Config | None = None) -> SequenceStream:
        """Read and align the ground truth, and return the stream of frames.

        Args:
            config: the frames have the inputs that `lcrst track` reads with these settings. If it
                is omitted, they have only images.
        """
        source, truths = self.open_source(), self.read_ground_truths()
        rois = self._assign_rois(truths)
        truth_by_frame = align_ground_truths(
            truths,
            source.total_frame_count,
            source.read_stamps,
            source.add_warning,
            self.first_frame,
        )
        scene_truths = load_scene_truths(truths, truth_by_frame, source.add_warning)
        frames = _annotate_frames(source, config, truths, truth_by_frame, scene_truths, rois)
        stream = SequenceStream(
            frames,
            source.selected_frame_count,
            source.warnings,
            pixel_origin=truths[0].pixel_origin if truths else 0.0,
            depth_topic=source.topics.get(Role.DEPTH, ""),
        )
        if self.transform:  # an arbitrary function, which no cache key can identify
            return replace(stream, frames=self.transform(frames))
        cache_key = self, truth_by_frame, scene_truths, stat_files(source.files)
        return replace(stream, cache_key=cache_key)

    def _assign_rois(self, truths: list[GroundTruth]) -> dict[str, Box]:
        """Return `rois` by target id: the ground truth's ids in order, or "1", "2" and so on."""
        if not truths:
            if not self.rois:
                raise InputError(
                    f"no ground-truth file found for {self.path}; give --truth or --roi"
                )
            return {str(number): box for number, box in enumerate(self.rois, 1)}
        target_ids = [target_id for truth in truths for target_id in truth.boxes_by_target]
        if self.rois and len(self.rois) != len(target_ids):
            raise InputError(
                f"{len(self.rois)} ROIs were given, but the ground truth has "
                f"{len(target_ids)} targets"
            )
        return dict(zip(target_ids, self.rois, strict=False))


def find_sequences(
    paths: Iterable[str | Path], truth_files: Iterable[str | Path] = (), **sequence_fields: Any
) -> list[Sequence]:
    """Return the sequences at or below `paths`.

    Args:
        truth_files: the ground truth of a single recording, instead of the files beside it.
        sequence_fields: other fields of `Sequence`, the same for each.
    """
    truth_files_by_path: dict[Path, tuple[Path, ...]] = {}
    for given_path in paths:
        path = Path(os.path.abspath(Path(given_path).expanduser()))
        if not path.exists():
            raise InputError(f"{path}: no such file or directory")
        recordings = dict(_search_recordings(path, _MAX_SEARCH_DEPTH))
        if not recordings:
            raise InputError(f"{path} contains no images, video or bag")
        truth_files_by_path |= recordings

    given_truth_files = tuple(Path(path).expanduser() for path in truth_files)
    if given_truth_files or sequence_fields.get("rois"):
        if len(truth_files_by_path) > 1:
            raise InputError(
                "--truth and --roi apply to one recording, but "
                f"{len(truth_files_by_path)} were found"
            )
        # A ROI may be on another object than the one in the ground truth beside the recording.
        truth_files_by_path = dict.fromkeys(truth_files_by_path, given_truth_files)
    return [
        Sequence(name, path, truth_files_by_path[path], **sequence_fields)
        for path, name in _make_unique_names(truth_files_by_path).items()
    ]


def _make_unique_names(paths: Collection[Path]) -> dict[Path, str]:
    """Name each recording by its base name, or by its relative path if that is ambiguous."""
    base_names = {path: path.name if path.is_dir() else path.stem for path in paths}
    name_counts = Counter(base_names.values())
    root = os.path.commonpath([path.parent for path in paths])
    return {
        path: name if name_counts[name] == 1 else os.path.relpath(path, root)
        for path, name in base_names.items()
    }


def _search_recordings(path: Path, max_depth: int) -> Iterator[tuple[Path, tuple[Path, ...]]]:
    """Yield each recording at or below `path`, with its ground-truth files."""
    if not path.is_dir():
        truth_files = _find_same_name_truth(path)
        is_only_recording = find_recordings(path.parent) in ([path], [path.parent])
        if not truth_files and is_only_recording:
            truth_files = _find_directory_truth(path.parent)
        yield path, truth_files
        return

    truth_files, recordings = _find_directory_truth(path), find_recordings(path)
    if truth_files or recordings == [path]:
        if not truth_files:
            bags = [child for child in path.iterdir() if is_bag(child)]
            truth_files = _find_same_name_truth(bags[0]) if len(bags) == 1 else ()
        yield path, truth_files or _find_same_name_truth(path)
        return

    for recording in recordings:
        yield recording, _find_same_name_truth(recording)
    if max_depth:
        for child in sorted(path.iterdir(), key=make_natural_sort_key):
            if child.is_dir() and not child.name.startswith("."):
                yield from _search_recordings(child, max_depth - 1)


def _find_directory_truth(directory: Path) -> tuple[Path, ...]:
    """Return the ground-truth files in `directory`, or MOTChallenge's gt/gt.txt beside img1/."""
    paths = [path for path in directory.iterdir() if _TRUTH_FILE_PATTERN.fullmatch(path.name)]
    if paths:
        return tuple(sorted(paths, key=make_natural_sort_key))
    mot_directory = directory.parent if directory.name == "img1" else directory
    mot_path = mot_directory / "gt" / "gt.txt"
    return (mot_path,) if mot_path.is_file() else ()


def _find_same_name_truth(recording: Path) -> tuple[Path, ...]:
    """Return walk.txt for walk.mp4 or walk/. Not walk.csv, which is more likely a tracks file."""
    base_name = recording.name if recording.is_dir() else recording.stem
    path = recording.with_name(f"{base_name}.txt")
    return (path,) if path.is_file() else ()


def _read_frame_inputs(source: Source, config: Config | None) -> Iterable[tuple[int, FrameInputs]]:
    if config is None:
        return ((number, FrameInputs(frame)) for number, frame in source.iter_frames())
    if source.camera_ambiguity:
        source.add_warning(source.camera_ambiguity)
    return FrameInputsReader(source, config, has_real_heights=config.node.initial_real_height > 0)


def _annotate_frames(
    source: Source,
    config: Config | None,
    truths: list[GroundTruth],
    truth_by_frame: Mapping[int, FrameTruth],
    scene_truths: Mapping[int, SceneTruth],
    rois: Mapping[str, Box],
) -> AnnotatedFrames:
    ending_ids_by_frame = defaultdict(list)
    for truth in truths:
        if truth.ends_with_last_annotation:
            for target_id, boxes in truth.boxes_by_target.items():
                ending_ids_by_frame[max(boxes)].append(target_id)
    is_densely_labeled = bool(truths) and all(
        truth.key_type is KeyType.ROW and truth.row_count > 1 for truth in truths
    )
    last_labeled_number = max(truth_by_frame, default=0)

    number = 0
    for number, inputs in _read_frame_inputs(source, config):
        if is_densely_labeled and number > last_labeled_number:
            return
        truth_boxes = truth_by_frame.get(number, {})
        ending_ids = ending_ids_by_frame.get(number, ())
        yield AnnotatedFrame(
            number, inputs, truth_boxes, rois, ending_ids, scene_truths.get(number)
        )

    if number < last_labeled_number and source.time_range == TimeRange():
        mismatch = (
            f"the ground truth ends at frame {last_labeled_number}, but the recording ends at "
            f"frame {number}"
        )
        if not source.is_damaged:  # then the ground truth belongs to another recording
            raise InputError(mismatch)
        source.add_warning(mismatch)
