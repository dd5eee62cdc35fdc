"""The part of a target's state that changes in every frame: its mode, hypothesis and motion."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ...core.priors import PixelWarp, TrackingPriors
from ...features.affine_box import AffineBox
from ..base import TrackerInputs
from ..motion import ConstantVelocityModel, is_position_jump
from .distractors import DistractorTracks
from .hypothesis import Hypothesis
from .illumination import IlluminationNormalizer
from .modes import Mode
from .numerics import compute_ema_weight
from .parameters import LongTermParameters


class TrackState(NamedTuple):
    """It is immutable, so the propose phase can compute the next state without side effects."""

    parameters: LongTermParameters
    mode: Mode
    hypothesis: Hypothesis  # the best candidate of the last frame
    hypothesis_motion: ConstantVelocityModel  # updated in every frame; positions the local window
    target_motion: ConstantVelocityModel  # updated only in mode TRACKING
    distractors: DistractorTracks
    illumination: IlluminationNormalizer
    time: float = 0.0  # seconds since initialization
    has_position_prior: bool = True  # False until a loaded target is identified
    ego_velocity: tuple[float, float] = (0.0, 0.0)  # pixels per second, from the camera's motion
    reason: str = ""  # for `Estimate.reason`

    @classmethod
    def from_first_frame(
        cls, image: np.ndarray, hypothesis: Hypothesis, parameters: LongTermParameters
    ) -> TrackState:
        """Start in mode TRACKING, at rest."""
        return cls(
            parameters,
            Mode.TRACKING,
            hypothesis,
            hypothesis_motion=ConstantVelocityModel(hypothesis.box),
            target_motion=ConstantVelocityModel(hypothesis.box, parameters.long_term_motion),
            distractors=DistractorTracks(parameters),
            illumination=IlluminationNormalizer.from_image(image, parameters),
        )

    def predict(self, inputs: TrackerInputs) -> TrackState:
        """Advance to the frame of `inputs`, and apply the camera's motion and the size priors."""
        dt, warp = inputs.dt, inputs.priors.ego_motion_warp
        is_tracking = self.mode is Mode.TRACKING
        hypothesis_motion = self.hypothesis_motion.advance(dt)
        target_motion = self.target_motion.advance(dt if self.has_position_prior else 0.0)
        distractors = self.distractors.advance(dt, is_tracking)

        log_scale = self._compute_log_scale_change(inputs.priors, dt)
        if warp or log_scale:
            hypothesis_motion = _transform_motion(hypothesis_motion, log_scale, warp)
            target_motion = _transform_motion(target_motion, log_scale, warp)
        if warp:
            distractors = distractors.apply_warp(warp)
        old_box, new_box = self.hypothesis_motion.box, hypothesis_motion.box
        return self._replace(
            hypothesis_motion=hypothesis_motion,
            target_motion=target_motion,
            distractors=distractors,
            illumination=self.illumination.update(inputs.image, dt if is_tracking else 0.0),
            time=self.time + dt,
            ego_velocity=((new_box.x - old_box.x) / dt, (new_box.y - old_box.y) / dt),
        )

    def apply_transition(
        self, mode: Mode, hypothesis: Hypothesis, distractors: DistractorTracks, reason: str
    ) -> TrackState:
        """Enter `mode` with the best `hypothesis` of the frame, and update the motion models."""
        box = hypothesis.box
        target_motion = self.target_motion
        if mode is Mode.TRACKING:
            if self.mode is not mode and is_position_jump(target_motion.predict_box(), box):
                target_motion = ConstantVelocityModel(box, self.parameters.long_term_motion)
            target_motion = target_motion.update(box)
        if hypothesis.is_new:
            hypothesis_motion = ConstantVelocityModel(box)
        else:
            hypothesis_motion = self.hypothesis_motion.update(box)
        return self._replace(
            mode=mode,
            hypothesis=hypothesis,
            hypothesis_motion=hypothesis_motion,
            target_motion=target_motion,
            distractors=distractors,
            has_position_prior=self.has_position_prior or mode is Mode.TRACKING,
            reason=reason,
        )

    def with_target_box(self, box: AffineBox) -> TrackState:
        """Make both motion models predict from `box`."""
        return self._replace(
            hypothesis_motion=self.hypothesis_motion.with_box(box),
            target_motion=self.target_motion.with_box(box),
        )

    def _compute_log_scale_change(self, priors: TrackingPriors, dt: float) -> float:
        """Return the prior's scale change, plus a step towards the size that the range implies."""
        log_scale = priors.log_scale_change
        if priors.expected_size_px and self.mode is Mode.TRACKING:
            log_size_error = math.log(priors.expected_size_px / self.hypothesis_motion.box.size)
            gain = compute_ema_weight(dt, self.parameters.size_prior_time_constant)
            log_scale += gain * (log_size_error - log_scale)
        return log_scale


def _transform_motion(
    motion: ConstantVelocityModel, log_scale: float, warp: PixelWarp | None
) -> ConstantVelocityModel:
    box = motion.box.perturb(log_scale=log_scale)
    if warp:
        box = box.with_center(*warp(box.x, box.y))
    return motion.with_box(box)
