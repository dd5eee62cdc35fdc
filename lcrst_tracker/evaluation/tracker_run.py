"""The adapter between annotated frames and one `Pipeline`."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import NamedTuple

from ..core.box import Box, validate_roi
from ..core.errors import InputError
from ..core.estimate import Estimate, State
from ..io.recordings.offline_runner import OfflineRunner
from ..pipeline.config import Config
from ..pipeline.multi_target_tracker import TrackerFactory
from ..pipeline.results import FrameResult
from ..pipeline.roi import Roi
from .sequences import AnnotatedFrame
from .trace import Trace, TraceBuilder


class RunSpec(NamedTuple):
    """One tracker with one seed."""

    label: str
    config: Config
    tracker_factory: TrackerFactory | None = None

    @property
    def is_cacheable(self) -> bool:
        """False with a factory, whose code and parameters no cache key can identify."""
        return self.tracker_factory is None


class TrackerRun:
    """Runs one pipeline on every target of a sequence, and records a trace for each.

    A target in the first frame is an initial ROI, as in `lcrst track`. A later one starts after
    its first frame has been processed, as when the node gets a request. Targets that a detector
    starts are tracked, but have no trace.
    """

    def __init__(self, spec: RunSpec, depth_topic: str) -> None:
        self.warnings: list[str] = []
        self._spec = spec
        self._depth_topic = depth_topic
        self._runner: OfflineRunner | None = None  # created on the first frame, with its ROIs
        self._start_time = math.nan  # seconds; the stamp of the first frame
        self._trace_builders: dict[str, TraceBuilder] = {}  # by ground-truth id
        self._track_ids: dict[str, str] = {}  # the pipeline's ids, by ground-truth id
        self._start_errors: dict[str, str] = {}  # for each target's first invalid box

    def process_frame(self, annotated: AnnotatedFrame) -> None:
        """Track one frame, start the targets that appear in it, and stop those that end in it."""
        if self._runner is None:
            self._process_first_frame(annotated)
            return
        result = self._runner.process_frame(annotated.number, annotated.inputs)
        if result is None:
            return
        self._record_tracks(annotated, result)
        live_track_ids = {track.id for track in result.tracks}
        for target_id, box in self._select_new_targets(annotated).items():
            (track_id,) = self._runner.pipeline.start_targets([self._make_roi(box)])
            self._begin_trace(annotated, target_id, track_id, box, range_meters=math.nan)
            live_track_ids.add(track_id)
        self._stop_ending_targets(self._runner, annotated, live_track_ids)

    def build_traces(self) -> dict[str, Trace]:
        """Return the traces by ground-truth id, or raise `InputError` if no target was started."""
        if not self._trace_builders:
            causes = list(self._start_errors.values())
            raise InputError(causes[-1] if causes else "no frame read has a ground-truth box")
        return {
            target_id: builder.build_trace() for target_id, builder in self._trace_builders.items()
        }

    def _process_first_frame(self, annotated: AnnotatedFrame) -> None:
        boxes = self._select_new_targets(annotated)
        runner = OfflineRunner(
            self._spec.config,
            self._add_warning,
            initial_rois=[self._make_roi(box) for box in boxes.values()],
            depth_topic=self._depth_topic,
            tracker_factory=self._spec.tracker_factory,
        )
        result = runner.process_frame(annotated.number, annotated.inputs)
        if result is None:
            return
        self._runner, self._start_time = runner, annotated.frame.seconds
        for (target_id, box), track in zip(boxes.items(), result.tracks, strict=True):
            self._begin_trace(annotated, target_id, track.id, box, _get_range(result, track.id))
        self._stop_ending_targets(runner, annotated, {track.id for track in result.tracks})

    def _select_new_targets(self, annotated: AnnotatedFrame) -> Mapping[str, Box]:
        """Return the initial box of each target that can start in this frame."""
        boxes = {}
        for target_id, box in {**annotated.truth_boxes, **annotated.rois}.items():
            if box is None or target_id in self._trace_builders:
                continue
            try:
                validate_roi(box, annotated.frame.width, annotated.frame.height)
            except InputError as error:
                message = f"cannot start at frame {annotated.number}: {error}"
                if target_id in annotated.rois:
                    raise InputError(message) from None
                if target_id not in self._start_errors:
                    self._start_errors[target_id] = message
                    self.warnings.append(f"{message}; the target starts on its first valid box")
            else:
                boxes[target_id] = box
        return boxes

    def _make_roi(self, box: Box) -> Roi:
        return Roi(box, real_height=self._spec.config.node.initial_real_height)

    def _begin_trace(
        self,
        annotated: AnnotatedFrame,
        target_id: str,
        track_id: str,
        box: Box,
        range_meters: float,
    ) -> None:
        self._track_ids[target_id] = track_id
        self._trace_builders[target_id] = TraceBuilder(target_id)
        self._trace_builders[target_id].add_frame(
            annotated.number,
            Estimate(box, 1.0, State.TRACKING),
            annotated.truth_boxes,
            annotated.scene_truth,
            time=annotated.frame.seconds - self._start_time,
            range_meters=range_meters,
        )

    def _record_tracks(self, annotated: AnnotatedFrame, result: FrameResult) -> None:
        tracks = {track.id: track for track in result.tracks}
        for target_id, track_id in self._track_ids.items():
            track = tracks.get(track_id)  # None after the pipeline has ended the target
            self._trace_builders[target_id].add_frame(
                annotated.number,
                track.estimate if track else None,
                annotated.truth_boxes,
                annotated.scene_truth,
                time=annotated.frame.seconds - self._start_time,
                range_meters=_get_range(result, track_id),
                update_seconds=track.update_seconds if track else math.nan,
            )

    def _stop_ending_targets(
        self, runner: OfflineRunner, annotated: AnnotatedFrame, live_track_ids: set[str]
    ) -> None:
        for target_id in annotated.ending_target_ids:
            track_id = self._track_ids.pop(target_id, "")
            if track_id in live_track_ids:
                runner.pipeline.stop_targets([track_id])
                runner.pipeline.take_events()  # an expected end is not a warning

    def _add_warning(self, message: str) -> None:
        self.warnings.append(f"{self._spec.label}: {message}")


def _get_range(result: FrameResult, track_id: str) -> float:
    """Return the distance in meters from the camera to the target, or NaN."""
    localized_target = result.localized_targets.get(track_id)
    if localized_target is None:
        return math.nan
    return math.hypot(*localized_target.measurement.optical_position)
