"""Axis-aligned bounding boxes."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from .errors import InputError
from .limits import MIN_BOX_SIDE

# A box on a truncated object can end before the image border, so truncation is assumed within this
# margin: a constant in pixels plus a fraction of the box's width or height.
_BORDER_MARGIN_PX = 2
_BORDER_MARGIN_FRACTION = 0.03
_MIN_UNION_AREA = 1e-30  # makes the IoU of two empty boxes 0


class Box(NamedTuple):
    """Zero-based pixel coordinates from the top-left corner, with integers on pixel edges."""

    x: float
    y: float
    width: float
    height: float

    @classmethod
    def from_center(cls, center_x: float, center_y: float, width: float, height: float) -> Box:
        """Create a box from its center and size, in pixels."""
        return cls(
            float(center_x - width / 2), float(center_y - height / 2), float(width), float(height)
        )

    @property
    def center(self) -> tuple[float, float]:
        return self.x + self.width / 2, self.y + self.height / 2

    @property
    def area(self) -> float:
        return self.width * self.height

    def intersection(self, other: Box) -> Box:
        """Return the region inside both boxes. Its area is 0 if they are disjoint."""
        return Box(*_intersect_boxes(self, other, min, max))

    def iou(self, other: Box) -> float:
        """Return the intersection over union, from 0 to 1."""
        return compute_iou(self, other)

    def apply_correction(self, estimated_box: Box, corrected_box: Box) -> Box:
        """Shift and scale this box as the earlier `estimated_box` is to become `corrected_box`."""
        scale_x, scale_y = self.width / estimated_box.width, self.height / estimated_box.height
        return Box(
            self.x + (corrected_box.x - estimated_box.x) * scale_x,
            self.y + (corrected_box.y - estimated_box.y) * scale_y,
            corrected_box.width * scale_x,
            corrected_box.height * scale_y,
        )

    def clip_to_image(self, image_width: float, image_height: float) -> Box:
        """Return the part of the box that is inside an image of this size."""
        return self.intersection(Box(0.0, 0.0, float(image_width), float(image_height)))

    def get_truncated_axes(self, image_width: float, image_height: float) -> tuple[bool, bool]:
        """Return whether the image border may truncate the object along x, and along y."""
        gap_x = min(self.x, image_width - self.x - self.width)
        gap_y = min(self.y, image_height - self.y - self.height)
        return (
            gap_x < _BORDER_MARGIN_PX + _BORDER_MARGIN_FRACTION * self.width,
            gap_y < _BORDER_MARGIN_PX + _BORDER_MARGIN_FRACTION * self.height,
        )


def compute_iou(
    first: Any,
    second: Any,
    minimum: Callable[[Any, Any], Any] = min,
    maximum: Callable[[Any, Any], Any] = max,
) -> Any:
    """Return the intersection over union of two boxes, or of two arrays of boxes.

    Args:
        first, second: (x, y, width, height). Each may be an array of shape (4, N).
        minimum, maximum: `np.minimum` and `np.maximum` for arrays. The defaults are for scalars,
            on which they are several times faster.
    """
    _, _, width, height = _intersect_boxes(first, second, minimum, maximum)
    intersection_area = width * height
    union_area = first[2] * first[3] + second[2] * second[3] - intersection_area
    return intersection_area / maximum(union_area, _MIN_UNION_AREA)


def validate_roi(values: Iterable[float], image_width: int, image_height: int) -> Box:
    """Return the ROI (x, y, width, height) clipped to the image.

    Raises:
        InputError: if it is malformed, or less than `MIN_BOX_SIDE` of it is inside the image.
    """
    try:
        box = Box(*(float(value) for value in values))
    except (TypeError, ValueError):
        raise InputError(f"a ROI is four numbers x, y, width, height, not {values!r}") from None
    description = "ROI " + ",".join(f"{value:g}" for value in box)
    if not all(math.isfinite(value) for value in box):
        raise InputError(f"{description} is not finite")
    if box.width <= 0 or box.height <= 0:
        raise InputError(f"{description} is empty: width and height must be positive")
    clipped_box = box.clip_to_image(image_width, image_height)
    if clipped_box.area == 0:
        raise InputError(f"{description} is outside the {image_width} x {image_height} image")
    if min(clipped_box.width, clipped_box.height) < MIN_BOX_SIDE - 1e-9:
        raise InputError(
            f"{description} is too small: at least {MIN_BOX_SIDE:g} x {MIN_BOX_SIDE:g} pixels "
            f"must be inside the {image_width} x {image_height} image"
        )
    return clipped_box


def _intersect_boxes(
    first: Any, second: Any, minimum: Callable[[Any, Any], Any], maximum: Callable[[Any, Any], Any]
) -> tuple[Any, Any, Any, Any]:
    first_x, first_y, first_width, first_height = first
    second_x, second_y, second_width, second_height = second
    left, top = maximum(first_x, second_x), maximum(first_y, second_y)
    right = minimum(first_x + first_width, second_x + second_width)
    bottom = minimum(first_y + first_height, second_y + second_height)
    return left, top, maximum(right - left, 0.0), maximum(bottom - top, 0.0)
