"""The distribution of one target's features in high-confidence frames, and tests against it."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from ...features.affine_box import AffineBox
from .hypothesis import Hypothesis
from .numerics import compute_ema_weight
from .parameters import LongTermParameters
from .verifier_features import get_feature_index

_VISIBILITY_INDEX = get_feature_index("visibility_logit")
_RECONSTRUCTION_INDEX = get_feature_index("reconstruction_score")
_OCCLUSION_Z_SCORE = 3
_MIN_RECONSTRUCTION_VARIANCE = 0.001


class FeatureStatistics(NamedTuple):
    """Exponentially weighted statistics. The methods that change them return new ones."""

    parameters: LongTermParameters
    mean: np.ndarray  # of the `CandidateFeatures`
    variance: np.ndarray
    mean_box: AffineBox  # only its width and height are averaged
    latest_sample: Hypothesis
    duration: float = 0.0  # seconds of samples since the start or `restart_warmup`

    @classmethod
    def from_hypothesis(
        cls, hypothesis: Hypothesis, parameters: LongTermParameters
    ) -> FeatureStatistics:
        """Start with `hypothesis` as the only sample."""
        features = hypothesis.feature_history.current
        return cls(parameters, features, np.zeros(len(features)), hypothesis.box, hypothesis)

    def add_sample(self, hypothesis: Hypothesis, dt: float) -> FeatureStatistics:
        """Add the target's `hypothesis` in a frame that stands for `dt` seconds."""
        parameters = self.parameters
        duration = self.duration + dt
        uniform_weight = dt / (duration + dt)  # gives the plain mean for a short duration
        weight = max(compute_ema_weight(dt, parameters.statistics_time_constant), uniform_weight)
        size_gain = compute_ema_weight(dt, parameters.mean_size_time_constant)
        deviation = hypothesis.feature_history.current - self.mean
        return FeatureStatistics(
            parameters,
            mean=self.mean + weight * deviation,
            variance=(1 - weight) * (self.variance + weight * deviation**2),
            mean_box=self.mean_box.interpolate_size(hypothesis.box, size_gain),
            latest_sample=hypothesis,
            duration=duration,
        )

    def restart_warmup(self) -> FeatureStatistics:
        """Let the next samples replace the current statistics quickly."""
        return self._replace(duration=0.0)

    def is_partially_occluded(self, hypothesis: Hypothesis) -> bool:
        """Return whether depth or the refiner's visibility logit shows an occlusion."""
        return hypothesis.is_occluded_in_depth or self._has_low_visibility(hypothesis)

    def compute_mismatch_penalty(self, hypothesis: Hypothesis) -> float:
        """Return the logit to subtract for a sudden fall of the reconstruction score.

        On a rigid target that is not occluded, such a fall means an identity switch. The training
        videos have too few of them for the verifier to learn this.
        """
        parameters = self.parameters
        if self.duration < parameters.statistics_warmup_time:
            return 0.0
        if self._has_low_visibility(hypothesis):
            return 0.0
        drop = self.mean[_RECONSTRUCTION_INDEX] - hypothesis.features.reconstruction_score
        std = math.sqrt(self.variance[_RECONSTRUCTION_INDEX] + _MIN_RECONSTRUCTION_VARIANCE)
        return max(drop / std - parameters.mismatch_z_score, 0.0)

    def _has_low_visibility(self, hypothesis: Hypothesis) -> bool:
        """Test against a fixed threshold, and against one relative to the target's mean.

        The relative one detects a smaller occlusion of a target that varies little. It expires,
        since a small change that lasts is assumed to be in the target's own appearance.
        """
        parameters = self.parameters
        threshold = parameters.partial_occlusion_logit
        if hypothesis.age - self.latest_sample.age < parameters.uncertain_timeout:
            std = self.variance[_VISIBILITY_INDEX] ** 0.5
            min_drop = max(parameters.min_visibility_logit_drop, _OCCLUSION_Z_SCORE * std)
            threshold = max(threshold, self.mean[_VISIBILITY_INDEX] - min_drop)
        return bool(hypothesis.features.visibility_logit < threshold)
