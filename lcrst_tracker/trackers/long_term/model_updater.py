"""Decides which models learn an accepted frame, and updates them."""

from __future__ import annotations

import enum
import math
from itertools import cycle

from ...features.affine_box import AffineBox
from ...inference.batching import run_task
from ..base import NOMINAL_PERIOD
from ..memory import SnapshotGallery, TargetSnapshot
from ..settings import LongTermSettings
from .frame_context import FrameContext
from .modes import Mode
from .numerics import compute_box_iou
from .refiner import NEW_CANDIDATE_DT
from .response import Peak
from .scheduler import UpdateScheduler
from .search_windows import SearchWindowScheduler
from .short_term import LocalWindow
from .target_models import TargetModels
from .track_state import TrackState

_SCALE_TEST_FACTORS = (0.72, 1.0, 0.55, 1.35)  # of the box's size; one in each test
_MAX_OTHER_OBJECT_IOU = 0.1  # with the target's box
_SCAN_PEAK_COUNT = 3


class _UpdateJob(enum.Enum):
    RECENT_TEMPLATE = enum.auto()
    FILTER = enum.auto()
    APPEARANCE_MODEL = enum.auto()
    SNAPSHOT = enum.auto()
    DISTRACTOR_SCAN = enum.auto()
    SCALE_TEST = enum.auto()


class ModelUpdater:
    """Holds the timers of one target's model updates, and its snapshots.

    Attributes:
        gallery: the crops that `Tracker.remember` exports.
    """

    def __init__(
        self,
        models: TargetModels,
        gallery: SnapshotGallery,
        image_size: tuple[int, int],
        settings: LongTermSettings,
    ) -> None:
        self.gallery = gallery
        self._settings = settings
        self._scheduler = UpdateScheduler()
        self._scale_test_factors = cycle(_SCALE_TEST_FACTORS)
        search_size = models.short_term_tracker.get_search_size
        self._scan_windows = SearchWindowScheduler(image_size, search_size)

    def advance(self, dt: float) -> None:
        """Advance the timers by `dt` seconds. Call it in every frame."""
        self._scheduler.advance(dt)

    def update_models(
        self,
        models: TargetModels,
        track: TrackState,
        context: FrameContext,
        window: LocalWindow,
        peaks: list[Peak],
    ) -> TrackState:
        """Run the updates that are due.

        Args:
            track: the state after this frame. Its hypothesis continues the track without a break.
            window, peaks: the window in which that hypothesis was located, and its peaks.

        Returns:
            `track`, with any new distractor or corrected size.
        """
        settings, parameters, hypothesis = self._settings, context.parameters, track.hypothesis
        consume_if_due = self._scheduler.consume_if_due
        load_scale = context.multi_target_interval_scale
        is_tracked = track.mode is Mode.TRACKING
        is_unoccluded = not models.statistics.is_partially_occluded(hypothesis)
        has_high_logit = hypothesis.logit > parameters.model_update_logit
        is_high_confidence = is_tracked and (
            (has_high_logit and is_unoccluded) or not settings.recovery
        )

        # A refinement can be from an earlier frame, which association may have rejected.
        is_template = is_tracked and is_unoccluded and not hypothesis.refinement.is_rejected
        if is_template and consume_if_due(
            _UpdateJob.RECENT_TEMPLATE, parameters.recent_template_interval
        ):
            models.refiner.queue_template(hypothesis.refinement)
        if is_high_confidence:
            models.statistics = models.statistics.add_sample(hypothesis, context.dt)
        if consume_if_due(_UpdateJob.FILTER, load_scale * settings.learn_every * NOMINAL_PERIOD):
            models.short_term_tracker.update_models(
                window, hypothesis.box, is_tracked, is_high_confidence
            )

        # At most one of the three slow jobs runs in a frame.
        if is_high_confidence:
            range_scale = context.get_close_range_interval_scale(hypothesis.box)
            update_interval = load_scale * parameters.appearance_update_interval * range_scale
            if consume_if_due(_UpdateJob.APPEARANCE_MODEL, update_interval):
                self._update_appearance_model(models, context, hypothesis.box, peaks)
                return track
            target_count = 1 + len(context.other_target_boxes)
            scan_interval = target_count * parameters.distractor_scan_interval
            if settings.recovery and consume_if_due(_UpdateJob.DISTRACTOR_SCAN, scan_interval):
                return self._scan_for_distractors(models, track, context)
        test_interval = load_scale * settings.refine_every / 2 * parameters.scale_test_interval
        if not models.siamese_branch and consume_if_due(_UpdateJob.SCALE_TEST, test_interval):
            return self._test_scale(models, track, context, window)
        return track

    def _update_appearance_model(
        self, models: TargetModels, context: FrameContext, box: AffineBox, peaks: list[Peak]
    ) -> None:
        matcher = models.appearance_matcher
        hard_negatives = [peak.box for peak in peaks if _is_other_object(peak.box, box)]
        matcher.update_model(matcher.sample_training_patches(context.sampler, box, hard_negatives))
        if self._scheduler.consume_if_due(_UpdateJob.SNAPSHOT, self.gallery.interval):
            self.gallery.add_snapshot(TargetSnapshot.from_frame(context.sampler, box))

    def _scan_for_distractors(
        self, models: TargetModels, track: TrackState, context: FrameContext
    ) -> TrackState:
        """Test whether the best other object in the next tile of the image resembles the target."""
        target_box = track.hypothesis.box
        window_box = self._scan_windows.get_next_scan_window(target_box)
        response_map = models.short_term_tracker.compute_wide_response(context.sampler, window_box)
        peaks = response_map.find_peaks(_SCAN_PEAK_COUNT)
        boxes = [peak.box for peak in peaks if _is_other_object(peak.box, target_box)]
        if not boxes:
            return track
        refinement = run_task(
            models.refiner.refine_box(context.sampler, boxes[0], NEW_CANDIDATE_DT)
        )
        logit = refinement.prediction.initial_template_logit
        is_similar = logit > context.parameters.distractor_logit
        if is_similar and _is_other_object(refinement.box, target_box):
            return track._replace(distractors=track.distractors.add_detection(refinement.box))
        return track

    def _test_scale(
        self, models: TargetModels, track: TrackState, context: FrameContext, window: LocalWindow
    ) -> TrackState:
        """Try another size, with the initial aspect ratio, against the initial filter.

        A box that has grown beyond the target matches all later models, so they cannot detect it.
        """
        box, initial_box = track.hypothesis.box, models.initial_hypothesis.box
        if context.is_large_and_truncated(box):
            return track  # the visible part has another shape, and a leg can match a whole person
        log_scale = math.log(next(self._scale_test_factors) * box.size / initial_box.size)
        test_box = initial_box.with_center(box.x, box.y).perturb(log_scale=log_scale)
        matched_box = models.short_term_tracker.match_initial_filter(
            context.sampler, context.clamp_box(test_box), window
        )
        if matched_box is None:
            return track
        models.refiner.reset_recent_template()
        return track.with_target_box(context.clamp_box(matched_box))


def _is_other_object(box: AffineBox, target_box: AffineBox) -> bool:
    return compute_box_iou(box, target_box) < _MAX_OTHER_OBJECT_IOU
