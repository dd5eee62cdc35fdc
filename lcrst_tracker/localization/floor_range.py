"""Range from the point at which the bottom of a box meets the floor."""

import math

from ..camera.camera_model import CameraModel
from ..camera.rigid_transform import RigidTransform
from ..core.box import Box
from .range import Range, RangeSource

BOTTOM_EDGE_STD = 0.06  # of a box's bottom edge, as a fraction of its height
PITCH_STD = 0.02  # of the camera's pitch, radians
MAX_RELATIVE_ERROR = 0.5


def estimate_floor_range(camera: CameraModel, box: Box, floor_pose: RigidTransform) -> Range | None:
    """Return the range of the center of `box`, for an upright target that stands on the floor.

    Args:
        floor_pose: the pose of the optical frame in a frame whose plane z = 0 is the floor.

    Returns:
        None if the ray through the box's bottom edge does not meet the floor, or meets it at so
        shallow an angle that the error exceeds `MAX_RELATIVE_ERROR`.

    Raises:
        ProjectionError: if the box is outside the distortion model's field of view.
    """
    center_u, center_v = box.center
    bottom_ray = (*camera.unproject_pixel(center_u, box.y + box.height), 1)
    center_ray = (*camera.unproject_pixel(center_u, center_v), 1)
    bottom_x, bottom_y, bottom_z = floor_pose.rotation @ bottom_ray
    center_x, center_y, _ = floor_pose.rotation @ center_ray
    _, _, camera_height = floor_pose.translation
    if camera_height <= 0 or bottom_z >= 0:
        return None

    depression_angle = math.atan2(-bottom_z, math.hypot(bottom_x, bottom_y))
    angle_std = math.hypot(PITCH_STD, BOTTOM_EDGE_STD * box.height / camera.fy)
    relative_error = angle_std / (math.sin(2 * depression_angle) / 2)
    if relative_error > MAX_RELATIVE_ERROR:
        return None
    ground_distance = camera_height / math.tan(depression_angle)
    z = ground_distance / math.hypot(center_x, center_y)
    return Range(z, z * relative_error, RangeSource.FLOOR)
