"""The state of a target in one frame, and the event that ends it."""

from dataclasses import dataclass, field
from typing import NamedTuple

from .estimate import Estimate


@dataclass(frozen=True)
class Track:
    """One target in one frame."""

    id: str
    label: str
    tracker: str  # the tracker's name
    estimate: Estimate
    last_seen: int  # stamp of the last frame in state TRACKING, in nanoseconds
    followed: bool = False
    real_height: float = 0.0  # meters; 0 if unknown
    update_seconds: float = 0.0  # time that its tracker took; 0 in the target's first frame
    instance_id: int = field(default=0, compare=False)  # changes when `id` is started again
    init_warning: str = ""  # why the initial ROI may be hard to track


class TrackEndedEvent(NamedTuple):
    id: str
    reason: str
    failed: bool = False  # the tracker raised an exception

    def __str__(self) -> str:
        return f"target {self.id} ended: {self.reason}"
