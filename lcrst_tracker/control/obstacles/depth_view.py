"""The obstacles and the free space in a depth grid."""

from __future__ import annotations

import cv2
import numpy as np

from ...camera.depth_grid import DepthGrid
from ...camera.rigid_transform import RigidTransform
from .floor import FloorEstimator, level_mount
from .sensor_view import (
    FREE_SPACE_TOLERANCE,
    MAX_OBSTACLE_RANGE,
    ObstaclePoints,
    SensorView,
    find_first_in_each_cell,
)

# A point is an obstacle from this height in meters, plus this fraction of its depth.
_MIN_HEIGHT, _MIN_HEIGHT_RATIO = 0.04, 0.015
_OVERHEAD_CLEARANCE = 0.05  # meters
_MIN_MEASURED_FRACTION = 0.1  # of the blocks in the middle third of the columns
_MAX_TOO_NEAR_FRACTION = 0.05  # of the same blocks
_RELIABLE_DEPTH = 0.6  # meters; at least the minimum range of most depth cameras
_MIN_VIEW_DEPTH = 0.8  # meters; leaves room for a base that stops late
_ANCHOR_RADIUS = 0.25  # meters; about as far as a foot extends from its leg
_ANCHOR_CELL_SIZE = 0.1  # meters; there is one candidate in each cell
_ANCHOR_DISTANCE_WEIGHT = 0.5  # relative to the difference from the camera's height
_FAR_DEPTH = 1000.0  # meters; replaces infinity, to keep the arithmetic finite
_MIN_PROJECTED_DEPTH = 0.01  # meters
_NEIGHBORHOOD = np.ones((3, 3), np.uint8)


class DepthView(SensorView):
    """Removes the floor, and everything above the robot, from `grid`.

    Args:
        mount: the camera's pose in the base's frame.
        is_camera_in_tf: False if `mount` is only an assumption.
        floor_estimator: is updated with `grid`.
        robot_height: meters. The robot is also at least as high as its camera.
    """

    def __init__(
        self,
        grid: DepthGrid,
        mount: RigidTransform,
        is_camera_in_tf: bool,
        floor_estimator: FloorEstimator,
        robot_height: float,
    ) -> None:
        rays = np.ones((*grid.depths.shape, 3))
        rays[..., 0], rays[..., 1] = grid.ray_x, grid.ray_y[:, None]
        floor = floor_estimator.update_plane(rays, grid.depths, mount, is_camera_in_tf)
        self._grid = grid
        self._mount = level_mount(mount, floor) if floor else mount
        camera_x, camera_y, self._camera_z = mount.translation.tolist()
        self._camera_position = complex(camera_x, camera_y)

        is_measured = grid.depths > 0
        depths = np.where(is_measured, np.minimum(grid.depths, _FAR_DEPTH), 0).ravel()
        x, y, z = (self._mount.rotation @ rays.reshape(-1, 3).T) * depths
        if floor:
            camera_height = float(floor.normal @ mount.translation) + floor.offset
            is_floor = z < _MIN_HEIGHT - camera_height + _MIN_HEIGHT_RATIO * depths
        else:
            camera_height, is_floor = 0.0, np.zeros(len(z), bool)
        (indices,) = ((depths > 0) & (depths < MAX_OBSTACLE_RANGE) & ~is_floor).nonzero()
        # On an approach, the points nearest to the camera's height stay in view longest.
        indices = indices[np.abs(z[indices]).argsort()]
        self._surfaces = ObstaclePoints(
            x[indices] + 1j * y[indices] + self._camera_position, z[indices] + self._camera_z
        )
        max_z = self._camera_z + max(robot_height - camera_height, 0.0) + _OVERHEAD_CLEARANCE
        super().__init__(self._surfaces.select(self._surfaces.z < max_z), self._find_problem())

        depths[is_floor] = _FAR_DEPTH
        self._free_depths, self._is_gap = _find_free_space(grid, depths.reshape(grid.depths.shape))

    def is_in_view(self, points: ObstaclePoints, margin: np.ndarray | float) -> np.ndarray:
        is_in_view, _, depths = self._project_points(points, margin)
        return is_in_view & (depths > _MIN_VIEW_DEPTH + margin)

    def is_free(self, points: ObstaclePoints, margin: np.ndarray | float) -> np.ndarray:
        is_in_view, block_indices, depths = self._project_points(points, margin)
        free_depths = self._free_depths.take(block_indices, mode="clip")
        is_gap = self._is_gap.take(block_indices, mode="clip")
        is_conclusive = ~is_gap | (depths > _RELIABLE_DEPTH + margin)
        return is_in_view & is_conclusive & (free_depths > depths + FREE_SPACE_TOLERANCE)

    def find_anchors(self, points: ObstaclePoints) -> ObstaclePoints:
        indices = find_first_in_each_cell(self._surfaces.positions, _ANCHOR_CELL_SIZE)
        candidates = self._surfaces.select(indices)
        offsets = points.positions[:, None] - candidates.positions
        distances = np.sqrt(offsets.real**2 + offsets.imag**2)
        costs = np.abs(candidates.z - self._camera_z) + _ANCHOR_DISTANCE_WEIGHT * distances
        costs[distances > _ANCHOR_RADIUS] = np.inf
        return candidates.select(costs.argmin(axis=1))

    def _project_points(
        self, points: ObstaclePoints, margin: np.ndarray | float
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return for each point whether it is in view, its block's flat index, and its depth."""
        offsets = points.positions - self._camera_position
        body_points = np.array([offsets.real, offsets.imag, points.z - self._camera_z])
        optical_points = self._mount.rotation.T @ body_points.reshape(3, -1)
        x, y, z = optical_points.reshape(body_points.shape)
        depths = np.maximum(z, _MIN_PROJECTED_DEPTH)
        ray_x, ray_y = self._grid.ray_x, self._grid.ray_y
        block_width, block_height = float(ray_x[1] - ray_x[0]), float(ray_y[1] - ray_y[0])
        columns = x / depths / block_width + (0.5 - float(ray_x[0]) / block_width)
        rows = y / depths / block_height + (0.5 - float(ray_y[0]) / block_height)
        half_width = len(ray_x) / 2
        # An approach moves no point of a level or downward camera's top row out of the image.
        is_in_view = (
            (z > _MIN_PROJECTED_DEPTH)
            & (np.abs(columns - half_width) < half_width - margin / block_width)
            & (rows > 0)
            & (rows < len(ray_y) - margin / block_height)
        )
        return is_in_view, rows.astype(np.intp) * len(ray_x) + columns.astype(np.intp), z

    def _find_problem(self) -> str:
        depths, ray_x = self._grid.depths, self._grid.ray_x
        forward_x, _, forward_z = self._mount.rotation[0]
        if not ray_x[0] * forward_z < forward_x < ray_x[-1] * forward_z:
            return "the camera does not face the direction of travel"
        middle = depths[:, len(ray_x) // 3 : len(ray_x) - len(ray_x) // 3]
        if np.count_nonzero(middle < 0) > _MAX_TOO_NEAR_FRACTION * middle.size:
            return "something is nearer than the camera's minimum range"
        measured_fraction = np.count_nonzero(middle > 0) / middle.size
        if measured_fraction < _MIN_MEASURED_FRACTION:
            return (
                f"only {measured_fraction:.0%} of the image's middle has a depth; the lens may be "
                "covered, or something is nearer than the camera's minimum range"
            )
        return ""


def _find_free_space(grid: DepthGrid, depths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the depth (H, W) up to which each block and its neighbors are free, and the gaps.

    A gap is a block at or beside a missing measurement. That is either background beyond the
    sensor's range or an object that is too near, so it shows nothing about near points. It shows
    nothing at all without a measurement below it, as at a sensor's invalid border.
    """
    is_missing = np.isnan(grid.depths)
    depths = depths.astype(np.float32)
    depths[is_missing] = _FAR_DEPTH
    free_depths = cv2.erode(depths, _NEIGHBORHOOD)
    free_depths[np.logical_and.accumulate(is_missing[::-1])[::-1]] = 0
    return free_depths, cv2.dilate(is_missing.view(np.uint8), _NEIGHBORHOOD).view(bool)
