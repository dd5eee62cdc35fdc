"""The output of the pipeline for one frame."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from ..core.detection import DetectionSet
from ..core.stream_status import StreamStatus
from ..core.track import Track, TrackEndedEvent

if TYPE_CHECKING:
    from ..camera.frame import Frame
    from ..localization.localizer import LocalizedTarget


@dataclass(frozen=True)
class FrameResult:
    frame: Frame
    tracks: list[Track]  # in the order in which they were started
    events: list[TrackEndedEvent]  # since the previous result
    skipped_frame_count: int = 0  # since the previous result
    stream_status: StreamStatus = StreamStatus.LIVE  # determined only while there are targets
    # All that the built-in detector found, if it has a new result. The stamp may be earlier.
    scene_detections: DetectionSet | None = None
    # By id, the tracks that have a valid range in this frame. Only `Pipeline.process` fills it.
    localized_targets: Mapping[str, LocalizedTarget] = field(default_factory=dict)
