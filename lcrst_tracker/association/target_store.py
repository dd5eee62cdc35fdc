"""The operations on targets that detection association needs from the pipeline."""

from collections.abc import Sequence
from typing import Protocol

from ..core.box import Box
from ..core.detection import Detection
from ..core.track import Track


class TargetStore(Protocol):
    """`MultiTargetTracker` implements and documents these. Stamps are in nanoseconds."""

    @property
    def follow_id(self) -> str: ...

    def set_follow_id(self, target_id: str) -> None: ...

    def get_tracks_at(self, stamp: int) -> list[Track]: ...

    def start_detected_target(self, detection: Detection, stamp: int, target_id: str) -> str: ...

    def correct_target(self, target_id: str, box: Box, stamp: int) -> None: ...

    def suggest_boxes(self, target_id: str, boxes: Sequence[Box]) -> None: ...

    def end_target(self, target_id: str, reason: str) -> None: ...
