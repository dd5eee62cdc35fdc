"""One target: its tracker, its recent estimates, and its position in the frame stream."""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..association.duplicate_suppression import TargetIdentity
from ..core.box import Box
from ..core.estimate import Estimate, State
from ..core.priors import TrackingPriors
from ..core.track import Track
from ..inference.batching import InferenceTask
from ..trackers.base import Proposal, Tracker
from ..trackers.memory import Memory
from .frame_buffer import BufferedFrame
from .roi import Roi

# Seconds
_MAX_SUPPRESSED_COASTING = 1.0  # for which a suppressed target is COASTING before it is LOST
_MAX_CORRECTION_OFFSET = 0.1  # between a correction's stamp and the estimate that it is applied to
_MAX_LOST_TIME_STEP = 5.0  # that one frame can add to the time lost, since its stamp may be wrong

_MIN_CORRECTION_VISIBLE_FRACTION = 0.9  # a truncated box would make the tracker learn a fragment
_ESTIMATE_HISTORY_LENGTH = 128  # frames, for detections that arrive late
_instance_ids = itertools.count(1)


class TargetProposal(NamedTuple):
    tracker_proposal: Proposal
    estimate: Estimate  # the tracker's, with any correction applied
    is_corrected: bool


class _StampedEstimate(NamedTuple):
    stamp: int
    estimate: Estimate


class _Correction(NamedTuple):
    """The tracker's box in a past frame, and a detector's box for the same frame."""

    estimated_box: Box
    detected_box: Box


class Target:
    """Each frame takes three calls: `propose` and `commit`, which are slow and run without the
    pipeline's lock, and then `record_estimate`, which makes the result visible to other threads.

    Attributes:
        estimate: for the frame `sequence_number`, the last one that the tracker was given.
        latest_number_at_catch_up: the stream's latest sequence number at the last catch-up step.
        suggested_boxes: detections for the tracker to evaluate in its next frame.
    """

    def __init__(
        self, roi: Roi, tracker_name: str, tracker: Tracker, entry: BufferedFrame, image: np.ndarray
    ) -> None:
        """Initialize `tracker` on `image`, the decoded pixels of `entry`."""
        tracker.use_shared_scene()
        if roi.memory:
            self.estimate = tracker.recall(image, roi.memory, entry.time_seconds)
        else:
            tracker.init(image, roi.box, entry.time_seconds)
            self.estimate = Estimate(roi.box, 1.0, State.TRACKING)
        self.id = roi.id
        self.tracker_name = tracker_name
        self.identity = TargetIdentity(
            next(_instance_ids), tracker.detects_loss, self.estimate.seen
        )
        self.sequence_number = entry.sequence_number
        self.latest_number_at_catch_up = entry.sequence_number
        self.suggested_boxes: Sequence[Box] = ()
        self._roi = roi
        self._tracker = tracker
        self._init_warning = tracker.caveat
        self._correction: _Correction | None = None
        self._update_seconds = 0.0
        self._history = deque(
            [_StampedEstimate(entry.frame.stamp, self.estimate)], maxlen=_ESTIMATE_HISTORY_LENGTH
        )
        self._time_ns = entry.time_ns
        self._last_tracked_time_ns = entry.time_ns
        self._last_tracked_stamp = entry.frame.stamp if self.estimate.seen else 0
        self._was_ever_tracked = self.estimate.seen
        self._lost_seconds = 0.0  # up to the last frame
        self._image_gap_at_timeout = 0.0  # seconds of silence when the camera was declared silent

    def propose(
        self,
        image: np.ndarray,
        entry: BufferedFrame,
        other_target_boxes: Sequence[Box],
        priors: TrackingPriors,
    ) -> InferenceTask[TargetProposal]:
        """Run `Tracker.propose` with the suggested boxes, and apply any pending correction."""
        if self.suggested_boxes:
            priors = priors._replace(detection_boxes=self.suggested_boxes)
            self.suggested_boxes = ()
        proposal = yield from self._tracker.propose(
            image, entry.time_seconds, other_target_boxes, priors
        )
        estimate = proposal.estimate
        correction, self._correction = self._correction, None
        if correction and estimate.seen:
            box = estimate.box.apply_correction(correction.estimated_box, correction.detected_box)
            visible_area = box.clip_to_image(entry.frame.width, entry.frame.height).area
            if visible_area > _MIN_CORRECTION_VISIBLE_FRACTION * box.area:
                return TargetProposal(proposal, replace(estimate, box=box), is_corrected=True)
        return TargetProposal(proposal, estimate, is_corrected=False)

    def commit(
        self, proposal: TargetProposal, accepted: bool, image: np.ndarray, entry: BufferedFrame
    ) -> Estimate:
        """Pass association's decision to the tracker, and return the estimate to report."""
        self._tracker.commit(proposal.tracker_proposal, accepted)
        if accepted:
            if proposal.is_corrected:
                self._tracker.correct(image, proposal.estimate.box)
            return proposal.estimate
        untracked_seconds = (entry.time_ns - self._last_tracked_time_ns) * 1e-9
        state = State.COASTING if untracked_seconds <= _MAX_SUPPRESSED_COASTING else State.LOST
        reason = "the box is on an object that another target tracks"
        return replace(proposal.estimate, score=0.0, state=state, reason=reason)

    def record_estimate(
        self, estimate: Estimate, entry: BufferedFrame, update_seconds: float
    ) -> None:
        """Make `estimate` the current one. `update_seconds` is the time that it took to compute."""
        if estimate.state is State.LOST and self.estimate.state is State.LOST:
            self._lost_seconds += min((entry.time_ns - self._time_ns) * 1e-9, _MAX_LOST_TIME_STEP)
        else:
            self._lost_seconds = 0.0
        if estimate.seen:
            self._was_ever_tracked = True
            self._last_tracked_stamp = entry.frame.stamp
            self._last_tracked_time_ns = entry.time_ns
        self.estimate = estimate
        self.identity.was_tracked = estimate.seen
        self.sequence_number = entry.sequence_number
        self._time_ns = entry.time_ns
        self._update_seconds = update_seconds
        self._image_gap_at_timeout = 0.0
        self._history.append(_StampedEstimate(entry.frame.stamp, estimate))

    def measure_lost_seconds(self, image_gap_seconds: float) -> float:
        """Return how long the target has been LOST; 0 for a loaded target that was never found.

        Args:
            image_gap_seconds: how long the camera has been silent, or 0 if it has not timed out.
                The gap counts from the first call that reports it.
        """
        if not 0 < self._image_gap_at_timeout <= image_gap_seconds:
            self._image_gap_at_timeout = image_gap_seconds
        if not self._was_ever_tracked:
            return 0.0
        return self._lost_seconds + image_gap_seconds - self._image_gap_at_timeout

    def get_estimate_at(self, stamp: int) -> Estimate:
        """Return the estimate whose frame is nearest to `stamp`, in nanoseconds."""
        return self._find_nearest_estimate(stamp).estimate

    def queue_correction(self, box: Box, stamp: int) -> None:
        """Correct the next estimate by `box`, if the target was tracked at `stamp`."""
        nearest = self._find_nearest_estimate(stamp)
        if nearest.estimate.seen and abs(nearest.stamp - stamp) * 1e-9 <= _MAX_CORRECTION_OFFSET:
            self._correction = _Correction(nearest.estimate.box, box)

    def get_scene_interval(self) -> float:
        return self._tracker.get_scene_interval()

    def export_memory(self) -> Memory:
        memory = self._tracker.remember()
        return memory._replace(label=self._roi.label, real_height=self._roi.real_height)

    def make_track(self, estimate: Estimate, followed: bool) -> Track:
        return Track(
            id=self.id,
            label=self._roi.label,
            tracker=self.tracker_name,
            estimate=estimate,
            last_seen=self._last_tracked_stamp,
            followed=followed,
            real_height=self._roi.real_height,
            update_seconds=self._update_seconds,
            instance_id=self.identity.instance_id,
            init_warning=self._init_warning,
        )

    def _find_nearest_estimate(self, stamp: int) -> _StampedEstimate:
        return min(reversed(self._history), key=lambda item: abs(item.stamp - stamp))
