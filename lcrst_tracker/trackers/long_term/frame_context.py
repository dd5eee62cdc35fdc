"""The inputs and predictions of one frame, before any candidate is scored."""

from __future__ import annotations

from collections.abc import Sequence

from ...core.box import Box
from ...core.priors import NO_PRIORS, DepthGateResult, TrackingPriors
from ...features.affine_box import AffineBox
from ...features.frame_sampler import FrameSampler
from .track_state import TrackState

# A box is at the border if it crosses it when its width and height are scaled by these.
_BORDER_WIDTH_SCALE, _BORDER_HEIGHT_SCALE = 1.2, 1.1
_FULLY_INSIDE_FRACTION = 0.999
# Intervals grow linearly with the number of other targets, up to this scale at this number.
_MAX_INTERVAL_SCALE = 2
_OTHER_TARGETS_AT_MAX_SCALE = 8


class FrameContext:
    """What all candidates of a frame share.

    Attributes:
        track: the result of `TrackState.predict` for this frame.
        dt: seconds since the previous frame.
        image_size: (width, height) in pixels.
        time_since_tracked: seconds since the last frame in mode TRACKING.
        predicted_target_box: extrapolated from that frame. It can be outside the image.
    """

    def __init__(
        self,
        sampler: FrameSampler,
        track: TrackState,
        dt: float,
        other_target_boxes: Sequence[Box] = (),
        priors: TrackingPriors = NO_PRIORS,
    ) -> None:
        self.sampler = sampler
        self.track = track
        self.dt = dt
        self.other_target_boxes = other_target_boxes
        self.priors = priors
        self.parameters = track.parameters
        self.image_size = (sampler.image.shape[1], sampler.image.shape[0])
        self.time_since_tracked = track.target_motion.time_since_update
        self.predicted_target_box = track.target_motion.predict_box()

    @property
    def multi_target_interval_scale(self) -> float:
        """Lengthens the intervals of optional work, so that many targets keep the frame rate."""
        scale = 1 + len(self.other_target_boxes) / _OTHER_TARGETS_AT_MAX_SCALE
        return min(scale, _MAX_INTERVAL_SCALE)

    def get_close_range_interval_scale(self, box: AffineBox) -> float:
        """Return the factor of the appearance model's intervals, so that it keeps up with `box`."""
        if self.is_large_and_truncated(box):
            return self.parameters.close_range_interval_scale
        return 1.0

    def predict_window_box(self) -> AffineBox:
        """Return the box at which the current hypothesis is searched for."""
        velocity_gain = self.parameters.window_velocity_gain
        return self.clamp_box(self.track.hypothesis_motion.predict_box(velocity_gain))

    def clamp_box(self, box: AffineBox) -> AffineBox:
        """Return `box` with its center inside the image, and a size that suits the image."""
        return box.clamp_to_image(*self.image_size)

    def clip_box(self, box: AffineBox) -> Box:
        """Return the part of `box` that is inside the image."""
        return box.box.clip_to_image(*self.image_size)

    def apply_depth_gate(self, box: AffineBox, is_continuous: bool) -> DepthGateResult:
        """Return the result of `priors.depth_gate`, or NO_CONFLICT if there is no depth."""
        if self.priors.depth_gate is None:
            return DepthGateResult.NO_CONFLICT
        return self.priors.depth_gate(self.clip_box(box), is_continuous)

    def get_in_image_fraction(self, box: AffineBox) -> float:
        """Return the fraction of the area of `box` that is inside the image."""
        bounding_box = box.box
        return bounding_box.clip_to_image(*self.image_size).area / bounding_box.area

    def is_at_border(self, box: AffineBox) -> bool:
        """Return whether `box` crosses the image border, or nearly does."""
        enlarged_box = box._replace(
            width=_BORDER_WIDTH_SCALE * box.width, height=_BORDER_HEIGHT_SCALE * box.height
        )
        return self.get_in_image_fraction(enlarged_box) < _FULLY_INSIDE_FRACTION

    def is_large_and_truncated(self, box: AffineBox) -> bool:
        """Return whether the target is so near that its visible part changes quickly."""
        image_width, image_height = self.image_size
        size_fraction = max(box.width / image_width, box.height / image_height)
        return size_fraction > self.parameters.close_range_size_fraction and self.is_at_border(box)
