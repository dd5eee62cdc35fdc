"""Chooses the regions that are searched in a frame, and returns their best hypothesis."""

from __future__ import annotations

import enum
import math
from typing import NamedTuple

from ...features.affine_box import AffineBox
from ...inference.batching import InferenceTask
from ..base import NOMINAL_PERIOD
from ..settings import LongTermSettings
from .candidate_scorer import CandidateScorer, StageFlags
from .frame_context import FrameContext
from .hypothesis import Hypothesis
from .modes import Mode
from .numerics import compute_box_iou
from .parameters import LongTermParameters
from .response import Peak, ResponseMap
from .scheduler import UpdateScheduler
from .search_windows import PeakTabuList, SearchWindowScheduler
from .short_term import LocalWindow
from .target_models import TargetModels

_MAX_ALTERNATIVE_IOU = 0.5  # with the current hypothesis, for a peak to be another candidate
_DETECTION_PEAK_COUNT = 3  # the peaks around a detection that may replace its box
_MIN_DETECTION_PEAK_IOU = 0.3
# The interval between local windows at a lost target's predicted position starts at this fraction
# of `wide_search_interval`, and grows by this much per second until it equals it.
_PREDICTED_INTERVAL_FRACTION = 0.3
_PREDICTED_INTERVAL_GROWTH = 0.5


class _SearchJob(enum.Enum):
    REFINER = enum.auto()
    APPEARANCE = enum.auto()
    SIAMESE = enum.auto()
    WIDE_SEARCH = enum.auto()
    SIAMESE_SEARCH = enum.auto()
    PREDICTED_POSITION_SEARCH = enum.auto()


class Continuation(NamedTuple):
    """The previous frame's hypothesis in this frame, and the window in which it was located."""

    hypothesis: Hypothesis
    window: LocalWindow


class SearchResult(NamedTuple):
    best: Hypothesis
    peaks: list[Peak]  # of the continuation's window, or else of the window that was searched
    continuation: Continuation | None = None  # None in mode SEARCHING


class CandidateSearch:
    """Holds the timers and the order of the search windows, for images of `image_size`."""

    def __init__(
        self,
        models: TargetModels,
        image_size: tuple[int, int],
        settings: LongTermSettings,
        parameters: LongTermParameters,
    ) -> None:
        self._settings = settings
        self._parameters = parameters
        self._scheduler = UpdateScheduler()
        self._tabu_list = PeakTabuList(parameters.peak_retry_interval)
        filter_search_size = models.short_term_tracker.get_search_size
        self._filter_windows = SearchWindowScheduler(image_size, filter_search_size)
        self._siamese_windows: SearchWindowScheduler | None = None
        if models.siamese_branch:
            siamese_search_size = models.siamese_branch.get_search_size
            self._siamese_windows = SearchWindowScheduler(image_size, siamese_search_size)

    def find_best_candidate(self, scorer: CandidateScorer) -> InferenceTask[SearchResult]:
        """Search the frame of `scorer`. Detections are scored only if no candidate is confident."""
        context = scorer.context
        self._scheduler.advance(context.dt)
        self._tabu_list.advance(context.dt)
        if context.track.mode is Mode.SEARCHING:
            result = yield from self._search_image(scorer)
        else:
            result = yield from self._continue_hypothesis(scorer)
        if result.best.logit >= self._parameters.skip_search_logit:
            return result
        for box in context.priors.detection_boxes:
            candidate = yield from self._score_detection(scorer, AffineBox.from_box(box))
            if candidate.logit > result.best.logit + self._get_switch_margin(context, result.best):
                result = result._replace(best=candidate)
        return result

    def restart_search(self) -> None:
        """Make the next search start at the predicted position. Call it in each tracked frame."""
        self._tabu_list.clear()
        self._filter_windows.restart_sweep()
        if self._siamese_windows:
            self._siamese_windows.restart_sweep()

    def _continue_hypothesis(self, scorer: CandidateScorer) -> InferenceTask[SearchResult]:
        """Locate the current hypothesis. Unless it is confident, score one alternative too."""
        context, settings = scorer.context, self._settings
        # Without a position prior, the hypothesis may be a stranger and must not delay the sweep.
        has_position_prior = context.track.has_position_prior
        predicted_box = context.predict_window_box()
        short_term_tracker = scorer.models.short_term_tracker
        window = short_term_tracker.compute_local_response(context.sampler, predicted_box)
        peaks = window.response_map.find_peaks(settings.peaks)
        stages = self._select_stages(context)
        hypothesis = yield from scorer.score_continuation(
            peaks[0], context.track.hypothesis, predicted_box, stages
        )
        result = SearchResult(hypothesis, peaks, Continuation(hypothesis, window))
        is_confident = has_position_prior and hypothesis.logit >= self._parameters.skip_search_logit
        if is_confident or not settings.recovery:
            return result

        # The Siamese network has already compared the objects in the local window, if it ran.
        siamese_prediction = hypothesis.siamese_prediction if stages.siamese else None
        alternatives = [] if siamese_prediction else peaks
        if has_position_prior and siamese_prediction and siamese_prediction.logit_margin < 0:
            runner_up_box = context.clamp_box(siamese_prediction.runner_up_box)
            alternatives = [window.response_map.sample_at_box(runner_up_box)]
        elif self._scheduler.consume_if_due(
            _SearchJob.WIDE_SEARCH, self._parameters.wide_search_interval
        ):
            alternatives = self._find_wide_window_peaks(scorer)
        alternative = self._tabu_list.select_untested_peak(
            [
                peak
                for peak in alternatives
                if compute_box_iou(peak.box, hypothesis.box) < _MAX_ALTERNATIVE_IOU
            ]
        )
        if alternative:
            candidate = yield from scorer.score_new_candidate(alternative)
            if candidate.logit > hypothesis.logit + self._get_switch_margin(context, hypothesis):
                return result._replace(best=candidate)
        return result

    def _get_switch_margin(self, context: FrameContext, hypothesis: Hypothesis) -> float:
        """Return the logit by which another candidate must exceed `hypothesis` to replace it."""
        has_evidence = context.track.has_position_prior or hypothesis.identity_evidence > 0
        return self._settings.loyalty if has_evidence and not hypothesis.is_new else 0.0

    def _select_stages(self, context: FrameContext) -> StageFlags:
        """Return the stages that are due. Without high confidence, they run more often."""
        parameters, previous = self._parameters, context.track.hypothesis
        refiner_interval = appearance_interval = 0.0
        siamese_interval = parameters.siamese_fast_interval
        if context.track.mode is Mode.TRACKING and previous.logit > parameters.model_update_logit:
            refine_every = self._settings.refine_every
            range_scale = context.get_close_range_interval_scale(previous.box)
            refiner_interval = refine_every * NOMINAL_PERIOD
            appearance_interval = refine_every * parameters.appearance_score_interval * range_scale
            if not previous.is_changing(parameters.min_steady_iou):
                siamese_interval = context.multi_target_interval_scale * parameters.siamese_interval
        return StageFlags(
            siamese=self._scheduler.consume_if_due(_SearchJob.SIAMESE, siamese_interval),
            refiner=self._scheduler.consume_if_due(_SearchJob.REFINER, refiner_interval),
            appearance=self._scheduler.consume_if_due(_SearchJob.APPEARANCE, appearance_interval),
        )

    def _search_image(self, scorer: CandidateScorer) -> InferenceTask[SearchResult]:
        """Search one window for a lost target, and score one candidate."""
        context, models = scorer.context, scorer.models
        if (
            models.siamese_branch
            and self._siamese_windows
            and self._scheduler.consume_if_due(
                _SearchJob.SIAMESE_SEARCH, self._parameters.siamese_search_interval
            )
        ):
            window_box = _get_next_window(scorer, self._siamese_windows)
            prediction = yield from models.siamese_branch.search_region(context.sampler, window_box)
            box = context.clamp_box(prediction.box)
            peak = _compute_local_response_map(scorer, box).sample_at_box(box)
            candidate = yield from scorer.score_new_candidate(peak, prediction)
            return SearchResult(candidate, [peak])

        if self._consume_predicted_position_search(context):
            box = context.clamp_box(context.predicted_target_box)
            peaks = _compute_local_response_map(scorer, box).find_peaks(self._settings.peaks)
        else:
            peaks = self._find_wide_window_peaks(scorer)
        peak = self._tabu_list.select_untested_peak(peaks) or peaks[0]
        candidate = yield from scorer.score_new_candidate(peak)
        return SearchResult(candidate, peaks)

    def _consume_predicted_position_search(self, context: FrameContext) -> bool:
        if not context.track.has_position_prior:
            return False
        growth = _PREDICTED_INTERVAL_GROWTH * context.time_since_tracked
        fraction = min(_PREDICTED_INTERVAL_FRACTION + growth, 1)
        interval = self._parameters.wide_search_interval * fraction
        return self._scheduler.consume_if_due(_SearchJob.PREDICTED_POSITION_SEARCH, interval)

    def _find_wide_window_peaks(self, scorer: CandidateScorer) -> list[Peak]:
        window_box = _get_next_window(scorer, self._filter_windows)
        short_term_tracker = scorer.models.short_term_tracker
        response_map = short_term_tracker.compute_wide_response(scorer.context.sampler, window_box)
        return response_map.find_peaks(self._settings.peaks + 1)

    def _score_detection(
        self, scorer: CandidateScorer, detection_box: AffineBox
    ) -> InferenceTask[Hypothesis]:
        """Score the best peak that overlaps `detection_box`, or else that box itself."""
        box = scorer.context.clamp_box(detection_box)
        response_map = _compute_local_response_map(scorer, box)
        for peak in response_map.find_peaks(_DETECTION_PEAK_COUNT):
            if compute_box_iou(peak.box, box) > _MIN_DETECTION_PEAK_IOU:
                return scorer.score_new_candidate(peak)
        return scorer.score_new_candidate(response_map.sample_at_box(box))


def _compute_local_response_map(scorer: CandidateScorer, box: AffineBox) -> ResponseMap:
    short_term_tracker = scorer.models.short_term_tracker
    return short_term_tracker.compute_local_response(scorer.context.sampler, box).response_map


def _get_next_window(scorer: CandidateScorer, windows: SearchWindowScheduler) -> AffineBox:
    context, models = scorer.context, scorer.models
    predicted_box = context.clamp_box(context.predicted_target_box)
    # The box may have drifted before the loss, so its mean and initial shapes are tried too.
    mean_box, initial_box = models.statistics.mean_box, models.initial_hypothesis.box
    initial_shape = initial_box.perturb(log_scale=math.log(mean_box.size / initial_box.size))
    shapes = (predicted_box, mean_box, initial_shape)
    return context.clamp_box(windows.get_next_window(predicted_box, shapes))
