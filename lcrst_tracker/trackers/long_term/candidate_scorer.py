"""Turns a peak into a hypothesis with a logit. Scoring changes no model."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...core.priors import DepthGateResult
from ...features.affine_box import AffineBox
from ...inference.batching import InferenceTask
from .frame_context import FrameContext
from .hypothesis import (
    Hypothesis,
    Veto,
    make_candidate_features,
    start_feature_history,
    update_feature_history,
)
from .identification import accumulate_evidence
from .numerics import clamp, compute_ema_weight
from .refiner import NEW_CANDIDATE_DT, Refinement
from .response import Peak
from .siamese_branch import SiameseBranch, SiamesePrediction
from .target_models import TargetModels
from .verifier import Verifier, VerifierModel, VerifierSample
from .verifier_features import (
    MAX_TIME_SINCE_TRACKED,
    ContextFeatures,
    compute_log_time,
    get_feature_index,
    make_candidate_inputs,
)

_VETO_LOGIT = -10.0
_OTHER_TARGET_IOU = 0.4  # above it, a candidate is on another target
_FULL_DEPTH_BONUS_MARGIN = 0.5  # the classifier margin from which the whole bonus is added
_ADAPTIVE_RESPONSE_INDEX = get_feature_index("adaptive_log_response")

# The verifier's weights are fitted to features with these limits and offsets.
_MAX_PREDICTION_ERROR = 2.0  # box sizes
_MAX_RECENT_LOGIT = 4.0
_MAX_TENTATIVE_AGE = 1.0  # seconds
_MAX_LOG_SIZE_CHANGE = 1.5
_MAX_LOG_ASPECT_CHANGE = 2.0
_DISTANCE_TIME_OFFSET = 0.2  # seconds
_HIGH_RECONSTRUCTION_SCORE = 0.6


class StageFlags(NamedTuple):
    """Which of the expensive stages run on a candidate."""

    siamese: bool = True
    refiner: bool = True
    appearance: bool = True


_ALL_STAGES = StageFlags()


class CandidateScorer:
    """Scores the candidates of one frame.

    Attributes:
        training_samples: every evaluation of the verifier so far.
    """

    def __init__(self, context: FrameContext, models: TargetModels, verifier: Verifier) -> None:
        self.context = context
        self.models = models
        self.training_samples: list[VerifierSample] = []
        self._verifier = verifier
        self._parameters = context.parameters

    def score_new_candidate(
        self, peak: Peak, siamese_prediction: SiamesePrediction | None = None
    ) -> InferenceTask[Hypothesis]:
        """Run all stages on `peak`, and return it as a new hypothesis.

        Args:
            siamese_prediction: the prediction that proposed `peak`, if the Siamese branch did.
        """
        models, matcher, sampler = self.models, self.models.appearance_matcher, self.context.sampler
        box = self.context.clamp_box(peak.box)
        if models.siamese_branch and siamese_prediction is None:
            embedding_similarity = yield from matcher.compute_embedding_similarity(sampler, box)
            if embedding_similarity < self._parameters.min_embedding_similarity:
                return models.initial_hypothesis._replace(box=box, logit=_VETO_LOGIT)
            box, siamese_prediction = yield from self._run_siamese_stage(
                models.siamese_branch, box, NEW_CANDIDATE_DT, use_full_window=False
            )
        box, refinement = yield from self._run_refiner_stage(box, NEW_CANDIDATE_DT)
        similarity = yield from matcher.compute_scores(sampler, box)
        features = make_candidate_features(
            peak, refinement, siamese_prediction, similarity, prediction_error=0.0
        )
        history = start_feature_history(features)
        candidate = Hypothesis(box, refinement, siamese_prediction, similarity, features, history)
        return self._verify_candidate(candidate, previous=None)

    def score_continuation(
        self,
        peak: Peak,
        previous: Hypothesis,
        predicted_box: AffineBox,
        stages: StageFlags = _ALL_STAGES,
    ) -> InferenceTask[Hypothesis]:
        """Return `previous` updated with `peak`, which was expected at `predicted_box`.

        A stage that is disabled in `stages` reuses its output from `previous`. The refiner and the
        appearance model always run if the log response fell by more than `response_drop_threshold`.
        """
        context, models, parameters = self.context, self.models, self._parameters
        mean_log_response = previous.feature_history.moving_average[_ADAPTIVE_RESPONSE_INDEX]
        if peak.adaptive_log_response < mean_log_response - parameters.response_drop_threshold:
            stages = stages._replace(refiner=True, appearance=True)
        box = context.clamp_box(peak.box)

        siamese_prediction = previous.siamese_prediction
        time_since_siamese_prediction = previous.time_since_siamese_prediction + context.dt
        if models.siamese_branch and stages.siamese:
            box, siamese_prediction = yield from self._run_siamese_stage(
                models.siamese_branch,
                box,
                time_since_siamese_prediction,
                use_full_window=previous.is_changing(parameters.min_steady_iou),
            )
            time_since_siamese_prediction = 0.0

        refinement = previous.refinement
        time_since_refinement = previous.time_since_refinement + context.dt
        if stages.refiner:
            box, refinement = yield from self._run_refiner_stage(box, time_since_refinement)
            time_since_refinement = 0.0

        similarity = previous.similarity
        if stages.appearance:
            similarity = yield from models.appearance_matcher.compute_scores(context.sampler, box)

        prediction_error = min(box.get_distance_to(predicted_box) / box.size, _MAX_PREDICTION_ERROR)
        features = make_candidate_features(
            peak, refinement, siamese_prediction, similarity, prediction_error
        )
        history = update_feature_history(
            previous, features, context.dt, parameters.feature_average_time_constant
        )
        candidate = Hypothesis(
            box,
            refinement,
            siamese_prediction,
            similarity,
            features,
            history,
            age=previous.age + context.dt,
            time_since_refinement=time_since_refinement,
            time_since_siamese_prediction=time_since_siamese_prediction,
        )
        return self._verify_candidate(candidate, previous)

    def compute_logit(
        self, model: VerifierModel, box: AffineBox, inputs: np.ndarray | Sequence[float]
    ) -> float:
        """Evaluate one of the verifier's models for `box`, and record the training sample."""
        sample = VerifierSample(model, self.context.clip_box(box), inputs)
        self.training_samples.append(sample)
        return self._verifier.compute_logit(sample)

    def _run_siamese_stage(
        self, branch: SiameseBranch, box: AffineBox, dt: float, use_full_window: bool
    ) -> InferenceTask[tuple[AffineBox, SiamesePrediction]]:
        prediction = yield from branch.predict_near_box(self.context.sampler, box, use_full_window)
        return self.context.clamp_box(branch.blend_box(box, prediction, dt)), prediction

    def _run_refiner_stage(
        self, box: AffineBox, dt: float
    ) -> InferenceTask[tuple[AffineBox, Refinement]]:
        if self.models.siamese_branch:
            dt *= self.models.siamese_branch.refiner_weight
        refinement = yield from self.models.refiner.refine_box(self.context.sampler, box, dt)
        return self.context.clamp_box(refinement.box), refinement

    def _verify_candidate(self, candidate: Hypothesis, previous: Hypothesis | None) -> Hypothesis:
        """Return `candidate` with its logit, and the other results of verification."""
        context, parameters, statistics = self.context, self._parameters, self.models.statistics
        is_continuous = context.track.mode.is_continuous and previous is not None
        context_features = self._make_context_features(candidate, previous, is_continuous)
        depth_result = context.apply_depth_gate(candidate.box, is_continuous)
        veto = self._find_veto(candidate, context_features, depth_result, is_continuous)

        logit = _VETO_LOGIT
        if veto is None:
            inputs = make_candidate_inputs(
                candidate.feature_history, statistics.mean, statistics.variance, context_features
            )
            model = VerifierModel.CONTINUATION if is_continuous else VerifierModel.DETECTION
            logit = self.compute_logit(model, candidate.box, inputs)
            if depth_result is DepthGateResult.AT_STATIC_POSITION:
                # The surface under a removed flat target has the same depth, so scale the bonus by
                # the classifier margin, which is negative for background.
                margin_fraction = candidate.features.classifier_margin / _FULL_DEPTH_BONUS_MARGIN
                logit += parameters.static_depth_bonus * clamp(margin_fraction, 0.0, 1.0)
        if context.track.has_position_prior and not context.is_large_and_truncated(candidate.box):
            penalty = statistics.compute_mismatch_penalty(candidate)
            if not is_continuous:
                penalty = min(penalty, parameters.max_redetection_mismatch_penalty)
            logit -= penalty
        identity_evidence = 0.0
        if previous and not context.track.has_position_prior:
            identity_evidence = accumulate_evidence(previous, logit, context.dt, parameters)

        return candidate._replace(
            logit=logit,
            recent_min_logit=self._compute_recent_min_logit(logit, previous),
            identity_evidence=identity_evidence,
            is_occluded_in_depth=depth_result is DepthGateResult.PARTIALLY_OCCLUDED,
            veto=veto,
        )

    def _find_veto(
        self,
        candidate: Hypothesis,
        context_features: ContextFeatures,
        depth_result: DepthGateResult,
        is_continuous: bool,
    ) -> Veto | None:
        if candidate.refinement.contrast <= self._parameters.min_contrast:
            return Veto.NO_CONTRAST
        if not is_continuous:
            is_on_other_target = any(
                candidate.box.box.iou(other_box) > _OTHER_TARGET_IOU
                for other_box in self.context.other_target_boxes
            )
            if is_on_other_target or context_features.matches_distractor:
                return Veto.OTHER_OBJECT
        if depth_result is DepthGateResult.OCCLUDED:
            return Veto.DEPTH_OCCLUDED
        if depth_result is DepthGateResult.UNREACHABLE:
            return Veto.DEPTH_UNREACHABLE
        return None

    def _compute_recent_min_logit(self, logit: float, previous: Hypothesis | None) -> float:
        """Return a minimum that falls to `logit` at once, and rises to it exponentially."""
        logit = clamp(logit, -_MAX_RECENT_LOGIT, _MAX_RECENT_LOGIT)
        if previous is None:
            return logit
        weight = compute_ema_weight(self.context.dt, self._parameters.statistics_time_constant)
        return min(logit, previous.recent_min_logit + weight * (logit - previous.recent_min_logit))

    def _make_context_features(
        self, candidate: Hypothesis, previous: Hypothesis | None, is_continuous: bool
    ) -> ContextFeatures:
        context, track, statistics = self.context, self.context.track, self.models.statistics
        box, predicted_box = candidate.box, context.predicted_target_box
        initial_box = self.models.initial_hypothesis.box
        time_constant = self._parameters.feature_average_time_constant

        distance = log_size_change = 0.0
        if track.has_position_prior:
            distance = box.get_distance_to(predicted_box) / predicted_box.size
            log_size_change = abs(math.log(box.size / statistics.latest_sample.box.size))
        time_since_tracked = min(context.time_since_tracked, MAX_TIME_SINCE_TRACKED)
        normalized_distance = math.log1p(distance / (_DISTANCE_TIME_OFFSET + time_since_tracked))
        aspect_change = box.width * initial_box.height / box.height / initial_box.width
        tentative_age = 0.0 if track.mode.is_continuous else candidate.age
        reconstruction_excess = candidate.features.reconstruction_score - _HIGH_RECONSTRUCTION_SCORE
        return ContextFeatures(
            is_new=previous is None,
            tentative_age=min(tentative_age, _MAX_TENTATIVE_AGE),
            recent_min_logit=previous.recent_min_logit if previous else 0.0,
            log_time_since_tracked=compute_log_time(time_since_tracked),
            log_distance=math.log1p(distance),
            time_normalized_distance=normalized_distance,
            log_size_change=min(log_size_change, _MAX_LOG_SIZE_CHANGE),
            log_aspect_change=min(abs(math.log(aspect_change)), _MAX_LOG_ASPECT_CHANGE),
            in_image_fraction=context.get_in_image_fraction(box),
            predicted_in_image_fraction=context.get_in_image_fraction(predicted_box),
            is_at_border=context.is_at_border(box),
            matches_distractor=track.distractors.matches_distractor(box, predicted_box),
            distance_among_distractors=normalized_distance if track.distractors.tracks else 0.0,
            reconstruction_excess=max(reconstruction_excess, 0.0),
            init_decay=math.exp(-track.time / time_constant) if is_continuous else 0.0,
            statistics_warmup=math.exp(-statistics.duration / time_constant),
        )
