"""The affine state of a target, a candidate or a particle."""

from __future__ import annotations

import math
from typing import NamedTuple

from ..core.box import Box
from ..core.limits import MIN_BOX_SIDE

_MAX_SIDE_FACTOR = 1.2  # times the longer side of the image


class AffineBox(NamedTuple):
    """A box that may be rotated and sheared. Lengths are in pixels."""

    x: float  # of the center
    y: float
    width: float
    height: float
    angle: float = 0.0  # radians, clockwise in the image
    skew: float = 0.0

    @classmethod
    def from_box(cls, box: Box) -> AffineBox:
        return cls(*box.center, box.width, box.height)

    @property
    def size(self) -> float:
        """The square root of the area."""
        return math.sqrt(self.width * self.height)

    @property
    def box(self) -> Box:
        """The axis-aligned bounds of the inscribed ellipse, as few objects fill their corners."""
        if not (self.angle or self.skew):
            return Box.from_center(self.x, self.y, self.width, self.height)
        x_row, y_row = self.axes
        return Box.from_center(self.x, self.y, math.hypot(*x_row), math.hypot(*y_row))

    @property
    def axes(self) -> tuple[tuple[float, float], tuple[float, float]]:
        """The 2 x 2 matrix, by rows, that maps an offset in widths and heights to pixels."""
        cos, sin = math.cos(self.angle), math.sin(self.angle)
        return (
            (cos * self.width, (cos * self.skew - sin) * self.height),
            (sin * self.width, (sin * self.skew + cos) * self.height),
        )

    def perturb(
        self,
        offset_x: float = 0.0,
        offset_y: float = 0.0,
        log_scale: float = 0.0,
        log_aspect: float = 0.0,
        angle: float = 0.0,
        skew: float = 0.0,
    ) -> AffineBox:
        """Return the box after an increment of each degree of freedom.

        Args:
            offset_x, offset_y: translation along the box's own axes, in widths and heights.
            log_scale: added to the logarithms of both the width and the height.
            log_aspect: added to the logarithm of the width, and subtracted from the height's.
            angle, skew: added to the fields of the same names.
        """
        (m00, m01), (m10, m11) = self.axes
        return AffineBox(
            self.x + m00 * offset_x + m01 * offset_y,
            self.y + m10 * offset_x + m11 * offset_y,
            self.width * math.exp(log_scale + log_aspect),
            self.height * math.exp(log_scale - log_aspect),
            self.angle + angle,
            self.skew + skew,
        )

    def get_offset_to(self, other: AffineBox) -> tuple[float, float]:
        """Return the `offset_x` and `offset_y` with which `perturb` reaches `other`'s center."""
        (m00, m01), (m10, m11) = self.axes
        dx, dy = other.x - self.x, other.y - self.y
        determinant = self.width * self.height
        return (m11 * dx - m01 * dy) / determinant, (m00 * dy - m10 * dx) / determinant

    def get_distance_to(self, other: AffineBox) -> float:
        """Return the distance between the centers, in pixels."""
        return math.hypot(other.x - self.x, other.y - self.y)

    def with_center(self, x: float, y: float) -> AffineBox:
        return AffineBox(x, y, self.width, self.height, self.angle, self.skew)

    def interpolate_size(self, other: AffineBox, gain: float = 1.0) -> AffineBox:
        """Interpolate the width and height geometrically; a `gain` of 1 gives those of `other`."""
        width = self.width * (other.width / self.width) ** gain
        height = self.height * (other.height / self.height) ** gain
        return AffineBox(self.x, self.y, width, height, self.angle, self.skew)

    def interpolate_to(self, box: Box, center_gain: float, size_gain: float) -> AffineBox:
        """Move toward an axis-aligned `box`, keeping the angle. A gain of 1 reaches it."""
        target_x, target_y = box.center
        bounds = self.box
        log_width_ratio = math.log(box.width / bounds.width)
        log_height_ratio = math.log(box.height / bounds.height)
        log_aspect = (log_width_ratio - log_height_ratio) / 2 * math.cos(2 * self.angle)
        translated = self.with_center(
            self.x + center_gain * (target_x - self.x), self.y + center_gain * (target_y - self.y)
        )
        return translated.perturb(
            log_scale=size_gain * (log_width_ratio + log_height_ratio) / 2,
            log_aspect=size_gain * log_aspect,
        )

    def clamp_to_image(self, image_width: int, image_height: int) -> AffineBox:
        """Clamp the center to the image, and each side so that it neither vanishes nor diverges."""
        max_side = _MAX_SIDE_FACTOR * max(image_width, image_height)
        return AffineBox(
            min(max(self.x, 0.0), image_width),
            min(max(self.y, 0.0), image_height),
            min(max(self.width, MIN_BOX_SIDE), max_side),
            min(max(self.height, MIN_BOX_SIDE), max_side),
            self.angle,
            self.skew,
        )
