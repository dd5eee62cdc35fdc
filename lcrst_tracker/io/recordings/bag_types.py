"""The message types that are read from bags and written to them."""

from functools import cache
from typing import Any

from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

_VISION_MSGS_FIELDS = {  # as in vision_msgs 4, which rosbags does not include
    "Point2D": ("float64 x", "float64 y"),
    "Pose2D": ("vision_msgs/Point2D position", "float64 theta"),
    "BoundingBox2D": ("vision_msgs/Pose2D center", "float64 size_x", "float64 size_y"),
    "ObjectHypothesis": ("string class_id", "float64 score"),
    "ObjectHypothesisWithPose": (
        "ObjectHypothesis hypothesis",
        "geometry_msgs/PoseWithCovariance pose",
    ),
    "Detection2D": (
        "std_msgs/Header header",
        "ObjectHypothesisWithPose[] results",
        "BoundingBox2D bbox",
        "string id",
    ),
    "Detection2DArray": ("std_msgs/Header header", "Detection2D[] detections"),
}


@cache
def load_typestore() -> Typestore:
    """Return the shared rosbags type store: Humble's standard messages, and vision_msgs."""
    typestore = get_typestore(Stores.ROS2_HUMBLE)
    for name, fields in _VISION_MSGS_FIELDS.items():
        typestore.register(get_types_from_msg("\n".join(fields), f"vision_msgs/msg/{name}"))
    return typestore


def get_bag_message_type(type_name: str) -> Any:
    """Return the rosbags class for a name such as "std_msgs/msg/Header"."""
    return load_typestore().types[type_name]
