"""rclpy's message classes by name, for the conversions in `lcrst_tracker.io.messages`."""

import functools
import importlib
from typing import Any


@functools.cache
def get_message_class(type_name: str) -> Any:
    """Return the class of a type such as "std_msgs/msg/Header"."""
    package_name, interface_kind, class_name = type_name.split("/")
    return getattr(importlib.import_module(f"{package_name}.{interface_kind}"), class_name)
