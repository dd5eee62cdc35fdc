"""The 2D stage of the pipeline: starts, tracks and ends the targets of one frame stream."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from dataclasses import dataclass

import numpy as np

from ..camera.frame import Frame
from ..core.box import Box
from ..core.detection import Detection
from ..core.errors import InputError, InvalidFrameError
from ..core.estimate import Estimate, State
from ..core.priors import TrackingPriors
from ..core.stream_status import StreamStatus
from ..core.track import Track, TrackEndedEvent
from ..trackers.base import Tracker
from ..trackers.memory import Memory
from .config import Config
from .frame_buffer import BufferedFrame
from .frame_stream import FrameStream
from .requests import check_rois, clip_roi, resolve_request_frame
from .results import FrameResult
from .roi import Roi
from .scene_stage import OUTPUT_INTERVAL, SceneResult, SceneStage
from .target import Target
from .target_registry import TargetRegistry
from .tracking_step import TrackingStepResult, run_tracking_step

PriorProvider = Callable[[Frame], Mapping[int, TrackingPriors]]  # returns priors by instance id
TrackerFactory = Callable[..., Tracker]  # has the signature of `create_tracker`

_STOP_REQUEST_REASON = "stopped on request"
_CATCH_UP_SPEED = 2  # frames that a lagging target advances, at least, for each frame received


@dataclass
class _InitialRois:
    """The ROIs for the first frame of the stream."""

    rois: list[Roi]
    is_pending: bool
    first_frame: BufferedFrame | None = None  # kept until the ROIs are started on it
    is_canceled: bool = False


class MultiTargetTracker:
    """`Pipeline` calls every method with its lock held, and documents those that it exposes.

    Decoding and tracking run inside `unlocked()`, so that other threads can add frames and start or
    stop targets meanwhile. Any state may have changed after such a block.
    """

    def __init__(
        self,
        config: Config,
        initial_rois: Iterable[Roi],
        tracker_factory: TrackerFactory,
        on_follow_change: Callable[[str], None],
        unlocked: Callable[[], AbstractContextManager[None]],
        detect_in_background: bool,
    ) -> None:
        self.config = config
        self.is_scene_output_enabled = False
        self._create_tracker = tracker_factory
        self._unlocked = unlocked
        self._stream = FrameStream()
        self._scene_executor = ThreadPoolExecutor(1, "scene") if detect_in_background else None
        self._scene_stage = SceneStage(self._scene_executor)
        self._registry = TargetRegistry(on_follow_change)
        rois = list(initial_rois)
        self._initial = _InitialRois(rois, is_pending=bool(rois))

    # Frames

    def add_frame(self, frame: Frame) -> None:
        settings = self.config.pipeline
        if reason := self._stream.detect_restart(frame, settings.max_reorder):
            self.reset(reason, self._initial.rois)
        elif reason := self._stream.detect_camera_change(frame):
            self._reset_stream(reason)
        entry = self._stream.append(frame, settings)
        if self._initial.is_pending and self._initial.first_frame is None:
            self._initial.first_frame = entry

    def get_latest_frame(self) -> Frame:
        return resolve_request_frame(self._stream.buffer, None, None).frame

    def track_latest_frame(self, compute_priors: PriorProvider) -> FrameResult | None:
        if self._initial.first_frame:
            self._start_initial_targets(self._initial, self._initial.first_frame)
        stream = self._stream
        dequeued = stream.dequeue_latest()
        if dequeued is None:
            return None
        entry, skipped_frame_count = dequeued

        due_targets = [
            target
            for target in self._get_active_targets()
            if target.sequence_number < entry.sequence_number
        ]
        stream_status, scene = StreamStatus.LIVE, None
        if due_targets or self.is_scene_output_enabled:
            reset_count = stream.reset_count
            image, scene = self._track_current_frame(due_targets, entry, compute_priors)
            if stream.reset_count != reset_count:
                return None
            stream_status = stream.frozen_stream_detector.classify_frame(image, entry.frame.stamp)
        stream.set_current(entry)
        self._end_lost_targets(image_gap_seconds=0.0)

        tracks = [
            self._make_track(target, target.estimate)
            for target in self._registry
            if target.sequence_number == entry.sequence_number
        ]
        return FrameResult(
            entry.frame,
            tracks,
            self.take_events(),
            skipped_frame_count,
            stream_status,
            scene_detections=scene.make_detection_set() if scene else None,
        )

    def advance_lagging_target(self) -> bool:
        """Update one target that is behind the current frame. Return False if there is none."""
        stream, latest = self._stream, self._stream.buffer.latest
        lagging_targets = [
            target for target in self._registry if stream.is_before_current(target.sequence_number)
        ]
        if not lagging_targets or latest is None:
            return False
        target = min(lagging_targets, key=lambda target: target.latest_number_at_catch_up)
        received_frame_count = latest.sequence_number - target.latest_number_at_catch_up
        target.latest_number_at_catch_up = latest.sequence_number
        stride = max(1, _CATCH_UP_SPEED * received_frame_count)
        entry = stream.get_catch_up_frame(target.sequence_number + stride)
        try:
            with self._unlocked():
                image = _decode_frame(entry.frame)
                step = run_tracking_step([target], [], entry, image, priors={}, scene_update=None)
            self._record_step(step, entry)
        except InvalidFrameError:
            target.sequence_number = entry.sequence_number
        if entry is not stream.current:
            entry.frame.release_image()
        return True

    def report_without_frame(self, image_gap_seconds: float) -> FrameResult | None:
        if self._stream.current is None:
            return None
        self._end_lost_targets(image_gap_seconds)
        tracks = []
        for target in self._get_active_targets():
            estimate = target.estimate
            if image_gap_seconds:
                reason = f"no image has been received for {image_gap_seconds:.1f} s"
                estimate = Estimate(estimate.box, 0.0, State.LOST, reason=reason)
            tracks.append(self._make_track(target, estimate))
        return FrameResult(self._stream.current.frame, tracks, self.take_events())

    def reset(self, reason: str, initial_rois: Iterable[Roi]) -> None:
        rois = list(initial_rois)
        self._initial = _InitialRois(rois, is_pending=bool(rois))
        self._reset_stream(reason)

    # Targets

    def start_targets(
        self,
        rois: Sequence[Roi],
        *,
        tracker_name: str = "",
        stamp: int | None = None,
        frame: Frame | None = None,
        follow: bool = False,
        is_canceled: Callable[[str], bool] = lambda target_id: False,
    ) -> list[str]:
        check_rois(rois, follow)
        entry = resolve_request_frame(self._stream.buffer, stamp, frame)
        targets = self._build_targets(rois, tracker_name, entry)
        self._register_targets(targets, entry, is_canceled, follow=follow, is_initial=False)
        return [target.id for target in targets]

    def start_detected_target(self, detection: Detection, stamp: int, target_id: str) -> str:
        """Start a target on `detection`, with the height of its class, and return the id."""
        real_height = self.config.detector.get_class_height(detection.label)
        roi = Roi(detection.box, target_id, detection.label, real_height)
        return self.start_targets([roi], stamp=stamp)[0]

    def stop_targets(self, target_ids: Sequence[str], pending_ids: Collection[str]) -> list[str]:
        if target_ids:
            targets = [
                self._registry[target_id]
                for target_id in dict.fromkeys(target_ids)
                if target_id in self._registry or target_id not in pending_ids
            ]
        else:
            targets = list(self._registry)
            self._initial.is_pending = False
            self._initial.first_frame = None
            self._initial.is_canceled = True
        for target in targets:
            self._registry.end_target(target, _STOP_REQUEST_REASON)
        return [target.id for target in targets]

    def end_target(self, target_id: str, reason: str) -> None:
        self._registry.end_target(self._registry[target_id], reason)

    def correct_target(self, target_id: str, box: Box, stamp: int) -> None:
        """Shift and scale the target's next box by the difference of `box` from its box at `stamp`.

        This has no effect unless the target is tracked in both frames.
        """
        self._registry[target_id].queue_correction(box, stamp)

    def suggest_boxes(self, target_id: str, boxes: Sequence[Box]) -> None:
        """Have the target's tracker evaluate `boxes` in its next frame, if it is uncertain."""
        self._registry[target_id].suggested_boxes = boxes

    def save_target(self, target_id: str) -> Memory:
        return self._registry[target_id].export_memory()

    @property
    def follow_id(self) -> str:
        return self._registry.follow_id

    def set_follow_id(self, target_id: str) -> None:
        self._registry.set_follow_id(target_id)

    def get_tracks_at(self, stamp: int) -> list[Track]:
        return [
            self._make_track(target, target.get_estimate_at(stamp)) for target in self._registry
        ]

    def take_events(self) -> list[TrackEndedEvent]:
        return self._registry.take_events()

    def _start_initial_targets(self, initial: _InitialRois, entry: BufferedFrame) -> None:
        initial.first_frame = None
        initial.is_pending = False
        initial.is_canceled = False
        check_rois(initial.rois, follow=False)
        try:
            targets = self._build_targets(initial.rois, "", entry)
        except InvalidFrameError:
            initial.is_pending = not initial.is_canceled  # try again on the next frame
            self._stream.last_dequeued_number = entry.sequence_number
            raise
        self._register_targets(
            targets, entry, lambda target_id: initial.is_canceled, follow=False, is_initial=True
        )

    def _build_targets(
        self, rois: Sequence[Roi], tracker_name: str, entry: BufferedFrame
    ) -> list[Target]:
        tracker_name = self.config.resolve_tracker_name(tracker_name)
        tracker_settings = self.config.get_tracker_settings(tracker_name)
        max_targets, reset_count = self.config.pipeline.max_targets, self._stream.reset_count
        self._registry.check_capacity(rois, max_targets)
        clipped_rois = [clip_roi(roi, entry.frame) for roi in rois]
        targets = []
        with self._unlocked():
            image = _decode_frame(entry.frame)
            for roi in clipped_rois:
                tracker = self._create_tracker(tracker_name, **tracker_settings)
                targets.append(Target(roi, tracker_name, tracker, entry, image))
        if self._stream.reset_count != reset_count:
            raise InputError("the camera or its clock changed during the request")
        self._registry.check_capacity(rois, max_targets)
        return targets

    def _register_targets(
        self,
        targets: Sequence[Target],
        entry: BufferedFrame,
        is_canceled: Callable[[str], bool],
        *,
        follow: bool,
        is_initial: bool,
    ) -> None:
        canceled_targets = [target for target in targets if is_canceled(target.id)]
        if len(canceled_targets) == len(targets):
            raise InputError("the request was canceled by a later stop request")
        self._registry.add_targets(
            targets, stamp=entry.frame.stamp, follow=follow, is_initial=is_initial
        )
        latest_number = max(self._stream.last_dequeued_number, entry.sequence_number)
        for target in targets:
            target.latest_number_at_catch_up = latest_number
        for target in canceled_targets:
            self._registry.end_target(target, _STOP_REQUEST_REASON)
        if self._stream.is_before_current(entry.sequence_number):
            entry.frame.release_image()

    def _track_current_frame(
        self, targets: Sequence[Target], entry: BufferedFrame, compute_priors: PriorProvider
    ) -> tuple[np.ndarray, SceneResult | None]:
        """Update `targets` with the latest frame. Return its pixels, and any new scene result."""
        tracked_targets = [target for target in self._get_active_targets() if target.estimate.seen]
        scene_targets = [target for target in targets if target.get_scene_interval() < math.inf]
        interval = min(
            [target.get_scene_interval() for target in scene_targets]
            + [OUTPUT_INTERVAL if self.is_scene_output_enabled else math.inf]
        )
        target_boxes = [target.estimate.box for target in scene_targets]
        scene_stage = self._scene_stage
        with self._unlocked():
            image = _decode_frame(entry.frame)
            priors = compute_priors(entry.frame)
            start_time = time.perf_counter()
            scene = scene_stage.process_frame(self.config, entry, image, interval, target_boxes)
            scene_seconds = time.perf_counter() - start_time
            scene_update = scene.update if scene else None
            step = run_tracking_step(targets, tracked_targets, entry, image, priors, scene_update)
        for target in scene_targets:
            step.update_seconds[target] += scene_seconds / len(scene_targets)
        self._record_step(step, entry)
        return image, scene

    def _record_step(self, step: TrackingStepResult, entry: BufferedFrame) -> None:
        for target, error in step.errors.items():
            reason = f"the tracker {target.tracker_name} failed: {error!r}"
            self._registry.end_target(target, reason, failed=True)
        for target, estimate in step.estimates.items():
            target.record_estimate(estimate, entry, step.update_seconds[target])

    def _get_active_targets(self) -> list[Target]:
        """Return the targets that are not catching up."""
        is_lagging = self._stream.is_before_current
        return [target for target in self._registry if not is_lagging(target.sequence_number)]

    def _make_track(self, target: Target, estimate: Estimate) -> Track:
        return target.make_track(estimate, followed=self._registry.is_followed(target))

    def _end_lost_targets(self, image_gap_seconds: float) -> None:
        drop_after = self.config.pipeline.drop_after
        for target in self._registry:
            if 0 < drop_after < target.measure_lost_seconds(image_gap_seconds):
                reason = f"lost for more than {drop_after:g} s (drop_after)"
                self._registry.end_target(target, reason)

    def _reset_stream(self, reason: str) -> None:
        for target in self._registry:
            self._registry.end_target(target, reason)
        self._stream.reset()
        self._scene_stage = SceneStage(self._scene_executor)
        self._initial.first_frame = None


def _decode_frame(frame: Frame) -> np.ndarray:
    try:
        return frame.image
    except InputError as error:
        raise InvalidFrameError(str(error), frame.stamp) from None
