"""Runs a pipeline on the frames of a recording, for `lcrst track` and `lcrst eval`."""

from __future__ import annotations

import enum
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ...camera.frame import Frame
from ...core.errors import InputError, InvalidFrameError
from ...pipeline.config import Config
from ...pipeline.inputs import FrameInputs
from ...pipeline.pipeline import Pipeline
from ...pipeline.results import FrameResult
from ...pipeline.roi import Roi
from ...trackers.registry import create_tracker, get_preset
from ...trackers.settings import TrackerSettings

if TYPE_CHECKING:
    from ...trackers.base import Tracker


class _WarningKind(enum.Enum):
    CORRUPT_FRAME = enum.auto()
    OUT_OF_ORDER_FRAME = enum.auto()
    INITIAL_ROI = enum.auto()
    DEPTH = enum.auto()
    DETECTIONS = enum.auto()


def get_tracker_specific_settings(tracker_name: str) -> set[str]:
    """Return the names of this preset's settings, without those that every tracker has."""
    settings = get_preset(tracker_name).settings
    names = settings.get_specs().keys() | settings.deprecated_names
    return names - TrackerSettings.get_specs().keys()


def configure_tracker(config: Config, tracker_name: str, settings: Mapping[str, Any]) -> Config:
    """Return `config` with this tracker selected and `settings` applied.

    The tracker's specific settings may be named without the prefix `trackers.<tracker>.`.
    """
    specific_names = get_tracker_specific_settings(tracker_name)
    overrides = {
        f"trackers.{tracker_name}.{name}" if name in specific_names else name: value
        for name, value in settings.items()
    }
    return config.with_overrides({"tracker": tracker_name} | overrides)


class OfflineRunner:
    """Passes each frame to a `Pipeline`, and reports what a node would log or diagnose.

    Args:
        add_warning: called for each ended target, and once for each kind of problem.
        initial_rois: targets to start on the first frame.
        depth_topic: the name of the depth stream in warnings.
        tracker_factory: replaces `create_tracker` in the pipeline.
    """

    def __init__(
        self,
        config: Config,
        add_warning: Callable[[str], None],
        initial_rois: Iterable[Roi] = (),
        *,
        depth_topic: str = "",
        tracker_factory: Callable[..., Tracker] | None = None,
    ) -> None:
        self.pipeline = Pipeline(
            initial_rois,
            config=config,
            tracker_factory=tracker_factory or create_tracker,
            history_seconds=0,  # no request or detection refers to an earlier frame
        )
        if depth_topic:
            self.pipeline.set_depth_topic(depth_topic)
        self._is_detector_enabled = config.detector.detector_enabled
        self._add_warning = add_warning
        self._warning_keys: set[Hashable] = set()

    def process_frame(self, frame_number: int, inputs: FrameInputs) -> FrameResult | None:
        """Return the pipeline's result, or None if the frame is invalid and is skipped.

        Detections are ignored unless `detector_enabled`, so that runners can share their inputs.
        """
        if inputs.detections is not None and not self._is_detector_enabled:
            inputs = replace(inputs, detections=None)
        try:
            result = self.pipeline.process(inputs)
        except InvalidFrameError as error:
            self._warn_once(
                _classify_invalid_frame(inputs),
                f"skipped frame {frame_number} and any later frame with the same fault: {error}",
            )
            return None
        for event in result.events:
            self._add_warning(f"at frame {frame_number}, {event}")
        for track in result.tracks:
            if track.init_warning:
                key = _WarningKind.INITIAL_ROI, track.instance_id
                self._warn_once(key, f"target {track.id}: {track.init_warning}")
        self._report_input_problems(frame_number, inputs)
        return result

    def _report_input_problems(self, frame_number: int, inputs: FrameInputs) -> None:
        if inputs.camera is not None:
            depth_problem = self.pipeline.get_range_status().depth_problem
            if depth_problem:  # has no per-frame values
                self._warn_once((_WarningKind.DEPTH, depth_problem), depth_problem)
        if inputs.detections is not None:
            status = self.pipeline.get_detector_status()
            if status and status.problem:
                self._warn_once(
                    _WarningKind.DETECTIONS, f"at frame {frame_number}, {status.problem}"
                )

    def _warn_once(self, key: Hashable, text: str) -> None:
        if key not in self._warning_keys:
            self._warning_keys.add(key)
            self._add_warning(text)


def _classify_invalid_frame(inputs: FrameInputs) -> _WarningKind:
    if isinstance(inputs.image, Frame):
        try:
            _ = inputs.image.image
        except InputError:
            return _WarningKind.CORRUPT_FRAME
    return _WarningKind.OUT_OF_ORDER_FRAME
