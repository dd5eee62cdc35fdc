"""Keeps the priors and the 3D states consistent while the camera's reported pose jumps."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..camera.rigid_transform import IDENTITY, RigidTransform
from .pose_jumps import Continuity, PoseCheck, PoseJumpDetector
from .thumbnail import Thumbnail

_MAX_FRAME_RECORDS = 128  # more than wait for depth and then for TF, at 60 Hz
_MAX_FLOOR_CHANGE = 0.02  # meters of the camera's height, and radians of its tilt


@dataclass
class _FrameRecord:
    thumbnail: Thumbnail
    continuous_pose: RigidTransform | None = None


class CameraPoseMonitor:
    """Checks the three poses of each frame. Stamps are in nanoseconds, and must not decrease.

    The tracking pose is needed at once, and may be extrapolated. The localization pose is exact,
    and may come many frames later. They see a jump at different times and with different sizes, so
    each has its own detector. The priors use a continuous frame: the tracking poses without their
    jumps. The last frame that has both poses relates it to the fixed frame of the 3D states.
    """

    def __init__(self) -> None:
        self.continuous_from_fixed = IDENTITY  # for the fixed frame of the last localization pose
        self._tracking_correction = IDENTITY  # the same, for that of the last tracking pose
        self._tracking_detector = PoseJumpDetector()
        self._localization_detector = PoseJumpDetector()
        self._floor_detector = PoseJumpDetector()
        self._floor_pose = IDENTITY
        self._records: dict[int, _FrameRecord] = {}  # by stamp, oldest first

    def add_thumbnail(self, stamp: int, thumbnail: Thumbnail) -> None:
        self._records[stamp] = _FrameRecord(thumbnail)
        if len(self._records) > _MAX_FRAME_RECORDS:
            del self._records[next(iter(self._records))]

    def add_tracking_pose(
        self, stamp: int, pose: RigidTransform
    ) -> tuple[Continuity, RigidTransform]:
        """Return the continuity of `pose`, and the camera's pose in the continuous frame."""
        continuity, new_from_old = self._check_pose(self._tracking_detector, stamp, pose)
        if continuity is Continuity.FRAME_JUMP:
            self._tracking_correction = self._tracking_correction.compose(new_from_old.inverse())
        elif continuity is Continuity.UNVERIFIABLE:
            self.continuous_from_fixed = self._tracking_correction
        continuous_pose = self._tracking_correction.compose(pose)
        if stamp in self._records:
            self._records[stamp].continuous_pose = continuous_pose
        return continuity, continuous_pose

    def add_localization_pose(self, stamp: int, pose: RigidTransform) -> PoseCheck:
        """Check `pose`, and update `continuous_from_fixed`."""
        check = self._check_pose(self._localization_detector, stamp, pose)
        record = self._records.get(stamp)
        if record and record.continuous_pose:
            self.continuous_from_fixed = record.continuous_pose.compose(pose.inverse())
        else:
            old_from_new = check.new_from_old.inverse()
            self.continuous_from_fixed = self.continuous_from_fixed.compose(old_from_new)
        return check

    def detect_floor_jump(self, stamp: int, floor_pose: RigidTransform) -> bool:
        """Return whether the floor has jumped, other than within its own plane."""
        previous_pose, self._floor_pose = self._floor_pose, floor_pose
        if not self._check_pose(self._floor_detector, stamp, floor_pose).continuity.is_jump:
            return False
        height_change = abs(floor_pose.translation[2] - previous_pose.translation[2])
        tilt_change = np.linalg.norm(floor_pose.rotation[2] - previous_pose.rotation[2])
        return bool(max(height_change, tilt_change) > _MAX_FLOOR_CHANGE)

    def _check_pose(
        self, detector: PoseJumpDetector, stamp: int, pose: RigidTransform
    ) -> PoseCheck:
        record = self._records.get(stamp)
        return detector.check_pose(stamp * 1e-9, pose, record.thumbnail if record else None)
