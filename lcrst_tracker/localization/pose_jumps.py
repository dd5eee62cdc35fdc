"""Detection of reported camera motion that the image contradicts, or that no robot could make."""

from __future__ import annotations

import enum
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..camera.rigid_transform import IDENTITY, RigidTransform
from .pose_steps import BASE_LIMITS, MotionLimits, PoseStep, PoseStepPredictor
from .thumbnail import Alignment, Thumbnail

# A step within these limits of a constant velocity is accepted without looking at the image.
UNVERIFIED_LIMITS = MotionLimits(translation_tolerance=0.05, rotation_tolerance=0.02)
# A step beyond these is never accepted. The rotation is that of a fast head.
CAMERA_LIMITS = BASE_LIMITS._replace(rotation_tolerance=0.6, angular_acceleration=100.0)
# Within these, the camera may be following a target, which then does not move in the image.
_FOLLOWING_LIMITS = BASE_LIMITS._replace(translation_tolerance=0.05)

# A pixel votes for a motion if its residual is small, and that of the other motion much larger.
_MAX_MATCH_RESIDUAL = 0.25
_VOTE_RESIDUAL_FACTOR, _VOTE_RESIDUAL_MARGIN = 2.0, 0.1
_MIN_BACKGROUND_VOTE_FRACTION = 0.05  # of all pixels
_MIN_TARGET_VOTE_FRACTION = 0.005
# Votes against the reported motion for each vote for it. It is large, because an object that fills
# most of the image may move with the camera, whereas nothing moves as a jump predicts.
_MIN_VOTE_RATIO = 40.0
# The scene has stayed the same if this fraction of its texture matches, and no target's depth has
# changed by more than this fraction.
_MIN_MATCHED_FRACTION = 0.4
_MAX_DEPTH_CHANGE = 0.1
# If a constant velocity matches less of the texture than this, a rotation is fitted to the images.
_MAX_FRACTION_TO_FIT = 0.5
# Radians. A fit that is nearer to the reported motion reflects parallax or a stamp offset.
_MIN_FITTED_DIFFERENCE = 0.12


class Continuity(enum.Enum):
    """How a pose relates to the previous one."""

    CONTINUOUS = enum.auto()
    FRAME_JUMP = enum.auto()  # the parent frame has jumped, and the camera has not
    SCENE_CUT = enum.auto()  # the motion is impossible, and the image does not show the true one
    UNVERIFIABLE = enum.auto()  # the pose has changed during a gap in the stream

    @property
    def is_jump(self) -> bool:
        return self in (Continuity.FRAME_JUMP, Continuity.SCENE_CUT)


class PoseCheck(NamedTuple):
    continuity: Continuity
    # For a FRAME_JUMP: the transform from the parent frame before it to the parent frame after it.
    new_from_old: RigidTransform = IDENTITY


class PoseJumpDetector:
    """Checks one stream of camera poses against the images of the same frames."""

    def __init__(self) -> None:
        self._predictor = PoseStepPredictor()
        self._thumbnail: Thumbnail | None = None

    def check_pose(
        self, seconds: float, pose: RigidTransform, thumbnail: Thumbnail | None
    ) -> PoseCheck:
        """Add the `pose` of the optical frame. Without a `thumbnail`, only the limits apply."""
        previous_thumbnail, self._thumbnail = self._thumbnail, thumbnail
        step = self._predictor.add_pose(seconds, pose)
        if step is None:
            return PoseCheck(Continuity.CONTINUOUS)
        if step.deviates_from_prediction(UNVERIFIED_LIMITS):
            if step.is_gap:
                return PoseCheck(Continuity.UNVERIFIABLE)
            if previous_thumbnail and thumbnail:
                true_motion = _find_better_motion(step, previous_thumbnail, thumbnail)
                if true_motion is not None:
                    return PoseCheck(Continuity.FRAME_JUMP, step.compute_frame_change(true_motion))
            if not step.is_feasible(CAMERA_LIMITS):
                return PoseCheck(Continuity.SCENE_CUT)
        self._predictor.accept_step(step)
        return PoseCheck(Continuity.CONTINUOUS)


def _find_better_motion(
    step: PoseStep, previous: Thumbnail, current: Thumbnail
) -> RigidTransform | None:
    """Return another motion than the reported one, if the images clearly prefer it."""
    texture_mask = current.texture_mask
    if not texture_mask.any():
        return None
    reported = current.align_previous(previous, step.reported_motion)
    motion, alternative = min(
        _iter_alternatives(step, previous, current),
        key=lambda candidate: candidate[1].residuals[texture_mask].mean(),
    )
    if not step.is_feasible(CAMERA_LIMITS) and not _is_same_scene(alternative, current):
        return None

    votes_for = _find_votes(reported, alternative) & texture_mask
    votes_against = _find_votes(alternative, reported) & texture_mask
    fraction_against = np.mean(votes_against & ~current.target_mask)
    if fraction_against < _MIN_BACKGROUND_VOTE_FRACTION:
        if step.is_feasible(_FOLLOWING_LIMITS):
            return None
        # In front of a plain wall only the targets show motion.
        fraction_against = np.mean(votes_against & current.target_mask)
    min_fraction_against = max(_MIN_VOTE_RATIO * np.mean(votes_for), _MIN_TARGET_VOTE_FRACTION)
    return motion if fraction_against > min_fraction_against else None


def _iter_alternatives(
    step: PoseStep, previous: Thumbnail, current: Thumbnail
) -> Iterator[tuple[RigidTransform, Alignment]]:
    """Yield the motions that the camera may have made instead of the reported one."""
    yield IDENTITY, current.align_previous(previous, IDENTITY)
    predicted_motion = step.compute_predicted_motion()
    alignment = current.align_previous(previous, predicted_motion)
    yield predicted_motion, alignment
    if _compute_matched_fraction(alignment, current) < _MAX_FRACTION_TO_FIT:
        fitted_motion = predicted_motion.compose(current.estimate_remaining_rotation(alignment))
        cosine = fitted_motion.rotation[:, 2] @ step.reported_motion.rotation[:, 2]
        if cosine < math.cos(_MIN_FITTED_DIFFERENCE):
            yield fitted_motion, current.align_previous(previous, fitted_motion)


def _find_votes(alignment: Alignment, other: Alignment) -> np.ndarray:
    """Return the (H, W) mask of the pixels that `alignment` explains and `other` does not."""
    residuals = alignment.residuals
    min_other_residuals = _VOTE_RESIDUAL_FACTOR * residuals + _VOTE_RESIDUAL_MARGIN
    return (residuals < _MAX_MATCH_RESIDUAL) & (other.residuals > min_other_residuals)


def _compute_matched_fraction(alignment: Alignment, thumbnail: Thumbnail) -> float:
    return float(np.mean(alignment.residuals[thumbnail.texture_mask] < _MAX_MATCH_RESIDUAL))


def _is_same_scene(alignment: Alignment, thumbnail: Thumbnail) -> bool:
    """A distant background alone also matches after a simulator has moved the robot."""
    depth_changes = abs(alignment.depth_ratios[thumbnail.target_mask] - 1)
    changed_count = np.count_nonzero(depth_changes > _MAX_DEPTH_CHANGE)
    unchanged_count = np.count_nonzero(depth_changes <= _MAX_DEPTH_CHANGE)
    # A box with its margin is mostly background, so a quarter of it may be the whole target.
    has_same_depth = 3 * changed_count <= unchanged_count
    matched_fraction = _compute_matched_fraction(alignment, thumbnail)
    return bool(has_same_depth) and matched_fraction >= _MIN_MATCHED_FRACTION
