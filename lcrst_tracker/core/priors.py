"""Information about one target in one frame that comes from outside its tracker."""

from __future__ import annotations

import enum
from collections.abc import Callable, Sequence
from typing import NamedTuple

from .box import Box
from .scene import SceneUpdate

PixelWarp = Callable[[float, float], tuple[float, float]]


class DepthGateResult(enum.Enum):
    """How the depth inside a candidate box relates to the target's predicted depth."""

    AT_STATIC_POSITION = enum.auto()  # it matches the position of a target that is not moving
    NO_CONFLICT = enum.auto()  # depth is consistent, or missing
    PARTIALLY_OCCLUDED = enum.auto()  # a nearer surface covers part of the box
    OCCLUDED = enum.auto()  # the box is on a surface in front of the target
    UNREACHABLE = enum.auto()  # the target cannot have moved to that depth


class TrackingPriors(NamedTuple):
    # Maps a pixel of the previous frame to this one, for a static point at the target's range.
    ego_motion_warp: PixelWarp | None = None
    # Logarithm of the factor by which the change in range has scaled the target's box.
    log_scale_change: float = 0.0
    # Square root of the box area that the target's range implies; 0 if unknown.
    expected_size_px: float = 0.0
    # Takes a candidate box, and whether the candidate continues the track without a break.
    depth_gate: Callable[[Box, bool], DepthGateResult] | None = None
    # Detections of the target's class, to be evaluated as candidates.
    detection_boxes: Sequence[Box] = ()
    # The built-in detector's output, in the frames in which it has a new one.
    scene_update: SceneUpdate | None = None


NO_PRIORS = TrackingPriors()
