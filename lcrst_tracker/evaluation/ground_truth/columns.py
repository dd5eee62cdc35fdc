"""The columns of a table of boxes, for ground truth and for saved results."""

from __future__ import annotations

import enum
import math
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal

from ...core.box import Box
from ...core.errors import InputError, make_unknown_name_error
from ...core.estimate import State
from ...io.recordings.table import Row, Table
from .annotations import KeyType


class BoxFormat(enum.Enum):
    POLYGON = enum.auto()  # x, y of each vertex
    XYWH = enum.auto()  # top-left corner, width, height
    CORNERS = enum.auto()  # top-left and bottom-right corners
    CENTER_SIZE = enum.auto()  # center, width, height


# Accepted names of each column, normalized as in `Table.header`.
STAMP_COLUMN_NAMES = ("stamp", "timestamp", "time", "t", "stampns", "timestampns")
_FRAME_NAMES = ("frame", "frameid", "framenumber", "frameno", "frameindex")
_ID_NAMES = ("id", "target", "targetid", "trackid", "object", "objectid")
_ABSENT_NAMES = ("lost", "islost", "absent", "outofview")
_PRESENT_NAMES = ("visible", "present")
_LEFT_NAMES = ("x", "left", "xmin", "x1", "bbleft")
_TOP_NAMES = ("y", "top", "ymin", "y1", "bbtop")
_RIGHT_NAMES = ("x2", "xmax", "right")
_BOTTOM_NAMES = ("y2", "ymax", "bottom")
_CENTER_X_NAMES = ("cx", "xc", "xcenter", "centerx")
_CENTER_Y_NAMES = ("cy", "yc", "ycenter", "centery")
_WIDTH_NAMES = ("width", "w", "bbwidth", "sizex")
_HEIGHT_NAMES = ("height", "h", "bbheight", "sizey")
_BOX_COLUMN_NAMES: dict[BoxFormat, Sequence[tuple[str, ...]]] = {  # in order of precedence
    BoxFormat.POLYGON: [(f"{axis}{vertex}",) for vertex in "1234" for axis in "xy"],
    BoxFormat.XYWH: [_LEFT_NAMES, _TOP_NAMES, _WIDTH_NAMES, _HEIGHT_NAMES],
    BoxFormat.CORNERS: [_LEFT_NAMES, _TOP_NAMES, _RIGHT_NAMES, _BOTTOM_NAMES],
    BoxFormat.CENTER_SIZE: [_CENTER_X_NAMES, _CENTER_Y_NAMES, _WIDTH_NAMES, _HEIGHT_NAMES],
}

_MIN_NANOSECOND_STAMP = 10**15  # no clock in seconds reaches this value
_MIN_INTEGER_STAMP = 10**8  # an integer key below this is a frame number
_KEY_LIMIT = 2**63  # exclusive; keys are stored as int64
_FLAG_VALUES = {"false": 0, "no": 0, "true": 1, "yes": 1}


class InvalidBoxError(InputError):
    """The numbers in a row do not form a box."""


@dataclass(frozen=True)
class ColumnLayout:
    """The index of each column in a table; None for a column that the table lacks."""

    box_format: BoxFormat = BoxFormat.XYWH
    box_columns: Sequence[int] = (0, 1, 2, 3)
    pixel_origin: float = 0.0  # the coordinate of the first pixel
    key_type: KeyType = KeyType.ROW
    key_column: int | None = None
    id_column: int | None = None
    absent_column: int | None = None  # 1 while the target is absent
    present_column: int | None = None  # 0 while the target is absent
    state_column: int | None = None  # a name of `State`


def infer_layout_from_header(table: Table) -> ColumnLayout:
    """Return the layout that the table's header names, or raise `InputError`."""
    box_format, box_columns = _find_box_columns(table)
    id_column = table.find_column(*_ID_NAMES)
    frame_column = table.find_column(*_FRAME_NAMES)
    stamp_column = table.find_column(*STAMP_COLUMN_NAMES)
    if frame_column is not None:
        key_type, key_column = KeyType.FRAME, frame_column
    elif stamp_column is not None:
        key_type, key_column = KeyType.STAMP, stamp_column
    elif table.header[0] and 0 not in (*box_columns, id_column):
        raise InputError(
            f"{table.path}: unknown first column {table.header[0]!r}; name it `frame` or `stamp`"
        )
    else:
        key_type, key_column = KeyType.ROW, None
    # Data sets with one row per frame count pixels from 1, except VOT.
    is_one_based = key_type is KeyType.ROW and box_format is not BoxFormat.POLYGON
    return ColumnLayout(
        box_format,
        box_columns,
        pixel_origin=1.0 if is_one_based else 0.0,
        key_type=key_type,
        key_column=key_column,
        id_column=id_column,
        absent_column=table.find_column(*_ABSENT_NAMES),
        present_column=table.find_column(*_PRESENT_NAMES),
        state_column=table.find_column("state"),
    )


def infer_keyed_layout(table: Table, has_lost_flag: bool = False) -> ColumnLayout:
    """Return the layout of a table with no header: a frame or stamp, x, y, w, h, and the flag."""
    expected_count = 6 if has_lost_flag else 5
    if table.column_count != expected_count:
        raise table.make_error(
            table.rows[0], f"this format has {expected_count} columns, not {table.column_count}"
        )
    keys = [table.parse_number(row, 0) for row in table.rows]
    return ColumnLayout(
        box_columns=(1, 2, 3, 4),
        key_type=KeyType.STAMP if any(map(_is_stamp, keys)) else KeyType.FRAME,
        key_column=0,
        absent_column=5 if has_lost_flag else None,
    )


def parse_keys(table: Table, layout: ColumnLayout) -> list[int]:
    """Return each row's key. Frame numbers are shifted by 1 if the table has a frame 0."""
    if layout.key_column is None:
        if layout.id_column is not None:
            raise InputError(f"{table.path} has an `id` column, so it needs `frame` or `stamp` too")
        return list(range(1, len(table.rows) + 1))
    keys = [parse_key(table, row, layout.key_column, layout.key_type) for row in table.rows]
    if layout.key_type is KeyType.FRAME and 0 in keys:
        return [key + 1 for key in keys]
    return keys


def parse_key(table: Table, row: Row, column: int, key_type: KeyType) -> int:
    """Return a cell as a frame number, or as a stamp in nanoseconds."""
    value = table.parse_number(row, column)
    if not value.is_nan():
        if key_type is KeyType.STAMP and value < _MIN_NANOSECOND_STAMP:
            value = value.scaleb(9)
        if 0 <= value < _KEY_LIMIT and (key_type is KeyType.STAMP or value % 1 == 0):
            return int(value)
    raise table.make_error(row, f"{row.cells[column]!r} is not a valid {key_type.value}")


def parse_target_ids(table: Table, layout: ColumnLayout) -> list[str]:
    """Return each row's id. Two spellings of one id are an error: they would split a target."""
    target_ids = [table.get_text(row, layout.id_column) for row in table.rows]
    first_spellings: dict[str, str] = {}
    for target_id, row in zip(target_ids, table.rows, strict=True):
        normalized_id = unicodedata.normalize("NFKC", target_id).casefold()
        normalized_id = normalized_id.removesuffix(".0").rstrip(".")
        first_spelling = first_spellings.setdefault(normalized_id, target_id)
        if first_spelling != target_id:
            raise table.make_error(
                row,
                f"the ids {target_id!a} and {first_spelling!a} differ only in spelling; use one",
            )
    return target_ids


def parse_box(table: Table, layout: ColumnLayout, row: Row) -> Box | None:
    """Return the row's box, as `make_box` does."""
    values = [float(table.parse_number(row, column)) for column in layout.box_columns]
    return make_box(values, layout.box_format, layout.pixel_origin)


def make_box(values: list[float], box_format: BoxFormat, pixel_origin: float) -> Box | None:
    """Return a zero-based box, or None if `values` mark absence: all NaN, all -1, or no area.

    Raises:
        InvalidBoxError: if only some values are missing, or the size is negative.
    """
    if all(map(math.isnan, values)) or set(values) in ({0.0}, {-1.0}):
        return None
    if not all(map(math.isfinite, values)):
        formatted_values = ",".join(f"{value:g}" for value in values)
        raise InvalidBoxError(f"the box {formatted_values} has a missing or infinite value")
    if box_format is BoxFormat.POLYGON:
        x_values, y_values = values[::2], values[1::2]
        x, y = min(x_values), min(y_values)
        width, height = max(x_values) - x, max(y_values) - y
    elif box_format is BoxFormat.CORNERS:
        # A one-based corner is the last pixel's index, and not its far edge.
        x, y, right, bottom = values
        width, height = right - x + pixel_origin, bottom - y + pixel_origin
    elif box_format is BoxFormat.CENTER_SIZE:
        x, y, width, height = Box.from_center(*values)
    else:
        x, y, width, height = values
    if width < 0 or height < 0:
        raise InvalidBoxError(f"the box has a negative size, {width:g} x {height:g}")
    if width * height == 0:
        return None
    return Box(x - pixel_origin, y - pixel_origin, width, height)


def parse_presence(table: Table, layout: ColumnLayout, row: Row) -> bool:
    """Return whether the row's state or flag marks the target as present; True without one."""
    if layout.state_column is not None:
        state_name = row.cells[layout.state_column].upper()
        if state_name not in State.__members__:
            error = make_unknown_name_error("state", state_name, State.__members__)
            raise table.make_error(row, str(error))
        return State[state_name] is State.TRACKING
    if layout.absent_column is not None:
        return not _parse_flag(table, row, layout.absent_column)
    return layout.present_column is None or _parse_flag(table, row, layout.present_column)


def _parse_flag(table: Table, row: Row, column: int) -> bool:
    text = row.cells[column].lower()
    value = _FLAG_VALUES[text] if text in _FLAG_VALUES else table.parse_number(row, column)
    if value not in (0, 1):
        raise table.make_error(
            row, f"{text!r} is not 0 or 1; if column {column + 1} is not a flag, add a header"
        )
    return bool(value)


def _find_box_columns(table: Table) -> tuple[BoxFormat, list[int]]:
    for box_format, names_by_column in _BOX_COLUMN_NAMES.items():
        columns = [table.find_column(*names) for names in names_by_column]
        found_columns = [column for column in columns if column is not None]
        if len(found_columns) == len(columns):
            return box_format, found_columns
    raise InputError(
        f"{table.path}: the columns {','.join(table.header)} do not define a box; name four of "
        "them x,y,w,h or x1,y1,x2,y2"
    )


def _is_stamp(key: Decimal) -> bool:
    return key.is_finite() and (key >= _MIN_INTEGER_STAMP or key != int(key))
