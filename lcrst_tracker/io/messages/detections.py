"""Conversion to and from `vision_msgs/Detection2DArray`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from ...core.box import Box
from ...core.detection import Detection
from ...core.track import Track
from .header import MessageTypeLookup


def detections_from_msg(message: Any) -> list[Detection]:
    """Convert every detection, with the class and score of its highest-scoring hypothesis.

    A detection without a hypothesis has an empty label and a score of 1.
    """
    return [_detection_from_msg(detection) for detection in message.detections]


def detections_to_msg(
    get_message_type: MessageTypeLookup, header: Any, detections: Iterable[Detection]
) -> Any:
    """Create a `Detection2DArray`. `header` is the image's."""
    return get_message_type("vision_msgs/msg/Detection2DArray")(
        header=header,
        detections=[
            _detection_to_msg(get_message_type, header, detection) for detection in detections
        ],
    )


def tracks_to_detections_msg(
    get_message_type: MessageTypeLookup, header: Any, tracks: Iterable[Track]
) -> Any:
    """Create a `Detection2DArray` of the tracks in state TRACKING. `header` is the image's."""
    detections = (
        Detection(track.estimate.box, track.label, track.estimate.score, track.id)
        for track in tracks
        if track.estimate.seen
    )
    return detections_to_msg(get_message_type, header, detections)


def box_to_msg(get_message_type: MessageTypeLookup, box: Box) -> Any:
    """Create a `vision_msgs/BoundingBox2D`."""
    center_x, center_y = box.center
    position = get_message_type("vision_msgs/msg/Point2D")(x=float(center_x), y=float(center_y))
    center = get_message_type("vision_msgs/msg/Pose2D")(position=position, theta=0.0)
    return get_message_type("vision_msgs/msg/BoundingBox2D")(
        center=center, size_x=float(box.width), size_y=float(box.height)
    )


def _detection_from_msg(message: Any) -> Detection:
    center = message.bbox.center.position
    box = Box.from_center(center.x, center.y, message.bbox.size_x, message.bbox.size_y)
    if not message.results:
        return Detection(box, id=message.id)
    best_hypothesis = max(
        (result.hypothesis for result in message.results), key=lambda hypothesis: hypothesis.score
    )
    return Detection(box, best_hypothesis.class_id, float(best_hypothesis.score), message.id)


def _detection_to_msg(
    get_message_type: MessageTypeLookup, header: Any, detection: Detection
) -> Any:
    hypothesis = get_message_type("vision_msgs/msg/ObjectHypothesis")(
        class_id=detection.label, score=float(detection.score)
    )
    result = get_message_type("vision_msgs/msg/ObjectHypothesisWithPose")(
        hypothesis=hypothesis, pose=_make_identity_pose_msg(get_message_type)
    )
    return get_message_type("vision_msgs/msg/Detection2D")(
        header=header,
        results=[result],
        bbox=box_to_msg(get_message_type, detection.box),
        id=detection.id,
    )


def _make_identity_pose_msg(get_message_type: MessageTypeLookup) -> Any:
    """A 2D detection has no pose, but the message classes of rosbags have no default values."""
    pose = get_message_type("geometry_msgs/msg/Pose")(
        position=get_message_type("geometry_msgs/msg/Point")(x=0.0, y=0.0, z=0.0),
        orientation=get_message_type("geometry_msgs/msg/Quaternion")(x=0.0, y=0.0, z=0.0, w=1.0),
    )
    return get_message_type("geometry_msgs/msg/PoseWithCovariance")(
        pose=pose, covariance=np.zeros(36)
    )
