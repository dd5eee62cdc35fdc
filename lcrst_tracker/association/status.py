"""What detection association reports besides the tracks."""

from collections.abc import Mapping
from typing import NamedTuple

from ..core.detection import Detection


class DetectorStatus(NamedTuple):
    problem: str  # display text about the last detections; empty if they were all usable
    action_counts: Mapping[str, int]  # by "started", "corrected", "resumed" and "suggested"


class UnconfirmedDetections(NamedTuple):
    """Detections of a lost target's class that the target's verifier did not accept."""

    stamp: int  # of their image, in nanoseconds
    detections: list[Detection]  # the `id` of each is that of the lost target
