"""Converts the tracker's messages to the records of `control.observation`."""

from geometry_msgs.msg import PointStamped, PoseStamped

from lcrst_tracker.msg import TargetLease, TargetStatus

from ...control.lease import LeaseEnd, LeaseState
from ...control.observation import TargetBearing, TargetPose, TargetStatusReport
from ...io.messages.header import stamp_to_nanoseconds


def target_pose_from_msg(message: PoseStamped) -> TargetPose:
    position, orientation = message.pose.position, message.pose.orientation
    return TargetPose(
        stamp=stamp_to_nanoseconds(message.header.stamp),
        frame_id=message.header.frame_id,
        position=(position.x, position.y, position.z),
        orientation=(orientation.x, orientation.y, orientation.z, orientation.w),
    )


def target_bearing_from_msg(message: PointStamped) -> TargetBearing:
    return TargetBearing(
        stamp=stamp_to_nanoseconds(message.header.stamp),
        frame_id=message.header.frame_id,
        direction=(message.point.x, message.point.y, message.point.z),
    )


def lease_state_from_msg(message: TargetLease) -> LeaseState:
    ended = tuple(LeaseEnd(item.token, item.was_granted, item.reason) for item in message.ended)
    return LeaseState(message.follow_id, message.token, message.is_renewed, ended)


def target_status_from_msg(message: TargetStatus) -> TargetStatusReport:
    return TargetStatusReport(
        stamp=stamp_to_nanoseconds(message.header.stamp),
        frame_id=message.header.frame_id,
        target_id=message.id,
        range=message.range,
        range_error=message.range_error,
        problem=message.problem,
        contradicted=message.contradicted,
        unchanged=message.unchanged,
    )
