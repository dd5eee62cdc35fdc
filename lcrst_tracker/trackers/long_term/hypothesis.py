"""A scored candidate. The best one of each frame is tracked into the next."""

from __future__ import annotations

import enum
import math
from typing import NamedTuple

import numpy as np

from ...features.affine_box import AffineBox
from .appearance_matcher import AppearanceSimilarity
from .numerics import compute_ema_weight
from .refiner import Refinement
from .response import Peak
from .siamese_branch import SiamesePrediction
from .verifier_features import CandidateFeatures, FeatureHistory

_MAX_REFINER_LOGIT = 5  # a soft limit, for the features


class Veto(enum.Enum):
    """Why a candidate cannot be the target, whatever its appearance."""

    NO_CONTRAST = enum.auto()
    DEPTH_OCCLUDED = enum.auto()
    DEPTH_UNREACHABLE = enum.auto()
    OTHER_OBJECT = enum.auto()  # a known distractor, or another target


class Hypothesis(NamedTuple):
    box: AffineBox
    # The latest output of each stage, which can be from an earlier frame
    refinement: Refinement
    siamese_prediction: SiamesePrediction | None
    similarity: AppearanceSimilarity
    # The verifier's inputs
    features: CandidateFeatures
    feature_history: FeatureHistory
    # Seconds
    age: float = 0.0  # since the first frame of this hypothesis
    time_since_refinement: float = 0.0
    time_since_siamese_prediction: float = 0.0
    # The result of verification. The defaults are those of the user's ROI.
    logit: float = math.inf
    recent_min_logit: float = 3.0
    identity_evidence: float = 0.0  # logits x seconds; only for a target without a position prior
    is_occluded_in_depth: bool = False  # a nearer surface covers part of the box
    veto: Veto | None = None

    @property
    def is_new(self) -> bool:
        return self.age == 0

    def is_changing(self, min_steady_iou: float) -> bool:
        """Return whether the latest Siamese prediction disagreed with the box."""
        return self.siamese_prediction is not None and self.siamese_prediction.iou < min_steady_iou


def make_candidate_features(
    peak: Peak,
    refinement: Refinement,
    siamese_prediction: SiamesePrediction | None,
    similarity: AppearanceSimilarity,
    prediction_error: float,
) -> CandidateFeatures:
    """Collect the outputs of all stages. `prediction_error` is in box sizes."""
    refiner_prediction = refinement.prediction
    return CandidateFeatures(
        initial_template_logit=_limit_logit(refiner_prediction.initial_template_logit),
        recent_template_logit=_limit_logit(refiner_prediction.recent_template_logit),
        visibility_logit=_limit_logit(refiner_prediction.visibility_logit),
        log_box_uncertainty=math.log(refiner_prediction.edge_errors.sum()),
        adaptive_log_response=peak.adaptive_log_response,
        conservative_log_response=peak.conservative_log_response,
        reconstruction_score=similarity.reconstruction_score,
        classifier_margin=similarity.classifier_margin,
        min_half_box_score=similarity.min_half_box_score,
        histogram_similarity=similarity.histogram_similarity,
        embedding_similarity=similarity.embedding_similarity,
        prediction_error=prediction_error,
        siamese_logit=siamese_prediction.logit if siamese_prediction else 0.0,
        siamese_iou=siamese_prediction.iou if siamese_prediction else 0.0,
        siamese_logit_margin=siamese_prediction.logit_margin if siamese_prediction else 0.0,
    )


def start_feature_history(features: CandidateFeatures) -> FeatureHistory:
    """Return the history of a hypothesis in its first frame."""
    current = np.array(features)
    return FeatureHistory(current, moving_average=current)


def update_feature_history(
    previous: Hypothesis, features: CandidateFeatures, dt: float, time_constant: float
) -> FeatureHistory:
    """Return the history of `previous` with the `features` of a frame `dt` seconds later."""
    current = np.array(features)
    average = previous.feature_history.moving_average
    uniform_weight = dt / (previous.age + 2 * dt)  # gives the plain mean for a short history
    weight = max(compute_ema_weight(dt, time_constant), uniform_weight)
    return FeatureHistory(current, moving_average=average + weight * (current - average))


def _limit_logit(logit: float) -> float:
    return _MAX_REFINER_LOGIT * math.tanh(logit / _MAX_REFINER_LOGIT)
