"""Conversion of stamps and headers."""

from collections.abc import Callable
from typing import Any

# Takes a type name such as "std_msgs/msg/Header", and returns its class in rclpy or rosbags.
MessageTypeLookup = Callable[[str], Any]

_NANOSECONDS_PER_SECOND = 10**9


def stamp_to_nanoseconds(stamp: Any) -> int:
    """Convert a `builtin_interfaces/Time` to nanoseconds."""
    return int(stamp.sec) * _NANOSECONDS_PER_SECOND + int(stamp.nanosec)


def make_time_msg(get_message_type: MessageTypeLookup, stamp: int) -> Any:
    """Create a `builtin_interfaces/Time` from a `stamp` in nanoseconds."""
    sec, nanosec = divmod(stamp, _NANOSECONDS_PER_SECOND)
    return get_message_type("builtin_interfaces/msg/Time")(sec=sec, nanosec=nanosec)


def make_header_msg(get_message_type: MessageTypeLookup, stamp: int, frame_id: str) -> Any:
    """Create a `std_msgs/Header`. `stamp` is in nanoseconds."""
    return get_message_type("std_msgs/msg/Header")(
        stamp=make_time_msg(get_message_type, stamp), frame_id=frame_id
    )
