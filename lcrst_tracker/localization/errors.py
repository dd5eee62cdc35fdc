"""Why a target has no range. This module does not import NumPy."""

import enum

from ..core.errors import InconsistentRangeError, RangeUnavailableError

FROZEN_IMAGE_MESSAGE = "the image is frozen: its pixels repeat exactly"


class RangeErrorCause(enum.Enum):
    """Identifies an error across frames, whereas its message contains each frame's values."""

    # The image and the box
    FROZEN_IMAGE = enum.auto()
    BOX_OUTSIDE_IMAGE = enum.auto()
    BOX_OUTSIDE_CALIBRATION = enum.auto()
    PARTIALLY_OCCLUDED = enum.auto()
    # The depth stream
    WAITING_FOR_DEPTH = enum.auto()
    NO_DEPTH = enum.auto()
    FROZEN_DEPTH = enum.auto()
    # The depth in the box
    INVALID_DEPTH_VALUES = enum.auto()
    NO_SURFACE = enum.auto()
    NO_CENTRAL_SURFACE = enum.auto()
    SURFACE_IN_FRONT = enum.auto()
    SURFACE_BEHIND = enum.auto()
    EXCEEDS_REAL_HEIGHT = enum.auto()
    EXCEEDS_INITIAL_HEIGHT = enum.auto()
    DEPTH_CONTRADICTS_BOX_SIZE = enum.auto()
    # Monocular range
    NO_FLOOR_CONTACT = enum.auto()
    NO_COMPLETE_BOX = enum.auto()
    NO_SCALE_CHANGE = enum.auto()
    SCALE_CHANGE_CONTRADICTS_BOX_SIZE = enum.auto()
    TRUNCATED_TOO_LONG = enum.auto()


class RangeError(RangeUnavailableError):
    """A target has no range in this frame. Use `cause` to compare or deduplicate errors."""

    def __init__(self, cause: RangeErrorCause, message: str) -> None:
        super().__init__(message)
        self.cause = cause


class RejectedRangeError(RangeError, InconsistentRangeError):
    """The sensor data contradicts the range, which is evidence against moving the robot."""
