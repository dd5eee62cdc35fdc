"""The request to start one target. This module does not import NumPy."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, NamedTuple

from ..core.box import Box
from ..core.errors import InputError

if TYPE_CHECKING:
    from ..trackers.memory import Memory


class Roi(NamedTuple):
    box: Box
    id: str = ""  # empty: an id is assigned
    label: str = ""
    real_height: float = 0.0  # meters; 0 if unknown
    memory: Memory | None = None  # if set, `box` is ignored and this saved target is searched for

    @classmethod
    def from_memory(cls, memory: Memory, target_id: str = "") -> Roi:
        """Create the request to search for a saved target, with its label and height."""
        return cls(Box(0, 0, 0, 0), target_id, memory.label, memory.real_height, memory)


def parse_rois(text: str, real_height: float = 0.0) -> list[Roi]:
    """Parse "x,y,w,h; x,y,w,h", and give each ROI this `real_height` in meters."""
    fields = re.findall(r"[^\s,;\[\]]+", text)
    try:
        values = [float(field) for field in fields]
        boxes = [Box(*values[index : index + 4]) for index in range(0, len(values), 4)]
    except (TypeError, ValueError):
        raise InputError(f"initial_rois needs four numbers x,y,w,h per box, not {text!r}") from None
    return [Roi(box, real_height=real_height) for box in boxes]
