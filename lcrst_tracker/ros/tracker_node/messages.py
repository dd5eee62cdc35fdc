"""Conversion of bearings and localized targets to ROS messages. Lengths are in meters."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from builtin_interfaces.msg import Duration
from geometry_msgs.msg import PointStamped, Pose, PoseStamped, TransformStamped
from nav_msgs.msg import Odometry
from std_msgs.msg import ColorRGBA, Header
from tf2_msgs.msg import TFMessage
from vision_msgs.msg import Detection3D, Detection3DArray, ObjectHypothesisWithPose
from visualization_msgs.msg import Marker, MarkerArray

from ...camera.camera_model import Vector3
from ...localization.kalman_filter import TargetState
from ...localization.localizer import LocalizedTarget
from ...localization.position import PositionMeasurement, make_pose_covariance

_MARKER_LIFETIME = Duration(nanosec=500_000_000)  # so that markers disappear if the camera stops
_FOLLOWED_BOX_COLOR = ColorRGBA(r=1.0, g=0.55, b=0.0, a=0.6)
_BOX_COLOR = ColorRGBA(r=0.25, g=0.85, b=0.3, a=0.6)
_CAPTION_COLOR = ColorRGBA(r=1.0, g=1.0, b=1.0, a=1.0)
_CAPTION_HEIGHT = 0.1
_CAPTION_OFFSET = 0.1  # from the top of the box to the caption's center


def make_bearing_msg(header: Header, bearing: Vector3) -> PointStamped:
    message = PointStamped(header=header)
    _set_xyz(message.point, bearing)
    return message


def make_pose_msg(header: Header, measurement: PositionMeasurement) -> PoseStamped:
    message = PoseStamped(header=header)
    _set_pose(message.pose.position, message.pose.orientation, measurement)
    return message


def make_odometry_msg(header: Header, state: TargetState) -> Odometry:
    """The orientation is the identity, so the twist is the same in the parent and child frames."""
    message = Odometry(header=header, child_frame_id=header.frame_id)
    _set_xyz(message.pose.pose.position, state.position.tolist())
    _set_xyz(message.twist.twist.linear, state.velocity.tolist())
    position_covariance, velocity_covariance = state.covariance[:3, :3], state.covariance[3:, 3:]
    message.pose.covariance[:] = make_pose_covariance(position_covariance)
    message.twist.covariance[:] = make_pose_covariance(velocity_covariance)
    return message


def make_transforms_msg(
    header: Header, targets: Sequence[LocalizedTarget], frame_prefix: str
) -> TFMessage:
    """Return one transform for each target, to the child frame `frame_prefix` + id."""
    message = TFMessage()
    for target in targets:
        stamped = TransformStamped(header=header, child_frame_id=frame_prefix + target.track.id)
        _set_pose(stamped.transform.translation, stamped.transform.rotation, target.measurement)
        message.transforms.append(stamped)
    return message


def make_detections_3d_msg(header: Header, targets: Sequence[LocalizedTarget]) -> Detection3DArray:
    message = Detection3DArray(header=header)
    for target in targets:
        result = ObjectHypothesisWithPose()
        result.hypothesis.class_id = target.track.label
        result.hypothesis.score = float(target.track.estimate.score)
        result.pose.covariance[:] = target.measurement.compute_pose_covariance()
        detection = Detection3D(header=header, results=[result], id=target.track.id)
        _set_box(result.pose.pose, detection.bbox.size, target.measurement)
        detection.bbox.center = result.pose.pose
        message.detections.append(detection)
    return message


def make_markers_msg(header: Header, targets: Sequence[LocalizedTarget]) -> MarkerArray:
    """Return a box and a caption for each target, which replace all previous markers."""
    # DELETEALL has no namespace, because RViz would then delete only the markers in that one.
    markers = [Marker(header=header, action=Marker.DELETEALL)]
    for marker_id, target in enumerate(targets):
        box = Marker(
            header=header,
            ns="boxes",
            id=marker_id,
            type=Marker.CUBE,
            color=_FOLLOWED_BOX_COLOR if target.track.followed else _BOX_COLOR,
            lifetime=_MARKER_LIFETIME,
        )
        _set_box(box.pose, box.scale, target.measurement)
        markers += [box, _make_caption_marker(header, marker_id, target, box_height=box.scale.z)]
    return MarkerArray(markers=markers)


def _make_caption_marker(
    header: Header, marker_id: int, target: LocalizedTarget, box_height: float
) -> Marker:
    track, measurement = target.track, target.measurement
    words = [track.id, track.label, f"{measurement.range.z:.2f} m"]
    marker = Marker(
        header=header,
        ns="captions",
        id=marker_id,
        type=Marker.TEXT_VIEW_FACING,
        color=_CAPTION_COLOR,
        lifetime=_MARKER_LIFETIME,
        text=" ".join(word for word in words if word),
    )
    marker.scale.z = _CAPTION_HEIGHT
    _set_pose(marker.pose.position, marker.pose.orientation, measurement)
    offset = np.multiply(measurement.up_direction, box_height / 2 + _CAPTION_OFFSET)
    _set_xyz(marker.pose.position, (offset + measurement.position).tolist())
    return marker


def _set_xyz(vector: Any, values: Sequence[float]) -> None:
    vector.x, vector.y, vector.z = values


def _set_pose(position: Any, orientation: Any, measurement: PositionMeasurement) -> None:
    _set_xyz(position, measurement.position)
    orientation.x, orientation.y, orientation.z, orientation.w = measurement.orientation


def _set_box(pose: Pose, size: Any, measurement: PositionMeasurement) -> None:
    _set_pose(pose.position, pose.orientation, measurement)
    width, height = measurement.compute_size()
    # One view does not show the object's extent along the ray, which is assumed to equal its width.
    _set_xyz(size, (width, width, height))
