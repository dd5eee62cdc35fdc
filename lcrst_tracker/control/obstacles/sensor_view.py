"""What one depth image or one scan shows of the space around the base."""

from __future__ import annotations

import abc
from typing import NamedTuple

import numpy as np

MAX_OBSTACLE_RANGE = 4.0  # meters; anything further is ignored
FREE_SPACE_TOLERANCE = 0.06  # meters by which a ray must pass a point to show that it is free
_CELL_KEY_STRIDE = 2**32


class ObstaclePoints(NamedTuple):
    """Points in 3D. The two arrays have the same shape."""

    positions: np.ndarray  # complex, on the floor
    z: np.ndarray  # meters above the base's origin

    def select(self, index: np.ndarray) -> ObstaclePoints:
        """Return the points at a mask or at indices."""
        return ObstaclePoints(self.positions[index], self.z[index])


def find_first_in_each_cell(positions: np.ndarray, cell_size: float) -> np.ndarray:
    """Return the index of the first of `positions` (N,) in each square of `cell_size` meters."""
    cells = np.floor(positions.view(float) / cell_size).astype(np.int64)
    _, indices = np.unique(cells[::2] * _CELL_KEY_STRIDE + cells[1::2], return_index=True)
    return indices


class SensorView(abc.ABC):
    """One measurement. All points are in the base's frame at the time of its capture.

    Attributes:
        obstacles: (N,) points that the robot could hit, the preferred ones to remember first.
        problem: why the measurement cannot show that the path is clear; empty if it can.
    """

    def __init__(self, obstacles: ObstaclePoints, problem: str) -> None:
        self.obstacles = obstacles
        self.problem = problem

    @abc.abstractmethod
    def is_in_view(self, points: ObstaclePoints, margin: np.ndarray | float) -> np.ndarray:
        """Return the mask of the `points` at which the sensor would measure an object.

        Args:
            margin: radians from the edges of the field of view, and meters from its minimum range.
        """

    @abc.abstractmethod
    def is_free(self, points: ObstaclePoints, margin: np.ndarray | float) -> np.ndarray:
        """Return the mask of the `points` that the sensor sees through, with the same `margin`."""

    def find_anchors(self, points: ObstaclePoints) -> ObstaclePoints:
        """Return, for some of `obstacles`, the part of each object that stays in view longest."""
        return points
