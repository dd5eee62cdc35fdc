"""The followers' access to TF, and the camera's pose on the base."""

from __future__ import annotations

from typing import Protocol

import numpy as np

from ..camera.rigid_transform import BODY_FROM_OPTICAL, RigidTransform
from ..core.errors import TransformLookupError
from .observation import TargetPose


class TransformSource(Protocol):
    def lookup_transform(
        self, parent_frame: str, child_frame: str, stamp: int | None = None
    ) -> RigidTransform:
        """Return the pose of `child_frame` in `parent_frame` at `stamp`, or now if that is None.

        Raises:
            TransformError: with the missing link. `TransformLookupError` if there is no path.
        """


def transform_target(transforms: TransformSource, frame: str, pose: TargetPose) -> np.ndarray:
    """Return the position (3,) of `pose` in `frame` at its stamp, or raise `TransformError`."""
    frame_from_pose = transforms.lookup_transform(frame, pose.frame_id, pose.stamp)
    return frame_from_pose.transform_point(pose.position)


class CameraMount:
    """The camera's pose on the base. Without TF, it is level and looks along the base's x axis."""

    def __init__(self, transforms: TransformSource) -> None:
        self._transforms = transforms
        self._connected_frames: set[tuple[str, str]] = set()

    def lookup_pose(self, base_frame: str, optical_frame: str, stamp: int | None) -> RigidTransform:
        """Return the pose of `optical_frame` in `base_frame` at `stamp`, or now if that is None.

        Raises:
            TransformError: if TF has connected the frames before, or has no data for `stamp`.
        """
        try:
            base_from_camera = self._transforms.lookup_transform(base_frame, optical_frame, stamp)
        except TransformLookupError:
            if self.is_in_tf(base_frame, optical_frame):
                raise
            return BODY_FROM_OPTICAL
        self._connected_frames.add((base_frame, optical_frame))
        return base_from_camera

    def is_in_tf(self, base_frame: str, optical_frame: str) -> bool:
        """Return whether `lookup_pose` has ever found these frames in TF."""
        return (base_frame, optical_frame) in self._connected_frames
