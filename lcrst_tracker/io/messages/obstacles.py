"""Conversion of the obstacle guard's inputs: the tracker's depth points, and laser scans."""

from __future__ import annotations

import array
import math
from typing import Any

import numpy as np

from ...camera.depth_grid import DepthGrid
from ...control.obstacles.scan_view import PlanarScan
from ...core.errors import InputError
from .header import MessageTypeLookup

# The rays give the direction of the blocks that have no point.
_FIELD_NAMES = ("x", "y", "z", "ray_x", "ray_y")
_FIELD_TYPE = np.dtype("<f4")
_POINT_STEP = len(_FIELD_NAMES) * _FIELD_TYPE.itemsize


def make_depth_points_msg(get_message_type: MessageTypeLookup) -> Any:
    """Create an empty `sensor_msgs/PointCloud2`, which `fill_depth_points_msg` can fill often."""
    field_type = get_message_type("sensor_msgs/msg/PointField")
    fields = [
        field_type(
            name=name, offset=index * _FIELD_TYPE.itemsize, datatype=field_type.FLOAT32, count=1
        )
        for index, name in enumerate(_FIELD_NAMES)
    ]
    return get_message_type("sensor_msgs/msg/PointCloud2")(fields=fields, point_step=_POINT_STEP)


def fill_depth_points_msg(message: Any, grid: DepthGrid) -> None:
    """Store `grid` in `message` as an organized cloud in the optical frame."""
    height, width = grid.depths.shape
    points = np.empty((height, width, len(_FIELD_NAMES)), _FIELD_TYPE)
    x, y, z, ray_x, ray_y = points.transpose(2, 0, 1)
    z[:], ray_x[:], ray_y[:] = grid.depths, grid.ray_x, grid.ray_y[:, None]
    with np.errstate(invalid="ignore"):  # an infinite depth on the optical axis
        x[:], y[:] = ray_x * z, ray_y * z
    message.height, message.width, message.row_step = height, width, width * _POINT_STEP
    message.data = array.array("B", points.tobytes())


def depth_grid_from_msg(message: Any) -> DepthGrid:
    """Invert `fill_depth_points_msg`. Raises `InputError` for any other cloud."""
    height, width = message.height, message.width
    field_names = tuple(field.name for field in message.fields)
    has_expected_size = len(message.data) == height * width * _POINT_STEP
    if field_names != _FIELD_NAMES or not has_expected_size or min(height, width) < 2:
        raise InputError(
            f"the cloud must be organized, with the float32 fields {', '.join(_FIELD_NAMES)}; "
            f"it is {width} x {height}, with {', '.join(field_names)}"
        )
    points = np.frombuffer(message.data, _FIELD_TYPE).reshape(height, width, -1)
    _, _, z, ray_x, ray_y = points.transpose(2, 0, 1)
    if not (ray_x[0, 0] < ray_x[0, 1] and ray_y[0, 0] < ray_y[1, 0]):
        raise InputError("the cloud's ray_x must increase along a row, and ray_y along a column")
    return DepthGrid(z.copy(), ray_x[0], ray_y[:, 0])


def scan_from_msg(message: Any) -> PlanarScan:
    """Convert a `sensor_msgs/LaserScan`. Raises `InputError` if its geometry is invalid."""
    scan = PlanarScan(
        ranges=np.asarray(message.ranges, np.float32),
        angle_min=message.angle_min,
        angle_increment=message.angle_increment,
        range_min=message.range_min,
        range_max=message.range_max,
    )
    has_angles = math.isfinite(scan.angle_min + scan.angle_increment) and scan.angle_increment != 0
    if not (len(scan.ranges) and has_angles and 0 <= scan.range_min < scan.range_max):
        raise InputError(
            f"the scan is invalid: {len(scan.ranges)} ranges, angle_min {scan.angle_min:g}, "
            f"angle_increment {scan.angle_increment:g}, range_min {scan.range_min:g}, "
            f"range_max {scan.range_max:g}"
        )
    return scan
