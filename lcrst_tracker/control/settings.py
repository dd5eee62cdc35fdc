"""The followers' settings. The launch file imports this module, so it does not import NumPy."""

import enum
from collections.abc import Sequence
from dataclasses import dataclass

from ..core.errors import InputError
from ..core.settings import Settings, setting

# Only the example controller can apply these settings.
MOTION_LIMIT_NAMES = ("distance", "max_speed", "max_acceleration", "max_turn")
MAX_DISTANCE = 50.0  # meters; the largest following distance


class LossBehavior(enum.Enum):
    """What a mobile base does after it loses the target. The values are those of `on_loss`."""

    STOP = "stop"
    TURN = "turn"
    GO_TO_LAST_SEEN = "go_to_last_seen"


def reject_motion_limits(limit_names: Sequence[str], follower_name: str) -> None:
    """Raise `InputError` if there are `limit_names`, which that follower would silently ignore."""
    if limit_names:
        raise InputError(
            f"{follower_name} cannot apply {' or '.join(limit_names)}. Use drive:=cmd_vel, or set "
            "speeds in Nav2's controller_server and the distance in TruncatePath of its "
            "behavior_tree"
        )


@dataclass(frozen=True)
class FollowerSettings(Settings):
    """The settings of every follower."""

    timeout: float = setting(
        0.4,
        "Stop when the image of the latest pose is older than this, in seconds.",
        (0.01, 10.0),
    )
    max_stamp_offset: float = setting(
        1.0,
        "Maximum extension of `timeout` for stamps with a constant latency, in seconds.",
        (0.0, 10.0),
    )


@dataclass(frozen=True)
class MobileBaseSettings(FollowerSettings):
    """The settings of the followers that move a base."""

    base_frame: str = setting("base_link", "The robot's TF frame, whose x axis points forward.")
    fixed_frame: str = setting(
        "odom", "A world-fixed TF frame, for the target's velocity and for Nav2's goals."
    )
    on_loss: str = setting(
        LossBehavior.STOP.value,
        "Behavior when the target is lost: stop, turn to its predicted heading, or, with Nav2 "
        "only, go to its last known position.",
        choices=tuple(behavior.value for behavior in LossBehavior),
    )
    loss_time: float = setting(
        8.0, "Seconds after the last observation at which `on_loss` ends.", (0.0, 120.0)
    )

    @property
    def loss_behavior(self) -> LossBehavior:
        return LossBehavior(self.on_loss)


@dataclass(frozen=True)
class ControllerSettings(MobileBaseSettings):
    """The settings of `follow_controller`."""

    distance: float = setting(
        1.0, "Distance to keep between the camera and the target, in meters.", (0.1, MAX_DISTANCE)
    )
    max_speed: float = setting(
        0.5, "Maximum forward speed in m/s. The controller never reverses.", (0.0, 10.0)
    )
    max_acceleration: float = setting(
        1.5, "Maximum forward acceleration in m/s^2. Braking is not limited.", (0.01, 20.0)
    )
    max_turn: float = setting(1.5, "Maximum angular speed in rad/s.", (0.0, 10.0))
    speed_gain: float = setting(1.8, "Speed in m/s per meter beyond `distance`.", (0.0, 10.0))
    turn_gain: float = setting(
        2.0, "Angular speed in rad/s per radian of heading error.", (0.0, 10.0)
    )
    stamped: str = setting(
        "auto",
        "Publish TwistStamped instead of Twist. `auto` uses the subscribers' type.",
        choices=("auto", "true", "false"),
    )
    robot_radius: float = setting(
        0.25,
        "Radius in meters of a circle around `base_frame` that contains the robot.",
        (0.0, 2.0),
    )
    robot_height: float = setting(
        1.0, "Height of the robot in meters. It passes under anything higher.", (0.05, 5.0)
    )
    max_deceleration: float = setting(
        1.5, "Deceleration in m/s^2 that the base achieves when it brakes.", (0.1, 20.0)
    )
    require_obstacle_sensor: bool = setting(
        True, "Only turn, and do not advance, until a depth image or a scan has arrived."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.loss_behavior is LossBehavior.GO_TO_LAST_SEEN:
            raise InputError(
                "on_loss: go_to_last_seen drives with no target in view, so it needs drive:=nav2"
            )


@dataclass(frozen=True)
class Nav2Settings(MobileBaseSettings):
    """The settings of `nav2_follower`."""

    behavior_tree: str = setting(
        "",
        "Path, on Nav2's computer, of a behavior tree with a GoalUpdater. Empty: follow_point.xml.",
    )
    tree_distance: float = setting(
        1.0,
        "Distance in meters at which that tree stops before its goal, as its TruncatePath sets.",
        (0.0, MAX_DISTANCE),
    )
    search_behavior_tree: str = setting(
        "",
        "Path, on Nav2's computer, of the behavior tree for `on_loss`. Empty: "
        "navigate_w_replanning_time.xml, which has no recoveries.",
    )


@dataclass(frozen=True)
class PanTiltSettings(FollowerSettings):
    """The settings of `pan_tilt`."""

    pan_joint: str = setting("pan", "Name of the pan joint.")
    tilt_joint: str = setting("tilt", "Name of the tilt joint, which is mounted on the pan joint.")
    pan_reversed: bool = setting(False, "Positive pan angles turn right instead of left.")
    tilt_reversed: bool = setting(False, "Positive tilt angles look up instead of down.")
    min_pan: float = setting(-1.57, "Lower limit of the pan joint, in radians.", (-100.0, 100.0))
    max_pan: float = setting(1.57, "Upper limit of the pan joint, in radians.", (-100.0, 100.0))
    min_tilt: float = setting(-0.7, "Lower limit of the tilt joint, in radians.", (-3.2, 3.2))
    max_tilt: float = setting(0.7, "Upper limit of the tilt joint, in radians.", (-3.2, 3.2))
    max_rate: float = setting(3.0, "Maximum speed of each joint, in rad/s.", (0.0, 20.0))

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.min_pan > self.max_pan:
            raise InputError(f"min_pan ({self.min_pan:g}) is above max_pan ({self.max_pan:g})")
        if self.min_tilt > self.max_tilt:
            raise InputError(f"min_tilt ({self.min_tilt:g}) is above max_tilt ({self.max_tilt:g})")
