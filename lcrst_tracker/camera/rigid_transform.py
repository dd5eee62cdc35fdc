"""Rigid transforms between coordinate frames."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from ..core.errors import InputError

Quaternion = tuple[float, float, float, float]  # x, y, z, w


class RigidTransform(NamedTuple):
    """The pose of a child frame in its parent, as in TF.

    It maps points from the child frame to the parent: `rotation @ point + translation`. A camera
    pose is the transform from the camera's optical frame (x right, y down, z forward) to a fixed
    frame. If you have the pose of a level camera's body frame (x forward, z up) instead, use
    `body_pose.compose(BODY_FROM_OPTICAL)`.

    Attributes:
        rotation: (3, 3) rotation matrix.
        translation: (3,) position of the child frame's origin in the parent frame, in meters.
    """

    rotation: np.ndarray
    translation: np.ndarray

    @classmethod
    def from_quaternion(
        cls, translation: Sequence[float] | np.ndarray, quaternion: Sequence[float] | np.ndarray
    ) -> RigidTransform:
        """Create a transform from the two fields of a `geometry_msgs/Transform`.

        Args:
            translation: (x, y, z) in meters.
            quaternion: (x, y, z, w), the order of ROS and SciPy. It is normalized here.

        Raises:
            InputError: if either has the wrong length, or the quaternion is zero or not finite.
        """
        if len(translation) != 3:
            raise InputError(f"translation must be (x, y, z), not {translation!r}")
        if len(quaternion) != 4 or not 0 < math.hypot(*quaternion) < math.inf:
            raise InputError(
                f"quaternion must be a finite, nonzero (x, y, z, w), not {quaternion!r}"
            )
        rotation = Rotation.from_quat(np.array(quaternion, float))
        return cls(rotation.as_matrix(), np.array(translation, float))

    def transform_point(self, point: Sequence[float] | np.ndarray) -> np.ndarray:
        """Return the (3,) parent-frame coordinates of a `point` (x, y, z) in the child frame."""
        return self.rotation @ point + self.translation

    def inverse(self) -> RigidTransform:
        """Return the transform from the parent frame to the child frame."""
        return RigidTransform(self.rotation.T, -self.translation @ self.rotation)

    def compose(self, inner: RigidTransform) -> RigidTransform:
        """Return the transform that applies `inner` first: `a_from_b.compose(b_from_c)`."""
        return RigidTransform(
            self.rotation @ inner.rotation, self.transform_point(inner.translation)
        )


def quaternion_from_yaw(yaw: float) -> Quaternion:
    """Return the quaternion (x, y, z, w) of a counterclockwise rotation about z, in radians."""
    x, y, z, w = Rotation.from_rotvec((0.0, 0.0, yaw)).as_quat().tolist()
    return x, y, z, w


IDENTITY = RigidTransform(np.eye(3), np.zeros(3))
# From a camera's optical frame (z forward, y down) to its body frame (x forward, z up); REP 103.
BODY_FROM_OPTICAL = RigidTransform.from_quaternion((0, 0, 0), (-0.5, 0.5, -0.5, 0.5))
