"""The content of one ground-truth file."""

from __future__ import annotations

import enum
from dataclasses import dataclass, field
from pathlib import Path

from ...core.box import Box

# In both mappings, None marks an absent target, and a missing entry means unlabeled.
TargetTruth = dict[int, Box | None]  # of one target, by key
FrameTruth = dict[str, Box | None]  # of one frame, by target id


class KeyType(enum.Enum):
    """What identifies the frame that a row of a table refers to."""

    ROW = "row"  # the row's own number, from 1
    FRAME = "frame"  # a frame number, from 1
    STAMP = "stamp"  # a stamp in nanoseconds


@dataclass
class GroundTruth:
    """The boxes are zero-based, whatever the file's `pixel_origin`."""

    path: Path
    key_type: KeyType
    pixel_origin: float  # the coordinate of the first pixel in the file
    row_count: int
    boxes_by_target: dict[str, TargetTruth] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    ends_with_last_annotation: bool = False  # each target is stopped after its last entry
