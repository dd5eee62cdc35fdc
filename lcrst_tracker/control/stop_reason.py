"""Why a follower is not following its target."""

import enum
from typing import NamedTuple


class StopCause(enum.Enum):
    # The tracker's outputs
    TRACKER_SILENT = enum.auto()
    TARGET_NOT_VISIBLE = enum.auto()
    SEARCHING = enum.auto()  # not visible, and the base moves as `on_loss` specifies
    RANGE_UNAVAILABLE = enum.auto()
    RANGE_INCONSISTENT = enum.auto()
    POSE_MISSING = enum.auto()
    POSE_STALE = enum.auto()
    POSE_NOT_FINITE = enum.auto()
    CAMERA_FROZEN = enum.auto()

    # The robot's own interfaces
    TRANSFORM_UNAVAILABLE = enum.auto()
    COMMAND_TYPE_MISMATCH = enum.auto()
    JOINT_STATES_STALE = enum.auto()
    COMMAND_NOT_EXECUTED = enum.auto()  # the joints do not move as commanded
    JOINT_STATES_INVALID = enum.auto()
    NO_COMMAND_SUBSCRIBER = enum.auto()

    # The example controller's obstacle guard
    OBSTACLE_IN_PATH = enum.auto()
    OBSTACLE_OUT_OF_VIEW = enum.auto()  # in the path, but only remembered
    OBSTACLE_SENSOR_MISSING = enum.auto()
    OBSTACLE_SENSOR_SILENT = enum.auto()
    OBSTACLE_SENSOR_INVALID = enum.auto()

    # The `follow_target` action
    GOAL_STARTING = enum.auto()
    GOAL_ENDED = enum.auto()
    GOAL_NOT_OWNED = enum.auto()
    DUPLICATE_ACTION_SERVER = enum.auto()
    SHUTTING_DOWN = enum.auto()

    # Nav2
    NAV2_UNAVAILABLE = enum.auto()
    NAV2_TREE_MISSING = enum.auto()
    NAV2_GOAL_REJECTED = enum.auto()
    NAV2_GOAL_ABORTED = enum.auto()
    NAV2_GOAL_CANCELED_EXTERNALLY = enum.auto()
    NAV2_BUSY = enum.auto()
    NAV2_CANCEL_PENDING = enum.auto()


class StopReason(NamedTuple):
    """Code compares `cause`. `text` is only for display, and may change in every control step."""

    cause: StopCause
    text: str
