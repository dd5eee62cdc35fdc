"""Maps the rows of ground-truth files to the frames of a recording."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence

import numpy as np

from ...core.box import Box
from ...core.errors import InputError
from .annotations import FrameTruth, GroundTruth, KeyType

# OTB's David is labeled from frame 300 of 770. Its ground truth identifies it, whatever its name.
_DAVID_ROW_COUNT = 471
_DAVID_FIRST_BOX = Box(128, 79, 64, 78)
_DAVID_FIRST_FRAME = 300

# With at least this many rows per frame, the frames without a row are assumed to be the last ones.
_MIN_ROWS_PER_FRAME = 0.8
_COMMON_ANNOTATION_INTERVALS = (5, 10, 15, 20, 25, 30)  # frames
_PERIOD_PERCENTILE = 10  # of the intervals between frames; low, so that dropped frames do not count
_SINGLE_FRAME_TOLERANCE_NS = 1e6


def align_ground_truths(
    ground_truths: Sequence[GroundTruth],
    frame_count: int,
    read_stamps: Callable[[], Mapping[int, int]],
    add_warning: Callable[[str], None],
    first_frame: int | None = None,
) -> dict[int, FrameTruth]:
    """Return the ground truth of each labeled frame, by frame number.

    Args:
        frame_count: of the whole recording; 0 if unknown.
        read_stamps: returns each frame's stamp in nanoseconds, by frame number. It is called only
            for a file that is keyed by stamp.
        first_frame: the frame of the first row, for a file with one row per frame.
    """
    truth_by_frame: dict[int, FrameTruth] = defaultdict(dict)
    for truth in ground_truths:
        for message in truth.warnings:
            add_warning(message)
        keys = {key for boxes in truth.boxes_by_target.values() for key in boxes}
        if truth.key_type is KeyType.STAMP:
            frame_numbers = match_stamps(keys, read_stamps(), truth.path.name, add_warning)
        elif truth.key_type is KeyType.ROW:
            first_number = first_frame or _infer_first_frame(truth, frame_count, add_warning)
            frame_numbers = {key: key + first_number - 1 for key in keys}
        else:
            frame_numbers = {key: key for key in keys}
        for target_id, boxes in truth.boxes_by_target.items():
            for key in boxes.keys() & frame_numbers.keys():
                truth_by_frame[frame_numbers[key]][target_id] = boxes[key]
    return dict(truth_by_frame)


def match_stamps(
    row_stamps: Collection[int],
    stamps_by_frame: Mapping[int, int],
    file_name: str,
    add_warning: Callable[[str], None],
) -> dict[int, int]:
    """Return the number of the frame within half a period of each row stamp, by row stamp.

    Stamps are in nanoseconds. A frame matches only its nearest row stamp. `file_name` is the
    source of `row_stamps`, for messages.
    """
    frame_numbers = sorted(stamps_by_frame, key=stamps_by_frame.__getitem__)
    frame_stamps = np.array([stamps_by_frame[number] for number in frame_numbers])
    query_stamps = np.array(list(row_stamps))
    intervals = np.diff(frame_stamps)
    if not intervals.size:
        tolerance = _SINGLE_FRAME_TOLERANCE_NS
    elif np.median(intervals) == 0:
        raise InputError(f"{file_name} is keyed by stamp, but the frames' stamps do not advance")
    else:
        tolerance = np.percentile(intervals[intervals > 0], _PERIOD_PERCENTILE) / 2

    midpoints = frame_stamps[:-1] + intervals // 2
    nearest_indices = np.searchsorted(midpoints, query_stamps)
    errors = np.abs(frame_stamps[nearest_indices] - query_stamps)
    # In order of decreasing error, so that a nearer stamp replaces a farther one.
    row_stamp_by_frame = {
        frame_numbers[nearest_indices[index]]: int(query_stamps[index])
        for index in np.argsort(-errors)
        if errors[index] <= tolerance
    }
    if not row_stamp_by_frame:
        raise InputError(
            f"no stamp in {file_name} ({_format_stamp_range(query_stamps)}) matches a frame "
            f"({_format_stamp_range(frame_stamps)})"
        )
    unmatched_count = len(query_stamps) - len(row_stamp_by_frame)
    if unmatched_count:
        add_warning(
            f"{unmatched_count} of the {len(query_stamps)} stamps in {file_name} match no frame"
        )
    return {stamp: number for number, stamp in row_stamp_by_frame.items()}


def _format_stamp_range(stamps: np.ndarray) -> str:
    return f"{stamps.min() * 1e-9:.3f} to {stamps.max() * 1e-9:.3f} s"


def _infer_first_frame(
    truth: GroundTruth, frame_count: int, add_warning: Callable[[str], None]
) -> int:
    (boxes,) = truth.boxes_by_target.values()
    row_count = truth.row_count
    is_david = row_count == _DAVID_ROW_COUNT and boxes.get(1) == _DAVID_FIRST_BOX
    if is_david and frame_count >= _DAVID_FIRST_FRAME + _DAVID_ROW_COUNT - 1:
        return _DAVID_FIRST_FRAME
    if frame_count <= row_count:
        return 1

    mismatch = f"{truth.path.name} has {row_count} rows for {frame_count} frames"
    if row_count == 1:
        add_warning(f"{mismatch}: it gives only the initial box, so accuracy is not measured")
        return 1
    # A file may end once its target has left the scene.
    ends_with_absence = row_count in boxes and boxes[row_count] is None
    may_be_subsampled = any(
        row_count == math.ceil(frame_count / interval) for interval in _COMMON_ANNOTATION_INTERVALS
    )
    has_few_rows = row_count < _MIN_ROWS_PER_FRAME * frame_count
    if has_few_rows and (may_be_subsampled or not ends_with_absence):
        raise InputError(
            f"{mismatch}, and no frame numbers. If the rows are of consecutive frames, pass "
            "--first-frame; otherwise add a `frame` column"
        )
    add_warning(f"{mismatch}; the first row is assumed to be frame 1 (if not, pass --first-frame)")
    return 1
