"""Scores existing results: a tracks CSV, a file of boxes, or a recorded Detection2DArray topic."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..core.box import Box
from ..core.errors import InputError
from ..core.estimate import Estimate, State
from ..io.messages.detections import detections_from_msg
from ..io.messages.header import stamp_to_nanoseconds
from ..io.recordings.base import COMPRESSED_IMAGE_TYPE, DETECTIONS_TYPE, IMAGE_TYPE, TimeRange
from ..io.recordings.source import find_bag_files, is_bag, require_rosbags
from ..io.recordings.table import Row, Table
from .ground_truth.alignment import align_ground_truths, match_stamps
from .ground_truth.annotations import FrameTruth, KeyType
from .ground_truth.columns import (
    STAMP_COLUMN_NAMES,
    BoxFormat,
    ColumnLayout,
    InvalidBoxError,
    infer_keyed_layout,
    infer_layout_from_header,
    parse_box,
    parse_key,
    parse_keys,
    parse_presence,
    parse_target_ids,
)
from .ground_truth.scene_truth import SceneTruth, load_scene_truths
from .results import Run, SequenceResult
from .sequences import Sequence
from .trace import Trace, TraceBuilder

# For a target that has no result in its first frame, so that there is no previous box to repeat.
_MISSING_ESTIMATE = Estimate(Box(0.0, 0.0, 0.0, 0.0), 0.0, State.LOST)


class _SavedTrack(NamedTuple):
    estimate: Estimate
    range_meters: float = math.nan


_FrameTracks = dict[str, _SavedTrack]  # by the id in the results


@dataclass
class _SavedResults:
    key_type: KeyType
    tracks_by_key: dict[int, _FrameTracks] = field(default_factory=dict)
    stamps_by_frame: dict[int, int] = field(default_factory=dict)  # if the file has both columns
    has_images: bool = False


def is_table_file(path: Path) -> bool:
    return path.suffix.lower() in (".csv", ".tsv", ".txt")


def score_saved_results(
    sequence: Sequence, label: str, path: Path, topic: str | None, result: SequenceResult
) -> None:
    """Add a run for each ground-truth target to `result`, from the table or bag at `path`.

    Frames that were skipped when the results were recorded are not scored. After the last result,
    each target is LOST until the ground truth ends.

    Args:
        topic: the Detection2DArray topic, if the bag has several.
    """
    add_warning = result.add_warning
    saved = _read_bag(path, topic, add_warning) if is_bag(path) else _read_table(path)
    has_recording = sequence.path.resolve() != path.resolve() or saved.has_images
    source = sequence.open_source() if has_recording else None
    truths = sequence.read_ground_truths()
    if not truths:
        raise InputError(f"no ground-truth file found for {sequence.path}; give --truth")

    if source:
        frame_count, read_stamps = source.total_frame_count, cache(source.read_stamps)
    else:
        is_truth_stamped = all(truth.key_type is KeyType.STAMP for truth in truths)
        if saved.key_type is KeyType.STAMP and not is_truth_stamped:
            raise InputError(
                f"{path} has no images to number, so the ground truth needs a `stamp` column"
            )
        frame_count = max(saved.stamps_by_frame, default=len(saved.tracks_by_key))
        read_stamps = cache(partial(_get_saved_stamps, saved, path))
    truth_by_frame = align_ground_truths(
        truths, frame_count, read_stamps, add_warning, sequence.first_frame
    )

    scene_truths = load_scene_truths(truths, truth_by_frame, add_warning)

    stamps_by_frame = saved.stamps_by_frame
    if saved.key_type is KeyType.STAMP:
        frame_numbers = match_stamps(saved.tracks_by_key, read_stamps(), path.name, add_warning)
        stamps_by_frame = {number: stamp for stamp, number in frame_numbers.items()}
    else:
        first_number = min(truth_by_frame) if saved.key_type is KeyType.ROW else 1
        frame_numbers = {key: key + first_number - 1 for key in saved.tracks_by_key}
    tracks_by_frame = {number: saved.tracks_by_key[key] for key, number in frame_numbers.items()}
    last_result_number = max(tracks_by_frame)
    tracks_by_frame |= {number: {} for number in truth_by_frame if number > last_result_number}

    if source and source.time_range != TimeRange():
        truth_by_frame = {
            number: truth_by_frame[number]
            for number in source.list_frame_numbers()
            if number in truth_by_frame
        }
    skipped_count = len(truth_by_frame.keys() - tracks_by_frame.keys())
    if skipped_count:
        add_warning(
            f"{label} has no result for {skipped_count} labeled frames; they are not scored"
        )

    tracks_by_frame = dict(sorted(tracks_by_frame.items()))
    for target_id, track_id in _assign_track_ids(tracks_by_frame, truth_by_frame, path).items():
        trace = _build_trace(
            target_id, track_id, tracks_by_frame, truth_by_frame, scene_truths, stamps_by_frame
        )
        result.runs.append(Run(sequence.name, target_id, label, seed=0, trace=trace))
    result.pixel_origin = truths[0].pixel_origin
    for message in source.warnings if source else ():
        add_warning(message)


def _get_saved_stamps(saved: _SavedResults, path: Path) -> dict[int, int]:
    """Return the stamps by frame number, for results without a recording."""
    if saved.key_type is KeyType.STAMP:
        return dict(enumerate(sorted(saved.tracks_by_key), 1))
    if not saved.stamps_by_frame:
        raise InputError(
            f"the ground truth is keyed by stamp, but {path} has no stamps; give the recording too"
        )
    return saved.stamps_by_frame


def _assign_track_ids(
    tracks_by_frame: Mapping[int, _FrameTracks],
    truth_by_frame: Mapping[int, FrameTruth],
    path: Path,
) -> dict[str, str | None]:
    """Match ground-truth ids to the results' ids by total IoU. An unmatched target gets None."""
    from scipy.optimize import linear_sum_assignment  # slow to import

    assignment: dict[str, str | None] = {}
    iou_sums: dict[tuple[str, str], float] = defaultdict(float)
    for number, tracks in tracks_by_frame.items():
        for target_id, truth_box in truth_by_frame.get(number, {}).items():
            if truth_box:
                assignment[target_id] = None
                for track_id, track in tracks.items():
                    iou_sums[target_id, track_id] += truth_box.iou(track.estimate.box)
    if not iou_sums:
        raise InputError(f"{path} has no box in any frame that has a ground-truth box")
    target_ids = list(assignment)
    track_ids = list(dict.fromkeys(track_id for _, track_id in iou_sums))
    iou_matrix = np.array(
        [[iou_sums[target_id, track_id] for track_id in track_ids] for target_id in target_ids]
    )
    rows, columns = linear_sum_assignment(iou_matrix, maximize=True)
    for row, column in zip(rows, columns, strict=True):
        assignment[target_ids[row]] = track_ids[column]
    return assignment


def _build_trace(
    target_id: str,
    track_id: str | None,
    tracks_by_frame: Mapping[int, _FrameTracks],
    truth_by_frame: Mapping[int, FrameTruth],
    scene_truths: Mapping[int, SceneTruth],
    stamps_by_frame: Mapping[int, int],
) -> Trace:
    builder, has_started = TraceBuilder(target_id), False
    first_stamp = min(stamps_by_frame.values(), default=0)
    for number, tracks in tracks_by_frame.items():
        truth_boxes = truth_by_frame.get(number, {})
        track = None if track_id is None else tracks.get(track_id)
        if not has_started:
            if not truth_boxes.get(target_id):
                continue
            track, has_started = track or _SavedTrack(_MISSING_ESTIMATE), True
        builder.add_frame(
            number,
            track.estimate if track else None,
            truth_boxes,
            scene_truths.get(number),
            time=(stamps_by_frame.get(number, math.nan) - first_stamp) * 1e-9,
            range_meters=track.range_meters if track else math.nan,
        )
    return builder.build_trace()


def _read_table(path: Path) -> _SavedResults:
    table = Table(path)
    layout = _infer_layout(table)
    saved = _SavedResults(layout.key_type)
    stamp_column = table.find_column(*STAMP_COLUMN_NAMES)
    range_column = table.find_column("range") if _is_tracks_file(table) else None
    keys, track_ids = parse_keys(table, layout), parse_target_ids(table, layout)
    for key, track_id, row in zip(keys, track_ids, table.rows, strict=True):
        tracks = saved.tracks_by_key.setdefault(key, {})
        estimate = _parse_estimate(table, layout, row)
        if estimate:
            track = _SavedTrack(estimate)
            if range_column is not None:
                track = _SavedTrack(estimate, float(table.parse_number(row, range_column)))
            if tracks.setdefault(track_id, track).estimate != estimate:
                raise table.make_error(
                    row, f"this {layout.key_type.value} already has another box for this id"
                )
        if layout.key_type is KeyType.FRAME and stamp_column is not None:
            saved.stamps_by_frame[key] = parse_key(table, row, stamp_column, KeyType.STAMP)
    return saved


def _is_tracks_file(table: Table) -> bool:
    """Return whether `lcrst track` wrote the table."""
    return "tracker" in table.header


def _infer_layout(table: Table) -> ColumnLayout:
    if table.header:
        return infer_layout_from_header(table)
    if table.column_count == 4:
        return ColumnLayout(pixel_origin=1.0)  # as most toolkits write boxes
    if table.column_count == 8:
        return ColumnLayout(BoxFormat.POLYGON, box_columns=range(8))
    return infer_keyed_layout(table, has_lost_flag=table.column_count == 6)


def _parse_estimate(table: Table, layout: ColumnLayout, row: Row) -> Estimate | None:
    try:
        box = parse_box(table, layout, row)
    except InvalidBoxError as error:
        raise table.make_error(row, str(error)) from None
    is_tracked = parse_presence(table, layout, row)
    score = 1.0 if is_tracked else 0.0
    score_column = table.find_column("score", "confidence", "conf")
    if score_column is not None:
        score = float(table.parse_number(row, score_column))
        if math.isnan(score):
            raise table.make_error(row, "the score is missing")
        if layout.state_column is None and _is_tracks_file(table):
            raise InputError(f"{table.path} is a tracks file, but has no `state` column")
    if box is None:
        return None
    state = State.TRACKING if is_tracked else State.LOST
    return Estimate(box, score, state, reason=table.get_text(row, table.find_column("reason")))


def _read_bag(path: Path, topic: str | None, add_warning: Callable[[str], None]) -> _SavedResults:
    require_rosbags()
    from ..io.recordings.bag import Bag, deserialize_message

    bag = Bag(path, find_bag_files(path), add_warning)
    channel = bag.select_channel(
        "Detection2DArray", bag.get_channels(DETECTIONS_TYPE), topic, "--results-topic"
    )
    has_images = bool(bag.get_channels(IMAGE_TYPE, COMPRESSED_IMAGE_TYPE))
    saved = _SavedResults(KeyType.STAMP, has_images=has_images)
    for serialized_message in bag.iter_messages([channel]):
        try:
            message = deserialize_message(serialized_message)
        except InputError:
            raise InputError(
                f"{channel.topic} does not have the message definition of vision_msgs 4"
            ) from None
        detections = sorted(detections_from_msg(message), key=lambda detection: detection.score)
        tracks = {
            detection.id: _SavedTrack(Estimate(detection.box, detection.score, State.TRACKING))
            for detection in detections
        }
        if len(tracks) < len(detections):
            add_warning(
                f"{channel.topic} has detections that share an id; the one with the highest "
                "score is used"
            )
        saved.tracks_by_key[stamp_to_nanoseconds(message.header.stamp)] = tracks
    return saved
