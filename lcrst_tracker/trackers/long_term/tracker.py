"""The long-term tracker, which detects the loss of its target and searches for it.

propose   predict the track -> find candidates -> refine and verify them -> choose the mode
commit    adopt that track -> update the models, if association accepted the box
"""

from __future__ import annotations

import copy
from dataclasses import dataclass

import numpy as np

from ...core.box import Box
from ...core.errors import InputError
from ...core.estimate import Estimate, State
from ...features.affine_box import AffineBox
from ...features.frame_sampler import CellGrid, FrameSampler
from ...inference.batching import InferenceTask, run_task
from ...inference.siamese_network import SiameseNetwork
from ..appearance.base import AppearanceModel
from ..base import Proposal, Tracker, TrackerInputs
from ..memory import Memory, SnapshotGallery, TargetSnapshot
from ..motion import ConstantVelocityModel
from ..settings import LongTermSettings
from .candidate_scorer import CandidateScorer
from .candidate_search import CandidateSearch, SearchResult
from .frame_context import FrameContext
from .hypothesis import Hypothesis
from .identification import (
    ProvisionalIdentification,
    compute_unidentified_score,
    get_identification_mode,
)
from .model_updater import ModelUpdater
from .modes import Mode, get_next_mode
from .numerics import sigmoid
from .parameters import DEFAULT_PARAMETERS, LongTermParameters
from .reasons import NOT_FOUND_SINCE_LOADING, describe_roi_caveat, get_next_reason
from .target_models import TargetModels, create_target_models
from .track_state import TrackState
from .verifier import Verifier, VerifierModel, VerifierSample
from .verifier_features import CalibrationFeatures, PredictionFeatures, compute_log_time

_MIN_CORRECTION_IOU = 0.7  # from this overlap, a correction moves the box and keeps the models
_SNAPSHOT_DT = 1.0  # seconds assumed between the snapshots of a saved target


@dataclass(frozen=True)
class LongTermProposal(Proposal):
    context: FrameContext
    search_result: SearchResult
    track: TrackState  # after this frame
    models: TargetModels  # the current ones, or a copy that is adapted to low light
    training_samples: list[VerifierSample]  # for `training/fit_verifier.py`


@dataclass
class _TrackedTarget:
    """All the state that `init` or `recall` creates."""

    grid: CellGrid
    image_ndim: int  # 2 if the models were initialized on gray images, 3 for color
    models: TargetModels
    track: TrackState
    search: CandidateSearch
    updater: ModelUpdater
    identification: ProvisionalIdentification | None = None  # of a loaded target


class LongTermTracker(Tracker):
    """Verifies the peaks of a correlation filter with a refiner network and an appearance model.

    Args:
        appearance_model: for this tracker alone; each `init` initializes it again.
        verifier: fitted for that kind of appearance model, and for `network`.
        network: an optional Siamese network, which any number of trackers can share.
    """

    def __init__(
        self,
        settings: LongTermSettings,
        appearance_model: AppearanceModel,
        verifier: Verifier,
        network: SiameseNetwork | None = None,
        parameters: LongTermParameters = DEFAULT_PARAMETERS,
    ) -> None:
        super().__init__(
            detects_loss=settings.recovery,
            network_description=network.description if network else "",
        )
        self._settings = settings
        self._appearance_model = appearance_model
        self._verifier = verifier
        self._network = network
        self._parameters = parameters
        self._target: _TrackedTarget | None = None

    def with_overrides(
        self, parameters: LongTermParameters | None = None, verifier: Verifier | None = None
    ) -> LongTermTracker:
        """Return a new tracker without a target, which differs only in the arguments given."""
        return LongTermTracker(
            self._settings,
            copy.deepcopy(self._appearance_model),
            verifier or self._verifier,
            self._network,
            parameters or self._parameters,
        )

    def remember(self) -> Memory:
        return Memory(self._get_target("remember").updater.gallery.snapshots)

    def move_box(self, box: Box) -> None:
        """Predict the next frame from `box` instead of the last estimate, keeping all models."""
        target = self._get_target("move_box")
        target.track = target.track.with_target_box(AffineBox.from_box(box))

    def drop_hypothesis(self) -> None:
        """Stop following the last box, which is on another object, and search for the target."""
        target = self._get_target("drop_hypothesis")
        target.track = target.track._replace(mode=Mode.SEARCHING)
        target.models.short_term_tracker.roll_back()
        target.models.refiner.reset_recent_template()

    def _initialize(self, image: np.ndarray, box: Box) -> None:
        self._set_target(self._create_target(image, image, AffineBox.from_box(box)))

    def _initialize_from_memory(self, image: np.ndarray, memory: Memory) -> Estimate:
        if not self._settings.recovery:
            return super()._initialize_from_memory(image, memory)
        size = memory.get_expected_size(image)
        crops = [snapshot.decode_resized(image, size) for snapshot in memory.views]
        first_crop, first_box = crops[0]
        target = self._create_target(image, first_crop, AffineBox.from_box(first_box))
        for crop, box in crops[1:]:
            self._train_on_snapshot(target, crop, AffineBox.from_box(box))
        target.updater.gallery = SnapshotGallery(memory.views)
        target.identification = ProvisionalIdentification(memory)

        # Start as if the target had been lost for so long that no hypothesis is continued.
        time_since_tracked = self._parameters.uncertain_timeout
        image_height, image_width = image.shape[:2]
        center_box = target.models.statistics.mean_box.with_center(
            image_width / 2, image_height / 2
        )
        target_motion = ConstantVelocityModel(center_box, self._parameters.long_term_motion)
        target.track = target.track._replace(
            mode=Mode.SEARCHING,
            target_motion=target_motion.advance(time_since_tracked),
            time=time_since_tracked,
            has_position_prior=False,
            reason=NOT_FOUND_SINCE_LOADING,
        )
        target.updater.advance(time_since_tracked)
        self._set_target(target)
        box = center_box.box.clip_to_image(image_width, image_height)
        return Estimate(box, score=0.0, state=State.LOST, reason=NOT_FOUND_SINCE_LOADING)

    def _correct(self, image: np.ndarray, box: Box) -> None:
        target = self._get_target("correct")
        track = target.track
        if track.mode is Mode.TRACKING and track.hypothesis.box.box.iou(box) >= _MIN_CORRECTION_IOU:
            self.move_box(box)
            return
        new_target = self._create_target(image, image, AffineBox.from_box(box))
        new_target.track = new_target.track._replace(distractors=track.distractors)
        self._set_target(new_target)

    def _propose(self, inputs: TrackerInputs) -> InferenceTask[Proposal]:
        target = self._get_target("propose")
        predicted_track = target.track.predict(inputs)
        illumination = predicted_track.illumination
        sampler = self._make_sampler(inputs.image, target.grid, illumination.lookup_table)
        context = FrameContext(
            sampler, predicted_track, inputs.dt, inputs.other_target_boxes, inputs.priors
        )
        models = target.models
        if illumination.gain_dropped and predicted_track.mode is Mode.TRACKING:
            models = yield from self._adapt_to_low_light(models, context)

        scorer = CandidateScorer(context, models, self._verifier)
        result = yield from target.search.find_best_candidate(scorer)

        mode = self._select_mode(context, result.best, target.image_ndim)
        target_box = result.best.box if mode is Mode.TRACKING else context.predicted_target_box
        track = predicted_track.apply_transition(
            mode,
            result.best,
            distractors=predicted_track.distractors.update_from_peaks(result.peaks, target_box),
            reason=get_next_reason(context, result, mode),
        )
        estimate = self._make_estimate(scorer, track)
        return LongTermProposal(estimate, context, result, track, models, scorer.training_samples)

    def _commit(self, proposal: LongTermProposal, accepted: bool) -> None:
        target = self._get_target("commit")
        context, track, result = proposal.context, proposal.track, proposal.search_result
        if target.identification and context.track.has_position_prior:
            if not track.mode.is_continuous:
                self._undo_identification(target.identification, proposal)
                return
            if accepted and track.mode is Mode.TRACKING:
                target.identification = target.identification.add_tracked_frame(
                    context.dt, self._parameters
                )
        target.track = track
        target.updater.advance(context.dt)
        if accepted:
            target.models = proposal.models

        is_continuous = track.mode.is_continuous and not track.hypothesis.is_new
        if context.track.mode.is_continuous and not is_continuous:
            target.models.short_term_tracker.roll_back()
        if track.mode is Mode.TRACKING:
            target.search.restart_search()
        else:
            target.models.refiner.discard_queued_template()

        image = context.sampler.image
        if not accepted:
            refinement = track.hypothesis.refinement._replace(is_rejected=True)
            hypothesis = track.hypothesis._replace(refinement=refinement)
            target.track = track._replace(hypothesis=hypothesis)
        elif track.mode is Mode.TRACKING and image.ndim != target.image_ndim:
            self._initialize(image, proposal.estimate.box)  # the color models no longer apply
        elif is_continuous and result.continuation:
            target.track = target.updater.update_models(
                target.models, track, context, result.continuation.window, result.peaks
            )

    def _undo_identification(
        self, identification: ProvisionalIdentification, proposal: LongTermProposal
    ) -> None:
        """Discard the position and the models of a short track, which may be a stranger's."""
        self._initialize_from_memory(proposal.context.sampler.image, identification.memory)
        target = self._get_target("commit")
        target.track = target.track._replace(reason=proposal.track.reason)

    def _get_target(self, method_name: str) -> _TrackedTarget:
        if self._target is None:
            raise InputError(f"call init or recall before {method_name}")
        return self._target

    def _set_target(self, target: _TrackedTarget) -> None:
        """`target` must be complete, since `remember` can read it from another thread."""
        self._target = target
        self.caveat = describe_roi_caveat(target.models.initial_hypothesis, self._parameters)

    def _create_target(
        self, image: np.ndarray, template_image: np.ndarray, box: AffineBox
    ) -> _TrackedTarget:
        """Learn the target at `box` in `template_image`, to track it from `image` on."""
        settings, parameters = self._settings, self._parameters
        image_size = (image.shape[1], image.shape[0])
        grid = CellGrid(box, settings.patch_cells)
        sampler = self._make_sampler(template_image, grid)
        models = create_target_models(
            sampler, box, self._appearance_model, self._network, settings, parameters
        )
        gallery = SnapshotGallery((TargetSnapshot.from_frame(sampler, box),))
        return _TrackedTarget(
            grid,
            image.ndim,
            models,
            track=TrackState.from_first_frame(image, models.initial_hypothesis, parameters),
            search=CandidateSearch(models, image_size, settings, parameters),
            updater=ModelUpdater(models, gallery, image_size, settings),
        )

    def _make_sampler(
        self, image: np.ndarray, grid: CellGrid, lookup_table: np.ndarray | None = None
    ) -> FrameSampler:
        extract_embeddings = self._network.extract_embeddings if self._network else None
        return FrameSampler(image, grid, lookup_table, extract_embeddings)

    def _train_on_snapshot(self, target: _TrackedTarget, crop: np.ndarray, box: AffineBox) -> None:
        """Update the models as for a high-confidence frame that shows the target at `box`."""
        models, matcher = target.models, target.models.appearance_matcher
        sampler = self._make_sampler(crop, target.grid)
        track = target.track.with_target_box(box)._replace(time=_SNAPSHOT_DT)
        scorer = CandidateScorer(FrameContext(sampler, track, _SNAPSHOT_DT), models, self._verifier)
        window = models.short_term_tracker.compute_local_response(sampler, box)
        peak = window.response_map.sample_at_box(box)
        hypothesis = run_task(scorer.score_continuation(peak, track.hypothesis, predicted_box=box))
        duration = self._parameters.appearance_update_interval
        models.statistics = models.statistics.add_sample(hypothesis, duration)
        models.short_term_tracker.update_models(
            window, box, is_tracked=True, is_high_confidence=True
        )
        matcher.update_model(matcher.sample_training_patches(sampler, box))

    def _adapt_to_low_light(
        self, models: TargetModels, context: FrameContext
    ) -> InferenceTask[TargetModels]:
        """Return a copy of `models` that has learned this frame, with its amplified noise.

        Returns `models` itself unless the previous frame was of high confidence and the filter's
        response is still high.
        """
        parameters, previous = self._parameters, context.track.hypothesis
        has_high_logit = previous.logit > parameters.model_update_logit
        if not has_high_logit or models.statistics.is_partially_occluded(previous):
            return models
        window = models.short_term_tracker.compute_local_response(
            context.sampler, context.predict_window_box()
        )
        [peak] = window.response_map.find_peaks(1)
        previous_log_response = previous.features.adaptive_log_response
        if peak.adaptive_log_response <= previous_log_response - parameters.response_drop_threshold:
            return models
        return (yield from models.make_adapted_copy(context.sampler, context.clamp_box(peak.box)))

    def _select_mode(self, context: FrameContext, best: Hypothesis, model_image_ndim: int) -> Mode:
        if not self._settings.recovery:
            return Mode.TRACKING
        mode, parameters = context.track.mode, self._parameters
        if not context.track.has_position_prior:
            return get_identification_mode(best, parameters)
        # A switch between color and gray invalidates the verifier's features, but not the filter.
        has_color_changed = context.sampler.image.ndim != model_image_ndim
        has_strong_response = best.features.adaptive_log_response > parameters.strong_log_response
        if mode is Mode.TRACKING and has_color_changed and has_strong_response:
            return Mode.TRACKING
        return get_next_mode(mode, best.logit, best.age, context.time_since_tracked, parameters)

    def _make_estimate(self, scorer: CandidateScorer, track: TrackState) -> Estimate:
        """Report the hypothesis, or the target's predicted box if that is more probable."""
        context, hypothesis = scorer.context, track.hypothesis
        is_tracked = track.mode is Mode.TRACKING
        box, logit, state = hypothesis.box, hypothesis.logit, State.TRACKING
        velocity_x, velocity_y = track.hypothesis_motion.velocity
        ego_velocity_x, ego_velocity_y = track.ego_velocity
        velocity = (velocity_x + ego_velocity_x, velocity_y + ego_velocity_y)
        if not is_tracked:
            is_coasting = context.time_since_tracked <= self._settings.coast_time
            state = State.COASTING if is_coasting else State.LOST
            predicted_box = context.clamp_box(context.predicted_target_box)
            features = PredictionFeatures(
                compute_log_time(context.time_since_tracked),
                context.get_in_image_fraction(context.predicted_target_box),
            )
            predicted_logit = scorer.compute_logit(
                VerifierModel.PREDICTION, predicted_box, features
            )
            if predicted_logit > logit:
                box, logit, velocity = predicted_box, predicted_logit, (0.0, 0.0)

        if track.has_position_prior:
            calibration = CalibrationFeatures(logit, is_tracked, logit if is_tracked else 0.0)
            score = sigmoid(scorer.compute_logit(VerifierModel.CALIBRATION, box, calibration))
        else:
            score = compute_unidentified_score(hypothesis, self._parameters)
        return Estimate(
            context.clip_box(box),
            score=score,
            state=state,
            velocity=velocity,
            partly_hidden=is_tracked and scorer.models.statistics.is_partially_occluded(hypothesis),
            reason=track.reason,
        )
