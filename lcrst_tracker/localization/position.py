"""A target's 3D position, orientation, size and covariance, from its box and range."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial.transform import Rotation

from ..camera.camera_model import CameraModel, Vector3
from ..camera.rigid_transform import Quaternion, RigidTransform, quaternion_from_yaw
from ..core.box import Box
from .range import Range

# The standard deviation of a tracked box's center, as a fraction of its width or height.
CENTER_STD = 0.12
TRUNCATED_CENTER_STD = 0.5  # along an axis on which the image border may truncate the target

_UNIFORM_ANGLE_VARIANCE = math.pi**2 / 3
_OPTICAL_FROM_BODY = Rotation.from_quat((0.5, -0.5, 0.5, 0.5))  # REP 103


def compute_bearing(camera: CameraModel, box: Box) -> Vector3:
    """Return the unit ray through the center of `box`, in the optical frame.

    Raises:
        ProjectionError: if the center is outside the distortion model's field of view.
    """
    x, y = camera.unproject_pixel(*box.center)
    length = math.hypot(x, y, 1.0)
    return x / length, y / length, 1 / length


@dataclass(frozen=True, eq=False)
class PositionMeasurement:
    """The point on the target's visible surface at the center of its box.

    The position, orientation and covariances are in the fixed frame if there is a `camera_pose`,
    and otherwise in the optical frame. `bearing` and `range` are always in the optical frame.
    """

    camera: CameraModel
    box: Box
    bearing: Vector3  # from `compute_bearing`
    range: Range
    camera_pose: RigidTransform | None = None  # of the optical frame, in the fixed frame

    @property
    def position(self) -> Vector3:
        """(x, y, z) in meters."""
        if self.camera_pose is None:
            return self.optical_position
        x, y, z = self.camera_pose.transform_point(self.optical_position).tolist()
        return x, y, z

    @property
    def optical_position(self) -> Vector3:
        """(x, y, z) in meters, in the optical frame even if there is a `camera_pose`."""
        bearing_x, bearing_y, bearing_z = self.bearing
        offset_x, offset_y = self.camera.stereo_offset
        z = self.range.z
        return offset_x + bearing_x / bearing_z * z, offset_y + bearing_y / bearing_z * z, z

    @property
    def distance(self) -> float:
        """Meters from the camera, along the bearing."""
        _, _, bearing_z = self.bearing
        return self.range.z / bearing_z

    @property
    def up_direction(self) -> Vector3:
        """The unit vector that points up. Without a `camera_pose`, the camera is assumed level."""
        return (0.0, -1.0, 0.0) if self.camera_pose is None else (0.0, 0.0, 1.0)

    @cached_property  # several messages need it, and a `Rotation` takes tens of microseconds
    def orientation(self) -> Quaternion:
        """The quaternion (x, y, z, w) of a body frame that faces away from the camera, z up."""
        if self.camera_pose is not None:
            direction_x, direction_y, _ = self.camera_pose.rotation @ self.bearing
            return quaternion_from_yaw(math.atan2(direction_y, direction_x))
        right, _, forward = self.bearing
        yaw_rotation = Rotation.from_rotvec((0.0, 0.0, math.atan2(-right, forward)))
        x, y, z, w = (_OPTICAL_FROM_BODY * yaw_rotation).as_quat().tolist()
        return x, y, z, w

    @property
    def is_truncated(self) -> bool:
        """Whether the image border may truncate the target."""
        return any(self.box.get_truncated_axes(self.camera.width, self.camera.height))

    def compute_size(self) -> tuple[float, float]:
        """Return the width and height in meters, from the magnification at the box's center."""
        center_u, center_v = self.box.center
        bearing_x, bearing_y, bearing_z = self.bearing
        next_column_x, _ = self.camera.unproject_pixel(center_u + 1, center_v)
        _, next_row_y = self.camera.unproject_pixel(center_u, center_v + 1)
        pixel_width = next_column_x - bearing_x / bearing_z
        pixel_height = next_row_y - bearing_y / bearing_z
        z = self.range.z
        return pixel_width * self.box.width * z, pixel_height * self.box.height * z

    def compute_position_covariance(self) -> np.ndarray:
        """Return the (3, 3) covariance in m^2. The range's error lies along the bearing."""
        _, _, bearing_z = self.bearing
        range_error = np.array(self.bearing) * (self.range.sigma / bearing_z)
        covariance = np.outer(range_error, range_error)
        truncated_axes = self.box.get_truncated_axes(self.camera.width, self.camera.height)
        for axis, extent in enumerate(self.compute_size()):
            center_std = TRUNCATED_CENTER_STD if truncated_axes[axis] else CENTER_STD
            covariance[axis, axis] += (center_std * extent) ** 2
        if self.camera_pose is None:
            return covariance
        rotation = self.camera_pose.rotation
        return rotation @ covariance @ rotation.T

    def compute_pose_covariance(self) -> list[float]:
        """Return the `covariance` field of a `geometry_msgs/PoseWithCovariance`."""
        return make_pose_covariance(self.compute_position_covariance())


def make_pose_covariance(linear_covariance: np.ndarray) -> list[float]:
    """Extend a (3, 3) covariance to a row-major 6 x 6 one.

    Angles are not measured, so they have the variance of a uniformly distributed angle.
    """
    covariance = np.eye(6) * _UNIFORM_ANGLE_VARIANCE
    covariance[:3, :3] = linear_covariance
    return covariance.ravel().tolist()
