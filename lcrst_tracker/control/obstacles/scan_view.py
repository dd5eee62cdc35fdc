"""The obstacles and the free space in a planar laser scan."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ...camera.rigid_transform import RigidTransform
from .sensor_view import FREE_SPACE_TOLERANCE, MAX_OBSTACLE_RANGE, ObstaclePoints, SensorView

_MIN_RANGE_MARGIN = 0.05  # meters beyond `range_min`, from which an object surely has a return
_FULL_CIRCLE_TOLERANCE = 2  # beams


class PlanarScan(NamedTuple):
    """The contents of a `LaserScan`, in radians and meters."""

    ranges: np.ndarray  # (N,)
    angle_min: float
    angle_increment: float  # negative for a clockwise scanner
    range_min: float
    range_max: float


class ScanView(SensorView):
    """Interprets `scan` by REP 117. `mount` is the scanner's pose in the base's frame.

    Drivers report a beam without a return as inf, NaN, 0 or a value above `range_max`, and many
    report an object that is too near in the same way.
    """

    def __init__(self, scan: PlanarScan, mount: RigidTransform) -> None:
        self._scan = scan
        (xx, xy, _), (yx, yy, _), _ = mount.rotation.tolist()
        self._x_axis, self._y_axis = complex(xx, yx), complex(xy, yy)
        x, y, z = mount.translation.tolist()
        self._origin = complex(x, y)
        beam_count, beam_angle = len(scan.ranges), abs(scan.angle_increment)
        self._is_full_circle = (beam_count + _FULL_CIRCLE_TOLERANCE) * beam_angle >= math.tau

        ranges = scan.ranges.astype(float)
        has_return = (ranges > 0) & (ranges >= scan.range_min) & (ranges < scan.range_max)
        is_too_near = (ranges == -np.inf) | ((ranges > 0) & (ranges < scan.range_min))
        # REP 117 makes -inf a detection. A finite value below `range_min` is only discarded.
        ranges[ranges == -np.inf] = scan.range_min
        is_obstacle = (has_return | (scan.ranges == -np.inf)) & (ranges < MAX_OBSTACLE_RANGE)
        (indices,) = is_obstacle.nonzero()
        angles = scan.angle_min + scan.angle_increment * indices
        directions = np.cos(angles) * self._x_axis + np.sin(angles) * self._y_axis
        positions = self._origin + ranges[indices] * directions

        self._has_return = has_return
        free_ranges = np.where(has_return, ranges, np.where(is_too_near, 0.0, scan.range_max))
        self._free_ranges = free_ranges.copy()  # the minimum of each beam and its neighbors
        np.minimum(self._free_ranges[1:], free_ranges[:-1], out=self._free_ranges[1:])
        np.minimum(self._free_ranges[:-1], free_ranges[1:], out=self._free_ranges[:-1])
        super().__init__(
            ObstaclePoints(positions, np.full(len(positions), z)), self._find_problem()
        )

    def is_in_view(self, points: ObstaclePoints, margin: np.ndarray | float) -> np.ndarray:
        is_in_sector, _, distances = self._project_points(points.positions, margin)
        return is_in_sector & (distances > self._scan.range_min + _MIN_RANGE_MARGIN + margin)

    def is_free(self, points: ObstaclePoints, margin: np.ndarray | float) -> np.ndarray:
        is_in_sector, beams, distances = self._project_points(points.positions, margin)
        is_measurable = distances > self._scan.range_min + _MIN_RANGE_MARGIN + margin
        is_conclusive = is_measurable | self._has_return[beams]
        is_passed = self._free_ranges[beams] > distances + FREE_SPACE_TOLERANCE
        return is_in_sector & is_conclusive & is_passed

    def _project_points(
        self, positions: np.ndarray, margin: np.ndarray | float
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return for each position whether a beam points at it, that beam, and its distance."""
        scan, offsets = self._scan, positions - self._origin
        x, y = (offsets * self._x_axis.conjugate()).real, (offsets * self._y_axis.conjugate()).real
        beam_angle, beam_count = abs(scan.angle_increment), len(scan.ranges)
        # From the outer edge of the first beam, in the scanner's direction of rotation.
        angles = (np.arctan2(y, x) - scan.angle_min) * math.copysign(1, scan.angle_increment)
        angles = (angles + beam_angle / 2) % math.tau
        is_in_sector = (angles >= margin) & (angles < beam_count * beam_angle - margin)
        beams = np.minimum((angles / beam_angle).astype(np.intp), beam_count - 1)
        return is_in_sector | self._is_full_circle, beams, np.abs(offsets)

    def _find_problem(self) -> str:
        if not self._is_full_circle:
            (covers_path,), _, _ = self._project_points(np.array([self._origin + 1]), 0.0)
            if not covers_path:
                return "the scan does not cover the direction of travel"
        if not (self._has_return.any() or (self._scan.ranges >= self._scan.range_max).any()):
            return "no beam has a valid range; the scanner may be covered"
        return ""
