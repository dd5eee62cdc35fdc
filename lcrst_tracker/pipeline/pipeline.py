"""The one entry point of the node, the command line, the evaluator and Python programs."""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ..association.status import DetectorStatus, UnconfirmedDetections
from ..camera.depth import DepthImage
from ..camera.frame import Frame
from ..camera.rigid_transform import RigidTransform
from ..core.detection import Detection, DetectionSet
from ..core.errors import InputError
from ..core.priors import TrackingPriors
from ..core.track import Track, TrackEndedEvent
from ..localization.localizer import (
    CameraGeometry,
    CameraPoseLookup,
    LocalizationResult,
    Localizer,
)
from ..localization.range_estimator import RangeStatus
from ..trackers.memory import Memory
from ..trackers.registry import create_tracker
from .config import Config
from .frontal_person import select_frontal_person
from .inputs import FrameInputs
from .multi_target_tracker import MultiTargetTracker, TrackerFactory
from .results import FrameResult
from .roi import Roi
from .scene_stage import load_detector, make_scene_detector
from .time_mapper import NOMINAL_PERIOD_NS

if TYPE_CHECKING:
    from ..association.detection_associator import DetectionAssociator


class Pipeline:
    """Tracks and localizes any number of targets in one camera stream.

    Call `process` for each frame whose inputs are all at hand.

    A live sensor delivers them separately, so the steps of `process` are also public. Any thread
    may add inputs and manage targets, and none of those calls waits for another target's tracker.
    One worker thread calls `track_latest_frame`, `localize_tracks` and `run_background_step`.

    Args:
        initial_rois: targets to start on the first frame.
        config: all settings; the defaults if omitted.
        tracker_factory: builds each target's tracker from a preset's name and its settings.
        on_follow_change: called with the new `follow_id`. It must not call the pipeline.
        detect_in_background: run the built-in detector on a thread, so that no frame waits for
            it. Results then depend on the computer's speed.
        settings: overrides of `config`, by the names of the node's parameters.
    """

    def __init__(
        self,
        initial_rois: Iterable[Roi] = (),
        *,
        config: Config | None = None,
        tracker_factory: TrackerFactory = create_tracker,
        on_follow_change: Callable[[str], None] = lambda target_id: None,
        detect_in_background: bool = False,
        **settings: Any,
    ) -> None:
        config = (config or Config()).with_overrides(settings)
        self._lock = threading.Lock()
        self._tracker = MultiTargetTracker(
            config,
            initial_rois,
            tracker_factory,
            on_follow_change,
            self._unlocked,
            detect_in_background,
        )
        self._depth_topic = "depth"
        self._localizer = Localizer(config.spatial, self._depth_topic)
        self._has_camera_model = False
        self._associator: DetectionAssociator | None = None
        self._default_stamp = 0  # for the next frame, if it has none
        self._processed_pose: tuple[int, RigidTransform | None] = 0, None  # stamp, camera pose
        self.set_config(config)

    def process(self, inputs: FrameInputs) -> FrameResult:
        """Track and localize every target in one frame.

        Detections are applied after the frame is tracked, so a target that they start or correct
        changes from the next result on.

        Raises:
            InvalidFrameError: if the frame is corrupt or out of order. Continue with the next one.
            InputError: if an input or an initial ROI is invalid.
        """
        frame = inputs.make_frame(self._default_stamp)
        geometry = inputs.make_geometry(frame)
        depth_images = inputs.make_depth_images(frame)
        detection_set = inputs.make_detection_set(frame)
        if detection_set is not None and self._associator is None:
            raise InputError("detections were given, but detector_enabled is false")
        self._default_stamp = frame.stamp + NOMINAL_PERIOD_NS

        while self.run_background_step():
            pass
        if depth_images:
            for depth in depth_images:
                self.add_depth(depth)
            # That depth may complete the previous frame, whose result has already been returned.
            self.take_localizations(self._lookup_processed_pose)
        self.add_frame(frame)
        result = self.track_latest_frame(lambda _: geometry)
        assert result is not None
        self.localize_tracks(result, geometry)
        if geometry.camera is not None:
            self._processed_pose = frame.stamp, geometry.camera_pose
            localized_targets = {
                target.track.id: target
                for localization in self.take_localizations(self._lookup_processed_pose)
                if localization.stamp == frame.stamp
                for target in localization.targets
            }
            result = replace(result, localized_targets=localized_targets)
        if detection_set is not None:
            self.add_detections(detection_set)
            self.run_background_step()
        return result

    # Targets

    def start_targets(
        self,
        rois: Sequence[Roi],
        *,
        tracker: str = "",
        stamp: int | None = None,
        frame: Frame | None = None,
        follow: bool = False,
        is_canceled: Callable[[str], bool] = lambda target_id: False,
    ) -> list[str]:
        """Start a target for each ROI and return the ids, or raise `InputError` and start none.

        Args:
            tracker: a tracker's name, instead of the `tracker` setting.
            stamp: nanoseconds; the buffered frame that the ROIs refer to. By default the latest.
                A target that starts in the past is in no result until it has caught up.
            frame: the frame that the ROIs refer to, if it may not be buffered.
            follow: make the single ROI the followed target.
            is_canceled: takes a ROI's id. It is called once the trackers are built, and returns
                whether a stop request has overtaken this one.
        """
        with self._lock:
            return self._tracker.start_targets(
                rois,
                tracker_name=tracker,
                stamp=stamp,
                frame=frame,
                follow=follow,
                is_canceled=is_canceled,
            )

    def find_frontal_person(self) -> tuple[Detection, Frame]:
        """Return the one person who stands in front of the camera, and the latest frame.

        Raises:
            InputError: if there is none, two are about equally prominent, or YOLOX is missing.
        """
        with self._lock:
            frame = self._tracker.get_latest_frame()
        detections = load_detector(self.config).detect_objects(frame.image)
        return select_frontal_person(detections, frame.width, frame.height), frame

    def stop_targets(
        self, target_ids: Sequence[str] = (), *, pending_ids: Collection[str] = ()
    ) -> list[str]:
        """End these targets and return their ids. With no ids, end all, and cancel initial ROIs.

        Raises:
            InputError: if an id is neither a target's nor in `pending_ids`, the ids of start
                requests that are still in progress. No target is ended then.
        """
        with self._lock:
            return self._tracker.stop_targets(target_ids, pending_ids)

    def save_target(self, target_id: str) -> Memory:
        """Return the target's appearance, label and height, for `Roi.from_memory`."""
        with self._lock:
            return self._tracker.save_target(target_id)

    @property
    def follow_id(self) -> str:
        """The id of the followed target, which may not have been started yet; empty for none."""
        return self._tracker.follow_id

    def set_follow_id(self, target_id: str) -> None:
        """Follow this target, or the next that `start_targets` gives this id. Empty: none."""
        with self._lock:
            self._tracker.set_follow_id(target_id)

    def get_tracks_at(self, stamp: int) -> list[Track]:
        """Return every target as it was in its frame nearest to `stamp`, in nanoseconds."""
        with self._lock:
            return self._tracker.get_tracks_at(stamp)

    def take_events(self) -> list[TrackEndedEvent]:
        """Return the targets that ended since the last result or call."""
        with self._lock:
            return self._tracker.take_events()

    def reset(self, reason: str, initial_rois: Iterable[Roi] = ()) -> None:
        """End every target with this `reason` and drop all inputs. The next frame is the first."""
        with self._lock:
            self._tracker.reset(reason, initial_rois)
            self._reset_localizer()
            self._associator = self._make_associator()

    # Settings

    @property
    def config(self) -> Config:
        return self._tracker.config

    def set_config(self, config: Config) -> None:
        """Replace the settings. Tracker settings apply only to targets that start later."""
        with self._lock:
            self._tracker.config = config
            self._localizer.apply_settings(config.spatial)
            if self._associator and config.detector.detector_enabled:
                self._associator.settings = config.detector
            else:
                self._associator = self._make_associator()

    def set_scene_output_enabled(self, is_enabled: bool) -> None:
        """Run the built-in detector for `FrameResult.scene_detections` even if no target needs it.

        Raises:
            InputError: if its networks are missing or cannot be run.
        """
        if is_enabled:
            make_scene_detector(self.config)
        self._tracker.is_scene_output_enabled = is_enabled

    def set_depth_topic(self, topic: str) -> None:
        """Name the depth stream in error messages. This resets localization."""
        with self._lock:
            self._depth_topic = topic
            self._reset_localizer()

    # Inputs that arrive separately

    def add_frame(self, frame: Frame) -> None:
        """Buffer a frame without decoding it. Raises `InvalidFrameError` if it is out of order."""
        with self._lock:
            self._tracker.add_frame(frame)

    def add_depth(self, depth: DepthImage) -> None:
        """Add a depth image, before or after the frame with its stamp."""
        with self._lock:
            self._localizer.add_depth(depth)

    def report_invalid_depth(self, cause: str) -> None:
        """Record why a depth message could not be converted, for `get_range_status`."""
        with self._lock:
            self._localizer.report_invalid_depth(cause)

    def add_detections(self, detection_set: DetectionSet) -> None:
        """Queue detections for `run_background_step`. Ignored unless `detector_enabled`."""
        with self._lock:
            if self._associator:
                self._associator.add_detections(detection_set)

    # The steps of one frame

    def track_latest_frame(
        self, get_geometry: Callable[[Frame], CameraGeometry]
    ) -> FrameResult | None:
        """Track every target in the latest buffered frame; return None if that is already done.

        Args:
            get_geometry: returns what is known so far about the camera at a frame's stamp.

        Raises:
            InvalidFrameError: if the frame cannot be decoded.
            InputError: if the initial ROIs are invalid.
        """

        def compute_priors(frame: Frame) -> dict[int, TrackingPriors]:
            geometry = get_geometry(frame)
            with self._lock:  # the tracker calls this with the lock released
                return self._localizer.compute_priors(frame, geometry)

        with self._lock:
            result = self._tracker.track_latest_frame(compute_priors)
            if result and self._associator:
                self._associator.set_current_frame(result.frame)
            return result

    def localize_tracks(self, result: FrameResult, geometry: CameraGeometry) -> None:
        """Measure the ranges in `result`, for `take_localizations`."""
        with self._lock:
            if geometry.camera is not None:
                self._has_camera_model = True
                self._localizer.add_tracks(
                    result.frame, result.tracks, result.stream_status, geometry
                )
            elif self._has_camera_model:
                self._reset_localizer()

    def take_localizations(self, lookup_camera_pose: CameraPoseLookup) -> list[LocalizationResult]:
        """Update the 3D states from the frames whose depth and pose are known, and return them.

        Call it after `localize_tracks` and `add_depth`, and when a new pose is available.
        `lookup_camera_pose` must not call the pipeline.
        """
        with self._lock:
            return self._localizer.take_results(lookup_camera_pose)

    def run_background_step(self) -> bool:
        """Apply queued detections, and advance one target that started in a past frame.

        Returns whether a target advanced, in which case there may be more work.
        """
        with self._lock:
            if self._associator:
                self._associator.apply_queued_detections()
            return self._tracker.advance_lagging_target()

    def report_without_frame(self, image_gap_seconds: float = 0.0) -> FrameResult | None:
        """Return the last result with later starts and ends applied; None before the first frame.

        Args:
            image_gap_seconds: if not 0, the camera has timed out and has been silent for this
                long. Every target is then reported as LOST.
        """
        with self._lock:
            return self._tracker.report_without_frame(image_gap_seconds)

    # Status

    def get_range_status(self) -> RangeStatus:
        """Return the latest range of each tracked target, or the reason why it has none."""
        with self._lock:
            return self._localizer.get_range_status()

    def get_detector_status(self) -> DetectorStatus | None:
        """Return None unless `detector_enabled`."""
        with self._lock:
            return self._associator.get_status() if self._associator else None

    def take_unconfirmed_detections(self) -> UnconfirmedDetections | None:
        """Return the latest detections that may be a lost target, for an operator to confirm."""
        with self._lock:
            return self._associator.take_unconfirmed() if self._associator else None

    def _lookup_processed_pose(self, frame_id: str, stamp: int) -> RigidTransform | None:
        processed_stamp, camera_pose = self._processed_pose
        return camera_pose if stamp == processed_stamp else None

    def _reset_localizer(self) -> None:
        self._localizer = Localizer(self.config.spatial, self._depth_topic)
        self._has_camera_model = False

    def _make_associator(self) -> DetectionAssociator | None:
        if not self.config.detector.detector_enabled:
            return None
        # scipy.optimize is slow to import, and most pipelines have no detector.
        from ..association.detection_associator import DetectionAssociator

        return DetectionAssociator(self._tracker, self.config.detector)

    @contextmanager
    def _unlocked(self) -> Iterator[None]:
        self._lock.release()
        try:
            yield
        finally:
            self._lock.acquire()
