"""Text tables of boxes: a reader for hand-edited and spreadsheet files, and a CSV writer."""

from __future__ import annotations

import csv
import re
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple, TypeVar

from ...core.errors import InputError

_NUMBER = re.compile(r"[+-]?([0-9]+([.,][0-9]*)?|[.,][0-9]+)(e[+-]?[0-9]{1,3})?|[+-]?nan", re.I)
_AMBIGUOUS_COMMA = re.compile(r"[+-]?[1-9][0-9]{0,2},[0-9]{3}")  # decimal, or thousands separator
_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r", "'")
_BOX_COLUMN_NAME = re.compile(
    r"[ct]?[xy](\d|min|max|c|center)?|w|h|(bb)?(left|top|width|height)|(center|size)[xy]"
)
_DELIMITERS = ";\t,"  # the comma is tried last, because it may be a decimal separator
_MAX_LINE_LENGTH = 10_000
_MIN_COLUMN_COUNT = 4  # the values of one box

TableWriterT = TypeVar("TableWriterT", bound="TableWriter")


class Row(NamedTuple):
    line_number: int  # from 1
    cells: list[str]


class Table:
    """Rows of numbers below an optional header. Blank lines, titles and comments are skipped.

    Args:
        ragged: rows may have any length and may start with a letter, as in the VOT format.

    Raises:
        InputError: naming the line, if the file is not such a table.
    """

    def __init__(self, path: Path, ragged: bool = False) -> None:
        self.path = path
        self.is_ragged = ragged
        self.header: list[str] = []  # lower case, with only letters and digits
        self.rows: list[Row] = []
        self.column_count = 0  # 0 for a ragged table without a header
        # The first row of empty cells between data rows: a spreadsheet's, or an absent target.
        self.empty_row: Row | None = None
        try:
            text = path.read_text(encoding="utf-8-sig")
        except UnicodeDecodeError:
            raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None
        self._parse_lines(text.split("\n"))
        if not self.rows:
            raise InputError(f"{path} has no rows of at least {_MIN_COLUMN_COUNT} numbers")
        if self.empty_row and self.empty_row.line_number > self.rows[-1].line_number:
            self.empty_row = None
        if ragged and not self.header:
            self.rows = [Row(row.line_number, list(filter(None, row.cells))) for row in self.rows]
        else:
            self._trim_empty_columns()
        self._has_decimal_comma = any(
            "," in cell and _NUMBER.fullmatch(cell) and not _AMBIGUOUS_COMMA.fullmatch(cell)
            for row in self.rows
            for cell in row.cells
        )

    def make_error(self, row: Row, cause: str) -> InputError:
        """Build an error that names the file and the line of `row`."""
        return InputError(f"{self.path}, line {row.line_number}: {cause}")

    def find_column(self, *names: str) -> int | None:
        """Return the index of the first of these `names` that is in the header, or None."""
        return next((self.header.index(name) for name in names if name in self.header), None)

    def parse_number(self, row: Row, column: int) -> Decimal:
        """Return a cell's exact value, as stamps require; NaN for an empty cell."""
        cell = row.cells[column] or "nan"
        if not _NUMBER.fullmatch(cell):
            raise self.make_error(row, f"{cell!r} is not a number")
        if "," in cell and not self._has_decimal_comma:
            raise self.make_error(
                row, f"{cell!r} has decimals or thousands; write it with no comma"
            )
        return Decimal(cell.replace(",", "."))

    def get_text(self, row: Row, column: int | None) -> str:
        """Return a cell without the quote that `escape_cell` adds; "" if `column` is None."""
        return "" if column is None else row.cells[column].removeprefix("'")

    def _parse_lines(self, lines: Sequence[str]) -> None:
        delimiters = _DELIMITERS
        for line_number, indented_line in enumerate(lines, start=1):
            line = indented_line.lstrip(" ")
            if len(line) > _MAX_LINE_LENGTH and not self.is_ragged:
                raise self.make_error(
                    Row(line_number, []), f"the line is longer than {_MAX_LINE_LENGTH} characters"
                )
            row = Row(line_number, _split_cells(line.removeprefix("#"), delimiters))
            values = [cell for cell in row.cells if cell]
            number_count = sum(1 for cell in values if _NUMBER.fullmatch(cell))
            is_mostly_numeric = 2 * number_count > len(values)
            if not values:
                if self.rows and self.empty_row is None and re.search("[,;]", line):
                    self.empty_row = row
            elif number_count == 0 and _is_header(row.cells):
                self._set_header(row)
                delimiters = "".join(sorted(_DELIMITERS, key=line.count, reverse=True))
            elif line.startswith("#"):
                # Skipping a data row would shift every later row to the wrong frame.
                if is_mostly_numeric and len(values) >= _MIN_COLUMN_COUNT:
                    raise self.make_error(
                        row, "a row of numbers starts with #; remove the # or the row"
                    )
            elif self.rows or is_mostly_numeric:
                self.rows.append(row)

    def _set_header(self, row: Row) -> None:
        names = _normalize_names(row.cells)
        if self.rows and names != self.header:  # concatenated files may repeat the header
            raise self.make_error(row, "this is a header, below rows that have another or none")
        self.header = names

    def _trim_empty_columns(self) -> None:
        """Drop leading and trailing columns that are empty in every row; check the row lengths."""
        filled_by_row = [_find_filled_columns(row.cells) for row in self.rows]
        named_columns = _find_filled_columns(self.header)
        start = min(columns[0] for columns in (*filled_by_row, named_columns) if columns)
        end = (named_columns or filled_by_row[0])[-1] + 1
        self.column_count = end - start
        if self.column_count < _MIN_COLUMN_COUNT:
            raise self.make_error(self.rows[0], f"too few values for a box: {self.column_count}")
        for row, filled_columns in zip(self.rows, filled_by_row, strict=True):
            if len(row.cells) < end or filled_columns[-1] >= end:
                reference = "the header" if named_columns else f"line {self.rows[0].line_number}"
                value_count = max(filled_columns[-1] + 1, min(len(row.cells), end)) - start
                raise self.make_error(
                    row, f"{reference} has {self.column_count} values, but this has {value_count}"
                )
            row.cells[:] = row.cells[start:end]
        self.header = self.header[start:end]


def _find_filled_columns(cells: Sequence[str]) -> list[int]:
    return [index for index, cell in enumerate(cells) if cell]


def _split_cells(line: str, delimiters: str) -> list[str]:
    """Split at the first of `delimiters` that yields enough cells for a box, or else at spaces."""
    words = line.split()
    for delimiter in delimiters:
        if line.count(delimiter) < _MIN_COLUMN_COUNT - 1:
            continue
        reader = csv.reader([line.replace("\0", "")], delimiter=delimiter, skipinitialspace=True)
        cells = [cell.strip(" ,\t\xa0") for cell in next(reader)]
        # "1,5 2,5 3,5 4,5" has spaces as delimiters and decimal commas.
        is_space_delimited = (
            delimiter == ","
            and len(words) >= _MIN_COLUMN_COUNT
            and any(re.fullmatch(r"\d+ +\d+", cell) for cell in cells)
        )
        if len(cells) >= _MIN_COLUMN_COUNT and not is_space_delimited:
            return cells
    if len(words) >= _MIN_COLUMN_COUNT:
        return [word.strip(",;") for word in words]
    return re.split(r"[,;\s]+", line.strip())


def _is_header(cells: Sequence[str]) -> bool:
    """A line of text is a title unless at least two of its cells name a box's coordinates."""
    box_column_count = sum(
        1 for name in _normalize_names(cells) if _BOX_COLUMN_NAME.fullmatch(name)
    )
    return len(cells) >= _MIN_COLUMN_COUNT and box_column_count >= 2


def _normalize_names(cells: Sequence[str]) -> list[str]:
    """Convert column names such as "Width (px)" to "width"."""
    return [re.sub(r"\(.*\)|\[.*\]|[\W_]", "", cell.lower()) for cell in cells]


class TableWriter:
    """Writes a UTF-8 CSV file in place, and flushes it after every call.

    With `append`, the file must already have `header`.
    """

    def __init__(self, path: str | Path, header: Sequence[str], append: bool = False) -> None:
        mode = "a" if append else "w"
        self._file = Path(path).open(mode, encoding="utf-8", newline="")  # noqa: SIM115
        self._writer = csv.writer(self._file, lineterminator="\n")
        if not append:
            self._writer.writerow(header)

    def write_rows(self, rows: Sequence[Sequence[object]]) -> None:
        self._writer.writerows(rows)
        self._file.flush()

    def close(self) -> None:
        self._file.close()

    def __enter__(self: TableWriterT) -> TableWriterT:
        return self

    def __exit__(self, *exception_info: object) -> None:
        self.close()


def escape_cell(text: str) -> str:
    """Return `text` on one line, quoted if a spreadsheet would evaluate it as a formula."""
    text = " ".join(text.splitlines())
    return "'" + text if text.startswith(_FORMULA_PREFIXES) else text


def format_stamp(stamp: int) -> str:
    """Format a stamp in nanoseconds as seconds, without rounding."""
    return f"{Decimal(stamp).scaleb(-9):.9f}"
