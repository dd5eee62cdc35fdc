"""The range of a target, and the box size that all range estimators use."""

from __future__ import annotations

import enum
import math
from typing import NamedTuple

from ..camera.camera_model import CameraModel
from ..core.box import Box


class RangeSource(enum.Enum):
    """How a range was measured. The values are display text."""

    DEPTH = "depth"
    REAL_HEIGHT = "real_height"
    FLOOR = "the floor"
    SCALE_CHANGE = "the image's expansion"


class Range(NamedTuple):
    z: float  # meters along the optical axis
    sigma: float  # standard deviation of `z`, meters
    source: RangeSource

    @property
    def is_from_depth(self) -> bool:
        return self.source is RangeSource.DEPTH

    def __str__(self) -> str:
        return f"{self.z:.2f} m, from {self.source.value}"


class NormalizedBoxSize(NamedTuple):
    """The size of a box on the plane z = 1. Multiplied by a range, it is a size in meters."""

    width: float
    height: float
    truncated_x: bool  # the left or right image border may truncate the object
    truncated_y: bool  # the top or bottom border may

    @classmethod
    def from_box(cls, box: Box, camera: CameraModel) -> NormalizedBoxSize:
        """Unproject the midpoints of the sides of `box`. May raise `ProjectionError`."""
        center_u, center_v = box.center
        left, _ = camera.unproject_pixel(box.x, center_v)
        right, _ = camera.unproject_pixel(box.x + box.width, center_v)
        _, top = camera.unproject_pixel(center_u, box.y)
        _, bottom = camera.unproject_pixel(center_u, box.y + box.height)
        truncated_x, truncated_y = box.get_truncated_axes(camera.width, camera.height)
        return cls(right - left, bottom - top, truncated_x, truncated_y)

    @property
    def is_truncated(self) -> bool:
        return self.truncated_x or self.truncated_y

    def compute_log_scale(self, reference: NormalizedBoxSize) -> float:
        """Return the logarithm of this size relative to `reference`.

        It uses the height unless that is truncated, because the width changes as a target turns.
        """
        if self.truncated_y or reference.truncated_y:
            return math.log(self.width / reference.width)
        return math.log(self.height / reference.height)
