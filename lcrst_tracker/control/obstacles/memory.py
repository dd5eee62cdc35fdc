"""The obstacles that one sensor has seen, each kept until that sensor sees its space free."""

from __future__ import annotations

import numpy as np

from .odometry import PlanarPose
from .sensor_view import MAX_OBSTACLE_RANGE, ObstaclePoints, SensorView, find_first_in_each_cell

CELL_SIZE = 0.03  # meters; one point is kept in each cell
# Motion makes a remembered position uncertain, so that an object just outside the view may seem
# to be inside it and absent. The view's edge clears nothing within a margin that grows with motion.
MAX_VIEW_MARGIN = 0.07  # radians
_VIEW_MARGIN_PER_MOTION = 0.5  # radians per meter or radian
_BODY_TOLERANCE = 0.02  # meters beyond `robot_radius` in which a point is part of the robot
# Points are kept within this radius, and further ahead within this distance of the x axis.
_MEMORY_RADIUS, _CORRIDOR_HALF_WIDTH = 2.0, 1.2  # meters


class ObstacleMemory:
    """Points in the local frame of `BaseMotionEstimator`.

    Each point has an anchor: a nearby point of the same object that stays in view longer, as a leg
    does for a foot. The point is cleared when the sensor sees through either of them.
    """

    def __init__(self) -> None:
        # Row 0 has the points, and row 1 their anchors.
        self._entries = ObstaclePoints(np.zeros((2, 0), complex), np.zeros((2, 0)))
        self._creation_motions = np.zeros(0)  # `_total_motion` when each point was added
        self._total_motion = 0.0  # meters or radians
        self._pose = PlanarPose()

    @property
    def positions(self) -> np.ndarray:
        return self._entries.positions[0]

    @property
    def anchors(self) -> ObstaclePoints:
        return ObstaclePoints(self._entries.positions[1], self._entries.z[1])

    def add_view(self, view: SensorView, pose: PlanarPose, robot_radius: float) -> None:
        """Update the points from a `view` that was captured with the base at `pose`."""
        self._total_motion += pose.compute_difference(self._pose)
        self._pose = pose
        if len(self.positions):
            self._clear_points(view, pose)
        positions = view.obstacles.positions
        if len(positions):
            is_outside_body = np.abs(positions) > robot_radius + _BODY_TOLERANCE
            points = view.obstacles.select(is_outside_body & _is_relevant(positions))
            self._add_points(points, view, pose)

    def _clear_points(self, view: SensorView, pose: PlanarPose) -> None:
        entries = ObstaclePoints(pose.to_child(self._entries.positions), self._entries.z)
        motions = self._total_motion - self._creation_motions
        margins = np.minimum(_VIEW_MARGIN_PER_MOTION * motions, MAX_VIEW_MARGIN)
        is_point_free, is_anchor_free = view.is_free(entries, margins)
        is_kept = _is_relevant(entries.positions[0]) & ~(is_point_free | is_anchor_free)
        self._entries = ObstaclePoints(*(rows.compress(is_kept, axis=1) for rows in self._entries))
        self._creation_motions = self._creation_motions[is_kept]

    def _add_points(self, points: ObstaclePoints, view: SensorView, pose: PlanarPose) -> None:
        # An old point keeps its cell, so that a crate does not get a passer-by as its anchor.
        old_count = len(self.positions)
        positions = np.concatenate([self.positions, pose.to_parent(points.positions)])
        indices = find_first_in_each_cell(positions, CELL_SIZE)
        points = points.select(indices[indices >= old_count] - old_count)
        if not len(points.z):
            return
        anchors = view.find_anchors(points)
        new_positions = pose.to_parent(np.array([points.positions, anchors.positions]))
        self._entries = ObstaclePoints(
            np.concatenate([self._entries.positions, new_positions], axis=1),
            np.concatenate([self._entries.z, [points.z, anchors.z]], axis=1),
        )
        new_motions = np.full(len(points.z), self._total_motion)
        self._creation_motions = np.concatenate([self._creation_motions, new_motions])


def _is_relevant(positions: np.ndarray) -> np.ndarray:
    """Return the mask of the `positions`, in the base's frame, that are worth remembering."""
    x, y = positions.real, positions.imag
    is_ahead = (x > 0) & (x < MAX_OBSTACLE_RANGE) & (np.abs(y) < _CORRIDOR_HALF_WIDTH)
    return is_ahead | (x * x + y * y < _MEMORY_RADIUS**2)
