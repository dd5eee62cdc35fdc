"""The interface of an articulated 3D figure, and the primitives of which it consists.

A figure's x axis points forward, y down and z sideways, and it spans about -1 to 1.
"""

import enum
from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np


class FigureKind(enum.Enum):
    PERSON = enum.auto()
    RIDER = enum.auto()
    TORSO = enum.auto()  # a person, of whom only the torso is annotated
    HEAD = enum.auto()  # a person, of whom only the head is annotated
    ANIMAL = enum.auto()
    VEHICLE = enum.auto()
    GENERIC_OBJECT = enum.auto()
    PATCH = enum.auto()  # a region of a background, with no contour and no 3D model


class Decal(NamedTuple):
    points: np.ndarray  # (4, 3)
    color: np.ndarray


class Primitive(NamedTuple):
    """A capsule if `radius` is not 0, and otherwise a convex polygon."""

    points: list  # a capsule's two end points, or a polygon's corners
    color: np.ndarray
    radius: float = 0.0
    is_annotated: bool = True  # whether the ground-truth box and mask include it
    decals: tuple[Decal, ...] = ()  # drawn on a polygon


class FigureModel(ABC):
    @abstractmethod
    def make_primitives(self, phase: float) -> list[Primitive]:
        """Return the model at one `phase` of its periodic motion, in radians."""


def compute_joint_positions(
    root: np.ndarray, angles: list[float], segment_length: float, abduction: float = 0.0
) -> list[np.ndarray]:
    """Return `root` and the end of each segment. `angles` are from straight down, forward."""
    joints = [root]
    for angle in angles:
        direction = np.array([np.sin(angle), np.cos(angle) * np.cos(abduction), np.sin(abduction)])
        joints.append(joints[-1] + segment_length * direction)
    return joints
