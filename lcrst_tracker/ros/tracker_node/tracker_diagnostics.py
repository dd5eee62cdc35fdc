"""The `camera` and `targets` entries of `/diagnostics`, and the related log messages."""

from __future__ import annotations

import re
import time
from collections import deque
from dataclasses import dataclass
from statistics import fmean

from ...core.errors import InputError
from ...core.stream_status import StreamStatus
from ...core.track import Track, TrackEndedEvent
from ...localization.errors import FROZEN_IMAGE_MESSAGE
from ...pipeline.results import FrameResult
from ..diagnostics import ERROR, OK, WARN, DiagnosticEntry
from ..inputs import AdaptiveQosSubscription
from .context import NodeContext, NodeModule
from .watchdog import ImageWatchdog

# Seconds without images before a warning is logged. A camera that starts with the node needs a few.
_MISSING_IMAGE_LOG_DELAY = 5.0
_MAX_PROCESSING_TIME_SAMPLES = 1000


@dataclass
class _FrameCounts:
    received: int = 0
    processed: int = 0
    skipped: int = 0
    invalid: int = 0


class TrackerDiagnostics(NodeModule):
    def __init__(
        self,
        context: NodeContext,
        image_subscription: AdaptiveQosSubscription,
        watchdog: ImageWatchdog,
    ) -> None:
        self._context = context
        self._image_subscription = image_subscription
        self._watchdog = watchdog
        self._clock = context.node.get_clock()
        self._logger = context.node.get_logger()
        self._total_counts = _FrameCounts()
        # A period lasts from one report to the next.
        self._period_counts = _FrameCounts()
        self._period_start_time = time.monotonic()
        self._processing_times: deque[float] = deque(maxlen=_MAX_PROCESSING_TIME_SAMPLES)
        self._image_age: float | None = None  # seconds; None without a stamp
        self._stream_status = StreamStatus.LIVE
        self._last_image_error = ""
        self._initial_rois_error = ""
        self._tracks: list[Track] = []
        self._last_ended_event = ""

    def on_activate(self) -> None:
        self._start_period()
        self._image_age = None
        self._stream_status = StreamStatus.LIVE
        self._initial_rois_error = ""

    def record_received_image(self) -> None:
        self._total_counts.received += 1
        self._period_counts.received += 1

    def record_invalid_image(self, error: InputError) -> None:
        self._total_counts.invalid += 1
        self._period_counts.invalid += 1
        self._last_image_error = str(error)
        # The decoders share one exception type, so the kind of fault is the text without its
        # numbers, such as stamps and sizes, which differ between images.
        fault_kind = type(error), re.sub(r"\d+", "", str(error))
        topic = self._image_subscription.topic_name
        self._context.warn_once(fault_kind, f"dropped an image from {topic}: {error}")

    def record_invalid_initial_rois(self, error: InputError) -> None:
        self._initial_rois_error = f"initial_rois: {error}"
        self._logger.error(self._initial_rois_error)

    def record_processing_time(self, seconds: float) -> None:
        self._processing_times.append(seconds)

    def record_tracks(self, tracks: list[Track], events: list[TrackEndedEvent]) -> None:
        """Log each new target's initialization warning, and each target's end."""
        previous_instance_ids = {track.instance_id for track in self._tracks}
        self._tracks = tracks
        for track in tracks:
            if track.init_warning and track.instance_id not in previous_instance_ids:
                self._logger.warning(f"target {track.id}: {track.init_warning}")
        for event in events:
            self._last_ended_event = str(event)
            if event.failed:
                self._logger.error(self._last_ended_event)
            else:
                self._logger.info(self._last_ended_event)

    def on_frame_result(self, result: FrameResult) -> None:
        stamp = result.frame.stamp
        self._image_age = (self._clock.now().nanoseconds - stamp) * 1e-9 if stamp else None
        self._stream_status = result.stream_status
        for counts in (self._total_counts, self._period_counts):
            counts.processed += 1
            counts.skipped += result.skipped_frame_count

    def collect_diagnostics(self) -> list[DiagnosticEntry]:
        entries = [self._make_camera_entry(), self._make_targets_entry()]
        self._start_period()
        return entries

    def _start_period(self) -> None:
        self._period_counts = _FrameCounts()
        self._period_start_time = time.monotonic()
        self._processing_times.clear()

    def _make_camera_entry(self) -> DiagnosticEntry:
        input_rate = self._period_counts.received / (time.monotonic() - self._period_start_time)
        processing_times = list(self._processing_times) or [0.0]
        image_age = "unknown" if self._image_age is None else f"{self._image_age * 1e3:.1f}"
        values = {
            "topic": self._image_subscription.topic_name,
            "input rate (Hz)": f"{input_rate:.1f}",
            "image age (ms)": image_age,
            "mean processing time (ms)": f"{fmean(processing_times) * 1e3:.1f}",
            "max processing time (ms)": f"{max(processing_times) * 1e3:.1f}",
            "frames received": self._total_counts.received,
            "frames processed": self._total_counts.processed,
            "frames skipped": self._total_counts.skipped,
            "bad frames": self._total_counts.invalid,
            "last bad frame": self._last_image_error,
        }
        level, message = self._classify_camera_state()
        return DiagnosticEntry("camera", level, message, values)

    def _classify_camera_state(self) -> tuple[bytes, str]:
        """Return the level and message of the `camera` entry."""
        topic, counts = self._image_subscription.topic_name, self._period_counts
        seconds_without_image = self._watchdog.get_elapsed_seconds()
        is_overdue = seconds_without_image > self._context.config.node.image_timeout
        has_processed_image = self._total_counts.processed > 0
        if counts.invalid:
            level = ERROR if is_overdue else WARN
            return level, f"bad images on {topic}: {self._last_image_error}"
        if not counts.received and (is_overdue or not has_processed_image):
            if has_processed_image and not self._watchdog.get_timed_out_seconds():
                return OK, "simulated time is paused"
            message = (
                f"no images on {topic}: {self._image_subscription.diagnose_missing_messages()}"
            )
            if seconds_without_image > _MISSING_IMAGE_LOG_DELAY:
                self._context.warn_once(message, message)  # it changes only with the ROS graph
            return ERROR, message
        if self._stream_status is StreamStatus.FROZEN:
            return ERROR, FROZEN_IMAGE_MESSAGE
        if self._stream_status is StreamStatus.STATIC:
            return WARN, f"the images on {topic} repeat exactly, which is valid only in a simulator"
        if counts.skipped > counts.received / 2:
            return WARN, (
                f"{counts.skipped} of {counts.received} images were skipped: "
                f"{topic} is faster than the tracker"
            )
        return OK, "receiving images"

    def _make_targets_entry(self) -> DiagnosticEntry:
        values = {f"target {track.id}": track.estimate.state.name for track in self._tracks}
        values["tracker"] = self._context.config.resolve_tracker_name()
        values["follow_id"] = self._context.pipeline.follow_id
        values["last ended"] = self._last_ended_event
        if self._tracks:
            tracked_count = sum(track.estimate.seen for track in self._tracks)
            level = OK if tracked_count == len(self._tracks) else WARN
            message = f"{tracked_count} of {len(self._tracks)} tracked"
        elif self._initial_rois_error:
            level, message = ERROR, self._initial_rois_error
        else:
            level, message = OK, "no targets"
        return DiagnosticEntry("targets", level, message, values)
