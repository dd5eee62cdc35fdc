"""Reads a ground-truth file, detecting its format."""

from __future__ import annotations

import re
from pathlib import Path

from ...core.errors import InputError, make_unknown_name_error
from ...io.recordings.table import Table
from .annotation_formats import (
    FORMAT_READERS,
    GOT10K_ABSENCE_FLAGS,
    LASOT_ABSENCE_FLAGS,
    MOT_FLAG_COLUMN,
)
from .annotations import GroundTruth

_VOT_MASK_PATTERN = re.compile(r"""^[\ufeff\s"]*m-?\d+"?[,;\s]""", re.MULTILINE)
_FORMATS_THAT_ALLOW_A_HEADER = ("otb", "tld", "xywh")  # besides csv
_FORMAT_BY_COLUMN_COUNT = {5: "csv", 6: "tlp", 8: "vot", 9: "mot", 10: "mot"}


def read_ground_truth(path: str | Path, format_name: str | None = None) -> GroundTruth:
    """Read the file at `path`, or raise `InputError` with the file, line and cause.

    Args:
        format_name: a key of `FORMAT_READERS`, for a file whose format cannot be detected.
    """
    path = Path(path)
    if format_name is not None and format_name not in FORMAT_READERS:
        raise make_unknown_name_error("truth format", format_name, FORMAT_READERS)
    is_vot = format_name == "vot" or (format_name is None and _is_vot_file(path))
    table = Table(path, ragged=is_vot)
    truth = FORMAT_READERS[_detect_format(table, format_name)](table)
    for target_id, boxes in truth.boxes_by_target.items():
        if not any(boxes.values()):
            raise InputError(f"{path}: {target_id or 'the target'} is never present")
    return truth


def _detect_format(table: Table, requested_format: str | None) -> str:
    """Decide by the header, the adjacent files, the column count and the name, in that order."""
    if table.header:
        if requested_format and requested_format in _FORMATS_THAT_ALLOW_A_HEADER:
            return requested_format
        return "csv"
    if table.is_ragged:
        return "vot"
    column_count = table.column_count
    if requested_format and (column_count == 4 or requested_format in ("mot", "tlp")):
        return requested_format
    if column_count == 4:
        return _detect_four_column_format(table)
    if column_count > 5 and table.path.parent.name == "gt":
        return "mot"
    if column_count in (7, 8) and _has_mot_flag_column(table):
        return "mot"
    if column_count in _FORMAT_BY_COLUMN_COUNT:
        return _FORMAT_BY_COLUMN_COUNT[column_count]
    raise table.make_error(
        table.rows[0],
        f"{column_count} columns match no known format; add a header such as frame,id,x,y,w,h",
    )


def _detect_four_column_format(table: Table) -> str:
    path = table.path
    if _has_dataset_file_name(path):
        if any(path.with_name(name).is_file() for name in LASOT_ABSENCE_FLAGS):
            return "lasot"
        if any(path.with_name(name).is_file() for name in GOT10K_ABSENCE_FLAGS):
            return "got10k"
        return "otb"

    rows = [[float(table.parse_number(row, column)) for column in range(4)] for row in table.rows]
    could_be_corners = [x2 > x1 and y2 > y1 for x1, y1, x2, y2 in rows if x2 > 0]
    if path.name.lower() == "gt.txt":  # TLD's file name
        return "tld" if sum(could_be_corners) > len(could_be_corners) / 2 else "otb"
    if could_be_corners and all(could_be_corners):
        raise table.make_error(
            table.rows[0],
            "every row can be x,y,w,h or x1,y1,x2,y2; add such a header, or pass --truth-format",
        )
    return "otb"


def _has_dataset_file_name(path: Path) -> bool:
    """Return whether a data set's auxiliary files in the same directory apply to this file."""
    return path.name.lower().startswith("groundtruth")


def _is_vot_file(path: Path) -> bool:
    if _has_dataset_file_name(path) and path.with_name("sequence").is_file():
        return True
    return bool(_VOT_MASK_PATTERN.search(path.read_text(encoding="utf-8", errors="replace")))


def _has_mot_flag_column(table: Table) -> bool:
    """Return whether the seventh column is MOTChallenge's flag, and not a polygon's last x."""
    frame_numbers = [float(table.parse_number(row, 0)) for row in table.rows]
    flags = {float(table.parse_number(row, MOT_FLAG_COLUMN)) for row in table.rows}
    return (
        flags <= {-1, 0, 1}
        and all(number.is_integer() for number in frame_numbers)
        and max(frame_numbers) > 1
    )
