"""A reader for each data set's annotation format, with that data set's conventions."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ...core.box import Box
from ...core.errors import InputError
from ...io.recordings.table import Row, Table
from .annotations import GroundTruth, KeyType
from .columns import (
    BoxFormat,
    ColumnLayout,
    InvalidBoxError,
    infer_keyed_layout,
    infer_layout_from_header,
    make_box,
    parse_box,
    parse_keys,
    parse_presence,
    parse_target_ids,
)

# Files beside the ground truth that hold one integer per frame, and the value that means absent.
LASOT_ABSENCE_FLAGS = {"full_occlusion.txt": 1, "out_of_view.txt": 1}
GOT10K_ABSENCE_FLAGS = {"absence.label": 1, "cover.label": 0}

_MOT_MIN_COLUMN_COUNT = 6
MOT_FLAG_COLUMN = 6  # 0 for a row that is ignored
_MOT_VISIBILITY_COLUMN = 8  # the last of nine
_MOT_MIN_VISIBILITY = 0.1  # a less visible target is absent
_MOT_TRAILING_FRAME_COUNT = 45  # a target is scored for this long after its last row
# A larger frame number is implausible, and filling in the absent frames would exhaust memory.
_MOT_MAX_FRAMES_PER_ROW = 100
_MOT_MAX_EXTRA_FRAME_COUNT = 10**4
_MAX_INVALID_ROW_FRACTION = 0.2  # with more, the file must have another format

FormatReader = Callable[[Table], GroundTruth]


class _KeyedRow(NamedTuple):
    key: int
    target_id: str
    row: Row


def read_otb(
    table: Table, pixel_origin: float = 1.0, box_format: BoxFormat = BoxFormat.XYWH
) -> GroundTruth:
    """Read x,y,w,h for each frame, with one-based pixels as in MATLAB. UAV123 is the same."""
    layout = infer_layout_from_header(table) if table.header else ColumnLayout(box_format)
    return _read_with_layout(table, replace(layout, pixel_origin=pixel_origin))


def read_lasot(table: Table) -> GroundTruth:
    """Read OTB rows and LaSOT's flag files. A flagged frame may have a stale box."""
    return _read_with_flag_files(table, LASOT_ABSENCE_FLAGS)


def read_got10k(table: Table) -> GroundTruth:
    """Read OTB rows and GOT-10k's flag files. `cover` 0 is the lowest of nine visibility levels."""
    return _read_with_flag_files(table, GOT10K_ABSENCE_FLAGS)


def read_tlp(table: Table) -> GroundTruth:
    """Read frame,x,y,w,h,lost. A row with the lost flag still has a box."""
    return _read_with_layout(table, infer_keyed_layout(table, has_lost_flag=True))


def read_csv(table: Table) -> GroundTruth:
    """Read named columns, or without a header, a frame or a stamp followed by x,y,w,h."""
    layout = infer_layout_from_header(table) if table.header else infer_keyed_layout(table)
    return _read_with_layout(table, layout)


def read_vot(table: Table) -> GroundTruth:
    """Read zero-based rectangles, polygons or masks. A single number marks an absent target."""
    _check_no_empty_row(table)
    truth = GroundTruth(table.path, KeyType.ROW, pixel_origin=0.0, row_count=len(table.rows))
    keyed_rows = (_KeyedRow(number, "", row) for number, row in enumerate(table.rows, 1))
    _add_boxes(truth, table, keyed_rows, partial(_parse_vot_region, table))
    return truth


def read_mot(table: Table) -> GroundTruth:
    """Read MOTChallenge's frame,id,x,y,w,h,flag,class,visibility.

    MOT15 has a world position instead of the last two columns. Every target in view has a row.
    CVAT's export, which includes labels.txt, has zero-based pixels.
    """
    if table.column_count < _MOT_MIN_COLUMN_COUNT:
        raise table.make_error(
            table.rows[0],
            f"the format mot has at least {_MOT_MIN_COLUMN_COUNT} columns, "
            f"not {table.column_count}",
        )
    is_cvat_export = table.path.with_name("labels.txt").is_file()
    layout = ColumnLayout(
        box_columns=(2, 3, 4, 5),
        pixel_origin=0.0 if is_cvat_export else 1.0,
        key_type=KeyType.FRAME,
        key_column=0,
        id_column=1,
    )
    keyed_rows = _parse_keyed_rows(table, layout)
    if any(entry.target_id == "-1" for entry in keyed_rows):
        raise InputError(f"{table.path} contains detections (id -1), not tracks")
    has_flag = table.column_count > MOT_FLAG_COLUMN
    ignored_keys = {
        (frame_number, target_id)
        for frame_number, target_id, row in keyed_rows
        if has_flag and not table.parse_number(row, MOT_FLAG_COLUMN)
    }
    scored_rows = [row for row in keyed_rows if (row.key, row.target_id) not in ignored_keys]
    truth = GroundTruth(
        table.path,
        KeyType.FRAME,
        layout.pixel_origin,
        row_count=len(keyed_rows),
        ends_with_last_annotation=True,
    )
    _add_boxes(truth, table, scored_rows, partial(_parse_mot_box, table, layout))
    truth.boxes_by_target = {
        target_id: boxes
        for target_id, boxes in truth.boxes_by_target.items()
        if any(boxes.values())
    }
    if not truth.boxes_by_target:
        raise InputError(f"{table.path}, read as MOTChallenge's format, has no target to score")
    _add_mot_absences(truth, keyed_rows)
    return truth


FORMAT_READERS: dict[str, FormatReader] = {  # by the value of --truth-format
    "otb": read_otb,
    "xywh": partial(read_otb, pixel_origin=0.0),
    "tld": partial(read_otb, box_format=BoxFormat.CORNERS),
    "lasot": read_lasot,
    "got10k": read_got10k,
    "tlp": read_tlp,
    "vot": read_vot,
    "mot": read_mot,
    "csv": read_csv,
}


def _read_with_layout(
    table: Table, layout: ColumnLayout, absent_line_numbers: Collection[int] = ()
) -> GroundTruth:
    def parse_row(row: Row) -> Box | None:
        if row.line_number in absent_line_numbers or not parse_presence(table, layout, row):
            return None
        return parse_box(table, layout, row)

    if layout.key_type is KeyType.ROW:
        _check_no_empty_row(table)
    truth = GroundTruth(table.path, layout.key_type, layout.pixel_origin, len(table.rows))
    _add_boxes(truth, table, _parse_keyed_rows(table, layout), parse_row)
    return truth


def _read_with_flag_files(table: Table, absence_flags: Mapping[str, int]) -> GroundTruth:
    absent_line_numbers = set()
    for file_name, absent_value in absence_flags.items():
        flag_path = table.path.with_name(file_name)
        if not flag_path.is_file():
            continue
        text = flag_path.read_text(encoding="utf-8-sig", errors="replace")
        flags = re.findall(r"[^\s,;\"]+", text)
        if len(flags) < len(table.rows) or not all(flag.isdecimal() for flag in flags):
            raise InputError(
                f"{flag_path} must have an integer for each of the {len(table.rows)} rows"
            )
        for row, flag in zip(table.rows, flags, strict=False):
            if int(flag) == absent_value:
                absent_line_numbers.add(row.line_number)
    return _read_with_layout(table, ColumnLayout(pixel_origin=1.0), absent_line_numbers)


def _parse_keyed_rows(table: Table, layout: ColumnLayout) -> list[_KeyedRow]:
    keys, target_ids = parse_keys(table, layout), parse_target_ids(table, layout)
    return [_KeyedRow(*fields) for fields in zip(keys, target_ids, table.rows, strict=True)]


def _add_boxes(
    truth: GroundTruth,
    table: Table,
    keyed_rows: Iterable[_KeyedRow],
    parse_row: Callable[[Row], Box | None],
) -> None:
    """Add each row's box to `truth`. A few invalid boxes are a warning, and more are an error."""
    errors = []
    for key, target_id, row in keyed_rows:
        try:
            box = parse_row(row)
        except InvalidBoxError as error:
            errors.append(table.make_error(row, str(error)))
            continue
        target_boxes = truth.boxes_by_target.setdefault(target_id, {})
        if target_boxes.setdefault(key, box) != box:
            raise table.make_error(
                row,
                f"this {truth.key_type.value} already has another box; give each target an `id`",
            )
    max_error_count = _MAX_INVALID_ROW_FRACTION * truth.row_count
    if truth.row_count > 1:
        max_error_count = max(max_error_count, 1)
    if len(errors) > max_error_count:
        raise errors[0]
    if len(errors) == 1:
        truth.warnings.append(f"{errors[0]}; that row is not scored")
    elif errors:
        truth.warnings.append(f"{errors[0]}; {len(errors)} such rows are not scored")


def _check_no_empty_row(table: Table) -> None:
    if table.empty_row:
        raise table.make_error(
            table.empty_row,
            "the row is empty; delete it, or write NaN,NaN,NaN,NaN for an absent target",
        )


def _parse_mot_box(table: Table, layout: ColumnLayout, row: Row) -> Box | None:
    if table.column_count == _MOT_VISIBILITY_COLUMN + 1:
        visibility = float(table.parse_number(row, _MOT_VISIBILITY_COLUMN))
        if 0 <= visibility < _MOT_MIN_VISIBILITY:
            return None
    return parse_box(table, layout, row)


def _add_mot_absences(truth: GroundTruth, keyed_rows: list[_KeyedRow]) -> None:
    """Mark a target as absent where it has no row. A frame whose row is ignored stays unlabeled."""
    last_frame = max(row.key for row in keyed_rows)
    if last_frame > _MOT_MAX_FRAMES_PER_ROW * len(keyed_rows) + _MOT_MAX_EXTRA_FRAME_COUNT:
        raise InputError(
            f"{truth.path} is not in MOTChallenge's format: it has {len(keyed_rows)} rows, but "
            f"its first column reaches {last_frame}"
        )
    listed_keys = {(row.key, row.target_id) for row in keyed_rows}
    for target_id, boxes in truth.boxes_by_target.items():
        last_scored_frame = min(max(boxes) + _MOT_TRAILING_FRAME_COUNT, last_frame)
        for frame_number in range(min(boxes), last_scored_frame + 1):
            if (frame_number, target_id) not in listed_keys:
                boxes[frame_number] = None


def _parse_vot_region(table: Table, row: Row) -> Box | None:
    if row.cells[0].startswith("m"):
        return _parse_vot_mask(table, row)
    values = [float(table.parse_number(row, column)) for column in range(len(row.cells))]
    if len(values) == 1:
        return None
    if len(values) % 2 or len(values) < 4:
        raise table.make_error(row, f"{len(values)} values are not a rectangle, polygon or mask")
    box_format = BoxFormat.XYWH if len(values) == 4 else BoxFormat.POLYGON
    return make_box(values, box_format, pixel_origin=0.0)


def _parse_vot_mask(table: Table, row: Row) -> Box | None:
    """Return the bounding box of mX,Y,W,H and row-major run lengths that begin with background."""
    try:
        cells = [row.cells[0].removeprefix("m"), *row.cells[1:]]
        x, y, width, height, *run_lengths = map(int, cells)
        run_boundaries = np.cumsum(run_lengths, dtype=np.int64)
    except (ValueError, OverflowError):
        raise table.make_error(row, "a mask must be `m` and at least four integers") from None
    if min(width, height, *run_lengths) < 0 or sum(run_lengths) > width * height:
        raise InvalidBoxError(f"the mask's run lengths do not fit its size, {width} x {height}")
    run_starts, run_ends = run_boundaries[:-1:2], run_boundaries[1::2]  # of the foreground
    is_nonempty = run_ends > run_starts
    if not is_nonempty.any():
        return None
    first_pixels, last_pixels = run_starts[is_nonempty], run_ends[is_nonempty] - 1
    start_rows, start_columns = np.divmod(first_pixels, width)
    end_rows, end_columns = np.divmod(last_pixels, width)
    if (start_rows != end_rows).any():  # a run that wraps around touches both sides
        left, right = 0, width - 1
    else:
        left, right = int(start_columns.min()), int(end_columns.max())
    top, bottom = start_rows[0], end_rows[-1]
    return Box(float(x + left), float(y + top), float(right - left + 1), float(bottom - top + 1))
