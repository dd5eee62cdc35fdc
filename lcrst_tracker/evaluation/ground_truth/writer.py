"""Writes the sparse ground-truth files of `lcrst label`."""

from __future__ import annotations

from pathlib import Path

from ...core.box import Box
from ...core.errors import InputError
from ...io.recordings.outputs import replace_atomically
from ...io.recordings.table import Table, TableWriter, escape_cell
from .annotation_formats import read_csv

_COLUMN_NAMES = ("frame", "id", "x", "y", "width", "height")


class GroundTruthWriter(TableWriter):
    """A CSV file of zero-based boxes, keyed by frame numbers that count from 1."""

    def __init__(self, path: str | Path, append: bool = False) -> None:
        super().__init__(path, _COLUMN_NAMES, append)

    def __enter__(self) -> GroundTruthWriter:
        return self

    def write_box(self, frame_number: int, target_id: str, box: Box | None) -> None:
        """Write and flush one row. `box` is None if the target is absent."""
        cells = ["NaN"] * 4 if box is None else [f"{value:.2f}" for value in box]
        self.write_rows([(frame_number, escape_cell(target_id), *cells)])


def prepare_for_append(path: Path) -> set[tuple[int, str]]:
    """Rewrite a file in `GroundTruthWriter`'s dialect, which a spreadsheet may have changed.

    Returns:
        The frame number and target id of each existing row.
    """
    table = Table(path)
    if sorted(table.header) != sorted(_COLUMN_NAMES):
        raise InputError(f"cannot append to {path}: its columns are not {','.join(_COLUMN_NAMES)}")
    truth = read_csv(table)
    if truth.warnings:
        raise InputError(f"{truth.warnings[0]}; correct the file before appending")
    boxes = {
        (frame_number, target_id): box
        for target_id, target_boxes in truth.boxes_by_target.items()
        for frame_number, box in target_boxes.items()
    }
    with replace_atomically(path) as temporary_path, GroundTruthWriter(temporary_path) as writer:
        for frame_number, target_id in sorted(boxes, key=lambda key: key[0]):
            writer.write_box(frame_number, target_id, boxes[frame_number, target_id])
    return set(boxes)
