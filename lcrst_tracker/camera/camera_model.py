"""Projection between pixels and the optical frame, which is x right, y down, z forward."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

from .distortion import DistortionModel

Vector3 = tuple[float, float, float]

_MAX_PROJECTED_TANGENT = 10.0  # of the angle between a point and the optical axis
_MIN_PROJECTED_DEPTH = 1e-9  # meters; prevents a division by zero at the origin


@dataclass(frozen=True)
class CameraModel:
    """The intrinsics of one image stream: a pinhole camera with optional lens distortion.

    Pixel coordinates are those of `Box`: integers are on pixel edges, so the center of the top-left
    pixel is (0.5, 0.5) and the center of the image is (width / 2, height / 2). OpenCV and
    `sensor_msgs/CameraInfo` put integers on pixel centers, so add 0.5 to their cx and cy:

        CameraModel(640, 480, fx=k[0, 0], fy=k[1, 1], cx=k[0, 2] + 0.5, cy=k[1, 2] + 0.5)

    Attributes:
        width, height: the image size in pixels.
        fx, fy: the focal lengths in pixels.
        cx, cy: the principal point in pixels.
        distortion: from `DistortionModel.from_coefficients`; None for rectified images.
        stereo_offset: for the second camera of a rectified stereo pair, its (x, y) position in the
            pair's optical frame, in meters. It is added to target positions. The two projection
            methods do not apply it.
    """

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    distortion: DistortionModel | None = None
    stereo_offset: tuple[float, float] = (0.0, 0.0)

    @classmethod
    def from_fov(cls, width: int, height: int, horizontal_fov: float) -> CameraModel:
        """Create an undistorted, centered camera with square pixels. The angle is in radians."""
        focal_length = width / 2 / math.tan(horizontal_fov / 2)
        return cls(width, height, fx=focal_length, fy=focal_length, cx=width / 2, cy=height / 2)

    def crop_to_roi(self, x: int, y: int, width: int, height: int) -> CameraModel:
        """Return the model for images that are cropped to this region, in pixels."""
        return replace(self, width=width, height=height, cx=self.cx - x, cy=self.cy - y)

    def apply_binning(self, binning_x: int, binning_y: int) -> CameraModel:
        """Return the model for images that are downsampled by these factors."""
        return CameraModel(
            width=self.width // binning_x,
            height=self.height // binning_y,
            fx=self.fx / binning_x,
            fy=self.fy / binning_y,
            cx=self.cx / binning_x,
            cy=self.cy / binning_y,
            distortion=self.distortion,
            stereo_offset=self.stereo_offset,
        )

    def unproject_pixel(self, u: float, v: float) -> tuple[float, float]:
        """Return the (x, y) at which the ray through the pixel (u, v) meets the plane z = 1.

        Raises:
            ProjectionError: if the distortion model cannot be inverted at this pixel.
        """
        x, y = (u - self.cx) / self.fx, (v - self.cy) / self.fy
        if self.distortion is None:
            return x, y
        undistorted_point = self.distortion.undistort(complex(x, y))
        return undistorted_point.real, undistorted_point.imag

    def project_point(
        self, point: Iterable[float], apply_distortion: bool = True
    ) -> tuple[float, float]:
        """Return the pixel (u, v) of a `point` (x, y, z) in the optical frame.

        A point beside or behind the camera is projected far outside the image, on its own side.
        """
        x, y, z = point
        depth = max(z, math.hypot(x, y) / _MAX_PROJECTED_TANGENT, _MIN_PROJECTED_DEPTH)
        normalized_point = complex(x, y) / depth
        if apply_distortion and self.distortion is not None:
            normalized_point = self.distortion.distort(normalized_point)
        return self.cx + self.fx * normalized_point.real, self.cy + self.fy * normalized_point.imag
