"""The tracker's outputs about the followed target, and the validated input of one control step."""

from __future__ import annotations

from typing import NamedTuple

from .stop_reason import StopReason


class TargetPose(NamedTuple):
    """The contents of `target_pose`."""

    stamp: int  # of the image
    frame_id: str
    position: tuple[float, float, float]  # meters
    orientation: tuple[float, float, float, float]  # x, y, z, w; x points away from the camera


class TargetBearing(NamedTuple):
    """The contents of `target_bearing`."""

    stamp: int  # of the image
    frame_id: str
    direction: tuple[float, float, float]  # unit vector in the optical frame


class TargetStatusReport(NamedTuple):
    """The contents of `target_status`. `msg/TargetStatus.msg` describes the fields."""

    stamp: int = 0
    frame_id: str = ""
    target_id: str = ""
    range: float = 0.0
    range_error: float = 0.0
    problem: str = ""
    contradicted: bool = False
    unchanged: bool = False


class TargetObservation(NamedTuple):
    """What a follower may act on in one control step. `pose` and `bearing` are fresh, or None."""

    now: float
    stop_reason: StopReason | None  # why there is no `pose`
    target_id: str = ""  # of the target that the tracker follows
    is_visible: bool = False
    is_lost: bool = False  # the tracker and the camera work, but the target is not visible
    is_image_static: bool = False  # the image, or its depth, repeats the previous one exactly
    pose: TargetPose | None = None
    bearing: TargetBearing | None = None
    optical_frame: str = ""
    capture_time: float = 0.0  # of the image of `pose`, or else of `bearing`, on the control clock
    latency_allowance: float = 0.0  # seconds by which that image may be older than `timeout`
    range: float = 0.0  # meters from the camera to `pose`
    range_error: float = 0.0  # standard deviation of `range`, as a fraction of it
    lease_token: str = ""  # of the `follow_target` goal that owns a visible or lost target

    @property
    def range_std(self) -> float:
        """The standard deviation of `range`, in meters."""
        return self.range_error * self.range
