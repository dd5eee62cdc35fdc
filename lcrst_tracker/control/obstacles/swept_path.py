"""How far a circular footprint can travel along an arc, and from which speed it can stop there."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from .memory import CELL_SIZE

CLEARANCE = 0.15 + CELL_SIZE  # meters between the footprint and any obstacle
PASSAGE_CLEARANCE = 0.05  # meters; replaces `CLEARANCE` between obstacles on both sides
PASSAGE_SPEED = 0.3  # m/s
REACTION_TIME = 0.2  # seconds: one control period, and the base's delay until it brakes
_STOP_MARGIN = 0.04  # meters that remain of the free distance at rest
_MAX_PASSAGE_SLACK = 0.5  # meters by which a passage is at most wider than the robot
_MAX_PASSAGE_OFFSET = 0.5  # meters along the path between a passage's two sides
_MIN_CURVATURE = 1e-3  # 1/m; a straighter path is a line


class PathContacts(NamedTuple):
    """Where the footprint, enlarged by the clearance, first touches obstacles."""

    indices: np.ndarray  # (M,), of the obstacles that block the path
    distances: np.ndarray  # (M,), meters of travel until each contact; negative if in contact
    passage_distance: float  # meters until a passage that needs `PASSAGE_SPEED`, or inf

    @property
    def free_distance(self) -> float:
        return float(self.distances.min(initial=math.inf))

    @property
    def nearest_index(self) -> int:
        return int(self.indices[self.distances.argmin()])


def find_contacts(positions: np.ndarray, curvature: float, robot_radius: float) -> PathContacts:
    """Sweep the footprint forward from the origin, for at most half a turn.

    Args:
        positions: (N,) obstacles in the base's frame.
        curvature: 1/m, positive to the left.
        robot_radius: meters.
    """
    is_straight = abs(curvature) < _MIN_CURVATURE
    if is_straight:
        along, lateral = positions.real, positions.imag
    else:
        turn_radius = 1 / abs(curvature)
        # A right turn is mirrored, so the arc's center is at (0, turn_radius).
        x, inward = positions.real, turn_radius - math.copysign(1, curvature) * positions.imag
        along = turn_radius * np.arctan2(x, inward)
        lateral = turn_radius - np.sqrt(x * x + inward * inward)

    swept_radius = robot_radius + CLEARANCE
    (indices,) = ((np.abs(lateral) < swept_radius) & (along > 0)).nonzero()
    if not len(indices):
        return PathContacts(indices, np.zeros(0), math.inf)
    # The path length from the first contact to the nearest approach.
    lead = np.sqrt(swept_radius**2 - lateral[indices] ** 2)
    if not is_straight:
        center_distances = np.maximum(turn_radius - lateral[indices], 1e-9)
        half_chords = lead / (2 * np.sqrt(turn_radius * center_distances))
        lead = 2 * turn_radius * np.arcsin(np.minimum(half_chords, 1.0))
    distances = along[indices] - lead

    is_passage = _is_passage_side(along, lateral, indices, robot_radius)
    passage_distance = float(distances[is_passage].min(initial=math.inf))
    return PathContacts(indices[~is_passage], distances[~is_passage], passage_distance)


def compute_safe_speed(free_distance: float, passage_distance: float, deceleration: float) -> float:
    """Return the highest speed in m/s for these distances in meters and `deceleration` in m/s^2."""
    passage_speed = max(_compute_stoppable_speed(passage_distance, deceleration), PASSAGE_SPEED)
    return min(_compute_stoppable_speed(free_distance, deceleration), passage_speed)


def _compute_stoppable_speed(distance: float, deceleration: float) -> float:
    """Solve speed * REACTION_TIME + speed^2 / (2 * deceleration) = distance - _STOP_MARGIN."""
    offset = deceleration * REACTION_TIME
    return math.sqrt(offset**2 + 2 * deceleration * max(distance - _STOP_MARGIN, 0.0)) - offset


def _is_passage_side(
    along: np.ndarray, lateral: np.ndarray, indices: np.ndarray, robot_radius: float
) -> np.ndarray:
    """Return the mask of the `indices` that the footprint clears, with another obstacle opposite.

    The base does not steer, so it would otherwise pass a doorway only on its center line.
    """
    min_offset = robot_radius + PASSAGE_CLEARANCE
    max_width = 2 * robot_radius + _MAX_PASSAGE_SLACK
    is_passage = np.zeros(len(indices), bool)
    for offsets in (lateral, -lateral):
        is_cleared = offsets[indices] > min_offset
        if not is_cleared.any():
            continue
        near = indices[is_cleared, None]
        (opposite,) = ((offsets < -min_offset) & (offsets > min_offset - max_width)).nonzero()
        is_abreast = np.abs(along[near] - along[opposite]) < _MAX_PASSAGE_OFFSET
        is_narrow = offsets[near] - offsets[opposite] < max_width
        is_passage[is_cleared] = (is_abreast & is_narrow).any(axis=1)
    return is_passage
