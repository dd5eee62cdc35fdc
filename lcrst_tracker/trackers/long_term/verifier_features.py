"""The inputs of the verifier. `verifiers.json` stores a weight for each of them, by name."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

MAX_TIME_SINCE_TRACKED = 30.0  # seconds; the features do not distinguish longer times
_MIN_Z_SCORE, _MAX_Z_SCORE = -8, 2
_WARMUP_VARIANCE_GAIN = 15


class CandidateFeatures(NamedTuple):
    """The measurements of one candidate in one frame. Those of an absent network are 0."""

    # From the refiner
    initial_template_logit: float  # that the candidate is the object of the first frame
    recent_template_logit: float  # that it is the object of the recent template
    visibility_logit: float  # of the fraction that is not occluded
    log_box_uncertainty: float  # of the sum of the edges' expected errors
    # From the correlation filters
    adaptive_log_response: float
    conservative_log_response: float
    # From the appearance matcher
    reconstruction_score: float  # how much the target's atoms explain, without the background's
    classifier_margin: float  # positive for the target
    min_half_box_score: float  # the lowest reconstruction score of the box's four halves
    histogram_similarity: float  # of the color histograms, to the first frame's
    embedding_similarity: float  # of the Siamese backbone's embedding, to the first frame's
    # From the motion model
    prediction_error: float  # distance from the predicted position, in box sizes
    # From the Siamese network
    siamese_logit: float
    siamese_iou: float  # of its box and the candidate's
    siamese_logit_margin: float  # over any other object in its window


class ContextFeatures(NamedTuple):
    """A candidate's history, and its geometry relative to the track."""

    is_new: float
    tentative_age: float  # seconds for which a detection has been tracked
    recent_min_logit: float  # of this hypothesis
    log_time_since_tracked: float
    log_distance: float  # from the target's predicted position
    time_normalized_distance: float  # the same, relative to the time since it was tracked
    log_size_change: float  # since the last high-confidence frame
    log_aspect_change: float  # since the first frame
    in_image_fraction: float
    predicted_in_image_fraction: float  # of the target's predicted box
    is_at_border: float
    matches_distractor: float
    distance_among_distractors: float  # `time_normalized_distance` if any distractor is known
    reconstruction_excess: float  # how near to perfect the reconstruction score is
    init_decay: float  # decays from 1 with the time since initialization
    statistics_warmup: float  # decays from 1 with the duration of high-confidence frames


class PredictionFeatures(NamedTuple):
    """For the probability that the predicted box of a lost target is on it."""

    log_time_since_tracked: float
    predicted_in_image_fraction: float


class CalibrationFeatures(NamedTuple):
    """For the reported score. Its bias and slope differ between tracked and other frames."""

    logit: float
    is_tracked: float
    tracked_logit: float  # `logit` if tracked, otherwise 0


class FeatureHistory(NamedTuple):
    """The `CandidateFeatures` of one hypothesis, as arrays."""

    current: np.ndarray
    moving_average: np.ndarray


# The inputs that `make_candidate_inputs` returns, in order.
CANDIDATE_INPUT_NAMES = (
    *CandidateFeatures._fields,
    *(f"{name}_z_score" for name in CandidateFeatures._fields),
    *ContextFeatures._fields,
)

_MIN_FEATURE_STD = CandidateFeatures(
    initial_template_logit=0.3,
    recent_template_logit=0.3,
    visibility_logit=0.3,
    log_box_uncertainty=0.1,
    adaptive_log_response=0.1,
    conservative_log_response=0.1,
    reconstruction_score=0.03,
    classifier_margin=0.1,
    min_half_box_score=0.03,
    histogram_similarity=0.02,
    embedding_similarity=0.03,
    prediction_error=0.03,
    siamese_logit=0.4,
    siamese_iou=0.05,
    siamese_logit_margin=0.5,
)
_MIN_FEATURE_VARIANCE = np.array(_MIN_FEATURE_STD) ** 2


def get_feature_index(name: str) -> int:
    """Return the index of a field of `CandidateFeatures` in the arrays that hold them."""
    return CandidateFeatures._fields.index(name)


def make_candidate_inputs(
    history: FeatureHistory, mean: np.ndarray, variance: np.ndarray, context: ContextFeatures
) -> np.ndarray:
    """Return the inputs named by `CANDIDATE_INPUT_NAMES`.

    The z-scores make the test stricter for a target whose features have varied little. Without
    them, a distractor of such a target would pass.

    Args:
        mean, variance: of the target's `CandidateFeatures` in high-confidence frames.
    """
    # The variance of the first few frames is an underestimate.
    min_variance = _MIN_FEATURE_VARIANCE * (1 + _WARMUP_VARIANCE_GAIN * context.statistics_warmup)
    z_scores = (history.moving_average - mean) / np.sqrt(variance + min_variance)
    return np.concatenate([history.current, np.clip(z_scores, _MIN_Z_SCORE, _MAX_Z_SCORE), context])


def compute_log_time(time_since_tracked: float) -> float:
    """Return the feature `log_time_since_tracked`, from seconds."""
    return math.log(min(time_since_tracked, MAX_TIME_SINCE_TRACKED) + 0.1)
